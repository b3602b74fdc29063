"""A shadow, and how the kernel is to read what it averages."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uintptr_t

from stateless_rng cimport _core
from stateless_rng._core cimport sr_dtype
from stateless_rng._ema_blocks cimport allocate, memory_order
from stateless_rng._ema_memory cimport placement, unwrapped

import functools
import weakref

import numpy as np

from stateless_rng._arrays import as_array
from stateless_rng._draw import CORE_DTYPES
from stateless_rng._dtypes import FLOATS, native
from stateless_rng._ema_naming import checked_name
from stateless_rng._tensors import is_torch_tensor

cnp.import_array()

cdef object ndarray = np.ndarray
cdef tuple PLAIN_NUMBERS = (float, int, np.generic, list, tuple, range)


@functools.lru_cache
def name_of(dtype):
    """NumPy takes longer to work a name out than to copy a small variable."""
    return dtype.name


@functools.lru_cache
def shadow_dtype(dtype):
    """16-bit floats are widened, or a small update would round away."""
    if dtype.name in ("float16", "bfloat16"):
        return np.dtype("float32")
    return native(dtype)


cdef str label_of(str name, bint is_value):
    return f"{'value' if is_value else 'variable'} {name!r}"


cdef bint is_plain_numbers(given) except -1:
    """Whether the dtype of `given` is an accident of how it was written down."""
    return isinstance(given, PLAIN_NUMBERS)


cdef cnp.ndarray readable(str label, given, bint is_value):
    """An array of a dtype that the kernel reads."""
    array = as_array(label, given, is_value)  # the view of a value is not kept
    if name_of(array.dtype) not in CORE_DTYPES:
        found = type(given).__name__ if array.dtype == object else array.dtype
        raise TypeError(f"{label} must hold {', '.join(FLOATS)} or integers, not {found}")
    return array.astype(native(array.dtype), copy=False)


@cython.final
cdef class Shadow:
    """One average. Its memory is laid out like its variable's, so that both are read in order."""

    def __cinit__(self, str name, bint is_value, dtype, tuple shape, tuple axis_order):
        self.name, self.is_value, self.label = name, is_value, label_of(name, is_value)
        if sorted(axis_order) != list(range(len(shape))) or len(shape) > SR_EMA_MAX_AXES:
            raise ValueError(f"{self.label} has shape {shape} but axes {axis_order}")
        self.dtype, self.shape, self.axis_order = dtype, shape, axis_order
        self.average_dtype, self.is_float = shadow_dtype(dtype), name_of(dtype) in FLOATS
        self.given_dtype = CORE_DTYPES[name_of(dtype)]
        self.own_dtype = CORE_DTYPES[name_of(self.average_dtype)]
        for place, axis in enumerate(reversed(axis_order)):
            self.fastest_first[place] = axis

    cdef cnp.ndarray checked(self, given, sr_dtype *dtype):
        """The general way to an array of the right shape and dtype."""
        array = readable(self.label, given, self.is_value)
        if self.is_float and is_plain_numbers(given):
            dtype[0] = self.own_dtype
            return array.astype(self.average_dtype, copy=False)
        if array.dtype != self.dtype:
            raise ValueError(f"{self.label} was {self.dtype} and is now {array.dtype}")
        return array

    cpdef object known_view(self, given):
        """The view that is kept of this tensor, or else the tensor."""
        with cython.critical_section(self):
            view, where = self.view, self.view_placement
        if where is None or cnp.PyArray_Check(given) or placement(given) != where:
            return given
        # A pending negation leaves the placement as it was.
        return view if given is self.given or not given.is_neg() else given

    cdef cnp.ndarray read(self, given, sr_dtype *dtype):
        dtype[0] = self.given_dtype
        if type(given) is float and self.own_dtype == _core.SR_FLOAT64:
            return cnp.PyArray_FROM_O(given)
        if type(given) is not ndarray:
            given = unwrapped(given) if self.is_value else self.known_view(given)
        if type(given) is ndarray and (<cnp.ndarray>given).descr is self.dtype:
            return given
        array = self.checked(given, dtype)
        self.keep_view(given, array)
        return array

    cdef keep_view(self, given, array):
        if not self.is_value and is_torch_tensor(given):
            where = placement(given)
            with cython.critical_section(self):
                self.view, self.view_placement = array, where

    cdef int describe(self, given, sr_ema_entry *entry, list keep_alive) except -1:
        cdef cnp.ndarray values = self.read(given, &entry.dtype)
        cdef int ndim = cnp.PyArray_NDIM(self.array), count = 0, place
        if not cnp.PyArray_SAMESHAPE(values, self.array):
            found = (<object>values).shape
            raise ValueError(f"{self.label} had shape {self.shape} and now has {found}")
        entry.shadow = cnp.PyArray_BYTES(self.array)
        # A view of this very average, reversed say, would be read while it is written.
        if <uintptr_t>(cnp.PyArray_BYTES(values) - entry.shadow) < self.size:
            values = cnp.PyArray_NewCopy(values, cnp.NPY_KEEPORDER)
        keep_alive.append(values)
        entry.values = cnp.PyArray_BYTES(values)
        entry.count = 1

        # Axes that continue one another are merged.
        cdef sr_ema_axis axes[SR_EMA_MAX_AXES]
        cdef sr_ema_axis axis
        for place in range(ndim):
            axis.length = cnp.PyArray_DIM(values, self.fastest_first[place])
            axis.stride = cnp.PyArray_STRIDE(values, self.fastest_first[place])
            entry.count *= axis.length
            if count and axis.stride == axes[count - 1].stride * <int64_t>axes[count - 1].length:
                axes[count - 1].length *= axis.length
            elif axis.length != 1:
                axes[count] = axis
                count += 1
        if count == 1 and axes[0].stride == <int64_t>_core.dtype_size(entry.dtype):
            count = 0
        entry.axis_count = count
        if count:
            kept = PyBytes_FromStringAndSize(<char *>axes, count * sizeof(sr_ema_axis))
            keep_alive.append(kept)
            entry.axes = <const sr_ema_axis *><const char *>kept
        return 0

    def check(self, given):
        """Raise as an update would."""
        cdef sr_ema_entry entry
        self.describe(given, &entry, [])

    cpdef bind(self, given, source):
        kind, held = type(given), given
        if self.is_value:  # a loss must not keep its graph alive
            held = weakref.ref(given) if kind.__weakrefoffset__ else None
        with cython.critical_section(self):
            if kind is not self.given_type:
                self.given_type, self.is_tensor = kind, is_torch_tensor(given)
            self.given, self.source = held, source

    @cython.critical_section
    cdef double debiased(self, double rate) noexcept:
        """The rate that keeps the shadow equal to the biased average over the sum of weights."""
        self.weight += rate * (1 - self.weight)
        return rate / self.weight if self.weight > 0 else 0


def give_memory(list shadows):
    cdef Shadow shadow
    layouts = [(shadow.average_dtype, shadow.shape, shadow.axis_order) for shadow in shadows]
    for shadow, array in zip(shadows, allocate(layouts)):
        shadow.array, shadow.size = array, array.nbytes


cdef list first_shadows(dict named, bint are_values, bint start_at_zero):
    cdef Shadow shadow
    shadows, arrays = [], []
    for name, given in named.items():
        name = checked_name(name)
        array = readable(label_of(name, are_values), given, are_values)
        if are_values and array.dtype.kind in "iub" and is_plain_numbers(given):
            array = array.astype(np.float64)
        shadow = Shadow(name, are_values, array.dtype, array.shape, memory_order(array))
        shadow.keep_view(given, array)
        shadows.append(shadow)
        arrays.append(array)
    give_memory(shadows)
    for shadow, array in zip(shadows, arrays):
        shadow.array[...] = 0 if start_at_zero else array
    return shadows
