"""What a PyMC model tells of itself: supports, a start, a gradient and deterministics."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

from bayes_ppl import backends
from bayes_ppl.backends.pymc.graph import NUMPY
from tests.oracles import posteriordb

INF = np.inf
FAMILIES = {
    "flat": (lambda s: pm.Flat("x", shape=2), -INF, INF, None),
    "half flat": (lambda s: pm.HalfFlat("x"), 0, INF, None),
    "a flat parent": (lambda s: pm.Gamma("x", pm.HalfFlat("a"), pm.Data("b", np.ones(2))), 0, INF, None),
    "no transform": (lambda s: pm.Beta("x", 2, s, default_transform=None), 0, 1, None),
    "a chosen transform": (lambda s: pm.Normal("x", transform=transforms.log, initval=1), 0, INF, None),
    "bounds in data": (lambda s: pm.Uniform("x", pm.Data("low", [1.0, 2.0]), 5), [1, 2], 5, None),
    "a moving bound": (lambda s: pm.Uniform("x", -1, s), -1, INF, None),
    "truncated": (lambda s: pm.Truncated("x", pm.Gamma.dist(2, s), upper=3), -INF, 3, None),
    "truncated normal": (lambda s: pm.TruncatedNormal("x", 0, s, lower=1), 1, INF, None),
    "ordered": (lambda s: pm.Normal("x", shape=3, transform=transforms.ordered), -INF, INF, None),
    "ordered scales": (lambda s: pm.HalfNormal("x", shape=3, transform=transforms.ordered), 0, INF, None),
    "no mean": (lambda s: pm.Pareto("x", 0.5, 2), 2, INF, None),
    "circular": (lambda s: pm.VonMises("x", 0, s), -np.pi, np.pi, None),
    "mixture": (
        lambda s: pm.Mixture("x", [0.5, 0.5], [pm.Gamma.dist(2, s), pm.Gamma.dist(3, 1)]),
        0,
        INF,
        None,
    ),
    "walk": (
        lambda s: pm.GaussianRandomWalk("x", 0, s, init_dist=pm.Normal.dist(), steps=3),
        -INF,
        INF,
        None,
    ),
    "garch": (lambda s: pm.GARCH11("x", s, 0.2, 0.3, 1.0, shape=4), -INF, INF, None),
    "no support point": (
        lambda s: pm.EulerMaruyama(
            "x", 0.1, lambda x, a: (-a * x, 1.0), (s,), init_dist=pm.Normal.dist(), steps=3
        ),
        -INF,
        INF,
        None,
    ),
    "dirichlet": (lambda s: pm.Dirichlet("x", s * np.ones((2, 3))), 0, 1, "simplex"),
    "zero sum": (lambda s: pm.ZeroSumNormal("x", s, shape=3), -INF, INF, "zero-sum"),
    "two zero sums": (lambda s: pm.ZeroSumNormal("x", shape=(2, 3), n_zerosum_axes=2), -INF, INF, None),
    "wishart": (lambda s: pm.Wishart("x", 4, np.eye(2)), -INF, INF, "positive-definite"),
    "lkj": (lambda s: pm.LKJCorr("x", n=3, eta=2), -INF, INF, "cholesky-correlation"),
    "packed": (lambda s: pm.LKJCholeskyCov("x", 2, 2, pm.Exponential.dist(1)), [0, -INF, 0], INF, None),
    "bernoulli": (lambda s: pm.Bernoulli("x", 0.3, shape=2), 0, 1, None),
    "binomial": (lambda s: pm.Binomial("x", [3, 9], 0.3), 0, [3, 9], None),
    "categorical": (lambda s: pm.Categorical("x", pt.special.softmax(s * np.arange(4))), 0, 3, None),
    "labels": (lambda s: pm.Categorical("x", pt.special.softmax(s * pm.Data("w", np.ones(3)))), 0, 2, None),
    "uniform count": (lambda s: pm.DiscreteUniform("x", -2, 7), -2, 7, None),
    "poisson": (lambda s: pm.Poisson("x", s), 0, INF, None),
    "truncated count": (lambda s: pm.Truncated("x", pm.Poisson.dist(s), upper=6), 0, 6, None),
    "hypergeometric": (lambda s: pm.HyperGeometric("x", 10, 7, 5), 2, 5, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_supports_and_a_generic_start(name):
    build, lower, upper, constraint = FAMILIES[name]
    with pm.Model() as model:
        build(pm.HalfNormal("s"))
    density = backends.log_density(model)
    support = density.supports["x"]
    np.testing.assert_equal((support.lower, support.upper, support.constraint), (lower, upper, constraint))
    first, second = (density.start(np.random.default_rng(seed)) for seed in (0, 1))
    assert np.shape(first["x"]) == density.shapes["x"]
    assert support.discrete or not np.allclose(first["x"], second["x"], atol=1e-3)
    point = {name: x[None] for name, x in first.items()}
    assert np.isfinite(density.log_density(point))
    if not support.multivariate:
        assert_gradient(density, point)


def assert_gradient(density, point):
    rng, gradient = np.random.default_rng(0), density.gradient(point)
    assert set(gradient) == set(point) - density.discrete
    for name, slope in gradient.items():
        step = 1e-6 * rng.normal(size=slope.shape)
        if density.supports[name].constraint:
            step -= step.mean()
        up, down = (density.log_density(point | {name: point[name] + h}) for h in (step, -step))
        assert 2 * (slope * step).sum() == pytest.approx((up - down)[0], rel=1e-3, abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("stem", posteriordb.MODELS)
def test_published_models_have_the_density_that_pymc_gives(outside, stem):
    model, _ = posteriordb.load(outside, stem)
    density = backends.log_density(model)
    start = density.start(np.random.default_rng(0))
    points = {name: np.stack([x, x]) for name, x in start.items()}
    values = {}
    for variable in model.free_RVs:
        transform, x = model.rvs_to_transforms[variable], pt.as_tensor(start[variable.name])
        real = transform.forward(x, *variable.owner.inputs) if transform else x
        given = {v: start[v.name] for v in model.free_RVs}
        values[model.rvs_to_values[variable].name] = real.eval(given, mode=NUMPY, on_unused_input="ignore")
    expected = float(model.compile_logp(jacobian=False, mode=NUMPY)(values))
    assert density.log_density(points) == pytest.approx([expected] * 2, rel=1e-6 if "pois" in stem else 1e-12)
    assert density.vectorised
    if "pois" not in stem:
        assert_gradient(density, {name: x[None] for name, x in start.items()})


def test_a_model_with_no_derivative_has_no_gradient():
    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def twice(x):
        return 2 * x

    with pm.Model() as model:
        pm.Normal("y", twice(pm.Normal("x")), observed=1.0)
    assert backends.log_density(model).gradient({"x": np.zeros(2)}) is None


def test_deterministics_are_computed_at_each_point():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        y = pm.Normal("y", x, observed=[1.0, 2.0])
        pm.Deterministic("residual", y - x * pm.Data("scale", 2.0))
        pm.Deterministic("noisy", x + pm.Normal.dist())
    density = backends.log_density(model)
    assert density.deterministics == {"residual": (2,)}
    np.testing.assert_equal(density.compute({"x": np.eye(2)}), {"residual": [[-1, 2], [1, 0]]})


def test_a_precision_matrix_is_not_inverted():
    tau, x = np.array([[1, 1], [1, 1 + 2.0**-40]]), np.array([3e3, 1e3])
    with pm.Model() as model:
        pm.MvNormal("x", 0, tau=pm.HalfFlat("s") * tau)
    found = backends.log_density(model).log_density({"s": np.ones(1), "x": x[None]})
    np.testing.assert_allclose(found, -x @ tau @ x / 2 - 20 * np.log(2) - np.log(2 * np.pi), rtol=1e-12)
