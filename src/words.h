// Philox words for a tile of consecutive counters.
#pragma once

#include "layout.h"
#include "math/philox.h"

// A run is computed in whole batches and may restart where the counter's low word wraps, so a
// buffer has this many blocks to spare.
#define TILE_ROOM (TILE + 2 * BATCH * LANES)

// Word j of block i goes to planes[j][i], or to stream[4 * i + j].
typedef union {
    uint32_t planes[4][TILE_ROOM];
    uint32_t stream[4 * TILE_ROOM];
} word_tile;

// Where half of each block is not wanted, the compiler drops the end of its chain.
typedef enum { FIRST_PLANES = 1, LAST_PLANES = 2, ALL_PLANES = 3, STREAM = 4 } word_order;

SR_INLINE void store_block(word_tile *out, size_t i, word_order order, philox_block block) {
    if (order == STREAM)
        store_stream(out->stream + 4 * i, block.x, block.y, block.z, block.w);
    if (order & FIRST_PLANES) {
        store_u32(out->planes[0] + i, block.x);
        store_u32(out->planes[1] + i, block.y);
    }
    if (order & LAST_PLANES) {
        store_u32(out->planes[2] + i, block.z);
        store_u32(out->planes[3] + i, block.w);
    }
}

// Where a tile's elements will be written: `size` bytes for each block, at each of `count` places.
// Philox leaves the memory ports idle, so it fetches those lines a few at a time as it goes.
typedef struct {
    const char *starts[4];
    size_t count, size;
} upcoming_writes;

SR_INLINE void prefetch_batch(const upcoming_writes *writes, size_t block) {
    for (size_t i = 0; writes && i < writes->count; i++)
        for (size_t byte = 0; byte < BATCH * LANES * writes->size; byte += 64)
            __builtin_prefetch(writes->starts[i] + block * writes->size + byte, 1);
}

// Only one word of the counter varies, which lets the compiler hoist much of the first rounds.
SR_INLINE void philox_run(uint64_t seed, sr_counter first, bool along_blocks, size_t n,
                          word_order order, word_tile *out, const upcoming_writes *writes) {
    u32v keys_low[BATCH], keys_high[BATCH];
    FOR_BATCH (j) {
        keys_low[j] = splat_u32((uint32_t)seed);
        keys_high[j] = splat_u32((uint32_t)(seed >> 32));
    }
    for (size_t done = 0; done < n;) {
        uint32_t varying = (uint32_t)(along_blocks ? first.block : first.subsequence);
        size_t run = min_u64(n - done, (1ull << 32) - varying);
        philox_block counter = {splat_u32((uint32_t)first.block), splat_u32(first.block >> 32),
                                splat_u32((uint32_t)first.subsequence),
                                splat_u32(first.subsequence >> 32)};
        u32v next = (order == STREAM ? stream_order() : lane_numbers()) + varying;
        for (size_t i = done; i < done + run; i += BATCH * LANES) {
            if (LANES > 1)
                prefetch_batch(writes, i);
            philox_block blocks[BATCH];
            FOR_BATCH (j) {
                blocks[j] = counter;
                *(along_blocks ? &blocks[j].x : &blocks[j].z) = next;
                next += LANES;
            }
            philox(blocks, keys_low, keys_high);
            FOR_BATCH (j)
                store_block(out, i + j * LANES, order, blocks[j]);
        }
        done += run;
        if (along_blocks)
            first = advance_blocks(first, run);
        else
            first.subsequence += run;
    }
}

// The same block of n consecutive subsequences.
SR_STAGE void words_across(uint64_t seed, sr_counter first, size_t n, word_order order,
                           word_tile *out, const upcoming_writes *writes) {
    if (order == FIRST_PLANES)
        philox_run(seed, first, false, n, FIRST_PLANES, out, writes);
    else if (order == LAST_PLANES)
        philox_run(seed, first, false, n, LAST_PLANES, out, writes);
    else if (order == ALL_PLANES)
        philox_run(seed, first, false, n, ALL_PLANES, out, writes);
    else
        philox_run(seed, first, false, n, STREAM, out, writes);
}

// n consecutive blocks of one subsequence, as ALL_PLANES or a STREAM.
SR_STAGE void words_along(uint64_t seed, sr_counter first, size_t n, word_order order,
                          word_tile *out, const upcoming_writes *writes) {
    if (order == STREAM)
        philox_run(seed, first, true, n, STREAM, out, writes);
    else
        philox_run(seed, first, true, n, ALL_PLANES, out, writes);
}

// Replaces the counters in `tile`'s planes, each with a key of its own, by their blocks.
SR_STAGE void words_scattered(const uint32_t *keys_low, const uint32_t *keys_high, size_t n,
                              word_tile *tile) {
    FOR_BATCHES (start, n) {
        philox_block blocks[BATCH];
        u32v low[BATCH], high[BATCH];
        FOR_BATCH (j) {
            size_t i = start + j * LANES;
            blocks[j] =
                (philox_block){load_u32(tile->planes[0] + i), load_u32(tile->planes[1] + i),
                               load_u32(tile->planes[2] + i), load_u32(tile->planes[3] + i)};
            low[j] = load_u32(keys_low + i);
            high[j] = load_u32(keys_high + i);
        }
        philox(blocks, low, high);
        FOR_BATCH (j)
            store_block(tile, start + j * LANES, ALL_PLANES, blocks[j]);
    }
}
