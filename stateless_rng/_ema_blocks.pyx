"""Many arrays in one block of memory, so that small ones share huge pages."""

cimport numpy as cnp
from libc.stdint cimport uintptr_t

import numpy as np

cnp.import_array()

cdef object ndarray = np.ndarray


cpdef tuple memory_order(cnp.ndarray array):
    """The axes, slowest first."""
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return tuple(range(array.ndim))
    axes = sorted([(-abs(array.strides[axis]), axis) for axis in range(array.ndim)])
    return tuple([axis for _, axis in axes])


cpdef list allocate(list layouts):
    """A dense array for each (dtype, shape, memory order), starting on a cache line."""
    cdef list places = []
    end = 0
    for dtype, shape, order in layouts:
        strides, size = [0] * len(shape), dtype.itemsize
        for axis in reversed(<tuple>order):
            strides[axis] = size
            size *= shape[axis]
        places.append((shape, dtype, end, strides))
        end += size + -size % CACHE_LINE
    block = np.empty(end + CACHE_LINE, np.uint8)
    first = -<uintptr_t>cnp.PyArray_DATA(block) % CACHE_LINE
    return [
        ndarray(shape, dtype, block, first + offset, strides)
        for shape, dtype, offset, strides in places
    ]


def copies(list arrays):
    """Each is laid out like its original."""
    made = allocate([(array.dtype, array.shape, memory_order(array)) for array in arrays])
    for copy, array in zip(made, arrays):
        cnp.PyArray_CopyInto(copy, array)
    return made
