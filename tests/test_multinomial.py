"""Sampling categories. Rows that cite a report restate its fault as the right result."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, assert_same_bits

import stateless_rng as sr

U_IS_ONE, U_IS_TINY = 16390493, 12121362  # seeds whose first word is ffffffb3, and 0000003a


def units(rows, samples, seed):
    """Each sample's u, through the elementwise draw: word 0 of its own subsequence."""
    stride = -(-samples // 128) * 128
    u = sr.uniform((rows, stride), seed, gpu=(2**20, 256))[:, :samples]
    return np.where(u == 0, np.float32(1), u)


@st.composite
def weight_tables(draw):
    shape = draw(st.sampled_from([(1, 1), (3, 2), (70, 9), (4, 300), (2, 5000), (1, 70_000)]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    weights = rng.random(shape) ** draw(st.sampled_from([1, 30]))
    weights *= rng.random(shape) < draw(st.sampled_from([0.05, 1]))
    weights[:, rng.integers(shape[1])] = 1
    return weights


def scattered(array):
    """The same values, with gaps, reversed rows and no alignment."""
    memory = bytearray(2 * array.nbytes + 1)
    view = np.ndarray((*array.shape[::-1], 2), array.dtype, memory, 1)[::-1, :, 0].T
    view[...] = array
    return view


@settings(max_examples=150)
@given(
    weight_tables(),
    st.sampled_from(FLOATS),
    st.sampled_from([1, 3, 300, 40_000]),
    st.booleans(),
    st.integers(1, 3),
)
def test_sampling_a_cdf_equals_searchsorted(weights, dtype, samples, masked, threads):
    sr.set_num_threads(threads)
    samples = min(samples, 200_000 // len(weights))
    cdf = (weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True) * 0.99).astype(dtype)
    probs = (weights > 0.5).astype(dtype) if masked else None
    possible = (probs if masked else np.diff(cdf.astype(float), prepend=0)) != 0
    expected = []
    for sums, allowed, u in zip(cdf, possible, units(len(cdf), samples, 7), strict=True):
        found = np.searchsorted(sums.astype(float), u.astype(dtype).astype(float))
        choices = np.flatnonzero(allowed)
        expected.append(choices[np.maximum(np.searchsorted(choices, found, "right") - 1, 0)])
    assert_same_bits(sr.sample_multinomial(cdf, samples, 7, norm_probs=probs), expected)
    assert_same_bits(sr.sample_multinomial(scattered(cdf), samples, 7, norm_probs=probs), expected)


@settings(max_examples=150)
@given(
    weight_tables(),
    st.sampled_from(FLOATS),
    st.sampled_from([1, 2, 40, 2000, 10**6]),
    st.integers(1, 3),
)
def test_the_race_equals_sorting_weights_over_exponentials(weights, dtype, samples, threads):
    sr.set_num_threads(threads)
    weights = weights.astype(dtype)
    samples = min(samples, (weights != 0).sum(axis=1).min())
    noise = sr.exponential(weights.shape, 7, 4, dtype=dtype, gpu=(3, 1024))
    with np.errstate(all="ignore"):
        ratios, exact = (weights / noise).astype(float), weights.astype(float) / noise.astype(float)
    ranks = np.where(np.isinf(ratios) | (ratios == 0), exact, ratios)
    expected = np.argsort(-ranks, axis=1, kind="stable")[:, :samples]
    for table in (weights, scattered(weights)):
        assert_same_bits(sr.multinomial(table, samples, 7, 4, gpu=(3, 1024)), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("seed", [U_IS_ONE, U_IS_TINY])
def test_an_impossible_category_is_never_drawn(dtype, seed):  # pytorch#48841
    for weights in ([0, 1], [0.5, 0.5, 0], [0, 0, 0.25, 0, 0.75, 0]):
        weights = np.array(weights, dtype)
        drawn = [
            *sr.multinomial(weights, 1, seed),
            *sr.multinomial(weights, 9, seed, replacement=True),
            *sr.sample_multinomial(weights.cumsum().astype(dtype), 9, seed),
            *sr.sample_multinomial(weights.cumsum().astype(dtype), 9, seed, norm_probs=weights),
        ]
        assert (weights[drawn] > 0).all()


def test_u_past_the_last_sum_takes_the_last_possible_category():  # lmdeploy#1239
    assert sr.sample_multinomial([0.5, 0.99, 0.99], 1, U_IS_ONE) == 1


def fits(drawn, weights):
    stats = pytest.importorskip("scipy.stats")
    counts, weights = np.bincount(drawn.ravel(), minlength=len(weights)), np.array(weights, float)
    return stats.chisquare(counts, weights / weights.sum() * drawn.size).pvalue > 0.001


def test_every_method_follows_its_distribution():
    weights = np.arange(1.0, 21)
    assert fits(sr.multinomial(weights, 10**5, 1, replacement=True), weights)
    assert fits(sr.multinomial(np.broadcast_to(weights, (10**5, 20)), 1, 2), weights)
    assert fits(sr.sample_multinomial(weights.cumsum() / weights.sum(), 10**5, 3), weights)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_many_equal_narrow_weights(dtype):  # MIGraphX#3809
    assert fits(sr.multinomial(np.ones(4096, dtype), 10**6, 1, replacement=True), np.ones(4096))


def test_sums_past_the_precision_of_float32():  # pytorch#43115
    weights = np.repeat(np.float32([2, 1]), 2**23)
    assert fits(sr.multinomial(weights, 10**5, 1, replacement=True) >> 23, [2, 1])


@pytest.mark.parametrize(
    ("dtype", "weight"),
    [("float16", 6e4), ("bfloat16", 3e38), ("float32", 3e38), ("float64", 1.7e308)],
)
def test_ratios_that_overflow_stay_fair(dtype, weight):
    weights = np.array([0, weight, weight], dtype)
    assert fits(sr.multinomial(np.tile(weights, (20_000, 1)), 1, 1) - 1, [1, 1])
    assert fits(sr.multinomial(weights, 20_000, 1, replacement=True) - 1, [1, 1])


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_ratio_that_underflows_still_beats_a_zero_weight(dtype):
    weights = np.array([0, ml_dtypes.finfo(dtype).smallest_subnormal], dtype)
    assert (sr.multinomial(np.tile(weights, (1000, 1)), 1, 1) == 1).all()


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("bad", "named"), [(np.inf, "inf"), (np.nan, "nan"), (-1, "-1"), (0, "all zeros")]
)
def test_a_bad_row_of_weights_is_named(bad, named, dtype, replacement):  # pytorch#7014
    sr.set_num_threads(3)
    weights = np.ones((50, 4000), dtype)
    weights[[31, 47]] = 0
    weights[[31, 47], 3333] = bad
    with pytest.raises(ValueError, match=f"row 31 of weights .*{named}"):
        sr.multinomial(weights, 2, 1, replacement=replacement)


@pytest.mark.parametrize(
    ("samples", "named"),
    [(3, "row 0.*only 2 possible"), (4, "row 0.*only 2"), (5, "num_samples=5")],
)
def test_too_few_possible_categories(samples, named):  # pytorch#125388
    with pytest.raises(ValueError, match=named):
        sr.multinomial([0, 10, 3, 0], samples, 1)


@pytest.mark.parametrize("classes", [10, 50_000])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda p: p,
        np.log,
        lambda p: 3 * p.cumsum(),
        lambda p: 0.9 * p.cumsum(),
        lambda p: p * np.nan,
        lambda p: p.cumsum()[::-1],
    ],
    ids=["probabilities", "logits", "too large", "too small", "nan", "reversed"],
)
def test_what_is_no_cdf_is_refused(mistake, classes):
    p = np.random.default_rng(0).dirichlet(np.ones(classes))
    with pytest.raises(ValueError, match=r"row 1 of cdf .* a CDF"):
        sr.sample_multinomial(np.float32([p.cumsum(), mistake(p)]), 1, 1)


def test_a_slow_decline_is_no_rounding_error():
    with pytest.raises(ValueError, match="never falls"):
        sr.sample_multinomial(np.linspace(1.01, 0.99, 10**6), 10**4, 1)


def test_a_cdf_may_fall_by_a_rounding_error_and_end_within_two_percent():
    for end in (0.98, 1.02):
        cdf = np.float32([0.25, 0.5, np.nextafter(np.float32(0.5), 0), 0.75, end])
        assert set(sr.sample_multinomial(cdf, 30_000, 1)) == {0, 1, 3, 4}


def test_inputs_as_people_pass_them():
    counts = [[3, 0, 1, 7], [1, 1, 1, 1]]
    for replacement in (False, True):
        expected = sr.multinomial(np.array(counts, float), 2, 1, 0, replacement)
        for weights in (counts, np.array(counts, np.uint8), np.array(counts, ">f8")):
            assert_same_bits(sr.multinomial(weights, np.int8(2), 1, 0, replacement), expected)
    assert (
        sr.multinomial(counts[0], 2, 1).shape == sr.sample_multinomial([0.5, 1], 2, 1).shape == (2,)
    )
    assert sr.multinomial(np.zeros((0, 4)), 2, 1).shape == (0, 2)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["?", "f2", "f4", "f8", *(k + s for k in "iu" for s in "1248")])
def test_any_array_is_read_in_place(code, order):
    dtype = np.dtype(order + code)
    top = np.iinfo(dtype).max if dtype.kind in "iu" else 2
    weights = np.random.default_rng(1).integers(top, size=(400, 3000), dtype="u8").astype(dtype)
    plain = weights.astype(code if dtype.kind == "f" else float)
    cdf = (np.arange(3000) / 2999 * np.ones((400, 1))).astype(dtype if code[0] == "f" else float)
    draws = [
        lambda table: sr.multinomial(table, 3, 1),
        lambda table: sr.multinomial(table, 3, 1, replacement=True),
        lambda table: sr.sample_multinomial(cdf, 3, 1, norm_probs=table),
        lambda table: sr.sample_multinomial(cdf, 9, 1, norm_probs=table),
    ]
    for draw in draws:
        tracemalloc.start()
        drawn = draw(weights)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000
        assert_same_bits(drawn, draw(plain))
        assert_same_bits(draw(scattered(weights)), drawn)
    assert_same_bits(
        sr.sample_multinomial(cdf, 9, 1), sr.sample_multinomial(cdf.astype(cdf.dtype.name), 9, 1)
    )


def test_a_negative_count_is_named():
    with pytest.raises(ValueError, match="row 1 of weights has -2 at category 0"):
        sr.multinomial(np.array([[1, 2], [-2, 5]], ">i2"), 1, 1)


@pytest.mark.parametrize("samples", [1, 7, 900, 3000])
def test_ratios_that_differ_only_in_their_last_bits(samples):
    noise = sr.exponential(3000, 7, dtype="float64")
    weights = noise * (1.5 + np.random.default_rng(0).integers(99, size=3000) * 2.0**-48)
    expected = np.argsort(-(weights / noise), kind="stable")[:samples]
    assert_same_bits(sr.multinomial(weights, samples, 7), expected)


def test_tensors():
    torch = pytest.importorskip("torch")
    weights = torch.arange(12, dtype=torch.bfloat16).view(4, 3).T.requires_grad_()
    expected = sr.multinomial(np.arange(12).reshape(4, 3).T.astype("bfloat16"), 2, 1)
    assert_same_bits(sr.multinomial(weights, 2, 1), expected)


def test_the_operator_is_the_friendly_function():
    cdf, probs = np.float16([[0.25, 0.5, 1]] * 2), np.float16([[1, 0, 1]] * 2)
    result = sr.ops.stateless_sample_multinomial(cdf, probs, np.array([-3]), np.array([8]), 50)
    assert_same_bits(result, sr.sample_multinomial(cdf, 50, -3, 8, probs))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"x": np.array([0.5, 1])}, "x.*float64"),
        ({"x": np.ones((1, 1, 1), np.float32)}, r"x.*\(1, 1, 1\)"),
        ({"x": np.broadcast_to(np.float32(1), 2**24 + 1)}, "16777217"),
        ({"norm_probs": np.float16([1, 1])}, "norm_probs.*float16"),
        ({"norm_probs": np.float32([1])}, r"norm_probs.*\(1,\)"),
        ({"norm_probs": np.float32([0, 0])}, "row 0 of norm_probs is all zeros"),
        ({"norm_probs": np.float32([1, np.nan])}, "row 0 of norm_probs has nan"),
        ({"num_samples": 0}, "num_samples.*0"),
        ({"num_samples": 2**62}, "num_samples"),
        ({"offset": 1}, "offset.*1"),
    ],
)
def test_the_operator_refuses(change, named):
    good = {"x": np.float32([0.5, 1]), "norm_probs": None, "seed": 1, "offset": 0, "num_samples": 1}
    with pytest.raises(ValueError, match=named):
        sr.ops.stateless_sample_multinomial(**good | change)
