// Which Philox block and lane each element takes, and how much offset a draw uses up.
//
// SR_GRID is PyTorch's grid-stride loop: T threads each draw a block and spread its L values T
// elements apart. SR_PACKED gives each thread `width` neighbours at a time (dropout; bernoulli
// with a probability for each element). SR_SEQUENTIAL is one cuRAND state, words in order.
#pragma once

#include "draw.h"

SR_INLINE sr_counter advance_blocks(sr_counter counter, uint64_t blocks) {
    counter.block += blocks;
    counter.subsequence += counter.block < blocks;
    return counter;
}

SR_INLINE uint64_t grid_threads(const sr_draw *draw, uint64_t count) {
    return min_u64(256 * divide_up(count, 256), draw->gpu_threads);
}

// The blocks by which one kernel launch over `count` elements moves the offset.
SR_INLINE uint64_t launch_blocks(const sr_draw *draw, uint64_t count) {
    return divide_up(count, draw->gpu_threads * values_per_block(draw->transform));
}

// PyTorch halves a tensor, smaller half first, until 32 bits can index the bytes of each piece.
SR_INLINE bool is_one_piece(const sr_draw *draw, uint64_t count) {
    const uint64_t last_byte = 0x7ffffffe;
    return !draw->in_pieces || count <= last_byte / dtype_size(draw->dtype) + 1;
}

// The blocks used by all the pieces of `count` elements. After any number of halvings there are
// only two sizes, `small` and `small + 1`, so counting them takes logarithmic time.
SR_INLINE uint64_t blocks_of_pieces(const sr_draw *draw, uint64_t count) {
    uint64_t small = count, smalls = 1, larges = 0, blocks = 0;
    while (smalls + larges) {
        if (is_one_piece(draw, small)) {
            blocks += smalls * launch_blocks(draw, small);
            smalls = 0;
        }
        if (is_one_piece(draw, small + 1)) {
            blocks += larges * launch_blocks(draw, small + 1);
            larges = 0;
        }
        if (small % 2)
            larges = 2 * larges + smalls;
        else
            smalls = 2 * smalls + larges;
        small /= 2;
    }
    return blocks;
}

// The elements of one kernel launch.
typedef struct {
    uint64_t start, count, threads;
    sr_counter origin;
} sr_piece;

SR_INLINE sr_piece piece_at(const sr_draw *draw, uint64_t element) {
    sr_piece piece = {0, draw->count, 0, draw->origin};
    if (!is_one_piece(draw, piece.count)) {
        // PyTorch reserves offset for the whole tensor before it notices that it must split it.
        piece.origin.block += launch_blocks(draw, piece.count);
        while (!is_one_piece(draw, piece.count)) {
            uint64_t half = piece.count / 2;
            if (element < piece.start + half) {
                piece.count = half;
            } else {
                piece.origin.block += blocks_of_pieces(draw, half);
                piece.start += half;
                piece.count -= half;
            }
        }
        piece.origin.block &= UINT64_MAX / 4; // its 64-bit offset wraps
    }
    piece.threads = grid_threads(draw, piece.count);
    return piece;
}

// A block, and which of its values.
typedef struct {
    sr_counter counter;
    uint32_t lane;
} sr_place;

// The elements that a launch's threads take in one turn, outside the sequential layout.
SR_INLINE uint64_t turn_length(const sr_draw *draw, const sr_piece *piece) {
    return piece->threads * (draw->layout == SR_PACKED ? draw->width : 1);
}

// The place of element i of a turn.
SR_INLINE sr_place place_in_turn(const sr_draw *draw, const sr_piece *piece, uint64_t turn,
                                 uint64_t i) {
    sr_place place = {piece->origin, 0};
    if (draw->layout == SR_GRID) {
        uint32_t lanes = values_per_block(draw->transform);
        place.counter.subsequence += i;
        place.counter.block += turn >> lanes / 2;
        place.lane = (uint32_t)turn & (lanes - 1);
    } else {
        uint32_t word = (uint32_t)i & (draw->width - 1), width_bits = draw->width / 4 + 1;
        place.counter.subsequence += i >> width_bits;
        place.counter.block += turn * ((draw->width + 3) / 4) + word / 4;
        place.lane = word % 4;
    }
    return place;
}

// In the sequential layout, the four words of that block start `draw->skip` words late.
SR_INLINE sr_place place_of(const sr_draw *draw, const sr_piece *piece, uint64_t element) {
    uint64_t i = element - piece->start, length = turn_length(draw, piece);
    if (draw->layout != SR_SEQUENTIAL)
        return place_in_turn(draw, piece, i / length, i % length);
    uint32_t lanes = values_per_block(draw->transform);
    sr_place place = {advance_blocks(piece->origin, i >> lanes / 2), (uint32_t)i & (lanes - 1)};
    return place;
}

// How many elements share a block, and how far apart they are.
typedef struct {
    uint32_t lanes;
    uint64_t spacing;
} sr_spread;

SR_INLINE sr_spread spread_of(const sr_draw *draw, uint64_t threads) {
    sr_spread spread = {values_per_block(draw->transform), draw->layout == SR_GRID ? threads : 1};
    if (draw->layout == SR_PACKED && draw->width < spread.lanes)
        spread.lanes = draw->width;
    return spread;
}
