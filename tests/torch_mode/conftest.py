import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture
def stream():
    """The test runs inside cuda_rng for an H100, after seed 42."""
    import torch

    from stateless_rng.torch import cuda_rng

    torch.manual_seed(42)
    with cuda_rng(gpu="H100") as generator:
        yield generator


@pytest.fixture
def gpu():
    """What that H100 would draw, call by call, as tensors."""
    import torch

    import stateless_rng as sr

    class Tensors:
        def __init__(self, seed):
            self.generator = sr.CudaGenerator(seed, gpu="H100")

        def seeded(self, seed):
            return Tensors(seed)

        @property
        def offset(self):
            return self.generator.offset

        def __getattr__(self, name):
            def draw(*args, **kwargs):
                values = getattr(self.generator, name)(*args, **kwargs)
                if values.dtype.name == "bfloat16":
                    return torch.from_numpy(values.view("int16")).view(torch.bfloat16)
                return torch.from_numpy(values)

            return draw

    return Tensors(42)
