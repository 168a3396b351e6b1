"""An output folder holds a whole run, old or new, and never loses a file that it did not write."""

import csv
import errno
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bayes_ppl import InputError, Table
from bayes_ppl.io.results.export import to_csv, to_json
from bayes_ppl.io.results.folder import LEDGER, LOCK, check_folder, write_folder

OLD = {"report.html": "old", "result.json": "old", "figures/gone.png": "old"}
NEW = {"report.html": "new", "result.json": "new", "figures/fresh.png": "new"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in (LEDGER, LOCK))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def failing(monkeypatch, name, call, failure):
    """Make the ``call``-th use of ``os.name`` run ``failure`` first."""
    real, calls = getattr(os, name), iter(range(1, 100))
    monkeypatch.setattr(os, name, lambda *given: (next(calls) == call and failure(), real(*given))[1])


def raising(error):
    def failure():
        raise error

    return failure


def test_a_run_replaces_its_own_files_and_leaves_the_rest(tmp_path):
    write_folder(tmp_path, OLD)
    write_folder(tmp_path, {"index.html": "another command's"})
    (tmp_path / "figures" / "mine.png").write_text("mine")
    write_folder(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"figures/mine.png": "mine", "index.html": "another command's"}


def test_a_file_that_someone_else_wrote_stops_the_run_before_any_change(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    for attempt in (lambda: check_folder(tmp_path), lambda: write_folder(tmp_path, NEW)):
        with pytest.raises(InputError, match=r"result\.json was not written by bayes-ppl"):
            attempt()
    assert contents(tmp_path) == {"result.json": "mine"}


def test_an_edited_file_is_neither_overwritten_nor_removed(tmp_path):
    write_folder(tmp_path, OLD)
    (tmp_path / "figures" / "gone.png").write_text("retouched")
    write_folder(tmp_path, NEW)
    (tmp_path / "report.html").write_text("annotated")
    with pytest.raises(InputError, match=r"report\.html has changed since"):
        write_folder(tmp_path, OLD)
    assert contents(tmp_path) == NEW | {"figures/gone.png": "retouched", "report.html": "annotated"}


def test_nothing_outside_the_folder_is_written_or_removed(tmp_path):
    out = write_folder(tmp_path / "out", OLD)
    (tmp_path / "precious").write_text("old")
    ledger = json.loads((out / LEDGER).read_text())
    ledger["runs"][-1]["../precious"] = ledger["runs"][-1]["report.html"]
    (out / LEDGER).write_text(json.dumps(ledger))
    write_folder(out, NEW)
    assert (tmp_path / "precious").read_text() == "old"
    with pytest.raises(InputError, match="inside its folder"):
        write_folder(out, {"../escape": ""})


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("call", [1, 2, 4])
def test_a_full_disk_or_ctrl_c_while_writing_leaves_the_earlier_run(tmp_path, monkeypatch, error, call):
    write_folder(tmp_path, OLD)
    failing(monkeypatch, "fsync", call, raising(error))
    with pytest.raises(type(error)):
        write_folder(tmp_path, NEW)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("call", [1, 2, 4])
def test_ctrl_c_among_the_renames_waits_until_the_new_run_is_whole(tmp_path, monkeypatch, call):
    write_folder(tmp_path, OLD)
    failing(monkeypatch, "replace", call, lambda: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, NEW)
    signal.signal(signal.SIGINT, before)
    assert contents(tmp_path) == NEW


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_process_killed_among_the_renames_ends_with_the_new_run_whole(tmp_path, name):
    write_folder(tmp_path, OLD)
    script = (
        "import os, signal; from bayes_ppl.io.results.folder import write_folder\n"
        f"stop, real = signal.{name}, os.replace; signal.signal(stop, signal.SIG_DFL)\n"
        "os.replace = lambda *paths: (real(*paths), os.kill(os.getpid(), stop))\n"
        f"write_folder({str(tmp_path)!r}, {NEW})"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -getattr(signal, name)
    assert contents(tmp_path) == NEW


def test_the_next_run_mends_a_folder_left_half_renamed(tmp_path, monkeypatch):
    write_folder(tmp_path, OLD)
    failing(monkeypatch, "replace", 3, raising(SystemExit()))
    with pytest.raises(SystemExit):
        write_folder(tmp_path, NEW)
    write_folder(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def test_runs_at_once_leave_one_whole_run(tmp_path):
    def run(number):
        check_folder(tmp_path)
        write_folder(tmp_path, dict.fromkeys([*OLD, f"figures/{number}.png"], str(number)))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(36)))
    (winner,) = set(contents(tmp_path).values())
    assert set(contents(tmp_path)) == {*OLD, f"figures/{winner}.png"}


def test_the_ledger_of_the_first_release_is_honoured_and_does_not_grow(tmp_path):
    (tmp_path / "figures").mkdir()
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    run = dict.fromkeys(OLD, hashlib.sha256(b"old").hexdigest())
    (tmp_path / LEDGER).write_text(json.dumps({"version": 1, "runs": [run]}))
    for _ in range(5):
        assert contents(write_folder(tmp_path, NEW)) == NEW
    assert len(json.loads((tmp_path / LEDGER).read_text())["runs"]) <= 2


def test_a_folder_that_cannot_be_written_is_refused_in_advance(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match=r"cannot write to .*Not a directory"):
        check_folder(tmp_path / "file" / "out")
    # Permissions do not bind the superuser, so the refusal is played here.
    denied = PermissionError(errno.EACCES, "Permission denied")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: raising(denied)())
    with pytest.raises(InputError, match=r"cannot write to .*Permission denied"):
        check_folder(tmp_path / "out")


def test_exported_labels_are_text_and_numbers_are_exact():
    labels = ["=1+1", "@SUM(A1)", "+A1", " -x", "-5", "007", 'a,"b";=1', "<b>x</b>", "é"]
    numbers = np.array([-1 / 3, 1e9 + 0.25, np.nan, 1e-300, 0, 1, 2, 3, 4])
    text = to_csv(Table({"=name": labels, "value": numbers}))
    header, *rows = csv.reader(io.StringIO(text.removeprefix("\ufeff")))
    assert header == ["'=name", "value"]
    assert [row[0] for row in rows] == ["'" + label for label in labels[:4]] + labels[4:]
    np.testing.assert_array_equal([float(row[1] or "nan") for row in rows], numbers)


def test_json_is_strict_and_holds_no_control_character():
    text = to_json({"a": Table({"x": ["\x1b[31m\x9b"], "y": np.array([np.nan])}), "b": -np.inf})
    assert text.isascii()
    assert json.loads(text, parse_constant=pytest.fail) == {
        "a": [{"x": "\x1b[31m\x9b", "y": None}],
        "b": "-Infinity",
    }
