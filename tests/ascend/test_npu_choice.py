"""Which processor and which device a request goes to, and sharing them."""

import os
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from emulator import Defect
from support import assert_same_bits, run_python

import stateless_rng as sr
from stateless_rng import _backend, _npu, _npu_devices

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def clock(emulator, monkeypatch):
    """Any work takes a second, except that the NPU takes the next of the listed times."""
    npu_times = []

    def seconds(work):
        before = emulator.launches() + emulator.launches(1)
        work()
        return npu_times.pop(0) if emulator.launches() + emulator.launches(1) > before else 1

    monkeypatch.setattr(_npu_devices, "_seconds", seconds)
    monkeypatch.setattr(_npu_devices, "LARGEST_TIMED_SIZE", 2**20)
    monkeypatch.setattr(_backend, "SMALLEST_AUTO_SIZE", 2**18)
    return npu_times


def goes_to_npu(emulator, draw, *arguments, **options):
    """Once whatever has to be timed has been."""
    expected = draw(*arguments, **options, device="cpu")
    assert_same_bits(draw(*arguments, **options), expected)
    before = emulator.launches()
    assert_same_bits(draw(*arguments, **options), expected)
    return emulator.launches() > before


def test_auto_offloads_only_where_it_measured_a_gain(emulator, clock):
    assert not goes_to_npu(emulator, sr.uniform, 2**18 - 1, 1)
    assert emulator["aclInit"] == 0
    clock += [0.9, 0.5]
    assert not goes_to_npu(emulator, sr.uniform, 2**18, 1)
    assert not goes_to_npu(emulator, sr.uniform, 2**20 - 1, 1)
    assert goes_to_npu(emulator, sr.uniform, (3, 2**19), 1)
    assert goes_to_npu(emulator, sr.uniform, 2**22, 1)
    assert clock == []


def test_each_kind_of_request_and_thread_count_is_measured_apart(emulator, clock):
    cdf = np.tile(np.float32([0.3, 1]), (1000, 1))
    clock += [0.1, 2, 0.1, 2]
    sr.set_num_threads(1)
    assert goes_to_npu(emulator, sr.normal, 2**18, 1)
    assert not goes_to_npu(emulator, sr.randint, 2**18, 1, high=5)
    assert goes_to_npu(emulator, sr.sample_multinomial, cdf, 300, 1)
    sr.set_num_threads(64)
    assert not goes_to_npu(emulator, sr.normal, 2**18, 1)


def test_auto_with_the_real_clock(untested_npu):
    size = _backend.SMALLEST_AUTO_SIZE
    assert_same_bits(sr.uniform(size, 1), sr.uniform(size, 1, device="cpu"))


def test_cpu_never_starts_the_runtime(emulator, eager_auto):
    sr.normal(2**17, 1, device="cpu")
    assert emulator["aclInit"] == 0


def test_a_host_without_an_npu_imports_nothing_for_one(tmp_path):
    result = run_python(
        "import sys, stateless_rng as sr\n"
        f"sr._npu_host.DRIVER_NODE = {str(tmp_path / 'absent')!r}\n"
        "sr.normal(2**22, 1)\n"
        "print(*[name for name in sys.modules if name.startswith('stateless_rng._npu')])"
    )
    assert (result.stdout, result.stderr) == ("stateless_rng._npu_host\n", "")


def test_a_named_device(emulator):
    sr.normal(10, 1, device=" NPU:1 ")
    assert (emulator.launches(0), emulator.launches(1)) == (0, 1)


@pytest.mark.parametrize("device", ["auto", "npu"])
def test_torch_npus_current_device_is_the_default(emulator, eager_auto, monkeypatch, device):
    torch_npu = types.SimpleNamespace(_original_pid=os.getpid(), current_device=lambda: 1)
    monkeypatch.setitem(sys.modules, "torch_npu.npu", torch_npu)
    sr.normal(2**17, 1, device=device)
    assert (emulator.launches(0), emulator.launches(1)) == (0, 1)


def test_the_callers_context_is_left_as_it_was(emulator):
    sr.normal(10, 1, device="npu:1")
    assert emulator.current_context() is None
    emulator.use_device(0)
    context = emulator.current_context()
    sr.normal(10, 1, device="npu:1")
    assert emulator.current_context() == context
    assert emulator.resources() == 0


def test_a_runtime_that_another_library_started(emulator):
    emulator.use_device(1)
    assert_same_bits(sr.normal(10, 1, device="npu"), sr.normal(10, 1))


def test_several_threads_on_several_devices(emulated, untested_npu, small_chunks, monkeypatch):
    tested, self_test = [], _npu_devices.self_test
    monkeypatch.setattr(_npu_devices, "self_test", lambda npu: tested.append(self_test(npu)))
    with ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda i: sr.normal(20_000, i, device=f"npu:{i % 2}"), range(32)))
    assert_same_bits(draws, sr.normal((32, 20_000), range(32), device="cpu"))
    assert (len(tested), untested_npu["aclInit"], untested_npu.resources()) == (2, 1, 0)
    assert untested_npu.launches(0) == untested_npu.launches(1)


def test_threads_that_meet_one_failure_warn_once(emulator, eager_auto):
    emulator.set_defect(Defect.IDLE_KERNELS)
    with pytest.warns(RuntimeWarning, match="differ") as caught, ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda seed: sr.normal(2**17, seed), range(8)))
    assert len(caught) == 1
    assert_same_bits(draws, sr.normal((8, 2**17), range(8), device="cpu"))


def test_info_without_an_npu(bare_host):
    assert _npu.info_lines() == ["Ascend module: not built", "NPU: none"]


def test_info_with_an_npu_but_no_module(bare_host):
    (bare_host / "davinci_manager").touch()
    assert _npu.info_lines()[1].endswith(_npu_devices.BUILD_COMMAND)


def test_info_on_each_device(emulator, clock):
    emulator["devices"] = 3
    emulator.set_defect(Defect.IDLE_KERNELS, device=2)
    clock += [2, 0.5, 2, 2]
    module, fast, slow, wrong = _npu.info_lines()
    assert module == "Ascend module: built"
    assert fast.startswith("npu:0: Ascend950PR_9599; self-test passed")
    assert fast.endswith(f"from {2**20} values")
    assert "keeps float32 normals on the CPU" in slow
    assert "cannot be used: its values from position 0 differ" in wrong
