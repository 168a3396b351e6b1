"""The exact side of the Multinomial Naive Bayes model; the contract suite sets it against PyMC."""

import mpmath
import numpy as np
import pytest
from scipy import stats

from bayes_ppl.core.inputs import InputError
from bayes_ppl.models.conjugate.proportions.multinomial_naive_bayes import MultinomialNaiveBayes
from bayes_ppl.naive_bayes import MultinomialNB

EXAMPLE = MultinomialNaiveBayes.example()


@pytest.mark.parametrize("alpha", [1e-3, 2, 1e9])
@pytest.mark.parametrize("scale", [0, 1, 10**9])
def test_evidence_matches_high_precision(alpha, scale):
    counts = (EXAMPLE.counts * scale).astype(int)

    def log_beta(values):
        return sum(map(mpmath.loggamma, values)) - mpmath.loggamma(sum(values))

    with mpmath.workdps(50):
        a = mpmath.mpf(alpha)
        want = sum(
            mpmath.loggamma(sum(row) + 1) - sum(mpmath.loggamma(x + 1) for x in row)
            for row in counts.tolist()
        )
        for own in (counts[:3], counts[3:]):
            want += log_beta([a + n for n in own.sum(axis=0).tolist()]) - log_beta([a] * 3)
    got = EXAMPLE.replace(counts=counts, alpha=alpha).solve().log_evidence
    assert got == pytest.approx(float(want), rel=1e-11, abs=1e-10)


def test_the_classifier_gives_the_posterior_mean_and_the_predictive():
    posterior, new = EXAMPLE.solve(), [[2, 0, 1], [0, 0, 0], [0, 7, 1]]
    classifier = MultinomialNB(alpha=2, estimate="predictive").fit(EXAMPLE.counts, EXAMPLE.labels)
    np.testing.assert_allclose(np.exp(classifier.feature_log_prob_), posterior["theta"].mean())
    np.testing.assert_allclose(classifier.predict_proba(new), posterior.classify(new))


def test_the_predictive_is_scipys_dirichlet_multinomial():
    posterior = EXAMPLE.solve()
    got, want = posterior.predictive(5), stats.dirichlet_multinomial(posterior["theta"].alpha, 5)
    np.testing.assert_allclose(got.logpmf([1, 0, 4]), want.logpmf([1, 0, 4]))
    np.testing.assert_allclose(got.var(), want.var())
    assert (got.pmf([1, 0, 3]) == 0).all()
    draws = got.rvs((4000, 2, 3), random_state=0)
    assert (np.abs(draws.mean(axis=0) - want.mean()) < 5 * np.sqrt(want.var() / 4000)).all()


def test_updating_with_a_batch_of_one_class_matches_solving_once():
    first = EXAMPLE.replace(counts=EXAMPLE.counts[:5], labels=EXAMPLE.labels[:5]).solve()
    updated, once = first.update(counts=EXAMPLE.counts[5:], labels=EXAMPLE.labels[5:]), EXAMPLE.solve()
    assert updated.log_evidence == pytest.approx(once.log_evidence)
    np.testing.assert_allclose(updated.classify([[1, 1, 1]]), once.classify([[1, 1, 1]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": [[1, 2.7], [0, 1]]}, r"counts\[0, 1\]=2.7"),
        ({"labels": ["a", None]}, "missing label"),
        ({"labels": ["a", "a"]}, "two classes"),
        ({"labels": ["a"]}, "same length"),
        ({"alpha": [1, 2, 3]}, "alpha must be one number"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        MultinomialNaiveBayes(**{"counts": [[1, 2], [0, 1]], "labels": ["a", "b"], **change})
