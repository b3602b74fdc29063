"""Shadows, and the loop that checks every entry and then updates them all in one kernel call."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from stateless_rng cimport _core
from stateless_rng._core cimport sr_dtype
from stateless_rng._ema_memory cimport placement

import math
import weakref

import numpy as np

from stateless_rng._arrays import as_array
from stateless_rng._tensors import is_torch_tensor
from stateless_rng._dtypes import FLOATS, INTEGERS
from stateless_rng._ema_naming import by_name, checked_name, is_module, trainable_parameters

cnp.import_array()


cdef extern from "ema.h":
    enum: SR_EMA_MAX_AXES

    ctypedef struct sr_ema_axis:
        uint64_t length
        int64_t stride

    ctypedef struct sr_ema_entry:
        char *shadow
        const char *values
        sr_dtype dtype
        double rate
        uint64_t start
        uint64_t count
        int axis_count
        const sr_ema_axis *axes

    ctypedef struct sr_ema:
        const sr_ema_entry *entries
        size_t entry_count
        uint64_t share

    uint64_t sr_ema_shadow_bytes(const sr_ema_entry *entry)


cdef enum:
    CACHE_LINE = 64
    ELEMENTS_PER_NANOSECOND = 8

cdef object ndarray = np.ndarray
cdef tuple PLAIN_NUMBERS = (float, int, np.generic, list, tuple, range)
cdef dict KERNEL_DTYPES = {
    "float32": _core.SR_FLOAT32,
    "float64": _core.SR_FLOAT64,
    "float16": _core.SR_FLOAT16,
    "bfloat16": _core.SR_BFLOAT16,
    1: _core.SR_INT8,
    2: _core.SR_INT16,
    4: _core.SR_INT32,
    8: _core.SR_INT64,
}


def shadow_dtype(dtype):
    """16-bit floats are widened, or a small update would round away."""
    return np.dtype("float32" if dtype.name in ("float16", "bfloat16") else dtype.newbyteorder("="))


cdef sr_dtype kernel_dtype(dtype) except *:
    return KERNEL_DTYPES[dtype.name if dtype.name in FLOATS else dtype.itemsize]


cdef str label_of(str name, bint is_value):
    return f"{'value' if is_value else 'variable'} {name!r}"


cdef bint is_plain_numbers(given) except -1:
    """Whether the dtype of `given` is an accident of how it was written down."""
    return isinstance(given, PLAIN_NUMBERS)


cdef cnp.ndarray readable(str label, given):
    """An array of a dtype that the kernel reads."""
    array = as_array(label, given)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind not in "iub" and array.dtype.char not in "fde":
        if array.dtype.name != "bfloat16":
            found = type(given).__name__ if array.dtype == object else array.dtype
            raise TypeError(f"{label} must hold {', '.join(FLOATS)} or integers, not {found}")
    return array


@cython.final
cdef class Shadow:
    """One average. Its memory is laid out like its variable's, so that both are read in order."""

    cdef readonly str name, label
    cdef readonly bint is_value, is_float
    cdef readonly object dtype  # of what is averaged
    cdef readonly tuple shape, axis_order  # slowest axis first
    cdef readonly cnp.ndarray array
    cdef public bint is_tensor
    # The sum of the weights that the values so far have in an average that began at zero.
    cdef public double weight
    # The variable as last given, or a weak reference to the value; and its dict or module.
    cdef readonly object given, source

    cdef object given_type
    cdef sr_dtype given_dtype, own_dtype
    cdef unsigned char fastest_first[SR_EMA_MAX_AXES]
    # Making a view of a tensor costs more than a small update, so it is kept while it is right.
    cdef object view, view_placement

    def __cinit__(self, str name, bint is_value, dtype, tuple shape, tuple axis_order):
        self.name, self.is_value, self.label = name, is_value, label_of(name, is_value)
        if dtype.name not in FLOATS + INTEGERS or len(shape) > SR_EMA_MAX_AXES:
            raise ValueError(f"{self.label} cannot have dtype {dtype} and shape {shape}")
        if sorted(axis_order) != list(range(len(shape))):
            raise ValueError(f"{self.label} has shape {shape} but axes {axis_order}")
        self.dtype, self.shape, self.axis_order = dtype, shape, axis_order
        self.is_float = dtype.name in FLOATS
        self.given_dtype, self.own_dtype = kernel_dtype(dtype), kernel_dtype(shadow_dtype(dtype))
        for place, axis in enumerate(reversed(axis_order)):
            self.fastest_first[place] = axis

    cdef cnp.ndarray checked(self, given, sr_dtype *dtype):
        """The general way to an array of the right shape and dtype."""
        array = readable(self.label, given)
        if self.is_float and is_plain_numbers(given):
            dtype[0] = self.own_dtype
            return array.astype(self.array.dtype, copy=False)
        if array.dtype != self.dtype:
            raise ValueError(f"{self.label} was {self.dtype} and is now {array.dtype}")
        return array

    @cython.critical_section
    cdef cnp.ndarray read(self, given, sr_dtype *dtype):
        dtype[0] = self.given_dtype
        if type(given) is ndarray and (<cnp.ndarray>given).descr is self.dtype:
            return given
        if type(given) is float and self.own_dtype == _core.SR_FLOAT64:
            return cnp.PyArray_FROM_O(given)
        if self.is_value or cnp.PyArray_Check(given):
            return self.checked(given, dtype)
        where = placement(given)
        if where is None:
            return self.checked(given, dtype)
        if where != self.view_placement:
            self.view, self.view_placement = self.checked(given, dtype), where
        return self.view

    cdef int describe(self, given, sr_ema_entry *entry, list keep_alive) except -1:
        cdef cnp.ndarray values = self.read(given, &entry.dtype)
        cdef int ndim = cnp.PyArray_NDIM(self.array), count = 0, place
        if not cnp.PyArray_SAMESHAPE(values, self.array):
            found = (<object>values).shape
            raise ValueError(f"{self.label} had shape {self.shape} and now has {found}")
        keep_alive.append(values)
        entry.shadow = cnp.PyArray_BYTES(self.array)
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


def allocate(list shadows):
    """Give new shadows one block of memory, so that many small ones share huge pages."""
    cdef Shadow shadow
    sizes = [math.prod(shadow.shape) * _core.dtype_size(shadow.own_dtype) for shadow in shadows]
    block = np.empty(sum(sizes) + CACHE_LINE * len(sizes), np.uint8)
    offset = 0
    for shadow, size in zip(shadows, sizes):
        offset += -(<uintptr_t>cnp.PyArray_DATA(block) + offset) % CACHE_LINE
        shape = [shadow.shape[axis] for axis in shadow.axis_order]
        dense = np.ndarray(shape, shadow_dtype(shadow.dtype), block[offset:offset + size])
        shadow.array = dense.transpose([shadow.axis_order.index(i) for i in range(len(shape))])
        offset += size


cdef tuple memory_order(array):
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    axes = sorted([(-abs(stride), axis) for axis, stride in enumerate(array.strides)])
    return tuple([axis for _, axis in axes])


cdef list first_shadows(dict named, bint are_values, bint start_at_zero):
    cdef Shadow shadow
    shadows, arrays = [], []
    for name, given in named.items():
        name = checked_name(name)
        array = readable(label_of(name, are_values), given)
        if are_values and array.dtype.kind in "iub" and is_plain_numbers(given):
            array = array.astype(np.float64)
        shadows.append(Shadow(name, are_values, array.dtype, array.shape, memory_order(array)))
        arrays.append(array)
    allocate(shadows)
    for shadow, array in zip(shadows, arrays):
        shadow.array[...] = 0 if start_at_zero else array
    return shadows


cdef bint reads_a_shadow(const sr_ema_entry *entries, size_t count) noexcept:
    """Whether one entry averages the average of another, which makes their order matter."""
    cdef uintptr_t lowest = <uintptr_t>-1, highest = 0, values
    cdef size_t i, j
    for i in range(count):
        lowest = min(lowest, <uintptr_t>entries[i].shadow)
        highest = max(highest, <uintptr_t>entries[i].shadow + sr_ema_shadow_bytes(&entries[i]))
    for i in range(count):
        values = <uintptr_t>entries[i].values
        for j in range(count if lowest <= values < highest else 0):
            if values - <uintptr_t>entries[j].shadow < sr_ema_shadow_bytes(&entries[j]):
                return True
    return False


cdef int run(const sr_ema_entry *entries, size_t entry_count, uint64_t size) except -1:
    cdef sr_ema job = sr_ema(entries, entry_count, size)
    if size <= _core.SR_WORK_WITH_GIL:
        _core.run_now(_core.kernels().ema, &job)
        return 0
    cdef uint64_t work = size // ELEMENTS_PER_NANOSECOND
    cdef int threads = _core.threads_for(work)
    _core.sr_count_tasks(work, &threads)
    if threads > 1 and reads_a_shadow(entries, entry_count):
        threads = 1
    # One task for each thread leaves no pause in which a signal could find half an update.
    job.share = (size // threads // CACHE_LINE + 1) * CACHE_LINE
    return _core.run_tasks(_core.kernels().ema, &job, threads, threads)


cdef int update(
    dict shadows, dict named, list sources, bint are_values, double rate, bint debias
) except -1:
    """Nothing changes until every entry has passed. `sources` has one item, or one for each."""
    cdef Shadow shadow
    cdef Py_ssize_t i
    cdef uint64_t size = 0
    cdef list targets = [], keep_alive = []
    cdef dict unseen = {}
    cdef sr_ema_entry *entries = <sr_ema_entry *>PyMem_Malloc(len(named) * sizeof(sr_ema_entry))
    if entries == NULL:
        raise MemoryError
    try:
        for name, given in named.items():
            shadow = shadows.get(name)
            if shadow is None:
                unseen[name] = given
            elif shadow.is_value != are_values:
                raise ValueError(f"{name!r} cannot name both a variable and a value")
            else:
                shadow.describe(given, &entries[len(targets)], keep_alive)
                targets.append(shadow)
        if unseen:
            # A debiased average equals its first value. Starting there hides the zero from other
            # threads, one of which may also have been first to add the shadow.
            for shadow in first_shadows(unseen, are_values, are_values and not (debias and rate)):
                shadows.setdefault(shadow.name, shadow)
            named = {checked_name(name): given for name, given in named.items()}
            return update(shadows, named, sources, are_values, rate, debias)

        for i, given in enumerate(named.values()):
            shadow = targets[i]
            shadow.bind(given, sources[i if len(sources) > 1 else 0])
            entries[i].rate = shadow.debiased(rate) if debias else rate
            entries[i].start = size
            size += entries[i].count
        return run(entries, len(targets), size)
    finally:
        PyMem_Free(entries)


def source_of(collection):
    """What can be asked again for a variable that has been replaced since."""
    return collection if isinstance(collection, dict) or is_module(collection) else None


cdef tuple look_up_again(dict shadows):
    cdef Shadow shadow
    cdef dict named = {}, contents = {}, modules = {}
    cdef list sources = []
    source = None
    for shadow in list(shadows.values()):
        if shadow.is_value or shadow.given is None:
            continue
        if shadow.source is not source:
            source = shadow.source
            if source is None or isinstance(source, dict):
                contents = source if type(source) is dict else dict(source or ())
            else:
                if id(source) not in modules:
                    modules[id(source)] = trainable_parameters(source)
                contents = modules[id(source)]
        named[shadow.name] = contents.get(shadow.name, shadow.given)
        sources.append(source)
    return named, sources


def given_variables(dict shadows):
    """The variables given so far, as their dicts and modules now hold them."""
    return look_up_again(shadows)[0]


def require_all_given(dict shadows):
    cdef Shadow shadow
    cdef bint any_given = False
    for shadow in list(shadows.values()):
        if not shadow.is_value:
            if shadow.given is None:
                raise ValueError(f"{shadow.label} was loaded but never given; pass the variables")
            any_given = True
    if not any_given:
        raise ValueError("no variable has been given yet; pass the variables")


def update_variables(dict shadows, variables, double rate):
    if variables is None:
        require_all_given(shadows)
        named, sources = look_up_again(shadows)
    else:
        named, sources = by_name("variables", variables), [source_of(variables)]
    update(shadows, named, sources, False, rate, False)


def update_values(dict shadows, values, double rate, bint debias):
    update(shadows, by_name("values", values), [None], True, rate, debias)


def find(dict shadows, key):
    """The shadow of a name, of what was last given, or of another view of the same elements."""
    cdef Shadow shadow
    if isinstance(key, str):
        return shadows.get(key)
    if key is None:
        return None
    cdef list bound = [shadow for shadow in list(shadows.values()) if shadow.given is not None]
    for shadow in bound:
        if key is (shadow.given() if shadow.is_value else shadow.given):
            return shadow
    where = placement(key)
    if where is not None and 0 not in key.shape:
        for shadow in bound:
            if not shadow.is_value and placement(shadow.given) == where:
                return shadow
    return None
