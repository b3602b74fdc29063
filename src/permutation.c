#include "permutation.h"

#include "kernels.h"
#include "words.h"

#define MAX_DIGIT_BITS 11

SR_INLINE uint32_t index_bits_of(const sr_permutation *job) {
    return job->phase == SR_SORT_WHOLE ? SR_WHOLE_SORT_BITS : 32;
}
SR_INLINE uint64_t index_mask_of(const sr_permutation *job) {
    return (1ull << index_bits_of(job)) - 1;
}

// The sort key, at the top of 64 bits. PyTorch draws it with randint over all but one of the values
// of an int32 or an int64, and sorts by the low `bits` bits, with the sign if that is among them.
SR_INLINE uint64_t sort_key(uint64_t raw, uint32_t bits) {
    if (bits > 32) {
        uint64_t key = raw == UINT64_MAX ? 0 : raw;
        return key << (64 - bits);
    }
    uint64_t folded = (raw >> 32) + (uint32_t)raw; // the same as raw, modulo 2^32 - 1
    folded = (folded >> 32) + (uint32_t)folded;
    return (folded == UINT32_MAX ? 0 : folded) << (64 - bits);
}

static void count_keys(const sr_permutation *job, uint32_t start, uint32_t end, uint32_t *counts) {
    const uint64_t *keys = job->out;
    uint32_t *tops = job->tops, key_bits = job->key_bits, shift = 32 - job->bucket_bits;
    for (size_t i = start; i < end; i++)
        tops[i] = sort_key(keys[i], key_bits) >> 32;
    SR_UNROLL(4)
    for (size_t i = start; i < end; i++)
        counts[tops[i] >> shift]++;
}

static void deal_entries(const sr_permutation *job, uint32_t start, uint32_t end, uint32_t *next) {
    const uint32_t *tops = job->tops;
    uint64_t *entries = job->out;
    uint32_t shift = 32 - job->bucket_bits;
    SR_UNROLL(4)
    for (size_t i = start; i < end; i++) {
        uint64_t top = tops[i], *place = entries + next[top >> shift]++;
        *place = top << 32 | i;
        __builtin_prefetch(place + 8, 1);
    }
}

// Returns whether any two entries agree above their indices.
SR_INLINE bool insertion_sort(uint64_t *entries, size_t n, uint64_t index_mask) {
    bool tied = false;
    SR_UNROLL(4)
    for (size_t i = 1; i < n; i++) {
        uint64_t entry = entries[i];
        if (__builtin_expect(entry > (entries[i - 1] | index_mask), 1))
            continue;
        size_t hole = i;
        for (; hole > 0 && entry < entries[hole - 1]; hole--)
            entries[hole] = entries[hole - 1];
        entries[hole] = entry;
        tied |= (hole > 0 && (entry ^ entries[hole - 1]) <= index_mask) ||
                (hole < i && (entry ^ entries[hole + 1]) <= index_mask);
    }
    return tied;
}

// Sorts entries that agree in their top `known` bits. Returns whether any seem to tie.
static bool sort_entries(uint64_t *__restrict entries, uint64_t *__restrict spare, size_t n,
                         uint32_t known, uint64_t index_mask) {
    uint32_t bits = (uint32_t)min_u64((64 - __builtin_clzll(n | 1)) / 2 + 3, MAX_DIGIT_BITS);
    uint32_t mask = (1u << bits) - 1, high = 64 - known - bits, low = high - bits;
    uint32_t next[2][1 << MAX_DIGIT_BITS];
    memset(next[0], 0, sizeof(uint32_t) << bits);
    memset(next[1], 0, sizeof(uint32_t) << bits);
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++) {
        next[0][entries[i] >> low & mask]++;
        next[1][entries[i] >> high & mask]++;
    }
    for (uint32_t digit = 0, sums[2] = {0, 0}; digit <= mask; digit++) {
        for (int pass = 0; pass < 2; pass++) {
            sums[pass] += next[pass][digit];
            next[pass][digit] = sums[pass] - next[pass][digit];
        }
    }
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++)
        spare[next[0][entries[i] >> low & mask]++] = entries[i];
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++)
        entries[next[1][spare[i] >> high & mask]++] = spare[i];
    return insertion_sort(entries, n, index_mask);
}

// The bits of an element's key that its entry had no room for.
static uint64_t rest_of_key(const sr_permutation *job, uint64_t index, word_tile *words) {
    sr_piece piece = piece_at(&job->keys, index);
    sr_place place = place_of(&job->keys, &piece, index);
    words_along(job->seed, place.counter, 1, STREAM, words, NULL);
    const uint32_t *pair = words->stream + 2 * place.lane;
    return sort_key((uint64_t)pair[0] << 32 | pair[1], job->key_bits) << (64 - index_bits_of(job));
}

// Fisher-Yates, on the subsequence numbered by the run's position.
static void shuffle(const sr_permutation *job, uint64_t position, size_t n, word_tile *words) {
    uint64_t *run = job->out + position;
    for (size_t step = 0; step + 1 < n; step++) {
        words_along(job->seed, (sr_counter){job->tie_block + step / 4, position}, 1, STREAM, words,
                    NULL);
        size_t last = n - 1 - step, other = words->stream[step % 4] % (last + 1);
        uint64_t entry = run[last];
        run[last] = run[other];
        run[other] = entry;
    }
}

// The length of the run at entries[0] that agrees above the index.
static size_t run_length(const uint64_t *entries, size_t n, uint64_t index_mask) {
    size_t length = 1;
    while (length < n && (entries[length] ^ entries[0]) <= index_mask)
        length++;
    return length;
}

// Orders n entries that seem to tie by their whole keys, and shuffles those that truly tie.
static void break_ties(const sr_permutation *job, uint64_t position, size_t n) {
    SR_ALIGNED word_tile words;
    uint64_t *entries = job->out + position, index_mask = index_mask_of(job);
    for (size_t i = 0; i < n; i++)
        entries[i] = rest_of_key(job, entries[i] & index_mask, &words) | (entries[i] & index_mask);
    insertion_sort(entries, n, index_mask);
    for (size_t i = 0, length; i < n; i += length) {
        length = run_length(entries + i, n - i, index_mask);
        shuffle(job, position + i, length, &words);
    }
}

// The first entry from i on that seems to tie with the next, or n.
static size_t next_tie(const uint64_t *entries, size_t i, size_t n, uint64_t index_mask) {
    SR_UNROLL(8)
    for (; i + 1 < n; i++)
        if ((entries[i] ^ entries[i + 1]) <= index_mask)
            return i;
    return n;
}

static void sort_bucket(const sr_permutation *job, uint64_t start, size_t n, uint64_t *spare) {
    uint64_t *entries = job->out + start, index_mask = index_mask_of(job);
    if (sort_entries(entries, spare, n, job->bucket_bits, index_mask)) {
        for (size_t i = next_tie(entries, 0, n, index_mask), length; i < n;
             i = next_tie(entries, i + length, n, index_mask)) {
            length = run_length(entries + i, n - i, index_mask);
            break_ties(job, start + i, length);
        }
    }
    for (size_t i = 0; i < n; i++)
        entries[i] &= index_mask;
}

static void sort_whole(const sr_permutation *job) {
    uint64_t *entries = job->out, n = job->keys.count, index_mask = index_mask_of(job);
    uint32_t key_bits = job->key_bits;
    for (size_t i = 0; i < n; i++)
        entries[i] = (sort_key(entries[i], key_bits) & ~index_mask) | i;
    sort_bucket(job, 0, n, job->spare);
}

SR_KERNEL(permutation) {
    const sr_permutation *request = job;
    uint64_t shares = request->shares, buckets = 1ull << request->bucket_bits;
    uint64_t items = request->phase == SR_SORT_BUCKETS ? buckets : request->keys.count;
    uint32_t start = items * task / shares, end = items * (task + 1) / shares;
    if (request->phase == SR_SORT_WHOLE) {
        sort_whole(request);
    } else if (request->phase == SR_COUNT_KEYS) {
        count_keys(request, start, end, request->counts + task * buckets);
    } else if (request->phase == SR_DEAL_ENTRIES) {
        deal_entries(request, start, end, request->counts + task * buckets);
    } else {
        const uint32_t *ends = request->counts + (shares - 1) * buckets;
        for (uint32_t bucket = start; bucket < end; bucket++) {
            uint32_t first = bucket ? ends[bucket - 1] : 0;
            sort_bucket(request, first, ends[bucket] - first,
                        request->spare + task * request->spare_length);
        }
    }
}
