// Runs a job on a device, chunk by chunk, and recomputes parts of each chunk on the CPU.
#pragma once

#include "session.h"

void offload_fill(const sr_npu_device *device, const sr_fill *job, sr_npu_batch batch,
                  void (*on_cpu)(sr_fill *), sr_npu_report *report);
void deliver_fill(const sr_npu_device *device, const sr_fill *job, const void *values,
                  sr_npu_report *report);
void offload_sample(const sr_npu_device *device, const sr_sample *job, sr_npu_batch batch,
                    sr_npu_report *report);

// Positions of a job's output.
typedef struct {
    uint64_t begin, end;
} interval;

#define CHECKED_WINDOWS 6
#define WINDOW_LENGTH 16

// The first two windows are the chunk's ends. The rest move with the seed and the offset, so that
// a program's draws come to cover all of the device's threads.
SR_INLINE interval checked_window(interval chunk, int number, uint64_t length, uint64_t salt) {
    length = min_u64(length, chunk.end - chunk.begin);
    uint64_t room = chunk.end - chunk.begin - length;
    uint64_t hash = ((salt + chunk.begin) * CHECKED_WINDOWS + number) * 0x9e3779b97f4a7c15;
    uint64_t begin = chunk.begin + (number < 2 ? number * room : (hash >> 32) % (room + 1));
    return (interval){begin, begin + length};
}

SR_INLINE void compare_with_cpu(session *self, const void *found, const void *expected,
                                size_t bytes, uint64_t position) {
    if (is_sound(self) && memcmp(found, expected, bytes) != 0)
        fail(self, SR_NPU_DIFFERS, "its values from position %llu differ from the CPU's",
             (unsigned long long)position);
}
