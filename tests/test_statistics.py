"""Quick, seeded versions of the checks in benchmarks/quality.py."""

import numpy as np
import pytest

import stateless_rng as sr

stats = pytest.importorskip("scipy.stats")

N = 10**6
SAMPLES = {
    "grid float32": (lambda: sr.normal(N, 1, gpu="T4"), "norm"),
    "grid float64": (lambda: sr.normal(N, 2, dtype="float64", gpu="T4"), "norm"),
    "sequential float32": (lambda: sr.random.default_rng(3).standard_normal(N, np.float32), "norm"),
    "sequential float64": (lambda: sr.random.default_rng(4).standard_normal(N), "norm"),
    "a seed for each value": (lambda: sr.normal(N, np.arange(N)), "norm"),
    "uniform": (lambda: sr.uniform(N, 5), "uniform"),
    "exponential": (lambda: sr.exponential(N, 6), "expon"),
}


@pytest.mark.parametrize(("draw", "name"), SAMPLES.values(), ids=SAMPLES)
def test_fit_tails_and_independence(draw, name):
    values, distribution = draw().astype(float), getattr(stats, name)
    assert stats.kstest(values, distribution.cdf).pvalue > 0.001
    in_tail = int((values > distribution.isf(1e-4)).sum())
    assert stats.binomtest(in_tail, N, 1e-4).pvalue > 0.001
    for lag in (1, 40960):  # neighbours, and lanes of one block
        assert abs(np.corrcoef(values[:-lag], values[lag:])[0, 1]) < 4 / N**0.5
