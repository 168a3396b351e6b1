import numpy as np
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.plots.draws import ecdf
from bayes_ppl.plots.draws.chains import rank_band

RUNS = 400


def leaves(curve, limits):
    return bool(((curve < limits[0]) | (curve > limits[1])).any())


def leaves_own_band(uniforms):
    return leaves(ecdf.difference(uniforms), ecdf.band(ecdf.effective_sizes(uniforms), 1))


def most_alarms(runs):
    return stats.binom.ppf(0.999, runs, 1 - ecdf.LEVEL)


@pytest.mark.parametrize("correlation", [-0.4, 0, 0.9])
def test_correct_chains_stay_in_the_band_whatever_their_autocorrelation(chains, correlation):
    runs = (special.ndtr(chains(4, 1000, correlation=correlation)) for _ in range(RUNS))
    assert sum(map(leaves_own_band, runs)) <= most_alarms(RUNS)


def test_a_band_that_ignored_autocorrelation_would_raise_false_alarms(chains):
    naive = ecdf.band(np.full(len(ecdf.GRID), 4000), 1)
    runs = (special.ndtr(chains(4, 1000, correlation=0.9)) for _ in range(50))
    assert sum(leaves(ecdf.difference(run), naive) for run in runs) > 25


@pytest.mark.parametrize(("shift", "stretch"), [(0.2, 1), (0, 1.15)])
def test_wrong_chains_leave_the_band(chains, shift, stretch):
    runs = (special.ndtr(shift + stretch * chains(4, 1000, correlation=0.4)) for _ in range(50))
    assert sum(map(leaves_own_band, runs)) >= 48


def test_the_band_holds_many_curves_at_once(chains):
    limits = ecdf.band(np.full(len(ecdf.GRID), 500), 20)
    runs = (special.ndtr(chains(20, 500)) for _ in range(RUNS))
    assert sum(any(leaves(ecdf.difference(u), limits) for u in run) for run in runs) <= most_alarms(RUNS)


@pytest.mark.parametrize("count", [2, 4])
def test_mixed_chains_stay_in_the_rank_band(chains, count):
    alarms = 0
    for _ in range(RUNS):
        ranks = stats.rankdata(chains(count, 400, correlation=0.5)).reshape(count, -1)
        limits = rank_band(ranks, count)
        alarms += any(leaves(ecdf.difference(own / ranks.size), limits) for own in ranks)
    assert alarms <= most_alarms(RUNS)


@pytest.mark.parametrize(("apart", "outside"), [(0, False), (1, True)])
def test_the_rank_plot_shows_a_chain_that_sits_apart(chains, apart, outside):
    draws = chains(4, 1000, correlation=0.5)
    draws[0] += apart
    gallery = bp.figures(bp.check_draws({"x": draws}, {"x": stats.norm()}))
    assert ("too wide to show" in gallery["ecdf"].caption) == outside
    axes = gallery["trace-rank"].figure.axes[1]
    reach = max(np.abs(line.get_ydata()).max() for line in axes.lines)
    (band,) = axes.collections
    assert len(axes.lines) == 4
    assert (reach > band.get_paths()[0].vertices[:, 1].max()) == outside
