from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

from numpy.random import BitGenerator
from numpy.random.bit_generator import ISeedSequence

from stateless_rng._types import Array

class Philox4x32(BitGenerator):
    def __init__(
        self,
        seed: SupportsIndex | Sequence[int] | Array | ISeedSequence | None = None,
        subsequence: SupportsIndex = 0,
        offset: SupportsIndex = 0,
    ) -> None: ...
    @property  # type: ignore[override]
    def state(self) -> dict[str, Any]: ...
    @state.setter
    def state(self, state: dict[str, Any]) -> None: ...
    def advance(self, delta: SupportsIndex) -> Self: ...
    def jumped(self, jumps: SupportsIndex = 1) -> Self: ...
