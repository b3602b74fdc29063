// The transforms that need float64, which only CPUs run. Included by transforms.h.
#pragma once

#include "math/float64.h"

SR_INLINE f64v load_unit64(const uint32_t *const words[2], size_t i) {
    return unit64(load_widened(words[0] + i), load_widened(words[1] + i));
}

#define WIDE_AT(array) ((array) + i + j * WIDE_LANES)

// Covers whole batches of 32-bit vectors, which the next stage reads.
SR_STAGE void unit64_stage(const sr_tile tile, double *units, uint32_t *arguments) {
    size_t n = divide_up(tile.count, BATCH * LANES) * BATCH * LANES;
    FOR_WIDE_BATCHES (i, n)
        FOR_BATCH (j)
            store_f64(WIDE_AT(units), load_unit64(tile.words, i + j * WIDE_LANES));
    FOR_WIDE_BATCHES (i, n)
        FOR_BATCH (j)
            store_high_words(WIDE_AT(arguments),
                             double_bits(significand64(load_f64(WIDE_AT(units))) + 1.0) >>
                                 32 << 36);
}

SR_STAGE void reciprocal_stage(const sr_rom *__restrict rom, const sfu_inputs *sfu, size_t n,
                               float *guesses) {
    FOR_BATCHES (i, n) {
        rom_rows rows[BATCH];
        FOR_BATCH (j)
            rows[j] = rom_lookup(rom, 128, AT(sfu->keys));
        FOR_BATCH (j)
            store_f32(AT(guesses), sfu_reciprocal(load_u32(AT(sfu->arguments)), rows[j],
                                                  load_u32(AT(sfu->squares))));
    }
}

SR_STAGE void log64_stage(const double *units, const float *guesses, size_t n, double *logs) {
    SR_ALIGNED double ratios[TILE];
    f64v q[BATCH], q_rest[BATCH];
    FOR_WIDE_BATCHES (i, n) {
        f64v m[BATCH], wide_guesses[BATCH];
        FOR_BATCH (j) {
            m[j] = significand64(load_f64(WIDE_AT(units)));
            wide_guesses[j] = load_floats_widened(WIDE_AT(guesses));
        }
        log_ratio64(m, wide_guesses, q, q_rest);
        FOR_BATCH (j) {
            store_f64(WIDE_AT(ratios), q[j]);
            store_f64(WIDE_AT(logs), q_rest[j]);
        }
    }
    FOR_WIDE_BATCHES (i, n) {
        f64v tails[BATCH];
        FOR_BATCH (j) {
            q[j] = load_f64(WIDE_AT(ratios));
            q_rest[j] = load_f64(WIDE_AT(logs));
        }
        log_tail64(q, q_rest, tails);
        FOR_BATCH (j)
            store_f64(WIDE_AT(logs), finish_log64(load_f64(WIDE_AT(units)), q[j], tails[j]));
    }
}

SR_INLINE void units_and_logs64(const sr_tile *tile, double *units, double *logs) {
    SR_ALIGNED sfu_inputs sfu;
    SR_ALIGNED float guesses[TILE];
    unit64_stage(*tile, units, sfu.arguments);
    squares_stage(&sfu, 128, tile->count, false);
    reciprocal_stage(&tile->roms->reciprocal, &sfu, tile->count, guesses);
    log64_stage(units, guesses, tile->count, logs);
}

// Leaves the quadrants to the next stage.
SR_STAGE void sincos64_stage(const sr_tile tile, uint64_t *quadrants, double *sines,
                             double *cosines) {
    FOR_WIDE_BATCHES (i, tile.count) {
        FOR_BATCH (j) {
            u64v quadrant;
            store_f64(WIDE_AT(sines),
                      reduce_turns64(load_unit64(tile.words + 2, i + j * WIDE_LANES), &quadrant));
            store_u64(WIDE_AT(quadrants), quadrant);
        }
    }
    FOR_WIDE_BATCHES (i, tile.count) {
        f64v x[BATCH], s[BATCH], c[BATCH];
        FOR_BATCH (j)
            x[j] = load_f64(WIDE_AT(sines));
        sincos64(x, s, c);
        FOR_BATCH (j) {
            store_f64(WIDE_AT(sines), s[j]);
            store_f64(WIDE_AT(cosines), c[j]);
        }
    }
}

SR_STAGE void normal64(const sr_tile tile) {
    SR_ALIGNED double logs[TILE], sines[TILE], cosines[TILE];
    SR_ALIGNED uint64_t quadrants[TILE];
    units_and_logs64(&tile, sines, logs);
    sincos64_stage(tile, quadrants, sines, cosines);
    f64v gain = splat_bits64(tile.draw->gain), scale = splat_bits64(tile.draw->scale);
    f64v shift = splat_bits64(tile.draw->shift);
    FOR_WIDE_LANES (i, tile.count) {
        f64v radius = sqrt64(load_f64(logs + i) * -2.0);
        f64v sine = load_f64(sines + i), cosine = load_f64(cosines + i);
        rotate_to_quadrant64(load_u64(quadrants + i), &sine, &cosine);
        if (tile.values[0])
            store_f64(tile.values[0] + 8 * i, fma64(radius * sine * gain, scale, shift));
        if (tile.values[1])
            store_f64(tile.values[1] + 8 * i, fma64(radius * cosine * gain, scale, shift));
    }
}

SR_STAGE void exponential64(const sr_tile tile) {
    SR_ALIGNED double units[TILE], logs[TILE];
    units_and_logs64(&tile, units, logs);
    f64v scale = splat_bits64(tile.draw->scale);
    FOR_WIDE_LANES (i, tile.count) {
        u64v near_one = MASK64(load_f64(units + i) >= 1 - 0x1p-53);
        f64v log = select_f64(near_one, splat_f64(0x1p-53), -load_f64(logs + i));
        store_f64(tile.values[0] + 8 * i, log * scale);
    }
}

SR_STAGE void uniform64(const sr_tile tile) {
    f64v range = splat_bits64(tile.draw->scale), low = splat_bits64(tile.draw->shift);
    f64v high = splat_bits64(tile.draw->bound);
    FOR_WIDE_LANES (i, tile.count) {
        f64v value = fma64(load_unit64(tile.words, i), range, low);
        store_f64(tile.values[0] + 8 * i, select_f64(MASK64(value == high), low, value));
    }
}

SR_STAGE void below64(const sr_tile tile) {
    f64v p = splat_bits64(tile.draw->bound);
    FOR_WIDE_LANES (i, tile.count)
        store_u64(tile.values[0] + 8 * i, MASK64(load_unit64(tile.words, i) < p) & 1);
}

// NumPy's low + range * [0, 1), from the top 53 bits of two words.
SR_STAGE void numpy_float64(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    f64v range = splat_bits64(draw->gain), low = splat_bits64(draw->shift);
    bool is_unit = draw->gain == 0x3ff0000000000000 && draw->shift == 0;
    SR_UNROLL(4)
    FOR_WIDE_LANES (i, n) {
        f64v unit = u53_to_double(load_u64(words + 2 * i) >> 11) * 0x1p-53;
        store_f64(out + 8 * i, is_unit ? unit : unit * range + low);
    }
}

SR_INLINE void transform_tile64(const sr_tile *tile) {
    switch (tile->draw->transform) {
    case SR_NORMAL64:
        normal64(*tile);
        break;
    case SR_UNIFORM64:
        uniform64(*tile);
        break;
    case SR_EXPONENTIAL64:
        exponential64(*tile);
        break;
    case SR_BELOW64:
        below64(*tile);
        break;
    default:
        numpy_float64(tile->draw, tile->words[0], tile->count, tile->values[0]);
    }
}
