"""Which processor serves a request."""

from stateless_rng._core cimport fill_on_cpu, sample_on_cpu


cpdef object checked_device(device):
    name = device.strip().lower() if isinstance(device, str) else str(device)
    if name.startswith("npu"):
        raise RuntimeError(f"device={device!r}: this build has no Ascend module")
    if name not in ("auto", "cpu"):
        raise ValueError(f'device must be "auto", "cpu", "npu" or "npu:N", not {device!r}')
    return name


cdef int fill_on(device, sr_fill *job) except -1:
    return fill_on_cpu(job)


cdef int sample_on(device, sr_sample *job) except -1:
    return sample_on_cpu(job)
