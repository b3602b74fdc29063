// Elements that are too few or too far apart to take consecutive counters: each gets its own.
#pragma once

#include "walker.h"

typedef struct {
    char *out;
    size_t count;
} target;

typedef struct {
    SR_ALIGNED word_tile counters;
    uint32_t keys_low[TILE_ROOM], keys_high[TILE_ROOM], lanes[TILE_ROOM];
    float chances[TILE];
    target targets[TILE]; // one for each run
    int64_t stride;       // which every run of a job shares
    size_t count, run_count;
} gathered;

// Leaves each element's value in walk->values, where all take the same lane of their blocks.
static void transform_one_lane(walker *walk, const gathered *pending) {
    uint32_t lane = pending->lanes[0], values = walk->group.values;
    char *wanted[2] = {NULL, NULL};
    wanted[lane % values] = (char *)&walk->values;
    transform_planes(walk, &pending->counters, lane / values * walk->group.words, pending->count,
                     wanted[0], wanted[1]);
}

// The same for any lanes.
static void transform_mixed_lanes(walker *walk, const gathered *pending) {
    sr_group group = walk->group;
    size_t n = pending->count;
    uint32_t value_bit = group.values - 1;
    for (uint32_t word = 0; word < group.words; word++) {
        FOR_LANES (i, n) {
            u32v wanted = load_u32(pending->lanes + i) >> value_bit, picked = splat_u32(0);
            for (uint32_t plane = word, index = 0; plane < 4; plane += group.words, index++)
                picked |= MASK32(wanted == index) & load_u32(pending->counters.planes[plane] + i);
            store_u32(walk->words.planes[word] + i, picked);
        }
    }
    char *values[2] = {(char *)walk->values.planes[0], (char *)walk->values.planes[2]};
    transform_planes(walk, &walk->words, 0, n, values[0], values[1]);
    if (value_bit)
        FOR_EACH_OF_SIZE(
            walk->value_size, n,
            memmove(values[0] + i * SIZE, values[pending->lanes[i] & 1] + i * SIZE, SIZE))
}

static void flush_gathered(walker *walk, gathered *pending) {
    size_t n = pending->count;
    words_scattered(pending->keys_low, pending->keys_high, n, &pending->counters);
    walk->tile.chances = pending->chances;
    uint32_t differences = 0;
    for (size_t i = 0; i < n; i++)
        differences |= pending->lanes[i] ^ pending->lanes[0];
    if (differences == 0)
        transform_one_lane(walk, pending);
    else
        transform_mixed_lanes(walk, pending);
    const char *elements = convert(walk, walk->values.stream, n);
    int64_t stride = pending->stride;
    FOR_EACH_OF_SIZE(walk->element_size, pending->run_count, {
        for (target to = pending->targets[i]; to.count--; to.out += stride, elements += SIZE)
            memcpy(to.out, elements, SIZE);
    })
    pending->count = pending->run_count = 0;
}

// Appends n places that differ only in the low word of their subsequences, by `step` each.
SR_INLINE void add_places(gathered *pending, size_t first, size_t n, sr_place place,
                          uint32_t step) {
    u32v columns = lane_numbers() * step + (uint32_t)place.counter.subsequence;
    for (size_t i = first; i < first + n; i += LANES, columns += LANES * step) {
        store_u32(pending->counters.planes[0] + i, splat_u32((uint32_t)place.counter.block));
        store_u32(pending->counters.planes[1] + i, splat_u32(place.counter.block >> 32));
        store_u32(pending->counters.planes[2] + i, columns);
        store_u32(pending->counters.planes[3] + i, splat_u32(place.counter.subsequence >> 32));
        store_u32(pending->lanes + i, splat_u32(place.lane));
    }
}

// Gathers the start of a run, as far as its piece and the room reach. Returns how far.
SR_INLINE size_t gather_some(walker *walk, gathered *pending, const run from) {
    const sr_piece *piece = &walk->piece;
    uint64_t length = turn_length(walk->draw, piece), element = from.start - piece->start;
    size_t first = pending->count, n = min_u64(from.count, TILE - first), done = 0;
    for (uint64_t turn = 0, turn_start = 0; done < n && element < piece->count;) {
        if (element - turn_start >= length) {
            turn = element / length;
            turn_start = turn * length;
        }
        sr_place place = place_in_turn(walk->draw, piece, turn, element - turn_start);
        uint64_t ahead = min_u64(min_u64(turn_start + length, piece->count) - element,
                                 (1ull << 32) - (uint32_t)place.counter.subsequence);
        size_t alike = 1;
        if (walk->draw->layout == SR_GRID && (uint64_t)from.step < ahead)
            alike = (n - done - 1) * from.step < ahead ? n - done : divide_up(ahead, from.step);
        add_places(pending, first + done, alike, place, (uint32_t)from.step);
        done += alike;
        element += alike * from.step;
    }
    FOR_LANES (i, done) {
        store_u32(pending->keys_low + first + i, splat_u32((uint32_t)from.seed));
        store_u32(pending->keys_high + first + i, splat_u32(from.seed >> 32));
    }
    if (from.chances)
        memcpy(pending->chances + first, from.chances, 4 * done);
    pending->targets[pending->run_count++] = (target){from.out, done};
    pending->stride = from.stride;
    pending->count += done;
    if (pending->count == TILE)
        flush_gathered(walk, pending);
    return done;
}
