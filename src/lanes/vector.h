// What all the vector instruction sets share, through GCC's and Clang's vector extensions.
#pragma once

#define WIDE_LANES (LANES / 2)

typedef uint32_t u32v __attribute__((vector_size(4 * LANES)));
typedef int32_t i32v __attribute__((vector_size(4 * LANES)));
typedef float f32v __attribute__((vector_size(4 * LANES)));
typedef uint64_t u64v __attribute__((vector_size(4 * LANES)));
typedef double f64v __attribute__((vector_size(4 * LANES)));

typedef struct {
    u32v base, slopes;
} rom_rows;

#define MASK32(comparison) ((u32v)(comparison))
#define MASK64(comparison) ((u64v)(comparison))

SR_INLINE u32v float_bits(f32v value) { return (u32v)value; }
SR_INLINE f32v as_float(u32v bits) { return (f32v)bits; }
SR_INLINE u64v double_bits(f64v value) { return (u64v)value; }
SR_INLINE f64v as_double(u64v bits) { return (f64v)bits; }
SR_INLINE f32v signed_to_float(i32v value) { return __builtin_convertvector(value, f32v); }
SR_INLINE i32v float_to_signed(f32v value) { return __builtin_convertvector(value, i32v); }

SR_INLINE u32v lane_numbers(void) {
    static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    u32v lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}
