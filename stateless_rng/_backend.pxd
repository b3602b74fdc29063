from stateless_rng._core cimport sr_fill, sr_sample


# Checks a `device=` argument, and returns what fill_on takes.
cpdef object checked_device(device)
cdef int fill_on(device, sr_fill *job) except -1
cdef int sample_on(device, sr_sample *job) except -1

# An `out=` argument as an NpuTensor, or None if it does not live on an NPU.
cdef object tensor_on_npu(out, device)
cdef int fill_npu_tensor(device, sr_fill *job, tensor) except -1
