from collections.abc import Iterator

from stateless_rng._npu_jobs import Fill, Job
from stateless_rng._npu_module import Device

SEED: int
EXTREME_COUNTERS: dict[str, tuple[int, int]]

def trials(device_threads: int) -> Iterator[tuple[str, Job, int]]: ...
def self_test(device: Device) -> None: ...
def plain_normals(count: int) -> Fill: ...
