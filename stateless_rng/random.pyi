from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from stateless_rng._types import Array
from stateless_rng.philox import Philox4x32

__all__ = ["Generator", "default_rng"]

class Generator(np.random.Generator):
    def __init__(self, bit_generator: Philox4x32, device: str = "auto") -> None: ...

@overload
def default_rng(
    seed: int | np.integer | Sequence[int] | Array | ISeedSequence | Philox4x32 | None = None,
    *,
    device: str = "auto",
) -> Generator: ...
@overload
def default_rng(
    seed: np.random.Generator | np.random.BitGenerator | np.random.RandomState,
    *,
    device: str = "auto",
) -> np.random.Generator: ...
