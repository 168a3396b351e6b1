import math

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from tests.oracles import ports

RIGHT = {"rate": stats.gamma(20, scale=1 / 5)}


def pair(rate):
    return 19 * math.log(rate) - 5 * rate


@pytest.mark.parametrize(
    "model",
    [
        lambda: bp.from_function(pair, {"rate": 1.0}),
        lambda: bp.from_function(lambda values: pair(values["rate"]), {"rate": 1.0}, {"rate": (0, None)}),
        lambda: bp.from_function(lambda rate: 19 * np.log(rate) - 5 * rate, {"rate": 1.0}, vectorised=True),
    ],
)
def test_an_unnormalised_function_is_verified_but_not_its_evidence(model):
    result = bp.verify(model(), RIGHT, log_evidence=0.0, sample=False, seed=0)
    assert result.verdict == "agree"
    assert any("evidence" in phrase for phrase in result.not_checked)
    assert (
        bp.verify(model(), {"rate": stats.gamma(20, scale=1 / 4)}, sample=False, seed=0).verdict == "disagree"
    )


def test_an_integer_start_is_discrete():
    model = bp.from_function(lambda k: [0.0, 1.0, 3.0][k], {"k": 1}, {"k": (0, 2)})
    assert model.discrete == {"k"}
    np.testing.assert_equal(model.log_density({"k": np.array([-1, 2, 3])}), [-np.inf, 3, -np.inf])


def test_a_function_that_writes_to_its_argument_changes_no_point():
    def spoiling(b):
        b -= 1
        return -b @ b

    points = {"b": np.zeros((2, 3))}
    model = bp.from_function(spoiling, {"b": np.zeros(3)}, gradient=lambda b: {"b": 2 - 2 * b})
    np.testing.assert_equal(model.log_density(points), [-3, -3])
    np.testing.assert_equal(model.gradient(points), {"b": np.full((2, 3), 2)})


@pytest.mark.slow
def test_with_simulate_it_is_calibrated():
    model, options = ports.port("pair", "function"), {"seed": 0, "workers": 1}
    for count, verdict in ((5, "agree"), (4, "disagree")):
        result = bp.sbc(
            model,
            engine=lambda y, n=count: {"rate": stats.gamma(2 + y["counts"].sum(), scale=1 / n)},
            **options,
        )
        assert result.verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pair, {}), "start must give each variable"),
        ((pair, {"rate": np.nan}), "finite numbers"),
        ((pair, {"mean": 1.0}), r"by name, \(mean\)"),
        ((3, {"rate": 1.0}), "must be a function"),
        ((lambda b: -b, {"b": np.ones(2)}), "one number"),
        ((lambda rate: None, {"rate": 1.0}), "one number"),
        ((lambda rate: -np.inf, {"rate": 1.0}), "finite at start"),
        ((pair, {"rate": 1.0}, {"rat": (0, 1)}), "names from start"),
        ((pair, {"rate": 1.0}, {"rate": 0}), "must be .lower, upper."),
        ((pair, {"rate": 1.0}, {"rate": "simplex"}), "must be .lower, upper."),
        ((pair, {"rate": -1.0}, {"rate": (0, np.inf)}), "within the bounds"),
        ((lambda p: 0.0, {"p": np.ones(3)}, {"p": "simplex"}), "within the bounds"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(bp.InputError, match=message):
        bp.from_function(*arguments)


def test_a_constraint_on_a_matrix_is_kept():
    matrices = [
        [[1, 0.6], [0.6, 1]],
        [[2, 1], [1, 1]],
        [[1, 0], [0.6, 0.8]],
        [[2, 0], [5, 1]],
        [[1, 2], [2, 1]],
    ]
    allowed = {
        "correlation": [0],
        "positive-definite": [0, 1],
        "cholesky-correlation": [2],
        "cholesky": [2, 3],
    }
    for constraint, expected in allowed.items():
        model = bp.from_function(lambda m: 0.0, {"m": np.eye(2)}, {"m": constraint})
        found = model.log_density({"m": np.array([*matrices, -np.eye(2), np.full((2, 2), np.nan)])})
        assert np.flatnonzero(found == 0).tolist() == expected


@pytest.mark.slow
def test_fit_samples_it_with_a_general_sampler():
    draws = bp.fit(ports.port("bound", "function"), draws=2000, seed=0)
    assert bp.check_draws(draws, ports.claim("bound"), seed=0).verdict == "agree"
