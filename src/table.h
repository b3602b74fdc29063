// A caller's two-dimensional array of floats, with any strides and alignment.
#pragma once

#include "draw.h"
#include "lanes.h"

typedef struct {
    const char *data;
    int64_t row_stride, stride; // in bytes
    sr_dtype dtype;
} sr_table;

SR_INLINE const char *cell_address(const sr_table *table, uint64_t row, uint64_t column) {
    return table->data + (int64_t)row * table->row_stride + (int64_t)column * table->stride;
}

// A cell of a 16-bit or 32-bit dtype.
SR_INLINE float narrow_cell(sr_dtype dtype, const char *address) {
    float lanes[LANES];
    uint16_t halves[LANES] = {0};
    if (dtype == SR_FLOAT32) {
        memcpy(lanes, address, 4);
        return lanes[0];
    }
    memcpy(halves, address, 2);
    store_f32(lanes,
              dtype == SR_FLOAT16 ? load_float16(halves) : splat_bits32((uint32_t)halves[0] << 16));
    return lanes[0];
}

#ifdef SR_NO_DOUBLE
typedef float sr_cell;
#define cells_equal equal_by_bits // a device may take subnormals for zero
#else
typedef double sr_cell;
#define cells_equal(a, b) ((a) == (b))
#endif

// Exact for every dtype.
SR_INLINE sr_cell cell_at(const sr_table *table, uint64_t row, uint64_t column) {
    const char *address = cell_address(table, row, column);
    sr_cell value;
    if (table->dtype != SR_FLOAT64)
        return narrow_cell(table->dtype, address);
    memcpy(&value, address, sizeof value);
    return value;
}

// n neighbouring cells of a 16-bit or 32-bit dtype: in place if they can be, else in `buffer`.
SR_INLINE const float *floats_at(const sr_table *table, uint64_t row, uint64_t column, size_t n,
                                 float *__restrict buffer) {
    const char *from = cell_address(table, row, column);
    sr_dtype dtype = table->dtype;
    size_t done = 0;
    if (table->stride == (int64_t)dtype_size(dtype)) {
        if (dtype == SR_FLOAT32 && (uintptr_t)from % 4 == 0)
            return (const float *)from;
        for (; dtype == SR_FLOAT16 && done + LANES <= n; done += LANES)
            store_f32(buffer + done, load_float16(from + 2 * done));
        for (; dtype == SR_BFLOAT16 && done < n; done++) {
            uint32_t bits = (uint32_t)load_u16(from + 2 * done) << 16;
            memcpy(buffer + done, &bits, 4);
        }
    }
    for (; done < n; done++)
        buffer[done] = narrow_cell(dtype, from + (int64_t)done * table->stride);
    return buffer;
}

#ifndef SR_NO_DOUBLE
// At most TILE neighbouring cells of any dtype.
SR_INLINE const double *doubles_at(const sr_table *table, uint64_t row, uint64_t column, size_t n,
                                   double *__restrict buffer) {
    const char *from = cell_address(table, row, column);
    if (table->dtype != SR_FLOAT64) {
        float narrow[TILE];
        const float *floats = floats_at(table, row, column, n, narrow);
        for (size_t i = 0; i < n; i++)
            buffer[i] = floats[i];
    } else if (table->stride == 8 && (uintptr_t)from % 8 == 0) {
        return (const double *)from;
    } else {
        for (size_t i = 0; i < n; i++)
            memcpy(buffer + i, from + (int64_t)i * table->stride, 8);
    }
    return buffer;
}
#endif
