"""Reduce 10^10 normals (40 GB as float32) on Dask, beside Dask's own generator.

    python benchmarks/dask_reduce.py [--rows 100000] [--threads 2] [--chunks 1000 10000]
    python benchmarks/dask_reduce.py --rows 100 --chunks 25 100    # many small chunks

Each side runs in a process of its own, so that the peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time

import dask.array as da

import stateless_rng as sr
import stateless_rng.dask

COLUMNS = 100_000


def reduce(source: str, rows: int, threads: int, chunks: tuple[int, int]) -> None:
    sr.set_num_threads(1)  # Dask supplies the threads.
    shape, start = (rows, COLUMNS), time.perf_counter()
    if source == "stateless_rng.dask":
        values = stateless_rng.dask.normal(shape, seed=42, gpu="H100", chunks=chunks)
    else:
        values = da.random.default_rng(42).standard_normal(shape, dtype="float32", chunks=chunks)
    mean = values.mean(dtype="float64").compute(scheduler="threads", num_workers=threads)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    size = f"{values.size:.0e} values"
    print(f"{source:20} {size} {seconds:6.1f} s {peak:5.0f} MB  mean {mean:+.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chunks", type=int, nargs=2, default=(1000, 10_000))  # 40 MB
    arguments = parser.parse_args()
    for source in ("stateless_rng.dask", "dask.array.random"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(reduce, (source, arguments.rows, arguments.threads, tuple(arguments.chunks)))


if __name__ == "__main__":
    main()
