"""The referee: an exact posterior, or a user's claim, against a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayes_ppl import backends
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.claims.scales import WithDeterministics, on_scale_of
from bayes_ppl.checks.referee import Progress, Referee, SamplerChoice
from bayes_ppl.checks.result import Result
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.model import Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.protocols import LogDensity

if TYPE_CHECKING:
    import pymc as pm

MAX_DRAWS = 16_000


def compare(
    model: Model,
    *,
    seed: Seed = None,
    draws: Any = 1000,
    sample: bool = True,
    sampler: SamplerChoice = "auto",
    quantities: Any = None,
    tolerance: float | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = None,
) -> Result:
    """Say whether a model's exact posterior, with all that it reports, agrees with its PyMC counterpart.

    Parameters
    ----------
    draws
        The draws a chain to start with. Or draws from a sampler of your own, in any form that
        ``check_draws`` takes, to be tested in place of the counterpart's.
    sample
        If False, no sampler runs. The density identity decides, with the checks of the reported answers.
    sampler
        "auto" is nutpie's NUTS, or SMC if a variable is discrete, on a form of the model that suits it.
        "pymc" is plain ``pm.sample`` on the textbook model. Or a ``Sampler`` of your own.
    quantities
        Functions of one draw, whose arguments name variables, to test beside the variables themselves.
    tolerance
        "Agree" needs the errors in means, spreads and correlations below this, in posterior sds. The
        default is 0.1, or 0.2 for external draws.
    max_draws
        The most draws a chain to take in one run, on the way to that tolerance.
    progress
        A function to call with a line of text at each step, or whether to print those lines to standard
        error. By default they are printed if that is a terminal.

    Returns
    -------
    Result
        The verdict and its grounds, with what was ``checked`` and ``not_checked``.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"model must be one of bayes_ppl's models; got {type(model).__name__}. For a PyMC model, use "
            "verify."
        )
    referee = Referee(seed, draws, sample, sampler, quantities, tolerance, max_draws, progress)
    exact = model.solve()
    if not isinstance(exact, Posterior):
        raise InputError(f"solve() must return a bp.Posterior; got {type(exact).__name__}.")
    with backends.double_precision():
        return referee.judge(model, backends.log_density(model.to_pymc()), exact, exact.log_evidence)


def verify(
    model: pm.Model | LogDensity,
    claim: Any,
    *,
    deterministics: Any = None,
    log_evidence: float | None = None,
    seed: Seed = None,
    draws: Any = 1000,
    sample: bool = True,
    sampler: SamplerChoice = "auto",
    quantities: Any = None,
    tolerance: float | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = None,
) -> Result:
    """Say whether ``claim`` is the posterior of a model; if it is not, say where it is off.

    Parameters
    ----------
    model
        A PyMC model, or a ``LogDensity``. The latter is sampled only if ``sampler`` is one of your own.
    claim
        A dictionary with an entry for every free variable, in the order of the chain rule. Each is a frozen
        SciPy distribution, or a function of earlier variables that returns one. A Posterior serves too.
    log_evidence
        Your value for the log marginal likelihood, all constants included, if you want it checked.
    seed, draws, sample, sampler, quantities, tolerance, max_draws, progress
        As for ``compare``.

    Returns
    -------
    Result
        The verdict and its grounds; on "disagree", ``faults`` names what is off.
    """
    referee = Referee(seed, draws, sample, sampler, quantities, tolerance, max_draws, progress)
    density = backends.log_density(model)
    if deterministics is not None:
        density = WithDeterministics(density, deterministics)
    exact = as_joint(
        claim, {**density.shapes, **density.deterministics}, dims=density.dims, coords=density.coords
    )
    density = on_scale_of(density, exact.names)
    if log_evidence is None:
        return referee.judge(model, density, exact, getattr(exact, "log_evidence", None))
    return referee.judge(model, density, exact, inputs.number("log_evidence", log_evidence))
