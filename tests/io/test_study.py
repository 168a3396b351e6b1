"""Studies: the stored example, every model's own, and mistakes that are refused before any work."""

import shutil
from pathlib import Path

import pytest

import bayes_ppl as bp
from bayes_ppl.cli.main import main

STORED = Path(__file__).parent / "stored"
PAGES = Path(__file__).parents[2] / "models"
STUDIES = sorted(PAGES.glob("*/study.toml"))
TEXT = (STORED / "study_1.toml").read_text()


def study(folder, text):
    shutil.copy(STORED / "batches.csv", folder)
    (folder / "study.toml").write_bytes(text.encode())
    return bp.read_study(folder)


def test_the_stored_study_of_version_1_reads_from_any_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read = bp.read_study(STORED / "study_1.toml")
    assert repr(read.model.solve()["theta"]) == "Beta(alpha=32, beta=22)"
    assert (read.title, read.seed, read.draws, read.simulations) == ("Two batches", 7, 1500, 1000)
    assert (read.checks, read.grid) == (("compare", "ppc", "sensitivity", "sbc"), {"alpha": [1, 5]})


def test_a_study_saved_on_windows_reads(tmp_path):
    assert study(tmp_path, "\ufeff" + TEXT.replace("\n", "\r\n")).seed == 7


def test_a_study_without_compare_runs_its_checks_exactly_and_repeatably(tmp_path):
    text = (
        TEXT.replace('"compare", ', "").replace(', "sbc"', "").replace("draws = 1500\nsimulations = 1000", "")
    )
    first, second = (study(tmp_path, text).run() for _ in range(2))
    assert (first.verdict, first.result, list(first.ppc.replicated)) == (None, None, ["exact"])
    assert list(first.sensitivity.table["prior"])[1:] == ["alpha=1", "alpha=5"]
    assert repr(first) == repr(second)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 3", "version = 1; got version = 3"),
        ("version = 1", "", "version = 1; got none"),
        ("seed = 7", "sead = 7", r"no key 'sead'. Did you mean seed\?"),
        ("seed = 7", 'sampler = "stan"', "sampler must be one of"),
        ("seed = 7", 'seed = "7"', "seed must be a whole number"),
        ("seed = 7", "seed = -7", "seed must be a whole number, 0 or more"),
        ("seed = 7", "seed = ", "not TOML.*line 6"),
        ("beta = 2", "beta = 2\nseed = 1", r"\[fields\] has no key 'seed'. Move it above"),
        ("beta = 2", "beta = 0", "beta must be positive"),
        ("beta = 2", "beta = 2\ntrials = 9", "got it in both"),
        ('"beta-binomial"', '"beta"', "model must be one of"),
        ('"ppc"', '"pcp"', "checks must be one of"),
        (', "sbc"', "", "simulations has no effect"),
        ('successes = "heads"', "", r"needs successes \(the successes"),
        ('successes = "heads"', "successes = 3", "must name columns"),
        ('"heads"', '"head"', r"Did you mean 'heads'\?"),
        ('"batches.csv"', '"gone.csv"', r"gone\.csv: cannot be read"),
        ('data = "batches.csv"', "", "must be given together"),
        ("last_row = 3", "", r"looks like a total.*under \[file\]"),
        ("last_row = 3", "lastrow = 3", r"\[file\] has no key 'lastrow'"),
        ("alpha = [1, 5]", "alpha = 5", "must be a list"),
        ("alpha = [1, 5]", "trials = [5]", r"\[sensitivity\] has no key 'trials'"),
    ],
)
def test_a_mistake_in_a_study_is_named(tmp_path, old, new, message):
    with pytest.raises(bp.InputError, match=r"study\.toml: .*" + message):
        study(
            tmp_path,
            TEXT.replace("\n" + old, "\n" + new) if old.startswith("version") else TEXT.replace(old, new),
        )


@pytest.mark.parametrize("name", bp.models.names())
def test_every_model_has_a_study_that_loads_and_solves(name):
    read = bp.read_study(PAGES / name.replace("-", "_"))
    assert read.model.name == name
    assert len(read.model.solve().summary())


@pytest.mark.sweep
@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.parent.name)
def test_every_study_runs_to_agreement_and_loads_again(path, tmp_path, recwarn):
    assert main(["run", str(path), "--out", str(tmp_path)]) == 0
    assert bp.load(tmp_path).model.name == bp.read_study(path).model.name
    assert not [each for each in recwarn if not issubclass(each.category, DeprecationWarning)]
