"""The interpreter's programs, against PyTensor's evaluation of the same graphs with NumPy."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ccttools.graph.evaluation import AS_BUILT
from ccttools.inference.backend.lowering import Buffer, lower_function
from ccttools.inference.backend.scheduling import Program
from tests.inference.backend.programs import evaluate_program

SPECIAL_VALUES = np.array([0.0, -1.0, 1.0, 0.3, np.inf, -np.inf, np.nan, 1e-300, 705.0, -705.0, 1e4, -1e4])
UNARY = [pt.exp, pt.log, pt.log1p, pt.expm1, pt.sqrt, pt.abs, pt.tanh, pt.sigmoid, pt.softplus, pt.reciprocal]
UNARY += [pt.neg, pt.sqr, pt.sinh, pt.cosh, pt.isnan, pt.isinf]
BINARY = [
    pt.add,
    pt.sub,
    pt.mul,
    pt.true_div,
    pt.pow,
    pt.maximum,
    pt.minimum,
    pt.lt,
    pt.le,
    pt.gt,
    pt.ge,
    pt.eq,
    pt.neq,
]
# Each maps two matrices of one shape, a random generator and that shape to another such matrix.
STEPS = [
    lambda a, b, rng, n, k: a * b - 2 * a + 1,
    lambda a, b, rng, n, k: a / (1 + b**2) ** 1.5,
    lambda a, b, rng, n, k: a * a.mean() - b / pt.exp(b.mean()),
    lambda a, b, rng, n, k: a - b.mean(0) + b.mean(1, keepdims=True),
    lambda a, b, rng, n, k: a * pt.log(1 + b * b).sum() / (n * k),
    lambda a, b, rng, n, k: a / (1 + b[0] ** 2) / pt.sqrt(2 + pt.sqr(b[:, 0, None])),
    lambda a, b, rng, n, k: a[rng.integers(n, size=n)] + b[::-1, rng.permutation(k)],
    lambda a, b, rng, n, k: a.T.reshape((n, k)) * pt.sigmoid(b),
    lambda a, b, rng, n, k: pt.concatenate([a[:, 1:], pt.ones((n, 1))], axis=1) + pt.concatenate([b[1:], a[:1]]),
    lambda a, b, rng, n, k: a[rng.integers(n, size=n)].inc(b),
    lambda a, b, rng, n, k: a[rng.permutation(n)[: n // 2]].set(b[0]),
    lambda a, b, rng, n, k: a[1:, -1].set(b[:-1, 0])[0].inc(b[-1, -1]),
    lambda a, b, rng, n, k: pt.where(a > b[0] + 0.1, pt.softplus(a), 0) * b + pt.where(rng.random((n, k)) < 0.5, a, 1),
    lambda a, b, rng, n, k: pt.where((a > 0.1) & ~(b > 0.2) | (b < -1), pt.clip(a, -0.5, 0.5), pt.sign(b) * pt.abs(a)),
    lambda a, b, rng, n, k: a - pt.logsumexp(b, axis=1, keepdims=True) + pt.special.softmax(b, axis=0),
    lambda a, b, rng, n, k: a * pt.tanh(b).prod(1)[:, None] + pt.broadcast_to(b[0], (3, n, k)).sum(0),
    lambda a, b, rng, n, k: a @ (a.T @ b) / n + pt.outer(a[:, 0], b[0]),
    lambda a, b, rng, n, k: a + pt.stack([b[0, 0], 1.0, a[-1, 0]]).sum() + pt.diagonal(b).sum() + a[:0].sum(),
]


def assert_equal_to_numpy(inputs, outputs, values, **tolerances):
    with np.errstate(all="ignore"):
        expected = pytensor.function(inputs, outputs, mode=AS_BUILT, on_unused_input="ignore")(*values)
    expected = np.concatenate([np.ravel(value) for value in expected])
    np.testing.assert_allclose(evaluate_program(inputs, outputs, values), expected, **tolerances)


@pytest.mark.parametrize("seed", range(len(STEPS)))
def test_random_graphs_and_their_gradients_equal_numpys(seed):
    rng, inputs = np.random.default_rng(seed), [pt.dmatrix(), pt.dmatrix()]
    shape, pool = (int(rng.choice([2, 7, 300, 1100])), int(rng.choice([2, 3]))), list(inputs)
    for step in (seed, *rng.integers(len(STEPS), size=4)):
        pool.append(pt.tanh(STEPS[step](pool[-1], pool[rng.integers(len(pool))], rng, *shape)))
    total = (pool[-1] * rng.normal(size=shape)).sum()
    outputs = [total, *pytensor.grad(total, inputs, disconnected_inputs="ignore"), *pool]
    assert_equal_to_numpy(inputs, outputs, rng.normal(size=(2, *shape)), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("op", UNARY)
def test_unary_operations_at_special_values(op):
    x = pt.dvector()
    assert_equal_to_numpy([x], [op(x), *(op(x[k]) for k in range(SPECIAL_VALUES.size))], [SPECIAL_VALUES], rtol=1e-14)


@pytest.mark.parametrize("op", BINARY)
def test_binary_operations_at_special_values(op):
    x = pt.dvector()
    assert_equal_to_numpy([x], [op(x[:, None], x)], [SPECIAL_VALUES], rtol=1e-14)


def test_exp_and_log_have_full_precision_over_the_whole_range():
    x, exponents = pt.dmatrix(), np.random.default_rng(0).normal(size=(3, 5000)) * [[1e-9], [1], [150]]
    assert_equal_to_numpy([x], [pt.exp(x)], [exponents], rtol=1e-14)
    assert_equal_to_numpy([x], [pt.log(x)], [np.exp(exponents)], rtol=1e-15)


@pytest.mark.parametrize("last", [1.0, 0.0, -1.0, 5e-324, np.inf, np.nan])
def test_a_sum_of_logs_is_accurate_where_the_product_overflows(last):
    x = pt.dvector()
    assert_equal_to_numpy(
        [x], [pt.log(x).sum()], [[*np.random.default_rng(0).lognormal(20, 50, 3000), last]], rtol=1e-13
    )


def test_the_last_of_repeated_assignments_wins():
    x = pt.dvector()
    assert evaluate_program([x], [pt.zeros(3)[[2, 0, 2]].set(x)], [[1, 2, 3]]).tolist() == [2, 0, 3]


@pytest.mark.parametrize("values", [[4.0, 0.0, -1.0], [0.0], [-1.0]])
def test_an_unselected_branch_has_gradient_zero_where_it_is_undefined(values):
    x = pt.dvector()
    gradient = pytensor.grad(pt.where(x > 0, pt.sqrt(x) + pt.log(x), 0).sum(), x)
    assert evaluate_program([x], [gradient], [values]).tolist() == [0.5 if value > 0 else 0 for value in values]


def test_a_shape_that_depends_on_the_point():
    x = pt.dvector()
    assert evaluate_program([x], [x[x > 0.5].sum()], [[0.1, 2, 3]]).tolist() == [5]


def test_operations_that_the_interpreter_lacks_are_compiled():
    x, matrix = pt.vector(shape=(4,)), pt.matrix(shape=(3, 3))
    series = pytensor.scan(
        lambda term, previous: previous / 2 + term, x, pt.constant(0.0, dtype="float64"), return_updates=False
    )
    batched = pt.stack([matrix, matrix.T]) @ matrix
    outputs = [series * 2, pt.linalg.cholesky(matrix @ matrix.T + pt.eye(3)), batched, pt.argmax(x) + 1]
    rng = np.random.default_rng(0)
    assert_equal_to_numpy([x, matrix], outputs, [rng.normal(size=4), rng.normal(size=(3, 3))], rtol=1e-12)


def test_buffers_are_read_at_each_call():
    x, weights, index = pt.dvector(), pt.dvector(), pt.lvector()
    data = [Buffer(np.array([1.0, 2.0])), np.array([1, 0])]
    program = Program(lower_function([x, weights, index], [x[index] * weights], [np.zeros(2)], data))
    data[0].array[:] = 10, 100
    assert program(np.array([3.0, 4.0]))[1].tolist() == [40, 300]


def test_undeclared_broadcasting_is_refused():
    """PyTensor's gradient does not sum over such an axis."""
    x, y = pt.dvector(), pt.dvector()
    with pytest.raises(ValueError, match="broadcasting"):
        evaluate_program([x, y], [x * y], [[1, 2, 3], [4]])


def test_an_index_out_of_bounds_is_refused():
    x = pt.dvector()
    with pytest.raises(IndexError):
        evaluate_program([x], [x[np.array([0, 3])]], [[1, 2, 3]])
