import numpy as np
from numpy.typing import NDArray

class Cursor:
    offset: int
    def __init__(self, seed: object, offset: object) -> None: ...
    @property
    def seed(self) -> int: ...
    @property
    def seeds(self) -> NDArray[np.uint64] | None: ...
