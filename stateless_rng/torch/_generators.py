"""A GPU stream for each torch.Generator.

The offset lives in bits of the generator's own state that its Mersenne Twister never reads. So
manual_seed, get_state, set_state and copying, which no mode sees, all act on it, and what the
generator draws on the CPU is unchanged.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from stateless_rng import CudaGenerator
from stateless_rng.torch._mersenne import MersenneState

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


def counts_as_cuda(generator: torch.Generator | None) -> bool:
    return generator is None or (
        generator.device.type == "cpu" and _address(generator) not in _on_cpu
    )


def draw_from(
    generator: torch.Generator | None, default: CudaGenerator, draw: Callable[..., Any], *args: Any
) -> Any:
    """Call `draw(stream, *args)`. A generator keeps its stream's new offset unless that fails."""
    if generator is None:
        return draw(default, *args)
    with _lock:
        state = MersenneState(generator.get_state())
        stream = CudaGenerator(generator.initial_seed(), gpu=default.gpu, offset=state.offset)
        result = draw(stream, *args)
        state.offset = stream.offset
        generator.set_state(state.tensor)
    return result


@contextmanager
def keeping_offset(generator: torch.Generator) -> Iterator[None]:
    """Guard a draw on the CPU, whose next twist would erase the offset."""
    offset = MersenneState(generator.get_state()).offset
    yield
    if offset:
        state = MersenneState(generator.get_state())
        state.offset = offset
        generator.set_state(state.tensor)
