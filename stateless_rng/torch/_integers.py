"""Tensor.random_ on CUDA, in each of its ranges (ATen/native/DistributionTemplates.h)."""

import torch

from stateless_rng import CudaGenerator
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._layout import INDEX_LIMIT, check_writable, fill, memory_order

_INT64_MIN = -(2**63)
_DIGITS = {torch.bfloat16: 8, torch.float16: 11, torch.float32: 24, torch.float64: 53}


def largest(dtype: torch.dtype) -> int:
    """Up to here the dtype holds every integer."""
    if dtype in _DIGITS:
        return 1 << _DIGITS[dtype]
    return 1 if dtype == torch.bool else int(torch.iinfo(dtype).max)


def _inside(bound: int, inward: int, dtype: torch.dtype) -> int:
    """Move a bound inward by a float's spacing if its neighbour would round out of the range."""
    neighbour = bound + inward
    rounded = int(torch.tensor(neighbour, device="cpu").to(dtype))
    # PyTorch casts back to int64, which on an x86 host turns 2**63 into the lowest value.
    escapes = rounded < bound if inward > 0 else bound <= rounded < 2**63
    if not escapes:
        return bound
    return rounded + (inward << (abs(neighbour).bit_length() - _DIGITS[dtype]))


def _draw_int64(stream: CudaGenerator, like: torch.Tensor, low: int, high: int) -> torch.Tensor:
    """What `like` would get, for ranges that must be worked on before they fit its dtype."""
    check_writable(like)
    if like.numel() * 8 >= INDEX_LIMIT and like.element_size() != 8:
        raise cannot_reproduce(f"random_ over this range on 2**28 or more of {like.dtype}")
    wide = torch.empty_like(like, dtype=torch.int64)
    return fill(wide, stream.randint, memory_order(like), low=low, high=high)


def _fill_all_bits(stream: CudaGenerator, tensor: torch.Tensor) -> torch.Tensor:
    """randint's widest range folds 64 one bits onto 0, so the lowest bit comes from a second."""
    offset = stream.offset
    bits = _draw_int64(stream, tensor, _INT64_MIN, 2**63 - 1) ^ _INT64_MIN
    stream.offset = offset
    odd = _draw_int64(stream, tensor, 0, 2**62) & 1
    return tensor.copy_(torch.where(bits == 0, -odd, bits))


def fill_range(
    stream: CudaGenerator, tensor: torch.Tensor, low: int, high: int | None
) -> torch.Tensor:
    dtype = tensor.dtype
    if tensor.numel() == 0:  # PyTorch has not looked at its dtype.
        return tensor
    if high is None and low == _INT64_MIN:
        return _fill_all_bits(stream, tensor)
    if dtype in _DIGITS:
        low = _inside(low, 1, dtype)
        high = None if high is None else _inside(high, -1, dtype)
    if high is None:
        high = largest(dtype) + 1
    if dtype in _DIGITS and max(-low, high - 1) > largest(dtype):
        return tensor.copy_(_draw_int64(stream, tensor, low, high))
    return fill(tensor, stream.randint, low=low, high=high)


def fill_default_range(stream: CudaGenerator, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.int32:
        return fill_range(stream, tensor, 0, None)
    # One word for each element, where randint would take two for a range of 2**31. The word
    # follows from its remainders by 2**27 and by 33.
    offset = stream.offset
    low_bits = _draw_int64(stream, tensor, 0, 2**27)
    stream.offset = offset
    high_bits = (_draw_int64(stream, tensor, 0, 33) - low_bits) * pow(2**27, -1, 33) % 33
    return tensor.copy_(high_bits % 16 * 2**27 + low_bits)
