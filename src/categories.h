// What the two ways of sampling categories share: how rows are shared out, and their faults.
#pragma once

#include "common.h"

#define SR_MAX_CATEGORIES (1 << 24)

// Task t takes slice t % slices of each of `rows_per_task` rows.
typedef struct {
    uint64_t rows, rows_per_task, slices;
} sr_row_split;

SR_INLINE uint64_t count_row_tasks(sr_row_split split) {
    return divide_up(split.rows, split.rows_per_task) * split.slices;
}

// About `tasks` tasks; a row is sliced only when there are too few rows, and `most_slices` ways.
SR_INLINE sr_row_split split_rows(uint64_t rows, uint64_t tasks, uint64_t most_slices) {
    sr_row_split split = {rows, divide_up(rows, tasks), 1};
    split.slices = max_u64(min_u64(divide_up(tasks, rows), most_slices), 1);
    return split;
}

#define FOR_ROWS_OF_TASK(row, split, task)                                                         \
    for (uint64_t row = (task) / (split).slices * (split).rows_per_task,                           \
                  row##_end = min_u64(row + (split).rows_per_task, (split).rows);                  \
         row < row##_end; row++)

typedef enum {
    SR_NO_MEMORY,
    SR_CDF_NOT_A_NUMBER,
    SR_CDF_FALLS,
    SR_CDF_END,
    SR_BAD_WEIGHT,
    SR_TOO_FEW_POSSIBLE, // in place of a category, this has how many are possible
} sr_fault;

// A job's fault word starts as SR_NO_FAULT and keeps the least of row << 28 | fault << 25 |
// category.
#define SR_NO_FAULT UINT64_MAX

#ifndef SR_NO_DOUBLE
// Returns false, for the caller to return in turn.
SR_INLINE bool report_fault(uint64_t *word, uint64_t row, sr_fault fault, uint64_t category) {
    uint64_t found = row << 28 | (uint64_t)fault << 25 | category;
    uint64_t known = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (found < known && !__atomic_compare_exchange_n(word, &known, found, true,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return false;
}
#endif
