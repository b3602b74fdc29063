"""Room for a GPU's stream in the state of a CPU generator, in bits that PyTorch never reads."""

import torch

_SPARE_BITS = 2**31 - 1
_TWIST_MATRIX = 0x9908B0DF
_MARK = 0x41445543  # "CUDA"


class MersenneState:
    """A writable view of a CPU generator's state tensor (CPUGeneratorImplStateLegacy).

    After the seed, `left`, `seeded` and `next` come 624 words, each padded to 64 bits.
    """

    def __init__(self, state: torch.Tensor) -> None:
        self.tensor = state
        with torch._C._DisableFuncTorch():
            fields = state.numpy().data.cast("I")
        self._words, self._padding = fields[6:1254:2], fields[7:1254:2]
        self._seed, self._next = fields[0], fields[4]

    def _plain_first_word(self) -> int:
        """The low 31 bits of word 0 as PyTorch left them. Nothing reads them again."""
        if self._next == 0:  # Just seeded.
            return self._seed & _SPARE_BITS
        # The last step of the twist mixed them into word 623, and can be undone.
        mixed = self._words[623] ^ self._words[396]
        odd = mixed >> 31
        return ((mixed ^ odd * _TWIST_MATRIX) << 1 | odd) & _SPARE_BITS

    @property
    def offset(self) -> int:
        return 4 * (self._words[0] & _SPARE_BITS ^ self._plain_first_word())

    @offset.setter
    def offset(self, offset: int) -> None:
        if offset // 4 > _SPARE_BITS:
            raise RuntimeError(
                f"cuda_rng keeps a torch.Generator's offset below 2**33, and this draw takes it to "
                f"{offset}; the default generator has no such limit"
            )
        self._words[0] ^= (self.offset ^ offset) // 4

    @property
    def gpu_state(self) -> bytes | None:
        """A seed and an offset, which live in the padding and so only in this tensor."""
        return self._padding[1:5].tobytes() if self._padding[0] == _MARK else None

    @gpu_state.setter
    def gpu_state(self, state: bytes) -> None:
        self._padding[0] = _MARK
        self._padding[1:5] = memoryview(state).cast("I")
