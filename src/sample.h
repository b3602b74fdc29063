// Sampling with replacement, by inverting a CDF: the job, and the plain way to take one sample.
#pragma once

#include "categories.h"
#include "layout.h"
#include "math/float32.h"
#include "store.h"
#include "table.h"

typedef struct {
    sr_table cdf;   // or, if from_weights, weights to be summed into one
    sr_table probs; // which categories are possible; its data may be NULL
    bool from_weights;
    uint32_t classes;
    uint64_t samples; // in each row
    uint64_t seed, block;
    sr_row_split split; // a slice is a share of the samples
    int64_t *out;       // NULL to check the rows and take no samples
    uint64_t *fault;
} sr_sample;

// Whether only what the searches read is checked, rather than whole rows.
SR_INLINE bool has_few_samples(const sr_sample *job) {
    return !job->from_weights && job->classes > 1024 && job->samples < job->classes / 512;
}

// The GPU's grid has 65535 rows of thread blocks, and 128 threads in each block.
#define SAMPLE_GRID_ROWS 65535

// A sample's u comes from word 0 of this block.
SR_INLINE sr_counter sample_counter(const sr_sample *job, uint64_t row, uint64_t sample) {
    sr_counter counter = {job->block + row / SAMPLE_GRID_ROWS,
                          row % SAMPLE_GRID_ROWS * divide_up(job->samples, 128) * 128 + sample};
    return counter;
}

// In (0, 1], then rounded to the CDF's dtype, which can make it 0.
SR_INLINE f32v sample_unit(const sr_sample *job, u32v word) {
    f32v unit = unit32(word);
    if (job->from_weights || dtype_size(job->cdf.dtype) != 2)
        return unit;
    return round_to_narrow(job->cdf.dtype, unit);
}

// The GPU's search: the first category whose sum reaches u, if the sums never fall.
SR_INLINE uint32_t bisect(const sr_sample *job, uint64_t row, float unit) {
    uint32_t start = 0, end = job->classes;
    while (start < end) {
        uint32_t middle = (start + end) / 2;
        if (cell_at(&job->cdf, row, middle) < unit)
            start = middle + 1;
        else
            end = middle;
    }
    return start < job->classes ? start : job->classes - 1;
}

SR_INLINE bool is_possible(const sr_sample *job, uint64_t row, uint32_t category) {
    if (job->probs.data)
        return !cells_equal(cell_at(&job->probs, row, category), 0);
    return !cells_equal(cell_at(&job->cdf, row, category),
                        category ? cell_at(&job->cdf, row, category - 1) : 0);
}

// The nearest possible category at or below this one; failing that, above; failing that, `classes`.
SR_INLINE uint32_t nearest_possible(const sr_sample *job, uint64_t row, uint32_t category) {
    for (uint32_t below = category + 1; below-- > 0;)
        if (is_possible(job, row, below))
            return below;
    do
        category++;
    while (category < job->classes && !is_possible(job, row, category));
    return category;
}
