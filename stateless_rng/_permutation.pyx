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
    int SR_WHOLE_SORT_BITS

    ctypedef enum sr_permutation_phase:
        SR_SORT_WHOLE
        SR_COUNT_KEYS
        SR_DEAL_ENTRIES
        SR_SORT_BUCKETS

    ctypedef struct sr_permutation:
        sr_permutation_phase phase
        sr_draw keys
        uint64_t seed
        uint64_t tie_block
        uint32_t key_bits
        uint32_t bucket_bits
        uint64_t shares
        uint64_t *out
        uint32_t *tops
        uint32_t *counts
        uint64_t *spare
        uint64_t spare_length

    void sr_plan_deal(sr_permutation *job)

# Buckets hold up to 2**14 entries, and there are at least 2**9, because dealing stalls when a
# bucket comes up twice running.
cdef int BUCKET_BITS = 14, FEWEST_BUCKETS_BITS = 9
cdef uint64_t WORK_PER_ENTRY = 4


cdef run_phase(sr_permutation *job, sr_permutation_phase phase, int threads):
    job.phase = phase
    _core.run_tasks(_core.kernels().permutation, job, job.shares, threads)


cdef sort_keys(sr_permutation *job):
    cdef uint64_t n = job.keys.count
    cdef int size_bits = <int>ceil(log2(n))
    if size_bits <= SR_WHOLE_SORT_BITS:
        # Half is never touched. Were it the result's size, glibc would return both to the system
        # after every call, and the page faults would double the time.
        spare = np.empty(2 * n, np.uint64)
        job.spare, job.bucket_bits, job.shares = <uint64_t *>cnp.PyArray_DATA(spare), 0, 1
        run_phase(job, SR_SORT_WHOLE, 1)
        return
    cdef int threads = _core.threads_for(n * WORK_PER_ENTRY)
    job.bucket_bits = max(size_bits - BUCKET_BITS, FEWEST_BUCKETS_BITS)
    job.shares = _core.sr_count_tasks(n, &threads)
    tops, counts = np.empty(n, np.uint32), np.zeros(job.shares << job.bucket_bits, np.uint32)
    job.tops, job.counts = <uint32_t *>cnp.PyArray_DATA(tops), <uint32_t *>cnp.PyArray_DATA(counts)
    run_phase(job, SR_COUNT_KEYS, threads)
    sr_plan_deal(job)
    spare = np.empty(job.shares * job.spare_length, np.uint64)
    job.spare = <uint64_t *>cnp.PyArray_DATA(spare)
    run_phase(job, SR_DEAL_ENTRIES, threads)
    run_phase(job, SR_SORT_BUCKETS, threads)


def permute(uint64_t n, seed, offset, uint64_t gpu_threads):
    """A new int64 array, for n below 2**31."""
    cdef Cursor cursor = single_cursor_at(seed, offset)
    out = np.empty(n, np.int64)
    if n == 0:
        return out
    cdef sr_permutation job
    # PyTorch takes enough bits for all keys to differ nine times in ten.
    job.key_bits = <uint32_t>ceil(log2(n - (6.0 * n * n + 1) / (12 * log(0.9))))
    job.key_bits = min(job.key_bits, 64)
    job.seed, job.out = cursor.seed, <uint64_t *>cnp.PyArray_DATA(out)

    cdef sr_fill keys
    memset(&keys.draw, 0, sizeof(sr_draw))
    keys.draw.dtype, keys.draw.count, keys.draw.gpu_threads = _core.SR_INT64, n, gpu_threads
    _core.describe(&keys.draw, _core.SR_RANDINT, 0, 0)
    cdef uint64_t key_step = _core.offset_step(&keys.draw)
    cdef uint64_t step = key_step + 4 * _core.divide_up(n, 4)
    cdef uint64_t start = cursor.take(step)
    keys.draw.origin.block = start // 4
    job.keys, job.tie_block = keys.draw, (start + key_step) // 4
    _core.fill_flat(&keys, &job.seed, job.out)
    try:
        _core.fill_on_cpu(&keys)
        sort_keys(&job)
    except BaseException:
        cursor.give_back(start, step)
        raise
    return out
