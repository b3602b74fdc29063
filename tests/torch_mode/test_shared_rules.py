"""Rules that PyTorch's CPU and CUDA kernels share, so that its CPU kernels can check ours."""

import platform

import pytest
import torch
from cuda_programs import LAYOUTS

from stateless_rng.torch._integers import _inside
from stateless_rng.torch._layout import memory_order


def draw(tensor, low, high):
    return tensor.random_(low, high, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_order_is_the_order_of_tensor_iterator(layout):
    tensor = draw(LAYOUTS[layout](torch.empty), 0, 2**20)
    in_order = tensor.permute(memory_order(tensor)).flatten()
    assert in_order.equal(draw(torch.empty(tensor.numel()), 0, 2**20))


@pytest.mark.filterwarnings("ignore:.*out of bounds")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_bounds_of_random_move_as_pytorch_moves_them(dtype):
    limit = int(min(torch.finfo(dtype).max, 2**62))
    lows = draw(torch.empty(200, dtype=torch.int64), -limit, limit // 2).tolist()
    ranges = [(low, low + limit // 2) for low in lows]
    if dtype != torch.float16 and platform.machine() == "x86_64":  # The cast is the host's.
        ranges.append((0, 2**63 - 1))
    for low, high in ranges:
        moved = _inside(low, 1, dtype), _inside(high, -1, dtype)
        expected = draw(torch.empty(50, dtype=dtype), low, high)
        assert draw(torch.empty(50, dtype=torch.int64), *moved).to(dtype).equal(expected)
