// Samples from CDFs that the CPU has already checked. A chunk's rows go to the device in C order.
#include <stdlib.h>

#include "../float_mode.h"
#include "offload.h"
#include "one_sample.h"

typedef struct {
    const sr_sample *job;
    sr_npu_batch batch;
    uint64_t most_rows;

    interval rows;  // those on the device
    sr_sample view; // the job, with tables that start at those rows
    sr_sample_memory memory;
    uint32_t *ends;
    char *staging;
} sampling;

static size_t row_size(const sr_sample *job, const sr_table *table) {
    return job->classes * dtype_size(table->dtype);
}

static void upload_table(session *self, const sampling *work, const sr_table *table, char *to) {
    size_t size = dtype_size(table->dtype), row_bytes = row_size(work->job, table);
    uint64_t rows = work->rows.end - work->rows.begin;
    bool dense_rows = table->stride == (int64_t)size && !table->is_swapped;
    if (dense_rows && (rows == 1 || table->row_stride == (int64_t)row_bytes)) {
        upload(self, to, table->data, rows * row_bytes);
        return;
    }
    size_t bytes = dense_rows ? row_bytes : size;
    for (uint64_t row = 0; row < rows; row++)
        for (size_t i = 0; i * bytes < row_bytes; i++)
            read_cell(table, cell_address(table, row, i), bytes,
                      work->staging + row * row_bytes + i * bytes);
    upload(self, to, work->staging, rows * row_bytes);
}

static void upload_rows(session *self, sampling *work, interval rows) {
    const sr_sample *job = work->job;
    sr_sample *view = &work->view;
    work->rows = rows;
    view->cdf.data = cell_address(&job->cdf, rows.begin, 0);
    upload_table(self, work, &view->cdf, work->memory.cdf);
    if (job->probs.data) {
        view->probs.data = cell_address(&job->probs, rows.begin, 0);
        upload_table(self, work, &view->probs, work->memory.probs);
    }
    for (uint64_t row = 0; row < rows.end - rows.begin; row++) {
        work->ends[2 * row] = nearest_possible(view, row, 0);
        work->ends[2 * row + 1] = nearest_possible(view, row, job->classes - 1);
    }
    upload(self, work->memory.ends, work->ends, (rows.end - rows.begin) * 2 * sizeof *work->ends);
}

static void sample_chunk(session *self, sampling *work, interval chunk) {
    const sr_sample *job = work->job;
    interval rows = {chunk.begin / job->samples, divide_up(chunk.end, job->samples)};
    if (rows.begin != work->rows.begin || rows.end != work->rows.end)
        upload_rows(self, work, rows);
    if (!is_sound(self))
        return;

    sr_inversion inversion = {.cdf_dtype = job->cdf.dtype,
                              .probs_dtype = job->probs.dtype,
                              .classes = job->classes,
                              .samples = job->samples,
                              .seed = job->seed,
                              .block = job->block,
                              .first_row = rows.begin,
                              .begin = chunk.begin,
                              .end = chunk.end};
    sr_launch_inversion(self->queue, inversion, work->memory);
    check_launch(self);
    finish_launches(self);
    download(self, job->out + chunk.begin, work->memory.out,
             (chunk.end - chunk.begin) * sizeof *job->out);

    for (int i = 0; i < CHECKED_WINDOWS && is_sound(self); i++) {
        interval window = checked_window(chunk, i, WINDOW_LENGTH, job->seed + job->block);
        for (uint64_t position = window.begin; position < window.end; position++) {
            int64_t expected = sample_at(&work->view, rows.begin, work->ends, position);
            compare_with_cpu(self, job->out + position, &expected, sizeof expected, position);
        }
    }
}

static void prepare(session *self, sampling *work) {
    const sr_sample *job = work->job;
    uint64_t chunk = min_u64(work->batch.chunk, work->batch.end - work->batch.begin);
    uint64_t rows = min_u64(max_u64(work->batch.chunk / job->classes, 1), job->split.rows);
    work->most_rows = rows = min_u64(rows, chunk / job->samples + 2);
    work->memory.out = allocate(self, chunk * sizeof *job->out);
    work->memory.ends = allocate(self, rows * 2 * sizeof *work->ends);
    work->memory.cdf = allocate(self, rows * row_size(job, &job->cdf));
    if (job->probs.data)
        work->memory.probs = allocate(self, rows * row_size(job, &job->probs));
    work->ends = allocate_on_host(self, rows * 2 * sizeof *work->ends);
    // Untouched, and so free, unless a table is strided.
    work->staging = allocate_on_host(self, rows * job->classes * sizeof(float));
}

static void sample_batch(session *self, void *argument) {
    sampling *work = argument;
    uint64_t samples = work->job->samples;
    sr_enter_default_float_mode(); // the thread began with its creator's, and ends with this batch
    prepare(self, work);
    for (interval chunk = {0, work->batch.begin}; chunk.end < work->batch.end && is_sound(self);) {
        chunk.begin = chunk.end;
        chunk.end = min_u64(min_u64(chunk.begin + work->batch.chunk, work->batch.end),
                            (chunk.begin / samples + work->most_rows) * samples);
        sample_chunk(self, work, chunk);
    }
    free(work->ends);
    free(work->staging);
}

void offload_sample(const sr_npu_device *device, const sr_sample *job, sr_npu_batch batch,
                    sr_npu_report *report) {
    sampling work = {.job = job, .batch = batch, .view = *job};
    run_session(device, sample_batch, &work, report);
}
