"""A request that either processor can run. It borrows its caller's memory."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uintptr_t

from stateless_rng._core cimport dtype_size, fill_now, fill_on_cpu, part_size, sample_on_cpu
from stateless_rng._npu_module cimport SR_NPU_OK, npu_can_draw, npu_can_sample, raise_reported


cdef extern from "sample.h":
    uint64_t SR_NO_FAULT

# Buffers last for a batch, and Ctrl-C is answered between batches.
cdef uint64_t CHUNKS_IN_A_BATCH = 16


cdef class Job:
    """Subclasses add `run_on_cpu()`, and `head(size)`: a job for up to that many first values."""

    cdef void run_batch(self, Device device, sr_npu_batch batch,
                        sr_npu_report *report) noexcept nogil:
        pass

    def run_on_npu(self, Device device not None, uint64_t chunk):
        """Hold at most `chunk` values on the device at once."""
        cdef sr_npu_batch batch = sr_npu_batch(0, 0, chunk, self.out_on_device)
        cdef sr_npu_report report
        report.status = SR_NPU_OK
        while batch.end < self.size:
            batch.begin = batch.end
            batch.end = min(batch.begin + CHUNKS_IN_A_BATCH * chunk, self.size)
            with nogil:
                self.run_batch(device, batch, &report)
            raise_reported(&report)
            PyErr_CheckSignals()


cdef class Fill(Job):
    cdef void run_batch(self, Device device, sr_npu_batch batch,
                        sr_npu_report *report) noexcept nogil:
        device.module.fill(&device.handle, &self.job, batch, fill_now, report)

    def run_on_cpu(self):
        cdef sr_fill job = self.job  # planning rewrites it
        fill_on_cpu(&job)

    def head(self, uint64_t size):
        cdef sr_fill job = self.job
        cdef int axis
        for axis in reversed(range(job.axis_count)):
            job.axes[axis].length = min(job.axes[axis].length, max(size, 1))
            size //= job.axes[axis].length
        return new_fill(&job, self.out_on_device)

    def into(self, uintptr_t address):
        """The same values, for an array on the host in C order."""
        cdef sr_fill job = self.job
        cdef int64_t stride = dtype_size(job.draw.dtype)
        cdef int axis
        for axis in reversed(range(job.axis_count)):
            job.axes[axis].stride = stride
            stride *= job.axes[axis].length
        job.out = <char *>address
        return new_fill(&job, False)

    def deliver(self, Device device not None, uintptr_t values):
        """Copy an array that `into` filled to this job's output, on the device."""
        cdef sr_npu_report report
        report.status = SR_NPU_OK
        with nogil:
            device.module.deliver(&device.handle, &self.job, <void *>values, &report)
        raise_reported(&report)


cdef Fill new_fill(const sr_fill *job, bint out_on_device):
    cdef Fill fill = Fill.__new__(Fill)
    fill.job = job[0]
    fill.out_on_device = out_on_device
    fill.size = part_size(job)
    fill.needs_double = not npu_can_draw(&job.draw)
    inner = job.axes[job.axis_count - 1]
    dense = inner.stride == <int64_t>dtype_size(job.draw.dtype)
    fill.kind = (job.draw.transform, job.draw.dtype, job.draw.layout, inner.step == 1, dense)
    return fill


def fill_at(uintptr_t address, bint out_on_device=False):
    """A copy of the sr_fill at that address."""
    return new_fill(<const sr_fill *>address, out_on_device)


cdef class Sample(Job):
    cdef void run_batch(self, Device device, sr_npu_batch batch,
                        sr_npu_report *report) noexcept nogil:
        device.module.sample(&device.handle, &self.job, batch, report)

    def run_on_npu(self, Device device not None, uint64_t chunk):
        """The CPU checks the rows first, so that bad input gets the same error on any device."""
        cdef sr_sample check = self.job
        check.out = NULL
        sample_on_cpu(&check)
        if self.job.fault[0] == SR_NO_FAULT:
            Job.run_on_npu(self, device, chunk)

    def run_on_cpu(self):
        sample_on_cpu(&self.job)

    def head(self, uint64_t size):
        cdef sr_sample job = self.job
        job.samples = min(job.samples, size)
        job.split.rows = min(job.split.rows, size // job.samples)
        job.fault = NULL
        return new_sample(&job)


cdef Sample new_sample(const sr_sample *job):
    """A job without a fault word gets one of its own."""
    cdef Sample sample = Sample.__new__(Sample)
    sample.job = job[0]
    if job.fault == NULL:
        sample.own_fault = SR_NO_FAULT
        sample.job.fault = &sample.own_fault
    sample.size = job.split.rows * job.samples
    sample.needs_double = not npu_can_sample(job)
    scales = [number.bit_length() for number in (<object>job.classes, <object>job.samples)]
    sample.kind = (job.cdf.dtype, job.probs.data != NULL, *scales)
    return sample


def sample_at(uintptr_t address):
    """A copy of the sr_sample at that address."""
    return new_sample(<const sr_sample *>address)
