"""What run.py times through the interfaces that wrap the functions."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from cases import FLOATS, Case, elementwise, elementwise_peers, label, numpy_draw, search_with_numpy
from timing import Call

import stateless_rng as sr


def stateful() -> Iterator[Case]:
    """CudaGenerator, and PyTorch's own calls under cuda_rng."""
    cuda = sr.CudaGenerator(1, gpu="H100")

    def both(what: str, values: int, ours: Call, peers: dict[str, Call]) -> Iterator[Case]:
        yield Case(f"CudaGenerator {what}", values, ours, peers)
        yield Case(f"cuda_rng {what}", values, peers["torch"], {"torch": peers["torch"]})

    for n in (1, 1009, 270_337, 5_000_011):
        for name, options in elementwise(FLOATS):
            ours, peers = (
                partial(getattr(cuda, name), n, **options),
                elementwise_peers(name, n, options),
            )
            if name == "dropout_mask":
                x = torch.ones(n, dtype=getattr(torch, options["dtype"]))
                peers["torch"] = partial(torch.nn.functional.dropout, x, options["p"])
            yield from both(f"{label(name, options)}, {n}", n, ours, peers)
        peers = {"torch": partial(torch.randperm, n)}
        yield from both(f"randperm, {n}", n, partial(cuda.randperm, n), peers)
        weights = sr.exponential(n, 2)
        peers = {"torch": partial(torch.multinomial, torch.from_numpy(weights), 1)}
        yield from both(f"multinomial, {n}", n, partial(cuda.multinomial, weights, 1), peers)
        p = sr.uniform(n, 2)
        peers = {"torch": partial(torch.bernoulli, torch.from_numpy(p))}
        yield from both(f"bernoulli of an array, {n}", n, partial(cuda.bernoulli, n, p=p), peers)
        cdf = np.linspace(0, 1, 1009, dtype=np.float32)[None]
        ours, peers = (
            partial(cuda.sample_multinomial, cdf, n),
            {"NumPy": partial(search_with_numpy, cdf, n)},
        )
        yield Case(f"CudaGenerator sample_multinomial, {n}", n, ours, peers)


def dask() -> Iterator[Case]:
    """Each array is made and summed, in Dask's default chunks."""
    import dask.array

    rng = dask.array.random.default_rng(np.random.SFC64(1))

    def total(make: Any) -> object:
        array = make()
        return array.sum(dtype="f4" if array.itemsize == 2 else None).compute(scheduler="sync")

    for n in (1009, 30_000_001):
        for name, options in elementwise(FLOATS):
            ours = partial(getattr(sr.dask, name), n, 1, **options)
            theirs = eval(f"lambda: {numpy_draw(name, n, options)}", {"rng": rng})
            peers: dict[str, Call] = {"Dask": partial(total, theirs)}
            yield Case(f"Dask {label(name, options)}, {n}", n, partial(total, ours), peers)


def command_line() -> Iterator[Case]:
    """From starting Python to a file, beside a script that saves NumPy's draw."""

    def python(*arguments: str) -> Call:
        return partial(subprocess.run, [sys.executable, *arguments], check=True)

    with tempfile.TemporaryDirectory() as folder:
        path, table = f"{folder}/out.npy", f"{folder}/table.npy"

        def case(what: str, n: int, arguments: list[str], code: str) -> Case:
            setup = "import numpy as np; rng = np.random.Generator(np.random.SFC64(1))"
            output = path
            if "bfloat16" in what:  # which NumPy must be taught, and .npy cannot name
                setup, output = f"{setup}; import ml_dtypes", f"{folder}/out.safetensors"
            ours = python("-m", "stateless_rng", *arguments, "--seed=1", "-o", output)
            script = python("-c", f"{setup}; np.save({path!r}, {code})")
            return Case(f"command line {what}, {n}", n, ours, {"SFC64": script})

        np.save(table, np.linspace(0, 1, 50257, dtype=np.float32))
        load = f"np.load({table!r})"
        for n in (1009, 10_000_019):
            for name, options in elementwise(FLOATS):
                flags = [f"--{option}={value}" for option, value in options.items()]
                yield case(
                    label(name, options), n, [name, str(n), *flags], numpy_draw(name, n, options)
                )
            yield case("randperm", n, ["randperm", str(n)], f"rng.permutation({n})")
            search = f"{load}.searchsorted(rng.random({n}, 'f4'))"
            yield case("sample_multinomial", n, ["sample_multinomial", table, f"-n={n}"], search)
            choice = f"rng.choice(50257, {n}, p=(w := {load}) / w.sum())"
            yield case("multinomial", n, ["multinomial", table, f"-n={n}", "--replacement"], choice)
