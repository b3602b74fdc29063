"""Writing into live variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stateless_rng._arrays import writable_view
from stateless_rng._ema_shadows import Shadow, shadow_dtype
from stateless_rng._tensors import mark_written
from stateless_rng._types import Array, Tensor


class Assignment(NamedTuple):
    """A write that has been checked, so that a list of them is done entirely or not at all."""

    variable: Tensor
    view: Array
    contents: Array

    @classmethod
    def of_stored(cls, name: str, variable: Tensor, contents: Array) -> "Assignment":
        label = f"variable {name!r}"
        view = writable_view(label, variable, brief=True)
        return cls(variable, _fitting(label, view, contents), contents)

    @classmethod
    def of_average(cls, shadow: Shadow, variable: Tensor) -> "Assignment":
        view = writable_view(shadow.label, shadow.known_view(variable))
        return cls(variable, _fitting(shadow.label, view, shadow.array), shadow.array)


def _fitting(label: str, view: Array, contents: Array) -> Array:
    if view.shape != contents.shape:
        raise ValueError(f"{label} has shape {view.shape}, not the stored {contents.shape}")
    if shadow_dtype(view.dtype) != shadow_dtype(contents.dtype):
        raise ValueError(f"{label} is {view.dtype}, which does not fit {contents.dtype}")
    return view


def assign(assignments: Sequence[Assignment]) -> None:
    mark_written(*(assignment.variable for assignment in assignments))
    with np.errstate(all="ignore"):  # narrowing may underflow
        for _, view, contents in assignments:
            view[...] = contents
