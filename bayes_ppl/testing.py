"""Assertions for your own test suite. Each passes only on "agree", and returns the result.

They are seeded by default, so that a suite gives the same answer every time.
"""

from __future__ import annotations

from typing import Any

import bayes_ppl as bp
from bayes_ppl.checks.base import Check
from bayes_ppl.checks.conditionals.result import ConditionalsCheck
from bayes_ppl.checks.kernel.result import KernelCheck
from bayes_ppl.checks.result import Result
from bayes_ppl.checks.same_model.result import SameModel
from bayes_ppl.checks.variational.result import ApproximationCheck, CaviCheck

_MEANING = {
    "formula": "The formula does not match the model.",
    "sampler": "The draws do not come from the exact posterior.",
    None: "Nothing was shown to be wrong, but agreement was not shown either.",
}


def assert_agrees[R: Result | Check](result: R) -> R:
    """Fail unless ``result``, from any check with a verdict, says "agree"."""
    __tracebackhide__ = True
    if result.verdict != "agree":
        meaning = f"{_MEANING[result.cause]}\n" if isinstance(result, Result) else ""
        raise AssertionError(f"{meaning}{result}\nTo repeat this, pass seed={result.seed}.")
    return result


def assert_posterior(model: Any, claim: Any = None, *, seed: int = 0, **options: Any) -> Result:
    """Fail unless ``claim`` is the posterior of ``model``; ``options`` go to ``verify``.

    With ``sample=False`` it takes a fraction of a second, and needs no compiler.
    """
    __tracebackhide__ = True
    return assert_agrees(bp.verify(model, claim, seed=seed, **options))


def assert_draws_match(draws: Any, exact: Any, **options: Any) -> Result:
    """Fail unless ``draws`` come from ``exact``; ``options`` go to ``check_draws``."""
    __tracebackhide__ = True
    return assert_agrees(bp.check_draws(draws, exact, **options))


def assert_engines_agree(model: bp.Model, *, seed: int = 0, **options: Any) -> Result:
    """Fail unless a model's ``solve`` and ``to_pymc`` agree; ``options`` go to ``compare``."""
    __tracebackhide__ = True
    return assert_agrees(bp.compare(model, seed=seed, **options))


def assert_kernel(model: Any, step: Any, *, seed: int = 0, **options: Any) -> KernelCheck:
    """Fail unless ``step`` keeps the posterior of ``model``; ``options`` go to ``check_kernel``."""
    __tracebackhide__ = True
    return assert_agrees(bp.check_kernel(model, step, seed=seed, **options))


def assert_same_model(a: Any, b: Any, mapping: Any = None, *, seed: int = 0, **options: Any) -> SameModel:
    """Fail unless two programs define the same model; ``options`` go to ``same_model``."""
    __tracebackhide__ = True
    return assert_agrees(bp.same_model(a, b, mapping, seed=seed, **options))


def assert_conditionals(model: Any, conditionals: Any, *, seed: int = 0, **options: Any) -> ConditionalsCheck:
    """Fail unless ``conditionals`` are those of ``model``; ``options`` go to ``verify_conditionals``."""
    __tracebackhide__ = True
    return assert_agrees(bp.verify_conditionals(model, conditionals, seed=seed, **options))


def assert_cavi(model: Any, q: Any, *, seed: int = 0, **options: Any) -> CaviCheck:
    """Fail unless each factor of ``q`` is optimal, given the others; ``options`` go to ``verify_cavi``."""
    __tracebackhide__ = True
    return assert_agrees(bp.verify_cavi(model, q, seed=seed, **options))


def assert_approximation(model: Any, q: Any, *, seed: int = 0, **options: Any) -> ApproximationCheck:
    """Fail unless ``q`` is near the posterior of ``model``; ``options`` go to ``check_approximation``."""
    __tracebackhide__ = True
    return assert_agrees(bp.check_approximation(model, q, seed=seed, **options))
