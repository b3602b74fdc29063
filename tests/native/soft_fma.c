// Compares the software multiply-add with the C library's, and prints how many results differ.
#include "lanes/soft_fma.h"

#include <math.h>
#include <stdio.h>

static uint64_t below(uint64_t end) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 11) % end;
}

// Significands with long runs of zeros or of ones, whose sums fall on and beside ties.
static double number(int digits, int exponent) {
    uint64_t top = 1ull << (digits - 1), significand = below(4) ? top : top + below(top);
    for (uint64_t terms = below(3); terms > 0; terms--)
        significand ^= (1ull << below(digits)) - below(2);
    return ldexp(below(2) ? significand : -(double)significand, exponent - digits);
}

static int within(int reach) { return (int)below(2 * reach + 1) - reach; }

int main(void) {
    long wrong = 0, rounded_twice = 0;
    for (int i = 0; i < 10000000; i++) {
        int first = within(i % 8 ? 9 : 130), second = within(i % 8 ? 9 : 130);
        float a = number(24, first), b = number(24, second);
        float c = number(24, first + second + within(80));
        float narrow[2] = {soft_fma32(a, b, c), fmaf(a, b, c)};
        wrong += !isnan(narrow[1]) && memcmp(narrow, narrow + 1, 4);
        rounded_twice += !isnan(narrow[1]) && (float)((double)a * b + c) != narrow[1];

        first = within(i % 8 ? 9 : 1060), second = within(i % 8 ? 9 : 1060);
        double x = number(53, first), y = number(53, second);
        double z = number(53, first + second + within(110));
        double wide[2] = {soft_fma64(x, y, z), fma(x, y, z)};
        wrong += !isnan(wide[1]) && memcmp(wide, wide + 1, 8);
    }
    printf("%ld %ld\n", wrong, rounded_twice);
}
