"""An A/B test of rates that is watched batch by batch."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import arranged
from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.stopping.error_rates import MOST_LOOKS, Simulation, setting_of, simulate, summarise
from bayes_ppl.decisions.stopping.evidence import Evidence
from bayes_ppl.decisions.stopping.rules import EValue, ProbabilityThreshold, Rule, empty_test
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.ab_test import MOST_TRIALS
from bayes_ppl.models.ab.posterior import ArmsPosterior, chance
from bayes_ppl.models.ab.split import SplitTest, check_split
from bayes_ppl.models.ab.strata import too_thin

_COLUMNS = ("successes", "trials", "rate", "prob_best", "expected_loss", "e_value")
_NAMED: dict[str, Rule] = {rule.name: rule for rule in (EValue(), ProbabilityThreshold())}
#: The simulated tests behind the false-win rate that is printed beside a rule without a guarantee.
_PRINTED_SIMULATIONS = 2000
#: A smaller share of trials left out of the e-values could hardly change a decision, and goes unmentioned.
_NOTABLE_SHARE = 0.05


def _looks(count: int) -> str:
    return "1 look" if count == 1 else f"{count:,} looks"


class SequentialTest(Displayed):
    """A test that takes one batch at a time, and applies a stopping rule after each.

    The first decision stands, unless the traffic comes to contradict ``split``.

    Parameters
    ----------
    arms : int or sequence
        The number of arms, or their labels.
    rule : Rule or str
        A rule from ``bayes_ppl.decisions``, or the name "e-value" or "probability".
    split : array_like or mapping, optional
        The intended share of traffic in each arm. While the trials contradict it, there is no winner.
    **settings
        Those of ``ABTest``: ``alpha``, ``beta``, ``control``, ``lower_is_better`` and ``trust_model``.

    Examples
    --------
    >>> test = SequentialTest(["old", "new"])
    >>> while not test.stopped:
    ...     test = test.update(successes=[20, 34], trials=[200, 200])
    >>> test.winner, test.stopped_at
    ('new', 3)
    """

    def __init__(
        self, arms: Any = 2, rule: Rule | str = "e-value", *, split: Any = None, **settings: Any
    ) -> None:
        self.rule = rule if isinstance(rule, Rule) else _NAMED[inputs.choice("rule", rule, list(_NAMED))]
        self._empty = empty_test(arms, **settings)
        if split is not None:
            self._empty = self._empty.replace(split=split)
        self._evidence = Evidence(setting_of(self._empty), len(self.arms))
        self._history: list[Array] = []
        #: The label of each look.
        self.batches: list[str] = []
        self._stop: tuple[str, int] | None = None
        # Under a split, the trials of each look, and of each stratum.
        self._traffic: tuple[dict[str, Array], dict[str, Array]] = {}, {}
        #: Remarks on how the data were divided into looks.
        self.notes: list[str] = []

    @property
    def arms(self) -> tuple[str, ...]:
        """The labels of the arms."""
        return self._empty.arms

    @property
    def control(self) -> str:
        """The label of the control."""
        return self._empty.control

    @cached_property
    def split_test(self) -> SplitTest | None:
        """The test of all traffic so far against ``split``: in total, by batch and by stratum."""
        if self._empty.split is None:
            return None
        return check_split(self._empty.split, self.arms, self._evidence.trials, "users", *self._traffic)

    @property
    def winner(self) -> str | None:
        """The arm that the rule chose; None until then, and while the traffic contradicts ``split``."""
        return (
            self._stop[0] if self._stop and not (self.split_test and self.split_test.contradicted) else None
        )

    @property
    def stopped_at(self) -> int | None:
        """The number of the look, from 1, at which the winner was chosen."""
        return self._stop[1] if self._stop and self.stopped else None

    @property
    def stopped(self) -> bool:
        """Whether the rule has stopped the test."""
        return self.winner is not None

    def update(self, successes: Any, trials: Any, *, strata: Any = None, batch: Any = None) -> Self:
        """Take in one more batch, and apply the rule.

        Parameters
        ----------
        successes, trials : array_like
            Each arm's new counts, not running totals. Labelled ones are matched to the arms by label.
        strata : sequence, optional
            The segments of this batch. The counts then have a row for each, and a column for each arm.
        batch : optional
            The label of this look.

        Returns
        -------
        SequentialTest
            This test.
        """
        names: Any = [None] if strata is None else inputs.labels("strata", strata, np.size(strata))
        k, n = (
            self._counts(name, value, names) for name, value in (("successes", successes), ("trials", trials))
        )
        inputs.successes_within_trials(k, n)
        evidence = self._evidence
        if (most := (evidence.trials + n.sum(axis=0)).max()) > MOST_TRIALS:
            raise InputError(f"trials must total at most {MOST_TRIALS:g} in each arm; got {most:.15g}.")
        if len(self.batches) >= MOST_LOOKS:
            raise InputError(f"a test may have at most {MOST_LOOKS:,} looks; got more. Use larger batches.")
        for row, stratum in enumerate(names):
            evidence.add(k[[row]], n[row], stratum)
        (counted,), (worth,), _ = evidence.counts
        with np.errstate(invalid="ignore"):
            rates = counted / worth
        effect = self.rule.effect if isinstance(self.rule, EValue) else EValue.effect
        e_values = np.exp(np.minimum(evidence.log_e_values(effect), np.log(1e300)))
        self._history.append(
            np.vstack([evidence.successes, evidence.trials, rates, *evidence.ranking, e_values])
        )
        self.batches.append(str(len(self._history) if batch is None else batch))
        if self._empty.split is not None:
            vars(self).pop("split_test", None)
            for part, keys in zip(
                self._traffic, ([f"batch {self.batches[-1]}"] * len(n), names), strict=True
            ):
                for key, row in zip(keys, n, strict=True):
                    part[key] = part.get(key, 0) + row
        if not self._stop and (reached := self.rule.winners(evidence)[0]).any():
            self._stop = self.arms[int(reached.argmax())], len(self._history)
        return self

    def _counts(self, name: str, value: Any, strata: Any) -> Array:
        """Return ``value`` as a (strata, arms) table."""
        if strata == [None]:
            table = inputs.counts(name, arranged(name, value, [self.arms], "arms"))[None]
        else:
            table = inputs.matrix(name, arranged(name, value, [strata, self.arms], "strata and arms"))
            inputs.same_length(**{name: table}, strata=strata)
            inputs.counts(name, table.ravel())
        inputs.same_length(**{name: table.T}, arms=self.arms)
        return table

    def history(self, column: str) -> Array:
        """Return one of the numeric columns of the trajectory as a (looks, arms) array."""
        row = _COLUMNS.index(inputs.choice("column", column, _COLUMNS))
        return np.reshape([look[row] for look in self._history], (-1, len(self.arms)))

    def trajectory(self) -> Table:
        """Return a row for each look and arm, with running totals. E-values are capped at 1e300."""
        arms, looks = len(self.arms), len(self.batches)
        columns: dict[str, Any] = {"batch": [batch for batch in self.batches for _ in range(arms)]}
        columns |= {"arm": self.arms * looks} | {name: self.history(name).ravel() for name in _COLUMNS}
        return Table(columns | {name: columns[name].astype(int) for name in _COLUMNS[:2]})

    @property
    def posterior(self) -> ArmsPosterior:
        """The posterior given every batch, those after the stop included: within batches, if the rule is."""
        evidence, arms = self._evidence, self.arms
        if not evidence.counts[2][0]:
            return self._empty.replace(successes=evidence.successes[0], trials=evidence.trials).solve()
        k, n = np.transpose([*evidence.blocks, *((k[0], n) for k, n in evidence.held.values())], (1, 0, 2))
        # Rows without strata are still never recommended from if their totals could mislead.
        usable = n.size <= rows.MOST_CELLS and not too_thin(n.T)
        strata = np.repeat(np.arange(1, len(n) + 1), len(arms)) if usable else None
        return self._empty.replace(
            successes=k.ravel(), trials=n.ravel(), arms=arms * len(n), strata=strata
        ).solve()

    def simulate(self, lift: float = 0.0, *, simulations: int = 10_000, seed: Seed = None) -> Simulation:
        """Simulate the rule on batches of these sizes, at the overall rate seen.

        The last arm other than the control is better than the rest by the share ``lift`` of that rate.
        """
        if not self._history:
            raise InputError("a test needs a batch before its rule can be simulated on it; got none.")
        evidence, lift = self._evidence, inputs.number("lift", lift)
        rates = np.full(len(self.arms), (evidence.successes.sum() + 0.5) / (evidence.trials.sum() + 1))
        challenger = max(set(range(len(rates))) - {evidence.setting.control})
        rates[challenger] *= 1 - lift if evidence.setting.lower_is_better else 1 + lift
        if not 0 <= rates[challenger] <= 1:
            raise InputError(f"lift must keep the rate {rates[0]:.4g} between 0 and 1; got lift={lift:.15g}.")
        design = np.diff(self.history("trials"), axis=0, prepend=0)
        return simulate(self.rule, self._empty, rates, design, None, simulations, seed)

    def error_rates(
        self, lift: float | None = None, *, simulations: int = 10_000, seed: Seed = None
    ) -> Table:
        """Return the rule's false-win rate, power and expected sample size, without and with a ``lift``.

        Left out, ``lift`` is a tenth of the overall rate or of its complement, whichever is less.
        """
        rng = inputs.generator(seed)
        equal = self.simulate(simulations=simulations, seed=rng)
        lift = 0.1 * min(1, 1 / equal.rates[0] - 1) if lift is None else lift
        return summarise([equal, self.simulate(lift, simulations=simulations, seed=rng)])

    def findings(self, false_win_rate: float | None = None) -> list[str]:
        """Return the decision and its grounds in plain sentences.

        A rule without a guarantee is given with its ``false_win_rate``, which is simulated if left out.
        """
        rule = f"Rule: {self.rule.describe(len(self.arms))}"
        if not self._history:
            return ["No batch has arrived.", rule]
        if not isinstance(self.rule, EValue):
            if false_win_rate is None:
                false_win_rate = self.simulate(simulations=_PRINTED_SIMULATIONS, seed=0).false_win_rate
            rule += (
                f" Simulated with equal arms over {_looks(len(self.batches))}, it names a false winner "
                f"in {false_win_rate:.0%} of tests."
            )
        held, trials = sum(n.sum() for _, n in self._evidence.held.values()), self._evidence.trials.sum()
        notes = list(self.notes)
        if self.split_test and not self.split_test.contradicted:
            notes.append(str(self.split_test))
        if self._evidence.counts[2][0]:
            notes.append("The arms are compared within batches and any strata, so rate is standardised.")
        if isinstance(self.rule, EValue) and held > _NOTABLE_SHARE * trials:
            notes.append(f"The e-values leave out the last {held:,.0f} trials, until two arms have new ones.")
        return [self._decision(), rule, *notes, f"Prior: {self._empty.describe_prior()}"]

    def _decision(self) -> str:
        if self.split_test and self.split_test.contradicted:
            return f"No winner after {_looks(len(self._history))}. {self.split_test}"
        look = self.stopped_at or len(self._history)
        now = dict(zip(_COLUMNS, self._history[look - 1], strict=True))
        arm = self.arms.index(self.winner) if self.winner is not None else int(now["prob_best"].argmax())
        grounds = f"its probability of being best is {chance(now['prob_best'][arm])}"
        if self.rule.statistic != "prob_best":
            word = "e-value" if isinstance(self.rule, EValue) else "expected loss"
            grounds = f"its {word} is {now[self.rule.statistic][arm]:.3g}, and {grounds}"
        size = f"{now['trials'].sum():,.0f} trials"
        if not self.stopped:
            return (
                f"Keep going: no winner after {_looks(look)} and {size}. {self.arms[arm]} leads: {grounds}."
            )
        verb = "Keep" if self.winner == self.control else "Choose"
        label = "" if self.batches[look - 1] == str(look) else f" ({self.batches[look - 1]})"
        when = f"look {look:,}{label} of {len(self._history):,}"
        return f"Stop at {when}, after {size}. {verb} {self.winner}: {grounds}."

    def latest(self) -> Table:
        """Return the rows of the trajectory for the last look."""
        return Table({name: column[-len(self.arms) :] for name, column in self.trajectory().columns.items()})

    def _sections(self) -> list[Section]:
        return [self.findings(), ["At the last look", self.latest()] if self._history else []]
