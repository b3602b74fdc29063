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
from dask.array.core import normalize_chunks
from dask.base import tokenize

from stateless_rng import _draw, _elementwise
from stateless_rng._arguments import (
    checked_offset,
    checked_seed,
    checked_seeds,
    checked_shape,
    is_sequence,
)
from stateless_rng._arrays import as_array, exports_array
from stateless_rng._gpus import DEFAULT_GPU
from stateless_rng._types import Array, Seeds, Shape

__all__ = ["bernoulli", "dropout_mask", "exponential", "normal", "randint", "uniform"]


def normal(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.normal`: mean, std, dtype, gpu, device."""
    return _Source(_elementwise.normal, shape, seed, offset, options).as_dask(chunks)


def uniform(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.uniform`: low, high, dtype, gpu, device."""
    return _Source(_elementwise.uniform, shape, seed, offset, options).as_dask(chunks)


def exponential(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.exponential`: rate, dtype, gpu, device."""
    return _Source(_elementwise.exponential, shape, seed, offset, options).as_dask(chunks)


def randint(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.randint`: low, high, dtype, gpu, device."""
    return _Source(_elementwise.randint, shape, seed, offset, options).as_dask(chunks)


def dropout_mask(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.dropout_mask`: p, dtype, gpu, device."""
    return _Source(_elementwise.dropout_mask, shape, seed, offset, options).as_dask(chunks)


def bernoulli(
    shape: Shape, seed: Seeds, offset: SupportsIndex = 0, *, chunks: Any = "auto", **options: Any
) -> da.Array:
    """`stateless_rng.bernoulli`: p, dtype, gpu, device. An array `p` may be a Dask array."""
    p: Any = options.get("p")
    is_array = isinstance(p, da.Array) or exports_array(p)
    if not is_sequence(p) and not (is_array and checked_shape(shape) == ()):
        return _Source(_elementwise.bernoulli, shape, seed, offset, options).as_dask(chunks)
    del options["p"]
    source = _Source(_elementwise.bernoulli, shape, seed, offset, options)
    layout = source.as_dask(chunks)
    if not isinstance(p, da.Array):
        p = as_array("p", p)
        _elementwise.bernoulli(p.shape, 0, p=p)  # Its values can be checked at once.
        p = da.from_array(p)
    try:
        chances = da.broadcast_to(p, layout.shape).rechunk(layout.chunks)
    except ValueError:
        raise ValueError(f"p has shape {p.shape}, which does not fit {layout.shape}") from None
    name = "bernoulli-" + tokenize(layout.name, chances.name)
    task = partial(_chunk_of_chances, source)
    array: da.Array = da.map_blocks(task, chances, name=name, dtype=source.dtype, meta=source.meta)
    return array


class _Source:
    """A draw with its arguments checked, and copied so that the caller cannot change them later."""

    def __init__(
        self,
        draw: Callable[..., Array],
        shape: Shape,
        seed: Seeds,
        offset: SupportsIndex,
        options: dict[str, Any],
    ) -> None:
        for name in ("out", "index"):
            if name in options:
                raise TypeError(f"a lazy draw takes no {name}=; index the array that it returns")
        self.draw, self.shape, self.offset = draw, checked_shape(shape), checked_offset(offset)
        self.seed = checked_seeds(seed) if is_sequence(seed) else checked_seed(seed)
        self.options = {name: _snapshot(name, value) for name, value in options.items()}
        self.ndim = len(self.shape)
        # Drawing no values checks the arguments now, rather than on a worker.
        self.meta = self.part((slice(0, 0),) * self.ndim)
        self.dtype = self.meta.dtype

    def part(self, index: tuple[slice, ...]) -> Array:
        return self.draw(self.shape, self.seed, self.offset, index=(..., *index), **self.options)

    def as_dask(self, chunks: Any) -> da.Array:
        chunks = self._checked_chunks(chunks)
        token = tokenize(self.shape, self.seed, self.offset, self.options, chunks)
        # Unlike map_blocks with block_info, this makes nothing for a chunk until it is wanted.
        array: da.Array = da.from_array(
            self,
            chunks,
            name=f"{self.draw.__name__}-{token}",
            getitem=_Source.part,
            meta=self.meta,
            inline_array=True,
        )
        return array

    def _checked_chunks(self, chunks: Any) -> Any:
        """Dask lets negative and unknown lengths through, and divides by a length of 0."""
        try:
            lengths = normalize_chunks(chunks, self.shape, dtype=self.dtype)
        except (ValueError, ZeroDivisionError) as error:
            raise ValueError(f"chunks cannot tile shape {self.shape}: {error}") from None
        if not all(length >= 0 for axis in lengths for length in axis):
            raise ValueError(f"chunks must have known lengths of 0 or more, not {chunks!r}")
        return lengths


def _snapshot(name: str, value: Any) -> Any:
    return as_array(name, value).copy() if exports_array(value) else copy.copy(value)


def _chunk_of_chances(source: _Source, p: Array, block_info: Any = None) -> Array:
    """`stateless_rng.bernoulli` would want the whole of p, where a task has only its chunk."""
    index = (..., *(slice(*bounds) for bounds in block_info[None]["array-location"]))
    gpu, device = source.options.get("gpu", DEFAULT_GPU), source.options.get("device", "auto")
    dtypes = (source.dtype.name,)
    draw = _draw.Draw(
        source.shape, source.seed, source.offset, None, dtypes, gpu, None, index, device
    )
    draw.describe(_draw.BERNOULLI_EACH)
    alone = _draw.Draw(p.shape, 0, 0, None, dtypes, gpu, None, ..., device)
    values: Array = draw.run(_elementwise._chances(p, alone, ...))
    return values
