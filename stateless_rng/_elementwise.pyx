"""PyTorch's elementwise CUDA draws, as pure functions of a seed and an offset.

The arguments that they share:

shape   The whole tensor's shape.
seed    The number given to `torch.manual_seed`, or a sequence with one seed for each row.
offset  The generator's offset before the draw: a multiple of 4.
gpu     A model's name, or (sms, threads_per_sm).
out     An array or CPU tensor to fill and return. Its dtype is then the default.
index   A basic index: only `full[index]` is computed.
device  "auto", "cpu", "npu" or "npu:N". The result is the same on each.
"""

cimport numpy as cnp
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from libc.stdint cimport uint32_t

from stateless_rng cimport _core
from stateless_rng._arguments cimport real_number, whole_number
from stateless_rng._draw cimport Draw, checked_dtype, start_draw

import numpy as np

from stateless_rng._arguments import is_sequence
from stateless_rng._arrays import as_array, exports_array
from stateless_rng._draw import CORE_DTYPES
from stateless_rng._dtypes import FLOATS, INTEGERS, WHOLE_NUMBERS, native
from stateless_rng._gpus import DEFAULT_GPU

cnp.import_array()

_RANDINT_DTYPES = INTEGERS + FLOATS
_BERNOULLI_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64") + FLOATS


def normal(shape, seed, offset=0, *, mean=0.0, std=1.0, dtype=None, gpu=DEFAULT_GPU, out=None,
           index=..., device="auto"):
    """What `torch.randn` and `Tensor.normal_(mean, std)` draw on `gpu`. float32 by default."""
    mean, std = real_number("mean", mean), real_number("std", std)
    if not std >= 0:
        raise ValueError(f"std must be zero or more, not {std}")
    cdef Draw draw = start_draw(shape, seed, offset, dtype, FLOATS, gpu, out, index, device)
    if not draw.describe(_core.SR_NORMAL, mean, std):
        raise ValueError(f"mean={mean} and std={std} must be finite for a {draw.dtype} draw")
    return draw.run()


def offset_step(shape, *, dtype=None, gpu=DEFAULT_GPU):
    """The offset that a normal, uniform or exponential draw of this shape uses up."""
    cdef Draw draw = start_draw(shape, 0, 0, dtype, FLOATS, gpu, None, ..., "cpu")
    draw.describe(_core.SR_NORMAL)
    return _core.offset_step(&draw.job.draw)


def uniform(shape, seed, offset=0, *, low=0.0, high=1.0, dtype=None, gpu=DEFAULT_GPU, out=None,
            index=..., device="auto"):
    """What `torch.rand` and `Tensor.uniform_(low, high)` draw on `gpu`. float32 by default."""
    low, high = real_number("low", low), real_number("high", high)
    if not low <= high:
        raise ValueError(f"low={low} must not be above high={high}, and neither may be NaN")
    cdef Draw draw = start_draw(shape, seed, offset, dtype, FLOATS, gpu, out, index, device)
    if not draw.describe(_core.SR_UNIFORM, low, high):
        raise ValueError(f"low={low}, high={high} and their difference must fit {draw.dtype}")
    return draw.run()


def exponential(shape, seed, offset=0, *, rate=1.0, dtype=None, gpu=DEFAULT_GPU, out=None,
                index=..., device="auto"):
    """What `Tensor.exponential_(rate)` draws on `gpu`. float32 by default."""
    rate = real_number("rate", rate)
    if not rate > 0:
        raise ValueError(f"rate must be positive, not {rate}")
    cdef Draw draw = start_draw(shape, seed, offset, dtype, FLOATS, gpu, out, index, device)
    if not draw.describe(_core.SR_EXPONENTIAL, rate):
        raise ValueError(f"rate={rate} is too small for a {draw.dtype} draw")
    return draw.run()


def randint(shape, seed, offset=0, *, low=0, high, dtype=None, gpu=DEFAULT_GPU, out=None,
            index=..., device="auto"):
    """What `torch.randint(low, high, shape)` draws on `gpu`: below `high`. int64 by default."""
    low, high = whole_number("low", low), whole_number("high", high)
    if low >= high:
        raise ValueError(f"low={low} must be below high={high}")
    cdef Draw draw = start_draw(
        shape, seed, offset, dtype, _RANDINT_DTYPES, gpu, out, index, device
    )
    least, greatest = WHOLE_NUMBERS[draw.dtype]
    if low < least or high - 1 > greatest:
        raise ValueError(
            f"low={low} and high={high} do not fit {draw.dtype}, which holds {least} to {greatest}"
        )
    if high - low >= 2**64:
        raise ValueError(f"low={low} and high={high} must be less than 2**64 apart")
    draw.job.draw.low, draw.job.draw.span = PyLong_AsUnsignedLongLongMask(low), high - low
    draw.describe(_core.SR_RANDINT)
    return draw.run()


cdef double _probability(p) except -1:
    number = real_number("p", p)
    if not 0 <= number <= 1:
        raise ValueError(f"p must be from 0 to 1, not {number}")
    return number


cdef bint is_plainly_chances(cnp.ndarray array) noexcept:
    """Whether it is contiguous float32 from +0 to 1: as unsigned integers, those come first."""
    if cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT32 or not cnp.PyArray_ISCARRAY_RO(array):
        return False
    cdef const uint32_t *bits = <uint32_t *>cnp.PyArray_DATA(array)
    cdef uint32_t bits_of_one = 0x3F800000, signs = 0
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(array)):
        signs |= bits[i] | (bits_of_one - bits[i])
    return signs >> 31 == 0


def _chances(p, Draw draw, index):
    """The part's probabilities, as the kernel reads them."""
    array = as_array("p", p, brief=True)
    checked_dtype(native(array.dtype), _RANDINT_DTYPES, "the dtype of p")
    try:
        array = array if array.shape == draw.shape else np.broadcast_to(array, draw.shape)
    except ValueError:
        raise ValueError(f"p has shape {array.shape}, which does not fit {draw.shape}") from None
    part = array if index is Ellipsis else np.asarray(array[index])
    if not is_plainly_chances(part):
        if part.size and not (part.min() >= 0 and part.max() <= 1):
            raise ValueError(f"p must be from 0 to 1, not {part[~((part >= 0) & (part <= 1))][0]}")
    chances = cnp.PyArray_FROM_OTF(
        part, cnp.NPY_FLOAT32, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    if draw.dtype == "float64" and part.dtype.itemsize > 4:
        # The GPU then compares a float32 with p in float64: the same as with p rounded down.
        return np.where(chances > part, np.nextafter(chances, np.float32(0)), chances)
    if draw.target is not None and np.may_share_memory(chances, draw.target):
        return chances.copy()
    return chances


def bernoulli(shape, seed, offset=0, *, p=0.5, dtype=None, gpu=DEFAULT_GPU, out=None, index=...,
              device="auto"):
    """What `Tensor.bernoulli_(p)` draws on `gpu`. bool by default.

    `p` is a number, or an array that broadcasts to `shape`, as for `torch.bernoulli(p)`.
    PyTorch gives the two different streams.
    """
    cdef Draw draw = start_draw(
        shape, seed, offset, dtype, _BERNOULLI_DTYPES, gpu, out, index, device
    )
    if type(p) is not float and (is_sequence(p) or (not draw.shape and exports_array(p))):
        draw.describe(_core.SR_BERNOULLI_EACH)
        return draw.run(_chances(p, draw, index))
    draw.describe(_core.SR_BERNOULLI, _probability(p))
    return draw.run()


def dropout_mask(shape, seed, offset=0, *, p=0.5, dtype=None, gpu=DEFAULT_GPU, out=None, index=...,
                 device="auto"):
    """The mask of `torch.native_dropout(x, p, True)` on `gpu`: True where an element is kept.

    `dtype` is that of x, float32 by default. The mask, and so `out`, is bool.
    """
    p = _probability(p)
    cdef Draw draw = start_draw(shape, seed, offset, None, ("bool",), gpu, out, index, device)
    if dtype is None:
        dtype = "float32"
    draw.job.draw.dtype = CORE_DTYPES[checked_dtype(dtype, FLOATS, "dtype")]
    draw.describe(_core.SR_DROPOUT, p)
    return draw.run(None, p < 1)  # PyTorch drops everything without drawing
