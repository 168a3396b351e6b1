"""The exact posterior of a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

import bayes_ppl
from bayes_ppl.core.display import Section
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Factor, Joint
from bayes_ppl.core.table import Table, prose, with_interval

if TYPE_CHECKING:
    import xarray as xr

    from bayes_ppl.core.model import Model


class Posterior(Joint):
    """A joint distribution with its model, evidence and predictive distribution.

    ``log_evidence`` may be a function without arguments, which is called when first needed. A conjugate
    model passes ``parameters``: the values of its prior fields that describe this posterior. Models with
    more to say subclass this, and override ``findings``, ``tables`` and ``conclusion``.
    """

    #: How the answer is reached: "closed form", "enumeration" or "quadrature".
    method: str = "closed form"
    #: The estimated numerical error of a quadrature; 0 where only rounding enters.
    error: float = 0.0
    #: Modules of ``bayes_ppl.plots`` whose ``figures(posterior)`` draw this model's own pictures.
    pictures: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        model: Model,
        factors: Mapping[str, Factor],
        *,
        log_evidence: float | Callable[[], float] | None,
        predictive: Callable[..., Distribution] | None = None,
        parameters: Mapping[str, Any] | None = None,
        **joint: Any,
    ) -> None:
        super().__init__(factors, **joint)
        self.model = model
        self.parameters = parameters
        self._log_evidence = log_evidence
        self._predictive = predictive

    @property
    def steps(self) -> tuple[str, ...]:
        """Where there is no ``model``, how the posterior was derived."""
        return ()

    @property
    def equations(self) -> tuple[str, ...]:
        """Where there is no ``model``, what it was derived from, in LaTeX."""
        return ()

    @cached_property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood, all constants included; None under an improper prior."""
        value = self._log_evidence() if callable(self._log_evidence) else self._log_evidence
        return None if value is None else float(value)

    def predictive(self, *design: Any, **named: Any) -> Distribution:
        """Return the distribution of new data: one new observation, unless arguments say otherwise."""
        if self.model is None:
            raise InputError(
                "for a predictive, add a variable that is not observed to the model, and derive it."
            )
        if self._predictive is None:
            raise NotImplementedError(
                f"{type(self.model).__name__} gave its posterior no predictive distribution."
            )
        return self._predictive(*design, **named)

    def update(self, **data: Any) -> Self:
        """Return the posterior after a further batch of data, given by the model's field names.

        This posterior becomes the prior. The result's ``model`` holds the new batch alone, and its
        ``log_evidence`` covers all batches.
        """
        if self.parameters is None:
            subject = "a derived posterior" if self.model is None else type(self.model).__name__
            raise InputError(f"{subject} is not conjugate; solve it again with all the data.")
        updated: Any = self.model.with_batch(self.parameters, data).solve()
        before, batch = self.log_evidence, updated.log_evidence
        updated.log_evidence = None if before is None or batch is None else before + batch
        return updated

    def sample(self, draws: int = 4000, seed: Seed = None, *, pointwise: bool | None = None) -> xr.DataTree:
        """Return independent draws of every variable.

        Parameters
        ----------
        draws
            How many. Draws times variables may be at most 250 million.
        seed
            A whole number or a Generator.
        pointwise
            Whether to add the log likelihood and log prior that ArviZ's ``loo`` and ``psense`` read. By
            default they are added for up to 2e6 draws times observations.

        Returns
        -------
        xarray.DataTree
            The draws as ArviZ reads them, in four chains where that divides evenly.
        """
        from bayes_ppl.core.pointwise import with_pointwise

        return with_pointwise(super().sample(draws, seed), self.model, pointwise)

    def save(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write result.json, exact draws, figures and report.html; see ``bp.save``."""
        return bayes_ppl.save(self, folder, **options)

    def estimates(self) -> Table:
        """Return each variable's posterior mean and mode beside its maximum-likelihood estimate."""
        best = {} if self.model is None else self.model.maximum_likelihood()
        summary = self.summary()

        def column(value: Callable[[str], Any]) -> Any:
            return np.concatenate([np.broadcast_to(value(name), self[name].shape).ravel() for name in self])

        columns = {name: summary.columns[name] for name in ("variable", "mean", "sd")}
        columns["mode"] = column(lambda name: self[name].mode())
        columns["maximum_likelihood"] = column(lambda name: best.get(name, np.nan))
        return Table(columns, spread="sd", located=("mean", "mode", "maximum_likelihood"))

    def findings(self) -> list[str]:
        """Return the answer in plain sentences, the most important first."""
        sentences, about = [], self.model.about("for") if self.model else ""
        for name, marginal in self.items():
            if not marginal.shape:
                word = "mean" if np.isfinite(marginal.var()) else "median"
                numbers = with_interval(getattr(marginal, word)(), *marginal.interval(0.95))
                sentences.append(f"{name}{about} has posterior {word} {numbers}.")
        return sentences

    def tables(self) -> dict[str, Table]:
        """Return the model's own tables by title, to show beside the summary."""
        return {}

    def conclusion(self) -> str | None:
        """Return the decision that this posterior leads to, as a short phrase; None if it only estimates.

        Sensitivity checks compare it between priors, so it holds no number that varies smoothly.
        """
        return None

    def _provenance(self) -> list[str]:
        method = self.method + (f", estimated error {self.error:.1e}" if self.error else "")
        evidence = "none, as the prior is improper" if self.log_evidence is None else prose(self.log_evidence)
        return [f"Prior: {self.model.describe_prior()}", f"Solved by {method}. Log evidence: {evidence}."]

    def _sections(self) -> list[Section]:
        return [self.findings(), [self.summary()], *self.tables().items(), self._provenance()]
