import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp

COUNTS = np.array([3, 5, 4, 6, 2, 4])


def poisson(counts=COUNTS):
    with pm.Model() as model:
        rate = pm.Gamma("rate", alpha=2, beta=0.5)
        pm.Deterministic("twice", 2 * rate)
        pm.Poisson("counts", rate, observed=counts)
    return model


@pytest.mark.parametrize(
    "source", ["derive", "fit", "prior", pytest.param("sampler", marks=pytest.mark.slow)]
)
def test_a_pymc_model_has_the_tail_of_its_known_predictive(source):
    fit = (
        bp.GammaPoisson(counts=COUNTS, prior_shape=2, prior_rate=0.5).solve().sample(4000, seed=1)
        if source == "fit"
        else None
    )
    engine = "pymc" if source == "sampler" else "both"
    check = bp.ppc(poisson(), np.sum, fit=fit, prior=source == "prior", engine=engine, seed=0)
    shape, rate = (2, 0.5) if source == "prior" else (26, 6.5)
    total = stats.nbinom(shape, rate / (rate + 6))
    tail = check.table["tail_exact" if source == "derive" else "tail_pymc"][0]
    assert tail == pytest.approx(total.sf(24) + total.pmf(24) / 2, abs=4 * 0.5 / np.sqrt(2000))


def test_its_statistics_may_take_variables_and_deterministics():
    own = {"a": lambda y, rate: np.sum((y - rate) ** 2), "b": lambda y, twice: np.sum((y - twice / 2) ** 2)}
    check = bp.ppc(poisson([0, 1, 0, 14, 2, 0, 11, 1]), own, draws=400, seed=0)
    assert check.flagged == ("a", "b")
    np.testing.assert_allclose(check.realised["exact"]["a"], check.realised["exact"]["b"])


def test_each_observed_variable_is_checked_about_its_own_predictions():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 60)
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 20)
        pm.Normal("line", slope * x, 1, observed=10 * x + rng.normal(size=60))
        pm.Normal("bent", slope * x, 1, observed=10 * x + 2 * np.cos(5 * x) + rng.normal(size=60))
    check = bp.ppc(model, draws=1000, seed=0)
    assert "serial correlation of bent" in check.flagged
    assert not any(name.endswith("line") for name in check.flagged)
    assert bp.ppc(model, lambda data: data["bent"].std(), draws=200, seed=0).outcome == "line, bent"


def test_one_observation_has_no_power_and_no_observation_is_refused():
    assert not bp.ppc(poisson(4), draws=200, seed=0).has_power
    with pm.Model() as model:
        pm.Normal("x")
    with pytest.raises(ValueError, match="observed"):
        bp.ppc(model)
