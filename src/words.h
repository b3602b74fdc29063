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

// A bit for each plane wanted. The compiler drops the work that only the others need.
typedef enum {
    FIRST_PLANE = 1,
    FIRST_PLANES = 3,
    LAST_PLANES = 12,
    ALL_PLANES = 15,
    STREAM = 16,
} word_order;

// The cheapest order that has these planes.
SR_INLINE word_order order_for(uint32_t planes) {
    if (planes <= FIRST_PLANES)
        return planes == FIRST_PLANE ? FIRST_PLANE : FIRST_PLANES;
    return planes & FIRST_PLANES ? ALL_PLANES : LAST_PLANES;
}

SR_INLINE void store_block(word_tile *out, size_t i, word_order order, philox_block block) {
    if (order == STREAM)
        store_stream(out->stream + 4 * i, block.x, block.y, block.z, block.w);
    u32v words[4] = {block.x, block.y, block.z, block.w};
    SR_UNROLL_FULLY
    for (int plane = 0; plane < 4; plane++)
        if (order >> plane & 1)
            store_u32(out->planes[plane] + i, words[plane]);
}

// Where a tile's elements will be written: `size` bytes for each block, at each of `count` places.
// Philox leaves the memory ports idle, so it fetches those lines a few at a time as it goes.
typedef struct {
    const char *starts[4];
    size_t count, size;
    size_t done; // blocks before this tile
} upcoming_writes;

SR_INLINE void prefetch_batch(const upcoming_writes *writes, size_t block) {
    for (size_t i = 0; writes && i < writes->count; i++)
        for (size_t byte = 0; byte < BATCH * LANES * writes->size; byte += 64)
            __builtin_prefetch(writes->starts[i] + (writes->done + block) * writes->size + byte, 1);
}

// Only one word of the counter varies, which lets the compiler hoist much of the first rounds.
SR_INLINE void philox_run(uint64_t seed, sr_counter first, bool along_blocks, uint64_t step,
                          size_t n, word_order order, word_tile *out,
                          const upcoming_writes *writes) {
    u32v keys_low[BATCH], keys_high[BATCH];
    FOR_BATCH (j) {
        keys_low[j] = splat_u32((uint32_t)seed);
        keys_high[j] = splat_u32((uint32_t)(seed >> 32));
    }
    for (size_t done = 0; done < n;) {
        uint32_t varying = (uint32_t)(along_blocks ? first.block : first.subsequence);
        size_t run = n - done;
        if ((varying + (run - 1) * step) >> 32)
            run = (UINT32_MAX - varying) / step + 1;
        philox_block counter = {splat_u32((uint32_t)first.block), splat_u32(first.block >> 32),
                                splat_u32((uint32_t)first.subsequence),
                                splat_u32(first.subsequence >> 32)};
        u32v next = (order == STREAM ? stream_order() : lane_numbers()) * (uint32_t)step + varying;
        for (size_t i = done; i < done + run; i += BATCH * LANES) {
            if (LANES > 1)
                prefetch_batch(writes, i);
            philox_block blocks[BATCH];
            FOR_BATCH (j) {
                blocks[j] = counter;
                *(along_blocks ? &blocks[j].x : &blocks[j].z) = next;
                next += LANES * (uint32_t)step;
            }
            philox(blocks, keys_low, keys_high);
            FOR_BATCH (j)
                store_block(out, i + j * LANES, order, blocks[j]);
        }
        done += run;
        if (along_blocks)
            first = advance_blocks(first, run);
        else
            first.subsequence += run * step;
    }
}

// The same block of n subsequences, `step` apart.
SR_STAGE void words_across(uint64_t seed, sr_counter first, uint64_t step, size_t n,
                           word_order order, word_tile *out, const upcoming_writes *writes) {
    if (order == FIRST_PLANE)
        philox_run(seed, first, false, step, n, FIRST_PLANE, out, writes);
    else if (order == FIRST_PLANES)
        philox_run(seed, first, false, step, n, FIRST_PLANES, out, writes);
    else if (order == LAST_PLANES)
        philox_run(seed, first, false, step, n, LAST_PLANES, out, writes);
    else if (order == ALL_PLANES)
        philox_run(seed, first, false, step, n, ALL_PLANES, out, writes);
    else
        philox_run(seed, first, false, step, n, STREAM, out, writes);
}

// n consecutive blocks of one subsequence, as ALL_PLANES or a STREAM.
SR_STAGE void words_along(uint64_t seed, sr_counter first, size_t n, word_order order,
                          word_tile *out, const upcoming_writes *writes) {
    if (order == STREAM)
        philox_run(seed, first, true, 1, n, STREAM, out, writes);
    else
        philox_run(seed, first, true, 1, n, ALL_PLANES, out, writes);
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
