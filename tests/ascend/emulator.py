"""The controls of the emulated runtime, and tensors in a device's memory."""

import ctypes
import enum
import math
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p

import numpy as np

OUT_OF_MEMORY, KERNEL_FAULT, INTERNAL_ERROR = 207001, 507035, 507899


class Defect(enum.IntEnum):
    """As in stand_in/emulated/launch.h."""

    LOOSE_SQRT = 1
    UNFUSED_FMA = 2
    IDLE_LAST_BLOCK = 3
    IDLE_KERNELS = 4


class Acl:
    """The runtime as another library in the process would use it, from the calling thread."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0

    def use_device(self, index):
        self.library.aclInit(None)
        self.call("aclrtSetDevice", index)

    def current_context(self):
        context = c_void_p()
        self.library.aclrtGetCurrentContext(byref(context))
        return context.value


class Emulator(Acl):
    def __init__(self, path):
        super().__init__(path)
        for name in ("get", "launches", "resources"):
            getattr(self.library, f"emulator_{name}").restype = c_int64
        self.library.emulator_violations.restype = ctypes.c_char_p
        self.library.emulator_reset()

    def __getitem__(self, name):
        return self.library.emulator_get(name.encode())

    def __setitem__(self, name, value):
        self.library.emulator_set(name.encode(), c_int64(value))

    def set_chip(self, name):
        self.library.emulator_set_chip(name.encode())

    def set_defect(self, defect, device=0):
        self.library.emulator_set_defect(device, int(defect))

    def fail(self, call, code=INTERNAL_ERROR, after=0):
        self.library.emulator_fail(call.encode(), c_int64(after), code)

    def launches(self, device=0):
        return self.library.emulator_launches(device)

    def resources(self):
        """Buffers and streams."""
        return self.library.emulator_resources()

    def violations(self):
        return self.library.emulator_violations().decode()

    def queue_overwrite(self, memory):
        """Work that runs only when its stream or the device is waited for. Returns the stream."""
        stream = c_void_p()
        self.call("aclrtCreateStream", byref(stream))
        self.library.emulator_queue_memset(stream, memory.address, 0x55, c_size_t(memory.size))
        return stream


class DeviceMemory:
    def __init__(self, acl, size, index=0):
        self.acl, self.size, self.index, self.address = acl, size, index, c_void_p()
        acl.use_device(index)
        acl.call("aclrtMalloc", byref(self.address), c_size_t(size), 0)
        self.write(np.zeros(size, np.uint8))

    def _copy(self, to, source, kind):
        self.acl.use_device(self.index)
        self.acl.call("aclrtMemcpy", to, c_size_t(self.size), source, c_size_t(self.size), kind)

    def write(self, array):
        self._copy(self.address, c_void_p(array.ctypes.data), 1)

    def read(self, dtype):
        array = np.empty(self.size, np.uint8)
        self._copy(c_void_p(array.ctypes.data), self.address, 2)
        return array.view(dtype)

    def free(self):
        self.acl.call("aclrtFree", self.address)


class DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        *((name, c_int32) for name in ("device_type", "device_id", "ndim")),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DlVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_int32 * 2),
        ("manager_and_deleter", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", DlTensor),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}


class Exporter:
    """`view` of a zeroed array in a device's memory, offered over DLPack."""

    def __init__(self, acl, shape, dtype, view=lambda whole: whole, index=0):
        self.whole = np.zeros(shape, dtype)  # what the device should hold
        self.part = part = view(self.whole)
        self.memory = DeviceMemory(acl, max(math.prod(shape), 1) * part.itemsize, index)
        numbers = c_int64 * part.ndim
        self.exported = DlVersioned(version=(1, 0))
        self.exported.tensor = DlTensor(
            data=self.memory.address,
            device_type=12,
            device_id=index,
            ndim=part.ndim,
            code=TYPE_CODES[part.dtype.name.rstrip("0123456789")],
            bits=8 * part.itemsize,
            lanes=1,
            shape=numbers(*part.shape),
            strides=numbers(*(stride // part.itemsize for stride in part.strides)),
            byte_offset=part.ctypes.data - self.whole.ctypes.data,
        )

    def __dlpack_device__(self):
        return 12, self.memory.index

    def __dlpack__(self, *, max_version):
        return new_capsule(ctypes.addressof(self.exported), b"dltensor_versioned", None)

    def read_whole(self):
        return self.memory.read(self.whole.dtype)[: self.whole.size].reshape(self.whole.shape)


class OldExporter(Exporter):
    def __dlpack__(self):
        return new_capsule(ctypes.addressof(self.exported.tensor), b"dltensor", None)
