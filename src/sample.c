// The sampling kernel. A few samples of a long row take the plain search and check what it reads.
// Otherwise the row is checked whole, and searched for many samples at once without branches.
#include "sample.h"

#include <math.h>
#include <stdlib.h>

#include "kernels.h"
#include "words.h"

#define GUIDE_SIZE 4096
#define END_TOLERANCE 0.02

// How far below an earlier sum a CDF may lie: a few roundings of a sum near 1.
static float fall_tolerance(sr_dtype dtype) {
    return dtype == SR_BFLOAT16 ? 0x1p-7f : dtype == SR_FLOAT16 ? 0x1p-10f : 0x1p-18f;
}

// The greatest float that is not above `value`. It is below a float u just when `value` is.
SR_INLINE float rounded_down(double value) {
    float nearest = (float)value;
    int32_t bits;
    memcpy(&bits, &nearest, 4);
    bits -= (nearest > value) * (bits < 0 ? -1 : 1);
    memcpy(&nearest, &bits, 4);
    return nearest;
}

// Checks one sum against `peak`, the greatest of those before it, and raises that.
SR_INLINE bool check_sum(const sr_sample *job, uint64_t row, uint32_t category, double *peak) {
    double sum = cell_at(&job->cdf, row, category);
    if (!isfinite(sum))
        return report_fault(job->fault, row, SR_CDF_NOT_A_NUMBER, category);
    if (sum < *peak - fall_tolerance(job->cdf.dtype))
        return report_fault(job->fault, row, SR_CDF_FALLS, category);
    *peak = sum > *peak ? sum : *peak;
    return true;
}

static bool check_end(const sr_sample *job, uint64_t row) {
    // Both 0.98 and 1.02 pass, however the dtype rounds them.
    double slack = END_TOLERANCE + fall_tolerance(job->cdf.dtype) / 2;
    return fabs(cell_at(&job->cdf, row, job->classes - 1) - 1) <= slack ||
           report_fault(job->fault, row, SR_CDF_END, job->classes - 1);
}

static bool check_weight(const sr_sample *job, const sr_table *table, uint64_t row,
                         uint32_t category) {
    double weight = cell_at(table, row, category);
    return (weight >= 0 && weight < INFINITY) ||
           report_fault(job->fault, row, SR_BAD_WEIGHT, category);
}

// Checks the ends, and the sums that a search which ended at `found` read on its way.
static bool check_path(const sr_sample *job, uint64_t row, uint32_t found) {
    uint32_t above[32], count = 0;
    double peak = 0;
    bool sound = check_sum(job, row, 0, &peak);
    for (uint32_t start = 0, end = job->classes; sound && start < end;) {
        uint32_t middle = (start + end) / 2;
        if (middle < found) {
            sound = check_sum(job, row, middle, &peak);
            start = middle + 1;
        } else {
            end = above[count++] = middle;
        }
    }
    while (sound && count)
        sound = check_sum(job, row, above[--count], &peak);
    return sound && check_sum(job, row, job->classes - 1, &peak) && check_end(job, row);
}

// Checks a row of weights, and finds the greatest.
static bool check_weights(const sr_sample *job, const sr_table *table, uint64_t row,
                          double *greatest) {
    // Without a sign, a float's bits order as integers, which vectorise where floats may not.
    int64_t top = 0, negative = 0;
    for (uint32_t start = 0; start < job->classes; start += TILE) {
        double buffer[TILE];
        size_t n = min_u64(TILE, job->classes - start);
        const double *weights = doubles_at(table, row, start, n, buffer);
        for (size_t i = 0; i < n; i++) {
            int64_t bits;
            memcpy(&bits, weights + i, 8);
            negative |= weights[i] < 0 ? -1 : 0;
            bits &= INT64_MAX;
            top = bits > top ? bits : top;
        }
    }
    memcpy(greatest, &top, 8);
    for (uint32_t i = 0; negative || !isfinite(*greatest); i++)
        if (i == job->classes || !check_weight(job, table, row, i))
            return false;
    return top != 0 || report_fault(job->fault, row, SR_TOO_FEW_POSSIBLE, 0);
}

// A row made ready: sums that never fall, and the range of categories that may be returned.
typedef struct {
    const float *sums; // NULL if the row needs the plain search
    uint32_t first, last;
} ready_row;

// Eight running sums, so that the order of adding is the same on every instruction set.
static double total_weight(const sr_sample *job, uint64_t row, double scale) {
    double sums[8] = {0}, buffer[TILE], total = 0;
    for (uint32_t start = 0; start < job->classes; start += TILE) {
        size_t n = min_u64(TILE, job->classes - start), i = 0;
        const double *weights = doubles_at(&job->cdf, row, start, n, buffer);
        for (; i + 8 <= n; i += 8)
            for (int j = 0; j < 8; j++)
                sums[j] += weights[i + j] * scale;
        for (; i < n; i++)
            total += weights[i] * scale;
    }
    for (int j = 0; j < 8; j++)
        total += sums[j];
    return total;
}

static bool sum_weights(const sr_sample *job, uint64_t row, float *sums, ready_row *ready) {
    double greatest, sum = 0, buffer[TILE], partial[TILE];
    if (!check_weights(job, &job->cdf, row, &greatest))
        return false;
    double scale = greatest > 0x1p900 ? 0x1p-64 : 1; // so that the total cannot overflow
    double total = total_weight(job, row, scale);
    for (uint32_t start = 0; start < job->classes; start += TILE) {
        size_t n = min_u64(TILE, job->classes - start);
        const double *weights = doubles_at(&job->cdf, row, start, n, buffer);
        for (size_t i = 0; i < n; i++)
            partial[i] = sum += weights[i] * scale;
        if (job->cdf.dtype == SR_FLOAT64)
            for (size_t i = 0; i < n; i++)
                sums[start + i] = rounded_down(partial[i] / total);
        else
            for (size_t i = 0; i < n; i++)
                sums[start + i] = (float)(partial[i] / total);
    }
    // The last sum can fall just short of 1.
    while (ready->last && cell_at(&job->cdf, row, ready->last) == 0)
        ready->last--;
    return true;
}

static const float *load_sums(const sr_sample *job, uint64_t row, float *buffer) {
    if (job->cdf.dtype != SR_FLOAT64)
        return floats_at(&job->cdf, row, 0, job->classes, buffer);
    for (uint32_t start = 0; start < job->classes; start += TILE) {
        double wide[TILE];
        size_t n = min_u64(TILE, job->classes - start);
        const double *sums = doubles_at(&job->cdf, row, start, n, wide);
        for (size_t i = 0; i < n; i++)
            buffer[start + i] = rounded_down(sums[i]);
    }
    return buffer;
}

// Gives each impossible category's share of the sums to the possible one below it.
static void merge_impossible(const sr_sample *job, uint64_t row, const float *sums, float *merged) {
    float sum = sums[job->classes - 1];
    for (uint32_t end = job->classes; end > 0;) {
        double buffer[TILE];
        size_t n = min_u64(TILE, end);
        const double *probs = doubles_at(&job->probs, row, end - n, n, buffer);
        while (n--) {
            merged[--end] = sum;
            sum = probs[n] != 0 && end ? sums[end - 1] : sum;
        }
    }
}

// `buffer` has room for a row.
static bool prepare_row(const sr_sample *job, uint64_t row, float *buffer, ready_row *ready) {
    uint32_t classes = job->classes;
    *ready = (ready_row){buffer, 0, classes - 1};
    if (job->from_weights)
        return sum_weights(job, row, buffer, ready);

    const float *sums = load_sums(job, row, buffer);
    int falls = !(sums[0] >= 0) || !(sums[classes - 1] < INFINITY);
    for (uint32_t i = 1; i < classes; i++)
        falls |= !(sums[i] >= sums[i - 1]);
    double peak = 0, greatest;
    for (uint32_t i = 0; falls && i < classes; i++)
        if (!check_sum(job, row, i, &peak))
            return false;
    if (!check_end(job, row) ||
        (job->probs.data && !check_weights(job, &job->probs, row, &greatest)))
        return false;

    ready->first = nearest_possible(job, row, 0);
    ready->last = nearest_possible(job, row, classes - 1);
    if (falls)
        ready->sums = NULL;
    else if (job->probs.data)
        merge_impossible(job, row, sums, buffer);
    else
        ready->sums = sums;
    return true;
}

// Moves each of n positions on by the number of sums below its unit, among the `width` from there.
SR_STAGE void search(const float *__restrict sums, uint32_t width, const float *__restrict units,
                     size_t n, uint32_t *__restrict positions) {
    while (width > 0) {
        uint32_t half = (width + 1) / 2;
        width -= half;
        SR_UNROLL(4)
        for (size_t i = 0; i < n; i++)
            positions[i] += sums[positions[i] + half - 1] < units[i] ? half : 0;
    }
}

// For each of GUIDE_SIZE equal parts of [0, 1], where a search starts. Returns how wide it must be.
static uint32_t make_guide(const float *sums, uint32_t classes, uint32_t *guide) {
    for (uint32_t start = 0; start <= GUIDE_SIZE; start += TILE) {
        float units[TILE];
        size_t n = min_u64(TILE, GUIDE_SIZE + 1 - start);
        for (size_t i = 0; i < n; i++) {
            units[i] = (float)(int32_t)(start + i) / GUIDE_SIZE;
            guide[start + i] = 0;
        }
        search(sums, classes, units, n, guide + start);
    }
    uint32_t width = 0;
    for (uint32_t i = 0; i < GUIDE_SIZE; i++)
        width = (uint32_t)max_u64(width, min_u64(guide[i + 1] - guide[i], classes));
    for (uint32_t i = 0; i <= GUIDE_SIZE; i++)
        guide[i] = (uint32_t)min_u64(guide[i], classes - width);
    return width;
}

// *last is the last possible category, or `classes` until it is needed: finding it may take a row.
static bool sample_plainly(const sr_sample *job, uint64_t row, bool is_checked, float unit,
                           uint32_t *last, uint32_t *category) {
    uint32_t found = bisect(job, row, unit);
    if (!is_checked && !check_path(job, row, found))
        return false;
    *category = found >= *last ? *last : nearest_possible(job, row, found);
    if (*category == job->classes)
        return report_fault(job->fault, row, SR_TOO_FEW_POSSIBLE, 0);
    if (found == job->classes - 1)
        *last = *category;
    return !job->probs.data || check_weight(job, &job->probs, row, *category);
}

// `ready` is NULL for a row that has not been checked.
static bool sample_row(const sr_sample *job, uint64_t row, const ready_row *ready, uint64_t start,
                       uint64_t end) {
    SR_ALIGNED word_tile words;
    SR_ALIGNED float units[TILE];
    SR_ALIGNED uint32_t found[TILE], guide[GUIDE_SIZE + 1];
    const float *sums = ready ? ready->sums : NULL;
    uint32_t last = ready ? ready->last : job->classes;
    bool guided = sums && end - start >= 4 * GUIDE_SIZE;
    uint32_t width = guided ? make_guide(sums, job->classes, guide) : job->classes;
    for (; start < end; start += TILE) {
        size_t n = min_u64(TILE, end - start);
        words_across(job->seed, sample_counter(job, row, start), 1, n, FIRST_PLANE, &words, NULL);
        FOR_LANES (i, n)
            store_f32(units + i, sample_unit(job, load_u32(words.planes[0] + i)));
        if (sums) {
            for (size_t i = 0; i < n; i++)
                found[i] = guided ? guide[(int32_t)(units[i] * GUIDE_SIZE)] : 0;
            search(sums, width, units, n, found);
            uint32_t first = ready->first, top = last;
            for (size_t i = 0; i < n; i++)
                found[i] = found[i] < first ? first : found[i] > top ? top : found[i];
        }
        for (size_t i = 0; !sums && i < n; i++)
            if (!sample_plainly(job, row, ready != NULL, units[i], &last, found + i))
                return false;
        int64_t *out = job->out ? job->out + row * job->samples + start : NULL;
        for (size_t i = 0; out && i < n; i++)
            out[i] = found[i];
    }
    return true;
}

SR_KERNEL(sample) {
    const sr_sample *request = job;
    uint64_t share = divide_up(request->samples, request->split.slices);
    uint64_t start = task % request->split.slices * share;
    uint64_t end = min_u64(start + share, request->samples);
    bool few = has_few_samples(request);
    float *buffer = few ? NULL : malloc(sizeof(float) * request->classes);
    bool sound = few || buffer || report_fault(request->fault, 0, SR_NO_MEMORY, 0);
    FOR_ROWS_OF_TASK (row, request->split, task) {
        ready_row ready;
        if (few)
            sound = sound && sample_row(request, row, NULL, start, end);
        else
            sound = sound && prepare_row(request, row, buffer, &ready) &&
                    (!request->out || sample_row(request, row, &ready, start, end));
    }
    free(buffer);
}
