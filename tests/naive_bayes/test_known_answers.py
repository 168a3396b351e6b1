"""Worked examples, published results, and inputs that other libraries get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from scipy.special import softmax
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_wine

from bayes_ppl import data
from bayes_ppl.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MixedNB, MultinomialNB
from tests.oracles import sparse_tables

PRIOR = {"fraud": 0.02, "honest": 0.98}
CHANCES = {"fraud": [0.7, 0.8, 0.5], "honest": [0.1, 0.15, 0.05]}


def test_fraud_example_from_stated_probabilities():
    tables = {
        name: {label: {"yes": p[j], "no": 1 - p[j]} for label, p in CHANCES.items()}
        for j, name in enumerate("abc")
    }
    coins = BernoulliNB.from_probabilities(PRIOR, CHANCES, list("abc")).predict_proba([[1, 1, 0], [0, 1, 1]])
    levels = CategoricalNB.from_probabilities(PRIOR, tables).predict_proba(
        [["yes", "yes", "no"], ["no", "yes", "yes"]]
    )
    for got in (coins, levels):
        assert got[:, 0] == pytest.approx([0.286225, 0.266223], abs=5e-7)


def test_stated_densities_and_word_shares_give_bayes_rule():
    stated = GaussianNB.from_parameters({"b": 0.3, "a": 0.7}, {"a": [0], "b": [2]}, {"a": [1], "b": [4]})
    joint = [0.7 * stats.norm(0, 1).pdf(1.5), 0.3 * stats.norm(2, 2).pdf(1.5)]
    assert np.exp(stated.predict_joint_log_proba([[1.5]]))[0] == pytest.approx(joint)
    words = MultinomialNB.from_probabilities({0: 0.5, 1: 0.5}, {0: [0.2, 0.8], 1: [0.6, 0.4]})
    assert words.predict_log_odds([[2, 1]])[0] == pytest.approx(np.log(9 / 2))


@pytest.mark.parametrize(
    ("estimate", "alpha", "share"), [("mean", 1, 1 / 22), ("map", 2, 1 / 22), ("map", 1, 0), ("ml", 5, 0)]
)
def test_a_feature_seen_in_no_fraud_gets_the_share_that_the_estimate_names(estimate, alpha, share):
    model = BernoulliNB(alpha=alpha, estimate=estimate).fit([[0]] * 20 + [[1]], ["fraud"] * 20 + ["honest"])
    assert np.exp(model.feature_log_prob_[0, 0]) == pytest.approx(share)


def test_mixed_example():
    table = {"score": [8.1, 6.5, 9.0, 7.2, 4.5, 5.5, 6.0], "answer": list("yynynyn")}
    model = MixedNB().fit(pd.DataFrame(table), list("SSSSPPP"))
    query = pd.DataFrame({"score": [7.5], "answer": ["n"]})
    assert model.var_.ravel() == pytest.approx([0.388889, 0.885], abs=5e-7)
    assert np.exp(model.predict_joint_log_proba(query))[0] == pytest.approx(
        [0.00039345, 0.07897044], abs=5e-9
    )
    assert model.predict_proba(query)[0, 1] == pytest.approx(0.995042, abs=5e-7)


@pytest.mark.parametrize(("alpha", "want"), [(0, [[238, 13], [29, 155]]), (3, [[237, 12], [30, 156]])])
def test_house_votes_match_e1071(outside, alpha, want):
    votes = pd.read_csv(outside / "house_votes_84.csv")
    party = votes.pop("party")
    coded = (votes == "y").astype(float).mask(votes.isna()).to_numpy()
    for kind, X in [(MixedNB, votes), (CategoricalNB, votes), (CategoricalNB, coded), (BernoulliNB, coded)]:
        assert pd.crosstab(kind(alpha=alpha).fit(X, party).predict(X), party).to_numpy().tolist() == want


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_penguins_straight_from_the_file_match_a_cell_by_cell_sum(read):
    table, plain = read(data.path("penguins")), pd.read_csv(data.path("penguins"))
    X, groups = table[table.columns[1:]], plain.groupby("species")
    joint = np.tile(np.log(groups.size() / len(plain)), (len(plain), 1))
    for k, (_, own) in enumerate(groups):
        for name in plain.columns[1:]:
            if name in ("island", "sex"):
                counts = own[name].value_counts().reindex(plain[name].dropna().unique(), fill_value=0) + 1
                term = np.log(plain[name].map(counts / counts.sum()).astype(float))
            else:
                term = stats.norm(own[name].mean(), own[name].std(ddof=0)).logpdf(plain[name])
            joint[:, k] += np.nan_to_num(term)
    model = MixedNB(var_smoothing=0).fit(X, table["species"])
    np.testing.assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-12)


@pytest.mark.parametrize("unseen", [2, 7000, 0.5, np.nan])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_an_unseen_level_counts_as_missing(unseen, layout):
    model = CategoricalNB().fit(layout([[0, 0], [0, 0], [1, 0], [1, 1]]), [0, 0, 1, 1])
    assert model.predict_proba(layout([[0, unseen]]))[0] == pytest.approx([0.75, 0.25])


def test_a_declared_level_is_smoothed_like_a_seen_one():
    model = CategoricalNB(min_categories=3).fit([[0], [0], [1]], [0, 0, 1])
    assert model.predict_log_odds([[2]])[0] == pytest.approx(np.log((1 / 4) / (1 / 5) / 2))


@pytest.mark.parametrize("scale", [1e-90, 1e-9, 1e6, 1e90])
def test_units_never_matter(scale):
    X, y = load_wine(return_X_y=True)
    rescaled = X * np.where(np.arange(13) == 4, scale, 1)
    want = GaussianNB().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(GaussianNB().fit(rescaled, y).predict_proba(rescaled), want, atol=1e-11)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e9), (np.int8, 0)])
def test_narrow_types_and_large_offsets_lose_nothing(dtype, offset, layout):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(2, size=50_000))
    X = (rng.normal(y[:, None] * 3, 2, (len(y), 3)) + offset).astype(dtype)
    near = X.astype(float) - offset
    got, want = (
        GaussianNB().fit(layout(X), y).predict_proba(layout(X)),
        GaussianNB().fit(near, y).predict_proba(near),
    )
    assert np.abs(got - want).max() < 1e-10 + 1e-15 * offset


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("floor", [0, 1e-9])
def test_constant_features_give_the_prior(floor, layout):
    weights = np.random.default_rng(0).uniform(size=300)
    y = np.arange(300) % 3 == 0
    model = GaussianNB(var_smoothing=floor).fit(layout(np.tile([0.1, 1e9 / 3, 0], (300, 1))), y, weights)
    assert model.predict_proba([[5, 5, 5]])[0, 1] == pytest.approx(weights[y].sum() / weights.sum())


def test_tiny_class_variances_far_apart_do_not_cancel():
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    X = rng.normal(np.array([0, 1e-4, 1e4])[y], 1e-4)[:, None]
    model = GaussianNB(var_smoothing=0).fit(X, y)
    want = stats.norm(model.theta_.T, np.sqrt(model.var_.T)).logpdf(X) - np.log(3)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), want, rtol=1e-11)
    np.testing.assert_allclose(model.var_[:, 0], [X[y == k].var() for k in range(3)], rtol=1e-9)


def test_gaussian_estimates_follow_the_reference_posterior():
    x = np.array([1.0, 2, 4, 7, 8, 9])
    X, y, squares = np.r_[x, -x][:, None], [0] * 6 + [1] * 6, x.var() * 6
    fit = {e: GaussianNB(estimate=e, var_smoothing=0).fit(X, y) for e in ("mean", "map", "predictive")}
    assert fit["mean"].var_[0, 0] == pytest.approx(stats.invgamma(5 / 2, scale=squares / 2).mean())
    grid = np.linspace(1, 20, 200_000)
    density = stats.norm(x.mean(), np.sqrt(grid[:, None])).logpdf(x).sum(axis=1) - np.log(grid)
    assert fit["map"].var_[0, 0] == pytest.approx(grid[density.argmax()], rel=1e-4)
    want = stats.t(5, x.mean(), x.std(ddof=1) * np.sqrt(7 / 6)).logpdf(20) - np.log(2)
    assert fit["predictive"].predict_joint_log_proba([[20]])[0, 0] == pytest.approx(want)


@pytest.mark.parametrize("scale", [1, 2000])
def test_multinomial_predictive_is_the_dirichlet_multinomial(scale):
    counts, query = np.array([[5, 0, 2], [1, 3, 3]]) * scale, np.array([[4, 1, 0], [0, 0, 0], [1, 1, 9]])
    model = MultinomialNB(alpha=0.5, estimate="predictive").fit(counts, [0, 1])
    a, b = (stats.dirichlet_multinomial.logpmf(query, row + 0.5, query.sum(axis=1)) for row in counts)
    np.testing.assert_allclose(model.predict_log_odds(query), b - a, atol=1e-9)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, CategoricalNB, ComplementNB])
def test_no_smoothing_is_the_limit_of_little_smoothing(kind):
    rng = np.random.default_rng(3)
    X, y, query = rng.poisson(0.4, (9, 8)), np.arange(9) % 3, rng.poisson(0.6, (200, 8))
    X[:, 0], X[:, 1] = y == 0, y == 1
    exact, nearly = (kind(alpha=alpha).fit(X, y) for alpha in (0, 1e-14))
    assert (exact.predict_proba(query) == 0).any()
    assert kind is ComplementNB or exact.vetoed(query).any()
    np.testing.assert_allclose(exact.predict_proba(query), nearly.predict_proba(query), atol=1e-7)


def test_unforced_alpha_is_kept_from_zero():
    model = MultinomialNB(alpha=0, force_alpha=False).fit(np.eye(2), [0, 1])
    assert model.predict_log_odds([[0, 1]])[0] == pytest.approx(np.log(1e10))


def test_complement_uses_a_given_prior():
    X, y = [[3, 1], [1, 3]], [0, 1]
    assert ComplementNB(class_prior=[0.8, 0.2]).fit(X, y).predict_proba([[1, 1]])[0] == pytest.approx(
        [0.8, 0.2]
    )


def test_pixels_that_are_blank_in_a_class_cost_no_accuracy_in_any_units():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (kind().fit(X[::2], y[::2]) for kind in (GaussianNB, naive_bayes.GaussianNB))
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) + 0.03
    other = X * np.geomspace(1e-6, 1e6, 64) + 0.001
    rescaled = GaussianNB().fit(other[::2], y[::2])
    np.testing.assert_allclose(rescaled.predict_proba(other), ours.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", [GaussianNB, MixedNB])
@pytest.mark.parametrize("cold", [[5], [5, 5.001], [5] * 20])
def test_a_class_of_one_row_or_one_value_claims_its_neighbourhood(kind, cold):
    X, y = np.array([18, 21, 24, 20, *cold])[:, None], ["warm"] * 4 + ["cold"] * len(cold)
    assert kind().fit(X, y).predict([[5.5], [17]]).tolist() == ["cold", "warm"]
    assert kind(var_smoothing=1e-9).fit(X, y).predict([[5.5]]).tolist() == ["warm"]


@pytest.mark.parametrize("size", [60, 400])
@pytest.mark.parametrize("shape", ["exponential", "lognormal", "normal", "counts"])
def test_a_class_that_is_always_zero_takes_no_rows_from_its_neighbour(shape, size):
    rng, y = np.random.default_rng(0), np.arange(size + 2000) % 2
    x = np.floor(rng.lognormal(3, 2, len(y))) if shape == "counts" else getattr(rng, shape)(size=len(y))
    X = (y * x)[:, None]
    ours, theirs = (kind().fit(X[:size], y[:size]) for kind in (GaussianNB, naive_bayes.GaussianNB))
    assert ours.score(X[size:], y[size:]) > theirs.score(X[size:], y[size:]) - 0.02


@pytest.mark.parametrize(("kind", "width", "classes", "rows"), [("own", 5, 2, 20), ("varied", 30, 3, 60)])
def test_mostly_zero_features_in_few_rows_cost_no_accuracy(kind, width, classes, rows):
    gaps = sparse_tables.gaps(kind, width, classes, rows, tables=40, rng=np.random.default_rng(0))
    assert gaps.mean() > -0.02


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_constant_class_whose_value_others_share_allows_for_one_departure(layout, sign):
    X = sign * np.array([0] * 10 + [0, 0, 5, np.nan, -7])[:, None]
    y, weights = np.repeat([0, 1], [10, 5]), np.array([1] * 10 + [4, 4, 2, 1, 0])
    tied, departure = 0.8, 40 / 2
    whole, parts = GaussianNB().fit(layout(X), y, weights), GaussianNB()
    for rows in np.split(np.arange(15)[::-1], [4, 9]):
        parts.partial_fit(layout(X[rows]), y[rows], [0, 1], weights[rows])
    for model in (whole, parts):
        assert model.var_[:, 0] == pytest.approx([departure * tied / 2 / (10 + 100**2 / 10), 4])


def test_narrow_classes_beside_a_wide_one_stay_narrow():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(np.array([0, 0.05, 0])[y], np.array([0.01, 0.01, 5])[y])[:, None]
    want = naive_bayes.GaussianNB().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(GaussianNB().fit(X, y).predict_proba(X), want, atol=1e-9)
