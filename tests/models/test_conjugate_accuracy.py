"""A small run of the accuracy benchmark: extreme counts, priors, offsets and scales against mpmath."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_ppl as bp
from tests.oracles.conjugate_cases import FIELDS, Case
from tests.oracles.conjugate_errors import TOLERANCES, errors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FIELDS)
@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_extreme_inputs_keep_their_digits(name, seed, rows):
    model = bp.models.find(name)(**FIELDS[name](Case(np.random.default_rng(seed), rows + 3)))
    with mpmath.workdps(120):
        found = errors(model)
    for quantity, error in found.items():
        assert error <= TOLERANCES[quantity], quantity
    assert "nan" not in repr(model.solve()).split()


def test_a_tight_prior_a_billion_away_from_the_predictor_keeps_the_evidence():
    rng = np.random.default_rng(0)
    for _ in range(5):
        z = rng.normal(size=6)
        prior = {"prior_mean": [1 - 2e9, 2], "prior_precision": [1e9, 1], "prior_scale": 1}
        model = bp.LinearRegression(x=1e9 + z, y=2 * z + rng.normal(size=6), **prior)
        with mpmath.workdps(120):
            assert errors(model)["log evidence"] < 1e-12
