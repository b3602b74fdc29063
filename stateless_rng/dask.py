# mypy: allow-untyped-calls
"""The elementwise draws as lazy Dask arrays, whose values do not depend on their chunks.

Each function takes the arguments of its namesake in `stateless_rng`, with `chunks=` in place of
`out=` and `index=`. A task computes its own chunk and nothing else, so it can run anywhere, and
again after a failure.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsIndex

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize

from stateless_rng import _draw, _elementwise
from stateless_rng._arguments import checked_shape, is_sequence
from stateless_rng._arrays import as_array
from stateless_rng._gpus import DEFAULT_GPU
from stateless_rng._types import Array, Gpu, Seeds, Shape

__all__ = ["bernoulli", "dropout_mask", "exponential", "normal", "randint", "uniform"]


def normal(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.normal`: mean, std, dtype, gpu, device."""
    return _lazy(_elementwise.normal, shape, seed, offset, chunks, options)


def uniform(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.uniform`: low, high, dtype, gpu, device."""
    return _lazy(_elementwise.uniform, shape, seed, offset, chunks, options)


def exponential(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.exponential`: rate, dtype, gpu, device."""
    return _lazy(_elementwise.exponential, shape, seed, offset, chunks, options)


def randint(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.randint`: low, high, dtype, gpu, device."""
    return _lazy(_elementwise.randint, shape, seed, offset, chunks, options)


def dropout_mask(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.dropout_mask`: p, dtype, gpu, device."""
    return _lazy(_elementwise.dropout_mask, shape, seed, offset, chunks, options)


def bernoulli(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.bernoulli`: p, dtype, gpu, device. An array `p` may be a Dask array."""
    p = options.get("p")
    if not is_sequence(p) and not (hasattr(p, "ndim") and checked_shape(shape) == ()):
        return _lazy(_elementwise.bernoulli, shape, seed, offset, chunks, options)
    del options["p"]
    layout = _lazy(_elementwise.bernoulli, shape, seed, offset, chunks, options)
    if not isinstance(p, da.Array):
        p = as_array("p", p)
        _elementwise.bernoulli(p.shape, 0, p=p)  # Its values can be checked at once.
        p = da.from_array(p)
    try:
        chances = da.broadcast_to(p, layout.shape).rechunk(layout.chunks)
    except ValueError:
        raise ValueError(f"p has shape {p.shape}, which does not fit {layout.shape}") from None
    gpu, device = options.get("gpu", DEFAULT_GPU), options.get("device", "auto")
    task = partial(_chunk_of_chances, layout.shape, copy.copy(seed), offset, gpu, device)
    name = "bernoulli-" + tokenize(layout.name, chances.name)
    array: da.Array = da.map_blocks(task, chances, name=name, dtype=layout.dtype, meta=layout._meta)
    return array


def _lazy(
    draw: Callable[..., Array],
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex,
    chunks: Any,
    options: dict[str, Any],
) -> da.Array:
    for name in ("out", "index"):
        if name in options:
            raise TypeError(f"a lazy draw takes no {name}=; index the Dask array that it returns")
    shape, seed = checked_shape(shape), copy.copy(seed)
    part = partial(draw, shape, seed, offset, **options)
    # Drawing no values checks the arguments now, rather than on a worker.
    meta = part(index=(..., *[slice(0, 0)] * len(shape)))
    chunks = normalize_chunks(chunks, shape, dtype=meta.dtype)
    name = f"{draw.__name__}-{tokenize(shape, seed, offset, options, chunks)}"
    task = partial(_chunk, part)
    array: da.Array = da.map_blocks(task, name=name, chunks=chunks, dtype=meta.dtype, meta=meta)
    return array


def _index(block_info: Any) -> tuple[Any, ...]:
    return (..., *(slice(*bounds) for bounds in block_info[None]["array-location"]))


def _chunk(part: Callable[..., Array], block_info: Any = None) -> Array:
    return part(index=_index(block_info))


def _chunk_of_chances(
    shape: tuple[int, ...],
    seed: Seeds,
    offset: SupportsIndex,
    gpu: Gpu,
    device: str,
    p: Array,
    block_info: Any = None,
) -> Array:
    """`stateless_rng.bernoulli` would want the whole of p, where a task has only its chunk."""
    dtypes = (np.dtype(block_info[None]["dtype"]).name,)
    draw = _draw.Draw(shape, seed, offset, None, dtypes, gpu, None, _index(block_info), device)
    draw.describe(_draw.BERNOULLI_EACH)
    alone = _draw.Draw(p.shape, 0, 0, None, dtypes, gpu, None, ..., device)
    values: Array = draw.run(_elementwise._chances(p, alone, ...))
    return values
