"""State dicts, pickles and checkpoints."""

import copy
import json
import os
import pickle
import pickletools
import tracemalloc

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
import pytest
import safetensors.numpy
from support import DATA, assert_same_bits, run_python

import stateless_rng as sr

EMA = sr.ExponentialMovingAverage
MANIFEST = "stateless_rng.ExponentialMovingAverage"


@pytest.fixture(params=["safetensors", "npz"])
def path(request, tmp_path):
    return tmp_path / f"model.{request.param}"


def variables_at(step):
    numbers = (np.arange(6).reshape(2, 3) + 1) / (step + 3)
    return {
        "w": numbers.astype("float32"),
        "transposed": numbers.T,
        "half": numbers.astype("float16"),
        "brain": numbers.astype("bfloat16"),
        "scalar": np.array(numbers[0, 0], "float32"),
        "empty": np.zeros((0, 2), "float32"),
        "counter": np.array(2**62 + step),
        "flags": numbers > 0.5,
    }


def train(ema, steps):
    for step in steps:
        ema.num_updates = step
        ema.compute_for_variables(variables_at(step))
        ema.compute_for_values({"loss": 1 / (step + 1), "rates": np.float32([step, 0.1])})
    return ema


def five_steps():
    return train(EMA(0.4, zero_debias=True, name="Avg"), range(5))


def assert_same_averages(ema, expected):
    assert (repr(ema), ema.names) == (repr(expected), expected.names)
    for name in expected.names:
        assert_same_bits(ema.average(name), expected.average(name))


def assert_resumes(ema):
    assert_same_averages(ema, five_steps())
    assert_same_averages(train(ema, range(5, 10)), train(five_steps(), range(5, 10)))


def loaded(path):
    ema = EMA(0.999)
    ema.load(path)
    return ema


def test_a_state_dict_is_a_snapshot_that_resumes():
    original = five_steps()
    state = original.state_dict()
    train(original, range(3))
    for ema in (EMA(0.999), original):
        ema.load_state_dict(state)
        assert_resumes(ema)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_resume_independently(clone):
    original = five_steps()
    assert_resumes(clone(original))
    assert_resumes(original)


def test_a_checkpoint_resumes(path):
    five_steps().save(path)
    ema, variables = EMA(0.999), variables_at(99)
    ema.load(path, variables)
    for name, expected in variables_at(4).items():
        assert_same_bits(variables[name], expected)
    assert ema.average_name(variables["w"]) == "w/Avg"
    assert ema.average("transposed").flags.f_contiguous
    assert_resumes(ema)


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "pickle"])
def test_files_of_format_1_still_open(suffix):
    file = DATA / f"ema_format_1.{suffix}"
    ema = pickle.loads(file.read_bytes()) if suffix == "pickle" else loaded(file)
    assert_resumes(ema)


def test_a_pickle_names_nothing_private():
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(five_steps(), 4))]
    assert [word for word in words if "stateless_rng" in str(word)] == ["stateless_rng"]


class Tagged(EMA):
    pass


def test_a_pickle_keeps_subclasses_and_a_live_step():
    step = np.array(0)
    ema = Tagged(0.9, step)
    ema.tag = "mine"
    step, ema = pickle.loads(pickle.dumps((step, ema)))
    step += 8
    assert (type(ema), ema.tag, ema.current_decay) == (Tagged, "mine", 0.5)


def test_loading_keeps_a_live_step_and_live_averages():
    state = five_steps().state_dict()
    ema = train(EMA(0.4), range(1))
    ema.compute_for_values({"later": 1})
    ema.num_updates = step = np.array(0)
    view = ema.average("w")
    ema.load_state_dict(state)
    assert ema.num_updates is step
    assert ema.average("later") is None
    assert_same_bits(view, five_steps().average("w"))


def test_a_live_step_is_stored_as_its_number():
    assert EMA(0.5, lambda: np.int64(7)).state_dict()["num_updates"] == 7


def test_after_loading_the_variables_must_be_given_again():
    with pytest.raises(ValueError, match="'w' was loaded but never given"):
        copy.deepcopy(five_steps()).compute_for_variables()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(version=2), "version 2"),
        (lambda state: state.update(decay=2), "decay.*2"),
        (lambda state: state.update(entries=[]), "entries.*list"),
        (lambda state: state.pop("name"), "no 'name'"),
        (lambda state: state["entries"].update(rates=None), "'rates'.*NoneType"),
        (lambda state: state["entries"]["rates"].pop("weight"), "'rates' has no 'weight'"),
        (lambda state: state["entries"]["rates"].update(weight=-1), "'rates'.*-1"),
        (lambda state: state["entries"]["rates"].update(dtype="object"), "'rates'.*object"),
        (lambda state: state["entries"]["rates"].update(axis_order=[5]), "'rates'.*5"),
        (lambda state: state["entries"]["rates"].update(is_value=False), "'rates'"),
        (lambda state: state["entries"]["rates"].update(average=np.ones(2)), "'rates'.*float64"),
        (lambda state: state["entries"]["rates"].update(average=np.ones(3, "f")), r"'rates'.*\(3,"),
        (lambda state: state["entries"]["counter"].update(average=0.5), "'counter'.*float64"),
    ],
)
def test_a_bad_state_changes_nothing(damage, message):
    state = train(EMA(0.1), range(2)).state_dict()
    damage(state)
    ema = five_steps()
    with pytest.raises((TypeError, ValueError), match=message):
        ema.load_state_dict(state)
    assert_resumes(ema)


def a_and_b_averaged(path):
    """Averages of 2 for a and b; all of a, b and c end at 4."""
    model = {name: np.zeros(2) for name in "abc"}
    ema = EMA(0.5)
    for number in (0, 4):
        for variable in model.values():
            variable[:] = number
        ema.compute_for_variables({name: model[name] for name in "ab"})
    ema.save(path, model)
    return ema


@pytest.mark.parametrize(
    ("choose", "expected"),
    [
        (lambda ema, model: model, [2, 2, 4]),
        (lambda ema, model: ema.variables_to_restore(model), [2, 2, 4]),
        (lambda ema, model: EMA(0).variables_to_restore(model, ["a", model["b"]]), [2, 2, 4]),
        (lambda ema, model: ema.variables_to_restore(model, "b"), [4, 2, 4]),
        (lambda ema, model: ema.variables_to_restore(model, []), [4, 4, 4]),
        (lambda ema, model: {ema.average_name("a"): model["c"], "b": model["b"]}, [0, 4, 2]),
    ],
)
def test_restoring_by_shadow_name(path, choose, expected):
    model = {name: np.zeros(2) for name in "abc"}
    assert EMA(0.9).restore(path, choose(a_and_b_averaged(path), model)) == []
    assert [variable[0] for variable in model.values()] == expected


def test_the_names_to_restore(tmp_path):
    ema = a_and_b_averaged(tmp_path / "a.npz")
    model = {name: np.zeros(2) for name in "abc"}
    shadows = ["a/ExponentialMovingAverage", "b/ExponentialMovingAverage"]
    assert list(ema.variables_to_restore()) == shadows
    assert list(ema.variables_to_restore(model)) == [*shadows, "c"]
    assert list(EMA(0, name="E").variables_to_restore(model)) == ["a/E", "b/E", "c/E"]
    with pytest.raises(ValueError, match="'d'"):
        ema.variables_to_restore(model, ["d"])


def test_restoring_rounds_to_each_variable(path):
    ema, variables = five_steps(), variables_at(99)
    ema.save(path, {})
    EMA(0).restore(path, variables)
    for name, variable in variables.items():
        assert_same_bits(variable, ema.average(name).astype(variable.dtype))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"d": np.zeros(2)}, "nothing for variable 'd'"),
        ({"b": np.zeros(3)}, r"'b' has shape \(3,\)"),
        ({"b": np.zeros(2, "int64")}, "'b' is int64"),
    ],
)
@pytest.mark.parametrize("method", ["restore", "load"])
def test_a_model_that_does_not_fit_is_left_alone(path, method, bad, message):
    a_and_b_averaged(path)
    ema, a = EMA(0.9), np.zeros(2)
    with pytest.raises(ValueError, match=message):
        getattr(ema, method)(path, {"a": a} | bad)
    assert (a[0], ema.names, ema.decay) == (0, [], 0.9)


def test_restoring_what_there_is(path):
    a, d = np.zeros(2), np.zeros(2)
    assert a_and_b_averaged(path).restore(path, {"a": a, "d": d}, strict=False) == ["d"]
    assert (a[0], d[0]) == (2, 0)


def read_plainly(path):
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    with np.load(path) as stored:
        return dict(stored)


def test_other_programs_read_a_checkpoint(path):
    ema = five_steps()
    ema.save(path)
    stored = read_plainly(path)
    assert_same_bits(stored["transposed"], variables_at(4)["transposed"])
    for name in ema.names:
        assert_same_bits(stored[f"{name}/Avg"], ema.average(name))


def test_restoring_from_another_programs_checkpoint(path):
    arrays = {"a": np.ones(2), "a/Avg": np.full(2, 2.0), "c": np.full(2, 3.0)}
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        safetensors.numpy.save_file(arrays, path)
    model = {"a": np.zeros(2), "c": np.zeros(2)}
    EMA(0, name="Avg").restore(path, model)
    assert (model["a"][0], model["c"][0]) == (2, 3)
    with pytest.raises(ValueError, match="no manifest"):
        loaded(path)


def test_a_new_process_reads_bfloat16(path):
    five_steps().save(path)
    code = f"""if True:
        import numpy as np, stateless_rng as sr
        brain = np.zeros((2, 3), "float32")
        ema = sr.ExponentialMovingAverage(0)
        ema.restore({str(path)!r}, ema.variables_to_restore({{"brain": brain}}, []))
        print(brain[0, 0])"""
    assert float(run_python(code).stdout) == pytest.approx(1 / 7, rel=2**-8)


def test_odd_names(path):
    names = ["", "file", "allow_pickle", "__metadata__", MANIFEST, "a", "a.npy", "a/E", "a/E/E"]
    names += ["/", "../up", "a\\b", "a\0b", "a_b", "a\nb", "\ud800", "重み", "x" * 70_000]
    ema = EMA(0.5, name="E")
    for scale in (0, 2):
        ema.compute_for_variables(
            {name: np.full(1, scale * i, "f") for i, name in enumerate(names)}
        )
    ema.save(path)
    assert_same_averages(loaded(path), ema)
    model = {name: np.zeros(1, "f") for name in names}
    for method, scale in [(ema.restore, 1), (ema.load, 2)]:
        method(path, model)
        assert [variable[0] for variable in model.values()] == [
            scale * i for i in range(len(names))
        ]


@pytest.mark.parametrize(
    "spell", [str, os.fsencode, lambda path: path.with_name(path.name.upper())]
)
def test_any_spelling_of_a_path(path, spell):
    five_steps().save(spell(path))
    assert len(os.listdir(path.parent)) == 1
    assert_resumes(loaded(spell(path)))


def test_bad_paths(path):
    with pytest.raises(FileNotFoundError):
        loaded(path)
    with pytest.raises(ValueError, match=r"\.safetensors or \.npz.*model\.pt"):
        five_steps().save(path.with_suffix(".pt"))


def test_a_failed_save_leaves_the_old_checkpoint(path, monkeypatch):
    def disk_full(_):
        raise OSError("disk full")

    five_steps().save(path)
    with pytest.raises(TypeError, match="'note'"):
        EMA(0.1).save(path, {"note": "text"})
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="disk full"):
        EMA(0.1).save(path)
    assert os.listdir(path.parent) == [path.name]
    assert_resumes(loaded(path))


@pytest.mark.skipif(os.name != "posix", reason="needs pipes")
@pytest.mark.parametrize("make", ["mkfifo", "mkdir"])
def test_only_a_regular_file_is_replaced(path, make):
    getattr(os, make)(path)
    with pytest.raises(OSError, match=f"Not a regular file.*{path.name}"):
        five_steps().save(path)
    assert os.listdir(path.parent) == [path.name]
    assert not path.is_file()


def test_a_protected_checkpoint_is_not_replaced(path, monkeypatch):
    five_steps().save(path)
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # as for root
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match=path.name):
        EMA(0.1).save(path)
    assert_resumes(loaded(path))


def test_a_save_holds_no_copy_of_the_model(path):
    w, ema = np.arange(6_000_000, dtype="f").reshape(3, 1000, -1).T, EMA(0.5)
    ema.compute_for_variables({"w": w})
    tracemalloc.start()
    try:
        ema.save(path)
        assert tracemalloc.get_traced_memory()[1] < w.nbytes / 4
    finally:
        tracemalloc.stop()
    assert_same_bits(read_plainly(path)["w"], w)
    assert_same_bits(loaded(path).average("w"), w)


def test_what_was_loaded_outlives_its_file(path):
    five_steps().save(path)
    ema = loaded(path)
    path.write_bytes(b"")
    assert_resumes(ema)


def test_a_save_that_could_not_be_read_back_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("stateless_rng._array_files.LONGEST_SAFETENSORS_HEADER", 1000)
    with pytest.raises(ValueError, match="too many for safetensors"):
        five_steps().save(tmp_path / "a.safetensors")
    assert os.listdir(tmp_path) == []


def test_damage_names_the_entry(path):
    ema = five_steps()
    ema.save(path)
    contents = bytearray(path.read_bytes())
    contents[contents.index(ema.average("rates").tobytes())] ^= 1
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=r"'rates/Avg'.*damaged"):
        ema.load(path)
    assert_resumes(ema)


def test_no_damage_loads_as_something_else(path):
    ema = EMA(0.25, 3, zero_debias=True)
    ema.compute_for_values({"x": [1.0, 2.0]})
    ema.save(path)
    whole, expected = path.read_bytes(), pickle.dumps(loaded(path))
    refused = 0
    for i, byte in enumerate(whole):
        for contents in (whole[:i], whole[:i] + bytes([byte ^ 1]) + whole[i + 1 :]):
            path.write_bytes(contents)
            try:
                assert pickle.dumps(loaded(path)) == expected
            except ValueError:
                refused += 1
    assert refused > len(whole)


def test_a_missing_entry_and_a_later_version(tmp_path):
    path = tmp_path / "a.npz"
    five_steps().save(path)
    stored = read_plainly(path)
    del stored["half/Avg"]
    np.savez(path, **stored)
    with pytest.raises(ValueError, match=r"'half/Avg'.*missing"):
        loaded(path)
    later = json.loads(stored[MANIFEST].item()) | {"version": 2}
    np.savez(path, **stored | {MANIFEST: json.dumps(later).encode()})
    with pytest.raises(ValueError, match="version 2"):
        loaded(path)
