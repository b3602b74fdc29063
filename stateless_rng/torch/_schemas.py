# mypy: allow-untyped-calls
"""What PyTorch's registry says about an operator."""

import functools
from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload

_NEVER_DRAW = {"aten::_fused_sdp_choice", "aten::_nested_tensor_softmax_with_shape"}
_SWITCHES = ("dropout_p", "dropout", "train", "training")


class Schema:
    def __init__(self, operator: OpOverload) -> None:
        declared = operator._schema.arguments
        tagged = torch.Tag.nondeterministic_seeded in operator.tags
        seeded = tagged or any("Generator" in str(argument.type) for argument in declared)
        self.may_draw = seeded and operator._schema.name not in _NEVER_DRAW
        self.is_plain_arithmetic = operator.namespace == "aten" and not self.may_draw
        self.composite_kernel = _composite_kernel(operator) if self.may_draw else None
        self._defaults = {argument.name: argument.default_value for argument in declared}
        self._tensors = [argument.name for argument in declared if "Tensor" in str(argument.type)]
        self._switches = [name for name in _SWITCHES if name in self._defaults]

    def bind(self, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name, in the schema's order."""
        arguments = self._defaults.copy()
        arguments.update(zip(self._defaults, args, strict=False), **kwargs)
        return arguments

    def tensors(self, arguments: dict[str, Any]) -> list[torch.Tensor]:
        return [
            arguments[name] for name in self._tensors if isinstance(arguments[name], torch.Tensor)
        ]

    def switched_off(self, arguments: dict[str, Any]) -> bool:
        """Whether a dropout rate of 0, or evaluation, leaves the operator with nothing to draw."""
        return 0 in map(arguments.get, self._switches)


schema_of = functools.cache(Schema)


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
