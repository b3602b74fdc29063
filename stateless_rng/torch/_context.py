"""The two context managers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from stateless_rng import CudaGenerator
from stateless_rng.torch._dispatch_mode import DrawMode
from stateless_rng.torch._function_mode import CallMode
from stateless_rng.torch._scopes import CudaScope, entered
from stateless_rng.torch._seeding import seeding_hooks


@contextmanager
def cuda_rng(gpu: str | tuple[int, int]) -> Iterator[CudaGenerator]:
    """Make this thread's random operators on CPU tensors draw what they would on `gpu`.

    Yields the stand-in for that GPU's default generator, which starts from
    `torch.initial_seed()` at offset 0. An operator that cannot be reproduced raises RuntimeError.
    """
    scope = CudaScope(CudaGenerator(torch.initial_seed(), gpu=gpu))
    draws = DrawMode(scope)
    with entered(scope), seeding_hooks(), draws, CallMode(draws):
        yield scope.generator


@contextmanager
def cpu_rng() -> Iterator[None]:
    """Inside `cuda_rng`, leave a stretch of code to PyTorch's own CPU generator."""
    with entered(None):
        yield
