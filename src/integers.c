#include "integers.h"

#include "kernels.h"
#include "store.h"
#include "words.h"

#define CANDIDATES (4 * TILE)

// Moves each narrow candidate to the top of a word, where it is treated like a 32-bit one.
SR_INLINE void widen(const uint8_t *__restrict bytes, uint32_t bits, size_t skipped, size_t n,
                     uint32_t *__restrict words) {
    if (bits == 16) {
        for (size_t i = 0; i < n; i++)
            words[i] = (uint32_t)load_u16((const char *)bytes + 2 * (skipped + i)) << 16;
    } else if (bits == 8) {
        for (size_t i = 0; i < n; i++)
            words[i] = (uint32_t)bytes[skipped + i] << 24;
    } else {
        // A bit is never rejected, so tasks start on whole words.
        for (size_t word = 0; 32 * word < n; word++) {
            uint32_t source;
            memcpy(&source, bytes + 4 * word, 4);
            FOR_LANES (bit, 32)
                store_u32(words + 32 * word + bit, splat_u32(source)
                                                       << (31 - (uint32_t)bit - lane_numbers()));
        }
    }
}

// Returns how many of the n candidates are accepted.
SR_STAGE size_t bound32(const uint32_t *candidates, size_t n, uint32_t span, uint32_t threshold,
                        uint32_t *values) {
    u32v rejected = splat_u32(0);
    FOR_LANES (i, n) {
        u32v value, leftover;
        multiply_wide(load_u32(candidates + i), splat_u32(span), &value, &leftover);
        store_u32(values + i, twist(value));
        rejected |= MASK32(leftover < threshold);
    }
    uint32_t lanes[LANES], any = 0;
    store_u32(lanes, rejected);
    for (int i = 0; i < LANES; i++)
        any |= lanes[i];
    if (!any)
        return n;
    size_t accepted = 0;
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++) {
        values[accepted] = values[i];
        accepted += candidates[i] * span >= threshold;
    }
    return accepted;
}

// Writes to the output itself: there is room, as no more are accepted than tried.
SR_STAGE size_t bound64(const uint32_t *candidates, size_t n, uint64_t span, uint64_t threshold,
                        uint64_t low, char *out) {
    size_t accepted = 0;
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++) {
        unsigned __int128 product = (unsigned __int128)join_words(candidates, i) * span;
        uint64_t value = low + (uint64_t)(product >> 64);
        memcpy(out + 8 * accepted, &value, 8);
        accepted += (uint64_t)product >= threshold;
    }
    return accepted;
}

SR_KERNEL(integers) {
    const sr_integers *request = job;
    const sr_draw *draw = &request->draw;
    SR_ALIGNED word_tile words, widened, values;
    uint32_t bits = request->bits;
    uint64_t span = draw->span, whole_range = bits < 64 ? 1ull << bits : 0;
    uint64_t threshold = span == whole_range ? 0 : (whole_range - span) % span;
    size_t size = dtype_size(draw->dtype);
    char *start = request->out + task * request->share * size, *out = start;

    uint64_t next = request->first + task * request->share;
    uint64_t end = min_u64(next + request->share, request->end);
    while (next < end) {
        size_t n = min_u64(end - next, bits == 64 ? CANDIDATES / 2 : CANDIDATES);
        uint64_t first_bit = 32 * draw->skip + next * bits;
        upcoming_writes writes = {{out}, 1, bits < 32 ? 0 : size * 128 / bits, 0};
        words_along(request->seed, advance_blocks(draw->origin, first_bit / 128),
                    divide_up(first_bit % 128 + n * bits, 128), STREAM, &words, &writes);
        uint32_t *candidates = words.stream + first_bit % 128 / 32;
        next += n;

        if (bits == 64 && span != whole_range) {
            out += size * bound64(candidates, n, span, threshold, draw->low, out);
        } else if (bits == 64) {
            store_integers64(draw, candidates, n, out);
            out += size * n;
        } else {
            if (bits < 32) {
                widen((const uint8_t *)candidates, bits, first_bit % 32 / bits, n, widened.stream);
                candidates = widened.stream;
            }
            if (span >> 32 == 0) {
                n = bound32(candidates, n, (uint32_t)span, (uint32_t)threshold << (32 - bits),
                            values.stream);
                candidates = values.stream;
            }
            store_integers32(draw, candidates, n, out);
            out += size * n;
        }
    }
    request->accepted[task] = (uint64_t)(out - start) / size;
}
