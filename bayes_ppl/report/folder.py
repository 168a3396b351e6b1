"""Save a result as a folder: its data, its tables, its figures and its report."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bayes_ppl.checks.base import Check
from bayes_ppl.checks.result import Result
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.io.checking import USUAL_CHECKS, gather
from bayes_ppl.io.results.export import to_csv
from bayes_ppl.io.results.folder import check_folder, write_folder
from bayes_ppl.io.results.record import Record
from bayes_ppl.io.results.saved import result_files
from bayes_ppl.report.analysis import page
from bayes_ppl.report.figures import figures

FORMATS = ("png", "svg", "pdf")


def save(
    result: Result | Check | RankCalibration | Posterior | Record,
    folder: str | os.PathLike[str],
    *,
    format: str = "png",
    title: str | None = None,
    checks: Sequence[str] = USUAL_CHECKS,
    index: str | None = None,
) -> Path:
    """Write result.json, posterior.nc, tables/, figures/ and report.html.

    An earlier result in the folder is replaced only once the new one is complete, and no other file is
    touched.

    Parameters
    ----------
    result
        What a check with a verdict returned; a posterior; or a record, which is saved as it is.
    format
        The format of the figures' files: "png", "svg" or "pdf".
    title
        The heading of the report.
    checks
        The checks to add to the verdict on a model: "ppc" and "sensitivity". Neither runs a sampler.
    index
        The relative path of a page that lists this report, which then links back to it.

    Returns
    -------
    Path
        The folder.
    """
    inputs.choice("format", format, FORMATS)
    checks = [inputs.choice("checks", each, USUAL_CHECKS) for each in checks]
    if isinstance(result, Posterior):
        if result.model is None:
            result = Record(title="A derived posterior", seed=0, model=None, exact=result)
        else:
            result = replace(gather(result.model, 0, checks), exact=result)
    if isinstance(result, Check):
        result = Record(title=result.question, seed=result.seed, model=None, exact=None, check=result)
    if isinstance(result, RankCalibration):
        title = title or "Simulation-based calibration"
        result = Record(title=title, seed=result.seed, model=None, exact=None, sbc=result)
    if not isinstance(result, Result | Record):
        raise InputError(
            "result must be a whole posterior, or what a check with a verdict returned; got "
            f"{type(result).__name__}. A model's saved posterior comes with its ppc and sensitivity."
        )
    check_folder(folder, reads=() if isinstance(result, Result) else result.sources)
    record = gather(result, result.seed, checks) if isinstance(result, Result) else result
    if title is not None:
        record = replace(record, title=title)
    return write_folder(folder, {**report_files(record, format, index), **result_files(record)})


def report_files(record: Record, format: str, index: str | None = None) -> dict[str, str | bytes]:
    """Return the report of ``record``, its figures and its tables, by the name of each file."""
    drawn = list(figures(record))
    files: dict[str, str | bytes] = {f"figures/{each.name}.{format}": each.file(format) for each in drawn}
    links = {}
    tables = record.tables()
    if record.result is not None and record.result.shown_table is not None:
        tables["comparison"] = record.result.shown_table
    for name, table in tables.items():
        stem = "tables/" + "-".join(re.findall(r"[a-z0-9]+", name.lower())[:6])
        links[name] = f"{stem}-{len(files) + 1}.csv" if f"{stem}.csv" in files else f"{stem}.csv"
        files[links[name]] = to_csv(table)
    return {"report.html": page(record, drawn, links, index), **files}
