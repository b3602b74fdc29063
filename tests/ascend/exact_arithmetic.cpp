// Counts where the SIMT lane's square root and fma differ from the host's IEEE ones.
#include <stdio.h>

#include "../../src/ascend/device.h"

static int32_t guess_error;
#undef sqrtf
#define sqrtf(value) as_float(float_bits(__builtin_sqrtf(value)) + guess_error)

#include "../../src/lanes.h"

emulated::thread_state emulated::running;

static uint32_t random_word() {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

// Short significands make ties and exact cancellation common.
static float random_float(uint32_t least_exponent, uint32_t exponents) {
    uint32_t exponent = least_exponent + random_word() % exponents, dropped = random_word() % 24;
    return as_float((random_word() & 0x807fffff) >> dropped << dropped | exponent << 23);
}

int main() {
    uint32_t wrong_roots = 0, wrong_sums = 0;
    // Every significand, with an odd and an even exponent, from each guess that is within an ulp.
    for (guess_error = -1; guess_error <= 1; guess_error++)
        for (uint32_t bits = 51 << 23; bits < 53 << 23; bits++)
            wrong_roots += sqrt32(as_float(bits)) != __builtin_sqrtf(as_float(bits));
    for (uint32_t i = 0; i < 12000000; i++) {
        uint32_t exponents = i % 2 ? 255 : 30;
        float a = i % 2 ? random_float(0, 255) : random_float(100, 40);
        float b = random_float(0, exponents), c = random_float(0, exponents);
        if (i % 3 == 0 && __builtin_isfinite(a * b))
            c = -(a * b);
        wrong_sums += float_bits(integer_fma(a, b, c)) != float_bits(__builtin_fmaf(a, b, c));
    }
    printf("%u wrong roots, %u wrong sums\n", wrong_roots, wrong_sums);
}
