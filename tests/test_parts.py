"""However a tensor is sliced, seeded by rows, laid out or shared among threads, its bits hold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, assert_same_bits

import stateless_rng as sr
from stateless_rng import _core

DRAWS = [
    *(
        (name, {"dtype": dtype})
        for name in ("normal", "uniform", "exponential")
        for dtype in FLOATS
    ),
    *(("dropout_mask", {"dtype": dtype, "p": 0.3}) for dtype in FLOATS),
    *(("bernoulli", {"dtype": dtype, "p": 0.3}) for dtype in ("bool", "int64", *FLOATS)),
    *(("bernoulli", {"dtype": dtype, "p": "each"}) for dtype in ("bool", "float64")),
    *(
        ("randint", {"dtype": d, "low": -9, "high": 99})
        for d in ("int8", "int16", "int64", *FLOATS)
    ),
    *(("randint", {"dtype": d, "high": 2**30}) for d in ("int32", "uint64", "float64")),
]
near_wraps = st.sampled_from([0, 2**34 - 4, 2**34, 2**63, 2**64 - 4])
gpus = st.sampled_from([(1, 256), (3, 256), (2, 1024), "T4"])
shapes = st.one_of(
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=12),
    st.tuples(st.integers(1, 6), st.integers(1, 4000)),
)


def bind(draw, shape, **common):
    name, options = draw
    if isinstance(options.get("p"), str):
        options = options | {"p": np.array(np.random.default_rng(0).random(shape))}
    return lambda *start, **more: getattr(sr, name)(shape, *start, **options | common | more)


@settings(max_examples=1000)
@given(st.sampled_from(DRAWS), shapes, gpus, st.integers(0, 2**64 - 1), near_wraps, st.data())
def test_a_part_equals_the_whole_sliced(draw, shape, gpu, seed, offset, data):
    index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    function = bind(draw, shape, gpu=gpu)
    expected, part = function(seed, offset)[index], function(seed, offset, index=index)
    assert type(part) is type(expected)
    assert_same_bits(part, expected)


@settings(max_examples=400)
@given(
    st.sampled_from(DRAWS), gpus, near_wraps, st.integers(0, 9000), st.integers(1, 900), st.data()
)
def test_a_long_strided_run_equals_the_whole_sliced(draw, gpu, offset, start, step, data):
    step = data.draw(st.sampled_from([step, -step, step % 9 + 1, -(2 ** (step % 5))]))
    index = np.s_[start if step > 0 else -1 - start :: step]
    function = bind(draw, data.draw(st.integers(10_000, 90_000)), gpu=gpu)
    assert_same_bits(function(7, offset, index=index), function(7, offset)[index])


@settings(max_examples=400)
@given(st.sampled_from(DRAWS), shapes, gpus, st.integers(0, 7), st.data())
def test_any_out_is_filled_and_nothing_around_it(draw, shape, gpu, misalignment, data):
    function = bind(draw, shape, gpu=gpu)
    expected = function(5)
    order = data.draw(st.permutations(range(len(shape))))
    steps = [data.draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in shape]

    def view_in(memory):
        room = [shape[axis] * abs(steps[axis]) for axis in order]
        base = np.ndarray(room, expected.dtype, memory, 64 + misalignment)
        return base.transpose(np.argsort(order))[(*(np.s_[::step] for step in steps), ...)]

    size = 200 + expected.nbytes * int(np.prod(np.abs(steps)))
    memory, wanted = bytearray(b"\1" * size), bytearray(b"\1" * size)
    out = view_in(memory)
    assert function(5, out=out) is out
    view_in(wanted)[...] = expected
    assert memory == wanted


@settings(max_examples=300)
@given(st.sampled_from(DRAWS), shapes.filter(len), gpus, st.data())
def test_each_row_equals_its_seed_alone(draw, shape, gpu, data):  # diffusers#612
    seeds = data.draw(
        st.lists(st.integers(-(2**63), 2**64 - 1), min_size=shape[0], max_size=shape[0])
    )
    name, options = draw
    if options.get("p") == "each":
        draw = (name, options | {"p": np.full(shape[1:], 0.3)}) if shape[1:] else DRAWS[0]
    batch = bind(draw, shape, gpu=gpu)
    whole = batch(seeds, 4)
    for row, seed in zip(whole, seeds, strict=True):
        assert_same_bits(row, bind(draw, shape[1:], gpu=gpu)(seed, 4))
    index = data.draw(hnp.basic_indices(shape))
    assert_same_bits(batch(seeds, 4, index=index), whole[index])


@pytest.mark.parametrize("draw", DRAWS, ids=str)
def test_threads_and_instruction_sets_change_nothing(draw):
    function = bind(draw, (2, 150_004), gpu=(5, 2048))
    sr.set_num_threads(1)
    whole, before = function(9), sr.instruction_set()
    for threads, isa in zip((3, 2, 4), _core.supported_instruction_sets() * 3, strict=False):
        sr.set_num_threads(threads)
        _core.use_instruction_set(isa)
        try:
            for index in (..., np.s_[:, 777:], np.s_[::-1, ::-1], np.s_[:, 1::2]):
                assert_same_bits(function(9, index=index), whole[index])
        finally:
            _core.use_instruction_set(before)


@pytest.mark.parametrize("shape", [(7, 5), (401, 123)])
@pytest.mark.parametrize("axis", [0, 1])
def test_uneven_shards_make_up_the_whole(shape, axis):  # pytorch#168058
    whole = sr.CudaGenerator(3, gpu="T4")
    expected, shards = whole.normal(shape), []
    for cut in (np.s_[:2], np.s_[2:2], np.s_[2:3], np.s_[3:]):
        rank = sr.CudaGenerator(3, gpu="T4")
        shards.append(rank.normal(shape, index=(slice(None),) * axis + (cut,)))
        assert rank.offset == whole.offset
    assert_same_bits(np.concatenate(shards, axis), expected)


def test_a_block_of_a_vast_tensor_is_the_same_by_rows_and_by_elements():
    shape = (10**6, 10**5)
    block = sr.normal(shape, 1, index=np.s_[499_500:500_500, -1000:])  # spans two pieces
    assert_same_bits(sr.normal(shape, 1, index=np.s_[499_500:500_500, -1000::7]), block[:, ::7])
    start = 500_499 * 10**5 + 99_000
    assert_same_bits(sr.normal(10**11, 1, index=np.s_[start : start + 1000]), block[-1])


def test_the_largest_tensor_and_the_largest_steps():
    n = 2**63 - 1
    ends = sr.normal(n, 1, index=np.s_[:: n - 1])
    assert_same_bits(ends, [sr.normal(n, 1, index=0), sr.normal(n, 1, index=-1)])
    assert_same_bits(sr.normal(9, 1, index=np.s_[:: -(10**30)]), sr.normal(9, 1)[-1:])


@pytest.mark.parametrize("index", [[0, 1], np.array([0]), True, np.ones(3, bool), 0.5, "a"])
def test_an_advanced_index_is_refused(index):
    with pytest.raises(TypeError, match="index"):
        sr.normal((3, 3), 1, index=index)


@pytest.mark.parametrize("index", [3, (0, -4), (0, 0, 0), (..., ...), np.s_[::0]])
def test_an_index_that_does_not_fit_is_refused(index):
    with pytest.raises(ValueError, match="index"):
        sr.normal((3, 3), 1, index=index)
