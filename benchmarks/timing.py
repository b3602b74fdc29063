"""Timing contenders side by side."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

Call = Callable[[], object]


def best_seconds(calls: Mapping[str, Call], budget: float = 0.1) -> dict[str, float]:
    """The least time per call. Contenders take turns, so that a noisy moment hits them all."""
    counts, best = {}, {}
    for name, call in calls.items():
        call()
        start = time.perf_counter()
        call()
        best[name] = time.perf_counter() - start
        counts[name] = max(int(budget / 20 / best[name]), 1)
    deadline, rounds = time.perf_counter() + budget * len(calls), 0
    while rounds < 2 or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(counts[name]):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / counts[name])
    return best


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()
