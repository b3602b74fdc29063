import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import stateless_rng as sr
from stateless_rng.torch import cpu_rng, cuda_rng

GRAD_MODES = [torch.enable_grad, torch.no_grad, torch.inference_mode]


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("size", [1024, 1028, 1026, 1025])
def test_dropout_is_the_fused_kernel_with_its_gradient(name, size, stream, gpu):
    x = torch.linspace(-3, 3, size, dtype=getattr(torch, name), requires_grad=True)
    wide = torch.float64 if name == "float64" else torch.float32
    mask = gpu.dropout_mask(size, p=0.37, dtype=name)
    y = nn.Dropout(0.37)(x)
    scale = 1 / torch.tensor(1 - 0.37, dtype=wide).item()
    assert y.equal((x.to(wide) * mask * scale).to(x.dtype))
    y.backward(x.detach())
    assert x.grad.equal((x.to(wide) * mask * (1 / (1 - 0.37))).to(x.dtype))
    assert stream.offset == gpu.offset


@pytest.mark.parametrize("grad_mode", GRAD_MODES)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.dropout(x, 0.5),
        lambda x: torch.dropout(input=x, p=0.5, train=True),
        lambda x: torch.ops.aten.dropout(x, 0.5, True),
        lambda x: torch.ops.aten.dropout.default(x, 0.5, True),
        lambda x: torch.native_dropout(x, 0.5, None)[0],
    ],
)
def test_every_way_to_call_dropout(call, grad_mode, stream, gpu):
    with grad_mode():
        assert call(torch.ones(8, 32)).equal(gpu.dropout_mask((8, 32), p=0.5) * 2.0)


@pytest.mark.parametrize("grad_mode", GRAD_MODES)
def test_other_dropouts_are_bernoulli_on_a_gpu_too(grad_mode, stream, gpu):
    with grad_mode():
        x = torch.ones(4, 16, 2, 2)
        assert F.dropout(x.clone(), 0.5, inplace=True).equal(gpu.bernoulli(x.shape, p=0.5) * 2.0)
        assert nn.Dropout2d(0.5)(x).equal(x * gpu.bernoulli((4, 16, 1, 1), p=0.5) * 2)
        assert (nn.AlphaDropout(0.2)(x) > 0).equal(gpu.bernoulli(x.shape, p=0.8))


def test_dropout_that_draws_nothing(stream):
    x = torch.ones(9)
    assert F.dropout(x, 0.0).equal(x)
    assert F.dropout(x, 0.5, training=False).equal(x)
    assert not F.dropout(x, 1.0).any()
    assert stream.offset == 0


@pytest.mark.parametrize(("shift", "width"), [(0, 8), (4, 4), (2, 2), (1, 1)])
def test_alignment_of_a_view_sets_how_many_elements_a_thread_takes(shift, width, stream):
    x = torch.ones(256 + shift, dtype=torch.float16)[shift:]
    words = [sr.Philox4x32(42, subsequence=i).random_raw(width) for i in range(256 // width)]
    assert (F.dropout(x, 0.5) != 0).tolist() == (np.concatenate(words) < 2**31).tolist()


def test_only_the_vectorized_kernel_follows_memory_order(stream, gpu):
    assert (F.dropout(torch.ones(6, 10).t()) != 0).equal(gpu.dropout_mask((6, 10), p=0.5).t())
    assert (F.dropout(torch.ones(7, 9).t()) != 0).equal(gpu.dropout_mask((9, 7), p=0.5))
    assert (F.dropout(torch.ones(6, 20)[:, :10].t()) != 0).equal(gpu.uniform((10, 6)) < 0.5)


def test_second_derivatives_and_function_transforms(stream, gpu):
    x = torch.ones(64, requires_grad=True)
    (first,) = torch.autograd.grad(F.dropout(x).square().sum(), x, create_graph=True)
    assert torch.autograd.grad(first.sum(), x)[0].equal(gpu.dropout_mask(64, p=0.5) * 8.0)
    gradient = torch.func.grad(lambda x: F.dropout(x).sum())(torch.ones(64))
    assert gradient.equal(gpu.dropout_mask(64, p=0.5) * 2.0)
    noise = torch.vmap(lambda x: x + torch.randn(4), randomness="different")(torch.zeros(3, 4))
    assert noise.equal(gpu.normal((3, 4)))


@pytest.mark.parametrize("grad_mode", GRAD_MODES)
def test_fused_attention_runs_only_without_dropout(grad_mode, stream):
    x = torch.linspace(0, 1, 96).view(1, 2, 6, 8)
    with grad_mode():
        assert F.scaled_dot_product_attention(x, x, x, dropout_p=0.0).shape == x.shape
        with pytest.raises(RuntimeError, match=r"scaled_dot_product_attention with dropout_p=0\.1"):
            F.scaled_dot_product_attention(x, x, x, None, 0.1)
        with cpu_rng():
            F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)
    assert stream.offset == 0


def test_multihead_attention(stream, gpu):
    with cpu_rng():
        layer, x = nn.MultiheadAttention(16, 2, dropout=0.3), torch.rand(10, 3, 16)
    _, weights = layer(x, x, x, average_attn_weights=False)
    assert (weights != 0).equal(gpu.dropout_mask((3, 2, 10, 10), p=0.3))
    with pytest.raises(RuntimeError, match="scaled_dot_product_attention"):
        layer(x, x, x, need_weights=False)
    layer.eval()(x, x, x, need_weights=False)
    assert stream.offset == gpu.offset


@pytest.mark.parametrize("grad_mode", GRAD_MODES)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("kind", "name"), [(nn.LSTM, "lstm"), (nn.GRU, "gru"), (nn.RNN, "rnn")])
def test_rnns_run_only_without_dropout(kind, name, packed, grad_mode, stream):
    x = torch.ones(5, 2, 4)
    x = nn.utils.rnn.pack_padded_sequence(x, [5, 3]) if packed else x
    plain, dropping = kind(4, 4, num_layers=2), kind(4, 4, num_layers=2, dropout=0.5)
    offset = stream.offset
    with grad_mode():
        with pytest.raises(RuntimeError, match=rf"{name}\w* with dropout=0\.5"):
            dropping(x)
        dropping.eval()(x), plain(x)
    assert stream.offset == offset


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_dropout_hidden_in_torchscript_raises(stream):
    with pytest.raises(RuntimeError):
        torch.jit.script(nn.Dropout())(torch.ones(8))
    assert stream.offset == 0


def test_compiled_code_draws_as_eager_code(stream, gpu):
    step = torch.compile(lambda x: F.dropout(x + torch.randn(64), 0.5), backend="aot_eager")
    assert step(torch.zeros(64)).equal(gpu.normal(64) * gpu.dropout_mask(64, p=0.5) * 2)


def noisy(x):
    return F.dropout(x, 0.5) * torch.rand_like(x)


@pytest.mark.parametrize(
    ("reentrant", "backward"),
    [
        (True, lambda y, x: y.backward() or x.grad),
        (False, lambda y, x: y.backward() or x.grad),
        (True, lambda y, x: torch.autograd.backward([y]) or x.grad),
        (False, lambda y, x: torch.autograd.grad(y, x)[0]),
    ],
)
def test_checkpointing_recomputes_the_same_draws(reentrant, backward, stream, gpu):
    def nested(x):
        return noisy(checkpoint(noisy, x, use_reentrant=reentrant))

    x = torch.ones(256, requires_grad=True)
    y = noisy(checkpoint(nested, x, use_reentrant=reentrant))
    a, b, c = (gpu.dropout_mask(256, p=0.5) * 2 * gpu.uniform(256) for _ in range(3))
    assert y.equal(a * b * c)
    assert backward(y.sum(), x).equal(c * b * a)
    assert stream.offset == gpu.offset


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointed_backward_after_the_block_raises(reentrant):
    with cuda_rng(gpu="H100"):
        y = checkpoint(noisy, torch.ones(8, requires_grad=True), use_reentrant=reentrant)
    with pytest.raises(TypeError, match="NeedsBackwardInsideCudaRng"):
        y.sum().backward()


def test_symbolic_tracing_sees_the_call_that_was_made(stream):
    graph = torch.fx.symbolic_trace(lambda x: F.dropout(torch.dropout(x, 0.5, True))).graph
    assert [node.target for node in graph.nodes][1:3] == [torch.dropout, F.dropout]
