"""The random numbers of PyTorch and cuRAND on an NVIDIA GPU, bit for bit, on any CPU."""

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

__version__ = "0.1.0"

__all__ = [
    "GPUS",
    "CudaGenerator",
    "ExponentialMovingAverage",
    "bernoulli",
    "dropout_mask",
    "exponential",
    "get_num_threads",
    "instruction_set",
    "normal",
    "offset_step",
    "randint",
    "set_num_threads",
    "uniform",
]
