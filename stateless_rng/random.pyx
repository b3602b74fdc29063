"""A numpy.random.Generator whose bulk draws run the SIMD kernels.

Only arguments in plainly valid form take a fast path. All others go to NumPy's own method, so its
errors are raised here too, before the state has moved.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from libc.math cimport isfinite, isnan, signbit
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from stateless_rng cimport _core
from stateless_rng._backend cimport checked_device
from stateless_rng._bulk cimport fill_integers, fill_normals, next_normal
from stateless_rng._core cimport SR_FLOAT32, SR_FLOAT64, sr_dtype
from stateless_rng.philox cimport Philox4x32, key_or_sequence

import numpy as np

from stateless_rng._draw import CORE_DTYPES

cnp.import_array()

__all__ = ["Generator", "default_rng"]

cdef object Base = np.random.Generator, empty = np.empty, as_dtype = np.dtype
cdef object float32 = np.float32, float64 = np.float64, int64 = np.int64, integer = np.integer
cdef object FLOAT32 = np.dtype(float32), FLOAT64 = np.dtype(float64), INT64 = np.dtype(int64)
cdef object WORD_VALUES = 2**32
# NumPy's normals are another stream, so its checks of their arguments run on this generator.
cdef object checker = Base(np.random.SFC64(0))

# dtype: (the core's dtype, bits, least, greatest)
cdef dict INTEGER_DTYPES = {np.dtype(bool): (CORE_DTYPES["bool"], 1, 0, 1)}
for _name in CORE_DTYPES:
    if "int" in _name:
        _info = np.iinfo(_name)
        INTEGER_DTYPES[_info.dtype] = (CORE_DTYPES[_name], _info.bits, _info.min, _info.max)


cdef inline char *data(array):
    return <char *>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline uint64_t size_of(array):
    return cnp.PyArray_SIZE(<cnp.ndarray>array)


cdef int float_dtype(dtype) except -2:
    """SR_FLOAT32, SR_FLOAT64 or -1."""
    if dtype is not float64 and dtype is not float32:
        dtype = as_dtype(dtype)
        dtype = float64 if dtype == FLOAT64 else float32 if dtype == FLOAT32 else None
    return SR_FLOAT64 if dtype is float64 else SR_FLOAT32 if dtype is float32 else -1


cdef object float_target(size, int dtype, out):
    """The array to fill in memory order, or None if the arguments are not plainly valid."""
    if dtype < 0:
        return None
    wanted = FLOAT64 if dtype == SR_FLOAT64 else FLOAT32
    if out is None:
        return empty(size, wanted)
    if not cnp.PyArray_CheckExact(out) or out.dtype != wanted:
        return None
    if not (cnp.PyArray_ISBEHAVED(out) and cnp.PyArray_ISONESEGMENT(out)):
        return None
    if type(size) is int:
        size = (size,)
    return out if size is None or (type(size) is tuple and size == out.shape) else None


cdef tuple parameters(first, second):
    """Two floats, or two float64 arrays: converted as NumPy's distributions convert them."""
    if type(first) is float and type(second) is float:
        return first, second
    arrays = (cnp.PyArray_FROM_OTF(first, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_ENSUREARRAY),
              cnp.PyArray_FROM_OTF(second, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_ENSUREARRAY))
    if cnp.PyArray_NDIM(arrays[0]) or cnp.PyArray_NDIM(arrays[1]):
        return arrays
    return PyFloat_AsDouble(first), PyFloat_AsDouble(second)


cdef bint is_negative(scale) except -1:
    if type(scale) is float:
        return signbit(<double>scale) and not isnan(<double>scale)
    return (np.signbit(scale) & ~np.isnan(scale)).any()


cdef object broadcast_target(shift, scale, size):
    """A new array for array parameters, or None if they do not fit `size`."""
    if size is None:
        return empty(np.broadcast(shift, scale).shape)
    target = empty(size)
    return target if np.broadcast(target, shift, scale).shape == target.shape else None


cdef object rescale(values, shift, scale):
    with np.errstate(all="ignore"):
        values *= scale
        values += shift
    return values


cdef object draw_normals(generator, target, sr_dtype dtype, double loc, double scale):
    """Fill `target`, or without one return a float."""
    cdef Philox4x32 source = <Philox4x32?>generator.bit_generator
    source.acquire()
    try:
        if target is None:
            return loc + scale * next_normal(source, dtype)
        fill_normals(source, dtype, loc, scale, size_of(target), data(target), generator._device)
        return target
    finally:
        source.release()


cdef object draw_uniforms(generator, target, sr_dtype dtype, double low, double span):
    """Fill `target`, or without one return a float."""
    cdef Philox4x32 source = <Philox4x32?>generator.bit_generator
    source.acquire()
    try:
        if target is not None:
            source.fill(_core.SR_NUMPY_UNIFORM, low, span, dtype, size_of(target), data(target),
                        generator._device)
            return target
        if dtype == SR_FLOAT32:
            return (source._bitgen.next_uint32(&source.stream) >> 8) / 16777216.0
        return low + span * source._bitgen.next_double(&source.stream)
    finally:
        source.release()


cdef object draw_integers(generator, low, high, size, dtype, bint endpoint):
    """None if the arguments are not plainly valid, or leave nothing to draw."""
    if not (type(low) is int or isinstance(low, integer)):
        return None
    if not (type(high) is int or isinstance(high, integer)):
        return None
    element = INT64 if dtype is int64 else as_dtype(dtype)
    if element not in INTEGER_DTYPES or (size is None and (dtype is int or dtype is bool)):
        return None
    cdef sr_dtype core_dtype
    cdef uint32_t bits
    core_dtype, bits, least, greatest = INTEGER_DTYPES[element]
    low, high = int(low), int(high) - (not endpoint)
    if not least <= low < high <= greatest:
        return None
    span = high - low + 1
    if bits == 64 and span <= WORD_VALUES:
        bits = 32
    try:
        target = empty(() if size is None else size, element)
    except (TypeError, ValueError):
        return None

    cdef Philox4x32 source = <Philox4x32?>generator.bit_generator
    source.acquire()
    try:
        fill_integers(source, core_dtype, bits, PyLong_AsUnsignedLongLongMask(low),
                      PyLong_AsUnsignedLongLongMask(span), size_of(target), data(target))
    finally:
        source.release()
    return target[()] if size is None else target


class Generator(Base):
    """Generator(bit_generator, device="auto")

    NumPy's Generator over a Philox4x32. `standard_normal` and `normal` give cuRAND's normals;
    every other method gives what the base class gives on the same bit generator.
    """

    def __init__(self, bit_generator, device="auto"):
        if not isinstance(bit_generator, Philox4x32):
            raise TypeError(f"bit_generator must be a Philox4x32, not {bit_generator!r}")
        self._device = checked_device(device)
        self._device_name = str(device)
        Base.__init__(self, bit_generator)

    def __reduce__(self):
        return type(self), (self.bit_generator,), {"device": self._device_name}

    def __setstate__(self, state):
        try:
            self._device, self._device_name = checked_device(state["device"]), state["device"]
        except RuntimeError:  # stored on a host with an NPU; the numbers are the same without it
            pass

    def spawn(self, n_children):
        """New, independent generators of this class, on the same device."""
        children = self.bit_generator.spawn(n_children)
        return [type(self)(child, self._device_name) for child in children]

    def standard_normal(self, size=None, dtype=np.float64, out=None):
        """The stream of `curand_normal_double`, or for float32 of `curand_normal`."""
        cdef int kind = float_dtype(dtype)
        target = None
        if kind < 0 or size is not None or out is not None:
            target = float_target(size, kind, out)
            if target is None:
                target = checker.standard_normal(size, dtype, out)
        return draw_normals(self, target, <sr_dtype>kind, -0.0, 1)

    def normal(self, loc=0.0, scale=1.0, size=None):
        """`loc + scale * standard_normal(size)`, broadcast as in NumPy."""
        shift, gain = parameters(loc, scale)
        if is_negative(gain):
            checker.normal(loc, scale, size)
        if type(gain) is float:
            target = None if size is None else empty(size)
            return draw_normals(self, target, SR_FLOAT64, shift, gain)
        target = broadcast_target(shift, gain, size)
        if target is None:
            target = checker.normal(loc, scale, size)
        return rescale(draw_normals(self, target, SR_FLOAT64, -0.0, 1), shift, gain)

    def random(self, size=None, dtype=np.float64, out=None):
        """As `numpy.random.Generator.random`, in bulk."""
        cdef int kind = float_dtype(dtype)
        target = None
        if kind < 0 or size is not None or out is not None:
            target = float_target(size, kind, out)
            if target is None:
                return Base.random(self, size, dtype, out)
        return draw_uniforms(self, target, <sr_dtype>kind, 0, 1)

    def uniform(self, low=0.0, high=1.0, size=None):
        """As `numpy.random.Generator.uniform`, in bulk."""
        shift, top = parameters(low, high)
        span = top - shift
        if type(span) is float:
            if isfinite(<double>span) and not is_negative(span):
                target = None if size is None else empty(size)
                return draw_uniforms(self, target, SR_FLOAT64, shift, span)
        elif np.isfinite(span).all() and not is_negative(span):
            target = broadcast_target(shift, span, size)
            if target is not None:
                return rescale(draw_uniforms(self, target, SR_FLOAT64, 0, 1), shift, span)
        return Base.uniform(self, low, high, size)

    def integers(self, low, high=None, size=None, dtype=np.int64, endpoint=False):
        """As `numpy.random.Generator.integers`, in bulk where the bounds are scalars."""
        if high is None:
            values = draw_integers(self, 0, low, size, dtype, endpoint)
        else:
            values = draw_integers(self, low, high, size, dtype, endpoint)
        return Base.integers(self, low, high, size, dtype, endpoint) if values is None else values

    def bytes(self, cnp.npy_intp length):
        """As `numpy.random.Generator.bytes`, in bulk."""
        if length <= 0:
            return Base.bytes(self, length)
        cdef Philox4x32 source = <Philox4x32?>self.bit_generator
        cdef uint32_t last
        result = PyBytes_FromStringAndSize(NULL, length)
        cdef char *out = PyBytes_AsString(result)
        with source.lock:
            source.fill(_core.SR_WORDS, 0, 0, _core.SR_INT32, length // 4, out, "cpu")
            if length % 4:
                last = source._bitgen.next_uint32(&source.stream)
                memcpy(out + length // 4 * 4, &last, length % 4)
        return result


def default_rng(seed=None, *, device="auto"):
    """NumPy's `default_rng`, giving a fast Generator over Philox4x32.

    An integer below 2**64 is the key itself, as in `curand_init`. For a Generator, a RandomState
    or another kind of BitGenerator, the result is NumPy's.
    """
    if isinstance(seed, Philox4x32):
        return Generator(seed, device)
    if isinstance(seed, (Base, np.random.BitGenerator, np.random.RandomState)):
        return np.random.default_rng(seed)
    if not isinstance(seed, np.random.bit_generator.ISeedSequence):
        seed = key_or_sequence(seed)
    return Generator(Philox4x32(seed), device)
