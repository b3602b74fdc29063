"""Requests that an NPU can serve."""

import stateless_rng as sr

FLOATS = ["float32", "float16", "bfloat16"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8", "bool"]
DRAWS = [
    *((sr.normal, {"mean": -2, "std": 0.3, "dtype": dtype}) for dtype in FLOATS),
    *((sr.uniform, {"low": -1, "high": 3.3, "dtype": dtype}) for dtype in FLOATS),
    *((sr.exponential, {"rate": 2.5, "dtype": dtype}) for dtype in FLOATS),
    *((sr.randint, {"high": 2, "dtype": dtype}) for dtype in INTEGERS + FLOATS),
    *((sr.bernoulli, {"p": 0.4, "dtype": dtype}) for dtype in INTEGERS + FLOATS),
    *((sr.dropout_mask, {"p": 0.4, "dtype": dtype}) for dtype in [*FLOATS, "float64"]),
    (sr.randint, {"low": -(2**27), "high": 2**27 - 1}),
    (sr.randint, {"low": -(2**30), "high": 2**30 + 9, "dtype": "int32"}),
    (sr.randint, {"low": 1, "high": 2**64, "dtype": "uint64"}),
]


def distributions(rows, classes, dtype):
    weights = sr.uniform((rows, classes), 2) * sr.bernoulli((rows, classes), 3, p=0.7)
    weights[:, classes // 2] += 0.1
    probs = 0.99 * weights / weights.sum(axis=1, keepdims=True)
    return probs.cumsum(axis=1).astype(dtype), probs.astype(dtype)
