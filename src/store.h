// From a transform's values to the draw's dtype. These plain loops are left to the vectoriser.
// They write exactly n elements, at any alignment.
#pragma once

#include "draw.h"
#include "lanes.h"

// Leaves the nearest bfloat16, ties to even, in the high half of a float32's bits. Not for NaN.
#define ROUND_TO_BFLOAT16(bits) ((bits) + 0x7fff + ((bits) >> 16 & 1))

// Evaluates `expression` for each i, and stores it as `type`.
#define STORE_EACH(type, expression)                                                               \
    for (size_t i = 0; i < n; i++) {                                                               \
        type element = (type)(expression);                                                         \
        memcpy(out + sizeof element * i, &element, sizeof element);                                \
    }

// At a tile's size, memcpy takes a string instruction that some cores run twenty times too slowly.
SR_INLINE void copy_words(const uint32_t *__restrict words, size_t n, char *__restrict out) {
    SR_UNROLL(4)
    STORE_EACH(uint32_t, words[i])
}

// The nearest float16 or bfloat16, as a float32.
SR_INLINE f32v round_to_narrow(sr_dtype dtype, f32v value) {
    if (dtype == SR_BFLOAT16)
        return as_float(ROUND_TO_BFLOAT16(float_bits(value)) & 0xffff0000u);
    uint16_t halves[LANES];
    store_float16(halves, value);
    return load_float16(halves);
}

// Rounds float32 values, given as their bits, to float16 or bfloat16.
SR_INLINE void narrow_floats(sr_dtype dtype, const uint32_t *__restrict bits, size_t n,
                             char *__restrict out) {
    if (dtype == SR_BFLOAT16) {
        STORE_EACH(uint16_t, ROUND_TO_BFLOAT16(bits[i]) >> 16)
        return;
    }
    size_t whole = n - n % LANES;
    FOR_LANES (i, whole)
        store_float16(out + 2 * i, load_f32(bits + i));
    if (whole < n) {
        uint16_t last[LANES];
        store_float16(last, load_f32(bits + whole));
        memcpy(out + 2 * whole, last, 2 * (n - whole));
    }
}

// A uniform value that only its last rounding took to the upper bound folds back too.
SR_INLINE void fold_narrow_uniform(const sr_draw *draw, size_t n, char *out) {
    uint32_t bounds[LANES + 1] = {(uint32_t)draw->shift, (uint32_t)draw->bound};
    uint16_t narrow[2];
    narrow_floats(draw->dtype, bounds, 2, (char *)narrow);
    uint16_t low = narrow[0], compared = narrow[1] & 0x7fff ? 0xffff : 0x7fff; // -0 equals 0
    uint16_t high = narrow[1] & compared;
    STORE_EACH(uint16_t, (load_u16(out + 2 * i) & compared) == high ? low : load_u16(out + 2 * i))
}

// `values` is overwritten.
SR_INLINE void store_integers32(const sr_draw *draw, uint32_t *__restrict values, size_t n,
                                char *__restrict out) {
    uint64_t low = draw->low;
    uint32_t low32 = (uint32_t)low;
    switch (draw->dtype) {
    case SR_INT8:
        STORE_EACH(uint8_t, values[i] + low32)
        break;
    case SR_INT16:
        STORE_EACH(uint16_t, values[i] + low32)
        break;
    case SR_INT32:
        STORE_EACH(uint32_t, values[i] + low32)
        break;
    case SR_INT64:
        STORE_EACH(uint64_t, values[i] + low)
        break;
    case SR_FLOAT32:
        STORE_EACH(float, (int32_t)(values[i] + low32))
        break;
    case SR_FLOAT64:
#ifndef SR_NO_DOUBLE
        STORE_EACH(double, (double)(int32_t)values[i] + (double)(int64_t)low)
#endif
        break;
    default:
        FOR_LANES (i, n)
            store_f32(values + i, signed_to_float((i32v)(load_u32(values + i) + low32)));
        narrow_floats(draw->dtype, values, n, out);
    }
}

SR_INLINE uint64_t join_words(const void *words, size_t i) {
    uint64_t value;
    memcpy(&value, (const char *)words + 8 * i, sizeof value);
    return value;
}

// Only these three dtypes hold a range that needs 64-bit values.
SR_INLINE void store_integers64(const sr_draw *draw, const uint32_t *__restrict values, size_t n,
                                char *__restrict out) {
    uint64_t low = draw->low;
    if (draw->dtype == SR_INT32) {
        STORE_EACH(uint32_t, join_words(values, i) + low)
    } else if (draw->dtype == SR_INT64) {
        STORE_EACH(uint64_t, join_words(values, i) + low)
    } else {
#ifndef SR_NO_DOUBLE
        STORE_EACH(double, (int64_t)(join_words(values, i) + low))
#endif
    }
}

// Whether the transform's values are the elements already.
SR_INLINE bool needs_no_conversion(const sr_draw *draw) {
    return group_of(draw->transform).dtype == draw->dtype && draw->low == 0;
}

// `values` has room for a vector past its end, and may be overwritten.
SR_STAGE void store_values(const sr_draw *draw, uint32_t *values, size_t n, char *out) {
    sr_dtype from = group_of(draw->transform).dtype;
    if (needs_no_conversion(draw)) {
        copy_words(values, n * dtype_size(from) / 4, out);
    } else if (from == SR_INT32) {
        store_integers32(draw, values, n, out);
    } else if (from == SR_INT64) {
        store_integers64(draw, values, n, out);
    } else {
        narrow_floats(draw->dtype, values, n, out);
        if (draw->transform == SR_UNIFORM32)
            fold_narrow_uniform(draw, n, out);
    }
}
