import os
import signal
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import stateless_rng as sr

da = pytest.importorskip("dask.array")
lazy = pytest.importorskip("stateless_rng.dask")

SHAPE = (37, 5, 23)
ONE_BLOCK = (1, 256)  # A GPU so small that SHAPE passes its thread count.
DRAWS = [
    ("normal", {"mean": 1.0, "std": 0.3}),
    ("normal", {"dtype": "bfloat16"}),
    ("uniform", {"low": -2.0, "high": 5.0, "dtype": np.float64}),
    ("exponential", {"rate": 3.0, "dtype": "float16"}),
    ("randint", {"low": -5, "high": 2**40}),
    ("bernoulli", {"p": 0.3}),
    ("bernoulli", {"p": np.linspace(0, 1, 23), "dtype": "float64"}),
    ("bernoulli", {"p": np.linspace(0, 1, 37 * 5 * 23).reshape(SHAPE)}),
    ("dropout_mask", {"p": 0.1, "dtype": "float16"}),
]


def assert_same_bits(array, expected):
    values = np.asarray(array.compute(scheduler="sync"))
    assert (array.dtype, array.shape) == (values.dtype, values.shape)
    assert (values.dtype, values.shape) == (expected.dtype, expected.shape)
    assert values.tobytes() == expected.tobytes()


@pytest.mark.parametrize("chunks", ["auto", 9, (-1, 1, 7), ((30, 0, 7), (5,), (1, 22)), "1 kiB"])
@pytest.mark.parametrize(("name", "options"), DRAWS)
def test_values_do_not_depend_on_chunks(name, options, chunks):
    array = getattr(lazy, name)(SHAPE, 42, 8, chunks=chunks, gpu=ONE_BLOCK, **options)
    assert_same_bits(array, getattr(sr, name)(SHAPE, 42, 8, gpu=ONE_BLOCK, **options))


def test_last_values_are_those_that_a_gpu_printed():
    array = lazy.normal(9483264, seed=1, gpu="A100", chunks=100_000)  # data/published.jsonl
    assert [f"{x:.4f}" for x in array[-3:].compute()] == ["0.1549", "-0.6797", "-0.1656"]


@pytest.mark.parametrize("shape", [(), 0, (3, 0), 5])
def test_scalar_and_empty_shapes(shape):
    assert_same_bits(lazy.uniform(shape, 1, chunks=2), sr.uniform(shape, 1))


def test_a_seed_for_each_row_is_taken_when_the_array_is_made():
    seeds = [5, 6, 7]
    array = lazy.normal((3, 10), seeds, chunks=(2, 4))
    seeds[0] = 0
    assert_same_bits(array, np.stack([sr.normal(10, seed) for seed in (5, 6, 7)]))


@pytest.mark.parametrize("holder", ["numpy", "torch"])
def test_arrays_as_arguments_are_taken_when_the_array_is_made(holder):
    make = pytest.importorskip(holder).asarray
    arguments = {"seed": make([5, 6]), "offset": make(4), "mean": make(2.0)}
    p, gpu = make([0.25, 0.5]), [1, 256]
    values, mask = lazy.normal((2, 300), gpu=gpu, **arguments), lazy.bernoulli((99, 2), 1, p=p)
    for argument in (*arguments.values(), p):
        argument *= 2
    gpu[0] = 2
    assert_same_bits(values, sr.normal((2, 300), [5, 6], 4, mean=2, gpu=ONE_BLOCK))
    assert_same_bits(mask, sr.bernoulli((99, 2), 1, p=[0.25, 0.5]))


@st.composite
def cuts(draw, length):
    """The chunks of one axis, empty ones among them."""
    ends = sorted(draw(st.lists(st.integers(0, length), max_size=3)))
    return tuple(np.diff([0, *ends, length]).tolist())


@settings(max_examples=150)
@given(
    st.sampled_from(DRAWS),
    hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=12),
    st.sampled_from([0, 2**32 - 4, 2**34 - 4, 2**64 - 4]),
    st.data(),
)
def test_any_shape_in_any_chunks(draw, shape, offset, data):
    name, options = draw
    if isinstance(options.get("p"), np.ndarray):
        fits = shape[data.draw(st.integers(0, len(shape))) :] or shape
        options = options | {"p": np.array(np.random.default_rng(0).random(fits))}
    seed = data.draw(st.sampled_from([-1, list(range(shape[0]))])) if shape else 3
    chunks = data.draw(st.tuples(*map(cuts, shape)) | st.sampled_from(["auto", -1, 5, "64 B"]))
    array = getattr(lazy, name)(shape, seed, offset, chunks=chunks, gpu=ONE_BLOCK, **options)
    assert_same_bits(array, getattr(sr, name)(shape, seed, offset, gpu=ONE_BLOCK, **options))


@pytest.mark.parametrize(
    "chunks", [0, -2, 1.5, "big", (2,), ((2, 2), (4,)), ((7, -2), (4,)), ((np.nan,), (4,))], ids=str
)
def test_chunks_that_do_not_tile_the_shape_are_refused(chunks):
    with pytest.raises(ValueError, match="chunks"):
        lazy.normal((5, 4), 1, chunks=chunks)


def test_one_of_a_hundred_million_chunks():
    array = lazy.normal((10**6, 10**6), 1, chunks=100)
    assert_same_bits(array[-3:, :5], sr.normal(array.shape, 1, index=np.s_[-3:, :5]))


def test_probabilities_may_be_lazy_too():
    array = lazy.bernoulli(SHAPE, 2, p=lazy.uniform(SHAPE[1:], 1, chunks=4), chunks=10)
    assert_same_bits(array, sr.bernoulli(SHAPE, 2, p=sr.uniform(SHAPE[1:], 1)))


def test_only_equal_draws_share_a_name():
    base = {"shape": 100, "seed": 1, "chunks": 10}
    changes = [{}, {"seed": 2}, {"offset": 4}, {"gpu": "T4"}, {"chunks": 20}, {"p": 0.2}]
    changes += [{"p": np.full(100, p)} for p in (0.2, 0.5)]
    names = [lazy.bernoulli(**base | change).name for change in changes]
    assert len({*names, lazy.dropout_mask(**base).name}) == len(changes) + 1
    assert lazy.bernoulli(**base).name == names[0]


def test_a_task_needs_only_its_own_chunk():
    array = lazy.normal((20_000, 2_000), 42, chunks=500)
    tracemalloc.start()
    try:
        array.max().compute(scheduler="sync")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 20


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lazy.normal(5, 1, std=-1), ValueError, "std"),
        (lambda: lazy.normal(5, 1, offset=3), ValueError, "offset"),
        (lambda: lazy.normal(5, 1, gpu="Voodoo"), ValueError, "Voodoo"),
        (lambda: lazy.normal((5, -1), 1), ValueError, "shape"),
        (lambda: lazy.normal((5, 2), [1, 2]), ValueError, "seed"),
        (lambda: lazy.normal(5, 1, index=0), TypeError, "index"),
        (lambda: lazy.normal(5, 1, out=np.empty(5)), TypeError, "out"),
        (lambda: lazy.bernoulli(2, 1, p=[0.5, 1.5]), ValueError, "1.5"),
        (lambda: lazy.bernoulli(5, 1, p=da.zeros(4)), ValueError, r"p has shape \(4,\)"),
    ],
)
def test_bad_arguments_raise_before_anything_is_computed(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_cluster_gives_the_same_values_after_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    victim = tmp_path / "victim"

    def die_once(chunk, block_id=None):
        if block_id == (5, 1) and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        time.sleep(0.01)  # Lets both workers take a share.
        return chunk

    array = lazy.normal((1000, 900), 42, gpu="H100", chunks=(128, 250))
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = client.run(os.getpid).values()
        values = array.map_blocks(die_once, meta=array._meta).compute()
    assert int(victim.read_text()) in workers
    assert values.tobytes() == sr.normal((1000, 900), 42, gpu="H100").tobytes()
