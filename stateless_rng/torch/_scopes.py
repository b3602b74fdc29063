"""Whether a draw ran on the GPU or on the CPU in the program that is being reproduced."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from stateless_rng import CudaGenerator


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.scopes: list[CudaScope | None] = []  # Outermost first; None is a cpu_rng block.


_thread = _ThreadState()


class CudaScope:
    """One cuda_rng block."""

    def __init__(self, generator: CudaGenerator) -> None:
        self.generator = generator
        self._scopes = _thread.scopes
        self._data_frames_at_entry = _count_data_frames()

    def takes_draws(self) -> bool:
        """False inside cpu_rng, inside another cuda_rng, and while data is being loaded."""
        innermost = bool(self._scopes) and self._scopes[-1] is self
        return innermost and _count_data_frames() <= self._data_frames_at_entry


def _count_data_frames() -> int:
    """Samplers, datasets and forked workers all run beneath a frame of torch.utils.data."""
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if _loads_data(frame.f_globals.get("__name__")):
            count += 1
        frame = frame.f_back
    return count


@functools.cache
def _loads_data(module: object) -> bool:
    return str(module).startswith("torch.utils.data.")


@contextmanager
def entered(scope: CudaScope | None) -> Iterator[None]:
    scopes = _thread.scopes
    scopes.append(scope)
    try:
        yield
    finally:
        scopes.pop()


def default_stream() -> CudaGenerator | None:
    """The generator of this thread's innermost cuda_rng block, if it is in one."""
    return next((scope.generator for scope in reversed(_thread.scopes) if scope), None)
