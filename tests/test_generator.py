"""sr.random.Generator, against NumPy's own class on the same bit generator."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.random.tests import test_smoke
from support import DATA, assert_same_bits

import stateless_rng as sr
from stateless_rng import Philox4x32
from stateless_rng.random import Generator, default_rng

INTEGER_DTYPES = [bool, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]

sizes = st.sampled_from(
    [None, 0, 1, 2, 7, 1025, 5003, (), (2, 3), [3], np.int8(3), -1, 2.0, "a", (0, 3)]
)
float_dtypes = st.sampled_from(
    [np.float64, np.float32, "f4", "d", float, None, "f2", int, ">f8", "x"]
)
numbers = [0.0, -0.0, 1.5, -2, 1e308, -1e308, np.inf, np.nan, np.float32(0.1), np.array(2), True]
arrays = [[1, 2, 3], [[0.5], [4]], [-1.0, 0, 1], [np.nan], [], np.arange(6.0)[::2]]
parameters = st.sampled_from([*numbers, *arrays, None, "1", 1j])
outs = st.sampled_from(
    [
        lambda: None,
        lambda: np.zeros(7),
        lambda: np.zeros((2, 3), np.float32),
        lambda: np.zeros((2, 3), order="F"),
        lambda: np.zeros(14)[::2],
        lambda: np.zeros(7, ">f8"),
        lambda: np.zeros(7).view(np.recarray),
        lambda: np.zeros(57, np.uint8)[1:].view(float),
        lambda: np.broadcast_to(np.zeros(7), 7),
        lambda: [0.0] * 7,
    ]
)


def outcome(call, rng):
    try:
        return call(rng), None
    except Exception as error:
        return None, type(error)


def compare(call, skip=0, same_stream=True):
    """The results or errors must match, and so must the states that are left."""
    ours, base = (kind(Philox4x32(8, offset=skip)) for kind in (Generator, np.random.Generator))
    with np.errstate(all="ignore"):
        (result, error), (expected, expected_error) = outcome(call, ours), outcome(call, base)
    assert error is expected_error
    assert type(result) is type(expected)
    if error or same_stream:
        assert ours.bit_generator.state == base.bit_generator.state
    if not error:
        result, expected = np.asarray(result), np.asarray(expected)
        assert (result.dtype, result.strides) == (expected.dtype, expected.strides)
        assert result.shape == expected.shape
        assert not same_stream or result.tobytes() == expected.tobytes()


@settings(max_examples=600)
@given(sizes, float_dtypes, outs, st.integers(0, 3))
def test_random_and_standard_normal(size, dtype, out, skip):
    compare(lambda rng: rng.random(size, dtype, out()), skip)
    compare(lambda rng: rng.standard_normal(size, dtype, out()), skip, same_stream=False)


@settings(max_examples=1500)
@given(parameters, parameters, sizes, st.integers(0, 3))
def test_uniform_and_normal(first, second, size, skip):
    compare(lambda rng: rng.uniform(first, second, size), skip)
    compare(lambda rng: rng.normal(first, second, size), skip, same_stream=False)


@settings(max_examples=1500)
@given(st.sampled_from(INTEGER_DTYPES), sizes, st.booleans(), st.integers(0, 3), st.data())
def test_integers(dtype, size, endpoint, skip, data):
    least, greatest = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    edges = st.sampled_from(
        [least - 1, least, 0, 1, 2**32 - 1, 2**32, greatest // 3, greatest, greatest + 1]
    )
    low, high = sorted(
        data.draw(st.lists(edges | st.integers(least, greatest), min_size=2, max_size=2))
    )
    compare(lambda rng: rng.integers(low, high, size, dtype, endpoint), skip)


@given(
    parameters | st.integers(-3, 9),
    parameters | st.integers(-3, 9),
    sizes,
    st.sampled_from([int, bool, "i4", float, ">i4", "q"]),
)
@settings(max_examples=500)
def test_integers_of_unusual_arguments(low, high, size, dtype):
    assume(np.size(low) and np.size(high))  # for empty bounds NumPy returns unwritten memory
    compare(lambda rng: rng.integers(low, high, size, dtype))


@pytest.mark.parametrize("length", [0, 1, 4, 7, 10_001, -1, -9, 2.0, np.int8(5), None])
def test_bytes(length):
    compare(lambda rng: rng.bytes(length), skip=3)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.random(400_001),
        lambda rng: rng.random(400_001, np.float32),
        lambda rng: rng.uniform(-3, 0.1, 400_001),
        lambda rng: rng.integers(2, size=400_001, dtype=bool),
        lambda rng: rng.integers(-9, 120, 400_001, np.int8),
        lambda rng: rng.integers(40_000, size=400_001, dtype=np.uint16),
        lambda rng: rng.integers(3 * 2**30, size=400_001),
        lambda rng: rng.integers(-(2**62), 2**63, size=400_001),
        lambda rng: rng.choice(1000, 400_001),
    ],
)
def test_large_draws(call, threads, isa):
    sr.set_num_threads(threads)
    compare(call, skip=1)


@given(
    st.lists(st.none() | st.integers(0, 3000), max_size=6),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 3),
)
def test_normals_in_pieces_equal_normals_at_once(counts, dtype, skip):
    rng, pieces = default_rng(Philox4x32(1, offset=skip)), [np.zeros(0, dtype)]
    for i, count in enumerate(counts):
        pieces.append(np.array(rng.standard_normal(count, dtype), dtype, ndmin=1))
        if i % 2:
            rng = pickle.loads(pickle.dumps(rng))
        else:
            state, rng = rng.bit_generator.state, default_rng()
            rng.bit_generator.state = state
    whole = default_rng(Philox4x32(1, offset=skip))
    assert_same_bits(np.concatenate(pieces), whole.standard_normal(sum(map(len, pieces)), dtype))
    assert rng.bit_generator.state == whole.bit_generator.state


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_normals_on_any_number_of_threads(dtype):
    def draw(threads):
        sr.set_num_threads(threads)
        return default_rng(Philox4x32(1, offset=2**34 - 4001)).standard_normal(500_001, dtype)

    assert_same_bits(draw(1), draw(5))


@pytest.mark.parametrize(("loc", "scale"), [(0.1, 0.3), (np.arange(3.0), [[0.3], [7]])])
def test_normal_is_loc_plus_scale_times_standard_normal(loc, scale):
    rng, plain = default_rng(1), default_rng(1)
    for size in [(333, 2, 3), (1, 2, 3), None, None, (5, 2, 3)]:
        result = rng.normal(loc, scale, size)
        assert_same_bits(result, loc + np.multiply(scale, plain.standard_normal(np.shape(result))))


def test_each_dtype_keeps_its_own_spare_until_advance():
    singles, doubles = (
        default_rng(1).standard_normal(2, "f4"),
        default_rng(Philox4x32(1, offset=2)).standard_normal(2),
    )
    rng = default_rng(1)
    drawn = [rng.standard_normal(dtype="f4"), rng.standard_normal()]
    rng.random(5)
    drawn += [rng.standard_normal(dtype="f4"), rng.standard_normal()]
    assert drawn == [singles[0], doubles[0], singles[1], doubles[1]]
    rng.standard_normal()
    assert rng.bit_generator.advance(0).state["spare_float64"] is None


def test_threads_share_one_stream_without_gaps_or_repeats():
    rng, counts = default_rng(1), [None, 1, 5001, 3] * 100
    with ThreadPoolExecutor(8) as pool:
        drawn = np.hstack(list(pool.map(rng.standard_normal, counts)))
    assert_same_bits(np.sort(drawn), np.sort(default_rng(1).standard_normal(drawn.size)))


def test_default_rng_takes_what_numpys_takes():
    for seed in (None, 1, np.uint8(1), 2**80, [1, 2], np.arange(3), np.random.SeedSequence(1)):
        rng = default_rng(seed)
        assert (type(rng), type(rng.spawn(1)[0])) == (Generator, Generator)
    assert default_rng(42).bit_generator.state == Philox4x32(42).state
    assert default_rng(rng) is rng
    other = np.random.PCG64(1)
    assert (type(default_rng(other)), default_rng(other).bit_generator) == (
        np.random.Generator,
        other,
    )
    for seed in (-1, 1.0, "1", [-1], np.random.RandomState(1)):
        assert outcome(default_rng, seed)[1] is outcome(np.random.default_rng, seed)[1]


def test_a_generator_stored_on_an_npu_host_opens_anywhere():
    stored = pickle.dumps(default_rng(1, device="cpu")).replace(b"cpu", b"npu")
    assert_same_bits(pickle.loads(stored).random(5, "f4"), default_rng(1).random(5, "f4"))


def test_stored_generators_still_open():
    """The file was written after one draw from each of these."""
    fresh = [
        default_rng(42),
        np.random.Generator(Philox4x32(42, 1, 2)),
        sr.CudaGenerator(42, gpu="A100"),
    ]
    stored = pickle.loads((DATA / "generators_format_1.pickle").read_bytes())
    for old, new in zip(stored, fresh, strict=True):
        new.normal(1)
        assert type(old) is type(new)
        assert_same_bits(old.normal(5), new.normal(5))


@pytest.mark.skipif(not hasattr(test_smoke, "RNGData"), reason="older NumPy has another harness")
@pytest.mark.filterwarnings("ignore")
class TestNumpysSmokeTests(test_smoke.RNG):
    @pytest.fixture(autouse=True)
    def _use_our_class(self, monkeypatch):
        monkeypatch.setattr(test_smoke, "Generator", Generator)

    @classmethod
    def _create_rng(cls):
        return test_smoke.RNGData(
            Philox4x32, 2**63 + 2**31 + 1, [12345], Generator(Philox4x32(12345)), 64
        )
