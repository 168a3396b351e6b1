"""Draws from any sampler, held against an exact posterior, a model, or another sampler's draws."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws.check import examine
from bayes_ppl.checks.draws.loading import Loaded, load
from bayes_ppl.checks.draws.sampled import Sampled, axes_in, shared
from bayes_ppl.checks.draws.sources import are_draws, opened
from bayes_ppl.checks.draws.two_samples import Comparison, Options, examine_both
from bayes_ppl.checks.quantities import Quantities
from bayes_ppl.checks.result import DrawsTest, Result
from bayes_ppl.checks.verdict import decide
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model

TOLERANCE = 0.2
#: Two runs of one length have 1.4 times the standard error of one, so they are allowed about that much more.
TOLERANCE_OF_TWO = 0.3
SOURCE = "external draws"


def check_draws(
    draws: Any,
    exact: Any,
    *,
    tolerance: float | None = None,
    joint: bool = True,
    quantities: Quantities = None,
    log_weights: Any = None,
    seed: Seed = 0,
) -> Result:
    """Say whether ``draws`` come from a posterior, or from the same distribution as other draws.

    Parameters
    ----------
    draws
        (chain, draw, ...) arrays by variable name; a DataTree or Dataset; a data frame; the path of a netCDF,
        .npz, CSV or CmdStan file, or a list of paths; a CmdStanPy fit; a NumPyro MCMC; or an emcee sampler.
        Labelled elements are matched by label. Variables that ``exact`` does not name are ignored.
    exact
        A Posterior, or a claim as ``verify`` takes it. It is taken to be right. Or a model, whose posterior
        is derived, or else sampled at length. Or other draws, whose error is then allowed for too.
    tolerance
        "Agree" needs the errors in means, and in rank-based spreads and correlations, to be bounded by this
        many posterior sds. The default is 0.2, or 0.3 against other draws.
    joint
        A dictionary of distributions says that its variables are independent. Pass False if it holds only
        the marginals of variables that are not; dependence is then left untested.
    quantities
        More to test, as for ``sbc``: functions whose arguments name variables, and that return one number
        for one draw.
    log_weights
        The log of each draw's importance weight, as a (chain, draw) array, up to a constant in each chain.
        An entry of that name among the draws serves too.
    seed
        For a model's reference draws. With any other ``exact``, the verdict does not depend on it.

    Returns
    -------
    Result
        The verdict with its reasons, a fault for each element that is off, and a table of them all.

    Examples
    --------
    >>> from scipy import stats
    >>> draws = {"theta": stats.beta(32, 22).rvs((4, 1000), random_state=0)}
    >>> check_draws(draws, {"theta": stats.beta(32, 22)}).verdict
    'agree'
    >>> check_draws(draws, {"theta": stats.beta(30, 22)}).verdict
    'disagree'
    >>> check_draws(draws, {"theta": stats.beta(32, 22).rvs((4, 1000), random_state=1)}).verdict
    'agree'
    """
    if quantities is not None and not joint:
        raise InputError("quantities need the joint distribution, which joint=False says is not known.")
    seed, two = inputs.seed_number(seed), not backends.is_model(exact) and are_draws(exact)
    usual = TOLERANCE_OF_TWO if two else TOLERANCE
    tolerance = usual if tolerance is None else inputs.positive("tolerance", tolerance)
    options = Options(tolerance=tolerance, rng=inputs.generator(seed), joint=joint, quantities=quantities)
    exact = exact.solve() if isinstance(exact, Model) else exact
    if two:
        found = _against_draws(draws, exact, log_weights, options)
    elif isinstance(exact, Mapping) and not hasattr(exact, "error_of"):
        found = _against_exact(draws, as_joint(exact), log_weights, options)
    elif backends.is_model(exact):
        from bayes_ppl.checks.draws.reference import against_model

        found = against_model(draws, exact, log_weights, options)
    else:
        raise InputError(
            'exact must be a Posterior, a claim such as {"theta": scipy.stats.beta(32, 22)}, a model, or '
            "other "
            f"draws by name; got {exact!r:.60}."
        )
    test, loaded, reference = found.loaded.qualify(found.test), found.loaded, found.reference
    verdict, cause, reasons = decide(None, test)
    reasons += (*found.notes, *loaded.notes)
    if not joint:
        reasons += ("Dependence between variables was not tested.",)
    fit = reference.to_tree(loaded.values, sample_stats=loaded.stats)
    model = getattr(reference, "model", None)
    result = Result(verdict, cause, reasons, None, test, reference, model, fit, SOURCE, seed)
    return dataclasses.replace(result, checked=test.checked, not_checked=(*test.not_checked, *found.assumed))


def _against_exact(draws: Any, exact: Joint, log_weights: Any, options: Options) -> Comparison:
    with opened(draws, exact.shapes, log_weights) as source:
        loaded = load(source, exact, log_weights)
    test = examine(loaded.values, exact, divergences=loaded.divergences, **options)
    return Comparison(test, loaded, exact, (), ("the exact posterior itself, which is taken to be right",))


def _against_draws(draws: Any, other: Any, log_weights: Any, options: Options) -> Comparison:
    # An emcee sampler without names takes those of the other set, which is therefore opened first.
    unnamed = hasattr(other, "get_chain") and not getattr(other, "parameter_names", None)
    early, late = [(draws, log_weights), (other, None)][:: 1 if unnamed else -1]
    with opened(early[0], None, early[1]) as leading:
        shapes = {name: tuple(axis.size for axis in own) for name, own in axes_in(leading.values).items()}
        with opened(late[0], shapes if hasattr(late[0], "get_chain") else None, late[1]) as following:
            first, second = (leading, following) if unnamed else (following, leading)
            ours, theirs = axes_in(first.values), axes_in(second.values)
            layout = shared(ours, theirs)
            loaded, known = load(first, layout, log_weights), load(second, layout)
    reference = Sampled(known.values, dims=layout.dims, coords=layout.coords)
    test = examine_both(
        loaded.values, reference, "the other draws", divergences=loaded.divergences, **options
    )
    test = dataclasses.replace(_with_divergences(known, known.qualify(test)), reference="other draws")
    notes = ["The reference is the other draws. The errors of both sets are allowed for."]
    if test.faults:
        notes.append("That does not say which sampler is right; check_draws(draws, model) does.")
    alone = [name for name in {**ours, **theirs} if name not in layout.shapes]
    assumed = [f"{', '.join(alone):.200}, which only one set holds"] if alone else []
    notes += [f"In the other draws: {note}" for note in known.notes]
    return Comparison(test, loaded, reference, tuple(notes), (*assumed, "any fault that the two sets share"))


def _with_divergences(other: Loaded, test: DrawsTest) -> DrawsTest:
    if not other.divergences:
        return test
    doubt = f"The other sampler diverged {other.divergences:,} times, so its draws may be biased."
    return dataclasses.replace(test, doubts=(doubt, *test.doubts))


def examine_external(
    draws: Any,
    exact: Joint,
    tolerance: float,
    rng: np.random.Generator,
    joint: bool = True,
    quantities: Quantities = None,
) -> tuple[DrawsTest, Any]:
    """Return the test of a user's draws, and the draws that were tested as a DataTree."""
    options = Options(tolerance=tolerance, rng=rng, joint=joint, quantities=quantities)
    test, loaded, *_ = _against_exact(draws, exact, None, options)
    table = dataclasses.replace(test.table, notes=[*test.table.notes, *loaded.notes])
    test = loaded.qualify(dataclasses.replace(test, table=table))
    return test, exact.to_tree(loaded.values, sample_stats=loaded.stats)
