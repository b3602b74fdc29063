// Eight lanes: AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#define LANES 8
#define ROM_KEY_SHIFT 4 // a key is the row's offset in bytes
#define BATCH 4
#define HAS_TRUNCATION
#define HAS_STREAM_ORDER

#include "vector.h"

SR_INLINE f32v fma32(f32v a, f32v b, f32v c) { return _mm256_fmadd_ps(a, b, c); }
SR_INLINE f64v fma64(f64v a, f64v b, f64v c) { return _mm256_fmadd_pd(a, b, c); }
SR_INLINE f32v sqrt32(f32v value) { return _mm256_sqrt_ps(value); }
SR_INLINE f64v sqrt64(f64v value) { return _mm256_sqrt_pd(value); }

// Each half of the integer goes into the significand of a power of two; only the sum rounds.
SR_INLINE f32v unsigned_to_float(u32v value) {
    f32v low = (f32v)_mm256_blend_epi16((__m256i)value, _mm256_set1_epi32(0x4b000000), 0xaa);
    f32v high = (f32v)(value >> 16 | 0x53000000);
    return (high - 0x1.0001p39f) + low;
}
SR_INLINE f64v u53_to_double(u64v value) {
    __m256i exponent = _mm256_set1_epi64x(0x4330000000000000);
    f64v low = (f64v)_mm256_blend_epi32((__m256i)value, exponent, 0xaa);
    f64v high = (f64v)(value >> 32 | 0x4530000000000000);
    return (high - 0x1.00000001p84) + low;
}

// One shuffle gathers the high words if lanes 1 and 2 of each four may change places.
SR_INLINE void multiply_wide(u32v a, u32v b, u32v *high, u32v *low) {
    __m256 even = (__m256)_mm256_mul_epu32((__m256i)a, (__m256i)b);
    __m256 odd = (__m256)_mm256_mul_epu32((__m256i)((u64v)a >> 32), (__m256i)((u64v)b >> 32));
    *high = (u32v)_mm256_shuffle_ps(even, odd, 0xdd);
    *low = (u32v)_mm256_mullo_epi32((__m256i)a, (__m256i)b);
}
SR_INLINE u32v twist(u32v value) { return (u32v)_mm256_shuffle_epi32((__m256i)value, 0xd8); }
SR_INLINE u32v multiply_high_halves(u32v a, u32v b) {
    return (u32v)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}
SR_INLINE u32v multiply_low_halves(u32v a, u32v b) {
    return (u32v)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

// Within each 128-bit half, rows become columns.
SR_INLINE void transpose(__m256i a, __m256i b, __m256i c, __m256i d, __m256i columns[4]) {
    __m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b);
    __m256i cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);
    columns[0] = _mm256_unpacklo_epi64(ab_low, cd_low);
    columns[1] = _mm256_unpackhi_epi64(ab_low, cd_low);
    columns[2] = _mm256_unpacklo_epi64(ab_high, cd_high);
    columns[3] = _mm256_unpackhi_epi64(ab_high, cd_high);
}

// Eight plain loads beat the gather instruction on most AVX2 cores.
SR_INLINE __m256i load_two_rows(const sr_rom *rom, const uint32_t *keys) {
    const char *rows = (const char *)rom->rows;
    return _mm256_loadu2_m128i((const __m128i *)(rows + keys[4]),
                               (const __m128i *)(rows + keys[0]));
}
SR_INLINE void rom_lookup_mirrored(const sr_rom *rom, const uint32_t *keys, rom_rows found[2]) {
    __m256i columns[4];
    transpose(load_two_rows(rom, keys), load_two_rows(rom, keys + 1), load_two_rows(rom, keys + 2),
              load_two_rows(rom, keys + 3), columns);
    found[0] = (rom_rows){(u32v)columns[0], (u32v)columns[1]};
    found[1] = (rom_rows){(u32v)columns[2], (u32v)columns[3]};
}

SR_INLINE void store_interleaved(uint32_t *to, u32v x, u32v y, u32v z, u32v w) {
    __m256i blocks[4];
    transpose((__m256i)x, (__m256i)y, (__m256i)z, (__m256i)w, blocks);
    for (int i = 0; i < 4; i++)
        _mm256_storeu2_m128i((__m128i *)(to + 4 * i + 16), (__m128i *)(to + 4 * i), blocks[i]);
}
// With neighbouring blocks in opposite halves, no word has to cross between them.
SR_INLINE u32v stream_order(void) { return (u32v){0, 2, 4, 6, 1, 3, 5, 7}; }
SR_INLINE void store_stream(uint32_t *to, u32v x, u32v y, u32v z, u32v w) {
    __m256i pairs[4];
    transpose((__m256i)x, (__m256i)y, (__m256i)z, (__m256i)w, pairs);
    for (int i = 0; i < 4; i++)
        _mm256_storeu_si256((__m256i *)(to + 8 * i), pairs[i]);
}
SR_INLINE u64v load_widened(const uint32_t *from) {
    return (u64v)_mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)from));
}
SR_INLINE f64v load_floats_widened(const float *from) {
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
}
SR_INLINE void store_high_words(uint32_t *to, u64v value) {
    __m128 first = _mm256_castps256_ps128((__m256)value);
    __m128 second = _mm256_extractf128_ps((__m256)value, 1);
    _mm_storeu_ps((float *)to, _mm_shuffle_ps(first, second, 0xdd));
}
SR_INLINE f32v load_float16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
SR_INLINE void store_float16(void *to, f32v value) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

// Kernels run with the default control word; see float_mode.h. The status flags are left raised,
// because some cores stall each time that an instruction has to raise one.
#define DEFAULT_CONTROL (_MM_MASK_MASK | _MM_EXCEPT_MASK)
SR_INLINE void begin_truncation(void) { _mm_setcsr(DEFAULT_CONTROL | _MM_ROUND_TOWARD_ZERO); }
SR_INLINE void end_truncation(void) { _mm_setcsr(DEFAULT_CONTROL); }
SR_INLINE f32v truncated_product(f32v a, f32v b) { return a * b; }
SR_INLINE f32v truncated_fixed_point(u32v whole, u32v fraction, int bits) {
    return fma32(signed_to_float((i32v)fraction), _mm256_set1_ps(1.0f / (1 << bits)),
                 signed_to_float((i32v)whole));
}
