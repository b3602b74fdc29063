from typing import Any, SupportsIndex

from stateless_rng._draw import Draw
from stateless_rng._types import Array, DType, Gpu, Index, Real, Seeds, Shape, Tensor

def normal(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    mean: Real = 0.0,
    std: Real = 1.0,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
def offset_step(shape: Shape, *, dtype: DType = None, gpu: Gpu = "H20") -> int: ...
def uniform(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    low: Real = 0.0,
    high: Real = 1.0,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
def exponential(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    rate: Real = 1.0,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
def randint(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    low: SupportsIndex = 0,
    high: SupportsIndex,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
def _chances(p: Tensor, draw: Draw, index: Index) -> Array: ...
def bernoulli(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    p: Real | Tensor = 0.5,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
def dropout_mask(
    shape: Shape,
    seed: Seeds,
    offset: SupportsIndex = 0,
    *,
    p: Real = 0.5,
    dtype: DType = None,
    gpu: Gpu = "H20",
    out: Tensor = None,
    index: Index = ...,
    device: str = "auto",
) -> Any: ...
