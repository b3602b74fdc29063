"""Each test starts real gloo ranks, which run this file."""

import itertools
import os
import subprocess
import sys
import tracemalloc

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import stateless_rng as sr
from stateless_rng.torch import cuda_rng, fill_dtensor

ONE_BLOCK = (1, 256)  # A GPU so small that these tensors pass its thread count.
SHAPES = [(7, 5), (2, 1), (1, 257), (37, 41)]
DRAWS = [
    ("normal", torch.float32, {"std": 0.02}),
    ("normal", torch.float64, {}),
    ("uniform", torch.bfloat16, {"low": -1, "high": 1}),
    ("randint", torch.int64, {"high": 1000}),
    ("dropout_mask", torch.bool, {"p": 0.3}),
]


def zeros(shape, mesh, placements, dtype=torch.float32):
    return distribute_tensor(torch.zeros(shape, dtype=dtype), mesh, placements, src_data_rank=None)


def check_placements(mesh):
    """PyTorch's own sharding of the single-GPU tensor is the expected value."""
    choices = [Replicate(), Shard(0), Shard(1)]
    layouts = list(itertools.product(choices, repeat=mesh.ndim))
    if torch.__version__ >= "2.8":  # Before, PyTorch refuses uneven strided shards.
        layouts.append((_StridedShard(0, split_factor=2), *[Shard(0)] * (mesh.ndim - 1)))
    for placements, shape, (name, dtype, parameters) in itertools.product(layouts, SHAPES, DRAWS):
        single, sharded = (sr.CudaGenerator(5, gpu=ONE_BLOCK) for _ in range(2))
        whole = getattr(single, name)(shape, out=torch.empty(shape, dtype=dtype), **parameters)
        expected = distribute_tensor(whole, mesh, placements, src_data_rank=None)
        tensor = zeros(shape, mesh, placements, dtype)
        assert fill_dtensor(tensor, getattr(sharded, name), **parameters) is tensor
        assert tensor.to_local().equal(expected.to_local()), (placements, shape, name)
        assert sharded.offset == single.offset


def check_gathered(mesh):
    expected = torch.from_numpy(sr.normal((7, 5), seed=3, offset=8, gpu="A100"))
    for placement in [Shard(0), Shard(1), Replicate(), *map(Partial, ["sum", "max", "product"])]:
        if placement.is_partial():
            tensor = DTensor.from_local(torch.zeros(7, 5), mesh, [placement])
        else:
            tensor = torch.nn.Parameter(zeros((7, 5), mesh, [placement]))
        fill_dtensor(tensor, sr.normal, seed=3, offset=8, gpu="A100")
        assert tensor.full_tensor().equal(expected), placement
    scalar = fill_dtensor(zeros((), mesh, [Replicate()]), sr.normal, seed=3, offset=8)
    assert scalar.full_tensor().item() == expected[0, 0].item()


def check_rank_outside_the_mesh():
    generator = sr.CudaGenerator(5, gpu="H100")
    tensor = fill_dtensor(zeros((7, 5), DeviceMesh("cpu", [0]), [Shard(0)]), generator.normal)
    assert generator.offset == 4
    if dist.get_rank() == 0:
        assert tensor.to_local().equal(torch.from_numpy(sr.normal((7, 5), 5)))


def check_under_cuda_rng(mesh):
    def program(x):
        torch.manual_seed(42)
        torch.nn.init.kaiming_uniform_(x)
        return [x, torch.randn_like(x), torch.randint_like(x, 9), F.dropout(x, 0.3), torch.rand(3)]

    with cuda_rng(gpu=ONE_BLOCK):
        for shape, placement in itertools.product([(7, 5), (2, 600)], [Shard(0), Shard(1)]):
            expected = program(torch.empty(shape))
            for got, whole in zip(program(zeros(shape, mesh, [placement])), expected, strict=True):
                assert (got.full_tensor() if isinstance(got, DTensor) else got).equal(whole)
        with pytest.raises(RuntimeError, match="DTensor"):
            torch.bernoulli(zeros((7, 5), mesh, [Shard(0)]))


def check_memory_and_mistakes(mesh):
    tensor = zeros((3000, 1000), mesh, [Shard(1)])
    tracemalloc.start()
    fill_dtensor(tensor, sr.normal, seed=1)
    assert tracemalloc.get_traced_memory()[1] < 1.1 * tensor.to_local().nbytes
    tracemalloc.stop()
    with pytest.raises(ValueError, match="std"):  # On the ranks with an empty shard too.
        fill_dtensor(zeros((1, 5), mesh, [Shard(0)]), sr.normal, seed=1, std=-1)
    with pytest.raises(TypeError, match="index"):
        fill_dtensor(tensor, sr.normal, seed=1, index=0)
    uneven = DTensor.from_local(torch.zeros(9), mesh, [Shard(0)], shape=(4,), stride=(1,))
    with pytest.raises(ValueError, match=r"local shard has shape \(9,\)"):
        fill_dtensor(uneven, sr.normal, seed=1)


def run_rank(rank, world_size, rendezvous):
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=world_size)
    mesh = init_device_mesh("cpu", (world_size,))
    check_placements(init_device_mesh("cpu", (2, 2)) if world_size == 4 else mesh)
    check_gathered(mesh)
    check_rank_outside_the_mesh()
    check_under_cuda_rng(mesh)
    check_memory_and_mistakes(mesh)
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.parametrize("world_size", [1, 2, 3, 4])
def test_shards_make_up_the_single_gpu_tensor(world_size, tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, __file__, str(world_size), str(tmp_path / "rendezvous")]
    ranks = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(world_size)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0] * world_size
    finally:
        for rank in ranks:
            rank.kill()


def test_plain_tensor_is_refused():
    with pytest.raises(TypeError, match="DTensor, got Tensor"):
        fill_dtensor(torch.zeros(3), sr.normal, seed=1)


if __name__ == "__main__":
    run_rank(int(sys.argv[3]), int(sys.argv[1]), sys.argv[2])
