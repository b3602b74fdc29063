from libc.stdint cimport uint32_t, uint64_t

from stateless_rng._core cimport sr_dtype
from stateless_rng.philox cimport Philox4x32


cdef double next_normal(Philox4x32 source, sr_dtype dtype) except? -1
cdef int fill_normals(Philox4x32 source, sr_dtype dtype, double loc, double scale, uint64_t count,
                      char *out, device) except -1
cdef int fill_integers(Philox4x32 source, sr_dtype dtype, uint32_t bits, uint64_t low,
                       uint64_t span, uint64_t count, char *out) except -1
