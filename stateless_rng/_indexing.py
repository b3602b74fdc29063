"""A basic NumPy index, as a range on each axis of a tensor that is never made."""

import operator
from typing import NamedTuple

from stateless_rng._types import Index


class Part(NamedTuple):
    shape: tuple[int, ...]
    ranges: list[range]  # one for each axis of the whole
    positions: list[int | None]  # where each of those axes is in `shape`, if it is kept
    is_scalar: bool  # NumPy would give a scalar, not an array


def _range_of(entry: Index, length: int, axis: int) -> range:
    if isinstance(entry, slice):
        try:
            return range(length)[entry]
        except (TypeError, ValueError) as error:
            raise type(error)(f"index {entry!r}: {error}") from None
    is_advanced = getattr(entry, "ndim", 0) or "bool" in str(getattr(entry, "dtype", type(entry)))
    if is_advanced or not hasattr(entry, "__index__"):
        raise TypeError(
            f"index takes integers, slices, Ellipsis and None, not an advanced index: {entry!r}"
        )
    position = operator.index(entry)
    if not -length <= position < length:
        raise OutOfBounds(f"index {position} is out of bounds for axis {axis} of length {length}")
    return range(position % length, position % length + 1)


class OutOfBounds(IndexError, ValueError):
    """An IndexError as in NumPy, and a ValueError like all bad input here."""


def select(shape: tuple[int, ...], index: Index) -> Part:
    entries = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, entry in enumerate(entries) if entry is Ellipsis]
    unnamed = len(shape) - sum(entry is not None and entry is not Ellipsis for entry in entries)
    if len(ellipses) > 1:
        raise OutOfBounds(f"index {index!r} has more than one Ellipsis")
    if unnamed < 0:
        raise OutOfBounds(f"index {index!r} has more axes than shape {shape}")
    gap = ellipses[0] if ellipses else len(entries)
    entries[gap : gap + 1] = [slice(None)] * unnamed

    lengths: list[int] = []
    ranges: list[range] = []
    positions: list[int | None] = []
    for entry in entries:
        if entry is None:
            lengths.append(1)
            continue
        ranges.append(_range_of(entry, shape[len(ranges)], len(ranges)))
        positions.append(len(lengths) if isinstance(entry, slice) else None)
        if isinstance(entry, slice):
            lengths.append(len(ranges[-1]))
    return Part(tuple(lengths), ranges, positions, not lengths and not ellipses)
