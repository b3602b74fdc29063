"""Carry torch.manual_seed and the saved states of fork_rng and checkpoint to the GPU's stream.

No mode sees those calls. They all go through a few module attributes, which are replaced while a
block is open, and which act as before for a thread that is not in one.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from stateless_rng.torch._mersenne import MersenneState
from stateless_rng.torch._scopes import default_stream


@dataclass
class StateThatNeedsBackwardInsideCudaRng:
    """What activation checkpointing saves in place of a tensor.

    After the block it would recompute with other masks and give wrong gradients. PyTorch refuses
    this object instead, and its error shows the class's name.
    """

    state: torch.Tensor


def _seed_the_stream(seed: int) -> None:
    stream = default_stream()
    if stream is not None:
        # PyTorch's own rules and errors for a seed.
        stream.manual_seed(torch.Generator().manual_seed(int(seed)).initial_seed())


class _DefaultGenerator:
    """torch.random's default generator, whose saved states also hold the GPU's stream."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.default_generator, name)

    def manual_seed(self, seed: int) -> torch.Generator:
        _seed_the_stream(seed)
        return torch.default_generator.manual_seed(seed)

    def seed(self) -> int:
        seed = torch.default_generator.seed()
        _seed_the_stream(seed)
        return seed

    def get_state(self) -> torch.Tensor | StateThatNeedsBackwardInsideCudaRng:
        state, stream = torch.default_generator.get_state(), default_stream()
        if stream is None:
            return state
        MersenneState(state).gpu_state = stream.get_state().tobytes()
        caller = sys._getframe(1).f_back  # Of torch.get_rng_state.
        if caller and caller.f_globals.get("__name__") == "torch.utils.checkpoint":
            return StateThatNeedsBackwardInsideCudaRng(state)
        return state

    def set_state(self, state: Any) -> torch.Generator:
        stream = default_stream()
        if stream is None:
            return torch.default_generator.set_state(state)
        if isinstance(state, StateThatNeedsBackwardInsideCudaRng):
            state = state.state
        torch.default_generator.set_state(state)
        if gpu_state := MersenneState(state).gpu_state:
            stream.set_state(gpu_state)
        return torch.default_generator


def _also_seeding_the_stream(seed_gpu: Callable[[int], None]) -> Callable[[int], None]:
    @functools.wraps(seed_gpu)
    def manual_seed(seed: int) -> None:
        _seed_the_stream(seed)
        seed_gpu(seed)

    return manual_seed


_HOOKS: list[tuple[Any, str, Callable[[Any], Any]]] = [
    (torch.random, "default_generator", lambda _: _DefaultGenerator()),
    (torch.cuda, "manual_seed", _also_seeding_the_stream),
    (torch.cuda, "manual_seed_all", _also_seeding_the_stream),
]
_lock = threading.Lock()
_open_blocks = 0
_originals: dict[tuple[Any, str], Any] = {}


@contextmanager
def seeding_hooks() -> Iterator[None]:
    """Install the hooks for the first block of any thread, and remove them after the last."""
    global _open_blocks
    with _lock:
        if _open_blocks == 0:
            for module, name, replace in _HOOKS:
                _originals[module, name] = getattr(module, name)
                setattr(module, name, replace(_originals[module, name]))
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if _open_blocks == 0:
                for (module, name), original in _originals.items():
                    setattr(module, name, original)
