// One lane, in portable C.
#pragma once

#if defined(__x86_64__) && !defined(__FMA__) && !defined(SR_NO_DOUBLE)
#include "soft_fma.h"
#define FUSED32 soft_fma32
#define FUSED64 soft_fma64
#else
#define FUSED32 __builtin_fmaf
#define FUSED64 __builtin_fma
#endif

#define LANES 1
#define WIDE_LANES 1
#define ROM_KEY_SHIFT 0
#define BATCH 1

typedef uint32_t u32v;
typedef int32_t i32v;
typedef float f32v;
typedef uint64_t u64v;

typedef sr_rom_row rom_rows;

#define MASK32(comparison) (0u - (u32v)(comparison))
#define MASK64(comparison) (0u - (u64v)(comparison))

SR_INLINE u32v float_bits(f32v value) {
    u32v bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
SR_INLINE f32v as_float(u32v bits) {
    f32v value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
SR_INLINE f32v signed_to_float(i32v value) { return (f32v)value; }
SR_INLINE i32v float_to_signed(f32v value) { return (i32v)value; }
SR_INLINE f32v unsigned_to_float(u32v value) { return (f32v)value; }
SR_INLINE u32v lane_numbers(void) { return 0; }

#ifndef SR_ISA_simt
SR_INLINE f32v fma32(f32v a, f32v b, f32v c) { return FUSED32(a, b, c); }
SR_INLINE f32v sqrt32(f32v value) { return __builtin_sqrtf(value); }
#endif

SR_INLINE void multiply_wide(u32v a, u32v b, u32v *high, u32v *low) {
    uint64_t product = (uint64_t)a * b;
    *high = (u32v)(product >> 32);
    *low = (u32v)product;
}
SR_INLINE u32v twist(u32v value) { return value; }
SR_INLINE u32v multiply_high_halves(u32v a, u32v b) {
    return ((a >> 16) * (b >> 16) & 0xffff0000u) | (a & 0xffff) * (b & 0xffff) >> 16;
}
SR_INLINE u32v multiply_low_halves(u32v a, u32v b) { return (u32v)(int16_t)a * b; }

SR_INLINE void rom_lookup_mirrored(const sr_rom *rom, const uint32_t *keys, rom_rows found[2]) {
    found[0] = rom->rows[*keys][0];
    found[1] = rom->rows[*keys][1];
}

SR_INLINE void store_interleaved(uint32_t *to, u32v x, u32v y, u32v z, u32v w) {
    u32v words[4] = {x, y, z, w};
    memcpy(to, words, sizeof words);
}
SR_INLINE u64v load_widened(const uint32_t *from) { return *from; }

SR_INLINE f32v load_float16(const void *from) {
    uint16_t half;
    memcpy(&half, from, sizeof half);
    u32v sign = (u32v)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude < 0x400)
        return as_float(sign | float_bits((f32v)magnitude * 0x1p-24f));
    return as_float(sign | ((magnitude << 13) + ((magnitude < 0x7c00 ? 112u : 224u) << 23)));
}
SR_INLINE void store_float16(void *to, f32v value) {
    u32v magnitude = float_bits(value) & 0x7fffffff, rounded;
    if (magnitude >= 0x47800000) // past the largest exponent, or not a number
        rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    else if (magnitude < 0x38800000) // adding a half rounds to the spacing of the subnormals
        rounded = float_bits(as_float(magnitude) + 0.5f) - 0x3f000000;
    else
        rounded = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint16_t half = (uint16_t)((float_bits(value) >> 16 & 0x8000) | rounded);
    memcpy(to, &half, sizeof half);
}

#ifndef SR_NO_DOUBLE
typedef double f64v;

SR_INLINE u64v double_bits(f64v value) {
    u64v bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
SR_INLINE f64v as_double(u64v bits) {
    f64v value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
SR_INLINE f64v u53_to_double(u64v value) { return (f64v)(int64_t)value; }
SR_INLINE f64v fma64(f64v a, f64v b, f64v c) { return FUSED64(a, b, c); }
SR_INLINE f64v sqrt64(f64v value) { return __builtin_sqrt(value); }
SR_INLINE f64v load_floats_widened(const float *from) { return *from; }
SR_INLINE void store_high_words(uint32_t *to, u64v value) { *to = (uint32_t)(value >> 32); }
#endif
