"""NumPy views of PyTorch's CPU tensors. PyTorch is never imported here, only found."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject
from libc.stdint cimport uintptr_t

import functools
import sys

from stateless_rng._dtypes import numpy_dtype

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(PyTypeObject *kind, cnp.dtype stolen, int dimensions,
                                const cnp.npy_intp *lengths, const cnp.npy_intp *strides,
                                void *data, int flags, void *unused)

cdef object modules = sys.modules
cdef Py_ssize_t HUGE_PAGES_FROM = 4 << 20  # as in NumPy
cdef int MADV_HUGEPAGE = 14  # missing from mmap where Python was built against old headers


cpdef bint is_torch_tensor(value) except -1:
    torch = modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


@functools.cache
def _numpy_dtype_of(torch_dtype):
    return numpy_dtype(str(torch_dtype).removeprefix("torch."))


cdef object view_of_memory(tensor):
    """None where the storage has been freed or shrunk, or is a stand-in: PyTorch allows those."""
    cdef cnp.npy_intp[64] lengths, strides
    cdef cnp.dtype dtype = _numpy_dtype_of(tensor.dtype)
    cdef Py_ssize_t axis, size = dtype.itemsize
    try:
        start = tensor.storage_offset()
    except ValueError:  # a lazy module's parameter
        return None
    cdef tuple shape = tuple(tensor.shape), steps = tensor.stride()
    if len(shape) > 64:
        raise TypeError(f"it has {len(shape)} dimensions, and the limit is 64")
    storage, address = tensor.untyped_storage(), tensor.data_ptr()
    if 0 not in shape:
        last = start + sum([(length - 1) * step for length, step in zip(shape, steps)])
        if not address or (last + 1) * size > storage.nbytes():
            return None
    for axis in range(len(shape)):
        lengths[axis] = shape[axis]
        strides[axis] = steps[axis] * size if address and lengths[axis] > 1 else 0
    Py_INCREF(dtype)
    # Without an address NumPy would allocate; an empty array reads nothing at any.
    view = PyArray_NewFromDescr(&PyArray_Type, dtype, len(shape), lengths, strides,
                                <void *><uintptr_t>(address or size), cnp.NPY_ARRAY_WRITEABLE, NULL)
    cnp.set_array_base(view, storage)
    return view


def view_of_tensor(name, tensor, bint brief):
    """A view fixes the size of the storage for good, unless it is `brief`: gone with the call."""
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, not on {tensor.device}")
    try:
        view = view_of_memory(tensor)
        # Tensor.numpy refuses a pending negation or conjugation, which the memory does not show.
        if view is not None and (not brief or tensor.is_neg() or tensor.is_conj()):
            torch, tensor = modules["torch"], tensor.detach()
            if tensor.dtype is torch.bfloat16:  # which NumPy does not know
                tensor = tensor.view(torch.int16)
            view = tensor.numpy().view(view.dtype)
    except (OverflowError, RuntimeError, TypeError) as error:
        raise TypeError(f"{name} must be a plain dense tensor: {error}") from None
    if view is None:
        raise ValueError(f"{name} has no contents: it is uninitialised, or its storage was freed")
    return view


def ask_for_huge_pages(view):
    """The first touch of PyTorch's small pages would cost more than the draw."""
    if view.nbytes >= HUGE_PAGES_FROM and sys.platform == "linux" and view.flags.forc:
        import ctypes
        import mmap

        skipped = -view.ctypes.data % mmap.PAGESIZE
        start, size = view.ctypes.data + skipped, view.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), MADV_HUGEPAGE)


def mark_written(*values):
    """Tell autograd of writes through views, so that it cannot use stale saved values."""
    tensors = [value for value in values if is_torch_tensor(value)]
    if tensors:
        modules["torch"].autograd.graph.increment_version(tensors)
