"""Each fault ends in a clear message or a right result, with earlier results intact."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import bayes_ppl as bp
from bayes_ppl.io.results.folder import write_folder
from bayes_ppl.samplers import nutpie

COIN = "compare beta-binomial --successes 30 --trials 50"
EARLIER = {"result.json": "earlier", "report.html": "earlier"}
PROGRESS = r"(loading|checking|sampling|drawing|Simulating|Report:) .*"


def visible(folder):
    return {path.name: path.read_text() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def start(line, **options):
    command = [sys.executable, "-m", "bayes_ppl", *line.split()]
    return subprocess.Popen(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    )


def test_ctrl_c_during_sampling_exits_130(command, monkeypatch):
    real = nutpie._target

    def interrupted(flat):
        target = real(flat)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        return target

    monkeypatch.setattr(nutpie, "_target", interrupted)
    write_folder("out", EARLIER)
    done = command(COIN + " --draws 1000000 --out out")
    assert (done.status, done.out, visible("out")) == (130, "", EARLIER)
    assert done.err.endswith("interrupted. Results saved earlier are intact.\n")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("how", ["dropped", "disguised"])
def test_ctrl_c_that_a_library_mishandles_still_exits_130(command, monkeypatch, how):
    finished = []

    class Callback:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def solve(_):
        try:
            Callback() if how == "dropped" else signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("compilation failed") from None
        for _ in range(1000):
            time.sleep(0.01)
        finished.append(True)

    monkeypatch.setattr(bp.BetaBinomial, "solve", solve)
    done = command("solve beta-binomial --successes 1")
    assert not finished
    assert (done.status, done.err.strip()) == (
        130,
        "bayes-ppl: interrupted. Results saved earlier are intact.",
    )


def test_ctrl_c_lets_a_slow_clean_up_finish(command, monkeypatch):
    finished = []

    def solve(_):
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            time.sleep(0.5)
            finished.append(True)

    monkeypatch.setattr(bp.BetaBinomial, "solve", solve)
    assert (command("solve beta-binomial --successes 1").status, finished) == (130, [True])


def test_a_full_disk_exits_4(command, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_folder("out", EARLIER)
    Path("a.toml").write_text('version = 1\nmodel = "beta-binomial"\nchecks = []\nfields.successes = [1, 0]')
    monkeypatch.setattr(os, "fsync", full)
    done = command("run a.toml --out out")
    assert (done.status, visible("out")) == (4, EARLIER)
    assert "No space left on device" in done.err
    assert "Traceback" not in done.err


def test_a_folder_with_someone_elses_report_is_refused_before_sampling(command):
    Path("report.html").write_text("mine")
    done = command(COIN + " --out .")
    assert (done.status, visible(".")) == (2, {"report.html": "mine"})
    assert "sampling" not in done.err


def test_a_truncated_result_exits_2(command):
    write_folder("out", {"result.json": '{"format": "bayes-ppl res'})
    done = command("report out")
    assert done.status == 2
    assert "cut short" in done.err


@pytest.mark.parametrize(
    "error", [ValueError("a bug"), SystemExit(1), BaseException("a panic"), MemoryError()]
)
def test_a_crash_is_never_taken_for_a_verdict(command, monkeypatch, error):
    def crash(_):
        raise error

    monkeypatch.setattr(bp.BetaBinomial, "solve", crash)
    done = command(COIN + " --json")
    assert (done.status, done.out) == (4, "")


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("solve beta-binomial --successes 1", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("line", "both", "unbuffered"),
    [("solve beta-binomial --successes 1", False, ""), ("models", True, ""), ("--help", True, "1")],
)
def test_standard_output_on_a_full_disk_exits_4(line, both, unbuffered):
    with open("/dev/full", "w") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        process = start(line, stdout=full, stderr=full if both else subprocess.PIPE, env=environment)
    message = process.communicate()[1]
    assert process.returncode == 4
    assert both or "No space left on device" in message


def test_an_unusable_home_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    process = start(COIN, env=os.environ | {"HOME": str(tmp_path / "file"), "PYTENSOR_FLAGS": ""})
    message = process.communicate()[1]
    assert process.returncode == 4
    assert re.search(f"home folder .*{re.escape(str(tmp_path))}.*base_compiledir", message)
    assert "Traceback" not in message


@pytest.mark.parametrize("line", [COIN + " --draws 1000000000", "run a.toml"])
def test_too_many_draws_are_refused_before_pymc_loads(command, line):
    Path("a.toml").write_text(
        'version = 1\nmodel = "beta-binomial"\ndraws = 1000000000\nfields.successes = 1'
    )
    done = command(line)
    assert (done.status, "loading PyMC" in done.err) == (2, False)
    assert "must be at most" in done.err


@pytest.mark.parametrize(
    "line",
    [
        "compare gaussian o/tables/t.csv --x x --out o",
        "compare gaussian o/tables/../tables/t.csv --x x --out ./o/",
        "compare gaussian --x x o/tables/t.csv --out o",
        "sbc gaussian --out o --x x o/tables/t.csv",
        "compare gaussian link.csv --x x --out o",
        COIN + " --draws o/posterior.nc --out o",
        "sbc gaussian o/tables/t.csv --x x --out o",
        "classify o/tables/t.csv --target arm --out o",
        "classify other.csv --target arm --predict o/tables/t.csv --out o",
        "sequential o/tables/t.csv --successes x --arms arm --out o",
        "run a.toml --out o",
    ],
)
def test_no_command_replaces_a_file_that_it_reads(command, line):
    table = "arm,x\n" + "a,1\nb,0\na,0\nb,1\n" * 5
    before = visible(write_folder("o", EARLIER | {"tables/t.csv": table, "posterior.nc": "draws"}))
    Path("link.csv").symlink_to("o/tables/t.csv")
    Path("a.toml").write_text('version = 1\nmodel = "gaussian"\ndata = "o/tables/t.csv"\ncolumns.x = "x"')
    done = command(line, other=table)
    assert (done.status, visible("o")) == (2, before)
    assert "is read by this run" in done.err


def test_a_study_in_python_keeps_its_data_too_and_may_save_beside_the_users_own(tmp_path):
    write_folder(tmp_path, EARLIER | {"earlier.csv": "x\n1\n3\n4\n"})
    (tmp_path / "mine.csv").write_text("x\n1\n3\n4\n")

    def save(data):
        text = f'version = 1\nmodel = "gaussian"\nchecks = []\ndata = "{data}"\ncolumns.x = "x"'
        (tmp_path / "study.toml").write_text(text)
        return bp.read_study(tmp_path).run().save(tmp_path)

    with pytest.raises(bp.InputError, match=r"earlier\.csv is read by this run"):
        save("earlier.csv")
    assert (save("mine.csv") / "mine.csv").exists()


def test_report_leaves_the_files_that_it_reads_untouched(command):
    shutil.copytree(Path(__file__).parents[1] / "io" / "stored" / "released" / "claim", "o")
    before = {path: (path.stat().st_ino, path.read_bytes()) for path in Path("o").iterdir()}
    assert [command("report o").status for _ in range(2)] == [1, 1]
    assert {path: (path.stat().st_ino, path.read_bytes()) for path in before} == before
    assert Path("o/report.html").exists()


@pytest.mark.slow
def test_two_runs_share_an_empty_compile_cache_and_a_folder_and_print_no_warning(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}
    runs = [start(f"{COIN} --json --seed {seed} --out out", env=environment, cwd=tmp_path) for seed in (1, 2)]
    for run in runs:
        out, err = run.communicate()
        assert (run.returncode, json.loads(out or "{}").get("verdict")) == (0, "agree"), err
        assert all(re.fullmatch(PROGRESS, line) for line in err.splitlines()), err
    assert bp.load(tmp_path / "out").seed in (1, 2)
