from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "fill.h" nogil:
    ctypedef enum sr_dtype:
        SR_FLOAT32
        SR_FLOAT64
        SR_FLOAT16
        SR_BFLOAT16
        SR_INT8
        SR_INT16
        SR_INT32
        SR_INT64

    ctypedef enum sr_distribution:
        SR_NORMAL
        SR_UNIFORM
        SR_EXPONENTIAL
        SR_BERNOULLI
        SR_BERNOULLI_EACH
        SR_DROPOUT
        SR_RANDINT
        SR_NUMPY_NORMAL
        SR_NUMPY_UNIFORM
        SR_WORDS

    ctypedef enum sr_layout:
        SR_GRID
        SR_PACKED
        SR_SEQUENTIAL

    ctypedef struct sr_counter:
        uint64_t block
        uint64_t subsequence

    ctypedef struct sr_draw:
        int transform
        sr_dtype dtype
        sr_layout layout
        uint64_t count
        uint64_t gpu_threads
        sr_counter origin
        uint32_t skip
        uint64_t low
        uint64_t span

    ctypedef struct sr_axis:
        uint64_t length
        int64_t step
        int64_t stride

    ctypedef struct sr_fill:
        sr_draw draw
        const uint64_t *seeds
        uint64_t first
        char *out
        const float *chances
        int axis_count
        sr_axis axes[66]

    size_t dtype_size(sr_dtype dtype)
    uint64_t divide_up(uint64_t a, uint64_t b)


cdef extern from "layout.h" nogil:
    sr_counter advance_blocks(sr_counter counter, uint64_t blocks)


cdef extern from "sample.h" nogil:
    ctypedef struct sr_table:
        const char *data
        int64_t row_stride
        int64_t stride
        sr_dtype dtype
        bint is_swapped
        char integer_kind
        unsigned char integer_size

    ctypedef struct sr_row_split:
        uint64_t rows
        uint64_t slices

    ctypedef struct sr_sample:
        sr_table cdf
        sr_table probs
        bint from_weights
        uint32_t classes
        uint64_t samples
        uint64_t seed
        uint64_t block
        sr_row_split split
        int64_t *out
        uint64_t *fault

    bint has_few_samples(const sr_sample *job)
    sr_row_split split_rows(uint64_t rows, uint64_t tasks, uint64_t most_slices)
    uint64_t count_row_tasks(sr_row_split split)


cdef extern from "threads.h" nogil:
    ctypedef void (*sr_kernel)(const void *job, uint64_t task) noexcept nogil

    ctypedef struct sr_kernels:
        const char *isa
        sr_kernel buffer
        sr_kernel fill
        sr_kernel ema
        sr_kernel integers
        sr_kernel permutation
        sr_kernel race
        sr_kernel sample

    uint64_t SR_THREAD_WORK, SR_TASK_WORK, SR_WORK_WITH_GIL
    uint64_t sr_count_tasks(uint64_t work, int *threads)


# The kernels of the instruction set in use.
cdef const sr_kernels *kernels() noexcept nogil
# As many threads as the user allows; 1, without asking, for work too small to share.
cdef int threads_for(uint64_t work) except -1
# Releases the GIL, and answers Ctrl-C between tasks.
cdef int run_tasks(sr_kernel kernel, const void *job, uint64_t tasks, int threads) except -1
# Runs a job of one short task on this thread, with or without the GIL.
cdef void run_now(sr_kernel kernel, const void *job) noexcept nogil

cdef bint describe(sr_draw *draw, sr_distribution kind, double first, double second) noexcept nogil
cdef uint64_t offset_step(const sr_draw *draw) noexcept nogil
cdef int fill_on_cpu(sr_fill *job) except -1
# A fill of at most SR_THREAD_WORK elements.
cdef void fill_now(sr_fill *job) noexcept nogil
# Of the split, the caller sets only the rows.
cdef int sample_on_cpu(sr_sample *job) except -1


cdef inline uint64_t part_size(const sr_fill *job) noexcept nogil:
    cdef uint64_t size = 1
    cdef int axis
    for axis in range(job.axis_count):
        size *= job.axes[axis].length
    return size


cdef inline void fill_flat(sr_fill *job, const uint64_t *seed, void *out) noexcept nogil:
    """Point a described job at the whole of its draw, for a contiguous output."""
    job.seeds = seed
    job.first = 0
    job.out = <char *>out
    job.chances = NULL
    job.axis_count = 2
    job.axes[0] = sr_axis(1, 0, 0)
    job.axes[1] = sr_axis(job.draw.count, 1, dtype_size(job.draw.dtype))
