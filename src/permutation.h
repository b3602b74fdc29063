// PyTorch's randperm: sort random keys stably, then shuffle each run of equal keys.
//
// An entry is the top of a key, above its index. Keys are uniform, so two radix passes over
// a few bits more than the count needs leave almost nothing for an insertion sort. A long array is
// first dealt into buckets that fit the cache.
#pragma once

#include "draw.h"

// Up to 2^18 entries are sorted whole, and have all the other bits for their keys.
#define SR_WHOLE_SORT_BITS 18

typedef enum {
    SR_SORT_WHOLE,   // one task, and no buckets: from the keys in `out` to indices
    SR_COUNT_KEYS,   // a task is a share of the keys in `out`: to `tops`, and counted by bucket
    SR_DEAL_ENTRIES, // the same shares: from `tops` to `out`
    SR_SORT_BUCKETS, // a task is a share of the buckets: from entries to indices
} sr_permutation_phase;

typedef struct {
    sr_permutation_phase phase;
    sr_draw keys; // 64 raw bits for each element
    uint64_t seed;
    uint64_t tie_block; // where the words that break ties start
    uint32_t key_bits, bucket_bits;
    uint64_t shares;
    uint64_t *out;
    uint32_t *tops;
    uint32_t *counts; // [share][bucket]: counts, then where the next entry is dealt
    uint64_t *spare;  // for each share, room for the largest bucket
    uint64_t spare_length;
} sr_permutation;

// Turns the counts into places, and sets the spare's length.
SR_INLINE void sr_plan_deal(sr_permutation *job) {
    uint32_t place = 0, largest = 0;
    for (uint64_t bucket = 0; bucket >> job->bucket_bits == 0; bucket++) {
        uint32_t start = place;
        for (uint64_t share = 0; share < job->shares; share++) {
            uint32_t *count = &job->counts[(share << job->bucket_bits) + bucket];
            place += *count;
            *count = place - *count;
        }
        largest = (uint32_t)max_u64(largest, place - start);
    }
    job->spare_length = largest;
}
