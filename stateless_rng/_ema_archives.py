"""Named arrays and one text, the manifest, in a safetensors or .npz file."""

import contextlib
import os
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, TypeAlias

import numpy as np

from stateless_rng._array_files import Stream, map_safetensors, write_npy, write_safetensors
from stateless_rng._files import atomic_write
from stateless_rng._types import Array

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MANIFEST = "stateless_rng.ExponentialMovingAverage"
RESERVED_KEYS = (MANIFEST, "__metadata__")


class Archive(NamedTuple):
    manifest: str | None
    keys: set[str]
    read: Callable[[str], Array]


def _write_npz(file: IO[bytes], streams: dict[str, Stream], manifest: Callable[[], str]) -> None:
    # np.savez would need every array whole, and take one named "file" for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for key, stream in streams.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_npy(member, stream)
        with archive.open(f"{MANIFEST}.npy", "w", force_zip64=True) as member:
            np.save(member, manifest().encode())


@contextlib.contextmanager
def _open_npz(path: str) -> Iterator[Archive]:
    def read(key: str) -> Array:
        with archive.open(f"{key}.npy") as member:
            array: Array = np.lib.format.read_array(member, allow_pickle=False)
        return array

    with zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
        yield Archive(read(MANIFEST).item().decode() if MANIFEST in keys else None, keys, read)


@contextlib.contextmanager
def _open_safetensors(path: str) -> Iterator[Archive]:
    import safetensors

    with safetensors.safe_open(path, "numpy"):  # checks the whole header
        metadata, keys, view = map_safetensors(path)
    yield Archive(metadata.get(MANIFEST), keys, view)


def is_npz(path: Path) -> bool:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a file's name, not a {type(path).__name__}")
    name = os.fsdecode(path)
    if not name.lower().endswith((".npz", ".safetensors")):
        raise ValueError(f"a checkpoint's name must end in .safetensors or .npz, not {name!r}")
    return name.lower().endswith(".npz")


def write_archive(
    path: Path, streams: dict[str, Stream], draft: str, manifest: Callable[[], str]
) -> None:
    """The manifest is asked for after the streams have ended. It is no longer than its `draft`."""
    npz = is_npz(path)
    with atomic_write(os.fsdecode(path), durable=True) as file:
        if npz:
            _write_npz(file, streams, manifest)
        else:
            write_safetensors(file, streams, {MANIFEST: draft}, lambda: {MANIFEST: manifest()})


@contextlib.contextmanager
def reporting_damage(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the parsers raise a dozen kinds
        raise ValueError(f"{what} is damaged: {error}") from error


@contextlib.contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    opener = _open_npz if is_npz(path) else _open_safetensors
    name = os.fsdecode(path)
    open(name, "rb").close()  # a missing file is an OSError, not damage
    with contextlib.ExitStack() as stack:
        with reporting_damage(f"checkpoint {name!r}"):
            archive = stack.enter_context(opener(name))
        yield archive
