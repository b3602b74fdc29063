"""What the kernels compile to, and how CMake finds the toolkit."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess

import pytest
from stand_in_build import HOST_COMPILER, ROOT, STAND_IN, includes, missing_tool, run

pytestmark = pytest.mark.skipif(bool(missing_tool("emulated")), reason="needs Linux and compilers")
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


@pytest.fixture(scope="module")
def compiled_kernels(tmp_path_factory):
    """The assembly, and the largest stack frame."""
    folder = tmp_path_factory.mktemp("assembly")
    flags = ["-std=c++17", "-O2", "-fstack-usage", *includes("emulated"), "-x", "c++", "-S"]
    run(*HOST_COMPILER, *flags, ROOT / "src/ascend/kernels.asc", "-o", "kernels.s", cwd=folder)
    frames = re.findall(r"\t(\d+)\t", (folder / "kernels.su").read_text())
    return (folder / "kernels.s").read_text(), max(map(int, frames))


def test_the_kernels_use_no_double_and_no_float_division(compiled_kernels):
    # An operator cannot be made an ulp wrong, as sqrtf is, so it must not appear at all.
    x86 = r"v?div[sp][sd]|v?(?:add|sub|mul|sqrt|u?comi|fn?m(?:add|sub)\d+)[sp]d|v?cvt\w*sd\w*"
    arm = r"fdiv|f(?:add|sub|mul|n?madd|n?msub|sqrt|cmpe?|cvt)\s+d\d+"
    assembly, _ = compiled_kernels
    assert re.search(r"sqrt", assembly)
    assert re.findall(rf"^\s+(?:{x86}|{arm})\b.*", assembly, re.MULTILINE) == []


def test_the_kernels_fit_a_threads_stack(compiled_kernels):
    _, largest_frame = compiled_kernels
    assert largest_frame <= 1152


def test_the_square_root_and_the_integer_fma_are_exact(tmp_path):
    source = ROOT / "tests/ascend/exact_arithmetic.cpp"
    run(*HOST_COMPILER, "-std=c++17", "-O2", *includes("emulated"), source, cwd=tmp_path)
    assert run(tmp_path / "a.out") == "0 wrong roots, 0 wrong sums\n"


def make_toolkit(folder, script):
    (folder / "bin").mkdir(parents=True)
    (folder / "include").mkdir()
    (folder / "include/acl").symlink_to(STAND_IN / "acl")
    (folder / "bin/bisheng").write_text(f"#!/bin/bash\n{script}\n")
    (folder / "bin/bisheng").chmod(0o755)


def configure(folder, setting):
    """Returns whether it succeeded, and what it printed."""
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.26)\nproject(module_alone LANGUAGES C)\n"
        "set(CMAKE_POSITION_INDEPENDENT_CODE ON)\n"
        f'add_subdirectory("{ROOT}/src/ascend" ascend)\n'
    )
    result = subprocess.run(
        ["cmake", "-S", folder, "-B", folder / "build", f"-DSTATELESS_RNG_ASCEND={setting}"],
        env=os.environ | {"ASCEND_HOME_PATH": str(folder / "cann")},
        capture_output=True,
        text=True,
    )
    return result.returncode == 0, " ".join((result.stdout + result.stderr).split())


@needs_cmake
@pytest.mark.parametrize("setting", ["AUTO", "ON"])
@pytest.mark.parametrize("problem", ["there is no CANN toolkit", "cannot compile the SIMT kernels"])
def test_an_unfit_toolkit_is_an_error_only_if_the_module_was_asked_for(tmp_path, setting, problem):
    if "compile" in problem:
        make_toolkit(tmp_path / "cann", "echo unknown argument: --enable-simt; exit 1")
    succeeded, log = configure(tmp_path, setting)
    assert succeeded == (setting == "AUTO")
    assert problem in log


@needs_cmake
def test_off_ignores_the_toolkit(tmp_path):
    make_toolkit(tmp_path / "cann", f"touch {tmp_path}/called")
    assert configure(tmp_path, "OFF")[0]
    assert not (tmp_path / "called").exists()


@needs_cmake
def test_a_toolkit_that_is_found_builds_a_library_that_loads(tmp_path):
    compiler = shlex.join([*HOST_COMPILER, *includes("emulated")])
    make_toolkit(
        tmp_path / "cann",
        f"""
        [[ "$1 $2" == "--npu-arch=dav-3510 --enable-simt" ]] || exit 1
        shift 2
        [[ "$*" == *-shared* ]] && exec {compiler} "$@" {STAND_IN}/emulated/runtime.cpp -Wl,-z,defs
        exec {compiler} -x c++ "$@" -O0
        """,
    )
    assert configure(tmp_path, "AUTO")[0]
    run("cmake", "--build", tmp_path / "build")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "site")
    (library,) = (tmp_path / "site/stateless_rng").iterdir()
    assert library.name == "libstateless_rng_ascend.so"
    assert ctypes.c_void_p.in_dll(ctypes.CDLL(library), "sr_ascend_module").value
