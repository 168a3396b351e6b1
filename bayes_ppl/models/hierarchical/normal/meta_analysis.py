"""Random-effects meta-analysis of 2x2 tables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Defaulted, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.models.hierarchical.model import some_counts
from bayes_ppl.models.hierarchical.normal.base import KnownErrors
from bayes_ppl.models.hierarchical.normal.exact import EffectsPosterior
from bayes_ppl.models.hierarchical.normal.model import HierarchicalNormal
from bayes_ppl.models.hierarchical.normal.tables import Tables

_COUNTS = ("treated_events", "treated_total", "control_events", "control_total")
#: An estimate with this standard error changes no probability by 1e-9.
_NO_INFORMATION = 1e6


_measure = partial(inputs.hyphenated, options=("risk-ratio", "odds-ratio"))


class RatiosPosterior(EffectsPosterior):
    """The effects are log ratios of the treated to the controls."""

    model: MetaAnalysis

    @property
    def quantity(self) -> str:  # type: ignore[override]
        """What theta measures."""
        return f"log {self.model.measure.replace('-', ' ')}"

    def remarks(self) -> list[str]:
        own = (
            "no_pooling and errors are linearised about each study's pooled effect, so with few events they "
            "differ from its raw log ratio; correction=0.5 gives the textbook's."
        )
        return [own] * (self.model.correction is None) + super().remarks()

    def _smallness(self) -> Array:
        """Go by the subjects, as a log ratio's standard error moves with its estimate."""
        return np.sqrt(1 / np.maximum([self.model.treated_total, self.model.control_total], 1)).sum(axis=0)

    def _in_words(self, effect: Distribution) -> str:
        low, middle, high = np.exp(effect.ppf(np.array([0.025, 0.5, 0.975])))
        return f"{self._interval(effect)}: as a ratio, {middle:.3g} ({low:.3g} to {high:.3g})"

    def findings(self) -> list[str]:
        ratio = self.quantity.removeprefix("log ")
        empty = np.count_nonzero(~self._seen)
        unseen = f"Studies that say nothing of the {ratio} ({empty:,}) are estimated as a new study is."
        return [
            f"The mean {self.quantity} of treated to controls has {self._in_words(self['mu'])}."
            + self._small_study_effects(),
            f"The sd between studies has {self._interval(self['spread'])}.",
            *self._who_shrinks(),
            *([unseen] if empty else []),
            f"The {self.quantity} in a new study has {self._in_words(self.new_group())}.",
        ]


class MetaAnalysis(KnownErrors):
    """Random-effects meta-analysis of 2x2 tables, on the log risk ratio or the log odds ratio.

    Each table becomes one of ``estimates``, with one of ``errors``, and these are pooled as by
    ``HierarchicalNormal``. Zero cells need no correction. A study with no event has a NaN estimate.

    Parameters
    ----------
    treated_events, treated_total, control_events, control_total : array_like
        Each study's events, and its subjects with or without one, in each arm.
    groups : array_like, optional
        The name of each study.
    measure : {"risk-ratio", "odds-ratio"}
    correction : float, optional
        Take the textbook estimates, with this (usually 0.5) added to each cell of a table that has a zero.
        Left out, each table is linearised about its pooled effect, which is less biased when events are few.
    prior_mean, prior_sd, spread_scale, spread_prior : optional
        As for ``HierarchicalNormal``. A log ratio has no unit, so none follows the data.

    Examples
    --------
    >>> model = MetaAnalysis(
    ...     treated_events=[4, 0, 62],
    ...     treated_total=[123, 80, 13598],
    ...     control_events=[11, 3, 248],
    ...     control_total=[139, 75, 12867],
    ... )
    >>> print(f"{model.solve()['mu'].median():.1f}")
    -1.4
    """

    treated_events: Column = field(
        "data", "column", some_counts, "the events among the treated of each study"
    )
    treated_total: Column = field("data", "column", some_counts, "the number treated in each study")
    control_events: Column = field(
        "data", "column", some_counts, "the events among the controls of each study"
    )
    control_total: Column = field("data", "column", some_counts, "the number of controls in each study")
    groups: Names = field("data", "labels", None, "the name of each study", default=None, names="row")
    measure: str = field("setting", "text", _measure, "risk-ratio or odds-ratio", default="risk-ratio")
    correction: float | None = field(
        "setting",
        "number",
        inputs.positive,
        "take textbook estimates, adding this to tables with a zero",
        default=None,
    )
    prior_mean: Defaulted = field(
        "prior", "number", inputs.number, "the prior mean of the log ratio", default=0.0
    )
    prior_sd: Defaulted = field(
        "prior", "number", inputs.positive, "the prior sd of the log ratio", default=4.0
    )
    spread_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the scale of the prior of the sd between studies", default=0.5
    )

    _posterior = RatiosPosterior
    #: The two log ratios about which each table that has an estimate was linearised.
    _about: ClassVar[Array | None]

    def _settle(self) -> None:
        columns = {name: getattr(self, name) for name in _COUNTS}
        inputs.same_length(**columns)
        for events, total in (_COUNTS[:2], _COUNTS[2:]):
            inputs.require(events, columns[events], columns[events] <= columns[total], f"not exceed {total}")
        cells, odds = np.array(list(columns.values())), self.measure == "odds-ratio"
        seen = Tables(cells[::2], cells[1::2], odds).informative()
        if not seen.any():
            outcomes = "an event and a subject without one" if odds else "an event"
            raise InputError(
                f"some study must have subjects in both arms, and {outcomes}; got none that has."
            )
        tables = Tables(cells[::2, seen], cells[1::2, seen], odds)
        about = None if self.correction else tables.pooled_effects()
        found = np.full((2, len(seen)), [[np.nan], [np.inf]])
        found[:, seen] = tables.corrected(self.correction or 0) if about is None else tables.averaged(about)
        found.flags.writeable = False
        self._set(estimates=found[0], errors=found[1], _about=about)
        self._set(groups=inputs.labels("groups", self.groups, len(seen)))
        self._set_groups(self.groups, int(seen.sum()))

    @classmethod
    def example(cls) -> Self:
        return cls(
            treated_events=[4, 6, 0, 12, 9, 21],
            treated_total=[120, 300, 60, 410, 150, 640],
            control_events=[11, 14, 3, 13, 22, 30],
            control_total=[130, 290, 55, 400, 160, 610],
            groups=list("ABCDEF"),
            prior_sd=1.5,
            spread_scale=0.3,
        )

    def with_observed(self, observed: Array) -> Any:
        """Return the ``HierarchicalNormal`` of these estimates, as no tables need give them."""
        prior = {name: getattr(self, name) for name, spec in self.specs.items() if spec.role == "prior"}
        errors = np.minimum(self.errors, _NO_INFORMATION)
        return HierarchicalNormal(
            estimates=np.nan_to_num(observed), errors=errors, groups=self.groups, **prior
        )

    def answers(self, posterior: EffectsPosterior) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.normal.definitions import ratio_estimates

        cells = np.array([getattr(self, name) for name in _COUNTS])
        estimates, errors = ratio_estimates(cells, self.measure == "odds-ratio", self.correction, self._about)
        # An estimate of 0 has no digits of its own, so each is compared in units of its error, and off 0.
        yield Recomputed("the studies' estimates", 100 + self.estimates / errors, 100 + estimates / errors)
        yield Recomputed("the studies' standard errors", 1 / self.errors, 1 / errors)
        yield Unchecked("the Normal approximation to each study's likelihood")
        yield from super().answers(posterior)
