from libc.stdint cimport uint64_t


cdef class Cursor:
    cdef readonly uint64_t seed
    cdef readonly object seeds
    cdef uint64_t position

    cdef start_at(self, seed, offset)
    cdef uint64_t take(self, uint64_t step) noexcept
    cdef void give_back(self, uint64_t start, uint64_t step) noexcept


cdef Cursor cursor_at(seed, offset)
cdef Cursor single_cursor_at(seed, offset)
