// The kernels, each compiled once for every instruction set, and the choice among them.
#pragma once

#include "common.h"

// Does one task of a job. Tasks are independent, and need the default floating-point mode.
typedef void (*sr_kernel)(const void *job, uint64_t task);

// Each kernel is defined by SR_KERNEL(name) in a source that CMakeLists.txt lists with the others.
#define SR_EACH_KERNEL(apply, isa)                                                                 \
    apply(buffer, isa) apply(ema, isa) apply(fill, isa) apply(integers, isa)                       \
        apply(permutation, isa) apply(race, isa) apply(sample, isa)

#define SR_KERNEL_NAME(name, isa) sr_##name##_##isa
#define SR_KERNEL_FOR(name, isa) void SR_KERNEL_NAME(name, isa)(const void *job, uint64_t task)
#define SR_KERNEL(name) SR_KERNEL_FOR(name, SR_ISA)

#define SR_KERNEL_FIELD(name, isa) sr_kernel name;
typedef struct {
    const char *isa;
    SR_EACH_KERNEL(SR_KERNEL_FIELD, )
} sr_kernels;

// The instruction sets that this CPU runs, slowest first, then NULL.
const sr_kernels *sr_supported_kernels(int index);
