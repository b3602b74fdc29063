// The ROMs of a GPU's special function unit, arranged for lookup. Each row holds a quadratic.
#pragma once

#include "common.h"

// `slopes` has the size of the linear term in its high half and the quadratic term in its low.
typedef struct {
    uint32_t base, slopes;
} sr_rom_row;

#define SR_ROM_ROWS 128

typedef struct {
    // Each row beside its mirror image, since a cosine reads the sine's table from the other end.
    sr_rom_row rows[SR_ROM_ROWS][2];
    // The same by column, for an instruction set that holds a column in registers.
    uint32_t bases[SR_ROM_ROWS], slopes[SR_ROM_ROWS];
} sr_rom;

typedef struct {
    sr_rom sine, log2, reciprocal;
} sr_roms;

// Filled by sr_arrange_roms(), which must run before any kernel.
extern sr_roms sr_host_roms;
void sr_arrange_roms(void);
