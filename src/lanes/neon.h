// Four lanes: AArch64's NEON.
#pragma once

#include <arm_neon.h>

#define LANES 4
#define ROM_KEY_SHIFT 4 // a key is the row's offset in bytes
#define BATCH 4

#include "vector.h"

SR_INLINE f32v fma32(f32v a, f32v b, f32v c) { return vfmaq_f32(c, a, b); }
SR_INLINE f64v fma64(f64v a, f64v b, f64v c) { return vfmaq_f64(c, a, b); }
SR_INLINE f32v sqrt32(f32v value) { return vsqrtq_f32(value); }
SR_INLINE f64v sqrt64(f64v value) { return vsqrtq_f64(value); }
SR_INLINE f32v unsigned_to_float(u32v value) { return vcvtq_f32_u32(value); }
SR_INLINE f64v u53_to_double(u64v value) { return vcvtq_f64_u64(value); }

SR_INLINE void multiply_wide(u32v a, u32v b, u32v *high, u32v *low) {
    u32v first = (u32v)vmull_u32(vget_low_u32(a), vget_low_u32(b));
    u32v second = (u32v)vmull_high_u32(a, b);
    *high = vuzp2q_u32(first, second);
    *low = vuzp1q_u32(first, second);
}
SR_INLINE u32v twist(u32v value) { return value; }
SR_INLINE u32v multiply_high_halves(u32v a, u32v b) {
    uint32x4_t first = vmull_u16(vget_low_u16((uint16x8_t)a), vget_low_u16((uint16x8_t)b));
    uint32x4_t second = vmull_high_u16((uint16x8_t)a, (uint16x8_t)b);
    return (u32v)vuzp2q_u16((uint16x8_t)first, (uint16x8_t)second);
}
SR_INLINE u32v multiply_low_halves(u32v a, u32v b) { return (u32v)((i32v)(a << 16) >> 16) * b; }

SR_INLINE void rom_lookup_mirrored(const sr_rom *rom, const uint32_t *keys, rom_rows found[2]) {
    uint32x4_t rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = vld1q_u32((const uint32_t *)((const char *)rom->rows + keys[i]));
    uint32x4x2_t even = vzipq_u32(rows[0], rows[2]), odd = vzipq_u32(rows[1], rows[3]);
    for (int i = 0; i < 2; i++)
        found[i] =
            (rom_rows){vzip1q_u32(even.val[i], odd.val[i]), vzip2q_u32(even.val[i], odd.val[i])};
}

SR_INLINE void store_interleaved(uint32_t *to, u32v x, u32v y, u32v z, u32v w) {
    uint32x4x4_t words = {{x, y, z, w}};
    vst4q_u32(to, words);
}
SR_INLINE u64v load_widened(const uint32_t *from) { return vmovl_u32(vld1_u32(from)); }
SR_INLINE f64v load_floats_widened(const float *from) { return vcvt_f64_f32(vld1_f32(from)); }
SR_INLINE void store_high_words(uint32_t *to, u64v value) { vst1_u32(to, vshrn_n_u64(value, 32)); }
SR_INLINE f32v load_float16(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}
SR_INLINE void store_float16(void *to, f32v value) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(value)));
}
