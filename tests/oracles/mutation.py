"""Plant one slip at a time in the arithmetic of a solver, and ask the referee.

The solver is whatever code of ``bayes_ppl.models`` runs when a model is built, solved and read. A mutant
takes the place of one function's code for the length of one trial.
"""

import ast
import contextlib
import copy
import gc
import re
import signal
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

import bayes_ppl as bp

MODELS = str(Path(bp.models.__file__).parent)
SWAPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult}
TOLERANCE = 0.1
SECONDS = 20


def _series():
    rng = np.random.default_rng(1)
    return np.concatenate([rng.normal(0.4, 1.3, 22), rng.normal(1.7, 1.3, 14)])


def _raw_rows():
    rng = np.random.default_rng(2)
    arms = rng.choice(["old", "new", "third"], 600)
    return {"successes": (rng.random(600) < np.where(arms == "new", 0.26, 0.2)).astype(int), "arms": arms}


#: Priors are stated, as a slip in a default prior gives another model, which both engines then solve.
CASES = {
    "beta-binomial": lambda: bp.BetaBinomial(successes=[7, 0, 3], trials=[12, 4, 3], alpha=2.5, beta=4),
    "gaussian-mean": lambda: bp.GaussianMean(x=[2.3, 0.4, 3.1], noise_sd=1.7, prior_mean=-0.6, prior_sd=1.3),
    "ab-test": lambda: bp.ABTest(**_raw_rows(), alpha=2.5, beta=4, rope=0.02),
    "change-point": lambda: bp.ChangePoint(x=_series(), noise_sd=1.3, prior_mean=0.7, prior_sd=2.4),
    "hierarchical-binomial": lambda: bp.HierarchicalBinomial(successes=[3, 19, 1, 9], trials=[14, 30, 9, 40]),
}
_ATTRIBUTES = ("log_evidence", "log_bayes_factor", "prob_change", "prob_best", "expected_loss", "shrinkage")
_NUMBER = re.compile(r"-?\d[\d,]*\.?\d*(?:e[-+]?\d+)?")


def reported(make):
    """Return every number that a user reads, by name, each with the size of a change that counts."""
    posterior, numbers = make().solve(), {}

    def add(name, values, unit=None):
        values = np.array(list(values.values()) if hasattr(values, "values") else values, dtype=float)
        if unit is None:
            # A probability's unit is the sd of its event, and any other number's is its own size.
            share = (values >= 0) & (values <= 1) & ("prob" in name)
            unit = np.maximum(np.where(share, np.sqrt(np.abs(values * (1 - values))), np.abs(values)), 0.01)
        numbers[name] = values, TOLERANCE * unit

    for name, marginal in {**posterior, "predictive": posterior.predictive()}.items():
        low, high = marginal.interval(0.95)
        unit = np.where(np.isfinite(marginal.std()), marginal.std(), high - low)
        add(name, [marginal.mean(), marginal.std(), marginal.median(), marginal.mode(), low, high], unit)
    for name in _ATTRIBUTES:
        if getattr(posterior, name, None) is not None:
            add(name, getattr(posterior, name), 1.0 if name.startswith("log") else None)
    for title, table in {"estimates": posterior.estimates(), **posterior.tables()}.items():
        for column in table:
            if table[column].dtype.kind == "f" and column not in ("mean", "sd", "mode"):
                add(f"{title}: {column}", table[column])
    for index, sentence in enumerate(posterior.findings()):
        add(f"finding {index + 1}", [text.replace(",", "") for text in _NUMBER.findall(sentence)])
    return numbers


def moved(before, after):
    """Return the names of the numbers that differ by more than the tolerance."""
    with np.errstate(invalid="ignore"):
        return [
            name
            for name, (values, allowed) in before.items()
            if name not in after
            or after[name][0].shape != values.shape
            or not np.all(
                np.isclose(after[name][0], values, rtol=0, atol=np.nan_to_num(allowed), equal_nan=True)
            )
        ]


@dataclass(frozen=True)
class Mutant:
    path: str
    line: int
    function: str
    before: str
    after: str
    tree: ast.Module

    @contextlib.contextmanager
    def planted(self, functions):
        codes = {_key(code): code for code in _codes(compile(self.tree, self.path, "exec"))}
        originals = {function: function.__code__ for function in functions[self.path]}
        try:
            for function, code in originals.items():
                function.__code__ = codes.get(_key(code), code)
            yield
        finally:
            for function, code in originals.items():
                function.__code__ = code


def _key(code):
    return code.co_qualname, code.co_firstlineno


def _codes(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def _lines_run(make):
    lines = {}

    def trace(frame, event, _):
        if frame.f_code.co_filename.startswith(MODELS):
            lines[frame.f_code.co_filename, frame.f_lineno] = frame.f_code.co_qualname
            return trace
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        reported(make)
    finally:
        sys.settrace(previous)
    return lines


def mutants(make):
    """Yield a mutant for each arithmetic operator that runs: + and - swap, as do * and /; ** becomes *."""
    reported(make)
    lines = _lines_run(make)
    for path in sorted({path for path, _ in lines}):
        tree = ast.parse(Path(path).read_text())
        for index, node in enumerate(ast.walk(tree)):
            negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
            binary = isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in SWAPS
            if (negation or binary) and (path, node.lineno) in lines:
                changed = copy.deepcopy(tree)
                twin = list(ast.walk(changed))[index]
                twin.op = ast.UAdd() if negation else SWAPS[type(node.op)]()
                yield Mutant(
                    path, node.lineno, lines[path, node.lineno], *map(ast.unparse, (node, twin)), changed
                )


class _TooSlowError(Exception):
    pass


def _too_slow(*_):
    raise _TooSlowError


@contextlib.contextmanager
def _briefly():
    handler = signal.signal(signal.SIGPROF, _too_slow)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


def trials(make):
    """Yield each mutant with its outcome and the numbers that it moved.

    The outcome is "crashes", "harmless", "raises", or the verdict of ``compare`` with no sampler.
    """
    assert bp.compare(make(), sample=False, seed=0)
    before, everything = reported(make), list(mutants(make))
    functions = {}
    for item in gc.get_objects():
        if type(item) is FunctionType and item.__code__.co_filename.startswith(MODELS):
            functions.setdefault(item.__code__.co_filename, []).append(item)
    for seed, mutant in enumerate(everything):
        outcome, names = "crashes", []
        with mutant.planted(functions), contextlib.suppress(Exception), _briefly():
            names = moved(before, reported(make))
            outcome = "raises" if names else "harmless"
            if names:
                outcome = bp.compare(make(), sample=False, seed=seed, progress=False).verdict
        yield mutant, outcome, names
