from stateless_rng._core cimport sr_fill, sr_sample


# Checks a `device=` argument, and returns what fill_on takes.
cpdef object checked_device(device)
cdef int fill_on(device, sr_fill *job) except -1
cdef int sample_on(device, sr_sample *job) except -1
