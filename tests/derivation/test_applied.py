"""Models of applied work, against likelihoods that are summed or integrated by hand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.derivation.derive import counted
from bayes_ppl.derivation.integration.integrand import Integrand
from bayes_ppl.derivation.integration.modes import Mode, require_proper
from bayes_ppl.derivation.space import Space


@pytest.mark.slow
def test_an_occupancy_model_whose_sightings_fix_some_indicators():
    seen = np.array([0, 2, 0, 0, 1, 3, 0, 1] * 3)
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Uniform("share"), shape=len(seen))
        pm.Binomial("seen", 4, present * pm.Uniform("p"), observed=seen)
    x, w = special.roots_sh_legendre(60)
    there = x[:, None, None] * stats.binom.pmf(seen, 4, x[:, None])
    either = there + (1 - x[:, None, None]) * (seen == 0)
    mass = np.outer(w, w) * either.prod(axis=2)
    truth = bp.derive(model)
    assert truth.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-6)
    assert truth["present"].mean() == pytest.approx(np.tensordot(mass, there / either) / mass.sum(), abs=1e-6)


@pytest.mark.parametrize(
    "allowed",
    [
        lambda z: pt.eq(z.sum(), 20) | pt.eq(z.sum(), 18),
        lambda z: z[:-1] >= z[1:],
        lambda z: pt.eq(z[::2], z[1::2]),
    ],
)
def test_indicators_that_only_hold_each_other_are_not_taken_as_fixed(allowed):
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=20, initval=np.ones(20, dtype=int))
        pm.Potential("rule", pt.switch(allowed(z), 0.0, -np.inf))
    with pytest.raises(bp.DeriveError, match="too many combinations"):
        bp.derive(model)


def test_a_tail_is_proper_whichever_way_the_axes_of_its_mode_lean():
    # As a share nears 1, the best value of the other variable moves, as in a growth curve.
    with pm.Model() as model:
        pm.Normal("x", 20 * pm.Uniform("share") ** 1000, 1)
    space = Space(backends.log_density(model))
    with counted(space, 1, False) as target:
        f = Integrand(target, np.zeros(2), np.arange(2), np.zeros((0, 2)))
        for lean in np.linspace(0, 0.7, 50):
            require_proper(f, Mode(np.zeros(2), f(np.zeros((1, 2)))[0][0], np.array([[1, 0], [lean, 1]])))


def test_a_design_matrix_takes_little_of_the_work_that_is_allowed():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((100, 40)), rng.standard_normal(100)

    def regression(product):
        with pm.Model() as model:
            pm.Normal("y", product(pm.Normal("beta", shape=40)), pm.HalfNormal("sigma"), observed=y)
        return model

    plain, summed = (backends.log_density(regression(f)) for f in (lambda b: x @ b, lambda b: (x * b).sum(1)))
    assert 100 <= plain.point_cost() < summed.point_cost() / 10
    sigma = np.linspace(0.4, 2, 60)
    logs = [stats.multivariate_normal.logpdf(y, cov=x @ x.T + s**2 * np.eye(100)) for s in sigma]
    exact = special.logsumexp(logs + stats.halfnorm.logpdf(sigma), b=sigma[1] - sigma[0])
    assert bp.derive(plain).log_evidence == pytest.approx(exact, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [4, 11])
def test_the_mean_of_a_precision_that_only_its_vague_prior_holds_down(seed):
    # The yields of dyestuff in Box and Tiao (1973).
    y = np.array([
        [1545, 1440, 1440, 1520, 1580], [1540, 1555, 1490, 1560, 1495], [1595, 1550, 1605, 1510, 1560],
        [1445, 1440, 1595, 1465, 1545], [1595, 1630, 1515, 1635, 1625], [1520, 1455, 1450, 1480, 1445.0],
    ])  # fmt: skip
    with pm.Model() as model:
        between, within = pm.Gamma("between", 1e-3, 1e-3), pm.Gamma("within", 1e-3, 1e-3)
        batch = pm.Normal("batch", pm.Normal("mean", 0, 1e5), tau=between, shape=6)
        pm.Normal("y", batch[:, None], tau=within, observed=y)
    b, w = np.exp(np.meshgrid(np.linspace(-30, 12, 600), np.linspace(-12, -5, 100)))
    v = 1 / w + 5 / b
    logs = 1e-3 * (np.log(b * w) - b - w) + 12 * np.log(w) - 2.5 * w * y.var(axis=1).sum()
    logs += (
        stats.norm.logpdf(y.mean(), 0, np.sqrt(1e10 + v / 30)) - 2.5 * np.log(v) - 15 * y.mean(1).var() / v
    )
    truth = bp.derive(model, seed=seed)
    error = abs(truth["between"].mean() - (special.softmax(logs) * b).sum()) / truth["between"].std()
    assert error < max(truth.error, 1e-6) < 1e-5
