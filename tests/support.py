"""What several test modules share."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

DATA = Path(__file__).with_name("data")
FLOATS = ["float32", "float64", "float16", "bfloat16"]


def load_cases(name):
    return [json.loads(line) for line in (DATA / f"{name}.jsonl").read_text().splitlines()]


def sha256(array):
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned))


def run_python(code, timeout=120, **environment):
    """Runs code in a new interpreter."""
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
