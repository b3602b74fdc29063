"""The Ascend library, once loaded: its runtime and its devices."""

cimport cython
from libc.stdint cimport uintptr_t

import ctypes


class NpuError(RuntimeError):
    """An NPU could not serve a request."""


class NpuOutOfMemory(NpuError):
    """The one failure that may pass."""


cdef int raise_reported(const sr_npu_report *report) except -1:
    if report.status == SR_NPU_OK:
        return 0
    kind = NpuOutOfMemory if report.status == SR_NPU_OUT_OF_MEMORY else NpuError
    raise kind(report.message.decode(errors="replace").strip())


@cython.final
cdef class Runtime:
    def __cinit__(self, str path):
        try:
            # ctypes never unloads a library.
            table = ctypes.c_void_p.in_dll(ctypes.CDLL(path), "sr_ascend_module")
        except (OSError, ValueError) as error:
            raise NpuError(
                f"the Ascend module did not load ({error}); source CANN's set_env.sh first"
            ) from None
        self.module = <const sr_npu_module *><uintptr_t>ctypes.addressof(table)
        cdef sr_npu_host host
        cdef sr_npu_report report
        report.status = SR_NPU_OK
        with nogil:
            self.module.start(&host, &report)
        raise_reported(&report)
        if host.device_count == 0:
            raise NpuError("CANN's runtime sees no device")
        self.device_count = host.device_count
        self.chip = host.chip.decode(errors="replace")


@cython.final
cdef class Device:
    def __cinit__(self, Runtime runtime not None, int index):
        self.module = runtime.module
        self.handle.index = index
        cdef sr_npu_report report
        report.status = SR_NPU_OK
        with nogil:
            self.module.open(&self.handle, &report)
        raise_reported(&report)

    def await_memory(self, uintptr_t address):
        """Check that this is device memory, and wait for the work queued on the device."""
        cdef sr_npu_report report
        report.status = SR_NPU_OK
        with nogil:
            self.module.await_memory(&self.handle, <void *>address, &report)
        raise_reported(&report)
