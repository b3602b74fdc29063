"""The libraries that take a NumPy generator, with ours."""

import numpy as np
import pytest
from support import assert_same_bits

from stateless_rng import Philox4x32
from stateless_rng.random import default_rng


def base(seed):
    return np.random.Generator(Philox4x32(seed))


def test_scipy_distributions_get_curands_normals():
    stats = pytest.importorskip("scipy.stats")
    expected = default_rng(1).standard_normal(99)
    assert_same_bits(stats.norm.rvs(size=99, random_state=default_rng(1)), expected)
    assert_same_bits(
        stats.gamma.rvs(2, size=9, random_state=default_rng(1)), base(1).gamma(2, size=9)
    )


def test_scipy_resampling_and_qmc():
    stats = pytest.importorskip("scipy.stats", minversion=None)
    pytest.importorskip("scipy", minversion="1.15")
    for run in (
        lambda rng: (
            stats.bootstrap([np.arange(20.0)], np.mean, n_resamples=99, rng=rng).standard_error
        ),
        lambda rng: stats.qmc.Sobol(3, rng=rng).random(8),
        lambda rng: stats.qmc.LatinHypercube(3, rng=rng).random(8),
    ):
        assert_same_bits(run(default_rng(1)), run(base(1)))
        assert np.any(run(default_rng(1)) != run(default_rng(2)))


def test_scikit_learn_through_random_state():
    selection = pytest.importorskip("sklearn.model_selection")
    state = np.random.RandomState(default_rng(1).bit_generator)
    train, test = selection.train_test_split(np.arange(20), test_size=5, random_state=state)
    assert_same_bits(np.r_[test, train], np.random.RandomState(Philox4x32(1)).permutation(20))
    saved = state.get_state(legacy=False)
    expected = state.rand()
    state.set_state(saved)
    assert state.rand() == expected


def test_pandas_sample():
    pandas = pytest.importorskip("pandas")
    sample = pandas.Series(range(50)).sample(9, random_state=default_rng(1))
    assert sample.tolist() == base(1).choice(50, 9, replace=False).tolist()


def test_numba_reads_the_bit_generator_itself():
    numba = pytest.importorskip("numba")
    rng, expected = default_rng(1), base(1)
    uniforms, normals = numba.njit(lambda g: (g.random(700), g.standard_normal(9)))(rng)
    assert_same_bits(uniforms, expected.random(700))
    assert_same_bits(normals, expected.standard_normal(9))  # NumPy's ziggurat, not cuRAND's
    assert rng.bit_generator.state == expected.bit_generator.state


def test_dask_gives_each_chunk_a_spawned_generator():
    array = pytest.importorskip("dask.array")
    lazy = array.random.default_rng(Philox4x32(1)).standard_normal(30, chunks=10)
    assert_same_bits(
        lazy.compute(), np.hstack([g.standard_normal(10) for g in default_rng(1).spawn(3)])
    )
