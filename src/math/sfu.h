// The special function unit of NVIDIA's GPUs, as the envytools project documented it. The top
// bits of an argument pick a ROM row, and the other 17, x, go into that row's quadratic.
#pragma once

#include "../lanes.h"

// The unit's square of x drops every partial product below bit 18, then halves the sum.
// Takes two arguments, x >> 1 in each half of a lane, and gives their 15-bit squares likewise.
SR_INLINE u32v sfu_squares(u32v halves) {
    // By symmetry only the top seven bits need be multipliers, against this multiplicand.
    u32v other = halves - (halves >> 1 & 0x7f007f00);
    // Two multiplier bits share a multiplication if the lower one's product has just one bit
    // below the point: then the two dropped fractions cannot add up to a carry.
    return multiply_high_halves(halves & 0xc000c000, other & 0xfffefffe) +
           multiply_high_halves(halves & 0x30003000, other & 0xfff8fff8) +
           multiply_high_halves(halves & 0x0c000c00, other & 0xffe0ffe0) +
           multiply_high_halves(halves & 0x02000200, other);
}

SR_INLINE u32v rom_key(u32v argument, uint32_t rows) {
    return argument >> (17 - ROM_KEY_SHIFT) & (rows - 1) << ROM_KEY_SHIFT;
}

// Sine. An angle is a count of 2^-25 turns; a phase is its place in the first quadrant, in the
// low 23 bits. The cosine's phase is the complement of the sine's. Both need truncation.

#define SFU_SINE_SCALE 0x1p-26f

SR_INLINE u32v sfu_angle(f32v radians) {
    return (u32v)float_to_signed(truncated_product(radians, splat_f32(0x1.45f306p22f)));
}

SR_INLINE u32v sfu_phase(u32v angle) { return angle ^ sign_mask(angle << 8); }

// The quadratic's rise above its row's base.
SR_INLINE u32v sfu_sine_rise(u32v phase, rom_rows row, u32v square) {
    return (row.slopes >> 16) * (phase & 0x1ffff) + multiply_low_halves(row.slopes, square);
}

// Divided by SFU_SINE_SCALE.
SR_INLINE f32v sfu_sine_magnitude(rom_rows row, u32v rise) {
    return truncated_fixed_point(row.base + (rise >> 11), rise & 2047, 11);
}

// Bit 24 is the sine's sign in an angle, and the cosine's in a phase.
SR_INLINE f32v sfu_signed(f32v magnitude, u32v angle_or_phase) {
    return as_float(float_bits(magnitude) | (angle_or_phase << 7 & 0x80000000u));
}

// Logarithm. The argument is the bits of a normal float u below 1.

// Halved, because the whole needs 33 bits.
SR_INLINE u32v sfu_log2_rise(u32v u, rom_rows row, u32v square) {
    u32v linear = row.slopes >> 16;
    return linear * (u >> 1 & 0xffff) + (((linear & sign_mask(u << 31)) + 0x3345) >> 1) +
           multiply_low_halves(row.slopes, square);
}

// -log2(u) * 2^24. The unit negates by complementing. Needs truncation.
SR_INLINE f32v sfu_negated_log2(u32v u, rom_rows row, u32v rise) {
    u32v fraction_high = (row.base + (rise >> 11)) >> 2;
    u32v fraction_low = (row.base << 10) + (rise >> 1);
    u32v whole = (127u << 24) - 1 - (u << 1 & 0xff000000u) - fraction_high;
    return truncated_fixed_point(whole, ~fraction_low & 4095, 12);
}

// Reciprocal. The argument is the high word of a float64 d in [1, 4), shifted left by 4.

// A 20-bit first guess at 1/d.
SR_INLINE f32v sfu_reciprocal(u32v argument, rom_rows row, u32v square) {
    u32v curve = multiply_low_halves(row.slopes, square) + 0x47e7;
    i32v rise = (i32v)((curve >> 3) - (row.slopes >> 16) * (argument >> 4 & 0x1fff));
    f32v fixed = signed_to_float(((i32v)row.base + (rise >> 10)) >> 5);
    // The exponent's low bit is 1 below 2, and 0 from there.
    return as_float(float_bits(fixed) - (22u << 23) + (argument >> 1 & 1u << 23));
}
