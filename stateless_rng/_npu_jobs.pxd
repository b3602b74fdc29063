from libc.stdint cimport uint64_t

from stateless_rng._core cimport sr_fill, sr_sample
from stateless_rng._npu_module cimport Device, sr_npu_batch, sr_npu_report


cdef class Job:
    cdef readonly uint64_t size  # values in the output
    cdef readonly tuple kind  # alike for jobs whose values cost alike
    cdef readonly bint needs_double
    cdef bint out_on_device
    cdef object memory  # what the job points to, where no caller holds it

    cdef void run_batch(self, Device device, sr_npu_batch batch,
                        sr_npu_report *report) noexcept nogil


cdef class Fill(Job):
    cdef sr_fill job


cdef class Sample(Job):
    cdef sr_sample job
    cdef uint64_t own_fault


cdef Fill new_fill(const sr_fill *job, bint out_on_device)
cdef Sample new_sample(const sr_sample *job)
