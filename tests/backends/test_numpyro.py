from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends
from tests.oracles import ports

pytestmark = [pytest.mark.numpyro, pytest.mark.slow]


@pytest.fixture(autouse=True)
def _language():
    global jax, jnp, numpyro, dist
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist


def location(y, sd=1.0):
    numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal(0, 1)), sd), obs=y)


def posterior(y, count=None):
    precision = 1 + (count or len(y))
    return {"mu": stats.norm(np.sum(y) / precision, precision**-0.5)}


def test_it_works_in_64_bits_and_leaves_the_setting_alone():
    model = bp.from_numpyro(location, ports.Y)
    near = {"mu": stats.norm(ports.Y.sum() / 7 + 1e-7, 7**-0.5)}
    assert bp.verify(model, near, sample=False, seed=0).verdict == "disagree"
    assert jnp.zeros(1).dtype == np.float32


def test_data_that_jax_has_rounded_are_allowed_for():
    model = bp.from_numpyro(location, y=jnp.asarray(ports.Y))
    assert bp.verify(model, posterior(ports.Y), sample=False, seed=0).verdict == "agree"
    assert bp.verify(model, posterior(ports.Y + 0.01), sample=False, seed=0).verdict == "disagree"
    assert bp.derive(model, seed=0)["mu"].mean() == pytest.approx(ports.Y.sum() / 7, rel=1e-6)


def test_simulated_data_have_the_shape_of_the_real_ones():
    model = cloudpickle.loads(cloudpickle.dumps(bp.from_numpyro(location, ports.Y)))
    options = {"simulations": 1000, "seed": 0, "workers": 1}
    assert bp.sbc(model, engine=lambda data: posterior(data["y"]), **options).verdict == "agree"
    assert bp.sbc(model, engine=lambda data: posterior(data["y"], 8), **options).verdict == "disagree"


def test_simulated_data_are_fitted_without_compiling_again():
    simulator, rng = backends.simulator(bp.from_numpyro(location, ports.Y)), np.random.default_rng(0)
    for level in (7.0, -7.0):
        run = simulator.given({"y": np.full(6, level)}).sampler().sample(500, 2, rng)
        assert run.values["mu"].mean() == pytest.approx(6 * level / 7, abs=0.1)


def test_supports_factors_masks_and_flat_priors():
    def model():
        top = numpyro.sample("top", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.sample("k", dist.Binomial(np.array([3, 5]), 0.5))
        numpyro.sample("seen", dist.Uniform(0, top), obs=np.array([1.0, 2.0]))
        with numpyro.handlers.mask(mask=np.array([True, False])):
            numpyro.sample("gaps", dist.Exponential(top), obs=np.array([1.0, -1.0]))
        with numpyro.handlers.scale(scale=3):
            numpyro.factor("tilt", -top)

    density = bp.from_numpyro(model)
    np.testing.assert_equal((density.supports["k"].lower, density.supports["k"].upper), (0, [3, 5]))
    found = density.log_density({"top": np.array([4, 1.5, 4]), "k": np.array([[0, 0], [0, 0], [4, 0]])})
    np.testing.assert_allclose(found, [-8 * np.log(2) - np.log(4) - 16, -np.inf, -np.inf])
    assert density.start(np.random.default_rng(0))["top"] > 2
    assert density.draw_prior(3, np.random.default_rng(0)) is None
    with pytest.raises(bp.InputError, match="top is a factor, a flat prior or masked"):
        backends.simulator(density)


def test_a_scan():
    from numpyro.contrib.control_flow import scan

    def model(y):
        def step(level, seen):
            level = numpyro.sample("level", dist.Normal(level, sd))
            return level, numpyro.sample("y", dist.Normal(level, 1), obs=seen)

        sd = numpyro.sample("sd", dist.HalfNormal())
        scan(step, 0.0, y)

    density, levels = bp.from_numpyro(model, ports.Y), np.arange(6.0) ** 0.5
    steps = stats.norm.logpdf(np.diff(levels, prepend=0), 0, 2).sum()
    expected = stats.halfnorm.logpdf(2) + steps + stats.norm.logpdf(ports.Y, levels).sum()
    assert density.log_density({"sd": np.array([2.0]), "level": levels[None]}) == pytest.approx([expected])
    assert np.unique(density.start(np.random.default_rng(0))["level"]).size == 6
    with pytest.raises(bp.InputError, match="can be simulated"):
        backends.simulator(density)


def branching():
    numpyro.factor("f", 1.0 if numpyro.sample("x", dist.Normal()) > 0 else 0.0)


def subsampled():
    with numpyro.plate("rows", 6, subsample_size=2):
        numpyro.sample("x", dist.Normal())


def fractions():
    numpyro.sample("y", dist.Poisson(numpyro.sample("x", dist.HalfNormal())), obs=np.array([2.5]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (branching, "JAX can compile"),
        (subsampled, "must not subsample"),
        (lambda: None, "not observed"),
        (lambda: numpyro.sample("x", dist.Delta(1.0)), "point mass"),
        (fractions, "observations of y"),
        ("model.py", "must be a function"),
    ],
)
def test_a_model_with_no_fixed_density_is_refused(model, message):
    with pytest.raises(bp.InputError, match=message):
        bp.from_numpyro(model)


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "backends.md").read_text()
    names = {"bp": bp, "counts": ports.COUNTS}
    exec(page.split("```py\n")[1].partition("```")[0], names)
    assert bp.verify(names["model"], ports.claim("pair"), sample=False, seed=0).verdict == "agree"
