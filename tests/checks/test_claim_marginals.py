"""Marginals, predictives, evidences and log densities as claims, against textbook answers."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.checks.claims import judge
from bayes_ppl.checks.claims.evidence import Evidence
from bayes_ppl.derivation.errors import DeriveError

COUNTS = [3, 5, 4, 6]
EVIDENCE = special.gammaln(20) - 20 * np.log(5) - special.gammaln(np.add(COUNTS, 1)).sum()
MU, VARIANCE = stats.t(5, 1.5, np.sqrt(0.35)), stats.invgamma(2.5, scale=3.5)


def counts(*, new=False):
    with pm.Model() as model:
        rate = pm.Gamma("rate", alpha=2, beta=1)
        pm.Poisson("y", rate, observed=COUNTS)
        if new:
            pm.Poisson("y_new", rate)
    return model


def normal(*, new=False):
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1, 1)
        mu = pm.Normal("mu", 0, variance**0.5)
        pm.Normal("x", mu, variance**0.5, observed=[1, 2, 3])
        if new:
            pm.Normal("x_new", mu, variance**0.5)
    return model


def marginal(model, claim, **options):
    return bp.verify(model, claim, marginal=True, seed=0, **options)


def refuse(monkeypatch):
    def refusal(*_, **__):
        raise DeriveError("too many dimensions are left.")

    monkeypatch.setattr(judge, "derive", refusal)


def test_right_marginals_agree_though_they_are_not_the_joint():
    result = marginal(normal(), {"mu": MU, "variance": VARIANCE})
    assert result.verdict == "agree"
    assert result.table["implied_mean"] == pytest.approx([1.5, 3.5 / 1.5], rel=1e-4)
    assert any("joint" in phrase for phrase in result.not_checked)


@pytest.mark.parametrize(
    ("claimed", "kind"),
    [
        (stats.t(5, 1.501, np.sqrt(0.35)), "location"),
        (stats.t(5, 1.5, np.sqrt(0.36)), "spread"),
        (stats.t(5.05, 1.5, np.sqrt(0.35)), None),
        (stats.norm(1.5, MU.std()), None),
    ],
)
def test_a_wrong_marginal_is_named(claimed, kind):
    (fault,) = marginal(normal(), {"mu": claimed, "variance": VARIANCE}).faults
    assert fault.variable == "mu"
    assert kind in (None, fault.kind)


def test_tails_count_where_no_cdf_can_see_them():
    student = stats.make_distribution(stats.t)(df=5) * np.sqrt(0.35) + 1.5
    cut = stats.truncate(student, *student.icdf([1e-10, 1 - 1e-10]))
    assert [fault.kind for fault in marginal(normal(), {"mu": cut}).faults] == ["support"]
    heavy = stats.Mixture([student, stats.Normal(mu=0, sigma=300)], weights=[1 - 1e-9, 1e-9])
    assert "wrong tails" in marginal(normal(), {"mu": heavy}).reasons[0]


def test_a_wrong_marginal_of_a_known_family_is_corrected():
    result = marginal(normal(), {"variance": stats.invgamma(3, scale=3.5)})
    assert result.correction["variance"].alpha == pytest.approx(2.5)
    assert "- shape 2.5, not 3: -0.5" in str(result)


def test_a_posterior_predictive_is_a_marginal():
    assert marginal(counts(new=True), {"y_new": stats.nbinom(20, 5 / 6)}).verdict == "agree"
    assert marginal(counts(new=True), {"y_new": stats.poisson(4)}).verdict == "disagree"
    assert marginal(normal(new=True), {"x_new": stats.t(5, 1.5, np.sqrt(1.75))}).verdict == "agree"
    assert marginal(normal(new=True), {"x_new": stats.t(5, 1.5, np.sqrt(1.4))}).verdict == "disagree"


def test_dependence_that_a_marginal_claims_is_checked():
    design, y = np.column_stack([np.ones(4), np.arange(4.0)]), np.array([1.1, 1.9, 3.2, 3.9])
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 2, 1)
        pm.Normal("y", design @ pm.Normal("b", 0, variance**0.5, shape=2), variance**0.5, observed=y)
    inverse = np.linalg.inv(design.T @ design + np.eye(2))
    mean = inverse @ design.T @ y
    shape = inverse * (1 + (y @ y - y @ design @ mean) / 2) / 4
    assert marginal(model, {"b": stats.multivariate_t(mean, shape, 8)}).verdict == "agree"
    assert marginal(model, {"b": stats.t(8, mean, np.sqrt(np.diag(shape)))}).verdict == "agree"
    (fault,) = marginal(model, {"b": stats.multivariate_t(mean, shape * [[1, 0.9], [0.9, 1]], 8)}).faults
    assert fault.kind == "dependence"


def test_a_deterministic_has_a_marginal():
    with pm.Model() as model:
        theta = pm.Normal("theta", shape=2)
        pm.Deterministic("difference", theta[1] - theta[0])
        pm.Normal("y", theta, 1, observed=[1, 4])
    whole = {"theta": stats.norm([0.5, 2], 0.5**0.5)}
    for others in ({}, whole):
        for sd, verdict in ((1, "agree"), (1.1, "disagree")):
            claim = others | {"difference": stats.norm(1.5, sd)}
            assert bp.verify(model, claim, sample=False, seed=0).verdict == verdict


@pytest.mark.slow
def test_a_ratio_is_checked_as_finely_as_a_variable():
    with pm.Model() as model:
        pm.Deterministic("ratio", pm.Gamma("a", 3, 1) / pm.Gamma("b", 4, 1))
    assert marginal(model, {"ratio": stats.betaprime(3, 4)}).verdict == "agree"
    assert marginal(model, {"ratio": stats.betaprime(3, 4.0001)}).verdict == "disagree"


def test_a_marginal_may_be_on_another_scale():
    options = {"deterministics": {"precision": lambda variance: 1 / variance}}
    assert marginal(normal(), {"precision": stats.gamma(2.5, scale=1 / 3.5)}, **options).verdict == "agree"
    assert (
        marginal(normal(), {"precision": stats.gamma(2.5001, scale=1 / 3.5)}, **options).verdict == "disagree"
    )


def test_a_derived_posterior_is_a_claim_and_has_what_arviz_reads():
    with pm.Model(coords={"day": ["a", "b", "c", "d"]}) as model:
        rate = pm.Gamma("rate", alpha=2, beta=1)
        pm.Deterministic("wait", 1 / rate)
        pm.Poisson("y", rate, observed=COUNTS, dims="day")
    truth = bp.derive(model)
    assert bp.verify(model, truth, sample=False, seed=0).verdict == "agree"
    tree = truth.sample(40, seed=0)
    drawn = tree["posterior"]["rate"].values
    np.testing.assert_allclose(tree["log_likelihood"]["y"].sel(day="b"), stats.poisson.logpmf(5, drawn))
    np.testing.assert_allclose(tree["log_prior"]["rate"], stats.gamma.logpdf(drawn, 2))
    assert list(truth.estimates()["mode"]) == pytest.approx([19 / 5, 5 / 21], rel=1e-3)


def test_where_derive_refuses_nothing_agrees(monkeypatch):
    refuse(monkeypatch)
    for result in (marginal(normal(), {"mu": MU}, sample=False), bp.verify(counts(), log_evidence=EVIDENCE)):
        assert result.verdict == "inconclusive"
        assert "too many dimensions" in result.reasons[0]


@pytest.mark.slow
def test_a_sampler_can_refute_a_marginal_but_passes_one_only_to_a_stated_tolerance(monkeypatch):
    refuse(monkeypatch)
    assert marginal(counts(), {"rate": stats.gamma(20, scale=1 / 4)}).verdict == "disagree"
    assert marginal(counts(), {"rate": stats.gamma(20, scale=1 / 5)}).verdict == "inconclusive"
    assert marginal(counts(), {"rate": stats.gamma(20, scale=1 / 5)}, tolerance=0.1).verdict == "agree"


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [
        (EVIDENCE, None, "agree"),
        (round(EVIDENCE, 3), None, "agree"),
        (round(EVIDENCE, 3) + 0.001, None, "disagree"),
        (round(EVIDENCE, 1), None, "inconclusive"),
        (EVIDENCE + 1e-5, None, "disagree"),
        (EVIDENCE + 0.004, 0.002, "agree"),
        (EVIDENCE + 0.007, 0.002, "inconclusive"),
        (EVIDENCE + 0.01, 0.002, "disagree"),
        (EVIDENCE, 1, "inconclusive"),
        (EVIDENCE + 10, 1, "disagree"),
    ],
)
def test_an_evidence_alone_is_judged_by_its_error(value, error, verdict):
    result = bp.verify(counts(), log_evidence=value, log_evidence_error=error)
    assert result.verdict == verdict
    assert result.log_evidence == pytest.approx(EVIDENCE, abs=1e-8)


def test_the_error_of_the_derivation_counts_too():
    claim = Evidence(-9.1234567)
    assert not claim.against(-9.125, 0.01, "").faults
    assert claim.against(-9.125, 0.001, "").faults
    assert claim.against(-9.125, 2, "").doubts


def test_an_estimated_evidence_may_come_with_a_claim():
    claim, options = {"rate": stats.gamma(20, scale=1 / 5)}, {"sample": False, "log_evidence_error": 0.01}
    assert bp.verify(counts(), claim, log_evidence=EVIDENCE + 0.02, **options).verdict == "agree"
    assert [f.kind for f in bp.verify(counts(), claim, log_evidence=EVIDENCE + 0.1, **options).faults] == [
        "evidence"
    ]


def test_a_density_without_its_constants_has_no_evidence():
    model = bp.from_function(lambda x: -(x**2) / 2, start={"x": 0.0})
    assert bp.verify(model, log_evidence=np.log(2 * np.pi) / 2).verdict == "inconclusive"
    result = bp.verify(model, {"x": stats.norm()}, log_evidence=5, sample=False, seed=0)
    assert (result.verdict, result.log_evidence) == ("agree", None)
    assert any("leave out constants" in phrase for phrase in result.not_checked)


def test_a_log_density_is_a_claim_up_to_a_constant():
    def claim(power):
        return lambda mu, variance: -power * np.log(variance) - (3.5 + 2 * (mu - 1.5) ** 2) / variance

    assert bp.verify(normal(), claim(4), seed=0).verdict == "agree"
    result = bp.verify(normal(), claim(3.5), seed=0)
    assert {fault.variable for fault in result.faults} == {"variance"}
    assert "- shape 3, not 2.5: +0.5" in result.correction_lines


def test_a_log_density_may_be_one_entry():
    def claim(df):
        return {"mu": lambda mu: -(df + 1) / 2 * np.log1p((mu - 1.5) ** 2 / 1.75)}

    rest = {"variance": lambda mu: stats.invgamma(3, scale=3.5 + 2 * (mu - 1.5) ** 2)}
    for df, verdict in ((5, "agree"), (6, "disagree")):
        assert marginal(normal(), claim(df)).verdict == verdict
        assert bp.verify(normal(), claim(df) | rest, sample=False, seed=0).verdict == verdict
    assert bp.verify(counts(), {"rate": lambda rate: 19 * np.log(rate) - 5 * rate}, seed=0).verdict == "agree"


def test_a_log_density_must_keep_a_bound_that_the_data_set():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=[1.5, 3])
    assert bp.verify(model, lambda top: -5 * np.log(top) if top >= 3 else -np.inf, seed=0).verdict == "agree"
    assert bp.verify(model, lambda top: -5 * np.log(top), seed=0).verdict == "disagree"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a claim, or log_evidence"),
        ({"log_evidence_error": 0.1}, "give that too"),
        ({"log_evidence": 1, "log_evidence_error": -1}, "must not be negative"),
        ({"claim": {"mu": MU}}, "pass marginal=True"),
        ({"claim": {"mu": MU, "sd": VARIANCE}}, 'deterministics={"sd": lambda variance'),
        ({"claim": {"x": MU}, "marginal": True}, "a variable that is not observed"),
        ({"claim": {"mu": stats.norm([0, 1])}, "marginal": True}, "must have the shape"),
        ({"claim": lambda nu: -nu}, "only the model's variables"),
        ({"claim": {"mu": MU}, "deterministics": {"mu": lambda mu: mu}}, "names of their own"),
    ],
)
def test_a_call_that_cannot_be_judged_says_what_to_do(arguments, message):
    with pytest.raises(bp.InputError, match=message):
        bp.verify(normal(), **arguments)


def test_a_fault_beyond_the_central_quantiles_is_put_in_the_tails():
    with pm.Model() as model:
        pm.Deterministic("clipped", pm.math.maximum(pm.Normal("mu", 4), 0))
    (fault,) = marginal(model, {"clipped": stats.norm(4)}).faults
    assert "wrong tails" in fault.message


def test_a_table_of_trials_that_stops_too_soon_is_named():
    y, n = np.array([53, 57, 66, 67, 72]), np.arange(72, 772)
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("N", 1, 1000), pm.Beta("theta", 1, 1), observed=y)
    ways = sum(-np.log(n + 1) - special.betaln(k + 1, n - k + 1) for k in y)
    table = stats.rv_discrete(values=(n, special.softmax(ways + special.betaln(316, 5 * n - 314))))
    claim = {"N": table, "theta": lambda N: stats.beta(316, 5 * N - 314)}
    (fault,) = bp.verify(model, claim, sample=False, seed=0).faults
    assert (fault.variable, fault.kind) == ("N", "support")
