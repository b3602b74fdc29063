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

// Turns `count` counters into their blocks, side by side to hide the multipliers' latency.
SR_INLINE void philox(philox_block *blocks, int count, u32v key_low, u32v key_high) {
    SR_UNROLL_FULLY
    for (int i = 0; i < count; i++) {
        blocks[i].y = twist(blocks[i].y);
        blocks[i].w = twist(blocks[i].w);
    }
    SR_UNROLL_FULLY
    for (uint32_t round = 0; round < 10; round++) {
        u32v low = (round % 2 ? key_low : twist(key_low)) + round * 0x9e3779b9u;
        u32v high = (round % 2 ? key_high : twist(key_high)) + round * 0xbb67ae85u;
        SR_UNROLL_FULLY
        for (int i = 0; i < count; i++)
            blocks[i] = philox_round(blocks[i], low, high);
    }
    SR_UNROLL_FULLY
    for (int i = 0; i < count; i++) {
        blocks[i].y = twist(blocks[i].y);
        blocks[i].w = twist(blocks[i].w);
    }
}
