"""Mean-field factors against their optima, and approximations against posteriors that are known."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp
from bayes_ppl.checks.variational import reference
from bayes_ppl.derivation.errors import DeriveError
from tests.oracles import mean_field
from tests.oracles.mean_field import MEAN_FIELD

COV = np.array([[1.5, 0.9], [0.9, 0.8]])
MEAN = np.array([0.5, -2.0])


class Correlated(bp.LogDensity):
    shapes = {"a": (), "b": ()}  # noqa: RUF012

    def log_density(self, values):
        return (
            np.atleast_1d(
                stats.multivariate_normal(MEAN, COV).logpdf(np.column_stack([values["a"], values["b"]]))
            )
            - 3
        )


def mean_field_of_correlated():
    sds = np.diag(np.linalg.inv(COV)) ** -0.5
    return {"a": stats.norm(MEAN[0], sds[0]), "b": stats.norm(MEAN[1], sds[1])}


@pytest.fixture(scope="module")
def normal_gamma():
    return mean_field.normal_gamma()


@pytest.fixture
def underived(monkeypatch):
    def refuse(*_, **__):
        raise DeriveError("too many dimensions.")

    monkeypatch.setattr(reference, "derive", refuse)


@pytest.mark.parametrize(
    "fit", [pytest.param(fit, marks=[pytest.mark.slow] * (place > 1)) for place, fit in enumerate(MEAN_FIELD)]
)
def test_published_updates_agree_and_each_slip_is_blamed_on_its_factor(fit):
    model, q, elbo = fit()
    assert bp.verify_cavi(model, q, elbo=elbo, seed=0).verdict == "agree"
    for slip, blamed in MEAN_FIELD[fit].items():
        result = bp.verify_cavi(model, fit(slip)[1], seed=0)
        assert (result.verdict, result.faults[0].variable) == ("disagree", blamed), slip
        assert blamed in result.correction, slip


def test_the_parameter_that_is_off_by_a_thousandth_is_named(normal_gamma):
    model, q, _ = normal_gamma
    shape, scale = q["tau"].args[0], q["tau"].kwds["scale"]
    result = bp.verify_cavi(model, q | {"tau": stats.gamma(shape, scale=scale * 1.001)}, seed=0)
    assert (result.correction["tau"].mean(), result.correction["tau"].std()) == pytest.approx(
        (q["tau"].mean(), q["tau"].std()), rel=1e-8
    )
    assert "- rate " in result.faults[0].message
    assert "shape" not in result.faults[0].message.partition("- ")[2]


def test_an_elbo_that_drops_a_constant_is_off_by_it(normal_gamma):
    model, q, elbo = normal_gamma
    result = bp.verify_cavi(model, q, elbo=elbo + np.log(2 * np.pi) / 2, seed=0)
    assert [fault.variable for fault in result.faults] == ["ELBO"]
    assert result.elbo == pytest.approx(elbo, abs=1e-9)


def test_the_marginals_of_a_correlated_normal_are_not_its_mean_field():
    assert bp.verify_cavi(Correlated(), mean_field_of_correlated(), seed=0)
    marginals = {name: stats.norm(MEAN[i], COV[i, i] ** 0.5) for i, name in enumerate("ab")}
    result = bp.verify_cavi(Correlated(), marginals, seed=0)
    assert result.correction["a"].std() == pytest.approx(mean_field_of_correlated()["a"].std())


def test_a_factor_of_the_right_form_on_too_small_a_support_is_wrong():
    with pm.Model() as model:
        pm.Normal("x", 0, 1)
        pm.Poisson("n", 2)
    truncated = stats.rv_discrete(values=(range(4), special.softmax(stats.poisson.logpmf(range(4), 2))))
    result = bp.verify_cavi(model, {"x": stats.halfnorm(), "n": truncated}, seed=0)
    assert {fault.variable for fault in result.faults} == {"x", "n"}


def test_an_expectation_from_draws_is_inconclusive_until_the_tolerance_allows_for_it():
    model, q, _ = mean_field.ising()
    mean = 2 * q["x"].mean() - 1
    field = np.arctanh(mean) - 0.35 * np.convolve(mean, [1, 0, 1], "same")
    elbo = field @ mean + 0.35 * mean[1:] @ mean[:-1] + (q["x"].entropy() - np.log(2)).sum()
    assert bp.verify_cavi(model, q, elbo=elbo, seed=0).verdict == "inconclusive"
    assert bp.verify_cavi(model, q, elbo=elbo, tolerance=0.05, seed=0)


def test_the_errors_of_a_mean_field_normal_are_those_of_the_formulas():
    result = bp.check_approximation(Correlated(), mean_field_of_correlated(), seed=0)
    left = 1 - COV[0, 1] ** 2 / COV[0, 0] / COV[1, 1]
    assert result.verdict == "disagree"
    assert result.kl == pytest.approx(-np.log(left) / 2, abs=5 * result.kl_error)
    assert result.kl_error < 1e-3
    assert result.log_evidence == pytest.approx(-3)
    assert result.table["sd error"] == pytest.approx(left**0.5 - 1)
    assert result.table["mean error"] == pytest.approx(0, abs=1e-7)
    # The weights' tail index is the correlation, which is 0.82.
    assert 0.55 < result.pareto_k < 1


def test_one_multivariate_claim_may_cover_several_variables():
    result = bp.check_approximation(
        Correlated(), {("b", "a"): stats.multivariate_normal(MEAN[::-1], COV[::-1, ::-1])}, seed=0
    )
    assert result
    assert result.kl == pytest.approx(0, abs=1e-8)
    assert list(result.table["variable"]) == ["b", "a"]


def test_laplace_on_the_log_scale_is_good_and_on_the_natural_scale_has_no_finite_kl():
    model, true = (
        bp.GammaPoisson(counts=[3, 5], prior_shape=2, prior_rate=3).to_pymc(),
        stats.gamma(10, scale=1 / 5),
    )
    q = stats.lognorm(10**-0.5, scale=2)
    result = bp.check_approximation(model, {"rate": q}, tolerance=0.2, seed=0)
    kl = integrate.quad(lambda x: q.pdf(x) * (q.logpdf(x) - true.logpdf(x)), 0.05, 40)[0]
    assert result
    assert result.kl == pytest.approx(kl, abs=5 * result.kl_error)
    assert bp.check_approximation(model, {"rate": stats.norm(1.8, 0.6)}, seed=0).kl == np.inf


@pytest.mark.slow
@pytest.mark.usefixtures("underived")
def test_a_long_run_stands_in_where_derive_refuses():
    assert bp.check_approximation(Correlated(), {("a", "b"): stats.multivariate_normal(MEAN, COV)}, seed=0)
    wide = bp.check_approximation(
        Correlated(), {("a", "b"): stats.multivariate_normal(MEAN, 2 * COV)}, seed=0
    )
    assert [fault.kind for fault in wide.faults] == ["spread", "spread", "shape"]
    assert wide.kl == pytest.approx(1 - np.log(2), abs=5 * wide.kl_error)


@pytest.mark.slow
def test_both_checks_draw_save_load_and_assert(tmp_path):
    marginals = {name: stats.norm(MEAN[i], COV[i, i] ** 0.5) for i, name in enumerate("ab")}
    for check, assertion, figures in (
        (bp.verify_cavi, bp.testing.assert_cavi, ["approximation", "errors"]),
        (bp.check_approximation, bp.testing.assert_approximation, ["approximation", "errors", "weights"]),
    ):
        result = check(Correlated(), marginals, seed=0)
        loaded = bp.load(result.save(tmp_path / check.__name__)).check
        assert (str(loaded), list(bp.figures(loaded))) == (str(result), figures)
        with pytest.raises(AssertionError, match="disagree"):
            assertion(Correlated(), marginals)


@pytest.mark.parametrize("check", ["verify_cavi", "check_approximation"])
@pytest.mark.parametrize(
    ("q", "message"),
    [
        ({"a": stats.norm()}, "leaves out b"),
        ({"a": stats.norm(), "b": stats.poisson(2)}, "must be continuous"),
        ({"a": stats.norm(), "b": stats.norm(0, -1)}, "valid parameters"),
        ({("a", "c"): stats.multivariate_normal(MEAN)}, "must name free variables"),
    ],
)
def test_bad_factors_are_refused_by_their_cause(check, q, message):
    with pytest.raises(bp.InputError, match=message):
        getattr(bp, check)(Correlated(), q)


@pytest.mark.parametrize(("lower", "verdict"), [(0, "agree"), (None, "disagree")])
def test_linked_variables_must_cover_all_that_their_optimum_allows(lower, verdict):
    model = bp.from_function(
        lambda x, t: -(x**2 + (t - x) ** 2) / 2, {"x": 1.0, "t": 0.0}, {"x": (lower, None)}, vectorised=True
    )
    assert (
        bp.verify_cavi(model, {"x": stats.halfnorm(), "t": lambda x: stats.norm(x)}, seed=0).verdict
        == verdict
    )


def test_a_link_need_not_be_defined_where_its_parent_is_impossible():
    model = bp.from_function(
        lambda v, t: -4.5 * np.log(v) - (2 + t**2 / 2) / v, {"v": 1.0, "t": 0.0}, {"v": (0, None)}
    )
    for root in (math.sqrt, np.sqrt):
        q = {"v": stats.invgamma(3, scale=2), "t": lambda v, root=root: stats.norm(0, root(v))}
        assert bp.verify_cavi(model, q, seed=0)


@pytest.mark.parametrize(
    ("sd", "low", "high"), [(1, -np.inf, -np.inf), (0.9, 0.1, 0.35), (1.2, -9, 0), (1e4, 0.7, np.inf)]
)
def test_pareto_k_is_given_for_good_and_for_hopeless_approximations(sd, low, high):
    # For a Normal that is too narrow, k is 1 - sd^2. One that is too wide has bounded weights.
    with pm.Model() as model:
        pm.Normal("x")
    result = bp.check_approximation(model, {"x": stats.norm(0, sd)}, seed=0)
    assert low <= result.pareto_k <= high
    assert any("cannot correct" in reason for reason in result.reasons) == (low > 0.5)


@pytest.mark.parametrize("place", [25, -18, 70, -230])
def test_a_far_mode_of_the_optimum_is_found(place):
    model = bp.from_function(
        lambda x: np.logaddexp(-x * x / 2, -((x - place) ** 2) / 2), {"x": 0.0}, vectorised=True
    )
    result = bp.verify_cavi(model, {"x": stats.norm()}, seed=0)
    assert result.verdict == "disagree"
    assert "leaves out values" in result.reasons[0]


@pytest.mark.parametrize("q", [stats.norm(np.zeros(2)), stats.multivariate_normal(np.zeros(2))])
@pytest.mark.parametrize(("bound", "verdict"), [(-4.2, "disagree"), (-5.5, "disagree"), (-12, "agree")])
def test_a_bound_in_the_tail_of_a_factor_counts(q, bound, verdict):
    model = bp.from_function(
        lambda x: -(x * x).sum(-1) / 2, {"x": np.zeros(2)}, {"x": (bound, None)}, vectorised=True
    )
    assert bp.verify_cavi(model, {"x": q}, seed=0).verdict == verdict


def test_an_undeclared_bound_in_the_tail_does_not_agree():
    model = bp.from_function(lambda x: np.where(x > -4.2, -x * x / 2, -np.inf), {"x": 0.0}, vectorised=True)
    assert bp.verify_cavi(model, {"x": stats.norm()}, seed=0).verdict != "agree"


def test_an_approximation_without_an_sd_is_said_to_have_none():
    model = bp.from_function(lambda x: -x * x / 2, {"x": 0.0}, vectorised=True)
    result = bp.check_approximation(model, {"x": stats.t(2)}, seed=0)
    assert "q has no finite sd" in str(result)
