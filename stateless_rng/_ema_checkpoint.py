"""Checkpoints: averages under their shadow names, and variables under their own.

The manifest is the state as JSON, with a key and a checksum in place of each array.
This module is imported on use, since it brings in the file formats.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from stateless_rng._array_files import SAFETENSORS_CODES, Stream, bytes_of, chunk_indexes
from stateless_rng._arrays import as_array
from stateless_rng._dtypes import native
from stateless_rng._ema_archives import (
    RESERVED_KEYS,
    Archive,
    Path,
    is_npz,
    open_archive,
    reporting_damage,
    write_archive,
)
from stateless_rng._ema_shadows import name_of
from stateless_rng._ema_state import check_version, shadow_name
from stateless_rng._types import Array, Tensor

CHUNK = 2**18  # elements, which stay in the cache from their copy to their write
LONGEST_KEY = 4096
LARGEST_CHECKSUM = 2**32 - 1


def storable(name: str, variable: Tensor) -> Array:
    array = as_array(f"variable {name!r}", variable, brief=True)
    if name_of(array.dtype) not in SAFETENSORS_CODES:
        raise TypeError(f"variable {name!r} is {array.dtype}, which a checkpoint cannot hold")
    return array


def _manifest_checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest | {"checksum": None}, sort_keys=True).encode())


def _checksum_start(dtype: np.dtype[Any], shape: tuple[int, ...]) -> int:
    return zlib.crc32(f"{name_of(dtype)}{shape}".encode())


def _summed_chunks(array: Array, dtype: np.dtype[Any], place: dict[str, Any]) -> Iterator[Array]:
    """Copies, so that another thread cannot change them between the checksum and the write."""
    place["checksum"] = _checksum_start(dtype, array.shape)
    for index in chunk_indexes(array.shape, CHUNK):
        chunk = array[index].astype(dtype, "C")
        place["checksum"] = zlib.crc32(bytes_of(chunk), place["checksum"])
        yield chunk


def write_checkpoint(path: Path, state: dict[str, Any], variables: dict[str, Array]) -> None:
    """`state` is used up."""
    streams: dict[str, Stream] = {}
    keeps_bfloat16 = not is_npz(path)

    def store(name: str, array: Array) -> dict[str, Any]:
        key = name[:LONGEST_KEY].replace("\\", "_")
        if not key.isprintable():
            key = "".join(c if c.isprintable() else "_" for c in key)
        while key in streams or key in RESERVED_KEYS:
            key += "_"
        dtype = native(array.dtype)
        if name_of(dtype) == "bfloat16" and not keeps_bfloat16:
            dtype = np.dtype(np.float32)
        place = {"key": key, "checksum": LARGEST_CHECKSUM}
        streams[key] = Stream(array.shape, dtype, _summed_chunks(array, dtype, place))
        return place

    def manifest() -> str:
        return json.dumps(state | {"checksum": _manifest_checksum(state)})

    for name, entry in state["entries"].items():
        entry["average"] = store(shadow_name(name, state["name"]), entry["average"])
    state["variables"] = {name: store(name, array) for name, array in variables.items()}
    write_archive(path, streams, json.dumps(state | {"checksum": LARGEST_CHECKSUM}), manifest)


class Checkpoint:
    """An open checkpoint. One from another program has no manifest, and goes by its keys alone."""

    def __init__(self, label: str, archive: Archive, ema_name: str) -> None:
        self.label, self._archive = label, archive
        self._manifest: dict[str, Any] | None = None
        self._suffix = shadow_name("", ema_name)
        # Where to find each array, by its name.
        self._shadows: dict[str, dict[str, Any]] = {}
        self._variables: dict[str, dict[str, Any]] = {}
        self._values: set[str] = set()
        if archive.manifest is None:
            for key in archive.keys:
                places = self._shadows if key.endswith(self._suffix) else self._variables
                places[key] = {"key": key}
            return
        with reporting_damage(f"the manifest of {label}"):
            manifest = dict(json.loads(archive.manifest))
        check_version(label, manifest)
        if manifest.get("checksum") != _manifest_checksum(manifest):
            raise ValueError(f"the manifest of {label} is damaged: its checksum does not match")
        self._manifest, self._variables = manifest, manifest["variables"]
        self._suffix = shadow_name("", manifest["name"])
        for name, entry in manifest["entries"].items():
            self._shadows[name + self._suffix] = entry["average"]
            if entry["is_value"]:
                self._values.add(name)

    def _read(self, place: dict[str, Any]) -> Array:
        key = place["key"]
        with reporting_damage(f"entry {key!r} of {self.label}"):
            if key not in self._archive.keys:
                raise ValueError("it is missing")
            array = self._archive.read(key)
            start = _checksum_start(array.dtype, array.shape)
            if "checksum" in place and zlib.crc32(bytes_of(array), start) != place["checksum"]:
                raise ValueError("its checksum does not match")
        return array

    def is_shadow_name(self, name: str) -> bool:
        is_variable = name in self._variables or name + self._suffix in self._shadows
        return name in self._shadows and not is_variable

    def average(self, variable: str) -> Array | None:
        place = None if variable in self._values else self._shadows.get(variable + self._suffix)
        return self._read(place) if place else None

    def stored(self, name: str) -> Array | None:
        """What is stored under this very name, be it a variable's or a shadow's."""
        place = self._variables.get(name) or self._shadows.get(name)
        return self._read(place) if place else None

    def state(self) -> dict[str, Any]:
        if self._manifest is None:
            raise ValueError(f"{self.label} has no manifest: save() did not write it")
        entries = {
            name: entry | {"average": self._read(entry["average"])}
            for name, entry in self._manifest["entries"].items()
        }
        return self._manifest | {"entries": entries}


@contextlib.contextmanager
def open_checkpoint(path: Path, ema_name: str) -> Iterator[Checkpoint]:
    with open_archive(path) as archive:
        yield Checkpoint(f"checkpoint {os.fsdecode(path)!r}", archive, ema_name)
