"""A wrong claim is blamed on the parameters that were spoilt, on all of them, and on no others."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.identity import parts
from tests.oracles.wrong_elements import VECTORS, vector

MEAN = np.array([1.0, -2, 0.5, 3, 0, 1])
COVARIANCE = 0.7 ** np.abs(np.subtract.outer(range(6), range(6))) * np.outer(range(1, 7), range(1, 7))


def faults(model, claim, seed=0):
    return bp.verify(model, claim, sample=False, seed=seed).faults


def blamed(model, claim, seeds=2):
    """Return the variables and kinds at fault, which must not depend on the seed."""
    found = {tuple(sorted((f.variable, f.kind) for f in faults(model, claim, s))) for s in range(seeds)}
    assert len(found) == 1, found
    return list(found.pop())


def changed(array, *places, by):
    array = np.array(array, dtype=float)
    for place in places:
        array[place] *= by
    return array


@pytest.fixture(scope="module")
def normal():
    with pm.Model() as model:
        pm.MvNormal("x", MEAN, COVARIANCE)
    return model


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize(("size", "count"), [(5, 1), (40, 3)])
def test_every_planted_element_is_named_and_no_other(kind, size, count):
    model, spoil = vector(kind, size)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        wrong = rng.choice(size, count, replace=False)
        named = {fault.variable for fault in faults(model, {"x": spoil(wrong, rng)}, seed)}
        assert named == {f"x[{i}]" for i in wrong}


def test_many_wrong_elements_are_all_named_in_a_few_sentences():
    model, spoil = vector("independent Betas", 40)
    found = faults(model, {"x": spoil(np.arange(0, 40, 2), np.random.default_rng(0))})
    assert len(found) < 8
    assert {name for f in found for name in f.variable.split(", ")} == {f"x[{i}]" for i in range(0, 40, 2)}


def test_parts_are_found_in_groups_when_there_are_too_many_to_try_singly(monkeypatch):
    monkeypatch.setattr(parts, "_BUDGET", 0)
    with pm.Model() as model:
        pm.Normal("x", shape=100)
    loc = np.zeros(100)
    loc[[7, 8, 99]] = 0.1, -0.1, 1
    assert blamed(model, {"x": stats.norm(loc)}, 1) == [(f"x[{i}]", "location") for i in (7, 8, 99)]


def test_a_wrong_mean_is_sized_in_its_own_sd(normal):
    (fault,) = faults(normal, {"x": stats.multivariate_normal(MEAN + 4 * np.eye(6)[3], COVARIANCE)})
    assert fault.message.startswith("x[3] has the wrong location: the claim is centred 1 sd too high")
    assert fault.message.endswith("claimed to be 7, and the model implies 3.")


def test_a_missing_factor_is_given_and_is_not_called_dependence(normal):
    (fault,) = faults(normal, {"x": stats.multivariate_normal(MEAN, COVARIANCE / 1.2)})
    assert (fault.variable, fault.kind) == ("x", "spread")
    assert "multiply it by 1.2." in fault.message


def test_a_slip_is_named_in_the_parameters_in_which_it_was_made(normal):
    def of(mean, covariance):
        return blamed(normal, {"x": stats.multivariate_normal(mean, covariance)})

    precision = np.linalg.inv(COVARIANCE)
    assert of(MEAN, changed(COVARIANCE, (1, 2), (2, 1), by=0.9)) == [("x[1] and x[2]", "dependence")]
    assert of(MEAN, changed(COVARIANCE, (4, 4), by=1.5)) == [("x[4]", "spread")]
    assert of(COVARIANCE @ changed(precision @ MEAN, 2, by=2), COVARIANCE) == [("x[2]", "location")]
    solved = np.linalg.inv(changed(precision, (3, 3), by=1.5))
    assert of(solved @ precision @ MEAN, solved) == [("x[3]", "spread")]
    assert of(changed(MEAN, 1, by=2), 3 * COVARIANCE) == [("x", "spread"), ("x[1]", "location")]


def test_a_multivariate_t_is_blamed_on_its_centre_or_its_degrees_of_freedom(normal):
    with pm.Model() as model:
        pm.MvStudentT("x", nu=7, mu=MEAN, scale=COVARIANCE)
    assert blamed(model, {"x": stats.multivariate_t(changed(MEAN, 2, by=3), COVARIANCE, 7)}) == [
        ("x[2]", "location")
    ]
    (fault,) = faults(model, {"x": stats.multivariate_normal(MEAN, COVARIANCE)})
    assert fault.message.endswith("implies that they are 7.")
    assert blamed(normal, {"x": stats.multivariate_t(MEAN, COVARIANCE, 30)}) == [("x", "shape")]


@pytest.mark.parametrize("inverse", [False, True])
def test_a_wishart_is_blamed_on_an_entry_or_its_degrees_of_freedom(inverse):
    family, scale = stats.invwishart if inverse else stats.wishart, COVARIANCE[:3, :3]

    class Matrix(bp.LogDensity):
        shapes = {"s": (3, 3)}  # noqa: RUF012
        supports = {"s": bp.Support(multivariate=True)}  # noqa: RUF012

        def log_density(self, values):
            return np.array(
                [family.logpdf(s, 9, scale) if np.linalg.eigvalsh(s)[0] > 0 else -np.inf for s in values["s"]]
            )

    (fault,) = faults(Matrix(), {"s": family(10, scale)})
    assert "claimed to be 10, and the model implies that they are 9." in fault.message
    (fault,) = faults(Matrix(), {"s": family(9, changed(scale, (0, 2), (2, 0), by=0.5))})
    assert fault.variable == "s[0, 2]"
    assert "0.735, and the model implies 1.47" in fault.message


def test_one_entry_of_a_matrix_normal_or_of_a_row_of_shares_is_named():
    mean, alpha = MEAN.reshape(2, 3), np.array([[1.0, 2, 3], [4, 5, 6]])
    with pm.Model() as model:
        pm.MatrixNormal("m", mean, rowcov=COVARIANCE[:2, :2], colcov=COVARIANCE[:3, :3])
        pm.Dirichlet("p", alpha)
    claim = {
        "m": stats.matrix_normal(changed(mean, (1, 0), by=2), COVARIANCE[:2, :2], COVARIANCE[:3, :3]),
        "p": [stats.dirichlet(row) for row in changed(alpha, (1, 2), by=2)],
    }
    assert blamed(model, claim, 1) == [("m[1, 0]", "location"), ("p[1, 2]", "location")]


def test_a_multinomial_is_blamed_on_its_wrong_probabilities_or_its_one_wrong_weight():
    with pm.Model() as model:
        pm.Multinomial("n", 20, [0.2, 0.3, 0.4, 0.1])
    moved, weighted = [0.2, 0.35, 0.35, 0.1], np.array([2, 3, 4, 2]) / 11
    assert blamed(model, {"n": stats.multinomial(20, moved)}) == [("n[1]", "location"), ("n[2]", "location")]
    assert blamed(model, {"n": stats.multinomial(20, weighted)}) == [("n[3]", "location")]


def test_a_wrong_mean_is_named_beside_a_dropped_covariance(normal):
    sds = np.sqrt(np.diag(COVARIANCE))
    assert blamed(normal, {"x": stats.norm(MEAN, sds)}) == [("x", "dependence")]
    assert blamed(normal, {"x": stats.norm(changed(MEAN, 3, by=2), sds)}) == [
        ("x", "dependence"),
        ("x[3]", "location"),
    ]


def test_exact_marginals_of_a_hidden_chain_are_blamed_only_for_dependence():
    moves, y = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([0, -1, 0.5, 0, 2, 3, 1.5, 2])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=8)
        pm.Potential("moves", pt.log(pt.as_tensor(moves))[z[:-1], z[1:]].sum())
        pm.Normal("y", 2 * z, 1, observed=y)
    paths = np.array(list(itertools.product([0, 1], repeat=8)))
    weights = moves[paths[:, :-1], paths[:, 1:]].prod(axis=1) * stats.norm.pdf(y, 2 * paths).prod(axis=1)
    assert blamed(model, {"z": stats.bernoulli(weights @ paths / weights.sum())}, 10) == [("z", "dependence")]


def test_every_variable_that_was_left_out_of_a_conditional_is_named():
    with pm.Model() as model:
        a, _, c = pm.Bernoulli("a", 0.001), pm.Normal("b"), pm.Normal("c")
        pm.Normal("x", a + c)
    claim = {"a": stats.bernoulli(0.001), "b": stats.norm(), "c": stats.norm(), "x": stats.norm()}
    assert [f.message for f in faults(model, claim)] == [
        "x depends on a, c in the model, but not in the claim."
    ]


def test_a_conditional_that_is_wrong_for_one_value_of_its_parent_is_blamed_and_not_the_parent():
    with pm.Model() as model:
        pm.Normal("x", 0, 1 + pm.Categorical("k", [0.98, 0.01, 0.01]))
    claim = {
        "k": stats.rv_discrete(values=(range(3), [0.98, 0.01, 0.01])),
        "x": lambda k: stats.norm(0, [1, 2, 4][k]),
    }
    assert blamed(model, claim) == [("x", "spread")]


def test_a_wrong_parent_is_blamed_and_not_its_child():
    with pm.Model() as model:
        pm.Normal("y", pm.MvNormal("x", MEAN, COVARIANCE).sum())
    claim = {
        "x": stats.multivariate_normal(changed(MEAN, 1, by=2), COVARIANCE),
        "y": lambda x: stats.norm(x.sum(-1)),
    }
    assert blamed(model, claim, 1) == [("x[1]", "location")]


def test_a_normal_claim_is_told_in_which_elements_the_model_is_not_normal():
    claim = {"x": stats.multivariate_normal(MEAN, COVARIANCE)}
    for term, expected in [
        (lambda x: -abs(x[2]), [("x[2]", "shape")]),
        (
            lambda x: pt.switch((x[1] < -9) | (x[4] > 18), -np.inf, 0),
            [("x[1]", "support"), ("x[4]", "support")],
        ),
    ]:
        with pm.Model() as model:
            pm.Potential("extra", term(pm.MvNormal("x", MEAN, COVARIANCE)))
        assert blamed(model, claim) == expected


def test_a_variable_that_seldom_moves_is_named_beside_a_grosser_fault():
    with pm.Model() as model:
        pm.Bernoulli("rare", 1e-4)
        pm.Normal("x")
    found = blamed(model, {"rare": stats.bernoulli(2e-4), "x": stats.norm(3)})
    assert [name for name, _ in found] == ["rare", "x"]


def test_every_wrong_variable_of_many_is_named():
    with pm.Model() as model:
        for i in range(20):
            pm.Normal(f"x{i}")
    found = faults(model, {f"x{i}": stats.norm(i % 4) for i in range(20)})
    assert {name for f in found for name in f.variable.split(", ")} == {f"x{i}" for i in range(20) if i % 4}
