"""Draws of indices: categories from a CDF or from weights, and permutations."""

from typing import Any, SupportsIndex

import numpy as np

from stateless_rng._arguments import whole_number
from stateless_rng._arrays import as_array, writable_view
from stateless_rng._backend import checked_device
from stateless_rng._dtypes import FLOATS, INTEGERS, WHOLE_NUMBERS, dtype_name, native, numpy_dtype
from stateless_rng._gpus import DEFAULT_GPU, gpu_threads
from stateless_rng._permutation import permute
from stateless_rng._sampling import MAX_CATEGORIES, invert, race
from stateless_rng._tensors import mark_written
from stateless_rng._types import Array, DType, Gpu, Tensor

MAX_ROWS = 2**35
MAX_PERMUTATION = 2**31 - 1  # PyTorch's limit on a GPU


def _rows(name: str, value: Tensor) -> Array:
    """A view with one row for each distribution."""
    array = as_array(name, value, brief=True)
    if array.ndim not in (1, 2) or not 1 <= array.shape[-1] <= MAX_CATEGORIES:
        raise ValueError(
            f"{name} must have shape (C,) or (N, C) with C from 1 to 2**24, not {array.shape}"
        )
    if array.size // array.shape[-1] > MAX_ROWS:
        raise ValueError(f"{name} has shape {array.shape}; the limit is 2**35 rows")
    dtype_name(native(array.dtype), FLOATS + INTEGERS, f"the dtype of {name}")
    return array


def _sample_count(num_samples: SupportsIndex, table: Array) -> int:
    count = whole_number("num_samples", num_samples)
    if count < 1:
        raise ValueError(f"num_samples must be positive, not {count}")
    if count * max(table.size // table.shape[-1], 1) >= 2**60:
        raise ValueError(f"num_samples={count} is too large for an array")
    return count


def sample_from_cdf(
    name: str,
    cdf: Tensor,
    norm_probs: Tensor,
    num_samples: SupportsIndex,
    seed: object,
    offset: object,
    device: str,
) -> Array:
    """`name` is what the caller calls the CDF."""
    table = _rows(name, cdf)
    count = _sample_count(num_samples, table)
    probs = None if norm_probs is None else _rows("norm_probs", norm_probs)
    if probs is not None and probs.shape != table.shape:
        raise ValueError(f"norm_probs must have {name}'s shape {table.shape}, not {probs.shape}")
    rows, probs = np.atleast_2d(table), None if probs is None else np.atleast_2d(probs)
    samples = invert(name, rows, probs, False, count, seed, offset, checked_device(device))
    return samples if table.ndim == 2 else samples.reshape(count)


def sample_multinomial(
    cdf: Tensor,
    num_samples: SupportsIndex,
    seed: SupportsIndex,
    offset: SupportsIndex = 0,
    norm_probs: Tensor = None,
    *,
    device: str = "auto",
) -> Array:
    """Sample with replacement from cumulative distributions of shape (C,) or (N, C).

    The result is int64, of shape (num_samples,) or (N, num_samples), and the same on every GPU.
    A category is never returned if its entry in `norm_probs` is zero or, without those, if its
    sum equals the one before.
    """
    return sample_from_cdf("cdf", cdf, norm_probs, num_samples, seed, offset, device)


def multinomial(
    weights: Tensor,
    num_samples: SupportsIndex,
    seed: SupportsIndex,
    offset: SupportsIndex = 0,
    replacement: bool = False,
    *,
    gpu: Gpu = DEFAULT_GPU,
    device: str = "auto",
) -> Array:
    """What `torch.multinomial` draws on `gpu` from weights of shape (C,) or (N, C).

    The stream depends on the weights' dtype; Python numbers and integers count as float64.
    The result is int64, of shape (num_samples,) or (N, num_samples).
    """
    table = _rows("weights", weights)
    count = _sample_count(num_samples, table)
    threads, backend = gpu_threads(gpu), checked_device(device)
    if not isinstance(replacement, int | np.bool_):
        raise TypeError(f"replacement must be True or False, not {replacement!r}")
    rows = table if table.ndim == 2 else table[None]
    if replacement and count > 1:
        samples = invert("weights", rows, None, True, count, seed, offset, backend)
    elif count > table.shape[-1]:
        raise ValueError(
            f"num_samples={count} is more than the {table.shape[-1]} categories in each row of "
            "weights, which is too many without replacement"
        )
    else:
        samples = race(rows, count, seed, offset, threads)
    return samples if table.ndim == 2 else samples.reshape(count)


def randperm(
    n: SupportsIndex,
    seed: SupportsIndex,
    offset: SupportsIndex = 0,
    *,
    dtype: DType = None,
    gpu: Gpu = DEFAULT_GPU,
    out: Tensor = None,
    device: str = "auto",
) -> Any:
    """What `torch.randperm(n)` draws on `gpu`. int64 by default. The sort runs on the CPU."""
    n = whole_number("n", n)
    if not 0 <= n <= MAX_PERMUTATION:
        raise ValueError(f"n must be from 0 to 2**31 - 1, not {n}")
    checked_device(device)
    allowed = INTEGERS + FLOATS if dtype is None else (dtype_name(dtype, INTEGERS + FLOATS),)
    target = None if out is None else writable_view("out", out, brief=True)
    name = allowed[0] if target is None else dtype_name(target.dtype, allowed, "the dtype of out")
    if n - 1 > WHOLE_NUMBERS[name][1]:
        raise ValueError(f"n={n} is too large for {name}")
    if target is not None and target.shape != (n,):
        raise ValueError(f"out must have shape {(n,)}, not {target.shape}")
    order = permute(n, seed, offset, gpu_threads(gpu))
    if target is None:
        return order.astype(numpy_dtype(name), copy=False)
    target[...] = order
    mark_written(out)
    return out
