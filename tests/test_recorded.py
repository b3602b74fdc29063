"""Every recorded case, on every instruction set."""

import numpy as np
import pytest
from recorded_cases import replay
from support import assert_same_bits, load_cases, sha256


def cases(*names):
    return [
        pytest.param(case, id=f"{name}-{line}-{case['op']}")
        for name in names
        for line, case in enumerate(load_cases(name), 1)
        if "sms" in case
    ]


@pytest.mark.parametrize("case", cases("published"))
def test_values_published_by_gpu_owners(case, isa):
    result, _ = replay(case)
    if "sha256_prefix" in case:
        assert sha256(result).startswith(case["sha256_prefix"])
    elif case["decimals"] is None:
        assert_same_bits(result[case["index"]], np.array(case["values"]).astype(result.dtype))
    else:  # the owner printed only this many decimals
        error = np.abs(result[case["index"]].astype(float) - case["values"]).max()
        assert error <= 0.5001 * 10.0 ** -case["decimals"]


@pytest.mark.parametrize("case", cases("model"))
def test_digests_and_offsets(case, isa):
    if "windows" not in case:
        result, offset = replay(case)
        assert (sha256(result), offset) == (case["sha256"], case["offset_after"])
    for start, stop, digest in case.get("windows", []):
        result, offset = replay(case, index=np.s_[start:stop])
        assert (sha256(result), offset) == (digest, case["offset_after"])
