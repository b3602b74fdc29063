"""Numbers and shapes as people pass them. Compiled, because every small draw pays for these."""

from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_AsUnsignedLongLongMask
from libc.stdint cimport INT64_MAX

import numbers
import operator

import numpy as np

from stateless_rng._arrays import as_array

cdef object UINT64_END = 2**64, MAX_SEEDS = 2**32, DTYPE = np.dtype
cdef Py_ssize_t MAX_DIMENSIONS = 64


cdef object only_item(str name, value):
    """The Python number in a NumPy scalar, or in an array or tensor of one element."""
    if not hasattr(value, "shape"):
        return value
    array = as_array(name, value)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return array.item()


cpdef object whole_number(str name, value):
    if type(value) is int:
        return value
    number = only_item(name, value)
    if isinstance(number, float):
        if not number.is_integer():
            raise ValueError(f"{name} must be a whole number, not {value!r}")
        if abs(number) > 2.0**53:
            raise ValueError(f"{name}={value!r} is a float too large to be exact; pass an int")
        return int(number)
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return int(operator.index(number))


cpdef double real_number(str name, value) except? -1:
    if type(value) is float:
        return value
    number = value if type(value) is int else only_item(name, value)
    if type(number) is not int and not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be one real number, not {value!r}")
    try:
        return float(number)
    except OverflowError:
        raise ValueError(f"{name}={value!r} is too large for a float") from None


def is_sequence(value):
    """Whether a seed or a shape is several numbers rather than one."""
    if isinstance(value, (tuple, list, range)):
        return True
    return not isinstance(value, (type, DTYPE)) and getattr(value, "ndim", 0) > 0


cpdef object length_of(sequence):
    """Also for a range that is too long for `len`."""
    if type(sequence) is range and sequence:
        return sequence.index(sequence[-1]) + 1
    return len(sequence)


cpdef tuple checked_shape(shape):
    if type(shape) is int or (type(shape) is not tuple and not is_sequence(shape)):
        shape = (shape,)
    if length_of(shape) > MAX_DIMENSIONS:
        raise ValueError(f"shape has {length_of(shape)} dimensions; the limit is {MAX_DIMENSIONS}")
    cdef tuple lengths = tuple(shape)
    cdef long long count, size = 1
    cdef int overflow = 0
    for length in lengths:
        if type(length) is not int:
            return checked_shape(tuple([whole_number("shape", entry) for entry in lengths]))
        count = PyLong_AsLongLongAndOverflow(length, &overflow)
        if overflow > 0 or count > INT64_MAX // size:
            raise ValueError(f"shape {lengths} has more than 2**63 - 1 elements")
        if count < 0:
            raise ValueError(f"shape {lengths} has a negative length")
        size *= count or 1
    return lengths


cdef bint fits_64_bits(number, bint may_be_negative) except -1:
    cdef int overflow = 0
    cdef long long value = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow:
        return overflow > 0 and number < UINT64_END
    return may_be_negative or value >= 0


cpdef uint64_t checked_seed(seed) except? 1:
    """A negative seed is its two's complement, as in PyTorch."""
    number = whole_number("seed", seed)
    if not fits_64_bits(number, True):
        raise ValueError(f"seed must fit 64 bits, from -2**63 to 2**64 - 1, not {number}")
    return PyLong_AsUnsignedLongLongMask(number)


def limit_seed_count(seeds):
    if length_of(seeds) > MAX_SEEDS:
        raise ValueError(f"seed lists {length_of(seeds)} numbers; the limit is 2**32")


def checked_seeds(seeds):
    """A new uint64 array."""
    if getattr(seeds, "ndim", 1) != 1:
        raise ValueError(f"seed must be one number or a flat sequence, not of shape {seeds.shape}")
    limit_seed_count(seeds)
    if hasattr(seeds, "shape"):
        seeds = as_array("seed", seeds)
        if seeds.dtype.kind in "iu":
            return seeds.astype(np.uint64)
    return np.fromiter(map(checked_seed, seeds), np.uint64, len(seeds))


cpdef uint64_t checked_offset(offset) except? 1:
    number = whole_number("offset", offset)
    cdef uint64_t words = PyLong_AsUnsignedLongLongMask(number)
    if not fits_64_bits(number, False) or words % 4:
        raise ValueError(f"offset must be a multiple of 4 from 0 to 2**64 - 4, not {number}")
    return words
