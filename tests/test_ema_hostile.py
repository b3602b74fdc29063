"""Whatever is passed, the answer is right, or an error names the culprit and nothing changes."""

import contextlib
import copy
import fractions
import json
import math
import pickle
import re

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, assert_same_bits

import stateless_rng as sr

try:
    import torch
except ImportError:
    torch = None

EMA = sr.ExponentialMovingAverage
METHODS = st.sampled_from(["compute_for_variables", "compute_for_values"])
SUFFIXES = st.sampled_from(["safetensors", "npz"])
dtypes = st.sampled_from([*FLOATS, "int64", "uint16", "int8", "bool"]).map(np.dtype)
shapes = st.one_of(
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
    st.sampled_from([(3, 301), (33, 17), (1,) * 32]),
)
names = st.one_of(st.text(st.characters(), max_size=4), st.sampled_from(["w", "w/E", "w.npy"]))
junk = st.one_of(
    st.sampled_from([None, True, -1, 2**64, 10**400, 1e308, math.nan, 1j, "", "1", b"1", object()]),
    st.sampled_from([[], [None], [[1], []], {}, {1: 2}, ("w",), [("w",)], {1}, range(3), len]),
    st.builds(
        np.zeros,
        st.sampled_from([(), 0, 1, 2, (2, 1)]),
        st.sampled_from(["f4", ">f8", "g", "c8", "O", "U1", "M8[s]", "V2", "i4,i4", "T"]),
    ),
    st.just(np.ma.array([1.0, 2.0], mask=[0, 1])),
)


@st.composite
def arrays(draw, shape, dtype, writable=False):
    """Any strides, alignment and byte order; as an array or a tensor."""
    if writable:
        steps, size = [0] * len(shape), 1
        for axis in draw(st.permutations(range(len(shape)))):
            steps[axis] = size * (draw(st.sampled_from([1, 1, -1, 2])) if shape[axis] > 1 else 1)
            size = abs(steps[axis]) * max(shape[axis], 1)
    else:
        steps = [draw(st.sampled_from([1, -1, 0, 2, 5, 301])) for _ in shape]
    reaches = [step * max(length - 1, 0) for step, length in zip(steps, shape, strict=True)]
    as_tensor = torch is not None and min(steps, default=0) >= 0 and draw(st.booleans())
    if not as_tensor and dtype.name != "bfloat16" and draw(st.booleans()):
        dtype = dtype.newbyteorder()
    count, skip = 1 + sum(map(abs, reaches)), 0 if as_tensor else draw(st.integers(0, 3))
    flat = np.ndarray(count, dtype, bytearray(skip + count * dtype.itemsize), skip)
    flat[:] = np.random.default_rng(draw(st.integers(0, 99))).uniform(0, 99, count)
    if as_tensor:
        bits = torch.from_numpy(flat.view(f"i{dtype.itemsize}"))
        return bits.view(getattr(torch, dtype.name)).as_strided(shape, steps)
    start = flat[-sum(reach for reach in reaches if reach < 0) :]
    strides = [step * dtype.itemsize for step in steps]
    array = np.ndarray(
        shape, dtype, flat.base, start.ctypes.data - flat.ctypes.data + skip, strides
    )
    array.flags.writeable = writable
    return array


def plain(given):
    """A copy in NumPy, in native byte order."""
    if torch is not None and isinstance(given, torch.Tensor):
        wide = given.float() if given.dtype == torch.bfloat16 else given
        return wide.numpy().astype(str(given.dtype).removeprefix("torch."))
    return np.array(given, given.dtype.name)


def widened(given):
    array = plain(given)
    return array.astype("float32") if array.dtype.name.endswith("float16") else array


def blended(shadow, value, decay):
    if shadow.dtype.kind != "f":
        return value
    return shadow - shadow.dtype.type(1 - decay) * (shadow - value)


def everything(ema):
    with np.printoptions(floatmode="unique"):
        return repr(ema.state_dict())


@settings(max_examples=300)
@given(st.data(), METHODS, shapes, dtypes, st.floats(0, 1))
def test_any_memory_gives_the_formula(data, method, shape, dtype, decay):
    ema, expected = EMA(decay), None
    for _ in range(3):
        given = data.draw(arrays(shape, dtype))
        value = widened(given)
        if expected is None:
            expected = value if method == "compute_for_variables" else np.zeros_like(value)
        expected = blended(expected, value, decay)
        getattr(ema, method)({"w": given})
        assert_same_bits(plain(ema.average("w")), expected)
        assert_same_bits(widened(given), value)


@given(st.data(), st.sampled_from([3, 40, 600]), st.sampled_from([1, 3]))
def test_averages_of_averages_go_in_order(data, side, threads):
    sr.set_num_threads(threads)
    expected = {name: np.random.default_rng(ord(name)).random((side, side)) for name in "abc"}
    ema = EMA(0.75)
    for name, start in expected.items():
        ema.compute_for_variables({name: start})
    views = [np.asarray, np.transpose, np.flip, lambda x: np.broadcast_to(x[1], x.shape)]
    given = {}
    for name in data.draw(st.permutations("abc")):
        source, view = data.draw(st.sampled_from("abc")), data.draw(st.sampled_from(views))
        given[name] = view(ema.average(source))
        expected[name] = blended(expected[name], view(expected[source]), 0.75)
    ema.compute_for_variables(given)
    for name in expected:
        assert_same_bits(ema.average(name), expected[name])


@st.composite
def models(draw):
    """Two models of the same names, shapes and dtypes."""
    kinds = draw(st.dictionaries(names, st.tuples(shapes, dtypes), min_size=1, max_size=3))
    return [{name: draw(arrays(*kind, True)) for name, kind in kinds.items()} for _ in range(2)]


@given(models(), SUFFIXES)
def test_any_model_is_swapped_stored_and_restored(tmp_path, pair, suffix):
    (other, model), ema, path = pair, EMA(0.5, name="E"), tmp_path / f"a.{suffix}"
    trained = {name: plain(variable) for name, variable in model.items()}
    averages = {name: blended(widened(other[name]), widened(model[name]), 0.5) for name in model}
    rounded = {name: averages[name].astype(trained[name].dtype) for name in model}

    def assert_holds(variables, expected):
        for name in model:
            assert_same_bits(plain(variables[name]), expected[name])

    ema.compute_for_variables(other)
    ema.compute_for_variables(model)
    with ema.swapped_in():
        assert_holds(model, rounded)
        ema.save(path)
    assert_holds(model, trained)
    EMA(0).restore(path, other)
    assert_holds(other, rounded)
    from_file, from_state = EMA(0), EMA(0)
    from_file.load(path, other)
    assert_holds(other, trained)
    from_state.load_state_dict(ema.state_dict())
    for resumed in (from_file, from_state, pickle.loads(pickle.dumps(ema))):
        assert_holds({name: resumed.average(name) for name in model}, averages)


def in_use():
    ema, model = EMA(0.5, 3, zero_debias=True), {"v": np.zeros(2), "w": np.zeros(2, "f")}
    ema.compute_for_variables(model)
    model["v"] += 4
    ema.compute_for_variables(model)
    ema.compute_for_values({"loss": 2.0})
    return ema, model


def swap(ema, variables):
    with ema.swapped_in(variables):
        pass


# What an error must mention, and the call.
CALLS = [
    ("decay", lambda ema, x, model, path: setattr(ema, "decay", x)),
    ("num_updates", lambda ema, x, model, path: setattr(ema, "num_updates", x)),
    ("num_updates", lambda ema, x, model, path: EMA(0.5, lambda: x).compute_for_variables(model)),
    ("zero_debias", lambda ema, x, model, path: EMA(0.5, zero_debias=x)),
    ("name", lambda ema, x, model, path: EMA(0.5, name=x)),
    ("variables|name", lambda ema, x, model, path: ema.compute_for_variables(x)),
    ("values|name", lambda ema, x, model, path: ema.compute_for_values(x)),
    ("'w'", lambda ema, x, model, path: ema.compute_for_variables(model | {"u": 1.0, "w": x})),
    ("'new'", lambda ema, x, model, path: ema.compute_for_variables(model | {"new": x})),
    ("'loss'", lambda ema, x, model, path: ema.compute_for_values({"u": 1.0, "loss": x})),
    ("never", lambda ema, x, model, path: (ema.average(x), ema.average_name(x))),
    ("variables|name", lambda ema, x, model, path: swap(ema, x)),
    ("'w'", lambda ema, x, model, path: swap(ema, model | {"w": x})),
    ("variables|name", lambda ema, x, model, path: ema.variables_to_restore(x)),
    ("moving_avg_variables", lambda ema, x, model, path: ema.variables_to_restore(model, x)),
    ("state", lambda ema, x, model, path: ema.load_state_dict(x)),
    ("path|name", lambda ema, x, model, path: ema.save(x)),
    ("path|name", lambda ema, x, model, path: ema.load(x)),
    ("path|name", lambda ema, x, model, path: ema.restore(x, model)),
    ("variables|name", lambda ema, x, model, path: ema.save(path, x)),
    ("variables|name", lambda ema, x, model, path: ema.load(path, x)),
    ("variables|name", lambda ema, x, model, path: ema.restore(path, x)),
    ("'w'", lambda ema, x, model, path: ema.save(path, model | {"w": x})),
    ("'w'", lambda ema, x, model, path: ema.load(path, model | {"w": x})),
    ("'w'", lambda ema, x, model, path: ema.restore(path, model | {"w": x})),
]


@contextlib.contextmanager
def harmless_if_refused(culprit, snapshot):
    before = snapshot()
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error)
    else:
        return
    assert re.search(culprit, message)
    assert snapshot() == before


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize(("culprit", "call"), CALLS, ids=range(len(CALLS)))
def test_junk_in_any_argument(tmp_path, culprit, call):
    path = tmp_path / "a.npz"
    in_use()[0].save(path)

    @given(junk)
    def attempt(value):
        ema, model = in_use()
        model["v"] += 1
        with harmless_if_refused(culprit, lambda: (everything(ema), str(model), path.read_bytes())):
            call(ema, copy.copy(value), model, path)

    attempt()


@given(st.one_of(st.integers(0, 2**1023), st.floats(0, 1e308)))
def test_any_step_gives_the_decay_and_is_stored(step):
    ema, exact = EMA(1, step), fractions.Fraction(step)
    assert ema.current_decay == pytest.approx(float((1 + exact) / (10 + exact)), rel=2**-51)
    resumed = EMA(0)
    resumed.load_state_dict(json.loads(json.dumps(ema.state_dict())))
    assert resumed.current_decay == ema.current_decay


@settings(max_examples=600)
@given(st.data(), st.sampled_from([None, "v", "loss"]), st.booleans())
def test_a_damaged_state_or_pickle_loads_whole_or_not_at_all(data, entry, is_pickle):
    ema, model = in_use()
    state = ema.__getstate__() if is_pickle else ema.state_dict()
    record = state["entries"][entry] if entry else state
    key = data.draw(st.sampled_from(sorted(record)))
    if key not in ("extra", "step_source") and data.draw(st.booleans()):  # those may be anything
        record[key] = data.draw(junk)
    else:
        del record[key]
    ema.compute_for_variables(model)
    with harmless_if_refused(repr(entry) if entry else f"{key}|name", lambda: everything(ema)):
        (ema.__setstate__ if is_pickle else ema.load_state_dict)(state)
        if entry != "v" and "v" in ema.names:
            assert ema.average("v").tolist() == [4 * (1 - 4 / 13)] * 2


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_a_damaged_checkpoint_is_read_right_or_not_at_all(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    original, _ = in_use()
    original.save(path)
    whole = path.read_bytes()

    @settings(max_examples=400)
    @given(st.integers(0, len(whole)), st.integers(0, 9), st.binary(max_size=9), st.booleans())
    def attempt(start, dropped, added, resuming):
        path.write_bytes(whole[:start] + added + whole[start + dropped :])
        ema, model = EMA(0.1), {"v": np.ones(2), "w": np.ones(2, "f")}
        with harmless_if_refused("checkpoint", lambda: (everything(ema), str(model))):
            (ema.load if resuming else ema.restore)(path, model)
            assert model["v"].tolist() == [4 if resuming else 4 * (1 - 4 / 13)] * 2
            assert everything(ema) == everything(original if resuming else EMA(0.1))

    attempt()
