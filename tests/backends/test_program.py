"""Many points at once in NumPy, held against PyTensor's own evaluation of one point at a time."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from pytensor.scan import until

from bayes_ppl.backends.pymc.graph import Batched

ROWS = np.array([2, 0, 2, 1])
FIXED = np.arange(12.0).reshape(3, 4) % 5 + np.eye(3, 4)


def square(x):
    return x @ x.T + np.eye(3)


def scan(*arguments, **options):
    return pytensor.scan(*arguments, return_updates=False, **options)


def two_lags(x):
    return scan(
        lambda u, a, b, w: pt.tanh(u + a * w - b), [x.T], [{"initial": x.T[:2], "taps": [-2, -1]}], x[0, 0]
    )


def long_vectors(x):
    rows, t = np.arange(300) % 3, np.linspace(-1, 1, 300)
    mean = pt.sigmoid(FIXED[rows] @ x[0] + x[1, 0] * t + x[rows, 1])
    total = pt.logsumexp((mean[:, None] - x[2, :2]) ** 2, axis=1).sum() + (mean[::2] * mean[1::2]).sum()
    return pt.concatenate([mean.cumsum(), pt.grad(total, x).ravel(), total[None]])


def factor(x):
    return pt.linalg.cholesky(square(x))


GRAPHS = {
    "special functions": lambda x, k: (
        pt.softplus(x) + pt.log1mexp(-abs(x)) + pt.clip(x, -1, 1) + pt.tri_gamma(x**2)
    ),
    "whole numbers": lambda x, k: pt.log(k.astype("int8") + 1) + k // 2 + k / 3 + (k > 0) * 2**k,
    "switch": lambda x, k: (
        pt.switch(k[0] >= 0, x[0, 0], x) + pt.switch(k[0] < 0, 0, x) + pt.switch(x > 0, x, 1)
    ),
    "reductions": lambda x, k: (
        x.sum(-1)
        + x.prod(1)
        + x.max()
        + x[:, :0].min(1, initial=np.inf).clip(0, 1)
        + x.var(1)
        + (x > 0).any(1)
        + x.argmax(1)
    ),
    "a long sum": lambda x, k: (x[..., None] * np.linspace(0, 1, 37)).sum(),
    "long vectors": lambda x, k: long_vectors(x),
    "softmax": lambda x, k: pt.special.softmax(x, axis=-1) + pt.logsumexp(x, axis=0) + pt.logaddexp(x, 1),
    "shapes": lambda x, k: pt.concatenate([x.T.reshape((-1, 4)), FIXED, pt.tile(x[:, :2], (1, 2))], axis=-1),
    "running": lambda x, k: (
        x.cumsum(-1) + x.cumprod(0) + x.cumsum()[3] + pt.sort(x) + pt.repeat(x, 2, 0)[::2]
    ),
    "diagonals": lambda x, k: (
        pt.diag(pt.diagonal(x, 1)) + pt.diagonal(x[:, None] * x, 0, -3, -2)[0] + pt.tril(x)[:, 1:]
    ),
    "fixed indices": lambda x, k: x[ROWS, ::-1] + x[:, ROWS][1] + x[ROWS, ROWS] + x[FIXED > 2].sum(),
    "own indices": lambda x, k: (
        x[k] + x[:, k][0] + x[k, ROWS] + x[k[0], 1:].sum() + pt.as_tensor(FIXED)[k, k]
    ),
    "indices apart": lambda x, k: (x[:, None] * x)[k, :, ROWS] + (x[:, None] * x)[:, k, 1].T,
    "setting": lambda x, k: x[ROWS].inc(x[0]) + x[1, 1:].set(2.0) + x[k[0]].set(x[1]) + x[k, 0].inc(x[2]),
    "products": lambda x, k: (
        FIXED @ x.T + x @ FIXED.T + x @ x.T + x[0] @ x[1] + (pt.stack([x, -x]) @ x[0]).prod(0)
    ),
    "einsum": lambda x, k: pt.einsum("ij,kj,k->i", x, x, x[:, 0]),
    "cholesky": lambda x, k: factor(x) + pt.linalg.cholesky(square(x), lower=False),
    "a bad matrix": lambda x, k: pt.linalg.cholesky(square(x) - 2 * np.eye(3)),
    "triangular": lambda x, k: (
        pt.linalg.solve_triangular(factor(x), x, lower=True)
        + pt.linalg.solve_triangular(FIXED[:, :3], x, unit_diagonal=True)
        + pt.linalg.solve_triangular(factor(x).T, x.T, b_ndim=1).T
        + pt.linalg.cho_solve((factor(x), True), FIXED)
    ),
    "solves": lambda x, k: sum(pt.linalg.solve(square(x), x, assume_a=a) for a in ("gen", "pos", "sym")),
    "inverse": lambda x, k: (
        pt.linalg.inv(square(x)) + pt.linalg.det(x[:, 1:]) + pt.linalg.slogdet(square(x))[1]
    ),
    "a branch": lambda x, k: pytensor.ifelse(k[0] > 0, x, -x),
    "a scan with two lags": lambda x, k: two_lags(x),
    "a scan's gradient": lambda x, k: pt.grad((two_lags(x) ** 2).sum(), x),
    "a scan backwards": lambda x, k: pt.add(
        *scan(lambda u, i, a: (a * u[i], u + a), [x.T, k], [x[:, 0], None], go_backwards=True)
    ),
}
RAGGED = {
    "a slice": lambda x, k: x[: k[0]].sum(),
    "a mask": lambda x, k: x[x > 0].sum(),
    "a scan that stops": lambda x, k: scan(
        lambda a: (2 * a, until(a > 2)), None, abs(x[0, 0]), n_steps=9
    ).sum(),
}


@pytest.mark.parametrize("name", GRAPHS | RAGGED)
def test_many_points_at_once_give_what_pytensor_gives_for_each(name):
    x, k, rng = pt.matrix(shape=(3, 4)), pt.vector(dtype="int64", shape=(4,)), np.random.default_rng(0)
    output, points = (GRAPHS | RAGGED)[name](x, k), (rng.normal(size=(7, 3, 4)), rng.integers(3, size=(7, 4)))
    each = pytensor.function([x, k], output, mode=Mode("py", "minimum_compile"), on_unused_input="ignore")
    batched = Batched([x, k], [output])
    expected = np.array(list(map(each, *points)))
    for size in (7, 4, 3, 1):
        (found,) = batched(*(column[:size] for column in points))
        np.testing.assert_allclose(found, expected[:size], rtol=1e-10, atol=1e-13, strict=True)
    assert batched.one_by_one == (name in RAGGED)


def test_an_index_out_of_range_spoils_only_its_own_point():
    k = pt.scalar(dtype="int64")
    (found,) = Batched([k], [pt.as_tensor(FIXED)[k]])(np.array([1, 7, 0]))
    np.testing.assert_array_equal(found, [FIXED[1], np.full(4, np.nan), FIXED[0]])


def test_integers_are_widened_before_any_arithmetic_whose_result_is_wider():
    x, k = pt.scalar(), pt.scalar(dtype="int32")
    found = Batched([x, k], [k**2.0, pt.mul(k, k, x), pt.add(k > 0, k > 1, x)])(
        np.ones(2), np.full(2, 50_000)
    )
    np.testing.assert_array_equal(found, [[2.5e9] * 2, [2.5e9] * 2, [3, 3]])


def test_a_branch_that_is_not_taken_may_fail():
    k = pt.scalar(dtype="int64")
    (found,) = Batched([k], [pytensor.ifelse(k < 3, pt.as_tensor(FIXED)[k, 0], np.float64(-1))])(
        np.array([1, 7])
    )
    np.testing.assert_array_equal(found, [FIXED[1, 0], -1])


def test_a_density_in_a_scan_is_stable_and_is_zero_for_impossible_parameters():
    def step(total, sd, logit):
        return total + pm.logp(pm.Normal.dist(0, sd), 0) + pm.logp(pm.Bernoulli.dist(logit_p=logit), 0)

    sd, logit = pt.scalar(), pt.scalar()
    total = scan(step, None, pt.zeros(()), [sd, logit], n_steps=2)[-1]
    (found,) = Batched([sd, logit], [total])(np.array([1.0, -1.0]), np.array([40.0, 0.0]))
    np.testing.assert_allclose(found, [-80 - np.log(2 * np.pi), -np.inf])
