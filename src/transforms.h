// From words to values, a tile at a time. Each stage is one short loop, so that it neither spills
// nor waits on latency. Counts are rounded up to whole vectors, and buffers must allow for that.
#pragma once

#include "draw.h"
#include "math/float32.h"
#include "math/sfu.h"
#include "store.h"

// The arguments of a transform. Word j of group i is words[j][i], except for SR_NUMPY_FLOAT64,
// which reads words[0] in stream order. A NULL among the values is not wanted.
typedef struct {
    const sr_draw *draw;
    const sr_roms *roms;
    size_t count; // groups: at most TILE for normals and exponentials
    const uint32_t *words[4];
    const float *chances; // SR_CHANCE: each group's probability
    char *values[2];
} sr_tile;

// The last rounding of a float32 value, and comparing the result. Only these meet subnormals, so a
// device that flushes those supplies its own.
#ifndef scale_and_shift32
#define scale_and_shift32 fma32
#define equal_mask32(a, b) MASK32((a) == (b))
#endif

// Element j of the batch that starts at i.
#define AT(array) ((array) + i + j * LANES)

// Everything that the special function unit needs for a tile of its arguments.
typedef struct {
    uint32_t arguments[TILE], keys[TILE], squares[TILE];
    uint32_t mirrored_squares[TILE]; // of the arguments' complements
} sfu_inputs;

SR_INLINE void squares_loop(sfu_inputs *sfu, uint32_t rows, size_t n, bool with_mirrored) {
    FOR_BATCHES (i, n) {
        // Two vectors share the squarer's 16-bit lanes.
        SR_UNROLL_FULLY
        for (int j = 0; j < BATCH; j += 2) {
            size_t first = i + j * LANES, second = first + (BATCH > 1) * LANES;
            u32v low = load_u32(sfu->arguments + first), high = load_u32(sfu->arguments + second);
            store_u32(sfu->keys + first, rom_key(low, rows));
            store_u32(sfu->keys + second, rom_key(high, rows));
            u32v halves = (low >> 1 & 0xffff) | (high << 15 & 0xffff0000u);
            u32v squares = sfu_squares(halves);
            store_u32(sfu->squares + first, squares & 0xffff);
            store_u32(sfu->squares + second, squares >> 16);
            if (with_mirrored) {
                squares = sfu_squares(~halves);
                store_u32(sfu->mirrored_squares + first, squares & 0xffff);
                store_u32(sfu->mirrored_squares + second, squares >> 16);
            }
        }
    }
}

// Completes `sfu` from its arguments.
SR_STAGE void squares_stage(sfu_inputs *sfu, uint32_t rows, size_t n, bool with_mirrored) {
    if (with_mirrored)
        squares_loop(sfu, rows, n, true);
    else
        squares_loop(sfu, rows, n, false);
}

// Box-Muller's angle in radians, and the logarithm that gives its radius.
SR_STAGE void polar32_stage(const uint32_t *radius_words, const uint32_t *angle_words, size_t n,
                            float *logs, float *radians) {
    FOR_BATCHES (i, n) {
        FOR_BATCH (j)
            store_f32(AT(logs), unit32(load_u32(AT(radius_words))));
        FOR_BATCH (j)
            store_f32(AT(radians), radians32(load_u32(AT(angle_words))));
    }
    FOR_BATCHES (i, n) {
        f32v values[BATCH];
        FOR_BATCH (j)
            values[j] = load_f32(AT(logs));
        log32(values);
        FOR_BATCH (j)
            store_f32(AT(logs), values[j]);
    }
}

SR_STAGE void phase_stage(const float *radians, uint32_t turn, size_t n, uint32_t *angles,
                          uint32_t *phases) {
    FOR_BATCHES (i, n) {
        FOR_BATCH (j) {
            u32v angle = sfu_angle(load_f32(AT(radians))) + turn;
            store_u32(AT(angles), angle);
            store_u32(AT(phases), sfu_phase(angle));
        }
    }
}

SR_INLINE void sine_loop(const sr_rom *__restrict rom, const sfu_inputs *sfu, size_t n,
                         float *sines, float *cosines, bool with_cosines) {
    FOR_BATCHES (i, n) {
        rom_rows rows[BATCH][2];
        u32v rises[BATCH][2];
        FOR_BATCH (j) {
            rom_lookup_mirrored(rom, AT(sfu->keys), rows[j]);
            u32v phase = load_u32(AT(sfu->arguments));
            rises[j][0] = sfu_sine_rise(phase, rows[j][0], load_u32(AT(sfu->squares)));
            if (with_cosines)
                rises[j][1] =
                    sfu_sine_rise(~phase, rows[j][1], load_u32(AT(sfu->mirrored_squares)));
        }
        FOR_BATCH (j) {
            store_f32(AT(sines), sfu_sine_magnitude(rows[j][0], rises[j][0]));
            if (with_cosines)
                store_f32(AT(cosines), sfu_sine_magnitude(rows[j][1], rises[j][1]));
        }
    }
}

// Without their signs.
SR_STAGE void sine_stage(const sr_rom *rom, const sfu_inputs *sfu, size_t n, float *sines,
                         float *cosines) {
    if (cosines)
        sine_loop(rom, sfu, n, sines, cosines, true);
    else
        sine_loop(rom, sfu, n, sines, cosines, false);
}

// What Box-Muller's stages hand on.
typedef struct {
    sfu_inputs sfu; // of the phases
    uint32_t angles[TILE];
    float logs[TILE], sines[TILE], cosines[TILE];
} polar_tile;

// The square roots wait until here, where their slow unit overlaps the writes to memory, and leaves
// the others time for the signs.
SR_STAGE void scale_normal32_stage(const sr_draw *draw, const polar_tile *polar, size_t n,
                                   char *first, char *second) {
    f32v scale = splat_bits32(draw->scale), shift = splat_bits32(draw->shift);
    FOR_LANES (i, n) {
        f32v radius = sqrt32(load_f32(polar->logs + i) * (-2 * SFU_SINE_SCALE * SFU_SINE_SCALE));
        f32v sine = sfu_signed(load_f32(polar->sines + i), load_u32(polar->angles + i));
        store_f32(first + 4 * i, scale_and_shift32(radius * sine, scale, shift));
        if (second) {
            f32v cosine =
                sfu_signed(load_f32(polar->cosines + i), load_u32(polar->sfu.arguments + i));
            store_f32(second + 4 * i, scale_and_shift32(radius * cosine, scale, shift));
        }
    }
}

#define QUARTER_TURN (1u << 23)

SR_INLINE void normal32(const sr_tile *tile) {
    SR_ALIGNED polar_tile polar;
    size_t n = tile->count;
    // A cosine alone is the sine a quarter turn on.
    uint32_t turn = tile->values[0] ? 0 : QUARTER_TURN;
    char *first = tile->values[turn != 0], *second = turn ? NULL : tile->values[1];
    polar32_stage(tile->words[0], tile->words[1], n, polar.logs, polar.sines);
    begin_truncation();
    phase_stage(polar.sines, turn, n, polar.angles, polar.sfu.arguments);
    squares_stage(&polar.sfu, 64, n, second != NULL);
    sine_stage(&tile->roms->sine, &polar.sfu, n, polar.sines, second ? polar.cosines : NULL);
    end_truncation();
    scale_normal32_stage(tile->draw, &polar, n, first, second);
}

// The upper bound folds back to the lower.
SR_STAGE void uniform32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    f32v range = splat_bits32(draw->scale), low = splat_bits32(draw->shift);
    f32v high = splat_bits32(draw->bound);
    SR_UNROLL(4)
    FOR_LANES (i, n) {
        f32v value = scale_and_shift32(unit32(load_u32(words + i)), range, low);
        store_f32(out + 4 * i, select_f32(equal_mask32(value, high), low, value));
    }
}

SR_STAGE void unit32_stage(const uint32_t *words, size_t n, uint32_t *units) {
    FOR_BATCHES (i, n)
        FOR_BATCH (j)
            store_f32(AT(units), unit32(load_u32(AT(words))));
}

SR_STAGE void log2_stage(const sr_rom *__restrict rom, const sfu_inputs *sfu, size_t n,
                         float *logs) {
    FOR_BATCHES (i, n) {
        rom_rows rows[BATCH];
        u32v rises[BATCH];
        FOR_BATCH (j)
            rows[j] = rom_lookup(rom, 64, AT(sfu->keys));
        FOR_BATCH (j)
            rises[j] =
                sfu_log2_rise(load_u32(AT(sfu->arguments)), rows[j], load_u32(AT(sfu->squares)));
        FOR_BATCH (j)
            store_f32(AT(logs), sfu_negated_log2(load_u32(AT(sfu->arguments)), rows[j], rises[j]));
    }
}

// PyTorch keeps the logarithm below zero, where the unit would give 0 or worse.
SR_STAGE void scale_exponential32_stage(const sr_draw *draw, const uint32_t *units,
                                        const float *logs, size_t n, char *out) {
    f32v scale = splat_bits32(draw->scale);
    FOR_LANES (i, n) {
        f32v log = select_f32(MASK32(load_f32(units + i) >= 1 - 0x1p-24f), splat_f32(0x1p-24f),
                              load_f32(logs + i) * (LN2_32 * 0x1p-24f));
        store_f32(out + 4 * i, scale_and_shift32(log, scale, splat_f32(0)));
    }
}

SR_INLINE void exponential32(const sr_tile *tile) {
    SR_ALIGNED sfu_inputs sfu;
    SR_ALIGNED float logs[TILE];
    size_t n = tile->count;
    unit32_stage(tile->words[0], n, sfu.arguments);
    squares_stage(&sfu, 64, n, false);
    begin_truncation();
    log2_stage(&tile->roms->log2, &sfu, n, logs);
    end_truncation();
    scale_exponential32_stage(tile->draw, sfu.arguments, logs, n, tile->values[0]);
}

// 1 where a word is below the bound, which sr_describe found from the probability.
SR_STAGE void below32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    u32v last = splat_u32((uint32_t)(draw->bound - 1)), one = splat_u32(draw->bound != 0);
    SR_UNROLL(4)
    FOR_LANES (i, n)
        store_u32(out + 4 * i, MASK32(load_u32(words + i) <= last) & one);
}

SR_STAGE void chance(const uint32_t *words, const float *chances, size_t n, char *out) {
    SR_UNROLL(4)
    FOR_LANES (i, n)
        store_u32(out + 4 * i, MASK32(unit32(load_u32(words + i)) <= load_f32(chances + i)) & 1);
}

// Multiplying by the inverse gives a quotient that is at most one too small.
SR_STAGE void modulo32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    u32v span = splat_u32((uint32_t)draw->span);
    u32v inverse = splat_u32((uint32_t)(draw->span_inverse >> 32));
    SR_UNROLL(4)
    FOR_LANES (i, n) {
        u32v word = load_u32(words + i), quotient, unused;
        multiply_wide(word, inverse, &quotient, &unused);
        u32v excess = word - twist(quotient) * span - span;
        store_u32(out + 4 * i, excess + (sign_mask(excess) & span));
    }
}

#ifndef multiply_high64
#define multiply_high64(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
#endif

SR_STAGE void modulo64(const sr_draw *draw, const uint32_t *high_words, const uint32_t *low_words,
                       size_t n, char *out) {
    uint64_t span = draw->span, inverse = draw->span_inverse;
    // In three passes, of which only the second is left to scalar code.
    STORE_EACH(uint64_t, (uint64_t)high_words[i] << 32 | low_words[i])
    if (span == 0)
        return;
    SR_UNROLL(4)
    STORE_EACH(uint64_t, join_words(out, i) - multiply_high64(join_words(out, i), inverse) * span)
    STORE_EACH(uint64_t, min_u64(join_words(out, i), join_words(out, i) - span))
}

// NumPy's [0, 1): the top 24 bits.
SR_STAGE void numpy_float32(const uint32_t *words, size_t n, char *out) {
    SR_UNROLL(4)
    FOR_LANES (i, n)
        store_f32(out + 4 * i, signed_to_float((i32v)(load_u32(words + i) >> 8)) * 0x1p-24f);
}

#ifndef SR_NO_DOUBLE
#include "transforms64.h"
#endif

SR_INLINE void transform_tile(const sr_tile *tile) {
    const sr_draw *draw = tile->draw;
    const uint32_t *words = tile->words[0];
    size_t n = tile->count;
    char *out = tile->values[0];
    switch (draw->transform) {
    case SR_NORMAL32:
        normal32(tile);
        break;
    case SR_UNIFORM32:
        uniform32(draw, words, n, out);
        break;
    case SR_EXPONENTIAL32:
        exponential32(tile);
        break;
    case SR_BELOW32:
        below32(draw, words, n, out);
        break;
    case SR_CHANCE:
        chance(words, tile->chances, n, out);
        break;
    case SR_MODULO32:
        modulo32(draw, words, n, out);
        break;
    case SR_MODULO64:
        modulo64(draw, words, tile->words[1], n, out);
        break;
    case SR_WORD:
        copy_words(words, n, out);
        break;
    case SR_NUMPY_FLOAT32:
        numpy_float32(words, n, out);
        break;
    default:
#ifndef SR_NO_DOUBLE
        transform_tile64(tile);
#endif
        break;
    }
}
