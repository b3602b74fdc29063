"""torch.multinomial on CUDA, for weights of any layout."""

import torch

import stateless_rng
from stateless_rng import CudaGenerator
from stateless_rng.torch._layout import fill


def sample(
    stream: CudaGenerator, weights: torch.Tensor, count: int, replacement: bool
) -> torch.Tensor:
    if weights.ndim not in (1, 2) or not weights.is_floating_point():
        raise ValueError(
            f"weights must be floats of 1 or 2 dimensions, got {weights.dtype} of shape "
            f"{tuple(weights.shape)}"
        )
    if weights.numel() == 0:  # An error or an empty result, with no draw.
        return torch.multinomial(weights, count, replacement)
    if count == 1 or not replacement:
        column_major = 0 < weights.stride(0) < weights.stride(-1)
        # Beam sampling asks for more categories than are possible, and PyTorch allows it.
        too_few = 1 < count <= weights.shape[-1] and weights.count_nonzero(-1).min() < count
        if too_few or (column_major and 0 < count <= weights.shape[-1]):
            return _race_in_memory_order(stream, weights, count)
    return torch.from_numpy(stream.multinomial(weights, count, replacement=replacement)).clone()


def _race_in_memory_order(stream: CudaGenerator, weights: torch.Tensor, count: int) -> torch.Tensor:
    stateless_rng.multinomial(weights, 1, seed=0)  # Raises for weights that are no distribution.
    noise = fill(torch.empty_like(weights), stream.exponential)
    ratios = weights / noise
    # As in the fused race, float64 ranks the ratios that overflow or underflow.
    tie_breaks = torch.where(ratios.isinf() | (ratios == 0), weights.double() / noise.double(), 0)
    order = tie_breaks.argsort(dim=-1, descending=True, stable=True)
    ranks = ratios.gather(-1, order).argsort(dim=-1, descending=True, stable=True)
    return order.gather(-1, ranks[..., :count]).contiguous()
