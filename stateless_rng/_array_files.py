"""Writes an array to a .npy or .safetensors file a chunk at a time, never holding all of it."""

import json
import math
import os
import shutil
import sys
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from stateless_rng._files import atomic_write
from stateless_rng._types import Array

SUFFIXES = (".npy", ".safetensors")


def _write_safetensors_header(
    file: BinaryIO, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> None:
    # The safetensors library can only write arrays that are whole in memory.
    special = {"bool": "BOOL", "bfloat16": "BF16"}
    code = special.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")
    entry = {"dtype": code, "shape": shape, "data_offsets": [0, math.prod(shape) * dtype.itemsize]}
    header = json.dumps({name: entry}).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)


def write_array(
    path: str, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], chunks: Iterable[Array]
) -> None:
    """`chunks` are the elements in C order. `name` is the tensor's, in a safetensors file."""
    is_npy = path.lower().endswith(".npy")
    if is_npy and dtype.name == "bfloat16":
        raise ValueError(f"{path}: a .npy file cannot hold bfloat16; write a .safetensors file")
    size = math.prod(shape) * dtype.itemsize
    with atomic_write(path) as file:
        free = shutil.disk_usage(os.path.dirname(file.name)).free
        if size > free:
            raise ValueError(f"{path}: shape {shape} needs {size} bytes, and the disk has {free}")
        if is_npy:
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        else:
            _write_safetensors_header(file, name, shape, dtype)
        if sys.stderr.isatty():
            chunks = _with_progress(chunks, size)
        for chunk in chunks:
            file.write(chunk.reshape(-1).view(np.uint8).data)


def _with_progress(chunks: Iterable[Array], size: int) -> Iterable[Array]:
    from tqdm import tqdm

    with tqdm(total=size, unit="B", unit_scale=True, delay=0.3, leave=False) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(chunk.nbytes)
