// The race kernel. An exponential is at least 1 - u, so its word alone rules out nearly every
// category once a good ratio is known; only the rest need a logarithm.
#include "race.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels.h"
#include "store.h"
#include "transforms.h"
#include "words.h"

// The best runners so far. Once it is full it is a heap, with the worst at the root.
typedef struct {
    sr_runner *runners;
    size_t count, room;
} podium;

// Of equal ratios, the first category wins.
SR_INLINE bool beats(sr_runner a, sr_runner b) {
    return (a.rank > b.rank) | ((a.rank == b.rank) & (a.category < b.category));
}

// Down to a leaf and back up, which mispredicts far fewer branches than stopping on the way.
static void sift_down(sr_runner *heap, size_t count, size_t top, sr_runner runner) {
    size_t hole = top;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        if (child + 1 < count)
            child += beats(heap[child], heap[child + 1]);
        heap[hole] = heap[child];
    }
    for (; hole > top && beats(heap[(hole - 1) / 2], runner); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = runner;
}

SR_INLINE void offer(podium *best, sr_runner runner) {
    if (best->count < best->room) {
        best->runners[best->count++] = runner;
        for (size_t i = best->count == best->room ? best->room / 2 : 0; i-- > 0;)
            sift_down(best->runners, best->room, i, best->runners[i]);
    } else if (beats(runner, best->runners[0])) {
        sift_down(best->runners, best->room, 0, runner);
    }
}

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
    if (best->count < best->room || best->runners[0].rank < rank_of(0x1p-1000))
        return INFINITY;
    uint64_t bits = min_u64(best->runners[0].rank, rank_of(0x1p1000)) - RANK_BIAS;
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

// Runs n categories whose noise is one lane of consecutive subsequences.
static void run_tile(const sr_race *job, uint64_t row, uint32_t start, size_t n, sr_place place,
                     const float *reach, podium *best) {
    const sr_draw *noise = &job->noise;
    // Masked and far less likely categories are common, and need no words at all.
    float smallest_noise = noise->dtype == SR_FLOAT64 ? 0 : 0x1p-25f;
    int hopeful = 0;
    for (size_t i = 0; i < n; i++)
        hopeful |= reach[i] > smallest_noise;
    if (!hopeful)
        return;

    SR_ALIGNED word_tile words, picked, values, elements;
    uint32_t word_count = group_of(noise->transform).words, plane = place.lane * word_count;
    words_across(job->seed, place.counter, 1, n, order_for(((1u << word_count) - 1) << plane),
                 &words, NULL);
    const uint32_t *top_words = words.planes[plane + word_count - 1];
    hopeful = 0;
    for (size_t i = 0; i < n; i++)
        hopeful |= reach[i] > least_noise(top_words[i]);
    if (!hopeful)
        return;

    uint32_t *categories = picked.planes[2];
    size_t count = 0;
    for (size_t i = 0; i < n; i++) {
        picked.planes[0][count] = words.planes[plane][i];
        picked.planes[1][count] = top_words[i];
        categories[count] = start + (uint32_t)i;
        count += reach[i] > least_noise(top_words[i]);
    }
    sr_tile tile = {noise, &sr_host_roms,    count, {picked.planes[0], picked.planes[1]},
                    NULL,  {(char *)&values}};
    transform_tile(&tile);
    store_values(noise, values.stream, count, (char *)&elements);
    sr_table noises = {(const char *)&elements, 0, (int64_t)dtype_size(noise->dtype), noise->dtype};
    for (size_t i = 0; i < count; i++) {
        double weight = cell_at(&job->weights, row, categories[i]);
        offer(best, (sr_runner){rank_runner(noise->dtype, weight, cell_at(&noises, 0, i)),
                                categories[i]});
    }
}

static bool run_heat(const sr_race *job, uint64_t row, uint32_t first, uint32_t end, podium *best) {
    sr_piece piece = {0};
    for (uint32_t start = first; start < end;) {
        uint64_t element = row * job->classes + start;
        if (element - piece.start >= piece.count)
            piece = piece_at(&job->noise, element);
        sr_place place = place_of(&job->noise, &piece, element);
        // The first tiles are short, to set a bar early.
        size_t n = min_u64(min_u64(TILE, end - start), max_u64(start - first, 16));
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

static bool announce(const sr_race *job, uint64_t row, podium *best) {
    if (best->count < best->room)
        return report_fault(job->fault, row, SR_TOO_FEW_POSSIBLE, best->count);
    for (size_t left = best->room; left-- > 0;) {
        job->out[row * job->samples + left] = (int64_t)best->runners[0].category;
        sift_down(best->runners, left, 0, best->runners[left]);
    }
    return true;
}

static bool run_row(const sr_race *job, uint64_t row, uint64_t slice, podium best) {
    sr_runner *finalists = job->finalists ? job->finalists + row * job->heats * job->samples : NULL;
    if (job->is_final) {
        for (size_t i = 0; i < job->heats * job->samples; i++)
            if (finalists[i].rank)
                offer(&best, finalists[i]);
        return announce(job, row, &best);
    }
    if (finalists)
        best.runners = finalists + slice * job->samples;
    uint64_t slices = job->split.slices;
    return run_heat(job, row, job->classes * slice / slices, job->classes * (slice + 1) / slices,
                    &best) &&
           (finalists || announce(job, row, &best));
}

SR_KERNEL(race) {
    const sr_race *request = job;
    podium empty = {malloc(sizeof(sr_runner) * request->samples), 0, request->samples};
    bool sound = empty.runners || report_fault(request->fault, 0, SR_NO_MEMORY, 0);
    FOR_ROWS_OF_TASK (row, request->split, task)
        sound = sound && run_row(request, row, task % request->split.slices, empty);
    free(empty.runners);
}
