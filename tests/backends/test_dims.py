"""Models written with pymc.dims, held against PyMC's own density for them."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.backends.pymc.graph import NUMPY

COORDS = {"site": ["a", "b"], "kind": ["x", "y", "z"], "row": range(4)}


def counts(values):
    with pm.Model(coords=COORDS) as model:
        rate = pmd.Gamma("rate", 2, 1, dims="site")
        pmd.Poisson(
            "counts", rate, observed=pmd.Data("data", values, dims=("site", "row")), dims=("site", "row")
        )
    return model


def test_a_labelled_model_is_verified_and_simulated():
    values = np.array([[3, 5, 4, 6], [0, 1, 0, 2]])
    model = counts(values)
    for shapes, verdict in (([20, 5], "agree"), ([5, 20], "disagree")):
        assert (
            bp.verify(model, {"rate": stats.gamma(shapes, scale=0.2)}, sample=False, seed=0).verdict
            == verdict
        )
    pm.set_data({"data": values[::-1]}, model=model)
    assert bp.verify(model, {"rate": stats.gamma([5, 20], scale=0.2)}, sample=False, seed=0)
    truth, data = backends.simulator(model).simulate(np.random.default_rng(0))
    assert (truth["rate"].shape, data["counts"].shape) == ((2,), (2, 4))


@pytest.mark.slow
def test_a_labelled_model_is_sampled():
    draws = bp.fit(counts(np.array([[3, 5, 4, 6], [0, 1, 0, 2]])), seed=0)
    assert list(draws["posterior"]["site"]) == ["a", "b"]
    assert bp.check_draws(draws, {"rate": stats.gamma([20, 5], scale=0.2)}, seed=0)


def test_axes_keep_the_order_of_their_dims():
    with pm.Model(coords=COORDS) as model:
        mean = pmd.Normal("mean", dims="site")
        effect = pmd.Normal("effect", mean, pmd.HalfNormal("sd"), dims=("site", "kind"))
        share = pmd.Dirichlet(
            "share", pmd.as_xtensor(np.ones(3), dims=["kind"]), core_dims="kind", dims=("site", "kind")
        )
        zero = pmd.ZeroSumNormal("zero", core_dims="kind", dims="kind")
        cut = pmd.Normal("cut", transform=pmd.transforms.IntervalTransform(-1.0, 2.0))
        plain = pm.Beta("plain", 2, 3)
        total = pmd.Deterministic(
            "total", (effect * share + zero).sum("kind") + pmd.Uniform("u", 1, 3) * plain
        )
        pmd.Potential("penalty", -(total**2) * cut**2)
        pmd.Normal(
            "y",
            total,
            1,
            observed=pmd.as_xtensor(np.arange(8.0).reshape(2, 4), dims=("site", "row")),
            dims=("site", "row"),
        )
    density = backends.log_density(model)
    assert density.shapes["effect"] == (2, 3)
    assert (density.dims["effect"], density.deterministics) == (("site", "kind"), {"total": (2,)})
    supports = density.supports
    assert (supports["cut"].upper, supports["u"].lower, supports["share"].constraint) == (2, 1, "simplex")

    rng = np.random.default_rng(0)
    shapes = {name: np.shape(x) for name, x in model.initial_point().items()}
    real = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(model.free_RVs)]
    expected, *values = model.compile_fn(outputs, inputs=model.value_vars, mode=NUMPY)(real)
    point = {v.name: x[None] for v, x in zip(model.free_RVs, values, strict=True)}
    assert density.log_density(point) == pytest.approx([float(expected)], rel=1e-12)


def test_a_censored_likelihood_is_read():
    with pm.Model(coords=COORDS) as model:
        y = pmd.as_xtensor(np.array([0.0, 0.0, 1.0, 2.0]), dims=["row"])
        pmd.Censored("y", pmd.Normal.dist(pmd.Flat("mu"), 1), lower=0, upper=None, observed=y)
    expected = 2 * stats.norm.logcdf(0, 0.5) + stats.norm.logpdf([1, 2], 0.5).sum()
    assert backends.log_density(model).log_density({"mu": np.array([0.5])}) == pytest.approx([expected])
