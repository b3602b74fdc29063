from typing import Any

from stateless_rng._types import Array, DType, Gpu, Index, Tensor

BERNOULLI_EACH: int
CORE_DTYPES: dict[str, int]

class Draw:
    def __init__(
        self,
        shape: object,
        seed: object,
        offset: object,
        dtype: DType,
        dtypes: tuple[str, ...],
        gpu: Gpu,
        out: Tensor,
        index: Index,
        device: str,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def part_shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def target(self) -> Array | None: ...
    def describe(self, distribution: int, first: float = 0, second: float = 0) -> bool: ...
    def run(self, chances: Array | None = None, moves_offset: bool = True) -> Any: ...
