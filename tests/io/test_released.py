"""What 0.1.0 (stored/released) and 0.2.0 (stored/result_2) wrote, with 8 draws each, keeps its numbers."""

import dataclasses
import hashlib
import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import bayes_ppl as bp
from bayes_ppl.io.results.answers import exact_answer
from bayes_ppl.io.results.export import jsonable
from bayes_ppl.io.results.folder import LEDGER, write_folder
from bayes_ppl.io.results.saved import result_files

STORED = Path(__file__).parent / "stored"
RELEASED = STORED / "released"
MODELS = sorted(path.parent.name for path in RELEASED.glob("*/study.toml"))


def assert_answers_as_saved(posterior, folder):
    saved, found = json.loads((folder / "result.json").read_text()), jsonable(exact_answer(posterior))
    assert found["conclusion"] == saved["conclusion"]
    assert found["log_evidence"] == pytest.approx(saved["log_evidence"], rel=1e-8)
    assert {name: found["prior"]["fields"][name] for name in saved["prior"]["fields"]} == pytest.approx(
        saved["prior"]["fields"]
    )
    for title, rows in {"summary": saved["summary"], **saved["tables"]}.items():
        now = found["summary"] if title == "summary" else found["tables"][title]
        for old, new in zip(rows, now, strict=True):
            assert {column: new[column] for column in old} == pytest.approx(old)


@pytest.mark.parametrize(
    "folder",
    [*(RELEASED / name for name in MODELS), *sorted((STORED / "result_2").iterdir())],
    ids=lambda folder: f"{folder.parent.name}/{folder.name}",
)
def test_a_released_result_is_solved_again_to_the_same_answer_and_saves_anew(folder, tmp_path):
    record = bp.load(folder)
    again = bp.load(write_folder(tmp_path, result_files(record)))
    for each in (record, again):
        assert type(each.model) is bp.models.find(folder.name)
        assert_answers_as_saved(each.exact, folder)


@pytest.mark.parametrize("name", MODELS)
def test_a_released_study_runs_with_the_defaults_of_a_script(name):
    model, saved = bp.read_study(RELEASED / name).run().model, bp.load(RELEASED / name).model
    given = tomllib.loads((RELEASED / name / "study.toml").read_text())["fields"]
    assert jsonable(exact_answer(model.solve())) == jsonable(exact_answer(type(model)(**given).solve()))
    changed = {name for name, spec in model.specs.items() if spec.if_absent is not dataclasses.MISSING}
    assert changed
    assert all(getattr(model, name) != getattr(saved, name) for name in changed - given.keys())


def test_a_released_claim_keeps_its_fault_and_its_marginals():
    record = bp.load(RELEASED / "claim")
    assert (record.verdict, record.cause, record.result.faults[0].variable) == (
        "disagree",
        "formula",
        "theta",
    )
    assert record.exact["theta"].mean() == pytest.approx(31 / 53)


@pytest.mark.parametrize(
    ("folder", "after"),
    [
        ("result_1", '"mean": 0.'),
        ("result_1", '"upper": 0.7'),
        ("result_1", '"log_evidence": -'),
        ("result_1", "posterior mean 0.5"),
        ("result_1", '"alpha": '),
        ("result_1", '"shift": 0.'),
        ("result_1", "The density identity holds at "),
        ("released/hierarchical-normal", '"median": 0.'),
        ("released/change-point", '"log_evidence": -'),
        ("released/change-point", '"shape": [16], "items": [0.'),
        ("released/ab-test", '"lift": 0.0'),
    ],
)
def test_a_changed_digit_in_a_released_result_is_refused_in_the_head_or_the_record(folder, after, tmp_path):
    path = shutil.copytree(STORED / folder, tmp_path / "copy") / "result.json"
    text = path.read_text()
    places = [found.end() for found in re.finditer(re.escape(after) + r"(?=\d)", text)]
    for at in {places[0], places[-1]}:
        path.write_text(f"{text[:at]}{int(text[at]) % 9 + 1}{text[at + 1 :]}")
        with pytest.raises(bp.InputError, match="damaged"):
            bp.load(path)


@pytest.fixture
def with_ledger(tmp_path):
    folder = shutil.copytree(RELEASED / "ab-test", tmp_path / "copy")
    run = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    (folder / LEDGER).write_text(json.dumps({"version": 1, "runs": [run]}))
    return folder


def test_the_ledger_of_a_released_folder_shows_a_change_in_the_last_digit(with_ledger):
    path = with_ledger / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text())))
    assert type(bp.load(path).model) is bp.ABTest
    path.write_text(
        re.sub(r'("mean": 0\.\d{13})(\d)', lambda m: f"{m[1]}{int(m[2]) % 9 + 1}", path.read_text())
    )
    with pytest.raises(bp.InputError, match="damaged"):
        bp.load(path)


def test_an_intact_result_keeps_its_numbers_if_the_solver_has_changed(with_ledger, monkeypatch):
    other = bp.ABTest(successes=[5, 1], trials=[9, 9], arms=["old", "new"]).solve()
    monkeypatch.setattr(bp.ABTest, "solve", lambda _: other)
    record = bp.load(with_ledger)
    assert_answers_as_saved(record.exact, with_ledger)
    assert "numbers that were saved" in (record.save(with_ledger) / "report.html").read_text()
    assert bp.load(with_ledger).notes == record.notes
