import contextlib
import io
import os
import signal
import subprocess
import sys
import time

import ml_dtypes  # noqa: F401  (gives NumPy the name "bfloat16")
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same_bits, load_cases, sha256

import stateless_rng as sr
from stateless_rng import cli

COMMAND = [sys.executable, "-m", "stateless_rng"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(os.path.dirname(sr.__file__)))
    monkeypatch.chdir(tmp_path)


def written(line, *more):
    assert cli.main([*line.split(), *more, "-o", "out.npy"]) == 0
    return np.load("out.npy")


def test_the_main_job_writes_a_gpus_tensor():
    case = load_cases("published")[0]
    job = f"normal {case['n']} --seed {case['seed']} --gpu GB300 -o noise.npy"
    subprocess.run([*COMMAND, *job.split()], check=True)
    assert sha256(np.load("noise.npy")).startswith(case["sha256_prefix"])


@pytest.mark.parametrize("shape", ["4,3,2", "4x3X2", "(4, 3, 2)", "[4,3,2,]", "4 3 2"])
def test_shapes_as_typed(shape):
    assert_same_bits(written("normal --seed 0x2a", shape), sr.normal((4, 3, 2), 42))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("normal () --seed 007", lambda: sr.normal((), 7)),
        ("normal 0,3 --seed -1", lambda: sr.normal((0, 3), -1)),
        (
            "normal 2 9 --seed 4,5 --mean -1e-3 --std 2",
            lambda: sr.normal((2, 9), [4, 5], mean=-1e-3, std=2),
        ),
        ("normal 999 --seed 1 --gpu 1,256 --offset 8", lambda: sr.normal(999, 1, 8, gpu=(1, 256))),
        (
            "uniform 9 --seed 1 --low -2 --dtype FP16",
            lambda: sr.uniform(9, 1, low=-2, dtype="half"),
        ),
        ("exponential 9 --seed 1 --rate 3", lambda: sr.exponential(9, 1, rate=3)),
        ("randint 9 --seed 1 --low -5 --high 5", lambda: sr.randint(9, 1, low=-5, high=5)),
        ("bernoulli 9 --seed 1 --p .3", lambda: sr.bernoulli(9, 1, p=0.3)),
        ("dropout-mask 8 --seed 1 --p .3", lambda: sr.dropout_mask(8, 1, p=0.3)),
        ("dropout_mask 8 --seed 1", lambda: sr.dropout_mask(8, 1)),
        ("randperm 9 --seed 1", lambda: sr.randperm(9, 1)),
    ],
)
def test_each_draw_equals_its_function(line, expected):
    assert_same_bits(written(line), expected())


def test_draws_from_files():
    table = np.array([[0.1, 0.4, 1.0], [0.5, 0.5, 1.0]], np.float32)
    np.save("table.npy", table)
    assert_same_bits(written("multinomial table.npy -n 2 --seed 3"), sr.multinomial(table, 2, 3))
    assert_same_bits(
        written("multinomial table.npy --num-samples 9 --seed 3 --replacement"),
        sr.multinomial(table, 9, 3, replacement=True),
    )
    assert_same_bits(
        written("sample-multinomial table.npy -n 9 --seed 3"), sr.sample_multinomial(table, 9, 3)
    )
    assert_same_bits(
        written("bernoulli 2,3 --p table.npy --seed 3"), sr.bernoulli((2, 3), 3, p=table)
    )


def typed(entry):
    if isinstance(entry, slice):
        return ":".join("" if n is None else str(n) for n in (entry.start, entry.stop, entry.step))
    return "..." if entry is ... else str(entry)


@settings(max_examples=200)
@given(
    st.data(), hnp.array_shapes(min_dims=0, max_dims=4, min_side=0), st.sampled_from([1, 7, 999])
)
def test_any_part_in_any_chunks(monkeypatch, data, shape, chunk):
    monkeypatch.setattr(cli, "CHUNK", chunk)
    index = np.index_exp[data.draw(hnp.basic_indices(shape, allow_newaxis=True))] or (...,)
    seeds = list(range(shape[0])) if shape and shape[0] and data.draw(st.booleans()) else 5
    seed = "".join(f"{seed}," for seed in seeds) if seeds != 5 else seeds
    result = written(f"normal --seed {seed} --index", ",".join(map(typed, index)), str(shape))
    assert_same_bits(result, sr.normal(shape, seeds)[index])


def test_a_shard_of_a_vast_tensor():
    result = written("uniform 1000000,100000 --seed 1 --index -3:,:4")
    assert_same_bits(result, sr.uniform((10**6, 10**5), 1, index=np.s_[-3:, :4]))
    result = written(f"uniform 1,{2**62} --seed 1 --index 0,-2:")
    assert_same_bits(result, sr.uniform(2**62, 1, index=np.s_[-2:]))


@pytest.mark.parametrize(
    ("draw", "dtype"),
    [("normal", "bfloat16"), ("normal", "float64"), ("bernoulli", "bool"), ("bernoulli", "uint8")],
)
def test_safetensors(draw, dtype):
    assert cli.main([draw, "3,5", "--seed", "1", "--dtype", dtype, "-o", "x.SafeTensors"]) == 0
    loaded = safetensors.numpy.load_file("x.SafeTensors")
    assert_same_bits(loaded[draw], getattr(sr, draw)((3, 5), 1, dtype=dtype))


def test_without_a_file_it_prints(capsys):
    assert cli.main(["normal", "3", "--seed", "10"]) == 0
    printed = [float(word) for word in capsys.readouterr().out.strip("[]\n").split()]
    assert np.round(printed, 4).tolist() == [-0.1029, 1.6810, -0.2708]  # pytorch#79496


def test_info(capsys):
    assert cli.main(["info"]) == 0
    text = capsys.readouterr().out
    for fact in (sr.__version__, sr.instruction_set(), "threads: ", "NPU", *sr.GPUS):
        assert fact in text


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("normal 4 --seed 1 --offset 3 -o x.npy", "not 3"),
        ("normal 4 --seed 1.5 -o x.npy", "1.5"),
        ("normal 4 -o x.npy", "--seed"),
        ("normal 4,x,y --seed 1 -o x.npy", "4,x,y"),
        ("normal 4 --seed 1 --std nan -o x.npy", "nan"),
        ("normal 4 --seed 1 --gpu K80 -o x.npy", "K80"),
        ("normal 4 --seed 1 --dtype bfloat16 -o x.npy", ".safetensors"),
        ("normal 4 --seed 1 -o x.txt", "x.txt"),
        ("normal 4 --seed 1 -o missing/x.npy", "missing/x.npy"),
        ("normal 1000000,1000000000 --seed 1 -o x.npy", "1000000000"),
        ("normal 1000000,1000000000 --seed 1", "1000000000"),
        ("randint 4 --seed 1 -o x.npy", "--high"),
        ("multinomial none.npy -n 1 --seed 1 -o x.npy", "none.npy"),
        ("gamma 4", "gamma"),
        ("normal 4 --seed 1 --index 4 -o x.npy", "index 4"),
        ("normal 4 --seed 1 --index 1:2:3:4 -o x.npy", "--index"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(line, named, capsys):
    assert cli.main(line.split()) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message
    assert os.listdir() == []


def attempt(*words):
    """The array written; or else the error, which must be one line and leave the old file."""
    with open("out.npy", "w") as file:
        file.write("old")
    files = sorted(os.listdir())
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = cli.main([*words, "-o", "out.npy"])
    assert sorted(os.listdir()) == files
    if status == 0:
        assert errors.getvalue() == ""
        return np.load("out.npy")
    assert (status, os.path.getsize("out.npy")) == (2, 3)
    (message,) = errors.getvalue().splitlines()
    return message


OPTIONS = [
    *((f"{draw} 2,3", option) for draw in cli.ELEMENTWISE for option in cli.ELEMENTWISE[draw]),
    *(("normal 2,3", option) for option in ("seed", "offset", "gpu", "dtype", "device", "index")),
    *(("randperm 3", option) for option in ("seed", "offset", "gpu")),
]
odd_words = st.one_of(
    st.sampled_from(["", "nan", "-inf", "1e999", "1e-999", "0x", "9" * 30, "9" * 5000, "x.npy"]),
    st.text("0129-,.:x e()\n\0\u0663", max_size=5),
)


@settings(max_examples=500)
@given(st.sampled_from(OPTIONS), odd_words)
def test_any_word_for_an_option(choice, word):
    line, option = choice
    required = ["--seed=1", *(["--high=5"] if "randint" in line else [])]
    result = attempt(*line.split(), *required, f"--{option}={word}")
    if isinstance(result, str):
        assert option in result.lower().removeprefix("stateless-rng:")
    elif option != "index":
        assert result.shape == ((3,) if "randperm" in line else (2, 3))


@given(st.lists(st.sampled_from([-1, 0, 1, 3, 2**40, 2**62, 2**64]), max_size=3), st.booleans())
def test_any_shape(lengths, many_axes):
    lengths += [1] * 62 * many_axes
    result = attempt("normal", "--seed=1", "--offset=0", f"({','.join(map(str, lengths))})")
    if isinstance(result, str):
        assert "shape" in result
        assert len(lengths) > 64 or min(lengths) < 0 or max(lengths) > 3
    else:
        assert_same_bits(result, sr.normal(lengths, 1))


@settings(max_examples=300)
@given(
    st.sampled_from(["multinomial -n 1", "sample-multinomial -n 1", "bernoulli 2,3 --p"]),
    st.integers(0, 176),
    st.sampled_from([0, 1, 1, 1, 999]),
    st.sampled_from([b"", b"\0", b"\xff", b"\n", b"'", b"(", b"-", b"0", b"9" * 20, b">", b"O"]),
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_damaged_input_file(line, start, dropped, added):
    whole = io.BytesIO()
    np.save(whole, [[0.1, 0.4, 1.0], [0.5, 0.5, 1.0]])
    with open("in.npy", "wb") as file:
        file.write(whole.getvalue()[:start] + added + whole.getvalue()[start + dropped :])
    result = attempt(*line.split(), "in.npy", "--seed=1")
    if isinstance(result, str):
        assert any(culprit in result for culprit in ("in.npy", "weights", "cdf", " p "))
    elif "bernoulli" in line:
        assert_same_bits(result, sr.bernoulli((2, 3), 1, p=np.load("in.npy")))
    else:
        draw = sr.sample_multinomial if "sample" in line else sr.multinomial
        assert_same_bits(result, draw(np.load("in.npy"), 1, 1))


@pytest.mark.parametrize("path", ["folder.npy", "file/x.npy", "x" * 300 + ".npy"], ids=len)
def test_an_output_that_cannot_be_written(path, capsys):
    os.mkdir("folder.npy")
    open("file", "w").close()
    assert cli.main(["normal", "4", "--seed=1", "-o", path]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert path in message
    assert sorted(os.listdir()) == ["file", "folder.npy"]


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal and signals")
def test_a_terminal_shows_progress_and_termination_keeps_the_old_file():
    import pty
    import termios

    with open("x.npy", "w") as file:
        file.write("old")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    job = "normal 500000000 --seed 1 --dtype float16 -o x.npy"
    environment = os.environ | {"STATELESS_RNG_ISA": "scalar"}  # slow enough to watch
    with subprocess.Popen([*COMMAND, *job.split()], stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown, deadline = b"", time.monotonic() + 60
        with contextlib.suppress(OSError):
            while b"%|" not in shown and time.monotonic() < deadline:
                shown += os.read(ours, 1000)
        process.send_signal(signal.SIGTERM)
    os.close(ours)
    assert b"%|" in shown
    assert process.returncode == 130
    assert os.listdir() == ["x.npy"]
    assert os.path.getsize("x.npy") == 3
