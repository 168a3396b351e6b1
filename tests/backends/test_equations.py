"""A PyMC model is shown with its numbers."""

import html
import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayes_ppl.backends.pymc.equations import latex
from bayes_ppl.core.display import latex_text
from bayes_ppl.report.page import mathml


def plain(model):
    """Return each line without LaTeX's markup."""
    return [re.sub(r"\\text|\\operatorname|\\[,;] ?|[{}]", "", line) for line in latex(model)]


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


def test_a_small_constant_matrix_shows_its_numbers_and_a_large_one_its_shape():
    with pm.Model() as model:
        pm.MvNormal("a", 0, tau=np.array([[2, 0.5], [0.5, 1]]))
        pm.MvNormal("b", 0, chol=np.array([[2.0, 0], [1, 3]]))
        pm.MvNormal("c", 0, cov=3 * pt.eye(2))
        pm.MvNormal("d", 0, tau=np.eye(30))
    assert [line.partition("(0,")[2] for line in plain(model)] == [
        "precision((2,0.5),(0.5,1)))",
        "covariance((4,2),(2,10)))",
        "covariance((3,0),(0,3)))",
        "precisiona 30 by 30 array)",
    ]


def test_sums_transposes_and_products_keep_their_meaning():
    with pm.Model() as model:
        a, X = pm.Normal("a", shape=2), pm.Normal("X", shape=(2, 2))
        for i, each in enumerate([a.sum() * 2, X.prod(axis=1), X.T @ a, (X / 2) @ a, pt.linalg.inv(X)]):
            pm.Deterministic(f"d{i}", each)
    assert [line.partition(" = ")[2] for line in plain(model)[2:]] == [
        r"sum(a) \cdot 2",
        "prod(X,axis1)",
        r"X^\top a",
        "(X / 2) a",
        "X^-1",
    ]


def test_a_truncated_distribution_keeps_the_words_of_its_family():
    with pm.Model() as model:
        pm.Truncated("a", pm.Gamma.dist(2, 3), lower=1)
        pm.TruncatedNormal("b", 1, 2, upper=4)
    assert plain(model) == [
        r"a \sim TruncatedGamma(2,rate3,from1,to\infty)",
        r"b \sim TruncatedNormal(1,sd2,from-\infty,to4)",
    ]


def test_variables_that_are_left_out_are_counted():
    with pm.Model() as model:
        for i in range(43):
            pm.Flat(f"a{i}")
    assert plain(model)[40:] == ["and 3 more"]


@pytest.mark.parametrize("name", ["a}^2", "{a}", "a_{1", "<b>&amp;", "&#x7D;", "$5%"])
def test_a_name_is_one_piece_of_text(name):
    (text,) = re.findall(r"<mtext>(.*?)</mtext>", mathml(latex_text(name) + r" \in \{1\}"))
    assert html.unescape(text) == name
