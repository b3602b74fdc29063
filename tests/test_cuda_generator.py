import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same_bits

import stateless_rng as sr


def test_a_linear_layer_after_seed_42():  # mrdbourke/pytorch-deep-learning#759
    generator = sr.CudaGenerator(42, gpu="T4")
    drawn = [generator.uniform((), low=-1, high=1) for _ in ("weight", "bias")]
    assert [f"{value:.4f}" for value in drawn] == ["0.2259", "0.9754"]


def test_seeding_again_zeroes_the_offset():  # reForge#350
    generator = sr.CudaGenerator(1, gpu="A100")
    first = generator.normal(9)
    assert_same_bits(generator.manual_seed(1).normal(9), first)


def test_rows_keep_their_own_streams_on_the_second_draw():  # diffusers#612
    batch = sr.CudaGenerator([5, 6], gpu="T4")
    singles = [sr.CudaGenerator(seed, gpu="T4") for seed in (5, 6)]
    for _ in range(2):
        assert_same_bits(batch.normal((2, 100_000)), [g.normal(100_000) for g in singles])


def test_the_state_is_pytorchs_sixteen_bytes():
    generator = sr.CudaGenerator(-2, gpu="A100", offset=260)
    expected = b"\xfe" + b"\xff" * 7 + b"\x04\x01" + bytes(6)
    assert_same_bits(generator.get_state(), np.frombuffer(expected, np.uint8))
    for state in (expected, bytearray(expected), list(expected), generator.get_state()):
        other = sr.CudaGenerator(0, gpu="A100").set_state(state)
        assert (other.seed, other.offset) == (2**64 - 2, 260)


def test_the_state_may_be_a_tensor():
    torch = pytest.importorskip("torch")
    state = torch.tensor([42, 8]).view(torch.uint8)
    assert_same_bits(sr.CudaGenerator(0, gpu="T4").set_state(state).normal(3), sr.normal(3, 42, 8))


@pytest.mark.parametrize("seed", [7, [7, 8]])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_continues_alike_and_apart(seed, clone):
    generator = sr.CudaGenerator(seed, gpu=(1, 256))
    generator.normal((2, 5000))
    other = clone(generator)
    assert_same_bits(other.normal((2, 5000)), generator.normal((2, 5000)))


def test_the_offset_wraps_as_pytorchs_does():
    generator = sr.CudaGenerator(1, gpu="T4", offset=2**64 - 4)
    generator.normal(1)
    assert generator.offset == 0


def test_threads_never_share_an_offset():
    generator = sr.CudaGenerator(1, gpu="T4")
    with ThreadPoolExecutor(16) as pool:
        drawn = list(pool.map(lambda _: generator.normal(5000).tobytes(), range(400)))
    assert set(drawn) == {sr.normal(5000, 1, 4 * i).tobytes() for i in range(400)}


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda g: g.uniform(3, low=2, high=1), "low=2.0.*high=1.0"),
        (lambda g: g.uniform(3, high=float("nan")), "high=nan"),
        (lambda g: g.uniform(3, high=1e5, dtype="float16"), "high=100000.0.*float16"),
        (lambda g: g.uniform(3, low=-3e38, high=3e38), "difference"),
        (lambda g: g.exponential(3, rate=0), "rate.*0"),
        (lambda g: g.exponential(3, rate=1e-50), "rate=1e-50"),
        (lambda g: g.randint(3, low=5, high=5), "low=5.*high=5"),
        (lambda g: g.randint(3, high=257, dtype="uint8"), "high=257.*uint8"),
        (lambda g: g.randint(3, high=3, dtype="bool"), "high=3.*bool"),
        (lambda g: g.randint(3, high=4000, dtype="float16"), "high=4000.*float16"),
        (lambda g: g.randint(3, low=-(2**63), high=2**63), "2\\*\\*64 apart"),
        (lambda g: g.randint(3, high=2, dtype="complex64"), "complex64"),
        (lambda g: g.bernoulli(3, p=1.5), "p.*1.5"),
        (lambda g: g.bernoulli(3, p=[0, float("nan"), 1]), "p.*nan"),
        (lambda g: g.bernoulli(2, p=np.float32([-0.0, -0.5])), "p.*-0.5"),
        (lambda g: g.bernoulli(3, p=[0.5, 0.5]), r"p has shape \(2,\)"),
        (lambda g: g.bernoulli(1, p=["a"]), "dtype of p"),
        (lambda g: g.dropout_mask(3, p=-0.1), "p.*-0.1"),
        (lambda g: g.dropout_mask(3, out=np.zeros(3, np.float32)), "out.*bool"),
        (lambda g: g.randperm(-1), "n.*-1"),
        (lambda g: g.randperm(2**31), f"n.*{2**31}"),
        (lambda g: g.randperm(300, dtype="uint8"), "n=300.*uint8"),
        (lambda g: g.multinomial([[1, 1], [0, 0]], 1), "row 1"),
        (lambda g: g.sample_multinomial([0.5, 0.4], 1), "row 0"),
        (lambda g: g.normal(3, offset=4), "offset"),
        (lambda g: g.normal(3, index=[0]), "index"),
        (lambda g: g.normal(2**55), str(2**55)),
        (lambda g: g.set_state(bytes(5056)), "16 bytes.*5056"),
        (lambda g: g.set_state([300] * 16), "must hold bytes"),
        (lambda g: g.set_state(bytes(8) + b"\1" + bytes(7)), "offset.*1"),
        (lambda g: g.manual_seed(0.5), "seed.*0.5"),
        (lambda g: setattr(g, "offset", 2), "offset.*2"),
    ],
)
def test_bad_input_is_named_and_moves_nothing(call, named):
    generator = sr.CudaGenerator(1, gpu="T4", offset=8)
    with pytest.raises((MemoryError, TypeError, ValueError), match=named):
        call(generator)
    assert (generator.seed, generator.offset) == (1, 8)


def test_an_empty_draw_moves_nothing():
    generator = sr.CudaGenerator(1, gpu="T4")
    generator.normal(0), generator.dropout_mask(0), generator.randperm(0)
    generator.bernoulli(0), generator.bernoulli(0, p=[])
    assert generator.offset == 0


def test_the_ends_of_a_probability():
    assert not sr.bernoulli(999, 12121362, p=0).any()
    assert sr.dropout_mask(999, 12121362, p=0).all()
    # A word that rounds to u = 1 is not below p = 1, on a GPU either.
    assert sr.bernoulli(2, 16390493, p=1).tolist() == [False, True]
    assert sr.bernoulli(2, 16390493, p=[1, 1]).all()


@pytest.mark.parametrize(("p", "offset"), [(0.5, 4), (np.float32(0.5), 4), (np.array(0.5), 12)])
def test_only_an_array_is_a_probability_for_each_element(p, offset):
    generator = sr.CudaGenerator(1, gpu="T4")
    generator.bernoulli((), p=p)
    assert generator.offset == offset


def test_probabilities_may_be_overwritten_by_their_own_draw():
    p = sr.uniform(5000, 1)
    expected = sr.bernoulli(5000, 2, p=p[::-1].copy(), dtype="float32")
    assert_same_bits(sr.bernoulli(5000, 2, p=p[::-1], out=p), expected)


def test_float64_compares_its_probabilities_unrounded():
    u = sr.uniform((), 5).astype(float)  # element 0 takes word 0 in both layouts
    assert sr.bernoulli(1, 5, p=[u], dtype="float64") == 1
    assert sr.bernoulli(1, 5, p=[np.nextafter(u, 0)], dtype="float64") == 0
    assert sr.bernoulli(1, 5, p=[np.nextafter(u, 0)], dtype="float32") == 1


@pytest.mark.parametrize("n", [0, 1, 2, 2**18, 2**18 + 1, 3_000_001])
def test_randperm_orders_the_keys_that_randint_draws(n):
    sr.set_num_threads(3)
    order = sr.randperm(n, 6, gpu="T4")
    assert_same_bits(np.sort(order), np.arange(n))
    if n > 30083:  # PyTorch's formula for the key's bits, past the 32-bit keys
        bits = int(np.ceil(np.log2(n - (6 * n * n + 1) / (12 * np.log(0.9)))))
        keys = sr.randint(n, 6, low=-(2**63), high=2**63 - 1, gpu="T4") & (2**bits - 1)
        assert (np.diff(keys[order]) >= 0).all()


def test_randperm_fills_out_in_its_dtype():
    out = np.zeros(200, np.float16)[::-2]
    assert sr.randperm(100, 1, out=out) is out
    assert_same_bits(out, sr.randperm(100, 1).astype(np.float16))
