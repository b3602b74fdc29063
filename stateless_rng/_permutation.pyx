"""Runs the phases of the permutation kernel; src/permutation.h has the method."""

cimport numpy as cnp
from libc.math cimport ceil, log, log2
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from stateless_rng cimport _core
from stateless_rng._core cimport sr_draw, sr_fill
from stateless_rng._cursor cimport Cursor, single_cursor_at

import numpy as np

cnp.import_array()


cdef extern from "permutation.h":
    ctypedef enum sr_permutation_phase:
        SR_COUNT_KEYS
        SR_DEAL_ENTRIES
        SR_SORT_BUCKET

    ctypedef struct sr_permutation:
        sr_permutation_phase phase
        sr_draw keys
        uint64_t seed
        uint64_t tie_block
        uint32_t key_bits
        uint32_t index_bits
        uint32_t bucket_bits
        uint64_t share
        uint64_t *drawn
        uint64_t *out
        uint64_t *spare
        uint64_t *counts
        const uint64_t *bounds

# Up to 2**18 entries are sorted as one bucket. More are dealt into buckets of up to 2**14, and into
# at least 2**9 of them, because dealing stalls when a bucket comes up twice running.
cdef uint32_t ONE_BUCKET_BITS = 18, BUCKET_BITS = 14, FEWEST_BUCKETS_BITS = 9
cdef uint64_t WORK_PER_ENTRY = 4


cdef inline uint64_t *data(array):
    return <uint64_t *>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef sort_keys(sr_permutation *job):
    cdef uint64_t n = job.keys.count
    cdef uint64_t whole[2]
    cdef int threads = 1
    cdef uint64_t shares = 1
    job.counts, job.bounds, whole[0], whole[1] = whole, whole, 0, n
    if job.bucket_bits:
        threads = _core.threads_for(n * WORK_PER_ENTRY)
        shares = _core.sr_count_tasks(n, &threads)
        counts = np.zeros((shares, 1 << job.bucket_bits), np.uint64)
        job.counts = data(counts)
    job.share = _core.divide_up(n, shares)
    job.phase = SR_COUNT_KEYS
    _core.run_tasks(_core.kernels().permutation, job, shares, threads)

    if job.bucket_bits:
        ends = counts.T.cumsum().reshape(-1, shares)
        bounds = np.concatenate([np.zeros(1, np.uint64), ends[:, -1]])
        counts[:] = ends.T - counts
        job.bounds = data(bounds)
        job.phase = SR_DEAL_ENTRIES
        _core.run_tasks(_core.kernels().permutation, job, shares, threads)
    job.phase = SR_SORT_BUCKET
    _core.run_tasks(_core.kernels().permutation, job, 1 << job.bucket_bits, threads)


def permute(uint64_t n, seed, offset, uint64_t gpu_threads):
    """A new int64 array, for n below 2**31."""
    cdef Cursor cursor = single_cursor_at(seed, offset)
    out, spare = np.empty(n, np.int64), np.empty(n, np.int64)
    if n == 0:
        return out
    cdef sr_permutation job
    # PyTorch takes enough bits for all keys to differ nine times in ten.
    job.key_bits = <uint32_t>ceil(log2(n - (6.0 * n * n + 1) / (12 * log(0.9))))
    job.key_bits = min(job.key_bits, 64)
    job.index_bits = max(int(n - 1).bit_length(), 1)
    job.bucket_bits = 0
    if job.index_bits > ONE_BUCKET_BITS:
        job.bucket_bits = max(job.index_bits - BUCKET_BITS, FEWEST_BUCKETS_BITS)
    job.seed, job.out, job.spare = cursor.seed, data(out), data(spare)
    job.drawn = job.out if job.bucket_bits else job.spare

    cdef sr_fill keys
    memset(&keys.draw, 0, sizeof(sr_draw))
    keys.draw.dtype, keys.draw.count, keys.draw.gpu_threads = _core.SR_INT64, n, gpu_threads
    _core.describe(&keys.draw, _core.SR_RANDINT, 0, 0)
    cdef uint64_t key_step = _core.offset_step(&keys.draw)
    cdef uint64_t step = key_step + 4 * _core.divide_up(n, 4)
    cdef uint64_t start = cursor.take(step)
    keys.draw.origin.block = start // 4
    job.keys, job.tie_block = keys.draw, (start + key_step) // 4
    _core.fill_flat(&keys, &job.seed, job.drawn)
    try:
        _core.fill_on_cpu(&keys)
        sort_keys(&job)
    except BaseException:
        cursor.give_back(start, step)
        raise
    return out
