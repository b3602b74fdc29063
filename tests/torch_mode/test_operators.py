import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import stateless_rng as sr
from stateless_rng.torch import cuda_rng

pytestmark = pytest.mark.usefixtures("stream")
FLOATS = ["float32", "float16", "bfloat16", "float64"]


def test_linear_layer_has_the_weights_that_a_gpu_printed():
    layer = nn.Linear(1, 1)  # As a reader of mrdbourke/pytorch-deep-learning reported.
    assert f"{layer.weight.item():.4f} {layer.bias.item():.4f}" == "0.2259 0.9754"


@pytest.mark.parametrize(
    ("name", "last"), [("A100", "0.1549 -0.6797 -0.1656"), ("H100", "-0.6970 -0.7780 0.3267")]
)
def test_large_tensor_ends_as_that_gpu_printed(name, last):
    with cuda_rng(gpu=name):
        torch.manual_seed(1)  # Credited in tests/data/published.jsonl.
        assert " ".join(f"{x:.4f}" for x in torch.randn(9483264)[-3:]) == last


@pytest.mark.parametrize("name", FLOATS)
def test_factories_and_like_forms(name, stream, gpu):
    dtype = getattr(torch, name)
    like = torch.empty(3, 5, dtype=dtype)
    assert torch.randn(3, 5, dtype=dtype).equal(gpu.normal((3, 5), dtype=name))
    assert torch.rand(300_000, dtype=dtype).equal(gpu.uniform(300_000, dtype=name))
    assert torch.randn_like(like).equal(gpu.normal((3, 5), dtype=name))
    assert torch.rand_like(like).equal(gpu.uniform((3, 5), dtype=name))
    assert torch.randint_like(like, 2, 9).equal(gpu.randint((3, 5), low=2, high=9).to(dtype))
    assert torch.normal(1, 3, (4,), dtype=dtype).equal(gpu.normal(4, mean=1, std=3, dtype=name))
    assert like.exponential_(3).equal(gpu.exponential((3, 5), rate=3, dtype=name))
    assert like.bernoulli_(0.4).equal(gpu.bernoulli((3, 5), p=0.4, dtype=name))
    assert torch.randperm(100, dtype=dtype).equal(gpu.randperm(100).to(dtype))
    assert stream.offset == gpu.offset


@pytest.mark.filterwarnings("ignore:.*out of bounds")
def test_integers(stream, gpu):
    assert torch.randint(-4, 2**40, (9,)).equal(gpu.randint(9, low=-4, high=2**40))
    assert torch.randint(7, (9,), dtype=torch.uint8).equal(gpu.randint(9, high=7, dtype="uint8"))
    assert torch.empty(9, dtype=torch.int16).random_().equal(gpu.randint(9, high=2**15).short())
    assert torch.empty(9).random_().equal(gpu.randint(9, high=2**24 + 1).float())
    assert torch.empty(9, dtype=torch.int64).random_().equal(gpu.randint(9, high=2**63))
    assert torch.empty(9).half().random_(0, 65504).equal(gpu.randint(9, high=65472).half())
    assert stream.offset == gpu.offset


def test_integer_ranges_that_are_whole_words():
    words = [sr.Philox4x32(42, subsequence=i).random_raw(8).tolist() for i in range(200)]
    assert torch.empty(200, dtype=torch.int32).random_().tolist() == [w[0] % 2**31 for w in words]
    full = torch.empty(200, dtype=torch.int64).random_(-(2**63), None)
    assert [x % 2**64 for x in full.tolist()] == [w[4] << 32 | w[5] for w in words]


def test_complex_values_are_pairs_of_real_draws(gpu):
    expected = gpu.normal((5, 2), std=1 / math.sqrt(2))
    assert torch.view_as_real(torch.randn(5, dtype=torch.complex64)).equal(expected)
    assert torch.view_as_real(torch.rand(5, dtype=torch.complex64)).equal(gpu.uniform((5, 2)))


def test_normal_with_tensor_parameters(gpu):
    mean, std = torch.arange(4.0)[:, None] / 3, torch.arange(5.0) / 7
    assert torch.normal(mean, std).equal(gpu.normal((4, 5)) * std + mean)
    assert torch.normal(mean, 0.3).equal(gpu.normal((4, 1), std=0.3) + mean)
    assert torch.normal(0.3, std, out=torch.empty(0)).equal(gpu.normal(5) * std + 0.3)
    assert torch.normal(mean, 1.0, out=torch.empty(4, 5)).equal(gpu.normal((4, 5)) + mean)


def test_bernoulli_with_a_probability_for_each_element(stream, gpu):
    p = torch.linspace(0, 1, 600).view(20, 30)
    assert torch.bernoulli(p).equal(gpu.bernoulli((20, 30), p=p).float())
    assert torch.empty(20, 30).t().bernoulli_(p.t()).t().equal(gpu.bernoulli((20, 30), p=p).float())
    # Tensors that disagree about memory order are walked in logical order.
    expected = gpu.bernoulli((20, 30), p=p).float()
    assert torch.empty(30, 20).t().bernoulli_(p).equal(expected)
    assert stream.offset == 36
    # So is an output whose axes interleave, even where the two agree.
    woven, p = torch.empty(64).as_strided((30, 2), (2, 3)), torch.full((2, 30), 0.5).t()
    assert woven.bernoulli_(p).equal(gpu.bernoulli((30, 2), p=p).float())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(0, 3, 1, 2),
        lambda x: x.permute(3, 2, 1, 0),
        lambda x: x[:, ::2, 1:, :3].transpose(0, 2),
        lambda x: x[1, :, 2, 3],
    ],
)
def test_views_are_filled_in_memory_order(view, gpu):
    base = torch.zeros(3, 4, 5, 6)
    addresses = view(torch.arange(360).view(base.shape)).flatten().sort().values
    view(base).normal_()
    expected = torch.zeros(360).index_put_((addresses,), gpu.normal(len(addresses)))
    assert base.flatten().equal(expected)


def test_multinomial(stream, gpu):
    weights = torch.linspace(0, 1, 600).view(6, 100)
    assert torch.multinomial(weights, 1).equal(gpu.multinomial(weights, 1))
    assert weights[2].multinomial(7).equal(gpu.multinomial(weights[2], 7))
    assert weights.multinomial(9, True).equal(gpu.multinomial(weights, 9, replacement=True))
    by_columns = (weights / gpu.exponential((6, 100))).t()
    assert weights.t().multinomial(2).equal(by_columns.topk(2).indices)
    assert stream.offset == gpu.offset


def test_multinomial_may_ask_for_impossible_categories_as_in_pytorch(gpu):
    weights = torch.tensor([0.0, 10, 3, 0])
    samples = torch.multinomial(weights, 4)
    assert samples[:2].equal((weights / gpu.exponential(4)).topk(2).indices)
    assert set(samples[2:].tolist()) == {0, 3}


def test_initializers(gpu):
    bound = math.sqrt(3) * math.sqrt(2 / 50)
    assert nn.init.xavier_uniform_(torch.empty(20, 30)).equal(
        gpu.uniform((20, 30), low=-bound, high=bound)
    )
    assert nn.Embedding(7, 3).weight.equal(gpu.normal((7, 3)))
    assert nn.init.kaiming_normal_(torch.empty(4, 8)).equal(gpu.normal((4, 8), std=0.5))


def test_empty_tensors_draw_nothing(stream):
    torch.randn(0, 3), torch.randperm(0), torch.bernoulli(torch.empty(0))
    torch.multinomial(torch.empty(0, 4), 2), F.dropout(torch.empty(0), 0.5)
    assert stream.offset == 0


def test_meta_and_fake_tensors_draw_nothing(stream):
    with torch.device("meta"):
        assert nn.Dropout()(nn.Linear(3, 3)(torch.randn(3))).is_meta
    with torch._subclasses.FakeTensorMode():
        assert nn.Dropout()(nn.Linear(3, 3)(torch.randn(3))).shape == (3,)
    assert stream.offset == 0


def test_a_traced_graph_draws_each_time_it_runs(stream, gpu):
    graph = make_fx(lambda x: F.dropout(x + torch.randn(64)))(torch.zeros(64))
    assert stream.offset == 0
    for _ in range(2):
        assert graph(torch.zeros(64)).equal(gpu.normal(64) * gpu.dropout_mask(64, p=0.5) * 2)


def test_tensor_subclasses_draw_through_what_they_wrap(gpu):
    rows = torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=torch.jagged)
    assert torch.randn_like(rows).values().equal(gpu.normal((5, 4)))
    assert F.dropout(rows, 0.5).values().equal(gpu.dropout_mask((5, 4), p=0.5) * 2.0)


def test_a_subclass_may_draw_in_a_call_that_is_not_random(gpu):
    class Noisy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return torch.rand(5)

    noisy = torch.ones(5).as_subclass(Noisy)
    for result in (noisy + 1, F.relu(noisy), torch.zeros_like(noisy)):
        assert result.equal(gpu.uniform(5))


def test_a_factory_fills_what_a_functional_tensor_wraps(gpu):
    values = torch.randn_like(torch._to_functional_tensor(torch.empty(5)))
    assert torch._from_functional_tensor(values).equal(gpu.normal(5))


def test_observers_see_a_factory_as_it_was_called(gpu):
    class Calls(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs or {})

    seen = []
    with Calls(), cuda_rng(gpu="H100"):
        values = torch.randn(5)
    assert seen[0] is torch.randn
    assert values.equal(gpu.normal(5))
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(lambda x: x + torch.randn(4))(torch.zeros(3, 4))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_traces_a_factory_and_not_its_values(stream, gpu):
    traced = torch.jit.trace(lambda x: x + torch.randn(5), torch.zeros(5), check_trace=False)
    stream.offset = 0
    assert traced(torch.zeros(5)).equal(gpu.normal(5))
    assert traced(torch.zeros(5)).equal(gpu.normal(5))


def test_a_range_that_a_float_cannot_hold_warns_each_time():
    for _ in range(2):
        with pytest.warns(UserWarning, match="out of bounds"):
            torch.randint(5000, (3,), dtype=torch.float16)


def test_autograd_notices_a_draw_in_place():
    x, scale = torch.ones(3, requires_grad=True), torch.ones(3)
    y = (x * scale).sum()
    scale.normal_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torch.empty(3).normal_(0, -1), "std"),
        (lambda: torch.normal(0.0, -torch.ones(3)), "std"),
        (lambda: torch.empty(3).uniform_(2, 1), "from=2"),
        (lambda: torch.empty(3).exponential_(0), "lambda"),
        (lambda: torch.empty(3).bernoulli_(1.5), "p=1.5"),
        (lambda: torch.bernoulli(torch.tensor([0.5, 1.5])), "1.5"),
        (lambda: torch.randint(0, 300, (3,), dtype=torch.uint8), "out of bounds"),
        (lambda: torch.randn(3, dtype=torch.int32), "Int"),
        (lambda: torch.randperm(-1), "-1"),
        (lambda: torch.randperm(5000, dtype=torch.float16), "2049"),
        (lambda: torch.randperm(257, dtype=torch.uint8), "overflow"),
        (lambda: torch.randperm(2, dtype=torch.bool), "Bool"),
        (lambda: torch.randperm(3, out=torch.empty(1).expand(3)), "single memory location"),
        (lambda: torch.multinomial(torch.empty(0, 3), 4), "without replacement"),
        (lambda: torch.multinomial(torch.ones(3).to(torch.float8_e5m2), 1), "(?i)float8"),
        (lambda: torch.empty(1).expand(3).normal_(), "single memory location"),
        (lambda: torch.multinomial(torch.tensor([[1.0, 1], [1, -1]]), 1), "row 1"),
        (lambda: torch.multinomial(torch.tensor([[1.0, 1], [1, -1]]).t(), 1), "row 1"),
        (lambda: torch.multinomial(torch.ones(3), 4), "4"),
        (lambda: torch.multinomial(torch.ones(3, dtype=torch.int64), 1), "int64"),
        (lambda: F.dropout(torch.ones(3, dtype=torch.int64)), "int64"),
    ],
)
def test_bad_arguments_raise_as_in_pytorch_and_leave_the_offset(call, message, stream):
    with pytest.raises(RuntimeError, match=message):
        call()
    assert stream.offset == 0


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: torch.poisson(x), "poisson"),
        (lambda x: torch.binomial(x, x), "binomial"),
        (lambda x: x.cauchy_(), "cauchy_"),
        (lambda x: x.log_normal_(), "log_normal_"),
        (lambda x: x.geometric_(0.5), "geometric_"),
        (lambda x: F.rrelu(x, training=True), "rrelu"),
        (lambda x: torch.distributions.Gamma(x, x).sample(), "_standard_gamma"),
        (lambda x: torch.distributions.Dirichlet(x).sample(), "_sample_dirichlet"),
    ],
)
@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.inference_mode])
def test_operators_that_cannot_be_reproduced_name_themselves(call, name, grad_mode):
    before = torch.get_rng_state()
    with grad_mode(), pytest.raises(RuntimeError, match=f"cannot reproduce .*{name}"):
        call(torch.ones(4))
    assert torch.get_rng_state().equal(before)


def test_unknown_operator_is_caught_by_its_tag():
    with torch.library._scoped_library("noisy", "DEF") as library:
        tags = [torch.Tag.nondeterministic_seeded]
        library.define("jitter(Tensor x, float dropout_p) -> Tensor", tags=tags)
        library.impl("jitter", lambda x, dropout_p: x + 1, "CompositeExplicitAutograd")
        assert torch.ops.noisy.jitter(torch.zeros(1), 0.0).item() == 1
        with pytest.raises(RuntimeError, match="noisy::jitter"):
            torch.ops.noisy.jitter(torch.zeros(1), 0.5)


def test_tagged_operator_that_draws_nothing_runs():
    assert F.rrelu(torch.tensor([-8.0]), 0.25, 0.5).item() == -3


def test_draws_inside_pytorchs_python_functions_are_seen(gpu):
    logits = torch.zeros(4, 9)
    assert F.gumbel_softmax(logits).argmax(1).equal(gpu.exponential((4, 9)).argmin(1))
    image = torch.arange(81.0).view(1, 1, 9, 9)
    expected = F.fractional_max_pool2d(image, 2, 5, _random_samples=gpu.uniform((1, 1, 2)))
    assert F.fractional_max_pool2d(image, 2, 5).equal(expected)


def test_tensors_stay_resizable():
    p = torch.rand(6)
    for tensor in (p, torch.bernoulli(p), p.multinomial(2), torch.randperm(3), F.dropout(p)):
        assert tensor.untyped_storage().resizable()


@pytest.mark.skipif(torch.__version__ < "2.8", reason="no mode can pass torch.cond on")
def test_branches_of_cond_are_covered(gpu):
    with torch.compiler.set_stance("force_eager"):
        branches = [lambda x: x + torch.randn(5), lambda x: x - 1]
        assert torch.cond(torch.tensor(True), *branches, (torch.zeros(5),)).equal(gpu.normal(5))
