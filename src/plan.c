// Splits a fill into tasks.
#include "fill.h"
#include "layout.h"
#include "threads.h"

// Drops axes of length 1 and joins those that are contiguous in the tensor and in the output.
static void merge_axes(sr_fill *job) {
    int kept = 1;
    for (int i = 1; i < job->axis_count; i++) {
        sr_axis axis = job->axes[i], *outer = &job->axes[kept - 1];
        if (axis.length == 1)
            continue;
        if (kept > 1 && (uint64_t)outer->step == axis.step * axis.length &&
            (uint64_t)outer->stride == axis.stride * axis.length) {
            axis.length *= outer->length;
            *outer = axis;
        } else {
            job->axes[kept++] = axis;
        }
    }
    if (kept == 1)
        job->axes[kept++] = (sr_axis){1, 1, 0};
    job->axis_count = kept;
}

uint64_t sr_plan_fill(sr_fill *job, int *threads) {
    merge_axes(job);
    job->size = 1;
    for (int i = 0; i < job->axis_count; i++)
        job->size *= job->axes[i].length;
    job->lead = 0;
    job->bands = 1;
    job->span = job->size;
    if (job->size <= SR_THREAD_WORK) {
        *threads = 1;
        return job->size != 0;
    }

    uint64_t tasks = sr_count_tasks(job->size, threads);
    job->span = 1024 * divide_up(job->size, 1024 * tasks);
    sr_axis inner = job->axes[job->axis_count - 1];
    uint64_t columns = grid_threads(&job->draw, job->draw.count);
    if (job->draw.layout == SR_GRID && inner.step == 1 && inner.length > columns) {
        uint64_t sweep = columns * values_per_block(job->draw.transform);
        job->span = sweep * max_u64(job->span / sweep, 1);
        job->lead = job->first % sweep;
        job->bands = min_u64(divide_up(tasks, divide_up(job->size, job->span)), columns / 256);
    }
    return divide_up(job->lead + job->size, job->span) * job->bands;
}
