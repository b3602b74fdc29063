"""Dtypes as people name them."""

import functools
from typing import Any

import numpy as np

from stateless_rng._types import DType

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8", "bool")

# The least and greatest of the run of whole numbers that each dtype holds.
WHOLE_NUMBERS = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
    **{name: (-(2**bits), 2**bits) for name, bits in zip(FLOATS, (24, 53, 11, 8), strict=True)},
}

_AMBIGUOUS = ("float", "int")
_ALIASES = {
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "single": "float32",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
    "long": "int64",
}


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # slow to import, and most programs never need it

        name = ml_dtypes.bfloat16.__name__  # which the import has taught NumPy
    return np.dtype(name)


@functools.lru_cache(maxsize=256, typed=True)
def _name_of(dtype: DType) -> str:
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).strip().lower().rpartition(".")[2]
        name = _ALIASES.get(name, name)
        if name in FLOATS + INTEGERS + _AMBIGUOUS:
            return name
    resolved = np.dtype(dtype)
    return resolved.name if resolved.isnative else f"byte-swapped {resolved.name}"


def dtype_name(dtype: DType, allowed: tuple[str, ...], argument: str = "dtype") -> str:
    """The NumPy name of a dtype, which must be one of `allowed`."""
    try:
        name = _name_of(dtype)
    except (OverflowError, SyntaxError, TypeError, ValueError):  # NumPy parses strings as Python
        name = repr(dtype)
    if name in _AMBIGUOUS:
        raise ValueError(
            f"{argument} {dtype!r} is {name}32 in PyTorch but {name}64 in NumPy; say which"
        )
    if name not in allowed:
        raise ValueError(f"{argument} must be one of {', '.join(allowed)}, not {name}")
    return name


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same dtype in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder()
