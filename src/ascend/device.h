// Puts the shared headers on the device. Include it first, then those inside a namespace, which
// keeps their names apart from the toolkit's.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "acl/acl.h"
#include "simt_api/asc_simt.h"

#define SR_ISA_simt
#define SR_NO_DOUBLE
#define TILE 1
#define SR_INLINE __aicore__ inline
#define SR_STAGE __aicore__ inline
#define SR_ALIGNED // a thread has 1152 bytes of stack, and no vectors to align

#ifndef SR_UNROLL
#define SR_UNROLL(times) _Pragma("unroll")
#endif

// A compiler without this syntax supplies its own.
#ifndef SR_LAUNCH
// clang-format off
#define SR_LAUNCH(kernel, blocks, threads, stream) kernel<<<blocks, threads, 0, stream>>>
// clang-format on
#endif

// The C library is not on the device. Sizes are constants, so this becomes plain moves.
SR_INLINE void sr_copy_bytes(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
}
#undef memcpy
#define memcpy sr_copy_bytes

// The toolkit takes this name for a type.
#undef half
#define half sr_half
