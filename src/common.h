// What every source shares. Headers under math/, and transforms.h, layout.h and store.h, keep to
// the common subset of C and C++ so that the SIMT kernels include them too.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A device build defines both, to put the shared code on the device.
#ifndef SR_INLINE
#define SR_INLINE static inline __attribute__((always_inline))
// One loop over a tile. Kept out of line so that no arithmetic crosses a change of rounding mode.
#define SR_STAGE static __attribute__((noinline, unused))
#endif

#ifndef SR_ALIGNED
#define SR_ALIGNED __attribute__((aligned(64)))
#endif

#define SR_PRAGMA(text) _Pragma(#text)
#ifndef SR_UNROLL
#ifdef __clang__
#define SR_UNROLL(times) SR_PRAGMA(unroll times)
#else
#define SR_UNROLL(times) SR_PRAGMA(GCC unroll times)
#endif
#endif
// For a loop with a small constant count. Clang would take a number as the exact factor.
#ifdef __clang__
#define SR_UNROLL_FULLY SR_UNROLL()
#else
#define SR_UNROLL_FULLY SR_UNROLL(16)
#endif

SR_INLINE uint64_t min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
SR_INLINE uint64_t max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }
SR_INLINE uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }
