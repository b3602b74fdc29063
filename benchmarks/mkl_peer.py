"""MKL's fastest generator, ARS5, from the `mkl` package."""

import ctypes
import importlib.metadata
import os

import numpy as np
from timing import Call

ARS5, ICDF, STANDARD = 15 << 20, 2, 0

os.environ["MKL_THREADING_LAYER"] = "SEQUENTIAL"
try:
    _files = importlib.metadata.files("mkl") or []
    _mkl = ctypes.CDLL(str(next(f for f in _files if "mkl_rt" in f.name).locate()))
    _stream = ctypes.c_void_p()
    assert _mkl.vslNewStream(ctypes.byref(_stream), ARS5, 1) == 0
except importlib.metadata.PackageNotFoundError:
    _mkl = None


def mkl(distribution: str, n: int, dtype: str, fresh: bool = True) -> dict[str, Call]:
    """MKL as a contender, if it is installed. With `fresh`, each call allocates its output."""
    if _mkl is None:
        return {}
    letter, kind = {
        "float32": ("s", ctypes.c_float),
        "float64": ("d", ctypes.c_double),
        "int32": ("i", ctypes.c_int),
    }[dtype]
    function = getattr(_mkl, f"v{letter}Rng{distribution}")
    function.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, kind, kind]
    method, top = ICDF if distribution == "Gaussian" else STANDARD, 1000 if letter == "i" else 1
    kept = np.empty(n, dtype)

    def call() -> None:
        out = np.empty(n, dtype) if fresh else kept
        assert function(method, _stream, n, out.ctypes.data, 0, top) == 0

    return {"MKL": call}
