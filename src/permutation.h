// PyTorch's randperm: sort random keys stably, then shuffle each run of equal keys.
//
// An entry is the top of a key with its index below. Keys are uniform, so two radix passes over a
// few bits more than the count needs leave almost nothing for an insertion sort. A long array is
// first dealt into buckets that fit the cache.
#pragma once

#include "draw.h"

typedef enum {
    SR_COUNT_KEYS,   // a task is a share of the keys: they become entries, counted by bucket
    SR_DEAL_ENTRIES, // the same shares: from `out` to `spare`. Skipped for one bucket
    SR_SORT_BUCKET,  // a task is a bucket: from `spare` to `out`, as indices
} sr_permutation_phase;

typedef struct {
    sr_permutation_phase phase;
    sr_draw keys; // 64 raw bits for each element
    uint64_t seed;
    uint64_t tie_block; // where the words that break ties start
    uint32_t key_bits, index_bits, bucket_bits;
    uint64_t share;
    uint64_t *drawn; // the keys: `spare` for one bucket, else `out`
    uint64_t *out, *spare;
    uint64_t *counts;       // [share][bucket]: counts, then where the next entry is dealt
    const uint64_t *bounds; // where each bucket starts, and the last one ends
} sr_permutation;
