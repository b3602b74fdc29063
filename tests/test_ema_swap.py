"""Evaluating with the averages in the live variables."""

import contextlib

import numpy as np
import pytest
from support import FLOATS, assert_same_bits

import stateless_rng as sr


def trained(variables):
    """Leaves the variables at 4 and their averages at 2."""
    ema = sr.ExponentialMovingAverage(0.5)
    for number in (0, 4):
        for variable in variables.values():
            variable[...] = number
        ema.compute_for_variables(variables)
    return ema


@pytest.mark.parametrize("dtype", FLOATS)
def test_swapping_in_and_back(dtype):
    memory = np.ones((3, 8), dtype)
    w = memory[:, ::2]
    ema = trained({"w": w})
    w[...] = np.random.default_rng(0).standard_normal(w.shape)
    before = memory.copy()
    with ema.swapped_in():
        assert (w == 2).all()
        assert (memory[:, 1::2] == 1).all()
        w[...] = 9
        assert (ema.average("w") == 2).all()
    assert_same_bits(memory, before)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_brings_the_trained_weights_back(error):
    w = np.zeros(3)
    ema = trained({"w": w})
    with pytest.raises(error), ema.swapped_in():
        raise error
    assert (w == 4).all()
    ema.compute_for_variables()
    assert (ema.average("w") == 3).all()


def test_variables_that_share_memory():
    flat = np.zeros(6)
    ema = trained({"flat": flat, "tied": flat, "part": flat[2:5]})
    with ema.swapped_in():
        assert (flat == 2).all()
    assert (flat == 4).all()


def test_nested_swaps():
    a, b = np.zeros(2), np.zeros(2)
    ema = trained({"a": a, "b": b})
    with ema.swapped_in({"a": a}):
        with ema.swapped_in():
            assert (a[0], b[0]) == (2, 2)
        assert (a[0], b[0]) == (2, 4)
    assert (a[0], b[0]) == (4, 4)


def test_swaps_that_end_out_of_order_as_in_threads():
    w = np.zeros(2)
    ema = trained({"w": w})
    first, second = ema.swapped_in(), ema.swapped_in()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert (w == 2).all()
    second.__exit__(None, None, None)
    assert (w == 4).all()


def test_swapping_into_another_model():
    w, other = np.zeros(2, np.float32), {"w": np.ones(2, np.float16), "extra": np.ones(2)}
    with trained({"w": w}).swapped_in(other):
        assert (w[0], other["w"][0], other["extra"][0]) == (4, 2, 1)
    assert other["w"][0] == 1


def test_while_swapped_in_only_values_may_change(tmp_path):
    w = np.zeros(2)
    ema = trained({"w": w})
    path = tmp_path / "a.npz"
    with ema.swapped_in():
        ema.save(path)
        for action in (
            ema.compute_for_variables,
            lambda: ema.load_state_dict(ema.state_dict()),
            lambda: ema.load(path, {"w": w}),
            lambda: ema.restore(path, {"w": w}),
        ):
            with pytest.raises(RuntimeError, match="swapped in"):
                action()
        ema.compute_for_values({"loss": 2.0})
    assert ema.average("loss") == 1
    with np.load(path) as stored:
        assert (stored["w"][0], stored["w/ExponentialMovingAverage"][0]) == (4, 2)


@pytest.mark.parametrize(
    ("b", "error", "message"),
    [
        (np.broadcast_to(1.0, 2), ValueError, "'b' is read-only"),
        ([1.0, 1.0], TypeError, "'b' must be an array"),
        (np.ones(3), ValueError, r"'b' has shape \(3,\)"),
        (np.ones(2, int), ValueError, "'b' is int64"),
    ],
)
def test_a_refused_swap_writes_nothing(b, error, message):
    a = np.zeros(2)
    ema = trained({"a": a, "b": np.zeros(2)})
    with pytest.raises(error, match=message), ema.swapped_in({"a": a, "b": b}):
        pass
    assert (a == 4).all()
    ema.compute_for_variables()


def test_a_swap_that_would_do_nothing_is_refused():
    ema = trained({"w": np.zeros(2)})
    with pytest.raises(ValueError, match=r"module\.w"), ema.swapped_in({"module.w": np.zeros(2)}):
        pass


@pytest.mark.parametrize("inner", [[], ["part"], ["flat", "part"]])
def test_a_save_within_swaps_stores_the_trained_weights_of_every_view(tmp_path, inner):
    memory = np.arange(8.0)
    averaged = {"flat": memory[:6], "part": memory[2:4]}
    ema = trained(averaged)
    views = averaged | {"tied": memory[:6].reshape(2, 3).T, "beyond": memory[:3:-1]}
    before = {name: view.copy() for name, view in views.items()}
    with ema.swapped_in({"flat": memory[:6]}), contextlib.ExitStack() as swaps:
        for name in inner:
            swaps.enter_context(ema.swapped_in({name: averaged[name]}))
        ema.save(tmp_path / "a.npz", views)
    with np.load(tmp_path / "a.npz") as stored:
        for name in views:
            assert_same_bits(stored[name], before[name])


def test_an_interrupt_on_the_way_out_loses_no_weight(monkeypatch):
    def interrupted(backup):
        monkeypatch.undo()
        raise KeyboardInterrupt

    a, b = np.zeros(2), np.zeros(2)
    ema = trained({"a": a, "b": b})
    with pytest.raises(KeyboardInterrupt), ema.swapped_in():
        monkeypatch.setattr("stateless_rng._ema_swap._Backup.put_back", interrupted)
    assert (a[0], b[0]) == (4, 4)
    ema.compute_for_variables()
