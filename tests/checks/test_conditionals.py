"""Right conditionals agree in every form; wrong ones are named, with the right parameters and the cause."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.checks.collapse import collapse
from tests.oracles.gibbs import SAMPLERS

Y = np.array([2.3, 0.4, 3.1, 1.7, 2.8, -0.6])
QUICK = ("semi_conjugate",)
NAMES = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in SAMPLERS]


def conjugate(y=Y, m0=-3.0, k0=2.5):
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 2.5, 4.2)
        sd = pm.Deterministic("sd", pm.math.sqrt(variance))
        pm.Normal("y", pm.Normal("mu", m0, sd / k0**0.5), sd, observed=y)
    return model


def right_mu(variance, y=Y, m0=-3.0, k0=2.5):
    return stats.norm((k0 * m0 + y.sum()) / (k0 + len(y)), math.sqrt(variance / (k0 + len(y))))


def right_variance(mu, y=Y, m0=-3.0, k0=2.5):
    return stats.invgamma(
        2.5 + (len(y) + 1) / 2, scale=4.2 + (np.sum((y - mu) ** 2) + k0 * (mu - m0) ** 2) / 2
    )


@pytest.fixture(scope="module")
def without_the_prior():
    def variance(mu):
        return stats.invgamma(2.5 + len(Y) / 2, scale=4.2 + np.sum((Y - mu) ** 2) / 2)

    return bp.verify_conditionals(conjugate(), {"mu": right_mu, "variance": variance}, seed=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_published_sampler_agrees_and_each_slip_is_blamed_on_its_update(name):
    sampler = SAMPLERS[name]
    model, options = sampler.model(), {"collapse": sampler.collapse, "seed": 0}
    assert bp.verify_conditionals(model, sampler.conditionals(), **options).verdict == "agree"
    for slip, blamed in sampler.slips.items():
        assert bp.verify_conditionals(model, sampler.conditionals(slip), **options).wrong == (blamed,), slip


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_relative_error_of_a_millionth_is_caught(name):
    sampler = SAMPLERS[name]
    first = next(iter(sampler.conditionals()))
    result = bp.verify_conditionals(
        sampler.model(), sampler.nudged(first, 1e-6), collapse=sampler.collapse, seed=0
    )
    assert result.wrong == (first,)


def test_a_wrong_conditional_gets_the_right_parameters_and_what_the_error_follows(without_the_prior):
    result = without_the_prior
    assert not result
    assert list(result.table["verdict"]) == ["agree", "disagree"]
    right = right_variance(result.given["variance"]["mu"])
    assert result.correction["variance"].interval(0.9) == pytest.approx(right.interval(0.9), rel=1e-7)
    assert result.follows == {"variance": ("mu",)}
    assert "shape 6, not 5.5: +0.5" in str(result)
    assert "The claimed scale is too low by an amount that grows with mu (" in str(result)


def test_a_check_draws_saves_loads_and_asserts(without_the_prior, tmp_path):
    assert list(bp.figures(without_the_prior)) == ["errors", "residual"]
    without_the_prior.save(tmp_path / "run")
    loaded = bp.load(tmp_path / "run").check
    assert str(loaded) == str(without_the_prior)
    assert loaded.correction["variance"].mean() == without_the_prior.correction["variance"].mean()
    with pytest.raises(AssertionError, match="conditional of mu is wrong"):
        bp.testing.assert_conditionals(conjugate(), {"mu": lambda variance: stats.norm(0, variance)})


@pytest.mark.slow
def test_a_missing_argument_is_named_and_collapsing_makes_it_right():
    k, mean = 2.5 + len(Y), (2.5 * -3 + Y.sum()) / (2.5 + len(Y))
    marginal = stats.invgamma(2.5 + len(Y) / 2, scale=4.2 + (Y @ Y + 2.5 * 9 - k * mean**2) / 2)
    result = bp.verify_conditionals(conjugate(), {"variance": lambda: marginal}, seed=0)
    assert (result.missing, result.faults[0].kind) == ({"variance": ("mu",)}, "dependence")
    assert bp.verify_conditionals(conjugate(), {"variance": marginal, "mu": right_mu}, collapse="mu", seed=0)
    block = {("variance", "mu"): lambda: {"variance": marginal, "mu": right_mu}}
    assert bp.verify_conditionals(conjugate(), block, seed=0)


def test_arguments_may_be_deterministics_data_or_the_whole_state():
    claims = {"mu": lambda sd, y: right_mu(sd**2, y), "variance": lambda **state: right_variance(state["mu"])}
    assert bp.verify_conditionals(conjugate(), claims, data={"y": Y}, seed=0)


def test_a_subset_says_what_it_left_out():
    result = bp.verify_conditionals(conjugate(), {"mu": right_mu}, seed=0)
    assert result
    assert "the conditional of variance" in result.not_checked


def test_a_formula_that_is_right_by_luck_is_flagged_and_fails_on_random_priors():
    def lucky(variance, y, m0, k0):
        return stats.norm((m0 + y.sum()) / (k0 + len(y)), math.sqrt(variance / (k0 + len(y))))

    def problem(rng):
        return {"y": rng.normal(size=rng.integers(3, 9)), "m0": rng.normal(), "k0": rng.gamma(2)}

    fixed = bp.verify_conditionals(conjugate, {"mu": lucky}, data={"y": Y, "m0": 1.0, "k0": 1.0}, seed=0)
    assert fixed
    assert "constants that are 1" in str(fixed)
    varied = bp.verify_conditionals(conjugate, {"mu": lucky}, data=problem, seed=0)
    assert (varied.wrong, set(varied.data)) == (("mu",), {"y", "m0", "k0"})
    assert bp.verify_conditionals(conjugate, {"mu": right_mu}, data=problem, problems=2, seed=0)


def test_an_error_that_shows_only_far_from_the_posterior_is_caught():
    y = np.random.default_rng(0).normal(5, 1, 400)
    result = bp.verify_conditionals(conjugate(y), {"variance": lambda mu: right_variance(abs(mu), y)}, seed=0)
    assert result.wrong == ("variance",)
    assert (result.errors["variance"]["posterior"] <= 1).all()


def test_each_element_is_tried_so_the_end_of_a_series_is_found():
    with pm.Model(coords={"year": range(2000, 2006)}) as model:
        x = pm.GaussianRandomWalk("x", 0, 0.7, init_dist=pm.Normal.dist(0, 0.7), dims="year")
        pm.Normal("y", x, 1.2, observed=Y)

    def level(x, index, neighbours=2):
        precision = (neighbours if index == 5 else 2) / 0.49 + 1 / 1.44
        total = np.pad(x, 1)[[index, index + 2]].sum() / 0.49 + Y[index] / 1.44
        return stats.norm(total / precision, precision**-0.5)

    assert "conditional of x[2005] is wrong" in str(bp.verify_conditionals(model, {"x": level}, seed=0))
    assert bp.verify_conditionals(model, {"x": lambda x, index: level(x, index, 1)}, seed=0)


@pytest.mark.slow
def test_an_element_that_counts_itself_is_told_so():
    lda = SAMPLERS["lda"]
    claim = {"z": lda.conditionals("own token counted")["z"]}
    assert "present value of z[" in str(
        bp.verify_conditionals(lda.model(), claim, collapse=lda.collapse, seed=0)
    )


@pytest.mark.slow
def test_matrices_rows_and_blocks_of_several_variables():
    y, scale = np.column_stack([Y, Y[::-1] ** 2]), np.array([[0.6, 0.1], [0.1, 0.4]])
    with pm.Model() as model:
        a, b, rows = pm.Normal("a", 0.5, 2), pm.Normal("b", 0.5, 2), pm.Normal("rows", 0, 3, shape=(6, 2))
        precision = pm.Wishart("precision", 4, scale)
        pm.MvNormal("y", pm.math.stack([a, b]) + rows, tau=precision, observed=y)

    def normal(precision, pull):
        return stats.multivariate_normal(np.linalg.solve(precision, pull), np.linalg.inv(precision))

    def matrix(a, b, rows, df=10):
        return stats.wishart(
            df, np.linalg.inv(np.linalg.inv(scale) + (y - rows - [a, b]).T @ (y - rows - [a, b]))
        )

    claims = {
        ("a", "b"): lambda rows, precision: normal(
            np.eye(2) / 4 + 6 * precision, 0.125 + precision @ (y - rows).sum(0)
        ),
        "rows": lambda a, b, precision, index: normal(
            np.eye(2) / 9 + precision, precision @ (y[index] - [a, b])
        ),
        "precision": matrix,
    }
    assert bp.verify_conditionals(model, claims, seed=0)
    wrong = bp.verify_conditionals(model, {"precision": lambda a, b, rows: matrix(a, b, rows, 9)}, seed=0)
    assert "df 10, not 9" in str(wrong)


class Backward:
    """The states of a hidden Markov model, as forward filtering and backward sampling draws them."""

    def __init__(self, moves, likelihoods):
        self.moves, self.filtered, ahead = moves, [], np.full(2, 0.5)
        for each in likelihoods:
            self.filtered.append(ahead * each / (ahead @ each))
            ahead = self.filtered[-1] @ moves

    def _chance_of_one(self, t, later):
        weights = self.filtered[t] * (1 if later is None else self.moves.T[later])
        return weights[..., 1] / weights.sum(axis=-1)

    def rvs(self, size, random_state):
        path = [None]
        for t in reversed(range(len(self.filtered))):
            path.append(1 * (random_state.random(size) < self._chance_of_one(t, path[-1])))
        return np.transpose(path[:0:-1])

    def logpmf(self, path):
        if not np.isin(path, (0, 1)).all():
            return -np.inf
        chances = np.array([self._chance_of_one(t, later) for t, later in enumerate([*path[1:], None])])
        return np.log(np.where(path, chances, 1 - chances)).sum()


class HiddenMarkov(bp.LogDensity):
    shapes = {"state": (6,), "gap": ()}  # noqa: RUF012
    supports = {"state": bp.Support(0, 1, discrete=True)}  # noqa: RUF012
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])

    def log_density(self, values):
        state, gap = values["state"], values["gap"]
        steps = np.log(self.moves[state[:, :-1], state[:, 1:]]).sum(axis=1)
        return steps - (gap - 2) ** 2 / 2 - ((Y - gap[:, None] * state) ** 2).sum(axis=1) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("transposed", "verdict"), [(False, "agree"), (True, "disagree")])
def test_a_home_made_distribution_on_a_density_with_no_prior(transposed, verdict):
    moves = HiddenMarkov.moves.T if transposed else HiddenMarkov.moves
    claim = {
        "state": lambda gap: Backward(moves, special.softmax(-((Y[:, None] - [0, gap]) ** 2) / 2, axis=1))
    }
    assert bp.verify_conditionals(HiddenMarkov(), claim, seed=0).verdict == verdict


@pytest.mark.slow
def test_a_function_that_fails_when_a_class_is_empty_is_at_fault():
    mixture = SAMPLERS["mixture"]
    right = mixture.conditionals()["mu"]

    def mu(z, variance):
        return right(z, variance * np.bincount(z, minlength=3) / np.bincount(z, minlength=3))

    result = bp.verify_conditionals(mixture.model(), {"mu": mu}, seed=0)
    assert result.wrong == ("mu",)
    assert "undefined" in result.reasons[0]


def test_a_state_is_found_where_the_data_rule_out_nearly_all():
    x = np.linspace(-2, 2, 60)
    y = 1 * (x + np.random.default_rng(0).normal(size=60) > 0)
    with pm.Model() as model:
        z = pm.Normal("z", pm.Normal("beta", 0, 2) * x, 1)
        pm.Bernoulli("y", pm.math.switch(z > 0, 1.0, 0.0), observed=y)
    claim = {"beta": lambda z: stats.norm(x @ z / (x @ x + 0.25), (x @ x + 0.25) ** -0.5)}
    assert bp.verify_conditionals(model, claim, seed=0)


def test_a_claim_of_the_wrong_kind_disagrees():
    with pm.Model() as model:
        pm.Poisson("n", pm.Gamma("rate", 20, 2))
    swapped = {"n": lambda rate: stats.norm(rate, rate**0.5), "rate": lambda n: stats.poisson(n + 1)}
    result = bp.verify_conditionals(model, swapped, seed=0)
    assert result.wrong == ("n", "rate")
    assert "is discrete in the model" in str(result)


@pytest.mark.slow
@pytest.mark.numpyro
def test_a_model_in_numpyro_gets_the_same_answers():
    import numpyro
    from numpyro import distributions

    def function(y):
        variance = numpyro.sample("variance", distributions.InverseGamma(2.5, 4.2))
        mu = numpyro.sample("mu", distributions.Normal(-3.0, (variance / 2.5) ** 0.5))
        numpyro.sample("y", distributions.Normal(mu, variance**0.5), obs=y)

    claims = {"mu": right_mu, "variance": lambda mu: right_variance(mu, k0=2.4)}
    result = bp.verify_conditionals(bp.from_numpyro(function, Y), claims, seed=0)
    assert list(result.table["verdict"]) == ["agree", "disagree"]


def test_rounding_that_hides_everything_is_inconclusive():
    y = Y + 1e15
    claim = {"mu": lambda variance: right_mu(variance, y, m0=1e15)}
    assert bp.verify_conditionals(conjugate(y, m0=1e15), claim, seed=0).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("claims", "options", "message"),
    [
        ({}, {}, "must be a dictionary"),
        ({"sd": right_mu}, {}, "must name free variables"),
        ({"mu": lambda sigma: 0}, {}, "got the argument sigma"),
        ({"mu": lambda variance: 0.3}, {}, "not a draw"),
        ({"mu": lambda variance: stats.norm([0, 1])}, {}, r"must have the shape \(\)"),
        ({"mu": lambda variance: math.sqrt(-variance)}, {}, "its function raised ValueError"),
        ({"mu": lambda index: 0}, {}, "must be for one array"),
        ({"mu": right_mu}, {"collapse": ["tau"]}, "collapse must name"),
        ({"mu": right_mu}, {"data": lambda rng: {}}, "must be a function that builds"),
        ({"mu": right_mu}, {"start": {"mu": [1, 2]}}, "in the shape"),
    ],
)
def test_bad_input_is_refused_by_its_cause(claims, options, message):
    with pytest.raises(bp.InputError, match=message):
        bp.verify_conditionals(conjugate(), claims, **options)


@pytest.mark.parametrize(("size", "slip"), [(20, 1), (20, 13), (112, 70)])
def test_a_slip_at_one_value_of_a_discrete_variable_is_found(size, slip):
    counts = np.where(np.arange(size) < 8, 6, 1)
    with pm.Model() as model:
        early = np.arange(size) < pm.DiscreteUniform("k", 1, size - 1)
        pm.Poisson("counts", pm.math.where(early, pm.Gamma("rate", 2, 1.5), 1.2), observed=counts)

    def rate(k, slip):
        return stats.gamma(2 + counts[:k].sum() + (k == slip), scale=1 / (1.5 + k))

    assert bp.verify_conditionals(model, {"rate": rate}, data={"slip": None}, seed=0)
    result = bp.verify_conditionals(model, {"rate": rate}, data={"slip": slip}, seed=0)
    assert result.given["rate"]["k"] == slip


@pytest.mark.parametrize(("below", "verdict"), [(-2.0, "disagree"), (-9.0, "agree")])
def test_a_missing_claim_is_excused_only_where_the_posterior_never_goes(below, verdict):
    # The posterior of mu has mean 0.26 and sd 0.9.
    def variance(mu):
        return right_variance(mu if mu > below else np.nan)

    assert bp.verify_conditionals(conjugate(), {"variance": variance}, seed=0).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_underflow_at_some_states_does_not_hide_an_error_at_others(seed):
    y = np.r_[np.linspace(-4, -2, 10), np.linspace(2, 4, 10)]
    with pm.Model() as model:
        mu, z = pm.Normal("mu", 0, 30, shape=2), pm.Bernoulli("z", 0.4, shape=len(y))
        pm.Normal("y", mu[z], pm.HalfNormal("sd"), observed=y)

    for cap, verdict in ((np.inf, "agree"), (2, "disagree")):

        def naive(mu, sd, index, cap=cap):
            weights = stats.norm.pdf(y[index], mu, min(sd, cap)) * [0.6, 0.4]
            return stats.bernoulli(weights[1] / weights.sum())

        assert bp.verify_conditionals(model, {"z": naive}, seed=seed).verdict == verdict


def test_a_missing_abs_is_caught_although_the_posterior_has_one_sign():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, pm.InverseGamma("w", 1, 2) ** -0.5), 0.01, observed=3.0)
    assert bp.verify_conditionals(model, {"w": lambda b: stats.invgauss(0.5 / abs(b), scale=4)}, seed=0)
    result = bp.verify_conditionals(model, {"w": lambda b: stats.invgauss(0.5 / b, scale=4)}, seed=0)
    assert result.wrong == ("w",)
    assert result.given["w"]["b"] < 0


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "at"), [((), (170,)), ((), (299,)), ((12,), (7, 170))])
def test_a_slip_in_one_of_many_categories_is_found(shape, at):
    logs = np.broadcast_to(-0.2 * np.arange(300), (*shape, 300))
    with pm.Model() as model:
        pm.Categorical("z", special.softmax(logs, axis=-1))
    for slip, verdict in ((0, "agree"), (0.1, "disagree")):
        claimed = logs.copy()
        claimed[at] += slip
        claim = {"z": bp.distributions.Category(special.softmax(claimed, axis=-1))}
        assert bp.verify_conditionals(model, claim, seed=0).verdict == verdict


@pytest.mark.slow
def test_every_element_is_tried_or_the_verdict_is_inconclusive(monkeypatch):
    group = np.arange(30_000) % 200
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, shape=200)[group], observed=np.zeros(len(group)))

    def mu(index):
        return bp.distributions.Normal(0, 150.25**-0.5)

    result = bp.verify_conditionals(model, {"mu": mu}, seed=0)
    assert result
    assert result.table["states"][0] >= 200
    monkeypatch.setattr("bayes_ppl.checks.conditionals.trial._MOST_WORK", 1)
    result = bp.verify_conditionals(model, {"mu": mu}, seed=0)
    assert result.verdict == "inconclusive"
    assert "of the 200 elements of mu were not checked" in result.reasons[0]


@pytest.mark.slow
def test_an_element_that_meets_only_underflow_is_tried_near_the_posterior():
    y = np.random.default_rng(0).normal(np.resize([-3, 3], 1500))
    with pm.Model() as model:
        mu, z = pm.Normal("mu", 0, 30, shape=2), pm.Bernoulli("z", 0.4, shape=len(y))
        pm.Normal("y", mu[z], pm.HalfNormal("sd"), observed=y)

    def naive(mu, sd, index):
        weights = np.exp(-(((y[index] - mu) / sd) ** 2) / 2) * [0.6, 0.4]
        return bp.distributions.Category(weights / weights.sum())

    assert bp.verify_conditionals(model, {"z": naive}, seed=0, progress=False)


def test_the_wrong_value_of_a_variable_that_counts_from_one_is_named():
    with pm.Model() as model:
        pm.DiscreteUniform("k", 1, 49)
    claim = stats.rv_discrete(values=(np.arange(1, 50), (1 + (np.arange(1, 50) == 37)) / 50))
    result = bp.verify_conditionals(model, {"k": lambda: claim}, seed=0)
    assert "probabilities[37] 0.0204082, not 0.04" in str(result)
    assert "k = 37 has 2 times its right odds" in str(result)


@pytest.mark.slow
def test_many_shares_are_integrated_out_as_the_dirichlet_multinomial_has_it():
    prior, rng = np.linspace(0.2, 3, 20), np.random.default_rng(0)
    with pm.Model() as model:
        pm.Categorical("z", pm.Dirichlet("shares", [prior, prior[::-1]])[np.arange(30) % 2])
    z = rng.integers(20, size=(5, 30))
    expected = 0
    for own, a in ((z[:, ::2], prior), (z[:, 1::2], prior[::-1])):
        counts = (own[..., None] == np.arange(20)).sum(axis=1)
        orders = special.gammaln(16) - special.gammaln(counts + 1).sum(axis=1)
        expected += stats.dirichlet_multinomial.logpmf(counts, a, 15) - orders
    found = collapse(backends.log_density(model), ["shares"], rng)
    assert found.log_density({"z": z}) == pytest.approx(expected, abs=1e-9)
