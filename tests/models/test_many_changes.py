from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.models.change_point import recursion
from bayes_ppl.models.change_point.rivals.lines import Lines
from bayes_ppl.models.change_point.segments import Stats
from tests.oracles import change_scores
from tests.oracles.series import brute_force, errors, hard_case

SHORT = np.array([1, 2, np.nan, 7, 5, 8, 2, 3, 4])
KINDS = [
    (bp.ManyChanges, {"noise_sd": 1.3, "prior_mean": 3, "prior_sd": 3}),
    (bp.ManyChanges, {"prior_mean": 3, "prior_sd": 3, "prior_shape": 2, "prior_scale": 3}),
    (bp.PoissonManyChanges, {"prior_shape": 2, "prior_rate": 0.5}),
]


@pytest.fixture(params=KINDS, ids=["known", "unknown", "poisson"])
def build(request):
    kind, prior = request.param

    def build(x=None, hazard=0.2, **more):
        if x is None:
            return kind.online(hazard=hazard, **prior, **more)
        return kind(**{kind.outcome: x}, hazard=hazard, rivals=False, **prior, **more)

    return build


def steps(length, changes, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(np.repeat(np.resize([1, 7], changes + 1), length)).astype(float)


def test_everything_matches_brute_force_on_a_short_series(build):
    model = build(SHORT)
    posterior, (chances, _) = model.solve(), brute_force(model)
    assert max(errors(model)) < 1e-13
    counts = np.bincount([len(cuts) for cuts in chances], list(chances.values()))
    np.testing.assert_allclose(posterior.count.pmf(np.arange(9)), counts, atol=1e-13)
    assert chances[tuple(posterior.best)] == pytest.approx(max(chances.values()))
    patterns = np.array([np.isin(np.arange(1, 9), cuts) for cuts in chances], dtype=int)
    np.testing.assert_allclose(posterior["change"].pmf(patterns), list(chances.values()), rtol=1e-11)

    seen = Counter(map(tuple, posterior.segmentations(5000, seed=0)))
    common = [cuts for cuts, chance in chances.items() if chance > 0.002]
    observed, expected = [seen[cuts] for cuts in common], [5000 * chances[cuts] for cuts in common]
    assert stats.chisquare([*observed, 5000 - sum(observed)], [*expected, 5000 - sum(expected)]).pvalue > 1e-3


@pytest.mark.parametrize("name", ["many-changes", "poisson-many-changes"])
@given(seed=st.integers(0, 2**32))
def test_extreme_inputs_match_high_precision_or_are_refused_for_rounding(name, seed):
    model = hard_case(name, np.random.default_rng(seed))
    try:
        allowed = max(1e-8, model.solve().error)
    except bp.InputError as refusal:
        assert "rounding" in str(refusal)  # noqa: PT017
    else:
        assert max(errors(model)) < allowed


@pytest.mark.parametrize("counts", [[60_988_765_100, 148_546_297_000], [4e9, None, 4e9 + 9e4, 1.2e10]])
def test_the_evidence_keeps_its_digits_when_huge_counts_differ(counts):
    assert errors(bp.PoissonManyChanges(counts=counts))[1] < 1e-11


def test_rounding_between_tied_places_stays_within_the_reported_error():
    model = bp.PoissonManyChanges(counts=[4e9, 4e9 + 9e4, None, 1.2e10])
    assert abs(model.solve().log_evidence - brute_force(model)[1]) < model.solve().error


def test_the_probability_of_a_segmentation_is_the_product_of_its_steps(build):
    posterior = build(steps(20, 8), 0.05).solve()
    whole = posterior["change"].logpdf(posterior["change"].mode())
    assert posterior._recursion.log_probability(posterior.best) == pytest.approx(whole, abs=1e-9)


def test_a_probability_too_small_to_compute_is_not_called_zero():
    assert "none is below 1e-15" in bp.ManyChanges(x=[0] * 100 + [1] * 100).solve().findings()[0]


def test_a_series_of_several_blocks_matches_the_plain_recursion(build):
    x = steps(20, 6)
    x[[63, 64, 100]] = np.nan
    model = build(x, 0.05)
    family, size, odds = model.segments(), len(x), np.log(0.05 / 0.95)
    table = np.full((size + 1, size + 1), -np.inf)
    for low, high in zip(*np.triu_indices(size + 1, 1), strict=True):
        part = x[low:high][~np.isnan(x[low:high])]
        table[low, high] = family.score(Stats.of(part, family.origin)) + odds
    by_count, forward, backward, highest = (
        [table[0]],
        np.zeros(size + 1),
        np.zeros(size + 1),
        np.zeros(size + 1),
    )
    for _ in range(30):
        by_count.append(special.logsumexp(by_count[-1][:, None] + table, axis=0))
    for t in range(1, size + 1):
        forward[t], highest[t] = np.logaddexp.reduce(forward + table[:, t]), np.max(highest + table[:, t])
        backward[size - t] = np.logaddexp.reduce(backward + table[size - t])

    posterior = model.solve()
    chances = np.exp(forward + backward - forward[-1])[1:-1]
    np.testing.assert_allclose(posterior.change_probability, chances, atol=1e-11)
    counts = np.exp(np.array(by_count)[:, -1] - forward[-1])
    np.testing.assert_allclose(posterior.count.pmf(np.arange(31)), counts, atol=1e-11)
    assert table[np.append(0, posterior.best), np.append(posterior.best, size)].sum() == pytest.approx(
        highest[-1]
    )
    drawn = posterior.draw(2000, np.random.default_rng(0))["change"].sum(axis=0)
    tails = np.minimum(stats.binom.cdf(drawn, 2000, chances), stats.binom.sf(drawn - 1, 2000, chances))
    assert tails.min() > 1e-3 / size


def test_online_matches_brute_force_after_every_point(build):
    stream = build().update(SHORT[0])
    for size in range(2, 10):
        stream.update(SHORT[size - 1])
        chances, log_evidence = brute_force(build(SHORT[:size]))
        last = np.bincount([max(cuts, default=0) for cuts in chances], list(chances.values()))
        np.testing.assert_allclose(stream.probabilities, last, atol=1e-12)
        assert stream.log_evidence == pytest.approx(log_evidence)
        assert stream.prob_change(within=1) == pytest.approx(last[-1])


def test_online_carries_on_from_a_posterior_and_predicts_by_a_ratio_of_evidences(build):
    x = steps(30, 4)
    first, whole = build(x[:-1], 0.02).solve(), build(x, 0.02).solve()
    assert first.predictive().logpdf(x[-1]) == pytest.approx(whole.log_evidence - first.log_evidence)
    assert build(x[:70], 0.02).solve().online().update(x[70:]).log_evidence == pytest.approx(
        whole.log_evidence
    )


def test_online_memory_is_bounded_and_it_still_finds_a_late_change(build):
    stream = build(hazard=1e-3, keep=30).update(np.r_[np.tile([1, 2], 400), [9, 8] * 5])
    assert len(stream.starts) <= 94
    assert stream.last_change == 800
    assert 0 < stream.dropped < 1
    assert stream.level().interval(0.99)[0] > 4


def test_pruning_changes_little_and_says_what_it_dropped(build):
    x = steps(100, 9)
    exact, pruned, harsh = (build(x, 0.01, keep=keep).solve() for keep in (None, 300, 3))
    assert exact.dropped == 0 < pruned.dropped < 1e-6
    np.testing.assert_allclose(pruned.change_probability, exact.change_probability, atol=1e-6)
    assert f"add up to {pruned.dropped:.2g}" in repr(pruned)
    assert harsh.log_evidence < exact.log_evidence
    assert "raise keep" in harsh.findings()[0]


@pytest.mark.parametrize("prior", [{}, {"noise_sd": 1}, {"hazard": 0.3, "prior_sd": 0.5, "rivals": False}])
def test_passing_over_lost_starts_changes_no_answer(prior, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(np.repeat([0, 9, 0, 1, 0], [100, 70, 80, 60, 90]), np.repeat([1, 0.2, 1], [200, 100, 100]))
    x[rng.integers(x.size, size=20)], x[330] = np.nan, 25

    def answers():
        posterior = bp.ManyChanges(x=x, **prior).solve()
        rest = posterior.log_evidence, posterior.predictive().mean()
        return np.hstack([posterior.change_probability, posterior.count.pmf(range(20)), posterior.best, rest])

    quick = answers()
    monkeypatch.setattr(recursion, "_LOST", -np.inf)
    np.testing.assert_allclose(quick, answers(), rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("correlation", [None, 0, 0.9])
def test_no_segment_scores_above_its_ceiling(correlation):
    x = np.random.default_rng(0).normal(np.repeat([0, 4, 4], 64), np.repeat([1, 0.1, 1e-6], 64))
    x[[70, 150, 151]] = np.nan
    posterior = bp.ManyChanges(x=x).solve()
    account = posterior._account
    lines = Lines(account.reading, replace(account.noise, correlation=correlation or 0, share=1))
    scorer = posterior._cells if correlation is None else lines
    for block in recursion.Recursion(scorer, 0.01)._blocks[1:]:
        given = block.low, block.starts, block.open, scorer.within(block.low, block.high)[0]
        (first, last), along = scorer.ceiling(*given)
        assert (scorer.across(*given, slice(0, 64)) <= first + along[:, None] * (last - first) + 1e-9).all()


def test_the_identity_holds_with_missing_values_over_several_blocks(build):
    x = steps(25, 2)
    x[[0, 30, 64]] = np.nan
    assert bp.compare(build(x, 0.05), sample=False, seed=0).verdict == "agree"


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bp.ManyChanges(x=SHORT, hazard=1), "hazard must lie strictly"),
        (lambda: bp.ManyChanges(x=np.arange(100_000), keep=100_000), "keep must be at most 40,000"),
        (lambda: bp.ManyChanges(x=np.arange(100)).counterpart(), "to be sampled"),
        (lambda: bp.ManyChanges.online(hazard=0.1, noise_sd=1, prior_mean=0), "prior_sd must be given"),
        (lambda: bp.PoissonManyChanges.online(hazard=0.1, prior_rate=1).update(2.7), "whole numbers"),
    ],
)
def test_bad_input_is_refused_with_its_reason(attempt, message):
    with pytest.raises(bp.InputError, match=message):
        attempt()


@pytest.mark.parametrize(("levels", "length", "changes"), [([0, 3] * 50, 16, 99), ([0], 1600, 0)])
def test_the_default_hazard_suits_frequent_changes_and_none(levels, length, changes):
    x = np.random.default_rng(0).normal(np.repeat(levels, length))
    found = bp.ManyChanges(x=x).solve().best
    assert len(found) == pytest.approx(changes, rel=0.1)
    assert all(np.abs(found - true).min() < length / 2 for true in range(length, x.size, length))


def test_f1_counts_each_found_change_once():
    assert change_scores.f1([10, 50], [[10, 50], [12]]) == 1
    assert change_scores.f1([11], [[10, 12, 90]]) == pytest.approx(2 / 3)


def test_cover_weighs_each_marked_segment_by_its_length():
    assert change_scores.cover([28], [[28], [28]], 100) == 1
    assert change_scores.cover([], [[20]], 100) == pytest.approx(0.2 * 0.2 + 0.8 * 0.8)


def test_one_default_finds_the_changes_that_people_marked(outside):
    scores = {}
    for name, (x, marks) in change_scores.read(outside / "turing_change_points.json").items():
        best = bp.ManyChanges(x=x).solve().best.tolist()
        scores[name] = change_scores.f1(best, marks), change_scores.cover(best, marks, x.size)
    assert np.all(np.mean(list(scores.values()), axis=0) >= [0.75, 0.70])
    assert scores["well_log"][0] > 0.75
    assert scores["nile"] == pytest.approx((1, 0.888), abs=1e-3)


def test_a_stream_needs_its_hazard_and_is_unharmed_by_a_refused_column():
    prior = {"noise_sd": 1, "prior_mean": 0, "prior_sd": 5}
    with pytest.raises(bp.InputError, match="hazard"):
        bp.ManyChanges.online(hazard=None, **prior)
    stream = bp.ManyChanges.online(hazard=0.01, **prior).update([0.3, 0.1])
    before = stream.points, stream.log_evidence, stream.probabilities.tolist()
    with pytest.raises(bp.InputError, match="rounding"):
        stream.update([1, 1e12, 2])
    assert (stream.points, stream.log_evidence, stream.probabilities.tolist()) == before
