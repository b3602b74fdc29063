"""NumPy views of whatever holds an array: lists, buffers, PyTorch tensors, DLPack exporters."""

import math

import numpy as np

from stateless_rng._tensors import ask_for_huge_pages, is_torch_tensor, view_of_tensor
from stateless_rng._types import Array, Tensor


def exports_array(value: object) -> bool:
    """From NumPy 2.6, its scalars and their classes have `__dlpack__` too."""
    return hasattr(value, "__dlpack__") and not isinstance(value, (np.generic, type))


def as_array(name: str, value: Tensor, brief: bool = False) -> Array:
    """An input as an array, sharing its memory where it has any. See view_of_tensor."""
    if type(value) is np.ndarray:
        return value
    if is_torch_tensor(value):
        return view_of_tensor(name, value, brief)
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them first")
    try:
        if exports_array(value) and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as an array on the CPU: {error}") from None


def _overlaps_itself(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    axes = sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if n > 1)
    reach, nested = itemsize, True
    for stride, length in axes:
        nested &= stride >= reach
        reach += stride * (length - 1)
    if nested or reach < math.prod(shape) * itemsize:
        return not nested
    # Interleaved axes: only listing the addresses can tell.
    addresses = sum(np.ix_(*(stride * np.arange(length) for stride, length in axes)), np.array(0))
    return bool((np.diff(np.sort(addresses, axis=None)) < itemsize).any())


def refuse_overlap(name: str, shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> None:
    """Elements of `size` bytes must each have memory of their own."""
    if all(shape) and _overlaps_itself(shape, strides, size):
        raise ValueError(f"{name} overlaps itself: its shape is {shape} and its strides {strides}")


def writable_view(name: str, value: Tensor, brief: bool = False) -> Array:
    """An output's own memory, in which every element can be given a value of its own."""
    if isinstance(value, np.ndarray):
        array = value.view(np.ndarray)
    elif is_torch_tensor(value):
        array = view_of_tensor(name, value, brief)
        if brief:
            ask_for_huge_pages(array)
    else:
        try:
            array = np.asarray(memoryview(value))
        except (BufferError, TypeError, ValueError):
            if not exports_array(value):
                kind = type(value).__name__
                raise TypeError(f"{name} must be an array or a tensor, not a {kind}") from None
            try:
                array = np.from_dlpack(value)
            except (BufferError, RuntimeError) as error:
                raise ValueError(f"{name} cannot be written from the CPU: {error}") from None
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not array.flags.forc:
        refuse_overlap(name, array.shape, array.strides, array.itemsize)
    return array
