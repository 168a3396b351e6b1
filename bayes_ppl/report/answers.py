"""The answer in plain words. The estimate, the agreement, the fit and the prior are separate questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core.posterior import Posterior
from bayes_ppl.report.page import Answer, Tone

if TYPE_CHECKING:
    from bayes_ppl.checks.result import Result
    from bayes_ppl.io.results.record import Record

ESTIMATE = "What do the data say?"
FIT = "Does the model fit the data?"
PRIOR = "Does the prior matter?"
CALIBRATION = "Is the posterior calibrated?"

_TONES: dict[str, Tone] = {"agree": "good", "disagree": "bad", "inconclusive": "unsure"}
_WORDS = {"agree": "Yes", "disagree": "No", "inconclusive": "Inconclusive"}
_QUESTIONS: dict[str | None, str] = {
    "marginals": "Are the claimed marginals right?",
    "evidence": "Is the claimed log evidence right?",
}
_UNCHECKED = "Not checked"
#: A longer correction is left to its own section.
_LONGEST_DETAIL = 200


def estimate(record: Record) -> Answer | None:
    """Return the estimate or decision, which only a model's own posterior can give."""
    findings = record.exact.findings() if isinstance(record.exact, Posterior) else []
    if not findings:
        return None
    first, *rest = findings
    if record.cause == "formula":
        return Answer(ESTIMATE, "Do not rely on the exact solution: it failed its check.", findings, "bad")
    if record.ppc is not None and record.ppc.fits is False:
        rest.append("This assumes the model, which does not fit the data.")
    return Answer(ESTIMATE, first, rest)


def agreement_question(result: Result | None) -> str:
    """Return what the referee was asked."""
    if result is not None and result.subject in _QUESTIONS:
        return _QUESTIONS[result.subject]
    if result is not None and result.identity is None:
        return f"Do the draws match the {result.draws_test.reference if result.draws_test else 'posterior'}?"
    if result is not None and result.model is None:
        return "Is the claimed posterior right?"
    return "Do the engines agree?"


def only_evidence_is_wrong(result: Result) -> bool:
    """Return whether the log evidence is at fault, and nothing else."""
    return {fault.kind for fault in result.faults} == {"evidence"}


def agreement(result: Result | None) -> Answer:
    """Return the referee's verdict, in words that need no knowledge of how it works."""
    question = agreement_question(result)
    if result is None:
        return Answer(
            question, _UNCHECKED, ["The model was solved exactly, and not compared with PyMC."], "absent"
        )
    subject = "the claim" if result.model is None and result.identity else "the exact solution"
    details = [fault.message for fault in result.faults[:2]]
    details += [line for line in result.correction_lines[:1] if len(line) < _LONGEST_DETAIL]
    if result.subject in _QUESTIONS:
        words, details = _WORDS[result.verdict], details or list(result.reasons[:1])
    elif result.verdict == "inconclusive":
        words = "Inconclusive"
        doubts = result.draws_test.doubts if result.draws_test else ()
        details = list(doubts or result.reasons)[:2]
    elif only_evidence_is_wrong(result):
        words = "The posterior is right, but the log evidence is wrong"
    elif result.answer_faults:
        words = "No: a claimed marginal is wrong" if result.implied else "No: a reported answer is wrong"
        if {fault.variable for fault in result.answer_faults} == {"counterpart"}:
            words = "No: the sampler was given another model"
        details.append(f"The joint density of {subject} matches the model's.")
    elif result.cause == "formula":
        words = "No: the formula is wrong"
    elif result.cause == "sampler":
        words = "No: the draws are off"
        if result.identity and result.identity.holds:
            words = "No: the sampler is off" if result.model else "Yes, but the sampler disagrees"
            details.append(f"The density of {subject} matches the model, so the fault is in the draws.")
    else:
        words = "Yes, they agree" if result.model and result.identity else "Yes"
        if result.identity:
            details.append(f"The density of {subject} matches the model's, to rounding.")
        if result.bound is None:
            details.append("No draws were tested.")
        else:
            source = f" by {result.sampler}, on {result.form}," if result.form else ""
            details.append(f"Errors in the draws{source} are below {result.bound:.2g} posterior sd.")
        if result.not_checked:
            details.append(f"This verdict leaves out: {'; '.join(result.not_checked)}.")
    return Answer(question, words, details or result.reasons[:2], _TONES[result.verdict])


def fit(record: Record) -> Answer:
    """Return the outcome of the predictive check."""
    if record.ppc is None:
        return Answer(FIT, _UNCHECKED, tone="absent")
    if record.ppc.fits is False:
        return Answer(FIT, "No", [record.ppc.headline], "bad")
    if record.ppc.fits is None or not record.ppc.has_power:
        return Answer(FIT, "Cannot tell", [record.ppc.headline], "unsure")
    return Answer(FIT, "No misfit found", [record.ppc.headline], "good")


def prior(record: Record) -> Answer:
    """Return the outcome of the sensitivity check."""
    check = record.sensitivity
    if check is None:
        return Answer(PRIOR, _UNCHECKED, tone="absent")
    if not check.settled:
        return Answer(PRIOR, "Cannot tell", [check.headline], "unsure")
    if not check.matters:
        return Answer(PRIOR, "Little", [check.headline], "good")
    words = "Yes, but not to the conclusion" if check.conclusion_changes is False else "Yes"
    moved = check.table["moved"][np.nanargmax(check.table["shift"])]
    return Answer(
        PRIOR, words, [check.headline, f"{moved} moves most."] if moved else [check.headline], "unsure"
    )


def calibration(record: Record) -> Answer | None:
    """Return the outcome of simulation-based calibration, if it was run."""
    if record.sbc is None:
        return None
    return Answer(CALIBRATION, _WORDS[record.sbc.verdict], record.sbc.reasons[:1], _TONES[record.sbc.verdict])


def answers(record: Record) -> list[Answer]:
    """Return every question that applies, with its answer. One that was not checked says so."""
    if (check := record.check) is not None:
        corrections = [line for line in check.reasons[1:2] if " ~ " in line and len(line) < _LONGEST_DETAIL]
        details = [check.meanings[check.verdict], *check.reasons[:1], *corrections]
        return [Answer(check.question, _WORDS[check.verdict], details, _TONES[check.verdict])]
    if record.result is None and isinstance(exact := record.exact, Posterior) and exact.steps:
        error = f"The estimated error is {exact.error:.1e}, in the log evidence and in means (in sds)."
        method = "In closed form" if exact.method == "closed form" else f"By {exact.method}"
        return [
            *filter(None, [estimate(record)]),
            Answer("How was it derived?", method, [error]),
        ]
    if record.result is None and record.exact is None and (alone := calibration(record)):
        return [alone]
    dependent = [fit(record), prior(record)]
    if record.cause == "formula":
        unknown = ["This check rests on the exact solution, which failed its check."]
        dependent = [
            each if each.tone == "absent" else Answer(each.question, "Unknown", unknown, "unsure")
            for each in dependent
        ]
    found = [estimate(record), agreement(record.result), *dependent, calibration(record)]
    return [answer for answer in found if answer is not None]
