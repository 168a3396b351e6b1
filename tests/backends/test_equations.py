"""A PyMC model is shown with its numbers."""

import numpy as np
import pymc as pm

from bayes_ppl.backends.pymc.equations import latex
from bayes_ppl.report.page import mathml


def test_priors_and_data_are_stated():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=1.5), observed=[3, 5, 4, 6])
    assert latex(model) == (
        r"\text{rate} \sim \operatorname{Gamma}(2,\; \text{rate}\; 1.5)",
        r"\text{y} \sim \operatorname{Poisson}(\text{rate})",
        r"\text{y} = (3,\, 5,\, 4,\, 6)",
    )


def test_expressions_keep_their_brackets_and_names_stay_text():
    with pm.Model() as model:
        a, b = pm.Normal("a_{1"), pm.Truncated("b", pm.Gamma.dist(2, 3), upper=4)
        pm.Deterministic("d", (a + 1) * b / (b * 2) - (a - b) ** 2)
        pm.Potential("p", -pm.math.log(b))
        pm.Normal("y", a, pm.Data("s", 1e-7), observed=np.arange(20.0))
    lines = latex(model)
    a, b = r"\text{a\_\{1}", r"\text{b}"
    assert lines[2] == rf"\text{{d}} = ({a} + 1) \cdot {b} / ({b} \cdot 2) - {{({a} - {b})}}^{{2}}"
    assert lines[-2] == r"\text{s} = 1 \times 10^{-7}"
    assert not any("\\" in mathml(line) for line in lines)


def test_a_precision_and_an_index_are_shown_as_they_were_written():
    with pm.Model() as model:
        a, t = pm.Normal("a", shape=2), pm.Gamma("t", 2, 3)
        pm.Normal("y", a[pm.Data("g", [0, 1, 1])], tau=t)
    assert latex(model)[2].endswith(r"{Normal}(\text{a}[\text{g}],\; \text{precision}\; \text{t})")
