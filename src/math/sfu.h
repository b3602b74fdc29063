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

SR_INLINE u32v rom_key(u32v bits, int row_shift, uint32_t rows) {
    return bits >> (row_shift - ROM_KEY_SHIFT) & (rows - 1) << ROM_KEY_SHIFT;
}

// Sine. An angle is a count of 2^-25 turns; a phase is its place in the first quadrant, in the
// low 23 bits. The cosine's phase is the complement of the sine's. Both need truncation.

#define SFU_SINE_SCALE 0x1p-26f

SR_INLINE u32v sfu_angle(f32v radians) {
    return (u32v)float_to_signed(truncated_product(radians, splat_f32(0x1.45f306p22f)));
}

SR_INLINE u32v sfu_phase(u32v angle) { return angle ^ sign_mask(angle << 8); }

// The sine's square in the low half, and the cosine's in the high.
SR_INLINE u32v sfu_phase_squares(u32v phase) {
    return sfu_squares(((phase >> 1 & 0xffff) * 0x10001u) ^ 0xffff0000u);
}

// The sine of `angle`, divided by SFU_SINE_SCALE.
SR_INLINE f32v sfu_sine(u32v angle, u32v phase, rom_rows row, u32v square) {
    u32v rise = (row.slopes >> 16) * (phase & 0x1ffff) + multiply_low_halves(row.slopes, square);
    f32v magnitude = truncated_fixed_point(row.base + (rise >> 11), rise & 2047, 11);
    return as_float(float_bits(magnitude) | (angle << 7 & 0x80000000u));
}

// -log2(u) * 2^24, for the bits of a normal u below 1. Needs truncation.
SR_INLINE f32v sfu_negated_log2(u32v u, rom_rows row) {
    u32v half_x = u >> 1 & 0xffff, linear = row.slopes >> 16;
    // Halved, because the whole sum needs 33 bits.
    u32v rise = linear * half_x + (((linear & sign_mask(u << 31)) + 0x3345) >> 1) +
                multiply_low_halves(row.slopes, sfu_squares(half_x));
    u32v fraction_high = (row.base + (rise >> 11)) >> 2;
    u32v fraction_low = (row.base << 10) + (rise >> 1);
    // The unit negates by complementing.
    u32v whole = ((127 - (u >> 23)) << 24) + ~fraction_high;
    return truncated_fixed_point(whole, ~fraction_low & 4095, 12);
}

// A 20-bit first guess at 1/d, from the high word of a float64 d in [1, 4).
SR_INLINE f32v sfu_reciprocal(u32v high_word, rom_rows row) {
    u32v eighth_x = high_word & 0x1fff;
    u32v curve = multiply_low_halves(row.slopes, sfu_squares(eighth_x << 3)) + 0x47e7;
    i32v rise = (i32v)((curve >> 3) - (row.slopes >> 16) * eighth_x);
    f32v fixed = signed_to_float(((i32v)row.base + (rise >> 10)) >> 5);
    return as_float(float_bits(fixed) + ((1002 - (high_word >> 20)) << 23));
}
