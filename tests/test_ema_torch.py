"""Moving averages of tensors and modules."""

import copy
import gc
import weakref

import numpy as np
import pytest
from support import FLOATS

import stateless_rng as sr

torch = pytest.importorskip("torch")
nn = torch.nn
EMA = sr.ExponentialMovingAverage


def new_model(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Linear(4, 2))
    model[2].weight = model[0].weight
    model[3].bias.requires_grad_(False)
    return model


def descend(model):
    model.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter -= 0.1 * parameter.grad


def trained():
    model, ema = new_model(), EMA(0.5)
    for _ in range(3):
        descend(model)
        ema.compute_for_variables(model)
    return model, ema


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "collect", [lambda model: model, nn.Module.named_parameters, nn.Module.state_dict]
)
def test_agrees_with_averaged_model(collect):
    swa = torch.optim.swa_utils
    model, ema = new_model(), EMA(0.9)
    peer = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.9))
    for _ in range(20):
        descend(model)
        peer.update_parameters(model)
        ema.compute_for_variables(collect(model))
    for parameter, expected in zip(model.parameters(), peer.parameters(), strict=True):
        if parameter.requires_grad:
            torch.testing.assert_close(ema.average(parameter), expected, rtol=1e-6, atol=1e-6)


class Renaming(nn.Linear):
    def named_parameters(self, *args, **options):
        return ((name.upper(), p) for name, p in super().named_parameters(*args, **options))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "build",
    [
        new_model,
        lambda: nn.ModuleList([shared := nn.Linear(2, 2, bias=False), None, shared, nn.GRU(2, 2)]),
        lambda: nn.ParameterDict({"a": torch.ones(2)}),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
        lambda: torch.jit.trace(nn.Sequential(nn.Linear(2, 2)), torch.ones(2)),
        lambda: Renaming(2, 2),
    ],
)
def test_a_module_stands_for_its_trainable_parameters(build):
    model, ema = build(), EMA(0.5)
    ema.compute_for_variables(model)
    assert ema.names == [name for name, p in model.named_parameters() if p.requires_grad]


def test_a_state_dicts_counter_is_copied():
    model, ema = new_model(), EMA(0.999)
    for _ in range(3):
        descend(model)
        ema.compute_for_variables(model.state_dict())
    assert_equal(ema.average("1.num_batches_tracked"), torch.tensor(3))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_dtypes_and_layouts(isa, dtype, layout):
    torch.manual_seed(0)
    first, second = torch.randn(2, 3, 5, 4, 7).to(getattr(torch, dtype))
    w, ema = nn.Parameter(first.clone(memory_format=layout)), EMA(0.75)
    ema.compute_for_variables({"w": w})
    w.data.copy_(second)
    ema.compute_for_variables()
    wide = torch.promote_types(w.dtype, torch.float32)
    assert_equal(ema.average(w), first.to(wide) - 0.25 * (first.to(wide) - second.to(wide)))
    assert ema.average(w).stride() == w.stride()
    with ema.swapped_in():
        assert_equal(w.data, ema.average(w).to(w.dtype))
    assert_equal(w.data, second)


@pytest.mark.parametrize(
    "replace",
    [
        lambda model, new: setattr(model[0].weight, "data", new),
        lambda model, new: model[0].weight.share_memory_().data.copy_(new),
        lambda model, new: setattr(model[0].weight, "data", model[0].weight.data.copy_(new.T).T),
        lambda model, new: model.load_state_dict({"0.weight": new}, assign=True),
        lambda model, new: model.__setitem__(0, linear(new)),
    ],
)
def test_a_parameter_that_was_replaced(replace):
    model, ema = nn.Sequential(linear(torch.zeros(2, 2))), EMA(0.5)
    ema.compute_for_variables(model)
    new = torch.tensor([[2.0, 4.0], [6.0, 8.0]])
    replace(model, new.clone())
    ema.compute_for_variables()
    assert_equal(ema.average("0.weight"), new / 2)
    with ema.swapped_in():
        assert_equal(model[0].weight.data, new / 2)


def linear(weight):
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = weight
    return layer


def test_a_subclass_of_tensor_whose_storage_was_replaced():
    class Marked(torch.Tensor):
        pass

    w, ema = torch.zeros(2).as_subclass(Marked), EMA(0.5)
    ema.compute_for_variables({"w": w})
    w.data = torch.ones(2)
    ema.compute_for_variables()
    assert ema.average(w).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (lambda w: w.to("meta"), ValueError, "'w' must be on the CPU.*meta"),
        (lambda w: w.to_sparse(), TypeError, "'w' must be a plain dense tensor"),
        (lambda w: w.to_mkldnn(), TypeError, "'w' must be a plain dense tensor"),
        (lambda w: w.to(torch.float8_e5m2), TypeError, "'w'"),
        (lambda w: w.view(torch.int32), ValueError, "'w' was float32 and is now int32"),
        (lambda w: w.half(), ValueError, "'w' was float32 and is now float16"),
        (lambda w: w[:1], ValueError, r"'w' had shape \(4,\)"),
        (lambda w: nn.UninitializedParameter(), ValueError, "'w' has no contents"),
    ],
)
def test_a_bad_tensor_changes_nothing(bad, error, message):
    w, ema = torch.zeros(4), EMA(0.5)
    ema.compute_for_variables({"a": torch.zeros(1), "w": w})
    with pytest.raises(error, match=message):
        ema.compute_for_variables({"a": torch.ones(1), "w": bad(w)})
    assert ema.average("a") == 0


def test_a_tensor_whose_storage_was_freed():
    w = torch.ones(1000)[500:]
    w.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="'w' has no contents"):
        EMA(0.5).compute_for_variables({"w": w})


def test_iterators_that_are_spent_or_nameless():
    model, ema = new_model(), EMA(0.5)
    parameters = model.named_parameters()
    ema.compute_for_variables(parameters)
    with pytest.raises(ValueError, match="spent iterator"):
        ema.compute_for_variables(parameters)
    with pytest.raises(TypeError, match="named_parameters"):
        ema.compute_for_variables(model.parameters())
    with pytest.raises(ValueError, match="no trainable parameters"):
        ema.compute_for_variables(model.requires_grad_(False))


def test_a_loss_is_averaged_without_keeping_its_graph():
    loss = torch.ones(4, requires_grad=True).sum()
    ema = EMA(0.9, num_updates=torch.tensor(8))
    ema.compute_for_values({"loss": loss})
    assert_equal(ema.average(loss), torch.tensor(2.0))
    watcher = weakref.ref(loss)
    del loss
    gc.collect()
    assert watcher() is None


@pytest.mark.parametrize(
    "disturb",
    [
        lambda model: None,
        nn.Module.share_memory,
        nn.Module.double,
        lambda model: model.half().float(),
    ],
)
def test_the_trained_weights_come_back_wherever_they_have_moved(disturb):
    model, ema = trained()
    before = copy.deepcopy(model)
    with ema.swapped_in():
        assert_equal(model[2].weight.data, ema.average("0.weight"))
        disturb(model)
    for name in ema.names:
        assert_equal(model.float().get_parameter(name), before.get_parameter(name))


def test_swapping_under_inference_mode_leaves_the_model_trainable():
    model, ema = trained()
    with torch.inference_mode(), ema.swapped_in():
        model.eval()(torch.ones(1, 4))
    before = model[0].weight.clone()
    descend(model.train())
    assert not torch.equal(model[0].weight, before)


def test_autograd_learns_of_a_swap():
    model, ema = trained()
    with ema.swapped_in():
        loss = model(torch.randn(8, 4)).sum()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
@pytest.mark.parametrize("choose", [lambda model: model, EMA(0).variables_to_restore])
def test_a_new_model_loads_its_averages_and_the_rest(tmp_path, suffix, choose):
    model, ema = trained()
    ema.save(tmp_path / f"a.{suffix}")
    deployed = new_model(seed=1)
    EMA(0).restore(tmp_path / f"a.{suffix}", choose(deployed))
    expected = model.state_dict() | {name: ema.average(name) for name in ema.names}
    expected["2.weight"] = expected["0.weight"]
    assert_equal(deployed.state_dict(), expected)


def test_training_resumes_from_a_checkpoint(tmp_path):
    model, ema = trained()
    ema.save(tmp_path / "a.safetensors")
    new, resumed = new_model(seed=1), EMA(0)
    resumed.load(tmp_path / "a.safetensors", new)
    assert_equal(new.state_dict(), model.state_dict())
    ema.compute_for_variables()
    resumed.compute_for_variables()
    assert_equal(resumed.average(new[0].weight), ema.average("0.weight"))


def test_a_state_dict_passes_torch_load(tmp_path):
    _, ema = trained()
    ema.num_updates = np.int64(3)
    ema.compute_for_values({"loss": 0.1, "nan": torch.tensor(torch.nan)})
    torch.save(ema.state_dict(), tmp_path / "a.pt")
    resumed = EMA(0)
    resumed.load_state_dict(torch.load(tmp_path / "a.pt", weights_only=True))
    for name in ema.names:
        torch.testing.assert_close(
            resumed.average(name), ema.average(name), rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("disturb", [nn.Module.share_memory, nn.Module.double])
def test_a_save_within_a_swap_stores_the_trained_weights_after_a_move(tmp_path, disturb):
    model, ema = trained()
    before = model[0].weight.detach().clone()
    with ema.swapped_in():
        ema.save(tmp_path / "a.npz", disturb(model).state_dict())
    with np.load(tmp_path / "a.npz") as stored:
        assert stored["0.weight"].tolist() == stored["2.weight"].tolist() == before.tolist()


def test_what_is_not_kept_can_still_be_resized(tmp_path):
    value, saved, restored = (torch.ones(2) for _ in range(3))
    ema = EMA(0.5)
    ema.compute_for_values({"value": value})
    ema.save(tmp_path / "a.npz", {"buffer": saved})
    ema.restore(tmp_path / "a.npz", {"buffer": restored})
    assert [len(tensor.resize_(1000)) for tensor in (value, saved, restored)] == [1000] * 3


@pytest.mark.parametrize("method", ["compute_for_variables", "compute_for_values"])
def test_a_pending_negation_is_never_dropped(method):
    z, ema = torch.tensor(1j), EMA(0)
    for number in (z.imag, torch.tensor(1.0)):
        getattr(ema, method)({"x": number})
        with pytest.raises(TypeError, match=r"'x'.*negative bit"):
            getattr(ema, method)({"x": torch._neg_view(number)})


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_a_complex_buffer_is_stored_and_a_pending_conjugation_never_dropped(tmp_path, suffix):
    ema, path, z = EMA(0), tmp_path / f"a.{suffix}", torch.tensor([0j])
    ema.save(path, {"z": torch.tensor([1j])})
    for method in (ema.save, ema.restore):
        with pytest.raises(TypeError, match=r"'z'.*conjugate bit"):
            method(path, {"z": z.conj()})
    ema.restore(path, {"z": z})
    assert z.item() == 1j


def test_losses_of_every_kind():
    ema = EMA(0.5)
    for loss in (torch.tensor(8.0), torch.tensor([0.0, 8.0])[1], nn.Parameter(torch.tensor(8.0))):
        ema.compute_for_values({"loss": loss})
    freed = torch.tensor(1.0)
    freed.untyped_storage().resize_(0)
    for bad in (freed, torch.tensor(1), torch.tensor(1.0).double(), torch.ones((), device="meta")):
        with pytest.raises(ValueError, match="'loss'"):
            ema.compute_for_values({"loss": bad})
    assert_equal(ema.average("loss"), torch.tensor(7.0))


def test_a_variable_is_found_after_it_has_moved_or_been_replaced():
    a, b, ema = torch.zeros(2), torch.ones(2), EMA(0.5, name="E")
    ema.compute_for_variables({"a": a, "b": b})
    assert [ema.average_name(key) for key in (a, a.detach(), b.detach())] == ["a/E", "a/E", "b/E"]
    a.data, b.data = b.data, a.data
    assert [ema.average_name(key) for key in (a.detach(), b.detach())] == ["a/E", "b/E"]
    ema.compute_for_variables({"a": b.detach(), "c": a})
    assert [ema.average_name(key) for key in (a, b, b.detach())] == ["c/E", "b/E", "a/E"]
