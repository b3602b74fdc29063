"""A training loop with the weights, noise and dropout masks of a run on an H100."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from stateless_rng.torch import cpu_rng, cuda_rng


def main() -> None:
    torch.manual_seed(42)
    with cpu_rng():  # The GPU run made its data on the CPU,
        inputs = torch.randn(256, 16)
    loader = DataLoader(TensorDataset(inputs, inputs.sum(1)), batch_size=32, shuffle=True)
    # and its model on the GPU, under `with torch.device("cuda")`.
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 1))
    print(f"first weight {next(model.parameters())[0, 0]:.4f}")

    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for epoch in range(3):
        for batch, targets in loader:
            noisy = batch + 0.1 * torch.randn_like(batch)
            loss = nn.functional.mse_loss(model(noisy).squeeze(1), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


if __name__ == "__main__":
    with cuda_rng(gpu="H100"):
        main()
