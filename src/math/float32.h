// cuRAND's and CUDA's float32 arithmetic. Only what calls fma32 is fused.
#pragma once

#include "../lanes.h"

#define LN2_32 0x1.62e43p-1f

// In (0, 1].
SR_INLINE f32v unit32(u32v word) {
    return fma32(unsigned_to_float(word), splat_f32(0x1p-32f), splat_f32(0x1p-33f));
}

// In (0, 2 pi].
SR_INLINE f32v radians32(u32v word) {
    return fma32(unsigned_to_float(word), splat_f32(0x1.921fb6p-30f), splat_f32(0x1.921fb6p-31f));
}

// CUDA's logf, in place, for positive normal values 2^e (1 + f) with f in [-1/3, 1/3).
SR_INLINE void log32(f32v values[BATCH]) {
    const float series[] = {-0x1.0aa04ep-3f, 0x1.2073ecp-3f,  -0x1.f19b98p-4f,
                            0x1.1e52aap-3f,  -0x1.55b172p-3f, 0x1.99da16p-3f,
                            -0x1.fffe44p-3f, 0x1.5554fp-2f,   -0x1p-1f};
    f32v e[BATCH], f[BATCH], p[BATCH];
    FOR_BATCH (j) {
        u32v exponent = (float_bits(values[j]) - 0x3f2aaaab) & 0xff800000u;
        e[j] = signed_to_float((i32v)exponent);
        f[j] = as_float(float_bits(values[j]) - exponent) - 1.0f;
        p[j] = splat_f32(series[0]);
    }
    SR_UNROLL_FULLY
    for (int term = 1; term < 9; term++)
        FOR_BATCH (j)
            p[j] = fma32(p[j], f[j], splat_f32(series[term]));
    FOR_BATCH (j)
        p[j] = fma32(p[j] * f[j], f[j], f[j]);
    FOR_BATCH (j)
        values[j] = fma32(e[j], splat_f32(LN2_32 * 0x1p-23f), p[j]);
}
