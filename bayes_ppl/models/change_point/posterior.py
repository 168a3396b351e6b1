"""What the posteriors of one change and of many share: the weighing against rivals, and the fitted level."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayes_ppl.core.answers import Answer, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.rivals import answers
from bayes_ppl.models.change_point.rivals.curve import Curve
from bayes_ppl.models.change_point.rivals.joint import AnyWeighing
from bayes_ppl.models.change_point.rivals.weighing import Account, listed
from bayes_ppl.models.change_point.series import Series

#: Printed tables gather the explanations that are less probable than this.
LEAST_SHOWN = 0.001
WEIGHTS = "Changes against their rivals"


class SeriesPosterior(Posterior):
    """The variables and the evidence are the textbook model's; the conclusions come from ``_weighing``."""

    method = "enumeration"
    pictures = ("series",)
    model: Series

    @property
    @abstractmethod
    def _weighing(self) -> AnyWeighing | None:
        """The changes and their rivals, weighed when first needed; None without ``rivals``."""

    @property
    @abstractmethod
    def _account(self) -> Account | None:
        """The account that the conclusion rests on."""

    @property
    @abstractmethod
    def prob_change(self) -> float:
        """The probability that the series holds a change."""

    @cached_property
    def weights(self) -> Table:
        """The posterior probability of each explanation of the series, most probable first."""
        if self._weighing is None:
            raise InputError("weights need rivals=True, and at least 2 values that are not missing.")
        return self._weighing.table()

    @property
    def outliers(self) -> Array:
        """The rows, counted from 0, that the leading explanation takes for outliers."""
        return np.zeros(0, dtype=np.intp) if self._account is None else self._account.reading.outliers

    def _rival_tables(self) -> dict[str, Table]:
        return {} if self._weighing is None else {WEIGHTS: self._weighing.table(LEAST_SHOWN)}

    def _winning_rivals(self) -> str:
        """Return the rivals that explain the series without a change, if nothing explains it better."""
        weighing = self._weighing
        if weighing is None or weighing.prob_change > 0.5:
            return ""
        return listed(weighing.best_account(changes=False).inferred)

    def _rival_findings(self) -> list[str]:
        """Return what the leading explanation holds, and that the textbook's numbers leave it out."""
        account = self._account
        if account is None or not account.rivals:
            return []
        rows, found = account.reading.outliers, []
        if account.noise.share < 1:
            found.append(
                f"The level wanders: about {account.noise.share:.0%} of the noise has a correlation of about "
                f"{account.noise.correlation:.2f} between neighbours."
            )
        elif account.noise.correlation:
            found.append(f"Neighbours' noise has a correlation of about {account.noise.correlation:.2f}.")
        if rows.size:
            found.append(f"Taken for outliers: {timeline.runs(self.model.time, rows)}.")
        return [
            *found,
            "The variables, the evidence, the predictive and any check of fit are the textbook model's, "
            f"which does not allow for {listed(account.rivals)}.",
        ]

    def _weighing_answers(self, longest: int) -> tuple[list[Answer], list[answers.Proved]]:
        """Return the answers that prove the weights, and the proved accounts; none in a longer series."""
        assert self._weighing is not None
        if self.model.observed.size > longest:
            return [
                Unchecked(
                    f"the comparison with rival explanations and what rests on it, past {longest:,} points"
                )
            ], []
        if max(reading.rounding for reading in self._weighing.readings) > answers.MOST_ROUNDING:
            return [
                Unchecked(
                    "the comparison with rival explanations, as the series' slopes have almost no noise"
                )
            ], []
        found, proved = answers.evidence(self._weighing)
        shown = self.tables()[WEIGHTS]
        found += answers.weights(proved, self.prob_change, self.weights, shown)
        return [
            *found,
            answers.settings(self._weighing, self.model),
            answers.scale(self._weighing, self.model),
        ], proved

    def _curve_answers(self, account: Account, starts: Array, times: Array, shared: bool) -> Iterator[Answer]:
        if self.model.of_counts:
            yield Unchecked(
                "rates under a rival explanation, which are moment-matched on the square-root scale"
            )
            return
        curve = Curve(account, starts, shared=shared)
        reference = answers.levels(account, starts, curve.degree, times, shared=shared)
        yield Recomputed("the fitted level", quantiles(curve.level(np.arange(starts.size), times)), reference)

    def _textbook_level(self, name: str, level: Distribution, changes: dict[str, Array]) -> Recomputed:
        """Return the mean and sd of a reported ``level``, beside those that the joint's factors give."""
        values = dict(changes)
        for variance in (each for each in self.parents(name) if each not in changes):
            values[variance] = self.given(variance, values).mean()
        given = self.given(name, values)
        used = np.append(True, changes["change"]) > 0 if "change" in changes else np.full(1, True)
        reference = np.array([np.ravel(given.mean())[used], np.ravel(given.std())[used]])
        return Recomputed(f"the fitted level, {name}", np.array([level.mean(), level.std()]), reference)


def how_many(count: Tabulated, rivals: str = "") -> str:
    """Return the likeliest number of changes in words, with any ``rivals`` that stand in their place."""
    mode = count.mode()
    words = f"most probably {mode or 'no'} {'change' if mode == 1 else 'changes'}"
    return f"{words}, but {rivals}" if rivals else words


def quantiles(level: Distribution) -> Array:
    """Return the 2.5%, 50% and 97.5% points of each element."""
    return level.ppf(np.array([[0.025], [0.5], [0.975]]))


def rows_to_draw(size: int, changes: Array) -> Array:
    """Return some hundreds of rows that cover the series, with those on both sides of each change."""
    return np.unique(np.concatenate([np.linspace(0, size - 1, 400).astype(np.intp), changes - 1, changes]))
