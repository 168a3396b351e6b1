"""The classifiers behave as scikit-learn estimators, and agree with scikit-learn's where definitions do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import naive_bayes as theirs
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from bayes_ppl import naive_bayes as ours

SHARED = ["GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"]


@pytest.mark.parametrize("name", [*SHARED, "MixedNB"])
def test_passes_the_estimator_checks(name):
    results = check_estimator(getattr(ours, name)(), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    check_dataframe_column_names_consistency(name, getattr(ours, name)())


@pytest.mark.parametrize("classes", [2, 30])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("name", SHARED)
def test_matches_scikit_learn_over_many_blocks(name, layout, classes, small_blocks):
    rng = np.random.default_rng(classes)
    y = rng.integers(classes, size=1500)
    X, weights = rng.binomial(3, rng.uniform(0.3, 0.7, (classes, 9))[y]), rng.uniform(0.1, 2, len(y))
    options = {"var_smoothing": 0} if name == "GaussianNB" else {"alpha": 0.3}
    model = getattr(ours, name)(**options).fit(layout(X), y, weights)
    peer = getattr(theirs, name)(**options).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_log_proba(layout(X)), peer.predict_log_proba(X), atol=1e-10)
    np.testing.assert_allclose(model.predict_proba(layout(X)), peer.predict_proba(X), atol=1e-10)
    assert (model.predict(layout(X)) == peer.predict(X)).all()
    if name != "ComplementNB":
        np.testing.assert_allclose(model.predict_joint_log_proba(X), peer.predict_joint_log_proba(X))
    for attribute in set(vars(peer)) - {"epsilon_", "fit_prior", "class_log_prior_"}:
        if getattr(peer, attribute) is not None:
            np.testing.assert_allclose(getattr(model, attribute), getattr(peer, attribute), err_msg=attribute)


@pytest.mark.parametrize("name", SHARED[:3])
@pytest.mark.parametrize("width", [40, 9000])
def test_sums_of_narrow_and_wide_sparse_bytes_match_scikit_learn(name, width, small_blocks):
    rng = np.random.default_rng(0)
    y, X = (
        rng.integers(3, size=300),
        (rng.integers(256, size=(300, width)) * (rng.random((300, width)) < 0.2)),
    )
    weights, attribute = rng.uniform(0.1, 2, 300), "theta_" if name == "GaussianNB" else "feature_count_"
    for given in (None, weights):
        model = getattr(ours, name)().fit(sparse.csr_array(X.astype(np.uint8)), y, given)
        peer = getattr(theirs, name)().fit(X, y, given)
        np.testing.assert_allclose(getattr(model, attribute), getattr(peer, attribute))


def test_breast_cancer_probabilities_match_scikit_learn():
    X, y = load_breast_cancer(return_X_y=True)
    malignant = y == 0
    got, want = (m.GaussianNB(var_smoothing=0).fit(X, malignant).predict_proba(X) for m in (ours, theirs))
    assert np.abs(got - want).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "options"),
    [("MultinomialNB", {}), ("BernoulliNB", {}), ("ComplementNB", {}), ("ComplementNB", {"norm": True})],
)
def test_sms_probabilities_match_scikit_learn(outside, name, options):
    sms = pd.read_csv(outside / "sms_spam.csv", keep_default_na=False)
    train, test = sms[::2], sms[1::2]
    peer = make_pipeline(CountVectorizer(), getattr(theirs, name)(**options)).fit(train.text, train.label)
    want = peer.predict_proba(test.text)
    piped = getattr(ours, name)(**options).fit(peer[0].transform(train.text), train.label)
    direct = ours.TextNB(getattr(ours, name)(**options)).fit(train.text, train.label)
    assert np.abs(piped.predict_proba(peer[0].transform(test.text)) - want).max() < 1e-9
    assert np.abs(direct.predict_proba(test.text) - want).max() < 1e-9


def test_text_classifier_works_in_a_grid_search_and_a_pickle():
    texts, labels = ["win cash now", "cash prize", "lunch at noon", "noon meeting"] * 3, list("sshh") * 3
    search = GridSearchCV(ours.TextNB(ours.MultinomialNB()), {"classifier__alpha": [0.5, 1]}, cv=3)
    restored = pickle.loads(pickle.dumps(search.fit(texts, labels)))
    assert restored.predict(["cash", "noon"]).tolist() == ["s", "h"]
