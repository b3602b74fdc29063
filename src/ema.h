// One update of many moving averages: shadow -= rate * (shadow - value), in a single pass.
#pragma once

#include "draw.h"

#define SR_EMA_MAX_AXES 64

typedef struct {
    uint64_t length;
    int64_t stride; // of the values, in bytes
} sr_ema_axis;

// A dense shadow and its values. The shadow is float32 for 16-bit floats and otherwise of the
// values' dtype. Integers are copied.
typedef struct {
    char *shadow;
    const char *values;
    sr_dtype dtype;
    double rate;
    uint64_t start, count; // among the elements of all the entries
    // The values' axes in the order of the shadow's memory, fastest first. None if they are dense.
    int axis_count;
    const sr_ema_axis *axes;
} sr_ema_entry;

// Task t takes the t-th `share` of all the elements.
typedef struct {
    const sr_ema_entry *entries;
    size_t entry_count;
    uint64_t share;
} sr_ema;

SR_INLINE size_t shadow_size(sr_dtype dtype) {
    return dtype == SR_FLOAT16 || dtype == SR_BFLOAT16 ? 4 : dtype_size(dtype);
}

SR_INLINE uint64_t sr_ema_shadow_bytes(const sr_ema_entry *entry) {
    return entry->count * shadow_size(entry->dtype);
}
