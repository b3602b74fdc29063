// cuRAND's and CUDA's float64 arithmetic. Only what calls fma64 is fused.
#pragma once

#include "../lanes.h"

// In (0, 1].
SR_INLINE f64v unit64(u64v low_word, u64v high_word) {
    return fma64(u53_to_double(low_word ^ high_word << 21), splat_f64(0x1p-53), splat_f64(0x1p-54));
}

// A polynomial in the square of each x. The coefficients run from the highest power down.
SR_INLINE void even_polynomial64(const f64v x[BATCH], const double *coefficients, int count,
                                 f64v sums[BATCH]) {
    FOR_BATCH (j)
        sums[j] = splat_f64(coefficients[0]);
    SR_UNROLL_FULLY
    for (int term = 1; term < count; term++)
        FOR_BATCH (j)
            sums[j] = fma64(sums[j], x[j] * x[j], splat_f64(coefficients[term]));
}

// A positive normal u is 2^e m with m within a factor of sqrt(2) of 1. This is e + 1023.
SR_INLINE u64v biased_exponent64(f64v u) {
    return (double_bits(u) + (0x3ff0000000000000 - 0x3fe6a09f00000000)) >> 52;
}

SR_INLINE f64v significand64(f64v u) {
    return as_double(double_bits(u) - (biased_exponent64(u) << 52) + 0x3ff0000000000000);
}

// The logarithm of m is a series in 2 (m - 1) / (m + 1). This gives that ratio as q + q_rest,
// starting from the special function unit's guess at 1 / (m + 1).
SR_INLINE void log_ratio64(const f64v m[BATCH], const f64v guesses[BATCH], f64v q[BATCH],
                           f64v q_rest[BATCH]) {
    f64v errors[BATCH], reciprocals[BATCH];
    FOR_BATCH (j)
        errors[j] = fma64(-(m[j] + 1.0), guesses[j], splat_f64(1.0));
    FOR_BATCH (j)
        reciprocals[j] = fma64(fma64(errors[j], errors[j], errors[j]), guesses[j], guesses[j]);
    FOR_BATCH (j)
        q[j] = fma64(m[j] - 1.0, reciprocals[j], (m[j] - 1.0) * reciprocals[j]);
    FOR_BATCH (j)
        q_rest[j] = reciprocals[j] * fma64(-q[j], m[j] - 1.0, 2.0 * (m[j] - 1.0 - q[j]));
}

// What the logarithm of m has beyond q.
SR_INLINE void log_tail64(const f64v q[BATCH], const f64v q_rest[BATCH], f64v tails[BATCH]) {
    static const double series[] = {
        0x1.1380b3ae80f1ep-20, 0x1.0ee258b7a8b04p-18, 0x1.3b2669f02676fp-16, 0x1.745cba9ab0956p-14,
        0x1.c71c72d1b5154p-12, 0x1.24924923be72dp-9,  0x1.999999999a3c4p-7,  0x1.5555555555554p-4};
    even_polynomial64(q, series, 8, tails);
    FOR_BATCH (j)
        tails[j] = fma64(q[j] * q[j] * tails[j], q[j], q_rest[j]);
}

// CUDA's log of u.
SR_INLINE f64v finish_log64(f64v u, f64v q, f64v tail) {
    f64v ln2 = splat_f64(0x1.62e42fefa39efp-1), ln2_rest = splat_f64(0x1.abc9e3b39803fp-56);
    f64v e = as_double(biased_exponent64(u) | 0x4330000000000000) - (0x1p52 + 1023);
    f64v head = fma64(e, ln2, q);
    return head + fma64(e, ln2_rest, tail - (fma64(-e, ln2, head) - q));
}

// The next three make CUDA's sincospi of twice `turns`, which is in (0, 1].

// The radians from the nearest quadrant, whose number is left in the low bits of *quadrant.
SR_INLINE f64v reduce_turns64(f64v turns, u64v *quadrant) {
    f64v shifted = fma64(turns, splat_f64(4.0), splat_f64(0x1p52)); // rounds to a whole number
    f64v rest = fma64(shifted - 0x1p52, splat_f64(-0.25), turns);
    *quadrant = double_bits(shifted);
    return fma64(rest, splat_f64(0x1.921fb54442d18p+2), rest * 0x1.1a62633145c07p-52);
}

// For x within pi / 4 of zero.
SR_INLINE void sincos64(const f64v x[BATCH], f64v sines[BATCH], f64v cosines[BATCH]) {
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
    even_polynomial64(x, sine_series, 7, sines);
    FOR_BATCH (j)
        sines[j] = fma64(sines[j], x[j], x[j]);
    even_polynomial64(x, cosine_series, 8, cosines);
}

SR_INLINE void rotate_to_quadrant64(u64v quadrant, f64v *sine, f64v *cosine) {
    u64v s = double_bits(*sine), c = double_bits(*cosine), swap = (s ^ c) & (0 - (quadrant & 1));
    // Adding zero turns -0 into +0.
    *sine = as_double(s ^ swap ^ (quadrant & 2) << 62) + 0.0;
    *cosine = as_double(c ^ swap ^ ((quadrant + 1) & 2) << 62) + 0.0;
}
