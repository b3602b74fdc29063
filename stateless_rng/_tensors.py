"""NumPy views of PyTorch's CPU tensors. PyTorch is never imported here, only found."""

import functools
import sys
from typing import Any

import numpy as np

from stateless_rng._dtypes import numpy_dtype
from stateless_rng._types import Array, Tensor

_HUGE_PAGES_FROM = 4 << 20  # as in NumPy
_MADV_HUGEPAGE = 14  # missing from mmap where Python was built against old headers


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _has_storage(tensor: Tensor) -> bool:
    """PyTorch makes a view even where the storage has been freed or shrunk, or is a stand-in."""
    try:
        reach = tensor.numel()
    except ValueError:  # a lazy module's parameter
        return False
    if reach and not tensor.is_contiguous():
        reach = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
    end = (tensor.storage_offset() + reach) * tensor.element_size()
    return not reach or bool(end <= tensor.untyped_storage().nbytes() and tensor.data_ptr())


@functools.cache
def _numpy_dtype_of(torch_dtype: object) -> np.dtype[Any]:
    return numpy_dtype(str(torch_dtype).removeprefix("torch."))


class _Memory:
    """A tensor's elements, as `size` bytes each, for `np.asarray`. The storage stays resizable."""

    __slots__ = ("__array_interface__", "storage")

    def __init__(self, tensor: Tensor, size: int) -> None:
        self.storage = tensor.untyped_storage()
        strides = None if tensor.is_contiguous() else tuple(size * s for s in tensor.stride())
        self.__array_interface__ = {
            "data": (tensor.data_ptr(), False),
            "shape": tensor.shape,
            "strides": strides,
            "typestr": f"|V{size}",
        }


def view_of_tensor(name: str, tensor: Tensor, brief: bool) -> Array:
    """A view fixes the size of the storage for good, unless it is `brief`: gone with the call."""
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, not on {tensor.device}")
    try:
        if not _has_storage(tensor):
            raise ValueError(
                f"{name} has no contents: it is uninitialised, or its storage was freed"
            )
        dtype = _numpy_dtype_of(tensor.dtype)
        # Tensor.numpy refuses a pending negation or conjugation, which the memory does not show.
        if brief and tensor.numel() and not tensor.is_neg() and not tensor.is_conj():
            array = np.asarray(_Memory(tensor, dtype.itemsize))
        elif tensor.dtype is sys.modules["torch"].bfloat16:  # which NumPy does not know
            array = tensor.detach().view(sys.modules["torch"].int16).numpy()
        else:
            array = tensor.detach().numpy()
    except (RuntimeError, TypeError) as error:
        raise TypeError(f"{name} must be a plain dense tensor: {error}") from None
    return array.view(dtype)


def ask_for_huge_pages(view: Array) -> None:
    """The first touch of PyTorch's small pages would cost more than the draw."""
    if sys.platform == "linux" and view.nbytes >= _HUGE_PAGES_FROM and view.flags.forc:
        import ctypes
        import mmap

        skipped = -view.ctypes.data % mmap.PAGESIZE
        start, size = view.ctypes.data + skipped, view.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_HUGEPAGE)


def mark_written(value: Tensor) -> None:
    """Tell autograd of a write through a view, so that it cannot use stale saved values."""
    if is_torch_tensor(value) and not value.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(value)
