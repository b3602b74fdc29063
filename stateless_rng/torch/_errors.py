"""The error for a draw that cannot be reproduced."""


def cannot_reproduce(what: str, advice: str = "") -> RuntimeError:
    return RuntimeError(
        f"cuda_rng cannot reproduce what a GPU draws for {what}. {advice}"
        "To draw it from PyTorch's CPU generator instead, call it inside "
        "stateless_rng.torch.cpu_rng()."
    )
