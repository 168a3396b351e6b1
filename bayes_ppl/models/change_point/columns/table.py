"""What the models of several columns share: fields, priors that follow their units, and answers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived, Recomputed, Unchecked
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.multivariate import MultivariateNormal
from bayes_ppl.models.change_point.columns.means import Means
from bayes_ppl.models.change_point.columns.posterior import ColumnsPosterior
from bayes_ppl.models.change_point.columns.weighing import ColumnsWeighing, components, noise_covariance
from bayes_ppl.models.change_point.rivals import answers
from bayes_ppl.models.change_point.rivals.priors import Source, Stated
from bayes_ppl.models.change_point.rivals.season import without_season
from bayes_ppl.models.change_point.scans import obvious_changes
from bayes_ppl.models.change_point.segments import refuse_rounding, rounding
from bayes_ppl.models.change_point.series import Timed
from bayes_ppl.models.conjugate.gaussian.rows import SQUARE, VECTOR, Tabular, brief, square

#: The most columns, and the most numbers in all whose components' rivals are refereed.
WIDEST, MOST_REFEREED = 50, 600


class Columns(Timed, Tabular):
    """Rows in time order, with Gaussian noise of known covariance. A row with a missing value is missing."""

    x: Column = field(
        "data",
        "matrix",
        partial(inputs.matrix, missing=True),
        "the columns, in time order",
        axes=("row", "column"),
    )
    covariance: Column = field(
        "setting",
        "matrix",
        square,
        "the covariance of the noise; estimated if left out",
        default=None,
        axes=SQUARE,
    )
    prior_mean: Column = field(
        "prior", "column", inputs.numbers, "the prior mean row", default=None, axes=VECTOR
    )
    prior_count: Defaulted = field(
        "prior", "number", inputs.positive, "how many rows that is worth", default=None
    )

    outcome = "x"
    #: The most rows, to the power ``cost``, times columns: about a minute's work.
    most_work: ClassVar[int]
    cost: ClassVar[int]
    #: From ``OneGap`` or ``AnyGaps``.
    _along: ClassVar[Callable[..., Array]]

    def _settle(self) -> None:
        super()._settle()
        self._check_lengths()
        rows, width = self.x.shape
        if width > WIDEST:
            raise InputError(f"x must have at most {WIDEST} columns; got {width:,}. Is it transposed?")
        if rows**self.cost * width > self.most_work:
            most = int((self.most_work / width) ** (1 / self.cost))
            raise InputError(f"x must have at most {most:,} rows of {width} columns; got {rows:,}.")
        self._vector("prior_mean", width)
        self._square("covariance", width)
        if self.covariance is None:
            enough = len(self.present) > 2 * width + 2
            if enough and (flat := np.flatnonzero(np.ptp(self.present, axis=0) == 0)).size:
                raise InputError(
                    f"x must have noise in every column; got x[0, {flat[0]}] in a column that never varies. "
                    "Leave it out, or give covariance."
                )
            estimate = (
                noise_covariance(self._adjusted[self.positions]) if enough else np.zeros((width, width))
            )
            self._scale_square(
                "covariance", estimate, f"x has over {2 * width + 2} whole rows, and noise in every column"
            )
        self._require_data("prior_mean")
        self._require_data("prior_count")
        if self.prior_mean is None:
            self._scale(prior_mean=self.present.mean(axis=0))
        if self.prior_count is None:
            away = np.linalg.solve(np.linalg.cholesky(self.covariance), (self.present - self.prior_mean).T)
            self._scale(prior_count=1 / max(1.0, float(np.square(away).mean(axis=0).max())))

    @cached_property
    def observed(self) -> Array:
        return np.where(np.isnan(self.x).any(axis=1, keepdims=True), np.nan, self.x)

    @property
    def positions(self) -> Array:
        return np.flatnonzero(~np.isnan(self.observed[:, 0]))

    @cached_property
    def present(self) -> Array:
        return self.x[self.positions]

    @cached_property
    def _adjusted(self) -> Array:
        if not self.season:
            return self.observed
        return np.column_stack([without_season(each, self.season, None) for each in self.observed.T])

    @cached_property
    def _means(self) -> Means:
        means = Means(self.observed, self.prior_mean, np.linalg.cholesky(self.covariance), self.prior_count)
        refuse_rounding(rounding(means.constant), means.constant)
        return means

    @property
    def _adjusted_means(self) -> Means:
        return Means(self._adjusted, self.prior_mean, self._means.root, self.prior_count)

    def _sources(self) -> list[Source]:
        """Return each component as a series for the rivals."""
        return [
            Source(
                each,
                self._clock,
                Stated(obvious=max(1, obvious_changes(each[self.positions]))),
                seasonal=bool(self.season),
            )
            for each in components(self._adjusted_means.whitened).T.copy()
        ]

    @abstractmethod
    def _weigh(self) -> ColumnsWeighing | None:
        """Return the changes weighed against their rivals; None without ``rivals``."""

    @abstractmethod
    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        """Return, for each draw, the mean of one more row."""

    def _pymc_means(self, *names: str, **shape: Any) -> tuple[Any, list[Any]]:
        import pymc as pm

        covariance, centre = pm.Data("covariance", self.covariance), pm.Data("prior_mean", self.prior_mean)
        spread = covariance / pm.Data("prior_count", self.prior_count)
        return covariance, [pm.MvNormal(name, mu=centre, cov=spread, **shape) for name in names]

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(self._along(values, "mu"), self._means.root)

    def log_likelihood(self, values: Values) -> Array:
        return self.likelihood(values).logpdf(np.nan_to_num(self.observed))[:, self.positions]

    def statistics(self) -> dict[str, Statistic]:
        return self._of_columns(variance=np.nanvar, minimum=np.nanmin, maximum=np.nanmax)

    def answers(self, posterior: ColumnsPosterior) -> Iterator[Answer]:
        def new(values: Values, rng: np.random.Generator) -> Array:
            means = self._following(values, rng)
            return means + rng.multivariate_normal(
                0 * self.prior_mean, self.covariance, len(means), method="cholesky"
            )

        yield Derived("the predictive distribution", posterior.predictive(), new)
        if (weighing := posterior._weighing) is None:
            yield Recomputed(
                "the changes' places", 1 + posterior.change_probability, 1 + self._by_gap(posterior)
            )
            yield Unchecked("prob_change and the best segmentation")
            return
        yield Unchecked(
            "how the components' evidence is combined into prob_change, and what follows from that"
        )
        for number, part in enumerate(weighing.parts, 1):
            rough = max(each.rounding for each in part.weighing.readings) > answers.MOST_ROUNDING
            if rough or self.x.size > MOST_REFEREED:
                yield Unchecked(f"the rivals of component {number}")
            else:
                yield from answers.evidence(part.weighing, f"component {number}'s rivals")[0]

    def _by_gap(self, posterior: ColumnsPosterior) -> Array:
        if "change" in posterior:
            return posterior["change"].mean()
        return posterior["change_index"].pdf(np.arange(1, len(self.x)))

    def _describe_means(self) -> str:
        return (
            f"each mean ~ Normal({brief(self.prior_mean)}, covariance / {self.prior_count:.6g}), where "
            f"covariance = {brief(self.covariance)}{self._scaled_note()}"
        )
