from libc.stdint cimport uint32_t, uint64_t
from numpy.random cimport BitGenerator

from stateless_rng._core cimport sr_counter, sr_distribution, sr_draw, sr_dtype


cdef extern from "buffer.h":
    enum:
        SR_BUFFER_WORDS
        SR_BUFFER_ROOM

    ctypedef struct sr_buffer:
        uint64_t seed
        sr_counter first
        uint32_t *words


cdef struct Stream:
    uint64_t key
    # The next word is `used` words past the start of block `origin`.
    # The first `buffered` words from there are in `words`.
    sr_counter origin
    uint32_t used
    uint32_t buffered
    uint32_t words[SR_BUFFER_ROOM]


cdef struct Spare:
    bint present
    double normal


cdef class Philox4x32(BitGenerator):
    cdef Stream stream
    cdef Spare spares[2]  # by dtype: SR_FLOAT32, SR_FLOAT64
    # The lock's bound methods, which cost less than a `with` statement.
    cdef object acquire, release

    cdef seek(self, position)
    cdef object position(self)

    # The caller holds the lock for these.
    cdef void start_draw(self, sr_draw *draw, sr_dtype dtype) noexcept
    cdef void skip(self, uint64_t words) noexcept
    cdef int fill(self, sr_distribution kind, double first, double second, sr_dtype dtype,
                  uint64_t count, void *out, device) except -1


cdef object key_or_sequence(seed)
