"""Trains a small network with noisy gradients. Its averaged weights beat its last ones."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import stateless_rng as sr

FEATURES, HIDDEN, BATCH, STEPS = 8, 32, 16, 3000
LEARNING_RATE, LABEL_NOISE = 0.05, 0.5

Array = NDArray[np.float32]
Weights = dict[str, Array]


def new_weights(generator: sr.CudaGenerator) -> Weights:
    return {
        "hidden": generator.normal((FEATURES, HIDDEN), std=FEATURES**-0.5),
        "output": generator.normal(HIDDEN, std=HIDDEN**-0.5),
    }


def predict(weights: Weights, inputs: Array) -> Array:
    return np.tanh(inputs @ weights["hidden"]) @ weights["output"]


def descend(weights: Weights, inputs: Array, labels: Array) -> float:
    """One step of gradient descent on the squared error, which is returned."""
    hidden = np.tanh(inputs @ weights["hidden"])
    errors = hidden @ weights["output"] - labels
    slopes = np.outer(errors, weights["output"]) * (1 - hidden**2)
    weights["hidden"] -= LEARNING_RATE / BATCH * inputs.T @ slopes
    weights["output"] -= LEARNING_RATE / BATCH * errors @ hidden
    return float(np.mean(errors**2))


def main() -> None:
    generator = sr.CudaGenerator(0, gpu="A100")
    teacher, weights = new_weights(generator), new_weights(generator)
    test_inputs = generator.normal((4096, FEATURES))

    def test_error(weights: Weights) -> float:
        return float(np.mean((predict(weights, test_inputs) - predict(teacher, test_inputs)) ** 2))

    ema = sr.ExponentialMovingAverage(0.995, zero_debias=True)
    for step in range(STEPS):
        inputs = generator.normal((BATCH, FEATURES))
        labels = predict(teacher, inputs) + generator.normal(BATCH, std=LABEL_NOISE)
        loss = descend(weights, inputs, labels)
        ema.num_updates = step
        ema.compute_for_variables(weights)
        ema.compute_for_values({"loss": loss})

    print(f"smoothed training loss:        {ema.average('loss'):.4f}")
    print(f"test error, last weights:      {test_error(weights):.4f}")
    with ema.swapped_in():
        print(f"test error, averaged weights:  {test_error(weights):.4f}")

    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "model.safetensors")
        ema.save(checkpoint)
        deployed = new_weights(generator)
        ema.restore(checkpoint, deployed)
    print(f"test error, from a checkpoint: {test_error(deployed):.4f}")


if __name__ == "__main__":
    main()
