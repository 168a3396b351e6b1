"""The examples in the manual run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_ppl as bp
from bayes_ppl.models import registry

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text()], ids=name)
def test_python_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """A block marked `output` lists lines, or beginnings of lines, that the block before it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    namespace, printed = {"__name__": "__main__"}, ""
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(text, name(page), "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "output":
            for line in text.splitlines():
                assert line.removesuffix("...").strip() in printed


def shell_lines():
    """Every bayes-ppl command in the manual, but for the studies, which have tests of their own."""
    for page in PAGES:
        blocks = [text for language, text in BLOCK.findall(page.read_text()) if language in ("sh", "bash")]
        for line in "".join(blocks).splitlines():
            if "bayes-ppl " in line and not re.search(r"bayes-ppl (run|demo)|pip install", line):
                samples = re.search(r"bayes-ppl (compare|sbc)", line) and "--draws" not in line
                heavy = [pytest.mark.slow] if re.search(r"--out|--draws", line) else []
                yield pytest.param(line, id=line, marks=[pytest.mark.sweep] if samples else heavy)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """A folder with the files that the examples take a reader to have."""
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    (folder / "bayes_ppl").symlink_to(ROOT / "bayes_ppl")
    for bundled, copy in {
        "newcomb": "newcomb",
        "penguins": "penguins",
        "nile": "flow",
        "eight_schools": "studies",
    }.items():
        shutil.copy(bp.data.path(bundled), folder / f"{copy}.csv")
    arm, won = rng.choice(["old", "new"], 400), rng.random(400) < 0.3
    users = {"variant": arm, "converted": won.astype(int), "spend": won * rng.lognormal(size=400)}
    words = {"spam": ["win", "cash", "now", "free", "prize"], "ham": ["see", "you", "now", "lunch", "later"]}
    label = ["spam", "ham"] * 30
    messages = {"label": label, "text": [" ".join(rng.choice(words[each], 6)) for each in label]}
    tables = {
        "users": users,
        "visits": users,
        "batches": {
            "day": [1, 1, 2, 2],
            "variant": ["old", "new"] * 2,
            "converted": [9, 12, 8, 15],
            "users": [99] * 4,
        },
        "birds": {"bill": [39, 41, 40], "wing": [181, 190, 186]},
        "rats": {"lab": list("abcd"), "tumours": [1, 4, 2, 6], "rats": [20, 20, 19, 22]},
        "wards": {"ward": list("abc"), "cured": [3, 15, 2], "patients": [10, 30, 5]},
        "messages": messages,
        "new": {"text": ["free lunch"]},
    }
    for stem, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{stem}.csv", index=False)
    (folder / "model.py").write_text("import pymc as pm\nwith pm.Model() as model:\n    pm.Normal('mu')\n")
    pd.DataFrame(tables["rats"]).to_excel(folder / "rats.xlsx", index=False)
    bp.BetaBinomial(successes=30, trials=50).solve().sample(4000, seed=0).to_netcdf(
        folder / "fit.nc", engine="h5netcdf"
    )
    return folder


@pytest.mark.parametrize("line", list(shell_lines()))
def test_commands_run(line, users_files):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = line.replace(".venv/bin/", "")
    done = subprocess.run(
        command, shell=True, cwd=users_files, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "analyses/README.md", ROOT / "benchmarks/README.md"], ids=name
)
def test_relative_links_lead_to_files(page):
    prose = re.sub(r"\$\$.*?\$\$|\$.*?\$|`[^`]*`", "", BLOCK.sub("", page.read_text()), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page_and_the_reference_every_public_name():
    readme, reference = (ROOT / "README.md").read_text(), (ROOT / "docs" / "reference.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    models = {bp.models.find(model).__name__ for model in bp.models.names()}
    assert [public for public in set(bp.__all__) - models if f"bp.{public}" not in reference] == []
