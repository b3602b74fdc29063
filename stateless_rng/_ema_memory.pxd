cpdef object placement(value)
cdef object unwrapped(value)
