"""sr.normal and CANN's operator. Rows that cite a report restate its fault as the right result."""

import array

import ml_dtypes
import numpy as np
import pytest
from support import FLOATS, assert_same_bits

import stateless_rng as sr


def printed(values):
    return [f"{value:.4f}" for value in values]


def test_three_normals_of_seed_10():  # pytorch#79496
    assert printed(sr.normal(3, 10)) == ["-0.1029", "1.6810", "-0.2708"]


def test_the_end_of_a_long_draw_depends_on_the_gpu():  # pytorch#143086
    assert printed(sr.normal(9483264, 1, gpu="A100")[-3:]) == ["0.1549", "-0.6797", "-0.1656"]
    assert printed(sr.normal(9483264, 1, gpu="H100")[-3:]) == ["-0.6970", "-0.7780", "0.3267"]


def test_two_gpus_agree_up_to_the_smaller_thread_count():  # pytorch#196613
    t4, a100 = (sr.normal(50_000, 7, gpu=gpu) for gpu in ("T4", "A100"))
    assert_same_bits(t4[:40960], a100[:40960])
    assert (t4[40960:] != a100[40960:]).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("std", [1.0, 1e-6, 3e4, 1e-39])
def test_narrow_normals_are_float32_normals_rounded_once(dtype, std, isa):  # diffusers#11056
    with np.errstate(over="ignore"):
        expected = sr.normal(20_003, 3, std=std).astype(dtype)
    assert_same_bits(sr.normal(20_003, 3, std=std, dtype=dtype), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("seed", [16390493, 12121362])
def test_extreme_words_give_finite_values(dtype, seed, isa):  # pyopencl#318, pytorch#96947
    assert np.isfinite(sr.normal(4, seed, dtype=dtype).astype(float)).all()
    assert (sr.uniform(4, seed, dtype=dtype).astype(float) < 1).all()
    assert (sr.exponential(4, seed, dtype=dtype).astype(float) > 0).all()


def test_a_word_of_all_ones_has_radius_zero_and_folds_to_the_lower_bound():
    assert sr.normal((), 16390493) == 0
    assert sr.uniform((), 16390493, low=2, high=3) == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1e-6, 0), (-2, -1)])
def test_narrow_uniforms_never_reach_the_upper_bound(dtype, low, high, isa):  # pytorch#96947
    assert sr.uniform(50_000, 1, low=low, high=high, dtype=dtype).astype(float).max() < high


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 64])
def test_empty_and_zero_dimensional_shapes(shape):
    result = sr.normal(shape, 10)
    assert isinstance(result, np.ndarray)
    assert result.shape == shape
    assert_same_bits(result.ravel(), sr.normal(result.size, 10))


@pytest.mark.parametrize(
    ("shape", "dtype", "gpu", "step"),
    [
        (0, "float32", "T4", 0),
        ((), "float32", "T4", 4),
        (4 * 40960, "float16", "T4", 4),
        (4 * 40960 + 1, "float32", "T4", 8),
        (4 * 40960, "float64", "T4", 8),
        ((2, 2**28), "float32", (128, 1536), 2732),  # the most that is one piece
        (2**29 + 2, "float32", (128, 1536), 2732 + 2 * 1368),  # the whole, then each half
    ],
)
def test_offset_step(shape, dtype, gpu, step):
    assert sr.offset_step(shape, dtype=dtype, gpu=gpu) == step


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("a100", "A100"),
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("NVIDIA A100 80GB PCIe", "A100"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("h100_pcie", "H100 PCIe"),
        ("NVIDIA H200", "H200"),
        ("Tesla V100-SXM2-16GB", "V100"),
        (" tesla t4\n", "T4"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("rtx4090", "RTX 4090"),
        ("L40 48GB", "L40"),
        ("NVIDIA RTX A6000", "RTX A6000"),
    ],
)
def test_gpu_names_as_printed(name, model):
    assert sr.offset_step(10**8, gpu=name) == sr.offset_step(10**8, gpu=sr.GPUS[model])


@pytest.mark.parametrize(
    "name",
    [
        "RTX 4090 Laptop",
        "RTX 4090 D",
        "RTX 3090 Ti",
        "A10",
        "H800 PCIe",
        "T400",
        "GH200",
        "",
        "A100-SXM4-40GB MIG 1g.5gb",
    ],
)
def test_another_model_never_matches(name):
    with pytest.raises(ValueError, match=f"{name!r}.*gpu=\\(sms, threads_per_sm\\)"):
        sr.normal(1, 0, gpu=name)


def test_arguments_as_people_pass_them():
    expected = sr.normal((2, 3), 2**64 - 5, 8, mean=1.0, std=2.0, dtype="float16")
    for shape in ([2, 3], np.array([2, 3]), (np.int8(2), 3.0)):
        for seed in (-5, np.int64(-5), np.array(-5), np.uint64(2**64 - 5)):
            for dtype in (np.float16, "FP16", "torch.float16", np.dtype("f2"), " Half"):
                result = sr.normal(shape, seed, np.int32(8), mean=1, std=np.array([2]), dtype=dtype)
                assert_same_bits(result, expected)


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"offset": 6}, ValueError, "offset.*6"),
        ({"offset": -4}, ValueError, "offset.*-4"),
        ({"offset": 2**64}, ValueError, f"offset.*{2**64}"),
        ({"seed": 2**64}, ValueError, f"seed.*{2**64}"),
        ({"seed": -(2**63) - 1}, ValueError, "seed.*-9223372036854775809"),
        ({"seed": 1.5}, ValueError, "seed.*1.5"),
        ({"seed": 1e19}, ValueError, "seed.*1e\\+19"),
        ({"seed": "42"}, TypeError, "seed.*'42'"),
        ({"seed": None}, TypeError, "seed.*None"),
        ({"seed": True}, TypeError, "seed.*True"),
        ({"seed": [1, 2, 3]}, ValueError, "3 seeds"),
        ({"std": -1}, ValueError, "std.*-1"),
        ({"std": float("nan")}, ValueError, "std.*nan"),
        ({"std": 1e39}, ValueError, "std=1e\\+39"),
        ({"std": np.ones(4)}, ValueError, r"std.*\(4,\)"),
        ({"mean": [0, 1]}, TypeError, r"mean.*\[0, 1\]"),
        ({"mean": float("nan")}, ValueError, "mean=nan"),
        ({"mean": 1j}, TypeError, "mean.*1j"),
        ({"dtype": "float64"}, ValueError, "out.*float64.*float32"),
        ({"dtype": "complex64"}, ValueError, "dtype.*complex64"),
        ({"dtype": "float8"}, ValueError, "dtype.*float8"),
        ({"dtype": "float"}, ValueError, "float32 in PyTorch"),
        ({"gpu": (10, 1000)}, ValueError, "gpu.*1000"),
        ({"gpu": (0, 256)}, ValueError, r"gpu=\(0, 256\)"),
        ({"gpu": 108}, TypeError, "gpu.*108"),
        ({"shape": 5}, ValueError, r"out.*\(5,\).*\(4,\)"),
        ({"shape": (-1, 4)}, ValueError, r"shape \(-1, 4\)"),
        ({"shape": (2**40, 2**40)}, ValueError, f"shape.*{2**40}"),
        ({"shape": (1,) * 65}, ValueError, "65 dimensions"),
        ({"device": "cuda"}, ValueError, "device.*cuda"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(options, error, named):
    out = np.zeros(4, np.float32)
    with pytest.raises(error, match=named):
        sr.normal(**{"shape": 4, "seed": 1, "out": out} | options)
    assert not out.any()


@pytest.mark.parametrize(("size", "error"), [(2**55, MemoryError), (2**62, ValueError)])
def test_a_size_that_cannot_be_allocated(size, error):
    with pytest.raises(error, match=str(size)):
        sr.normal(size, 1)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_out_takes_buffers():
    buffer = array.array("d", bytes(40))
    assert sr.normal(5, 1, out=buffer) is buffer
    assert_same_bits(np.array(buffer), sr.normal(5, 1, dtype="float64"))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="DLPack is read-only")
def test_out_takes_dlpack():
    memory = np.zeros((3, 4), np.float32)
    sr.normal((4, 3), 1, out=OnlyDlpack(memory.T))
    assert_same_bits(memory.T, sr.normal((4, 3), 1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_out_takes_tensors(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(30, 7, dtype=getattr(torch, dtype)).T.requires_grad_()
    assert sr.normal(tensor.shape, torch.tensor(1), out=tensor) is tensor
    expected = sr.normal((7, 30), 1, dtype=tensor.dtype).astype(float)
    assert_same_bits(tensor.detach().double().numpy(), expected)


def test_a_filled_tensor_can_still_be_resized():
    torch = pytest.importorskip("torch")
    tensor = sr.uniform(4, 1, out=torch.empty(4))
    sr.multinomial(tensor, 1, 1)
    assert tensor.resize_(1000).shape == (1000,)


def test_autograd_notices_a_tensor_being_refilled():
    torch = pytest.importorskip("torch")
    weight = torch.ones(3, requires_grad=True)
    loss = (weight * weight).sum()
    sr.normal(3, 1, out=weight)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_tensors_without_memory_of_their_own_are_refused():
    torch = pytest.importorskip("torch")
    freed, shrunk = torch.zeros(1000), torch.zeros(1000)
    freed.untyped_storage().resize_(0)
    shrunk.untyped_storage().resize_(8)
    stand_ins = torch.empty(1000, device="meta"), torch._to_functional_tensor(torch.zeros(1000))
    for tensor in (freed, shrunk, *stand_ins, torch.zeros(1).expand(1000)):
        with pytest.raises(ValueError, match=r"^out "):
            sr.normal(1000, 1, out=tensor)


def strided(shape, strides):
    return np.lib.stride_tricks.as_strided(np.zeros(99, np.float32), shape, strides)


@pytest.mark.parametrize(
    ("out", "error", "named"),
    [
        (np.broadcast_to(np.zeros((3, 2), np.float32), (3, 2)), ValueError, "read-only"),
        (strided((3, 2), (4, 4)), ValueError, "overlaps"),
        (strided((3, 2), (16, 32)), ValueError, "overlaps"),
        (np.zeros((3, 2), np.int32), ValueError, "int32"),
        (np.zeros((3, 2), ">f4"), ValueError, "byte-swapped"),
        ([[0.0] * 2] * 3, TypeError, "list"),
    ],
)
def test_an_out_that_cannot_hold_the_result(out, error, named):
    with pytest.raises(error, match=f"out.*{named}"):
        sr.normal((3, 2), 1, out=out)


def test_interleaved_axes_that_do_not_overlap():
    assert_same_bits(sr.normal((3, 2), 1, out=strided((3, 2), (8, 12))), sr.normal((3, 2), 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_operator_uses_item_0_and_its_dtype(dtype):
    mean, stdev = np.array([[0.1, 9]], dtype), np.array([1.3, -9], dtype)
    result = sr.ops.stateless_normal(np.array([400, 500]), np.array([-7]), np.array(8), mean, stdev)
    expected = sr.normal(
        (400, 500), -7, 8, mean=mean[0, 0], std=stdev[0], dtype=dtype, gpu=(78, 2048)
    )
    assert_same_bits(result, expected)


def test_the_operator_counts_python_numbers_as_float32():
    assert_same_bits(sr.ops.stateless_normal([3], 10, 0, 0, np.float32(1)), sr.normal(3, 10))
    assert_same_bits(sr.ops.stateless_normal([3], [10], [0], [0, 5], [1.0]), sr.normal(3, 10))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((1, 0, np.float16(0), 1.0), "float16 and float32"),
        ((1, 0, np.zeros(1), np.ones(1)), "mean.*float64"),
        ((1, 0, np.zeros(0, np.float32), 1.0), "no item 0"),
        ((1, 0, 0.0, -1.0), "stdev.*-1"),
        ((1, 2, 0.0, 1.0), "offset.*2"),
        ((2**63, 0, 0.0, 1.0), "seed.*int64"),
        ((np.array([1, 2]), 0, 0.0, 1.0), r"seed.*\(2,\)"),
    ],
)
def test_the_operator_refuses(arguments, named):
    with pytest.raises((TypeError, ValueError), match=named):
        sr.ops.stateless_normal([2], *arguments)
