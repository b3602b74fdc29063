"""Timing contenders side by side."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

Call = Callable[[], object]


def best_seconds(
    calls: Mapping[str, Call],
    budget: float = 0.1,
    setting: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> dict[str, float]:
    """The least time per call, within about `budget` seconds each.

    Contenders take turns, so that a noisy moment hits them all. Each runs in `setting(its name)`.
    """

    def turn(name: str, count: int) -> float:
        call = calls[name]
        with setting(name):
            start = time.perf_counter()
            for _ in range(count):
                call()
            return (time.perf_counter() - start) / count

    best = {name: min(turn(name, 1), turn(name, 1)) for name in calls}
    deadline, rounds = time.perf_counter() + budget * len(calls), 0
    while rounds < 2 or time.perf_counter() < deadline:
        rounds += 1
        for name, seconds in best.items():
            best[name] = min(seconds, turn(name, max(int(budget / 20 / seconds), 1)))
    return best


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()
