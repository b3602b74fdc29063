# mypy: allow-untyped-calls
"""The upper mode: it sees each call before PyTorch picks the CPU's way of doing it.

Below it, dropout, attention with dropout and RNN dropout all look like bernoulli_, though a GPU
has a different kernel for each.
"""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import (
    _get_dispatch_stack_at,
    _len_torch_dispatch_stack,
    _pop_torch_dispatch_stack,
    _push_on_torch_dispatch_stack,
)
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode, is_tensor_like

from stateless_rng.torch._dispatch_mode import DrawMode, is_cpu_data, never_compiled
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._factories import FACTORIES, PLAIN_TYPES, make
from stateless_rng.torch._schemas import schema_of

Function = Callable[..., Any]
Keywords = dict[str, Any]
Handler = Callable[["CallMode", Function, Any, Any, Keywords], Any]

_DROPOUT = schema_of(torch.ops.aten.dropout.default)
_ATTENTION = schema_of(torch.ops.aten.scaled_dot_product_attention.default)


class CallMode(TorchFunctionMode):
    def __init__(self, draws: DrawMode) -> None:
        self.draws = draws

    @never_compiled
    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _handler_for(func)(self, func, types, args, kwargs or {})

    def reproduces(self, tensor: object) -> bool:
        """False for the stand-ins that tracers pass, too."""
        real = isinstance(tensor, Tensor) and is_cpu_data(tensor)
        return real and self.draws.scope.takes_draws()


def _call(mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords) -> Any:
    return func(*args, **kwargs)


def _skip_lower_mode(
    mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords
) -> Any:
    """For calls that cannot draw. A dispatch mode is several times as slow as this one."""
    depth = _len_torch_dispatch_stack()
    on_top = depth > 0 and _get_dispatch_stack_at(depth - 1) is mode.draws
    if not on_top or not PLAIN_TYPES.issuperset(types):  # A subclass may draw in any call.
        return func(*args, **kwargs)
    _pop_torch_dispatch_stack(None)
    try:
        return func(*args, **kwargs)
    finally:
        _push_on_torch_dispatch_stack(mode.draws)


def _make(mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords) -> Any:
    if not _len_torch_dispatch_stack():  # PyTorch has turned the lower mode off for its own work.
        return func(*args, **kwargs)
    tensor = _skip_lower_mode(mode, make, types, (mode.draws.scope, func, args, kwargs), {})
    return func(*args, **kwargs) if tensor is None else tensor


_NO_OVERRIDES = dict.fromkeys(
    ["has_torch_function", "has_torch_function_unary", "has_torch_function_variadic"],
    lambda *_: False,
)


def _look_inside(mode: CallMode, func: Any, types: Any, args: Any, kwargs: Keywords) -> Any:
    """Run a Python function with this mode still on, which PyTorch would turn off inside it.

    The copy does not hand itself to the mode again. torch.overrides.redispatch_function does the
    same, but only in the newest PyTorch.
    """
    if any(is_tensor_like(arg) and not isinstance(arg, Tensor) for arg in args):
        return func(*args, **kwargs)  # A tracer's stand-in, which must see this very call.
    scope = func.__globals__ | _NO_OVERRIDES
    body = FunctionType(func.__code__, scope, None, func.__defaults__, func.__closure__)
    body.__kwdefaults__ = func.__kwdefaults__
    with mode:
        return body(*args, **kwargs)


def _allow_bernoulli(
    mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords
) -> Any:
    before, mode.draws.expects_bernoulli = mode.draws.expects_bernoulli, True
    try:
        return func(*args, **kwargs)
    finally:
        mode.draws.expects_bernoulli = before


def _fuse_dropout(mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords) -> Any:
    """at::dropout's choice for a CUDA tensor. Its other cases draw nothing."""
    arguments = _DROPOUT.bind(args, kwargs)
    tensor, p, train = arguments["input"], arguments["p"], arguments["train"]
    if not train or (type(p) is float and p == 0):
        return _skip_lower_mode(mode, func, types, args, kwargs)
    if mode.reproduces(tensor) and 0 < p < 1 and tensor.numel() > 0:
        return _allow_bernoulli(mode, torch.native_dropout, types, (tensor, p, True), {})[0]
    return func(*args, **kwargs)


def _open_dropout(mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords) -> Any:
    """F.dropout with valid arguments is torch.dropout, and needs no second pass through here."""
    match args, kwargs:
        case [tensor], {"p": float(p), "training": bool(train), "inplace": False} if (
            0 <= p <= 1 and type(tensor) in PLAIN_TYPES
        ):
            return _fuse_dropout(mode, torch.dropout, types, (tensor, p, train), {})
    return _look_inside(mode, func, types, args, kwargs)


def _check_attention(
    mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords
) -> Any:
    arguments = _ATTENTION.bind(args, kwargs)
    if _ATTENTION.switched_off(arguments):
        return _skip_lower_mode(mode, func, types, args, kwargs)
    if mode.reproduces(arguments["query"]):
        raise cannot_reproduce(
            f"scaled_dot_product_attention with dropout_p={arguments['dropout_p']}",
            "Use unfused attention in both runs (need_weights=True in nn.MultiheadAttention, "
            'attn_implementation="eager" in Transformers), or no attention dropout. ',
        )
    return func(*args, **kwargs)


def _check_rnn(mode: CallMode, func: Function, types: Any, args: Any, kwargs: Keywords) -> Any:
    """cuDNN seeds its dropout from the generator even where one layer leaves nothing to drop."""
    overloads = getattr(torch.ops.aten, _name(func))
    packed = "batch_sizes" in kwargs or (len(args) > 3 and not isinstance(args[3], bool))
    first = "data" if packed else "input"  # The overload's name, and its first argument's.
    schema = schema_of(getattr(overloads, first))
    arguments = schema.bind(args, kwargs)
    if not schema.switched_off(arguments) and mode.reproduces(arguments[first]):
        raise cannot_reproduce(
            f"{_name(func)} with dropout={arguments['dropout']}",
            "Use single layers with nn.Dropout between them in both runs. ",
        )
    return func(*args, **kwargs)


_OPERATOR_HANDLERS: dict[str, Handler] = {
    "dropout": _fuse_dropout,
    "scaled_dot_product_attention": _check_attention,
    **dict.fromkeys(["lstm", "gru", "rnn_tanh", "rnn_relu"], _check_rnn),
    **{
        name + suffix: _allow_bernoulli
        for name in ["bernoulli", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"]
        for suffix in ["", "_"]
    },
    "dropout_": _allow_bernoulli,
    "native_dropout": _allow_bernoulli,  # Its vmap rule calls bernoulli_, on a GPU too.
}

# A backward pass runs checkpointed code and hooks.
_BACKWARD = [Tensor.backward, torch.autograd.backward, torch.autograd.grad]
_UNFUSED = [F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout]
# Listed for speed alone.
_ACTIVATIONS = [F.relu, F.silu, F.softmax, F.log_softmax]
_NORMS = [F.layer_norm, F.group_norm, F.batch_norm, F.rms_norm]
_OTHER_LAYERS = [F.embedding, F.max_pool2d, F.interpolate, F.pad, F.cross_entropy, F.mse_loss]
_ARITHMETIC = [torch.einsum, Tensor.split, Tensor.__pow__, Tensor.__rsub__, Tensor.__rtruediv__]
# These reach no operator, so the lower mode can stay where it is.
_ATTRIBUTES = ["shape", "dtype", "device", "ndim", "grad", "requires_grad", "is_sparse", "is_cuda"]
_QUERIES = [Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, torch.is_complex]

_FUNCTION_HANDLERS: dict[object, Handler] = {
    F.dropout: _open_dropout,
    **dict.fromkeys(FACTORIES, _make),
    **dict.fromkeys([*_BACKWARD, F.multi_head_attention_forward], _look_inside),
    **dict.fromkeys(_UNFUSED, _allow_bernoulli),
    **dict.fromkeys([*_ACTIVATIONS, *_NORMS, *_OTHER_LAYERS, *_ARITHMETIC], _skip_lower_mode),
    **dict.fromkeys([*_QUERIES, *(getattr(Tensor, name).__get__ for name in _ATTRIBUTES)], _call),
}


def _name(func: Function) -> str:
    """An overload is called "lstm.input"."""
    return str(getattr(func, "__name__", "")).partition(".")[0]


@functools.lru_cache(maxsize=4096)
def _handler_for(func: Function) -> Handler:
    if func in _FUNCTION_HANDLERS or inspect.isfunction(func):
        return _FUNCTION_HANDLERS.get(func, _call)
    if isinstance(func, OpOverload | OpOverloadPacket) and not str(func).startswith("aten."):
        return _skip_lower_mode if str(func).startswith("profiler.") else _call
    name = _name(func)
    if name in _OPERATOR_HANDLERS:
        return _OPERATOR_HANDLERS[name]
    if name.startswith("__"):  # Attributes, indexing and arithmetic.
        return _skip_lower_mode
    overloads = getattr(torch.ops.aten, name, None)
    if not isinstance(overloads, OpOverloadPacket):
        return _call
    draws = any(
        schema_of(getattr(overloads, overload)).may_draw for overload in overloads.overloads()
    )
    return _call if draws else _skip_lower_mode
