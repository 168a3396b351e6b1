"""Naive Bayes for a table of numbers, categories and booleans, taken as it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_ppl.core.inputs import Array, InputError, choice, numbers
from bayes_ppl.naive_bayes.base import NaiveBayes
from bayes_ppl.naive_bayes.blocks import Matrix, is_sparse
from bayes_ppl.naive_bayes.categorical import LevelTable
from bayes_ppl.naive_bayes.gaussian_likelihood import GaussianLikelihood
from bayes_ppl.naive_bayes.labelled import Labelled, listed
from bayes_ppl.naive_bayes.levels import Coded, LevelTally, code_columns, code_matrix, count_levels
from bayes_ppl.naive_bayes.likelihood import Contrast, Scores, Terms, pseudo_counts
from bayes_ppl.naive_bayes.moments import Moments, moments
from bayes_ppl.naive_bayes.reading import read_table

TYPES = ("gaussian", "categorical", "bernoulli", "ignore")
#: The type of a column that has shown no value yet; a later batch may settle it.
EMPTY = "empty"
NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Parts:
    """The numeric and the categorical columns of a table, where each stands in it, and any names."""

    numbers: Matrix
    coded: Coded
    types: tuple[str, ...]
    names: Array | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], len(self.types)

    def __getitem__(self, rows: Array) -> Parts:
        return Parts(self.numbers[rows], self.coded[rows], self.types, self.names)

    def used(self) -> Iterator[Array]:
        """Yield each column that is not ignored, as numbers or codes in which NaN is missing."""
        yield from self.numbers.T
        for cells, levels in zip(self.coded.cells.T, self.coded.levels, strict=True):
            yield np.where(cells == len(levels), np.nan, cells)


def _places(types: Any) -> tuple[Array, Array]:
    """Return the numeric and the categorical columns. An empty one is in both, and can become either."""
    return (
        np.array([j for j, kind in enumerate(types) if kind in ("gaussian", EMPTY)], dtype=np.intp),
        np.array(
            [j for j, kind in enumerate(types) if kind in ("categorical", "bernoulli", EMPTY)], dtype=np.intp
        ),
    )


@dataclass(frozen=True)
class MixedTally:
    """The tallies of both kinds of column."""

    moments: Moments
    levels: LevelTally
    types: tuple[str, ...]

    def __add__(self, later: MixedTally) -> MixedTally:
        numeric, labelled = (
            np.isin(*pair) for pair in zip(_places(self.types), _places(later.types), strict=True)
        )
        gaussian, kept = self.moments.select(numeric), np.flatnonzero(labelled).tolist()
        levels = LevelTally([self.levels.levels[j] for j in kept], [self.levels.counts[j] for j in kept])
        return MixedTally(gaussian + later.moments, levels + later.levels, later.types)


@dataclass(frozen=True)
class Product:
    """The product of the likelihoods of the numeric and the categorical columns."""

    gaussian: GaussianLikelihood
    table: LevelTable
    types: tuple[str, ...]

    def check(self) -> None:
        self.gaussian.check()

    def scorer(self, data: Parts) -> Callable[[slice], Scores]:
        numeric, labelled = self.gaussian.scorer(data.numbers), self.table.scorer(data.coded)

        def score(rows: slice) -> Scores:
            finite, vetoes = labelled(rows)
            return Scores(finite + numeric(rows).finite, vetoes)

        return score

    def terms(self, row: Parts) -> Terms:
        numeric, labelled = _places(self.types)
        a, b = self.gaussian.terms(row.numbers), self.table.terms(row.coded)
        columns = np.concatenate([numeric[a.columns], labelled[b.columns]])
        order, values = np.argsort(columns), [*a.values, *b.values]
        finite = np.hstack([a.scores.finite, b.scores.finite])[:, order]
        vetoes = b.scores.vetoes
        if vetoes is not None:
            vetoes = np.hstack([np.zeros_like(a.scores.finite), vetoes])[:, order]
        skipped = {numeric[j]: why for j, why in a.skipped} | {labelled[j]: why for j, why in b.skipped}
        return Terms(
            columns[order], [values[i] for i in order], Scores(finite, vetoes), sorted(skipped.items())
        )

    def contrast(self, k: int, rest: Array) -> Contrast:
        size = len(self.types)
        signs, evidence, expected = np.empty(size, dtype=object), np.zeros(size), np.zeros(size)
        parts = (self.gaussian.contrast(k, rest), self.table.contrast(k, rest))
        for columns, part in zip(_places(self.types), parts, strict=True):
            signs[columns], evidence[columns], expected[columns] = part
        return Contrast(signs.tolist(), evidence, expected)


def _infer(name: str, column: pd.Series) -> str:
    if column.dtype.kind in "mMc":
        raise InputError(
            f"column {name!r} must hold numbers, labels or booleans; got {column.dtype}. "
            f"Convert it, or pass types={{{name!r}: 'ignore'}}."
        )
    if column.isna().all():
        return EMPTY
    content = infer_dtype(column, skipna=True)
    if content in ("mixed", "mixed-integer") and len(set(column.dropna().map(type))) > 1:
        code_columns([column], len(column))  # What cannot even be a label gets its own error.
        raise InputError(
            f"column {name!r} must hold one kind of value; got numbers among other things. "
            f"Clean it, or pass types={{{name!r}: 'categorical'}}."
        )
    return "gaussian" if content in NUMERIC else "bernoulli" if content == "boolean" else "categorical"


class MixedNB(NaiveBayes):
    """Naive Bayes for a pandas or polars data frame, or rows of mixed values, missing cells and all.

    Numbers are Gaussian, booleans Bernoulli, the rest categorical. ``types`` overrides that by column
    name or position, with ``"gaussian"``, ``"categorical"``, ``"bernoulli"`` or ``"ignore"``. ``alpha`` and
    ``estimate`` are as in ``CategoricalNB``, ``var_smoothing`` and ``gaussian_estimate`` as in
    ``GaussianNB``.

    Examples
    --------
    >>> rows = [[8.1, "yes"], [6.5, "yes"], [9.0, "no"], [7.2, "yes"], [4.5, "no"], [5.5, "yes"], [6.0, "no"]]
    >>> model = MixedNB().fit(rows, list("SSSSPPP"))
    >>> model.predict_proba([[7.5, "no"]]).round(4).tolist()
    [[0.005, 0.995]]
    """

    def __init__(
        self,
        *,
        types: Mapping[Any, str] | None = None,
        alpha: float = 1.0,
        var_smoothing: float | None = None,
        fit_prior: bool = True,
        class_prior: Any = None,
        estimate: str = "mean",
        gaussian_estimate: str = "ml",
    ) -> None:
        self.types = types
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.estimate = estimate
        self.gaussian_estimate = gaussian_estimate

    def _given_types(self, names: list[str]) -> list[str]:
        if not isinstance(self.types, Mapping | None):
            raise InputError(f"types must map columns to their types; got types={self.types!r:.60}.")
        types, places = [EMPTY] * len(names), {key: j for j, name in enumerate(names) for key in (j, name)}
        for key, kind in (self.types or {}).items():
            if key not in places:
                raise InputError(f"types must name columns of X, which are {listed(names)}; got {key!r}.")
            types[places[key]] = choice(f"types[{key!r}]", kind, TYPES)
        return types

    def _read(self, X: Any, reset: bool, learning: bool = False) -> Parts:
        if isinstance(X, Parts):
            self.n_features_in_ = len(X.types)
            if X.names is not None:
                self.feature_names_in_ = X.names
            return X
        table = read_table(self, X, reset)
        names = list(self._names(None))
        types = self._given_types(names) if reset else list(self._tally.types)
        if reset or learning:
            for j in [j for j, kind in enumerate(types) if kind == EMPTY]:
                whole = "bernoulli" if getattr(table, "dtype", None) == np.bool_ else "gaussian"
                types[j] = _infer(names[j], table[j]) if isinstance(table, list) else whole
        numeric, labelled = _places(types)
        if isinstance(table, list):
            size = len(table[0])
            values = np.full((size, len(numeric)), np.nan)
            for i, j in enumerate(numeric):
                if types[j] != EMPTY:
                    values[:, i] = numbers(f"column {names[j]!r}", table[j], missing=True)
            coded = code_columns([table[j] for j in labelled], size)
        else:
            values = table if len(numeric) == len(types) else table[:, numeric]
            if is_sparse(table) and len(labelled):
                coded = code_matrix(table[:, labelled])
            else:
                coded = code_columns([table[:, j] for j in labelled], table.shape[0])
        for j, levels in zip(labelled, coded.levels, strict=True):
            if (
                types[j] == "bernoulli"
                and not coded.direct
                and (odd := [v for v in levels if v not in (0, 1)])
            ):
                raise InputError(f"column {names[j]!r} must hold booleans, or 0 and 1; got {listed(odd, 3)}.")
        return Parts(values, coded, tuple(types), vars(self).get("feature_names_in_"))

    def _read_batch(self, X: Any, first: bool) -> Parts:
        return self._read(X, reset=first, learning=True)

    def _extent(self, data: Parts) -> Any:
        return data.numbers if is_sparse(data.numbers) else data

    def _count(self, data: Parts, rows: Labelled) -> MixedTally:
        both = [[False, True] if data.types[j] == "bernoulli" else [] for j in _places(data.types)[1]]
        levels = count_levels(data.coded, rows)
        levels = LevelTally.declared(both, rows.classes) + levels if any(both) else levels
        return MixedTally(moments(data.numbers, rows), levels, data.types)

    def _estimate(self, tally: MixedTally) -> Product:
        names = self._names(None)
        numeric, labelled = ([names[j] for j in columns] for columns in _places(tally.types))
        gaussian = GaussianLikelihood(tally.moments, self.var_smoothing, self.gaussian_estimate, numeric)
        added = pseudo_counts(self)
        return Product(gaussian, LevelTable(tally.levels, added, len(gaussian.mean), labelled), tally.types)

    @property
    def types_(self) -> dict[str, str]:
        """The type of each column; ``"empty"`` if it has shown no value."""
        return dict(zip(self._names(None), self._tally.types, strict=True))

    @property
    def theta_(self) -> Array:
        """The mean of each numeric column (columns) in each class (rows)."""
        return self._likelihood.gaussian.mean

    @property
    def var_(self) -> Array:
        """The variance of each numeric column (columns) in each class (rows)."""
        return self._likelihood.gaussian.fitted_variance

    def gaussian_likelihood(self) -> tuple[GaussianLikelihood, Array]:
        """Return the fitted densities, and the columns of X that they describe."""
        self._need_fit()
        return self._likelihood.gaussian, _places(self._tally.types)[0]
