"""The C core: its choice of instruction set, and running its kernels."""

from cpython.exc cimport PyErr_CheckSignals

import os

from stateless_rng._threads import get_num_threads


cdef extern from "fill.h" nogil:
    bint sr_describe(sr_draw *draw, sr_distribution distribution, double first, double second)
    uint64_t sr_offset_step(const sr_draw *draw)
    uint64_t sr_plan_fill(sr_fill *job, int *threads)

cdef extern from "rom.h":
    void sr_arrange_roms()

cdef extern from "threads.h" nogil:
    ctypedef int (*sr_interrupt)() noexcept nogil
    const sr_kernels *sr_supported_kernels(int index)
    int sr_run_tasks(sr_kernel kernel, const void *job, uint64_t tasks, int threads,
                     sr_interrupt interrupt)

cdef const sr_kernels *chosen


def supported_instruction_sets():
    """The instruction sets that this CPU runs, slowest first."""
    names = []
    while sr_supported_kernels(len(names)) != NULL:
        names.append(sr_supported_kernels(len(names)).isa.decode())
    return names


def instruction_set():
    """The instruction set in use: "scalar", "avx2", "avx512" or "neon"."""
    return chosen.isa.decode()


def use_instruction_set(name):
    """Choose as STATELESS_RNG_ISA does; an empty name means the fastest."""
    global chosen
    names = supported_instruction_sets()
    wanted = name.strip().lower().replace("-", "") or names[-1]
    if wanted not in names:
        raise ValueError(f"STATELESS_RNG_ISA={name!r}: this CPU runs only {', '.join(names)}")
    chosen = sr_supported_kernels(names.index(wanted))


cdef const sr_kernels *kernels() noexcept nogil:
    return chosen


cdef int threads_for(uint64_t work) except -1:
    return get_num_threads() if work >= 2 * SR_THREAD_WORK else 1


cdef int check_signals() except -1 nogil:
    with gil:
        return PyErr_CheckSignals()


cdef int run_tasks(sr_kernel kernel, const void *job, uint64_t tasks, int threads) except -1:
    cdef int stopped
    with nogil:
        stopped = sr_run_tasks(kernel, job, tasks, threads, <sr_interrupt>check_signals)
    return stopped


cdef void run_now(sr_kernel kernel, const void *job) noexcept nogil:
    sr_run_tasks(kernel, job, 1, 1, NULL)


cdef bint describe(sr_draw *draw, sr_distribution kind, double first, double second) noexcept nogil:
    return sr_describe(draw, kind, first, second)


cdef uint64_t offset_step(const sr_draw *draw) noexcept nogil:
    return sr_offset_step(draw)


cdef void fill_now(sr_fill *job) noexcept nogil:
    cdef int threads = 1
    if sr_plan_fill(job, &threads):
        run_now(chosen.fill, job)


cdef int fill_on_cpu(sr_fill *job) except -1:
    cdef uint64_t size = part_size(job)
    if size <= SR_WORK_WITH_GIL:
        fill_now(job)
        return 0
    cdef int threads = threads_for(size)
    cdef uint64_t tasks = sr_plan_fill(job, &threads)
    return run_tasks(chosen.fill, job, tasks, threads)


cdef int sample_on_cpu(sr_sample *job) except -1:
    cdef uint64_t rows = job.split.rows
    cdef uint64_t work = rows * (
        200 * job.samples if has_few_samples(job) else 8 * job.samples + job.classes // 2
    )
    cdef int threads = threads_for(work)
    cdef uint64_t tasks = sr_count_tasks(work, &threads)
    # Each slice prepares its row again: cheap beside many samples, and worth it for an idle thread.
    cdef uint64_t most_slices = max(
        job.samples // (2 * <uint64_t>job.classes + 4096),
        min(job.samples // (job.classes // 8 + 4096), <uint64_t>threads),
    )
    job.split = split_rows(rows, tasks, most_slices if job.out else 1)
    return run_tasks(chosen.sample, job, count_row_tasks(job.split), threads)


sr_arrange_roms()
use_instruction_set(os.environ.get("STATELESS_RNG_ISA", ""))
