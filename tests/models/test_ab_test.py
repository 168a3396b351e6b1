import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_ppl as bp
from tests.oracles import ab, ab_errors


def solve(successes, trials, **fields):
    return bp.ABTest(successes=successes, trials=trials, **fields).solve()


def test_the_worked_example():
    posterior = solve([45, 62], [400, 420])
    assert posterior.prob_best[1] == pytest.approx(0.93137552649326, abs=1e-13)
    assert posterior.expected_loss == pytest.approx([0.03557697817, 0.0007157393409], rel=1e-9)
    assert posterior.log_evidence == pytest.approx(-np.log(401 * 421), abs=1e-12)
    assert not posterior.prior_matters


@pytest.mark.parametrize(
    ("successes", "trials", "expected"),
    [([189, 104], [11034, 11037], 2.49180279094e-7), ([300, 100], [1000, 1000], 2.8064250359e-30)],
)
def test_far_tails_keep_their_digits(successes, trials, expected):
    assert solve(successes, trials).prob_best[1] == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("prior", [1e-3, 0.5, 1, 1e9])
@pytest.mark.parametrize("trials", [0, 1, 1000, 10**9])
def test_identical_arms_are_equally_likely_to_be_best(prior, trials):
    for successes in (0, trials // 3, trials):
        for arms in (2, 5):
            posterior = solve([successes] * arms, [trials] * arms, alpha=prior, beta=prior)
            assert posterior.prob_best == pytest.approx(1 / arms, abs=1e-11)


def test_the_output_says_when_the_prior_matters():
    flat, jeffreys = (solve([461, 0], [1172, 1], alpha=shape, beta=shape) for shape in (1, 0.5))
    assert flat.prob_best[0] == pytest.approx(0.631987, abs=5e-7)
    assert jeffreys.prob_best[0] == pytest.approx(0.742463, abs=5e-7)
    for posterior in (flat, jeffreys):
        (sentence,) = [line for line in repr(posterior).splitlines() if "prior matters" in line]
        assert "0.7425" in sentence
        assert "0.632" in sentence


@pytest.mark.parametrize("make", ab_errors.FAMILIES["ab-test"])
def test_probabilities_and_losses_match_high_precision(make):
    rng = np.random.default_rng(1)
    worst = np.max([ab_errors.errors(make(rng)) for _ in range(25)], axis=0)
    assert (worst < [1e-9, 1e-6, 1e-6]).all()


def test_the_three_oracles_for_two_rates_agree_with_each_other():
    shapes = (46, 356, 63, 359)
    by_sum = ab.two_rates(ab.by_sum, shapes)
    np.testing.assert_allclose(ab.two_rates(ab.by_steps, shapes), by_sum, rtol=1e-14)
    np.testing.assert_allclose(ab.two_rates(ab.by_cumulants, shapes), by_sum, atol=1e-4)


sizes = st.integers(0, 30) | st.integers(0, 10**12)


@given(st.lists(st.tuples(sizes, sizes), min_size=2, max_size=6), st.sampled_from([1e-3, 0.5, 1, 40]))
def test_lower_is_better_mirrors_counting_failures(arms, prior):
    successes, failures = np.transpose(arms)
    common = {"trials": successes + failures, "alpha": prior, "beta": prior}
    lower, mirrored = solve(successes, **common, lower_is_better=True), solve(failures, **common)
    assert lower.prob_best.sum() == pytest.approx(1, abs=1e-10)
    np.testing.assert_allclose(lower.prob_best, mirrored.prob_best, rtol=1e-6, atol=1e-250)
    np.testing.assert_allclose(lower.expected_loss, mirrored.expected_loss, rtol=1e-6, atol=1e-250)


def test_hopeless_arms_change_nothing_for_the_rest():
    crowd = solve([10**5, 5 * 10**5, 0, 500_900], [10**6] * 4)
    pair = solve([5 * 10**5, 500_900], [10**6] * 2)
    assert crowd.prob_best == pytest.approx([0, pair.prob_best[0], 0, pair.prob_best[1]], abs=1e-12)
    assert crowd.expected_loss[2] == pytest.approx(500_900 / 1_000_002 + pair.expected_loss[1], abs=1e-12)


@pytest.mark.parametrize(
    ("successes", "trials", "prior"),
    [([45, 62], [400, 420], 1), ([461, 0], [1172, 1], 0.5), ([3, 4 * 10**6], [7, 10**7], 2)],
)
@pytest.mark.parametrize("relative", [False, True])
def test_lift_intervals_hold_their_stated_probability(successes, trials, prior, relative):
    posterior = solve(successes, trials, alpha=prior, beta=prior)
    a, b = (stats.beta(k + prior, n - k + prior) for k, n in zip(successes, trials, strict=True))

    def below(lift):
        if a.std() < b.std():
            narrow, chance = a, lambda x: b.cdf(x * (1 + lift) if relative else x + lift)
        else:
            narrow, chance = b, lambda y: a.sf(y / (1 + lift) if relative else y - lift)
        x = np.linspace(*np.clip(narrow.mean() + narrow.std() * np.array([-9, 9]), 0, 1), 20_001)
        return integrate.simpson(narrow.pdf(x) * chance(x), x=x)

    ends = posterior.lift(relative=relative).interval(0.9)
    assert [below(end) for end in ends] == pytest.approx([0.05, 0.95], abs=1e-8)


def test_the_lift_of_two_flat_rates_is_triangular():
    posterior = solve([0, 0], [0, 0], rope=0.1)
    assert posterior.lift().cdf([-2, -0.5, 0, 0.25, 2]) == pytest.approx(
        [0, 0.125, 0.5, 0.71875, 1], abs=1e-10
    )
    assert posterior.lift(relative=True).ppf([0, 0.1, 0.9, 1]) == pytest.approx([-1, -0.8, 4, np.inf])
    assert posterior.lift(relative=True).mean() == np.inf
    assert posterior.prob_equivalent() == pytest.approx(0.19, abs=1e-10)
    assert posterior.prob_better(by=0.5) == pytest.approx(0.125, abs=1e-10)


def test_mean_lifts_have_closed_forms():
    posterior = solve([45, 62], [400, 420])
    assert posterior.lift().mean() == pytest.approx(63 / 422 - 46 / 402)
    assert posterior.lift(relative=True).mean() == pytest.approx(63 / 422 * 401 / 45 - 1)
    assert posterior.lift("A", over="B").median() == pytest.approx(-posterior.lift().median())


@pytest.mark.parametrize("successes", [[0, 0], [4, 0], [4, 4]])
def test_a_tiny_prior_still_prints_and_its_lift_agrees_with_prob_best(successes):
    posterior = solve(successes, [4, 4], alpha=1e-3, beta=1e-3)
    assert posterior.prob_better() == pytest.approx(posterior.prob_best[1], abs=1e-9)
    assert "nan" not in repr(posterior)


@pytest.mark.parametrize(
    ("successes", "trials", "fields", "action", "arm"),
    [
        ([45, 62], [400, 420], {}, "undecided", "B"),
        ([45, 62], [400, 420], {"threshold": 0.9}, "choose", "B"),
        ([189, 104], [11034, 11037], {}, "choose", "A"),
        ([189, 104], [11034, 11037], {"lower_is_better": True}, "choose", "B"),
        ([100_000, 101_000], [10**6] * 2, {}, "choose", "B"),
        ([100_000, 101_000], [10**6] * 2, {"rope": 0.005}, "equivalent", "A"),
        ([100_000, 101_000, 110_000], [10**6] * 3, {"rope": 0.005}, "choose", "C"),
    ],
)
def test_the_recommendation_follows_threshold_direction_and_rope(successes, trials, fields, action, arm):
    posterior = solve(successes, trials, **fields)
    assert (posterior.recommendation.action, posterior.recommendation.arm) == (action, arm)
    assert repr(posterior).startswith(posterior.recommendation.reason)


def test_batches_are_summed_by_label_in_order_of_appearance():
    model = bp.ABTest(successes=[1, 2, 3, 4], trials=[5, 6, 7, 8], arms=["old", "new", "new", "old"])
    assert (model.solve().arms, model.control) == (("old", "new"), "old")
    assert (model.tally()["successes"].tolist(), model.tally()["trials"].tolist()) == ([5, 5], [13, 13])
    assert model.replace(trust_model=True).successes.tolist() == [5, 5]


def test_an_arm_named_control_is_the_default_control():
    assert bp.ABTest(successes=[1, 2], trials=[5, 6], arms=["blue", "Control"]).control == "Control"


def test_updating_matches_solving_once_whatever_the_order_of_labels():
    first = solve([4, 6, 1], [10, 12, 9])
    later = first.update(successes=[2, 3], trials=[5, 8], arms=["C", "A"]).update(successes=[1], arms=["B"])
    assert repr(later.tables()) == repr(solve([7, 7, 3], [18, 13, 14]).tables())
    with pytest.raises(bp.InputError, match="'D'"):
        first.update(successes=[1], trials=[1], arms=["D"])


FORMS = [
    list,
    np.array,
    lambda x: np.array(x, dtype=object),
    lambda x: np.reshape(x, (-1, 1)),
    lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    lambda x: pd.Series(x, dtype="category"),
    lambda x: pd.Series(x).convert_dtypes(),
    pl.Series,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("names", [["a", "b"], [f"arm{i}" for i in range(1, 13)], [2, 10, 300]])
def test_raw_rows_in_any_form_are_counted_under_sorted_labels(form, names):
    rng = np.random.default_rng(0)
    codes, outcomes = rng.integers(len(names), size=500), rng.random(500) < 0.3
    model = bp.ABTest(successes=form(outcomes.tolist()), arms=form([names[code] for code in codes]))
    assert model.arms == tuple(map(str, names))
    np.testing.assert_array_equal(model.successes, np.bincount(codes, outcomes))
    np.testing.assert_array_equal(model.trials, np.bincount(codes))


@pytest.mark.parametrize("form", [np.asarray, pd.Series, lambda x: pl.Series(x).cast(pl.Categorical)])
def test_many_rows_take_a_few_bytes_each_and_a_late_arm_is_found(form):
    arms = np.tile(["b", "c"], 500_000)
    arms[-1] = "a"
    outcomes, arms = np.tile([1.0, 0.0], 500_000), form(arms)
    tracemalloc.start()
    model = bp.ABTest(successes=outcomes, arms=arms)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (model.trials.tolist(), model.successes.tolist()) == ([1, 500_000, 499_999], [0, 500_000, 0])
    assert peak < 8e6


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"successes": [2.7, 1]}, r"successes\[0\]=2.7"),
        ({"successes": [1, 12]}, "must not exceed trials"),
        ({"successes": [1, np.nan]}, r"successes\[1\]=nan"),
        ({"trials": [-1, 5]}, r"trials\[0\]=-1"),
        ({"trials": [5, 5, 5]}, "same length"),
        ({"trials": [5, 1e15]}, "at most 1e"),
        ({"successes": [1], "trials": [2]}, "from 2 to"),
        ({"arms": ["A", "A"]}, "from 2 to"),
        ({"arms": "AB"}, "list or column"),
        ({"arms": ["A", "B", "C"]}, "same length"),
        ({"alpha": 0}, "alpha=0"),
        ({"beta": 1e-9}, "beta=1e-09"),
        ({"alpha": [1, 2, 3]}, "one an arm"),
        ({"control": "Z"}, "control='Z'"),
        ({"rope": 5}, "rope=5"),
        ({"threshold": 0.5}, "threshold=0.5"),
        ({"lower_is_better": "no"}, "lower_is_better='no'"),
        ({"trials": None}, "give trials"),
        ({"trials": None, "arms": ["A", "B"]}, r"successes\[1\]=2"),
        ({"trials": None, "arms": ["A", "B"], "successes": pl.Series([True, None])}, r"successes\[1\]=nan"),
        ({"trials": None, "arms": ["A", "B"], "successes": np.ma.masked_equal([0, 1], 1)}, r"\[1\]=nan"),
        ({"trials": None, "arms": ["A", "B"], "successes": ["1", "0"]}, "must hold numbers"),
        ({"trials": None, "arms": np.arange(5000), "successes": np.zeros(5000)}, "at most 1,000"),
        *[
            ({"arms": labels}, r"missing label; got arms\[1\]")
            for labels in (
                ["A", None],
                np.array([1, np.nan]),
                pd.Series(["A", None]),
                pd.Series(["A", None], dtype="category"),
                pl.Series(["A", None]),
                np.ma.masked_equal([1, 2], 2),
            )
        ],
    ],
)
def test_bad_input_is_refused_by_name(fields, message):
    with pytest.raises(bp.InputError, match=message):
        bp.ABTest(**{"successes": [1, 2], "trials": [5, 5], **fields})


@pytest.mark.parametrize("arms", [2, 4, 40])
def test_the_pictures_carry_the_labels_as_text(arms):
    from bayes_ppl.plots.arms import figures

    names = [f"${i}^{{" for i in range(arms)]
    drawn = list(figures(solve(np.arange(arms) + 20, [200] * arms, arms=names, rope=0.01)))
    assert [plate.name for plate in drawn] == ["arms", "lift"]
    assert all(plate.png.startswith(b"\x89PNG") for plate in drawn)
    assert r"\$0^{" in [text.get_text() for axes in drawn[0].figure.axes for text in axes.get_yticklabels()]


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(10))
def test_the_engines_agree_on_aspirin(seed):
    assert bp.compare(bp.ABTest(successes=[189, 104], trials=[11034, 11037]), seed=seed).verdict == "agree"


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("alpha", [1, 0.5])
def test_the_series_for_two_rates_agrees_with_quadrature(lower, alpha, monkeypatch):
    rng = np.random.default_rng(0)
    trials = (10 ** rng.uniform(0.5, 5, (30, 1)) * rng.uniform(0.5, 2, (30, 2))).astype(int)
    successes = rng.binomial(trials, rng.uniform(0.01, 0.8, (30, 1)) * rng.uniform(0.9, 1.2, (30, 2)))

    def standings():
        models = (
            bp.ABTest(successes=k, trials=n, alpha=alpha, lower_is_better=lower)
            for k, n in zip(successes, trials, strict=True)
        )
        return np.array([model.solve().standing[:2] for model in models])

    summed = standings()
    monkeypatch.setattr("bayes_ppl.models.ab.ranking.prob_best._MOST_TERMS", 0)
    assert (summed != standings()).any()
    np.testing.assert_allclose(summed, standings(), rtol=1e-8)
