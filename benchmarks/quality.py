"""Statistical checks too long for the tests.

python benchmarks/quality.py words | dieharder -a -g 200
python benchmarks/quality.py normals    fit and tails of 10^9 normals, in each dtype and layout
python benchmarks/quality.py sums       how often the order of summing changes a multinomial sample
"""

import signal
import sys
from collections.abc import Callable

import numpy as np
from scipy import stats

import stateless_rng as sr

TOTAL, CHUNK = 10**9, 10**7


def words() -> None:
    """Raw words in the order of a float32 tensor on an H100: word 0 of each subsequence first."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    generator, threads = sr.CudaGenerator(1, gpu="H100"), np.prod(sr.GPUS["H100"])
    while True:
        pairs = generator.randint((2, threads), high=2**64 - 1, dtype="uint64").view(np.uint32)
        for pair in pairs:
            sys.stdout.buffer.write(pair[1::2].tobytes() + pair[0::2].tobytes())


def check_normals(name: str, draw: Callable[[int], np.ndarray]) -> None:
    per_sigma, reach = 256, 9  # bins; a power of two, so that finding a value's bin is exact
    counts = np.zeros(2 * reach * per_sigma, np.int64)
    for start in range(0, TOTAL, CHUNK):
        bins = np.floor(draw(start) * per_sigma).astype(np.int64) + reach * per_sigma
        counts += np.bincount(bins, minlength=counts.size)
    edges = np.arange(-reach * per_sigma, reach * per_sigma + 1) / per_sigma
    inner = np.flatnonzero(np.abs(edges) <= 4.5)  # each tail beyond is one bin
    observed = np.add.reduceat(counts, np.r_[0, inner])
    expected = TOTAL * np.diff(np.r_[0, stats.norm.cdf(edges[inner]), 1])
    fit = stats.chisquare(observed, expected).pvalue
    distances = np.abs(edges[:-1] + 0.5 / per_sigma)
    tails = ", ".join(
        f"beyond {z}: {counts[distances > z].sum()} of {2 * TOTAL * stats.norm.sf(z):.0f} expected"
        for z in (4, 5, 6)
    )
    print(f"{name}: chi-square p = {fit:.3f} on {observed.size} bins; {tails}", flush=True)


def normals() -> None:
    for dtype in ("float32", "float64"):
        rng = sr.random.default_rng(2)
        check_normals(
            f"grid {dtype}",
            lambda start, d=dtype: sr.normal(TOTAL, 1, dtype=d, index=np.s_[start : start + CHUNK]),
        )
        check_normals(f"sequential {dtype}", lambda _, d=dtype, g=rng: g.standard_normal(CHUNK, d))


def scan_in_pairs(values: np.ndarray) -> np.ndarray:
    """A float32 cumulative sum by doubling strides, as parallel hardware takes one."""
    sums = values.copy()
    for stride in 2 ** np.arange(values.size.bit_length()):
        sums[stride:] = sums[stride:] + sums[:-stride]
    return sums


def sums() -> None:
    for classes in (1000, 50257, 10**6):
        weights = np.exp(sr.normal(classes, 1))
        probs = weights / weights.sum()
        ours = sr.multinomial(weights, CHUNK, 2, replacement=True)
        for name, cdf in (("in pairs", scan_in_pairs(probs)), ("one by one", probs.cumsum())):
            rate = np.mean(sr.sample_multinomial(cdf, CHUNK, 2, norm_probs=probs) != ours)
            print(f"{classes} categories, float32 sums {name}: {rate:.4%} of samples differ")


if __name__ == "__main__":
    commands = {command.__name__: command for command in (words, normals, sums)}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]]()
