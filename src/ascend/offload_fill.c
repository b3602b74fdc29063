// Elementwise draws. An output on the host is filled through one device buffer, in C order; an
// output on the device is filled where it lies.
#include <stdlib.h>

#include "../rom.h"
#include "offload.h"

// Shorter rows would each cost a launch, so they are gathered instead.
#define SHORTEST_LAUNCHED_ROW (1 << 16)

typedef struct {
    sr_fill job; // its axes merged
    sr_npu_batch batch;
    void (*on_cpu)(sr_fill *);
    size_t element_size;

    sr_axis device_axes[SR_MAX_AXES]; // with the strides that the kernels write by
    sr_fill_memory memory;
    char *staging; // on the host, where the output is not in C order
} offload;

static sr_axis inner_axis(const sr_fill *job) { return job->axes[job->axis_count - 1]; }

static uint64_t seed_index(const sr_fill *job, uint64_t position) {
    return position / (job->size / job->axes[0].length);
}

static bool has_dense_rows(const offload *work) {
    return inner_axis(&work->job).stride == (int64_t)work->element_size;
}

// Copies `values`, which are in C order, to those positions of the output.
static void scatter(session *self, const offload *work, interval part, const char *values) {
    const sr_fill *job = &work->job;
    size_t size = work->element_size;
    int64_t stride = inner_axis(job).stride;
    while (part.begin < part.end && is_sound(self)) {
        sr_spot spot = spot_at(job->axes, job->axis_count, part.begin);
        uint64_t count = min_u64(spot.left_in_row, part.end - part.begin);
        uint64_t copies = has_dense_rows(work) ? 1 : count, bytes = count / copies * size;
        for (int64_t i = 0; i < (int64_t)copies; i++, values += bytes) {
            if (work->batch.out_on_device)
                upload(self, job->out + spot.byte + i * stride, values, bytes);
            else
                memcpy(job->out + spot.byte + i * stride, values, bytes);
        }
        part.begin += count;
    }
}

// Compares the output itself, so that a bad copy is caught too.
static void check_window(session *self, const offload *work, interval window) {
    const sr_fill *job = &work->job;
    while (window.begin < window.end) {
        sr_spot spot = spot_at(job->axes, job->axis_count, window.begin);
        uint64_t count = min_u64(spot.left_in_row, window.end - window.begin);
        uint64_t expected[WINDOW_LENGTH], found[WINDOW_LENGTH];
        size_t bytes = count * work->element_size;
        work->on_cpu(&(sr_fill){
            .draw = job->draw,
            .seeds = job->seeds + spot.seed_index,
            .first = job->first + spot.element,
            .out = (char *)expected,
            .chances = job->chances ? job->chances + window.begin : NULL,
            .axis_count = 2,
            .axes = {{1, 0, 0}, {count, count > 1 ? inner_axis(job).step : 1, work->element_size}},
        });
        if (work->batch.out_on_device)
            download(self, found, job->out + spot.byte, bytes);
        else
            memcpy(found, job->out + spot.byte, bytes);
        compare_with_cpu(self, found, expected, bytes, window.begin);
        window.begin += count;
    }
}

// Where the kernels' output starts, in the bytes that `device_axes` count.
static int64_t first_byte(const offload *work, interval chunk) {
    return work->batch.out_on_device ? 0 : (int64_t)(chunk.begin * work->element_size);
}

static void launch_gather(session *self, const offload *work, interval chunk, interval part) {
    const sr_fill *job = &work->job;
    sr_gather gather = {.draw = job->draw,
                        .first_element = job->first,
                        .axis_count = job->axis_count,
                        .begin = part.begin,
                        .end = part.end,
                        .first_chance = chunk.begin,
                        .first_seed = seed_index(job, chunk.begin),
                        .first_byte = first_byte(work, chunk)};
    sr_launch_gather(self->queue, gather, work->memory);
    check_launch(self);
}

// Launches as far as the end of the row, the chunk or PyTorch's piece. Returns how far.
static uint64_t launch_row(session *self, const offload *work, interval chunk, uint64_t position) {
    const sr_fill *job = &work->job;
    sr_spot spot = spot_at(work->device_axes, job->axis_count, position);
    sr_run run = {.draw = job->draw,
                  .seed = job->seeds[spot.seed_index],
                  .start = job->first + spot.element,
                  .stride = work->device_axes[job->axis_count - 1].stride};
    run.piece = piece_at(&job->draw, run.start);
    run.count = min_u64(min_u64(spot.left_in_row, chunk.end - position),
                        run.piece.start + run.piece.count - run.start);
    sr_spread spread = spread_of(&job->draw, run.piece.threads);
    if (run.count <= spread.spacing) { // no two elements share a block
        launch_gather(self, work, chunk, (interval){position, position + run.count});
        return run.count;
    }
    uint64_t sweep = spread.spacing * spread.lanes;
    run.lead = (run.start - run.piece.start) % sweep;
    run.blocks = divide_up(run.lead + run.count, sweep) * spread.spacing;

    sr_fill_memory memory = work->memory;
    memory.out += spot.byte - first_byte(work, chunk);
    if (memory.chances)
        memory.chances += position - chunk.begin;
    sr_launch_run(self->queue, run, memory);
    check_launch(self);
    return run.count;
}

static bool has_long_rows(const sr_fill *job) {
    sr_axis inner = inner_axis(job);
    return inner.step == 1 && inner.length >= min_u64(job->size, SHORTEST_LAUNCHED_ROW) &&
           inner.length > spread_of(&job->draw, grid_threads(&job->draw, job->draw.count)).spacing;
}

static void fill_chunk(session *self, const offload *work, interval chunk) {
    const sr_fill *job = &work->job;
    uint64_t count = chunk.end - chunk.begin, first_seed = seed_index(job, chunk.begin);
    upload(self, work->memory.seeds, job->seeds + first_seed,
           (seed_index(job, chunk.end - 1) - first_seed + 1) * sizeof *job->seeds);
    if (job->chances)
        upload(self, work->memory.chances, job->chances + chunk.begin, count * sizeof(float));
    if (!is_sound(self))
        return;

    if (has_long_rows(job)) {
        for (uint64_t position = chunk.begin; position < chunk.end && is_sound(self);)
            position += launch_row(self, work, chunk, position);
    } else {
        launch_gather(self, work, chunk, chunk);
    }
    finish_launches(self);

    if (work->staging) {
        download(self, work->staging, work->memory.out, count * work->element_size);
        scatter(self, work, chunk, work->staging);
    } else if (!work->batch.out_on_device) {
        download(self, job->out + first_byte(work, chunk), work->memory.out,
                 count * work->element_size);
    }
    uint64_t length = has_dense_rows(work) ? WINDOW_LENGTH : 1;
    uint64_t salt = job->seeds[first_seed] + job->draw.origin.block;
    for (int i = 0; i < CHECKED_WINDOWS && is_sound(self); i++)
        check_window(self, work, checked_window(chunk, i, length, salt));
}

// Returns whether the output's own strides are those of C order.
static bool use_dense_strides(offload *work) {
    bool same = true;
    int64_t stride = work->element_size;
    for (int i = work->job.axis_count - 1; i >= 0; i--) {
        sr_axis *axis = &work->device_axes[i];
        same &= axis->length == 1 || axis->stride == stride;
        axis->stride = stride;
        stride *= axis->length;
    }
    return same;
}

static void prepare(session *self, offload *work) {
    const sr_fill *job = &work->job;
    sr_fill_memory *memory = &work->memory;
    uint64_t chunk = min_u64(work->batch.chunk, work->batch.end - work->batch.begin);
    size_t axes_size = job->axis_count * sizeof(sr_axis);
    memcpy(work->device_axes, job->axes, axes_size);
    if (work->batch.out_on_device) {
        memory->out = job->out;
    } else {
        memory->out = allocate(self, chunk * work->element_size);
        if (!use_dense_strides(work))
            work->staging = allocate_on_host(self, chunk * work->element_size);
    }
    if (job->chances)
        memory->chances = allocate(self, chunk * sizeof(float));
    memory->seeds = allocate(self, (seed_index(job, chunk) + 2) * sizeof *job->seeds);
    memory->axes = allocate(self, axes_size);
    memory->roms = allocate(self, sizeof sr_host_roms);
    upload(self, memory->axes, work->device_axes, axes_size);
    upload(self, memory->roms, &sr_host_roms, sizeof sr_host_roms);
}

static void fill_batch(session *self, void *argument) {
    offload *work = argument;
    sr_npu_batch batch = work->batch;
    prepare(self, work);
    for (uint64_t begin = batch.begin; begin < batch.end && is_sound(self); begin += batch.chunk)
        fill_chunk(self, work, (interval){begin, min_u64(begin + batch.chunk, batch.end)});
    free(work->staging);
}

static offload plan_offload(const sr_fill *job, sr_npu_batch batch) {
    offload work = {.job = *job, .batch = batch, .element_size = dtype_size(job->draw.dtype)};
    int threads = 1;
    sr_plan_fill(&work.job, &threads);
    return work;
}

void offload_fill(const sr_npu_device *device, const sr_fill *job, sr_npu_batch batch,
                  void (*on_cpu)(sr_fill *), sr_npu_report *report) {
    offload work = plan_offload(job, batch);
    work.on_cpu = on_cpu;
    run_session(device, fill_batch, &work, report);
}

typedef struct {
    offload work;
    const char *values;
} delivery;

static void deliver_values(session *self, void *argument) {
    delivery *parcel = argument;
    scatter(self, &parcel->work, (interval){0, parcel->work.job.size}, parcel->values);
}

void deliver_fill(const sr_npu_device *device, const sr_fill *job, const void *values,
                  sr_npu_report *report) {
    delivery parcel = {plan_offload(job, (sr_npu_batch){.out_on_device = true}), values};
    run_session(device, deliver_values, &parcel, report);
}
