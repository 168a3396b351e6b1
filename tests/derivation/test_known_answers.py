"""Published posteriors, the catalogue, hand-written marginal likelihoods, and random models in disguise."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_ppl as bp
from bayes_ppl.models import registry
from bayes_ppl.numerics.sparse_cholesky import SparseCholesky
from tests.oracles import disguised, posteriordb, uncatalogued

LONG = {"garch11", "hmm_example", "low_dim_gauss_mix"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "name", [slow(n) if n in LONG else n for n in posteriordb.MODELS if n != "gp_pois_regr"]
)
def test_posteriordb_means_are_within_four_standard_errors(outside, name):
    model, reference = posteriordb.load(outside, name)
    truth = bp.derive(model)
    for (variable, index), known in reference.items():
        assert abs(np.asarray(truth[variable].mean())[index] - known["mean"]) < 4 * known["mcse"]
    assert truth.error < (2e-3 if name == "low_dim_gauss_mix" else 1e-6)


def test_thirteen_unknowns_with_no_conjugacy_are_refused(outside):
    with pytest.raises(bp.DeriveError, match="13 unknowns"):
        bp.derive(posteriordb.load(outside, "gp_pois_regr")[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(registry.CATALOGUE))
def test_the_catalogue_is_reproduced_from_its_pymc_models(name):
    model = registry.find(name).example()
    exact, truth = model.solve(), bp.derive(model.to_pymc())
    assert truth.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6) or exact.log_evidence is None
    for variable in set(truth.names) & set(exact):
        found, known = truth[variable], exact[variable]
        width = np.subtract(*known.interval(0.68)[::-1]) + known.discrete
        assert found.mean() / width == pytest.approx(known.mean() / width, abs=1e-6, nan_ok=True)
        assert found.std() / width == pytest.approx(known.std() / width, rel=1e-5, abs=1e-6)
        for x in map(known.ppf, (0.025, 0.5, 0.9)):
            assert found.cdf(x) == pytest.approx(known.cdf(x), abs=1e-6)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("student_t", {}),
        ("logistic", {}),
        ("gamma_shape_and_rate", {}),
        ("poisson_gamma", {}),
        ("varying_intercepts", {"groups": 70, "rows": 300}),
        slow("varying_intercepts", {"centred": False}),
        slow("local_level", {}),
        slow("local_level", {"points": 150, "centred": False}),
        slow("varying_slopes", {}),
        slow("varying_slopes", {"correlated": True}),
    ],
)
def test_models_in_no_catalogue(case, options):
    model, reference = getattr(uncatalogued, case)(**options)
    truth = bp.derive(model)
    assert truth.method == "quadrature"
    assert max(truth.error, uncatalogued.worst_error(truth, reference())) < 1e-6


@settings(max_examples=3)
@given(st.integers(0, 10**6))
def test_a_model_in_disguise_is_right_to_its_stated_error_or_refused(seed):
    found = disguised.errors(seed)
    assert found is None or found[0] <= 1


def test_the_steps_of_a_non_centred_series_have_the_dense_variances():
    y, design = np.sin(np.arange(40.0)), np.tri(40)
    with pm.Model() as fixed:
        drift = pm.Uniform("drift", 0.4999, 0.5001)
        pm.Normal("y", pm.Normal("first", 0, 3) + drift * pm.Normal("z", shape=40).cumsum(), 1, observed=y)
    design = np.column_stack([np.full(40, 3.0), 0.5 * design])
    variances = np.diag(np.linalg.inv(np.eye(41) + design.T @ design))
    truth = bp.derive(fixed)
    assert truth["z"].var() == pytest.approx(variances[1:], rel=1e-6)
    assert truth["first"].var() == pytest.approx(9 * variances[0], rel=1e-6)


@pytest.mark.parametrize("seed", [1006, 1075, slow(1118)])
def test_a_heavy_tail_in_disguise_is_proper_and_is_followed_far_enough(seed):
    assert disguised.errors(seed)[0] <= 1


@pytest.mark.slow
def test_a_funnel_that_is_too_thin_to_follow_is_not_called_improper():
    with pytest.raises(bp.DeriveError, match="left a standard error") as refusal:
        bp.derive(disguised.Disguised(1135), patience=0.02)
    assert not refusal.value.improper


def test_the_thin_neck_of_a_funnel_is_followed():
    model = disguised.Disguised(51)
    assert model.parts[2] == "product"
    assert disguised.errors(51)[0] <= 1


@pytest.mark.slow
def test_models_in_disguise_are_seldom_refused():
    found = [disguised.errors(seed) for seed in range(30)]
    assert found.count(None) <= 1
    assert max(each[0] for each in found if each) <= 1


@given(st.integers(1, 40), st.floats(0, 0.5), st.integers(0, 1000))
def test_the_sparse_factorisation_is_the_dense_one(size, density, seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.nonzero(np.tril(rng.random((size, size)) < density, -1))
    matrix = np.zeros((size, size))
    matrix[rows, columns] = matrix[columns, rows] = rng.normal(size=len(rows))
    matrix += np.diag(np.abs(matrix).sum(axis=1) + rng.random(size))
    solver, entries = SparseCholesky(size, rows, columns), np.append(np.diag(matrix), matrix[rows, columns])
    with np.errstate(invalid="ignore"):
        factor, negative = np.hsplit(solver.factor(np.column_stack([entries, -entries])), 2)
    x = rng.normal(size=(size, 1, 1))
    assert np.isnan(negative).any()
    assert np.log(solver.pivots(factor)).sum() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    assert solver.solve(factor, x).ravel() == pytest.approx(np.linalg.solve(matrix, x.ravel()))
    assert solver.variances(factor).ravel() == pytest.approx(np.diag(np.linalg.inv(matrix)))
    assert np.square(solver.whiten(factor, x)).sum() == pytest.approx(x.ravel() @ matrix @ x.ravel())
