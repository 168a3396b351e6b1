"""A PyMC model in LaTeX, with its numbers: a wrong prior is often the whole mistake."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors

from bayes_ppl.backends.pymc import internals
from bayes_ppl.core.display import latex_text

_MOST_LINES, _MOST_NUMBERS, _DEEPEST = 40, 8, 6
#: Each operation's template, and how tightly it binds; its arguments must bind at least as tightly.
_OPERATIONS = {
    "Add": (" + ", 0),
    "Sub": ("{} - {}", 0),
    "Neg": ("-{}", 0),
    "Mul": (r" \cdot ", 1),
    "Dot": (r"{} \, {}", 1),
    "TrueDiv": ("{} / {}", 1),
    "Reciprocal": ("1 / {}", 1),
    "Pow": ("{{{}}}^{{{}}}", 2),
    "Sqr": ("{{{}}}^2", 2),
    "LT": ("{} < {}", -1),
    "LE": (r"{} \le {}", -1),
    "GT": ("{} > {}", -1),
    "GE": (r"{} \ge {}", -1),
}
_FUNCTIONS = {"Sigmoid": "logistic", "CumOp": "cumsum", "ARange": "arange"} | {
    name: name.lower()
    for name in ("Exp", "Log", "Log1p", "Sqrt", "Abs", "Sign", "Tanh", "Sum", "Softmax", "Switch")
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
    "TruncatedNormal": ("", "sd", "from", "to"),
    "StudentT": ("df", "", "scale"),
    "MultivariateNormal": ("", "covariance"),
    "Gamma": ("", "rate"),
    "InverseGamma": ("", "scale"),
    "Exponential": ("rate",),
}


def latex(model: pm.Model) -> tuple[str, ...]:
    """Return a line for each of the model's first variables, Deterministics and potentials, then its data."""
    named = {v: v.name for v in model.named_vars.values()}
    data = {v: v for v in model.data_vars} | {v: model.rvs_to_values[v] for v in model.observed_RVs}
    lines = []
    for variable in [v for v in named if v not in model.data_vars][:_MOST_LINES]:
        right = _expression(variable, set(named) - {variable})[0]
        if variable in model.potentials:
            lines.append(rf"\text{{potential }} {latex_text(variable.name)} = {right}")
        else:
            lines.append(
                latex_text(variable.name) + (r" \sim " if variable in model.basic_RVs else " = ") + right
            )
    for variable, value in list(data.items())[:_MOST_LINES]:
        lines.append(f"{latex_text(variable.name)} = {_expression(value, set(named) - {variable})[0]}")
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
    return type(getattr(op, "scalar_op", getattr(op, "core_op", op))).__name__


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


def _expression(variable: Variable, named: Collection[Variable], depth: int = 0) -> tuple[str, int]:
    """Return the LaTeX of ``variable`` in terms of those that are ``named``, and how tightly it binds."""
    variable = _bare(variable, named)
    if variable in named:
        return latex_text(variable.name), 3
    if isinstance(variable, Constant | SharedVariable):
        text = _numbers(variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True))
        return text, 0 if text.startswith("-") else 1 if "times" in text or text.endswith("}") else 3

    def part(argument: Variable, least: int = 0) -> str:
        text, binding = _expression(argument, named, depth + 1)
        return text if binding >= least else f"({text})"

    kind, inputs = _kind(variable), variable.owner.inputs if variable.owner and depth < _DEEPEST else []
    if inputs and (found := internals.family(variable)):
        family, parameters = found
        words, listed = _WORDS.get(family, ()), []
        for place, parameter in enumerate(parameters):
            word = words[place] if place < len(words) else ""
            if word == "rate" and _kind(_bare(parameter, named)) == "Reciprocal":
                parameter = _bare(parameter, named).owner.inputs[0]
            elif word == "rate":
                word = "scale"
            elif (precision := _precision(parameter, named)) is not None:
                word, parameter = "precision", precision
            listed.append((rf"\text{{{word}}}\; " if word else "") + part(parameter))
        return rf"\operatorname{{{family}}}({r',\; '.join(listed)})", 3
    if inputs and kind in _OPERATIONS:
        template, binding = _OPERATIONS[kind]
        if "{" not in template:
            return template.join(part(x, binding) for x in inputs), binding
        needs = {"Pow": (3, 0), "Sqr": (3,)}.get(kind, (*[binding] * (len(inputs) - 1), binding + 1))
        return template.format(*map(part, inputs, needs)), binding
    if inputs and kind in ("Subtensor", "AdvancedSubtensor") and variable.owner.op.idx_list == (0,):
        return f"{part(inputs[0], 3)}[{part(inputs[1])}]", 3
    if inputs and kind in _FUNCTIONS:
        return rf"\operatorname{{{_FUNCTIONS[kind]}}}({r',\; '.join(map(part, inputs))})", 3
    used = dict.fromkeys(latex_text(v.name) for v in ancestors([variable], blockers=named) if v in named)
    return (rf"f({r',\, '.join(list(used)[:_MOST_NUMBERS])})" if used else r"\text{a constant}"), 3
