# mypy: allow-untyped-calls
"""The random operators that have a CUDA kernel of their own, as that kernel draws.

PyTorch builds the rest (randn, rand_like, ...) from these on every device. Each function takes its
operator's arguments in the schema's order, without the generator.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._prims_common.wrappers import _maybe_resize_out

from stateless_rng import CudaGenerator
from stateless_rng.torch import _integers, _multinomial
from stateless_rng.torch._dropout import fused_dropout
from stateless_rng.torch._dtensor import is_dtensor
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._layout import check_writable, fill, shared_order

aten = torch.ops.aten
_RANDOM_FROM = getattr(aten.random_, "from")
_scratch = torch.Generator()


def _try_on_cpu(operator: OpOverload, dtype: torch.dtype, size: int, *parameters: Any) -> None:
    with torch._C._DisableTorchDispatch():
        operator(torch.empty(size, dtype=dtype), *parameters, generator=_scratch)


_try_on_cpu_once = functools.lru_cache(maxsize=1024)(_try_on_cpu)


@dataclass
class Call:
    operator: OpOverload
    stream: CudaGenerator

    def check(self, tensor: Tensor, *parameters: Any, may_warn: bool = False) -> None:
        """Get PyTorch's own errors and warnings, by drawing at most one value on the CPU."""
        check = _try_on_cpu if may_warn else _try_on_cpu_once
        check(self.operator, tensor.dtype, min(tensor.numel(), 1), *parameters)

    def refuse_dtensors(self, *tensors: Tensor | None) -> None:
        if any(map(is_dtensor, tensors)):
            raise cannot_reproduce(f"{self.operator.name()} on a DTensor")


def _real_parts(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _normal_(call: Call, tensor: Tensor, mean: float, std: float) -> Tensor:
    call.check(tensor, mean, std)
    if tensor.is_complex():
        std /= math.sqrt(2)
    fill(_real_parts(tensor), call.stream.normal, mean=mean, std=std)
    return tensor


def _uniform_(call: Call, tensor: Tensor, low: float, high: float) -> Tensor:
    call.check(tensor, low, high)
    fill(_real_parts(tensor), call.stream.uniform, low=low, high=high)
    return tensor


def _exponential_(call: Call, tensor: Tensor, rate: float) -> Tensor:
    call.check(tensor, rate)
    return fill(tensor, call.stream.exponential, rate=rate)


def _bernoulli_(call: Call, tensor: Tensor, p: float) -> Tensor:
    call.check(tensor, p)
    return fill(tensor, call.stream.bernoulli, p=p)


def _random_(call: Call, tensor: Tensor) -> Tensor:
    call.check(tensor)
    return _integers.fill_default_range(call.stream, tensor)


def _random_to_(call: Call, tensor: Tensor, high: int) -> Tensor:
    return _random_from_(Call(_RANDOM_FROM, call.stream), tensor, 0, high)


def _random_from_(call: Call, tensor: Tensor, low: int, high: int | None) -> Tensor:
    call.check(tensor, low, high, may_warn=tensor.is_floating_point())
    return _integers.fill_range(call.stream, tensor, low, high)


def _normal(
    call: Call, mean: Tensor | float, std: Tensor | float, out: Tensor | None = None
) -> Tensor:
    """With a tensor among them, the mean and std are applied in steps that each round."""
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    call.refuse_dtensors(*tensors, out)
    if isinstance(std, Tensor):
        if std.is_complex() or not (std >= 0).all():
            raise ValueError("normal expects all elements of std to be real and >= 0.0")
    elif out is not None:
        tensors.append(out)  # In this form alone, the mean is broadcast against out.
    shape = torch.broadcast_tensors(*tensors)[0].shape
    out = tensors[0].new_empty(shape) if out is None else _maybe_resize_out(out, shape)
    standard = Call(aten.normal_.default, call.stream)
    if not isinstance(std, Tensor):
        return _normal_(standard, out, 0.0, std).add_(mean)
    if not isinstance(mean, Tensor):
        mean = out.new_full((), mean)
    return _normal_(standard, out, 0.0, 1.0).mul_(std).add_(mean)


def _bernoulli_each_(call: Call, tensor: Tensor, p: Tensor) -> Tensor:
    call.refuse_dtensors(tensor, p)
    if tensor.numel() == 0:
        return tensor
    if not p.is_floating_point() or tensor.is_complex():
        raise ValueError(f"cannot draw {tensor.dtype} from probabilities of {p.dtype}")
    check_writable(tensor)
    p = p.detach().to(torch.float64 if tensor.dtype == torch.float64 else torch.float32)
    p = p.expand(tensor.shape)
    order = shared_order(tensor, p)
    return fill(tensor, call.stream.bernoulli, order, p=p.permute(order))


def _bernoulli(call: Call, p: Tensor) -> Tensor:
    return _bernoulli_each_(call, torch.empty_like(p, memory_format=torch.contiguous_format), p)


def _bernoulli_out(call: Call, p: Tensor, out: Tensor) -> Tensor:
    return _bernoulli_each_(call, out.resize_(p.shape), p)


def _randperm_out(call: Call, n: int, out: Tensor) -> Tensor:
    call.refuse_dtensors(out)
    # PyTorch's errors for the dtype, and then for an n that it cannot hold.
    call.operator(min(n, 1), generator=_scratch, out=out.new_empty(0))
    if n - 1 > _integers.largest(out.dtype):
        call.operator(n, generator=_scratch, out=out.new_empty(0))
    out.resize_(n)
    return out.copy_(torch.from_numpy(call.stream.randperm(n))) if n else out


def _sample_multinomial(
    call: Call, weights: Tensor, count: int, replacement: bool, out: Tensor | None = None
) -> Tensor:
    call.refuse_dtensors(weights, out)
    if out is not None and out.dtype != torch.int64:
        raise ValueError(f"out must be of torch.int64, got {out.dtype}")
    samples = _multinomial.sample(call.stream, weights, count, replacement)
    return samples if out is None else out.resize_(samples.shape).copy_(samples)


def _native_dropout(call: Call, tensor: Tensor, p: float, train: bool | None) -> Any:
    return fused_dropout(call.stream, tensor, p)


OPERATORS: dict[OpOverload, Callable[..., Any]] = {
    aten.normal_.default: _normal_,
    aten.uniform_.default: _uniform_,
    aten.exponential_.default: _exponential_,
    aten.bernoulli_.float: _bernoulli_,
    aten.bernoulli_.Tensor: _bernoulli_each_,
    aten.bernoulli.default: _bernoulli,
    aten.bernoulli.out: _bernoulli_out,
    aten.random_.default: _random_,
    aten.random_.to: _random_to_,
    _RANDOM_FROM: _random_from_,
    aten.randperm.generator_out: _randperm_out,
    aten.multinomial.default: _sample_multinomial,
    aten.multinomial.out: _sample_multinomial,
    aten.native_dropout.default: _native_dropout,
    **{
        getattr(aten.normal, parameters + suffix): _normal
        for parameters in ("Tensor_Tensor", "Tensor_float", "float_Tensor")
        for suffix in ("", "_out")
    },
}
