"""``derive`` and ``verify`` on a Python file."""

from pathlib import Path

import numpy as np
import pytest

import bayes_ppl as bp

MODEL = """
import pymc as pm
from scipy import stats
print("building")
with pm.Model() as model:
    pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=1), observed=[3, 5, 4, 6])
if __name__ == "__main__":
    raise SystemExit("this part is not run")
"""


def write(more=""):
    Path("model.py").write_text(MODEL + more)


def test_derive_prints_and_saves_a_posterior_that_report_redraws(command):
    write()
    done = command("derive model.py --json --out out --draws 400")
    assert (done.status, done.json["summary"][0]["mean"]) == (0, pytest.approx(4))
    assert "Gamma" in done.json["steps"][0]
    record = bp.load("out")
    assert record.exact["rate"].parameters() == pytest.approx({"alpha": 20, "rate": 5})
    assert record.exact.draws["posterior"]["rate"].size == 400
    assert list(record.exact.steps) == done.json["steps"]
    page = Path("out/report.html").read_text()
    assert "The derivation" in page
    assert command("report out").status == 0
    assert Path("out/report.html").read_text() == page


@pytest.mark.parametrize(
    ("more", "options", "status"),
    [
        ("claim = {'rate': stats.gamma(20, scale=1 / 5)}", "--no-sample", 0),
        ("claim = {'rate': stats.gamma(20, scale=1 / 5)}", "--marginal", 0),
        ("claim = {'rate': stats.gamma(20, scale=1 / 4)}", "--no-sample", 1),
        ("log_evidence, log_evidence_error = -9, 2", "", 3),
    ],
)
def test_verify_exits_with_its_verdict(command, more, options, status):
    write(more)
    done = command(f"verify model.py --json {options}")
    assert done.status == status
    if status == 1:
        assert done.json["correction"]["rate"]["parameters"] == pytest.approx({"alpha": 20, "rate": 5})


@pytest.mark.parametrize("line", ["verify", "derive"])
@pytest.mark.slow
def test_draws_need_no_claim(command, line):
    write()
    for rate, status in ((5, 0), (4, 1)):
        np.savez("fit.npz", rate=np.random.default_rng(0).gamma(20, 1 / rate, (4, 1000)))
        assert command(f"{line} model.py --draws fit.npz").status == status


@pytest.mark.parametrize(
    ("more", "line", "message"),
    [
        ("", "derive absent.py", "is not a file"),
        ("", "verify model.py", "must define claim"),
        ("del model", "derive model.py", "must define model"),
        ("1 / 0", "derive model.py", "model.py, line 9: ZeroDivisionError"),
        ("(", "derive model.py", "SyntaxError"),
        ("raise SystemExit(0)", "verify model.py", "SystemExit"),
        ("claim = lambda rate: nothing", "verify model.py", "line 9: NameError"),
    ],
)
def test_a_file_that_cannot_be_used_exits_2(command, more, line, message):
    write(more)
    done = command(line)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
