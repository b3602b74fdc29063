"""Arrays in .npy and safetensors files, without the whole copies that their libraries make."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from stateless_rng._dtypes import numpy_dtype
from stateless_rng._types import Array, Index

SAFETENSORS_CODES = {
    **{f"{kind}{n}": f"{kind[0].upper()}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)},
    **{f"float{n}": f"F{n}" for n in (16, 32, 64)},
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"},
}
LONGEST_SAFETENSORS_HEADER = 100_000_000  # that its library will read


class Stream(NamedTuple):
    """An array whose elements come in C order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: Iterable[Array]

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


def chunk_indexes(shape: tuple[int, ...], most: int) -> Iterator[tuple[Index, ...]]:
    """A slice for each axis, and an Ellipsis, for parts of at most `most` elements in C order."""
    whole = (slice(None),) * len(shape)
    if math.prod(shape) <= most:
        yield (*whole, ...)
        return
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    rows = most // math.prod(shape[axis + 1 :])
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], rows):
            inner = slice(start, start + rows), *whole[axis + 1 :]
            yield (*(slice(i, i + 1) for i in outer), *inner, ...)


def bytes_of(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data


def write_npy(file: IO[bytes], stream: Stream) -> None:
    header = {"descr": stream.dtype.str, "fortran_order": False, "shape": stream.shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(map(bytes_of, stream.chunks))


@functools.cache
def _safetensors_code(dtype: np.dtype[Any]) -> str:
    return SAFETENSORS_CODES[dtype.name]


def write_safetensors(
    file: IO[bytes],
    streams: dict[str, Stream],
    draft: dict[str, str] | None = None,
    metadata: Callable[[], dict[str, str]] | None = None,
) -> None:
    """The metadata is asked for after the streams have ended. It is no longer than its `draft`."""
    # The widest go first, so that each array is aligned.
    streams = dict(sorted(streams.items(), key=lambda item: -item[1].dtype.itemsize))
    entries, end = {}, 0
    for key, stream in streams.items():
        code, span = _safetensors_code(stream.dtype), [end, end := end + stream.size]
        entries[key] = {"dtype": code, "shape": stream.shape, "data_offsets": span}

    def header(texts: dict[str, str] | None) -> bytes:
        return json.dumps(entries | {"__metadata__": texts} if texts else entries).encode()

    room = -(-len(header(draft)) // 8) * 8
    if room > LONGEST_SAFETENSORS_HEADER:
        raise ValueError(f"{len(streams)} arrays are too many for safetensors; write a .npz file")
    file.seek(8 + room)
    for stream in streams.values():
        file.writelines(map(bytes_of, stream.chunks))
    file.seek(0)
    file.write(room.to_bytes(8, "little") + header(metadata() if metadata else None).ljust(room))


def map_safetensors(path: str) -> tuple[dict[str, str], set[str], Callable[[str], Array]]:
    """The metadata, the keys, and a function that gives a read-only view of a key's array."""
    memory = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(memory[:8].tobytes(), "little")
    entries = json.loads(memory[8:start].tobytes())
    names = {code: name for name, code in SAFETENSORS_CODES.items()}

    def view(key: str) -> Array:
        entry = entries[key]
        if entry["dtype"] not in names:
            raise ValueError(f"its dtype is {entry['dtype']}")
        dtype, offset = numpy_dtype(names[entry["dtype"]]), start + entry["data_offsets"][0]
        return np.ndarray(entry["shape"], dtype, memory, offset)

    return entries.pop("__metadata__", None) or {}, set(entries), view
