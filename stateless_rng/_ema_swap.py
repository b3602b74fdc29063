"""Putting the averages into live variables for a while."""

import contextlib
import sys
import threading
from collections.abc import Hashable, Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

from stateless_rng._arrays import writable_view
from stateless_rng._ema_assignment import Assignment, assign
from stateless_rng._ema_blocks import copies
from stateless_rng._ema_memory import placement
from stateless_rng._tensors import is_torch_tensor, mark_written
from stateless_rng._types import Array, Tensor


class _Backup:
    """The trained contents of some memory, and the tensors that showed it."""

    __slots__ = ("tensors", "trained", "view")

    def __init__(self, view: Array, trained: Array) -> None:
        self.view, self.trained = view, trained
        # A detached tensor follows its storage when that moves, as to shared memory.
        self.tensors: list[tuple[Tensor, Tensor, Hashable]] = []

    def watch(self, variable: Tensor) -> None:
        if is_torch_tensor(variable):
            self.tensors.append((variable, variable.detach(), placement(variable)))

    def is_in_place(self) -> bool:
        """If not, the memory of `view` has been freed, and may be another variable's by now."""
        return all(placement(original) == where for _, original, where in self.tensors)

    def put_back(self) -> None:
        if not self.tensors:
            self.view[...] = self.trained
        for tensor, original, where in self.tensors:
            in_place = placement(original) == where
            (self.view if in_place else writable_view("a variable", original))[...] = self.trained
            if placement(tensor) == where:
                continue
            # It has been given other memory, with the average in it.
            if tensor.shape == original.shape and tensor.type() != original.type():
                with sys.modules["torch"].inference_mode():
                    tensor.data.copy_(original)
            else:
                tensor.data = original


def _undone(array: Array, backups: list[_Backup]) -> Array:
    """What the array would hold if these backups, which it overlaps somehow, were put back."""
    if len(backups) == 1 and placement(array) == placement(backups[0].view):
        return backups[0].trained
    lows, highs = zip(*map(byte_bounds, [array, *(b.view for b in backups)]), strict=True)
    start = min(lows)
    memory = np.empty(max(highs) - start, np.uint8)

    def mirror(view: Array) -> Array:
        return np.ndarray(view.shape, view.dtype, memory, view.ctypes.data - start, view.strides)

    mirror(array)[...] = array
    for backup in reversed(backups):
        mirror(backup.view)[...] = backup.trained
    return mirror(array)


class Swaps:
    """The swaps now open. The first to cover some memory backs it up, and the last puts it back."""

    def __init__(self) -> None:
        self.backups: dict[_Backup, Hashable] = {}  # with the placement of each; oldest first
        self._held: dict[int, list[_Backup]] = {}  # by each swap
        self._lock = threading.RLock()

    def trained(self, variables: dict[str, Tensor], arrays: dict[str, Array]) -> dict[str, Array]:
        """What the variables, of which `arrays` are views, hold outside the swaps."""
        with self._lock:
            backups = list(self.backups)
        if not backups:
            return arrays
        moved = {
            placement(tensor): backup.trained
            for backup in reversed(backups)
            for tensor, _, where in backup.tensors
            if placement(tensor) not in (where, None)
        }
        backups = [backup for backup in backups if backup.is_in_place()]
        lows, highs = np.reshape([byte_bounds(backup.view) for backup in backups], (-1, 2)).T

        def outside(name: str, array: Array) -> Array:
            low, high = byte_bounds(array)
            near = [backups[i] for i in np.flatnonzero((lows < high) & (highs > low))]
            if near and array.size:
                return _undone(array, near)
            return moved.get(placement(variables[name]), array)

        return {name: outside(name, array) for name, array in arrays.items()}

    @contextlib.contextmanager
    def holding(self, assignments: list[Assignment]) -> Iterator[None]:
        held: list[_Backup] = []
        try:
            with self._lock:
                self._held[id(held)] = held
                # Every backup comes before any write, since tied weights share their memory.
                known = {where: b for b, where in self.backups.items() if b.is_in_place()}
                places = [placement(assignment.view) for assignment in assignments]
                new = {
                    p: a.view for p, a in zip(places, assignments, strict=True) if p not in known
                }
                for where, trained in zip(new, copies(list(new.values())), strict=True):
                    known[where] = _Backup(new[where], trained)
                for where, assignment in zip(places, assignments, strict=True):
                    backup = known[where]
                    backup.watch(assignment.variable)
                    self.backups[backup] = where
                    held.append(backup)
                assign(assignments)
            yield
        finally:
            with self._lock:
                self._held.pop(id(held), None)
                self._put_back_the_ended()

    def _put_back_the_ended(self) -> None:
        """An error or an interrupt is raised only after all that can be is back."""
        errors: list[BaseException] = []
        while True:
            try:
                still_held = {backup for held in self._held.values() for backup in held}
                ended = [backup for backup in reversed(self.backups) if backup not in still_held]
                mark_written(*(tensor for backup in ended for tensor, _, _ in backup.tensors))
                for backup in ended:
                    try:
                        backup.put_back()
                    except Exception as error:
                        errors.append(error)
                    del self.backups[backup]
                break
            except (KeyboardInterrupt, SystemExit) as interrupt:
                errors.append(interrupt)
        if errors:
            raise errors[0]
