import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp

pytestmark = pytest.mark.filterwarnings("error")


def test_with_known_covariance_the_evidence_is_one_dense_gaussian():
    model = bp.MultivariateGaussianMean.example()
    n = len(model.x)
    joint = np.kron(np.eye(n), model.covariance) + np.kron(np.ones((n, n)), model.prior_covariance)
    dense = stats.multivariate_normal(np.tile(model.prior_mean, n), joint).logpdf(model.x.ravel())
    assert model.solve().log_evidence == pytest.approx(dense, abs=1e-10)


@pytest.mark.parametrize("kind", [bp.MultivariateGaussian, bp.MultivariateGaussianCovariance])
def test_with_unknown_covariance_the_evidence_is_a_matrix_t(kind):
    model = kind.example()
    n, size = model.x.shape
    known = kind is bp.MultivariateGaussianCovariance
    between_rows = np.eye(n) + (0 if known else 1 / model.prior_count)
    mean = np.tile(model.mean if known else model.prior_mean, (n, 1))
    dense = stats.matrix_t(mean, between_rows, model.prior_scale, model.prior_df - size + 1).logpdf(model.x)
    assert model.solve().log_evidence == pytest.approx(dense, abs=1e-10)


def test_one_column_is_the_gaussian_model_with_its_defaults():
    x = bp.Gaussian.example().x
    one, many = bp.Gaussian(x=x).solve(), bp.MultivariateGaussian(x=x).solve()
    assert many.log_evidence == pytest.approx(one.log_evidence, abs=1e-11)
    np.testing.assert_allclose(np.ravel(many["covariance"].interval()), one["variance"].interval(), rtol=1e-9)
    np.testing.assert_allclose(np.ravel(many["mu"].interval()), one["mu"].interval(), rtol=1e-12)


def test_the_default_prior_keeps_a_strong_correlation_between_columns_in_unlike_units():
    z = np.random.default_rng(0).normal(size=(50, 2))
    x = np.column_stack([1e-9 * z[:, 0], 1e9 * (z[:, 0] + 1e-3 * z[:, 1])])
    mean = bp.MultivariateGaussian(x=x).solve()["covariance"].mean()
    unexplained = 1 - mean[0, 1] ** 2 / mean[0, 0] / mean[1, 1]
    assert unexplained == pytest.approx(1 - np.corrcoef(x.T)[0, 1] ** 2, rel=1e-6)


def test_predictive_checks_flag_heavy_tails():
    x = stats.multivariate_t(np.zeros(3), df=3).rvs(200, random_state=np.random.default_rng(0))
    assert "kurtosis" in bp.ppc(bp.MultivariateGaussian(x=x), engine="exact", draws=1000, seed=0).flagged


def test_many_columns_print_the_summary_of_the_means_and_variances_alone():
    posterior = bp.MultivariateGaussian(x=np.random.default_rng(0).normal(size=(200, 9))).solve()
    printed, whole = repr(posterior), {row[0]: row for row in posterior.summary().cells(100)}
    rows = {
        line.split("]")[0] + "]": line.split("]")[1].split()
        for line in printed.split("\n\n")[1].split("\n")[1:-2]
    }
    assert list(rows) == [f"covariance[{i}, {i}]" for i in range(9)] + [f"mu[{i}]" for i in range(9)]
    assert all(cells == whole[name][1:] for name, cells in rows.items())
    assert "see summary()" in printed
