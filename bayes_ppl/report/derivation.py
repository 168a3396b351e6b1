"""A user's model and the steps of its derived posterior, typeset."""

from __future__ import annotations

import re
from collections.abc import Iterable

from bayes_ppl.checks.correction import describe
from bayes_ppl.core.display import latex_text
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import prose
from bayes_ppl.report.page import Page

#: A step is "a | b ~ Family" or "b by quadrature".
_STEP = re.compile(
    r"(?P<names>.+?)(?:(?: \| (?P<given>.+))? ~ (?P<family>.+)| by (?P<method>(?!.* by )[^~]+))", re.DOTALL
)
#: With more steps than this, a formula that names every variable would not fit on a line.
_MOST_STEPS = 4
_DATA = r"\text{data}"
_GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega|"
    "Delta|Theta|Lambda|Sigma|Phi|Psi|Omega"
)


def with_symbols(lines: Iterable[str]) -> list[str]:
    """Return LaTeX in which names such as ``y``, ``mu`` and ``sigma_a`` are the symbols that they spell."""
    rules = {
        rf"\\text\{{({_GREEK})\}}": r"{\\\1}",
        rf"\\text\{{({_GREEK})\\_([a-zA-Z0-9]+)\}}": r"{\\\1_{\\text{\2}}}",
        r"\\text\{([a-zA-Z])\}": r"{\1}",
        r"\\operatorname\{": r"\\text{",
    }
    typeset = list(lines)
    for pattern, symbol in rules.items():
        typeset = [re.sub(pattern, symbol, line) for line in typeset]
    return typeset


def _symbols(*groups: str | None) -> list[str]:
    return [latex_text(name) for names in groups if names for name in names.split(", ")]


def _joined(*symbols: str) -> str:
    return r",\, ".join(symbols)


def _conditional(step: re.Match[str]) -> str:
    return rf"{_joined(*_symbols(step['names']))} \mid {_joined(*_symbols(step['given']), _DATA)}"


def _results(step: re.Match[str], posterior: Posterior) -> list[str]:
    """Return what a step found. Variables that depend on no others are given with their parameters."""
    if step["method"]:
        return [rf"p({_conditional(step)}) \quad {latex_text('by ' + step['method'])}"]
    names, marginals = step["names"].split(", "), []
    for name in names:
        # The marginals of an array's elements would read as if they were independent.
        whole = (
            not step["given"]
            and name in posterior
            and len(posterior[name].shape) == posterior[name].event_ndim
        )
        if whole and (family := describe(posterior[name])):
            marginals.append(rf"{latex_text(name)} \mid {_DATA} \sim {latex_text(family)}")
    joint = rf"{_conditional(step)} \sim {latex_text(step['family'])}"
    return marginals if len(marginals) == len(names) == 1 else [joint, *marginals]


def add_derivation(report: Page, posterior: Posterior) -> None:
    """Add a section that factorises the posterior, and then integrates out one factor after another."""
    steps = [found for step in posterior.steps if (found := _STEP.fullmatch(step))]

    def say(words: str, *lines: str) -> None:
        report.text(words)
        report.maths(with_symbols(lines))

    report.heading("The derivation")
    if len(steps) > _MOST_STEPS:
        say(
            "The posterior is the product of these factors.",
            *(line for step in steps for line in _results(step, posterior)),
        )
        steps = []
    elif len(steps) > 1:
        everything = _joined(*_symbols(*(step["names"] for step in steps)))
        product = r"\;".join(f"p({_conditional(step)})" for step in steps)
        say("The posterior factorises as", rf"p({everything} \mid {_DATA}) = {product}")
    for place, step in enumerate(steps, 1):
        own, rest = _symbols(step["names"]), _symbols(*(later["names"] for later in steps[place:]))
        joint, lead = f"p({_joined(*own, *rest, _DATA)})", f"Step {place}. " if len(steps) > 1 else ""
        if step["method"]:
            differentials = "".join(rf"\, d{symbol}" for symbol in own)
            say(
                f"{lead}No closed form was found for {step['names']}, so the integral (a sum, over any "
                f"discrete values) is taken by {step['method']}.",
                rf"p({_DATA}) = \int {joint} {differentials}",
                rf"p({_conditional(step)}) = \frac{{{joint}}}{{p({_DATA})}}",
            )
            continue
        given = f" given {step['given']}" if step["given"] else ""
        say(
            f"{lead}The posterior of {step['names']}{given} is of a known family. Dividing the joint density "
            f"by it integrates out {step['names']}.",
            *_results(step, posterior),
            rf"p({_joined(*rest, _DATA)}) = \frac{{{joint}}}{{p({_conditional(step)})}}",
        )
    if posterior.log_evidence is not None:
        evidence = latex_text(prose(posterior.log_evidence).replace("-", "\N{MINUS SIGN}"))
        say("The log evidence is then", rf"\log\, p({_DATA}) = {evidence}")
    if any(" ~ " in step for step in posterior.steps):
        report.text("Each family was fitted to the model's density, and confirmed to be proportional to it.")
    if any(" | " in step for step in posterior.steps):
        report.text(
            "For a conditional's parameters at chosen values, call bp.derive(model, name, given=...)."
        )
