"""In which order PyTorch's CUDA kernels visit the elements of a tensor."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch

from stateless_rng.torch._dtensor import fill_shard, is_dtensor
from stateless_rng.torch._errors import cannot_reproduce

INDEX_LIMIT = 2**31  # A kernel's output is split into pieces from this many bytes.


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from slowest to fastest in memory, which is how TensorIterator walks them."""
    strides = tensor.stride()
    return sorted(range(tensor.ndim), key=lambda axis: -strides[axis])


def shared_order(first: torch.Tensor, second: torch.Tensor) -> list[int]:
    """How CUDA_tensor_apply2 walks two tensors: it swaps two axes only if neither tensor loses."""
    order = list(range(first.ndim))
    movable = [axis for axis in order if first.shape[axis] != 1]
    axes = sorted((first.stride(axis), first.shape[axis]) for axis in movable)
    if any((size - 1) * stride >= wider for (stride, size), (wider, _) in pairwise(axes)):
        return order  # An output whose axes interleave is drawn in a contiguous copy.
    for count, outer in enumerate(movable, 1):
        for inner in movable[count:]:
            gains = [t.stride(order[inner]) - t.stride(order[outer]) for t in (first, second)]
            if min(gains) >= 0 and max(gains) > 0:
                order[outer], order[inner] = order[inner], order[outer]
    return order


def is_strided(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether some order of the axes makes the tensor contiguous."""
    return tensor.is_contiguous() or tensor.permute(memory_order(tensor)).is_contiguous()


def check_writable(tensor: torch.Tensor) -> None:
    """Refuse the outputs that PyTorch refuses, and those that a GPU splits along an inner axis."""
    if tensor.is_contiguous():
        return
    axes = list(zip(tensor.shape, tensor.stride(), strict=True))
    if any(size > 1 and stride == 0 for size, stride in axes):
        raise RuntimeError(
            "more than one element of the written-to tensor refers to a single memory location "
            f"(shape {tuple(tensor.shape)}, strides {tensor.stride()}); clone() it first"
        )
    extent = sum((size - 1) * stride for size, stride in axes) * tensor.element_size()
    if extent + 1 >= INDEX_LIMIT and not is_dense(tensor):
        raise cannot_reproduce("a view with gaps that spans 2 GiB or more")


def fill(
    tensor: torch.Tensor,
    draw: Callable[..., Any],
    order: Sequence[int] | None = None,
    **parameters: Any,
) -> torch.Tensor:
    """Fill a tensor or DTensor from a generator's method, by default in memory order."""
    if tensor.numel() == 0:
        return tensor
    if type(tensor) is not torch.Tensor and is_dtensor(tensor):
        fill_shard(tensor, order or memory_order(tensor), draw, parameters)
        return tensor
    if tensor.is_contiguous() and (order is None or list(order) == sorted(order)):
        out = tensor
    else:
        check_writable(tensor)
        out = tensor.permute(tuple(order or memory_order(tensor)))
    draw(out.shape, out=out, **parameters)
    return tensor
