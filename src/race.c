// The race kernel. An exponential is at least 1 - u, so its word alone rules out nearly every
// category once a good ratio is known; only the rest need a logarithm.
#include "race.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels.h"
#include "podium.h"
#include "store.h"
#include "transforms.h"
#include "words.h"

// A rank is the bits of a float64 whose exponent has been given room on both sides.
#define RANK_BIAS (256ull << 52)

SR_INLINE uint64_t rank_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    return bits + RANK_BIAS;
}

// The ratio in the weights' dtype, as on the GPU; but one that overflows or underflows there
// keeps its true value, so that such ratios do not tie.
SR_INLINE uint64_t rank_runner(sr_dtype dtype, double weight, double noise) {
    double ratio = weight / noise;
    if (dtype == SR_FLOAT64) {
        if (ratio == INFINITY)
            return rank_of(weight * 0x1p-128 / noise) + (128ull << 52);
        return ratio == 0 ? rank_of(weight * 0x1p128 / noise) - (128ull << 52) : rank_of(ratio);
    }
    float rounded[LANES] = {(float)ratio}; // rounding a quotient twice like this is harmless
    if (dtype != SR_FLOAT32)
        store_f32(rounded, round_to_narrow(dtype, splat_f32(rounded[0])));
    return rank_of(rounded[0] == 0 || rounded[0] == INFINITY ? ratio : rounded[0]);
}

// No later category with weight / noise below 1 / this can reach the podium.
static double inverse_bar(const podium *best) {
    if (best->bar < rank_of(0x1p-1000))
        return INFINITY;
    uint64_t bits = min_u64(best->bar, rank_of(0x1p1000)) - RANK_BIAS;
    double bar;
    memcpy(&bar, &bits, 8);
    return 1 / bar;
}

// Less than the exponential of a word, however its logarithm errs and its dtype rounds.
SR_INLINE float least_noise(uint32_t word) {
    float least = (float)(int32_t)(~word >> 8) * (0.98f * 0x1p-24f) - 0x1p-18f;
    return least > 0 ? least : 0;
}

// Sets reach[i] to the greatest noise with which a category could still win: NaN or 0 for a weight
// of zero. Returns whether every weight is finite and not negative.
#define DEFINE_REACH(name, type)                                                                   \
    SR_STAGE bool name(const type *__restrict weights, size_t n, type inverse,                     \
                       float *__restrict reach) {                                                  \
        int bad = 0;                                                                               \
        for (size_t i = 0; i < n; i++) {                                                           \
            bad |= !(weights[i] >= 0) | !(weights[i] < INFINITY);                                  \
            reach[i] = (float)(weights[i] * inverse);                                              \
        }                                                                                          \
        return !bad;                                                                               \
    }
DEFINE_REACH(reach_of_floats, float)
DEFINE_REACH(reach_of_doubles, double)

static bool find_reach(const sr_race *job, uint64_t row, uint32_t start, size_t n, double inverse,
                       float *reach) {
    union {
        float floats[TILE];
        double doubles[TILE];
    } buffer;
    const sr_table *table = &job->weights;
    if (table->dtype == SR_FLOAT64
            ? reach_of_doubles(doubles_at(table, row, start, n, buffer.doubles), n, inverse, reach)
            : reach_of_floats(floats_at(table, row, start, n, buffer.floats), n,
                              inverse < FLT_MIN ? FLT_MIN : (float)inverse, reach))
        return true;
    uint32_t bad = start;
    while (bad + 1 < start + n && cell_at(table, row, bad) >= 0 &&
           cell_at(table, row, bad) < INFINITY)
        bad++;
    return report_fault(job->fault, row, SR_BAD_WEIGHT, bad);
}

// The words of n categories whose noise is one lane of consecutive subsequences, from `place` on.
// Returns the plane of the first word; that of the highest is `*top`.
SR_INLINE const uint32_t *draw_words(const sr_race *job, sr_place place, size_t n, word_tile *words,
                                     const uint32_t **top) {
    uint32_t count = group_of(job->noise.transform).words, plane = place.lane * count;
    words_across(job->seed, place.counter, 1, n, order_for(((1u << count) - 1) << plane), words,
                 NULL);
    *top = words->planes[plane + count - 1];
    return words->planes[plane];
}

static void find_ranks(const sr_race *job, uint64_t row, const uint32_t *categories,
                       const uint32_t *words, const uint32_t *top_words, size_t n,
                       uint64_t *ranks) {
    const sr_draw *noise = &job->noise;
    SR_ALIGNED word_tile values, elements;
    sr_tile tile = {noise, &sr_host_roms, n, {words, top_words}, NULL, {(char *)&values}};
    transform_tile(&tile);
    store_values(noise, values.stream, n, (char *)&elements);
    sr_table noises = {
        .data = (const char *)&elements, .stride = dtype_size(noise->dtype), .dtype = noise->dtype};
    double buffer[TILE];
    const double *divisors = doubles_at(&noises, 0, 0, n, buffer);
    const sr_table weights = job->weights; // a copy, which the stores below cannot change
    for (size_t i = 0; i < n; i++)
        ranks[i] = rank_runner(weights.dtype, cell_at(&weights, row, categories[i]), divisors[i]);
}

static uint64_t whole_rank(const podium *best, uint32_t category) {
    const sr_race *job = best->job;
    uint64_t element = best->row * job->classes + category, rank;
    sr_piece piece = piece_at(&job->noise, element);
    SR_ALIGNED word_tile tile;
    sr_place place = place_of(&job->noise, &piece, element);
    const uint32_t *top, *words = draw_words(job, place, 1, &tile, &top);
    find_ranks(job, best->row, &category, words, top, 1, &rank);
    return rank;
}

// Runs n categories whose noise is one lane of consecutive subsequences.
static void run_tile(const sr_race *job, uint64_t row, uint32_t start, size_t n, sr_place place,
                     const float *reach, podium *best) {
    // Masked and far less likely categories are common, and need no words at all.
    float smallest_noise = job->noise.dtype == SR_FLOAT64 ? 0 : 0x1p-25f;
    int hopeful = 0;
    for (size_t i = 0; i < n; i++)
        hopeful |= reach[i] > smallest_noise;
    if (!hopeful)
        return;

    SR_ALIGNED word_tile tile, picked;
    const uint32_t *top_words, *words = draw_words(job, place, n, &tile, &top_words);
    uint32_t may_win[TILE], *categories = picked.planes[2];
    hopeful = 0;
    for (size_t i = 0; i < n; i++)
        hopeful |= may_win[i] = reach[i] > least_noise(top_words[i]);
    if (!hopeful)
        return;

    size_t count = 0;
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++) {
        categories[count] = start + (uint32_t)i;
        count += may_win[i];
    }
    for (size_t i = 0; i < count; i++) {
        picked.planes[0][i] = words[categories[i] - start];
        picked.planes[1][i] = top_words[categories[i] - start];
    }
    uint64_t ranks[TILE];
    find_ranks(job, row, categories, picked.planes[0], picked.planes[1], count, ranks);
    for (size_t i = 0; i < count; i++)
        offer(best, make_runner(ranks[i], categories[i]));
}

static bool run_heat(const sr_race *job, uint64_t row, uint32_t first, uint32_t end, podium *best) {
    sr_piece piece = {0};
    for (uint32_t start = first; start < end;) {
        uint64_t element = row * job->classes + start;
        if (element - piece.start >= piece.count)
            piece = piece_at(&job->noise, element);
        sr_place place = place_of(&job->noise, &piece, element);
        // The first tiles are short, to set a bar early.
        size_t n = min_u64(min_u64(TILE, end - start), max_u64(start - first, 32));
        n = min_u64(n, piece.threads - place.counter.subsequence);
        n = min_u64(n, piece.start + piece.count - element);
        SR_ALIGNED float reach[TILE];
        if (!find_reach(job, row, start, n, inverse_bar(best), reach))
            return false;
        run_tile(job, row, start, n, place, reach, best);
        start += n;
    }
    return true;
}

static bool announce(const sr_race *job, podium *best) {
    if (best->count < best->room)
        return report_fault(job->fault, best->row, SR_TOO_FEW_POSSIBLE, best->count);
    sort_runners(best, best->best, best->count);
    for (size_t i = 0; i < best->count; i++)
        best->best[i] = category_of(best->best[i]);
    return true;
}

static bool run_row(const sr_race *job, uint64_t row, uint64_t slice, podium best) {
    runner *finalists = job->finalists ? job->finalists + row * job->heats * job->samples : NULL;
    bool is_heat = finalists && !job->is_final;
    uint64_t slices = job->split.slices;
    best.row = row;
    best.best =
        is_heat ? finalists + slice * job->samples : (runner *)job->out + row * job->samples;
    for (size_t i = 0; job->is_final && i < job->heats * job->samples; i++)
        if (finalists[i])
            offer(&best, finalists[i]);
    if (!job->is_final && !run_heat(job, row, job->classes * slice / slices,
                                    job->classes * (slice + 1) / slices, &best))
        return false;
    if (best.waiting)
        settle(&best);
    return is_heat || announce(job, &best);
}

SR_KERNEL(race) {
    const sr_race *request = job;
    // The queue is never larger than a row of weights.
    size_t most_waiting = request->classes * cell_size(&request->weights) / (2 * sizeof(runner));
    podium empty = {.room = request->samples,
                    .patience = max_u64(min_u64(request->samples, most_waiting), 1),
                    .whole_rank = whole_rank,
                    .job = request};
    empty.queue = malloc(2 * sizeof(runner) * empty.patience);
    bool sound = empty.queue || report_fault(request->fault, 0, SR_NO_MEMORY, 0);
    FOR_ROWS_OF_TASK (row, request->split, task)
        sound = sound && run_row(request, row, task % request->split.slices, empty);
    free(empty.queue);
}
