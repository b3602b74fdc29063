// cuRAND's and CUDA's float64 arithmetic. Only what calls fma64 is fused.
#pragma once

#include "../lanes.h"

// In (0, 1].
SR_INLINE f64v unit64(u64v low_word, u64v high_word) {
    return fma64(u53_to_double(low_word ^ high_word << 21), splat_f64(0x1p-53), splat_f64(0x1p-54));
}

// The coefficients run from the highest power down.
SR_INLINE f64v polynomial64(f64v x, const double *coefficients, int count) {
    f64v sum = splat_f64(coefficients[0]);
    SR_UNROLL(8)
    for (int i = 1; i < count; i++)
        sum = fma64(sum, x, splat_f64(coefficients[i]));
    return sum;
}

// A positive normal u is 2^e m with m within a factor of sqrt(2) of 1. This is e + 1023.
SR_INLINE u64v biased_exponent64(f64v u) {
    return (double_bits(u) + (0x3ff0000000000000 - 0x3fe6a09f00000000)) >> 52;
}

SR_INLINE f64v significand64(f64v u) {
    return as_double(double_bits(u) - (biased_exponent64(u) << 52) + 0x3ff0000000000000);
}

// 1 / (m + 1), from the special function unit's guess at it.
SR_INLINE f64v refine_reciprocal64(f64v m, f64v guess) {
    f64v error = fma64(-(m + 1.0), guess, splat_f64(1.0));
    return fma64(fma64(error, error, error), guess, guess);
}

// CUDA's log, as a series in 2 (m - 1) / (m + 1).
SR_INLINE f64v log64(f64v u, f64v reciprocal) {
    static const double series[] = {
        0x1.1380b3ae80f1ep-20, 0x1.0ee258b7a8b04p-18, 0x1.3b2669f02676fp-16, 0x1.745cba9ab0956p-14,
        0x1.c71c72d1b5154p-12, 0x1.24924923be72dp-9,  0x1.999999999a3c4p-7,  0x1.5555555555554p-4};
    f64v ln2 = splat_f64(0x1.62e42fefa39efp-1), ln2_rest = splat_f64(0x1.abc9e3b39803fp-56);
    f64v e = as_double(biased_exponent64(u) | 0x4330000000000000) - (0x1p52 + 1023);
    f64v f = significand64(u) - 1.0;
    f64v q = fma64(f, reciprocal, f * reciprocal);
    f64v q_rest = reciprocal * fma64(-q, f, 2.0 * (f - q));
    f64v tail = fma64(q * q * polynomial64(q * q, series, 8), q, q_rest);
    f64v head = fma64(e, ln2, q);
    return head + fma64(e, ln2_rest, tail - (fma64(-e, ln2, head) - q));
}

// CUDA's sincospi of twice `turns`, which is in (0, 1].
SR_INLINE void sincos_turns64(f64v turns, f64v *sine, f64v *cosine) {
    static const double sine_series[] = {0x1.5db65f9785ebap-33,
                                         -0x1.ae5f12cb0d246p-26,
                                         0x1.71de369ace392p-19,
                                         -0x1.a01a019db62a1p-13,
                                         0x1.1111111110818p-7,
                                         -0x1.5555555555554p-3,
                                         0};
    static const double cosine_series[] = {-0x1.8ff8320fd8164p-37,
                                           0x1.1eea7c1ef8528p-29,
                                           -0x1.27e4f8e06e6d9p-22,
                                           0x1.a01a019ddbce9p-16,
                                           -0x1.6c16c16c15d47p-10,
                                           0x1.5555555555551p-5,
                                           -0.5,
                                           1};
    // Adding 2^52 rounds to the nearest quadrant and leaves its number in the low bits.
    f64v shifted = fma64(turns, splat_f64(4.0), splat_f64(0x1p52));
    u64v quadrant = double_bits(shifted);
    f64v rest = fma64(shifted - 0x1p52, splat_f64(-0.25), turns);
    f64v x = fma64(rest, splat_f64(2 * 0x1.921fb54442d18p+1), rest * (2 * 0x1.1a62633145c07p-53));
    f64v s = fma64(polynomial64(x * x, sine_series, 7), x, x);
    f64v c = polynomial64(x * x, cosine_series, 8);
    u64v odd = 0 - (quadrant & 1), sign = (quadrant & 2) << 62;
    // Adding zero turns -0 into +0.
    *sine = as_double(double_bits(select_f64(odd, c, s)) ^ sign) + 0.0;
    *cosine = as_double(double_bits(select_f64(odd, -s, c)) ^ sign) + 0.0;
}
