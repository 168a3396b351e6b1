"""The steps of ``compare`` and ``verify``: the identity, then the reported answers, then the draws."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.answers.check import AnswersCheck
from bayes_ppl.checks.draws import external
from bayes_ppl.checks.draws.check import MOST_VALUES, examine, require_room
from bayes_ppl.checks.identity.check import check_identity
from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.quantities import as_quantities
from bayes_ppl.checks.result import DrawsTest, Fault, Identity, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model, TooLongToSampleError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.protocols import LogDensity, Run, Sampler, SamplerError, adopt
from bayes_ppl.samplers import fit

type Progress = Callable[[str], object] | bool | None
type SamplerChoice = Literal["auto", "pymc"] | Sampler

TOLERANCE = 0.1
_CHAINS = 4


@dataclasses.dataclass
class Referee:
    """The options of one call, checked before either engine runs, and the steps that they steer."""

    seed: Seed
    draws: Any
    sample: bool
    sampler: SamplerChoice
    quantities: Any
    tolerance: float | None
    max_draws: int
    progress: Progress

    def __post_init__(self) -> None:
        self._seed = inputs.seed_number(self.seed)
        self._identity_rng, self._rng, self._answers_rng = inputs.generator(self._seed).spawn(3)
        self._external = not isinstance(self.draws, int | float | np.number)
        self.max_draws = inputs.count("max_draws", self.max_draws, least=1)
        if not self._external:
            self.draws = inputs.count("draws", self.draws, least=1)
            fit.require_room(_CHAINS, self.draws, 1)
        default = external.TOLERANCE if self._external else TOLERANCE
        self._tolerance = default if self.tolerance is None else inputs.positive("tolerance", self.tolerance)
        if not hasattr(self.sampler, "sample") and self.sampler not in ("auto", "pymc"):
            raise InputError(
                f"sampler must be 'auto', 'pymc' or a bp.Sampler; got sampler={self.sampler!r:.60}."
            )
        if self._external and self.sampler != "auto":
            raise InputError("sampler must be left out when draws are handed in; give one or the other.")
        if not self.sample and (self._external or self.sampler != "auto" or self.quantities is not None):
            raise InputError(
                "sample=False would leave the draws, sampler or quantities unchecked; leave one out."
            )
        self._filled_in: tuple[str, ...] = ()
        self._checked: list[str] = []
        self._not_checked: list[str] = []

    def _say(self, line: str) -> None:
        if callable(self.progress):
            self.progress(line)
        elif self.progress or (self.progress is None and sys.stderr.isatty()):
            print(line, file=sys.stderr, flush=True)

    def judge(self, given: object, density: LogDensity, exact: Joint, log_evidence: float | None) -> Result:
        """Hold ``exact`` against the model that was ``given``, whose log density is ``density``."""
        model = given if isinstance(given, Model) else None
        self.quantities = as_quantities(self.quantities, exact.names) or None
        if self.sample and not self._external:
            require_room(_CHAINS * self.draws * sum(map(math.prod, density.shapes.values())))
        self._say("checking the density identity")
        identity = check_identity(density, exact, log_evidence, self._identity_rng)
        answers = self._answers(model, density, exact) if identity.holds else None
        formula_faults = tuple(answers.faults) if answers else ()

        test, tree, name, form, doubts = None, None, None, None, []
        if self._external:
            test, tree = external.examine_external(
                self.draws, exact, self._tolerance, self._rng, quantities=self.quantities
            )
            name = external.SOURCE
            self._checked.append("the draws handed in")
        elif self.sample and (self.sampler != "auto" or model or backends.is_pymc(given)):
            try:
                sampler = self._choose(given)
                run, test = self._sample(sampler, exact, once=identity.holds is False or bool(formula_faults))
            except (SamplerError, TooLongToSampleError) as error:
                doubts.append(f"No draws were checked. {error}")
            else:
                tree, name, form = fit.to_tree(run, density, model), sampler.name, sampler.form
                test = self._credit(sampler, exact, test)
        if test is None:
            self._not_checked.append("any sampler's draws")
        elif identity.holds and (test.faults or test.doubts) and (visited := _visited(tree, exact)):
            # The sampler may have found a part of the posterior that the claim leaves out.
            identity = check_identity(density, exact, log_evidence, self._identity_rng, visited)
        elif answers and not (formula_faults or test.faults or test.doubts):
            test = dataclasses.replace(test, faults=tuple(answers.against_sampler(*_pooled(tree, test))))
        if test and test.faults and identity.holds and not answers:
            formula_faults = self._own_faults(exact, test)

        if (model and log_evidence is None) or (answers and not answers.normalised):
            identity = dataclasses.replace(identity, log_evidence=None)
        verdict, cause, reasons = decide(identity, test, *doubts, answers=formula_faults)
        checked, not_checked = self._scope(identity, answers, test, posterior=isinstance(exact, Posterior))
        return Result(
            *(verdict, cause, reasons, identity, test, exact, model, tree, name, self._seed),
            equations=() if model else tuple(density.equations),
            checked=checked,
            not_checked=not_checked,
            form=form,
            filled_in=self._filled_in,
            answer_faults=formula_faults,
        )

    def _answers(self, model: Model | None, density: LogDensity, exact: Joint) -> AnswersCheck | None:
        if not isinstance(exact, Posterior):
            return None
        self._say("checking the marginals and the reported answers")
        answers = AnswersCheck(exact, self._answers_rng)
        answers.constants()
        answers.marginals()
        if model:
            answers.answers(model)
            answers.maximum_likelihood(model)
            if self.sampler == "auto" and not self._external:
                answers.counterpart(model, density)
        return answers

    def _choose(self, given: object) -> Sampler:
        if isinstance(self.sampler, str):
            return fit.plain_sampler(given) if self.sampler == "pymc" else fit.default_sampler(given)
        return adopt(Sampler, self.sampler)  # type: ignore[type-abstract]

    def _sample(self, sampler: Sampler, exact: Joint, *, once: bool) -> tuple[Run, DrawsTest]:
        """Sample afresh until the draws agree, or differ twice running, or nothing more can be tried."""
        draws, suspected, spare = self.draws, False, 1
        room = MOST_VALUES // (_CHAINS * sum(map(math.prod, exact.shapes.values())))
        most = max(draws, min(self.max_draws, room))
        while True:
            self._say(f"sampling {_CHAINS} chains of {draws:,} draws")
            run = sampler.sample(draws, _CHAINS, self._rng)
            values = _require_draws(run, exact, draws)
            divergences = int(run.stats["diverging"].sum()) if "diverging" in run.stats else None
            test = examine(
                values,
                exact,
                tolerance=self._tolerance,
                divergences=divergences,
                rng=self._rng,
                quantities=self.quantities,
            )
            if once or not (test.faults or test.doubts) or (suspected and test.faults):
                return run, test
            suspected = bool(test.faults)
            if divergences and not suspected and (stricter := sampler.stricter()):
                sampler, growth = stricter, 1 if test.bound <= self._tolerance else 2
            elif draws < most:
                growth = 2 if suspected or test.bound < 1.25 * self._tolerance else 4
            elif suspected and spare:
                growth, spare = 1, 0
            else:
                unconfirmed = tuple(
                    f"{fault.message} Fresh draws did not confirm this." for fault in test.faults[:1]
                )
                return run, dataclasses.replace(test, faults=(), doubts=unconfirmed + test.doubts)
            draws = min(growth * draws, most)

    def _credit(self, sampler: Sampler, exact: Joint, test: DrawsTest) -> DrawsTest:
        """Say what drew the draws. Those filled in by a formula are no second witness for that formula."""
        self._checked.append(f"draws by {sampler.name}, on {sampler.form}")
        if not isinstance(sampler, fit.CounterpartSampler) or not (names := sampler.left_out(exact.names)):
            return test
        self._filled_in, filled = tuple(names), ", ".join(names)
        self._not_checked.append(f"{filled} by a sampler, which sampler='pymc' would do")
        note = (
            f"The sampler ran without {filled}, whose draws were filled in from its conditional distribution."
        )
        return dataclasses.replace(
            test, table=dataclasses.replace(test.table, notes=[*test.table.notes, note])
        )

    def _own_faults(self, exact: Joint, failed: DrawsTest) -> tuple[Fault, ...]:
        """Test a claim against its own draws, which the identity does not, before the sampler is blamed."""
        for _ in range(2):
            values = exact.draw(_CHAINS * failed.draws, self._rng)
            chains = {name: array.reshape(_CHAINS, -1, *array.shape[1:]) for name, array in values.items()}
            test = examine(chains, exact, tolerance=self._tolerance, divergences=None, rng=self._rng)
            if not test.faults:
                return ()
        lead = "The joint density is right, but the claim does not fit even its own draws."
        return (dataclasses.replace(test.faults[0], message=f"{lead} {test.faults[0].message}"),)

    def _scope(
        self, identity: Identity, answers: AnswersCheck | None, test: DrawsTest | None, *, posterior: bool
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return what the verdict covers, and what it leaves out."""
        checked, not_checked = [], []
        if identity.holds is None:
            not_checked.append("the joint density, as rounding is too coarse")
        else:
            checked.append("the joint density, by the density identity")
        if identity.claimed_log_evidence is None:
            not_checked.append("the log evidence, as none was given")
        elif identity.log_evidence is None or identity.holds is None:
            not_checked.append("the log evidence")
        else:
            checked.append("the log evidence")
        if posterior and not answers:
            not_checked.append("the marginals and the reported answers")
        parts = [part for part in (answers, test) if part]
        checked += [*(answers.checked if answers else ()), *self._checked, *(test.checked if test else ())]
        not_checked += [*(each for part in parts for each in part.not_checked), *self._not_checked]
        return tuple(checked), (*not_checked, "whether the model fits the data")


def _require_draws(run: Run, exact: Joint, draws: int) -> Values:
    values = run.values if isinstance(run, Run) else {}
    for name in exact.names:
        wanted = (_CHAINS, draws, *exact.shapes[name])
        if name not in values or np.shape(values[name]) != wanted:
            got = np.shape(values[name]) if name in values else "none"
            raise InputError(
                f"the sampler must return a bp.Run with draws of {name} in the shape {wanted}; got {got}."
            )
    return {name: np.asarray(run.values[name]) for name in exact.names}


def _pooled(tree: Any, test: DrawsTest) -> tuple[Values, float]:
    """Return the draws with their chains end to end, and the least effective sample size among them."""
    draws = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in tree["posterior"].data_vars.items()}
    sizes = np.concatenate([test.table["ess_bulk"], test.table["ess_tail"]])
    return draws, float(np.nanmin(sizes, initial=test.chains * test.draws))


def _visited(tree: Any, exact: Joint) -> Values | None:
    """Return some of the draws as points for the identity; None if some variable has no usable draws."""
    draws = {name: array.values for name, array in tree["posterior"].data_vars.items()}
    if set(draws) != set(exact.names) or not all(x.size and np.isfinite(x).all() for x in draws.values()):
        return None
    flat = {
        name: x.reshape(-1, *x.shape[2:])[:: 1 + x.shape[0] * x.shape[1] // 1000] for name, x in draws.items()
    }
    kinds = exact.draw(1, np.random.default_rng(0))
    points = {name: x.astype(kinds[name].dtype) for name, x in flat.items()}
    if any(exact.given(name, kinds).event_ndim for name in exact.factors):
        # Rounded shares no longer sum to one, which PyMC does not notice and a right claim does.
        points = take(points, np.flatnonzero(np.isfinite(exact.log_density(points))))
    return points if len(points[exact.names[0]]) else None
