"""The `stateless-rng` command."""

import argparse
import functools
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

import stateless_rng as sr
from stateless_rng._arguments import checked_shape
from stateless_rng._array_files import Stream, chunk_indexes, write_npy, write_safetensors
from stateless_rng._core import supported_instruction_sets
from stateless_rng._files import atomic_write
from stateless_rng._gpus import DEFAULT_GPU
from stateless_rng._indexing import select
from stateless_rng._types import Array, Gpu, Index

CHUNK = 2**22  # elements in memory while a file is written
SUFFIXES = (".npy", ".safetensors")


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        # Before Python 3.14, argparse takes "-1e-3" for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def integer(text: str) -> int:
    return int(text, 16 if "0x" in text.lower() else 10)


def integers(text: str) -> list[int]:
    """Such as "4,64,64", "(4, 64, 64)" or "4 64 64"."""
    return [integer(word) for word in text.strip("()[] ").replace(",", " ").split()]


def shape(text: str) -> list[int]:
    return integers(text.lower().replace("x", " "))


def seed(text: str) -> int | list[int]:
    return integers(text) if "," in text else integer(text)


def index(text: str) -> Index:
    """As between NumPy's brackets, such as ":1000,...,-1"."""

    def entry(word: str) -> Index:
        if ":" in word:
            return slice(*(integer(bound) if bound.strip() else None for bound in word.split(":")))
        return ... if word == "..." else None if word == "None" else integer(word)

    return tuple(entry(word.strip()) for word in text.strip("[] ").removesuffix(",").split(","))


def gpu(text: str) -> Gpu:
    counts = re.fullmatch(r"[(\s]*(\d+)\s*[,xX ]\s*(\d+)[)\s]*", text)
    return (int(counts[1]), int(counts[2])) if counts else text


def array(path: str) -> Array:
    try:
        return np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a damaged header is parsed as Python, and raises many kinds
        raise argparse.ArgumentTypeError(f"cannot read {path} as a .npy file: {error}") from None


def probability(text: str) -> float | Array:
    return array(text) if text.lower().endswith(".npy") else float(text)


def output(path: str) -> str:
    if not path.lower().endswith(SUFFIXES):
        raise argparse.ArgumentTypeError(f"{path} must end in {' or '.join(SUFFIXES)}")
    return path


# Each command's own options: how to read one, and its help.
ELEMENTWISE: dict[str, dict[str, tuple[Callable[[str], Any], str]]] = {
    "normal": {"mean": (float, "default 0"), "std": (float, "default 1")},
    "uniform": {"low": (float, "default 0"), "high": (float, "excluded; default 1")},
    "exponential": {"rate": (float, "default 1")},
    "randint": {"low": (integer, "default 0"), "high": (integer, "excluded; required")},
    "bernoulli": {"p": (probability, "a number, or a .npy file of them; default 0.5")},
    "dropout_mask": {"p": (float, "the chance of being dropped; default 0.5")},
}


def build_parser() -> Parser:
    parser = Parser(prog="stateless-rng", description=sr.__doc__)
    parser.add_argument("--version", action="version", version=sr.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_draw(name: str) -> Parser:
        summary = getattr(sr, name).__doc__.splitlines()[0].replace("`gpu`", "the GPU")
        aliases = [name] if "_" in name else []
        command = commands.add_parser(
            name.replace("_", "-"), aliases=aliases, help=summary, description=summary
        )
        command.set_defaults(draw=name)
        command.add_argument("--seed", type=seed, required=True, help="or, with commas, one a row")
        command.add_argument("--offset", type=integer, help="a multiple of 4; default 0")
        if name != "sample_multinomial":
            command.add_argument(
                "--gpu", type=gpu, help=f"a name or SMS,THREADS_PER_SM; default {DEFAULT_GPU}"
            )
        if "multinomial" in name:
            command.add_argument("--num-samples", "-n", type=integer, required=True)
        else:
            command.add_argument("--dtype")
        command.add_argument("--device", help="auto (the default), cpu, npu or npu:N")
        command.add_argument(
            "-o", "--output", type=output, help="a .npy or .safetensors file; default: print"
        )
        return command

    for name, options in ELEMENTWISE.items():
        command = add_draw(name)
        command.add_argument("shape", type=shape, nargs="+", help="such as 4,64,64")
        command.add_argument("--index", type=index, help="only this part, such as :2,...,-1")
        for option, (kind, text) in options.items():
            required = (name, option) == ("randint", "high")
            command.add_argument(f"--{option}", type=kind, help=text, required=required)
    add_draw("randperm").add_argument("n", type=integer)
    command = add_draw("multinomial")
    command.add_argument("weights", type=array, help="a .npy file")
    command.add_argument("--replacement", action="store_true")
    command = add_draw("sample_multinomial")
    command.add_argument("cdf", type=array, help="a .npy file")
    command.add_argument("--norm-probs", type=array, help="a .npy file")
    commands.add_parser("info", help="Show the version, the hardware in use and the known GPUs.")
    return parser


def info() -> str:
    from stateless_rng._npu import info_lines

    available = ", ".join(supported_instruction_sets())
    return "\n".join(
        [
            f"version: {sr.__version__}",
            f"instruction set: {sr.instruction_set()} (available: {available})",
            f"threads: {sr.get_num_threads()}",
            *info_lines(),
            f"known GPUs, as SMs x threads per SM (the default is {DEFAULT_GPU}):",
            *(f"  {name:<10} {sms:>3} x {threads}" for name, (sms, threads) in sr.GPUS.items()),
        ]
    )


def as_slice(kept: range) -> slice:
    return slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step)


def whole(result: Array) -> Stream:
    return Stream(result.shape, result.dtype, [result])


def drawn_in_chunks(draw: Callable[..., Array], shape: tuple[int, ...], index: Index) -> Stream:
    part = select(shape, index)
    if not all(part.shape):
        return whole(draw(index=index))
    # An empty part checks the arguments and tells the dtype.
    dtype = draw(index=np.s_[:0,] * len(shape) or np.s_[None, ...]).dtype

    def chunks() -> Iterator[Array]:
        for cuts in chunk_indexes(tuple(map(len, part.ranges)), CHUNK):
            ranges = (kept[cut] for kept, cut in zip(part.ranges, cuts, strict=False))
            yield draw(index=(*map(as_slice, ranges), ...))

    return Stream(checked_shape(part.shape), dtype, chunks())


def with_progress(stream: Stream) -> Iterator[Array]:
    from tqdm import tqdm

    with tqdm(total=stream.size, unit="B", unit_scale=True, delay=0.3, leave=False) as bar:
        for chunk in stream.chunks:
            yield chunk
            bar.update(chunk.nbytes)


def write(path: str, name: str, stream: Stream) -> None:
    """`name` is the tensor's, in a safetensors file."""
    is_npy = path.lower().endswith(".npy")
    if is_npy and stream.dtype.name == "bfloat16":
        raise ValueError(f"{path}: a .npy file cannot hold bfloat16; write a .safetensors file")
    if sys.stderr.isatty():
        stream = stream._replace(chunks=with_progress(stream))
    with atomic_write(path, durable=False) as file:  # a draw can be made again
        free = shutil.disk_usage(os.path.dirname(file.name)).free
        if stream.size > free:
            needs = f"shape {stream.shape} needs {stream.size} bytes"
            raise ValueError(f"{path}: {needs}, and the disk has {free}")
        if is_npy:
            write_npy(file, stream)
        else:
            write_safetensors(file, {name: stream})


def run_draw(draw: str, output: str | None = None, **options: Any) -> None:
    if draw in ELEMENTWISE:
        options["shape"] = checked_shape([n for part in options["shape"] for n in part])
    function = functools.partial(getattr(sr, draw), **options)
    if output is None:
        print(function())
    elif draw in ELEMENTWISE:
        write(output, draw, drawn_in_chunks(function, options["shape"], options.get("index", ...)))
    else:
        write(output, draw, whole(function()))


def main(arguments: Sequence[str] | None = None) -> int:
    # Being terminated unwinds like Ctrl-C, which removes a half-written file.
    callers = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = vars(build_parser().parse_args(arguments))
        if options.pop("command") == "info":
            print(info())
        else:
            run_draw(**options)
    except (MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        print("stateless-rng: error:", " ".join(str(error).split()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, callers)
    return 0
