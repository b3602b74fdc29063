"""`out=` in a device's memory."""

import sys
import types

import ml_dtypes
import numpy as np
import pytest
from emulator import KERNEL_FAULT, Defect, DeviceMemory, Exporter, OldExporter
from support import assert_same_bits

import stateless_rng as sr

pytestmark = pytest.mark.filterwarnings("error")

VIEWS = {
    "whole": lambda whole: whole,
    "transposed": lambda whole: whole.T,
    "block": lambda whole: whole[3:40, 5:],
    "backwards": lambda whole: whole[::-1, ::-3],
    "one": lambda whole: whole[4, 5, ...],
    "empty": lambda whole: whole[:0],
}


def assert_filled(draw, out, device="auto", **options):
    """The part has the CPU's values, and the rest of the allocation is untouched."""
    options |= {"shape": out.part.shape, "seed": 5, "gpu": (2, 256)}
    assert draw(**options, out=out, device=device) is out
    draw(**options, out=out.part, device="cpu")
    assert_same_bits(out.read_whole(), out.whole)


@pytest.mark.parametrize("device", ["auto", "npu", "npu:0", "cpu"])
@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(npu, small_chunks, view, device):
    assert_filled(sr.normal, Exporter(npu, (70, 90), np.float32, VIEWS[view]), device)


def test_every_element_size_and_an_older_exporter(npu, small_chunks):
    assert_filled(sr.uniform, OldExporter(npu, (7001,), ml_dtypes.bfloat16))
    assert_filled(sr.randint, Exporter(npu, (7001,), np.int64), high=2**40)
    assert_filled(sr.bernoulli, Exporter(npu, (7001,), bool), p=sr.uniform(7001, 1))
    assert_filled(sr.normal, Exporter(npu, (2, 140_000), np.float16, lambda whole: whole[:, ::-2]))


def test_no_strides_means_c_order(npu):
    out = Exporter(npu, (5, 6, 7), np.float32)
    out.exported.tensor.strides = None
    assert_filled(sr.normal, out)


def test_it_is_filled_in_place_on_its_own_device(emulator):
    out = Exporter(emulator, (10**5,), np.float32, index=1)
    assert_filled(sr.normal, out)
    assert (emulator.launches(0), emulator.launches(1)) == (0, 1)
    assert emulator["most bytes"] < 1.05 * out.memory.size
    assert emulator.resources() == 1


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_its_owners_queued_work_comes_first(emulator, device):
    out = Exporter(emulator, (1000,), np.float32)
    stream = emulator.queue_overwrite(out.memory)
    sr.normal(1000, 1, out=out, device=device)
    emulator.call("aclrtSynchronizeStream", stream)
    assert_same_bits(out.read_whole(), sr.normal(1000, 1))


def test_float64_is_drawn_on_the_cpu_and_copied(npu):
    out = Exporter(npu, (30, 20), np.float64, VIEWS["block"])
    assert_filled(sr.normal, out)
    with pytest.raises(RuntimeError, match="no float64"):
        assert_filled(sr.normal, out, "npu")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda emulator: emulator.set_defect(Defect.LOOSE_SQRT), "differ from the CPU's"),
        (lambda emulator: emulator.fail("aclrtSynchronizeStream", KERNEL_FAULT), "507035"),
        (lambda emulator: emulator.set_chip("Ascend910B3"), "Ascend910B3"),
    ],
)
def test_an_unusable_device_gets_the_cpus_values(emulator, spoil, reason):
    out = Exporter(emulator, (70, 90), np.float32, VIEWS["block"])
    spoil(emulator)
    with pytest.warns(RuntimeWarning, match=reason):
        assert_filled(sr.normal, out)
    with pytest.raises(RuntimeError, match=reason):
        assert_filled(sr.normal, out, "npu")


@pytest.mark.parametrize(
    "call", ["aclrtPointerGetAttributes", "aclrtSynchronizeDevice", "aclrtMemcpy"]
)
def test_memory_that_cannot_be_reached(emulator, call):
    out = Exporter(emulator, (9,), np.float32)
    emulator.fail(call)
    with pytest.raises(RuntimeError, match=f"out is on npu:0, which cannot be written: {call}"):
        sr.normal(9, 1, out=out, device="cpu")


def test_bad_tensors_change_nothing(emulator):
    def altered(**fields):
        out = Exporter(emulator, (4, 6), np.float32)
        for name, value in fields.items():
            setattr(
                out.exported if name in ("flags", "version") else out.exported.tensor, name, value
            )
        return out

    host_memory = np.zeros(24, np.float32)
    overlapping = Exporter(emulator, (6,), np.float32, lambda row: np.broadcast_to(row, (4, 6)))
    generator = sr.CudaGenerator(1, gpu="T4")
    for out, kind, message in [
        (altered(ndim=1), ValueError, r"out must have shape \(4, 6\), not \(4,\)"),
        (altered(code=0), ValueError, "the dtype of out must be .* not int32"),
        (altered(lanes=2), ValueError, "the dtype of out must be .*float32x2"),
        (altered(flags=1), ValueError, "out is read-only"),
        (altered(version=(2, 0)), ValueError, "DLPack 2"),
        (altered(byte_offset=2), ValueError, "out must have aligned memory"),
        (altered(data=None), ValueError, "not address 0x0"),
        (overlapping, ValueError, "out overlaps itself"),
        (altered(device_id=1), ValueError, "device='npu:0', but out is on npu:1"),
        (altered(data=host_memory.ctypes.data), RuntimeError, "is not in an NPU's memory"),
    ]:
        with pytest.raises(kind, match=message):
            generator.normal((4, 6), out=out, device="npu:0")
    assert (generator.offset, emulator.launches()) == (0, 0)


@pytest.fixture
def npu_tensor(emulator, monkeypatch):
    """Makes tensors that answer as torch_npu's do, with their values in the emulator's memory."""
    torch = pytest.importorskip("torch")
    streams = []

    class NpuTensor(torch.Tensor):
        is_cpu, npu_format = False, 2
        device = types.SimpleNamespace(type="npu", index=1)

        def data_ptr(self):
            return self.memory.address.value

        def copy_(self, source):
            self.memory.write(source.view(torch.uint8).numpy())

    def synchronize(device):
        assert device is NpuTensor.device
        while streams:
            emulator.call("aclrtSynchronizeStream", streams.pop())

    def make(template):
        tensor = template.as_subclass(NpuTensor)
        tensor.memory = DeviceMemory(emulator, template.nbytes, index=1)
        streams.append(emulator.queue_overwrite(tensor.memory))
        return tensor

    package = types.SimpleNamespace(get_npu_format=lambda tensor: tensor.npu_format)
    monkeypatch.setitem(sys.modules, "torch_npu", package)
    monkeypatch.setitem(
        sys.modules, "torch_npu.npu", types.SimpleNamespace(synchronize=synchronize)
    )
    yield torch, make
    assert not streams


def test_a_torch_npu_tensor(emulator, npu_tensor):
    torch, make = npu_tensor
    out = make(torch.empty(30, 20, dtype=torch.bfloat16).T)
    version = out._version
    assert sr.normal((20, 30), 1, out=out) is out
    filled = out.memory.read(ml_dtypes.bfloat16).reshape(30, 20).T
    assert_same_bits(filled, sr.normal((20, 30), 1, dtype="bfloat16"))
    assert emulator.launches(1) == 1
    assert out._version > version


@pytest.mark.parametrize(
    ("npu_format", "device", "launches"), [(29, "auto", 1), (29, "cpu", 0), (2, "cpu", 0)]
)
def test_torch_npu_copies_what_cannot_be_filled_in_place(
    emulator, npu_tensor, npu_format, device, launches
):
    torch, make = npu_tensor
    out = make(torch.empty(20, 30))
    out.npu_format = npu_format
    sr.normal((20, 30), 1, out=out, device=device)
    assert_same_bits(out.memory.read(np.float32), sr.normal(600, 1))
    assert emulator.launches(1) == launches
