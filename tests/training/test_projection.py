import numpy as np

from earwitness.training.projection import compute_subspace


def test_compute_subspace_finds_the_uncentered_difference():
    rng = np.random.default_rng(0)
    hallucinated, empty = rng.normal(size=(30, 2, 64)), rng.normal(size=(20, 2, 64))
    hallucinated[:, 1, 7] += 20
    bases = compute_subspace(hallucinated, empty)
    assert abs(bases[1, 0, 7]) > 0.99
    np.testing.assert_allclose(bases[1] @ bases[1].T, np.eye(8), atol=1e-5)
