from typing import Any

import numpy as np

from stateless_rng._ema_naming import Named
from stateless_rng._types import Array, Tensor

class Shadow:
    name: str
    label: str
    is_value: bool
    is_tensor: bool
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    axis_order: tuple[int, ...]
    array: Array
    weight: float
    given: Tensor
    source: Named | None
    def __init__(
        self,
        name: str,
        is_value: bool,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        axis_order: tuple[int, ...],
    ) -> None: ...
    def known_view(self, given: Tensor) -> Tensor: ...
    def check(self, given: Tensor) -> None: ...
    def bind(self, given: Tensor, source: Named | None) -> None: ...

def shadow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]: ...
def name_of(dtype: np.dtype[Any]) -> str: ...
def give_memory(shadows: list[Shadow]) -> None: ...
