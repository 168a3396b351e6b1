import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fontTools.ttLib import TTFont
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.naive_bayes import GaussianNB
from bayes_ppl.plots import evidence
from bayes_ppl.plots.lettering import literals, shortened
from bayes_ppl.plots.style import Captioned, canvas, own_settings

UNASSIGNED = "\U0003fff0\U0003fff1"


def short(i):
    return f"q{i:02}"


def awkward(i):
    """Alike at both ends, and with letters that matplotlib's own font lacks."""
    return f"東京の General Hospital of {i:02} County, Cardiac Unit 𝔘"  # noqa: RUF001


@cache
def installed_characters():
    paths = (path for path in font_manager.findSystemFonts() if "Emoji" not in path)
    return {code for path in paths for code in TTFont(path, fontNumber=0, lazy=True).getBestCmap() or ()}


def missing_glyphs(drawn):
    with own_settings(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drawn.figure.draw_without_rendering()
    return {int(found[1]) for each in caught if (found := re.match(r"Glyph (\d+)", str(each.message)))}


def distinct_labels(figure):
    """Count the different texts in each place where a reader must tell things apart."""
    groups = [[axes.get_xlabel() for axes in figure.axes], [axes.get_ylabel() for axes in figure.axes]]
    groups += [[axes.get_title(side) for axes in figure.axes] for side in ("left", "center")]
    groups += [[text.get_text() for text in legend.get_texts()] for legend in figure.legends]
    for axes in figure.axes:
        ticks = (axes.get_xticklabels(), axes.get_yticklabels())
        groups += [[t.get_text() for t in each if re.search("[a-z…]", t.get_text())] for each in ticks]
        groups.append(axes.get_legend_handles_labels()[1])
    return [len(set(group)) for group in groups]


def relabelled(name, label):
    """Return a model's example with ``label(i)`` for each of its arms, groups, columns or categories."""
    model, changes = bp.models.find(name).example(), {}
    names = {}
    for field, spec in model.specs.items():
        if spec.kind == "labels" and field != "time" and (old := getattr(model, field)) is not None:
            changes[field] = [names.setdefault(each, label(len(names))) for each in old]
    changes |= {n: names[v] for n, v in model.fields().items() if isinstance(v, str) and v in names}
    return type(model)(**model.fields() | changes)


def of_model(name):
    return lambda label: bp.figures(relabelled(name, label).solve()).values()


def of_hospitals(label):
    model = bp.HierarchicalBinomial(successes=range(80), trials=[200] * 80, groups=[*map(label, range(80))])
    return bp.figures(model.solve()).values()


def of_draws(label):
    claim = {label(i): stats.norm() for i in range(3)}
    draws = np.random.default_rng(0).normal(size=(3, 4, 200))
    draws[1] = draws[0]
    return bp.figures(bp.check_draws(dict(zip(claim, draws, strict=True)), claim)).values()


def of_checks(label):
    model = relabelled("dirichlet-multinomial", label)
    checks = (
        bp.ppc(model, engine="exact", seed=0),
        bp.sensitivity(model),
        bp.sbc(model, simulations=50, seed=0),
    )
    return [drawn for check in checks for drawn in bp.figures(check).values()]


def of_updates(label):
    import pymc as pm

    names = [label(i) for i in range(2)]
    with pm.Model() as model:
        pm.Normal("y", sum(pm.Normal(name) for name in names), observed=1.0)
    with pm.Model() as wider:
        pm.Normal("y", sum(pm.Normal(name, 0, 2) for name in names), observed=1.0)

    def doubling(name):
        return lambda state, data, rng: {name: 2 * state[name]}

    wrong = dict.fromkeys(names, stats.norm(0, 3))
    checks = [
        bp.verify(model, wrong, sample=False, seed=0),
        bp.verify_conditionals(model, wrong, seed=0),
        bp.check_approximation(model, wrong, seed=0),
        bp.verify_cavi(model, wrong, seed=0),
        bp.check_kernel(model, {name: doubling(name) for name in names}, seed=0),
        bp.same_model(model, wider, names=(label(2), label(3)), seed=0),
        bp.derive(model, seed=0),
    ]
    return [drawn for check in checks for drawn in bp.figures(check).values()]


def of_classifier(label):
    y = np.repeat([label(i) for i in range(3)], 20)
    X = np.random.default_rng(0).normal(np.repeat([0, 1, 2], 20)[:, None], size=(60, 3))
    X = pd.DataFrame(X, columns=[label(i) for i in range(3, 6)])
    model = GaussianNB().fit(X, y)
    return [
        *bp.figures(bp.decisions.evaluate(GaussianNB(), X, y, calibration=None)).values(),
        evidence.bells(model, X, y),
        evidence.waterfall(model.explain(X.iloc[:1])),
        evidence.telling_features(model.telling_features(3)),
    ]


def of_stream(label):
    test = bp.sequential(successes=[10, 20], trials=[100, 100], arms=[label(0), label(1)], batches=[1, 1])
    return bp.figures(test).values()


LABELLED = [
    name
    for name in bp.models.names()
    if any(spec.kind == "labels" and field != "time" for field, spec in bp.models.find(name).specs.items())
]
SUBJECTS = {name: of_model(name) for name in LABELLED} | {
    each.__name__: each for each in (of_hospitals, of_draws, of_checks, of_updates, of_classifier, of_stream)
}


@pytest.mark.parametrize(
    "name", [name if name == "ab-test" else pytest.param(name, marks=pytest.mark.slow) for name in SUBJECTS]
)
def test_figures_tell_labels_apart_and_lack_no_glyph_that_a_font_has(name):
    for plain, drawn in zip(SUBJECTS[name](short), SUBJECTS[name](awkward), strict=True):
        assert distinct_labels(drawn.figure) == distinct_labels(plain.figure), drawn.name
        missing = missing_glyphs(drawn)
        assert not missing & installed_characters(), drawn.name
        assert all(chr(code) in drawn.caption for code in missing), drawn.name


def test_a_character_in_no_font_is_reported_and_its_labels_are_numbered():
    figure, (axes,) = canvas(size=(2, 1))
    axes.set_yticks([0, 1], literals(UNASSIGNED))
    drawn = Captioned("boxes", figure, "Two arms.")
    assert missing_glyphs(drawn) == set(map(ord, UNASSIGNED))
    assert drawn.caption.startswith(f"Two arms. No installed font has {' '.join(UNASSIGNED)},")
    assert [tick.get_text()[1:] for tick in axes.get_yticklabels()] == [" (1)", " (2)"]
    assert Captioned("again", figure, drawn.caption).caption == drawn.caption


def test_what_is_left_out_of_a_label_is_what_the_others_share():
    arms = [f"checkout_page_{colour}_button_2024_q{n}" for colour in ("green", "blue") for n in (3, 4)]
    for arm, label in zip(arms, shortened(arms, 22), strict=True):
        assert arm.split("_")[2] in label
        assert label[-1] == arm[-1]


@given(st.lists(st.text("ab _1(2)…", max_size=30)), st.sampled_from(["", "x" * 20]), st.integers(12, 30))
def test_labels_are_equal_only_if_they_were(labels, padding, most):
    labels = [padding + label + padding for label in labels]
    drawn = shortened(labels, most)
    assert len(set(drawn)) == len(set(labels)) == len(set(zip(labels, drawn, strict=True)))
    assert all(len(label) <= most for label in drawn)
