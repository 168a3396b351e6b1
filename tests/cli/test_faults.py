"""Each fault ends in a clear message or a right result, with earlier results intact."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nutpie
import pytest

import bayes_ppl as bp
from bayes_ppl.io.results.folder import write_folder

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
    real = nutpie.sample

    def interrupted(*given, **options):
        sampler = real(*given, **options)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        return sampler

    monkeypatch.setattr(nutpie, "sample", interrupted)
    write_folder("out", EARLIER)
    done = command(COIN + " --draws 1000000 --out out")
    assert (done.status, done.out, visible("out")) == (130, "", EARLIER)
    assert done.err.endswith("interrupted. Results saved earlier are intact.\n")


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


def test_two_runs_share_an_empty_compile_cache_and_a_folder_and_print_no_warning(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}
    runs = [start(f"{COIN} --json --seed {seed} --out out", env=environment, cwd=tmp_path) for seed in (1, 2)]
    for run in runs:
        out, err = run.communicate()
        assert (run.returncode, json.loads(out or "{}").get("verdict")) == (0, "agree"), err
        assert all(re.fullmatch(PROGRESS, line) for line in err.splitlines()), err
    assert bp.load(tmp_path / "out").seed in (1, 2)
