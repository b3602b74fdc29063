// The one description of a draw, for every distribution, back end, thread split and slice.
#pragma once

#include "common.h"

// Signed, unsigned and boolean elements of one size are stored alike.
typedef enum {
    SR_FLOAT32,
    SR_FLOAT64,
    SR_FLOAT16,
    SR_BFLOAT16,
    SR_INT8,
    SR_INT16,
    SR_INT32,
    SR_INT64,
} sr_dtype;

// From words to values; see transforms.h.
typedef enum {
    SR_NORMAL32,
    SR_NORMAL64,
    SR_UNIFORM32,
    SR_UNIFORM64,
    SR_EXPONENTIAL32,
    SR_EXPONENTIAL64,
    SR_BELOW32,
    SR_BELOW64,
    SR_CHANCE,
    SR_MODULO32,
    SR_MODULO64,
    SR_WORD,
    SR_NUMPY_FLOAT32,
    SR_NUMPY_FLOAT64,
} sr_transform;

// From elements to words; see layout.h.
typedef enum { SR_GRID, SR_PACKED, SR_SEQUENTIAL } sr_layout;

// Philox's 128-bit counter. The block carries into the subsequence.
typedef struct {
    uint64_t block, subsequence;
} sr_counter;

typedef struct {
    sr_transform transform;
    sr_dtype dtype;
    sr_layout layout;

    uint64_t count;       // elements of the whole tensor
    uint64_t gpu_threads; // SMs times threads per SM
    uint32_t width;       // SR_PACKED: the 2, 4 or 8 neighbours that one GPU thread draws
    bool in_pieces;       // SR_GRID: PyTorch splits this draw past 2^31 bytes
    sr_counter origin;    // the first block
    uint32_t skip;        // SR_SEQUENTIAL: words of the first block that are already used

    // Real parameters, as bit patterns of the transform's precision: a device has no double.
    // A value is fma(x * gain, scale, shift); gain lets NumPy's draws round the product.
    uint64_t gain, scale, shift, bound;
    // Integer parameters: a value is low + word % span, where a span of 0 stands for 2^64.
    uint64_t low, span, span_inverse;
} sr_draw;

SR_INLINE size_t dtype_size(sr_dtype dtype) {
    switch (dtype) {
    case SR_INT8:
        return 1;
    case SR_FLOAT16:
    case SR_BFLOAT16:
    case SR_INT16:
        return 2;
    case SR_FLOAT32:
    case SR_INT32:
        return 4;
    default:
        return 8;
    }
}

// A transform turns each group of `words` words into `values` values of one dtype.
typedef struct {
    uint32_t words, values;
    sr_dtype dtype;
} sr_group;

SR_INLINE sr_group make_group(uint32_t words, uint32_t values, sr_dtype dtype) {
    sr_group group = {words, values, dtype};
    return group;
}

SR_INLINE sr_group group_of(sr_transform transform) {
    switch (transform) {
    case SR_NORMAL32:
        return make_group(2, 2, SR_FLOAT32);
    case SR_NORMAL64:
        return make_group(4, 2, SR_FLOAT64);
    case SR_UNIFORM32:
    case SR_EXPONENTIAL32:
    case SR_NUMPY_FLOAT32:
        return make_group(1, 1, SR_FLOAT32);
    case SR_UNIFORM64:
    case SR_EXPONENTIAL64:
    case SR_NUMPY_FLOAT64:
        return make_group(2, 1, SR_FLOAT64);
    case SR_BELOW64:
    case SR_MODULO64:
        return make_group(2, 1, SR_INT64);
    default:
        return make_group(1, 1, SR_INT32);
    }
}

SR_INLINE uint32_t values_per_block(sr_transform transform) {
    return dtype_size(group_of(transform).dtype) == 8 ? 2 : 4;
}
