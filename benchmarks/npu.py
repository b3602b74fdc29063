"""Checks an NPU's bits against the CPU's, and times the offload, copying included.

python benchmarks/npu.py [DEVICE]   "npu" by default; exits with 1 if any value differs

On a host without an NPU, it times what device="auto" adds to a draw.
"""

import importlib.util
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import stateless_rng as sr
from stateless_rng._npu import info_lines
from stateless_rng._npu_host import has_npu

SIZES = (2**20, 2**24, 2**27)
SEED = 42
ROUNDS = 3

Request = Callable[..., Any]  # takes device=


def sequential_normals(size: int, device: str) -> Any:
    return sr.random.default_rng(SEED, device=device).standard_normal(size, np.float32)


def requests(size: int) -> Iterator[tuple[str, Request]]:
    for dtype in ("float32", "float16", "bfloat16"):
        yield f"normal {dtype}", partial(sr.normal, size, SEED, dtype=dtype)
        yield f"uniform {dtype}", partial(sr.uniform, size, SEED, dtype=dtype)
    yield "exponential float32", partial(sr.exponential, size, SEED)
    yield "randint int64", partial(sr.randint, size, SEED, high=2**40)
    yield "dropout_mask", partial(sr.dropout_mask, size, SEED, p=0.1)
    yield "normal, every third", partial(sr.normal, 3 * size, SEED, index=np.s_[::3])
    yield "default_rng normal", partial(sequential_normals, size)
    cdf = np.linspace(0, 1, 50_257, dtype=np.float32) ** 2
    yield "sample_multinomial", partial(sr.sample_multinomial, cdf, size, SEED)


def seconds(request: Request, device: str, calls: int = 1) -> float:
    return min(timeit.repeat(lambda: request(device=device), number=calls, repeat=ROUNDS)) / calls


def report(title: str, size: int, same: bool, times: list[float]) -> None:
    columns = "".join(f"{1e3 * time:10.2f}" for time in times)
    print(f"{title:26}{size:>10}  {'same' if same else 'DIFFER':6}{columns}", flush=True)


def compare_on_host(device: str, size: int) -> Iterator[bool]:
    for title, request in requests(size):
        actual, expected = request(device=device), request(device="cpu")
        same = np.array_equal(actual.view(np.uint8), expected.view(np.uint8))
        report(title, size, same, [seconds(request, name) for name in ("cpu", device, "auto")])
        yield same


def compare_in_place(device: str, size: int) -> bool:
    """Here the CPU's time includes the copy to the device."""
    importlib.import_module("torch_npu")
    out = sys.modules["torch"].empty(size, device=device)
    request = partial(sr.normal, size, SEED, out=out)
    actual = request(device=device).cpu().numpy()
    same = np.array_equal(actual.view(np.uint8), sr.normal(size, SEED, device="cpu").view(np.uint8))
    report("normal, out= on the NPU", size, same, [seconds(request, d) for d in ("cpu", device)])
    return same


def time_auto_alone() -> None:
    for size, calls in [(1, 20_000), (1000, 20_000), (2**22, 10)]:
        request = partial(sr.normal, size, SEED)
        rounds = [[seconds(request, name, calls) for name in ("cpu", "auto")] for _ in range(5)]
        cpu, auto = 1e6 * np.min(rounds, axis=0)
        print(f'{size:>8} normals: "cpu" {cpu:.2f} us, "auto" {auto:.2f} us')


def main(device: str = "npu") -> int:
    print(*info_lines(), f"CPU: {sr.instruction_set()}, {sr.get_num_threads()} threads", sep="\n")
    if not has_npu():
        time_auto_alone()
        return 0
    print(f"{'':26}{'values':>10}  {'bits':6}{'cpu, ms':>10}{device:>10}{'auto':>10}")
    verdicts = [same for size in SIZES for same in compare_on_host(device, size)]
    if importlib.util.find_spec("torch_npu"):
        verdicts += [compare_in_place(device, size) for size in SIZES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
