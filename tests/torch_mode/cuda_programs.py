"""Small PyTorch programs that run unchanged on a GPU and, under cuda_rng, on a CPU.

Each returns tensors that depend on its draws alone, never on how a device rounds a sum.
"""

import hashlib
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

SEED = 42
FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
PAST_THE_GRID = 4 * 132 * 2048 + 800
PROGRAMS = {}

LAYOUTS = {
    "contiguous": lambda make: make(4, 6, 10, 8),
    "channels_last": lambda make: make(4, 6, 10, 8).to(memory_format=torch.channels_last),
    "transposed": lambda make: make(30, 52).t(),
    "transposed_odd": lambda make: make(31, 53).t(),
    "permuted": lambda make: make(6, 1, 10, 14).permute(2, 1, 3, 0),
    "gaps": lambda make: make(30, 52)[::2, 4:44],
    "permuted_gaps": lambda make: make(6, 10, 16)[:, ::2, :12].permute(2, 0, 1),
    "shifted_by_1": lambda make: make(1025)[1:],
    "shifted_by_2": lambda make: make(1026)[2:],
    "shifted_by_4": lambda make: make(1028)[4:],
    "shifted_transposed": lambda make: make(1025)[1:].view(16, 64).t(),
    "scalar": lambda make: make(1)[0],
    "empty": lambda make: make(0, 3),
}


def program(*variants):
    """Register a program, once for each variant where there are some."""

    def register(function):
        for variant in variants:
            name = str(variant).removeprefix("torch.")
            PROGRAMS[f"{function.__name__}[{name}]"] = partial(function, variant)
        if not variants:
            PROGRAMS[function.__name__] = function
        return function

    return register


def ramp(*shape, dtype=torch.float32):
    """Values in (0, 1) that every float dtype holds exactly."""
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * 37 % 127 + 1) / 128).to(dtype).view(shape)


def device_generator(seed):
    return torch.Generator(torch.get_default_device()).manual_seed(seed)


@program(*FLOATS)
def factories(dtype):
    return [
        torch.randn(3, 5, dtype=dtype),
        torch.rand(1000, dtype=dtype),
        torch.normal(0.5, 0.02, (7, 9), dtype=dtype),
        torch.randn(PAST_THE_GRID, dtype=dtype),
        torch.randint(-3, 100, (50,), dtype=dtype),
        torch.randperm(200, dtype=dtype),
        torch.randn((), dtype=dtype),
    ]


@program(torch.complex64, torch.complex128)
def complex_factories(dtype):
    strided = torch.empty(5, 7, dtype=dtype).t()
    return [torch.randn(33, dtype=dtype), torch.rand(33, dtype=dtype), strided.normal_(1, 3)]


@program()
def out_arguments():
    return [
        torch.randn(3, 5, out=torch.empty(0)),
        torch.rand(3, 5, out=torch.empty(5, 3).t()),
        torch.randint(9, (3, 5), out=torch.empty(0, dtype=torch.int32)),
        torch.randperm(30, out=torch.empty(0, dtype=torch.int64)),
        torch.randperm(30, out=torch.empty(60, dtype=torch.int32)[::2]),
        torch.normal(ramp(3, 5), 2.0, out=torch.empty(3, 5)),
        torch.normal(ramp(3, 5), ramp(5), out=torch.empty(5, 3).t()),
        torch.normal(1.5, ramp(3, 5), out=torch.empty(0)),
        torch.bernoulli(ramp(9, 5), out=torch.empty(0, dtype=torch.bool)),
        torch.multinomial(ramp(3, 50), 2, out=torch.empty(0, dtype=torch.int64)),
    ]


@program(*LAYOUTS)
def in_place(layout):
    make = partial(LAYOUTS[layout], ramp)
    return [
        make().normal_(0.1, 1.3),
        make().uniform_(-0.3, 2.0),
        make().exponential_(0.7),
        make().bernoulli_(0.3),
        make().random_(-5, 1000),
        make().bernoulli_(make()),
        make().bernoulli_(make().contiguous()),
        make().contiguous().bernoulli_(make()),
        make().bernoulli_(torch.tensor(0.3)),
    ]


@program(*LAYOUTS)
def like(layout):
    x = LAYOUTS[layout](ramp)
    return [
        torch.randn_like(x),
        torch.rand_like(x, dtype=torch.float16),
        torch.randint_like(x, 3, 70),
        torch.randn_like(x, memory_format=torch.contiguous_format),
        torch.bernoulli(x),
        torch.bernoulli(x, 0.3),
        torch.normal(x, 0.3),
        torch.normal(0.3, x),
        torch.normal(x, x),
    ]


@program(*FLOATS)
def tensor_parameters(dtype):
    mean, std = ramp(40, 1, dtype=dtype) * 8, ramp(1, 30, dtype=dtype)
    return [
        torch.normal(mean, std),
        torch.normal(mean, 0.37),
        torch.normal(0.37, std),
        torch.bernoulli(ramp(501, dtype=dtype)),
        torch.empty(30, 40, dtype=dtype).t().bernoulli_(std),
        torch.empty(30, 40, dtype=dtype).t().bernoulli_(mean / 8),
        torch.empty(900, dtype=dtype).bernoulli_(torch.rand(900, dtype=torch.float64)),
    ]


@program(*FLOATS, *INTEGERS)
def random_ranges(dtype):
    make = partial(torch.empty, 300, dtype=dtype)
    return [make().random_(), make().random_(2), make().random_(1, None), make().bernoulli_(0.6)]


@program()
def random_wide_ranges():
    def make(dtype):
        return torch.empty(PAST_THE_GRID, dtype=dtype)

    return [
        make(torch.int64).random_(-(2**63), None),
        make(torch.float32).random_(-(2**63), None),
        make(torch.int32).random_(),
        make(torch.float16).random_(0, 65504),
        make(torch.bfloat16).random_(-1003, 100000),
        make(torch.float32).random_(2**24 + 1, 2**40),
        make(torch.float64).random_(-(2**60) - 3, 2**60),
    ]


@program(*FLOATS)
def multinomial(dtype):
    weights = ramp(6, 300, dtype=dtype)
    return [
        torch.multinomial(weights, 1),
        torch.multinomial(weights[0], 1, replacement=True),
        torch.multinomial(weights[:, ::2], 1),
        torch.multinomial(weights.t(), 1),
    ]


@program()
def multinomial_of_several():
    quarters = torch.tensor([[0.25, 0, 0.5, 0.25], [0, 0.75, 0.25, 0]])
    return [
        torch.multinomial(ramp(6, 300), 20),
        torch.multinomial(ramp(300, 6).t(), 20),
        torch.multinomial(quarters, 200, replacement=True),
        torch.multinomial(quarters.t().contiguous().t(), 200, replacement=True),
        torch.multinomial(quarters, 3)[:, :2],  # The order of impossible categories is open.
    ]


@program()
def distributions():
    return [
        torch.distributions.Normal(ramp(20), 0.5).sample((3,)),
        torch.distributions.Normal(ramp(20), 0.5).rsample((3,)),
        torch.distributions.Bernoulli(ramp(20)).sample((3,)),
        torch.distributions.Categorical(ramp(4, 20)).sample(),
        torch.distributions.Exponential(torch.full((9,), 2.0)).sample(),
        F.gumbel_softmax(ramp(8, 20)).argmax(1),
    ]


@program()
def initializers():
    init = nn.init
    fills = [init.uniform_, init.normal_, init.xavier_uniform_, init.xavier_normal_]
    fills += [init.kaiming_uniform_, init.kaiming_normal_, partial(init.sparse_, sparsity=0)]
    init.orthogonal_(torch.empty(20, 30))  # Its QR rounds by device, so only its offset counts.
    return [fill(torch.empty(20, 30)) for fill in fills]


@program()
def modules():
    layers = nn.ModuleList(
        [
            nn.Linear(700, 500),
            nn.Conv2d(3, 8, 3),
            nn.Embedding(100, 16, padding_idx=0),
            nn.LSTM(8, 16, num_layers=2),
            nn.TransformerEncoderLayer(16, 2, 32),
            nn.Linear(9, 9, dtype=torch.bfloat16),
        ]
    )
    layers[1].to(memory_format=torch.channels_last).reset_parameters()
    return list(layers.parameters())


def dropout_and_gradient(x, p):
    x.requires_grad_()
    y = F.dropout(x, p)
    return [y, *torch.autograd.grad(y, x, ramp(*x.shape, dtype=x.dtype) - 0.5)]


@program(*LAYOUTS)
def dropout(layout):
    inputs = [LAYOUTS[layout](partial(ramp, dtype=dtype)) for dtype in FLOATS]
    return [result for x in inputs for result in dropout_and_gradient(x, 0.37)]


@program(*FLOATS)
def dropout_past_the_grid(dtype):
    x = ramp(2 * PAST_THE_GRID + 8, dtype=dtype) - 0.5
    views = [x[:-8], x[:-4], x[:-2], x[:-1], x[1:-7], x[2:-6], x[4:-4], x[::2]]
    return [F.dropout(view, 0.1) for view in views]


@program("contiguous", "channels_last")
def dropout_variants(layout):
    make = partial(LAYOUTS[layout], ramp)
    return [
        F.dropout(make(), 0.2, inplace=True),
        F.dropout1d(make()[0], 0.5),
        F.dropout2d(make(), 0.5),
        F.dropout3d(make(), 0.5, inplace=True),
        F.alpha_dropout(make(), 0.2, training=True),
        F.feature_alpha_dropout(make(), 0.2, training=True),
        torch.dropout(make(), 0.2, True),
        *torch.native_dropout(make(), 0.2, None),
        *torch.native_dropout(make(), 0.0, True),
        *torch.native_dropout(make(), 1.0, True),
        *torch.native_dropout(make(), 0.2, False),
        F.dropout(make(), 0.0),
        F.dropout(make(), 1.0),
        F.dropout(make(), 0.2, training=False),
        F.dropout(make()[:1].expand(3, -1, -1, -1), 0.2),
    ]


@program()
def attention():
    layer, x = nn.MultiheadAttention(16, 2, dropout=0.3), ramp(10, 3, 16)
    _, weights = layer(x, x, x, average_attn_weights=False)
    layer.eval()(x, x, x, need_weights=False)
    F.scaled_dot_product_attention(*[ramp(2, 2, 16, 8, dtype=torch.bfloat16)] * 3)
    nn.LSTM(16, 4, num_layers=2, dropout=0.5).eval()(x)
    nn.GRU(16, 4, num_layers=2)(x)
    return [weights == 0, torch.rand(5)]


@program()
def generators():
    first, second = device_generator(1), device_generator(2**64 - 5)
    results = [torch.randn(9, generator=g) for g in (first, second, None, first, second)]
    saved = first.get_state()
    results.append(torch.randperm(50, generator=first))
    first.set_state(saved)
    results.append(torch.multinomial(ramp(8, 40), 1, generator=first))
    results.append(torch.rand(9, generator=first.manual_seed(1)))
    results.append(nn.init.kaiming_normal_(torch.empty(4, 4), generator=second))
    return results


@program()
def seeding():
    results = [torch.randn(9)]
    torch.manual_seed(SEED)
    results.append(torch.randn(9))
    with torch.random.fork_rng():
        results.append(torch.rand(9))
        torch.manual_seed(-7)
        results.append(torch.rand(9))
    results.append(torch.rand(9))
    torch.cuda.manual_seed(8)
    results.append(torch.rand(9))
    torch.cuda.manual_seed_all(9)
    results.append(torch.rand(9))
    return results


@program("reentrant", "not_reentrant")
def checkpointing(kind):
    def block(x):
        return F.dropout(F.dropout(x, 0.5) * torch.rand_like(x), 0.75)

    x = ramp(40, 50).requires_grad_()
    y = x
    for _ in range(2):
        y = F.dropout(checkpoint(block, y, use_reentrant=kind == "reentrant"), 0.5)
    y.sum().backward()
    return [y, x.grad, torch.rand(5)]


class NoisyRows(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, row):
        return F.dropout(row + torch.rand(16), 0.5)


@program(0, 2)
def training_loop(workers):
    """The loader draws on the CPU, the model on the device."""
    device = torch.get_default_device()
    model = nn.Sequential(nn.Linear(16, 32), nn.Dropout(0.2), nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    results = [parameter.clone() for parameter in model.parameters()]
    model[1].register_forward_hook(lambda module, args, output: results.append(output == 0))
    with torch.device("cpu"):
        loader = DataLoader(NoisyRows(), batch_size=4, shuffle=True, num_workers=workers)
        for _ in range(2):
            for batch in loader:
                results.append(batch)
                optimizer.zero_grad()
                model(batch.to(device)).square().mean().backward()
                optimizer.step()
    return results


def redraw_parameters(model):
    """Weights and an offset that do not depend on a library version's order of initializing."""
    torch.manual_seed(SEED)
    for _, parameter in sorted(model.named_parameters()):
        nn.init.normal_(parameter, std=0.2)
    return model


def tiny_gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 500, "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 2}
    tokens = {"bos_token_id": 0, "eos_token_id": None, "pad_token_id": 0}
    return GPT2LMHeadModel(GPT2Config(**sizes, **tokens, attn_implementation="eager"))


@program()
def transformers_generate():
    model = redraw_parameters(tiny_gpt2()).eval()
    return [model.generate(torch.randint(1, 500, (3, 4)), do_sample=True, max_new_tokens=20)]


@program()
def transformers_training_step():
    model = redraw_parameters(tiny_gpt2()).train()
    model.gradient_checkpointing_enable()
    masks = []
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.register_forward_hook(lambda module, args, output: masks.append(output == 0))
    tokens = torch.randint(1, 500, (3, 16))
    loss = model(tokens, labels=tokens, use_cache=False).loss
    forward_masks = list(masks)
    loss.backward()
    return forward_masks


def tiny_stable_diffusion():
    import diffusers

    blocks = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=8,
        attention_head_dim=2,
        **blocks,
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        **blocks,
    )
    with torch.device("cpu"):
        scheduler = diffusers.EulerAncestralDiscreteScheduler(steps_offset=1)
    absent = dict.fromkeys(["text_encoder", "tokenizer", "safety_checker", "feature_extractor"])
    pipeline = diffusers.StableDiffusionPipeline(
        vae=redraw_parameters(vae),
        unet=redraw_parameters(unet),
        scheduler=scheduler,
        requires_safety_checker=False,
        **absent,
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


@program()
def diffusers_pipeline():
    """Returns the noise: the first latents of each image, then each ancestral step's."""
    noise = []

    class KeepNoise(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if func is torch.randn:
                noise.append(result)
            return result

    pipeline, prompts = tiny_stable_diffusion(), ramp(2, 3, 8)
    per_image = [device_generator(seed) for seed in (7, 8)]
    with torch.device("cpu"), KeepNoise():
        options = {"num_inference_steps": 3, "guidance_scale": 1, "output_type": "pt"}
        pipeline(prompt_embeds=prompts, generator=per_image, **options)
    return noise


def digests(tensors):
    """The start of each tensor's SHA-256, over its dtype, its shape and its values in C order."""
    result = []
    for tensor in tensors:
        values = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
        digest = hashlib.sha256(f"{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(values.view(-1).view(torch.uint8).numpy())
        result.append(digest.hexdigest()[:12])
    return result


def record(name):
    torch.manual_seed(SEED)
    tensors = PROGRAMS[name]()
    offset = torch.cuda.default_generators[0].get_offset()
    return {"program": name, "offset": offset, "digests": digests(tensors)}
