"""Living in someone's process: threads, forks, signals, floating-point modes, the environment."""

import ctypes
import os
import platform
import sys
import textwrap

import numpy as np
import pytest
from support import FLOATS, assert_same_bits, run_python

import stateless_rng as sr

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's calls")


def passes(code, **environment):
    prelude = "import os, signal, sys, threading, numpy as np, stateless_rng as sr\n"
    result = run_python(prelude + textwrap.dedent(code), **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_the_environment_chooses():
    code = "print(sr.instruction_set(), sr.get_num_threads())"
    assert passes(code, STATELESS_RNG_ISA="Scalar", STATELESS_RNG_NUM_THREADS="5") == [
        "scalar",
        "5",
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STATELESS_RNG_ISA", "avx2" if sr.instruction_set() == "neon" else "neon"),
        ("STATELESS_RNG_NUM_THREADS", "0"),
        ("STATELESS_RNG_NUM_THREADS", "many"),
    ],
)
def test_a_bad_environment_is_named(name, value):
    last_line = run_python("import stateless_rng", **{name: value}).stderr.splitlines()[-1]
    assert name in last_line
    assert value in last_line


@pytest.mark.parametrize("count", [0, -1, 1.5, 10**9, "2"])
def test_a_bad_thread_count_changes_nothing(count):
    sr.set_num_threads(3)
    with pytest.raises((TypeError, ValueError), match=str(count)):
        sr.set_num_threads(count)
    assert sr.get_num_threads() == 3


@linux_only
def test_the_default_follows_the_affinity_mask():
    code = "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); print(sr.get_num_threads())"
    assert passes(code, STATELESS_RNG_NUM_THREADS="") == ["1"]


def test_importing_leaves_slow_modules_alone():
    slow = {"torch", "dask", "ml_dtypes", "safetensors", "tqdm", "numpy.random"}
    assert slow.isdisjoint(passes("sr.normal(3, 1); print(*sys.modules)"))


@linux_only
def test_children_forked_during_a_threaded_draw():  # pytorch#5059
    lines = passes("""
        sr.set_num_threads(4)
        expected = sr.normal(10**6, 1)
        def keep_drawing():
            while True:
                sr.normal(4 * 10**6, 2)
        threading.Thread(target=keep_drawing, daemon=True).start()
        for child in sr.random.default_rng(1).spawn(3) + sr.random.default_rng(1).spawn(3):
            if os.fork() == 0:
                signal.alarm(60)
                print(child.random(10**6)[-1], flush=True)
                os._exit(int((sr.normal(10**6, 1) != expected).any()))
            assert os.wait()[1] == 0
        os._exit(0)
    """)
    assert len(set(lines)) == 3
    assert lines[:3] == lines[3:]


@linux_only
def test_a_draw_finishes_when_no_thread_can_start():
    passes("""
        import ctypes
        sr.set_num_threads(1)
        expected = sr.normal(10**6, 1)
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**50))
        assert libc.pthread_setattr_default_np(attributes) == 0
        sr.set_num_threads(8)
        assert (sr.normal(10**6, 1) == expected).all()
    """)


@linux_only
@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_fill_answers_ctrl_c(threads):
    passes(f"""
        sr.set_num_threads({threads})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        out, generator = np.zeros(2**31, np.float16), sr.CudaGenerator(1, gpu="T4")
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            generator.normal(out.shape, out=out)
        except KeyboardInterrupt:
            assert not out[-1000:].any() and generator.offset == 0
        else:
            sys.exit("the fill ran to its end")
    """)


@linux_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")
@pytest.mark.parametrize("mode", [0x8040, 0x4000, 0xE040], ids=["flush", "upward", "both"])
def test_the_callers_floating_point_mode_is_ignored_and_kept(mode, isa):
    def draw_all():
        normals = [sr.normal(200_001, 1, std=std, dtype=d) for d in FLOATS for std in (1e-39, 0.3)]
        rng = sr.random.default_rng(1)
        return [
            *normals,
            sr.uniform(999, 1, high=1e-40),
            sr.exponential(999, 1, rate=1e38),
            sr.multinomial(tiny_weights, 99, 1),
            rng.standard_normal(5, np.float32),
            rng.standard_normal(4),
        ]

    sr.set_num_threads(2)
    tiny_weights = np.full(999, 1e-42, np.float32)
    expected = draw_all()
    libm = ctypes.CDLL("libm.so.6")
    before, changed, after = ((ctypes.c_uint32 * 8)() for _ in range(3))  # fenv_t ends in MXCSR
    libm.fegetenv(before)
    libm.fegetenv(changed)
    changed[7] |= mode
    libm.fesetenv(changed)
    try:
        results = draw_all()
        libm.fegetenv(after)
    finally:
        libm.fesetenv(before)
    assert after[7] & 0xFFC0 == changed[7] & 0xFFC0
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(result, wanted)


@pytest.mark.skipif(not os.environ.get("CI"), reason="needs 4 GiB; CI runs it")
def test_an_output_past_2_to_the_32_elements():
    n = 2**32 + 1001
    whole = sr.randint(n, 1, high=256, dtype="uint8")
    for start in (0, 2**31 - 500, 2**32 - 500, n - 1000):
        part = np.s_[start : start + 1000 : 3]
        assert_same_bits(whole[part], sr.randint(n, 1, high=256, dtype="uint8", index=part))
