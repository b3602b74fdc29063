// Starts the runtime and opens devices. Neither is ever undone: torch_npu may share them, and the
// end of the process releases both.
#include <stdio.h>

#include "../rom.h"
#include "offload.h"

static void start_runtime(session *self, void *argument) {
    sr_npu_host *host = argument;
    sr_arrange_roms();
    aclError code = aclInit(NULL);
    if (!succeeded(self, "aclInit", code == ACL_ERROR_REPEAT_INITIALIZE ? ACL_SUCCESS : code) ||
        !CALL_ACL(self, aclrtGetDeviceCount, &host->device_count) || host->device_count == 0)
        return;
    const char *chip = aclrtGetSocName();
    if (chip)
        snprintf(host->chip, sizeof host->chip, "%s", chip);
    else
        fail(self, SR_NPU_FAILED, "aclrtGetSocName gave no name");
}

static void start(sr_npu_host *host, sr_npu_report *report) {
    run_session(NULL, start_runtime, host, report);
}

// The device's default context is the one that torch_npu's tensors and streams belong to.
static void open_context(session *self, void *argument) {
    sr_npu_device *device = argument;
    int64_t cores = 0;
    if (CALL_ACL(self, aclrtSetDevice, device->index) &&
        CALL_ACL(self, aclrtGetCurrentContext, &device->context) &&
        CALL_ACL(self, aclrtGetDeviceInfo, device->index, ACL_DEV_ATTR_VECTOR_CORE_NUM, &cores))
        device->threads = BLOCK_THREADS * (uint32_t)min_u64(max_u64(cores, 1), MAX_BLOCKS);
}

static void open_device(sr_npu_device *device, sr_npu_report *report) {
    run_session(NULL, open_context, device, report);
}

static void await_owner(session *self, void *address) {
    aclrtPtrAttributes attributes;
    if (!CALL_ACL(self, aclrtPointerGetAttributes, address, &attributes))
        return;
    if (attributes.location.type == ACL_MEM_LOCATION_TYPE_DEVICE)
        succeeded(self, "aclrtSynchronizeDevice", aclrtSynchronizeDevice());
    else
        fail(self, SR_NPU_FAILED, "address %p is not in an NPU's memory", address);
}

static void await_memory(const sr_npu_device *device, const void *address, sr_npu_report *report) {
    run_session(device, await_owner, (void *)address, report);
}

__attribute__((visibility("default"))) const sr_npu_module sr_ascend_module = {
    start, open_device, await_memory, offload_fill, deliver_fill, offload_sample};
