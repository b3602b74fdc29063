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
    def check(self, given: Tensor) -> None: ...
    def bind(self, given: Tensor, source: Named | None) -> None: ...

def shadow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]: ...
def allocate(shadows: list[Shadow]) -> None: ...
def source_of(collection: Named | None) -> Named | None: ...
def given_variables(shadows: dict[str, Shadow]) -> dict[str, Tensor]: ...
def require_all_given(shadows: dict[str, Shadow]) -> None: ...
def update_variables(shadows: dict[str, Shadow], variables: Named | None, rate: float) -> None: ...
def update_values(shadows: dict[str, Shadow], values: Named, rate: float, debias: bool) -> None: ...
def find(shadows: dict[str, Shadow], key: object) -> Shadow | None: ...
