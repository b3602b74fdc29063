"""The types that the public functions share."""

from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | Array
Seeds: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | Array
Real: TypeAlias = SupportsFloat
Gpu: TypeAlias = str | tuple[int, int]

# PyTorch is optional, so its types cannot be named here.
DType: TypeAlias = Any  # a name, or a NumPy or PyTorch dtype
Tensor: TypeAlias = Any  # an array, a CPU tensor, or another buffer or DLPack exporter
Index: TypeAlias = Any  # whatever np.s_ makes of integers, slices, Ellipsis and None
