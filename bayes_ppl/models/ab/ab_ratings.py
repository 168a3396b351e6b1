"""Which of several arms has the best mean rating."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.labels import encode
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions import multinomial
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.model import DrawnModel, control_among, lift_statistics
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.proportions.dirichlet_multinomial import DirichletMultinomial

if TYPE_CHECKING:
    import pymc as pm

_MOST_SCORES = 101
_counts: Any = DirichletMultinomial.specs["counts"].check


class ABRatings(DrawnModel):
    """Ratings on a fixed scale in two or more arms, compared by exact draws on their mean.

    Give ``x`` with one rating and one label for each user, or ``counts`` with a row for each arm and a
    column for each score. Left out, ``scores`` are the ratings seen, or 1, 2, 3 and so on for ``counts``.
    The model keeps only the counts. The posterior's ``predictive(trials=1)`` is each arm's new counts.

    Examples
    --------
    >>> model = ABRatings(x=[1, 5, 4, 5, 2, 5], arms=list("ABABAB"), scores=[1, 2, 3, 4, 5])
    >>> model.counts
    array([[1., 1., 0., 1., 0.],
           [0., 0., 0., 0., 3.]])
    """

    x: Column = field("data", "column", inputs.numbers, "the rating of each user", default=None)
    counts: Column = field("data", "matrix", _counts, "or each score's count", default=None)
    arms: Names = field("data", "labels", None, "the arm of each row; labels may repeat", default=None)
    scores: Column = field("setting", "column", inputs.numbers, "the possible ratings", default=None)
    alpha: float = field("prior", "number", inputs.positive, "the prior count of each score", default=1.0)

    outcome = "counts"
    metric = "mean rating"
    _alternative_priors: ClassVar = {"alpha 0.25": {"alpha": 0.25}, "alpha 1": {}}
    equations = (
        r"\theta_j \sim \mathrm{Dirichlet}(\alpha, \dots, \alpha)",
        r"k_j \mid \theta_j \sim \mathrm{Multinomial}(n_j, \theta_j)",
    )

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
        counts, names = _tabulate(scores, self.x, self.counts, self.arms)
        counts.flags.writeable = scores.flags.writeable = False
        self._set(
            x=None, counts=counts, arms=names, scores=scores, control=control_among(names, self.control)
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.arms

    @classmethod
    def example(cls) -> Self:
        return cls(counts=[[9, 14, 25, 12], [5, 11, 27, 19]], alpha=2)

    def _joint(self, alpha: Array) -> dict[str, Any]:
        return {
            "factors": {"theta": Dirichlet(alpha)},
            "dims": {"theta": ["arm", "score"], "counts": ["arm", "score"]},
            "coords": {"arm": self.arms, "score": [f"{score:.15g}" for score in self.scores]},
        }

    def solve(self) -> ArmsPosterior:
        """Return the posterior: each arm's counts add to ``alpha``, and its mean rating is drawn."""
        alpha = self.alpha + self.counts
        joint, shares = self._joint(alpha), alpha / alpha.sum(axis=1, keepdims=True)

        def draw(size: int, rng: np.random.Generator) -> Array:
            return np.transpose([Dirichlet(a).draw(rng, (size, len(a))) @ self.scores for a in alpha])

        def predictive(trials: int = 1) -> multinomial.DirichletMultinomial:
            return multinomial.DirichletMultinomial(inputs.count("trials", trials), alpha)

        return ArmsPosterior(
            self,
            **joint,
            comparison=self._monte_carlo(draw, logarithmic=False),
            log_evidence=lambda: self._log_evidence_at(Joint(**joint), theta=shares),
            predictive=predictive,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._joint(self.counts)["coords"]) as model:
            counts, each = self._data("counts"), self._data("alpha") * np.ones(self.counts.shape)
            theta = pm.Dirichlet("theta", a=each, dims=("arm", "score"))
            pm.Multinomial("counts", n=counts.sum(axis=1).astype("int64"), p=theta, observed=counts)
        return model

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(np.full(self.counts.shape, self.alpha)))

    def describe_prior(self) -> str:
        return f"in each arm, theta ~ Dirichlet({self.alpha:.12g} for each of {len(self.scores)} scores)"

    def likelihood(self, values: Values) -> multinomial.Multinomial:
        return multinomial.Multinomial(self.counts.sum(axis=1), values["theta"])

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.counts / self.counts.sum(axis=1, keepdims=True)}

    def observed_metric(self) -> Array | None:
        return self.tally()["mean"] if self.alpha <= 1 else None

    def tally(self) -> dict[str, Any]:
        mean = self.maximum_likelihood()["theta"] @ self.scores
        return {"ratings": self.counts.sum(axis=1).astype(int), "mean": mean}

    def statistics(self) -> dict[str, Statistic]:
        sizes = self.counts.sum(axis=1)
        overall = {"mean rating": lambda data: data.sum(axis=1) @ self.scores / max(sizes.sum(), 1)}
        return overall | lift_statistics(
            self, lambda data: data @ self.scores / np.maximum(sizes, 1), sizes > 0
        )

    def _extended(self, data: Mapping[str, Any]) -> Self:
        x, counts = data.get("x"), data.get("counts")
        _either(x, counts)
        if x is None:
            counts, arms = _tabulate(
                self.scores, None, _counts("counts", counts), data.get("arms", self.arms)
            )
        else:
            counts, arms = _tabulate(self.scores, inputs.numbers("x", x), None, data.get("arms"))
        return self.replace(counts=np.vstack([self.counts, counts]), arms=self.arms + arms)


def _either(x: Any, counts: Any) -> None:
    if (x is None) == (counts is None):
        raise InputError(f"give either x or counts; got {'neither' if x is None else 'both'}.")


def _tabulate(scores: Array, x: Any, counts: Any, arms: Any) -> tuple[Array, tuple[str, ...]]:
    """Return each arm's count of each score, and the arms, from ``x`` or else ``counts``."""
    raw = counts is None
    if arms is None and raw:
        raise InputError("arms must give the label of each rating in x; got arms=None.")
    labels = rows.default_arms(len(counts)) if arms is None else arms
    codes, names = encode("arms", labels, sort=raw, most=rows.MOST_ARMS)
    inputs.same_length(**{"x": x} if raw else {"counts": counts}, arms=codes)
    table = np.zeros((len(names), len(scores)))
    if raw:
        inputs.require("x", x, np.isin(x, scores), "be one of scores")
        order = np.argsort(scores)
        cells = codes * np.intp(len(scores)) + order[np.searchsorted(scores[order], x)]
        table += np.bincount(cells, minlength=table.size).reshape(table.shape)
    else:
        inputs.same_length(scores=scores, **{"a row of counts": counts.T})
        np.add.at(table, codes, counts)
    return table, names
