// The ACL calls on CUDA's runtime, so that the module runs on a GPU.
#include "acl/acl.h"

static thread_local cudaError_t recent_error;

static aclError translate(cudaError_t code) {
    if (code != cudaSuccess)
        recent_error = code;
    return code == cudaErrorMemoryAllocation ? ACL_ERROR_RT_MEMORY_ALLOCATION : code;
}

aclError aclInit(const char *) { return ACL_SUCCESS; }
aclError aclrtGetDeviceCount(uint32_t *count) {
    return translate(cudaGetDeviceCount((int *)count));
}
const char *aclrtGetSocName() { return "Ascend950 played by a CUDA GPU"; }

aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr, int64_t *value) {
    int multiprocessors = 0;
    cudaError_t code =
        cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
    *value = multiprocessors;
    return translate(code);
}

// A context is its device's number plus one.
aclError aclrtSetDevice(int32_t device) { return translate(cudaSetDevice(device)); }
aclError aclrtSetCurrentContext(aclrtContext context) {
    return aclrtSetDevice((int32_t)(intptr_t)context - 1);
}
aclError aclrtGetCurrentContext(aclrtContext *context) {
    int device = 0;
    cudaError_t code = cudaGetDevice(&device);
    *context = (aclrtContext)(intptr_t)(device + 1);
    return translate(code);
}

aclError aclrtCreateStream(aclrtStream *stream) { return translate(cudaStreamCreate(stream)); }
aclError aclrtDestroyStream(aclrtStream stream) { return translate(cudaStreamDestroy(stream)); }
aclError aclrtSynchronizeStream(aclrtStream stream) {
    return translate(cudaStreamSynchronize(stream));
}
aclError aclrtSynchronizeDevice() { return translate(cudaDeviceSynchronize()); }

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy) {
    return translate(cudaMalloc(address, size));
}
aclError aclrtFree(void *address) { return translate(cudaFree(address)); }
aclError aclrtMemcpy(void *to, size_t, const void *from, size_t size, aclrtMemcpyKind) {
    return translate(cudaMemcpy(to, from, size, cudaMemcpyDefault));
}

aclError aclrtPointerGetAttributes(const void *address, aclrtPtrAttributes *attributes) {
    cudaPointerAttributes found = {};
    cudaError_t code = cudaPointerGetAttributes(&found, address);
    attributes->location.type = found.type == cudaMemoryTypeDevice ? ACL_MEM_LOCATION_TYPE_DEVICE
                                                                   : ACL_MEM_LOCATION_TYPE_HOST;
    return translate(code);
}

aclError aclrtGetLastError(aclrtLastErrLevel) { return translate(cudaGetLastError()); }
const char *aclGetRecentErrMsg() { return cudaGetErrorString(recent_error); }
