"""Lend a tensor's memory to the core."""

import ctypes
import mmap
import sys

import torch
from torch.utils.dlpack import from_dlpack

_HUGE_PAGES_FROM = 4 << 20  # As in NumPy.
_MADV_HUGEPAGE = 14  # Missing from mmap where Python was built against old headers.


def alias(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory under another storage, as Tensor.numpy() stops a storage from resizing."""
    return from_dlpack(torch._C._to_dlpack(tensor.detach()))


def as_output(tensor: torch.Tensor) -> torch.Tensor:
    """An alias to fill. The first touch of PyTorch's small pages would cost more than the draw."""
    if sys.platform == "linux" and tensor.nbytes >= _HUGE_PAGES_FROM and tensor.is_contiguous():
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = tensor.data_ptr() + skipped, tensor.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_HUGEPAGE)
    return alias(tensor)
