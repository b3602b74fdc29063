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
from stateless_rng._ema import ExponentialMovingAverage
from stateless_rng._gpus import GPUS
from stateless_rng._threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from stateless_rng import random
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


def __getattr__(name: str) -> Any:
    """Import on use whatever needs a slow or optional module."""
    if name == "Philox4x32":
        return importlib.import_module("stateless_rng.philox").Philox4x32
    if name in ("dask", "random", "torch"):
        return importlib.import_module(f"stateless_rng.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
