"""The referee: an exact posterior, or a user's claim, against a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from bayes_ppl import backends
from bayes_ppl.checks.answers.witness import witnessed
from bayes_ppl.checks.claims.evidence import Evidence
from bayes_ppl.checks.claims.implied import corrected
from bayes_ppl.checks.claims.judge import judge_claim
from bayes_ppl.checks.claims.scales import WithDeterministics
from bayes_ppl.checks.referee import Progress, Referee, SamplerChoice
from bayes_ppl.checks.result import Result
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
    witness: bool | None = None,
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
    witness
        Whether ``derive`` also solves the PyMC model, to check the normalising constant and the means. By
        default it does where that is quick.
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
        density = backends.log_density(model.to_pymc())
        result = referee.judge(model, density, exact, exact.log_evidence)
        return corrected(witnessed(result, density, exact, witness), density)


def verify(
    model: pm.Model | LogDensity,
    claim: Any = None,
    *,
    marginal: bool = False,
    deterministics: Mapping[str, Callable[..., Any]] | None = None,
    log_evidence: float | None = None,
    log_evidence_error: float | None = None,
    seed: Seed = None,
    draws: Any = 1000,
    sample: bool = True,
    sampler: SamplerChoice = "auto",
    quantities: Any = None,
    tolerance: float | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = None,
) -> Result:
    """Say whether ``claim`` is the posterior of a model; if it is not, say what it should be.

    Parameters
    ----------
    model
        A PyMC model, what ``from_function``, ``from_numpyro`` or ``from_stan`` returns, or a ``LogDensity``.
    claim
        A dictionary with an entry for every free variable, in the order of the chain rule. Each is a
        distribution from SciPy, PyMC, PreliZ, NumPyro or ``bp.distributions``, or a function of earlier
        variables that returns one. A Deterministic may stand for the variable that it determines. A function
        with an argument ``previous`` or ``following`` gives a vector as a Markov chain.

        Or a function of the variables that returns their log density up to a constant; or a Posterior; or
        nothing, to check ``log_evidence`` alone.
    marginal
        If True, the claim holds the marginals of any variables or Deterministics, which are held against
        ``derive``. A posterior predictive is the marginal of a variable that is not observed.
    deterministics
        More functions of one draw that the claim may be about, as in ``{"variance": lambda sd: sd**2}``.
    log_evidence
        Your value for the log marginal likelihood, all constants included, if you want it checked.
    log_evidence_error
        Its standard error, if it is a Monte Carlo estimate.
    seed, draws, sample, sampler, quantities, tolerance, max_draws, progress
        As for ``compare``.

    Returns
    -------
    Result
        The verdict and its grounds. On "disagree", ``faults`` names what is off, and ``correction`` holds
        the distribution that the model implies, where that is a known family.
    """
    referee = Referee(seed, draws, sample, sampler, quantities, tolerance, max_draws, progress)
    evidence = Evidence.of(log_evidence, log_evidence_error)
    density = backends.log_density(model)
    if deterministics is not None:
        density = WithDeterministics(density, deterministics)
    return judge_claim(referee, model, density, claim, evidence, marginal=marginal)
