"""Every draw beside live PyTorch on this machine's GPU. Skipped without one.

pytest tests/test_live_cuda.py
"""

import numpy as np
import pytest
from support import FLOATS

import stateless_rng as sr

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
floats = pytest.mark.parametrize("dtype", [getattr(torch, name) for name in FLOATS], ids=FLOATS)


@pytest.fixture(scope="module")
def gpu():
    device = torch.cuda.get_device_properties(0)
    return device.multi_processor_count, device.max_threads_per_multi_processor


@pytest.fixture(params=[(0, 1), (0, 1000), (1, 2), (4, 4), (9, 8), (9, 7)], ids=str)
def n(request, gpu):
    """So many times the GPU's thread count, and a few more."""
    return request.param[0] * gpu[0] * gpu[1] + request.param[1]


@pytest.fixture(params=[(42, 0), (2**64 - 3, 2**34 - 4)], ids=["start", "carry"])
def agree(request, gpu):
    """Runs both draws from one state; the bits and the states after must be equal."""

    def check(on_gpu, with_generator):
        generator = sr.CudaGenerator(request.param[0], gpu=gpu, offset=request.param[1])
        torch.cuda.set_rng_state(torch.from_numpy(generator.get_state()))
        expected, result = on_gpu().cpu(), with_generator(generator)
        assert (result.shape, f"torch.{result.dtype}") == (expected.shape, str(expected.dtype))
        assert np.array_equal(result.ravel().view(np.uint8), expected.ravel().view(torch.uint8))
        assert generator.get_state().tolist() == torch.cuda.get_rng_state().tolist()

    return check


def empty(n, dtype):
    return torch.empty(n, dtype=dtype, device="cuda")


@floats
@pytest.mark.parametrize(("mean", "std"), [(0, 1), (-3.7, 0.02), (0, 1e-39)])
def test_normal(agree, n, dtype, mean, std):
    agree(
        lambda: empty(n, dtype).normal_(mean, std),
        lambda g: g.normal(n, mean=mean, std=std, dtype=dtype),
    )


@floats
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1.1, 250.3), (-0.036, 0)])
def test_uniform(agree, n, dtype, low, high):
    agree(
        lambda: empty(n, dtype).uniform_(low, high),
        lambda g: g.uniform(n, low=low, high=high, dtype=dtype),
    )


@floats
@pytest.mark.parametrize("rate", [1, 0.3])
def test_exponential(agree, n, dtype, rate):
    agree(
        lambda: empty(n, dtype).exponential_(rate),
        lambda g: g.exponential(n, rate=rate, dtype=dtype),
    )


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("int64", -5, 2**28 - 6),
        ("int64", 0, 2**28),
        ("int64", -(2**62), 2**62 + 77),
        ("int32", 0, 2**31 - 1),
        ("int16", -99, 999),
        ("int8", -128, 128),
        ("uint8", 0, 256),
        ("bool", 0, 2),
        ("uint16", 0, 60000),
        ("uint32", 0, 2**32),
        ("uint64", 0, 2**50),
        ("float32", -7, 2**24),
        ("float64", 0, 2**53),
        ("float16", 0, 2048),
        ("bfloat16", -256, 256),
    ],
)
def test_randint(agree, n, name, low, high):
    dtype = getattr(torch, name)
    agree(
        lambda: empty(n, dtype).random_(low, high),
        lambda g: g.randint(n, low=low, high=high, dtype=dtype),
    )


@pytest.mark.parametrize("name", ["bool", "int64", *FLOATS])
def test_bernoulli(agree, n, name):
    dtype, p = getattr(torch, name), torch.from_numpy(sr.uniform(n, 1, dtype="float64"))
    agree(lambda: empty(n, dtype).bernoulli_(0.37), lambda g: g.bernoulli(n, p=0.37, dtype=dtype))
    agree(lambda: empty(n, dtype).bernoulli_(p.cuda()), lambda g: g.bernoulli(n, p=p, dtype=dtype))


@floats
@pytest.mark.parametrize("p", [0, 0.37, 1])
def test_dropout_mask(agree, n, dtype, p):
    agree(
        lambda: torch.native_dropout(empty(n, dtype), p, True)[1],
        lambda g: g.dropout_mask(n, p=p, dtype=dtype),
    )


@pytest.mark.parametrize("count", [1, 100, 20_000, 30_083, 30_084, 300_000, 20_000_000])
def test_randperm(agree, count):
    agree(lambda: torch.randperm(count, device="cuda"), lambda g: g.randperm(count))


@floats
@pytest.mark.parametrize("shape", [(1, 5), (64, 1000), (9, 50257)], ids=str)
def test_multinomial_without_replacement(agree, shape, dtype):
    weights = torch.from_numpy(sr.uniform(shape, 1, high=0.001)).to(dtype)
    # Among several samples PyTorch leaves the order of ties open, and 16-bit ratios often tie.
    for samples in (1, 4) if dtype.itemsize > 2 else (1,):
        agree(
            lambda s=samples: torch.multinomial(weights.cuda(), s),
            lambda g, s=samples: g.multinomial(weights, s),
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("rows", "classes", "samples"), [(1, 4, 50), (7, 4096, 1000), (70_000, 8, 2)]
)
def test_multinomial_with_replacement(agree, rows, classes, samples, dtype):
    """Each row sums to a power of two, so that the GPU's order of summing cannot matter."""
    weights = torch.from_numpy(sr.randint((rows, classes), 1, high=4)).to(dtype)
    weights[:, 1] += 4 * classes - weights.sum(1)
    agree(
        lambda: torch.multinomial(weights.cuda(), samples, True),
        lambda g: g.multinomial(weights, samples, True),
    )


def test_a_tensor_drawn_in_pieces(agree):
    n = 2**29 + 12345
    if torch.cuda.mem_get_info()[0] < 5 * n:
        pytest.skip("needs 2.5 GiB on the GPU")
    part = np.s_[n // 2 - 5000 : n // 2 + 5000]
    agree(lambda: torch.randn(n, device="cuda")[part], lambda g: g.normal(n, index=part))
