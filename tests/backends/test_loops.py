"""A model written in a loop has the same density once it is written with vectors, and can be sampled."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.backends.pymc.flat import Flat
from bayes_ppl.backends.pymc.graph import NUMPY
from bayes_ppl.backends.pymc.loops import operations
from bayes_ppl.samplers import nutpie


def groups(n, rng):
    mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
    for i in range(n):
        y = pm.Data(f"data{i}", rng.normal(size=1 + i % 2))
        pm.Normal(f"y{i}", pm.Normal(f"x{i}", mu, tau), 1.1, observed=y)


def rates(n, rng):
    for i in range(n):
        pm.Binomial(f"y{i}", 10 + i, pm.Beta(f"p{i}", 1.1 + i, 2.1), observed=i % 3)


def regression(n, rng):
    x = pm.Data("x", rng.normal(size=(5, n)))
    mean = sum(pm.Normal(f"b{i}") * x[:, i] for i in range(n))
    pm.Normal("y", mean, observed=rng.normal(size=5))


def walk(n, rng):
    steps = [pm.Normal("x0")]
    for i in range(1, n):
        steps.append(pm.Normal(f"x{i}", steps[-1]))
    pm.Poisson("y", pt.exp(pt.stack([1.5, *steps[::-1], steps[0] ** 2])), observed=rng.poisson(2, n + 2))


def repeats(n, rng):
    mu = pm.Normal("mu", shape=2)
    for i in range(n):
        pm.Normal(f"y{i}", mu[i % 2], observed=1.0)
        pm.Potential(f"z{i}", -(mu**2))


def elements(n, rng):
    mean = rng.normal(size=(n, 2)) @ pm.HalfNormal("beta", shape=2)
    for i in range(n):
        pm.Normal(f"y{i}", mean[i], observed=rng.normal(size=2))


def build(write, n):
    with pm.Model() as model:
        write(n, np.random.default_rng(0))
    return model


@pytest.fixture
def looped(monkeypatch):
    monkeypatch.setattr("bayes_ppl.backends.pymc.flat.is_looped", lambda model: True)


@pytest.mark.parametrize("write", [groups, rates, regression, walk, repeats, elements])
def test_the_density_is_the_same_and_its_graph_does_not_grow(write, looped):
    model = build(write, 10)
    flat, start = Flat(model), model.initial_point()
    point = np.random.default_rng(1).normal(size=sum(x.size for x in start.values()))
    parts = np.split(point, np.cumsum([x.size for x in start.values()])[:-1])
    values = {name: part.reshape(x.shape) for (name, x), part in zip(start.items(), parts, strict=True)}
    expected = model.compile_logp(mode=NUMPY)(values)
    assert flat.vectorised.density.eval({flat.point: point}, mode=NUMPY) == pytest.approx(expected, rel=1e-12)
    small, large = (operations([f.vectorised.density]) for f in (flat, Flat(build(write, 30))))
    assert large < small + 20


@pytest.mark.slow
def test_a_loop_is_sampled_with_the_data_of_the_moment():
    with pm.Model() as model:
        for i in range(8):
            rate = pm.Gamma(f"rate{i}", 2, 1)
            pm.Deterministic(f"wait{i}", 1 / rate)
            pm.Poisson(f"y{i}", rate, observed=pm.Data(f"counts{i}", [0, 0]))
    for shift in (0, 30):
        pm.set_data({f"counts{i}": [i, i + shift] for i in range(8)}, model=model)
        claim = {f"rate{i}": stats.gamma(2 + 2 * i + shift, scale=1 / 3) for i in range(8)}
        assert bp.verify(model, claim, seed=0, tolerance=0.2).verdict == "agree"


def test_data_of_another_shape_are_not_read_into_the_old_places(looped):
    model = build(groups, 4)
    vectorised = Flat(model).vectorised
    assert vectorised.refresh()
    pm.set_data({"data0": [1.0, 2.0], "data1": [3.0]}, model=model)
    assert not vectorised.refresh()


def test_a_graph_that_stays_too_long_is_not_compiled(monkeypatch):
    monkeypatch.setattr(nutpie, "MOST_OPERATIONS", 5)
    with pm.Model() as model:
        claim = {pm.Normal(f"x{i}").name: stats.norm() for i in range(16)}
    result = bp.verify(model, claim, seed=0)
    assert result.verdict == "inconclusive"
    assert "too long to compile" in result.reasons[-1]
