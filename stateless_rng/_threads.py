"""How many threads a large request may use."""

import functools
import os

from stateless_rng._arguments import whole_number

MAX_THREADS = 4096


def _checked(name: str, count: object) -> int:
    threads = whole_number(name, count)
    if not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"{name} must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


def _from_environment() -> int | None:
    text = os.environ.get("STATELESS_RNG_NUM_THREADS", "").strip()
    if not text:
        return None
    return _checked("STATELESS_RNG_NUM_THREADS", int(text) if text.isdecimal() else text)


_chosen = _from_environment()


@functools.cache
def _container_quota() -> int:
    """A container's CPU limit, which its affinity mask does not show."""
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):  # no such controller, or "max"
        return MAX_THREADS
    return -(-quota // period)


def get_num_threads() -> int:
    """The most threads that one request uses. By default, as many as the process may run on."""
    if _chosen is not None:
        return _chosen
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _container_quota())
    return os.cpu_count() or 1


def set_num_threads(n: int | None) -> None:
    """Limit the threads of each request; None restores the default. No result depends on it."""
    global _chosen
    _chosen = _from_environment() if n is None else _checked("n", n)
