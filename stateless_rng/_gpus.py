"""The GPU models known by name. A draw depends on a GPU only through how many threads it holds."""

import functools
import re
from types import MappingProxyType

from stateless_rng._arguments import is_sequence, length_of, whole_number
from stateless_rng._types import Gpu

DEFAULT_GPU = "H20"  # the layout of CANN's operators
MAX_GPU_THREADS = 2**31

#: Name: (SMs, threads per SM).
GPUS = MappingProxyType(
    {
        "A10G": (80, 1536),
        "A100": (108, 2048),
        "A800": (108, 2048),
        "B200": (148, 2048),
        "GB200": (152, 2048),
        "GB300": (152, 2048),
        "H20": (78, 2048),
        "H100": (132, 2048),
        "H100 PCIe": (114, 2048),
        "H200": (132, 2048),
        "H800": (132, 2048),
        "L4": (58, 1536),
        "L40": (142, 1536),
        "L40S": (142, 1536),
        "RTX 3060": (28, 1536),
        "RTX 3090": (82, 1536),
        "RTX 4090": (128, 1536),
        "RTX 5090": (170, 1536),
        "RTX A6000": (84, 1536),
        "T4": (40, 1024),
        "V100": (80, 2048),
    }
)

_MEMORY = r"[1-9]\d\d?GB"
_SOCKET = rf"{_MEMORY}|SXM\d?|HBM3E?"


def _spellings(model: str) -> str:
    """Only words that leave the SM count alone may follow a model's name."""
    if model.startswith("RTX "):
        return f"(RTX)?{model.removeprefix('RTX ')}"
    if model == "H100 PCIe":
        return f"H100({_MEMORY})?PCIE({_MEMORY})?"
    if model in ("A100", "A800", "V100"):
        return f"{model}({_SOCKET}|PCIE)*"
    return f"{model}({_SOCKET})*"


@functools.lru_cache(maxsize=256)
def _threads_of_model(name: str) -> int:
    squashed = re.sub(r"[\s_-]", "", name).upper()
    for model, (sms, threads_per_sm) in GPUS.items():
        if re.fullmatch(f"(NVIDIA)?(GEFORCE|TESLA)?{_spellings(model)}", squashed):
            return sms * threads_per_sm
    raise ValueError(
        f"gpu {name!r} is not one of {', '.join(GPUS)}. Pass its SM count and threads per SM as "
        "gpu=(sms, threads_per_sm): multi_processor_count and max_threads_per_multi_processor "
        "in torch.cuda.get_device_properties(0)"
    )


def gpu_threads(gpu: Gpu) -> int:
    """How many threads the GPU holds at once."""
    if isinstance(gpu, str):
        return _threads_of_model(gpu)
    if not is_sequence(gpu) or length_of(gpu) != 2:
        raise TypeError(f"gpu must be a name or (sms, threads_per_sm), not {gpu!r}")
    sms, threads_per_sm = (whole_number("gpu", count) for count in gpu)
    if sms < 1 or threads_per_sm < 1 or threads_per_sm % 256:
        raise ValueError(
            f"gpu={gpu!r} needs at least one SM, and a positive multiple of 256 threads per SM"
        )
    if sms * threads_per_sm > MAX_GPU_THREADS:
        raise ValueError(f"gpu={gpu!r} has more than 2**31 threads")
    return sms * threads_per_sm
