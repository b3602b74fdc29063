"""What cuda_rng costs or saves against plain PyTorch, on one thread.

python benchmarks/torch_mode.py
"""

from collections.abc import Callable
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from timing import best_seconds
from torch import nn

import stateless_rng as sr
from stateless_rng.torch import cuda_rng


def language_model() -> nn.Module:
    """50.6 million parameters."""
    layers = [nn.TransformerEncoderLayer(512, 8, 2048) for _ in range(8)]
    return nn.Sequential(nn.Embedding(49_500, 512), *layers)


def training_step(width: int, batch: int, dropout: float) -> Callable[[], None]:
    blocks = [(nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout)) for _ in range(4)]
    model = nn.Sequential(*(layer for block in blocks for layer in block))
    optimizer, inputs = torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(batch, width)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def compare(name: str, work: Callable[[], object]) -> None:
    seconds = best_seconds(
        {"plain": work, "mode": work},
        0.3,
        lambda side: cuda_rng(gpu="H100") if side == "mode" else nullcontext(),
    )
    plain, mode = (1e6 * time for time in seconds.values())
    print(f"{name:44} {plain:11.1f} {mode:11.1f} {mode - plain:+11.1f} {plain / mode:7.2f}x")


def main() -> None:
    torch.set_num_threads(1)
    sr.set_num_threads(1)
    small, large = torch.ones(8), torch.ones(512, 512)
    scratch, generator = torch.empty(8), torch.Generator()
    print(f"torch {torch.__version__}, {sr.instruction_set()}; microseconds for each call")
    print(f"{'':44} {'PyTorch':>11} {'cuda_rng':>11} {'added':>11} {'speed':>8}")
    compare("build a model of 50 million parameters", language_model)
    compare("randn, 8 values", lambda: torch.randn(8))
    compare("randn, 8 values, generator=", lambda: torch.randn(8, generator=generator))
    compare("randint, 8 values", lambda: torch.randint(10, (8,)))
    compare("uniform_, 8 values", lambda: scratch.uniform_())
    compare("bernoulli, 8 values", lambda: torch.bernoulli(small))
    compare("multinomial, 1 of 8", lambda: torch.multinomial(small, 1))
    compare("dropout, 8 values", lambda: F.dropout(small, 0.1))
    compare("randn, 512 x 512", lambda: torch.randn(512, 512))
    compare("dropout, 512 x 512", lambda: F.dropout(large, 0.1))
    compare("not random: dropout in evaluation", lambda: F.dropout(small, 0.1, training=False))
    compare("not random: x.shape", lambda: small.shape)
    compare("not random: x + x, 8 values", lambda: small + small)
    compare("not random: layer_norm, 8 values", lambda: F.layer_norm(small, (8,)))
    compare("not random: x @ x, 512 x 512", lambda: large @ large)
    compare("training step, width 32, no dropout", training_step(32, 8, 0.0))
    compare("training step, width 512, no dropout", training_step(512, 256, 0.0))
    compare("training step, width 512, dropout", training_step(512, 256, 0.1))


if __name__ == "__main__":
    main()
