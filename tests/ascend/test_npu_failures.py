"""Whatever goes wrong, "auto" gives the right answer and "npu" says why it cannot."""

import ctypes
import os
import signal
import sys
import types
import warnings

import numpy as np
import pytest
from emulator import KERNEL_FAULT, OUT_OF_MEMORY, Defect, DeviceMemory
from support import assert_same_bits

import stateless_rng as sr
from stateless_rng import _npu_devices, _npu_selftest

pytestmark = [pytest.mark.usefixtures("eager_auto"), pytest.mark.filterwarnings("error")]

SIZE = 2**17
CDF = np.linspace(0.01, 1, 100, dtype=np.float32)


def normals(device="auto"):
    return sr.normal(SIZE, 3, gpu=(4, 256), device=device)


def samples(device="auto"):
    return sr.sample_multinomial(CDF, SIZE, 3, device=device)


def assert_falls_back(reason, request=normals):
    """With one warning, however many requests follow."""
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        results = [request(), request()]
    assert len(caught) == 1
    for result in results:
        assert_same_bits(result, request("cpu"))


def assert_unusable(reason, request=normals):
    assert_falls_back(reason, request)
    with pytest.raises(RuntimeError, match=f"(?s)device='npu' cannot be used: .*{reason}"):
        request("npu")


def plug_in(host, pci_id):
    (host / "davinci_manager").touch()
    slot = host / "pci" / "slot"
    slot.mkdir(parents=True)
    (slot / "vendor").write_text("0x19e5\n")
    (slot / "device").write_text(f"{pci_id}\n")


@pytest.mark.parametrize("module", [None, b"built elsewhere, for libraries that are not here"])
def test_no_npu_is_silent(bare_host, module):
    if module:
        (bare_host / "module.so").write_bytes(module)
    assert_same_bits(normals(), normals("cpu"))
    with pytest.raises(RuntimeError, match="this host has no NPU"):
        normals("npu")


def test_a_950_without_the_module_gets_the_build_command(bare_host):
    plug_in(bare_host, "0xd806")
    assert_unusable("pip install .*STATELESS_RNG_ASCEND=ON")


def test_an_older_chip_without_the_module_is_not_told_to_build_it(bare_host):
    plug_in(bare_host, "0xd802")
    assert_unusable("only the Ascend 950 series runs the kernels$")


def test_a_module_that_does_not_load(bare_host):
    plug_in(bare_host, "0xd806")
    (bare_host / "module.so").write_bytes(b"")
    assert_unusable("did not load.*set_env.sh")


def test_no_visible_device(emulator):
    emulator["devices"] = 0
    assert_unusable("aclrtGetDeviceCount returned 207004")


def test_an_older_chip(emulator):
    emulator.set_chip("Ascend910B3")
    assert_unusable("Ascend910B3, and only the Ascend 950")
    assert emulator["aclrtSetDevice"] == 0


def test_a_device_past_the_last(emulator):
    with pytest.raises(RuntimeError, match=r"device='npu:2'.* last is npu:1"):
        normals("npu:2")


@pytest.mark.parametrize("device", ["npu:", "npu:-1", "npu:x", "npu0", "cuda", "", None, 0])
def test_a_device_that_is_no_device(device):
    with pytest.raises(ValueError, match=f"device must be .* not {device!r}"):
        normals(device)


def test_float64(emulator):
    assert_same_bits(sr.normal(SIZE, 1, dtype="f8"), sr.normal(SIZE, 1, dtype="f8", device="cpu"))
    for request in [
        lambda: sr.normal(4, 1, dtype="f8", device="npu"),
        lambda: sr.randint(4, 1, high=3, dtype="f8", device="npu"),
        lambda: sr.bernoulli(4, 1, dtype="f8", device="npu"),
        lambda: sr.sample_multinomial(np.float64([0.5, 1]), 4, 1, device="npu"),
    ]:
        with pytest.raises(RuntimeError, match="no float64"):
            request()
    assert emulator.launches() == 0


START_UP = ["aclInit", "aclrtGetDeviceCount", "aclrtSetDevice", "aclrtGetCurrentContext"]
EACH_REQUEST = ["aclrtSetCurrentContext", "aclrtCreateStream", "aclrtMalloc", "aclrtMemcpy"]
EACH_REQUEST += ["launch", "aclrtSynchronizeStream", "aclrtFree", "aclrtDestroyStream"]


@pytest.mark.parametrize("call", [*START_UP, "aclrtGetDeviceInfo"])
def test_a_failure_at_start_up(emulator, call):
    emulator.fail(call)
    assert_unusable(f"{call} returned 507899: EE9999: planned failure")


def test_a_chip_without_a_name(emulator):
    emulator.fail("aclrtGetSocName")
    assert_unusable("aclrtGetSocName gave no name")


@pytest.mark.parametrize("request_", [normals, samples])
@pytest.mark.parametrize("call", EACH_REQUEST)
def test_a_failure_of_each_call_in_turn(emulator, monkeypatch, call, request_):
    monkeypatch.setattr(_npu_devices, "CHUNKS", (SIZE // 2,))
    request_("npu")
    calls, held = emulator[call], 0
    assert calls > 0
    for successes in range(calls):
        monkeypatch.setattr(_npu_devices, "host", _npu_devices.Host())
        monkeypatch.setattr("stateless_rng._npu._warned", {})
        emulator.fail(call, after=successes)
        assert_unusable(f"{call} returned 507899: EE9999: planned failure", request_)
        held += call in ("aclrtFree", "aclrtDestroyStream")  # what the runtime would not release
        assert emulator.resources() == held


def test_a_kernel_fault_leaves_the_offset_unmoved(emulator, small_chunks):
    generator = sr.CudaGenerator(1, gpu="T4")
    rng = sr.random.default_rng(1, device="npu:1")
    state = rng.bit_generator.state
    emulator.fail("aclrtSynchronizeStream", KERNEL_FAULT, after=2)
    with pytest.raises(RuntimeError, match="507035"):
        generator.normal(SIZE, device="npu")
    emulator.fail("aclrtSynchronizeStream", KERNEL_FAULT, after=2)
    with pytest.raises(RuntimeError, match="507035"):
        rng.standard_normal(SIZE, np.float32)
    assert (generator.offset, rng.bit_generator.state) == (0, state)


@pytest.mark.parametrize("request_", [normals, samples])
def test_a_request_larger_than_device_memory(emulator, monkeypatch, request_):
    monkeypatch.setattr(_npu_devices, "CHUNKS", (2**24, 2**16, 2**12))
    emulator["memory"] = 100_000
    assert_same_bits(request_("npu"), request_("cpu"))
    assert emulator.resources() == 0


def test_device_memory_is_bounded_by_the_chunk(emulator, small_chunks):
    sr.bernoulli((SIZE, 2), range(SIZE), p=np.full((SIZE, 2), 0.5), dtype="int64", device="npu")
    sr.sample_multinomial(np.tile(CDF, (2000, 1)), 50, 1, device="npu")
    assert emulator["most bytes"] < 3001 * 20 + 10_000


def test_a_full_device_is_tried_again_later(emulated, untested_npu):
    untested_npu["memory"] = 0
    assert_unusable(f"aclrtMalloc returned {OUT_OF_MEMORY}: EL0004")
    untested_npu["memory"] = 2**30
    assert_same_bits(normals("npu"), normals("cpu"))


def test_a_sound_device_passes_its_self_test_once(untested_npu, monkeypatch):
    assert_same_bits(normals("npu"), normals("cpu"))
    monkeypatch.setattr(_npu_devices, "self_test", lambda device: pytest.fail("a second self-test"))
    assert_same_bits(samples("npu"), samples("cpu"))


@pytest.mark.parametrize("defect", Defect)
def test_the_self_test_catches_a_wrong_device(emulated, untested_npu, defect):
    untested_npu.set_defect(defect)
    assert_unusable("self-test failed on float32 normal")
    assert untested_npu.resources() == 0


def test_the_self_test_counters_give_the_words_they_claim():
    for words, (block, subsequence) in _npu_selftest.EXTREME_COUNTERS.items():
        source = sr.Philox4x32(_npu_selftest.SEED, subsequence=subsequence, offset=4 * block)
        assert source.random_raw(4).tolist() == [int(word, 16) for word in words.split()]


@pytest.mark.parametrize(
    ("request_", "defect"),
    [
        *((normals, defect) for defect in Defect),
        (samples, Defect.IDLE_LAST_BLOCK),
        (samples, Defect.IDLE_KERNELS),
    ],
)
def test_a_device_that_goes_wrong_later_is_never_used_again(emulator, request_, defect):
    assert_same_bits(request_(), request_("cpu"))
    emulator.set_defect(defect)
    assert_unusable("differ from the CPU's. It will not be used again", request_)
    emulator.set_defect(0)
    launches = emulator.launches()
    assert_same_bits(request_(), request_("cpu"))
    assert emulator.launches() == launches > 0
    assert_same_bits(request_("npu:1"), request_("cpu"))


def in_a_child(check):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of forking with threads
        child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            check()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]


def test_a_forked_child_keeps_to_the_cpu(emulator):
    def check():
        assert_unusable("does not survive a fork")
        assert emulator.violations() == ""

    normals("npu")
    assert in_a_child(check) == 0
    assert_same_bits(normals("npu"), normals("cpu"))


def test_a_child_forked_before_first_use_has_the_npu(emulator):
    assert in_a_child(lambda: assert_same_bits(normals("npu"), normals("cpu"))) == 0


def test_a_child_of_a_torch_npu_process_keeps_to_the_cpu(emulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu.npu", types.SimpleNamespace(_original_pid=-1))
    assert_unusable("does not survive a fork")
    assert emulator["aclInit"] == 0


def test_the_emulator_stops_a_host_that_reads_device_memory(emulator):
    address = DeviceMemory(emulator, 8).address
    reader, writer = os.pipe()
    # The kernel reports a bad address, where reading it here would end the process.
    with pytest.raises(OSError, match="Bad address"):
        os.write(writer, (ctypes.c_char * 8).from_address(address.value))
    os.close(reader)
    os.close(writer)
