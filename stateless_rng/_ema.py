"""Exponential moving averages of weights and of values, with TensorFlow's behaviour."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stateless_rng import _ema_state
from stateless_rng._ema_assignment import Assignment, assign
from stateless_rng._ema_blocks import copies
from stateless_rng._ema_given import Finder, look_up_again, require_all_given, source_of
from stateless_rng._ema_naming import checked_name, is_module, trainable_parameters, whole_state
from stateless_rng._ema_restore import ByStoredName, chosen_names, names_to_restore, plan_restore
from stateless_rng._ema_shadows import Shadow
from stateless_rng._ema_state import (
    Settings,
    checked_flag,
    checked_fraction,
    checked_step,
    shadow_name,
)
from stateless_rng._ema_swap import Swaps
from stateless_rng._ema_update import update_values, update_variables
from stateless_rng._tensors import is_torch_tensor
from stateless_rng._types import Array, Real, Tensor

if TYPE_CHECKING:
    from stateless_rng._ema_archives import Path
    from stateless_rng._ema_naming import Named


def _like_given(shadow: Shadow, array: Array) -> Tensor:
    torch = sys.modules.get("torch")
    return torch.from_numpy(array) if shadow.is_tensor and torch else array


def _snapshot(shadow: Shadow, copy: Array) -> object:
    # Python numbers and tensors pass torch.load's weights_only check; NumPy's types do not.
    return _like_given(shadow, copy) if shadow.shape else copy.item()


def _is_read_each_update(num_updates: object) -> bool:
    is_array = hasattr(num_updates, "shape") and not isinstance(num_updates, np.generic)
    return is_array or callable(num_updates)


class ExponentialMovingAverage:
    """Moving averages of NumPy arrays and PyTorch CPU tensors, each kept in a shadow.

    An update is ``shadow -= (1 - decay) * (shadow - value)``. Shadows of float16 and bfloat16 are
    float32; integers and booleans are copied. A call that raises has changed nothing.

    Args:
        decay: From 0 to 1, and usually close to 1.
        num_updates: The training step n, which lowers the decay to
            ``min(decay, (1 + n) / (10 + n))``. A number, or a callable or 0-d array that is read
            at each update. It never counts up by itself.
        zero_debias: Correct the averages of values for having started at zero.
        name: The end of every shadow's name.
    """

    __module__ = "stateless_rng"  # pickles must outlive this file's name
    __slots__ = (
        "__weakref__",
        "_decay",
        "_finder",
        "_name",
        "_num_updates",
        "_shadows",
        "_swaps",
        "_zero_debias",
    )

    def __init__(
        self,
        decay: Real,
        num_updates: Real | Callable[[], Real] | None = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.decay = decay
        self.num_updates = num_updates
        self._zero_debias = checked_flag("zero_debias", zero_debias)
        self._name = checked_name(name)
        self._shadows: dict[str, Shadow] = {}
        self._finder: Finder | None = None
        self._swaps = Swaps()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._decay!r}, num_updates={self._num_updates!r}, "
            f"zero_debias={self._zero_debias}, name={self._name!r})"
        )

    @property
    def decay(self) -> float:
        return self._decay

    @decay.setter
    def decay(self, decay: Real) -> None:
        self._decay = checked_fraction("decay", decay)

    @property
    def num_updates(self) -> Any:
        return self._num_updates

    @num_updates.setter
    def num_updates(self, num_updates: Real | Callable[[], Real] | None) -> None:
        if num_updates is not None and not callable(num_updates):
            checked_step(num_updates)
        self._num_updates = num_updates

    @property
    def zero_debias(self) -> bool:
        return self._zero_debias

    @property
    def name(self) -> str:
        return self._name

    @property
    def current_decay(self) -> float:
        """The decay that an update would use now."""
        step = self._step()
        return self._decay if step is None else min(self._decay, (1 + step) / (10 + step))

    @property
    def names(self) -> list[str]:
        """The names of the variables and values that have an average."""
        return list(self._shadows)

    def _step(self) -> float | None:
        source = self._num_updates
        return None if source is None else checked_step(source() if callable(source) else source)

    def _refuse_while_swapped(self, action: str) -> None:
        if self._swaps.backups:
            raise RuntimeError(f"cannot {action} while the averages are swapped in")

    def compute_for_variables(self, variables: Named | None = None) -> None:
        """Update the averages of these variables once. A new shadow starts as a copy.

        `variables` is a dict, (name, array) pairs, or a module for its trainable parameters.
        By default it is every variable given so far.
        """
        self._refuse_while_swapped("update variables")
        update_variables(self._shadows, variables, 1 - self.current_decay)
        self._finder = None

    def compute_for_values(self, values: Named) -> None:
        """Update the averages of these numbers or arrays once. A new shadow starts at zero."""
        update_values(self._shadows, values, 1 - self.current_decay, self._zero_debias)
        self._finder = None

    def _find(self, variable: str | Tensor) -> Shadow | None:
        if isinstance(variable, str):
            return self._shadows.get(variable)
        self._finder = finder = self._finder or Finder(self._shadows)
        return finder.find(variable)

    def average(self, variable: str | Tensor) -> Tensor | None:
        """The average of a name, or of the variable itself; None if there is none.

        It is a tensor for a tensor, and a view of the shadow that follows later updates. The
        average of a single number is a copy, so that it can be logged.
        """
        shadow = self._find(variable)
        if shadow is None:
            return None
        average = _like_given(shadow, shadow.array.view() if shadow.shape else shadow.array.copy())
        if is_torch_tensor(average):
            return average
        average.flags.writeable = False
        return average[()]

    def average_name(self, variable: str | Tensor) -> str | None:
        """The shadow's name, such as "w/ExponentialMovingAverage"; None if there is no shadow."""
        shadow = self._find(variable)
        return None if shadow is None else shadow_name(shadow.name, self._name)

    def _averaged_among(self, named: Iterable[str]) -> list[str]:
        shadows = self._shadows
        return [name for name in named if name in shadows and not shadows[name].is_value]

    def _everything_given(self) -> dict[str, Tensor]:
        """The variables given so far, and the rest of the state of their modules."""
        sources = {id(shadow.source): shadow.source for shadow in list(self._shadows.values())}
        named: dict[str, Tensor] = {}
        for source in sources.values():
            if source is not None and is_module(source):
                named |= whole_state(source)
        return named | look_up_again(self._shadows)[0]

    @contextlib.contextmanager
    def swapped_in(self, variables: Named | None = None) -> Iterator[None]:
        """Put the averages into the variables, and on leaving always put back what was there.

        By default these are the variables given so far. Those without an average are left alone.
        """
        if variables is None:
            require_all_given(self._shadows)
        named = look_up_again(self._shadows)[0] if variables is None else whole_state(variables)
        assignments = [
            Assignment.of_average(self._shadows[name], named[name])
            for name in self._averaged_among(named)
        ]
        if not assignments:
            raise ValueError(f"none of the variables has an average: {list(named)[:3]}")
        with self._swaps.holding(assignments):
            yield

    def variables_to_restore(
        self,
        variables: Named | None = None,
        moving_avg_variables: Iterable[str | Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """Each variable under its shadow's name if it is averaged, and otherwise under its own.

        Args:
            variables: A model; by default, what has been given so far.
            moving_avg_variables: The names or variables that count as averaged. By default those
                with a shadow or, before there are any, all that compute_for_variables would take.
        """
        if variables is None:
            require_all_given(self._shadows)
        named = self._everything_given() if variables is None else whole_state(variables)
        if moving_avg_variables is not None:
            averaged = chosen_names(named, moving_avg_variables)
        elif self._averaged_among(self.names):
            averaged = set(self._averaged_among(named))
        else:
            averaged = set(trainable_parameters(variables) if is_module(variables) else named)
        return names_to_restore(named, averaged, self._name)

    def save(self, path: Path, variables: Named | None = None) -> None:
        """Write a .safetensors or .npz checkpoint, atomically.

        It holds the averages under their shadow names and `variables` under their own: by default
        those given so far, with the rest of their modules' state; ``{}`` for none.
        """
        from stateless_rng._ema_checkpoint import storable, write_checkpoint

        if variables is None:
            named = self._everything_given()
        else:
            is_empty = isinstance(variables, dict | list | tuple) and not variables
            named = {} if is_empty else whole_state(variables)
        shadows = list(self._shadows.values())
        state = _ema_state.pack(self._settings(), shadows, (shadow.array for shadow in shadows))
        arrays = {name: storable(name, variable) for name, variable in named.items()}
        write_checkpoint(path, state, self._swaps.trained(named, arrays))

    def restore(self, path: Path, variables: Named, *, strict: bool = True) -> list[str]:
        """Fill a model for evaluation from a checkpoint. This object's averages do not change.

        Each variable gets its stored average, or else what is stored under its own name. A dict
        with shadow names in it, as from variables_to_restore, is read name for name. A variable
        that the checkpoint lacks is an error; without `strict` their names are returned.
        """
        from stateless_rng._ema_checkpoint import open_checkpoint

        self._refuse_while_swapped("restore")
        named = whole_state(variables)
        with open_checkpoint(path, self._name) as checkpoint:
            exact = isinstance(variables, ByStoredName) or any(
                map(checkpoint.is_shadow_name, named)
            )
            assignments, missing = plan_restore(
                checkpoint, named, use_averages=not exact, strict=strict
            )
        assign(assignments)
        return missing

    def load(self, path: Path, variables: Named | None = None) -> None:
        """Resume as load_state_dict does, and give `variables` their trained values."""
        from stateless_rng._ema_checkpoint import open_checkpoint

        named = {} if variables is None else whole_state(variables)
        with open_checkpoint(path, self._name) as checkpoint:
            settings, loaded = _ema_state.unpack(checkpoint.state())
            assignments, _ = plan_restore(checkpoint, named, use_averages=False, strict=True)
        averaged = [name for name in named if name in loaded and not loaded[name].is_value]
        for name in averaged:
            loaded[name].check(named[name])
        self._resume(settings, loaded)
        assign(assignments)
        for name in averaged:
            self._shadows[name].bind(named[name], source_of(variables))

    def _settings(self) -> Settings:
        return Settings(self._decay, self._step(), self._zero_debias, self._name)

    def _resume(self, settings: Settings, loaded: dict[str, Shadow]) -> None:
        self._refuse_while_swapped("load")
        _ema_state.check_agreement(self._shadows, loaded)
        self._shadows, self._finder = _ema_state.merged(self._shadows, loaded), None
        self._decay, step, self._zero_debias, self._name = settings
        if not _is_read_each_update(self._num_updates):
            self._num_updates = step

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings and the averages, from which updates go on bit for bit."""
        shadows = list(self._shadows.values())
        averages = map(_snapshot, shadows, copies([shadow.array for shadow in shadows]))
        return _ema_state.pack(self._settings(), shadows, averages)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the settings and the averages. A callable or array in num_updates stays."""
        self._resume(*_ema_state.unpack(state))

    def __getstate__(self) -> dict[str, Any]:
        # Without the variables: copies of them would be averaged in place of the live ones.
        settings = Settings(self._decay, None, self._zero_debias, self._name)
        shadows = list(self._shadows.values())
        state = _ema_state.pack(settings, shadows, copies([shadow.array for shadow in shadows]))
        return state | {"step_source": self._num_updates, "extra": getattr(self, "__dict__", {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, shadows = _ema_state.unpack(state)
        step_source = _ema_state.field("the state", state, "step_source")
        extra = _ema_state.mapping("the state", state, "extra")  # a subclass's attributes
        self._decay, _, self._zero_debias, self._name = settings
        self._num_updates, self._shadows = step_source, shadows
        self._finder, self._swaps = None, Swaps()
        if extra:
            vars(self).update(extra)
