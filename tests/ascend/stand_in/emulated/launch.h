// What the emulated runtime and the emulated SIMT built-ins share.
#pragma once

#include <stdint.h>

#include <functional>
#include <vector>

namespace emulated {
// The ways in which a device can compute wrongly. tests/ascend/emulator.py lists them too.
enum defect { NONE, LOOSE_SQRT, UNFUSED_FMA, IDLE_LAST_BLOCK, IDLE_KERNELS };

struct index {
    uint32_t x;
};

// Of the running kernel. Kernels take turns.
struct thread_state {
    index thread, block, threads, blocks;
    defect flaw;
};
extern thread_state running;

// `thread` runs once for each thread, but not before the stream is synchronised.
void enqueue(void *stream, uint32_t blocks, uint32_t threads, std::vector<const void *> pointers,
             std::function<void()> thread);
} // namespace emulated
