import json

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main
from tests.oracles import ab_errors

DRAWS = 200_000


@pytest.mark.parametrize("make", [ab_errors.counts, ab_errors.waiting])
def test_gamma_arms_match_high_precision(make):
    rng = np.random.default_rng(1)
    worst = np.max([ab_errors.errors(make(rng)) for _ in range(25)], axis=0)
    assert (worst < [1e-9, 1e-6, 1e-6]).all()


def test_gaussian_arms_and_lift_quantiles_match_high_precision():
    rng = np.random.default_rng(1)
    assert max(ab_errors.normal_error(rng) for _ in range(3)) < 1e-9
    assert max(ab_errors.lift_error(rng) for _ in range(8)) < 1e-9


def normal_draws(x, model, rng):
    """Draw the mean and variance of one arm by the textbook formulas."""
    n, k = len(x), model.prior_count
    scale = model.prior_scale + (n * x.var() + k * n / (k + n) * (x.mean() - model.prior_mean) ** 2) / 2
    variance = scale / rng.gamma(model.prior_shape + n / 2, size=DRAWS)
    return rng.normal((k * model.prior_mean + x.sum()) / (k + n), np.sqrt(variance / (k + n))), variance


def metric_draws(model, arm, rng):
    if isinstance(model, bp.ABRatings):
        return rng.dirichlet(model.alpha + model.counts[model.arms.index(arm)], DRAWS) @ model.scores
    rows = model.arms == arm
    x = model.observed[rows]
    if isinstance(model, bp.ABCounts):
        return rng.gamma(
            model.prior_shape + x.sum(), 1 / (model.prior_rate + model.exposure[rows].sum()), DRAWS
        )
    if isinstance(model, bp.ABWaiting):
        return (model.prior_rate + x.sum()) / rng.gamma(
            model.prior_shape + (1 - model.censored[rows]).sum(), size=DRAWS
        )
    if isinstance(model, bp.ABNormal):
        return normal_draws(x, model, rng)[0]
    mu, variance = normal_draws(np.log(x[x > 0]), model, rng)
    paying = 1
    if isinstance(model, bp.ABRevenue):
        paying = rng.beta(model.alpha + (x > 0).sum(), model.beta + (x == 0).sum(), DRAWS)
    return paying * np.exp(mu + variance / 2)


def three_arms(kind):
    rng, arms = np.random.default_rng(2), np.tile(list("ABC"), 30)
    data = {
        bp.ABCounts: {"counts": rng.poisson(2, 90), "exposure": rng.uniform(1, 1.5, 90)},
        bp.ABWaiting: {"x": rng.exponential(3, 90), "censored": rng.random(90) < 0.2},
        bp.ABNormal: {"x": rng.normal(0.1, 1, 90)},
        bp.ABLogNormal: {"x": rng.lognormal(1, 0.8, 90)},
        bp.ABRevenue: {"x": rng.lognormal(1, 0.8, 90) * (rng.random(90) < 0.5)},
        bp.ABRatings: {"x": rng.choice([1, 2, 5, 10], 90)},
    }
    return data[kind] | {"arms": arms}


KINDS = [bp.ABCounts, bp.ABWaiting, bp.ABNormal, bp.ABLogNormal, bp.ABRevenue, bp.ABRatings]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lower", [False, True])
def test_every_answer_matches_brute_force_simulation(kind, lower):
    model, rng = kind(**three_arms(kind), lower_is_better=lower), np.random.default_rng(3)
    posterior = model.solve()
    draws = np.array([metric_draws(model, arm, rng) for arm in "ABC"])
    best = draws.min(axis=0) if lower else draws.max(axis=0)
    loss = np.abs(draws - best) / (np.maximum(draws, best) if kind in (bp.ABLogNormal, bp.ABRevenue) else 1)
    # Five standard errors of the difference between two simulations.
    margin = 5 * np.sqrt(2 / DRAWS)
    np.testing.assert_allclose(posterior.prob_best, (draws == best).mean(axis=1), atol=margin / 2)
    assert (np.abs(posterior.expected_loss - loss.mean(axis=1)) < margin * loss.std(axis=1)).all()
    for relative in (False, True):
        lift = (draws[2] - draws[0]) / (np.abs(draws[0]) if relative else 1)
        levels = [(lift <= end).mean() for end in posterior.lift("C", relative=relative).interval(0.8)]
        assert levels == pytest.approx([0.1, 0.9], abs=margin * 0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_two_batches_match_one(kind):
    data = three_arms(kind)
    first = kind(**{name: column[:45] for name, column in data.items()})
    whole = first.replace(**data, **({"counts": None} if kind is bp.ABRatings else {})).solve()
    updated = first.solve().update(**{name: column[45:] for name, column in data.items()})
    np.testing.assert_allclose(updated.prob_best, whole.prob_best, atol=1e-12)
    if kind is not bp.ABRatings:  # There the evidence is that of each batch's counts.
        assert updated.log_evidence == pytest.approx(whole.log_evidence)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_change_of_units_changes_no_probability(kind, factor):
    data, name = three_arms(kind), "exposure" if kind is bp.ABCounts else "x"
    scaled = kind(**data | {name: data[name] * factor})
    np.testing.assert_allclose(scaled.solve().prob_best, kind(**data).solve().prob_best, atol=1e-10)


def test_an_offset_of_a_billion_costs_only_rounding():
    data = three_arms(bp.ABNormal)
    near, far = (bp.ABNormal(**data | {"x": data["x"] + offset}).solve() for offset in (0, 1e9))
    np.testing.assert_allclose(far.prob_best, near.prob_best, atol=1e-6)
    np.testing.assert_allclose(far.lift("B").interval(), near.lift("B").interval(), atol=1e-6)


def test_monte_carlo_errors_are_printed_and_match_the_spread_between_seeds():
    model = bp.ABRatings.example().replace(comparison_draws=1000)
    runs = np.array([model.replace(comparison_seed=seed).solve().standing for seed in range(200)])
    np.testing.assert_allclose(runs[:, :2].std(axis=0), runs[:, 2:].mean(axis=0), rtol=0.25)
    assert "Monte Carlo error" in model.solve().findings()[0]


def test_ratings_of_zero_or_one_are_an_ab_test():
    ratings = bp.ABRatings(counts=[[355, 45], [358, 62]], scores=[0, 1]).solve()
    exact = bp.ABTest(successes=[45, 62], trials=[400, 420]).solve()
    assert abs(ratings.prob_best[1] - exact.prob_best[1]) < 4 * ratings.standing.prob_best_error[1]
    assert ratings.log_evidence == pytest.approx(exact.log_evidence)


def test_an_arm_without_payers_does_not_win_on_its_prior():
    x = np.zeros(10_000)
    x[:100] = np.random.default_rng(0).lognormal(3, 1, 100)
    assert bp.ABRevenue(x=x, arms=np.repeat(["A", "B"], 5000)).solve().conclusion() == "choose A"


def test_an_arm_without_events_has_an_unbounded_mean_time():
    model = bp.ABWaiting(x=[1, 2, 3, 4], censored=[0, 0, 1, 1], arms=list("AABB"))
    longer, shorter = model.solve(), model.replace(lower_is_better=True).solve()
    assert longer.prob_best[1] == pytest.approx(stats.beta(0.5, 2.5).cdf(7.05 / 10.1), abs=1e-10)
    assert np.isinf(longer.expected_loss).tolist() == [True, False]
    assert np.isinf(shorter.expected_loss).tolist() == [False, True]
    assert np.isinf(model.replace(censored=1).solve().expected_loss).all()


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (bp.ABCounts, {"counts": [1.5, 2]}, r"counts\[0\]=1.5"),
        (bp.ABCounts, {"counts": [1, 2, 3]}, "same length"),
        (bp.ABWaiting, {"x": [1, -2]}, r"x\[1\]=-2"),
        (bp.ABNormal, {"x": [1, np.nan]}, r"x\[1\]=nan"),
        (bp.ABNormal, {"x": [1, 2], "prior_shape": 0.01}, "Raise prior_shape"),
        (bp.ABLogNormal, {"x": [1, 0]}, r"x\[1\]=0"),
        (bp.ABLogNormal, {"x": [1, 2], "comparison_draws": 10**9}, "comparison_draws"),
        (bp.ABRevenue, {"x": [3, -1]}, r"x\[1\]=-1"),
        (bp.ABRevenue, {"x": [0, 0]}, "above zero"),
        (bp.ABRatings, {"x": [1, 7], "scores": [1, 2, 3]}, r"x\[1\]=7"),
        (bp.ABRatings, {"x": [1, 2], "counts": [[1, 2], [3, 4]]}, "both"),
        (bp.ABRatings, {"counts": [[1, 2], [3, 4]], "scores": [1, 2, 3]}, "same length"),
    ],
)
def test_bad_input_is_refused_by_name(kind, fields, message):
    with pytest.raises(bp.InputError, match=message):
        kind(**fields, arms=["A", "B"]).solve()


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_gives_the_answer_of_python(kind, tmp_path, capsys):
    import polars as pl

    data = three_arms(kind)
    pl.DataFrame(data).write_csv(tmp_path / "rows.csv")
    options = [word for name in data for word in (f"--{name}", name)]
    assert main(["solve", kind.name, str(tmp_path / "rows.csv"), *options, "--json"]) == 0
    printed = [row["prob_best"] for row in json.loads(capsys.readouterr().out)["tables"]["Arms"]]
    assert printed == pytest.approx(kind(**data).solve().prob_best)


def test_the_identity_holds_for_a_very_long_survivor():
    model = bp.ABWaiting(x=[5000] + [1] * 3999, censored=[1] + [0] * 3999, arms=["A", "B"] * 2000)
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"
