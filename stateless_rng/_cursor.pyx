"""A seed, or one for each row, and the offset that the next draw starts from."""

cimport cython

from stateless_rng._arguments cimport checked_offset, checked_seed

from stateless_rng._arguments import checked_seeds, is_sequence


@cython.final
cdef class Cursor:
    """A CudaGenerator passes its cursor as a draw's seed, and the draw moves it."""

    def __init__(self, seed, offset):
        self.start_at(seed, offset)

    cdef start_at(self, seed, offset):
        if type(seed) is not int and is_sequence(seed):
            self.seeds = checked_seeds(seed)
        else:
            self.seed = checked_seed(seed)
        self.position = checked_offset(offset)

    @property
    def offset(self):
        with cython.critical_section(self):
            return self.position

    @offset.setter
    def offset(self, offset):
        cdef uint64_t position = checked_offset(offset)
        with cython.critical_section(self):
            self.position = position

    cdef uint64_t take(self, uint64_t step) noexcept:
        """Reserve `step` words, wrapping as PyTorch's offset does, and return their start."""
        with cython.critical_section(self):
            self.position += step
            return self.position - step

    cdef void give_back(self, uint64_t start, uint64_t step) noexcept:
        """Undo `take` after a failure, unless another thread has drawn since."""
        with cython.critical_section(self):
            if self.position == start + step:
                self.position = start


cdef Cursor cursor_at(seed, offset):
    if type(seed) is Cursor:
        return seed
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cursor.start_at(seed, offset)
    return cursor


cdef Cursor single_cursor_at(seed, offset):
    """For a draw that is not elementwise."""
    cdef Cursor cursor = cursor_at(seed, offset)
    if cursor.seeds is not None:
        raise ValueError(f"seed must be one number here, not a sequence of {len(cursor.seeds)}")
    return cursor
