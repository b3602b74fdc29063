"""What an update computes, and what it refuses."""

import enum
import functools
import runpy
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, assert_same_bits, run_python

import stateless_rng as sr

EMA = sr.ExponentialMovingAverage


def noise(shape, seed, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def by_formula(steps, decay):
    wide = "float64" if steps[0].dtype == np.float64 else "float32"
    shadow = np.array(steps[0], wide)
    for value in steps:
        shadow -= (1 - decay) * (shadow - value.astype(wide))
    return shadow


def averaged(steps, decay):
    ema = EMA(decay)
    for value in steps:
        ema.compute_for_variables({"w": value})
    return ema.average("w")


def test_tensorflows_variable():
    w = np.array([10.0, 11.0], np.float32)
    ema = EMA(0.25)
    ema.compute_for_variables({"w": w})
    assert ema.average("w").tolist() == [10, 11]
    w[:] = 1, 2
    ema.compute_for_variables()
    assert ema.average(w).tolist() == [3.25, 4.25]
    assert w.tolist() == [1, 2]


@pytest.mark.parametrize("forty", [40, 40.0, np.int64(40), np.float32(40), np.array(40.0), [40]])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [30, 37.5]),
        ({"zero_debias": True}, [40, 40]),
        ({"num_updates": 1}, [32.72727, 38.67769]),
        ({"num_updates": 1, "zero_debias": True}, [40, 40]),
    ],
)
def test_tensorflows_value(forty, options, expected):
    ema = EMA(0.25, **options)
    history = []
    for _ in expected:
        ema.compute_for_values({"x": forty})
        history.append(ema.average("x").item())
    assert history == pytest.approx(expected, abs=1e-5)


def test_a_float16_variable_moves_its_average():
    w = np.ones(3, np.float16)
    ema = EMA(0.999)
    ema.compute_for_variables({"w": w})
    w[:] = 1.25
    for _ in range(1000):
        ema.compute_for_variables()
    assert ema.average("w").dtype == np.float32
    assert ema.average("w") == pytest.approx(1.15808, abs=2e-5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_bits_are_those_of_the_formula(isa, dtype):
    for size in [*range(35), 255, 4097, 16384, 32768, 70_001]:
        steps = [noise(size, seed, dtype) for seed in range(3)]
        assert_same_bits(averaged(steps, 0.9), by_formula(steps, 0.9))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_number_is_read_exactly(isa, dtype):
    numbers = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        numbers = numbers[np.isfinite(numbers)]
    steps = [np.zeros_like(numbers), numbers]
    assert_same_bits(averaged(steps, 0.5), by_formula(steps, 0.5))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_infinities_stay_and_all_nans_are_alike(isa, dtype):
    before = np.array([-np.inf, np.inf, 1, np.inf, np.nan, 1, -np.nan], dtype)
    after = np.array([-np.inf, np.inf, np.inf, 1, 1, -np.nan, np.nan], dtype)
    expected = np.frombuffer(b"\xff" * before.nbytes, dtype).copy()
    expected[:3] = -np.inf, np.inf, np.inf
    assert_same_bits(averaged([before, after], 0.5), expected)


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_any_thread_count_gives_the_same_bits(threads):
    sr.set_num_threads(threads)
    steps = [
        {
            "large": noise(1_500_001, seed),
            "empty": noise((0, 3), seed),
            "strided": noise((700, 1501), seed, "float16")[::-1, ::2],
            "rows": noise((3000, 401), seed, "float64")[:, 1:],
            **{f"small{i}": noise(i * 37, seed) for i in range(40)},
        }
        for seed in range(2)
    ]
    ema = EMA(0.7)
    for variables in steps:
        ema.compute_for_variables(variables)
    for name in steps[0]:
        assert_same_bits(ema.average(name), by_formula([step[name] for step in steps], 0.7))


def test_an_average_of_an_average_is_updated_in_order_on_any_thread_count():
    sr.set_num_threads(4)
    w, ema = np.zeros(2_000_000, np.float32), EMA(0.5)
    ema.compute_for_variables({"once": w})
    ema.compute_for_variables({"twice": ema.average("once")})
    w += 4
    ema.compute_for_variables()
    assert (ema.average("twice") == 1).all()


def test_an_average_of_its_own_reflection(isa):
    ema = EMA(0.5)
    ema.compute_for_variables({"w": np.arange(1001.0)})
    ema.compute_for_variables({"w": ema.average("w")[::-1]})
    assert (ema.average("w") == 500).all()


@st.composite
def layouts(draw, shape):
    """A function that lays an array's elements out in some other way."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in shape]
    padding, misalignment = draw(st.integers(0, 1)), draw(st.integers(0, 1))

    def lay_out(array):
        roomy = [shape[axis] * abs(steps[axis]) + padding for axis in order]
        memory = np.zeros(int(np.prod(roomy)) * array.itemsize + 1, np.uint8)
        whole = np.ndarray(roomy, array.dtype, memory, misalignment).transpose(np.argsort(order))
        view = whole[tuple(np.s_[::step] for step in steps)][tuple(map(slice, shape))]
        view[...] = array
        return view

    return lay_out


@given(st.data(), st.lists(st.sampled_from([1, 2, 5, 33]), min_size=1, max_size=3))
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8"])
def test_any_layout_even_a_changing_one(dtype, data, shape):
    steps = [(noise(shape, seed) * 20).astype(dtype) for seed in range(3)]
    laid_out = [data.draw(layouts(shape))(step) for step in steps]
    expected = steps[-1] if dtype == "int8" else by_formula(steps, 0.6)
    assert_same_bits(averaged(laid_out, 0.6), expected)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda array: array.astype(">f8"),
        lambda array: array.tolist(),
        lambda array: memoryview(array),
        lambda array: np.ma.array(array),
        lambda array: np.broadcast_to(array[0], array.shape),
    ],
)
def test_other_kinds_of_array(disguise):
    steps = [np.tile(noise(5, seed, "float64"), (2, 1)) for seed in range(3)]
    assert_same_bits(averaged([disguise(step) for step in steps], 0.5), by_formula(steps, 0.5))


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint16", "int8", "bool"])
@pytest.mark.parametrize("method", ["compute_for_variables", "compute_for_values"])
def test_integers_and_booleans_are_copied(isa, method, dtype):
    ema = EMA(0.999)
    for numbers in ([1, 0, 1], [0, 2**62 + 1, 7]):
        counter = np.array(numbers).astype(dtype)
        getattr(ema, method)({"counter": counter})
        assert_same_bits(ema.average("counter"), counter)


def test_debiasing_holds_while_the_decay_varies():
    ema = EMA(0.9, num_updates=0, zero_debias=True)
    biased = weight = 0
    for step in range(120):
        ema.num_updates = step
        value = noise(4, step, "float64")
        ema.compute_for_values({"x": value, "constant": 7})
        decay = min(0.9, (1 + step) / (10 + step))
        biased, weight = decay * biased + (1 - decay) * value, decay * weight + (1 - decay)
        np.testing.assert_allclose(ema.average("x"), biased / weight, atol=1e-13)
        assert ema.average("constant") == 7


def test_each_value_is_debiased_from_its_own_start_and_variables_are_not():
    ema = EMA(0.5, zero_debias=True)
    for number in (1.0, 4.0):
        ema.compute_for_values({"early": number})
        ema.compute_for_variables({"w": np.array(number)})
    ema.compute_for_values({"late": 5.0})
    assert [ema.average(name) for name in ("early", "late", "w")] == [3, 5, 2.5]


def test_the_extreme_decays():
    ema = EMA(1, zero_debias=True)
    ema.compute_for_values({"x": 3.0})
    assert ema.average("x") == 0
    ema.decay = 0
    ema.compute_for_values({"x": 5.0})
    assert ema.average("x") == 5


@pytest.mark.parametrize("as_callable", [False, True])
def test_a_live_step_is_read_at_each_update(as_callable):
    step = np.array(0)
    source = (lambda: int(step)) if as_callable else step
    ema = EMA(0.6, source)
    expected = 0
    for number, decay in [(0, 0.1), (8, 0.5), (1000, 0.6)]:
        step[...] = number
        ema.compute_for_values({"x": 1.0})
        expected = decay * expected + 1 - decay
        assert (ema.current_decay, ema.average("x")) == pytest.approx((decay, expected))
    assert ema.num_updates is source


def test_attributes_and_names():
    w, x = np.ones((2, 3)), np.ones(2)
    ema = EMA(np.float32(0.5), 3, True, "Slow")
    ema.compute_for_variables({"w": w})
    ema.compute_for_values({"x": x})
    assert (ema.decay, ema.num_updates, ema.zero_debias, ema.name) == (0.5, 3, True, "Slow")
    assert (
        repr(ema) == "ExponentialMovingAverage(0.5, num_updates=3, zero_debias=True, name='Slow')"
    )
    assert ema.names == ["w", "x"]
    assert [ema.average_name(key) for key in ("w", w, w[:], x)] == ["w/Slow"] * 3 + ["x/Slow"]
    for stranger in ("v", w.copy(), w[0], w.T, None, 3, [1]):
        assert ema.average(stranger) is None
        assert ema.average_name(stranger) is None


def test_names_of_other_string_types():
    names = enum.Enum("Names", {"LOSS": "loss"}, type=str)
    ema = EMA(0.5)
    for name in (np.str_("loss"), names.LOSS, "loss"):
        ema.compute_for_values({name: 8})
    assert [type(name) for name in ema.names] == [str]
    assert ema.average("loss") == 7


def test_an_array_average_is_live_and_a_number_is_not():
    ema = EMA(0.5)
    ema.compute_for_values({"array": [4.0], "number": 4.0})
    array, number = ema.average("array"), ema.average("number")
    ema.compute_for_values({"array": [4.0], "number": 4.0})
    assert (array[0], number) == (3, 2)
    with pytest.raises(ValueError, match="read-only"):
        array += 1


def test_plain_numbers_adapt_to_the_shadow():
    ema = EMA(0.5)
    for number in (np.float32(8), 8, 8.0, np.float64(8), True):
        ema.compute_for_values({"x": number})
    assert_same_bits(ema.average("x"), np.float32(4.25))


def test_no_argument_updates_every_variable_as_its_dict_now_holds_it():
    first, second = {"a": np.zeros(1)}, np.zeros(1)
    ema = EMA(0.5)
    ema.compute_for_variables(first)
    ema.compute_for_variables(zip(["b"], [second], strict=True))
    ema.compute_for_values({"x": 2.0})
    first["a"] = first["a"] + 2
    second += 4
    ema.compute_for_variables()
    assert [ema.average(name).item() for name in "abx"] == [1, 2, 1]


def test_only_the_variables_given_are_updated():
    a, b = np.zeros(1), np.zeros(1)
    ema = EMA(0.5)
    ema.compute_for_variables(types.MappingProxyType({"a": a, "b": b}))
    a[0] = b[0] = 2
    ema.compute_for_variables([("a", a)])
    assert (ema.average("a"), ema.average("b")) == (1, 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"decay": -0.1}, ValueError, "decay.*-0.1"),
        ({"decay": 1.5}, ValueError, "decay.*1.5"),
        ({"decay": np.nan}, ValueError, "decay.*nan"),
        ({"decay": "0.9"}, TypeError, "decay.*'0.9'"),
        ({"num_updates": -10}, ValueError, "num_updates.*-10"),
        ({"num_updates": np.inf}, ValueError, "num_updates.*inf"),
        ({"num_updates": np.zeros(2)}, ValueError, r"num_updates.*\(2,\)"),
        ({"zero_debias": "no"}, TypeError, "zero_debias.*'no'"),
        ({"name": 3}, TypeError, "name.*3"),
    ],
)
def test_bad_settings(options, error, message):
    with pytest.raises(error, match=message):
        EMA(**{"decay": 0.5} | options)


def test_a_bad_step_stops_the_update():
    ema = EMA(0.5, lambda: -1)
    with pytest.raises(ValueError, match=r"num_updates.*-1"):
        ema.compute_for_values({"x": 1})
    assert ema.names == []


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ({"b": np.ones(3)}, ValueError, r"'b'.*\(2,\).*\(3,\)"),
        ({"b": np.ones((2, 1))}, ValueError, r"'b'.*\(2, 1\)"),
        ({"b": np.ones(2, "float32")}, ValueError, "'b'.*float64.*float32"),
        ({"x": np.ones(())}, ValueError, "'x'.*both a variable and a value"),
        ({"c": np.ones(2, complex)}, TypeError, "'c'.*complex128"),
        ({"c": None}, TypeError, "'c'.*NoneType"),
        ({"c": "text"}, TypeError, "'c'"),
        ({"c": {"nested": np.ones(2)}}, TypeError, "'c'.*dict"),
        ({"c": [[1], [2, 3]]}, ValueError, "'c'"),
        ({7: np.ones(2)}, TypeError, "name.*7"),
    ],
)
def test_a_bad_entry_changes_nothing(bad, error, message):
    a = np.zeros(2)
    ema = EMA(0.5)
    ema.compute_for_variables({"a": a, "b": np.zeros(2)})
    ema.compute_for_values({"x": 1.0})
    with pytest.raises(error, match=message):
        ema.compute_for_variables({"a": np.ones(2), "new": np.ones(2)} | bad)
    assert ema.names == ["a", "b", "x"]
    assert ema.average(a).tolist() == [0, 0]


def test_a_refused_value_leaves_the_debiasing_alone():
    ema = EMA(0.5, zero_debias=True)
    ema.compute_for_variables({"w": np.ones(2)})
    ema.compute_for_values({"x": 1.0})
    with pytest.raises(ValueError, match="'w'"):
        ema.compute_for_values({"x": 9.0, "w": np.ones(2)})
    ema.compute_for_values({"x": 4.0})
    assert ema.average("x") == 3


@pytest.mark.parametrize("method", ["compute_for_variables", "compute_for_values"])
@pytest.mark.parametrize(
    ("collection", "error", "message"),
    [
        ({}, ValueError, "empty"),
        (iter(()), ValueError, "spent iterator"),
        ([np.ones(2)], TypeError, "need names"),
        (np.ones((2, 2)), TypeError, "ndarray"),
        (0.5, TypeError, "float"),
        ([("a", 1.0), ("a", 2.0)], ValueError, "two entries named 'a'"),
    ],
)
def test_bad_collections(method, collection, error, message):
    with pytest.raises(error, match=message):
        getattr(EMA(0.5), method)(collection)


def test_no_argument_needs_earlier_variables():
    with pytest.raises(ValueError, match="no variable"):
        EMA(0.5).compute_for_variables()


def test_an_object_that_was_never_initialised():
    with pytest.raises(AttributeError):
        EMA.__new__(EMA).compute_for_variables({"w": np.ones(2)})


def in_threads(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def test_threads_on_different_names_lose_nothing():
    steps = [noise(50_000, seed) for seed in range(20)]
    ema = EMA(0.9)

    def train(name):
        for step in steps:
            ema.compute_for_variables({name: step})

    in_threads(*(functools.partial(train, name) for name in "abcd"))
    for name in "abcd":
        assert_same_bits(ema.average(name), by_formula(steps, 0.9))


def test_threads_on_one_name_keep_an_average_of_their_values():
    ema = EMA(0.9, zero_debias=True)

    def train(number):
        value = np.full(50_000, number, np.float32)
        for _ in range(50):
            ema.compute_for_values({"x": value})
            seen = ema.average("x").copy()
            assert 1 <= seen.min() <= seen.max() <= 4

    in_threads(*(functools.partial(train, number) for number in (1, 2, 3, 4)))


def test_an_update_lets_other_threads_run():
    ema, w = EMA(0.5), np.ones(200_000, np.float32)
    ema.compute_for_variables({"w": w})
    begun, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: begun.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only when it is released
    try:
        other.start()
        begun.set()
        assert any(ema.compute_for_variables() or has_run.is_set() for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_importing_leaves_the_slow_modules_out():
    slow = {"torch", "ml_dtypes", "safetensors", "stateless_rng._ema_archives"}
    code = f"""if True:
        import sys, stateless_rng as sr
        sr.ExponentialMovingAverage(0.5).compute_for_values({{"x": 1}})
        print(sorted({slow} & sys.modules.keys()))"""
    assert run_python(code).stdout.strip() == "[]"


def test_the_example_shows_the_averages_winning(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/moving_average.py"), None, "__main__")
    lines = capsys.readouterr().out.splitlines()
    _, last, swapped, restored = (float(line.split()[-1]) for line in lines)
    assert restored == swapped < 0.8 * last
