import itertools

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.sbc import ranks as sbc_ranks


def test_p_values_match_a_sum_over_every_outcome():
    n, cells = 9, 4
    counts = np.array([c for c in itertools.product(range(n + 1), repeat=cells) if sum(c) == n])
    chance = stats.multinomial.pmf(counts, n, [1 / cells] * cells)
    at_most, binomial = np.cumsum(counts, axis=1)[:, :-1], stats.binom(n, np.arange(1, cells) / cells)
    statistic = np.minimum(binomial.cdf(at_most), binomial.sf(at_most - 1)).min(axis=1)
    expected = [chance[statistic <= value * (1 + 1e-9)].sum() for value in statistic]
    np.testing.assert_allclose(sbc_ranks.p_values(counts, len(counts)), expected, rtol=1e-8)


@pytest.mark.parametrize(("n", "cells"), [(60, 100), (1000, 100), (50_000, 20)])
def test_uniform_ranks_leave_the_band_at_its_stated_rate(n, cells):
    runs = 20_000
    at_most = np.random.default_rng(0).multinomial(n, [1 / cells] * cells, runs).cumsum(axis=1)
    low, high = sbc_ranks.band(n, cells, 0.05)
    left = ((at_most < low) | (at_most > high)).any(axis=1).mean()
    assert left == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / runs))


def test_ranks_leave_the_band_exactly_when_the_test_rejects():
    counts = np.random.default_rng(0).multinomial(200, [1 / 20] * 20, 300)
    low, high = sbc_ranks.band(200, 20, 0.3)
    outside = ((counts.cumsum(axis=1) < low) | (counts.cumsum(axis=1) > high)).any(axis=1)
    np.testing.assert_array_equal(outside, sbc_ranks.p_values(counts, 300) <= 0.3)


def test_the_bound_covers_the_true_error():
    edges = np.linspace(0, 1, 21)
    counts = np.random.default_rng(0).multinomial(300, np.diff(edges**1.5), 2000)
    assert np.mean(sbc_ranks.error_bound(counts) >= np.max(edges - edges**1.5)) >= 0.95


@pytest.mark.parametrize("cells", [10, 37, 100])
def test_uniform_ranks_give_the_stated_coverage(cells):
    assert sbc_ranks.coverage(np.ones((1, cells)), 0.95)[0] == pytest.approx(0.95)


def test_the_default_level_leaves_room_under_one_percent_of_false_alarms():
    result = bp.sbc(bp.GaussianMean.example(), "exact", simulations=200, seed=0, workers=1)
    at_most = np.random.default_rng(0).multinomial(200, [0.01] * 100, 20_000).cumsum(axis=1)
    left = ((at_most < result.band[0]) | (at_most > result.band[1])).any(axis=1).mean()
    assert len(result.table) * left < 0.0075
