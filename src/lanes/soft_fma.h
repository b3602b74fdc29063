// Fused multiply-add for a CPU without one, where the C library's takes 25 to 100 ns. The method is
// Boldo and Melquiond's (2008): a sum that is rounded to odd can safely be rounded again.
#pragma once

#include "../common.h"

// What x + y lost in becoming `sum` (Knuth).
SR_INLINE double sum_error(double x, double y, double sum) {
    double y_kept = sum - x;
    return (x - (sum - y_kept)) + (y - y_kept);
}

// x + y, never rounded onto a tie of a shorter format. Only a sum that ends in zeros can be one.
SR_INLINE double sum_off_ties(double x, double y) {
    double sum = x + y;
    uint64_t bits;
    memcpy(&bits, &sum, 8);
    if (__builtin_expect((bits & 0x0fffffff) != 0, 1))
        return sum;
    double error = sum_error(x, y, sum);
    if (!(__builtin_fabs(error) > 0)) // exact, or not finite
        return sum;
    bits += (error > 0) == (sum > 0) ? 1 : -1;
    memcpy(&sum, &bits, 8);
    return sum;
}

SR_INLINE float soft_fma32(float a, float b, float c) {
    return (float)sum_off_ties((double)a * b, c);
}

// The top 26 bits (Veltkamp).
SR_INLINE double high_half(double x) {
    double spread = x * (0x1p27 + 1);
    return spread - (spread - x);
}

SR_INLINE double soft_fma64(double a, double b, double c) {
    double product = a * b, size = __builtin_fabs(product);
    double sizes = size + __builtin_fabs(a) + __builtin_fabs(b) + __builtin_fabs(c);
    if (__builtin_expect(!(size > 0x1p-900 && sizes < 0x1p900),
                         0)) // a step below would not be exact
        return __builtin_fma(a, b, c);
    double a_high = high_half(a), a_low = a - a_high, b_high = high_half(b), b_low = b - b_high;
    double product_error =
        a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    double sum = product + c;
    return sum + sum_off_ties(sum_error(product, c, sum), product_error);
}
