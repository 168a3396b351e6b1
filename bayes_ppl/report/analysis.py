"""The report of one analysis: the answers first, then the model, the evidence for each, and provenance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import figure, prose
from bayes_ppl.report import answers
from bayes_ppl.report.derivation import add_derivation, with_symbols
from bayes_ppl.report.page import Page

if TYPE_CHECKING:
    from bayes_ppl.checks.base import Check
    from bayes_ppl.checks.result import Result
    from bayes_ppl.core.model import Model
    from bayes_ppl.io.results.record import Record
    from bayes_ppl.report.figures import Section, SectionFigure

_SHOWN_VALUES = 8
_TABLES = {"fit": "ppc", "prior": "sensitivity", "calibration": "sbc"}


def page(
    record: Record,
    figures: Sequence[SectionFigure],
    files: Mapping[str, str] | None = None,
    index: str | None = None,
) -> str:
    """Return the HTML of the report, given ``list(figures(record))`` and the paths of its tables by title."""
    model, files = record.model, files or {}
    report = Page(record.title, "" if model is None else _subtitle(model, record.title), index)
    report.answers(answers.answers(record))

    def show(section: Section) -> None:
        for drawn in figures:
            if drawn.section == section:
                report.figure(drawn)

    if model is not None:
        _model(report, model)
    elif equations := next(
        filter(None, (getattr(x, "equations", ()) for x in (record.result, record.check, record.exact))), ()
    ):
        report.heading("The model")
        report.maths(with_symbols(equations))
    if record.result is not None:
        _claim(report, record.result)
    if record.notes:
        report.subheading("Notes")
        report.bullets(record.notes)
    if isinstance(record.exact, Posterior):
        if record.exact.steps:
            add_derivation(report, record.exact)
        report.heading("The posterior")
    show("estimate")
    if isinstance(record.exact, Posterior):
        _posterior(report, record.exact, files)
    if record.result is not None:
        report.heading(answers.agreement_question(record.result))
        _agreement(report, record.result, files.get("comparison"))
        show("agreement")
    checks: list[tuple[Section, str, Any, str]] = [
        (
            "fit",
            answers.FIT,
            record.ppc,
            "Data simulated from the posterior are compared with the real data.",
        ),
        ("prior", answers.PRIOR, record.sensitivity, "The model is solved exactly under each prior below."),
        (
            "calibration",
            answers.CALIBRATION,
            record.sbc,
            "Parameters are drawn from the prior, and recovered from simulated data.",
        ),
    ]
    for section, question, check, method in checks:
        if check is not None:
            report.heading(question)
            report.text(method)
            report.bullets([check.headline, *check.reasons])
            if section == "calibration":
                _scope(report, check)
            show(section)
            report.table(check.table, file=files.get(_TABLES[section]))
    if record.check is not None:
        report.heading("The check")
        report.text(record.check.method, record.check.headline)
        report.bullets(record.check.reasons)
        _scope(report, record.check)
        show("check")
        for title, table in record.check.tables().items():
            if len(table):
                report.table(table, title, files.get(title))
    report.heading("Seed and versions")
    report.facts({"seed": record.seed, **record.versions})
    return report.html()


def _subtitle(model: Model, title: str) -> str:
    """Return the model's name, unless the title has it, and what the model is for."""
    purpose = (type(model).__doc__ or "").strip().partition("\n")[0].replace("``", "")
    # A dataclass without a docstring is given its signature as one.
    if purpose.startswith(f"{type(model).__name__}("):
        purpose = ""
    return ": ".join(filter(None, ["" if model.name in title else model.name, purpose]))


def _value(value: Any) -> str:
    """Return a field's value; of a column, the first few."""
    if isinstance(value, float):
        return f"{value:.12g}"
    if np.ndim(value) == 0:
        return figure(value)
    if np.ndim(value) > 1:
        if 0 < np.size(value) <= 16:
            return ", ".join(f"[{_value(row)}]" for row in value)
        return "{:,} rows of {:,} values".format(*np.shape(value))
    first = value[:_SHOWN_VALUES]
    rounded = len(first) > 2 and np.asarray(first).dtype.kind == "f"
    start = ", ".join(figure(each, np.ptp(first) / 1000) if rounded else _value(each) for each in first)
    return f"{start}, … ({len(value):,} values)" if len(value) > _SHOWN_VALUES else start or "none"


def _model(report: Page, model: Model) -> None:
    report.heading("The model")
    if model.equations:
        report.maths(model.equations)
    report.text(f"Prior: {model.describe_prior()}")
    names = {name: f"{heading} (as {name})" for name, heading in model.headings.items() if heading != name}
    values = {name: value for name, value in model.fields().items() if value is not None}
    values |= {n: prose(values[n]) for n in model.scaled_from_data if isinstance(values.get(n), float)}
    report.facts({names.get(name, name): _value(value) for name, value in values.items()})


def _claim(report: Page, result: Result) -> None:
    if result.claim_lines:
        report.heading("The claim")
        report.bullets(result.claim_lines)
    if result.correction_lines:
        report.heading("The correction")
        report.bullets(result.correction_lines)


def _posterior(report: Page, posterior: Posterior, files: Mapping[str, str]) -> None:
    error = f", with an estimated error of {posterior.error:.1e}" if posterior.error else ""
    reason = "the model's density may leave out constants" if posterior.steps else "the prior is improper"
    evidence = (
        f"There is no evidence to report, as {reason}."
        if posterior.log_evidence is None
        else f"The log evidence is {prose(posterior.log_evidence)}."
    )
    report.table(posterior.summary(), "Summary", files.get("summary"))
    report.text(f"Method: {posterior.method}{error}. {evidence}")
    for title, table in posterior.tables().items():
        report.table(table, title, files.get(title))


def _scope(report: Page, result: Result | Check) -> None:
    for title, phrases in (("Checked", result.checked), ("Not checked", result.not_checked)):
        if phrases:
            report.subheading(title)
            report.bullets(phrases)


def _agreement(report: Page, result: Result, file: str | None) -> None:
    report.text(
        f"Verdict: {result.headline}. This tests the computation, not whether the model suits the data."
    )
    report.bullets(result.reasons)
    _scope(report, result)
    if not result.checked and result.model is not None:
        report.text("This verdict covers the posterior alone, and not the answers that are derived from it.")
    facts: dict[str, str] = {}
    if (identity := result.identity) is not None:
        outcome = {True: "holds", False: "fails", None: "undecided"}[identity.holds]
        if identity.holds is False and answers.only_evidence_is_wrong(result):
            outcome = "holds up to a constant"
        facts["density identity"] = f"{outcome}, over {identity.points:,} points"
        evidences = {"implied": identity.log_evidence, "claimed": identity.claimed_log_evidence}
        facts |= {f"{kind} log evidence": prose(v) for kind, v in evidences.items() if v is not None}
    if (test := result.draws_test) is not None:
        facts["sampler"] = result.sampler or "not recorded"
        if result.form:
            facts["run on"] = result.form
        facts["chains"] = f"{test.chains:,}, of {test.draws:,} draws each"
        facts["divergences"] = "not recorded" if test.divergences is None else f"{test.divergences:,}"
        if np.isfinite(test.p_value):
            p_value = f"{test.p_value:.2g}" if test.p_value else "too small to represent"
            facts["p-value"] = f"{p_value}, allowing for {test.tests:,} tests"
        if np.isfinite(test.bound):
            facts["bound on the error"] = f"{test.bound:.2g} posterior sd; agreement needs {test.tolerance:g}"
    if result.derived_log_evidence is not None:
        facts["derived log evidence"] = prose(result.derived_log_evidence)
    if facts or result.table is not None:
        report.subheading("In numbers")
        report.facts(facts)
    if result.shown_table is not None:
        report.table(result.shown_table, file=file)
