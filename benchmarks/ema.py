"""Times the moving average beside NumPy, PyTorch and a plain copy of the same bytes.

python benchmarks/ema.py [WORD ...]   runs the cases whose titles have all these words
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import safetensors.torch
import torch
from timing import Call, best_seconds
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import stateless_rng as sr

DECAY = 0.999


@contextlib.contextmanager
def with_its_threads(label: str) -> Iterator[None]:
    threads = 2 if "2 threads" in label else 1
    sr.set_num_threads(threads)
    torch.set_num_threads(threads)
    yield


def ours(variables: object) -> Call:
    ema = sr.ExponentialMovingAverage(DECAY)
    return lambda: ema.compute_for_variables(variables)


def on_arrays(count: int, size: int, dtype: str = "float32", step: int = 1) -> dict[str, Call]:
    arrays = [sr.normal(size * step, seed, dtype=dtype)[::step] for seed in range(count)]
    tensors = [
        torch.from_numpy(a.view(f"i{a.itemsize}")).view(getattr(torch, dtype)) for a in arrays
    ]
    shadows = [array.astype(np.promote_types(dtype, "float32")) for array in arrays]
    shadow_tensors = [torch.from_numpy(shadow) for shadow in shadows]

    def numpy_expression() -> None:
        for shadow, array in zip(shadows, arrays, strict=True):
            shadow -= (1 - DECAY) * (shadow - array)

    def plain_copy() -> None:
        for shadow, array in zip(shadows, arrays, strict=True):
            shadow[...] = array

    def lerp() -> None:
        wide = [tensor.float() for tensor in tensors] if "16" in dtype else tensors
        torch._foreach_lerp_(shadow_tensors, wide, 1 - DECAY)

    from_arrays = ours({f"w{i}": array for i, array in enumerate(arrays)})
    return {
        "stateless_rng, arrays": from_arrays,
        "stateless_rng, tensors": ours({f"w{i}": tensor for i, tensor in enumerate(tensors)}),
        "NumPy expression": numpy_expression,
        "torch._foreach_lerp_": lerp,
        "plain copy": plain_copy,
        "stateless_rng, 2 threads": from_arrays,
        "torch._foreach_lerp_, 2 threads": lerp,
    }


def on_module(layers: int, width: int) -> dict[str, Call]:
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))
    averaged = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(DECAY))
    parameters = [parameter.detach() for parameter in model.parameters()]
    shadows = [parameter.clone() for parameter in parameters]
    return {
        "stateless_rng, module": ours(model),
        "AveragedModel": lambda: averaged.update_parameters(model),
        "torch._foreach_lerp_, lists at hand": lambda: torch._foreach_lerp_(
            shadows, parameters, 1 - DECAY
        ),
    }


def on_number() -> dict[str, Call]:
    ema = sr.ExponentialMovingAverage(DECAY, zero_debias=True)
    shadow, loss = torch.zeros(()), torch.ones(())
    return {
        "stateless_rng, float": lambda: ema.compute_for_values({"float": 0.5}),
        "stateless_rng, tensor": lambda: ema.compute_for_values({"tensor": loss}),
        "Tensor.lerp_": lambda: shadow.lerp_(loss, 1 - DECAY),
    }


def in_use(count: int, size: int) -> tuple[sr.ExponentialMovingAverage, dict[str, torch.Tensor]]:
    ema = sr.ExponentialMovingAverage(DECAY)
    model = {f"w{i}": torch.from_numpy(sr.normal(size, i)) for i in range(count)}
    ema.compute_for_variables(model)
    return ema, model


def swapping(count: int, size: int) -> dict[str, Call]:
    ema, model = in_use(count, size)
    weights, averages = list(model.values()), [ema.average(name) for name in model]

    def swap() -> None:
        with ema.swapped_in():
            pass

    def by_hand() -> None:
        trained = [weight.clone() for weight in weights]
        torch._foreach_copy_(weights, averages)
        torch._foreach_copy_(weights, trained)

    return {"stateless_rng": swap, "clone and _foreach_copy_": by_hand}


def storing(count: int, size: int, folder: str, loading: bool) -> dict[str, Call]:
    """The peers neither wait for the disk nor check what they read."""
    ema, model = in_use(count, size)
    both = model | {ema.average_name(name): ema.average(name) for name in model}
    our_file, their_file, pickle = (f"{folder}/{n}" for n in ("a.safetensors", "b", "c.pt"))
    saves: dict[str, Call] = {
        "stateless_rng": lambda: ema.save(our_file),
        "safetensors": lambda: safetensors.torch.save_file(both, their_file),
        "torch": lambda: torch.save(both, pickle),
    }
    if not loading:
        return saves
    for save in saves.values():
        save()

    def copy_in(stored: dict[str, torch.Tensor]) -> None:
        torch._foreach_copy_(list(both.values()), [stored[name] for name in both])

    return {
        "stateless_rng": lambda: ema.load(our_file, model),
        "safetensors": lambda: copy_in(safetensors.torch.load_file(their_file)),
        "torch": lambda: copy_in(torch.load(pickle)),
    }


def cases() -> Iterator[tuple[str, Callable[[], dict[str, Call]]]]:
    yield "1 x 16M float32", lambda: on_arrays(1, 16_000_000)
    yield "300 x 4096 float32", lambda: on_arrays(300, 4096)
    yield "300 x 16 float32", lambda: on_arrays(300, 16)
    yield "5000 x 64 float32", lambda: on_arrays(5000, 64)
    yield "1 x 4 float32", lambda: on_arrays(1, 4)
    yield "1 x 16M bfloat16", lambda: on_arrays(1, 16_000_000, "bfloat16")
    yield "1 x 16M float16", lambda: on_arrays(1, 16_000_000, "float16")
    yield "1 x 8M float64", lambda: on_arrays(1, 8_000_000, "float64")
    yield "1 x 8M float32, strided", lambda: on_arrays(1, 8_000_000, step=2)
    yield "module of 150 Linear(64, 64)", lambda: on_module(150, 64)
    yield "module of 24 Linear(1024, 1024)", lambda: on_module(24, 1024)
    yield "one loss", on_number
    with tempfile.TemporaryDirectory() as folder:
        for count, size in [(3000, 64), (300, 65_536), (24, 1_000_000)]:
            yield f"swap {count} x {size}", partial(swapping, count, size)
            yield f"save {count} x {size}", partial(storing, count, size, folder, loading=False)
            yield f"load {count} x {size}", partial(storing, count, size, folder, loading=True)


def main() -> None:
    print(f"{sr.instruction_set()}, NumPy {np.__version__}, PyTorch {torch.__version__}")
    for title, make_updates in cases():
        if all(word in title for word in sys.argv[1:]):
            seconds = best_seconds(make_updates(), 0.2, with_its_threads)
            first = next(iter(seconds.values()))
            print(f"\n{title}")
            for label, taken in seconds.items():
                print(f"  {label:<36}{taken * 1e6:>11.1f} us{taken / first:>8.2f}x")


if __name__ == "__main__":
    main()
