"""Whatever a call returns shows itself in a notebook, as text and as HTML."""

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.distributions import Beta, Normal
from bayes_ppl.distributions.composite import Stacked


def shown(value, capsys):
    """Return the HTML. IPython prints a failure and carries on, so nothing may be printed."""
    forms, _ = DisplayFormatter().format(value)
    assert capsys.readouterr() == ("", "")
    assert " at 0x" not in forms["text/plain"]
    assert len(forms["text/plain"]) < 20_000
    return forms["text/html"]


def test_a_distribution_shows_its_family_and_its_summary(capsys):
    html = shown(Beta(32, 22), capsys)
    assert repr(Beta(32, 22)) in html
    for number in (32 / 54, *stats.beta(32, 22).interval(0.95)):
        assert f"<td>{number:.4g}</td>" in html


def test_a_list_of_distributions_shows_the_first_few(capsys):
    stacked = Stacked([Normal(i, 1) for i in range(5)])
    assert repr(stacked) == f"Stacked(each=[{Normal(0, 1)}, {Normal(1, 1)}, {Normal(2, 1)}, ...])"
    assert shown(stacked, capsys).count("<tr>") == 6


def test_a_long_vector_is_not_summarised():
    assert Normal(np.zeros(10**6), 1)._repr_html_() is None


def test_a_joint_shows_its_factors_and_its_names_stay_text(capsys):
    joint = Joint({"a": Beta(1, 2), "<b>": lambda a: Normal(a, 1)})
    assert repr(joint) == f"a ~ {Beta(1, 2)}\n<b>, given a"
    assert "<b>" not in shown(joint, capsys)


@pytest.mark.slow
@pytest.mark.parametrize("name", bp.models.names())
def test_every_models_prior_posterior_and_marginals_show_themselves(name, capsys):
    model = bp.models.find(name).example()
    posterior = model.solve()
    values = [posterior, *posterior.values()]
    try:
        values.append(model.prior_distribution())
        values.append(posterior.predictive())
    except (ImproperPriorError, TypeError, bp.InputError):  # Some predictives need a design.
        pass
    for value in values:
        assert shown(value, capsys)


@pytest.mark.slow
def test_every_kind_of_result_shows_itself(capsys):
    model = bp.BetaBinomial.example()
    pymc, posterior = model.to_pymc(), model.solve()
    wrong = bp.verify(pymc, {"theta": stats.beta(3, 4)}, sample=False, seed=0)
    derived = bp.derive(bp.HierarchicalNormal.example().to_pymc())
    results = [
        wrong,
        wrong.exact,
        wrong.exact["theta"],
        wrong.correction["theta"],
        derived,
        *derived.values(),
        bp.check_draws(posterior.sample(seed=0), posterior),
        bp.verify_conditionals(pymc, {"theta": stats.beta(3, 4)}, seed=0),
        bp.check_approximation(pymc, {"theta": stats.beta(3, 4)}, seed=0),
        bp.check_kernel(pymc, lambda state, data, rng: {"theta": rng.random()}, seed=0),
        bp.same_model(pymc, pymc, seed=0),
        bp.ppc(model, engine="exact", seed=0),
        bp.sensitivity(model),
        bp.sbc(model, simulations=50, seed=0),
        bp.sequential(successes=[10, 20], trials=[100, 100], arms=["a", "b"], batches=[1, 1]),
        bp.figures(posterior),
    ]
    capsys.readouterr()
    for result in results:
        assert shown(result, capsys)
