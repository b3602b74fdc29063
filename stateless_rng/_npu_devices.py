"""This process's NPUs: whether each may be used, and for which requests it is the faster."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from stateless_rng import _core, _npu_host
from stateless_rng._npu_jobs import Job
from stateless_rng._npu_module import Device, NpuError, NpuOutOfMemory, Runtime
from stateless_rng._npu_selftest import self_test
from stateless_rng._threads import get_num_threads

MODULE_PATH = os.path.join(os.path.dirname(_core.__file__), "libstateless_rng_ascend.so")
BUILD_COMMAND = (
    "source /usr/local/Ascend/cann/set_env.sh && "
    "pip install . -C cmake.define.STATELESS_RNG_ASCEND=ON"
)

# Values on the device at once. The smaller chunks are for a device that is nearly full.
CHUNKS = (2**24, 2**20, 2**16)
LARGEST_TIMED_SIZE = 2**26
# The NPU may have other work, so it must win clearly.
LEAST_SPEEDUP = 1.25

_OLDER_CHIP = "only the Ascend 950 series runs the kernels"


def _seconds(work: Callable[[], None]) -> float:
    """The better of two runs, since the first may have to touch the output's pages."""
    times = []
    for _ in range(2):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


class Npu:
    def __init__(self, runtime: Runtime, index: int) -> None:
        self._runtime, self._index = runtime, index
        self._lock = threading.RLock()
        self._device: Device | None = None
        self._passed = False
        self._failure = ""
        self._pays: dict[object, bool] = {}
        if not runtime.chip.startswith("Ascend950"):
            self._failure = f"the chip is an {runtime.chip}, and {_OLDER_CHIP}"

    def open(self) -> Device:
        """Enough for copies, which need no trust in the kernels."""
        with self._lock:
            self._device = self._device or Device(self._runtime, self._index)
            return self._device

    def _refuse_if_retired(self) -> None:
        if self._failure:
            raise NpuError(self._failure)

    @contextmanager
    def _on_probation(self) -> Iterator[None]:
        """Any failure but a lack of memory retires the device."""
        self._refuse_if_retired()
        try:
            yield
        except NpuOutOfMemory:
            raise
        except NpuError as error:
            self._failure = self._failure or f"{error}. It will not be used again"
        self._refuse_if_retired()  # another thread may have caught it out meanwhile

    def test_once(self) -> None:
        with self._lock, self._on_probation():
            if not self._passed:
                self_test(self.open())
            self._passed = True

    def run(self, job: Job) -> None:
        self.test_once()
        for chunk in CHUNKS:
            try:
                with self._on_probation():
                    return job.run_on_npu(self.open(), chunk)
            except NpuOutOfMemory:
                if chunk == CHUNKS[-1]:
                    raise

    def pays(self, job: Job) -> bool:
        """Times the job's head on both processors, once for each kind and each power of 4."""
        self.test_once()
        size = min(4 ** ((job.size.bit_length() - 1) // 2), LARGEST_TIMED_SIZE)
        key = job.kind, size, get_num_threads()
        with self._lock:
            if key not in self._pays:
                head = job.head(size)
                on_cpu, on_npu = _seconds(head.run_on_cpu), _seconds(lambda: self.run(head))
                self._pays[key] = on_cpu > LEAST_SPEEDUP * on_npu
            return self._pays[key]


class Host:
    """Starts the runtime on first use, once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._starter = 0  # a process id
        self._failure = ""
        self._npus: list[Npu] = []
        self.chip = ""

    def _start(self) -> None:
        try:
            runtime = Runtime(MODULE_PATH)
        except NpuError as error:
            self._failure = str(error) if _npu_host.has_npu() else f"this host has no NPU ({error})"
        else:
            self.chip = runtime.chip
            self._npus = [Npu(runtime, index) for index in range(runtime.device_count)]

    def npus(self) -> list[Npu]:
        if not self._npus and not self._failure and not os.path.exists(MODULE_PATH):
            self._failure = _why_not_built()
        if self._failure:
            raise NpuError(self._failure)
        # Before the lock, which a forked child may have inherited held.
        self._starter = self._starter or _torch_npu_starter() or os.getpid()
        if self._starter != os.getpid():
            raise NpuError("CANN's runtime does not survive a fork; use the 'spawn' start method")
        with self._lock:
            if not self._npus and not self._failure:
                self._start()
        if self._failure:
            raise NpuError(self._failure)
        return self._npus

    def npu(self, index: int) -> Npu:
        npus = self.npus()
        if not 0 <= index < len(npus):
            raise NpuError(f"there is no such device; this host's last is npu:{len(npus) - 1}")
        return npus[index]


def _why_not_built() -> str:
    if not _npu_host.has_npu():
        return "this host has no NPU, and this build has no Ascend module"
    if _npu_host.has_older_chip():
        return f"the chip is from before the 950, and {_OLDER_CHIP}"
    return f"this build has no Ascend module. In the project's source folder, run: {BUILD_COMMAND}"


def _torch_npu_starter() -> int:
    """The process in which torch_npu started the runtime, or 0."""
    return int(getattr(sys.modules.get("torch_npu.npu"), "_original_pid", 0))


def current_index() -> int:
    """torch_npu's current device, so that each rank of a job keeps to its own; otherwise 0."""
    torch_npu = sys.modules.get("torch_npu.npu")
    if torch_npu is None or _torch_npu_starter() != os.getpid():
        return 0
    return int(torch_npu.current_device())


host = Host()
