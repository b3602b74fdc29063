// The BitGenerator's buffer of words. It is refilled often and a tile at a time, so it has a kernel
// of its own, with nothing to describe, plan or copy.
#pragma once

#include "draw.h"

#define SR_BUFFER_WORDS 1024
#define SR_BUFFER_ROOM 1536 // what computing them may write, on any instruction set

typedef struct {
    uint64_t seed;
    sr_counter first;
    uint32_t *words;
} sr_buffer;
