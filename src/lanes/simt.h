// One lane, as a SIMT thread. The device's square root is only good to an ulp, and it may flush
// subnormals, so integer arithmetic settles whatever those could change.
#pragma once

#include "scalar.h"

#define SIGN_BIT 0x80000000u
#define HIDDEN_BIT 0x00800000u
#define INFINITY_BITS 0x7f800000u

#define multiply_high64 __umul64hi
#define scale_and_shift32 fma_with_subnormals
#define equal_mask32(a, b) MASK32(equal_by_bits(a, b))

SR_INLINE f32v fma32(f32v a, f32v b, f32v c) { return fmaf(a, b, c); }

// For zero and positive normal numbers.
SR_INLINE f32v sqrt32(f32v value) {
    uint32_t bits = float_bits(value), exponent = bits >> 23, fraction = bits % HIDDEN_BIT;
    if ((bits & ~SIGN_BIT) == 0)
        return value;
    // An even power of two away is a whole number whose root has 24 bits.
    uint32_t shift = 24 - exponent % 2;
    uint32_t root = (uint32_t)sqrtf(as_float((150 + shift) << 23 | fraction));
    // The nearest root r has r (r - 1) < square <= r (r + 1). The excess is small, so its low word
    // is all of it.
    int32_t excess = (int32_t)((fraction << shift) + (HIDDEN_BIT << shift) - root * root);
    root += (excess > (int32_t)root) - (excess <= -(int32_t)root);
    return as_float(((exponent + 125) / 2 << 23) + root);
}

// Not for NaN.
SR_INLINE bool equal_by_bits(f32v a, f32v b) {
    return float_bits(a) == float_bits(b) || ((float_bits(a) | float_bits(b)) & ~SIGN_BIT) == 0;
}

// magnitude * 2^exponent, with a sign bit.
typedef struct {
    uint64_t magnitude;
    int32_t exponent;
    uint32_t sign;
} unpacked;

SR_INLINE int32_t bit_length(uint64_t value) {
    uint32_t high = (uint32_t)(value >> 32);
    return high ? 64 - __clz((int32_t)high) : 32 - __clz((int32_t)value);
}

SR_INLINE unpacked unpack(f32v value) {
    uint32_t bits = float_bits(value), exponent = bits >> 23 & 0xff;
    unpacked number = {bits % HIDDEN_BIT + (exponent ? HIDDEN_BIT : 0),
                       (int32_t)(exponent ? exponent : 1) - 150, bits & SIGN_BIT};
    return number;
}

// Leaves room for a carry. Zero gets an exponent below all others.
SR_INLINE unpacked normalise(unpacked number) {
    int32_t shift = 62 - bit_length(number.magnitude);
    number.exponent -= number.magnitude ? shift : 1000;
    number.magnitude <<= shift;
    return number;
}

// The lowest bit remembers whether anything was lost.
SR_INLINE uint64_t shift_sticky(uint64_t value, int32_t shift) {
    return shift < 64 ? value >> shift | (value >> shift << shift != value) : value != 0;
}

// To nearest even.
SR_INLINE f32v round_unpacked(unpacked number) {
    number = normalise(number);
    int32_t last_place = number.exponent + 38 > -149 ? number.exponent + 38 : -149;
    uint32_t quarters = (uint32_t)shift_sticky(number.magnitude, last_place - number.exponent - 2);
    uint32_t rounded = (quarters + 1 + (quarters >> 2 & 1)) >> 2;
    uint64_t bits = ((uint64_t)(last_place + 149) << 23) + rounded;
    return as_float(number.sign | (uint32_t)min_u64(bits, INFINITY_BITS));
}

// For finite operands.
SR_INLINE f32v integer_fma(f32v a, f32v b, f32v c) {
    unpacked x = unpack(a), y = unpack(b);
    unpacked product = {x.magnitude * y.magnitude, x.exponent + y.exponent, x.sign ^ y.sign};
    unpacked sum = normalise(product), other = normalise(unpack(c));
    if (sum.exponent < other.exponent ||
        (sum.exponent == other.exponent && sum.magnitude < other.magnitude)) {
        unpacked larger = other;
        other = sum;
        sum = larger;
    }
    uint64_t aligned = shift_sticky(other.magnitude, sum.exponent - other.exponent);
    sum.magnitude += sum.sign == other.sign ? aligned : 0 - aligned;
    if (sum.magnitude == 0)
        return as_float(sum.sign & other.sign);
    if (sum.magnitude >> 62) {
        sum.magnitude = shift_sticky(sum.magnitude, 1);
        sum.exponent++;
    }
    return round_unpacked(sum);
}

SR_INLINE bool is_subnormal(f32v value) {
    return (float_bits(value) & ~SIGN_BIT) - 1 < HIDDEN_BIT - 1;
}

// The hardware is trusted only away from both ends of the range, as it may also saturate.
SR_INLINE f32v fma_with_subnormals(f32v a, f32v b, f32v c) {
    f32v result = fmaf(a, b, c);
    uint32_t exponent = float_bits(result) >> 23 & 0xff;
    bool flushed = is_subnormal(a) || is_subnormal(b) || is_subnormal(c);
    return flushed || exponent < 2 || exponent > 253 ? integer_fma(a, b, c) : result;
}
