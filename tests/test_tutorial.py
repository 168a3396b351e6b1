from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIAL = Path(__file__).resolve().parents[1] / "docs" / "tutorial.ipynb"


@pytest.mark.slow
def test_the_tutorial_runs_and_shows_what_its_prose_says(tmp_path):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [each.text for each in outputs if "Warning" in each.get("text", "")]
    *results, picture = (each.data for each in outputs if each.output_type == "execute_result")
    assert "image/png" in picture
    _, wrong_formula, formulas, wrong_code, code, draws = (each["text/html"] for each in results)
    assert "shape 7, not 11" in wrong_formula
    assert "Verdict: disagree" in wrong_code
    assert all("Verdict: agree" in each for each in (formulas, code, draws))
