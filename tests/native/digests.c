// Runs every kernel on every instruction set, on three threads, and prints "set case digest".
#include <inttypes.h>
#include <stdio.h>

#include "buffer.h"
#include "ema.h"
#include "fill.h"
#include "integers.h"
#include "permutation.h"
#include "race.h"
#include "sample.h"
#include "threads.h"

#define COUNT 140003
#define ROWS 5
#define CLASSES 3001

static const uint64_t SEED = 0x0123456789abcdef;
// Both halves of the block number change within a draw.
static const sr_counter ORIGIN = {(1ull << 32) - 3, 0};
static const sr_kernels *kernels;
static uint64_t output[COUNT], spare[COUNT], input[COUNT];

static void report(const char *name, int variant, int dtype) {
    uint64_t digest = 0;
    for (size_t i = 0; i < COUNT; i++)
        digest = (digest ^ digest >> 29 ^ output[i]) * 0x9e3779b97f4a7c15;
    printf("%s %s/%d/%d %016" PRIx64 "\n", kernels->isa, name, variant, dtype, digest);
    memset(output, 0, sizeof output);
}

static sr_draw described(sr_distribution distribution, sr_dtype dtype, uint64_t count,
                         uint64_t span) {
    sr_draw draw = {
        .dtype = dtype, .count = count, .gpu_threads = 2560, .origin = ORIGIN, .span = span};
    sr_describe(&draw, distribution, 0.25, 1.75);
    return draw;
}

static void fill(sr_draw draw, int64_t step, const float *chances, void *out) {
    sr_fill job = {draw,
                   &SEED,
                   0,
                   out,
                   chances,
                   .axis_count = 2,
                   .axes = {{1, 0, 0}, {draw.count / step, step, dtype_size(draw.dtype)}}};
    int threads = 3;
    uint64_t tasks = sr_plan_fill(&job, &threads);
    sr_run_tasks(kernels->fill, &job, tasks, threads, NULL);
}

static void report_fills(const char *name, sr_draw draw, int variant) {
    fill(draw, 1, NULL, output);
    report(name, 2 * variant, draw.dtype);
    if (draw.layout != SR_SEQUENTIAL) {
        fill(draw, 37, NULL, output);
        fill(draw, 101, NULL, output + COUNT / 2); // too far apart for a run
        report(name, 2 * variant + 1, draw.dtype);
    }
}

static void run_fills(void) {
    for (sr_dtype dtype = SR_FLOAT32; dtype <= SR_BFLOAT16; dtype++) {
        report_fills("normal", described(SR_NORMAL, dtype, COUNT, 0), 0);
        report_fills("uniform", described(SR_UNIFORM, dtype, COUNT, 0), 0);
        report_fills("exponential", described(SR_EXPONENTIAL, dtype, COUNT, 0), 0);
        for (int rest = 0; rest < 4; rest++)
            report_fills("dropout", described(SR_DROPOUT, dtype, 8000 + rest, 0), 4 * dtype + rest);
    }
    for (sr_dtype dtype = SR_FLOAT32; dtype <= SR_INT64; dtype++) {
        report_fills("bernoulli", described(SR_BERNOULLI, dtype, 20001, 0), 0);
        report_fills("randint", described(SR_RANDINT, dtype, 20001, 101), 0);
    }
    report_fills("randint", described(SR_RANDINT, SR_INT64, 20001, 3ull << 50), 1);
    fill(described(SR_UNIFORM, SR_FLOAT32, 20001, 0), 1, NULL, input);
    fill(described(SR_BERNOULLI_EACH, SR_INT8, 10001, 0), 1, (float *)input + 7, output);
    report("bernoulli_each", 0, SR_INT8);
    for (sr_dtype dtype = SR_FLOAT32; dtype <= SR_FLOAT64; dtype++) {
        for (sr_distribution kind = SR_NUMPY_NORMAL; kind <= SR_NUMPY_UNIFORM; kind++) {
            sr_draw draw = described(kind, dtype, 20001, 0);
            for (; draw.skip < 4; draw.skip++)
                report_fills("sequential", draw, 4 * kind + draw.skip);
        }
    }
}

static void run_integers(void) {
    const struct {
        uint32_t bits;
        sr_dtype dtype;
        uint64_t span;
    } cases[] = {{1, SR_INT8, 2},
                 {8, SR_INT8, 100},
                 {16, SR_INT16, 40000},
                 {32, SR_INT64, 3u << 30},
                 {64, SR_INT64, 3ull << 62}};
    for (int i = 0; i < 5; i++) {
        uint64_t accepted[3];
        sr_draw draw = {
            .dtype = cases[i].dtype, .origin = ORIGIN, .skip = 1, .span = cases[i].span};
        sr_integers job = {draw, SEED, cases[i].bits, 0, 9000, 3200, (char *)output, accepted};
        sr_run_tasks(kernels->integers, &job, 3, 3, NULL);
        memcpy(output + COUNT - 3, accepted, sizeof accepted);
        report("integers", i, draw.dtype);
    }
}

static void run_weighted(sr_dtype dtype) {
    int64_t size = dtype_size(dtype);
    sr_table weights = {(char *)input, CLASSES * size, size, .dtype = dtype};
    sr_row_split split = split_rows(ROWS, 3, 1);
    uint64_t *fault = &output[COUNT - 1];
    fill(described(SR_UNIFORM, dtype, ROWS * CLASSES, 0), 1, NULL, input);

    sr_sample sample = {
        weights,      .from_weights = true, .classes = CLASSES,       .samples = 20000,
        .seed = SEED, .split = split,       .out = (int64_t *)output, .fault = fault};
    *fault = SR_NO_FAULT;
    sr_run_tasks(kernels->sample, &sample, count_row_tasks(split), 3, NULL);
    report("sample", *fault != SR_NO_FAULT, dtype);

    sr_race race = {weights,
                    described(SR_EXPONENTIAL, dtype, ROWS * CLASSES, 0),
                    SEED + 1,
                    CLASSES,
                    50,
                    split,
                    .out = (int64_t *)output,
                    .fault = fault};
    *fault = SR_NO_FAULT;
    sr_run_tasks(kernels->race, &race, count_row_tasks(split), 3, NULL);
    report("race", *fault != SR_NO_FAULT, dtype);

    sr_ema_entry entry = {(char *)output, (char *)input, dtype, 0.3, .count = ROWS * CLASSES};
    for (int update = 0; update < 2; update++)
        sr_run_tasks(kernels->ema, &(sr_ema){&entry, 1, 5120}, 3, 3, NULL);
    report("ema", 0, dtype);
}

// Short keys, so that many tie.
static void run_permutation(void) {
    uint32_t counts[3 << 4] = {0};
    sr_permutation job = {.keys = described(SR_RANDINT, SR_INT64, 5000, 0),
                          .seed = SEED,
                          .tie_block = 9,
                          .key_bits = 18,
                          .bucket_bits = 4,
                          .shares = 3,
                          .out = output,
                          .tops = (uint32_t *)input,
                          .counts = counts,
                          .spare = spare};
    fill(job.keys, 1, NULL, output);
    for (job.phase = SR_COUNT_KEYS; job.phase <= SR_SORT_BUCKETS; job.phase++) {
        if (job.phase == SR_DEAL_ENTRIES)
            sr_plan_deal(&job);
        sr_run_tasks(kernels->permutation, &job, job.shares, 3, NULL);
    }
    report("permutation", 0, SR_INT64);
}

static void run_all(const sr_kernels *set) {
    kernels = set;
    run_fills();
    run_integers();
    kernels->buffer(&(sr_buffer){SEED, ORIGIN, (uint32_t *)spare}, 0);
    memcpy(output, spare, 4 * SR_BUFFER_WORDS);
    report("buffer", 0, SR_INT32);
    for (sr_dtype dtype = SR_FLOAT32; dtype <= SR_BFLOAT16; dtype++)
        run_weighted(dtype);
    run_permutation();
}

int main(void) {
    sr_arrange_roms();
    for (int i = 0; sr_supported_kernels(i); i++)
        run_all(sr_supported_kernels(i));
#ifdef EMULATE_AVX512
    if (sr_supported_kernels(1) && !sr_supported_kernels(2))
        run_all(sr_supported_kernels(1) + 1); // the set after AVX2 in the dispatch table
#endif
}
