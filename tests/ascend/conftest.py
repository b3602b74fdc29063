"""STATELESS_RNG_TEST_NPU picks the device: "emulated" (the default), "cuda" or "ascend"."""

import os

import pytest
from emulator import Acl, Emulator
from stand_in_build import build_module, missing_tool

from stateless_rng import _npu, _npu_devices, _npu_host

KIND = os.environ.get("STATELESS_RNG_TEST_NPU", "emulated")


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    if KIND == "ascend":
        return _npu_devices.MODULE_PATH
    if missing_tool(KIND):
        pytest.skip(f"the stand-in needs {missing_tool(KIND)}")
    return build_module(KIND, tmp_path_factory.mktemp(KIND))


@pytest.fixture
def bare_host(monkeypatch, tmp_path):
    """A process that has not yet looked for NPUs, on a host with none, built without the module."""
    monkeypatch.setattr(_npu_devices, "host", _npu_devices.Host())
    monkeypatch.setattr(_npu, "_warned", {})
    monkeypatch.setattr(_npu_devices, "MODULE_PATH", str(tmp_path / "module.so"))
    monkeypatch.setattr(_npu_host, "DRIVER_NODE", str(tmp_path / "davinci_manager"))
    monkeypatch.setattr(_npu_host, "PCI_DEVICES", str(tmp_path / "pci"))
    return tmp_path


@pytest.fixture
def untested_npu(library, bare_host, monkeypatch):
    """Any kind of device, before its first use."""
    monkeypatch.setattr(_npu_devices, "MODULE_PATH", str(library))
    (bare_host / "davinci_manager").touch()
    if KIND != "emulated":
        yield Acl(library)
        return
    emulator = Emulator(library)
    yield emulator
    assert emulator.violations() == ""


@pytest.fixture
def npu(untested_npu, monkeypatch):
    """Skips the self-test, which has tests of its own, and would hide the other checks."""
    monkeypatch.setattr(_npu_devices, "self_test", lambda device: None)
    return untested_npu


@pytest.fixture
def emulated():
    if KIND != "emulated":
        pytest.skip("only the emulator can be made to misbehave")


@pytest.fixture
def emulator(emulated, npu):
    return npu


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_npu_devices, "CHUNKS", (3001,))


@pytest.fixture
def eager_auto(monkeypatch):
    """The default device offloads from 2^17 values, whatever the clock says."""
    monkeypatch.setattr("stateless_rng._backend.SMALLEST_AUTO_SIZE", 2**17)
    monkeypatch.setattr(_npu_devices.Npu, "pays", lambda self, job: True)
