"""Models as people write them: a right claim passes, and one that only seems right does not."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl import backends
from bayes_ppl.backends.pymc.flat import has_gradient
from bayes_ppl.checks.claim import as_joint
from tests.oracles.right_claims import CENTRING, RIGHT_CLAIMS, X, Y, build


def identity(model, claim, seed=0):
    return bp.verify(model, claim, sample=False, seed=seed)


def verdicts(model, claim, seeds=5):
    return {identity(model, claim, seed).verdict for seed in range(seeds)}


#: These take longest, and quicker cases share their causes.
SLOW = ("written_in_a_loop", "imputed_positive_values", "zero_sum_given_a_scale", "precision_matrix")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sweep] if name in SLOW else []) for name in RIGHT_CLAIMS]
)
def test_a_right_claim_passes(name):
    assert verdicts(*build(name), seeds=1) == {"agree"}


@pytest.mark.parametrize("name", ["censored_exponential", "censored_by_hand_with_one_less_the_cdf"])
def test_underflow_in_the_models_far_tail_raises_no_alarm(name):
    assert verdicts(*build(name), seeds=6) == {"agree"}


@pytest.mark.parametrize("seed", [43, 56])
def test_rounding_that_keeps_its_sign_for_a_few_steps_raises_no_alarm(seed):
    assert identity(*build("censored_by_hand_with_one_less_the_cdf"), seed)


@pytest.mark.parametrize("term", [lambda x: pt.switch(x > 9, -np.inf, 0), lambda x: -pt.maximum(x - 9, 0)])
def test_a_real_difference_as_far_out_is_still_caught(term):
    with pm.Model() as model:
        pm.Potential("tail", term(pm.Normal("x")))
    assert verdicts(model, {"x": stats.norm()}) == {"disagree"}


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("zero_sum_transform", {"a": stats.norm(0.8 * Y, 0.8**0.5)}),
        (
            "zero_sum_normal",
            {"a": stats.multivariate_normal(0.8 * CENTRING @ Y, CENTRING, allow_singular=True)},
        ),
        ("simplex_transform", {"p": stats.gamma([3, 5, 7])}),
        ("circular_transform", {"angle": stats.norm(0, 0.9)}),
        (
            "float32_normal",
            {"v": stats.invgamma(4.5, scale=3.42), "mu": lambda v: stats.norm(1.5, (v / 4) ** 0.5)},
        ),
    ],
)
def test_a_claim_that_ignores_a_constraint_or_is_slightly_off_fails(name, claim):
    assert verdicts(build(name)[0], claim, 2) == {"disagree"}


def test_a_constraint_must_be_on_both_sides():
    with pm.Model() as shares:
        pm.Dirichlet("p", [2.0, 3.0])
    with pm.Model() as free:
        pm.MvNormal("a", np.zeros(5), np.eye(5))
    # Each has the model's formula, on a space of another dimension.
    assert verdicts(shares, {"p": stats.beta([2, 3], 1)}, 2) == {"disagree"}
    assert verdicts(free, {"a": stats.multivariate_normal(None, CENTRING, allow_singular=True)}, 2) == {
        "disagree"
    }


@pytest.mark.parametrize(("width", "offset"), [(5e-4, 0), (1e-8, 0), (1e-8, 0.377)])
def test_a_narrow_mode_is_found_at_a_datum_or_away_from_it(width, offset):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.NormalMixture("y", [0.5, 0.5], pt.stack([mu + offset, mu]), [width, 1], observed=[1.0])
    narrow, wide = stats.norm.pdf(1 - offset), stats.norm.pdf(1, 0, 2**0.5)
    for seed in range(5):
        (fault,) = identity(model, {"mu": stats.norm(0.5, 0.5**0.5)}, seed).faults
        share, place = (
            fault.message.removesuffix(".").split("leaves out ")[1].split("% of the posterior, near")
        )
        assert float(share) == pytest.approx(100 * narrow / (narrow + wide), abs=2)
        assert float(place) == pytest.approx(1 - offset, abs=1e-3)


def test_a_narrow_mode_at_no_number_of_the_model_is_found_by_search():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.NormalMixture("y", [0.5, 0.5], pt.stack([pt.sinh(mu), mu]), [5e-4, 1], observed=[1.0])
    assert verdicts(model, {"mu": stats.norm(0.5, 0.5**0.5)}) == {"disagree"}


class Canonical:
    """A Normal by its precision matrix, with as much of its constant as ``keep`` says."""

    def __init__(self, mean, precision, keep):
        self.normal, self.keep = stats.multivariate_normal(mean, np.linalg.inv(precision)), keep
        self.mean, self.precision = mean, precision

    def logpdf(self, x):
        constant = np.linalg.slogdet(self.precision / (2 * np.pi))[1] / 2
        return self.keep * constant - (x - self.mean) @ self.precision @ (x - self.mean) / 2

    def rvs(self, size, random_state):
        return self.normal.rvs(size, random_state)


def test_a_home_made_vector_density_must_integrate_to_one():
    model, right = build("regression_with_unknown_noise")
    precision = X.T @ X + np.eye(2)

    def claim(keep):
        return right | {"b": lambda s2: Canonical(np.linalg.solve(precision, X.T @ Y), precision / s2, keep)}

    evidence = stats.multivariate_t(np.zeros(5), (np.eye(5) + X @ X.T) / 2, df=8).logpdf(Y)
    assert identity(model, claim(1)).log_evidence == pytest.approx(evidence)
    for keep in (0, 0.999):
        with pytest.raises(bp.InputError, match="claimed for b must integrate to 1"):
            identity(model, claim(keep))


@pytest.mark.parametrize("discrete", [False, True])
def test_home_made_densities_of_shares_and_counts_must_integrate_to_one(discrete):
    theirs = stats.multinomial(6, [0.2, 0.3, 0.5]) if discrete else stats.dirichlet([2, 3, 4])
    method = "logpmf" if discrete else "logpdf"
    with pm.Model() as model:
        pm.Multinomial("x", 6, [0.2, 0.3, 0.5]) if discrete else pm.Dirichlet("x", [2, 3, 4])

    def mine(extra):
        members = {method: lambda _, x: getattr(theirs, method)(x) + extra, "rvs": staticmethod(theirs.rvs)}
        return {"x": type("Mine", (), members)()}

    assert identity(model, mine(0))
    with pytest.raises(bp.InputError, match="integrate to 1"):
        identity(model, mine(-0.3))


def test_a_home_made_part_of_a_mixture_must_integrate_to_one():
    class Twice:
        __make_distribution_version__, parameters, support = "1.16.0", {}, (-np.inf, np.inf)

        def pdf(self, x):
            return 2 * stats.norm.pdf(x)

        def sample(self, shape, rng):
            return rng.normal(size=shape)

    with pytest.raises(bp.InputError, match="integrate to 1; got 2"):
        as_joint({"x": stats.Mixture([stats.Normal(), stats.make_distribution(Twice())() + 1])})


@pytest.mark.parametrize("chance", [0.3, 1e-9])
@pytest.mark.parametrize(
    "function", [lambda k: stats.norm(np.float64(k) / k), lambda k: stats.norm({1: 1}[k])]
)
def test_a_claim_that_is_undefined_for_a_possible_parent_is_refused(function, chance):
    with pm.Model() as model:
        pm.Normal("a", 1 + 0 * pm.Bernoulli("k", 1 - chance))
    for seed in range(3):
        with pytest.raises(bp.InputError, match="the claim for a is undefined at k = 0"):
            identity(model, {"k": stats.bernoulli(1 - chance), "a": function}, seed)


def test_a_claim_that_is_undefined_in_a_tail_of_its_parent_is_refused():
    with pm.Model() as model:
        pm.Normal("a", pm.Normal("z"))
    claim = {"z": stats.norm(), "a": lambda z: stats.norm(np.sqrt(z + 3.5) ** 2 - 3.5)}
    with pytest.raises(bp.InputError, match=r"the claim for a is undefined at z = -[345]"):
        identity(model, claim)


def test_an_argument_that_could_be_either_of_two_variables_is_refused():
    with pytest.raises(bp.InputError, match="could be A::v or B::v; spell it as in A__v"):
        as_joint({"A::v": stats.norm(), "B::v": stats.norm(), "x": lambda v: stats.norm(v)})


def test_a_normal_inverse_gamma_under_one_name_is_told_how_to_name_two():
    with pytest.raises(bp.InputError, match="the mean and then the variance"):
        as_joint({"mu": stats.normal_inverse_gamma()})


@pytest.mark.parametrize(
    ("frozen", "mean", "variance"),
    [
        (stats.truncate(stats.Normal(mu=1000, sigma=1), lb=0), 1000, 1),
        (stats.truncate(stats.Normal(), lb=0), (2 / np.pi) ** 0.5, 1 - 2 / np.pi),
        (stats.Mixture([stats.truncate(stats.Normal(mu=m, sigma=1), lb=0) for m in (500, 504)]), 502, 5),
        (stats.exp(stats.Normal(mu=9, sigma=0.01)), *stats.lognorm(0.01, scale=np.exp(9)).stats()),
    ],
)
def test_moments_are_right_where_scipys_integration_is_not(frozen, mean, variance):
    claimed = as_joint({"x": frozen})["x"]
    assert (claimed.mean(), claimed.var()) == pytest.approx((mean, variance), rel=1e-6)


def test_a_table_on_a_fractional_grid_accepts_its_own_draws_and_no_others():
    grid = np.linspace(0.05, 0.95, 19)
    table = stats.rv_discrete(values=(grid, special.softmax(stats.binom.logpmf(3, 10, grid))))
    claim, rng = {"p": table, "x": lambda p: stats.norm(10 * p)}, np.random.default_rng(0)
    p = np.round(table.rvs(size=(4, 1000), random_state=rng), 2)
    assert bp.check_draws({"p": p, "x": rng.normal(10 * p)}, claim, seed=0).verdict == "agree"
    assert bp.check_draws({"p": p + 0.01}, {"p": table}, seed=0).verdict == "disagree"
    with pm.Model() as model:
        pm.Bernoulli("k", 0.5)
    halves = {"k": stats.rv_discrete(values=([0.5, 1.5], [0.5, 0.5]))}
    assert identity(model, halves).faults[0].kind == "support"


def test_fractions_that_pymc_would_cut_from_counts_are_named():
    with pm.Model() as model:
        pm.Binomial("k", 10, pm.Beta("p", 1, 1), observed=pm.Data("counts", [3.0, 4.0]))
    assert identity(model, {"p": stats.beta(8, 14)})
    pm.set_data({"counts": [3.0, 4.9]}, model=model)
    with pytest.raises(bp.InputError, match=r"observations of k must be whole numbers.*got 4\.9"):
        identity(model, {"p": stats.beta(8, 14)})


def test_a_minibatch_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=5)
    for use in (lambda: identity(model, {"mu": stats.norm()}), lambda: backends.simulator(model)):
        with pytest.raises(bp.InputError, match=r"pm\.Minibatch"):
            use()


def test_simulation_refuses_what_it_would_ignore():
    def model(total_size=None, **options):
        with pm.Model() as built:
            pm.Normal("y", pm.Uniform("mu", -2, 2, **options), observed=Y, total_size=total_size)
        return built

    assert backends.simulator(model()).shapes == {"mu": ()}
    with pytest.raises(bp.InputError, match="total_size"):
        backends.simulator(model(total_size=50))
    with pytest.raises(bp.InputError, match="default transform"):
        backends.simulator(model(default_transform=transforms.Interval(-1, 1)))


def test_a_sum_of_hundreds_of_terms_written_in_a_loop():
    with pm.Model() as model:
        mu, total = pm.Normal("mu"), 0
        for i in range(250):
            total = total + (mu - i) ** 2
        pm.Potential("y", -total / 2)
    assert identity(model, {"mu": stats.norm(sum(range(250)) / 251, 251**-0.5)})


def test_no_observations_add_nothing():
    model = bp.MultivariateGaussianMean.example()
    for x in (model.x, np.empty((0, 2)), model.x):
        assert bp.compare(model.replace(x=x), sample=False, seed=0)


def test_a_black_box_is_known_to_have_no_gradient():
    assert not has_gradient(build("black_box_likelihood")[0])
    assert has_gradient(build("censored_normal")[0])


def test_any_labels_are_sampled_and_saved(tmp_path):
    result = bp.verify(*build("awkward_labels"), seed=0, tolerance=0.2)
    assert result.verdict == "agree"
    assert list(result.fit["posterior"]["site_arm"].values) == ["a, 1", "b, 2"]
    result.fit.to_netcdf(tmp_path / "fit.nc")
