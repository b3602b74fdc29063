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

// Box-Muller's radius, times the sine's scale.
SR_STAGE void radius32_stage(const uint32_t *words, size_t n, float *radii) {
    SR_UNROLL(4)
    FOR_LANES (i, n) {
        f32v log = log32(unit32(load_u32(words + i)));
        store_f32(radii + i, sqrt32(log * (-2 * SFU_SINE_SCALE * SFU_SINE_SCALE)));
    }
}

SR_STAGE void radians32_stage(const uint32_t *words, size_t n, float *radians) {
    FOR_LANES (i, n)
        store_f32(radians + i, radians32(load_u32(words + i)));
}

typedef struct {
    uint32_t angles[TILE], phases[TILE], keys[TILE], squares[TILE];
} sine_arguments;

SR_STAGE void phase_stage(const float *radians, uint32_t turn, size_t n, sine_arguments *out) {
    FOR_LANES (i, n) {
        u32v angle = sfu_angle(load_f32(radians + i)) + turn, phase = sfu_phase(angle);
        store_u32(out->angles + i, angle);
        store_u32(out->phases + i, phase);
        store_u32(out->keys + i, rom_key(phase, 17, 64));
        store_u32(out->squares + i, sfu_phase_squares(phase));
    }
}

#define QUARTER_TURN (1u << 23)

SR_INLINE void sine_loop(const sr_rom *__restrict rom, const sine_arguments *in, size_t n,
                         float *sines, float *cosines, bool with_cosines) {
    FOR_LANES (i, n) {
        rom_rows rows[2];
        rom_lookup_mirrored(rom, in->keys + i, rows);
        u32v angle = load_u32(in->angles + i), phase = load_u32(in->phases + i);
        u32v squares = load_u32(in->squares + i);
        store_f32(sines + i, sfu_sine(angle, phase, rows[0], squares & 0xffff));
        if (with_cosines)
            store_f32(cosines + i, sfu_sine(angle + QUARTER_TURN, ~phase, rows[1], squares >> 16));
    }
}

SR_STAGE void sine_stage(const sr_rom *rom, const sine_arguments *in, size_t n, float *sines,
                         float *cosines) {
    if (cosines)
        sine_loop(rom, in, n, sines, cosines, true);
    else
        sine_loop(rom, in, n, sines, cosines, false);
}

SR_STAGE void scale_normal32_stage(const sr_draw *draw, const float *radii, const float *sines,
                                   size_t n, char *out) {
    f32v scale = splat_bits32(draw->scale), shift = splat_bits32(draw->shift);
    FOR_LANES (i, n) {
        f32v normal = load_f32(radii + i) * load_f32(sines + i);
        store_f32(out + 4 * i, scale_and_shift32(normal, scale, shift));
    }
}

SR_INLINE void normal32(const sr_tile *tile) {
    SR_ALIGNED float radii[TILE], sines[TILE], cosines[TILE];
    SR_ALIGNED sine_arguments arguments;
    size_t n = tile->count;
    char *first = tile->values[0], *second = tile->values[1];
    radius32_stage(tile->words[0], n, radii);
    radians32_stage(tile->words[1], n, sines);
    begin_truncation();
    // A cosine alone is the sine a quarter turn on.
    phase_stage(sines, first ? 0 : QUARTER_TURN, n, &arguments);
    sine_stage(&tile->roms->sine, &arguments, n, sines, first && second ? cosines : NULL);
    end_truncation();
    scale_normal32_stage(tile->draw, radii, sines, n, first ? first : second);
    if (first && second)
        scale_normal32_stage(tile->draw, radii, cosines, n, second);
}

// The upper bound folds back to the lower.
SR_STAGE void uniform32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    f32v range = splat_bits32(draw->scale), low = splat_bits32(draw->shift);
    f32v high = splat_bits32(draw->bound);
    FOR_LANES (i, n) {
        f32v value = scale_and_shift32(unit32(load_u32(words + i)), range, low);
        store_f32(out + 4 * i, select_f32(equal_mask32(value, high), low, value));
    }
}

SR_STAGE void log2_argument_stage(const uint32_t *words, size_t n, uint32_t *units,
                                  uint32_t *keys) {
    FOR_LANES (i, n) {
        u32v unit = float_bits(unit32(load_u32(words + i)));
        store_u32(units + i, unit);
        store_u32(keys + i, rom_key(unit, 17, 64));
    }
}

SR_STAGE void log2_stage(const sr_rom *__restrict rom, const uint32_t *units, const uint32_t *keys,
                         size_t n, float *logs) {
    FOR_LANES (i, n)
        store_f32(logs + i, sfu_negated_log2(load_u32(units + i), rom_lookup(rom, 64, keys + i)));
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
    SR_ALIGNED uint32_t units[TILE], keys[TILE];
    SR_ALIGNED float logs[TILE];
    log2_argument_stage(tile->words[0], tile->count, units, keys);
    begin_truncation();
    log2_stage(&tile->roms->log2, units, keys, tile->count, logs);
    end_truncation();
    scale_exponential32_stage(tile->draw, units, logs, tile->count, tile->values[0]);
}

// 1 where a word is below the bound, which sr_describe found from the probability.
SR_STAGE void below32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    u32v last = splat_u32((uint32_t)(draw->bound - 1)), one = splat_u32(draw->bound != 0);
    FOR_LANES (i, n)
        store_u32(out + 4 * i, MASK32(load_u32(words + i) <= last) & one);
}

SR_STAGE void chance(const uint32_t *words, const float *chances, size_t n, char *out) {
    FOR_LANES (i, n)
        store_u32(out + 4 * i, MASK32(unit32(load_u32(words + i)) <= load_f32(chances + i)) & 1);
}

// Multiplying by the inverse gives a quotient that is at most one too small.
SR_STAGE void modulo32(const sr_draw *draw, const uint32_t *words, size_t n, char *out) {
    u32v span = splat_u32((uint32_t)draw->span);
    u32v inverse = splat_u32((uint32_t)(draw->span_inverse >> 32));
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
    if (span == 0) {
        STORE_EACH(uint64_t, (uint64_t)high_words[i] << 32 | low_words[i])
        return;
    }
    for (size_t i = 0; i < n; i++) {
        uint64_t bits = (uint64_t)high_words[i] << 32 | low_words[i];
        uint64_t rest = bits - multiply_high64(bits, inverse) * span;
        rest = min_u64(rest, rest - span);
        memcpy(out + 8 * i, &rest, 8);
    }
}

// NumPy's [0, 1): the top 24 bits.
SR_STAGE void numpy_float32(const uint32_t *words, size_t n, char *out) {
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
        memcpy(out, words, 4 * n);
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
