// Runs a kernel's tasks on threads that live for one call, so that a fork never finds a pool.
#pragma once

#include "kernels.h"

// Work is counted in steps of about a nanosecond. A thread must have enough to repay its start,
// and a task must end soon enough for Ctrl-C.
#define SR_THREAD_WORK (1 << 16)
#define SR_TASK_WORK (1 << 23)
// Work that ends sooner than Python's global lock could be won back.
#define SR_WORK_WITH_GIL (1 << 12)

// Into how many tasks to cut `work`. Lowers *threads to as many as pay.
SR_INLINE uint64_t sr_count_tasks(uint64_t work, int *threads) {
    *threads = (int)max_u64(min_u64(*threads, work / SR_THREAD_WORK), 1);
    // With several tasks each, threads even out a late start or a slow core.
    return max_u64(divide_up(work, SR_TASK_WORK), *threads > 1 ? 4 * *threads : 1);
}

// Asked on the calling thread every few tasks. Nonzero abandons the tasks not yet begun.
typedef int (*sr_interrupt)(void);

// Runs tasks 0 to tasks - 1, each in the default floating-point mode. The calling thread works
// too, and does it all if no thread can be started. `interrupt` may be NULL.
// Returns what stopped the work, or 0.
int sr_run_tasks(sr_kernel kernel, const void *job, uint64_t tasks, int threads,
                 sr_interrupt interrupt);
