// A job that fills an array with part of a draw, and how to describe and split it.
#pragma once

#include "draw.h"

#define SR_MAX_AXES 66 // NumPy's 64, the seeds' axis, and one to stand in for no axes

typedef struct {
    uint64_t length;
    int64_t step;   // between neighbours, in elements of the whole tensor
    int64_t stride; // between neighbours, in bytes of the output
} sr_axis;

// Where one position of a part lies. `element` and `byte` count from the part's first.
typedef struct {
    uint64_t seed_index, element;
    int64_t byte;
    uint64_t left_in_row;
} sr_spot;

// Positions count in C order.
SR_INLINE sr_spot spot_at(const sr_axis *axes, int axis_count, uint64_t position) {
    sr_spot spot = {0, 0, 0, axes[axis_count - 1].length};
    for (int i = axis_count - 1; i > 0 && position; i--) {
        uint64_t index = position % axes[i].length;
        position /= axes[i].length;
        spot.element += index * axes[i].step;
        spot.byte += (int64_t)index * axes[i].stride;
        if (i == axis_count - 1)
            spot.left_in_row -= index;
    }
    spot.seed_index = position;
    spot.byte += (int64_t)position * axes[0].stride;
    return spot;
}

typedef struct {
    sr_draw draw;

    // The part wanted. Axis 0 runs over the seeds, and there is at least one more.
    const uint64_t *seeds;
    uint64_t first; // the element of the whole tensor that goes to `out`
    char *out;
    const float *chances; // SR_CHANCE: the part's probabilities, in C order
    int axis_count;
    sr_axis axes[SR_MAX_AXES];

    // Set by sr_plan_fill. A task is one span of the part, in C order; the first span is short by
    // `lead`. In a grid, a span is shared out again by bands of subsequences, because cutting it
    // finer would compute blocks more than once.
    uint64_t size, span, lead, bands;
} sr_fill;

typedef enum {
    SR_NORMAL,         // mean, std
    SR_UNIFORM,        // low, high
    SR_EXPONENTIAL,    // rate
    SR_BERNOULLI,      // p
    SR_BERNOULLI_EACH, // the job's chances
    SR_DROPOUT,        // p; the dtype is that of the tensor being dropped
    SR_RANDINT,        // draw->low and draw->span
    SR_NUMPY_NORMAL,   // loc, scale
    SR_NUMPY_UNIFORM,  // low, range
    SR_WORDS,
} sr_distribution;

#ifndef SR_NO_DOUBLE
// Completes a draw that has its dtype, count and gpu_threads, and is otherwise zero or as noted
// above. Returns false if the parameters, rounded to the dtype, overflow.
bool sr_describe(sr_draw *draw, sr_distribution distribution, double first, double second);
#endif

// How far a described draw moves PyTorch's offset, modulo 2^64.
uint64_t sr_offset_step(const sr_draw *draw);

// Merges the axes that it can, and splits the job for up to *threads threads. Returns the number
// of tasks, and lowers *threads to as many as pay.
uint64_t sr_plan_fill(sr_fill *job, int *threads);
