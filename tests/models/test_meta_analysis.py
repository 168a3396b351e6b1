import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.core.answers import Recomputed
from bayes_ppl.models.hierarchical.normal.empirical import funnel_asymmetry
from bayes_ppl.models.hierarchical.normal.tables import Tables
from tests.oracles import pooled_grids as grids


def meta(a, n, c, m, **fields):
    return bp.MetaAnalysis(treated_events=a, treated_total=n, control_events=c, control_total=m, **fields)


def unapproximated(a, n, c, m):
    """Return the mean of mu on a grid, where each study's events fall to the treated as a Binomial."""
    mu, spread = np.linspace(-2.2, 1, 33)[:, None], np.arange(0.05, 2.2, 0.1)
    z, grid = np.linspace(-5, 5, 121), np.linspace(-14, 14, 2801)
    weights = stats.norm.pdf(z)
    logs = stats.norm.logpdf(mu, 0, 4) + stats.halfcauchy.logpdf(spread, scale=0.5)
    for events, total, odds in zip(a, a + c, n / m, strict=True):
        each = stats.binom.pmf(events, total, special.expit(grid + np.log(odds)))
        logs += np.log(np.interp(mu[..., None] + spread[:, None] * z, grid, each) @ weights + 1e-300)
    return (special.softmax(logs) * mu).sum()


def test_the_bcg_trials_have_their_known_log_risk_ratio(outside):
    trials = pd.read_csv(outside / "bcg_trials.csv")
    cells = trials[["BCGTB", "BCGVacc", "NoVaccTB", "NoVacc"]].to_numpy().T
    textbook = meta(*cells, correction=0.5).solve()
    assert textbook["mu"].median() == pytest.approx(-0.71, abs=0.005)
    assert textbook["spread"].median() == pytest.approx(0.56, abs=0.02)
    assert meta(*cells).solve()["mu"].mean() == pytest.approx(unapproximated(*cells), abs=0.01)


@pytest.mark.parametrize(("effect", "controls"), [(0, 5), (-1, 1)])
def test_few_events_in_diverse_studies_give_the_answer_of_the_binomial_likelihood(effect, controls):
    rng, n = np.random.default_rng(0), np.full(40, 10_000)
    a, c = rng.poisson(3 * rng.lognormal(effect, 0.9, 40)), rng.poisson(3 * controls, 40)
    mu = meta(a, n, c, controls * n).solve()["mu"]
    assert mu.mean() == pytest.approx(unapproximated(a, n, c, controls * n), abs=0.15 * mu.std())


def test_with_a_correction_the_estimates_are_the_textbooks():
    model = meta([4, 0], [123, 10], [11, 3], [139, 12], correction=0.5)
    np.testing.assert_allclose(model.estimates, np.log([4 / 123 / (11 / 139), 0.5 / 11 / (3.5 / 13)]))
    assert model.errors[0] ** 2 == pytest.approx(1 / 4 - 1 / 123 + 1 / 11 - 1 / 139)
    assert model.replace(measure="odds ratio").estimates[1] == pytest.approx(np.log(0.5 * 9.5 / (10.5 * 3.5)))


@pytest.mark.parametrize("measure", ["risk-ratio", "odds-ratio"])
@pytest.mark.parametrize("seed", range(12))
def test_any_tables_give_the_second_routes_estimates_and_swapping_arms_mirrors_them(measure, seed):
    rng = np.random.default_rng(seed)
    n, m = np.ceil(10 ** rng.uniform(0, rng.choice([1, 7]), (2, rng.choice([1, 3, 20])))).astype(int)
    a, c = rng.binomial([n, m], rng.beta(0.3, 0.3, (2, len(n))))
    a[0], c[0] = 1, min(c[0], m[0] - 1)
    model = meta(a, n, c, m, measure=measure)
    for answer in model.answers(model.solve()):
        if isinstance(answer, Recomputed) and "studies" in answer.name:
            np.testing.assert_allclose(answer.value, answer.reference, rtol=1e-6)
    np.testing.assert_allclose(
        meta(c, m, a, n, measure=measure).estimates, -model.estimates, rtol=1e-5, atol=1e-6
    )


def test_rare_events_do_not_pull_the_effect_towards_none():
    default, textbook = (
        grids.trials(np.random.default_rng(0), 2000, 0, 1, correction=each) for each in (None, 0.5)
    )
    low, high = default.solve()["mu"].interval(0.99)
    assert low < -0.7 < high < textbook.solve()["mu"].median()


def test_an_arm_that_never_has_an_event_is_found_to_be_safer():
    assert meta([0] * 5, [100] * 5, [4, 6, 5, 3, 7], [100] * 5).solve()["mu"].cdf(-1) > 0.975


def test_a_study_without_an_event_changes_nothing_and_is_a_new_study():
    model, fewer = (
        meta([4, 0, 9], [90, 30, 80], [11, 0, 12], [95, 10, 85]),
        meta([4, 9], [90, 80], [11, 12], [95, 85]),
    )
    posterior = model.solve()
    assert posterior.log_evidence == fewer.solve().log_evidence
    assert posterior["theta"].cdf(0)[1] == pytest.approx(posterior.new_group().cdf(0))
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"
    assert bp.ppc(model, engine="exact", draws=400, seed=0).flagged == ()


def test_the_referee_notices_a_slip_in_the_estimates(monkeypatch):
    right = Tables.linearised
    monkeypatch.setattr(Tables, "linearised", lambda *given: (right(*given)[0], 1.01 * right(*given)[1]))
    assert bp.compare(bp.MetaAnalysis.example(), sample=False, seed=0).verdict == "disagree"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (([5], [4], [1], [9]), "treated_events must not exceed treated_total"),
        (([0, 0], [4, 5], [0, 0], [9, 9]), "some study must have"),
        (([1, 2], [4], [1, 1], [9, 9]), "same length"),
        (([1.5], [4], [1], [9]), "whole numbers"),
    ],
)
def test_bad_input_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        meta(*cells)


def test_the_magnesium_trials_lead_with_their_small_study_effects():
    # Egger, Davey Smith and Altman (2001), table 18.2. The last trial, ISIS-4, found no benefit.
    model = meta(
        [1, 9, 2, 1, 10, 1, 1, 0, 6, 1, 2, 5, 4, 90, 4, 2216],
        [40, 135, 200, 48, 150, 59, 25, 22, 76, 27, 89, 23, 130, 1159, 107, 29011],
        [2, 23, 7, 1, 8, 9, 3, 1, 11, 7, 12, 13, 8, 118, 17, 2103],
        [36, 135, 200, 46, 148, 56, 23, 21, 75, 27, 80, 33, 122, 1157, 108, 29039],
        measure="odds-ratio",
    )
    first = model.solve().findings()[0]
    assert "smaller studies have lower estimates" in first
    assert "as a ratio, 1.06" in first
    symmetric = np.random.default_rng(0).normal(-0.8, np.hypot(model.errors, 0.5))
    assert (
        "funnel" not in bp.HierarchicalNormal(estimates=symmetric, errors=model.errors).solve().findings()[0]
    )


def test_with_equal_errors_the_test_of_the_funnel_is_that_of_a_least_squares_slope():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    line = stats.linregress(x, y)
    assert funnel_asymmetry(y, np.full(12, 0.1), x) == pytest.approx((line.slope / line.stderr, line.pvalue))
