// The transforms that need float64, which only CPUs run. Included by transforms.h.
#pragma once

#include "math/float64.h"

SR_INLINE f64v load_unit64(const uint32_t *const words[2], size_t i) {
    return unit64(load_widened(words[0] + i), load_widened(words[1] + i));
}

// Rounded up to whole 32-bit vectors, which the next stage reads.
SR_STAGE void log64_argument_stage(const uint32_t *const words[2], size_t n, double *units,
                                   uint32_t *high_words) {
    const uint32_t *const pair[2] = {words[0], words[1]};
    FOR_WIDE_LANES (i, divide_up(n, LANES) * LANES) {
        f64v unit = load_unit64(pair, i);
        store_f64(units + i, unit);
        store_high_words(high_words + i, double_bits(significand64(unit) + 1.0));
    }
}

SR_STAGE void reciprocal_stage(const sr_rom *__restrict rom, const uint32_t *high_words, size_t n,
                               float *guesses) {
    SR_ALIGNED uint32_t keys[TILE];
    FOR_LANES (i, n)
        store_u32(keys + i, rom_key(load_u32(high_words + i), 13, 128));
    FOR_LANES (i, n)
        store_f32(guesses + i,
                  sfu_reciprocal(load_u32(high_words + i), rom_lookup(rom, 128, keys + i)));
}

SR_STAGE void log64_stage(const double *units, const float *guesses, size_t n, double *logs) {
    FOR_WIDE_LANES (i, n) {
        f64v m = significand64(load_f64(units + i));
        store_f64(logs + i, refine_reciprocal64(m, load_floats_widened(guesses + i)));
    }
    SR_UNROLL(4)
    FOR_WIDE_LANES (i, n)
        store_f64(logs + i, log64(load_f64(units + i), load_f64(logs + i)));
}

SR_INLINE void units_and_logs64(const sr_tile *tile, double *units, double *logs) {
    SR_ALIGNED uint32_t high_words[TILE];
    SR_ALIGNED float guesses[TILE];
    log64_argument_stage(tile->words, tile->count, units, high_words);
    reciprocal_stage(&tile->roms->reciprocal, high_words, tile->count, guesses);
    log64_stage(units, guesses, tile->count, logs);
}

SR_STAGE void sincos64_stage(const uint32_t *const words[2], const double *logs, size_t n,
                             double *sines, double *cosines) {
    const uint32_t *const pair[2] = {words[0], words[1]};
    SR_UNROLL(2)
    FOR_WIDE_LANES (i, n) {
        f64v radius = sqrt64(load_f64(logs + i) * -2.0), sine, cosine;
        sincos_turns64(load_unit64(pair, i), &sine, &cosine);
        store_f64(sines + i, radius * sine);
        store_f64(cosines + i, radius * cosine);
    }
}

SR_STAGE void scale64_stage(const sr_draw *draw, const double *values, size_t n, char *out) {
    f64v gain = splat_bits64(draw->gain), scale = splat_bits64(draw->scale);
    f64v shift = splat_bits64(draw->shift);
    FOR_WIDE_LANES (i, n)
        store_f64(out + 8 * i, fma64(load_f64(values + i) * gain, scale, shift));
}

SR_STAGE void normal64(const sr_tile *tile) {
    SR_ALIGNED double logs[TILE], normals[2][TILE];
    units_and_logs64(tile, normals[0], logs);
    sincos64_stage(tile->words + 2, logs, tile->count, normals[0], normals[1]);
    for (int i = 0; i < 2; i++)
        if (tile->values[i])
            scale64_stage(tile->draw, normals[i], tile->count, tile->values[i]);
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
    FOR_WIDE_LANES (i, n) {
        f64v unit = u53_to_double(load_u64(words + 2 * i) >> 11) * 0x1p-53;
        store_f64(out + 8 * i, unit * range + low);
    }
}

SR_INLINE void transform_tile64(const sr_tile *tile) {
    switch (tile->draw->transform) {
    case SR_NORMAL64:
        normal64(tile);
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
