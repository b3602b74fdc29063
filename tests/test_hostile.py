"""Whatever a caller passes, the answer is right or a clear error, and an error changes nothing."""

import fractions
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, assert_same_bits

import stateless_rng as sr

ODD_VALUES = [
    *(None, ..., object(), len, True, "", "1", "nan", "1e-999", "\ud800", b"1", 1j),
    *(0, -1, 3, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63) - 1, 2**64 - 4, 2**64, 10**400),
    *(0.5, -0.0, 1e-320, 1e308, float("inf"), float("nan"), fractions.Fraction(1, 3)),
    *((), [], {}, {1}, {"a": 1}, [[]], [None], ["a"], [[1], [1, 2]], (2**62, 4), (0, 2**64)),
    *(range(2), range(2**62), range(2**70), slice(None), slice("a"), (1,) * 65, [2**64, 1]),
    *(np.float16("inf"), np.uint64(2**64 - 1), np.datetime64(1, "s"), np.timedelta64(1, "s")),
    *(np.zeros(0), np.ones(()), np.ones((2, 3), "c8"), np.ones((2, 3), "g"), np.ones(2, object)),
    *(np.zeros(2, "i4,f4"), np.array(["1", "2"]), np.ones((2, 3), ">f4"), np.ones((1,) * 64)),
    *(np.broadcast_to(np.uint8(1), 2**40), np.ma.masked_all((2, 3)), memoryview(bytes(16))),
    *(np.dtype("V4"), np.dtype(("f4", 2)), np.floating, float),
]
PLACE = {"seed": 1, "offset": 4}
ELEMENTWISE = {"shape": (2, 3), **PLACE, "dtype": None, "gpu": "T4", "index": ..., "device": "cpu"}
WEIGHTS, CDF = np.float32([[1, 2, 3], [0, 1, 1]]), np.float32([[0.2, 0.5, 1], [0, 0.5, 1]])
SAMPLES = {"num_samples": 2, **PLACE, "device": "cpu"}
GOOD_CALLS = {
    sr.normal: {**ELEMENTWISE, "mean": 0, "std": 1, "out": None},
    sr.uniform: {**ELEMENTWISE, "low": 0, "high": 1, "out": None},
    sr.exponential: {**ELEMENTWISE, "rate": 1, "out": None},
    sr.randint: {**ELEMENTWISE, "low": 0, "high": 9, "out": None},
    sr.bernoulli: {**ELEMENTWISE, "p": 0.5, "out": None},
    sr.dropout_mask: {**ELEMENTWISE, "p": 0.5, "out": None},
    sr.randperm: {"n": 5, **PLACE, "dtype": None, "gpu": "T4", "out": None, "device": "cpu"},
    sr.multinomial: {"weights": WEIGHTS, **SAMPLES, "replacement": False, "gpu": "T4"},
    sr.sample_multinomial: {"cdf": CDF, **SAMPLES, "norm_probs": WEIGHTS},
    sr.ops.stateless_normal: {"shape": (2, 3), **PLACE, "mean": 0.0, "stdev": 1.0},
    sr.ops.stateless_sample_multinomial: {"x": CDF, **SAMPLES, "norm_probs": None},
    sr.offset_step: {"shape": (2, 3), "dtype": None, "gpu": "T4"},
    sr.CudaGenerator: {**PLACE, "gpu": "T4"},
    sr.Philox4x32: {**PLACE, "subsequence": 0},
    sr.set_num_threads: {"n": 1},
    sr.CudaGenerator(1, "T4").set_state: {"state": None},
    sr.CudaGenerator(1, "T4").manual_seed: {"seed": 1},
    sr.Philox4x32(1).advance: {"delta": 1},
    sr.Philox4x32(1).jumped: {"jumps": 1},
}
SIZES = ("shape", "n", "num_samples")


def is_large_but_fair(argument, value):
    """A request for gigabytes, which may be granted."""
    return argument in SIZES and type(value) is int and value in (2**31, 2**32)


def name_of(value):
    return getattr(value, "__name__", value)


@pytest.mark.parametrize(
    ("function", "argument"),
    [(function, argument) for function, good in GOOD_CALLS.items() for argument in good],
    ids=name_of,
)
def test_an_odd_argument_works_or_is_named(function, argument):
    unnamed = []
    for value in ODD_VALUES:
        if is_large_but_fair(argument, value):
            continue
        try:
            function(**GOOD_CALLS[function] | {argument: value})
        except MemoryError:
            assert argument in SIZES or isinstance(value, range)
        except (TypeError, ValueError) as error:
            if not re.search(rf"\b{argument}\b", str(error)):
                unnamed.append((value, error))
    assert not unnamed


METHODS = [
    f for f in GOOD_CALLS if f.__name__ in sr.__all__ and hasattr(sr.CudaGenerator, f.__name__)
]


@settings(max_examples=1000)
@given(st.sampled_from(METHODS), st.data())
def test_a_refused_draw_moves_no_offset_and_writes_nothing(function, data):
    arguments = {k: v for k, v in GOOD_CALLS[function].items() if k not in (*PLACE, "gpu")}
    if "out" in arguments:
        arguments["out"] = np.ones_like(function(**GOOD_CALLS[function]))
    out = arguments.get("out", np.ones(1))
    for argument in data.draw(st.lists(st.sampled_from(sorted(arguments)), min_size=1, max_size=2)):
        fair = [value for value in ODD_VALUES if not is_large_but_fair(argument, value)]
        arguments[argument] = fair[data.draw(st.integers(0, len(fair) - 1))]
    generator = sr.CudaGenerator(1, "T4", offset=2**64 - 4)
    try:
        drawn = getattr(generator, function.__name__)(**arguments)
    except (MemoryError, TypeError, ValueError):
        assert generator.offset == 2**64 - 4
        assert (out == 1).all()
    else:
        drawn, again = np.array(drawn), arguments | {"offset": 2**64 - 4}
        assert_same_bits(drawn, function(**GOOD_CALLS[function] | again))


@st.composite
def tables_of_any_bits(draw):
    """Mostly one value, so that many rows are valid."""
    dtype = sr.normal(0, 0, dtype=draw(st.sampled_from(FLOATS))).dtype
    shape = draw(st.sampled_from([(1, 1), (3, 2), (2, 33), (2, 257), (1, 3000)]))
    one = int(np.ones((), dtype).view(f"u{dtype.itemsize}"))
    bits = st.integers(0, 2 ** (8 * dtype.itemsize - draw(st.sampled_from([0, 1, 1, 2]))) - 1)
    fill = st.sampled_from([0, 1, one])
    return draw(hnp.arrays(f"u{dtype.itemsize}", shape, elements=bits, fill=fill)).view(dtype)


near_wraps = st.sampled_from([0, 2**34 - 4, 2**34, 2**64 - 4])


@settings(max_examples=400)
@given(tables_of_any_bits(), st.sampled_from([1, 2, 30]), st.booleans(), near_wraps)
def test_weights_of_any_bits(weights, samples, replacement, offset):
    with np.errstate(invalid="ignore"):
        wide = weights.astype(float)
    is_valid = (np.isfinite(wide) & (wide >= 0)).all()
    if not is_valid or (wide > 0).sum(axis=1).min() < (1 if replacement else samples):
        with pytest.raises(ValueError, match="weights"):
            sr.multinomial(weights, samples, 1, offset, replacement)
        return
    drawn = sr.multinomial(weights, samples, 1, offset, replacement)
    assert (np.take_along_axis(wide, drawn, 1) > 0).all()
    assert replacement or all(len(set(row)) == samples for row in drawn)


@settings(max_examples=400)
@given(tables_of_any_bits(), st.sampled_from([1, 30]), st.booleans(), near_wraps)
def test_a_cdf_of_any_bits(cdf, samples, ordered, offset):
    with np.errstate(invalid="ignore"):
        if ordered:
            cdf = np.sort(cdf.astype(float).clip(max=1)).astype(cdf.dtype)
            cdf[:, -1] = 1
        steps = np.diff(cdf.astype(float), prepend=0)
    try:
        drawn = sr.sample_multinomial(cdf, samples, 1, offset)
    except ValueError:
        assert not ((steps >= 0).all() and (cdf[:, -1] == 1).all())
    else:
        assert (np.take_along_axis(steps, drawn, 1) != 0).all()


@pytest.mark.parametrize("offset", [0, 2**34 - 4, 2**64 - 4])
def test_the_rows_of_a_cdf_cross_the_counters_carries(offset):
    cdf = np.broadcast_to(np.arange(1, 257, dtype=np.float32) / 256, (65537, 256))
    drawn = sr.sample_multinomial(cdf, 1, 5, offset)
    for row in (0, 65534, 65535, 65536):
        word = sr.Philox4x32(5, row % 65535 * 128, offset + row // 65535 * 4).random_raw()
        assert drawn[row] == word >> 24
