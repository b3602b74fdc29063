# mypy: allow-untyped-calls
"""The lower mode: it sees every operator, and takes over the ones that draw."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._C import DispatchKey, _get_dispatch_mode, _TorchDispatchModeKey
from torch._ops import HigherOrderOperator, OperatorBase, OpOverload
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from stateless_rng import CudaGenerator
from stateless_rng.torch._dtensor import is_dtensor
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._generators import counts_as_cuda, keeping_offset, stream_of
from stateless_rng.torch._operators import OPERATORS, Call
from stateless_rng.torch._scopes import CudaScope

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_NEVER_DRAW = {"aten::_fused_sdp_choice", "aten::_nested_tensor_softmax_with_shape"}
_SWITCHES = ("dropout_p", "dropout", "train", "training")


@functools.cache
def may_draw(operator: OpOverload) -> bool:
    schema = operator._schema
    tagged = torch.Tag.nondeterministic_seeded in operator.tags
    takes_generator = any("Generator" in str(argument.type) for argument in schema.arguments)
    return (tagged or takes_generator) and schema.name not in _NEVER_DRAW


def switched_off(arguments: dict[str, Any]) -> bool:
    """Whether a dropout rate of 0, or evaluation, leaves an operator with nothing to draw."""
    return any(arguments.get(name) == 0 for name in _SWITCHES)


def named_arguments(operator: OpOverload, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument, in the schema's order."""
    defaults = _defaults(operator)
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


@functools.cache
def _defaults(operator: OpOverload) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in operator._schema.arguments}


@functools.cache
def _composite_kernel(operator: OpOverload) -> DispatchKey | None:
    """The kernel, if the operator has one, that only calls other operators on every device."""
    if operator.has_kernel_for_dispatch_key(DispatchKey.CPU):
        return None
    if operator.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd):
        return DispatchKey.CompositeImplicitAutograd
    explicit = (
        DispatchKey.CompositeExplicitAutograd,
        DispatchKey.CompositeExplicitAutogradNonFunctional,
    )
    # Another library's kernel may draw by itself under such a key.
    if operator.namespace in ("aten", "prims"):
        return next(filter(operator.has_kernel_for_dispatch_key, explicit), None)
    return None


def never_compiled(function: FunctionT) -> FunctionT:
    """Keep torch.compile out of a function and all that it calls."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def is_cpu_data(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and not isinstance(tensor, FakeTensor)


class DrawMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, scope: CudaScope) -> None:
        super().__init__()
        self.scope = scope
        # Set by the upper mode during a call whose bernoulli_ is one on a GPU too.
        self.expects_bernoulli = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # never_compiled does that without importing Dynamo, which takes seconds.

    @never_compiled
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, HigherOrderOperator):  # torch.cond, flex_attention
            return func(*(self._covering(arg) if callable(arg) else arg for arg in args), **kwargs)
        # make_fx must record the call itself, or its graph would never draw.
        if not may_draw(func) or _get_dispatch_mode(_TorchDispatchModeKey.PROXY):
            return func(*args, **kwargs)
        arguments = named_arguments(func, args, kwargs)
        tensors = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
        generator = arguments.get("generator")
        if not self._is_cpu_work(tensors, arguments) or (
            generator is not None and not counts_as_cuda(generator)
        ):
            return func(*args, **kwargs)
        if not self.scope.takes_draws():
            if generator is None:
                return func(*args, **kwargs)
            with keeping_offset(generator):
                return func(*args, **kwargs)

        if switched_off(arguments):
            return func(*args, **kwargs)
        if types and not any(map(is_dtensor, tensors)):
            return NotImplemented  # The subclass unwraps itself, and the call comes back.
        if func in OPERATORS:
            return self._draw(func, arguments, tensors)
        kernel = _composite_kernel(func)
        if kernel is None:
            raise cannot_reproduce(func.name())
        with self:
            return func._op_dk(kernel, *args, **kwargs)

    def _covering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """PyTorch turns a mode off inside the operators that it passes on."""
        if isinstance(function, OperatorBase):
            return function

        def covered(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return covered

    @staticmethod
    def _is_cpu_work(tensors: list[torch.Tensor], arguments: dict[str, Any]) -> bool:
        device = arguments.get("device")
        return device.type == "cpu" if device is not None else all(map(is_cpu_data, tensors))

    def _draw(
        self, operator: OpOverload, arguments: dict[str, Any], tensors: list[torch.Tensor]
    ) -> Any:
        if operator is torch.ops.aten.bernoulli_.float and not self.expects_bernoulli:
            raise cannot_reproduce(
                "aten::bernoulli_ called from TorchScript or an extension, where it may stand for "
                "a dropout that a GPU fuses"
            )
        if any(tensor.is_nested or tensor.layout != torch.strided for tensor in tensors):
            raise cannot_reproduce(f"{operator.name()} on a nested or sparse tensor")
        generator = arguments.pop("generator", None)
        if generator is None:
            return _run(operator, arguments, self.scope.generator)
        with stream_of(generator, self.scope.generator.gpu) as stream:
            return _run(operator, arguments, stream)


def _run(operator: OpOverload, arguments: dict[str, Any], stream: CudaGenerator) -> Any:
    offset = stream.offset
    try:
        with torch._C.DisableTorchFunction():
            return OPERATORS[operator](Call(operator, stream), *arguments.values())
    except BaseException as error:
        stream.offset = offset  # The steps after a draw can fail too.
        if isinstance(error, TypeError | ValueError):  # Programs expect PyTorch's type of error.
            raise RuntimeError(f"{operator.name()}: {error}") from None
        raise
