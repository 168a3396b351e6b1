import numpy as np
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.numerics.chebyshev import Panels, ladder
from bayes_ppl.numerics.trapezoid import QuadratureError, climb, find_lattice, interpolate


@pytest.mark.parametrize(("place", "width"), [(0.3, 1e-5), (5, 4)])
def test_the_lattice_finds_and_resolves_a_mode_of_any_width(place, width):
    v = find_lattice("x", stats.norm(place, width).logpdf, -70, 70)
    assert np.trapezoid(stats.norm.pdf(v, place, width), v) == pytest.approx(1, rel=1e-9)


def test_the_lattice_keeps_a_narrow_mode_that_its_first_nodes_straddle():
    def log_density(v):
        return -2 * (v * (v - 9.8)) ** 2

    v = find_lattice("x", log_density, -70, 70)
    assert special.softmax(log_density(v))[v > 4.9].sum() == pytest.approx(0.5, rel=1e-6)


@pytest.mark.parametrize("log_density", [lambda v: -0.01 * np.abs(v), lambda v: v, lambda v: v * np.nan])
def test_mass_beyond_the_range_is_refused(log_density):
    with pytest.raises(QuadratureError, match="posterior of x"):
        find_lattice("x", log_density, -70, 70)


def test_the_range_follows_the_data_across_200_powers_of_ten():
    model = bp.HierarchicalNormal(
        estimates=[-1e99, 1e99], errors=[1e-99] * 2, prior_sd=1e-99, spread_scale=1e-99
    )
    posterior = model.solve()
    assert 1e98 < posterior["spread"].median() < 1e100


def test_interpolation_is_exact_on_nodes_and_close_between_them():
    nodes, x = np.linspace(0, 7, 21), np.linspace(2, 5, 101)
    np.testing.assert_allclose(interpolate(nodes, np.sin(nodes), nodes), np.sin(nodes), atol=1e-14)
    np.testing.assert_allclose(interpolate(nodes, np.sin(nodes), x), np.sin(x), atol=1e-9)


def test_climbing_finds_peaks_of_any_width_from_far_away():
    shapes = np.array([2.0, 1e3, 1e10])
    place, width, _ = climb(lambda i, x: shapes[i, None] * (x - np.expm1(x)), np.full(3, -15.0), np.ones(3))
    assert np.all(np.abs(place) < 0.01 * width)
    np.testing.assert_allclose(width, shapes**-0.5, rtol=0.05)


def test_tabulated_distributions_match_their_formulas():
    sds = np.array([[0.01], [0.5], [2]])
    table = Positive(Panels.fit(lambda x: stats.norm.pdf(x, 0, sds), ladder(0, 1, 20)), np.arange(3), tuple)
    truth, q = stats.lognorm(sds[:, 0]), np.array([[1e-4], [0.3], [0.99]])
    np.testing.assert_allclose(truth.cdf(table.ppf(q)), q + np.zeros(3), atol=1e-9)
    np.testing.assert_allclose(table.pdf(truth.ppf(q)), truth.pdf(truth.ppf(q)), rtol=1e-4)
    np.testing.assert_allclose(table.mode(), np.exp(-(sds[:, 0] ** 2)), rtol=1e-4)
    np.testing.assert_array_equal(table.cdf([-1, 0, np.inf]), [0, 0, 1])
    np.testing.assert_array_equal(table.ppf([0, 1, 2]), [0, np.inf, np.nan])
    assert np.isnan(table.cdf(np.nan)).all()


def test_a_missed_peak_counts_as_error():
    panels = Panels.fit(
        lambda x: 0.99 * stats.norm.pdf(x) + 0.01 * stats.norm.pdf(x, 1.234, 1e-9), ladder(0, 1, 9)
    )
    assert panels.errors[0] == pytest.approx(0.01)
