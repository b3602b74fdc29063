"""The same programs on a live GPU and under cuda_rng, bit for bit and offset for offset."""

import pytest
import torch
from cuda_programs import PROGRAMS, SEED, digests, record

from stateless_rng.torch import cuda_rng

pytestmark = pytest.mark.filterwarnings("ignore")


def replay(name, gpu):
    for library in ("transformers", "diffusers"):
        if name.startswith(library):
            pytest.importorskip(library)
    with cuda_rng(gpu=gpu) as stream:
        torch.manual_seed(SEED)
        tensors = PROGRAMS[name]()
    return {"program": name, "offset": stream.offset, "digests": digests(tensors)}


@pytest.mark.parametrize("name", [name for name in PROGRAMS if "past_the_grid" not in name])
def test_program_is_the_same_the_long_way(name):
    """Under another mode, the factories are left to PyTorch's own steps."""
    with torch.overrides.BaseTorchFunctionMode():
        long_way = replay(name, "H100")
    assert replay(name, "H100") == long_way


@pytest.mark.skipif(not (torch.version.cuda and torch.cuda.is_available()), reason="needs a GPU")
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_equals_its_run_on_this_gpu(name):
    gpu = torch.cuda.get_device_properties(0)
    on_cpu = replay(name, (gpu.multi_processor_count, gpu.max_threads_per_multi_processor))
    with torch.device("cuda", 0):
        assert on_cpu == record(name)
