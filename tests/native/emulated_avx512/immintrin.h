// AVX-512 on an AVX2 CPU: SIMDe, and from Intel's definitions the intrinsics that it lacks.
#pragma once

#ifndef EMULATING_AVX512
#define EMULATING_AVX512
#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union {
    simde__m512i integers;
    simde__m512 floats;
    simde__m512d doubles;
    uint32_t u32[16];
    uint64_t u64[8];
    __m256i integer_halves[2];
    __m256 float_halves[2];
    __m256d double_halves[2];
    __m128i integer_quarters[4];
    __m128 float_quarters[4];
} emulated;

#define PARTS(member, value) ((emulated){.member = (value)})
#define EMULATE(result, part, count, expression)                                                   \
    ({                                                                                             \
        emulated made;                                                                             \
        for (int part_ = 0; part_ < (count); part_++)                                              \
            made.part[part_] = (expression);                                                       \
        made.result;                                                                               \
    })
#define HALF(a) PARTS(integers, a).integer_halves[part_]
#define FLOAT_HALF(a) PARTS(floats, a).float_halves[part_]

#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b)                                                                    \
    EMULATE(integers, integer_halves, 2, _mm256_madd_epi16(HALF(a), HALF(b)))
#define _mm512_mulhi_epu16(a, b)                                                                   \
    EMULATE(integers, integer_halves, 2, _mm256_mulhi_epu16(HALF(a), HALF(b)))
#define _mm512_mask_shuffle_epi32(source, mask, a, order)                                          \
    _mm512_mask_blend_epi32(                                                                       \
        mask, source, EMULATE(integers, integer_halves, 2, _mm256_shuffle_epi32(HALF(a), order)))
#define _mm512_cvtepu32_ps(a) EMULATE(floats, floats, 16, (float)PARTS(integers, a).u32[part_])
#define _mm512_cvtepu64_pd(a) EMULATE(doubles, doubles, 8, (double)PARTS(integers, a).u64[part_])
#define _mm512_cvtepu32_epi64(a) EMULATE(integers, u64, 8, PARTS(integer_halves[0], a).u32[part_])
#define _mm512_cvtps_pd(a) EMULATE(doubles, doubles, 8, (a)[part_])
#define _mm512_cvtph_ps(a)                                                                         \
    EMULATE(floats, float_halves, 2,                                                               \
            _mm256_cvtph_ps(PARTS(integer_halves[0], a).integer_quarters[part_]))
#define _mm512_cvtps_ph(a, rounding)                                                               \
    EMULATE(integer_halves[0], integer_quarters, 2, _mm256_cvtps_ph(FLOAT_HALF(a), rounding))

// Volatile operands keep the arithmetic between the two changes of mode.
static inline simde__m512 rounded_fma(simde__m512 a, simde__m512 b, simde__m512 c, int rounding) {
    volatile simde__m512 x = a, y = b, z = c, result;
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | (rounding & 3) << 13);
    result = EMULATE(floats, float_halves, 2,
                     _mm256_fmadd_ps(FLOAT_HALF(x), FLOAT_HALF(y), FLOAT_HALF(z)));
    _mm_setcsr(mode);
    return result;
}
static inline simde__m512 rounded_conversion(simde__m512i a, int rounding) {
    volatile simde__m512i x = a;
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | (rounding & 3) << 13);
    volatile simde__m512 result = EMULATE(floats, float_halves, 2, _mm256_cvtepi32_ps(HALF(x)));
    _mm_setcsr(mode);
    return result;
}
#undef _mm512_fmadd_pd
#define _mm512_fmadd_pd(a, b, c)                                                                   \
    EMULATE(doubles, doubles, 8, __builtin_fma((a)[part_], (b)[part_], (c)[part_]))
#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps(a, b, c)                                                                   \
    EMULATE(floats, float_halves, 2, _mm256_fmadd_ps(FLOAT_HALF(a), FLOAT_HALF(b), FLOAT_HALF(c)))
#define _mm512_fmadd_round_ps rounded_fma
#define _mm512_mul_round_ps(a, b, rounding) rounded_fma(a, b, _mm512_set1_ps(-0.0f), rounding)
#define _mm512_cvt_roundepi32_ps rounded_conversion
#endif
