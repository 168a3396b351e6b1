"""The referee holds every answer of an A/B model, and the counting of raw rows, against a second way."""

import numpy as np
import pytest

import bayes_ppl as bp
from bayes_ppl.core import labels
from bayes_ppl.models.ab import bootstrap, rows, strata
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.ab.ranking.lift import Lift
from tests.oracles.ab_shapes import experiment

NAMES = [name for name in bp.models.names() if name.startswith("ab-")]
BATCHES = {"arms": list("ABABA"), "strata": list("xxyyz"), "rope": 0.05, "comparison_draws": 20_000}
K, N = np.array([9, 4, 20, 70, 3]), np.array([190, 30, 100, 200, 10])


def verdict(model):
    return bp.compare(model, sample=False, seed=0).verdict


def raw(size):
    rng = np.random.default_rng(0)
    return {"successes": rng.random(size) < 0.2, "arms": rng.choice(["b", "a"], size)}


@pytest.mark.parametrize("name", NAMES)
def test_a_reversed_prob_best_does_not_agree(name, monkeypatch):
    monkeypatch.setattr(ArmsPosterior, "prob_best", property(lambda self: self.standing.prob_best[::-1]))
    assert verdict(bp.models.find(name).example().replace(comparison_draws=5000)) == "disagree"


@pytest.mark.parametrize("size", [300, 50_000])
def test_successes_and_failures_swapped_in_raw_rows_do_not_agree(size, monkeypatch):
    assert verdict(bp.ABTest(**raw(size))) == "agree"
    binary = rows.binary
    monkeypatch.setattr(rows, "binary", lambda *given: ((start, ~hit) for start, hit in binary(*given)))
    assert verdict(bp.ABTest(**raw(size))) == "disagree"


def test_rows_given_to_the_wrong_arm_do_not_agree(monkeypatch):
    encode = labels.encode
    monkeypatch.setattr(labels, "encode", lambda *a, **k: (encode(*a, **k)[0], encode(*a, **k)[1][::-1]))
    assert verdict(bp.ABNormal.example()) == "disagree"


@pytest.mark.parametrize(
    "make",
    [
        lambda: bp.ABTest(successes=K, trials=N, alpha=[2, 3], **BATCHES),
        lambda: bp.ABCounts(counts=K, exposure=N, **BATCHES),
        lambda: bp.ABRatings(counts=np.column_stack([N - K, K]), **BATCHES),
    ],
)
def test_strata_agree_and_wrong_weights_do_not(make, monkeypatch):
    assert verdict(make()) == "agree"
    monkeypatch.setattr(strata, "harmonic", lambda sizes: sizes.min(axis=0))
    assert verdict(make()) == "disagree"


@pytest.mark.parametrize("kind", ["revenue", "log-normal", "normal", "waiting", "counts"])
def test_the_bootstrap_agrees_and_a_slip_in_it_does_not(kind, monkeypatch):
    def model():
        made = experiment(kind, ("Gamma(0.3)", "Gamma(4)"), 40, np.random.default_rng(0))
        return made.replace(comparison_draws=20_000)

    assert "bootstrap" in model().remarks()[0]
    assert verdict(model()) == "agree"
    rule = bootstrap.gauss_rule
    monkeypatch.setattr(bootstrap, "gauss_rule", lambda x: (rule(x)[0], 2 * rule(x)[1]))
    assert verdict(model()) == "disagree"


def test_the_bootstraps_weights_are_held_against_pymc(monkeypatch):
    model = experiment("normal", ("Gamma(0.3)", "three prices"), 40, np.random.default_rng(0))
    assert "weights in 1, by the density identity" in " ".join(
        bp.compare(model, sample=False, seed=0).checked
    )
    monkeypatch.setattr(bootstrap, "Dirichlet", lambda counts: bp.distributions.Dirichlet(counts + 1))
    assert verdict(model) == "disagree"


def test_an_undefined_end_of_an_interval_does_not_agree(monkeypatch):
    monkeypatch.setattr(Lift, "interval", lambda self, confidence=0.95: (float(self.ppf(0.025)), np.nan))
    assert verdict(bp.ABTest.example()) == "disagree"


def test_the_monte_carlo_error_of_few_draws_is_no_disagreement():
    model = bp.ABRatings.example().replace(comparison_draws=1000)
    assert {verdict(model.replace(comparison_seed=seed)) for seed in range(4)} == {"agree"}


@pytest.mark.sweep
def test_the_sampler_agrees_within_strata_that_often_have_no_success():
    sparse = np.random.default_rng(0).binomial(200, 0.005, 40)
    model = bp.ABTest(successes=sparse, trials=[200] * 40, arms=[0, 1] * 20, strata=np.arange(40) // 2)
    assert bp.compare(model, seed=0).verdict == "agree"
