"""However odd a request, the NPU gives what the CPU gives: the same bits, or the same error."""

import math

import numpy as np
import pytest
from emulator import Exporter
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from npu_requests import DRAWS, FLOATS, distributions

import stateless_rng as sr

pytestmark = pytest.mark.usefixtures("npu", "small_chunks")

seeds = st.sampled_from([0, -1, 2**64 - 1])
offsets = st.sampled_from([0, 2**34 - 4, 2**64 - 4])
gpus = st.sampled_from([(1, 256), (3, 512), "H100", (4096, 2048)])
shapes = st.one_of(
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=7),
    st.sampled_from([(3001,), (2, 3002), (3002, 2), (1,) * 32]),
)


def outcome(request, device):
    try:
        result = np.asarray(request(device))
    except (TypeError, ValueError) as error:
        return repr(error)
    return result.dtype, result.shape, result.tobytes()


def assert_same_outcome(request):
    assert outcome(request, "npu") == outcome(request, "cpu")


@st.composite
def strides(draw, shape):
    """In elements, with the first element's place and the room that all need. They may overlap."""
    steps, size = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        if shape[axis] > 1:
            steps[axis] = draw(st.sampled_from([size, size, -size, 2 * size, -3 * size, 0, 1]))
            size = max(abs(steps[axis]) * shape[axis], size)
    reaches = [step * (length - 1) for step, length in zip(steps, shape, strict=True)]
    return steps, -sum(reach for reach in reaches if reach < 0), 1 + sum(map(abs, reaches))


def laid_out(memory, shape, dtype, layout, skip=0):
    steps, first, _ = layout
    size = dtype.itemsize
    return np.ndarray(shape, dtype, memory, skip + first * size, [step * size for step in steps])


@settings(max_examples=300)
@given(st.data(), st.sampled_from(DRAWS), shapes, gpus, seeds, offsets, st.integers(0, 3))
def test_any_out_on_the_host(data, choice, shape, gpu, seed, offset, skip):
    draw, options = choice
    index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    like = np.asarray(draw(shape, seed, index=index, **options))
    layout = data.draw(strides(like.shape))
    dtype = like.dtype.newbyteorder() if skip == 3 and like.dtype.kind != "V" else like.dtype

    def request(device):
        memory = np.ones(skip + layout[2] * dtype.itemsize, np.uint8)
        out = laid_out(memory, like.shape, dtype, layout, skip)
        draw(shape, seed, offset, gpu=gpu, index=index, out=out, device=device, **options)
        return memory

    assert_same_outcome(request)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(DRAWS), shapes, gpus, st.sampled_from(["npu", "auto", "cpu"]))
def test_any_out_on_the_device(npu, data, choice, shape, gpu, device):
    draw, options = choice
    seed = list(range(shape[0])) if shape and data.draw(st.booleans()) else 3
    dtype, layout = draw((), 1, **options).dtype, data.draw(strides(shape))
    out = Exporter(npu, (layout[2],), dtype, lambda whole: laid_out(whole, shape, dtype, layout))

    def request(where):
        on_npu = where == "npu"
        target = {"out": out, "device": device} if on_npu else {"out": out.part}
        try:
            draw(shape, seed, gpu=gpu, **target, **options)
        except ValueError as error:
            if "out overlaps itself" not in str(error):
                pytest.fail(str(error))
            return np.array(0)
        return out.read_whole() if on_npu else out.whole

    try:
        assert_same_outcome(request)
    finally:
        out.memory.free()


@settings(max_examples=150)
@given(st.data(), st.sampled_from(DRAWS), gpus, offsets)
def test_any_few_elements_of_a_vast_tensor(data, choice, gpu, offset):
    draw, options = choice
    shape = data.draw(st.sampled_from([(2**63 - 1,), (2**31 + 1, 2**31 - 1), (3, 2**29 + 1)]))
    index = []
    for length in shape:
        start = data.draw(st.sampled_from([0, length // 2 - 20, length - 1]))
        step = data.draw(st.sampled_from([1, -1, 3, length // 3, -length]))
        kept = range(length)[start::step][: data.draw(st.sampled_from([0, 1, 70]))]
        index.append(slice(kept.start, kept.stop if kept.stop >= 0 else None, step) if kept else 0)
    options = options | {"gpu": gpu, "index": tuple(index)}
    assert_same_outcome(lambda device: draw(shape, 1, offset, device=device, **options))


@given(st.sampled_from([np.s_[:], np.s_[::-1]]), st.sampled_from([0, 1, 7000]))
def test_probabilities_that_are_also_the_output(view, size):
    def request(device):
        p = sr.uniform(size, 1)
        return sr.bernoulli(size, 2, p=p[view], out=p, device=device)

    assert_same_outcome(request)


@settings(max_examples=300)
@given(
    st.data(),
    st.sampled_from([(0, 3), (1, 1), (1, 3002), (5, 7), (1501, 2)]),
    st.sampled_from([0, 1, 3, 700]),
    seeds,
    offsets,
)
def test_any_tables(data, shape, samples, seed, offset):
    def disguised(table):
        dtype = np.dtype(data.draw(st.sampled_from([*FLOATS, ">f4", ">f2"])))
        layout, skip = data.draw(strides(shape)), data.draw(st.integers(0, 1))
        array = laid_out(bytearray(1 + layout[2] * dtype.itemsize), shape, dtype, layout, skip)
        array[...] = table
        if array.size and data.draw(st.integers(0, 3)) == 3:
            array[-1, shape[1] // 2] = data.draw(st.sampled_from([math.nan, math.inf, -1, -0.0]))
        return array

    cdf, probs = map(disguised, distributions(*shape, np.float32))
    probs = data.draw(st.sampled_from([None, probs]))
    samples = min(samples, 3) if shape[0] > 5 else samples
    assert_same_outcome(
        lambda device: sr.sample_multinomial(
            cdf, samples, seed, offset, norm_probs=probs, device=device
        )
    )


@given(
    st.one_of(st.text("npuNPU:019-+ _\u0663\u00b2", max_size=3).map("npu".__add__), st.integers())
)
def test_any_device_name(device):
    generator = sr.CudaGenerator(1, gpu="T4")
    try:
        result = generator.normal(3, device=device).tolist()
    except (RuntimeError, ValueError) as error:
        result = "device" in str(error), generator.offset
    assert result in ((True, 0), sr.normal(3, 1, gpu="T4").tolist())
