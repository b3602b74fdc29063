// One Philox block and one sample, for a device thread and for the host that checks it.
#pragma once

#include "../math/philox.h"
#include "../sample.h"

SR_INLINE philox_block block_at(uint64_t seed, sr_counter counter) {
    philox_block block = {(uint32_t)counter.block, (uint32_t)(counter.block >> 32),
                          (uint32_t)counter.subsequence, (uint32_t)(counter.subsequence >> 32)};
    uint32_t key_low = (uint32_t)seed, key_high = (uint32_t)(seed >> 32);
    philox(&block, &key_low, &key_high);
    return block;
}

// The job's tables hold rows from `first_row` on, and `ends` their first and last possible
// categories, which spare each thread a walk over a long run of impossible ones.
SR_INLINE uint32_t sample_at(const sr_sample *job, uint64_t first_row, const uint32_t *ends,
                             uint64_t position) {
    sr_counter counter = sample_counter(job, position / job->samples, position % job->samples);
    uint64_t row = position / job->samples - first_row;
    uint32_t found = bisect(job, row, sample_unit(job, block_at(job->seed, counter).x));
    uint32_t first = ends[2 * row], last = ends[2 * row + 1];
    return found <= first ? first : found >= last ? last : nearest_possible(job, row, found);
}
