// The fill kernel: walks a part of a draw, tile by tile. Runs of evenly spaced elements take evenly
// spaced counters; whatever is left is gathered.
#include "fill.h"
#include "gather.h"
#include "kernels.h"

// Below these lengths, starting a run costs more than gathering its elements.
#define SHORTEST_GRID_RUN 56
#define SHORTEST_PACKED_RUN 11
// A packed run draws the words between its elements too.
#define WIDEST_PACKED_STEP 12

// Draws the block at `counter` in `count` subsequences, which are as far apart as the run's
// elements. Lane l goes to targets[l], unless that is NULL.
static void fill_grid_columns(walker *walk, const run *rest, sr_counter counter, uint64_t count,
                              char *const targets[4]) {
    sr_group group = walk->group;
    int64_t stride = rest->stride;
    uint32_t lanes = values_per_block(walk->draw->transform), planes = 0;
    upcoming_writes writes;
    writes.count = 0;
    writes.size = stride == (int64_t)walk->element_size ? stride : 0;
    for (uint32_t lane = 0, word = 0; lane < lanes; lane += group.values, word += group.words)
        for (uint32_t i = 0; i < group.values; i++)
            if (targets[lane + i]) {
                planes |= ((1u << group.words) - 1) << word;
                writes.starts[writes.count++] = targets[lane + i];
            }

    for (uint64_t done = 0; planes && done < count; done += TILE) {
        size_t n = min_u64(count - done, TILE);
        writes.done = done;
        words_across(rest->seed, counter, rest->step, n, order_for(planes), &walk->words, &writes);
        counter.subsequence += TILE * rest->step;
        bool direct = can_write_directly(walk, n, stride);
        for (uint32_t lane = 0, word = 0; planes >> word;
             lane += group.values, word += group.words) {
            char *out[2] = {NULL, NULL}, *values[2] = {NULL, NULL};
            for (uint32_t i = 0; i < group.values; i++)
                if (targets[lane + i]) {
                    out[i] = targets[lane + i] + (int64_t)done * stride;
                    values[i] = direct ? out[i] : (char *)walk->values.planes[2 * i];
                }
            if (planes >> word & 1)
                transform_planes(walk, &walk->words, word, n, values[0], values[1]);
            for (uint32_t i = 0; i < 2 && !direct; i++)
                if (out[i])
                    deliver(walk, (uint32_t *)values[i], n, out[i], stride);
        }
    }
}

// Fills the start of a run, as far as one block of each subsequence reaches. Returns how far.
// A column is one of the subsequences that the run visits.
static uint64_t fill_grid_sweep(walker *walk, const run *rest) {
    const sr_piece *piece = &walk->piece;
    sr_place first = place_of(walk->draw, piece, rest->start);
    uint32_t lanes = values_per_block(walk->draw->transform);
    uint64_t columns = piece->threads, skipped = 0; // subsequences before the first column
    uint64_t first_column = first.counter.subsequence - piece->origin.subsequence;
    uint64_t in_piece = piece->start + piece->count - rest->start, step = rest->step;
    if (step > 1) {
        if (columns % step) // the next lane has the run's elements in other subsequences
            lanes = first.lane + 1;
        skipped = first_column % step;
        first_column /= step;
        columns = divide_up(columns - skipped, step);
        in_piece = divide_up(in_piece, step);
    }
    uint64_t low = first.lane * columns + first_column;
    uint64_t count = min_u64(min_u64(rest->count, in_piece), lanes * columns - low);
    uint64_t last_column = (low + count) % columns;

    uint64_t column = 0, band_end = columns;
    if (walk->bands > 1) {
        column = columns / 256 * walk->band / walk->bands * 256;
        band_end = columns / 256 * (walk->band + 1) / walk->bands * 256;
    }
    // Between these cuts, the same lanes are wanted of every column.
    uint64_t cuts[3] = {min_u64(first_column, last_column), max_u64(first_column, last_column),
                        columns};
    for (int cut = 0; cut < 3; cut++) {
        uint64_t end = min_u64(cuts[cut], band_end);
        if (column >= end)
            continue;
        char *targets[4];
        for (uint32_t lane = 0; lane < 4; lane++) {
            uint64_t position = lane * columns + column - low;
            targets[lane] = position < count ? rest->out + (int64_t)position * rest->stride : NULL;
        }
        sr_counter counter = {first.counter.block,
                              piece->origin.subsequence + skipped + column * step};
        fill_grid_columns(walk, rest, counter, end - column, targets);
        column = end;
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
static uint32_t *packed_words(walker *walk, uint64_t seed, sr_counter first, size_t n) {
    word_tile *out = &walk->words, *spare = &walk->spare_words;
    if (walk->draw->width == 2) {
        words_across(seed, first, 1, n, FIRST_PLANES, spare, NULL);
        zip_items(spare->planes[0], spare->planes[1], 4, n, out);
    } else if (walk->draw->width == 4) {
        words_across(seed, first, 1, n, STREAM, out, NULL);
    } else {
        words_across(seed, first, 1, n, STREAM, spare, NULL);
        words_across(seed, advance_blocks(first, 1), 1, n, STREAM, &walk->values, NULL);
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
    sr_tile *tile = &walk->tile;
    tile->count = n;
    for (uint32_t word = 0; word < 4; word += walk->group.words) {
        for (uint32_t i = 0; i < walk->group.words; i++)
            tile->words[i] = walk->words.planes[(word + i + skip) % 4] + (word + i + skip) / 4;
        tile->values[0] = (char *)planes[word];
        tile->values[1] = (char *)planes[word + walk->value_size / 4];
        transform_tile(tile);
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
    uint64_t step = rest->step, reach = unwanted + (rest->count - 1) * step + 1;
    size_t packs = min_u64(divide_up(reach, width), width > 4 ? TILE / 2 : TILE);
    if (packed)
        packs = min_u64(packs, walk->piece.threads - first.subsequence);
    size_t n = min_u64(packs * width, reach) - unwanted;
    if (step > 1)
        n = divide_up(n, step);

    bool direct = n == packs * width && can_write_directly(walk, packs, rest->stride);
    char *to = direct ? rest->out : (char *)&walk->values;
    uint32_t *values = walk->values.stream;
    upcoming_writes writes = {{rest->out}, 1, 16, 0}; // only the sequential layout uses it
    if (walk->group.values == 2) {
        sequential_normals(walk, rest->seed, first, packs, to, &writes);
        values += unwanted * walk->value_size / 4;
    } else {
        sr_tile *tile = &walk->tile;
        tile->count = n;
        tile->values[0] = to;
        if (packed) {
            uint32_t *words = packed_words(walk, rest->seed, first, packs) + unwanted;
            for (size_t i = 1; step > 1 && i < n; i++)
                words[i] = words[i * step];
            tile->words[0] = words;
        } else {
            words_along(rest->seed, first, packs + (draw->skip != 0), STREAM, &walk->words,
                        &writes);
            tile->words[0] = walk->words.stream + draw->skip + unwanted * walk->group.words;
        }
        tile->chances = rest->chances;
        if (rest->chances && n % LANES) // the caller's array has no room for a whole last vector
            tile->chances = memcpy(&walk->spare_words, rest->chances, 4 * n);
        transform_tile(tile);
    }
    if (!direct)
        deliver(walk, values, n, rest->out, rest->stride);
    return n;
}

SR_INLINE bool is_gathered(const walker *walk, const run *rest) {
    // Only runs know of bands, and of a sequence that starts within a block.
    if (walk->bands > 1 || walk->draw->layout == SR_SEQUENTIAL)
        return false;
    if (walk->draw->layout == SR_PACKED)
        return rest->count < SHORTEST_PACKED_RUN || (uint64_t)rest->step > WIDEST_PACKED_STEP;
    return rest->count < SHORTEST_GRID_RUN ||
           (uint64_t)rest->step > walk->draw->gpu_threads / SHORTEST_GRID_RUN;
}

SR_INLINE void fill_run(walker *walk, gathered *pending, run rest) {
    if (rest.step < 0 && !rest.chances) {
        rest.start += (rest.count - 1) * rest.step;
        rest.out += (int64_t)(rest.count - 1) * rest.stride;
        rest.step = -rest.step;
        rest.stride = -rest.stride;
    }
    bool gathers = is_gathered(walk, &rest);
    while (rest.count) {
        enter_piece(walk, rest.start);
        if (gathers)
            shorten(&rest, gather_some(walk, pending, rest));
        else if (walk->draw->layout == SR_GRID)
            shorten(&rest, fill_grid_sweep(walk, &rest));
        else
            shorten(&rest, fill_ordered_tile(walk, &rest));
    }
}

// Fills from one position of the part, counted in C order, to `end` or to the end of the last two
// axes. Returns where it stopped.
static uint64_t fill_rows(walker *walk, gathered *pending, const sr_fill *fill, uint64_t position,
                          uint64_t end) {
    sr_axis inner = fill->axes[fill->axis_count - 1], outer = fill->axes[fill->axis_count - 2];
    sr_spot spot = spot_at(fill->axes, fill->axis_count, position);
    uint64_t rows = 1;
    if (spot.left_in_row == inner.length && inner.length < end - position)
        rows = outer.length - position / inner.length % outer.length;
    for (; rows-- && position < end; spot.byte += outer.stride) {
        run row = {.seed = fill->seeds[spot.seed_index],
                   .start = fill->first + spot.element,
                   .count = min_u64(spot.left_in_row, end - position),
                   .step = inner.step,
                   .out = fill->out + spot.byte,
                   .stride = inner.stride,
                   .chances = fill->chances ? fill->chances + position : NULL};
        fill_run(walk, pending, row);
        position += row.count;
        if (fill->axis_count == 2)
            spot.seed_index++;
        else
            spot.element += outer.step;
    }
    return position;
}

SR_KERNEL(fill) {
    const sr_fill *fill = job;
    // Their tiles are too large to clear for every small draw.
    walker walk;
    gathered pending;
    pending.count = pending.run_count = 0;
    walk.draw = walk.tile.draw = &fill->draw;
    walk.tile.roms = &sr_host_roms;
    walk.group = group_of(fill->draw.transform);
    walk.value_size = dtype_size(walk.group.dtype);
    walk.element_size = dtype_size(fill->draw.dtype);
    walk.piece = (sr_piece){0};
    walk.band = task % fill->bands;
    walk.bands = fill->bands;

    uint64_t span_start = task / fill->bands * fill->span;
    uint64_t position = max_u64(span_start, fill->lead) - fill->lead;
    uint64_t end = min_u64(span_start + fill->span - fill->lead, fill->size);
    while (position < end)
        position = fill_rows(&walk, &pending, fill, position, end);
    if (pending.count)
        flush_gathered(&walk, &pending);
}
