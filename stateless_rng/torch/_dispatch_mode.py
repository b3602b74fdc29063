# mypy: allow-untyped-calls
"""The lower mode: it sees every operator, and takes over the ones that draw."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch._C import DisableTorchFunction, _get_dispatch_mode, _TorchDispatchModeKey
from torch._ops import OperatorBase, OpOverload
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from stateless_rng import CudaGenerator
from stateless_rng.torch._dtensor import is_dtensor
from stateless_rng.torch._errors import cannot_reproduce
from stateless_rng.torch._generators import counts_as_cuda, draw_from, keeping_offset
from stateless_rng.torch._layout import is_strided
from stateless_rng.torch._operators import OPERATORS, Call
from stateless_rng.torch._schemas import schema_of
from stateless_rng.torch._scopes import CudaScope

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_SCALAR_BERNOULLI = torch.ops.aten.bernoulli_.float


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
        if not isinstance(func, OpOverload):  # Of a higher order: torch.cond, flex_attention.
            return func(*(self._covering(arg) if callable(arg) else arg for arg in args), **kwargs)
        schema = schema_of(func)
        if schema.is_plain_arithmetic and not types:
            # In a backward pass the upper mode is still on, and would see the call again.
            with DisableTorchFunction():
                return func._op(*args, **kwargs)
        # make_fx must record the call itself, or its graph would never draw.
        if not schema.may_draw or _get_dispatch_mode(_TorchDispatchModeKey.PROXY):
            return func(*args, **kwargs)

        arguments = schema.bind(args, kwargs)
        tensors = schema.tensors(arguments)
        generator, device = arguments.pop("generator", None), arguments.get("device")
        on_cpu = all(map(is_cpu_data, tensors)) if device is None else device.type == "cpu"
        if not on_cpu or not counts_as_cuda(generator):
            return func(*args, **kwargs)
        if not self.scope.takes_draws():
            with nullcontext() if generator is None else keeping_offset(generator):
                return func(*args, **kwargs)
        if schema.switched_off(arguments):
            return func(*args, **kwargs)
        if types and not any(map(is_dtensor, tensors)):
            return NotImplemented  # The subclass unwraps itself, and the call comes back.

        if kernel := OPERATORS.get(func):
            self._refuse_unknown_cases(func, tensors)
            return draw_from(generator, self.scope.generator, _run, func, kernel, arguments)
        if schema.composite_kernel is None:
            raise cannot_reproduce(func.name())
        with self:
            return func._op_dk(schema.composite_kernel, *args, **kwargs)

    def _refuse_unknown_cases(self, operator: OpOverload, tensors: list[torch.Tensor]) -> None:
        if operator is _SCALAR_BERNOULLI and not self.expects_bernoulli:
            raise cannot_reproduce(
                "aten::bernoulli_ called from TorchScript or an extension, where it may stand for "
                "a dropout that a GPU fuses"
            )
        if not all(map(is_strided, tensors)):
            raise cannot_reproduce(f"{operator.name()} on a nested or sparse tensor")

    def _covering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """PyTorch turns a mode off inside the operators that it passes on."""
        if isinstance(function, OperatorBase):
            return function

        def covered(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return covered


def _run(
    stream: CudaGenerator,
    operator: OpOverload,
    kernel: Callable[..., Any],
    arguments: dict[str, Any],
) -> Any:
    offset = stream.offset
    try:
        with DisableTorchFunction():
            return kernel(Call(operator, stream), *arguments.values())
    except BaseException as error:
        stream.offset = offset  # The steps after a draw can fail too.
        if isinstance(error, TypeError | ValueError):  # Programs expect PyTorch's type of error.
            raise RuntimeError(f"{operator.name()}: {error}") from None
        raise
