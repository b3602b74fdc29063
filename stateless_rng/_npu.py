"""What `device=` means once an NPU could be used: "npu" raises, and "auto" falls back."""

import os
import warnings

from stateless_rng import _backend, _npu_devices, _npu_host
from stateless_rng._npu_devices import Npu, current_index
from stateless_rng._npu_jobs import Job, fill_at, sample_at
from stateless_rng._npu_module import NpuError
from stateless_rng._npu_selftest import plain_normals

# The (process, device) pairs that have had their warning.
_warned: dict[tuple[int, int], object] = {}


def named_index(device: str) -> int | None:
    _, colon, index = device.partition(":")
    return int(index) if colon else None


def refusal(device: str, reason: object) -> RuntimeError:
    return RuntimeError(f"device={device!r} cannot be used: {reason}")


def require(device: str) -> None:
    """Raise unless the runtime starts and has that device."""
    try:
        _npu_devices.host.npu(named_index(device) or 0)
    except NpuError as error:
        raise refusal(device, error) from None


def _warn_once(index: int, error: NpuError) -> None:
    claim = object()  # setdefault lets just one thread win
    if _warned.setdefault((os.getpid(), index), claim) is claim:
        message = f"stateless_rng is drawing on the CPU, as npu:{index} cannot be used: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def try_npu(device: str, index: int, job: Job, only_if_it_pays: bool) -> bool:
    """Whether the job was done. If not, its output may hold anything."""
    if job.needs_double and device != "auto":
        raise refusal(device, 'an NPU has no float64 arithmetic. Pass device="auto" or "cpu"')
    if job.needs_double:
        return False
    try:
        npu = _npu_devices.host.npu(index)
        if only_if_it_pays and not npu.pays(job):
            return False
        npu.run(job)
    except NpuError as error:
        if device != "auto":
            raise refusal(device, error) from None
        _warn_once(index, error)
        return False
    return True


def serve(device: str, job: Job) -> None:
    """Run a job whose output is on the host."""
    index = named_index(device)
    if not try_npu(device, current_index() if index is None else index, job, device == "auto"):
        job.run_on_cpu()


def serve_fill(device: str, address: int) -> None:
    serve(device, fill_at(address))


def serve_sample(device: str, address: int) -> None:
    serve(device, sample_at(address))


def _status(npu: Npu) -> str:
    size = _backend.SMALLEST_AUTO_SIZE
    try:
        while size <= _npu_devices.LARGEST_TIMED_SIZE:
            if npu.pays(plain_normals(size)):
                return f'self-test passed; "auto" sends it float32 normals from {size} values'
            size *= 4
    except NpuError as error:
        return f"cannot be used: {error}"
    return 'self-test passed; "auto" keeps float32 normals on the CPU, which is as fast'


def info_lines() -> list[str]:
    """For `stateless-rng info`. Tests and times each device."""
    built = os.path.exists(_npu_devices.MODULE_PATH)
    lines = [f"Ascend module: {'built' if built else 'not built'}"]
    if not _npu_host.has_npu():
        return [*lines, "NPU: none"]
    host = _npu_devices.host
    try:
        npus = host.npus()
    except NpuError as error:
        return [*lines, f"NPU: cannot be used: {error}"]
    return lines + [f"npu:{i}: {host.chip}; {_status(npu)}" for i, npu in enumerate(npus)]
