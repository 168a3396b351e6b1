"""The draws test on many elements: thin faults, a user's quantities, and whom it blames."""

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.draws import scores
from tests.oracles import many_dimensions as many
from tests.oracles.chains import normal_scores
from tests.oracles.wrong_samplers import shuffled_pairing, stale_gibbs


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blamed(draws, claim, **options):
    return {(fault.variable, fault.kind) for fault in bp.check_draws(draws, claim, **options).faults}


@pytest.mark.parametrize("fault", many.THIN_FAULTS)
def test_a_fault_spread_over_many_elements_is_found_and_called_dependence(fault, rng):
    result = bp.check_draws(*fault(rng, 200))
    assert result.verdict == "disagree"
    assert {fault.kind for fault in result.faults} == {"dependence"}


@pytest.mark.parametrize("case", many.RIGHT.values())
def test_right_draws_of_many_elements_agree(case, rng):
    assert bp.check_draws(*case(rng, 60, 0.3)).verdict == "agree"


def test_draws_that_ignore_a_fixed_sum_are_blamed_but_rounded_ones_are_not(rng):
    claim = {"x": stats.multivariate_normal(cov=np.eye(100) - 1 / 100, allow_singular=True)}
    free = rng.standard_normal((4, 1000, 100))
    assert blamed({"x": free}, claim) == {("x", "support")}
    assert bp.check_draws({"x": (free - free.mean(axis=-1, keepdims=True)).round(2)}, claim)


def test_a_covariance_that_is_not_symmetric_is_blamed(rng):
    exact = stats.invwishart(8, np.eye(2))
    matrices = exact.rvs((4, 1000), random_state=rng) * [[1, 1], [-1, 1]]
    assert blamed({"S": matrices}, {"S": exact}) == {("S", "support")}


def test_small_far_modes_that_hold_the_variance_must_be_visited(rng):
    exact = stats.Mixture([stats.Normal(mu=mu) for mu in (0, -500, 500)], weights=[0.99, 0.005, 0.005])
    assert bp.check_draws({"x": exact.sample((4, 1000), rng=rng)}, {"x": exact})
    missed = [bp.check_draws({"x": x}, {"x": exact}) for x in rng.standard_normal((10, 4, 1000))]
    assert not any(missed)
    assert any("missed mode" in result.reasons[0] for result in missed)


def test_a_sparse_dirichlet_accepts_its_own_draws(rng):
    alpha = np.full(100, 0.1)
    assert bp.check_draws({"p": rng.dirichlet(alpha, (4, 1000))}, {"p": stats.dirichlet(alpha)})


@pytest.mark.parametrize(("shift", "stretch", "kind"), [(0.01, 1, "location"), (0, 1.008, "spread")])
def test_a_slight_error_in_every_element_is_not_called_dependence(shift, stretch, kind, rng):
    x = shift + stretch * rng.standard_normal((4, 1000, 200))
    assert blamed({"x": x}, {"x": stats.norm(np.zeros(200))}) == {("x", kind)}


@pytest.mark.parametrize("between", [0, 0.9])
@pytest.mark.parametrize(
    ("shift", "stretch", "kind"),
    [(0.4, 1, "location"), (-2, 1, "location"), (0, 1.3, "spread"), (0, 0.2, "spread"), (9, 1, "support")],
)
def test_every_wrong_element_is_named_and_no_other(between, shift, stretch, kind, rng):
    draws, claim = many.correlated(rng, 30, between=between)
    wrong = rng.choice(30, 3, replace=False)
    draws["x"][..., wrong] = shift + stretch * draws["x"][..., wrong]
    faults = bp.check_draws(draws, claim).faults
    assert {fault.variable for fault in faults} == {f"x[{i}]" for i in wrong}
    assert {(f"x[{i}]", kind) for i in wrong} <= {(fault.variable, fault.kind) for fault in faults}
    assert {fault.kind for fault in faults} <= {kind, "location" if shift else kind}


def test_two_independent_variables_that_are_both_off_are_not_called_dependent(rng):
    x, y = 0.5 + 1.5 * rng.standard_normal((2, 4, 1000))
    assert "dependence" not in dict(blamed({"x": x, "y": y}, {"x": stats.norm(), "y": stats.norm()})).values()


def test_a_wrong_group_in_a_hierarchy_is_named_alone(rng):
    draws, claim = many.hierarchy(rng, 20)
    draws["theta"][..., 7] += 0.3
    assert blamed(draws, claim) == {("theta[7]", "location")}


@pytest.mark.parametrize("sampler", [stale_gibbs, shuffled_pairing])
def test_right_marginals_that_are_wrongly_joined_are_called_dependence(sampler):
    assert sampler(0).faults[0].kind == "dependence"


def test_a_quantity_shows_a_fault_that_no_pair_or_sum_does(rng):
    x = rng.standard_normal((4, 1000, 3))
    claim, product = {"x": stats.norm(np.zeros(3))}, {"product": lambda x: x.prod()}
    result = bp.check_draws({"x": x}, claim, quantities=product)
    assert result.verdict == "agree"
    assert result.table.row("product")["exact_sd"] == pytest.approx(1, rel=0.1)
    x[..., 2] = np.abs(x[..., 2]) * np.sign(x[..., 0] * x[..., 1])
    assert ("product", "location") in blamed({"x": x}, claim, quantities=product)


def test_quantities_may_be_ratios_or_events_and_may_take_the_data(rng):
    exact = bp.GaussianMean(x=[-0.5, 0.5], noise_sd=1, prior_mean=0, prior_sd=10).solve()
    quantities = [lambda mu: 1 / mu, lambda mu: mu > 1, lambda mu, data: np.abs(data.x - mu).max()]
    draws = {"mu": exact["mu"].std() * normal_scores(rng, 0.3, (4, 1000))}
    result = bp.check_draws(draws, exact, quantities=quantities)
    assert result.verdict == "agree"
    assert "function 3" in result.checked[0]
    assert bp.figures(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantities": {"q": lambda z: z}}, "must take some of p"),
        ({"quantities": {"p": lambda p: p[0]}}, "names of their own"),
        ({"quantities": {"q": lambda p: p}}, "must return one number"),
        ({"quantities": {"q": lambda p, data: p[0]}}, "takes data"),
        ({"quantities": {"q": lambda p: np.log(p[0] - 0.2)}}, "must be finite"),
        ({"quantities": {"q": lambda p: p.sum() - 1}}, "constant but for rounding"),
        ({"quantities": {"q": lambda p: p[0]}, "joint": False}, "need the joint"),
    ],
)
def test_a_quantity_that_cannot_be_tested_is_refused(options, message, rng):
    with pytest.raises(bp.InputError, match=message):
        bp.check_draws(
            {"p": rng.dirichlet([2, 3, 4], (4, 100))}, {"p": stats.dirichlet([2, 3, 4])}, **options
        )


def test_the_result_says_what_it_left_out(rng):
    x, y = rng.standard_normal((2, 4, 1000))
    claim, dependence = {"x": stats.norm(), "y": stats.norm()}, "dependence between the draws' elements"
    assert bp.check_draws({"x": x, "y": y}, claim).checked[-1].startswith(dependence)
    assert dependence in bp.check_draws({"x": x, "y": y}, claim, joint=False).not_checked
    assert "the draws of y" in bp.check_draws({"x": x}, claim).not_checked


def test_compare_takes_quantities_too():
    model = bp.ABTest(successes=[45, 62], trials=[400, 420])
    options = {"draws": model.solve().sample(4000, seed=0), "seed": 0}
    result = bp.compare(model, quantities={"gain": lambda theta: theta[1] - theta[0]}, **options)
    assert result.verdict == "agree"
    assert result.table.row("gain")["exact_mean"] == pytest.approx(63 / 422 - 46 / 402, abs=7e-4)


def test_draws_taken_in_batches_and_on_threads_have_the_same_uniforms(monkeypatch):
    rng = np.random.default_rng(0)
    shape = rng.uniform(1, 5, (120, 1))
    x = rng.beta(shape, 2, (120, 3))
    x[100, 1] = 1.0  # Only a late batch touches the end of the support.
    monkeypatch.setattr(scores, "_BATCH", 90)
    monkeypatch.setattr("bayes_ppl.numerics.threads._SHARE", 10)
    found = scores.spans(lambda rows: bp.distributions.Beta(shape[rows], 2), x, 4)
    expected = stats.beta.cdf(x, shape, 2).T.reshape(3, 4, 30)
    assert found.low is not found.high
    np.testing.assert_allclose([found.low, found.high], [expected, expected], rtol=1e-12)
