"""Writing into live variables: for good, or for a while."""

import contextlib
import sys
import threading
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stateless_rng._arrays import writable_view
from stateless_rng._ema_memory import placement
from stateless_rng._ema_shadows import shadow_dtype
from stateless_rng._tensors import is_torch_tensor, mark_written
from stateless_rng._types import Array, Tensor


class Assignment(NamedTuple):
    """A write that has been checked, so that a list of them is done entirely or not at all."""

    variable: Tensor
    view: Array
    contents: Array

    @classmethod
    def checked(cls, name: str, variable: Tensor, contents: Array) -> "Assignment":
        label = f"variable {name!r}"
        view = writable_view(label, variable)
        if view.shape != contents.shape:
            raise ValueError(f"{label} has shape {view.shape}, not the stored {contents.shape}")
        if shadow_dtype(view.dtype) != shadow_dtype(contents.dtype):
            raise ValueError(f"{label} is {view.dtype}, which does not fit {contents.dtype}")
        return cls(variable, view, contents)


def assign(assignments: Iterable[Assignment]) -> None:
    with np.errstate(all="ignore"):  # narrowing may underflow
        for assignment in assignments:
            np.copyto(assignment.view, assignment.contents, casting="unsafe")
            mark_written(assignment.variable)


class _Backup:
    """The trained contents of some memory, and the variables that showed it."""

    def __init__(self, view: Array) -> None:
        self.view = view
        self.trained = view.copy(order="K")
        self.swaps = 0
        # A detached tensor follows its storage when that moves, as to shared memory.
        self.tensors: list[tuple[Tensor, Tensor, Hashable]] = []

    def watch(self, variable: Tensor) -> None:
        if is_torch_tensor(variable):
            self.tensors.append((variable, variable.detach(), placement(variable)))

    def put_back(self) -> None:
        if not self.tensors:
            np.copyto(self.view, self.trained)
        for tensor, original, where in self.tensors:
            assign([Assignment(tensor, writable_view("a variable", original), self.trained)])
            if placement(tensor) == where:
                continue
            # It has been given other memory, with the average in it.
            if tensor.shape == original.shape and tensor.type() != original.type():
                with sys.modules["torch"].inference_mode():
                    tensor.data.copy_(original)
            else:
                tensor.data = original


class Swaps:
    """The swaps now open. The first to cover some memory backs it up, and the last puts it back."""

    def __init__(self) -> None:
        self.backups: dict[Hashable, _Backup] = {}
        self._lock = threading.RLock()

    def trained(self, array: Array) -> Array:
        """What the array holds outside the swaps."""
        backup = self.backups.get(placement(array))
        return array if backup is None else backup.trained

    @contextlib.contextmanager
    def holding(self, assignments: list[Assignment]) -> Iterator[None]:
        held: list[Hashable] = []
        try:
            with self._lock:
                # Every backup comes before any write, since tied weights share their memory.
                for assignment in assignments:
                    where = placement(assignment.view)
                    if where not in self.backups:
                        self.backups[where] = _Backup(assignment.view)
                    self.backups[where].swaps += 1
                    held.append(where)
                    self.backups[where].watch(assignment.variable)
                assign(assignments)
            yield
        finally:
            # Even an interrupt in one of these does not skip the others.
            with self._lock, contextlib.ExitStack() as releases:
                for where in held:
                    releases.callback(self._release, where)

    def _release(self, where: Hashable) -> None:
        backup = self.backups[where]
        backup.swaps -= 1
        if not backup.swaps:
            try:
                backup.put_back()
            finally:
                del self.backups[where]
