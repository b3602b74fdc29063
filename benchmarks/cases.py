"""What run.py times: our call, and the peers' calls for the same work."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from mkl_peer import mkl
from timing import Call

import stateless_rng as sr

FLOATS = ("float32", "float64", "float16", "bfloat16")
NUMPY = {kind.__name__: np.random.Generator(kind(1)) for kind in (np.random.PCG64, np.random.SFC64)}


class Case(NamedTuple):
    name: str
    values: int
    ours: Call
    peers: dict[str, Call]
    threads: int = 1  # ours; the peers always have one


def on_numpy(draw: Callable[[np.random.Generator], object]) -> dict[str, Call]:
    return {name: partial(draw, rng) for name, rng in NUMPY.items()}


def normals() -> Iterator[Case]:
    """Into an array that exists, so that only the generators are timed."""
    n = 4_000_000
    out = np.empty(n, np.float32)
    peers = {"torch": torch.empty(n).normal_} | mkl("Gaussian", n, "float32", fresh=False)
    peers |= on_numpy(lambda rng: rng.standard_normal(dtype="float32", out=out))
    for threads in (1, 2):
        draw = partial(sr.normal, n, 1, out=out)
        yield Case(f"normal, 4 million, {threads} thread(s)", n, draw, peers, threads)
    for dtype in FLOATS[2:]:
        narrow = partial(sr.normal, n, 1, out=sr.normal(n, 1, dtype=dtype))
        yield Case(f"normal, 4 million, {dtype}", n, narrow, {"our float32": draw})
    for shape in ((4, 64, 64), (4, 128, 128), (16, 128, 128)):
        draw = partial(sr.normal, shape, 1, gpu="H100")
        yield Case(f"latent {shape}", math.prod(shape), draw, {"torch": torch.empty(shape).normal_})
    generator, small = torch.Generator(), torch.empty(16)
    reseeded = {"torch": lambda: small.normal_(generator=generator.manual_seed(1))}
    yield Case("a new seed and 16 normals", 16, lambda: sr.normal(16, 1), reseeded)


GENERATOR_DRAWS: dict[str, tuple[Callable[..., object], tuple[str, str]]] = {
    "normal float32": (lambda rng, n: rng.standard_normal(n, np.float32), ("Gaussian", "float32")),
    "normal float64": (lambda rng, n: rng.standard_normal(n), ("Gaussian", "float64")),
    "random float32": (lambda rng, n: rng.random(n, np.float32), ("Uniform", "float32")),
    "random float64": (lambda rng, n: rng.random(n), ("Uniform", "float64")),
    "integers int32": (
        lambda rng, n: rng.integers(1000, size=n, dtype=np.int32),
        ("Uniform", "int32"),
    ),
    "integers int64": (lambda rng, n: rng.integers(1000, size=n), ("", "")),
}


def generator() -> Iterator[Case]:
    ours = sr.random.default_rng(1)

    def case(name: str, values: int, draw: Callable[..., object], **peers: Call) -> Case:
        return Case(f"Generator {name}", values, partial(draw, ours), on_numpy(draw) | peers)

    for name, (draw, (distribution, dtype)) in GENERATOR_DRAWS.items():
        for n in (None, 1, 16, 1000, 10**5, 10**7):
            more = mkl(distribution, n, dtype) if dtype and n and n > 16 else {}
            yield case(f"{name}, {n or 'scalar'}", n or 1, partial(draw, n=n), **more)
    n = 10**5
    for dtype, high in (("bool", 2), ("uint8", 100), ("int16", 1000), ("int64", 10**18)):
        yield case(
            f"integers below {high}",
            n,
            lambda rng, d=dtype, h=high: rng.integers(h, size=n, dtype=d),
        )
    yield case("bytes", n, lambda rng: rng.bytes(n))
    for name, arguments in {
        "exponential": (),
        "gamma": (2.5,),
        "poisson": (4,),
        "binomial": (20, 0.3),
        "beta": (2, 3),
    }.items():
        yield case(
            f"inherited {name}", n, lambda rng, m=name, a=arguments: getattr(rng, m)(*a, size=n)
        )
    yield case("inherited permutation", n, lambda rng: rng.permutation(n))


def numpy_draw(name: str, n: int, options: dict[str, Any]) -> str:
    """The same work as code on `rng`, a generator of NumPy's or Dask's."""
    dtype = options["dtype"]
    method = {
        "normal": "standard_normal",
        "uniform": "random",
        "exponential": "standard_exponential",
    }
    if name == "randint":
        return f"rng.integers({options['high']}, size={n}, dtype={dtype!r})"
    if name not in method:
        return f"rng.random({n}, dtype='f4') < 0.3"
    if dtype in FLOATS[2:]:
        return f"rng.{method[name]}({n}, dtype='f4').astype({dtype!r})"
    return f"rng.{method[name]}({n}, dtype={dtype!r})"


def elementwise_peers(name: str, n: int, options: dict[str, Any]) -> dict[str, Call]:
    high, code = options.get("high"), numpy_draw(name, n, options)
    kind = torch.bool if name == "dropout_mask" else getattr(torch, options["dtype"])
    fill = {
        "normal": torch.Tensor.normal_,
        "uniform": torch.Tensor.uniform_,
        "exponential": torch.Tensor.exponential_,
        "randint": lambda t: t.random_(high),
    }.get(name, lambda t: t.bernoulli_(0.3))
    peers: dict[str, Call] = {"torch": lambda: fill(torch.empty(n, dtype=kind))}
    return peers | on_numpy(eval(f"lambda rng: {code}"))


def elementwise(dtypes: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    for dtype in dtypes:
        for name in ("normal", "uniform", "exponential"):
            yield name, {"dtype": dtype}
        yield "dropout_mask", {"dtype": dtype, "p": 0.7}
    yield "bernoulli", {"dtype": "bool", "p": 0.3}
    yield "randint", {"dtype": "int64", "high": 1000}
    if len(dtypes) > 1:
        yield "randint", {"dtype": "int64", "high": 10**18}
        yield "randint", {"dtype": "uint8", "high": 100}


def label(name: str, options: dict[str, Any]) -> str:
    return f"{name} {options['dtype']}" + (
        f" below {options['high']:g}" if "high" in options else ""
    )


def draws(
    sizes: tuple[int, ...] = (10**4, 10**5, 10**6, 10**7), dtypes: tuple[str, ...] = FLOATS[:1]
) -> Iterator[Case]:
    for n in sizes:
        for name, options in elementwise(dtypes):
            draw = partial(getattr(sr, name), n, 1, **options)
            yield Case(f"{label(name, options)}, {n}", n, draw, elementwise_peers(name, n, options))
        p = sr.uniform(n, 2)
        peers = {"torch": partial(torch.bernoulli, torch.from_numpy(p))}
        peers |= on_numpy(lambda rng, p=p: rng.random(p.size, np.float32) < p)
        yield Case(f"bernoulli of an array, {n}", n, partial(sr.bernoulli, n, 1, p=p), peers)
        yield Case(
            f"randperm, {n}", n, partial(sr.randperm, n, 1), {"torch": partial(torch.randperm, n)}
        )


def parts() -> Iterator[Case]:
    n = 10**6
    for name, options in elementwise(FLOATS):
        function = partial(getattr(sr, name), **options)
        dtype = function(0, 1).dtype
        plain = {"our plain draw": partial(function, n, 1)}
        for what, draw in {
            "1000 x 1000 of 10^6 x 10^5": partial(
                function, (n, 10**5), 1, index=np.s_[:1000, :1000]
            ),
            "every other element": partial(function, 2 * n, 1, index=np.s_[::2]),
            "rows of 4": partial(function, (n // 4, 99), 1, index=np.s_[:, :4]),
            "a seed for each row of 16": partial(function, (n // 16, 16), np.arange(n // 16)),
            "transposed out": partial(
                function, (1000, 1000), 1, out=np.empty((1000, 1000), dtype).T
            ),
            "strided out": partial(function, n, 1, out=np.empty(2 * n, dtype)[::2]),
        }.items():
            yield Case(f"{label(name, options)}, {what}", n, draw, plain)


def search_with_numpy(cdf: Any, samples: int) -> object:
    u = NUMPY["SFC64"].random((len(cdf), samples), np.float32)
    return [np.searchsorted(row, units) for row, units in zip(cdf, u, strict=True)]


def multinomial() -> Iterator[Case]:
    def table(rows: int, classes: int) -> Any:
        return torch.softmax(torch.from_numpy(sr.normal((rows, classes), 2)), 1)

    for rows, classes, samples in (
        (1, 1000, 10**6),
        (1, 10**6, 10**6),
        (4096, 128, 16),
        (64, 50257, 1),
    ):
        cdf = table(rows, classes).double().cumsum(1).float()
        peers: dict[str, Call] = {
            "torch": lambda c=cdf, s=samples: torch.searchsorted(c, torch.rand(len(c), s)),
            "NumPy": partial(search_with_numpy, cdf.numpy(), samples),
        }
        draw = partial(sr.sample_multinomial, cdf.numpy(), samples, 1)
        for threads in (1, 2):
            yield Case(
                f"CDF {rows} x {classes} x {samples}, {threads} thread(s)",
                rows * samples,
                draw,
                peers,
                threads,
            )
    for rows, classes, samples, replace in (
        (1, 50257, 1, False),
        (64, 50257, 1, False),
        (4096, 128, 1, False),
        (1, 10**6, 1000, False),
        (1, 50257, 50257, False),
        (8, 50257, 1000, True),
    ):
        weights = table(rows, classes)
        draw = partial(sr.multinomial, weights.numpy(), samples, 1, 0, replace)
        peers = {"torch": partial(torch.multinomial, weights, samples, replace)}
        name = f"weights {rows} x {classes} x {samples}" + " with replacement" * replace
        for threads in (1, 2):
            yield Case(f"{name}, {threads} thread(s)", rows * classes, draw, peers, threads)


def sweep() -> Iterator[Case]:
    """Every draw and dtype, at odd sizes and around the default GPU's 159744 threads."""
    yield from draws((1, 37, 4099, 159_743, 159_746, 640_004, 3_000_008), FLOATS)
    yield from draws((100_000_007,))
