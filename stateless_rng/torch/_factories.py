"""A short way through the usual calls of the factories.

PyTorch makes each of `empty` and a draw in place, and all three would pass through the lower mode.
Any call that is unusual, or wrong, is left to go that way.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey

from stateless_rng import CudaGenerator
from stateless_rng.torch._generators import counts_as_cuda, draw_from
from stateless_rng.torch._layout import fill, is_strided
from stateless_rng.torch._scopes import CudaScope

PLAIN_TYPES = frozenset([torch.Tensor, torch.nn.Parameter])
FACTORIES: dict[object, tuple[Callable[..., torch.Tensor], str]] = {
    torch.randn: (torch.empty, "normal"),
    torch.rand: (torch.empty, "uniform"),
    torch.randint: (torch.empty, "randint"),
    torch.randn_like: (torch.empty_like, "normal"),
    torch.rand_like: (torch.empty_like, "uniform"),
}
_OPTIONS = frozenset(["dtype", "device", "layout", "memory_format", "generator"])
_USUAL_KEYS = sum(
    torch._C.DispatchKeySet(key).raw_repr()
    for key in (
        DispatchKey.BackendSelect,
        DispatchKey.ADInplaceOrView,
        DispatchKey.Python,
        DispatchKey.PythonTLSSnapshot,
    )
)


def _is_watched() -> bool:
    """Whether another mode, a tracer or a transform such as vmap must see the factory itself."""
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    modes = torch._C._len_torch_dispatch_stack() + torch._C._len_torch_function_stack()
    return bool(modes or keys & ~_USUAL_KEYS)


def make(scope: CudaScope, factory: object, args: Any, kwargs: dict[str, Any]) -> Any:
    """What the factory returns, or None if the call must go the long way."""
    if not args or not _OPTIONS.issuperset(kwargs) or _is_watched():
        return None
    (empty, draw), options, bounds = FACTORIES[factory], kwargs.copy(), {}
    generator = options.pop("generator", None)
    if not counts_as_cuda(generator) or not scope.takes_draws():
        return None
    if draw == "randint":
        bounds, args = {"low": args[0] if len(args) > 2 else 0, "high": args[-2]}, args[-1:]
        options["dtype"] = options.get("dtype") or torch.int64
    elif empty is torch.empty_like and type(args[0]) not in PLAIN_TYPES:
        return None
    tensor = empty(*args, **options)
    if not (tensor.is_cpu and is_strided(tensor) and tensor.numel() and tensor.data_ptr()):
        return None  # A wrapper, such as a functional tensor, has no address.
    try:
        return draw_from(generator, scope.generator, _fill, tensor, draw, bounds)
    except (TypeError, ValueError):  # Of the dtype or the bounds, before anything was drawn.
        return None


def _fill(stream: CudaGenerator, tensor: torch.Tensor, draw: str, bounds: dict[str, Any]) -> Any:
    return fill(tensor, getattr(stream, draw), **bounds)
