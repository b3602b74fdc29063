cpdef object placement(value)
