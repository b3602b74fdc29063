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

// CUDA's logf, for a positive normal u = 2^e (1 + f) with f in [-1/3, 1/3).
SR_INLINE f32v log32(f32v u) {
    u32v exponent = (float_bits(u) - 0x3f2aaaab) & 0xff800000u;
    f32v f = as_float(float_bits(u) - exponent) - 1.0f;
    f32v p = fma32(splat_f32(-0x1.0aa04ep-3f), f, splat_f32(0x1.2073ecp-3f));
    p = fma32(p, f, splat_f32(-0x1.f19b98p-4f));
    p = fma32(p, f, splat_f32(0x1.1e52aap-3f));
    p = fma32(p, f, splat_f32(-0x1.55b172p-3f));
    p = fma32(p, f, splat_f32(0x1.99da16p-3f));
    p = fma32(p, f, splat_f32(-0x1.fffe44p-3f));
    p = fma32(p, f, splat_f32(0x1.5554fp-2f));
    p = fma32(p, f, splat_f32(-0x1p-1f));
    return fma32(signed_to_float((i32v)exponent), splat_f32(LN2_32 * 0x1p-23f), fma32(p * f, f, f));
}
