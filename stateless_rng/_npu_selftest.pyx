"""Compares a device with the CPU, value for value, before it is trusted with a request."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from stateless_rng cimport _core
from stateless_rng._core cimport sr_axis, sr_counter, sr_fill, sr_sample, sr_table
from stateless_rng._npu_jobs cimport Fill, Job, Sample, new_fill, new_sample
from stateless_rng._npu_module cimport Device

from typing import NamedTuple

import numpy as np

from stateless_rng._draw import CORE_DTYPES
from stateless_rng._dtypes import numpy_dtype
from stateless_rng._gpus import DEFAULT_GPU, gpu_threads
from stateless_rng._npu_module import NpuError

cnp.import_array()

SEED = 0x0123456789ABCDEF

# Philox run backwards: under SEED, the (block, subsequence) that gives each four words.
EXTREME_COUNTERS = {
    "0 0 ffffffff ffffffff": (0x4DEE64187D36640A, 0x8CF17A078F408796),
    "0 ffffffff ffffffff 0": (0xD20DA8A22BC31A6B, 0xB92C8C5781F4AA05),
    "ffffffff ffffffff 0 0": (0xB8D3B6477D868E97, 0x47524D847BD8E772),
}

# A sample's counter cannot be chosen. These seeds start with ffffffb3, for u = 1, and with 3a.
EXTREME_SEEDS = (16390493, 12121362)

cdef uint64_t GPU_THREADS = 512, SWEEP = 4 * GPU_THREADS, CHUNK = 1501
cdef tuple FLOATS = ("float32", "float16", "bfloat16")
cdef tuple INTEGERS = ("int8", "int16", "int32", "int64")


class Distribution(NamedTuple):
    name: str
    code: int
    dtype: str
    first: object = 0
    second: object = 0


cdef list distributions():
    """Each transform with each dtype, and parameters that reach both ends of float32's range."""
    listed = []
    for name, code, dtypes, parameters in [
        ("normal", _core.SR_NORMAL, FLOATS, [(0.3, 1.7), (1e-39, 1e-38), (0, 3e38)]),
        ("uniform", _core.SR_UNIFORM, FLOATS, [(-0.7, 2.1), (0, 1e-39)]),
        ("exponential", _core.SR_EXPONENTIAL, FLOATS, [(0.7,), (3e38,)]),
        ("bernoulli", _core.SR_BERNOULLI, INTEGERS + FLOATS, [(0.3,)]),
        ("bernoulli", _core.SR_BERNOULLI_EACH, INTEGERS + FLOATS, [()]),
        ("dropout_mask", _core.SR_DROPOUT, ("float16", "float32", "float64"), [(0.3,)]),
        ("randint", _core.SR_RANDINT, INTEGERS + FLOATS, [(-5, 103)]),
        ("randint", _core.SR_RANDINT, ("int32", "int64"), [(-7, 2**30 + 3)]),
        ("sequential normal", _core.SR_NUMPY_NORMAL, ("float32",), [(0, 1)]),
        ("sequential uniform", _core.SR_NUMPY_UNIFORM, ("float32",), [(0, 1)]),
        ("sequential words", _core.SR_WORDS, ("int32",), [()]),
    ]:
        listed += [Distribution(name, code, dtype, *p) for dtype in dtypes for p in parameters]
    return listed


def trial_fill(draw, count, counter=(2**32 - 2, 0), skip=0, step=1, threads=GPU_THREADS):
    """Every `step`th of `count` elements, into an array that is the first of its `memory`."""
    cdef sr_fill job
    memset(&job, 0, sizeof(job))
    job.draw.dtype = CORE_DTYPES[draw.dtype]
    job.draw.count = count
    job.draw.gpu_threads = threads
    if draw.code == _core.SR_RANDINT:
        job.draw.low, job.draw.span = draw.first % 2**64, draw.second - draw.first
    _core.describe(&job.draw, draw.code, draw.first, draw.second)
    job.draw.origin = sr_counter(counter[0], counter[1])
    job.draw.skip = skip

    size = count // step
    out, seeds = np.empty(size, f"u{_core.dtype_size(job.draw.dtype)}"), np.array([SEED], np.uint64)
    _core.fill_flat(&job, <uint64_t *>cnp.PyArray_DATA(seeds), cnp.PyArray_DATA(out))
    job.axes[1] = sr_axis(size, step, out.itemsize)
    chances = None
    if draw.code == _core.SR_BERNOULLI_EACH:
        chances = (np.arange(size, dtype=np.float32) + 7) % 11 / 10
        job.chances = <float *>cnp.PyArray_DATA(chances)
    fill = new_fill(&job, False)
    fill.memory = (out, seeds, chances)
    return fill


cdef sr_table dense_table(cnp.ndarray array, str dtype):
    return sr_table(
        cnp.PyArray_BYTES(array), array.strides[0], array.itemsize, CORE_DTYPES[dtype], False, 0, 0
    )


cdef Sample trial_sample(str dtype, bint with_probs, uint64_t rows, uint64_t samples, seed=SEED):
    """Rows with impossible categories at both ends and within, subnormals, and a short sum."""
    weights = np.arange(3, 3 + rows * 37).reshape(rows, 37) ** 2 % 7 / 1.0
    weights[:, [0, 1, -2, -1]] = 0
    weights *= 0.99 / weights.sum(axis=1, keepdims=True)
    cdf = weights.cumsum(axis=1).astype(numpy_dtype(dtype))
    probs = weights.astype(cdf.dtype)
    probs.view(f"u{probs.itemsize}")[:, [5, -2]] = 1
    out = np.empty(rows * samples, np.uint64)

    cdef sr_sample job
    memset(&job, 0, sizeof(job))
    job.cdf = dense_table(cdf, dtype)
    if with_probs:
        job.probs = dense_table(probs, dtype)
    job.classes, job.samples, job.split.rows, job.seed = cdf.shape[1], samples, rows, seed
    job.out = <int64_t *>cnp.PyArray_DATA(out)
    sample = new_sample(&job)
    sample.memory = (out, cdf, probs)
    return sample


def sampling_trials(uint64_t device_threads):
    for dtype in FLOATS:
        for with_probs in (False, True):
            name = f"{dtype} sample_multinomial" + " with norm_probs" * with_probs
            yield name, trial_sample(dtype, with_probs, 50, 131), CHUNK
            for seed in EXTREME_SEEDS:
                yield f"{name}, seed {seed}", trial_sample(dtype, with_probs, 1, 4, seed), CHUNK
        count = device_threads + 131
        yield f"{name}, more than a launch has threads", trial_sample(dtype, 1, 1, count), count


def trials(uint64_t device_threads):
    """Yields what is tried, the job, and the chunk to run it with."""
    kernels = set()
    for draw in distributions():
        name = f"{draw.dtype} {draw.name}"
        sequential = draw.name.startswith("sequential")
        job = trial_fill(draw, 3 * SWEEP + 8, skip=3 * sequential)
        yield name, job, CHUNK
        if not sequential:
            yield f"{name}, sliced", trial_fill(draw, 3 * SWEEP + 8, counter=(5, 0), step=3), CHUNK
        for words, counter in EXTREME_COUNTERS.items():
            yield f"{name} of the words {words}", trial_fill(draw, SWEEP, counter), SWEEP
        kernel = (<Fill>job).job.draw.transform
        if kernel not in kernels:
            kernels.add(kernel)
            count = 4 * device_threads + 3 * SWEEP
            name += ", more than a launch has threads"
            yield name, trial_fill(draw, count), count
            if not sequential:
                yield f"{name}, sliced", trial_fill(draw, count, step=3), count
    yield from sampling_trials(device_threads)


def self_test(Device device not None):
    """Raises NpuError, naming the first difference."""
    cdef Job job
    for name, job, chunk in trials(device.handle.threads):
        out = job.memory[0]
        job.run_on_cpu()
        expected = out.copy()
        np.invert(out, out=out)
        try:
            job.run_on_npu(device, chunk)
        except NpuError as error:
            raise type(error)(f"its self-test failed on {name}: {error}") from None
        if not np.array_equal(out, expected):
            position = np.flatnonzero(out != expected)[0]
            raise NpuError(
                f"its self-test failed on {name}: value {position} has bits "
                f"{out.flat[position]:#x}, but the CPU's has {expected.flat[position]:#x}"
            )


def plain_normals(uint64_t count):
    """A typical job, with an output of its own."""
    normal = Distribution("normal", _core.SR_NORMAL, "float32", 0, 1)
    return trial_fill(normal, count, threads=gpu_threads(DEFAULT_GPU))
