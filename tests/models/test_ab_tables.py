"""A/B tests from summaries, with a value for each success, and with an intended split."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main
from bayes_ppl.models.ab import answers, bootstrap, split

PRICES = {"successes": [40, 33], "trials": [150, 140], "arms": ["old", "new"]}
DAYS = {"arms": ["old", "new"] * 2, "strata": ["May", "May", "June", "June"], "comparison_draws": 20_000}


def verdict(model):
    return bp.compare(model, sample=False, seed=0).verdict


def summary(frame, by):
    table = frame.groupby(by).x.agg(["mean", "std", "count"])
    return {"mean": table["mean"], "sd": table["std"], "n": table["count"]}


@pytest.mark.parametrize("prior", [{}, {"prior_mean": 0, "prior_count": 2}, {"prior_scale": 9}])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_summaries_give_the_answer_of_their_rows(prior, offset):
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b", "c"], 90)
    frame = pd.DataFrame({"x": offset + rng.normal(arm == "b", 1 + (arm == "c")), "arm": arm})
    frame["day"] = np.arange(90) % 2
    rows = bp.ABNormal(x=frame.x, arms=frame.arm, trust_model=True, **prior).solve()
    whole = bp.ABNormal(**summary(frame, "arm"), **prior)
    first, second = (summary(part, "arm") for _, part in frame.groupby("day"))
    updated = whole.replace(**first, trust_model=True).solve().update(**second)
    for posterior in whole.solve(), updated:
        assert posterior.arms == rows.arms
        np.testing.assert_allclose(posterior.prob_best, rows.prob_best, rtol=1e-6)
        np.testing.assert_allclose(posterior["variance"].mean(), rows["variance"].mean(), rtol=1e-6)


def test_summaries_of_batches_are_compared_within_them():
    table = {"mean": [5, 4.5, 10, 9.5], "sd": [2, 2, 3, 3], "n": [1900, 100, 1000, 1000]}
    for model in bp.ABNormal(**table, **DAYS), bp.ABNormal(**table, **DAYS | {"strata": None}):
        assert model.solve().conclusion() == "choose old"
    assert verdict(model) == "agree"
    assert model.replace(strata=None, trust_model=True).solve().conclusion() == "choose new"


def test_simulated_summaries_follow_the_variance_that_was_drawn():
    model, rng = bp.ABSummary.example(), np.random.default_rng(0)
    ratios = [
        new.sd[0] ** 2 / truth["variance"][0] for truth, new in (model.simulate(rng) for _ in range(200))
    ]
    assert stats.kstest(23 * np.array(ratios), stats.chi2(23).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mean": [1, 2], "sd": [1, 1]}, "either x, or mean, sd and n; got mean, sd"),
        ({"mean": [1, 2], "sd": [1, 0], "n": 5}, r"sd\[1\]=0"),
        ({"mean": [1, 2], "sd": [1, 1], "n": [5, 1]}, r"n\[1\]=1"),
        ({"x": [1, 2, 3]}, "arms must give"),
    ],
)
def test_a_summary_that_lacks_something_is_refused(given, message):
    with pytest.raises(bp.InputError, match=message):
        bp.ABNormal(**given)


def test_the_dearer_arm_earns_more_with_the_known_probability():
    raw = {
        "successes": np.repeat([1, 0, 1, 0], [40, 110, 33, 107]),
        "arms": np.repeat(["old", "new"], [150, 140]),
    }
    table = pd.DataFrame(PRICES | {"value": [9, 12]}).sort_values("arms")
    for model in (
        bp.ABTest(**dict(table.items())),
        bp.ABTest(**PRICES, value=[9, 12]),
        bp.ABTest(**PRICES, value={"new": 12, "old": 9}),
        bp.ABTest(**raw, value=np.repeat([9, 12], [150, 140])),
    ):
        posterior = model.solve()
        assert posterior.prob_best[posterior.arms.index("new")] == pytest.approx(0.7961, abs=5e-5)
    with pytest.raises(bp.InputError, match="same in all rows of an arm"):
        bp.ABTest(**raw, value=np.arange(1, 291))


@pytest.mark.parametrize("seed", range(6))
def test_valued_rates_match_direct_integration(seed):
    rng, lower = np.random.default_rng(seed), bool(seed % 2)
    n = rng.integers(1, 10 ** (1 + seed // 2), 3)
    k, value = rng.integers(0, n + 1), rng.uniform(1, 2, 3)
    posterior = bp.ABTest(successes=k, trials=n, value=value, lower_is_better=lower).solve()
    arms = stats.beta(k + 1, n - k + 1, scale=value)
    x = np.unique(np.append(np.linspace(0, 2, 40_001), np.outer(value, [1 - 1e-12, 1 + 1e-12])))[:, None]
    worse = arms.sf(x) if lower else arms.cdf(x)
    best = [arms.pdf(x)[:, i] * np.delete(worse, i, axis=1).prod(axis=1) for i in range(3)]
    np.testing.assert_allclose(posterior.prob_best, integrate.trapezoid(best, x[:, 0]), atol=1e-5)
    extreme = integrate.trapezoid(worse.prod(axis=1) if lower else 1 - worse.prod(axis=1), x[:, 0])
    np.testing.assert_allclose(posterior.expected_loss, np.abs(extreme - arms.mean()), atol=1e-6)
    lift = posterior.lift("B")
    below = integrate.trapezoid(arms.pdf(x)[:, 0] * arms.cdf(x + lift.ppf(0.3))[:, 1], x[:, 0])
    assert below == pytest.approx(0.3, abs=1e-5)
    assert lift.ppf([0, 1]).tolist() == [-value[0], value[1]]


@pytest.mark.parametrize("prior", [1e-3, 0.5, 1])
@pytest.mark.parametrize("counts", [([0, 0], [0, 9]), ([9, 20], [9, 20]), ([3e11, 2e11], [1e12, 1e12])])
def test_extreme_valued_rates_keep_their_accuracy(counts, prior):
    rates = bp.ABTest(successes=counts[0], trials=counts[1], alpha=prior, beta=prior)
    same = rates.replace(value=7).solve()
    np.testing.assert_allclose(same.prob_best, rates.solve().prob_best, atol=1e-9)
    np.testing.assert_allclose(same.expected_loss, 7 * rates.solve().expected_loss, atol=1e-9)
    posterior = rates.replace(value=[2, 3]).solve()
    assert posterior.prob_best.sum() == pytest.approx(1, abs=1e-8)
    assert posterior.prob_best[1] == pytest.approx(posterior.prob_better("B"), abs=1e-8)
    assert posterior.findings()


def test_the_referee_checks_values_and_splits(monkeypatch):
    plain = bp.ABTest(**PRICES, value=[9, 12], rope=1.5, split=[1, 1])
    within = bp.ABTest(successes=[9, 7, 30, 22], trials=[90, 110, 100, 100], value=[9, 12], split=0.5, **DAYS)
    assert verdict(plain) == verdict(within) == "agree"
    monkeypatch.setattr(split, "_p_values", lambda traffic, _: traffic * 0 + 0.1)
    assert verdict(plain.replace()) == "disagree"


@pytest.mark.slow
def test_derive_confirms_summaries_values_and_the_bootstraps_weights():
    table = {"mean": [5, 4.5, 10, 9.5], "sd": [2, 2, 3, 3], "n": [19, 12, 10, 14]}
    for model in bp.ABSummary.example(), bp.ABNormal(**table, **DAYS):
        ours, derived = model.solve(), bp.derive(model.to_pymc(), seed=0)
        assert derived.log_evidence == pytest.approx(ours.log_evidence, abs=1e-6)
        for name in ours:
            np.testing.assert_allclose(derived[name].cdf(ours[name].ppf(0.3)), 0.3, atol=1e-6)
    theta = bp.derive(bp.ABTest(**PRICES, value=[9, 12], split=[1, 1]).to_pymc(), seed=0)["theta"]
    rates = theta.ppf((np.arange(4000)[:, None] + 0.5) / 4000)
    assert theta.sf(rates[:, ::-1] * 9 / 12)[:, 1].mean() == pytest.approx(0.7961, abs=5e-5)
    values, points = np.repeat([5.0, 20, 100], [30, 9, 1]), np.array([20.0, 100])
    weights, log_evidence = bootstrap.weights_of(values, points)
    derived = bp.derive(answers.bootstrap_model(values, points), seed=0)
    np.testing.assert_allclose(derived["weights"].mean(), weights.mean(), rtol=1e-6)
    assert derived.log_normaliser == pytest.approx(log_evidence, abs=1e-6)


def with_traffic(sizes, **settings):
    """Yield each model, with a plain winner, on arms of these sizes."""
    arms = np.repeat(["a", "b"], sizes)
    x = np.random.default_rng(0).gamma(4, 1 + (arms == "b"))
    yield bp.ABTest(successes=x > 6, arms=arms, **settings)
    yield bp.ABRatings(x=1 + (x > 6), arms=arms, **settings)
    yield bp.ABCounts(counts=x // 1, arms=arms, **settings)
    yield bp.ABCounts(counts=[100, 900], exposure=sizes, arms=["a", "b"], **settings)
    days = {"counts": [10, 90] * 10, "exposure": np.tile(sizes, 10) // 10, "arms": ["a", "b"] * 10}
    yield bp.ABCounts(**days, **settings)
    yield bp.ABNormal(mean=[4, 8], sd=[2, 4], n=sizes, arms=["a", "b"], **settings)
    for kind in bp.ABNormal, bp.ABLogNormal, bp.ABRevenue, bp.ABWaiting:
        yield kind(x=x, arms=arms, **settings)


@pytest.mark.parametrize(
    ("intended", "conclusion"),
    [([50, 50], "undecided"), ({"b": 0.4, "a": 0.6}, "choose b"), ([3, 2], "choose b"), (None, "choose b")],
)
def test_no_model_names_a_winner_against_the_split(intended, conclusion):
    for model in with_traffic([610, 390], split=intended, comparison_draws=1000):
        assert model.solve().conclusion() == conclusion
        assert ("sample ratio mismatch" in model.solve().recommendation.reason) == (conclusion == "undecided")


def test_the_p_value_of_a_split_is_the_binomial_tests():
    model = bp.ABTest(**PRICES, split=[1, 1])
    assert model.split_test.p_value == pytest.approx(stats.binomtest(150, 290).pvalue)
    assert model.solve().update(successes=[0, 90], trials=[10, 200]).model.split_test.contradicted


def test_mismatches_that_cancel_over_strata_or_batches_are_found():
    table = {"successes": [60, 120, 40, 180], "trials": [600, 400, 400, 600], "arms": DAYS["arms"]}
    assert bp.ABTest(**table, strata=DAYS["strata"], split=[1, 1]).solve().conclusion() == "undecided"
    for parts in {"batches": DAYS["strata"]}, {"batches": [1] * 4, "strata": DAYS["strata"]}:
        assert bp.sequential(**table, **parts).winner == "new"
        test = bp.sequential(**table, **parts, split=[1, 1])
        assert (test.winner, test.stopped, test.stopped_at) == (None, False, None)
        assert "May" in test.findings()[0]


def test_a_winner_is_withdrawn_when_later_traffic_contradicts_the_split():
    test = bp.SequentialTest(["old", "new"], split={"new": 1, "old": 3})
    assert test.update([30, 90], [750, 250]).winner == "new"
    assert test.update([30, 90], [750, 450]).winner is None
    assert test.posterior.conclusion() == "undecided"


@pytest.mark.parametrize("shape", [(1, 2, 1000), (1, 5, 8), (30, 3, 200)])
def test_sound_traffic_has_a_valid_p_value(shape):
    rng, (strata, arms, size) = np.random.default_rng(0), shape
    shares = rng.dirichlet(np.ones(arms))
    tables = rng.multinomial(size, shares, (600, strata))
    p = [
        split.check_split(shares, "abcde", t.sum(axis=0), "users", dict(enumerate(t))).p_value for t in tables
    ]
    assert stats.binomtest(int(np.sum(np.less(p, 0.05))), 600, 0.05, "greater").pvalue > 1e-3


def test_choose_above_an_interval_that_spans_zero_is_explained():
    posterior = bp.ABTest(successes=[45, 65], trials=[400, 420]).solve()
    low, high = posterior.lift().interval(0.9)
    assert posterior.conclusion() == "choose B"
    assert posterior.lift().interval()[0] < 0 < low
    assert f"the 90% interval is {low:.4g} to {high:.4g}" in posterior.findings()[1]
    assert "includes 0" not in posterior.update(successes=[45, 65], trials=[400, 420]).findings()[1]


def test_the_commands_take_summaries_values_and_splits(tmp_path, capsys):
    def run(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr().out

    file = tmp_path / "arms.csv"
    file.write_text(
        "arm,day,k,n,price,m,s\nold,1,20,75,9,5,2\nnew,1,16,70,12,6,2\nold,2,20,75,9,5,2\nnew,2,17,70,12,6,2\n"
    )
    counts = [file, "--successes", "k", "--trials", "n", "--arms", "arm"]
    assert "0.7961" in run("solve", "ab-test", *counts, "--value", "price")
    assert "0.7961" in run("solve", "ab-test", *counts, "--value", "new=12", "old=9")
    assert "mismatch" in run("solve", "ab-test", *counts, "--value", 9, 12, "--split", 90, 10)
    assert "Choose new" in run(
        "solve", "ab-normal", file, "--mean", "m", "--sd", "s", "--n", "n", "--arms", "arm"
    )
    answer = run("sequential", *counts, "--batches", "day", "--no-running-totals", "--split", 9, 1, "--json")
    assert json.loads(answer)["split_p_value"] < 1e-3
    named = ["--batches", "day", "--no-running-totals", "--split", "new=14", "old=15", "--json"]
    assert json.loads(run("sequential", *counts, *named))["split_p_value"] > 0.9


@pytest.mark.slow
def test_saved_results_keep_their_summaries_values_and_splits(tmp_path):
    models = bp.ABTest(**PRICES, value=[9, 12], split=[2, 1]), bp.ABNormal(mean=[1, 2], sd=[3, 4], n=50)
    for i, model in enumerate(models):
        bp.save(bp.compare(model, sample=False, seed=0), tmp_path / str(i), checks=())
        assert bp.load(tmp_path / str(i)).exact.findings() == model.solve().findings()
