// Which instruction sets this CPU runs.
#include "kernels.h"

#define DECLARE(name, isa) SR_KERNEL_FOR(name, isa);
#define LIST(name, isa) SR_KERNEL_NAME(name, isa),
#define KERNELS(isa) {#isa, SR_EACH_KERNEL(LIST, isa)}

SR_EACH_KERNEL(DECLARE, scalar)

#if defined(__x86_64__)
#include <cpuid.h>

SR_EACH_KERNEL(DECLARE, avx2)
SR_EACH_KERNEL(DECLARE, avx512)
static const sr_kernels built[] = {KERNELS(scalar), KERNELS(avx2), KERNELS(avx512)};

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int count_supported(void) {
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 1;
    // The operating system must save the wide registers too.
    __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) ||
        !has_all(saved_registers, 0x06))
        return 1;
    unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    return has_all(b, avx512) && has_all(saved_registers, 0xe6) ? 3 : 2;
}
#elif defined(__aarch64__)
SR_EACH_KERNEL(DECLARE, neon)
static const sr_kernels built[] = {KERNELS(scalar), KERNELS(neon)};
static int count_supported(void) { return 2; }
#else
static const sr_kernels built[] = {KERNELS(scalar)};
static int count_supported(void) { return 1; }
#endif

const sr_kernels *sr_supported_kernels(int index) {
    return index < count_supported() ? &built[index] : NULL;
}
