"""The posterior of any model, from its log density alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, overload

import numpy as np

from bayes_ppl import backends
from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.derivation.marginals import Marginals
from bayes_ppl.derivation.posterior import DerivedPosterior, marginal_of
from bayes_ppl.derivation.solution import Problem
from bayes_ppl.derivation.space import ModelTarget, Space, Work


@overload
def derive(
    model: Any, *, seed: Seed = ..., progress: bool | None = ..., patience: float = ...
) -> DerivedPosterior: ...
@overload
def derive(
    model: Any,
    variable: str,
    *,
    given: Mapping[str, Any] | None = ...,
    seed: Seed = ...,
    progress: bool | None = ...,
    patience: float = ...,
) -> Distribution: ...
def derive(
    model: Any,
    variable: str | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    seed: Seed = None,
    progress: bool | None = None,
    patience: float = 1.0,
) -> DerivedPosterior | Distribution:
    """Work out a model's posterior, with no derivation from you and no sampler.

    Conditionals of known families are removed in closed form, small discrete variables are summed over, and
    up to ten unknowns that are left are integrated numerically.

    Parameters
    ----------
    model
        A PyMC model, what ``from_function``, ``from_numpyro`` or ``from_stan`` returns, or a ``LogDensity``.
    variable
        A variable or a Deterministic, to get only its distribution.
    given
        Values to condition ``variable`` on. Variables that are left out are integrated out, and so are
        elements that are NaN.
    seed
        Steers the search for modes and the shifts of the nodes. The answer is the same without one, each
        time, and any seed gives it within the stated error.
    progress
        False stops the lines that work of over three seconds prints to standard error.
    patience
        Multiplies the work after which it gives up, which is by default a few minutes' worth.

    Returns
    -------
    DerivedPosterior or Distribution
        The posterior, with marginals, draws, ``log_evidence``, ``error`` and ``steps``. With ``variable``,
        that one's distribution, as a family of ``bp.distributions`` where it is one.

    Raises
    ------
    DeriveError
        If the posterior is improper, or too much is left to integrate. The message says what was found.
    """
    rng = inputs.generator(0 if seed is None else seed)
    patience = inputs.positive("patience", patience)
    if hasattr(model, "to_pymc"):
        with backends.double_precision():
            model = model.to_pymc()
    density = backends.log_density(model)
    if variable is None and given is not None:
        raise InputError(
            'given needs the variable whose conditional you want, as in derive(model, "mu", given=...).'
        )
    if variable is not None and variable not in density.shapes:
        inputs.choice("variable", variable, [*density.shapes, *density.deterministics])
    space = Space(density)
    space.hold({} if given is None else given)
    if variable in space.shapes and not len(space.index(variable)) and 0 not in space.shapes[variable]:
        raise InputError(f"given must leave {variable} free, or some of its elements as NaN; got all of it.")
    with counted(space, patience, progress is not False) as model_target:
        solution = Problem(model_target, rng).solve()
    return DerivedPosterior(solution) if variable is None else marginal_of(Marginals(solution), variable)[0]


@contextmanager
def counted(space: Space, patience: float, show: bool) -> Iterator[ModelTarget]:
    """Yield the model's density, under a limit on work that is lifted once the posterior is found."""
    work = Work(space, patience, show)
    try:
        with np.errstate(all="ignore"):
            yield ModelTarget(space, work)
    finally:
        work.finish()
