"""``bayes-ppl demo``: five analyses of published data, each solved exactly and by PyMC."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_ppl import data, models
from bayes_ppl.cli.output import STATUS, print_json, say
from bayes_ppl.cli.saving import add_saving, add_seed
from bayes_ppl.core import inputs
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.io.results.answers import record_answer

if TYPE_CHECKING:
    from bayes_ppl.io.results.record import Record
    from bayes_ppl.io.study import Study

LEGEND = (
    '"engines" says whether the exact answer and PyMC agree, so whether the computation is right.\n'
    '"fit" says whether data simulated from the model look like the real data. These are separate questions.'
)


def add_parser(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser("demo", help="run five analyses of published data")
    add_seed(parser)
    add_saving(parser, "the folder for results (default: out/demo)")
    parser.set_defaults(run=run, out=Path("out", "demo"))


def studies(seed: int) -> dict[str, Study]:
    """Return the five studies, by the name of the folder of each."""
    from bayes_ppl.io.binding import bind
    from bayes_ppl.io.reader import read_table
    from bayes_ppl.io.study import Study

    def study(
        title: str, model: str, source: str, columns: dict[str, str] | None = None, **values: Any
    ) -> Study:
        kind = models.find(model)
        if columns:
            listed = {field: [column] for field, column in columns.items()}
            built, source = bind(kind, read_table(data.path(source)), listed, values), data.SOURCES[source]
        else:
            built = kind(**values)
        checks = ("compare", "ppc", "sensitivity")
        return Study(model=built, title=title, seed=seed, checks=checks, notes=(f"Data: {source}",))

    return {
        "placenta-previa": study(
            "Placenta previa: what share of births are girls?",
            "beta-binomial",
            "437 girls in 980 births; Gelman et al., Bayesian Data Analysis, 3rd edition, section 2.4.",
            successes=437,
            trials=980,
        ),
        "newcomb": study(
            "Newcomb's measurements: how long did light take?",
            "gaussian-mean",
            "newcomb",
            {"x": "deviation"},
            noise_sd=10.75,  # the sd of the 66 measurements
        ),
        "baseball": study(
            "Baseball, 1970: how good is each of 18 batters?",
            "hierarchical-binomial",
            "baseball_1970",
            {"successes": "hits", "trials": "at_bats", "groups": "player"},
        ),
        "nile": study(
            "The Nile at Aswan: when did its flow change?",
            "change-point",
            "nile",
            {"x": "flow", "time": "year"},
            noise_sd=125,
            prior_mean=900,
            prior_sd=200,
        ),
        "aspirin": study(
            "Aspirin or placebo: which has fewer heart attacks?",
            "ab-test",
            "the Physicians' Health Study; 189 of 11,034 on placebo, and 104 of 11,037 on aspirin.",
            successes=[189, 104],
            trials=[11034, 11037],
            arms=["placebo", "aspirin"],
            lower_is_better=True,
        ),
    }


def line(name: str, record: Record) -> str:
    """Return one analysis in one line: whether the engines agree, whether the model fits, and the answer."""
    assert record.result is not None
    assert isinstance(record.exact, Posterior)
    check = record.ppc
    fit = "not checked" if check is None else "ok" if check.fits else f"FAILS ({', '.join(check.flagged)})"
    if check and not check.has_power:
        fit = "cannot tell"
    verdicts = f"engines: {record.result.headline:<6} fit: {fit:<3}"
    answer = record.exact.conclusion() or record.exact.findings()[0]
    return f"{name:<16} {record.exact.model.name:<22} {verdicts} | {answer}"


def run(arguments: argparse.Namespace) -> int:
    """Run and save each study, write an index over them, and return the status of the worst verdict."""
    from bayes_ppl.io.results.folder import check_folder, write_folder
    from bayes_ppl.report.index import INDEX, index

    chosen = studies(inputs.count("seed", arguments.seed))
    check_folder(arguments.out, ["index.html"])
    for name in chosen:
        check_folder(arguments.out / name)
    records = {}
    for number, (name, study) in enumerate(chosen.items(), start=1):
        say(f"[{number}/{len(chosen)}] {study.title}")
        records[name] = study.run()
        records[name].save(arguments.out / name, format=arguments.format, index=INDEX)

    entries = [(record, f"{name}/report.html") for name, record in records.items()]
    write_folder(arguments.out, {"index.html": index(entries)})
    if arguments.json:
        print_json({name: record_answer(record) for name, record in records.items()})
    else:
        say("")
        print(*(line(name, record) for name, record in records.items()), sep="\n", flush=True)
    for text in ("", *LEGEND.splitlines(), f"Reports: {arguments.out / 'index.html'}"):
        say(text)
    verdicts = {record.verdict for record in records.values()}
    return next((STATUS[worst] for worst in ("disagree", "inconclusive") if worst in verdicts), 0)
