"""A claim beside what the model implies."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import distributions as own
from bayes_ppl.checks.correction import contrast, describe, differences
from bayes_ppl.distributions.scipy_adapters import adapt


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (stats.gamma(2.5, scale=0.25), own.Gamma(2.5, 4)),
        (stats.expon(scale=0.25), own.Gamma(1, 4)),
        (stats.chi2(5, scale=2), own.Gamma(2.5, 0.25)),
        (stats.invgamma(2.5, 0, 3), own.InverseGamma(2.5, 3)),
        (stats.lognorm(0.5, scale=np.e), own.LogNormalValue(1, 0.5)),
        (stats.pareto(3, scale=2), own.Pareto(3, 2)),
        (stats.gengamma(3, -2, scale=2), own.GeneralisedGamma(3, 4, -2)),
        (stats.invgauss(0.5, scale=4), own.InverseGaussian(2, 4)),
        (stats.geninvgauss(1.5, 4, scale=2), own.GeneralisedInverseGaussian(1.5, 2, 8)),
        (stats.truncnorm(-1, 2, 1, 3), own.TruncatedNormal(1, 3, -2, 7)),
        (stats.halfnorm(scale=3), own.TruncatedNormal(0, 3, 0, np.inf)),
        (stats.t(df=3, loc=1, scale=2), own.StudentT(3, 1, 2)),
        (stats.Normal(mu=1, sigma=2), own.Normal(1, 2)),
        (stats.beta(2, b=3), own.Beta(2, 3)),
        (stats.nbinom(3, 0.2), own.NegativeBinomial(3, 4)),
        (stats.bernoulli(0.2), own.Binomial(1, 0.2)),
        (stats.betabinom(7, 2, 3), own.BetaBinomialCount(7, 2, 3)),
        (stats.invwishart(5, np.eye(2)), own.InverseWishart(5, np.eye(2))),
    ],
)
def test_scipys_families_are_named_as_ours_of_the_same_density(theirs, ours):
    theirs = adapt("x", theirs)
    x = theirs.draw(np.random.default_rng(0), (4, *theirs.shape))
    np.testing.assert_allclose(theirs.logpdf(x), ours.logpdf(x))
    assert describe(theirs) == describe(ours)
    assert contrast("x", theirs, ours) == []


def test_each_difference_is_given():
    claimed = adapt("v", stats.invgamma(16, scale=3))
    assert contrast("v", claimed, own.InverseGamma(18.5, 3), {"mu": 0.8}) == [
        "The model implies v ~ InverseGamma(shape 18.5, scale 3) given mu = 0.8; the claim is "
        "InverseGamma(shape 16, scale 3).",
        "- shape 18.5, not 16: +2.5",
    ]
    assert differences(own.Gamma(20.00001, 5), own.Gamma(20, 5)) == ["shape 20: -1e-05"]
    assert differences(own.Gamma([2, 3], 5), own.Gamma([2.0000002, 3.0000003], 5)) == [
        "shape: times 1 + 1e-07 in every element"
    ]


def test_normals_differ_in_mean_and_precision():
    assert differences(own.Normal(2, 0.5), own.Normal(1.5, 5**-0.5)) == [
        "mean 1.5, not 2: -0.5",
        "precision 5, not 4: +1",
    ]
    covariance = np.linalg.inv([[2, 1], [1, 3]])
    right = own.MultivariateNormal(np.zeros(2), np.linalg.cholesky(covariance))
    independent = own.Normal(np.zeros(2), np.array([2, 3]) ** -0.5)
    assert differences(independent, right) == ["precision[0, 1] 1, not 0: +1"]


def test_a_vector_names_its_elements_or_their_common_change():
    right = own.Beta(np.array([3.0, 4]), np.array([5.0, 6]))
    listed = adapt("p", [stats.beta(2, 5), stats.beta(3, 9)])
    assert differences(listed, right, ["p[A]", "p[B]"]) == [
        "alpha: +1 in every element",
        "beta of p[B]: 6, not 9: -3",
    ]


def counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=1), observed=[3, 5, 4, 6])
    return model


def test_a_wrong_claim_is_corrected_and_the_correction_is_saved(tmp_path):
    result = bp.verify(counts(), {"rate": stats.gamma(20, scale=1 / 4)}, sample=False, seed=0)
    assert "The model implies rate ~ Gamma(shape 20, rate 5); the claim is Gamma(shape 20, rate 4)." in str(
        result
    )
    assert bp.verify(counts(), dict(result.correction), sample=False, seed=0).verdict == "agree"
    loaded = bp.load(result.save(tmp_path)).result
    assert loaded.correction["rate"].parameters() == pytest.approx({"alpha": 20, "rate": 5})
    assert str(loaded) == str(result)
    page = (tmp_path / "report.html").read_text()
    assert "rate 5, not 4: +1" in page
    assert "rate ~ Gamma(shape 20, rate 4)" in page
    assert "constant&gt;" not in page


def test_a_factor_is_corrected_at_stated_values_of_its_parents():
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1, 1)
        pm.Normal("x", pm.Normal("mu", 0, variance**0.5), variance**0.5, observed=[1, 2, 3])
    claim = {
        "variance": stats.invgamma(3, scale=3.5),
        "mu": lambda variance: stats.norm(2, (variance / 3) ** 0.5),
    }
    result = bp.verify(model, claim, sample=False, seed=0)
    at = float(result.correction_given["mu"]["variance"])
    assert result.correction["mu"].parameters() == pytest.approx({"loc": 1.5, "sd": (at / 4) ** 0.5})
    assert f"given variance = {at:g};" in str(result)
    assert {"- mean 1.5, not 2: -0.5", "- shape 2.5, not 3: -0.5"} <= set(result.correction_lines)


def test_a_verdict_stands_without_a_correction(monkeypatch):
    with pm.Model() as model:
        pm.StudentT("y", nu=3, mu=pm.Normal("mu"), observed=[1.0, 2.5])
    result = bp.verify(model, {"mu": stats.norm(1, 0.7)}, sample=False, seed=0)
    assert (result.verdict, dict(result.correction)) == ("disagree", {})
    monkeypatch.setattr("bayes_ppl.checks.correction.derive", lambda *_, **__: 1 / 0)
    assert bp.verify(counts(), {"rate": stats.gamma(20)}, sample=False, seed=0).verdict == "disagree"


def test_a_models_own_wrong_formula_is_corrected(monkeypatch):
    wrong = bp.BetaBinomial(successes=31, trials=50).solve()
    monkeypatch.setattr(bp.BetaBinomial, "solve", lambda _: wrong)
    result = bp.compare(bp.BetaBinomial(successes=30, trials=50), sample=False, seed=0)
    assert result.correction_lines[1:] == ("- alpha 31, not 32: -1", "- beta 21, not 20: +1")
