// How the host side, in C, launches the kernels. A kernel takes plain numbers, structs of them and
// pointers to them, so each job comes apart from the device memory that it uses.
#pragma once

#include "../fill.h"
#include "../layout.h"
#include "acl/acl.h"

#define BLOCK_THREADS 512 // the most that leaves a thread 64 registers
#define MAX_BLOCKS 65535

typedef struct {
    aclrtStream stream;
    uint32_t threads; // a block on each vector core; they loop over whatever is more
} sr_queue;

typedef struct {
    char *roms, *axes;
    uint64_t *seeds;
    float *chances;
    char *out;
} sr_fill_memory;

// Neighbouring elements of one piece, with a thread for each Philox block. `chances` and `out` are
// those of element `start`.
typedef struct {
    sr_draw draw;
    sr_piece piece;
    uint64_t seed, start, count;
    int64_t stride;
    // The whole sweeps that hold the run: their elements before `start`, and their blocks.
    uint32_t lead, blocks;
} sr_run;

// Any positions of a part, with a thread for each element.
typedef struct {
    sr_draw draw;
    uint64_t first_element, begin, end;
    int axis_count;
    // What `chances`, `seeds` and `out` start with.
    uint64_t first_chance, first_seed;
    int64_t first_byte;
} sr_gather;

typedef struct {
    char *cdf, *probs; // dense rows; `probs` may be NULL
    uint32_t *ends;
    int64_t *out;
} sr_sample_memory;

// Positions [begin, end) of an sr_sample's output, with a thread for each sample.
typedef struct {
    sr_dtype cdf_dtype, probs_dtype;
    uint32_t classes;
    uint64_t samples, seed, block, first_row, begin, end;
} sr_inversion;

#ifdef __cplusplus
extern "C" {
#endif
void sr_launch_run(sr_queue queue, sr_run run, sr_fill_memory memory);
void sr_launch_gather(sr_queue queue, sr_gather gather, sr_fill_memory memory);
void sr_launch_inversion(sr_queue queue, sr_inversion inversion, sr_sample_memory memory);
#ifdef __cplusplus
}
#endif
