cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from stateless_rng._core cimport sr_dtype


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


@cython.final
cdef class Shadow:
    cdef readonly str name, label
    cdef readonly bint is_value, is_float
    cdef readonly object dtype, average_dtype  # the first is that of what is averaged
    cdef readonly tuple shape, axis_order  # slowest axis first
    cdef readonly cnp.ndarray array
    cdef public bint is_tensor
    # The sum of the weights that the values so far have in an average that began at zero.
    cdef public double weight
    # The variable as last given, or a weak reference to the value; and its dict or module.
    cdef readonly object given, source

    cdef size_t size  # of the array, in bytes
    cdef object given_type
    cdef sr_dtype given_dtype, own_dtype
    cdef unsigned char fastest_first[SR_EMA_MAX_AXES]
    # Making a view of a tensor costs more than a small update, so it is kept while it is right.
    cdef object view, view_placement

    cdef cnp.ndarray checked(self, given, sr_dtype *dtype)
    cpdef object known_view(self, given)
    cdef cnp.ndarray read(self, given, sr_dtype *dtype)
    cdef keep_view(self, given, array)
    cdef int describe(self, given, sr_ema_entry *entry, list keep_alive) except -1
    cpdef bind(self, given, source)
    cdef double debiased(self, double rate) noexcept


cdef list first_shadows(dict named, bint are_values, bint start_at_zero)
