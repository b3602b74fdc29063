"""The kernels give the CPU's bits, through the public functions."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from npu_requests import DRAWS, FLOATS, distributions
from recorded_cases import replay
from support import assert_same_bits, load_cases, sha256

import stateless_rng as sr
from stateless_rng import _npu_devices

pytestmark = pytest.mark.usefixtures("npu")

SMALL_GPU = (3, 256)


def assert_npu_agrees(draw, *arguments, **options):
    expected = draw(*arguments, **options, device="cpu")
    assert_same_bits(draw(*arguments, **options, device="npu"), expected)


@pytest.mark.parametrize(("draw", "options"), DRAWS, ids=lambda x: getattr(x, "__name__", str(x)))
def test_every_draw_and_dtype(draw, options, monkeypatch):
    for chunk in (2**24, 3001):
        monkeypatch.setattr(_npu_devices, "CHUNKS", (chunk,))
        for size in (0, 1, 768, 769, 3074, 9300, 50_000):
            assert_npu_agrees(draw, size, 7, 12, gpu=SMALL_GPU, **options)


def test_more_than_one_chunk_on_the_default_gpu():
    assert_npu_agrees(sr.normal, 2**24 + 700_001, 1, dtype="bfloat16")


def test_recorded_cases():
    ops = ("normal", "uniform", "exponential", "randint", "bernoulli")
    cases = [
        case
        for case in load_cases("model")
        if case["op"] in ops and "sms" in case and case["args"].get("dtype") != "float64"
    ]
    pieces = [case for case in cases if "windows" in case]
    whole = [case for case in cases if "windows" not in case and case["n"] < 700_000]
    assert pieces
    assert len(whole) > 50
    for case in whole:
        result, offset = replay(case, device="npu")
        assert (sha256(result), offset) == (case["sha256"], case["offset_after"])
    for case in pieces:
        for start, stop, digest in case["windows"]:
            assert sha256(replay(case, index=np.s_[start:stop], device="npu")[0]) == digest


def test_a_long_run_across_two_of_pytorchs_pieces():
    assert_npu_agrees(
        sr.normal, 2**30 + 6, 3, gpu=SMALL_GPU, index=np.s_[2**29 - 40_000 : 2**29 + 40_000]
    )


@pytest.mark.parametrize("seed", [16390493, 12121362, -1])
@pytest.mark.parametrize("offset", [0, 2**34 - 4, 2**64 - 4])
def test_extreme_seeds_and_offsets(seed, offset):
    for draw, options in DRAWS[:9]:
        assert_npu_agrees(draw, 4000, seed, offset, gpu=SMALL_GPU, **options)


def reals(largest):
    """Any float32 magnitude, with the exponent uniform, and zero."""
    exponents = st.one_of(st.integers(-152, -120), st.integers(-152, largest))
    return st.builds(lambda m, e: m * 2.0**e, st.floats(0, 1, width=32), exponents)


@settings(max_examples=300)
@given(reals(127), reals(127), st.sampled_from([1, -1]), st.sampled_from(FLOATS))
def test_normals_of_any_scale(std, mean, sign, dtype):
    assert_npu_agrees(sr.normal, 2000, 5, mean=sign * mean, std=std, dtype=dtype)


@settings(max_examples=200)
@given(reals(125), reals(125), st.sampled_from([1, -1]), st.sampled_from(["float32", "bfloat16"]))
def test_uniforms_of_any_scale(low, width, sign, dtype):
    assert_npu_agrees(sr.uniform, 2000, 5, low=sign * low, high=sign * low + width, dtype=dtype)


@pytest.mark.parametrize("rate", [1e-38, 1e30, 3e38, np.inf])
def test_exponentials_of_any_scale(rate):
    assert_npu_agrees(sr.exponential, 5000, 5, rate=rate)


@settings(max_examples=150)
@given(st.data(), array_shapes(min_dims=0, max_dims=4, max_side=14), st.sampled_from(DRAWS))
def test_any_slice(small_chunks, data, shape, choice):
    draw, options = choice
    index = data.draw(basic_indices(shape, allow_newaxis=True))
    seed = list(range(shape[0])) if shape and data.draw(st.booleans()) else 9
    assert_npu_agrees(draw, shape, seed, gpu=(1, 256), index=index, **options)


@pytest.mark.parametrize("index", [..., np.s_[::-1, 5:70_000], np.s_[1:, ::3]])
def test_long_rows_with_a_seed_each(small_chunks, index):
    assert_npu_agrees(sr.normal, (3, 70_001), [4, 5, 6], gpu=SMALL_GPU, index=index)


def test_a_block_of_a_huge_tensor():
    assert_npu_agrees(sr.normal, (10**6, 10**5), 2, index=np.s_[777_000:777_100, 500:900])


@pytest.mark.parametrize("index", [..., np.s_[:, 3:], np.s_[::-1, ::-2]])
@pytest.mark.parametrize("shape", [(7, 1001), (2, 70_001)])
def test_a_probability_for_each_element(small_chunks, shape, index):
    p = sr.uniform(shape, 1)
    p[:, :4] = [0, 1, 1e-45, 2**-33]
    assert_npu_agrees(sr.bernoulli, shape, 8, p=p, index=index)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::2, 1:], np.s_[::-1, ::-3], np.s_[:, 7]])
@pytest.mark.parametrize("order", "CF")
def test_out_on_the_host_with_any_strides(small_chunks, view, order):
    actual, expected = (np.zeros((90, 120), np.float16, order) for _ in range(2))
    sr.normal(actual[view].shape, 4, gpu=SMALL_GPU, out=actual[view], device="npu")
    sr.normal(actual[view].shape, 4, gpu=SMALL_GPU, out=expected[view], device="cpu")
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("offset", [0, 1, 2, 3, 2**66 - 4001])
def test_a_numpy_generator_and_its_final_state(small_chunks, offset):
    on_npu, on_cpu = (
        sr.random.default_rng(sr.Philox4x32(11, offset=offset), device=device)
        for device in ("npu", "cpu")
    )
    for dtype, size in [(np.float32, 20_001), (np.float64, 9), (np.float32, 7000)]:
        for method in ("standard_normal", "random"):
            draws = [getattr(rng, method)(size, dtype) for rng in (on_npu, on_cpu)]
            assert_same_bits(*draws)
            assert on_npu.bit_generator.state == on_cpu.bit_generator.state


def test_generators_and_operators_do_reach_the_device(emulator):
    cdf = np.float32([0.5, 1])
    for request in [
        lambda: sr.random.default_rng(1, device="npu").standard_normal(10**5, np.float32),
        lambda: sr.random.default_rng(1, device="npu").random(10**5, np.float32),
        lambda: sr.CudaGenerator(1, gpu="A100").normal(5, device="npu"),
        lambda: sr.ops.stateless_normal([5], 1, 0, np.float32(0), np.float32(1), device="npu"),
        lambda: sr.ops.stateless_sample_multinomial(cdf, None, 1, 0, 5, device="npu"),
    ]:
        before = emulator.launches()
        request()
        assert emulator.launches() > before


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("rows", "classes", "samples"),
    [(1, 1, 5), (1, 1000, 70_000), (300, 128, 16), (5, 50_257, 1), (3, 7, 4000), (65_540, 2, 1)],
)
def test_sample_multinomial(small_chunks, dtype, rows, classes, samples):
    cdf, probs = distributions(rows, classes, dtype)
    assert_npu_agrees(sr.sample_multinomial, cdf, samples, 6, 8)
    assert_npu_agrees(sr.sample_multinomial, cdf, samples, 6, 8, norm_probs=probs)


@pytest.mark.parametrize("seed", [16390493, 12121362])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_impossible_categories_at_extreme_words(dtype, seed):
    cdf = np.array([0, 0, 0.5, 0.99, 0.99], dtype)
    assert sr.sample_multinomial(cdf, 1, seed, device="npu")[0] == (3 if seed == 16390493 else 2)


def test_a_subnormal_probability_is_possible():
    cdf, probs = np.float32([0.25, 0.5, 0.75, 1]), np.float32([0.5, 1e-45, -0.0, 0.5])
    assert set(sr.sample_multinomial(cdf, 500, 1, norm_probs=probs, device="npu")) == {0, 1, 3}


def test_strided_broadcast_and_slightly_falling_cdfs(small_chunks):
    cdf, probs = distributions(200, 50, np.float32)
    falling = cdf - np.float32(1e-6) * (np.arange(50) % 2) * (cdf > 0)
    for table in (
        cdf[::-2],
        np.asfortranarray(cdf),
        np.broadcast_to(cdf[0], cdf.shape),
        cdf.astype(">f4"),
    ):
        assert_npu_agrees(sr.sample_multinomial, table, 40, 1)
    assert_npu_agrees(sr.sample_multinomial, falling.astype(np.float32), 40, 1)
    narrow = np.asfortranarray(probs).astype(np.float16)
    assert_npu_agrees(sr.sample_multinomial, cdf, 40, 1, norm_probs=narrow)


@pytest.mark.parametrize("row", [[0.2, 0.3, 0.5], [0.5, np.nan, 1], [0.9, 0.1, 1]])
@pytest.mark.parametrize("repeats", [1, 2000])
def test_a_bad_cdf_gets_the_cpus_error(row, repeats):
    cdf = np.float32([[0.2, 0.5, 1], row]).repeat(repeats, axis=1)
    messages = []
    for device in ("cpu", "npu"):
        with pytest.raises(ValueError, match="row 1 of cdf") as caught:
            sr.sample_multinomial(cdf, 3, 1, device=device)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("replacement", [True, False])
def test_multinomial_takes_the_device_argument(replacement):
    assert_npu_agrees(sr.multinomial, [1, 2, 3, 4], 3, 1, replacement=replacement)
