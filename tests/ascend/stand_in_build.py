"""Builds the Ascend module against a stand-in for CANN: an emulator, or CUDA."""

import platform
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAND_IN = Path(__file__).with_name("stand_in")

# Free to fuse whatever it likes, since no flag is documented that would stop Ascend's compiler.
HOST_COMPILER = [
    *("c++", "-ffp-contract=fast", "-fno-strict-aliasing", "-fvisibility=hidden", "-fPIC"),
    *("-Wall", "-Wextra", "-Werror=double-promotion"),
    *(["-mfma"] if platform.machine() == "x86_64" else []),
]
# Fast maths is Ascend's default too: an approximate square root, and no subnormals.
CUDA_COMPILER = ["nvcc", "--use_fast_math", "-arch=sm_80", "-Xcompiler", "-fPIC"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def includes(kind):
    return [f"-I{STAND_IN}", f"-I{STAND_IN / kind}"]


def host_sources():
    src = ROOT / "src"
    return [*sorted((src / "ascend").glob("*.c")), src / "plan.c", src / "rom.c"]


def build_module(kind, folder):
    """`kind` is "emulated" or "cuda". Returns the library, which holds its runtime too."""
    compiler, language = (HOST_COMPILER, "c++") if kind == "emulated" else (CUDA_COMPILER, "cu")
    compiler = [*compiler, "-std=c++17", *includes(kind)]
    (runtime,) = (STAND_IN / kind).glob("runtime.*")
    c_compiler = ["cc", "-std=c11", "-O1", "-ffp-contract=off", "-fPIC", f"-I{STAND_IN}"]
    run(*c_compiler, "-c", *host_sources(), cwd=folder)
    run(*compiler, "-O2", "-x", language, "-c", ROOT / "src/ascend/kernels.asc", cwd=folder)
    run(*compiler, "-c", runtime, cwd=folder)
    run(*compiler, "-shared", *folder.glob("*.o"), "-lpthread", "-o", folder / "module.so")
    return folder / "module.so"


def missing_tool(kind):
    if platform.system() != "Linux":
        return "Linux"
    tools = ["cc", "c++" if kind == "emulated" else "nvcc"]
    return next((tool for tool in tools if not shutil.which(tool)), None)
