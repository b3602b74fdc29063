"""Runs the two kernels that sample categories, on two-dimensional arrays."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from stateless_rng cimport _core
from stateless_rng._backend cimport sample_on
from stateless_rng._core cimport sr_draw, sr_row_split, sr_sample, sr_table
from stateless_rng._cursor cimport Cursor, single_cursor_at
from stateless_rng._draw cimport checked_dtype

import numpy as np

from stateless_rng._draw import CORE_DTYPES
from stateless_rng._dtypes import FLOATS, native

cnp.import_array()


cdef extern from "sample.h":
    uint64_t SR_NO_FAULT, SAMPLE_GRID_ROWS
    int SR_MAX_CATEGORIES

    ctypedef enum sr_fault:
        SR_NO_MEMORY
        SR_CDF_NOT_A_NUMBER
        SR_CDF_FALLS
        SR_CDF_END
        SR_BAD_WEIGHT
        SR_TOO_FEW_POSSIBLE

cdef extern from "race.h":
    ctypedef struct sr_race:
        sr_table weights
        sr_draw noise
        uint64_t seed
        uint32_t classes
        uint32_t samples
        sr_row_split split
        uint64_t *finalists
        uint64_t heats
        bint is_final
        int64_t *out
        uint64_t *fault

MAX_CATEGORIES = SR_MAX_CATEGORIES


cdef sr_table table_of(cnp.ndarray array) except *:
    cdef sr_table table
    table.data = <const char *>cnp.PyArray_DATA(array)
    table.row_stride, table.stride = cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1)
    cdef cnp.dtype stored = array.dtype
    table.is_swapped = cnp.PyArray_ISBYTESWAPPED(array)
    if stored.kind in b"biu":
        table.integer_kind, table.integer_size = stored.kind, stored.itemsize
        table.dtype = _core.SR_FLOAT64
    else:
        table.integer_kind = table.integer_size = 0
        table.dtype = CORE_DTYPES[checked_dtype(native(stored), FLOATS, "dtype")]
    return table


cdef raise_fault(uint64_t word, tuple cdf, tuple weights, needed):
    """`cdf` and `weights` are each an argument's name and its array."""
    row, fault, category = word >> 28, word >> 25 & 7, word & (2**25 - 1)
    if fault == SR_NO_MEMORY:
        raise MemoryError("no memory for a working copy of one row")
    name, table = weights if fault in (SR_BAD_WEIGHT, SR_TOO_FEW_POSSIBLE) else cdf
    if fault == SR_TOO_FEW_POSSIBLE:
        if category == 0:
            raise ValueError(f"row {row} of {name} is all zeros: no category is possible")
        raise ValueError(
            f"row {row} of {name} has only {category} possible categories, too few for "
            f"num_samples={needed} without replacement"
        )
    found = f"row {row} of {name} has {table[row, category]} at category {category}"
    if fault == SR_BAD_WEIGHT:
        raise ValueError(f"{found}, but must be finite and not negative; logits need a softmax")
    if fault == SR_CDF_NOT_A_NUMBER:
        raise ValueError(f"{found}, but a CDF must be finite")
    cause = "must end within 2% of 1" if fault == SR_CDF_END else "starts from 0 and never falls"
    raise ValueError(
        f"{found}, but a CDF {cause}. For probabilities or other weights use multinomial, or "
        "pass their cumulative sums divided by the total; for logits, take a softmax first"
    )


def invert(str name, cnp.ndarray table, cnp.ndarray probs, bint from_weights, uint64_t samples,
           seed, offset, device):
    """Samples with replacement from each row of a CDF, or of weights."""
    cdef Cursor cursor = single_cursor_at(seed, offset)
    cdef uint64_t rows = len(table), fault = SR_NO_FAULT
    out = np.empty((rows, samples), np.int64)
    if rows == 0:
        return out
    cdef sr_sample job
    memset(&job, 0, sizeof(job))
    job.cdf = table_of(table)
    if probs is not None:
        job.probs = table_of(probs)
    job.from_weights, job.classes, job.samples = from_weights, cnp.PyArray_DIM(table, 1), samples
    job.seed, job.split.rows, job.fault = cursor.seed, rows, &fault
    job.out = <int64_t *>cnp.PyArray_DATA(out)

    cdef uint64_t step = 4 * _core.divide_up(rows, SAMPLE_GRID_ROWS)
    cdef uint64_t start = cursor.take(step)
    job.block = start // 4
    try:
        sample_on(device, &job)
        if fault != SR_NO_FAULT:
            weights = (name, table) if probs is None else ("norm_probs", probs)
            raise_fault(fault, (name, table), weights, samples)
    except BaseException:
        cursor.give_back(start, step)
        raise
    return out


cdef run_race(sr_race *job, uint64_t rows):
    cdef uint64_t work = 2 * job.noise.count
    cdef int threads = _core.threads_for(work)
    cdef uint64_t tasks = _core.sr_count_tasks(work, &threads)
    # A heat must be long beside its podium, or the final would repeat most of its work.
    cdef uint64_t most_heats = job.classes // (8 * <uint64_t>job.samples + 8192)
    job.split = _core.split_rows(rows, tasks, min(most_heats, <uint64_t>threads))
    job.heats = job.split.slices
    if job.heats > 1:
        finalists = np.zeros(rows * job.heats * job.samples, np.uint64)
        job.finalists = <uint64_t *>cnp.PyArray_DATA(finalists)
    _core.run_tasks(_core.kernels().race, job, _core.count_row_tasks(job.split), threads)
    if job.heats > 1:
        job.is_final, job.split = True, _core.split_rows(rows, 1, 1)
        _core.run_tasks(_core.kernels().race, job, 1, 1)


def race(cnp.ndarray weights, uint32_t samples, seed, offset, uint64_t gpu_threads):
    """Samples without replacement from each row of weights."""
    cdef Cursor cursor = single_cursor_at(seed, offset)
    cdef uint64_t rows = len(weights), fault = SR_NO_FAULT
    out = np.empty((rows, samples), np.int64)
    if rows == 0:
        return out
    cdef sr_race job
    memset(&job, 0, sizeof(job))
    job.weights = table_of(weights)
    job.classes, job.samples = cnp.PyArray_DIM(weights, 1), samples
    job.seed, job.fault, job.out = cursor.seed, &fault, <int64_t *>cnp.PyArray_DATA(out)
    job.noise.dtype, job.noise.count = job.weights.dtype, rows * job.classes
    job.noise.gpu_threads = gpu_threads
    _core.describe(&job.noise, _core.SR_EXPONENTIAL, 1, 0)

    cdef uint64_t step = _core.offset_step(&job.noise)
    cdef uint64_t start = cursor.take(step)
    job.noise.origin.block = start // 4
    try:
        run_race(&job, rows)
        if fault != SR_NO_FAULT:
            raise_fault(fault, None, ("weights", weights), samples)
    except BaseException:
        cursor.give_back(start, step)
        raise
    return out
