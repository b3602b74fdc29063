"""Fill a DTensor shard by shard, so that the whole equals one GPU's tensor."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from stateless_rng import CudaGenerator

DTensorT = TypeVar("DTensorT", bound=torch.Tensor)
Runs = list[range]  # The positions along one axis that a rank holds, in its own order.

# What the other ranks hold of a pending reduction. Adding -0.0 keeps the sign of a zero.
_IDENTITY = {"sum": -0.0, "product": 1}
_SAME_ON_EVERY_RANK = ("avg", "min", "max")


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # Slow to import, and not in every build.
    return module is not None and isinstance(value, module.DTensor)


def fill_dtensor(tensor: DTensorT, draw: Callable[..., Any], /, **arguments: Any) -> DTensorT:
    """Fill a DTensor in place with `draw(tensor.shape, **arguments)`, and return it.

    `draw` is an elementwise draw, such as `stateless_rng.normal` or that method of a
    CudaGenerator. Every rank makes the same call and computes its own shard, with no communication.
    """
    if not is_dtensor(tensor):
        raise TypeError(f"tensor must be a DTensor, got {type(tensor).__name__}")
    for name in ("shape", "index", "out"):
        if name in arguments:
            raise TypeError(f"{name} comes from the DTensor, got {name}={arguments[name]!r}")
    with torch.no_grad():
        fill_shard(tensor, range(tensor.ndim), draw, arguments)
    torch.autograd.graph.increment_version(tensor)
    return tensor


def fill_shard(
    tensor: Any, order: Sequence[int], draw: Callable[..., Any], arguments: dict[str, Any]
) -> None:
    """Fill this rank's part, as if the whole tensor's axes were drawn in that order."""
    shape = tuple(tensor.shape[axis] for axis in order)
    coordinate = tensor.device_mesh.get_coordinate()
    local = tensor._local_tensor.detach()
    stream = getattr(draw, "__self__", None)
    offset = stream.offset if isinstance(stream, CudaGenerator) else 0
    if coordinate is None:
        runs, identity = None, None
    else:
        runs, identity = _locate(tensor, coordinate), _identity(tensor.placements, coordinate)
    if runs is None or identity is not None or local.numel() == 0:
        # A rank with nothing to draw still checks the arguments and moves its generator.
        nothing = (slice(0, 0),) * len(shape)
        draw(
            shape, index=nothing, out=local.new_empty((0,) * len(shape), device="cpu"), **arguments
        )
        if identity is not None:
            local.fill_(identity)
        return
    target = local if local.is_cpu else torch.empty_like(local, device="cpu")
    for block in itertools.product(*(_with_local_slices(runs[axis]) for axis in order)):
        if isinstance(stream, CudaGenerator):
            stream.offset = offset  # Every block is a part of the same draw.
        out = target.permute(tuple(order))[tuple(here for _, here in block)]
        draw(shape, index=tuple(there for there, _ in block), out=out, **arguments)
    if target is not local:
        local.copy_(target)


def _identity(placements: Sequence[Any], coordinate: Sequence[int]) -> float | None:
    """The constant that this rank holds of a Partial tensor, or None if it holds the values."""
    identity = None
    for placement, position in zip(placements, coordinate, strict=True):
        if not placement.is_partial() or placement.reduce_op in _SAME_ON_EVERY_RANK:
            continue
        if placement.reduce_op not in _IDENTITY:
            raise ValueError(f"cannot fill a DTensor with the placement {placement!r}")
        if position > 0:
            identity = _IDENTITY[placement.reduce_op]
    return identity


def _locate(tensor: Any, coordinate: Sequence[int]) -> list[Runs]:
    runs = [[range(size)] for size in tensor.shape]
    for placement, ranks, position in zip(
        tensor.placements, tensor.device_mesh.shape, coordinate, strict=True
    ):
        if placement.is_replicate() or placement.is_partial():
            continue
        # FSDP over tensor parallelism shards each of `split_factor` stretches separately.
        count = getattr(placement, "split_factor", 1)
        stretches = [_chunk(runs[placement.dim], count, each) for each in range(count)]
        runs[placement.dim] = [run for each in stretches for run in _chunk(each, ranks, position)]
    expected = tuple(sum(map(len, axis)) for axis in runs)
    if expected != tuple(tensor._local_tensor.shape):
        raise ValueError(
            f"the local shard has shape {tuple(tensor._local_tensor.shape)}, but the placements "
            f"{tensor.placements} of shape {tuple(tensor.shape)} give this rank {expected}"
        )
    return runs


def _chunk(runs: Runs, count: int, position: int) -> Runs:
    """One of `count` chunks as torch.chunk cuts them: the last ones are short or empty."""
    size = -(-sum(map(len, runs)) // count)
    start, chunk = size * position, []
    for run in runs:
        chunk.append(run[max(start, 0) : max(start + size, 0)])
        start -= len(run)
    return [run for run in chunk if run]


def _with_local_slices(runs: Runs) -> Iterator[tuple[slice, slice]]:
    """Each run as a slice of the whole tensor and as a slice of the shard."""
    start = 0
    for run in runs:
        yield slice(run.start, run.stop), slice(start, start + len(run))
        start += len(run)
