cimport numpy as cnp


cdef enum:
    CACHE_LINE = 64

cpdef tuple memory_order(cnp.ndarray array)
cpdef list allocate(list layouts)
