from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytest

import bayes_ppl as bp
from bayes_ppl.backends.pymc import cache
from bayes_ppl.backends.pymc.density import LogJoint


def normal(data=(1.0, 2.0), constant=1.0, family=pm.Normal, labels=("a", "b"), **options):
    with pm.Model(coords={"group": labels}) as model:
        x = pm.Data("x_data", np.array(data))
        mu = family("mu", 0, constant, dims="group", **options)
        pm.Normal("x", mu.sum(), 1, observed=x, shape=x.shape)
    return model


def density(model, cached=True):
    joint = cache.compiled(model, LogJoint) if cached else LogJoint(model)
    return joint({"mu": np.full((1, *model["mu"].shape.eval(mode="FAST_COMPILE")), -0.3)})[0][0]


def test_new_data_of_any_length_reuse_the_compiled_model():
    first = cache.compiled(normal(), LogJoint)
    assert cache.compiled(normal(data=[5.0, 6.0, 7.0]), LogJoint) is first
    assert cache.compiled(normal(data=[], labels=("c", "d")), LogJoint) is first


def interval(lower):
    return {"transform": pm.distributions.transforms.Interval(lower, 9)}


@pytest.mark.parametrize(
    "change",
    [
        {"data": [5.0, 6.0, 7.0]},
        {"constant": 1 + 1e-12},
        {"family": pm.Cauchy},
        {"labels": tuple("abc")},
        interval(-0.1),
    ],
)
def test_no_change_to_a_model_is_lost_in_the_cache(change):
    before = density(normal(**interval(-9) if "transform" in change else {}))
    assert density(normal(**change)) == density(normal(**change), cached=False) != before


def test_the_users_model_is_not_touched():
    model = normal(constant=3)
    before = density(model)
    density(normal(constant=3, data=[9.0]))
    assert model["x_data"].get_value().tolist() == [1, 2]
    assert density(model) == before
    pm.set_data({"x_data": [4.0, 4.0]}, model=model)
    assert density(model) == density(normal(constant=3, data=[4.0, 4.0]))


def test_data_hidden_in_a_custom_density_are_never_stale():
    hidden = pytensor.shared(0.0)
    with pm.Model() as model:
        pm.CustomDist("mu", logp=lambda value: -((value - hidden) ** 2))
    assert density(model) == pytest.approx(-0.09)
    hidden.set_value(0.7)
    assert density(model) == pytest.approx(-1)


@pytest.mark.slow
def test_draws_are_the_same_with_and_without_the_cache():
    model = bp.GaussianMean(x=[101, 103, 102], noise_sd=2, prior_mean=90, prior_sd=20)
    bp.fit(bp.GaussianMean.example(), seed=1)
    warm = bp.fit(model, seed=0)
    assert float(warm["posterior"]["mu"].mean()) == pytest.approx(101.96, abs=0.15)
    assert warm["posterior"].sizes == {"chain": 4, "draw": 1000}
    # Each thread has a cache of its own, so a new one compiles afresh.
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(bp.fit, model, seed=0).result().equals(warm)
