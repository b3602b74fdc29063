"""Give a diffusion pipeline on the CPU the noise that its seeds gave on an RTX 4090.

The model is tiny and random, so that nothing is downloaded. A real pipeline takes the same call.
"""

import torch
from diffusers import EulerAncestralDiscreteScheduler, UNet2DModel
from diffusers.utils.torch_utils import randn_tensor

from stateless_rng.torch import cuda_rng

SEEDS = [42, 43]


@torch.no_grad()
def denoise(unet: UNet2DModel, generators: list[torch.Generator]) -> torch.Tensor:
    scheduler = EulerAncestralDiscreteScheduler()
    scheduler.set_timesteps(4)
    latents = randn_tensor((len(generators), 4, 16, 16), generator=generators)
    for seed, noise in zip(SEEDS, latents, strict=True):
        print(f"seed {seed} starts", *(f"{value:.4f}" for value in noise[0, 0, :3]))
    latents *= scheduler.init_noise_sigma
    for step in scheduler.timesteps:
        prediction = unet(scheduler.scale_model_input(latents, step), step).sample
        latents = scheduler.step(prediction, step, latents, generator=generators).prev_sample
    return latents


def main() -> None:
    torch.manual_seed(0)
    unet = UNet2DModel(
        in_channels=4,
        out_channels=4,
        block_out_channels=(8, 8),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        norm_num_groups=4,
    )
    with cuda_rng(gpu="RTX 4090"):
        # These stand for torch.Generator("cuda"). Wrap one that was "cpu" in cpu_generator().
        latents = denoise(unet, [torch.Generator().manual_seed(seed) for seed in SEEDS])
    print("final latents", tuple(latents.shape))


if __name__ == "__main__":
    main()
