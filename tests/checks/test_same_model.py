"""Two programs for one model: right ports agree, and each slip is found and named."""

import itertools
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.checks.collapse import collapse
from tests.oracles.ports import EFFECTS, LANGUAGES, MODELS, SES, port
from tests.oracles.slips import SLIPS, Y, slipped

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
slipped = cache(slipped)
#: The slips go into the later of two, as NumPyro compiles anew for each.
ORDERED = sorted(LANGUAGES, key=lambda language: language != "numpyro")


def marks(*languages):
    heavy = [getattr(pytest.mark, each) for each in languages if each in ("numpyro", "stan")]
    return [*heavy, pytest.mark.slow] if heavy else []


def same(a, b, *mapping, **options):
    return bp.same_model(a, b, *mapping, seed=0, **options)


def plain(function, bounds=None, normalised=False, **start):
    return bp.from_function(function, start, bounds, normalised=normalised, vectorised=True)


def gamma(shape=20, rate=5, bounds=(0, None)):
    return plain(lambda x: (shape - 1) * np.log(x) - rate * x, {"x": bounds}, x=3.0)


@pytest.mark.parametrize(
    ("one", "other"),
    [pytest.param(*pair, marks=marks(*pair)) for pair in itertools.combinations(ORDERED, 2)],
)
def test_each_slip_is_named_between_each_pair_of_languages(one, other):
    result = same(slipped(one), slipped(other))
    assert (result.verdict, result.same_posterior, result.same_evidence) == ("agree", True, True), result
    for slip, variables in SLIPS.items():
        result = same(slipped(one), slipped(other, slip))
        assert (result.verdict, {fault.variable for fault in result.faults}) == ("disagree", variables), slip


@pytest.mark.parametrize("language", [pytest.param(each, marks=marks(each)) for each in ("function", "stan")])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_right_ports_agree(name, language):
    result = same(port(name, "pymc"), port(name, language))
    assert result, result
    assert result.same_evidence is not False


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ("rate for scale", "Gamma(shape 20, rate 7) in model a and Gamma(shape 20, rate 4.33333) in model b"),
        ("Gamma for InverseGamma", "- 6 log(variance) + 2 variance - 2 / variance"),
        ("a missing Jacobian", "constant + log_hazard, as when one of them lacks a Jacobian"),
        ("a missing prior", "- 0.005 mu^2"),
    ],
)
@pytest.mark.slow
def test_it_says_how_they_differ(slip, words):
    assert words in same(slipped("function"), slipped("function", slip)).reasons[0]


@settings(max_examples=4, phases=[Phase.generate])
@given(st.floats(-6, 6), st.floats(0.3, 5), st.integers(0, 2**32))
def test_a_millionth_in_a_shape_shows_at_any_scale(digits, size, seed):
    shape, rate = 10 ** (size / 2), 10**digits

    def model(function):
        return plain(function, {"x": (0, None)}, x=1.0)

    a = model(lambda x: stats.gamma.logpdf(x, shape, scale=1 / rate))
    for error, verdict in ((0, "agree"), (1e-6, "disagree")):
        b = model(lambda x, e=error: (shape * (1 + e) - 1) * np.log(x) - rate * x)
        assert bp.same_model(a, b, seed=seed).verdict == verdict


def test_a_constant_is_a_difference_only_if_both_keep_theirs():
    def half(doubled, normalised=True):
        return plain(
            lambda x: stats.norm.logpdf(x) + np.log(1 + doubled), {"x": (0, None)}, normalised, x=1.0
        )

    result = same(half(True), half(False))
    assert (result.verdict, result.same_posterior, result.same_evidence) == ("disagree", True, False)
    assert result.log_bayes_factor == pytest.approx(np.log(2))
    assert "log 2" in result.reasons[0]
    assert same(half(True), half(False), evidence=False)
    result = same(half(True), half(False, normalised=False))
    assert (result.verdict, result.same_evidence, result.log_bayes_factor) == ("agree", None, None)
    assert "the evidence, as model b may drop constants" in result.not_checked


@pytest.mark.parametrize("upper", [4.5, 30, 1e4])
def test_a_bound_that_one_lacks_is_a_difference(upper):
    for pair in itertools.permutations([gamma(), gamma(bounds=(0, upper))]):
        (fault,) = same(*pair).faults
        assert (fault.variable, fault.kind, f"0 to {upper:g}" in fault.message) == ("x", "support", True)


def test_other_differences_of_support_are_found():
    def normal(allowed):
        return plain(
            lambda x: np.where(allowed(x), -np.sum(x**2, axis=1) / 2, -np.inf), x=np.array([0.5, 1.0])
        )

    whole = normal(lambda x: True)
    for other in (normal(lambda x: x[:, 0] < x[:, 1]), normal(lambda x: np.abs(x[:, 1] + 1) > 0.2)):
        assert same(whole, other).faults[0].kind == "support"
    assert (
        same(gamma(bounds=(0, 3.5)), plain(lambda x: -x, {"x": (5, None)}, x=6.0)).faults[0].kind == "support"
    )
    assert "discrete in model b" in same(gamma(), plain(lambda x: -1.0 * x, {"x": (0, 9)}, x=1)).reasons[0]
    loose = plain(lambda shares: np.log(shares) @ [8, 2, 6], {"shares": (0, 1)}, shares=np.ones(3) / 3)
    assert "simplex" in same(port("simplex", "function"), loose).reasons[0]
    assert same(gamma(), plain(lambda x: 19 * np.log(x) - 5 * x, x=3.0))


@pytest.mark.parametrize("floor", [lambda x: -80 - np.abs(x), lambda x: np.log(1e-30), lambda x: -400])
def test_a_clipped_far_tail_is_a_difference(floor):
    clipped = plain(lambda x: np.maximum(-(x**2) / 2, floor(x)), x=0.0)
    result = same(plain(lambda x: -(x**2) / 2, x=0.0), clipped)
    assert result.verdict == "disagree"
    assert "only in the tails" in str(result)


@pytest.mark.parametrize(("least", "verdict"), [(0, "agree"), (2.0**-52, "agree"), (1e-12, "disagree")])
def test_a_probability_that_is_clamped_at_its_last_digit_is_no_difference(least, verdict):
    def clamped(x):
        p = np.clip(special.expit(x), np.finfo(float).tiny, 1 - least)
        return 7 * np.log(p) + 3 * np.log1p(-p) - x**2 / 50

    exact = plain(lambda x: 7 * special.log_expit(x) + 3 * special.log_expit(-x) - x**2 / 50, x=0.0)
    for seed in range(3):
        assert bp.same_model(exact, plain(clamped, x=0.0), seed=seed).verdict == verdict


def test_a_vague_prior_counts_though_it_shows_only_far_out():
    flat, vague = (plain(lambda x, p=p: -10 * np.log1p(x**2) - p * x**2, x=0.0) for p in (0, 1e-11))
    assert [fault.variable for fault in same(flat, vague).faults] == ["x"]


def test_one_wrong_element_is_named_and_labels_are_matched():
    def model(labels, means):
        function = lambda b: -np.sum((b - means) ** 2, axis=1)  # noqa: E731
        labelled = {"dims": {"b": ["arm"]}, "coords": {"arm": labels}}
        return bp.from_function(function, {"b": np.zeros(3)}, vectorised=True, **labelled)

    assert same(model(list("xyz"), [0, 1, 2]), model(list("zxy"), [2, 0, 1]))
    assert [
        f.variable for f in same(model(list("xyz"), [0, 1, 2]), model(list("zxy"), [2, 0, 1.1])).faults
    ] == ["b[y]"]


def test_the_jacobian_of_a_mapping_is_handled():
    def logged(shape):
        return plain(lambda eta: shape * eta - 5 * np.exp(eta), eta=0.0)

    for mapping in ({"eta": lambda x: np.log(x)}, {"x": lambda eta: np.exp(eta)}):
        assert same(gamma(), logged(20), mapping)
        assert "Jacobian" in same(gamma(), logged(19), mapping).reasons[0]
    assert same(
        gamma(), plain(lambda x: 39 * np.log(x) - 5 * x**2, {"x": (0, None)}, x=1.0), {"x": lambda x: x**0.5}
    )
    assert same(gamma(), plain(lambda y: 19 * np.log(y) - 5 * y, y=3.0), {"y": "x"})


def test_the_end_of_floating_point_is_no_bound():
    share = plain(lambda p: 9.5 * np.log(p) - 0.5 * np.log1p(-p), {"p": (0, 1)}, p=0.5)
    odds = plain(lambda e: 10.5 * special.log_expit(e) + 0.5 * special.log_expit(-e), e=0.0)
    assert same(share, odds, {"e": lambda p: special.logit(p)})
    assert same(share, odds, {"p": lambda e: special.expit(e)})
    capped = plain(lambda x: 39 * np.log(x) - 5 * x**2, {"x": (0, 2.5)}, x=1.0)
    assert same(capped, gamma(), {"x": lambda x: x**2}).faults[0].kind == "support"


@pytest.mark.slow
def test_a_mapping_may_change_shapes_and_ties():
    def odds(first, second):
        logs = special.log_softmax([first, second, 0 * first], axis=0)
        return [9, 3, 7] @ logs + special.gammaln([6, 14]).sum() - special.gammaln([2, 1, 3, 8, 3, 5]).sum()

    mapping = {"shares": lambda first, second: special.softmax([first, second, 0])}
    result = same(plain(odds, normalised=True, first=0.0, second=0.0), port("simplex", "function"), mapping)
    assert result.same_evidence, result


def test_a_mapping_that_misses_part_of_a_posterior_is_caught():
    normal = plain(lambda y: -((y - 1) ** 2) / 2, y=0.0)
    positive = plain(lambda x: x - (np.exp(x) - 1) ** 2 / 2, x=0.0)
    (fault,) = same(positive, normal, {"y": lambda x: np.exp(x)}).faults
    assert (fault.variable, fault.kind) == ("y", "support")
    with pytest.raises(bp.InputError, match="one to one"):
        same(normal, gamma(), {"x": lambda y: y**2})


def schools(form, ses=SES):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if form == "centred":
            pm.Normal("effects", pm.Normal("theta", mu, tau, shape=8), ses, observed=EFFECTS)
        else:
            pm.Normal("effects", mu, (ses**2 + tau**2) ** 0.5, observed=EFFECTS)
    return model


@pytest.mark.slow
def test_a_deterministic_serves_as_the_mapping():
    assert same(schools("centred"), port("schools", "pymc")).same_evidence
    assert not same(port("schools", "pymc"), schools("centred", SES + (np.arange(8) == 3))).same_posterior


def test_a_closed_form_says_nothing_where_floats_cannot_resolve_the_latent_variable():
    closed = collapse(backends.log_density(schools("centred")), ["theta"], np.random.default_rng(0))
    points = {"mu": np.linspace(1, 9, 20), "tau": np.geomspace(1e-30, 1, 20)}
    found, terms = closed.evaluate(points)
    gaps = np.abs(found - backends.log_density(schools("marginal")).log_density(points))
    assert not (gaps > 1e-9 + terms * closed.epsilon).any()
    assert gaps[-1] < 1e-9


def test_latent_variables_are_integrated_out():
    result = same(schools("marginal"), schools("centred"))
    assert result.same_evidence, result
    assert "theta was integrated out" in result.reasons[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "verdict"), [([0.3, 0.7], "agree"), ([0.7, 0.3], "disagree")])
def test_a_mixture_is_held_against_its_labels(weights, verdict):
    with pm.Model() as labelled:
        mu, z = pm.Normal("mu", [0, 3], 2), pm.Bernoulli("z", 0.7, shape=len(Y))
        pm.Normal("y", mu[z], pm.Exponential("sd", 1), observed=Y)
    with pm.Model() as summed:
        pm.NormalMixture("y", weights, pm.Normal("mu", [0, 3], 2), pm.Exponential("sd", 1), observed=Y)
    assert same(labelled, summed).verdict == verdict


def test_an_integral_that_fails_is_no_agreement():
    result = same(
        gamma(), plain(lambda x, free: 19 * np.log(x) - 5 * x + 0 * free, {"x": (0, None)}, x=1.0, free=0.0)
    )
    assert result.verdict == "inconclusive"
    assert "free could not be integrated out" in result.reasons[0]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"y": 1.0}, {}, "x only in model a and y only in model b. Give a mapping"),
        ({"y": 1.0}, {"mapping": {"y": "z"}}, "model a has x; model b has y"),
        ({"y": 1.0}, {"mapping": {"y": lambda x: [x, x]}}, "must return the shape"),
        ({"u": 1.0, "v": 1.0}, {"mapping": {"u": "x", "v": "x"}}, "one to one; got x for each of u, v"),
        ({"y": 1.0}, {"mapping": np.log}, "must be a dictionary"),
        ({"x": np.ones(2)}, {}, r"one shape in both models; got \(\) in model a"),
        ({"x": 1.0}, {"collapse": ["z"]}, "collapse must name"),
        ({"x": 1.0}, {"names": ("a", "a")}, "two different words"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, options, message):
    b = bp.from_function(lambda **values: -sum(np.sum(x**2) for x in values.values()), other)
    with pytest.raises(bp.InputError, match=message):
        same(gamma(), b, **options)


def test_the_assertion_fails_with_the_reasons():
    bp.testing.assert_same_model(gamma(), gamma())
    with pytest.raises(AssertionError, match="differ in x"):
        bp.testing.assert_same_model(gamma(), gamma(21))


@pytest.mark.slow
def test_it_is_saved_with_its_figure(tmp_path):
    result = same(slipped("pymc"), slipped("function", "sd for variance"), names=("PyMC", "Python"))
    result.save(tmp_path / "out")
    loaded = bp.load(tmp_path / "out").check
    assert (str(loaded), list(bp.figures(loaded))) == (str(result), ["residual"])


def _counts(density, name, start, bounds):
    return bp.from_function(density, {name: start}, {name: bounds})


@pytest.mark.parametrize(
    ("code", "lowest", "words"),
    [
        (lambda k: 2 * k, 0, "No value was found"),
        (lambda k: k + (k >= 17), 0, "No value was found that maps to z = 17"),
        (lambda k: k // 2, 0, "Several values map"),
        (lambda k: k - 3, 3, None),
    ],
)
def test_a_discrete_mapping_must_give_each_value_once(code, lowest, words):
    def poisson(z):
        return z * np.log(6) - special.gammaln(z + 1)

    a = _counts(lambda k: poisson(code(k)), "k", 4, (lowest, None))
    result = bp.same_model(a, _counts(poisson, "z", 4, (0, None)), {"z": code}, seed=0)
    assert result.verdict == ("inconclusive" if words else "agree")
    assert not words or words in result.reasons[0]


def test_labels_may_be_recoded_element_by_element():
    bits = _counts(lambda k: 0.3 * (k @ [4, 2, 1]), "k", np.zeros(3, int), (0, 1))
    flipped = _counts(lambda z: -0.3 * (z @ [4, 2, 1]), "z", np.zeros(3, int), (0, 1))
    assert bp.same_model(bits, flipped, {"z": lambda k: 1 - k}, seed=0)


def test_bits_may_be_packed_into_one_number_and_unpacked():
    places, effects = 2 ** np.arange(10), np.linspace(-1, 1, 10)
    bits = _counts(lambda k: k @ effects, "k", np.zeros(10, int), (0, 1))
    packed = _counts(lambda z: z // places % 2 @ effects, "z", 0, (0, 1023))
    assert same(bits, packed, {"z": lambda k: places @ k})
    assert same(bits, packed, {"k": lambda z: z // places % 2})
    assert same(bits, packed, {"z": lambda k: places[::-1] @ k}).verdict == "disagree"


def test_a_packing_that_gives_one_number_twice_does_not_agree():
    bits = _counts(lambda k: 0.3 * (k @ [1, 2, 3]), "k", np.zeros(3, int), (0, 1))
    result = same(bits, _counts(lambda z: 0.3 * z, "z", 0, (0, 6)), {"z": lambda k: [1, 2, 3] @ k})
    assert "Several values map to z = 3" in result.reasons[0]
