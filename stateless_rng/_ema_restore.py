"""Which stored array each variable of a model is restored from."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np

from stateless_rng._ema_assignment import Assignment
from stateless_rng._ema_memory import placement
from stateless_rng._ema_state import shadow_name
from stateless_rng._types import Tensor

if TYPE_CHECKING:
    from stateless_rng._ema_checkpoint import Checkpoint


class ByStoredName(dict[str, Tensor]):
    """Variables under the very names to read them from."""


def untied(named: dict[str, Tensor], preferred: Collection[str]) -> dict[str, Tensor]:
    """Drop the other names of each preferred variable, whose contents would overwrite its own."""
    taken = {placement(named[name]) for name in preferred} - {None}
    return {
        name: variable
        for name, variable in named.items()
        if name in preferred or placement(variable) not in taken
    }


def chosen_names(named: dict[str, Tensor], chosen: Iterable[str | Tensor]) -> set[str]:
    """The names of some of the variables, each given by its name or as itself."""
    first_names = {placement(item) or id(item): name for name, item in reversed(named.items())}
    names = set()
    is_one = isinstance(chosen, str) or not np.iterable(chosen) or placement(chosen) in first_names
    for item in [chosen] if is_one else chosen:
        name = item if isinstance(item, str) else first_names.get(placement(item) or id(item))
        if name is None or name not in named:
            what = repr(item) if isinstance(item, str) else f"a {type(item).__name__}"
            raise ValueError(f"moving_avg_variables has {what}, which is not among the variables")
        names.add(name)
    return names


def names_to_restore(
    named: dict[str, Tensor], averaged: Collection[str], ema_name: str
) -> ByStoredName:
    keys = ByStoredName()
    for name, variable in untied(named, averaged).items():
        key = shadow_name(name, ema_name) if name in averaged else name
        if keys.setdefault(key, variable) is not variable:
            raise ValueError(f"{key!r} names both a variable and the shadow of another")
    return keys


def plan_restore(
    checkpoint: "Checkpoint", named: dict[str, Tensor], *, use_averages: bool, strict: bool
) -> tuple[list[Assignment], list[str]]:
    """The writes, and the names that the checkpoint lacks."""
    averages = {name: checkpoint.average(name) for name in named if use_averages}
    found = {name: array for name, array in averages.items() if array is not None}
    others = {name: checkpoint.stored(name) for name in untied(named, found) if name not in found}
    # The averages go last, so that they win wherever two variables overlap.
    found = {name: array for name, array in others.items() if array is not None} | found
    missing = [name for name in untied(named, found) if name not in found]
    if missing and strict:
        raise ValueError(f"{checkpoint.label} has nothing for variable {missing[0]!r}")
    return [Assignment.of_stored(name, named[name], found[name]) for name in found], missing
