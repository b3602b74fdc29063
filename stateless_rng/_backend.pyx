"""Which processor serves a request. Nothing about NPUs is imported until one could be used."""

from libc.stdint cimport uint64_t, uintptr_t

from stateless_rng cimport _core
from stateless_rng._core cimport SR_THREAD_WORK, fill_on_cpu, part_size, sample_on_cpu

from importlib import import_module

from stateless_rng._tensors import is_torch_tensor
from stateless_rng._npu_host import has_npu

# A CPU core draws this many values in a few milliseconds: not worth starting a runtime for.
SMALLEST_AUTO_SIZE = 2**22

cdef str AUTO = "auto", CPU = "cpu"
cdef int DLPACK_EXTENSION_DEVICE = 12


cdef object npu():
    return import_module("stateless_rng._npu")


cpdef object checked_device(device):
    if device is AUTO:
        return device
    name = device.strip().lower() if isinstance(device, str) else str(device)
    if name == AUTO or name == CPU:
        return name
    kind, colon, index = name.partition(":")
    if kind != "npu" or (colon and not (index.isdecimal() and len(index) < 10)):
        raise ValueError(f'device must be "auto", "cpu", "npu" or "npu:N", not {device!r}')
    npu().require(name)
    return name


cdef bint may_offload(str device, uint64_t size) except -1:
    if device == AUTO:
        return size > SR_THREAD_WORK and size >= SMALLEST_AUTO_SIZE and has_npu()
    return device != CPU


cdef int fill_on(device, sr_fill *job) except -1:
    # A NumPy Generator has one device for all its draws, and most of those are float64.
    cdef bint exempt = job.draw.layout == _core.SR_SEQUENTIAL and job.draw.dtype == _core.SR_FLOAT64
    if not exempt and may_offload(device, part_size(job)):
        npu().serve_fill(device, <uintptr_t>job)
        return 0
    return fill_on_cpu(job)


cdef int sample_on(device, sr_sample *job) except -1:
    # Weights are summed in float64, so multinomial keeps to the CPU on every device.
    if not job.from_weights and may_offload(device, job.split.rows * job.samples):
        npu().serve_sample(device, <uintptr_t>job)
        return 0
    return sample_on_cpu(job)


cdef object tensor_on_npu(out, device):
    if is_torch_tensor(out):
        if out.is_cpu or out.device.type != "npu":
            return None
    elif not hasattr(out, "__dlpack_device__") or hasattr(out, "__array_interface__"):
        return None
    elif out.__dlpack_device__()[0] != DLPACK_EXTENSION_DEVICE:
        return None
    from stateless_rng._npu_tensors import npu_tensor
    return npu_tensor(out, device)


cdef int fill_npu_tensor(device, sr_fill *job, tensor) except -1:
    tensor.fill(device, <uintptr_t>job)
    return 0
