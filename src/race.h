// Sampling without replacement: the categories with the greatest weight / exponential win.
#pragma once

#include "categories.h"
#include "table.h"

typedef struct {
    sr_table weights;
    sr_draw noise; // exponentials of the weights' dtype and shape, which are never stored
    uint64_t seed;
    uint32_t classes, samples;
    sr_row_split split; // a slice is a share of the categories
    // With several slices, each leaves its best `samples` here, and then the job runs again with
    // `is_final` set and one slice, to choose among them.
    uint64_t *finalists;
    uint64_t heats;
    bool is_final;
    int64_t *out;
    uint64_t *fault;
} sr_race;
