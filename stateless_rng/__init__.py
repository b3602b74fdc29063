"""The random numbers of PyTorch and cuRAND on an NVIDIA GPU, bit for bit, on any CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from stateless_rng import ops
from stateless_rng._categorical import multinomial, randperm, sample_multinomial
from stateless_rng._core import instruction_set
from stateless_rng._cuda_generator import CudaGenerator
from stateless_rng._elementwise import (
    bernoulli,
    dropout_mask,
    exponential,
    normal,
    offset_step,
    randint,
    uniform,
)
from stateless_rng._gpus import GPUS
from stateless_rng._threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from stateless_rng import random
    from stateless_rng._ema import ExponentialMovingAverage
    from stateless_rng.philox import Philox4x32

__version__ = "0.1.0"

__all__ = [
    "GPUS",
    "CudaGenerator",
    "ExponentialMovingAverage",
    "Philox4x32",
    "bernoulli",
    "dropout_mask",
    "exponential",
    "get_num_threads",
    "instruction_set",
    "multinomial",
    "normal",
    "offset_step",
    "ops",
    "randint",
    "random",
    "randperm",
    "sample_multinomial",
    "set_num_threads",
    "uniform",
]


# What needs a slow or optional import is imported on first use.
_LAZY_CLASSES = {"ExponentialMovingAverage": "_ema", "Philox4x32": "philox"}
_LAZY_MODULES = ("dask", "random", "torch")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _LAZY_CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_LAZY_CLASSES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
