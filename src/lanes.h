// Lane types and primitives. The maths is written over these and compiled once for each
// instruction set; scalar code and a SIMT thread are the one-lane case.
//
// A header under lanes/ supplies:
//   LANES, WIDE_LANES      32-bit and 64-bit lanes in u32v, i32v, f32v and in u64v, f64v
//   BATCH                  vectors to work on side by side, where each step waits for the last
//   MASK32, MASK64         all ones where a comparison holds
//   fma32, fma64, sqrt32, sqrt64          rounded once, to nearest
//   unsigned_to_float, u53_to_double      rounded to nearest; exact below 2^53
//   multiply_wide, twist   32 x 32 -> 64 bits. The high words may come in another lane order,
//                          which twist() enters and leaves
//   multiply_high_halves   the high 16 bits of the product of each unsigned 16-bit half
//   multiply_low_halves    a's signed low half times b, for b below 2^15
//   rom_lookup_mirrored    rows of a table and their mirror images, by row << ROM_KEY_SHIFT
//   load_float16, store_float16, store_interleaved, and the loads and stores that change width
// and, if it defines HAS_TRUNCATION, the two operations that round toward zero;
// if HAS_ROM_LOOKUP or HAS_STREAM_ORDER, its own versions of the defaults below.
#pragma once

#include "common.h"
#include "rom.h"

#if defined(SR_ISA_avx512)
#include "lanes/avx512.h"
#elif defined(SR_ISA_avx2)
#include "lanes/avx2.h"
#elif defined(SR_ISA_neon)
#include "lanes/neon.h"
#elif defined(SR_ISA_simt)
#include "lanes/simt.h"
#else
#include "lanes/scalar.h"
#endif

// Counters in one tile: enough to hide the cost of starting a stage, few enough to stay in L1.
#ifndef TILE
#define TILE 256
#endif

#define FOR_LANES(i, n) for (size_t i = 0; i < (n); i += LANES)
#define FOR_WIDE_LANES(i, n) for (size_t i = 0; i < (n); i += WIDE_LANES)
#define FOR_BATCHES(i, n) for (size_t i = 0; i < (n); i += BATCH * LANES)
#define FOR_WIDE_BATCHES(i, n) for (size_t i = 0; i < (n); i += BATCH * WIDE_LANES)
#define FOR_BATCH(j)                                                                               \
    SR_UNROLL_FULLY                                                                                \
    for (int j = 0; j < BATCH; j++)

// Loads and stores need no alignment.
#define DEFINE_ACCESS(type, name)                                                                  \
    SR_INLINE type load_##name(const void *from) {                                                 \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    SR_INLINE void store_##name(void *to, type value) { memcpy(to, &value, sizeof value); }

DEFINE_ACCESS(u32v, u32)
DEFINE_ACCESS(f32v, f32)
DEFINE_ACCESS(u64v, u64)

SR_INLINE uint16_t load_u16(const char *from) {
    uint16_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

SR_INLINE u32v splat_u32(uint32_t value) {
    u32v zero = {0};
    return zero + value;
}
SR_INLINE f32v splat_bits32(uint64_t bits) { return as_float(splat_u32((uint32_t)bits)); }
SR_INLINE f32v splat_f32(float value) {
    f32v zero = {0};
    return value - zero; // subtracting keeps the sign of -0
}
SR_INLINE u32v select_u32(u32v mask, u32v yes, u32v no) { return (mask & yes) | (~mask & no); }
SR_INLINE f32v select_f32(u32v mask, f32v yes, f32v no) {
    return as_float(select_u32(mask, float_bits(yes), float_bits(no)));
}
SR_INLINE u32v sign_mask(u32v bits) { return (u32v)((i32v)bits >> 31); }

#ifndef SR_NO_DOUBLE
DEFINE_ACCESS(f64v, f64)

SR_INLINE f64v splat_bits64(uint64_t bits) {
    u64v zero = {0};
    return as_double(zero + bits);
}
SR_INLINE f64v splat_f64(double value) {
    f64v zero = {0};
    return value - zero;
}
SR_INLINE f64v select_f64(u64v mask, f64v yes, f64v no) {
    return as_double((mask & double_bits(yes)) | (~mask & double_bits(no)));
}
#endif

// store_stream is store_interleaved for lanes that hold the blocks numbered by stream_order.
#ifndef HAS_STREAM_ORDER
#define stream_order lane_numbers
#define store_stream store_interleaved
#endif

#ifndef HAS_ROM_LOOKUP
SR_INLINE rom_rows rom_lookup(const sr_rom *rom, int rows, const uint32_t *keys) {
    (void)rows;
    rom_rows found[2];
    rom_lookup_mirrored(rom, keys, found);
    return found[0];
}
#endif

// Rounding toward zero. The two operations are valid only in a stage that is called between
// begin_truncation() and end_truncation(), and there nothing else may be inexact.
#ifndef HAS_TRUNCATION
SR_INLINE void begin_truncation(void) {}
SR_INLINE void end_truncation(void) {}

// A positive result that was rounded up steps back to its neighbour.
SR_INLINE f32v undo_round_up(f32v rounded, f32v error) {
    return as_float(float_bits(rounded) + MASK32(error < 0.0f));
}

// a * b, both positive.
SR_INLINE f32v truncated_product(f32v a, f32v b) {
    f32v product = a * b;
    return undo_round_up(product, fma32(a, b, -product));
}

// whole + fraction / 2^bits, for whole below 2^31 and bits at most 16.
SR_INLINE f32v truncated_fixed_point(u32v whole, u32v fraction, int bits) {
    f32v high = signed_to_float((i32v)(whole & ~255u));
    f32v low = signed_to_float((i32v)((whole & 255u) << bits | fraction)) * (1.0f / (1 << bits));
    f32v sum = high + low;
    return undo_round_up(sum, low - (sum - high));
}
#endif
