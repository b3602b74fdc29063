// From a distribution and its parameters to a transform and a layout, as PyTorch chooses them.
#include <math.h>

#include "fill.h"
#include "float_mode.h"
#include "layout.h"
#include "math/float32.h"
#include "store.h"

static float round_to(sr_dtype dtype, float value) {
    return dtype == SR_FLOAT32 ? value : round_to_narrow(dtype, value);
}

// Returns whether all three are finite.
static bool set_reals(sr_draw *draw, double scale, double shift, double bound) {
    if (draw->dtype == SR_FLOAT64) {
        draw->gain = double_bits(1);
        draw->scale = double_bits(scale);
        draw->shift = double_bits(shift);
        draw->bound = double_bits(bound);
        return isfinite(scale) && isfinite(shift) && isfinite(bound);
    }
    draw->scale = float_bits((float)scale);
    draw->shift = float_bits((float)shift);
    draw->bound = float_bits((float)bound);
    return isfinite((float)scale) && isfinite((float)shift) && isfinite((float)bound);
}

// The bounds and their difference are all rounded to the dtype.
static bool set_uniform(sr_draw *draw, double low, double high) {
    if (draw->dtype == SR_FLOAT64)
        return set_reals(draw, high - low, low, high);
    float from = round_to(draw->dtype, (float)low), to = round_to(draw->dtype, (float)high);
    return isfinite(from) && isfinite(to) &&
           set_reals(draw, round_to(draw->dtype, to - from), from, to);
}

// How many words have unit32(word) < p. Rounding keeps the answer within 2^9 of p * 2^32.
static uint64_t words_below(double p) {
    uint64_t guess = (uint64_t)(p * 0x1p32);
    uint64_t low = guess - min_u64(guess, 512), high = min_u64(guess + 512, 1ull << 32);
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (unit32((uint32_t)middle) < p)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// A thread loads up to 16 bytes at once: the widest vector that divides the tensor.
static void set_dropout(sr_draw *draw, double p) {
    draw->transform = SR_BELOW32;
    draw->bound = words_below(draw->dtype == SR_FLOAT64 ? 1 - p : (float)(1 - p));
    draw->width = 16 / dtype_size(draw->dtype);
    while (draw->count % draw->width)
        draw->width /= 2;
    draw->layout = draw->width > 1 ? SR_PACKED : SR_GRID;
    draw->in_pieces = false;
    draw->dtype = SR_INT8;
}

// NumPy rounds the product before it adds.
static void set_numpy_reals(sr_draw *draw, double gain, double shift) {
    draw->layout = SR_SEQUENTIAL;
    draw->in_pieces = false;
    set_reals(draw, 1, shift, 0);
    draw->gain = double_bits(gain);
}

SR_STAGE bool describe(sr_draw *draw, sr_distribution distribution, double first, double second) {
    bool wide = draw->dtype == SR_FLOAT64;
    draw->layout = SR_GRID;
    draw->in_pieces = true;
    switch (distribution) {
    case SR_NORMAL:
        draw->transform = wide ? SR_NORMAL64 : SR_NORMAL32;
        return set_reals(draw, second, first, 0);
    case SR_UNIFORM:
        draw->transform = wide ? SR_UNIFORM64 : SR_UNIFORM32;
        return set_uniform(draw, first, second);
    case SR_EXPONENTIAL:
        draw->transform = wide ? SR_EXPONENTIAL64 : SR_EXPONENTIAL32;
        return set_reals(draw, wide ? 1 / first : 1 / (float)first, 0, 0);
    case SR_BERNOULLI:
        draw->transform = wide ? SR_BELOW64 : SR_BELOW32;
        draw->bound = wide ? double_bits(first) : words_below((float)first);
        break;
    case SR_BERNOULLI_EACH: // PyTorch launches a thread for every four elements
        draw->transform = SR_CHANCE;
        draw->layout = SR_PACKED;
        draw->in_pieces = false;
        draw->width = 4;
        draw->gpu_threads = 1ull << 61;
        break;
    case SR_DROPOUT:
        set_dropout(draw, first);
        break;
    case SR_RANDINT:
        draw->transform = draw->span - 1 < (1 << 28) - 1 ? SR_MODULO32 : SR_MODULO64;
        draw->span_inverse = draw->span ? UINT64_MAX / draw->span : 0;
        break;
    case SR_NUMPY_NORMAL:
        draw->transform = wide ? SR_NORMAL64 : SR_NORMAL32;
        set_numpy_reals(draw, second, first);
        break;
    case SR_NUMPY_UNIFORM:
        draw->transform = wide ? SR_NUMPY_FLOAT64 : SR_NUMPY_FLOAT32;
        set_numpy_reals(draw, second, first);
        break;
    case SR_WORDS:
        draw->transform = SR_WORD;
        set_numpy_reals(draw, 1, 0);
        break;
    }
    return true;
}

bool sr_describe(sr_draw *draw, sr_distribution distribution, double first, double second) {
    sr_float_mode callers = sr_enter_default_float_mode();
    bool finite = describe(draw, distribution, first, second);
    sr_restore_float_mode(callers);
    return finite;
}

uint64_t sr_offset_step(const sr_draw *draw) {
    if (draw->transform == SR_CHANCE)
        return draw->count ? 12 : 0;
    uint64_t blocks = launch_blocks(draw, draw->count);
    if (!is_one_piece(draw, draw->count))
        blocks += blocks_of_pieces(draw, draw->count);
    return 4 * blocks;
}
