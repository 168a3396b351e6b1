"""Naive Bayes against scikit-learn, with equal answers, and its other features at two sizes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import naive_bayes as theirs
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from bayes_ppl import naive_bayes as ours
from bayes_ppl.decisions import Costs, calibrate, evaluate
from benchmarks.timing import Row, allocated, report, timed

PEER = "scikit-learn"
BUDGET = 0.25
#: Rows, columns, classes, and the wanted speed-ups.
GAUSSIAN: list[tuple[int, int, int, tuple[float, ...]]] = [
    (10**6, 50, 5, (3, 5, 3)),
    (300_000, 80, 7, (3,)),
    (3_000_000, 6, 2, (3,)),
    (3000, 6000, 3, (3,)),
    (150_000, 120, 250, (3,)),
    (1000, 50, 5, (3, 2)),
]


def documents(rng: np.random.Generator, size: int, words: int, classes: int) -> tuple[Any, Any]:
    """Return counts of 60 words a row, drawn by Zipf's law from a vocabulary that shifts with the class."""
    y = rng.integers(classes, size=size)
    ranks = (rng.zipf(1.1, (size, 60)) % words).astype(np.int32)
    ranks[:, :6] += y[:, None] * 7
    ends = np.arange(size + 1, dtype=np.int32) * 60
    X = sparse.csr_array((np.ones(ranks.size), ranks.ravel() % words, ends), shape=(size, words))
    X.sum_duplicates()
    return X, y


def shape(X: Any, classes: int) -> str:
    """Return the size of a problem, in words."""
    return f"{'sparse ' * sparse.issparse(X)}{X.shape[0]:,} x {X.shape[1]:,}, {classes} classes"


def megabytes(X: Any) -> float:
    """Return the size of a dense or sparse matrix."""
    return (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes) / 1e6


def against_peer(name: str, size: str, X: Any, y: Any, ratios: tuple[float, ...]) -> Iterator[Row]:
    """Time the fit, the probabilities and one row, as far as there are ``ratios``.

    Memory is what is held beyond the result: the probabilities, or a sparse model's two tables.
    """
    model, peer = (getattr(library, name)().fit(X, y) for library in (ours, theirs))
    # The two libraries' default floors on a Gaussian variance differ a little.
    tolerance = 1e-4 if name == "GaussianNB" else 1e-9
    np.testing.assert_allclose(model.predict_proba(X[::100]), peer.predict_proba(X[::100]), atol=tolerance)
    column = 8 * len(model.classes_) / 1e6
    jobs = [
        ("fit", "fit", (X, y), 2 * column * X.shape[1]),
        ("probabilities", "predict_proba", (X,), column * X.shape[0]),
        ("one row", "predict_proba", (X[:1],), None),
    ]
    for (work, method, arguments, result), ratio in zip(jobs, ratios, strict=False):
        mine, other = (partial(getattr(each, method), *arguments) for each in (model, peer))
        extra = max(allocated(mine) - result, 0) if result and megabytes(X) > 100 else None
        most = None if extra is None else megabytes(X) / 4
        times = timed(mine, BUDGET), PEER, timed(other, BUDGET)
        yield Row(f"{name}, {size}: {work}", *times, ratio, megabytes=extra, most_megabytes=most)


def path_row(rng: np.random.Generator) -> Row:
    """Time 20 smoothing values in 5 folds."""
    X, y = documents(rng, 30_000, 15_000, 20)
    alphas = np.geomspace(1e-3, 10, 20)
    path = ours.smoothing_path(ours.MultinomialNB(), X, y, alphas)
    search = GridSearchCV(
        theirs.MultinomialNB(), {"alpha": alphas}, cv=PredefinedSplit(path.fold), refit=False
    )
    peer_seconds = timed(lambda: search.fit(X, y), 0.01)
    np.testing.assert_allclose(path.accuracy, search.cv_results_["mean_test_score"], atol=1e-4)
    seconds = timed(lambda: ours.smoothing_path(ours.MultinomialNB(), X, y, alphas), 0.01)
    return Row("20 smoothing values x 5 folds, sparse 3e4 x 1.5e4", seconds, "GridSearchCV", peer_seconds, 4)


def sweep(rng: np.random.Generator, size: int) -> Iterator[Row]:
    """Time the features that scikit-learn lacks."""
    y = rng.integers(2, size=size)
    numbers = np.where(rng.random((size, 6)) < 0.05, np.nan, rng.normal(y[:, None] / 2, 1, (size, 6)))
    frame = pd.DataFrame(numbers).add_prefix("x").assign(town=rng.choice(list("abcdef"), size), flag=y > 0.5)
    texts = [" ".join(f"w{rank}" for rank in row) for row in rng.zipf(1.3, (size, 12)) % 20_000 + y[:, None]]
    mixed, text, log_odds = ours.MixedNB().fit(frame, y), ours.TextNB().fit(texts, y), rng.normal(4 * y, 3)
    costs = Costs(false_positive=1, false_negative=5)
    jobs = {
        "MixedNB: fit": lambda: ours.MixedNB().fit(frame, y),
        "MixedNB: probabilities": lambda: mixed.predict_proba(frame),
        "TextNB: fit": lambda: ours.TextNB().fit(texts, y),
        "TextNB: explain a message": lambda: text.explain(texts[0]),
        "Platt calibration": lambda: calibrate(log_odds, y),
        "Nested held-out evaluation of a table": lambda: evaluate(
            ours.MixedNB(), frame, y, costs=costs
        ).table(),
    }
    for work, job in jobs.items():
        yield Row(f"{work}, {size:,} rows", timed(job, 0.03))


def rows() -> Iterator[Row]:
    rng = np.random.default_rng()
    for size, width, classes, ratios in GAUSSIAN:
        y = rng.integers(classes, size=size)
        X: Any = rng.standard_normal((size, width))
        X += rng.normal(20, 0.1, (classes, width))[y]
        yield from against_peer("GaussianNB", shape(X, classes), X, y, ratios)
    for size, ratios in ((10**6, (6, 3)), (10**3, (2, 2))):
        y = rng.integers(5, size=size)
        X = rng.integers(8, size=(size, 20)) + (y[:, None] > 2)
        yield from against_peer("CategoricalNB", shape(X, 5), X, y, ratios)
    X, y = documents(rng, 300_000, 60_000, 7)
    for each in (X, X.astype(np.int64)):
        yield from against_peer("MultinomialNB", f"{each.dtype} {shape(X, 7)}", each, y, (2,))
    X, y = rng.poisson(0.2, (1500, 12_000)).astype(float), rng.integers(6, size=1500)
    yield from against_peer("MultinomialNB", f"dense {shape(X, 6)}", X, y, (2,))
    X, y = documents(rng, 200_000, 100_000, 20)
    yield from against_peer("MultinomialNB", shape(X, 20), X, y, (2, 1.5, 20))
    yield from against_peer("BernoulliNB", shape(X, 20), X, y, (2, 1.5))
    X, y = documents(rng, 5000, 8000, 2)
    yield from against_peer("MultinomialNB", shape(X, 2), X, y, (2, 1.5))
    yield path_row(rng)
    for size in (5_000, 50_000):
        yield from sweep(rng, size)


if __name__ == "__main__":
    report(rows())
