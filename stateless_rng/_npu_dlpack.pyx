"""Reads a DLPack capsule without consuming it, so that its exporter still frees it."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from stateless_rng._dlpack cimport dl_tensor


cdef struct dl_versioned:
    uint32_t major, minor
    void *manager
    void *deleter
    uint64_t flags
    dl_tensor tensor


cdef uint64_t READ_ONLY = 1, IS_COPIED = 2
cdef dict TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


cdef const dl_tensor *writable_tensor(capsule) except NULL:
    if PyCapsule_IsValid(capsule, "dltensor"):
        return <dl_tensor *>PyCapsule_GetPointer(capsule, "dltensor")
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        raise TypeError(f"out.__dlpack__() must give a DLPack capsule, not {capsule!r}")
    cdef dl_versioned *managed = <dl_versioned *>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    if managed.major != 1:
        raise ValueError(f"out exports DLPack {managed.major}, not 1")
    if managed.flags & (READ_ONLY | IS_COPIED):
        raise ValueError("out is read-only, or exports only a copy of itself")
    return &managed.tensor


def read_capsule(capsule):
    """The device's index, address, dtype name, shape, and strides in elements."""
    cdef const dl_tensor *tensor = writable_tensor(capsule)
    dtype = TYPE_CODES.get(tensor.code, "unknown") + str(tensor.bits)
    if tensor.lanes != 1:
        dtype += f"x{tensor.lanes}"
    shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
    strides, dense_stride = [], 1
    for axis in reversed(range(tensor.ndim)):
        strides.insert(0, tensor.strides[axis] if tensor.strides else dense_stride)
        dense_stride *= shape[axis]
    address = <uintptr_t>tensor.data + tensor.byte_offset
    return tensor.device_id, address, "bool" if dtype == "bool8" else dtype, shape, tuple(strides)
