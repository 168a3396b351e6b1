"""Gather the checks of one analysis into a record."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Sequence
from typing import Any

from bayes_ppl.checks.result import Result
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.model import Model
from bayes_ppl.io.results.record import Record

#: What a saved comparison holds besides its verdict, unless the caller says otherwise.
USUAL_CHECKS = ("ppc", "sensitivity")
_TITLES = {
    None: "A claimed posterior",
    "posterior": "A claimed posterior",
    "marginals": "Claimed marginals",
    "evidence": "A claimed log evidence",
}


def load_pymc(tell: Callable[[str], object]) -> None:
    """Load PyMC's compiler before any work, and raise ``OSError`` if it has nowhere to write."""
    tell("loading PyMC")
    try:
        import pytensor

        tempfile.TemporaryFile(dir=pytensor.config.compiledir).close()
    except (ValueError, OSError) as error:
        raise OSError(
            f"PyMC cannot write its compiled code, which it keeps in the home folder ({error}). Make that "
            "folder writable, or name another with PYTENSOR_FLAGS=base_compiledir=DIR"
        ) from error


def gather(
    subject: Model | Result,
    seed: int,
    checks: Collection[str] = USUAL_CHECKS,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    **done: Any,
) -> Record:
    """Return the record of a model or of a verdict, with ``checks`` added to those already ``done``.

    No sampler runs: the predictive check uses the verdict's draws if they passed, and otherwise the
    exact engine alone. A check that does not apply, as with no data or no prior to vary, leaves a note.
    """
    from bayes_ppl.checks.ppc.check import ppc
    from bayes_ppl.checks.sensitivity.check import sensitivity

    result = subject if isinstance(subject, Result) else None
    model = subject.model if isinstance(subject, Result) else subject
    exact = subject.exact if isinstance(subject, Result) else subject.solve()
    remarks = list(notes)

    def attempt(name: str, words: str, check: Callable[[], Any]) -> None:
        if name in checks and name not in done:
            try:
                done[name] = check()
            except InputError as error:
                remarks.append(f"{words} was left out: {error}")

    if model is not None:
        fit = result.fit if result is not None and result.verdict == "agree" else None
        engine: Any = "exact" if fit is None else "both"
        attempt("ppc", "The predictive check", lambda: ppc(model, engine=engine, fit=fit, seed=seed))
        attempt("sensitivity", "The check of other priors", lambda: sensitivity(model))
    if title is None and model is not None:
        title = model.describe()
    elif title is None:
        title = _TITLES[result.subject] if result is not None and result.is_claim else "Draws from a sampler"
    return Record(
        title=title, seed=seed, model=model, exact=exact, result=result, notes=tuple(remarks), **done
    )
