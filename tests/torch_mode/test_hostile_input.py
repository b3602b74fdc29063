"""On any input, a call under cuda_rng is right, or raises with the offset where it was.

Plain PyTorch on the CPU says which calls are errors and how a result is laid out. The values are
those of a CudaGenerator, laid down in the order of their addresses.
"""

import math
import warnings
from contextlib import contextmanager

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import stateless_rng as sr
from stateless_rng.torch import cuda_rng

GPU = (1, 256)  # So small that these tensors pass its thread count.
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
ODD = [torch.complex64, torch.uint16, torch.uint64, torch.float8_e5m2]

dtypes = st.sampled_from(FLOATS) | st.sampled_from(INTEGERS + ODD)
shapes = st.lists(st.sampled_from([2, 3, 1, 4, 17, 0]), max_size=4).map(tuple)
offsets = st.sampled_from([0, 2**32 - 4, 2**34 - 4, 2**63, 2**64 - 4])
reals = st.sampled_from([0.5, 1.0, 0.0, 3.0, -2.0, 7e4, 1e39, math.inf, math.nan])
wholes = st.sampled_from([0, 2, -3, 100, 256, 257, 2**24 + 3, 2**40, -(2**63), 2**63 - 1])


@st.composite
def views(draw, shapes=shapes, dtypes=dtypes):
    """A function that makes the same permuted, sliced, shifted or expanded view each time."""
    shape, dtype = draw(shapes), draw(dtypes)
    strides, span = [0] * len(shape), 1
    for axis in reversed(draw(st.permutations(range(len(shape))))):
        strides[axis] = span * draw(st.sampled_from([1, 1, 1, 1, 2, 0]))
        span = max(span, strides[axis] * shape[axis])
    shift = draw(st.sampled_from([0, 1, 2, 4]))
    memory = ((torch.arange(shift + span + 3) * 37 % 127 + 1) / 128).to(dtype)
    return lambda: memory.clone().as_strided(shape, strides, shift)


def memory_of(view):
    return view.new_empty(0).set_(view.untyped_storage())


def addresses_of(view):
    every = torch.arange(len(memory_of(view)))
    return every.as_strided(view.shape, view.stride(), view.storage_offset()).flatten()


def bytes_at(view, addresses):
    return memory_of(view).view(torch.uint8).view(-1, view.element_size())[addresses]


def bits(tensor):
    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
    return tensor.dtype, tensor.shape, dense.view(-1).view(torch.uint8).numpy().tobytes()


def layout(tensor):
    """The stride of an axis of one element, or of an empty tensor, means nothing."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.dtype, tensor.shape, [step for size, step in axes if size > 1 and tensor.numel()]


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except RuntimeError as error:
            result = error
    return result, sum("was resized" in str(warning.message) for warning in caught)


@contextmanager
def block(offset):
    with cuda_rng(gpu=GPU) as stream:
        stream.manual_seed(7).offset = offset
        yield stream


def check(call, offset, stricter=()):
    """The result or None, and the offset after it. `stricter` lists our own refusals."""
    plain, plain_warnings = outcome(call)
    state = torch.get_rng_state()
    with block(offset) as stream:
        result, resize_warnings = outcome(call)
    assert torch.get_rng_state().equal(state)
    if isinstance(result, RuntimeError):
        assert isinstance(plain, RuntimeError) or any(why in str(result) for why in stricter)
        assert stream.offset == offset
        return None, offset
    assert not isinstance(plain, RuntimeError), plain
    assert (layout(result), resize_warnings) == (layout(plain), plain_warnings)
    return result, stream.offset


def model(name, count, dtype, offset, **parameters):
    """That many values of a GPU, and its offset after them."""
    gpu = sr.CudaGenerator(7, gpu=GPU, offset=offset)
    values = torch.empty(count, dtype=dtype)
    if count and dtype.is_complex:
        scaled = {"std": parameters.get("std", 1) / math.sqrt(2)} if name == "normal" else {}
        getattr(gpu, name)((count, 2), out=torch.view_as_real(values), **parameters | scaled)
    elif count:
        getattr(gpu, name)(count, out=values, **parameters)
    return values, gpu.offset


def assert_in_memory_order(result, end, name, offset, **parameters):
    values, expected_end = model(name, result.numel(), result.dtype, offset, **parameters)
    assert bytes_at(result, addresses_of(result).sort().values).equal(bytes_at(values, ...))
    assert end == expected_end


IN_PLACE = {
    "normal": ["mean", "std"],
    "uniform": ["low", "high"],
    "exponential": ["rate"],
    "bernoulli": ["p"],
}


@settings(max_examples=250)
@given(st.sampled_from(list(IN_PLACE)), st.tuples(reals, reals), views(), offsets)
def test_a_draw_in_place_fills_the_view_and_nothing_around_it(name, numbers, make, offset):
    parameters = dict(zip(IN_PLACE[name], numbers, strict=False))
    result, end = check(
        lambda: getattr(make(), name + "_")(*parameters.values()),
        offset,
        ["must be finite", "single memory location"],
    )
    if result is not None:
        assert_in_memory_order(result, end, name, offset, **parameters)
        around = torch.ones(len(memory_of(result)), dtype=torch.bool)
        around[addresses_of(result)] = False
        assert bytes_at(result, around).equal(bytes_at(make(), around))


@settings(max_examples=250)
@given(st.sampled_from(["randn", "rand", "randint"]), views(), shapes, offsets, st.data())
def test_factories_in_every_form(function, make, shape, offset, data):
    ranges = [{"high": 2}, {"low": -3, "high": 99}] if function == "randint" else [{}]
    bounds = data.draw(st.sampled_from(ranges))
    new, like, dtype = getattr(torch, function), getattr(torch, function + "_like"), make().dtype
    forms = [
        lambda: new(*bounds.values(), shape),
        lambda: new(*bounds.values(), shape, dtype=dtype, device="cpu"),
        lambda: new(**bounds, size=shape, requires_grad=dtype in FLOATS, dtype=dtype).detach(),
        lambda: new(*bounds.values(), (*shape, -1)),
        lambda: new(*bounds.values(), (2**40, 2**40)),
        lambda: new(*bounds.values(), shape, out=make()),
        lambda: new(*bounds.values(), make().shape, out=make()),
        lambda: like(make(), *bounds.values()),
        lambda: like(make(), *bounds.values(), memory_format=torch.channels_last),
    ]
    result, end = check(data.draw(st.sampled_from(forms)), offset, ["single memory location"])
    if result is not None:
        name = {"randn": "normal", "rand": "uniform"}.get(function, function)
        assert_in_memory_order(result, end, name, offset, **bounds)


@settings(max_examples=200)
@given(views(), st.tuples() | st.tuples(wholes) | st.tuples(wholes, wholes | st.none()), offsets)
def test_integers_stay_in_their_range(make, bounds, offset):
    assume(bounds != (2**63 - 1, None))  # In a float dtype, PyTorch's own check never returns.
    result, end = check(lambda: make().random_(*bounds), offset)
    if result is not None:
        low, high = {0: (0, None), 1: (0, *bounds), 2: bounds}[len(bounds)]
        ends = torch.tensor([low, 2**63 - 1 if high is None else high - 1])
        low, last = (ends.to(result.dtype) if result.dtype in FLOATS else ends).tolist()
        assert all(low <= value <= last for value in result.flatten().tolist())
        assert (end == offset) == (result.numel() == 0)


@settings(max_examples=150)
@given(st.sampled_from([-1, 0, 1, 5, 128, 129, 257, 2049, 2050]), views(), offsets)
def test_permutations_into_any_out(n, make, offset):
    result, end = check(lambda: torch.randperm(n, out=make()), offset, ["single memory location"])
    if result is not None:
        gpu = sr.CudaGenerator(7, gpu=GPU, offset=offset)
        assert bits(result) == bits(torch.from_numpy(gpu.randperm(n)).to(result.dtype))
        assert end == gpu.offset


small = st.lists(st.sampled_from([3, 1, 3, 0]), max_size=3).map(tuple)
parameters = views(small, st.sampled_from([torch.float32] * 4 + [torch.float16, torch.int64]))


@settings(max_examples=200)
@given(parameters, parameters, st.none() | parameters, st.sampled_from([0, 1, 2]), offsets)
def test_normal_with_tensors_as_parameters(make_mean, make_std, make_out, form, offset):
    mean, std = [(make_mean(), make_std()), (make_mean(), 0.5), (0.5, make_std())][form]
    result, end = check(lambda: torch.normal(mean, std, out=make_out and make_out()), offset)
    if result is not None and result.numel():
        scale = {"std": std} if form == 1 else {}
        noise, expected_end = model("normal", result.numel(), result.dtype, offset, **scale)
        noise = noise[addresses_of(result).argsort().argsort()].view(result.shape)
        expected = (noise if form == 1 else noise.mul_(std)).add_(mean)
        assert (bits(result), end) == (bits(expected), expected_end)


@settings(max_examples=150)
@given(views(small), views(small, st.sampled_from(FLOATS)), offsets)
def test_bernoulli_with_certain_outcomes(make, make_p, offset):
    p = make_p()
    memory_of(p).round_()
    result, end = check(lambda: make().bernoulli_(p), offset)
    if result is not None and result.numel():
        assert bits(result) == bits(p.expand(result.shape).to(result.dtype))
        assert end == (offset + 12) % 2**64


@settings(max_examples=150)
@given(views(small), st.integers(-1, 4), st.booleans(), offsets)
def test_multinomial_of_any_weights(make, count, replacement, offset):
    result, end = check(lambda: torch.multinomial(make(), count, replacement), offset)
    if result is not None and result.numel():
        gpu, weights = sr.CudaGenerator(7, gpu=GPU, offset=offset), make()
        if replacement and count > 1:
            assert result.tolist() == gpu.multinomial(weights, count, True).tolist()
        else:
            noise = torch.empty_like(weights)
            gpu.exponential(noise.numel(), out=memory_of(noise))
            ratios = weights / noise
            assert ratios.gather(-1, result).equal(ratios.topk(count).values)
        assert end == gpu.offset


@settings(max_examples=150)
@given(views(dtypes=st.sampled_from(FLOATS)), st.sampled_from([0.5, 0.75]), offsets)
def test_dropout_of_any_view(make, p, offset):
    x = make()
    result, end = check(lambda: F.dropout(x, p), offset)
    assert result.equal(x * (result != 0) / (1 - p))
    assert (end == offset) == (x.numel() == 0)
    if x.numel() % 2:  # One element at a time, in logical order.
        kept = sr.dropout_mask(x.shape, 7, offset, p=p, gpu=GPU)
        assert (result != 0).tolist() == kept.tolist()


@pytest.mark.parametrize("size", [0, 8])
@pytest.mark.parametrize("name", ["normal_", "uniform_", "exponential_", "bernoulli_", "random_"])
def test_a_tensor_whose_storage_has_shrunk_is_refused(name, size):
    tensor = torch.empty(64)
    tensor.untyped_storage().resize_(size)
    with block(8) as stream, pytest.raises(RuntimeError, match="storage was freed"):
        getattr(tensor, name)()
    assert stream.offset == 8


def test_a_view_too_large_to_reproduce_is_refused():
    memory = torch.empty(2**31 + 1, dtype=torch.uint8)  # Never touched, so never resident.
    with block(8) as stream, pytest.raises(RuntimeError, match="2 GiB"):
        memory[:: 2**30].random_()
    assert stream.offset == 8
