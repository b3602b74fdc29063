from libc.stdint cimport int32_t, uint32_t, uint64_t

from stateless_rng._core cimport sr_draw, sr_fill, sr_sample


cdef extern from "ascend/module.h" nogil:
    ctypedef enum sr_npu_status:
        SR_NPU_OK
        SR_NPU_OUT_OF_MEMORY

    ctypedef struct sr_npu_report:
        sr_npu_status status
        char *message

    ctypedef struct sr_npu_host:
        uint32_t device_count
        char *chip

    ctypedef struct sr_npu_device:
        int32_t index
        uint32_t threads

    ctypedef struct sr_npu_batch:
        uint64_t begin
        uint64_t end
        uint64_t chunk
        bint out_on_device

    ctypedef struct sr_npu_module:
        void start(sr_npu_host *, sr_npu_report *) noexcept nogil
        void open(sr_npu_device *, sr_npu_report *) noexcept nogil
        void await_memory(const sr_npu_device *, const void *, sr_npu_report *) noexcept nogil
        void fill(const sr_npu_device *, const sr_fill *, sr_npu_batch,
                  void (*)(sr_fill *) noexcept nogil, sr_npu_report *) noexcept nogil
        void deliver(const sr_npu_device *, const sr_fill *, const void *,
                     sr_npu_report *) noexcept nogil
        void sample(const sr_npu_device *, const sr_sample *, sr_npu_batch,
                    sr_npu_report *) noexcept nogil

    bint npu_can_draw(const sr_draw *draw)
    bint npu_can_sample(const sr_sample *job)


cdef class Runtime:
    cdef const sr_npu_module *module
    cdef readonly int device_count
    cdef readonly str chip


cdef class Device:
    cdef const sr_npu_module *module
    cdef sr_npu_device handle


cdef int raise_reported(const sr_npu_report *report) except -1
