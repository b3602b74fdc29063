"""Run PyTorch programs on the CPU with a GPU's random numbers. See docs/pytorch.md."""

from stateless_rng.torch._context import cpu_rng, cuda_rng
from stateless_rng.torch._dtensor import fill_dtensor
from stateless_rng.torch._generators import cpu_generator

__all__ = ["cpu_generator", "cpu_rng", "cuda_rng", "fill_dtensor"]
