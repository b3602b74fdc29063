from stateless_rng._types import Array

MAX_CATEGORIES: int

def invert(
    name: str,
    table: Array,
    probs: Array | None,
    from_weights: bool,
    samples: int,
    seed: object,
    offset: object,
    device: object,
) -> Array: ...
def race(weights: Array, samples: int, seed: object, offset: object, gpu_threads: int) -> Array: ...
