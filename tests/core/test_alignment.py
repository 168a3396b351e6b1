"""Labelled inputs are matched by label or refused, in every model and wherever they meet."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayes_ppl as bp
from bayes_ppl.core import inputs
from bayes_ppl.core.fields import field

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(12, 3)), columns=["dose", "age", "y"])
X, Y = FRAME[["dose", "age"]], FRAME["y"]
HOLDERS = {
    "series": lambda values, labels: pd.Series(values, index=labels),
    "dictionary": lambda values, labels: dict(zip(labels, values, strict=True)),
    "xarray": lambda values, labels: xr.DataArray(values, coords={"unit": labels}),
    "one-column frame": lambda values, labels: pd.DataFrame({"n": values}, index=labels),
}


def paired(model):
    return sorted(zip(model.counts.tolist(), model.exposure.tolist(), strict=True))


def poisson(first, second):
    return bp.GammaPoisson(counts=pd.Series([1, 2, 3], first), exposure=pd.Series([10, 20, 30], second))


def row_fields(model):
    data = {name: value for name, value in model.fields().items() if model.specs[name].role == "data"}
    return {n: np.asarray(v) for n, v in data.items() if np.ndim(v) and len(v) == len(model.observed) > 1}


@pytest.mark.parametrize("name", bp.models.names())
def test_shuffling_any_labelled_column_of_any_model_changes_no_answer(name):
    model = bp.models.find(name).example()
    index = [f"unit {i}" for i in range(len(model.observed))]
    given = {
        n: pd.Series(v, index) if v.ndim == 1 else pd.DataFrame(v, index)
        for n, v in row_fields(model).items()
    }
    leading = model.outcome if model.outcome in given else next(iter(given), None)
    for other in given.keys() - {leading}:
        again = model.replace(**given | {other: given[other].iloc[np.roll(np.arange(len(index)), 1)]})
        np.testing.assert_array_equal(getattr(again, other), getattr(model, other))
        np.testing.assert_array_equal(again.observed, model.observed)
        with pytest.raises(bp.InputError, match="'stray' only in"):
            model.replace(**given | {other: given[other].rename(index={"unit 0": "stray"})})


@pytest.mark.parametrize("second", HOLDERS)
@pytest.mark.parametrize("first", HOLDERS)
def test_any_two_holders_of_labels_are_matched(first, second):
    counts, exposure = HOLDERS[first]([1, 2, 3], list("abc")), HOLDERS[second]([30, 10, 20], list("cab"))
    assert paired(bp.GammaPoisson(counts=counts, exposure=exposure)) == [(1, 10), (2, 20), (3, 30)]


DAYS = pd.date_range("2024-01-01", periods=3)
PAIRS = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])


@pytest.mark.parametrize(
    ("first", "second", "exposure"),
    [
        (list("aab"), list("aab"), [10, 20, 30]),
        ([7, 2, 5], [7, 2, 5], [10, 20, 30]),
        ([7, 2, 5], [2, 5, 7], [30, 10, 20]),
        (list("cab"), None, [10, 20, 30]),
        (pd.Index([1, 2, 3], name="week"), None, [10, 20, 30]),
        ([1.0, 2.0, 3.0], ["3", "1", "2"], [20, 30, 10]),
        (DAYS, DAYS[::-1], [30, 20, 10]),
        (PAIRS, PAIRS[::-1], [30, 20, 10]),
        (pd.CategoricalIndex(list("abc")), list("cba"), [30, 20, 10]),
    ],
)
def test_the_outcome_keeps_its_order_and_the_rest_follow(first, second, exposure):
    model = poisson(first, second)
    assert (model.counts.tolist(), model.exposure.tolist()) == ([1, 2, 3], exposure)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (list("aab"), list("aba"), "'a' more than once"),
        (list("abc"), list("abd"), "'d' only in exposure, and 'c' only in counts"),
        (list("abc"), list("xyz"), "'x', 'y', 'z' only in exposure"),
        (DAYS, DAYS.shift(1), "same labels"),
        (None, [2, 0, 1], "sorted, shuffled or filtered"),
        ([0, 2, 5], None, "sorted, shuffled or filtered"),
        (pd.Index([2, 0, 1], name="arm"), None, "sorted, shuffled or filtered"),
        ([0, 2, 5], [0, 3, 5], "same labels"),
    ],
)
def test_labels_that_settle_no_pairing_are_refused(first, second, message):
    with pytest.raises(bp.InputError, match=message):
        poisson(first, second)


def test_one_labelled_value_is_not_spread_over_other_labels():
    with pytest.raises(bp.InputError, match="same labels"):
        bp.GammaPoisson(counts={"a": 1, "b": 2}, exposure={"a": 3})
    with pytest.raises(bp.InputError, match="same labels"):
        bp.DirichletMultinomial(counts={"a": 1, "b": 2}, alpha={"a": 3})


TERMS = ["intercept", "dose", "age"]
MEAN = pd.Series([1.0, 2, 3], TERMS)
PRECISION = pd.DataFrame([[2, 0.5, 0], [0.5, 3, 1], [0, 1, 4]], TERMS, TERMS)


def test_a_regression_prior_is_matched_to_its_terms():
    plain = bp.LinearRegression(x=X, y=Y, prior_mean=MEAN.to_numpy(), prior_precision=PRECISION.to_numpy())
    turned = PRECISION.iloc[[2, 0, 1], [2, 0, 1]]
    for precision in (PRECISION.iloc[[1, 0, 2], [2, 1, 0]], pl.DataFrame(turned.to_dict("list"))):
        model = bp.LinearRegression(x=X, y=Y, prior_mean=MEAN[::-1], prior_precision=precision)
        assert model.solve().log_evidence == plain.solve().log_evidence
    diagonal = bp.LinearRegression(x=X, y=Y, prior_mean=0, prior_precision=MEAN[::-1].to_dict())
    assert np.diag(diagonal.prior_precision).tolist() == [1, 2, 3]
    assert bp.LinearRegression(x=X.to_numpy(), y=Y, prior_mean=MEAN, prior_precision=1).prior_mean[0] == 1
    with pytest.raises(bp.InputError, match="same labels"):
        bp.LinearRegression(x=X.to_numpy(), y=Y, prior_mean=MEAN[::-1], prior_precision=1)


def test_a_plain_matrix_beside_a_reordered_vector_is_refused_unless_order_is_nothing_to_it():
    with pytest.raises(bp.InputError, match="prior_precision must have labels too"):
        bp.LinearRegression(x=X, y=Y, prior_mean=MEAN[::-1], prior_precision=PRECISION.to_numpy())
    model = bp.LinearRegression(x=X, y=Y, prior_mean=MEAN[::-1], prior_precision=np.eye(3))
    assert model.prior_mean.tolist() == [1, 2, 3]


def test_a_covariance_and_a_prior_mean_follow_the_columns():
    covariance = (X * [1, 5]).cov()
    model = bp.MultivariateGaussianMean(
        x=X, covariance=covariance.iloc[::-1, ::-1], prior_mean={"age": 2, "dose": 1}
    )
    np.testing.assert_array_equal(model.covariance, covariance)
    assert (model.prior_mean.tolist(), model.columns) == ([1, 2], ("dose", "age"))


def test_stated_names_reorder_or_rename():
    np.testing.assert_array_equal(bp.MultivariateGaussian(x=X, columns=["age", "dose"]).x, X.iloc[:, ::-1])
    for mean in ({"A": 2, "D": 1}, {"age": 2, "dose": 1}):
        model = bp.MultivariateGaussian(x=X, columns=["D", "A"], prior_mean=mean)
        assert (model.columns, model.prior_mean.tolist()) == (("D", "A"), [1, 2])
    with pytest.raises(bp.InputError, match="same labels"):
        bp.MultivariateGaussian(x=X, columns=["age", "weight"])


def test_batches_designs_and_true_values_are_matched_to_the_model():
    model = bp.LinearRegression(x=X, y=Y)
    posterior, turned = model.solve(), X[["age", "dose"]]
    assert posterior.update(x=turned, y=Y).log_evidence == posterior.update(x=X, y=Y).log_evidence
    expected = posterior.predictive(X.to_numpy()).mean()
    np.testing.assert_allclose(posterior.predictive(turned).mean(), expected)
    for row in (turned.iloc[0], turned.iloc[0].to_dict()):
        assert posterior.predictive(row).mean() == pytest.approx(expected[0])
    assert model.simulate(0, variance=1, coefficients=MEAN[::-1])[0]["coefficients"].tolist() == [1, 2, 3]
    other = X.rename(columns={"age": "weight"})
    for call in (lambda: posterior.update(x=other, y=Y), lambda: posterior.predictive(other)):
        with pytest.raises(bp.InputError, match="'weight' only in x"):
            call()


def test_categories_and_words_are_matched():
    rows = [pd.Series(list(text)).value_counts() for text in ("aab", "abbb")]
    model = bp.DirichletMultinomial(counts=rows, alpha={"b": 20, "a": 10})
    assert (model.categories, model.solve()["theta"].alpha.tolist()) == (("a", "b"), [13, 24])
    labels = bp.DirichletCategorical(x=list("aab"), alpha={"b": 20, "c": 30, "a": 10})
    assert dict(zip(labels.categories, labels.solve()["theta"].alpha, strict=True))["a"] == 12

    counts = pd.DataFrame({"cash": [3, 0], "lunch": [0, 4]})
    alpha = pd.DataFrame({"lunch": [4, 2], "cash": [3, 1]}, index=["spam", "ham"])
    posterior = bp.MultinomialNaiveBayes(counts=counts, labels=["spam", "ham"], alpha=alpha).solve()
    assert posterior["theta"].alpha.tolist() == [[1, 6], [6, 4]]
    np.testing.assert_array_equal(posterior.classify(counts.iloc[:, ::-1]), posterior.classify(counts.values))


def test_columns_that_repeat_or_whose_numbers_were_reordered_are_refused():
    with pytest.raises(bp.InputError, match="distinct"):
        bp.LinearRegression(x=FRAME.set_axis(["a", "a", "b"], axis=1), y=Y)
    numbered = pd.DataFrame(FRAME.to_numpy())
    with pytest.raises(bp.InputError, match="one order"):
        bp.MultivariateGaussian(x=numbered[[2, 0, 1]]).solve().update(x=numbered)


def test_a_batch_may_name_what_was_only_numbered():
    batch = pd.DataFrame({"u": [1], "v": [2]})
    words = bp.MultinomialNaiveBayes(counts=[[1, 0], [0, 1]], labels=["a", "b"]).solve()
    assert words.update(counts=batch, labels=["a"])["theta"].alpha.tolist() == [[3, 3], [1, 2]]
    assert bp.DirichletMultinomial(counts=[1, 0]).solve().update(counts=batch)["theta"].alpha.tolist() == [
        3,
        3,
    ]


def test_the_components_of_a_mixture_are_matched():
    prior = {"alpha": {"low": 1, "high": 9}, "beta": {"high": 2, "low": 8}, "weights": {"high": 3, "low": 1}}
    model = bp.BetaBinomialMixture(successes=1, trials=2, **prior)
    assert sorted(zip(model.alpha, model.beta, model.weights, strict=True)) == [(1, 8, 1), (9, 2, 3)]


def test_a_users_own_model_is_matched_with_nothing_declared():
    class Own(bp.GammaPoisson):
        second_sample: np.ndarray = field("data", "column", inputs.numbers, "", default=None)
        table: np.ndarray = field("data", "matrix", inputs.matrix, "", default=None)
        slopes: np.ndarray = field("prior", "column", inputs.numbers, "", default=None)

    counts = pd.Series([1, 2], ["u", "v"])
    table = pd.DataFrame({"a": [20, 10], "b": [40, 30]}, ["v", "u"])
    model = Own(counts=counts, table=table, slopes={"b": 2, "a": 1}, second_sample=Y[5:])
    assert (model.table.tolist(), model.slopes.tolist()) == ([[10, 30], [20, 40]], [1, 2])


@pytest.mark.parametrize(
    ("index", "groups"),
    [
        (pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)]), ["y, 1", "x, 2", "x, 1"]),
        (pd.date_range("2020-01-01", periods=3), ["2020-01-03", "2020-01-02", "2020-01-01"]),
    ],
)
def test_tuples_and_dates_match_the_text_that_they_are_written_as(index, groups):
    successes, trials = pd.Series([1, 2, 3], index), pd.Series([10, 20, 30], index)
    model = bp.HierarchicalBinomial(successes=successes, trials=trials, groups=groups)
    assert (model.successes.tolist(), model.trials.tolist()) == ([3, 2, 1], [30, 20, 10])


def test_names_that_differ_only_in_case_never_swap_the_labels():
    data = {"successes": {"new": 1, "old": 2}, "trials": {"new": 10, "old": 20}}
    assert bp.ABTest(**data, arms=["New", "Old"]).successes.tolist() == [1, 2]
    with pytest.raises(bp.InputError, match="same labels"):
        bp.ABTest(**data, arms=["Old", "New"])


def test_replace_takes_one_labelled_field_in_another_order():
    model = bp.ABTest(successes={"a": 1, "b": 5}, trials={"a": 10, "b": 20})
    other = model.replace(successes={"b": 6, "a": 2})
    assert (other.successes.tolist(), other.trials.tolist()) == ([2, 6], [10, 20])
    with pytest.raises(bp.InputError, match="must have labels too"):
        model.replace(successes={"a": 2, "b": 6}, arms=["b", "a"])
    line = bp.LinearRegression(x=X, y=Y, prior_mean=0, prior_precision=np.diag([1, 2, 3]))
    moved = line.replace(prior_mean={"age": 3, "dose": 2, "intercept": 1})
    assert (moved.prior_mean.tolist(), moved.prior_precision.diagonal().tolist()) == ([1, 2, 3], [1, 2, 3])


def test_names_that_are_the_labels_of_the_data_match_whatever_their_own_row_numbers():
    rows = pd.DataFrame({"g": list("ccaab"), "k": [1, 2, 0, 1, 2], "n": [10, 20, 4, 6, 20]})
    sums = rows.groupby("g").sum()
    model = bp.HierarchicalBinomial(successes=sums.k, trials=sums.n, groups=rows.g.drop_duplicates())
    assert (model.groups, model.successes.tolist()) == (("c", "a", "b"), [3, 1, 2])


@pytest.mark.parametrize("index", [list("abcdefgh"), [3, 5, 6, 9, 10, 11, 14, 20]])
def test_a_replaced_column_is_matched_to_the_rows_that_stay(index):
    x = pd.DataFrame({"dose": np.arange(8.0)}, index=index)
    y = 2 * x["dose"] + np.array([0.1, -0.2, 0, 0.3, -0.1, 0.2, -0.3, 0.1])
    model, shuffled = bp.LinearRegression(x=x, y=y * 0.5), y.iloc[[4, 0, 7, 2, 6, 1, 5, 3]]
    np.testing.assert_array_equal(model.replace(prior_shape=2).replace(y=shuffled).y, y)
    with pytest.raises(bp.InputError, match="same labels"):
        model.replace(y=y.set_axis([*index[1:], 99]))


def test_a_shuffled_column_cannot_replace_one_beside_unlabelled_rows():
    model = bp.GammaPoisson(counts=[1, 2, 3], exposure=[1, 2, 4])
    with pytest.raises(bp.InputError, match="one order"):
        model.replace(counts=pd.Series([5, 6, 7]).iloc[::-1])
    assert bp.GammaPoisson(counts=[1, 2, 3]).replace(counts=pd.Series([5, 6, 7]).iloc[::-1]).counts[0] == 7
