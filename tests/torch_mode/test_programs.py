"""Real programs, against the calls that a GPU would have made."""

import runpy
from pathlib import Path
from unittest import mock

import cuda_programs
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from stateless_rng.torch import cpu_generator, cpu_rng, cuda_rng

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_transformers_model_built_from_its_config_and_sampled(gpu):
    pytest.importorskip("transformers")

    def normal_(tensor, mean=0.0, std=1.0, generator=None):
        return tensor.detach().copy_(gpu.normal(tensor.shape, mean=mean, std=std))

    def uniform_(tensor, low=0.0, high=1.0, generator=None):
        return tensor.detach().copy_(gpu.uniform(tensor.shape, low=low, high=high))

    with mock.patch.multiple(torch.Tensor, normal_=normal_, uniform_=uniform_):
        expected = cuda_programs.tiny_gpt2()
    with cuda_rng(gpu="H100") as stream:
        torch.manual_seed(42)
        model = cuda_programs.tiny_gpt2().eval()
        options = {"max_new_tokens": 12, "output_scores": True, "return_dict_in_generate": True}
        result = model.generate(torch.tensor([[5], [6]]), do_sample=True, top_p=0.9, **options)
    for weights, drawn in zip(model.parameters(), expected.parameters(), strict=True):
        assert weights.equal(drawn)
    races = [scores.softmax(-1) / gpu.exponential(scores.shape) for scores in result.scores]
    assert result.sequences[:, 1:].equal(torch.stack(races, 1).argmax(-1))
    assert stream.offset == gpu.offset


@pytest.fixture(scope="module")
def paint():
    pytest.importorskip("diffusers")
    pytest.importorskip("transformers")
    pipeline = cuda_programs.tiny_stable_diffusion()
    options = {"num_inference_steps": 3, "guidance_scale": 1, "output_type": "pt"}
    return lambda generators: (
        pipeline(prompt_embeds=cuda_programs.ramp(2, 3, 8), generator=generators, **options).images
    )


def per_image():
    return [torch.Generator().manual_seed(seed) for seed in (7, 8)]


def test_diffusers_pipeline_with_a_cuda_generator_for_each_image(paint, gpu):
    streams = {seed: gpu.seeded(seed) for seed in (7, 8)}

    def randn(shape, generator, **options):
        return streams[generator.initial_seed()].normal(shape)

    with mock.patch.object(torch, "randn", randn):
        expected = paint(per_image())
    assert [stream.offset for stream in streams.values()] == [16, 16]  # Latents and three steps.
    with cuda_rng(gpu="H100"):
        assert paint(per_image()).equal(expected)


def test_diffusers_pipeline_with_cpu_generators(paint):
    expected = paint(per_image())
    with cuda_rng(gpu="H100"):
        assert paint([cpu_generator(each) for each in per_image()]).equal(expected)
        assert not paint(per_image()).equal(expected)


def test_training_loop_with_dropout(gpu):
    def train(model, dropout, noise):
        rows = torch.linspace(-1, 1, 24 * 16).view(24, 16)
        loader = torch.utils.data.DataLoader(rows, batch_size=8, shuffle=True)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in (batch for _ in range(3) for batch in loader):
            optimizer.zero_grad()
            hidden = dropout(model[0](batch + noise(batch.shape)).relu())
            F.mse_loss(model[1](hidden), batch).backward()
            optimizer.step()
        return nn.utils.parameters_to_vector(model.parameters())

    def build():
        torch.manual_seed(42)
        with cpu_rng():
            return nn.Sequential(nn.Linear(16, 32), nn.Linear(32, 16))

    expected = train(build(), lambda x: x * gpu.dropout_mask(x.shape, p=0.2) * 1.25, gpu.normal)
    with cuda_rng(gpu="H100") as stream:
        assert train(build(), nn.Dropout(0.2), torch.randn).equal(expected)
    assert stream.offset == gpu.offset


@pytest.mark.parametrize(
    ("name", "needs", "line"),
    [
        ("train_with_dropout", "torch", "first weight 0.0565"),
        ("sample_from_transformers", "transformers", "offset"),
        ("stable_diffusion_seed", "diffusers", "seed 42 starts 0.1940 2.1614 -0.1721"),
    ],
)
def test_examples_run(name, needs, line, capsys):
    pytest.importorskip(needs)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert line in capsys.readouterr().out
