// Sixteen lanes: AVX-512 F, BW, DQ and VL.
#pragma once

#include <immintrin.h>

#define LANES 16
#define ROM_KEY_SHIFT 0
#define BATCH 4
#define HAS_TRUNCATION
#define HAS_ROM_LOOKUP

#include "vector.h"

SR_INLINE f32v fma32(f32v a, f32v b, f32v c) { return _mm512_fmadd_ps(a, b, c); }
SR_INLINE f64v fma64(f64v a, f64v b, f64v c) { return _mm512_fmadd_pd(a, b, c); }
SR_INLINE f32v sqrt32(f32v value) { return _mm512_sqrt_ps(value); }
SR_INLINE f64v sqrt64(f64v value) { return _mm512_sqrt_pd(value); }
SR_INLINE f32v unsigned_to_float(u32v value) { return _mm512_cvtepu32_ps((__m512i)value); }
SR_INLINE f64v u53_to_double(u64v value) { return _mm512_cvtepu64_pd((__m512i)value); }

SR_INLINE void multiply_wide(u32v a, u32v b, u32v *high, u32v *low) {
    __m512i even = _mm512_mul_epu32((__m512i)a, (__m512i)b);
    __m512i odd = _mm512_mul_epu32((__m512i)((u64v)a >> 32), (__m512i)((u64v)b >> 32));
    *high = (u32v)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB);
    *low = (u32v)_mm512_mask_shuffle_epi32(even, 0xaaaa, odd, _MM_PERM_CDAB);
}
SR_INLINE u32v twist(u32v value) { return value; }
SR_INLINE u32v multiply_high_halves(u32v a, u32v b) {
    return (u32v)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}
SR_INLINE u32v multiply_low_halves(u32v a, u32v b) {
    return (u32v)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

SR_INLINE __m512i lookup_32(const uint32_t *column, __m512i keys) {
    return _mm512_permutex2var_epi32(_mm512_loadu_si512(column), keys,
                                     _mm512_loadu_si512(column + 16));
}
SR_INLINE __m512i lookup_64(const uint32_t *column, __m512i keys) {
    return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(keys, _mm512_set1_epi32(32)),
                                   lookup_32(column, keys), lookup_32(column + 32, keys));
}
SR_INLINE u32v lookup_column(const uint32_t *column, int rows, __m512i keys) {
    if (rows == 64)
        return (u32v)lookup_64(column, keys);
    return (u32v)_mm512_mask_blend_epi32(_mm512_test_epi32_mask(keys, _mm512_set1_epi32(64)),
                                         lookup_64(column, keys), lookup_64(column + 64, keys));
}
SR_INLINE rom_rows lookup_rows(const sr_rom *rom, int rows, __m512i keys) {
    return (rom_rows){lookup_column(rom->bases, rows, keys),
                      lookup_column(rom->slopes, rows, keys)};
}
SR_INLINE rom_rows rom_lookup(const sr_rom *rom, int rows, const uint32_t *keys) {
    return lookup_rows(rom, rows, _mm512_loadu_si512(keys));
}
SR_INLINE void rom_lookup_mirrored(const sr_rom *rom, const uint32_t *keys, rom_rows found[2]) {
    found[0] = lookup_rows(rom, 64, _mm512_loadu_si512(keys));
    found[1] = lookup_rows(rom, 64, ~_mm512_loadu_si512(keys));
}

// Alternates the lanes of a and b: their first halves into pair[0], the rest into pair[1].
SR_INLINE void zip(__m512i a, __m512i b, __m512i pair[2]) {
    u32v order = (lane_numbers() >> 1) + (lane_numbers() & 1) * 16;
    pair[0] = _mm512_permutex2var_epi32(a, (__m512i)order, b);
    pair[1] = _mm512_permutex2var_epi32(a, (__m512i)(order + 8), b);
}
SR_INLINE void store_interleaved(uint32_t *to, u32v x, u32v y, u32v z, u32v w) {
    __m512i xz[2], yw[2], words[2];
    zip((__m512i)x, (__m512i)z, xz);
    zip((__m512i)y, (__m512i)w, yw);
    for (int i = 0; i < 2; i++) {
        zip(xz[i], yw[i], words);
        _mm512_storeu_si512(to + 32 * i, words[0]);
        _mm512_storeu_si512(to + 32 * i + 16, words[1]);
    }
}
SR_INLINE u64v load_widened(const uint32_t *from) {
    return (u64v)_mm512_cvtepu32_epi64(_mm256_loadu_si256((const __m256i *)from));
}
SR_INLINE f64v load_floats_widened(const float *from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}
SR_INLINE void store_high_words(uint32_t *to, u64v value) {
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtepi64_epi32((__m512i)(value >> 32)));
}
SR_INLINE f32v load_float16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
SR_INLINE void store_float16(void *to, f32v value) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

// Each instruction names its own rounding, so there is no mode to switch.
#define TOWARD_ZERO (_MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC)
SR_INLINE void begin_truncation(void) {}
SR_INLINE void end_truncation(void) {}
SR_INLINE f32v truncated_product(f32v a, f32v b) { return _mm512_mul_round_ps(a, b, TOWARD_ZERO); }
SR_INLINE f32v truncated_fixed_point(u32v whole, u32v fraction, int bits) {
    return _mm512_fmadd_round_ps(
        signed_to_float((i32v)fraction), _mm512_set1_ps(1.0f / (1 << bits)),
        _mm512_cvt_roundepi32_ps((__m512i)whole, TOWARD_ZERO), TOWARD_ZERO);
}
