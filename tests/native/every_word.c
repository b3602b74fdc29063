// Checksums of the float32 logarithm, both normals and the exponential of all 2^32 words, on one
// instruction set: a line for each run of 2^24. Every set must print the same.
#include <inttypes.h>
#include <stdio.h>

#include "transforms.h"

int main(void) {
    static SR_ALIGNED uint32_t words[TILE];
    static SR_ALIGNED float results[4][TILE];
    sr_draw draw = {.scale = 0x3f800000};
    sr_arrange_roms();
    for (uint64_t run = 0; run < 256; run++) {
        uint64_t sums[4] = {0};
        for (uint64_t start = run << 24; start < (run + 1) << 24; start += TILE) {
            for (size_t i = 0; i < TILE; i++)
                words[i] = (uint32_t)(start + i);
            polar32_stage(words, words, TILE, results[0], results[1]);
            normal32(&(sr_tile){&draw,
                                &sr_host_roms,
                                TILE,
                                {words, words},
                                NULL,
                                {(char *)results[1], (char *)results[2]}});
            exponential32(
                &(sr_tile){&draw, &sr_host_roms, TILE, {words}, NULL, {(char *)results[3]}});
            for (int kind = 0; kind < 4; kind++) {
                for (size_t i = 0; i < TILE; i++) {
                    uint32_t bits;
                    memcpy(&bits, results[kind] + i, 4);
                    sums[kind] += bits * (2 * (start + i) + 1);
                }
            }
        }
        printf("%016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016" PRIx64 "\n", sums[0], sums[1],
               sums[2], sums[3]);
        fflush(stdout);
    }
}
