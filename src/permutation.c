#include "permutation.h"

#include "kernels.h"
#include "words.h"

#define MAX_DIGIT_BITS 11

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

static void count_keys(const sr_permutation *job, uint64_t start, uint64_t end, uint64_t *counts) {
    uint64_t *entries = job->drawn, key_mask = UINT64_MAX << job->index_bits;
    uint32_t key_bits = job->key_bits, shift = 64 - job->bucket_bits;
    for (uint64_t i = start; i < end; i++)
        entries[i] = (sort_key(entries[i], key_bits) & key_mask) | i;
    for (uint64_t i = start; shift < 64 && i < end; i++)
        counts[entries[i] >> shift]++;
}

static void deal_entries(const sr_permutation *job, uint64_t start, uint64_t end, uint64_t *next) {
    const uint64_t *entries = job->out;
    uint64_t *dealt = job->spare;
    uint32_t shift = 64 - job->bucket_bits;
    for (uint64_t i = start; i < end; i++)
        dealt[next[entries[i] >> shift]++] = entries[i];
}

SR_INLINE void insertion_sort(uint64_t *entries, size_t n) {
    for (size_t i = 1; i < n; i++) {
        uint64_t entry = entries[i];
        if (__builtin_expect(entry >= entries[i - 1], 1))
            continue;
        size_t hole = i;
        for (; hole > 0 && entry < entries[hole - 1]; hole--)
            entries[hole] = entries[hole - 1];
        entries[hole] = entry;
    }
}

// Sorts entries that agree in their top `known` bits.
static void sort_entries(uint64_t *__restrict entries, uint64_t *__restrict spare, size_t n,
                         uint32_t known) {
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
    insertion_sort(entries, n);
}

// The bits of an element's key that its entry had no room for.
static uint64_t rest_of_key(const sr_permutation *job, uint64_t index, word_tile *words) {
    sr_piece piece = piece_at(&job->keys, index);
    sr_place place = place_of(&job->keys, &piece, index);
    words_along(job->seed, place.counter, 1, STREAM, words, NULL);
    const uint32_t *pair = words->stream + 2 * place.lane;
    return sort_key((uint64_t)pair[0] << 32 | pair[1], job->key_bits) << (64 - job->index_bits);
}

// Fisher-Yates, on the subsequence numbered by the run's position.
static void shuffle(const sr_permutation *job, uint64_t position, size_t n, word_tile *words) {
    uint64_t *run = job->out + position;
    for (size_t step = 0; step + 1 < n; step++) {
        words_along(job->seed, (sr_counter){job->tie_block + step / 4, position}, 1, STREAM, words,
                    NULL);
        size_t last = n - 1 - step, other = words->stream[step % 4] % (last + 1);
        uint64_t index = run[last];
        run[last] = run[other];
        run[other] = index;
    }
}

// The length of the run at entries[0] that agrees above the index.
static size_t run_length(const uint64_t *entries, size_t n, uint32_t index_bits) {
    size_t length = 1;
    while (length < n && (entries[length] ^ entries[0]) >> index_bits == 0)
        length++;
    return length;
}

// Orders n entries that seem to tie by their whole keys, and shuffles those that truly tie.
static void break_ties(const sr_permutation *job, uint64_t position, size_t n) {
    SR_ALIGNED word_tile words;
    uint64_t *entries = job->spare + position, index_mask = ~(UINT64_MAX << job->index_bits);
    for (size_t i = 0; i < n; i++)
        entries[i] = rest_of_key(job, entries[i] & index_mask, &words) | (entries[i] & index_mask);
    insertion_sort(entries, n);
    for (size_t i = 0; i < n; i++)
        job->out[position + i] = entries[i] & index_mask;
    for (size_t i = 0, length; i < n; i += length) {
        length = run_length(entries + i, n - i, job->index_bits);
        shuffle(job, position + i, length, &words);
    }
}

static void sort_bucket(const sr_permutation *job, uint64_t start, size_t n) {
    uint64_t *__restrict entries = job->spare + start, *__restrict out = job->out + start;
    uint32_t index_bits = job->index_bits;
    uint64_t index_mask = ~(UINT64_MAX << index_bits), ties = 0;
    if (n == 0)
        return;
    sort_entries(entries, out, n, job->bucket_bits);
    out[0] = entries[0] & index_mask;
    for (size_t i = 1; i < n; i++) {
        out[i] = entries[i] & index_mask;
        ties |= ((entries[i] ^ entries[i - 1]) >> index_bits) - 1; // the sign bit marks a tie
    }
    for (size_t i = 0, length; ties >> 63 && i < n; i += length) {
        length = run_length(entries + i, n - i, index_bits);
        if (length > 1)
            break_ties(job, start + i, length);
    }
}

SR_KERNEL(permutation) {
    const sr_permutation *request = job;
    if (request->phase == SR_SORT_BUCKET) {
        sort_bucket(request, request->bounds[task],
                    request->bounds[task + 1] - request->bounds[task]);
        return;
    }
    uint64_t start = task * request->share,
             end = min_u64(start + request->share, request->keys.count);
    uint64_t *counts = request->counts + (task << request->bucket_bits);
    if (request->phase == SR_COUNT_KEYS)
        count_keys(request, start, end, counts);
    else
        deal_entries(request, start, end, counts);
}
