"""A PyMC model in LaTeX, with its numbers: a wrong prior is often the whole mistake."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.graph import NUMPY
from bayes_ppl.core.display import latex_text

_MOST_LINES, _MOST_NUMBERS, _DEEPEST = 40, 8, 6
#: Each operation's template, how tightly it binds, and how tightly each of its arguments must.
_OPERATIONS = {
    "Add": (" + ", 0, ()),
    "Sub": ("{} - {}", 0, (0, 1)),
    "Neg": ("-{}", 0, (1,)),
    "Mul": (r" \cdot ", 1, ()),
    "Dot": (r"{} \, {}", 1, (2, 2)),
    "TrueDiv": ("{} / {}", 1, (1, 2)),
    "Reciprocal": ("1 / {}", 1, (2,)),
    "Pow": ("{{{}}}^{{{}}}", 2, (3, 0)),
    "Sqr": ("{{{}}}^2", 2, (3,)),
    "Transpose": (r"{{{}}}^\top", 2, (3,)),
    "MatrixInverse": ("{{{}}}^{{-1}}", 2, (3,)),
    "LT": ("{} < {}", -1, (0, 0)),
    "LE": (r"{} \le {}", -1, (0, 0)),
    "GT": ("{} > {}", -1, (0, 0)),
    "GE": (r"{} \ge {}", -1, (0, 0)),
}
_FUNCTIONS = {"Sigmoid": "logistic", "CumOp": "cumsum", "ARange": "arange"} | {
    name: name.lower()
    for name in (
        "Exp",
        "Log",
        "Log1p",
        "Sqrt",
        "Abs",
        "Sign",
        "Tanh",
        "Sum",
        "Prod",
        "Shape",
        "Softmax",
        "Switch",
    )
}
#: Operations that change a type or a shape, and no value.
_SILENT = {
    "DimShuffle",
    "Cast",
    "Identity",
    "ViewOp",
    "SpecifyShape",
    "Alloc",
    "CheckParameterValue",
    "Assert",
}
#: Words for the parameters that textbooks write in more than one way. The graph holds a rate's reciprocal.
_WORDS = {
    "Normal": ("", "sd"),
    "LogNormal": ("", "sd"),
    "HalfNormal": ("", "sd"),
    "StudentT": ("df", "", "scale"),
    "MultivariateNormal": ("", "covariance"),
    "MvStudentT": ("df", "", "scale matrix"),
    "Gamma": ("", "rate"),
    "InverseGamma": ("", "scale"),
    "Exponential": ("rate",),
}


def latex(model: pm.Model) -> tuple[str, ...]:
    """Return a line for each of the model's first variables, Deterministics and potentials, then its data."""
    named = dict.fromkeys(model.named_vars.values()).keys()
    data = {v: v for v in model.data_vars} | {v: model.rvs_to_values[v] for v in model.observed_RVs}
    sides = [
        (variable, variable, r" \sim " if variable in model.basic_RVs else " = ")
        for variable in named
        if variable not in model.data_vars
    ]
    lines = []
    for part in sides, [(variable, value, " = ") for variable, value in data.items()]:
        for variable, value, sign in part[:_MOST_LINES]:
            lead = r"\text{potential } " if variable in model.potentials else ""
            lines.append(lead + latex_text(variable.name) + sign + _expression(value, named - {variable})[0])
        if len(part) > _MOST_LINES:
            lines.append(latex_text(f"and {len(part) - _MOST_LINES:,} more"))
    return tuple(lines)


def _numbers(value: Any) -> str:
    array = np.squeeze(value)
    if array.dtype.kind not in "biuf":
        return r"\cdot"
    if not array.ndim:
        text = f"{float(array):.6g}".replace("inf", r"\infty").replace("nan", r"\text{NaN}")
        return re.sub(r"e\+?(-?)0*(\d+)$", r" \\times 10^{\1\2}", text)
    if array.ndim > 1 and array.size > 2 * _MOST_NUMBERS:
        return rf"\text{{a {' by '.join(map(str, array.shape))} array}}"
    listed = r",\, ".join(
        f"{{{x}}}" if x.startswith("-") else x for x in map(_numbers, array[:_MOST_NUMBERS])
    )
    return (
        rf"({listed},\, \ldots)\text{{ of {len(array):,}}}" if len(array) > _MOST_NUMBERS else f"({listed})"
    )


def _kind(variable: Variable) -> str:
    op = getattr(variable.owner, "op", None)
    order = [axis for axis in getattr(op, "new_order", ()) if axis != "x"]
    if order != sorted(order):
        return "Transpose"
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


def _bare(variable: Variable, named: Collection[Variable]) -> Variable:
    while variable not in named:
        kind = _kind(variable)
        if kind in _SILENT or (kind == "Floor" and "int" in variable.owner.inputs[0].dtype):
            variable = variable.owner.inputs[0]
        elif kind == "Second":
            variable = variable.owner.inputs[1]
        else:
            break
    return variable


def _precision(sd: Variable, named: Collection[Variable]) -> Variable | None:
    """Return ``tau`` if ``sd`` is ``abs(tau) ** -0.5 * sign(tau)``, which is how PyMC holds a precision."""

    def inputs(variable: Variable, kind: str) -> list[Variable]:
        own = variable not in named and _kind(variable) == kind
        return [_bare(x, named) for x in variable.owner.inputs] if own else []

    match inputs(_bare(sd, named), "Mul"):
        case [power, sign]:
            match inputs(power, "Pow"):
                case [base, Constant(data=exponent)] if np.all(exponent == -0.5):
                    tau = inputs(base, "Abs")
                    return tau[0] if tau and tau == inputs(sign, "Sign") else None
    return None


def _constant(variable: Variable, named: Collection[Variable]) -> str | None:
    """Return the numbers of an expression that depends on nothing named or random."""
    if isinstance(variable, Constant | SharedVariable):
        return _numbers(variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True))
    if any(v in named for v in ancestors([variable], blockers=named)) or internals.draws([variable]):
        return None
    with contextlib.suppress(Exception):  # What cannot be worked out is shown as it was written.
        return _numbers(variable.eval(mode=NUMPY))
    return None


def _distribution(family: str, parameters: list[Variable], named: Collection[Variable], depth: int) -> str:
    words = dict(enumerate(_WORDS.get(family.removeprefix("Truncated"), ())))
    if family.startswith("Truncated"):
        words |= {len(parameters) - 2: "from", len(parameters) - 1: "to"}
    listed = []
    for place, parameter in enumerate(parameters):
        word, bare = words.get(place, ""), _bare(parameter, named)
        kind = "" if bare in named else _kind(bare)
        if word == "rate":
            word, parameter = (word, bare.owner.inputs[0]) if kind == "Reciprocal" else ("scale", parameter)
        elif kind == "MatrixInverse" and word in ("covariance", "scale matrix"):
            word, parameter = "precision", bare.owner.inputs[0]
        elif (precision := _precision(parameter, named)) is not None:
            word, parameter = "precision", precision
        listed.append((rf"\text{{{word}}}\; " if word else "") + _expression(parameter, named, depth + 1)[0])
    return rf"\operatorname{{{family}}}({r',\; '.join(listed)})"


def _expression(variable: Variable, named: Collection[Variable], depth: int = 0) -> tuple[str, int]:
    """Return the LaTeX of ``variable`` in terms of those that are ``named``, and how tightly it binds."""
    variable = _bare(variable, named)
    if variable in named:
        return latex_text(variable.name), 3
    if (text := _constant(variable, named)) is not None:
        return text, 0 if text.startswith("-") else 1 if "times" in text or text.endswith("}") else 3

    def part(argument: Variable, least: int = 0) -> str:
        text, binding = _expression(argument, named, depth + 1)
        return text if binding >= least else f"({text})"

    kind, inputs = _kind(variable), variable.owner.inputs if variable.owner and depth < _DEEPEST else []
    if inputs and (found := internals.family(variable)):
        return _distribution(*found, named, depth), 3
    if inputs and kind in _OPERATIONS:
        template, binding, needs = _OPERATIONS[kind]
        if not needs:
            return template.join(part(x, binding) for x in inputs), binding
        return template.format(*map(part, inputs, needs)), binding
    if inputs and kind in ("Subtensor", "AdvancedSubtensor") and variable.owner.op.idx_list == (0,):
        return f"{part(inputs[0], 3)}[{part(inputs[1])}]", 3
    if inputs and kind in _FUNCTIONS:
        listed, axes = [*map(part, inputs)], getattr(variable.owner.op, "axis", None)
        if axes is not None and np.size(axes) < inputs[0].ndim:
            listed.append(rf"\text{{axis}}\; {_numbers(axes)}")
        return rf"\operatorname{{{_FUNCTIONS[kind]}}}({r',\; '.join(listed)})", 3
    used = dict.fromkeys(latex_text(v.name) for v in ancestors([variable], blockers=named) if v in named)
    listed = [*used][:_MOST_NUMBERS] + [r"\ldots"] * (not 0 < len(used) <= _MOST_NUMBERS)
    return rf"f({r',\, '.join(listed)})", 3
