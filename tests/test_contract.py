"""What every model owes. Every model in the registry is tried."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm

import bayes_ppl as bp
from bayes_ppl.checks.draws.check import examine
from bayes_ppl.core.table import Table

NAMES = bp.models.names()
ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return bp.models.find(request.param).example()


@pytest.fixture(scope="module")
def posterior(model):
    return model.solve()


@pytest.fixture(scope="module")
def draws(posterior):
    return posterior.draw(8000, np.random.default_rng(0))


def test_it_is_exported_and_has_its_page_and_study(model):
    assert getattr(bp, type(model).__name__) is type(model)
    folder = ROOT / "models" / model.name.replace("-", "_")
    assert (folder / "README.md").is_file()
    assert (folder / "study.toml").is_file()


def test_it_is_frozen_and_keyword_only(model):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, model.outcome, None)
    with pytest.raises(TypeError):
        type(model)(*model.fields().values())
    assert not any(
        value.flags.writeable for value in model.fields().values() if isinstance(value, np.ndarray)
    )


def test_the_identity_holds_and_implies_the_evidence(model, posterior):
    result = bp.compare(model, sample=False, seed=0)
    assert result.verdict == "agree", result
    assert result.identity.spread < 1e-9
    assert result.log_evidence == pytest.approx(posterior.log_evidence, abs=1e-9)


def test_the_identity_notices_other_data(model, posterior):
    other = next(
        m for _, m in map(model.simulate, range(9)) if m.solve().log_evidence != posterior.log_evidence
    )
    assert bp.verify(other.to_pymc(), posterior, sample=False, seed=0).cause == "formula"


def test_prior_times_likelihood_is_posterior_times_evidence(model, posterior, draws):
    few = {name: values[:20] for name, values in draws.items()}
    joint = model.prior_distribution().log_density(few) + model.log_likelihood(few).reshape(20, -1).sum(
        axis=1
    )
    np.testing.assert_allclose(joint - posterior.log_density(few), posterior.log_evidence, rtol=0, atol=1e-8)


def test_exact_draws_follow_the_marginals_and_conditionals(posterior, draws):
    chains = {name: values.reshape(4, -1, *values.shape[1:]) for name, values in draws.items()}
    test = examine(chains, posterior, tolerance=0.2, divergences=None, rng=np.random.default_rng(0))
    assert test.p_value > 0.001 / len(NAMES), test.faults
    assert test.bound < 0.2


def test_every_variable_has_a_consistent_marginal(posterior):
    assert tuple(posterior) == posterior.names
    for name, whole in posterior.items():
        marginal = whole.marginal()
        assert whole.shape == posterior.shapes[name]
        q = np.array([0.01, 0.3, 0.5, 0.9]).reshape(-1, *[1] * len(marginal.shape))
        x = marginal.ppf(q)
        low, high = marginal.interval(0.9)
        left, right = marginal.hdi(0.9)
        assert np.all(right - left <= (high - low) * (1 + 1e-6))
        assert np.all(marginal.cdf(right) - marginal.cdf_below(left) >= 0.9 - 1e-6)
        assert np.all(marginal.pdf(marginal.mode()) >= marginal.pdf(x) * (1 - 1e-6))
        if marginal.discrete:
            assert np.all((marginal.cdf(x) >= q - 1e-12) & (marginal.cdf(x - 1) < q))
            np.testing.assert_allclose(marginal.cdf(x) - marginal.cdf(x - 1), marginal.pmf(x), atol=1e-10)
        else:
            np.testing.assert_allclose(marginal.cdf(x), np.broadcast_to(q, x.shape), atol=1e-6)
            step = 1e-5 / marginal.pdf(x)
            np.testing.assert_allclose(marginal.cdf(x + step) - marginal.cdf(x - step), 2e-5, rtol=1e-3)


def test_means_and_sds_are_the_integrals_of_the_quantiles(posterior):
    scores = np.linspace(-7, 7, 281)

    for whole in posterior.values():
        marginal = whole.marginal()
        if marginal.discrete:
            x = np.arange(np.min(marginal.ppf(0)), np.max(marginal.ppf(1 - 1e-14)) + 1).reshape(
                -1, *[1] * len(marginal.shape)
            )
            weights = marginal.pmf(x)
        else:
            column = scores.reshape(-1, *[1] * len(marginal.shape))
            x, weights = marginal.ppf(norm.cdf(column)), norm.pdf(column) * (scores[1] - scores[0])
        mean = (x * weights).sum(axis=0)
        sd = np.sqrt(((x - mean) ** 2 * weights).sum(axis=0))
        finite = np.isfinite(marginal.std())
        assert np.all((np.abs(marginal.mean() - mean) < 0.01 * sd) | ~finite)
        assert np.all((np.abs(marginal.std() - sd) < 0.01 * sd) | ~finite)


def test_its_samples_are_seeded_and_arviz_reads_them(posterior):
    import arviz_stats

    tree = posterior.sample(400, seed=1)
    assert tree.equals(posterior.sample(400, seed=1))
    assert not tree.equals(posterior.sample(400, seed=2))
    assert len(arviz_stats.summary(tree, kind="stats")) == len(posterior.summary())


def test_the_predictive_is_a_distribution(posterior):
    predictive = posterior.predictive()
    x = predictive.draw(np.random.default_rng(0), (2000, *predictive.shape))
    assert np.isfinite(predictive.logpdf(x)).all()
    marginal = predictive.marginal()
    middle = (marginal.cdf(x) + marginal.cdf_below(x)) / 2
    assert np.all(np.abs(middle.mean(axis=0) - 0.5) < 4.5 * np.sqrt(1 / 12 / 2000))


def test_simulation_is_seeded_and_keeps_the_prior_and_design(model, posterior):
    truth, simulated = model.simulate(3)
    assert set(truth) == set(posterior.names)
    assert simulated.observed.shape == model.observed.shape
    assert simulated.describe_prior() == model.describe_prior()
    np.testing.assert_array_equal(simulated.observed, model.simulate(3)[1].observed)


def test_statistics_give_one_number_for_each_data_set(model, draws):
    data = model.replicate({name: values[:5] for name, values in draws.items()}, np.random.default_rng(0))
    assert model.statistics()
    for statistic in model.statistics().values():
        assert np.shape(statistic(data)) == (5,)
        assert statistic(data)[2] == pytest.approx(statistic(data[2:3])[0])


def test_printed_results_state_the_prior(model, posterior):
    assert model.describe_prior() in repr(posterior)
    assert "nan" not in repr(posterior).split()
    assert posterior.findings()
    assert all(isinstance(table, Table) for table in posterior.tables().values())


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, lambda x: np.reshape(x, (-1, 1))])
def test_any_form_of_column_gives_the_same_answer(model, posterior, form):
    columns = {
        n: form(v.tolist())
        for n, v in model.fields().items()
        if model.specs[n].kind == "column" and np.ndim(v) == 1
    }
    assert model.replace(**columns).solve().log_evidence == posterior.log_evidence


@pytest.mark.parametrize("bad", [np.inf, -np.inf, "three"])
def test_a_bad_number_in_any_field_is_refused_by_name(model, bad):
    numeric = {
        n: v for n, v in model.fields().items() if model.specs[n].kind in ("number", "column", "matrix")
    }
    for name, value in numeric.items():
        if value is not None:
            spoiled = np.array(value, dtype=object)
            spoiled.flat[0] = bad
            with pytest.raises(ValueError, match=name):
                model.replace(**{name: spoiled.tolist()})


def test_solving_loads_no_heavy_library():
    script = """
import sys, bayes_ppl as bp
for name in bp.models.names():
    repr(bp.models.find(name).example().solve())
    heavy = {"pymc", "pytensor", "arviz", "arviz_stats", "matplotlib", "sklearn", "pandas", "scipy.stats"}
    assert not heavy & set(sys.modules), (name, heavy & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.sweep
@pytest.mark.catalogue
def test_the_engines_agree(model, posterior):
    result = bp.compare(model, seed=0)
    assert result.verdict == "agree", result
    assert set(result.fit["posterior"].data_vars) == set(posterior.names)
