"""The referee: an exact posterior, or a user's claim, against a PyMC model."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws import external
from bayes_ppl.checks.draws.check import examine
from bayes_ppl.checks.identity.check import check_identity
from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.result import DrawsTest, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model, TooLongToSampleError
from bayes_ppl.core.protocols import LogDensity, Run, Sampler, SamplerError, adopt
from bayes_ppl.samplers import fit

if TYPE_CHECKING:
    import pymc as pm

type Progress = Callable[[str], object] | bool | None

TOLERANCE = 0.1
MAX_DRAWS = 16_000
_CHAINS = 4


def compare(
    model: Model,
    *,
    seed: Seed = None,
    draws: Any = 1000,
    sample: bool = True,
    sampler: Sampler | None = None,
    tolerance: float | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = None,
) -> Result:
    """Say whether a model's exact posterior and its PyMC counterpart agree.

    Parameters
    ----------
    draws
        The draws a chain to start with. Or draws from a sampler of your own, in any form that
        ``check_draws`` takes, to be tested in place of the counterpart's.
    sample
        If False, the density identity alone decides.
    tolerance
        "Agree" needs every mean, spread and correlation pinned this closely, in posterior sds. The default
        is 0.1, or 0.2 for draws handed in.
    max_draws
        The most draws a chain to take in one run, on the way to that tolerance.
    progress
        A function to call with a line of text at each step, or whether to print those lines to standard
        error. By default they are printed if that is a terminal.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"model must be one of bayes_ppl's models; got {type(model).__name__}. For a PyMC model, use "
            "verify."
        )
    plan = _Plan(seed, draws, sample, sampler, tolerance, max_draws, progress)
    exact = model.solve()
    return plan.run(backends.log_density(model.to_pymc()), exact, exact.log_evidence, model)


def verify(
    model: pm.Model | LogDensity,
    claim: Any,
    *,
    log_evidence: float | None = None,
    seed: Seed = None,
    draws: Any = 1000,
    sample: bool = True,
    sampler: Sampler | None = None,
    tolerance: float | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = None,
) -> Result:
    """Say whether ``claim`` is the posterior of a PyMC model; if it is not, say where it is off.

    Parameters
    ----------
    claim
        A dictionary with an entry for every free variable, in the order of the chain rule. Each is a frozen
        SciPy distribution, or a function of earlier variables that returns one. A Posterior serves too.
    log_evidence
        Your value for the log marginal likelihood, all constants included, if you want it checked.

    The other arguments are those of ``compare``.
    """
    density = backends.log_density(model)
    plan = _Plan(seed, draws, sample, sampler, tolerance, max_draws, progress)
    exact = as_joint(claim, dims=density.dims, coords=density.coords)
    log_evidence = (
        getattr(exact, "log_evidence", None)
        if log_evidence is None
        else inputs.number("log_evidence", log_evidence)
    )
    result = plan.run(density, exact, log_evidence, model)
    return dataclasses.replace(result, equations=tuple(density.equations))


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


class _Plan:
    """The options of one call, checked before either engine runs, and the steps that they steer."""

    def __init__(
        self,
        seed: Seed,
        draws: Any,
        sample: bool,
        sampler: Sampler | None,
        tolerance: float | None,
        max_draws: int,
        progress: Progress,
    ) -> None:
        self.seed = inputs.seed_number(seed)
        self.identity_rng, self.rng = inputs.generator(self.seed).spawn(2)
        self.given = None if isinstance(draws, int | float | np.number) else draws
        self.draws = inputs.count("draws", draws, least=1) if self.given is None else 0
        self.max_draws = max(self.draws, inputs.count("max_draws", max_draws, least=1))
        default = TOLERANCE if self.given is None else external.TOLERANCE
        self.tolerance = default if tolerance is None else inputs.positive("tolerance", tolerance)
        self.sample, self.progress = sample, progress
        self.sampler = None if sampler is None else adopt(Sampler, sampler)  # type: ignore[type-abstract]
        if self.given is not None and not sample:
            raise InputError(
                "sample=False would leave the draws that were handed in unchecked; give one or the other."
            )

    def say(self, line: str) -> None:
        if callable(self.progress):
            self.progress(line)
        elif self.progress or (self.progress is None and sys.stderr.isatty()):
            print(line, file=sys.stderr, flush=True)

    def run(
        self,
        density: LogDensity,
        exact: Joint,
        log_evidence: float | None,
        given: object,
    ) -> Result:
        model = given if isinstance(given, Model) else None
        self.say("checking the density identity")
        identity = check_identity(density, exact, log_evidence, self.identity_rng)
        test, tree, sampler, doubts = None, None, None, []
        if self.given is not None:
            test, tree = external.examine_handed_in(self.given, exact, self.tolerance, self.rng)
            sampler = external.SOURCE
        elif self.sample and (self.sampler or model or backends.is_pymc(given)):
            try:
                chosen = self.sampler or fit.default_sampler(given)
                run, test = self._sample(chosen, exact, once=identity.holds is False)
            except (SamplerError, TooLongToSampleError) as error:
                doubts.append(f"No draws were checked. {error}")
            else:
                tree, sampler = fit.to_tree(run, density, model), chosen.name
        if identity.holds and test and (test.faults or test.doubts) and (visited := _visited(tree, exact)):
            # The sampler may have found a part of the posterior that the claim leaves out.
            identity = check_identity(density, exact, log_evidence, self.identity_rng, visited)
        if model and log_evidence is None:
            identity = dataclasses.replace(identity, log_evidence=None)
        verdict, cause, reasons = decide(identity, test, *doubts)
        if cause == "sampler" and test and (own := self._own_fault(exact, test)):
            cause, test = "formula", dataclasses.replace(test, faults=own.faults)
            reasons = (
                "The joint density is right, but the exact marginals do not fit even the exact draws.",
                own.faults[0].message,
            )
        return Result(verdict, cause, reasons, identity, test, exact, model, tree, sampler, self.seed)

    def _sample(self, sampler: Sampler, exact: Joint, *, once: bool) -> tuple[Run, DrawsTest]:
        """Sample afresh until the draws agree, or differ twice running, or nothing more can be tried."""
        draws, suspected, spare = self.draws, False, 1
        while True:
            self.say(f"sampling {_CHAINS} chains of {draws:,} draws")
            run = sampler.sample(draws, _CHAINS, self.rng)
            divergences = int(run.stats["diverging"].sum()) if "diverging" in run.stats else None
            values = {name: run.values[name] for name in exact.names}
            test = examine(values, exact, tolerance=self.tolerance, divergences=divergences, rng=self.rng)
            if once or not (test.faults or test.doubts) or (suspected and test.faults):
                return run, test
            suspected = bool(test.faults)
            stricter = sampler.stricter()
            if divergences and stricter and not suspected:
                sampler = stricter
                growth = 1 if test.bound <= self.tolerance else 2
            elif draws < self.max_draws:
                growth = 2 if suspected or test.bound < 1.25 * self.tolerance else 4
            elif suspected and spare:
                growth, spare = 1, 0
            else:
                unconfirmed = tuple(
                    f"{fault.message} Fresh draws did not confirm this." for fault in test.faults
                )
                return run, dataclasses.replace(test, faults=(), doubts=unconfirmed + test.doubts)
            draws = min(growth * draws, self.max_draws)

    def _own_fault(self, exact: Joint, failed: DrawsTest) -> DrawsTest | None:
        """Test the exact marginals, which the identity does not cover, before the sampler is blamed."""
        for _ in range(2):
            values = exact.draw(_CHAINS * failed.draws, self.rng)
            chains = {name: array.reshape(_CHAINS, -1, *array.shape[1:]) for name, array in values.items()}
            test = examine(chains, exact, tolerance=self.tolerance, divergences=None, rng=self.rng)
            if not test.faults:
                return None
        return test
