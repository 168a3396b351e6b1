"""Options follow from a model's fields, and tables reach the model as the user meant them."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.cli.main import COMMANDS
from bayes_ppl.io.results.answers import exact_answer
from bayes_ppl.io.results.export import jsonable

SERIES = "year,flow\n2003,9\n2001,1\n2004,8\n2002,2\n"


def answer(model, **headings):
    return jsonable(exact_answer(model.with_headings(**headings).solve()))


def test_solve_prints_the_posterior_and_the_prior(command):
    done = command("solve beta-binomial --successes 30 --trials 50 --alpha 2 --beta 2")
    assert (done.status, done.err) == (0, "")
    assert "0.5926" in done.out
    assert "Beta(2, 2)" in done.out


def test_json_is_alone_on_standard_output_whatever_the_file_is_called(command):
    first = command("solve beta-binomial a.csv --successes k --trials n --json", a="k,n\n13,20\n17,30\n")
    second = command(
        "solve beta-binomial --json --successes k --trials n b.csv", b="Title\nK;N\n13;20\n\n17;30\n"
    )
    assert first.out == second.out.replace("theta for K", "theta for k")
    assert "Skipped 1 blank row" in second.err
    assert first.json["summary"][0]["upper"] == pytest.approx(stats.beta(31, 21).ppf(0.975), rel=1e-12)


@pytest.mark.parametrize("name", bp.models.names())
def test_every_model_gives_the_answer_of_python_from_its_options(command, name):
    model = bp.models.find(name).example()
    line = f"solve {name} --json"
    for field, value in model.fields().items():
        kind, option = model.specs[field].kind, field.replace("_", "-")
        if kind == "flag":
            line += f" --{option}" if value else f" --no-{option}"
        elif value is not None and (kind == "matrix" or (kind == "number" and np.ndim(value))):
            line += f" --{option} '{np.asarray(value).tolist()}'"
        elif value is not None:
            line += f" --{option} " + " ".join(f"'{item}'" for item in np.ravel(value).tolist())
    done = command(line)
    assert done.status == 0, done.err
    assert done.json["summary"] == answer(model.replace())["summary"]
    assert command(f"compare {name} --help").status == 0


@pytest.mark.parametrize(
    "line",
    [
        "--successes 1 2 --trials 3 3 --arms 007 NA",
        "--successes 1,2 --trials 3,3 --arms 007,NA",
        "counts.csv --successes won --trials seen --arms arm",
        "counts.csv --successes won --trials 3 --arms 007 NA",
        "raw.csv --successes won --arms arm",
    ],
)
def test_typed_counts_summary_counts_and_raw_rows_give_one_answer(command, line):
    raw = "user,arm,won\n1,NA,yes\n2,007,no\n3,NA,No\n4,007,YES\n5,NA ,yes\n6,007,no\n"
    done = command(f"solve ab-test {line} --json", raw=raw, counts="arm,won,seen\n007,1,3\nNA,2,3\n")
    named = {"successes": "won"} if "won" in line else {}
    assert done.json == answer(bp.ABTest(successes=[1, 2], trials=[3, 3], arms=["007", "NA"]), **named)


def test_a_slip_in_a_label_does_not_split_an_arm_unawares(command):
    line = "solve ab-test a.csv --successes won --arms arm --json"
    refused = command(line, a="arm,won\nOld.,1\nnew,0\nold,0\nold,1\n")
    assert "row 2, column 'arm': 'Old.' is nearly the label 'old'" in refused.err
    merged = bp.ABTest(successes=[0, 2], trials=[1, 3], arms=["new", "old"])
    assert command(line + " --similar-labels same").json == answer(merged, successes="won")
    assert len(command(line + " --similar-labels apart").json["summary"]) == 3


def test_a_count_with_a_thousands_separator_can_only_be_whole(command):
    for text in ('k,n\n189,"11,034"\n', "k;n\n189;11.034\n", "k\tn\n189\t11.034\n"):
        done = command("solve beta-binomial a.csv --successes k --trials n --json", a=text)
        assert done.json == answer(bp.BetaBinomial(successes=189, trials=11034), successes="k")
        assert "as 11034" in done.err


def test_a_round_count_is_thousands_only_where_its_mark_is_not_the_usual_decimal_one(command):
    line = "solve ab-test a.csv --successes k --trials n --json"
    for text in ('k,n\n"1,189","10,000"\n7,"20,000"\n', "k;n\n1.189;10.000\n7;20.000\n"):
        model = bp.ABTest(successes=[1189, 7], trials=[10_000, 20_000])
        assert command(line, a=text).json == answer(model, successes="k")
    assert "'10.000' is ambiguous" in command(line, a="k\tn\n1\t10.000\n7\t20.000\n").err


def test_the_columns_of_a_matrix_name_its_variables(command):
    done = command(
        "solve linear-regression a.csv --x Dose age --y y --json",
        a="y,age,dose\n1,2,3\n4,6,5\n2,1,1\n7,3,9\n",
    )
    model = bp.LinearRegression(x=[[3, 2], [5, 6], [1, 1], [9, 3]], y=[1, 4, 2, 7], columns=["dose", "age"])
    assert done.json == answer(model)


def test_negative_numbers_in_any_notation_are_values(command):
    done = command("solve gaussian-mean --x -1 -2.5e0 --noise_sd 1 --prior-mean -1e9 --prior-sd 1e12 --json")
    assert done.json == answer(bp.GaussianMean(x=[-1, -2.5], noise_sd=1, prior_mean=-1e9, prior_sd=1e12))


def test_a_series_is_sorted_by_its_times_and_says_so(command):
    done = command("solve change-point a.csv --x flow --time year --noise-sd 1 --json", a=SERIES)
    model = bp.ChangePoint(x=[1, 2, 9, 8], time=[2001, 2002, 2003, 2004], noise_sd=1)
    assert done.json == answer(model, x="flow", time="year")
    assert "sorted by 'year'" in done.err


def test_a_series_out_of_order_is_taken_in_file_order_only_on_request(command):
    line = "solve change-point a.csv --x flow --noise-sd 1 --json"
    refused = command(line, a=SERIES)
    assert refused.status == 2
    assert "row 3, column 'year' goes back in time" in refused.err
    assert command(line + " --file-order").json == answer(
        bp.ChangePoint(x=[9, 1, 8, 2], noise_sd=1), x="flow"
    )


def test_gaps_reach_a_model_that_allows_them(command):
    done = command(
        "solve change-point a.csv --x x --time t --noise-sd 1 --json", a="t,x\n1,1\n2,\n3,NA\n4,8\n"
    )
    assert done.json == answer(
        bp.ChangePoint(x=[1, np.nan, np.nan, 8], time=[1, 2, 3, 4], noise_sd=1), time="t"
    )
    assert "2 missing values" in done.err


def test_labels_reach_the_terminal_as_text(command):
    labels = ["<b>x</b>", "$5 or $6", "[red]", "a/b", "=1+1", "\x1b[2J"]
    rows = "".join(f"{label},1,2\n" for label in labels)
    done = command("solve ab-test a.csv --arms g --successes k --trials n", a="g,k,n\n" + rows)
    assert all(f"theta[{label}]" in done.out for label in [*labels[:-1], r"\x1b[2J"])
    refused = command("solve gaussian a.csv --x x", a="y\x1b[2J\n1\n")
    assert "\x1b" not in done.out + refused.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("solve beta", "invalid choice: 'beta'"),
        ("solve beta-binomial --successes 1 --trails 3", "--trails. Did you mean --trials?"),
        ("solve beta-binomial", "needs successes"),
        ("solve beta-binomial --successes 2.9 --trials 5", "got successes=2.9"),
        ("solve beta-binomial --successes 1,200 --trials 5,300", "Write numbers without commas"),
        ("solve beta-binomial --successes 1 --trials 5 --alpha nan", "alpha must be finite"),
        ("solve beta-binomial --successes 1 --trials 5 --alpha 0,5", "Write numbers without commas"),
        ("solve beta-binomial --successes k", "name its FILE"),
        ("solve beta-binomial gone.csv --successes k", "gone.csv: cannot be read"),
        ("solve beta-binomial . --successes k", "cannot be read"),
        ("solve beta-binomial a.csv --successes 1 --trials 5", "no option names a column"),
        ("solve beta-binomial a.csv --successes hit --trials n", "Did you mean 'hits'?"),
        ("solve beta-binomial a.csv --successes hits --trials n", "row 4, column 'hits': successes must not"),
        ("solve dirichlet-categorical a.csv --x b", "no column is named 'b'"),
        ("solve beta-binomial a.csv --successes hits n", "must be one column"),
        ("solve ab-test a.csv --successes hits --arms g", "row 4, column 'hits': successes must be 0 or 1"),
        ("solve gaussian-mean a.csv --x n --noise-sd hits", "noise_sd must be one number"),
        ("solve change-point a.csv --x hits --time n", "row 4, column 'n': the time 5 is also in row 2"),
        ("solve change-point a.csv --x hits --time g", "add --file-order"),
        ("solve gaussian a.csv --x n --decimal dot", "decimal must be one of"),
        ("compare beta-binomial --successes 1 --trials 5 --seed -1", "seed must be"),
        ("compare beta-binomial --successes 1 --trials 5 --out a.csv", "cannot write to a.csv"),
        ("run gone.toml", "gone.toml: cannot be read"),
        ("report .", "result.json cannot be read"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_no_traceback(command, line, message):
    done = command(line, a="g,hits,n\na,1,5\n\nb,7,5\n")
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert "Traceback" not in done.err


def test_models_lists_every_model_and_help_lists_every_command(command):
    listed, helped = command("models"), command("--help")
    assert all(f"\n{name} " in "\n" + listed.out for name in bp.models.names())
    assert all(name in helped.out for name in COMMANDS)
    entries = {entry["name"]: entry for entry in command("models --json").json}
    assert entries["beta-binomial"]["fields"]["alpha"]["default"] == 1


def test_solve_reads_a_pipe_and_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "bayes_ppl", "solve", "gaussian", "-", "--x", "x"]
    done = subprocess.run(line, input="x\n1\n2\n6\n", capture_output=True, text=True, check=True)
    loaded = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert "posterior mean 3" in done.stdout
    assert "polars" in loaded
    assert not loaded & {
        "pymc",
        "arviz",
        "matplotlib",
        "pandas",
        "xarray",
        "sklearn",
        "scipy.stats",
        "pyarrow",
    }


@pytest.mark.parametrize(
    ("name", "times", "message"),
    [
        ("OrderDate", ["2024-01-03", "2024-01-02", "2024-01-01"], "goes back in time"),
        ("created_at", ["2024-01-03", "2024-01-02", "2024-01-01"], "goes back in time"),
        ("date", ["03/01/2024", "02/01/2024", "01/01/2024"], "day or its month first"),
    ],
)
def test_a_series_with_the_newest_row_first_is_not_taken_unawares(command, name, times, message):
    line = "solve change-point a.csv --x x --noise-sd 1"
    refused = command(line, a=f"{name},x\n" + "".join(f"{t},{i}\n" for i, t in enumerate(times)))
    assert refused.status == 2
    assert message in refused.err
    assert "--file-order" in refused.err
    assert command(line + " --file-order").status == 0


def test_report_does_not_advise_removing_a_file_of_data(command):
    refused = command("report a.csv", a=SERIES)
    assert refused.status == 2
    assert "not a result" in refused.err
    assert "Remove" not in refused.err


def test_raw_rows_of_groups_are_counted_by_the_model(command):
    line = "solve hierarchical-binomial a.csv --successes won --groups g --json"
    counted = bp.HierarchicalBinomial(successes=[1, 2], trials=[2, 3], groups=["2", "10"])
    done = command(line, a="g,won\n10,yes\n2,no\n10,no\n2,yes\n10,yes\n")
    assert done.json["summary"] == answer(counted)["summary"]
    assert "row 3, column 'won': successes must be 0 or 1" in command(line, a="g,won\na,1\nb,2\na,0\n").err
