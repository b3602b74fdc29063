from libc.stdint cimport uint64_t


cpdef object whole_number(str name, value)
cpdef double real_number(str name, value) except? -1
cpdef tuple checked_shape(shape)
cpdef uint64_t checked_seed(seed) except? 1
cpdef uint64_t checked_offset(offset) except? 1
cpdef object length_of(sequence)
