// The SIMT built-ins for the host compiler, no better than Ascend documents them.
#pragma once

#include <type_traits>

#include "../launch.h"

#define __aicore__
#define __global__
#define __launch_bounds__(threads)
#define threadIdx emulated::running.thread
#define blockIdx emulated::running.block
#define blockDim emulated::running.threads
#define gridDim emulated::running.blocks
#define half _Float16

#define SR_UNROLL(times)
#define SR_LAUNCH(kernel, blocks, threads, stream) emulated::launch(kernel, blocks, threads, stream)

namespace emulated {
template <class Argument> const void *pointer_in(Argument argument) {
    static_assert(std::is_trivial_v<Argument> && std::is_standard_layout_v<Argument>);
    if constexpr (std::is_pointer_v<Argument>) {
        static_assert(std::is_arithmetic_v<std::remove_pointer_t<Argument>>);
        return argument;
    } else {
        return nullptr;
    }
}

template <class... Arguments>
auto launch(void (*kernel)(Arguments...), uint32_t blocks, uint32_t threads, void *stream) {
    return [=](Arguments... arguments) {
        enqueue(stream, blocks, threads, {pointer_in(arguments)...}, [=] { kernel(arguments...); });
    };
}

// An ulp low, right or an ulp high, by a hash of the argument.
inline float loose_sqrt(float value) {
    uint32_t error = __builtin_bit_cast(uint32_t, value) * 0x9e3779b9u / 0x55555556u - 1;
    error *= running.flaw == LOOSE_SQRT ? 3 : 1;
    return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, __builtin_sqrtf(value)) + error);
}

inline float multiply_add(float a, float b, float c) {
    if (running.flaw != UNFUSED_FMA)
        return __builtin_fmaf(a, b, c);
    volatile float product = a * b;
    return product + c;
}
} // namespace emulated

#define sqrtf emulated::loose_sqrt
#define fmaf emulated::multiply_add

inline int32_t __clz(int32_t value) { return value ? __builtin_clz(value) : 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }

#pragma GCC poison double
