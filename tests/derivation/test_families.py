"""Each conditional is named, with the parameters that the textbook update gives, however it is written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl import distributions as laws
from bayes_ppl.checks.collapse import collapse

Y = np.array([0.3, -1.2, 2.5, 0.8, 1.9])
SQUARES = np.square(Y).sum()
EXACT = {"rel": 1e-9}


def assert_same_law(found, expected):
    x = expected.ppf(np.array([1e-4, 0.2, 0.5, 0.9, 1 - 1e-4]).reshape(-1, *[1] * len(found.shape)))
    assert found.cdf(x) == pytest.approx(expected.cdf(x), abs=1e-9)
    assert found.logpdf(x) == pytest.approx(expected.logpdf(x), abs=1e-6)
    assert found.mean() == pytest.approx(expected.mean(), rel=1e-8)
    assert found.var() == pytest.approx(expected.var(), rel=1e-7)


def semi_conjugate():
    with pm.Model() as model:
        mu, variance = pm.Normal("mu", 1, 2), pm.InverseGamma("variance", 6, 3)
        pm.Normal("y", mu, pt.sqrt(variance), observed=Y)
    return model


def test_each_full_conditional_is_the_textbook_one():
    variance = bp.derive(semi_conjugate(), "variance", given={"mu": 0.8})
    assert type(variance) is laws.InverseGamma
    assert (variance.alpha, variance.scale) == pytest.approx((8.5, 3 + np.square(Y - 0.8).sum() / 2), **EXACT)
    mu, precision = bp.derive(semi_conjugate(), "mu", given={"variance": 2}), 1 / 4 + 5 / 2
    assert type(mu) is laws.Normal
    assert (mu.loc, mu.sd) == pytest.approx(((1 / 4 + Y.sum() / 2) / precision, precision**-0.5), **EXACT)
    assert bp.derive(semi_conjugate()).steps == ("mu | variance ~ Normal", "variance by quadrature")


@pytest.mark.parametrize(
    ("lower", "variance", "log_slope"),
    [
        (0, lambda x: 1 / x, lambda x: -2 * np.log(x)),
        (0, lambda x: x**2, lambda x: np.log(2 * x)),
        (0, lambda x: x**-1.7, lambda x: np.log(1.7) - 2.7 * np.log(x)),
        (5, lambda x: x - 5, lambda x: 0),
        (-np.inf, np.exp, lambda x: x),
        (-np.inf, lambda x: np.exp(2 * x), lambda x: 2 * x + np.log(2)),
    ],
    ids=["precision", "sd", "power", "shifted", "log variance", "log sd"],
)
def test_a_variance_on_another_scale_is_still_closed(lower, variance, log_slope):
    def log_density(x):
        v = variance(x)
        return (
            -4 * np.log(v) - 2 / v + np.log(4) - 2.5 * np.log(2 * np.pi * v) - SQUARES / v / 2 + log_slope(x)
        )

    truth = bp.derive(bp.from_function(log_density, start={"x": 6.0}, bounds={"x": (lower, np.inf)}))
    exact = stats.invgamma(5.5, scale=2 + SQUARES / 2)
    assert truth.method == "closed form"
    evidence = np.log(4) - 2.5 * np.log(2 * np.pi) + special.gammaln(5.5) - 5.5 * np.log(2 + SQUARES / 2)
    assert truth.log_normaliser == pytest.approx(evidence, abs=1e-9)
    assert sorted(variance(truth["x"].ppf(np.array([0.1, 0.9])))) == pytest.approx(
        exact.ppf([0.1, 0.9]), **EXACT
    )


@pytest.mark.parametrize(
    ("build", "family", "expected"),
    [
        (
            lambda: pm.LogNormal("y", pt.log(pm.LogNormal("x", 0, 1)), 1, observed=np.exp(2)),
            laws.LogNormalValue,
            stats.lognorm(0.5**0.5, scale=np.e),
        ),
        (
            lambda: pm.Normal("y", pm.HalfNormal("x", 1), 1, observed=-3),
            laws.TruncatedNormal,
            stats.truncnorm(1.5 * 2**0.5, np.inf, -1.5, 0.5**0.5),
        ),
        (
            lambda: pm.Normal("y", pm.Uniform("x", 1, 4), 2, observed=0),
            laws.TruncatedNormal,
            stats.truncnorm(0.5, 2, 0, 2),
        ),
        (
            lambda: pm.Normal("y", 0, pt.sqrt(pm.Exponential("x", 2)), observed=3),
            laws.GeneralisedInverseGaussian,
            stats.geninvgauss(0.5, 6, scale=1.5),
        ),
        (
            lambda: pm.Normal("y", 0, tau=pm.InverseGamma("x", 1, 2), observed=3),
            laws.InverseGaussian,
            stats.invgauss(2 / 3 / 4, scale=4),
        ),
        (
            lambda: pm.Binomial("y", 9, pm.Uniform("x", 2, 6) / 4 - 0.5, observed=2),
            object,
            stats.beta(3, 8, 2, 4),
        ),
        (
            lambda: pm.Binomial("y", 10**7, pm.Beta("x", 0.5, 0.5), observed=2),
            laws.Beta,
            stats.beta(2.5, 10**7 - 1.5),
        ),
        (
            lambda: pm.Normal("y", pm.Normal("x", 0, 1e12), 1e-3, observed=1e6),
            laws.Normal,
            stats.norm(1e6, 1e-3),
        ),
    ],
)
def test_families_are_named(build, family, expected):
    with pm.Model() as model:
        build()
    found = bp.derive(model, "x")
    assert isinstance(found, family)
    assert found.interval(0.99) == pytest.approx(expected.interval(0.99), rel=1e-7)
    assert found.std() == pytest.approx(expected.std(), rel=1e-7)


def test_a_wishart_precision_and_its_normal_mean():
    y = np.random.default_rng(0).normal(size=(6, 2)) @ [[2, 0.5], [0, 0.01]]

    class Model(bp.LogDensity):
        shapes = {"precision": (2, 2), "mu": (2,)}  # noqa: RUF012
        supports = {"precision": bp.Support(multivariate=True, constraint="positive-definite")}  # noqa: RUF012

        def log_density(self, values):
            matrix, rows = values["precision"], np.vstack([y, [0, 0]]) - values["mu"][:, None]
            squares = np.einsum("pri,pij,prj->p", rows, matrix, rows) + np.trace(matrix, axis1=1, axis2=2)
            return (7 + 4 - 3) / 2 * np.linalg.slogdet(matrix)[1] - squares / 2

    truth, rows = bp.derive(Model()), np.vstack([y, [0, 0]])
    scatter = np.eye(2) + 6 * np.cov(rows.T)
    assert type(truth["precision"]) is laws.Wishart
    assert truth["precision"].df == pytest.approx(10, **EXACT)
    assert truth["precision"].scale == pytest.approx(np.linalg.inv(scatter), rel=1e-8)
    assert_same_law(truth["mu"], stats.t(9, rows.mean(axis=0), np.sqrt(np.diag(scatter) / 9 / 7)))
    draws = truth.draw(4000, np.random.default_rng(0))
    assert stats.kstest(draws["mu"][:, 0], lambda x: truth["mu"].cdf(x[:, None])[:, 0]).pvalue > 1e-3


@pytest.mark.parametrize("size", [5, 40, 200])
def test_a_sparse_normal_block_has_the_dense_answer(size):
    rng = np.random.default_rng(size)
    y, pairs = rng.normal(size=size), rng.integers(size, size=(2, size))
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("mu", 0, 3), 1, shape=size)
        pm.Normal("differences", x[pairs[0]] - 2 * x[pairs[1]], 0.5, observed=y)
    design, prior = np.eye(size)[pairs[0]] - 2 * np.eye(size)[pairs[1]], 9 + np.eye(size)
    covariance = np.linalg.inv(np.linalg.inv(prior) + 4 * design.T @ design)
    truth = bp.derive(model)
    assert truth.steps == ("mu, x ~ Normal",)
    assert truth["x"].cov() == pytest.approx(covariance, abs=1e-9)
    assert truth["x"].mean() == pytest.approx(4 * covariance @ design.T @ y, abs=1e-9)
    exact = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(size) / 4).logpdf(y)
    assert truth.log_evidence == pytest.approx(exact, abs=1e-8)


def test_one_element_given_the_others():
    with pm.Model() as model:
        pm.MvNormal("x", [1, 2], [[1, 0.6], [0.6, 4]])
    assert_same_law(bp.derive(model, "x", given={"x": [2, np.nan]}), stats.norm(2.6, 3.64**0.5))


@pytest.mark.parametrize("df", [1e3, 1e7])
def test_nearly_normal_is_not_normal(df):
    with pm.Model() as model:
        pm.Normal("y", pm.StudentT("x", nu=df), 1, observed=1.0)
    assert bp.derive(model).steps == ("x by quadrature",)


def test_a_normal_cut_off_far_in_its_tail_is_not_normal():
    with pm.Model() as model:
        pm.Potential("wall", pt.switch(pm.Normal("x") < 12, 0, -np.inf))
    assert type(bp.derive(model, "x")) is laws.TruncatedNormal


def test_a_family_that_holds_for_only_some_of_the_rest_is_not_used():
    with pm.Model() as model:
        kind, x = pm.Categorical("kind", np.full(30, 1 / 30)), pm.Normal("x", 0, 3)
        pm.Potential(
            "y",
            pt.switch(pt.eq(kind, 29), pm.logp(pm.Cauchy.dist(x, 1), 9), pm.logp(pm.Normal.dist(x, 1), 9)),
        )
    odd, usual = special.voigt_profile(9, 3, 1), stats.norm.pdf(9, 0, 10**0.5)
    assert bp.derive(model, "kind").pmf(29) == pytest.approx(odd / (odd + 29 * usual), rel=1e-6)


def test_latent_labels_are_summed_one_by_one():
    y = np.random.default_rng(0).normal(np.arange(24) % 2 * 3)
    with pm.Model() as latent:
        z = pm.Bernoulli("z", pm.Beta("share", 2, 2), shape=24)
        pm.Normal("y", z * pm.Normal("shift", 2, 1), 1, observed=y)
    with pm.Model() as summed:
        share = pm.Beta("share", 2, 2)
        pm.NormalMixture("y", [1 - share, share], [0, pm.Normal("shift", 2, 1)], 1, observed=y)
    one, other = bp.derive(latent), bp.derive(summed)
    assert one.steps[0] == "z | share, shift ~ Bernoulli"
    assert one.log_evidence == pytest.approx(other.log_evidence, abs=2e-6)
    assert one["share"].mean() == pytest.approx((2 + one["z"].mean().sum()) / 28, abs=1e-6)


def test_the_latents_of_a_probit_are_truncated_normals():
    x = np.linspace(-2, 2, 16)
    y = x + np.random.default_rng(0).normal(size=16) > 0
    with pm.Model() as latent:
        z = pm.Normal("z", pm.Normal("slope") * x, 1)
        pm.Bernoulli("y", pt.switch(z > 0, 1.0, 0.0), observed=y)
    grid = np.linspace(-8, 8, 801)
    curve = stats.norm.pdf(grid) * special.ndtr(grid[:, None] * x * np.where(y, 1, -1)).prod(axis=1)
    truth = bp.derive(latent)
    assert truth.steps == ("z | slope ~ TruncatedNormal", "slope by quadrature")
    assert truth.log_evidence == pytest.approx(np.log(curve.sum() * 0.02), abs=1e-8)


def test_collapsing_leaves_the_marginal_density():
    with pm.Model() as model:
        pm.Categorical("z", pm.Dirichlet("theta", [1, 2, 0.5]), shape=4)
        pm.Poisson("y", pm.Gamma("rate", pm.Exponential("shape", 1), 2), observed=3)
    density = collapse(backends.log_density(model), ["theta", "rate"], np.random.default_rng(0))
    z, shape = np.array([[0, 0, 2, 1], [1, 1, 1, 1]]), np.array([0.7, 3.0])
    counts = np.array([np.bincount(row, minlength=3) for row in z])
    exact = stats.dirichlet_multinomial.logpmf(counts, [1, 2, 0.5], 4) - np.log([12, 1])
    exact += stats.nbinom.logpmf(3, shape, 2 / 3) - shape
    assert density.log_density({"z": z, "shape": shape}) == pytest.approx(exact, abs=1e-10)


def test_a_normal_block_is_confirmed_where_its_precision_is_nearly_singular():
    """As ``decay`` nears 1, the two columns become the same, and only the vague prior parts them."""
    x = np.arange(1.0, 28)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 1000), pm.Normal("b", 0, 1000)
        pm.Normal("y", a - b * pm.Uniform("decay", 0.999, 1) ** x, 0.1, observed=2.5 - 0.87**x)
    assert bp.derive(model).steps == ("a, b | decay ~ Normal", "decay by quadrature")
