"""The same five models give the same densities, verdicts and posteriors in every language."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import backends
from tests.oracles import ports

port = cache(ports.port)
MARKS = {"numpyro": [pytest.mark.numpyro, pytest.mark.slow], "stan": [pytest.mark.stan, pytest.mark.slow]}
every_language = pytest.mark.parametrize(
    "language", [pytest.param(language, marks=MARKS.get(language, ())) for language in ports.LANGUAGES]
)
every_model = pytest.mark.parametrize("name", ports.MODELS)


@every_model
@every_language
def test_the_density_and_all_that_goes_with_it(name, language):
    density, rng = backends.log_density(port(name, language)), np.random.default_rng(0)
    other = backends.log_density(port(name, "function" if language == "pymc" else "pymc"))
    assert (density.shapes, density.deterministics) == (other.shapes, other.deterministics)
    for variable, support in density.supports.items():
        theirs = other.supports[variable]
        assert (support.lower, support.upper, support.constraint) == (
            theirs.lower,
            theirs.upper,
            theirs.constraint,
        )
    starts = [density.start(rng) for _ in range(3)]
    points = {variable: np.stack([start[variable] for start in starts]) for variable in density.names}
    # Only the schools in Stan are written with ~, and their half-Cauchy lacks its factor of 2.
    assert density.normalised == ((name, language) != ("schools", "stan"))
    expected = other.log_density(points) - (0 if density.normalised else np.log(2))
    np.testing.assert_allclose(density.log_density(points), expected, rtol=1e-12)
    for variable, x in density.compute(points).items():
        np.testing.assert_allclose(x, other.compute(points)[variable], rtol=1e-12)
    if (gradient := density.gradient(points)) and language != "pymc" and name != "simplex":
        for variable, slope in other.gradient(points).items():
            np.testing.assert_allclose(gradient[variable], slope, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("pair", "rate", -1),
        ("regression", "variance", -1),
        ("simplex", "shares", 0.5),
        ("bound", "part", 1e3),
    ],
)
@every_language
def test_a_point_outside_the_support_spoils_no_other(name, variable, value, language):
    density = backends.log_density(port(name, language))
    points = {key: np.stack([x] * 3) for key, x in density.start(np.random.default_rng(0)).items()}
    points[variable][1] = value
    first, outside, last = density.evaluate(points)[0]
    assert first == last > -np.inf
    assert not outside > -np.inf


@pytest.mark.parametrize("name", [name for name in ports.MODELS if name != "schools"])
@every_language
def test_verify_gives_the_same_verdicts(name, language):
    model, evidence, options = port(name, language), ports.answers(name)[0], {"sample": False, "seed": 0}
    right = bp.verify(model, ports.claim(name), log_evidence=evidence, **options)
    assert right.verdict == "agree"
    assert "the log evidence" in right.checked
    assert bp.verify(model, ports.claim(name), log_evidence=evidence + 0.01, **options).verdict == "disagree"
    assert bp.verify(model, ports.claim(name, error=0.5), **options).verdict == "disagree"


@pytest.mark.slow
@every_model
@every_language
def test_derive_gives_the_same_posteriors(name, language):
    model, (evidence, means) = port(name, language), ports.answers(name)
    truth = bp.derive(model, seed=0)
    for variable, mean in means.items():
        np.testing.assert_allclose(truth[variable].mean(), mean, rtol=1e-5)
    if backends.log_density(model).normalised:
        assert truth.log_evidence == pytest.approx(evidence, abs=1e-6)
    else:
        assert truth.log_evidence is None


@every_language
def test_conditionals_get_the_same_verdicts(language):
    model = port("regression", language)
    for error, verdict in ((0, "agree"), (0.5, "disagree")):

        def variance(b, shape=7 + error):
            return stats.invgamma(shape, scale=2 + (np.sum((ports.Y - ports.X @ b) ** 2) + b @ b / 4) / 2)

        assert bp.verify_conditionals(model, {"variance": variance}, seed=0).verdict == verdict


@pytest.mark.slow
@every_language
def test_draws_get_the_same_verdicts_with_no_formula(language):
    for rate, verdict in ((5, "agree"), (4.5, "disagree")):
        draws = {"rate": np.random.default_rng(0).gamma(20, 1 / rate, (4, 2000))}
        assert bp.check_draws(draws, port("pair", language), seed=0).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("language", ["pymc", "function", pytest.param("numpyro", marks=pytest.mark.numpyro)])
def test_a_kernel_gets_the_same_verdicts(language):
    for rate, verdict in ((5, "agree"), (4, "disagree")):

        def step(state, data, rng, rate=rate):
            return {"rate": rng.gamma(2 + data["counts"].sum(), 1 / rate)}

        assert bp.check_kernel(port("pair", language), step, seed=0).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "sampler"),
    [
        pytest.param("numpyro", "NumPyro's NUTS", marks=pytest.mark.numpyro),
        pytest.param("stan", "Stan's NUTS", marks=pytest.mark.stan),
    ],
)
def test_a_language_is_sampled_by_its_own_sampler(language, sampler):
    result = bp.verify(port("pair", language), ports.claim("pair"), seed=0)
    assert (result.verdict, result.sampler) == ("agree", sampler)
    draws = bp.fit(port("pair", language), seed=1)
    assert bp.check_draws(draws, ports.claim("pair"), seed=0).verdict == "agree"
    assert bp.check_draws(draws, ports.claim("pair", error=3), seed=0).verdict == "disagree"
