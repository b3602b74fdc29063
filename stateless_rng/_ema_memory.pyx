"""Where an array or a tensor keeps its elements, asked fast enough for every update."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uint32_t, uintptr_t
from libc.string cimport memcpy

from stateless_rng._dlpack cimport dl_tensor

import sys

from stateless_rng._tensors import is_torch_tensor

cnp.import_array()

cdef enum:
    MAX_AXES = 64
    DLPACK_CPU = 1
    DLPACK_FLOAT = 2


# As much of DLPack's C exchange interface, version 1, as describes a tensor without owning it.
cdef struct DLPackExchange:
    uint32_t major_version
    uint32_t minor_version
    void *unused[4]
    int (*describe)(object tensor, dl_tensor *description) except -1


cdef const DLPackExchange *exchange = NULL
# Subclasses of these may override what the interface would bypass.
cdef object tensor_type = None, parameter_type = None


cdef int find_exchange() except -1:
    global exchange, tensor_type, parameter_type
    cdef const DLPackExchange *found
    torch = sys.modules["torch"]
    capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        found = <const DLPackExchange *>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if found.major_version == 1 and found.describe != NULL:
            exchange = found
    tensor_type, parameter_type = torch.Tensor, torch.nn.Parameter
    return 0


cdef object exchanged_placement(tensor):
    cdef dl_tensor described
    cdef int64_t words[3 + 2 * MAX_AXES]
    cdef int axis
    exchange.describe(tensor, &described)
    if described.ndim > MAX_AXES or (described.ndim and described.strides == NULL):
        return None
    words[0] = <uintptr_t>described.data + described.byte_offset
    words[1] = described.device_type
    words[2] = described.lanes << 16 | described.code << 8 | described.bits
    for axis in range(described.ndim):
        words[3 + 2 * axis] = described.shape[axis]
        words[4 + 2 * axis] = described.strides[axis]
    return PyBytes_FromStringAndSize(<char *>words, 8 * (3 + 2 * described.ndim))


cpdef object placement(value):
    """A key that is equal for two arrays, or two tensors, that are the very same elements.

    None for what has no memory of its own to show.
    """
    kind = type(value)
    try:
        if exchange != NULL and (kind is parameter_type or kind is tensor_type):
            return exchanged_placement(value)
        if cnp.PyArray_Check(value):
            return <uintptr_t>cnp.PyArray_DATA(value), value.shape, value.strides, value.dtype
        if kind is not parameter_type and kind is not tensor_type:
            if not is_torch_tensor(value):
                return None
            if tensor_type is None:
                find_exchange()
                return placement(value)
        return value.data_ptr(), value.shape, value.stride(), value.dtype, value.is_cpu
    except (BufferError, RuntimeError, ValueError):  # sparse, lazy, or without a device
        return None


cdef object unwrapped(value):
    """A float32 tensor of no axes, such as a loss, as an array: a view would cost far more."""
    cdef dl_tensor described
    if tensor_type is None and is_torch_tensor(value):
        find_exchange()
    if exchange == NULL or type(value) is not tensor_type:
        return value
    try:
        exchange.describe(value, &described)
    except (BufferError, RuntimeError, ValueError):
        return value
    if described.ndim or described.device_type != DLPACK_CPU or described.data == NULL:
        return value
    # At an offset, an address does not show that the storage has been freed.
    if described.code != DLPACK_FLOAT or described.bits != 32 or value.storage_offset():
        return value
    if value.is_neg():
        return value
    array = cnp.PyArray_EMPTY(0, NULL, cnp.NPY_FLOAT32, 0)
    memcpy(cnp.PyArray_DATA(array), described.data, 4)
    return array
