"""A seed and an offset that move as those of PyTorch's CUDA generator do."""

import struct
from typing import Any, Self, SupportsIndex

import numpy as np

from stateless_rng import _categorical, _elementwise
from stateless_rng._arrays import as_array
from stateless_rng._cursor import Cursor
from stateless_rng._gpus import gpu_threads
from stateless_rng._types import Array, Gpu, Seeds, Shape, Tensor

_STATE = struct.Struct("<QQ")  # seed, offset


class CudaGenerator:
    """Successive draws of one GPU after `torch.manual_seed(seed)`.

    Each method is the function of that name, without its seed, offset and gpu. With a sequence of
    seeds, each row of a draw has a generator of its own. Threads may share a CudaGenerator: no
    two draws get the same offset.
    """

    def __init__(self, seed: Seeds, gpu: Gpu, *, offset: SupportsIndex = 0) -> None:
        gpu_threads(gpu)
        self._cursor: Any = Cursor(seed, offset)  # passed as the seed, which has the draw move it
        self._gpu = gpu if isinstance(gpu, str) else (int(gpu[0]), int(gpu[1]))

    @property
    def gpu(self) -> Gpu:
        return self._gpu

    @property
    def seed(self) -> int | list[int]:
        """The seed, unsigned; or the rows' seeds."""
        cursor = self._cursor
        return int(cursor.seed) if cursor.seeds is None else list(map(int, cursor.seeds))

    @property
    def offset(self) -> int:
        """Where the next draw starts. It can be assigned any multiple of 4."""
        offset: int = self._cursor.offset
        return offset

    @offset.setter
    def offset(self, offset: SupportsIndex) -> None:
        self._cursor.offset = offset

    def manual_seed(self, seed: Seeds) -> Self:
        """Start again from this seed, at offset 0."""
        self._cursor = Cursor(seed, 0)
        return self

    def get_state(self) -> Array:
        """The 16 bytes of `torch.cuda.get_rng_state()`, as a uint8 array."""
        cursor = self._cursor
        if cursor.seeds is not None:
            raise ValueError(
                f"a state holds one seed, but this generator has {len(cursor.seeds)}; pickle it"
            )
        return np.frombuffer(_STATE.pack(cursor.seed, cursor.offset), np.uint8).copy()

    def set_state(self, state: bytes | Tensor) -> Self:
        """Continue from `get_state()` or `torch.cuda.get_rng_state()`."""
        array = as_array("state", memoryview(state) if isinstance(state, bytes) else state)
        if array.shape != (_STATE.size,):
            raise ValueError(
                f"state must be the {_STATE.size} bytes of torch.cuda.get_rng_state(), "
                f"not of shape {array.shape}"
            )
        if array.dtype.kind not in "iu" or (array.astype(np.uint8) != array).any():
            raise ValueError(f"state must hold bytes, not {array!r}")
        self._cursor = Cursor(*_STATE.unpack(array.astype(np.uint8).tobytes()))
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"seed": self.seed, "gpu": self.gpu, "offset": self.offset}

    def __setstate__(self, state: dict[str, Any]) -> None:
        CudaGenerator.__init__(self, **state)

    def __repr__(self) -> str:
        return f"CudaGenerator({self.seed}, gpu={self.gpu!r}, offset={self.offset})"

    def normal(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.normal`: mean, std, dtype, out, index, device."""
        return _elementwise.normal(shape, self._cursor, 0, gpu=self._gpu, **options)

    def uniform(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.uniform`: low, high, dtype, out, index, device."""
        return _elementwise.uniform(shape, self._cursor, 0, gpu=self._gpu, **options)

    def exponential(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.exponential`: rate, dtype, out, index, device."""
        return _elementwise.exponential(shape, self._cursor, 0, gpu=self._gpu, **options)

    def randint(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.randint`: low, high, dtype, out, index, device."""
        return _elementwise.randint(shape, self._cursor, 0, gpu=self._gpu, **options)

    def bernoulli(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.bernoulli`: p, dtype, out, index, device."""
        return _elementwise.bernoulli(shape, self._cursor, 0, gpu=self._gpu, **options)

    def dropout_mask(self, shape: Shape, **options: Any) -> Any:
        """`stateless_rng.dropout_mask`: p, dtype, out, index, device."""
        return _elementwise.dropout_mask(shape, self._cursor, 0, gpu=self._gpu, **options)

    def randperm(self, n: SupportsIndex, **options: Any) -> Any:
        """`stateless_rng.randperm`: dtype, out, device."""
        return _categorical.randperm(n, self._cursor, 0, gpu=self._gpu, **options)

    def multinomial(
        self, weights: Tensor, num_samples: SupportsIndex, replacement: bool = False, **options: Any
    ) -> Any:
        """`stateless_rng.multinomial`: device."""
        return _categorical.multinomial(
            weights, num_samples, self._cursor, 0, replacement, gpu=self._gpu, **options
        )

    def sample_multinomial(
        self,
        cdf: Tensor,
        num_samples: SupportsIndex,
        norm_probs: Tensor = None,
        *,
        device: str = "auto",
    ) -> Array:
        """`stateless_rng.sample_multinomial`."""
        return _categorical.sample_from_cdf(
            "cdf", cdf, norm_probs, num_samples, self._cursor, 0, device
        )


# Pickles name the public place, which outlives any private module.
CudaGenerator.__module__ = "stateless_rng"
