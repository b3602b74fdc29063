"""cuRAND's Philox4x32-10 stream as a NumPy BitGenerator."""

from libc.string cimport memcpy, memset

from stateless_rng cimport _core
from stateless_rng._arguments cimport checked_seed, real_number, whole_number
from stateless_rng._backend cimport fill_on
from stateless_rng._core cimport advance_blocks, sr_fill

import reprlib

import numpy as np
from numpy.random.bit_generator import ISeedSequence, SeedSequence

from stateless_rng._arguments import is_sequence, limit_seed_count

# A position is subsequence * WORDS_IN_SUBSEQUENCE + offset.
cdef object WORDS_IN_SUBSEQUENCE = 2**66, PERIOD = 2**130, UINT64_END = 2**64
cdef tuple SPARE_NAMES = ("spare_float32", "spare_float64")


cdef uint32_t refill(Stream *stream) noexcept nogil:
    """Buffer from the current block on, and return how many of its words are used."""
    cdef uint32_t used = stream.used
    stream.origin = advance_blocks(stream.origin, used // 4)
    cdef sr_buffer job = sr_buffer(stream.key, stream.origin, &stream.words[0])
    _core.kernels().buffer(&job, 0)  # integers alone, so any floating-point mode will do
    stream.buffered = SR_BUFFER_WORDS
    return used % 4


cdef inline const uint32_t *take(Stream *stream, uint32_t count) noexcept nogil:
    # Reading `used` once keeps even a caller who takes no lock inside the buffer.
    cdef uint32_t used = stream.used
    if used + count > stream.buffered:
        used = refill(stream)
    stream.used = used + count
    return &stream.words[used]


cdef uint32_t next_uint32(void *stream) noexcept nogil:
    return take(<Stream *>stream, 1)[0]


cdef uint64_t next_raw(void *stream) noexcept nogil:
    return take(<Stream *>stream, 1)[0]


cdef inline uint64_t next_uint64(void *stream) noexcept nogil:
    cdef uint64_t value = 0
    memcpy(&value, take(<Stream *>stream, 2), 8)
    return value


cdef double next_double(void *stream) noexcept nogil:
    return (next_uint64(stream) >> 11) * (1.0 / 9007199254740992.0)


cdef object in_range(str name, value, end):
    number = whole_number(name, value)
    if not 0 <= number < end:
        raise ValueError(f"{name} must be from 0 to 2**{end.bit_length() - 1} - 1, not {number}")
    return number


cdef object checked_position(subsequence, offset):
    return (in_range("subsequence", subsequence, UINT64_END) * WORDS_IN_SUBSEQUENCE
            + in_range("offset", offset, WORDS_IN_SUBSEQUENCE))


cdef object key_or_sequence(seed):
    """Any of NumPy's seeds, checked by NumPy. As there, [1] is the same seed as 1."""
    if is_sequence(seed):
        limit_seed_count(seed)
    try:
        sequence = SeedSequence(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(f"seed {reprlib.repr(seed)}: {error}") from None
    if is_sequence(seed) and len(seed) == 1:
        seed = seed[0]
    return int(seed) if isinstance(seed, (int, np.integer)) and seed < UINT64_END else sequence


cdef class Philox4x32(BitGenerator):
    """Philox4x32(seed=None, subsequence=0, offset=0)

    The words that `curand()` gives after `curand_init(seed, subsequence, offset)`.

    An integer seed is the 64-bit key itself. None, several integers or a SeedSequence gives
    a key through NumPy's SeedSequence. `offset` counts 32-bit words.
    """

    def __cinit__(self, *arguments, **options):
        # Here, so that no pointer is null even if __init__ fails or never runs.
        self._bitgen.state = &self.stream
        self._bitgen.next_uint32 = next_uint32
        self._bitgen.next_uint64 = next_uint64
        self._bitgen.next_double = next_double
        self._bitgen.next_raw = next_raw

    def __init__(self, seed=None, subsequence=0, offset=0):
        position = checked_position(subsequence, offset)
        if seed is None or is_sequence(seed):
            seed = key_or_sequence(seed)
        if isinstance(seed, ISeedSequence):
            key = checked_seed(seed.generate_state(1, np.uint64)[0])
        else:
            key = checked_seed(seed)
            # Generators that differ only in their subsequence must spawn different children.
            seed = SeedSequence(key + position // WORDS_IN_SUBSEQUENCE * UINT64_END)
        try:
            BitGenerator.__init__(self, seed)
        finally:
            self._bitgen.state = &self.stream
        self.acquire, self.release = self.lock.acquire, self.lock.release
        self.stream.key = key
        self.seek(position)

    cdef seek(self, position):
        subsequence, offset = divmod(position % PERIOD, WORDS_IN_SUBSEQUENCE)
        self.stream.buffered = 0
        self.stream.origin = sr_counter(offset // 4, subsequence)
        self.stream.used = offset % 4
        self.spares[0].present = self.spares[1].present = False

    cdef object position(self):
        blocks = self.stream.origin.subsequence * UINT64_END + self.stream.origin.block
        return (4 * blocks + self.stream.used) % PERIOD

    cdef void start_draw(self, sr_draw *draw, sr_dtype dtype) noexcept:
        memset(draw, 0, sizeof(sr_draw))
        draw.dtype = dtype
        draw.gpu_threads = 256  # unused by this layout, but a divisor
        draw.origin = advance_blocks(self.stream.origin, self.stream.used // 4)
        draw.skip = self.stream.used % 4

    cdef void skip(self, uint64_t words) noexcept:
        words += self.stream.used
        if words > self.stream.buffered:
            self.stream.buffered = 0
            self.stream.origin = advance_blocks(self.stream.origin, words // 4)
            words %= 4
        self.stream.used = <uint32_t>words

    cdef int fill(self, sr_distribution kind, double first, double second, sr_dtype dtype,
                  uint64_t count, void *out, device) except -1:
        """Draw values that take a word for every four bytes, and move past them."""
        cdef sr_fill job
        self.start_draw(&job.draw, dtype)
        job.draw.count = count
        _core.describe(&job.draw, kind, first, second)
        _core.fill_flat(&job, &self.stream.key, out)
        fill_on(device, &job)
        self.skip(count * (_core.dtype_size(dtype) // 4))
        return 0

    @property
    def state(self):
        """The key and the position, and the unused half of each dtype's last pair of normals."""
        with self.lock:
            subsequence, offset = divmod(self.position(), WORDS_IN_SUBSEQUENCE)
            state = {
                "bit_generator": "Philox4x32",
                "state": {"key": self.stream.key, "subsequence": subsequence, "offset": offset},
            }
            for i, name in enumerate(SPARE_NAMES):
                state[name] = self.spares[i].normal if self.spares[i].present else None
            return state

    @state.setter
    def state(self, state):
        if not isinstance(state, dict):
            raise TypeError(f"state must be a dict, not {state!r}")
        if state.get("bit_generator") != "Philox4x32":
            raise ValueError(f"state must be for a Philox4x32, not {state.get('bit_generator')!r}")
        try:
            stream = state["state"]
            key = in_range("key", stream["key"], UINT64_END)
            position = checked_position(stream["subsequence"], stream["offset"])
            spares = [
                None if state[name] is None else real_number(name, state[name])
                for name in SPARE_NAMES
            ]
        except KeyError as error:
            raise ValueError(f"state has no entry {error}") from None
        with self.lock:
            self.stream.key = key
            self.seek(position)
            for i, spare in enumerate(spares):
                if spare is not None:
                    self.spares[i] = Spare(True, spare)

    def advance(self, delta):
        """Move on `delta` words, or back if it is negative; forget spare normals; return self."""
        words = whole_number("delta", delta)
        with self.lock:
            self.seek(self.position() + words)
        return self

    def jumped(self, jumps=1):
        """A new generator at the same offset, `jumps` subsequences on."""
        count = whole_number("jumps", jumps)
        stream = self.state["state"]
        subsequence = (stream["subsequence"] + count) % UINT64_END
        return type(self)(stream["key"], subsequence, stream["offset"])

    def spawn(self, n_children):
        """New, independent generators, from children of `seed_seq`."""
        with self.lock:  # SeedSequence.spawn alone can give two threads the same children
            return BitGenerator.spawn(self, n_children)
