"""The stored form of the averages, which state dicts, pickles and checkpoints share.

Every later release must read what any release wrote: add to the format only under a new version.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stateless_rng._arguments import real_number
from stateless_rng._arrays import as_array
from stateless_rng._dtypes import FLOATS, INTEGERS, dtype_name, numpy_dtype
from stateless_rng._ema_naming import checked_name
from stateless_rng._ema_shadows import Shadow, give_memory, name_of, shadow_dtype

FORMAT_VERSION = 1


class Settings(NamedTuple):
    decay: float
    num_updates: float | None
    zero_debias: bool
    name: str


def shadow_name(name: str, ema_name: str) -> str:
    return f"{name}/{ema_name}"


def checked_fraction(name: str, value: object) -> float:
    number = real_number(name, value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {number}")
    return number


def checked_step(value: object) -> float:
    step = real_number("num_updates", value)
    if not 0 <= step < math.inf:
        raise ValueError(f"num_updates must be finite and not negative, not {value!r}")
    return int(step) if step.is_integer() else step


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def pack(settings: Settings, shadows: list[Shadow], averages: Iterable[object]) -> dict[str, Any]:
    entries = {
        shadow.name: {
            "is_value": shadow.is_value,
            "is_tensor": shadow.is_tensor,
            "dtype": name_of(shadow.dtype),
            "axis_order": list(shadow.axis_order),
            "weight": shadow.weight,
            "average": average,
        }
        for shadow, average in zip(shadows, averages, strict=True)
    }
    return {"version": FORMAT_VERSION, **settings._asdict(), "entries": entries}


def field(owner: str, record: object, key: str) -> Any:
    if type(record) is not dict and not isinstance(record, Mapping):
        raise TypeError(f"{owner} must be a dict, not a {type(record).__name__}")
    if key not in record:
        raise ValueError(f"{owner} has no {key!r}")
    return record[key]


def mapping(owner: str, record: object, key: str) -> Mapping[Any, Any]:
    found = field(owner, record, key)
    if not isinstance(found, Mapping):
        raise TypeError(f"{owner}'s {key} must be a dict, not a {type(found).__name__}")
    return found


def check_version(owner: str, state: object) -> None:
    version = field(owner, state, "version")
    if type(version) is not int or version != FORMAT_VERSION:
        raise ValueError(
            f"{owner} has format version {version!r}; this release reads version {FORMAT_VERSION}"
        )


def _unpack_entry(name: str, entry: object) -> tuple[Shadow, Any]:
    label = f"entry {name!r}"
    dtype = numpy_dtype(
        dtype_name(field(label, entry, "dtype"), FLOATS + INTEGERS, f"the dtype of {label}")
    )
    stored, wanted = field(label, entry, "average"), shadow_dtype(dtype)
    average = as_array(label, stored)
    if type(stored) in (bool, int, float):
        with np.errstate(all="ignore"):
            narrowed = average.astype(wanted) if average.dtype != object else average
        if narrowed == average or (wanted.kind == "f" and average != average):
            average = narrowed
    if name_of(average.dtype) != name_of(wanted):
        raise ValueError(f"the average of {label} must be {wanted}, not {average.dtype}")
    axis_order = field(label, entry, "axis_order")
    if not isinstance(axis_order, list | tuple) or any(type(i) is not int for i in axis_order):
        raise ValueError(f"the axis_order of {label} must be a list of axes, not {axis_order!r}")
    is_value = checked_flag(f"is_value of {label}", field(label, entry, "is_value"))
    shadow = Shadow(name, is_value, dtype, average.shape, tuple(axis_order))
    shadow.is_tensor = checked_flag(f"is_tensor of {label}", field(label, entry, "is_tensor"))
    shadow.weight = checked_fraction(f"the weight of {label}", field(label, entry, "weight"))
    return shadow, average


def unpack(state: object) -> tuple[Settings, dict[str, Shadow]]:
    """New shadows, which share no memory with the state."""
    owner = "the state"
    check_version(owner, state)
    step = field(owner, state, "num_updates")
    settings = Settings(
        checked_fraction("decay", field(owner, state, "decay")),
        None if step is None else checked_step(step),
        checked_flag("zero_debias", field(owner, state, "zero_debias")),
        checked_name(field(owner, state, "name")),
    )
    entries = mapping(owner, state, "entries")
    unpacked = [_unpack_entry(checked_name(name), entry) for name, entry in entries.items()]
    give_memory([shadow for shadow, _ in unpacked])
    for shadow, average in unpacked:
        shadow.array[...] = average
    return settings, {shadow.name: shadow for shadow, _ in unpacked}


def check_agreement(present: dict[str, Shadow], loaded: dict[str, Shadow]) -> None:
    for name, new in loaded.items():
        old = present.get(name, new)
        if (old.is_value, old.dtype, old.shape) != (new.is_value, new.dtype, new.shape):
            raise ValueError(
                f"{old.label} is {old.dtype} of shape {old.shape}, but the stored {new.label} "
                f"is {new.dtype} of shape {new.shape}"
            )


def merged(present: dict[str, Shadow], loaded: dict[str, Shadow]) -> dict[str, Shadow]:
    """The loaded averages, in the present shadows where there are any: views of those stay live."""
    for name in loaded.keys() & present.keys():
        present[name].array[...] = loaded[name].array
        present[name].weight = loaded[name].weight
    return {name: present.get(name, shadow) for name, shadow in loaded.items()}
