"""Every figure of a result, a posterior or a check."""

from __future__ import annotations

import base64
import dataclasses
import html
import importlib
import re
from collections.abc import Iterable, Iterator

import bayes_ppl
from bayes_ppl.checks.base import Check
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.result import Result
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import ImproperPriorError, Model
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.plots.checks import residual
from bayes_ppl.plots.draws import dependence, overlay
from bayes_ppl.plots.draws.elements import choose, variables_of
from bayes_ppl.plots.style import Captioned, Reference, own_settings, selection

_MOST_VECTORS = 4


class Gallery(dict[str, Captioned]):
    """Figures by name, each name safe as the stem of a file name. A notebook shows them all."""

    def extend(self, drawn: Iterable[Captioned | None]) -> list[Captioned]:
        """Add ``drawn``, and return them under the names that they got."""
        added = []
        with own_settings():
            for each in filter(None, drawn):
                name = stem = re.sub(r"[^a-z0-9]+", "-", each.name.lower())[:60].strip("-") or "figure"
                copies = 1
                while name in self:
                    name = f"{stem}-{(copies := copies + 1)}"
                self[name] = dataclasses.replace(each, name=name)
                added.append(self[name])
        return added

    def __repr__(self) -> str:
        return f"<figures: {', '.join(self)}>"

    def _repr_html_(self) -> str:
        return "".join(
            f'<figure class="tex2jax_ignore mathjax_ignore"><img alt="{html.escape(each.alt)}" '
            f'src="data:image/png;base64,{base64.b64encode(each.png).decode()}">'
            f"<figcaption>{html.escape(each.caption)}</figcaption></figure>"
            for each in self.values()
        )


def figures(subject: object) -> Gallery:
    """Return the figures of ``subject`` by name. Nothing is sampled, shown or written.

    Parameters
    ----------
    subject
        A posterior, or what any check, ``sequential`` or a classifier's ``evaluate`` returned.

    Returns
    -------
    dict
        Each value has a matplotlib ``figure``, a ``caption``, and ``png`` bytes.

    Examples
    --------
    >>> import bayes_ppl as bp
    >>> bp.figures(bp.BetaBinomial(successes=30, trials=50).solve())["posterior"].caption
    'The prior (dashed) and the exact posterior (blue).'
    """
    gallery = Gallery()
    if isinstance(subject, Result):
        gallery.extend(pictures(subject.exact))
        gallery.extend(comparison(subject.exact, subject.model, subject))
    elif isinstance(subject, Joint):
        gallery.extend(pictures(subject))
        gallery.extend(comparison(subject, None, None))
    else:
        gallery.extend(of_check(subject))
    return gallery


def of_check(check: object) -> Iterator[Captioned]:
    """Return the figures of any record that is neither a posterior nor a verdict."""
    # Each module is imported when it is needed: the later ones load scipy.stats or scikit-learn.
    if isinstance(check, Check):
        return pictures(check)
    if isinstance(check, PredictiveCheck):
        from bayes_ppl.plots.checks import ppc

        return ppc.figures(check)
    if isinstance(check, Sensitivity):
        from bayes_ppl.plots.checks import sensitivity

        return sensitivity.figures(check)
    if isinstance(check, RankCalibration):
        from bayes_ppl.plots.checks import sbc

        return sbc.figures(check)
    if isinstance(check, bayes_ppl.SequentialTest):
        from bayes_ppl.plots import trajectory

        return trajectory.figures(check)
    if isinstance(check, bayes_ppl.decisions.Evaluation):
        from bayes_ppl.plots import classifier

        return classifier.plates(check)
    hint = " Solve it first." if isinstance(check, Model) else ""
    raise InputError(
        "subject must be a posterior, or the result of a check such as compare, verify, ppc or sbc, "
        f"or of sequential or evaluate; got {type(check).__name__}.{hint}"
    )


def pictures(subject: Joint | Check | None) -> Iterator[Captioned]:
    """Yield the figures that a check, or a model's own posterior, asks for."""
    package = "bayes_ppl.plots.checks" if isinstance(subject, Check) else "bayes_ppl.plots"
    for module in subject.pictures if isinstance(subject, Posterior | Check) else ():
        yield from importlib.import_module(f"{package}.{module}").figures(subject)


def _prior(model: Model | None) -> Joint | None:
    try:
        return None if model is None else model.prior_distribution()
    except ImproperPriorError:
        return None


def comparison(exact: Joint | None, model: Model | None, result: Result | None) -> Iterator[Captioned | None]:
    """Yield the posterior with any draws over it, then the figures that judge the draws and the formula."""
    model = exact.model if isinstance(exact, Posterior) else model
    claimed = model is None and result is not None and result.is_claim
    identity = None if result is None else result.identity
    wrong = identity is not None and any(fault.kind != "evidence" for fault in identity.faults)
    if result is not None and result.subject == "marginals":
        wrong = any(fault.kind != "evidence" for fault in result.faults)
    exact_name = "claim" if claimed else "formula" if wrong else "exact posterior"
    if result is not None and result.draws_test and identity is None:
        exact_name = result.draws_test.reference
    elif result is None and isinstance(exact, Posterior) and exact.steps:
        exact_name = "derived posterior"
    reference = Reference(exact_name, wrong)
    variables = list(variables_of(exact, _prior(model), result))
    elements = choose(variables, [] if result is None else [fault.variable for fault in result.faults])
    total = sum(len(variable.labels) for variable in variables)
    tested = any(v.uniforms is not None and v.shape for v in variables)
    which = "of a vector, those whose draws match worst" if tested else "the first"
    note = selection(len(elements), total, "variables", which)

    filled_in = () if result is None else result.filled_in
    caveat = ""
    if filled_in:
        caveat = (
            f"The sampler ran without {', '.join(filled_in)}, whose draws were filled in by formula given "
            "the rest, so they are no independent check of that formula."
        )
    if identity is not None and wrong:
        yield residual.residuals(identity, exact_name)
    if elements:
        yield overlay.densities(elements, reference, f"{note} {caveat}")
    partly_shown = [v for v in variables if sum(e.variable is v for e in elements) < len(v.labels) > 1]
    for variable in partly_shown[:_MOST_VECTORS]:
        if variable.draws is not None or not (isinstance(exact, Posterior) and exact.pictures):
            yield overlay.intervals(variable, reference, caveat if variable.name in filled_in else "")
    if identity is not None and not wrong:
        yield residual.residuals(identity, exact_name)
    if result is not None and result.fit is not None:
        # These load ArviZ, which takes a second that figures without draws need not spend.
        from bayes_ppl.plots.draws import chains, ecdf

        if (
            exact is not None
            and exact.drawable
            and any(fault.kind == "dependence" for fault in result.faults)
        ):
            yield dependence.worst_pair(variables, exact, reference)
        yield ecdf.differences(elements, total, reference, f"{note} {caveat}")
        if filled_in:
            # Draws that are filled in look well mixed whatever the sampler did.
            elements = choose([v for v in variables if v.name not in filled_in], [])
            note = f"The sampler ran without {', '.join(filled_in)}."
        if "smc" in (result.sampler or "").lower():
            note += " These are particles of sequential Monte Carlo, in no meaningful order."
        yield chains.trace_and_rank(elements, chains.statistic(result.fit, "diverging"), note)
        yield chains.energy(chains.statistic(result.fit, "energy"))
