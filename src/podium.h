// The best few of many runners, kept in the output itself. Challengers wait in a short queue, and
// a quickselect lets them in together, which mispredicts far fewer branches than a heap.
#pragma once

#include "common.h"

// A runner is the top of its rank, a bit that says whether any was cut off, and the complement of
// its category: of equal ranks, the first category wins. None is 0.
typedef uint64_t runner;

#define CATEGORY_BITS 24
#define CATEGORY_MASK ((1u << CATEGORY_BITS) - 1)
#define RANK_IS_CUT (1u << CATEGORY_BITS)
#define RANK_MASK (~0ull << (CATEGORY_BITS + 1))

SR_INLINE runner make_runner(uint64_t rank, uint32_t category) {
    return (rank & RANK_MASK) | (rank & ~RANK_MASK ? RANK_IS_CUT : 0) | (CATEGORY_MASK - category);
}
SR_INLINE uint32_t category_of(runner one) { return ~(uint32_t)one & CATEGORY_MASK; }

typedef struct podium {
    runner *best; // in no order
    size_t count, room;
    runner *queue; // with room for twice `patience`
    size_t waiting, patience;
    uint64_t bar; // once it is full, no rank below this can get on
    // For the rare runners that only their cut bits tell apart.
    uint64_t (*whole_rank)(const struct podium *, uint32_t category);
    const void *job;
    uint64_t row;
} podium;

static bool wins_photo_finish(const podium *stand, runner a, runner b) {
    uint64_t first = stand->whole_rank(stand, category_of(a));
    uint64_t second = stand->whole_rank(stand, category_of(b));
    return first == second ? a > b : first > second;
}

SR_INLINE bool beats(const podium *stand, runner a, runner b) {
    uint64_t close = b & RANK_IS_CUT ? b >> CATEGORY_BITS : 0;
    if (__builtin_expect(a >> CATEGORY_BITS == close, 0))
        return wins_photo_finish(stand, a, b);
    return a > b;
}

// Moves one runner to its place, with all that beat it before it. Returns that place.
static size_t partition(const podium *stand, runner *runners, size_t n) {
    // The last runner's noise picks the pivot, so that no order of the weights is a bad one.
    size_t pick = (runners[n - 1] * 0x9e3779b97f4a7c15 >> 32) * n >> 32, ahead = 0;
    runner pivot = runners[pick];
    runners[pick] = runners[n - 1];
    for (size_t start = 0; start < n - 1; start += 64) {
        // Comparing apart from moving, so that no comparison waits for a store.
        size_t count = min_u64(n - 1 - start, 64);
        bool wins[64];
        for (size_t i = 0; i < count; i++)
            wins[i] = runners[start + i] > pivot;
        for (size_t i = 0; pivot & RANK_IS_CUT && i < count; i++)
            wins[i] = beats(stand, runners[start + i], pivot);
        for (size_t i = 0; i < count; i++) {
            runner next = runners[start + i];
            runners[start + i] = runners[ahead];
            runners[ahead] = next;
            ahead += wins[i];
        }
    }
    runners[n - 1] = runners[ahead];
    runners[ahead] = pivot;
    return ahead;
}

// Leaves the best `wanted` at the start, in no order.
static void select_best(const podium *stand, runner *runners, size_t n, size_t wanted) {
    while (wanted > 0 && wanted < n) {
        size_t place = partition(stand, runners, n);
        if (place < wanted) {
            runners += place + 1;
            n -= place + 1;
            wanted -= place + 1;
        } else {
            n = place;
        }
    }
}

// Best first.
static void sort_runners(const podium *stand, runner *runners, size_t n) {
    while (n > 12) {
        size_t place = partition(stand, runners, n), behind = n - place - 1;
        // Only the shorter side recurses, which bounds the stack.
        if (place < behind) {
            sort_runners(stand, runners, place);
            runners += place + 1;
            n = behind;
        } else {
            sort_runners(stand, runners + place + 1, behind);
            n = place;
        }
    }
    for (size_t i = 1; i < n; i++) {
        runner next = runners[i];
        size_t hole = i;
        for (; hole > 0 && beats(stand, next, runners[hole - 1]); hole--)
            runners[hole] = runners[hole - 1];
        runners[hole] = next;
    }
}

// The waiting runners can displace only as many of the worst.
static void settle(podium *stand) {
    size_t n = stand->waiting;
    runner *worst = stand->best + stand->count - n, least = UINT64_MAX;
    select_best(stand, stand->best, stand->count, stand->count - n);
    for (size_t i = 0; i < n; i++)
        stand->queue[n + i] = worst[i];
    select_best(stand, stand->queue, 2 * n, n);
    for (size_t i = 0; i < n; i++)
        worst[i] = stand->queue[i];
    for (size_t i = 0; i < stand->count; i++)
        least = min_u64(least, stand->best[i]);
    stand->bar = least & RANK_MASK;
    stand->waiting = 0;
}

SR_INLINE void offer(podium *stand, runner next) {
    if (stand->count < stand->room) {
        stand->best[stand->count++] = next;
        if (stand->count == stand->room)
            settle(stand);
        return;
    }
    stand->queue[stand->waiting] = next;
    stand->waiting += next >= stand->bar;
    if (stand->waiting == stand->patience)
        settle(stand);
}
