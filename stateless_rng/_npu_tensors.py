"""An `out=` that lives on an NPU: a torch_npu tensor, or another DLPack exporter."""

import sys
from abc import ABC, abstractmethod

import numpy as np

from stateless_rng import _npu_devices
from stateless_rng._arrays import refuse_overlap
from stateless_rng._dtypes import FLOATS, INTEGERS, dtype_name, numpy_dtype
from stateless_rng._npu import named_index, try_npu
from stateless_rng._npu_dlpack import read_capsule
from stateless_rng._npu_jobs import Fill, fill_at
from stateless_rng._npu_module import NpuError
from stateless_rng._tensors import is_torch_tensor
from stateless_rng._types import Array, DType, Tensor

# NCHW, NHWC, ND and NCDHW. In torch_npu's other formats, strides do not tell where an element is.
_PLAIN_FORMATS = (0, 1, 2, 30)


class NpuTensor(ABC):
    has_true_strides = True

    def __init__(
        self, index: int, address: int, dtype: DType, shape: tuple[int, ...], steps: tuple[int, ...]
    ) -> None:
        """`steps` are the strides in elements."""
        self.index, self.address, self.shape = index, address, shape
        self.dtype = dtype_name(dtype, FLOATS + INTEGERS, "the dtype of out")
        itemsize = numpy_dtype(self.dtype).itemsize
        self.strides = tuple(step * itemsize for step in steps)
        if all(shape) and (address == 0 or address % itemsize):
            raise ValueError(f"out must have aligned memory of its own, not address {address:#x}")
        refuse_overlap("out", shape, self.strides, itemsize)

    @abstractmethod
    def await_owner(self) -> None:
        """Wait for the work that is queued on the tensor."""

    @abstractmethod
    def assign(self, job: Fill, values: Array) -> None:
        """Copy from the host, and wait for that."""

    def fill(self, device: str, job_address: int) -> None:
        job = fill_at(job_address, out_on_device=True)
        if job.size == 0:
            return
        self.await_owner()

        def ran_on_npu(job: Fill) -> bool:
            return device != "cpu" and try_npu(device, self.index, job, only_if_it_pays=False)

        if self.has_true_strides and ran_on_npu(job):
            return
        values = np.empty(self.shape, numpy_dtype(self.dtype))
        on_host = job.into(values.ctypes.data)
        if self.has_true_strides or not ran_on_npu(on_host):
            on_host.run_on_cpu()
        self.assign(job, values)


class TorchTensor(NpuTensor):
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        try:
            address, steps = tensor.data_ptr(), tuple(tensor.stride())
        except RuntimeError as error:
            raise TypeError(f"out must be a plain dense tensor: {error}") from None
        super().__init__(tensor.device.index, address, tensor.dtype, tuple(tensor.shape), steps)
        memory_format = int(sys.modules["torch_npu"].get_npu_format(tensor))
        self.has_true_strides = memory_format in _PLAIN_FORMATS and not tensor.is_neg()

    def await_owner(self) -> None:
        # This also empties torch_npu's own queue, which the runtime has not yet seen.
        sys.modules["torch_npu.npu"].synchronize(self._tensor.device)

    def assign(self, job: Fill, values: Array) -> None:
        torch = sys.modules["torch"]
        source = torch.from_numpy(values.view(f"i{values.itemsize}")).view(self._tensor.dtype)
        with torch.inference_mode(self._tensor.is_inference()), torch.no_grad():
            self._tensor.copy_(source)
        self.await_owner()


class ExportedTensor(NpuTensor):
    def __init__(self, exporter: Tensor) -> None:
        try:
            try:
                self._capsule = exporter.__dlpack__(max_version=(1, 0))
            except TypeError:  # an exporter from before DLPack 1.0
                self._capsule = exporter.__dlpack__()
        except BufferError as error:
            raise ValueError(f"out cannot be exported: {error}") from None
        super().__init__(*read_capsule(self._capsule))

    def _unreachable(self, error: NpuError) -> RuntimeError:
        return RuntimeError(f"out is on npu:{self.index}, which cannot be written: {error}")

    def await_owner(self) -> None:
        try:
            _npu_devices.host.npu(self.index).open().await_memory(self.address)
        except NpuError as error:
            raise self._unreachable(error) from None

    def assign(self, job: Fill, values: Array) -> None:
        try:
            job.deliver(_npu_devices.host.npu(self.index).open(), values.ctypes.data)
        except NpuError as error:
            raise self._unreachable(error) from None


def npu_tensor(out: Tensor, device: str) -> NpuTensor:
    tensor = TorchTensor(out) if is_torch_tensor(out) else ExportedTensor(out)
    if named_index(device) not in (None, tensor.index):
        raise ValueError(f"device={device!r}, but out is on npu:{tensor.index}")
    return tensor
