"""Which of several arms has the best mean rating."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import ROW
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.labels import encode
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions import multinomial
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.models.ab import answers, rows
from bayes_ppl.models.ab.batches import BatchesModel
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.proportions.dirichlet_multinomial import DirichletMultinomial
from bayes_ppl.models.conjugate.proportions.dirichlet_prior import update

if TYPE_CHECKING:
    import pymc as pm

_MOST_SCORES = 101
_counts: Any = DirichletMultinomial.specs["counts"].check


class ABRatings(BatchesModel):
    """Ratings on a fixed scale in two or more arms, compared by exact draws on their mean.

    Parameters
    ----------
    x : array_like, optional
        One rating for each user. The model keeps only their counts.
    counts : array_like, optional
        Or a table with a row for each arm or batch, and a column for each score.
    arms, strata : array_like, optional
        The arm of each row, and its batch, day or segment, as in ``ABTest``.
    scores : array_like, optional
        The possible ratings. Left out, they are those seen, or 1, 2, 3 and so on for ``counts``.
    alpha : float
        The prior count of each score.

    Examples
    --------
    >>> model = ABRatings(x=[1, 5, 4, 5, 2, 5], arms=list("ABABAB"), scores=[1, 2, 3, 4, 5])
    >>> model.counts
    array([[1., 1., 0., 1., 0.],
           [0., 0., 0., 0., 3.]])
    """

    x: Column = field("data", "column", inputs.numbers, "the rating of each user", default=None)
    counts: Column = field(
        "data", "matrix", _counts, "or each score's count", default=None, axes=(ROW, "score")
    )
    scores: Column = field(
        "setting", "column", inputs.numbers, "the possible ratings", default=None, names="score"
    )
    alpha: float = field("prior", "number", inputs.positive, "the prior count of each score", default=1.0)

    outcome = "counts"
    metric = "mean rating"
    _alternative_priors: ClassVar = {"alpha 0.25": {"alpha": 0.25}, "alpha 1": {}}
    equations = (
        r"\theta_j \sim \mathrm{Dirichlet}(\alpha, \dots, \alpha)",
        r"k_j \mid \theta_j \sim \mathrm{Multinomial}(n_j, \theta_j)",
    )

    def _axes_of(self, name: str, value: Any) -> tuple[str | None, ...]:
        """Only columns that are headed by numbers name the scores."""
        if name == "counts" and np.asarray(list(getattr(value, "columns", ["text"]))).dtype.kind not in "iuf":
            return ROW, None
        return super()._axes_of(name, value)

    def _settle(self) -> None:
        _either(self.x, self.counts)
        raw, scores = self.counts is None, self.scores
        if scores is None:
            scores = np.unique(self.x) if raw else np.arange(1.0, self.counts.shape[1] + 1)
        if not 2 <= len(np.unique(scores)) == len(scores) <= _MOST_SCORES:
            raise InputError(
                f"scores must be from 2 to {_MOST_SCORES} different numbers; got {len(scores):,} values, "
                f"{len(np.unique(scores)):,} of them different."
            )
        if raw:
            given = {"x": self.x, "arms": self.arms, "strata": self.strata}
            self._set(**_tabulate(scores, **given), x=None, _raw=rows.sample(**given))
        inputs.same_length(scores=scores, **{"a row of counts": self.counts.T})
        self._code_arms(len(self.counts))
        self._sum_rows("counts")
        self.counts.flags.writeable = scores.flags.writeable = False
        self._set(scores=scores)
        self._arrange()

    @classmethod
    def example(cls) -> Self:
        return cls(counts=[[9, 14, 25, 12], [5, 11, 27, 19]], alpha=2)

    @property
    def _sizes(self) -> Array:
        return self.counts.sum(axis=1)

    def _totals(self, data: Array) -> Array:
        return data @ self.scores

    def _unit_variance(self) -> float:
        shares = self.counts.sum(axis=0) / max(self.counts.sum(), 1)
        return shares @ np.square(self.scores - shares @ self.scores)

    def _joint(self, alpha: Array) -> dict[str, Any]:
        coords = self._cells.coords | {"score": tuple(f"{score:.15g}" for score in self.scores)}
        dims = {"theta": list(coords)} | ({"counts": ["arm", "score"]} if self._one_row_each else {})
        return {"factors": {"theta": Dirichlet(alpha)}, "dims": dims, "coords": coords}

    def _prior(self) -> Array:
        share = np.ones(self._cells.shape) * self._cells.prior_share
        return share[..., None] * np.full(len(self.scores), self.alpha)

    def _cell_counts(self) -> Array:
        return np.moveaxis(self._cells.sums(self.counts.T), 0, -1)

    def solve(self) -> ArmsPosterior:
        """Return the posterior: each arm's counts add to ``alpha``.

        Its ``predictive(trials=1)`` is each arm's counts among that many new ratings.
        """
        alpha = update(self._prior(), self._cell_counts())
        joint, shares = self._joint(alpha), alpha / alpha.sum(axis=-1, keepdims=True)

        def draw(size: int, rng: np.random.Generator) -> Array:
            cells = alpha.reshape(-1, len(self.scores))
            means = np.transpose([Dirichlet(a).draw(rng, (size, len(a))) @ self.scores for a in cells])
            return (
                means.reshape(size, *self._cells.shape) @ self._cells.weights if self._cells.strata else means
            )

        def predictive(trials: int = 1) -> multinomial.DirichletMultinomial:
            return multinomial.DirichletMultinomial(inputs.count("trials", trials), alpha)

        return ArmsPosterior(
            self,
            **joint,
            comparison=self._monte_carlo(draw),
            log_evidence=lambda: self._log_evidence_at(Joint(**joint), theta=shares),
            predictive=predictive,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        coords = self._joint(self.counts)["coords"]
        with pm.Model(coords=coords) as model:
            counts, share = self._data("counts"), answers.pymc_prior_share(self, self.counts.sum(axis=1))
            each = (self._data("alpha") * share * np.ones(self._cells.shape))[..., None] * np.ones(
                len(self.scores)
            )
            theta = pm.Dirichlet("theta", a=each, dims=tuple(coords))[answers.pymc_rows(self)]
            pm.Multinomial("counts", n=counts.sum(axis=1).astype("int64"), p=theta, observed=counts)
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        return answers.over_strata(
            self, (values["theta"] * self.scores).sum(axis=-1), self.counts.sum(axis=1)
        )

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.multinomial(1, values["theta"] / values["theta"].sum(axis=-1, keepdims=True))

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        if self._raw:
            counted = (
                _tabulate(self.scores, **self._raw)
                if len(self._raw["x"]) < self.counts.sum()
                else self.fields()
            )
            scores = self.scores.tolist()
            yield answers.recount(
                self._raw, "x", counted, counted["counts"], lambda each: list(map(each.count, scores))
            )

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(self._prior()))

    def describe_prior(self) -> str:
        prior = f"theta ~ Dirichlet({self.alpha:.12g} for each of {len(self.scores)} scores)"
        return f"in each arm, {prior}{self._strata_note()}"

    def likelihood(self, values: Values) -> multinomial.Multinomial:
        return multinomial.Multinomial(self._sizes, self._cells.spread(values["theta"]))

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        counts = self._cell_counts()
        return {"theta": counts / counts.sum(axis=-1, keepdims=True)}

    def observed_metric(self) -> Array | None:
        return self._observed_metric() if self.alpha <= 1 else None

    def tally(self) -> dict[str, Any]:
        return {"ratings": self._cells.by_arm(self._sizes).astype(int)} | self._means("mean")

    def statistics(self) -> dict[str, Statistic]:
        overall = {"mean rating": lambda data: data.sum(axis=1) @ self.scores / max(self.counts.sum(), 1)}
        return overall | self._batch_statistics()

    def _extended(self, data: Mapping[str, Any]) -> Self:
        _either(data.get("x"), data.get("counts"))
        if data.get("x") is not None:
            data = _tabulate(
                self.scores, inputs.numbers("x", data["x"]), data.get("arms"), data.get("strata")
            )
        counts = _counts("counts", data["counts"])
        inputs.same_length(scores=self.scores, **{"a row of counts": counts.T})
        return self._with_rows(data, counts=counts)


def _either(x: Any, counts: Any) -> None:
    if (x is None) == (counts is None):
        raise InputError(f"give either x or counts; got {'neither' if x is None else 'both'}.")


def _tabulate(scores: Array, x: Any, arms: Any, strata: Any = None) -> dict[str, Any]:
    """Return the data fields, with a row of counts for each arm and stratum, from one rating a row."""
    if arms is None:
        raise InputError("arms must give the label of each rating in x; got arms=None.")
    x, (codes, names) = np.asarray(x), encode("arms", arms, sort=True, most=rows.MOST_ARMS)
    inputs.same_length(x=x, arms=codes)
    inputs.require("x", x, np.isin(x, scores), "be one of scores")
    within, layers = (0, ()) if strata is None else rows.encode_strata(strata, len(x), sort=True)
    rows.limit_cells(len(names), depth := len(layers) or 1)
    order = np.argsort(scores)
    cells = (codes * np.intp(depth) + within) * len(scores) + order[np.searchsorted(scores[order], x)]
    counts = np.bincount(cells, minlength=len(names) * depth * len(scores)).reshape(-1, len(scores))
    return {"counts": counts.astype(float)} | rows.label_cells(names, layers)
