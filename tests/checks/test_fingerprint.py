import re
import subprocess
import sys

import pytest

from bayes_ppl.parallel.fingerprint import fingerprint

#: Each defines ``f``, and means something else when its @ is 2 and not 1.
SOURCES = [
    "f = lambda theta@: theta@",
    "class C: sd = @\nf = lambda: C.sd",
    "class C:\n @staticmethod\n def g(): return @\nf = lambda: C.g()",
    "class C:\n @property\n def g(self): return @\nc = C()\nf = lambda: c.g",
    "class C: __slots__ = ('sd',)\nc = C()\nc.sd = @\nf = lambda: c.sd",
    "import dataclasses as d\n@d.dataclass\nclass C: sd: float\nc = C(@)\nf = lambda: c.sd",
    "import functools\ng = functools.cache(lambda: @)\nf = lambda: g()",
    "import numpy\ng = numpy.vectorize(lambda x: x + @)\nf = lambda: g(0)",
    "import argparse\ns = argparse.Namespace(sd=@)\nf = lambda: s.sd",
    "import pathlib\np = pathlib.Path('@/data')\nf = lambda: p",
    "r = range(@)\nf = lambda: r",
    "import bayes_ppl as bp\np = bp.BetaBinomial(successes=@, trials=5).solve()\nf = lambda: p",
    "import pymc as pm\nwith pm.Model() as f: pm.Normal('y', pm.Normal('mu'), observed=[@.0])",
    "import pymc as pm\nwith pm.Model() as f: pm.Potential('p', @ * pm.Normal('mu'))",
]


@pytest.mark.parametrize("source", SOURCES)
def test_a_fingerprint_changes_with_the_meaning_and_only_then(source):
    def define(number):
        exec(re.sub("@(?![a-z])", number, source), space := {"__name__": "__main__"})
        return fingerprint(space["f"])

    assert define("1") == define("1") != define("2")


@pytest.mark.parametrize(
    "source", ["import mine\ndef f(): return mine.g()", "def f():\n from mine import g\n return g()"]
)
def test_a_fingerprint_follows_the_users_own_modules_from_process_to_process(source, tmp_path):
    def define(number):
        (tmp_path / "mine.py").write_text(
            "import logging, numpy as np\nlog, rng = logging.getLogger(), np.random.default_rng()\n"
            f"def g(): return np.exp({number})"
        )
        script = f"{source}\nfrom bayes_ppl.parallel.fingerprint import fingerprint\nprint(fingerprint(f))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path)

    assert define(1) == define(1) != define(2)
