"""Instruction sets that this CPU may lack, under emulation, against its own scalar kernels.

Each test compiles the core, so they run only with `pytest -m emulated`. They need CMake, and
Debian's gcc-aarch64-linux-gnu, qemu-user and libsimde-dev.
"""

import collections
import platform
import subprocess
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.emulated,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from an x86-64 host"),
]


def build(folder, *options):
    root = Path(__file__).parents[1]
    configure = ["cmake", "-S", root, "-B", folder, "-DCMAKE_BUILD_TYPE=Release"]
    subprocess.run([*configure, "-DSTATELESS_RNG_PYTHON=OFF", *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    return folder / "tests/native/digests"


def digests(*command):
    found = collections.defaultdict(list)
    for line in subprocess.check_output(command, text=True).splitlines():
        isa, case_and_digest = line.split(" ", 1)
        found[isa].append(case_and_digest)
    return found


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("x86"), "-DEMULATE_AVX512=ON")


@pytest.fixture(scope="module")
def here(program):
    found = digests(program)
    assert len(found["scalar"]) > 100
    return found


def test_avx2_and_avx512(here):
    assert here["avx2"] == here["scalar"]
    assert here["avx512"] == here["scalar"]


def test_neon(here, tmp_path):
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]
    found = digests("qemu-aarch64", build(tmp_path, *cross, "-DCMAKE_EXE_LINKER_FLAGS=-static"))
    assert found == {"scalar": here["scalar"], "neon": here["scalar"]}


def test_a_cpu_without_avx2_takes_the_scalar_kernels(program, here):
    assert digests("qemu-x86_64", "-cpu", "Nehalem", program) == {"scalar": here["scalar"]}


def test_the_software_multiply_add_equals_the_c_librarys(program):
    wrong, near_ties = map(int, subprocess.check_output(program.with_name("soft_fma")).split())
    assert wrong == 0
    assert near_ties > 1000
