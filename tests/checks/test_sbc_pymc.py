from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.backends.pymc import native

QUIET = {"seed": 0, "workers": 1, "progress": False}
X = np.linspace(-1, 1, 8)


def line(likelihood=pm.Normal):
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 2)
        pm.Deterministic("square", slope**2)
        likelihood("y", slope * X, 0.5, observed=np.zeros(8))
    return model


def custom_normal(name, mu, sd, observed, slip=1):
    def logp(value, mu, sd):
        return -(((value - slip * mu) / sd) ** 2) / 2

    return pm.CustomDist(
        name, mu, sd, logp=logp, random=lambda mu, sd, rng, size: rng.normal(mu, sd, size), observed=observed
    )


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], native.Native
    monkeypatch.setattr(native, "Native", lambda *graph: calls.append(graph) or original(*graph))
    return calls


@pytest.mark.slow
def test_the_pymc_counterpart_is_calibrated_and_compiled_at_most_once(compilations):
    result = bp.sbc(bp.BetaBinomial.example(), simulations=300, **QUIET)
    assert result.verdict == "agree"
    assert len(compilations) <= 1


@pytest.mark.parametrize("likelihood", [pytest.param(pm.Normal, marks=pytest.mark.sweep), custom_normal])
def test_a_users_model_is_calibrated_compiled_once_and_left_as_it_was(likelihood, compilations):
    model = line(likelihood)
    result = bp.sbc(model, simulations=300, **QUIET)
    assert result.verdict == "agree", result
    assert result.table["quantity"].tolist() == ["slope", "square", "log likelihood", "log prior"]
    assert len(compilations) == 1
    assert not model.rvs_to_values[model["y"]].data.any()


@pytest.mark.parametrize(("noise", "verdict"), [(0.5, "agree"), (0.25, "disagree")])
def test_a_derivation_is_held_against_a_users_model(noise, verdict):
    def derivation(data):
        precision = 1 / 4 + X @ X / noise**2
        return {"slope": stats.norm(X @ data["y"] / noise**2 / precision, precision**-0.5)}

    assert bp.sbc(line(), derivation, simulations=300, **QUIET).verdict == verdict


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: pm.Flat("mu"), "must be proper"),
        (lambda: pm.InverseGamma("mu", 0.001, 0.001), "cannot be drawn from"),
        (lambda: pm.Gamma("precision", 0.001, 0.001) ** -0.5, "cannot be drawn from"),
        (lambda: pm.Potential("tilt", pm.Normal("mu")), "no Potential"),
        (
            lambda: pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered),
            "default transform",
        ),
    ],
)
def test_a_prior_that_cannot_be_simulated_is_refused(prior, message):
    with pm.Model() as model:
        pm.Normal("y", prior(), observed=[0.0, 1.0])
    with pytest.raises(bp.InputError, match=message):
        bp.sbc(model, **QUIET)


def test_a_checkpoint_is_refused_once_a_users_density_has_changed(tmp_path):
    def run(model):
        options = {"simulations": 3, "checkpoint": tmp_path / "run", **QUIET}
        return bp.sbc(model, lambda data, rng: {"slope": rng.normal(size=99)}, **options).ranks

    np.testing.assert_array_equal(run(line(custom_normal)), run(line(custom_normal)))
    with pytest.raises(bp.InputError, match="came out differently"):
        run(line(partial(custom_normal, slip=-1)))


@pytest.mark.sweep
@pytest.mark.parametrize("model", [bp.BetaBinomial.example, bp.ChangePoint.example, line])
def test_sampled_ranks_do_not_depend_on_the_number_of_workers(model):
    serial, parallel = (bp.sbc(model(), simulations=60, seed=0, workers=n).ranks for n in (1, 2))
    np.testing.assert_array_equal(serial, parallel)


@pytest.mark.slow
def test_priors_that_share_a_constant_are_simulated():
    with pm.Model() as model:
        sd = pm.HalfStudentT("sd", nu=3, sigma=[1.0, 5])
        pm.Normal("y", pm.AsymmetricLaplace("mu", kappa=2, mu=0, b=1), sd, observed=[1.0, 2])
    simulator, rng = backends.simulator(model), np.random.default_rng(0)
    medians = np.median([simulator.simulate(rng)[0]["sd"] for _ in range(400)], axis=0)
    assert medians == pytest.approx(stats.t(3, scale=[1, 5]).ppf(0.75), rel=0.3)
