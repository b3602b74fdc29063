cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from stateless_rng._core cimport sr_distribution, sr_fill
from stateless_rng._cursor cimport Cursor


@cython.final
cdef class Draw:
    cdef sr_fill job
    cdef Cursor cursor
    cdef object device, out, npu_tensor, part, seeds
    cdef readonly tuple shape, part_shape
    cdef readonly str dtype
    cdef readonly object target  # the array to fill, once there is one

    cdef start(self, shape, seed, offset, dtype, tuple dtypes, gpu, out, index, device)
    cdef accept_out(self, out, tuple dtypes)
    cpdef bint describe(self, sr_distribution distribution, double first=*, double second=*)
    cpdef run(self, cnp.ndarray chances=*, bint moves_offset=*)
    cdef allocate(self)
    cdef lay_out_on_npu(self)
    cdef lay_out(self, char *out, const cnp.npy_intp *strides)


cdef Draw start_draw(shape, seed, offset, dtype, tuple dtypes, gpu, out, index, device)
cdef str checked_dtype(dtype, tuple allowed, str argument)
cdef uint64_t checked_gpu(gpu) except 0
