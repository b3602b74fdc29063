// What the fill kernel's ways of walking share: their tiles, and delivering values as elements.
#pragma once

#include "store.h"
#include "transforms.h"
#include "words.h"

typedef struct {
    SR_ALIGNED word_tile words, spare_words, values;
    uint64_t elements[4 * TILE];
    sr_tile tile;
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
SR_INLINE const char *convert(walker *walk, uint32_t *values, size_t n) {
    if (needs_no_conversion(walk->draw))
        return (const char *)values;
    store_values(walk->draw, values, n, (char *)walk->elements);
    return (const char *)walk->elements;
}

SR_STAGE void deliver(walker *walk, uint32_t *values, size_t n, char *out, int64_t stride) {
    if (stride == (int64_t)walk->element_size) {
        store_values(walk->draw, values, n, out);
        return;
    }
    const char *elements = convert(walk, values, n);
    FOR_EACH_OF_SIZE(walk->element_size, n, memcpy(out + i * stride, elements + i * SIZE, SIZE))
}

// Whether a transform can write n groups straight to the output.
SR_INLINE bool can_write_directly(const walker *walk, size_t n, int64_t stride) {
    return needs_no_conversion(walk->draw) && stride == (int64_t)walk->element_size &&
           n % LANES == 0;
}

// Transforms the group that starts at plane `word` of n blocks. A NULL value is not wanted.
SR_STAGE void transform_planes(walker *walk, const word_tile *blocks, uint32_t word, size_t n,
                               char *first_value, char *second_value) {
    sr_tile *tile = &walk->tile;
    tile->count = n;
    for (uint32_t i = 0; i < 4; i++)
        tile->words[i] = blocks->planes[(word + i) % 4];
    tile->values[0] = first_value;
    tile->values[1] = second_value;
    transform_tile(tile);
}
