import importlib
import re
from pathlib import Path

import pytest

from analyses.__main__ import NAMES, section

FOLDER = Path(__file__).resolve().parents[1] / "analyses"


@pytest.mark.parametrize("name", [NAMES[0], *(pytest.param(n, marks=pytest.mark.slow) for n in NAMES[1:])])
def test_an_analysis_runs_in_quick_mode_and_is_in_the_report(name):
    analysis = importlib.import_module(f"analyses.{name}").analyse(quick=True)
    text = section(1, analysis, "../figures", "png")
    assert analysis.name == name
    assert all(len(table) for table in analysis.tables.values())
    assert not re.search(r"\bnan\b", text)
    assert analysis.figures[0].png.startswith(b"\x89PNG")
    assert analysis.question in (FOLDER / "README.md").read_text()


def test_no_analysis_is_left_out():
    assert {path.stem for path in FOLDER.glob("*.py") if "\ndef analyse(" in path.read_text()} == set(NAMES)


@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
def test_the_report_holds_what_the_scripts_find(name):
    analysis = importlib.import_module(f"analyses.{name}").analyse(quick=False)
    assert section(NAMES.index(name) + 1, analysis, "../figures", "png") in (FOLDER / "README.md").read_text()
