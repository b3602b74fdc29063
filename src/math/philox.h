// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), one block in each lane.
#pragma once

#include "../lanes.h"

typedef struct {
    u32v x, y, z, w;
} philox_block;

// x and z leave in the other lane order than they came in, and y and w are a round behind them.
SR_INLINE philox_block philox_round(philox_block in, u32v key_low, u32v key_high) {
    philox_block out;
    multiply_wide(in.z, splat_u32(0xcd9e8d57), &out.x, &out.y);
    multiply_wide(in.x, splat_u32(0xd2511f53), &out.z, &out.w);
    out.x ^= in.y ^ key_low;
    out.z ^= in.w ^ key_high;
    return out;
}

SR_INLINE void twist_late_words(philox_block blocks[BATCH]) {
    FOR_BATCH (j) {
        blocks[j].y = twist(blocks[j].y);
        blocks[j].w = twist(blocks[j].w);
    }
}

// Turns a batch of counters into their blocks.
SR_INLINE void philox(philox_block blocks[BATCH], const u32v keys_low[BATCH],
                      const u32v keys_high[BATCH]) {
    twist_late_words(blocks);
    SR_UNROLL_FULLY
    for (uint32_t round = 0; round < 10; round++) {
        FOR_BATCH (j) {
            u32v low = (round % 2 ? keys_low[j] : twist(keys_low[j])) + round * 0x9e3779b9u;
            u32v high = (round % 2 ? keys_high[j] : twist(keys_high[j])) + round * 0xbb67ae85u;
            blocks[j] = philox_round(blocks[j], low, high);
        }
    }
    twist_late_words(blocks);
}
