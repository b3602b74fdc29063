"""Build a language model from its config and sample from it, with an A100's random numbers."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from stateless_rng.torch import cuda_rng


def main() -> None:
    config = LlamaConfig(
        vocab_size=1000,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        pad_token_id=0,
    )
    with cuda_rng(gpu="A100") as generator:
        torch.manual_seed(42)
        model = AutoModelForCausalLM.from_config(config).eval()
        tokens = model.generate(torch.tensor([[1, 17, 4]]), do_sample=True, max_new_tokens=16)
    print(f"tokens {tokens[0].tolist()}, offset {generator.offset}")


if __name__ == "__main__":
    main()
