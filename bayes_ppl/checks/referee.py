"""The steps of ``compare`` and ``verify``: the identity, then the reported answers, then the draws."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from bayes_ppl.checks.answers.check import AnswersCheck
from bayes_ppl.checks.claims.scales import Rescaled
from bayes_ppl.checks.draws import external
from bayes_ppl.checks.draws.check import MOST_VALUES, examine, require_testable
from bayes_ppl.checks.draws.deterministics import with_deterministics
from bayes_ppl.checks.draws.loading import read
from bayes_ppl.checks.identity.check import check_identity
from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.quantities import as_quantities
from bayes_ppl.checks.result import DrawsTest, Fault, Identity, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Joint, Values, end_to_end
from bayes_ppl.core.model import Model, TooLongToSampleError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.protocols import LogDensity, Run, Sampler, SamplerError, adopt, require_values
from bayes_ppl.samplers import fit

type Progress = Callable[[str], object] | bool | None
type SamplerChoice = Literal["auto", "pymc"] | Sampler

TOLERANCE = 0.1
NO_EVIDENCE = "the log evidence, as none was given"
DROPS_CONSTANTS = "the log evidence, as the model's density may leave out constants"
FIT = "whether the model fits the data"
_CHAINS = 4
#: A longer run aims at this share of the tolerance, as the bound falls with the root of the draws.
_AIM = 0.85


@dataclasses.dataclass(frozen=True)
class _Drawn:
    """The test of some draws, with their source; or any ``doubts`` that say why there are none."""

    test: DrawsTest | None = None
    tree: Any = None
    name: str | None = None
    form: str | None = None
    filled_in: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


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
        self.seed_number = inputs.seed_number(self.seed)
        self._identity_rng, self._rng, self._answers_rng = inputs.generator(self.seed_number).spawn(3)
        self.external = not isinstance(self.draws, int | float | np.number)
        self.max_draws = inputs.count("max_draws", self.max_draws, least=1)
        if not self.external:
            self.draws = inputs.count("draws", self.draws, least=1)
            fit.require_room(_CHAINS, self.draws, 1)
        default = external.TOLERANCE if self.external else TOLERANCE
        self._tolerance = default if self.tolerance is None else inputs.positive("tolerance", self.tolerance)
        own = hasattr(self.sampler, "sample") and not isinstance(self.sampler, type)
        if not own and self.sampler not in ("auto", "pymc"):
            raise InputError(
                f"sampler must be 'auto', 'pymc' or a bp.Sampler instance; got sampler={self.sampler!r:.60}."
            )
        if self.external and self.sampler != "auto":
            raise InputError(
                "sampler must be left out when you give draws of your own; give one or the other."
            )
        if not self.sample and (self.external or self.sampler != "auto" or self.quantities is not None):
            raise InputError(
                "sample=False would leave the draws, sampler or quantities unchecked; leave one out."
            )

    def say(self, line: str) -> None:
        """Report one step, if progress is shown."""
        if callable(self.progress):
            self.progress(line)
        elif self.progress or (self.progress is None and sys.stderr.isatty()):
            print(line, file=sys.stderr, flush=True)

    def judge(self, given: object, density: LogDensity, exact: Joint, log_evidence: float | None) -> Result:
        """Hold ``exact`` against the model that was ``given``, whose log density is ``density``."""
        model = given if isinstance(given, Model) else None
        self._fit_options_to(given, density, exact)
        self.say("checking the density identity")
        claimed_evidence, log_evidence = log_evidence, log_evidence if density.normalised else None
        identity = check_identity(density, exact, log_evidence, self._identity_rng)
        answers = self._answers(model, density, exact, identity) if identity.holds else None
        faults = tuple(answers.faults) if answers else ()

        drawn = self._draw(given, density, exact, once=identity.holds is False or bool(faults))
        test = drawn.test
        if test and identity.holds and (test.faults or test.doubts):
            # Before the sampler is blamed: it may have found a part of the posterior that the claim lacks.
            if visited := _visited(drawn.tree, exact):
                identity = check_identity(density, exact, log_evidence, self._identity_rng, visited)
            if test.faults and identity.holds and not answers:
                faults = self._own_faults(exact, test)
        elif test and answers and not faults:
            test = dataclasses.replace(test, faults=answers.against_sampler(*_pooled(drawn.tree, test)))

        if (model and log_evidence is None) or not density.normalised or (answers and not answers.normalised):
            identity = dataclasses.replace(identity, log_evidence=None)
        identity = dataclasses.replace(identity, claimed_log_evidence=claimed_evidence)
        verdict, cause, reasons = decide(identity, test, *drawn.doubts, answers=faults)
        checked, not_checked = _scope(identity, answers, drawn, density, exact)
        return Result(
            *(
                verdict,
                cause,
                reasons,
                identity,
                test,
                exact,
                model,
                drawn.tree,
                drawn.name,
                self.seed_number,
            ),
            equations=() if model else tuple(density.equations),
            checked=checked,
            not_checked=not_checked,
            form=drawn.form,
            filled_in=drawn.filled_in,
            answer_faults=faults,
        )

    def _fit_options_to(self, given: object, density: LogDensity, exact: Joint) -> None:
        """Check the options that depend on the model."""
        self.quantities = as_quantities(self.quantities, exact.names) or None
        if self.external:
            return
        if self.sampler == "auto" and not fit.has_sampler(given):
            self.sample = False
            if self.quantities:
                raise InputError("quantities need draws; with a LogDensity, give sampler= or draws= too.")
        if self.sample:
            require_testable(_CHAINS * self.draws * sum(map(math.prod, density.shapes.values())))

    def _draw(self, given: object, density: LogDensity, exact: Joint, *, once: bool) -> _Drawn:
        """Test the external draws, or else those of a sampler, if one is to run."""
        if self.external:
            return self._external_draws(density, exact)
        if not self.sample:
            return _Drawn()
        try:
            sampler = self._choose(given)
            run, test = self._sample(sampler, density, exact, once=once)
        except (SamplerError, TooLongToSampleError) as error:
            return _Drawn(doubts=(f"No draws were checked. {error}",))
        # Draws that a formula fills in are no second witness for that formula.
        filled = sampler.left_out(exact.names) if isinstance(sampler, fit.CounterpartSampler) else []
        if filled:
            note = (
                f"The sampler ran without {', '.join(filled)}, whose draws were filled in from its "
                "conditional distribution."
            )
            table = dataclasses.replace(test.table, notes=[*test.table.notes, note])
            test = dataclasses.replace(test, table=table)
        tree = fit.to_tree(run, density, given if isinstance(given, Model) else None)
        return _Drawn(test, tree, sampler.name, sampler.form, tuple(filled))

    def _external_draws(self, density: LogDensity, exact: Joint) -> _Drawn:
        """Test the user's draws. Those on the model's scale are first moved to that of the claim."""
        draws, loaded = self.draws, None
        if isinstance(density, Rescaled):
            shapes = {**density.inner.shapes, **density.shapes}
            loaded = read(draws, shapes, dims=density.dims, coords=density.coords)
            whole = set(density.inner.shapes) <= set(loaded.values)
            draws = (density.of_chains(loaded.values) if whole else {}) | loaded.values | loaded.stats
        test, tree = external.examine_external(
            draws, exact, self._tolerance, self._rng, quantities=self.quantities
        )
        test = with_deterministics(
            test, density.inner if isinstance(density, Rescaled) else density, self.draws
        )
        return _Drawn(loaded.qualify(test) if loaded else test, tree, external.SOURCE)

    def _answers(
        self, model: Model | None, density: LogDensity, exact: Joint, identity: Identity
    ) -> AnswersCheck | None:
        if not isinstance(exact, Posterior):
            return None
        self.say("checking the marginals and the reported answers")
        answers = AnswersCheck(exact, self._answers_rng)
        answers.constants()
        answers.marginals()
        if model:
            answers.answers(model)
            answers.prior_and_likelihood(model, density, identity.tolerance)
            answers.maximum_likelihood(model)
            if self.sampler == "auto" and not self.external:
                answers.counterpart(model, density)
        return answers

    def _choose(self, given: object) -> Sampler:
        if isinstance(self.sampler, str):
            return fit.plain_sampler(given) if self.sampler == "pymc" else fit.default_sampler(given)
        return adopt(Sampler, self.sampler)  # type: ignore[type-abstract]

    def _sample(
        self, sampler: Sampler, density: LogDensity, exact: Joint, *, once: bool
    ) -> tuple[Run, DrawsTest]:
        """Sample afresh until the draws agree, or differ twice running, or nothing more can be tried."""
        draws, suspected, spare = self.draws, False, 1
        room = MOST_VALUES // (_CHAINS * exact.draw_size)
        most = max(draws, min(self.max_draws, room))
        while True:
            self.say(f"sampling {_CHAINS} chains of {draws:,} draws")
            run = _checked(sampler.sample(draws, _CHAINS, self._rng), density, draws)
            divergences = int(run.stats["diverging"].sum()) if "diverging" in run.stats else None
            test = examine(
                run.values,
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
                growth = 2 if suspected else np.clip((test.bound / (_AIM * self._tolerance)) ** 2, 2, 4)
            elif suspected and spare:
                growth, spare = 1, 0
            else:
                unconfirmed = tuple(
                    f"{fault.message} Fresh draws did not confirm this." for fault in test.faults[:1]
                )
                return run, dataclasses.replace(test, faults=(), doubts=unconfirmed + test.doubts)
            draws = min(math.ceil(growth * 10) * draws // 10, most)
            del run, test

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
    identity: Identity, answers: AnswersCheck | None, drawn: _Drawn, density: LogDensity, exact: Joint
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return what the verdict covers, and what it leaves out."""
    checked, not_checked = [], []
    if identity.holds is None:
        not_checked.append("the joint density, as floating point cannot resolve it")
    else:
        checked.append("the joint density, by the density identity")
    if identity.constant_error:
        not_checked.append(
            f"the constant in the claim's log density, to better than {identity.constant_error:.2g}"
        )
    if identity.claimed_log_evidence is None:
        not_checked.append(NO_EVIDENCE)
    elif not density.normalised:
        not_checked.append(DROPS_CONSTANTS)
    elif identity.log_evidence is None or identity.holds is None:
        not_checked.append("the log evidence")
    else:
        checked.append("the log evidence")
    if answers:
        checked += answers.checked
        not_checked += answers.not_checked
    elif isinstance(exact, Posterior):
        not_checked.append("the marginals and the reported answers")
    if drawn.test:
        source = f"draws by {drawn.name}, on {drawn.form}" if drawn.form else "the external draws"
        checked += [source, *drawn.test.checked]
        not_checked += drawn.test.not_checked
    else:
        not_checked.append("any sampler's draws")
    if drawn.filled_in:
        not_checked.append(f"{', '.join(drawn.filled_in)} by a sampler, which sampler='pymc' would do")
    return tuple(checked), (*not_checked, FIT)


def _checked(run: object, density: LogDensity, draws: int) -> Run:
    """Return a sampler's run, with arrays of the right shapes, and on the scale of the claim."""
    if isinstance(density, Rescaled):
        own = _checked(run, density.inner, draws)
        return Run(density.of_chains(own.values), own.stats)
    values, stats = (run.values, run.stats) if isinstance(run, Run) else ({}, {})
    source = "the sampler must return a bp.Run"
    shapes = {name: np.shape(x)[2:] for name, x in stats.items()}
    return Run(
        require_values(f"{source} of draws by name", values, density.shapes, _CHAINS, draws),
        require_values(f"{source} whose stats have an entry for each draw", stats, shapes, _CHAINS, draws),
    )


def _flat(tree: Any) -> Values:
    return end_to_end({name: x.values for name, x in tree["posterior"].data_vars.items()})


def _pooled(tree: Any, test: DrawsTest) -> tuple[Values, float]:
    """Return the draws with their chains end to end, and the least effective sample size among them."""
    sizes = np.concatenate([test.table["ess_bulk"], test.table["ess_tail"]])
    return _flat(tree), float(np.nanmin(sizes, initial=test.chains * test.draws))


def _visited(tree: Any, exact: Joint) -> Values | None:
    """Return some of the draws as points for the identity; None if some variable has no usable draws."""
    draws = _flat(tree)
    if set(draws) != set(exact.names) or not all(x.size and np.isfinite(x).all() for x in draws.values()):
        return None
    kinds = exact.draw(1, np.random.default_rng(0))
    points = {name: x[:: 1 + len(x) // 1000].astype(kinds[name].dtype) for name, x in draws.items()}
    if any(exact.given(name, kinds).event_ndim for name in exact.factors):
        # Rounded shares no longer sum to one, which PyMC does not notice and a right claim does.
        points = take(points, np.flatnonzero(np.isfinite(exact.log_density(points))))
    return points if len(points[exact.names[0]]) else None
