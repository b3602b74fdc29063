// NumPy's bounded integers (Lemire, 2019) on the sequential stream. The stream is cut into
// candidates; each gives a value or is rejected, whatever came before it.
#pragma once

#include "draw.h"

typedef struct {
    sr_draw draw; // its dtype, origin, skip, low and span
    uint64_t seed;
    uint32_t bits; // in a candidate: 1, 8, 16, 32 or 64

    // Task i tries `share` candidates from first + i * share, none at or past `end`. It puts their
    // values side by side from element i * share of `out`, and their number in accepted[i].
    uint64_t first, end, share;
    char *out;
    uint64_t *accepted;
} sr_integers;
