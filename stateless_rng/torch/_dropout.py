"""PyTorch's fused CUDA dropout (ATen/native/cuda/Dropout.cu)."""

import numpy as np
import torch

from stateless_rng import CudaGenerator
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._layout import INDEX_LIMIT, fill, is_dense

# The draw takes its vector width from a dtype: as many elements as fit in 16 bytes.
_DTYPE_OF_WIDTH = {8: "float16", 4: "float32", 2: "float64"}


def _vector_width(tensor: torch.Tensor) -> int:
    """GPU allocations are aligned, so a view's alignment follows from its storage offset."""
    width = 16 // tensor.element_size() if is_dense(tensor) else 1
    while tensor.numel() % width or tensor.storage_offset() % width:
        width //= 2
    return width


def _draw_mask(stream: CudaGenerator, tensor: torch.Tensor, keep: float) -> torch.Tensor:
    mask, width = torch.empty_like(tensor, dtype=torch.bool), _vector_width(tensor)
    if width > 1:
        return fill(mask, stream.dropout_mask, p=1 - keep, dtype=_DTYPE_OF_WIDTH[width])
    # The unvectorized kernel ignores the memory layout.
    order = range(tensor.ndim)
    if tensor.numel() % 2:
        return fill(mask, stream.dropout_mask, order, p=1 - keep, dtype="float64")
    # It draws as scalar bernoulli does, which compares in float32 and splits a large output.
    if tensor.numel() >= INDEX_LIMIT:
        raise cannot_reproduce("dropout on an unaligned view of 2**31 elements or more")
    threshold = np.float32(keep)
    if float(threshold) < keep:
        threshold = np.nextafter(threshold, np.float32(1))
    return fill(mask, stream.bernoulli, order, p=float(threshold))


def fused_dropout(
    stream: CudaGenerator, tensor: torch.Tensor, p: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the keep mask."""
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, got {p}")
    if p == 1:
        return torch.zeros_like(tensor), torch.zeros_like(tensor, dtype=torch.bool)
    if not tensor.is_floating_point() or tensor.element_size() < 2:
        raise ValueError(f"a GPU drops only floats of 16 to 64 bits, got {tensor.dtype}")
    keep = 1 - p if tensor.dtype == torch.float64 else float(np.float32(1 - p))
    mask = _draw_mask(stream, tensor, keep)
    return (tensor * mask).mul_(1 / keep), mask
