// A caller's two-dimensional array, read in place: any strides, alignment and byte order.
#pragma once

#include "draw.h"
#include "lanes.h"

typedef struct {
    const char *data;
    int64_t row_stride, stride; // in bytes
    sr_dtype dtype;             // a float, which for integers is SR_FLOAT64
    bool is_swapped;
    char integer_kind; // NumPy's 'b', 'i' or 'u'; 0 for floats
    uint8_t integer_size;
} sr_table;

SR_INLINE size_t cell_size(const sr_table *table) {
    return table->integer_kind ? table->integer_size : dtype_size(table->dtype);
}

SR_INLINE const char *cell_address(const sr_table *table, uint64_t row, uint64_t column) {
    return table->data + (int64_t)row * table->row_stride + (int64_t)column * table->stride;
}

// Copies one cell of `size` bytes, into this machine's byte order.
SR_INLINE void read_cell(const sr_table *table, const char *address, size_t size, void *to) {
    if (!table->is_swapped) {
        memcpy(to, address, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = address[size - 1 - i];
}

// A cell of a 16-bit or 32-bit float.
SR_INLINE float narrow_cell(const sr_table *table, const char *address) {
    float lanes[LANES];
    uint16_t halves[LANES] = {0};
    if (table->dtype == SR_FLOAT32) {
        read_cell(table, address, 4, lanes);
        return lanes[0];
    }
    read_cell(table, address, 2, halves);
    store_f32(lanes, table->dtype == SR_FLOAT16 ? load_float16(halves)
                                                : splat_bits32((uint32_t)halves[0] << 16));
    return lanes[0];
}

#ifdef SR_NO_DOUBLE
typedef float sr_cell;
#define cells_equal equal_by_bits // a device may take subnormals for zero
#else
typedef double sr_cell;
#define cells_equal(a, b) ((a) == (b))

#define WIDEN_EACH(type, expression)                                                               \
    for (size_t i = 0; i < n; i++) {                                                               \
        type cell;                                                                                 \
        read_cell(&table, from + (int64_t)i * table.stride, sizeof cell, &cell);                   \
        to[i] = (double)(expression);                                                              \
    }
#define WIDEN_INTEGERS(bits)                                                                       \
    if (table.integer_kind == 'i')                                                                 \
        WIDEN_EACH(int##bits##_t, cell)                                                            \
    else                                                                                           \
        WIDEN_EACH(uint##bits##_t, cell)

// n neighbouring cells that count as float64.
SR_STAGE void widen_cells(const sr_table table, const char *from, size_t n, double *__restrict to) {
    if (table.integer_kind == 0)
        WIDEN_EACH(double, cell)
    else if (table.integer_kind == 'b')
        WIDEN_EACH(uint8_t, cell != 0)
    else if (table.integer_size == 1)
        WIDEN_INTEGERS(8)
    else if (table.integer_size == 2)
        WIDEN_INTEGERS(16)
    else if (table.integer_size == 4)
        WIDEN_INTEGERS(32)
    else
        WIDEN_INTEGERS(64)
}
#endif

SR_INLINE bool holds_native_floats(const sr_table *table) {
    return !table->is_swapped & !table->integer_kind;
}

SR_INLINE sr_cell float_cell(const sr_table *table, const char *address) {
    sr_cell value;
    if (table->dtype != SR_FLOAT64)
        return narrow_cell(table, address);
    read_cell(table, address, sizeof value, &value);
    return value;
}

// Out of line, to keep the usual case short.
SR_STAGE sr_cell foreign_cell(const sr_table *table, const char *address) {
#ifndef SR_NO_DOUBLE
    if (table->integer_kind) {
        double value;
        widen_cells(*table, address, 1, &value);
        return value;
    }
#endif
    return float_cell(table, address);
}

// Exact for every float.
SR_INLINE sr_cell cell_at(const sr_table *table, uint64_t row, uint64_t column) {
    const char *address = cell_address(table, row, column);
    return __builtin_expect(holds_native_floats(table), 1) ? float_cell(table, address)
                                                           : foreign_cell(table, address);
}

// n neighbouring cells of a 16-bit or 32-bit dtype: in place if they can be, else in `buffer`.
SR_INLINE const float *floats_at(const sr_table *table, uint64_t row, uint64_t column, size_t n,
                                 float *__restrict buffer) {
    const char *from = cell_address(table, row, column);
    sr_dtype dtype = table->dtype;
    size_t done = 0;
    if (table->stride == (int64_t)dtype_size(dtype) && !table->is_swapped) {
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
        buffer[done] = narrow_cell(table, from + (int64_t)done * table->stride);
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
    } else if (table->stride == 8 && (uintptr_t)from % 8 == 0 && holds_native_floats(table)) {
        return (const double *)from;
    } else {
        widen_cells(*table, from, n, buffer);
    }
    return buffer;
}
#endif
