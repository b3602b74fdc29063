# cython: cdivision=True
"""The Generator's draws that take no fixed number of words each. The caller holds the lock."""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memmove

from stateless_rng cimport _core
from stateless_rng._core cimport sr_draw
from stateless_rng.philox cimport Spare


cdef extern from "integers.h":
    ctypedef struct sr_integers:
        sr_draw draw
        uint64_t seed
        uint32_t bits
        uint64_t first
        uint64_t end
        uint64_t share
        char *out
        uint64_t *accepted

cdef enum:
    MAX_SHARES = 64


cdef double next_normal(Philox4x32 source, sr_dtype dtype) except? -1:
    cdef Spare *spare = &source.spares[<int>dtype]
    cdef float singles[2]
    cdef double pair[2]
    if spare.present:
        spare.present = False
        return spare.normal
    if dtype == _core.SR_FLOAT32:
        source.fill(_core.SR_NUMPY_NORMAL, -0.0, 1, dtype, 2, singles, "cpu")
        pair[0], pair[1] = singles[0], singles[1]
    else:
        source.fill(_core.SR_NUMPY_NORMAL, -0.0, 1, dtype, 2, pair, "cpu")
    spare[0] = Spare(True, pair[1])
    return pair[0]


cdef void store(sr_dtype dtype, char *out, double value) noexcept:
    if dtype == _core.SR_FLOAT32:
        (<float *>out)[0] = <float>value
    else:
        (<double *>out)[0] = value


cdef int fill_normals(Philox4x32 source, sr_dtype dtype, double loc, double scale, uint64_t count,
                      char *out, device) except -1:
    """A spare goes first, then whole pairs, then half of one more. A loc of -0.0 adds nothing."""
    cdef size_t size = _core.dtype_size(dtype)
    cdef uint64_t spares = count > 0 and source.spares[<int>dtype].present
    cdef uint64_t paired = (count - spares) // 2 * 2
    if paired:  # first, so that an interruption leaves the spare in place
        source.fill(_core.SR_NUMPY_NORMAL, loc, scale, dtype, paired, out + spares * size, device)
    if spares:
        store(dtype, out, loc + scale * next_normal(source, dtype))
    if spares + paired < count:
        store(dtype, out + (count - 1) * size, loc + scale * next_normal(source, dtype))
    return 0


cdef int fill_integers(Philox4x32 source, sr_dtype dtype, uint32_t bits, uint64_t low,
                       uint64_t span, uint64_t count, char *out) except -1:
    """Each round tries as many candidates as values are missing, so none is tried in excess."""
    cdef sr_integers job
    cdef uint64_t accepted[MAX_SHARES]
    cdef uint64_t tried, tasks, task
    cdef size_t size = _core.dtype_size(dtype)
    cdef int threads
    source.start_draw(&job.draw, dtype)
    job.draw.low, job.draw.span = low, span
    job.seed, job.bits, job.end, job.accepted = source.stream.key, bits, 0, accepted
    while count:
        threads = min(_core.threads_for(count), MAX_SHARES)
        _core.sr_count_tasks(count, &threads)
        tried = min(count, threads * _core.SR_TASK_WORK)
        job.first, job.out = job.end, out
        job.end += tried
        job.share = 32 * _core.divide_up(tried, 32 * threads)
        tasks = _core.divide_up(tried, job.share)
        if tried <= _core.SR_WORK_WITH_GIL:
            _core.run_now(_core.kernels().integers, &job)
        else:
            _core.run_tasks(_core.kernels().integers, &job, tasks, threads)
            PyErr_CheckSignals()
        for task in range(tasks):
            if out != job.out + task * job.share * size:
                memmove(out, job.out + task * job.share * size, accepted[task] * size)
            out += accepted[task] * size
            count -= accepted[task]
    source.skip(_core.divide_up(job.end * bits, 32))
    return 0
