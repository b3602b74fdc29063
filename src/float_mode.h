// Kernels need rounding to nearest, with subnormals and without traps, whatever the caller has set.
#pragma once

#include "common.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
typedef unsigned sr_float_mode;

SR_INLINE void sr_restore_float_mode(sr_float_mode mode) { _mm_setcsr(mode); }
SR_INLINE sr_float_mode sr_enter_default_float_mode(void) {
    sr_float_mode callers = _mm_getcsr();
    if ((callers & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK);
    return callers;
}
#else
#include <fenv.h>
typedef fenv_t sr_float_mode;

SR_INLINE void sr_restore_float_mode(sr_float_mode mode) { fesetenv(&mode); }
SR_INLINE sr_float_mode sr_enter_default_float_mode(void) {
    sr_float_mode callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}
#endif
