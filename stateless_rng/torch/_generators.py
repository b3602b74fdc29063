"""A GPU stream for each torch.Generator.

The offset lives in bits of the generator's own state that its Mersenne Twister never reads. So
manual_seed, get_state, set_state and copying, which no mode sees, all act on it, and what the
generator draws on the CPU is unchanged.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from stateless_rng import CudaGenerator

_SPARE_BITS = 2**31 - 1
_TWIST_MATRIX = 0x9908B0DF


class MersenneState:
    """A writable view of a CPU generator's state tensor (CPUGeneratorImplStateLegacy).

    After the seed, `left`, `seeded` and `next` come 624 words, each padded to 64 bits.
    """

    def __init__(self, state: torch.Tensor) -> None:
        with torch._C._DisableFuncTorch():
            fields = state.numpy().view(np.uint32)
        self.words, self.padding = fields[6:1254:2], fields[7:1254:2]
        self._seed, self._next = int(fields[0]), int(fields[4])

    def _plain_first_word(self) -> int:
        """The low 31 bits of word 0 as PyTorch left them. Nothing reads them again."""
        if self._next == 0:  # Just seeded.
            return self._seed & _SPARE_BITS
        # The last step of the twist mixed them into word 623, and can be undone.
        mixed = int(self.words[623] ^ self.words[396])
        odd = mixed >> 31
        return ((mixed ^ odd * _TWIST_MATRIX) << 1 | odd) & _SPARE_BITS

    @property
    def offset(self) -> int:
        return 4 * (int(self.words[0]) & _SPARE_BITS ^ self._plain_first_word())

    @offset.setter
    def offset(self, offset: int) -> None:
        if offset // 4 > _SPARE_BITS:
            raise RuntimeError(
                f"cuda_rng keeps a torch.Generator's offset below 2**33, and this draw takes it to "
                f"{offset}; the default generator has no such limit"
            )
        self.words[0] ^= (self.offset ^ offset) // 4


_lock = threading.RLock()
# Operators get a new Python object for the same generator, so its address is the key.
_on_cpu: dict[int, Any] = {}


def _address(generator: Any) -> int:
    return int(generator._cdata)


def cpu_generator(generator: torch.Generator) -> torch.Generator:
    """Mark a generator as one that was a CPU generator in the GPU run too, and return it."""
    if not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, got {generator!r}")
    if generator.device.type != "cpu":
        raise ValueError(f"generator must be on the CPU, got one on {generator.device}")
    address = _address(generator)
    try:
        _on_cpu[address] = weakref.ref(generator, lambda _: _on_cpu.pop(address, None))
    except TypeError:  # Older PyTorch: keep it alive, so that its address is never reused.
        _on_cpu[address] = generator
    return generator


# No CUDA operator accepts it, so a call that names it drew on the CPU.
cpu_generator(torch.default_generator)


def counts_as_cuda(generator: torch.Generator) -> bool:
    return generator.device.type == "cpu" and _address(generator) not in _on_cpu


def _store_offset(generator: torch.Generator, offset: int) -> None:
    state = generator.get_state()
    MersenneState(state).offset = offset
    generator.set_state(state)


@contextmanager
def stream_of(generator: torch.Generator, gpu: Any) -> Iterator[CudaGenerator]:
    """The generator's GPU stream. Its new offset is kept unless the draw fails."""
    with _lock:
        stream = CudaGenerator(generator.initial_seed(), gpu=gpu)
        stream.offset = MersenneState(generator.get_state()).offset
        yield stream
        _store_offset(generator, stream.offset)


@contextmanager
def keeping_offset(generator: torch.Generator) -> Iterator[None]:
    """Guard a draw on the CPU, whose next twist would erase the offset."""
    offset = MersenneState(generator.get_state()).offset
    yield
    if offset:
        _store_offset(generator, offset)
