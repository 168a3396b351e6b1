"""What all conjugate pairs share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Predicted
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

#: A prior that follows the data weighs this much of one observation.
WEAK = 0.01
#: Predictives are checked on this many new trials or points too, where doubt about the parameters shows.
SEVERAL = 40


class Conjugate(Model):
    """A model whose posterior is of the same family as its prior."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Inherited prior fields would otherwise come before the data, in help and in printing.
        cls.specs = dict(sorted(cls.specs.items(), key=lambda item: "dsp".index(item[1].role[0])))

    def _posterior[P: Posterior](
        self,
        predictive: Callable[..., Distribution],
        log_evidence: Callable[[], float] | float | EllipsisType | None = ...,
        kind: type[P] = Posterior,  # type: ignore[assignment]
        **after: Any,
    ) -> P:
        """Return the posterior, which is this model's prior with the fields ``after`` the data.

        Left out, the evidence is read off at the posterior's ``_centre``.
        """
        updated = unchecked(self, **after)
        joint = updated.prior_distribution()
        if log_evidence is ...:
            log_evidence = lambda: self._log_evidence_at(joint, **updated._centre())  # noqa: E731
        given: Any = {
            "marginals": joint,
            "dims": joint.dims,
            "coords": joint.coords,
            "predictive": predictive,
        }
        return kind(self, joint.factors, log_evidence=log_evidence, parameters=after, **given)

    def _centre(self) -> dict[str, Any]:
        """Return a point at which the prior's density is high."""
        return {name: marginal.mean() for name, marginal in self.prior_distribution().items()}

    def _log_evidence_at(self, posterior: Joint, **point: Any) -> float:
        """Return likelihood times prior over posterior, which is the evidence at any ``point``.

        Near the posterior's centre all three are tame, so no large log-gamma values are left to cancel.
        """
        values = {name: np.asarray(value)[None] for name, value in point.items()}
        ratio = self.prior_distribution().log_density(values)[0] - posterior.log_density(values)[0]
        return float(self.log_likelihood(values).sum() + ratio)

    def answers(self, posterior: Any) -> Iterator[Answer]:
        return self._predictives(posterior)

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        """Yield the predictive distribution at its default design and, where it takes one, at another."""
        yield self._predicted("a new observation", posterior.predictive())

    def _predicted(self, name: str, distribution: Distribution, **design: Any) -> Predicted:
        """Hold ``distribution`` against what PyMC simulates for one new row with the fields ``design``."""
        row = {self.outcome: np.ones((1, *self.observed.shape[1:]))}
        return Predicted(name, distribution, unchecked(self, **row | design).to_pymc(), _first_row)

    def _data(self, name: str) -> TensorVariable:
        """Enter a field, as it was given, into the PyMC model that is being built."""
        import pymc as pm

        value = np.array(getattr(self, name), dtype=float)
        return pm.Data(f"{name}_data" if name == self.outcome else name, value)

    def _scale_positive(self, name: str, default: float, needs: str) -> None:
        """Give the prior field ``name`` its default, or say what the data lack for that."""
        if not default > 0:
            raise InputError(f"{name} must be given unless {needs}; got no such data to scale it from.")
        self._scale(**{name: inputs.positive(f"{name} (scaled from the data)", default)})


class Averaged(Conjugate):
    """Single values ``x``, whose ``predictive(points)`` is the mean of that many new ones."""

    x: Column = field("data", "column", inputs.numbers, "the observations")

    outcome = "x"

    def _mean(self, data: Array) -> Array:
        return data.mean(axis=1)

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield from super()._predictives(posterior)
        name, model = f"the mean of {SEVERAL} new observations", unchecked(self, x=np.ones(SEVERAL)).to_pymc()
        yield Predicted(name, posterior.predictive(SEVERAL), model, self._mean)


def unchecked[M: Model](model: M, **fields: Any) -> M:
    """Return a copy of ``model`` with other ``fields``, which skip its input checks."""
    other = copy.copy(model)
    other._set(**fields)
    return other


def _first_row(data: Array) -> Array:
    """Return each data set's one row. A draw that overflowed is undefined, and leaves the check undone."""
    return np.where(np.isinf(data[:, 0]), np.nan, data[:, 0])


def count_table(name: str, value: Any) -> Array:
    """Return a table of whole numbers from zero up."""
    table = inputs.matrix(name, value)
    inputs.require(name, table, (table >= 0) & (table == np.floor(table)), "be whole numbers, 0 or more")
    return table


@np.errstate(invalid="ignore", divide="ignore")
def count_residuals(counts: Array, size: Array) -> Array:
    """Return sets of ``counts`` less their share of the set's total by ``size``, over its root."""
    return (counts - counts.sum(axis=1, keepdims=True) * (size / size.sum())) / np.sqrt(size)
