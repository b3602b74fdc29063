"""Replays a recorded case through a CudaGenerator. data/README.md describes the records."""

import ml_dtypes  # noqa: F401  (gives NumPy the name "bfloat16")
import numpy as np

import stateless_rng as sr


def pattern(n):
    """The input of the cases that need one: whole numbers below 4096, about a fifth of them 0."""
    hashed = (np.arange(1, n + 1, dtype=np.uint64) * 2654435761).astype(np.uint32) >> 20
    return (hashed * (hashed % 5 != 0)).astype(np.int64)


def weights_of(args):
    if "rows" not in args:
        return np.atleast_2d(args["weights"])
    rows, classes = args["rows"], args["classes"]
    weights = pattern(rows * classes).reshape(rows, classes)
    if args["weights"] == "exact":  # each row sums to a power of two, so no sum rounds
        weights %= 4
        weights[:, classes // 2] += 4 * 2 ** (classes - 1).bit_length() - weights.sum(axis=1)
    else:
        weights[:, classes // 2] += 1
    return weights


def dropout(generator, n, dtype, p):
    """torch.nn.functional.dropout of the pattern, which draws nothing when p is 0 or 1."""
    wide = np.float64 if dtype == "float64" else np.float32
    x = (pattern(n) / 512 - 4).astype(np.float32).astype(dtype).astype(wide)
    keep = wide(1 - p)
    if p in (0, 1):
        return (x * keep).astype(dtype)
    return (x * generator.dropout_mask(n, p=p, dtype=dtype) * wide(1 / float(keep))).astype(dtype)


def multinomial(generator, args):
    weights = weights_of(args).astype(np.float32).astype(args["dtype"])
    if args["replacement"] and args["samples"] > 1 and weights.itemsize == 2:
        # The GPU rounds u to 16 bits here. We do so only for a CDF that is passed in 16 bits.
        probs = weights_of(args) / weights_of(args).sum(axis=1, keepdims=True)
        cdf, probs = probs.cumsum(axis=1).astype(weights.dtype), probs.astype(weights.dtype)
        return generator.sample_multinomial(cdf, args["samples"], norm_probs=probs)
    return generator.multinomial(weights, args["samples"], replacement=args["replacement"])


def replay(case, **options):
    """The flat result, and the offset after it."""
    gpu = (case["sms"], case["threads_per_sm"])
    generator = sr.CudaGenerator(case["seed"], gpu=gpu, offset=case["offset"])
    op, n, args = case["op"], case["n"], case["args"]
    if op == "bernoulli_each":
        result = generator.bernoulli(n, p=pattern(n) / 4096)
    elif op == "dropout":
        result = dropout(generator, n, **args)
    elif op == "multinomial":
        result = multinomial(generator, args)
    else:
        result = getattr(generator, op)(n, **args, **options)
    return (result.astype(bool) if op == "bernoulli" else result).ravel(), generator.offset
