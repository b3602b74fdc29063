// The fill kernel: walks a part of a draw, tile by tile. Runs of neighbouring elements take
// consecutive counters; whatever is left is gathered, with a counter for each element.
#include "fill.h"
#include "kernels.h"
#include "store.h"
#include "transforms.h"
#include "words.h"

// Below this length, starting a run costs more than gathering its elements.
#define SHORTEST_RUN 16

typedef struct {
    SR_ALIGNED word_tile counters;
    uint32_t keys_low[TILE], keys_high[TILE];
    float chances[TILE];
    char *targets[TILE];
    uint32_t lanes[TILE];
    size_t count;
} gathered;

typedef struct {
    SR_ALIGNED word_tile words, spare_words, values;
    uint64_t elements[4 * TILE];
    gathered pending;
    const sr_draw *draw;
    sr_group group;
    size_t value_size, element_size;
    sr_piece piece; // of the last element seen
    uint64_t band, bands;
} walker;

// Elements of one seed's tensor, and where they go.
typedef struct {
    uint64_t seed, start, count;
    int64_t step;
    char *out;
    int64_t stride;
    const float *chances;
} run;

SR_INLINE void shorten(run *rest, uint64_t done) {
    rest->count -= done;
    if (rest->count == 0)
        return;
    rest->start += done * rest->step;
    rest->out += (int64_t)done * rest->stride;
    if (rest->chances)
        rest->chances += done;
}

SR_INLINE void enter_piece(walker *walk, uint64_t element) {
    if (element - walk->piece.start >= walk->piece.count)
        walk->piece = piece_at(walk->draw, element);
}

SR_INLINE sr_tile start_tile(const walker *walk, size_t count) {
    return (sr_tile){.draw = walk->draw, .roms = &sr_host_roms, .count = count};
}

// Runs `statement` for each i, with SIZE a constant equal to `size`.
#define FOR_EACH_OF_SIZE(size, n, statement)                                                       \
    switch (size) {                                                                                \
        CASE_OF_SIZE(1, n, statement)                                                              \
        CASE_OF_SIZE(2, n, statement)                                                              \
        CASE_OF_SIZE(4, n, statement)                                                              \
        CASE_OF_SIZE(8, n, statement)                                                              \
    }
#define CASE_OF_SIZE(size, n, statement)                                                           \
    case size:                                                                                     \
        for (ptrdiff_t i = 0, SIZE = size; i < (ptrdiff_t)(n); i++)                                \
            statement;                                                                             \
        break;

// The values as elements of the draw's dtype, side by side.
static const char *convert(walker *walk, uint32_t *values, size_t n) {
    if (needs_no_conversion(walk->draw))
        return (const char *)values;
    store_values(walk->draw, values, n, (char *)walk->elements);
    return (const char *)walk->elements;
}

static void deliver(walker *walk, uint32_t *values, size_t n, char *out, int64_t stride) {
    if (stride == (int64_t)walk->element_size) {
        store_values(walk->draw, values, n, out);
        return;
    }
    const char *elements = convert(walk, values, n);
    FOR_EACH_OF_SIZE(walk->element_size, n, memcpy(out + i * stride, elements + i * SIZE, SIZE))
}

// Whether a transform can write n groups straight to the output.
static bool can_write_directly(const walker *walk, size_t n, int64_t stride) {
    return needs_no_conversion(walk->draw) && stride == (int64_t)walk->element_size &&
           n % LANES == 0;
}

// Draws the block at `counter` in n subsequences. Lane l goes to targets[l], unless that is NULL.
static void fill_grid_tile(walker *walk, uint64_t seed, sr_counter counter, size_t n,
                           char *const targets[4], int64_t stride) {
    sr_group group = walk->group;
    uint32_t lanes = values_per_block(walk->draw->transform), planes = 0;
    upcoming_writes writes = {.size = stride == (int64_t)walk->element_size ? stride : 0};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        if (targets[lane]) {
            planes |= group.words == 4 ? ALL_PLANES : 2 * lane < lanes ? FIRST_PLANES : LAST_PLANES;
            writes.starts[writes.count++] = targets[lane];
        }
    }
    words_across(seed, counter, n, (word_order)planes, &walk->words, &writes);

    bool direct = can_write_directly(walk, n, stride);
    for (uint32_t lane = 0, word = 0; lane < lanes; lane += group.values, word += group.words) {
        sr_tile tile = start_tile(walk, n);
        for (uint32_t i = 0; i < group.words; i++)
            tile.words[i] = walk->words.planes[word + i];
        for (uint32_t i = 0; i < group.values; i++)
            if (targets[lane + i])
                tile.values[i] = direct ? targets[lane + i] : (char *)walk->values.planes[2 * i];
        if (!tile.values[0] && !tile.values[1])
            continue;
        transform_tile(&tile);
        for (uint32_t i = 0; i < group.values && !direct; i++)
            if (targets[lane + i])
                deliver(walk, (uint32_t *)tile.values[i], n, targets[lane + i], stride);
    }
}

// Fills the start of a run, as far as one block of each subsequence reaches. Returns how far.
static uint64_t fill_grid_sweep(walker *walk, const run *rest) {
    const sr_piece *piece = &walk->piece;
    uint32_t lanes = values_per_block(walk->draw->transform);
    uint64_t columns = piece->threads, start = rest->start - piece->start;
    sr_place first = place_of(walk->draw, piece, rest->start);
    uint64_t first_column = first.counter.subsequence - piece->origin.subsequence;
    uint64_t low = first.lane * columns + first_column;
    uint64_t count = min_u64(min_u64(rest->count, piece->count - start), lanes * columns - low);
    uint64_t last_column = (low + count) % columns;

    // Between these cuts, the same lanes are wanted of every subsequence.
    uint64_t cuts[3] = {min_u64(first_column, last_column), max_u64(first_column, last_column),
                        columns};
    uint64_t column = columns / 256 * walk->band / walk->bands * 256;
    uint64_t band_end = columns / 256 * (walk->band + 1) / walk->bands * 256;
    for (int cut = 0; cut < 3; cut++) {
        for (uint64_t end = min_u64(cuts[cut], band_end); column < end;) {
            char *targets[4] = {NULL};
            bool wanted = false;
            for (uint32_t lane = 0; lane < lanes; lane++) {
                uint64_t position = lane * columns + column - low;
                if (position < count) {
                    targets[lane] = rest->out + (int64_t)position * rest->stride;
                    wanted = true;
                }
            }
            uint64_t n = wanted ? min_u64(end - column, TILE) : end - column;
            sr_counter counter = {first.counter.block, piece->origin.subsequence + column};
            if (wanted)
                fill_grid_tile(walk, rest->seed, counter, n, targets, rest->stride);
            column += n;
        }
    }
    return count;
}

// Alternates n items of `size` bytes from each of two arrays.
SR_INLINE void zip_items(const void *__restrict first, const void *__restrict second, size_t size,
                         size_t n, void *__restrict out) {
    for (size_t i = 0; i < n; i++) {
        memcpy((char *)out + 2 * i * size, (const char *)first + i * size, size);
        memcpy((char *)out + (2 * i + 1) * size, (const char *)second + i * size, size);
    }
}

// The words of n packs in the order of their elements.
static const uint32_t *packed_words(walker *walk, uint64_t seed, sr_counter first, size_t n) {
    word_tile *out = &walk->words, *spare = &walk->spare_words;
    if (walk->draw->width == 2) {
        words_across(seed, first, n, FIRST_PLANES, spare, NULL);
        zip_items(spare->planes[0], spare->planes[1], 4, n, out);
    } else if (walk->draw->width == 4) {
        words_across(seed, first, n, STREAM, out, NULL);
    } else {
        words_across(seed, first, n, STREAM, spare, NULL);
        words_across(seed, advance_blocks(first, 1), n, STREAM, &walk->values, NULL);
        zip_items(spare, &walk->values, 16, n, out);
    }
    return out->stream;
}

// The normals of n blocks of a subsequence, in order.
static void sequential_normals(walker *walk, uint64_t seed, sr_counter first, size_t n, char *out,
                               const upcoming_writes *writes) {
    uint32_t skip = walk->draw->skip;
    words_along(seed, first, n + (skip != 0), ALL_PLANES, &walk->words, writes);
    uint32_t (*planes)[TILE_ROOM] = walk->spare_words.planes;
    for (uint32_t word = 0; word < 4; word += walk->group.words) {
        sr_tile tile = start_tile(walk, n);
        for (uint32_t i = 0; i < walk->group.words; i++)
            tile.words[i] = walk->words.planes[(word + i + skip) % 4] + (word + i + skip) / 4;
        tile.values[0] = (char *)planes[word];
        tile.values[1] = (char *)planes[word + walk->value_size / 4];
        transform_tile(&tile);
    }
    if (walk->value_size == 8) {
        zip_items(planes[0], planes[2], 8, n, out);
        return;
    }
    FOR_LANES (i, n)
        store_interleaved((uint32_t *)out + 4 * i, load_u32(planes[0] + i), load_u32(planes[1] + i),
                          load_u32(planes[2] + i), load_u32(planes[3] + i));
}

// Fills one tile's worth of a run whose layout gives a counter's values to neighbours.
// Returns how many elements that was.
static uint64_t fill_ordered_tile(walker *walk, const run *rest) {
    const sr_draw *draw = walk->draw;
    bool packed = draw->layout == SR_PACKED;
    uint32_t width = packed ? draw->width : values_per_block(draw->transform);
    uint32_t unwanted = rest->start & (width - 1);
    sr_counter first = place_of(draw, &walk->piece, rest->start - unwanted).counter;
    size_t packs = min_u64(divide_up(unwanted + rest->count, width), width > 4 ? TILE / 2 : TILE);
    if (packed)
        packs = min_u64(packs, walk->piece.threads - first.subsequence);
    size_t n = min_u64(packs * width - unwanted, rest->count);

    bool direct = n == packs * width && can_write_directly(walk, packs, rest->stride);
    sr_tile tile = start_tile(walk, n);
    tile.values[0] = direct ? rest->out : (char *)&walk->values;
    uint32_t *values = walk->values.stream;
    upcoming_writes writes = {{rest->out}, 1, 16}; // only the sequential layout uses it
    if (walk->group.values == 2) {
        sequential_normals(walk, rest->seed, first, packs, tile.values[0], &writes);
        values += unwanted * walk->value_size / 4;
    } else {
        if (packed) {
            tile.words[0] = packed_words(walk, rest->seed, first, packs) + unwanted;
        } else {
            words_along(rest->seed, first, packs + (draw->skip != 0), STREAM, &walk->words,
                        &writes);
            tile.words[0] = walk->words.stream + draw->skip + unwanted * walk->group.words;
        }
        tile.chances = rest->chances;
        if (rest->chances && n % LANES) // the caller's array has no room for a whole last vector
            tile.chances = memcpy(&walk->spare_words, rest->chances, 4 * n);
        transform_tile(&tile);
    }
    if (!direct)
        deliver(walk, values, n, rest->out, rest->stride);
    return n;
}

static void flush_gathered(walker *walk) {
    gathered *pending = &walk->pending;
    size_t n = pending->count;
    sr_group group = walk->group;
    words_scattered(pending->keys_low, pending->keys_high, n, &pending->counters);

    sr_tile tile = start_tile(walk, n);
    tile.chances = pending->chances;
    uint32_t value_bit = group.values - 1;
    for (uint32_t word = 0; word < group.words; word++) {
        tile.words[word] = walk->words.planes[word];
        FOR_LANES (i, n) {
            u32v wanted = load_u32(pending->lanes + i) >> value_bit, picked = splat_u32(0);
            for (uint32_t plane = word, index = 0; plane < 4; plane += group.words, index++)
                picked |= MASK32(wanted == index) & load_u32(pending->counters.planes[plane] + i);
            store_u32(walk->words.planes[word] + i, picked);
        }
    }
    for (uint32_t value = 0; value < group.values; value++)
        tile.values[value] = (char *)walk->values.planes[2 * value];
    transform_tile(&tile);
    if (value_bit)
        FOR_EACH_OF_SIZE(
            walk->value_size, n,
            memmove(tile.values[0] + i * SIZE, tile.values[pending->lanes[i] & 1] + i * SIZE, SIZE))

    const char *elements = convert(walk, walk->values.stream, n);
    FOR_EACH_OF_SIZE(walk->element_size, n, memcpy(pending->targets[i], elements + i * SIZE, SIZE))
    pending->count = 0;
}

// Gathers as much of a run as has one block and lane in a grid, or else one element, and no more
// than there is room for. Returns how many.
static uint64_t gather_some(walker *walk, const run *rest) {
    gathered *pending = &walk->pending;
    const sr_piece *piece = &walk->piece;
    sr_place place = place_of(walk->draw, piece, rest->start);
    uint64_t column = place.counter.subsequence, columns = 0;
    if (walk->draw->layout == SR_GRID) // the piece may end before the last subsequence
        columns = min_u64(piece->threads, column + piece->start + piece->count - rest->start);
    const run from = *rest; // a copy, which the stores below cannot change
    size_t first = pending->count, i = first, end = first + min_u64(from.count, TILE - first);
    do {
        pending->counters.planes[0][i] = (uint32_t)place.counter.block;
        pending->counters.planes[1][i] = place.counter.block >> 32;
        pending->counters.planes[2][i] = (uint32_t)column;
        pending->counters.planes[3][i] = column >> 32;
        pending->keys_low[i] = (uint32_t)from.seed;
        pending->keys_high[i] = from.seed >> 32;
        pending->lanes[i] = place.lane;
        pending->targets[i] = from.out + (int64_t)(i - first) * from.stride;
        column += from.step;
    } while (++i < end && column < columns);
    if (from.chances)
        memcpy(pending->chances + first, from.chances, 4 * (i - first));
    pending->count = i;
    if (i == TILE)
        flush_gathered(walk);
    return i - first;
}

static void fill_run(walker *walk, run rest) {
    if (rest.step == -1 && !rest.chances) {
        rest.start -= rest.count - 1;
        rest.out += (int64_t)(rest.count - 1) * rest.stride;
        rest.step = 1;
        rest.stride = -rest.stride;
    }
    // Only runs know of bands, and of a sequence that starts within a block.
    bool must_run = walk->bands > 1 || walk->draw->layout == SR_SEQUENTIAL;
    bool scattered = !must_run && (rest.step != 1 || rest.count < SHORTEST_RUN);
    while (rest.count) {
        enter_piece(walk, rest.start);
        if (scattered)
            shorten(&rest, gather_some(walk, &rest));
        else if (walk->draw->layout == SR_GRID)
            shorten(&rest, fill_grid_sweep(walk, &rest));
        else
            shorten(&rest, fill_ordered_tile(walk, &rest));
    }
}

// The run from one position of the part, counted in C order, to the end of its row.
static run run_at(const sr_fill *fill, uint64_t position) {
    sr_axis inner = fill->axes[fill->axis_count - 1];
    sr_spot spot = spot_at(fill->axes, fill->axis_count, position);
    return (run){.seed = fill->seeds[spot.seed_index],
                 .start = fill->first + spot.element,
                 .count = spot.left_in_row,
                 .step = inner.step,
                 .out = fill->out + spot.byte,
                 .stride = inner.stride,
                 .chances = fill->chances ? fill->chances + position : NULL};
}

SR_KERNEL(fill) {
    const sr_fill *fill = job;
    walker walk; // its tiles are too large to clear for every small draw
    walk.pending.count = 0;
    walk.draw = &fill->draw;
    walk.group = group_of(fill->draw.transform);
    walk.value_size = dtype_size(walk.group.dtype);
    walk.element_size = dtype_size(fill->draw.dtype);
    walk.piece = (sr_piece){0};
    walk.band = task % fill->bands;
    walk.bands = fill->bands;

    uint64_t span_start = task / fill->bands * fill->span;
    uint64_t position = max_u64(span_start, fill->lead) - fill->lead;
    uint64_t end = min_u64(span_start + fill->span - fill->lead, fill->size);
    while (position < end) {
        run row = run_at(fill, position);
        row.count = min_u64(row.count, end - position);
        position += row.count;
        fill_run(&walk, row);
    }
    if (walk.pending.count)
        flush_gathered(&walk);
}
