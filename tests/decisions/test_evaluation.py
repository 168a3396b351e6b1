"""Held-out evaluation lets nothing leak, and calibration mends overconfidence."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_ppl.core.inputs import InputError
from bayes_ppl.decisions import CalibratedNB, Costs, evaluate
from bayes_ppl.naive_bayes import CategoricalNB, GaussianNB, MixedNB, MultinomialNB, TextNB


def echoes(size, classes=2):
    """One weak measurement repeated eight times, which Naive Bayes counts eight times."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=size)
    return np.tile(rng.normal(y)[:, None], 8), y


@pytest.mark.parametrize("form", ["text", "table", "sparse"])
def test_repeated_rows_with_random_labels_cannot_be_memorised(form):
    rng = np.random.default_rng(0)
    ids, y = np.tile(np.arange(200), 4), np.tile(rng.integers(2, size=200), 4)
    classifier, X = {
        "text": (
            TextNB(),
            [f"Word{i} hello" if row % 3 else f"hello, WORD{i}!" for row, i in enumerate(ids)],
        ),
        "table": (MixedNB(), pd.DataFrame({"name": ids.astype(str), "blank": np.nan})),
        "sparse": (MultinomialNB(), sparse.eye_array(200, format="csr")[ids]),
    }[form]
    held, leaky = evaluate(classifier, X, y), evaluate(classifier, X, y, groups=np.arange(800))
    assert held.repeats == 600
    assert (held.fold.reshape(4, 200) == held.fold[:200]).all()
    assert held.scores()["accuracy"] < 0.62
    assert leaky.scores()["accuracy"] > 0.95


def test_matches_in_a_coarse_table_are_not_taken_for_copies():
    y = np.arange(100) % 2
    assert evaluate(CategoricalNB(), y[:, None], y).scores()["accuracy"] == 1


def test_a_rows_label_has_no_say_in_its_own_probability(monkeypatch):
    X, y = echoes(200)
    first = evaluate(GaussianNB(), X, y)
    monkeypatch.setattr("bayes_ppl.decisions.calibration.evaluation.assign_folds", lambda *_: first.fold)
    held = first.fold == 0
    kept, flipped = (evaluate(GaussianNB(), X, labels).probabilities() for labels in (y, y ^ held))
    assert (kept[held] == flipped[held]).all()
    assert (kept[~held] != flipped[~held]).any()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_mends_double_counting(method, classes):
    costs = Costs(false_positive=1, false_negative=5) if classes == 2 else None
    result = evaluate(GaussianNB(), *echoes(3000, classes), calibration=method, costs=costs, folds=3)
    raw, calibrated = result.scores("raw"), result.scores()
    assert calibrated["calibration_error"] < raw["calibration_error"] / 4
    for name in {"log_loss", "brier_score", "expected_cost"} & set(raw):
        assert calibrated[name] < raw[name]


def test_a_calibrated_pipeline_rebases_by_bayes_rule():
    X, y = echoes(200)
    model = CalibratedNB(make_pipeline(StandardScaler(), GaussianNB())).fit(X, y)
    want = model.predict_proba(X) * [0.99 / (1 - y.mean()), 0.01 / y.mean()]
    np.testing.assert_allclose(
        model.rebase(0.3).rebase(0.01).predict_proba(X), want / want.sum(1, keepdims=True)
    )


def test_a_class_too_small_to_hold_out_is_named():
    X, y = echoes(40)
    with pytest.raises(InputError, match="too few of 7"):
        evaluate(GaussianNB(), X, np.where(np.arange(40) < 2, 7, y))


def test_a_column_of_many_levels_is_learnt_when_matches_differ_in_label():
    rng = np.random.default_rng(0)
    state = rng.integers(30, size=1500)
    y = rng.random(1500) < np.where(state % 2, 0.9, 0.1)
    held = evaluate(CategoricalNB(), state[:, None], y, folds=3)
    assert held.scores()["accuracy"] == pytest.approx(0.9, abs=0.03)
    chances = held.model.predict_proba(np.arange(30)[:, None])[:, 1]
    assert chances.reshape(15, 2).mean(axis=0) == pytest.approx([0.1, 0.9], abs=0.04)


def test_many_copies_with_one_label_each_stay_together():
    ids, y = np.tile(np.arange(40), 20), np.tile(np.arange(40) % 2, 20)
    assert evaluate(CategoricalNB(), ids[:, None], y, calibration=None).repeats == 760


@pytest.mark.parametrize("key", ["id", 0])
def test_an_ignored_id_does_not_hide_copies(key):
    ids, y = np.tile(np.arange(100), 4), np.tile(np.random.default_rng(0).integers(2, size=100), 4)
    X = pd.DataFrame({"id": range(400), "name": ids.astype(str)})
    held = evaluate(MixedNB(types={key: "ignore"}), X, y, calibration=None)
    assert held.repeats == 300
    assert held.scores()["accuracy"] < 0.65


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda X, y: evaluate(GaussianNB, X, y), r"such as GaussianNB\(\)"),
        (lambda X, y: evaluate(GaussianNB(), X[:, 0], y), r"columns; got shape \(30,\)"),
        (lambda X, y: evaluate(GaussianNB(), X[:, :0], y), r"columns; got shape \(30, 0\)"),
        (lambda X, y: evaluate(GaussianNB(), X, y, calibration=None).scores("calibrated"), "version must"),
    ],
)
def test_common_slips_are_named(slip, message):
    with pytest.raises(InputError, match=message):
        slip(*echoes(30))


def test_by_default_probabilities_that_are_right_already_are_left_alone():
    X, y = echoes(300)
    right, echoed = (CalibratedNB(GaussianNB()).fit(columns, y) for columns in (X[:, :1], X))
    assert right.maps_ is None
    raw = GaussianNB().fit(X[:, :1], y)
    np.testing.assert_allclose(right.predict_proba(X[:, :1]), raw.predict_proba(X[:, :1]))
    np.testing.assert_allclose(
        right.rebase(0.1).predict_proba(X[:, :1]), raw.rebase(0.1).predict_proba(X[:, :1])
    )
    # Counting the measurement once is the right answer.
    assert np.abs(echoed.predict_proba(X) - raw.predict_proba(X[:, :1])).mean() < 0.05


@pytest.mark.parametrize("calibration", ["auto", None])
def test_a_classifier_is_held_against_the_base_rate(calibration):
    X, y = echoes(400)
    assert evaluate(GaussianNB(), X, y, calibration=calibration, folds=2).beats_base_rate
    noise = evaluate(GaussianNB(), X, np.arange(400) % 10 == 0, calibration=calibration, folds=2)
    assert not noise.beats_base_rate
    assert "learnt nothing" in repr(noise)
    base = dict(zip(noise.table()["metric"], noise.table()["base rate"], strict=True))
    entropy = -0.9 * np.log(0.9) - 0.1 * np.log(0.1)
    assert [base["accuracy"], base["log loss"], base["brier score"]] == pytest.approx([0.9, entropy, 0.09])


def test_a_table_read_once_scores_as_one_read_for_each_fold():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    towns = np.append(rng.choice(["a", "b", None], 59), "only here")
    X = pd.DataFrame(
        {"x": np.where(towns == "a", np.nan, rng.normal(y)), "town": towns, "flag": rng.random(60) < y / 2}
    )
    X["z"] = rng.normal(size=60)
    once, afresh = (evaluate(each, X, y, calibration=None) for each in (MixedNB(), make_pipeline(MixedNB())))
    np.testing.assert_allclose(once.probabilities("raw"), afresh.probabilities("raw"), rtol=1e-12)
    np.testing.assert_allclose(once.model.predict_proba(X), afresh.model.predict_proba(X), rtol=1e-12)
