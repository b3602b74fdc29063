"""What every elementwise draw shares: its tensor, the part wanted, and where that part goes."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t

from stateless_rng cimport _core
from stateless_rng._arguments cimport checked_shape, length_of
from stateless_rng._backend cimport checked_device, fill_npu_tensor, fill_on, tensor_on_npu
from stateless_rng._core cimport sr_axis
from stateless_rng._cursor cimport cursor_at

import numpy as np

from stateless_rng._arrays import writable_view
from stateless_rng._tensors import mark_written
from stateless_rng._dtypes import dtype_name, numpy_dtype
from stateless_rng._gpus import gpu_threads
from stateless_rng._indexing import select

cnp.import_array()

# What has been asked before, so that a small draw calls no Python function.
cdef dict dtype_names = {}, type_numbers = {}, threads_of_gpus = {}
cdef Py_ssize_t MOST_REMEMBERED = 256

BERNOULLI_EACH = _core.SR_BERNOULLI_EACH

CORE_DTYPES = {
    "float32": _core.SR_FLOAT32,
    "float64": _core.SR_FLOAT64,
    "float16": _core.SR_FLOAT16,
    "bfloat16": _core.SR_BFLOAT16,
    "bool": _core.SR_INT8,
    "int8": _core.SR_INT8,
    "uint8": _core.SR_INT8,
    "int16": _core.SR_INT16,
    "uint16": _core.SR_INT16,
    "int32": _core.SR_INT32,
    "uint32": _core.SR_INT32,
    "int64": _core.SR_INT64,
    "uint64": _core.SR_INT64,
}


cdef str checked_dtype(dtype, tuple allowed, str argument):
    try:
        name = dtype_names.get(dtype)
    except TypeError:  # not hashable
        name = None
    if name not in allowed:
        name = dtype_name(dtype, allowed, argument)
        if len(dtype_names) < MOST_REMEMBERED:
            dtype_names[dtype] = name
    return name


cdef uint64_t checked_gpu(gpu) except 0:
    if type(gpu) is not str:
        return gpu_threads(gpu)
    threads = threads_of_gpus.get(gpu)
    if threads is None:
        threads = gpu_threads(gpu)
        if len(threads_of_gpus) < MOST_REMEMBERED:
            threads_of_gpus[gpu] = threads
    return threads


cdef check_seed_count(seeds, tuple shape):
    if shape[:1] != (length_of(seeds),):
        raise ValueError(
            f"seed lists {length_of(seeds)} seeds, but shape {shape} needs one for each row of "
            "its first axis"
        )


cdef Draw start_draw(shape, seed, offset, dtype, tuple dtypes, gpu, out, index, device):
    cdef Draw draw = Draw.__new__(Draw)
    draw.start(shape, seed, offset, dtype, dtypes, gpu, out, index, device)
    return draw


@cython.final
cdef class Draw:
    """One request. Nothing is written, and no offset moves, before `run`."""

    def __init__(self, shape, seed, offset, dtype, dtypes, gpu, out, index, device):
        self.start(shape, seed, offset, dtype, dtypes, gpu, out, index, device)

    cdef start(self, shape, seed, offset, dtype, tuple dtypes, gpu, out, index, device):
        """The first of `dtypes`, which are those allowed, is the default."""
        self.shape = self.part_shape = checked_shape(shape)
        if type(seed) is range:  # before it is read, which could take minutes
            check_seed_count(seed, self.shape)
        self.cursor = cursor_at(seed, offset)
        self.seeds = self.cursor.seeds
        if self.seeds is not None:
            check_seed_count(self.seeds, self.shape)
        self.job.draw.gpu_threads = checked_gpu(gpu)
        self.job.draw.count = 1
        for length in self.shape if self.seeds is None else self.shape[1:]:
            self.job.draw.count *= <uint64_t>length
        if index is not Ellipsis:
            self.part = select(self.shape, index)
            self.part_shape = checked_shape(self.part.shape)
        self.dtype = dtypes[0] if dtype is None else checked_dtype(dtype, dtypes, "dtype")
        self.device = checked_device(device)
        if out is not None:
            self.accept_out(out, dtypes if dtype is None else (self.dtype,))
        self.job.draw.dtype = CORE_DTYPES[self.dtype]

    cdef accept_out(self, out, tuple dtypes):
        self.out = out
        if not cnp.PyArray_Check(out):
            self.npu_tensor = tensor_on_npu(out, self.device)
        view = self.npu_tensor
        if cnp.PyArray_CheckExact(out) and cnp.PyArray_ISCARRAY(out):
            view = self.target = out
        elif view is None:
            view = self.target = writable_view("out", out, brief=True)
        self.dtype = checked_dtype(view.dtype, dtypes, "the dtype of out")
        if view.shape != self.part_shape:
            raise ValueError(f"out must have shape {self.part_shape}, not {view.shape}")
        if self.target is None:
            self.lay_out_on_npu()
        else:
            self.lay_out(cnp.PyArray_BYTES(view), cnp.PyArray_STRIDES(view))

    cpdef bint describe(self, sr_distribution distribution, double first=0, double second=0):
        """False if the parameters overflow the dtype."""
        return _core.describe(&self.job.draw, distribution, first, second)

    cpdef run(self, cnp.ndarray chances=None, bint moves_offset=True):
        """Fill the part. `chances` are its probabilities: contiguous, aligned float32."""
        if self.out is None:
            self.allocate()
        if chances is not None:
            self.job.chances = <float *>cnp.PyArray_DATA(chances)
        cdef uint64_t step = _core.offset_step(&self.job.draw) if moves_offset else 0
        cdef uint64_t start = self.cursor.take(step)
        self.job.draw.origin.block = start // 4
        try:
            if self.npu_tensor is None:
                fill_on(self.device, &self.job)
            else:
                fill_npu_tensor(self.device, &self.job, self.npu_tensor)
        except BaseException:
            self.cursor.give_back(start, step)
            raise
        if self.out is not None:
            if not cnp.PyArray_Check(self.out):
                mark_written(self.out)
            return self.out
        return self.target[()] if self.part is not None and self.part.is_scalar else self.target

    cdef allocate(self):
        cdef cnp.npy_intp lengths[64]
        cdef int axis, dimensions = len(self.part_shape)
        for axis in range(dimensions):
            lengths[axis] = self.part_shape[axis]
        if self.dtype not in type_numbers:
            type_numbers[self.dtype] = numpy_dtype(self.dtype).num
        try:
            self.target = cnp.PyArray_EMPTY(dimensions, lengths, type_numbers[self.dtype], 0)
        except ValueError:
            raise ValueError(f"shape {self.part_shape} is too large for an array") from None
        self.lay_out(cnp.PyArray_BYTES(self.target), cnp.PyArray_STRIDES(self.target))

    cdef lay_out_on_npu(self):
        cdef cnp.ndarray strides = np.array(self.npu_tensor.strides, np.intp)
        self.lay_out(
            <char *><uintptr_t>self.npu_tensor.address, <cnp.npy_intp *>cnp.PyArray_DATA(strides)
        )

    cdef lay_out(self, char *out, const cnp.npy_intp *strides):
        cdef bint seeded_rows = self.seeds is not None
        cdef int axis, dimensions = len(self.shape)
        cdef int64_t step = 1
        cdef sr_axis *axes = &self.job.axes[0 if seeded_rows else 1]
        self.job.axes[0] = sr_axis(1, 0, 0)
        self.job.axis_count = dimensions + (not seeded_rows)
        self.job.first = 0
        for axis in reversed(range(dimensions)):
            if self.part is None:
                axes[axis] = sr_axis(self.shape[axis], step, strides[axis])
            else:
                kept, position = self.part.ranges[axis], self.part.positions[axis]
                axes[axis] = sr_axis(len(kept), 0, 0)
                if len(kept) > 1:
                    axes[axis].step = step * kept.step
                    axes[axis].stride = strides[<int>position]
                if seeded_rows and axis == 0:
                    self.seeds = self.seeds[kept.start :: kept.step][: len(kept)].copy()
                elif kept:
                    self.job.first += step * kept.start
            step *= <int64_t>self.shape[axis]
        self.job.out = out
        if seeded_rows:
            self.job.seeds = <uint64_t *>cnp.PyArray_DATA(self.seeds)
        else:
            self.job.seeds = &self.cursor.seed
