"""CANN's stateless operators, with their arguments and rules."""

from typing import Any, SupportsIndex

import numpy as np

from stateless_rng._arguments import is_sequence, real_number, whole_number
from stateless_rng._arrays import as_array
from stateless_rng._categorical import sample_from_cdf
from stateless_rng._dtypes import dtype_name
from stateless_rng._elementwise import normal
from stateless_rng._types import Array, Shape, Tensor

__all__ = ["stateless_normal", "stateless_sample_multinomial"]

_DTYPES = ("float32", "float16", "bfloat16")


def _tensor(name: str, value: Tensor) -> Array:
    """In a list too, Python numbers count as float32."""
    array = as_array(name, value, brief=True)
    is_numbers = isinstance(value, list | tuple) and array.dtype in (np.float64, np.int64)
    return array.astype(np.float32) if is_numbers else array


def _int64(name: str, value: SupportsIndex | Tensor) -> int:
    number = whole_number(name, as_array(name, value) if isinstance(value, list | tuple) else value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} must fit int64, not {number}")
    return number


def _first_item(name: str, value: Tensor) -> tuple[float, str]:
    """Item 0 of a scalar or a tensor, and its dtype."""
    if isinstance(value, float) or not (is_sequence(value) or hasattr(value, "dtype")):
        return real_number(name, value), "float32"
    array = _tensor(name, value)
    dtype = dtype_name(array.dtype, _DTYPES, f"the dtype of {name}")
    if array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, and so no item 0")
    return float(array.flat[0]), dtype


def stateless_normal(
    shape: Shape,
    seed: SupportsIndex | Tensor,
    offset: SupportsIndex | Tensor,
    mean: float | Tensor,
    stdev: float | Tensor,
    *,
    device: str = "auto",
) -> Any:
    """StatelessNormal: `BoxMuller(Philox(seed, offset)) * stdev + mean` in the H20's layout.

    `mean` and `stdev` share one dtype (float32, float16 or bfloat16; Python numbers count as
    float32), which is the result's. Of a tensor, only item 0 counts.
    """
    (mean, dtype), (stdev, stdev_dtype) = _first_item("mean", mean), _first_item("stdev", stdev)
    if dtype != stdev_dtype:
        raise TypeError(f"mean and stdev must have one dtype, not {dtype} and {stdev_dtype}")
    if not 0 <= stdev < 2**128:
        raise ValueError(f"stdev must be zero or more, and fit float32, not {stdev}")
    seed, offset = _int64("seed", seed), _int64("offset", offset)
    return normal(shape, seed, offset, mean=mean, std=stdev, dtype=dtype, gpu="H20", device=device)


def stateless_sample_multinomial(
    x: Tensor,
    norm_probs: Tensor | None,
    seed: SupportsIndex | Tensor,
    offset: SupportsIndex | Tensor,
    num_samples: SupportsIndex,
    *,
    device: str = "auto",
) -> Array:
    """StatelessSampleMultinomial: for each u in (0, 1], the least k with `u <= x[..., k]`.

    `x` holds cumulative distributions of shape (C,) or (N, C), in float32, float16 or bfloat16.
    `norm_probs` is None or of the same shape and dtype, and says which categories are impossible.
    """
    x = _tensor("x", x)
    dtype = dtype_name(x.dtype, _DTYPES, "the dtype of x")
    if norm_probs is not None:
        norm_probs = _tensor("norm_probs", norm_probs)
        dtype_name(norm_probs.dtype, (dtype,), "the dtype of norm_probs")
    seed, offset = _int64("seed", seed), _int64("offset", offset)
    return sample_from_cdf("x", x, norm_probs, num_samples, seed, offset, device)
