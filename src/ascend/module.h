// What the Ascend library offers the Cython layer, which loads it on first use. Nothing here needs
// CANN's headers.
#pragma once

#include "../fill.h"
#include "../sample.h"

typedef enum { SR_NPU_OK, SR_NPU_OUT_OF_MEMORY, SR_NPU_FAILED, SR_NPU_DIFFERS } sr_npu_status;

// The first thing that went wrong. The caller starts it as SR_NPU_OK.
typedef struct {
    sr_npu_status status;
    char message[2048];
} sr_npu_report;

typedef struct {
    uint32_t device_count;
    char chip[64];
} sr_npu_host;

typedef struct {
    int32_t index;
    uint32_t threads; // in the widest launch
    void *context;
} sr_npu_device;

// Positions [begin, end) of a job's output, at most `chunk` at a time. Chunks are below 2^28.
typedef struct {
    uint64_t begin, end, chunk;
    bool out_on_device;
} sr_npu_batch;

// Any thread may call these at any time. Each is complete on return, and holds nothing afterwards.
typedef struct {
    void (*start)(sr_npu_host *host, sr_npu_report *report);
    // Completes a device that has its index.
    void (*open)(sr_npu_device *device, sr_npu_report *report);
    // Fails unless `address` is device memory, then waits for all the work queued on the device.
    void (*await_memory)(const sr_npu_device *device, const void *address, sr_npu_report *report);
    // Parts of each chunk are compared with what `on_cpu` gives.
    void (*fill)(const sr_npu_device *device, const sr_fill *job, sr_npu_batch batch,
                 void (*on_cpu)(sr_fill *), sr_npu_report *report);
    // Copies a job's values, in C order, to its output on the device.
    void (*deliver)(const sr_npu_device *device, const sr_fill *job, const void *values,
                    sr_npu_report *report);
    // For rows that the CPU has found free of faults. Parts of each chunk are recomputed.
    void (*sample)(const sr_npu_device *device, const sr_sample *job, sr_npu_batch batch,
                   sr_npu_report *report);
} sr_npu_module;

// The device has no double.
SR_INLINE bool npu_can_draw(const sr_draw *draw) {
    return draw->dtype != SR_FLOAT64 && group_of(draw->transform).dtype != SR_FLOAT64 &&
           draw->transform != SR_BELOW64;
}

SR_INLINE bool npu_can_sample(const sr_sample *job) {
    return !job->from_weights && job->cdf.dtype != SR_FLOAT64 &&
           !(job->probs.data && job->probs.dtype == SR_FLOAT64);
}
