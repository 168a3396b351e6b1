import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayes_ppl as bp

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "changes",
    [{}, {"prior_origin": [3, -2]}, {"intercept": False, "prior_mean": 0.2, "prior_precision": [2, 0.5]}],
)
def test_the_evidence_is_a_dense_multivariate_t_and_the_identity_holds(changes):
    model = bp.LinearRegression.example().replace(**changes)
    x = model.x - changes.get("prior_origin", 0)
    design = np.column_stack([np.ones(len(x)), x]) if model.intercept else x
    shape = np.eye(len(x)) + design @ np.linalg.solve(model.prior_precision, design.T)
    a, b = model.prior_shape, model.prior_scale
    dense = stats.multivariate_t(design @ model.prior_mean, b / a * shape, 2 * a).logpdf(model.y)
    assert model.solve().log_evidence == pytest.approx(dense, abs=1e-10)
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"


@pytest.mark.parametrize(("offset", "noise"), [(0, 1), (0, 1e-6), (1e9, 1)])
def test_the_default_prior_gives_the_classical_fit_however_close_or_far_it_lies(offset, noise):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, 200).astype(float)
    y = 3 * x + noise * rng.normal(size=200)
    slope, intercept = np.polyfit(x, y, 1)
    error = np.sqrt(np.sum((y - intercept - slope * x) ** 2) / 198 / (200 * x.var()))
    model = bp.LinearRegression(x=x[:50] + offset, y=y[:50])
    for posterior in (
        bp.LinearRegression(x=x + offset, y=y).solve(),
        model.solve().update(x=x[50:] + offset, y=y[50:]),
    ):
        marginal = posterior["coefficients"].marginal()
        assert marginal.loc[1] == pytest.approx(slope, abs=1e-3 * error)
        assert marginal.scale[1] == pytest.approx(error, rel=0.01)
        assert posterior.predictive(offset).mean() == pytest.approx(intercept, abs=1e-3 * noise)


def test_a_stated_prior_handles_more_columns_than_rows():
    x, y = np.array([[1.0, 2, 3], [2, 4, 6]]), np.array([1.0, 3])
    model = bp.LinearRegression(x=x, y=y, intercept=False, prior_mean=0, prior_precision=2, prior_scale=1)
    ridge = np.linalg.solve(x.T @ x + 2 * np.eye(3), x.T @ y)
    np.testing.assert_allclose(model.solve()["coefficients"].mean(), ridge)


def test_a_data_frame_names_the_terms():
    example = bp.LinearRegression.example()
    frame = pd.DataFrame(example.x, columns=["dose", "age"])
    posterior = bp.LinearRegression(x=frame, y=example.y).solve()
    assert "coefficients[age]" in posterior.summary()["variable"]
    assert posterior.predictive(frame).shape == (25,)


@pytest.mark.parametrize("fault", ["curvature", "trend in spread"])
def test_predictive_checks_name_what_a_line_misses(fault):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 4, 200), rng.normal(size=200)
    y = x**2 + noise if fault == "curvature" else 2 * x + x * noise
    assert fault in bp.ppc(bp.LinearRegression(x=x, y=y), engine="exact", draws=1000, seed=0).flagged


@pytest.mark.parametrize("size", [12, 30])
def test_findings_give_every_coefficient_or_say_how_many_they_leave_out(size):
    rng = np.random.default_rng(0)
    model = bp.LinearRegression(x=rng.normal(size=(80, size)), y=rng.normal(size=80))
    findings = model.solve().findings()
    assert sum(sentence.startswith("coefficients[") for sentence in findings) == min(size + 1, 20)
    assert ("For 11 more of coefficients, see the summary." in findings) == (size == 30)


@pytest.mark.parametrize("seed", range(3))
def test_residuals_with_a_lag_one_correlation_of_a_half_are_a_misfit(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(150, 2)), signal.lfilter([1], [1, -0.5], rng.normal(size=150))
    check = bp.ppc(bp.LinearRegression(x=x, y=x @ [2, -1] + noise), engine="exact", draws=2000, seed=0)
    assert "serial correlation" in check.flagged
