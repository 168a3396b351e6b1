"""``bayes-ppl classify``, as a user runs it."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analyses import toy_corpora
from bayes_ppl import data
from bayes_ppl.cli.main import main
from bayes_ppl.decisions import evaluate
from bayes_ppl.naive_bayes import MixedNB

PENGUINS = data.path("penguins")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(["classify", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_json_matches_the_library_however_the_file_is_saved(run):
    table = pd.read_csv(PENGUINS)
    table.to_csv("other.csv", sep=";", decimal=",", encoding="utf-8-sig", index_label="ID")
    plain, other = (run(file, "--target", "Species", "--json") for file in (PENGUINS, "other.csv"))
    assert plain.out == other.out
    assert "only name the rows: 'ID'" in other.err
    assert json.loads(plain.out)["metrics"] == pytest.approx(
        evaluate(MixedNB(), table.iloc[:, 1:], table.species).scores()
    )


def test_a_second_file_is_scored_by_column_name(run):
    table = pd.read_csv(PENGUINS)
    new = table.iloc[[0, 3, 200, 300], :0:-1].assign(island=["Mars", "Dream", "Biscoe", "Dream"])
    new.to_csv("new.csv", index=False)
    printed = run(PENGUINS, "--target", "species", "--predict", "new.csv", "--calibration", "none")
    got = pd.read_csv(io.StringIO(printed.out))
    want = MixedNB().fit(table.iloc[:, 1:], table.species).predict_proba(new.iloc[:, ::-1])
    np.testing.assert_allclose(got.iloc[:, 2:], want, atol=1e-12)
    assert got["row"].tolist() == [2, 3, 4, 5]
    assert "'Mars'" in printed.err


def test_repeated_rows_do_not_leak_even_with_their_own_ids(run):
    names, labels = np.tile(np.arange(200), 4), np.tile(np.random.default_rng(0).integers(2, size=200), 4)
    pd.DataFrame({"word": [f"w{i}" for i in names], "y": labels}).to_csv("a.csv", index_label="id")
    for more in ([], ["--text", "word"]):
        result = json.loads(run("a.csv", "--target", "y", "--json", *more).out)
        assert (result["repeated_rows"], result["positive"]) == (600, "1")
        assert result["metrics"]["accuracy"] < 0.62


def test_the_report_keeps_odd_labels_as_text_and_costs_decide(run, tmp_path, browse):
    spam, ham = "=1+1 <b>x</b>", "$5 or $6 </script> [red] a/b"
    texts, labels = toy_corpora.labelled({spam: toy_corpora.SPAM, ham: toy_corpora.HAM})
    pd.DataFrame({"text": texts, "label": labels}).to_csv("a.csv", index=False)
    printed = run(
        "a.csv", "--target", "label", "--text", "text", "--cost-fp", 1, "--cost-fn", 9, "--out", "out"
    )
    assert f"Flag {spam} above a probability of 10%" in printed.out
    held = pd.read_csv("out/held_out.csv")
    assert ((held["predicted"] == "'" + spam) == (held[f"P({spam})"] > 0.1)).all()
    assert len(list(tmp_path.glob("out/figures/*.png"))) == 7
    for width in (360, 1280):
        shown = browse(tmp_path / "out" / "report.html", width=width)
        assert shown.locator("#explorer-class option").all_text_contents() == [ham, spam]
        assert shown.locator("b").count() == 0
    assert not any(text in shown.content() for text in texts)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, ["--target", "specis"], "Did you mean 'species'"),
        ({"species": None}, [], "row 7, column 'species' is empty"),
        ({"bill_length_mm": "39..1"}, [], "row 7, column 'bill_length_mm'"),
        ({"bill_length_mm": "inf"}, [], "row 7, column 'bill_length_mm' must be finite"),
        ({"species": "Emperor"}, [], "too few of 'Emperor'"),
        ({}, ["--cost-fp", "1"], "together"),
        ({}, ["--cost-fp", "1", "--cost-fn", "2"], "exactly two classes"),
        ({}, ["--predict", data.path("nile")], "in the file to score"),
    ],
)
def test_bad_input_is_named_and_exits_with_2(run, change, options, message):
    table = pd.read_csv(PENGUINS, dtype=object)
    table.loc[5, list(change)] = list(change.values())
    table.to_csv("a.csv", index=False)
    printed = run("a.csv", "--target", "species", *options, status=2)
    assert message in printed.err
    assert not printed.out


def scores(run, table, *options):
    pd.DataFrame(table).to_csv("a.csv", index=False)
    printed = run("a.csv", "--target", "y", "--json", "--calibration", "none", *options)
    return json.loads(printed.out), printed.err


def test_a_row_counter_under_any_name_does_not_leak_a_sorted_file(run):
    table = {"No": range(1, 201), "x": np.random.default_rng(0).normal(size=200), "y": np.repeat([0, 1], 100)}
    result, notes = scores(run, table)
    assert result["metrics"]["accuracy"] < 0.62
    assert "only name the rows: 'No'" in notes
    assert "Read as numbers: 'x'" in notes
    assert scores(run, table, "--numeric", "no")[0]["metrics"]["accuracy"] > 0.95


def test_repeats_that_are_separate_cases_can_be_split(run):
    table = {"town": [f"t{i % 20}" for i in range(200)], "y": np.arange(200) % 2}
    assert "--split-repeats" in scores(run, table)[1]
    assert scores(run, table, "--split-repeats")[0]["metrics"]["accuracy"] == 1


def test_slips_in_the_labels_are_not_classes_unawares(run):
    table = {"x": np.random.default_rng(0).normal(size=40), "y": ["spam", "spam", "Spam", "NA"] * 10}
    result, notes = scores(run, table, "--similar-labels", "same")
    assert result["classes"] == ["NA", "spam"]
    assert "Taken as a class: 'NA'" in notes
    assert "nearly the label 'spam'" in run("a.csv", "--target", "y", status=2).err


def test_percentages_are_not_taken_for_labels(run):
    pd.DataFrame({"x": [f"{i // 2}.5%" for i in range(40)], "y": [0, 1] * 20}).to_csv("a.csv", index=False)
    assert "row 2, column 'x': '0.5%' is a percentage" in run("a.csv", "--target", "y", status=2).err


def test_the_answer_says_whether_calibration_helped(run):
    assert "calibration did not clearly help" in run(PENGUINS, "--target", "species").out
    assert "Calibration made them worse" in run(PENGUINS, "--target", "species", "--calibration", "platt").out
    y = np.arange(300) % 2
    echoes = pd.DataFrame(np.tile(np.random.default_rng(0).normal(y)[:, None], 8), columns=list("abcdefgh"))
    echoes.assign(y=y).to_csv("a.csv", index=False)
    assert "Calibration made them better" in run("a.csv", "--target", "y", "--folds", 2).out


def predicted(run, train, new, *options):
    Path("a.csv").write_text(train, encoding="utf-8")
    Path("new.csv").write_text(new, encoding="utf-8")
    return run("a.csv", "--target", "y", "--predict", "new.csv", *options).out


def test_the_second_file_is_read_by_the_decimal_mark_of_the_first(run):
    masses = np.random.default_rng(0).normal(np.tile([3000, 5000], 20), 300)
    cells = [f"{mass:_.1f}".replace(".", ",").replace("_", ".") for mass in masses]
    train = "y,mass\n" + "".join(f'{"lh"[i % 2]},"{cell}"\n' for i, cell in enumerate(cells))
    got = predicted(run, train, "id,mass\na,5.100\nb,2.900\n")
    assert got == predicted(run, train, "id,mass\na,5100\nb,2900\n")
    assert pd.read_csv(io.StringIO(got))["predicted"].tolist() == ["h", "l"]


def test_a_second_file_that_shows_the_other_decimal_mark_is_not_read_by_the_first(run):
    train = "y;mass;fee\n" + "".join(
        f"{'lh'[i % 2]};{900 + i % 2 * 1600 + i * 7};{i % 9},5\n" for i in range(40)
    )
    want = predicted(run, train, "mass,fee\n2500,3.5\n900,4.25\n")
    assert predicted(run, train, 'mass,fee\n"2,500",3.5\n900,4.25\n') == want
    assert pd.read_csv(io.StringIO(want))["predicted"].tolist() == ["h", "l"]


def test_the_second_file_may_spell_the_levels_of_the_first_in_another_way(run):
    rows = [
        f"{'ab'[i % 2]},{i % 2 == (i % 7 > 0)},{10 + 10 * (i % 2 == (i % 5 > 0))},{'NS'[i % 4 > 0]}"
        for i in range(60)
    ]
    train, options = "y,flag,zip,side\n" + "\n".join(rows), ["--categorical", "zip", "--split-repeats"]
    want = predicted(run, train, "flag,zip,side\nTrue,10,N\nFalse,20,S\n", *options)
    for new in ("TRUE,10.0,n\nFALSE,20.0,s\n", "1,10,N\n0,020,S\n"):
        assert predicted(run, train, "flag,zip,side\n" + new, *options) == want
    assert predicted(run, train, "flag,zip,side\nmaybe,10,N\nFalse,20,S\n", *options) != want


def test_predictions_are_utf_8_with_plain_line_ends_on_a_windows_stream(run, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", stream)
    train = "y,x\n" + "".join(f"東京,{i / 9:.2f}\nŁódź,{9 + i / 9:.2f}\n" for i in range(9))
    predicted(run, train, "x\n0.5\n9.5\n")
    written = stream.buffer.getvalue()
    assert b"\r" not in written
    assert pd.read_csv(io.BytesIO(written), encoding="utf-8")["predicted"].tolist() == ["東京", "Łódź"]


def test_a_few_messages_are_not_flattened_and_are_said_to_show_nothing(run):
    topics = {
        "car": "flat tyre|engine noise|the brakes squeal|oil leak|dead battery",
        "cook": "burnt toast|the soup is cold|more salt|stale bread|sour milk",
        "pet": "dog barks|cat hair|the fish died|lost hamster|noisy parrot",
    }
    train = "y,text\n" + "".join(f"{y},{text}\n" for y in topics for text in topics[y].split("|"))
    got = predicted(run, train, "text\nsour soup\nflat battery\nlost cat\n", "--text", "text")
    assert pd.read_csv(io.StringIO(got))["predicted"].tolist() == ["cook", "car", "pet"]
    result = json.loads(run("a.csv", "--target", "y", "--text", "text", "--json").out)
    assert "learnt nothing" in result["answers"][1]["answer"]
    assert result["base_rate_metrics"]["log_loss"] == pytest.approx(np.log(3))


def test_groups_are_held_out_whole_and_are_no_feature(run):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    traits = rng.normal(size=(40, 30))[patient] + rng.normal(0, 0.1, (320, 30))
    table = pd.DataFrame(traits).add_prefix("x").assign(patient=patient, y=patient % 2)
    leaky, _ = scores(run, table, "--ignore", "patient")
    result, notes = scores(run, table, "--groups", "Patient")
    assert result["intervals"]["auc"][0] < 0.5 < 0.8 < leaky["intervals"]["auc"][0]
    assert set(result["intervals"]) == set(result["metrics"])
    assert "patient" not in result["features"]
    assert "--split-repeats" not in notes
    assert "neither the target" in run("a.csv", "--target", "y", "--groups", "y", status=2).err


def test_the_file_of_predictions_keeps_the_scored_files_columns(run, monkeypatch):
    monkeypatch.setattr("bayes_ppl.report.classifier.plates", lambda *_: [])
    train = "y,x\n" + "".join(f"a,{i / 9:.2f}\nb,{9 + i / 9:.2f}\n" for i in range(9))
    predicted(run, train, "code,x,predicted,note\n007,-0.50,old,\n008,9.5,new,hi\n", "--out", "out")
    got = pd.read_csv("out/predictions.csv", dtype=str, keep_default_na=False)
    assert list(got)[:6] == ["row", "code", "x", "predicted (in the file)", "note", "predicted"]
    assert got.iloc[0, :6].tolist() == ["2", "007", "-0.50", "old", "", "a"]
