"""The compile cache, in a private directory. Clearing `compilation._loaded` simulates a new process."""

import numba
import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, Op
from pytensor.link.numba import cache
from pytensor.link.numba.dispatch import basic as dispatch

from ccttools.inference.backend import compilation
from tests.inference.backend.programs import evaluate_program


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "NUMBA_CACHE_PATH", tmp_path)
    monkeypatch.setattr(compilation, "_loaded", {})
    return tmp_path


def evaluate_compiled(op):
    """Compile `op(x)`, and return its value at x = 3."""
    x = pt.dscalar()
    return evaluate_program([x], [op(x)], [3.0]).item()


def truncate_content(content):
    return content[: len(content) // 2]


def zero_block(content):
    size = len(content) // 8
    return content[:size] + bytes(size) + content[2 * size :]


@pytest.mark.parametrize(
    ("pattern", "corrupt"), [("*.nbi", truncate_content), ("*.nbc", truncate_content), ("*.nbc", zero_block)]
)
def test_a_corrupt_entry_is_compiled_again_and_replaced(cache_directory, monkeypatch, pattern, corrupt):
    assert evaluate_compiled(pt.cos) == pytest.approx(np.cos(3))
    files = list(cache_directory.glob(pattern))
    assert len(files) > 1
    for file in files:
        file.write_bytes(corrupt(file.read_bytes()))
    compilation._loaded.clear()
    assert evaluate_compiled(pt.cos) == pytest.approx(np.cos(3))
    compilation._loaded.clear()
    monkeypatch.setattr(compilation, "_generate_function", lambda *_: pytest.fail("compiled again"))
    assert evaluate_compiled(pt.cos) == pytest.approx(np.cos(3))


def make_scaling_op(factor, registration):
    class Scaling(Op):
        __props__ = ()

        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.asarray(factor * inputs[0])

    @numba.njit
    def scale_input(x):
        return np.asarray(factor * x)

    if registration == "default key":
        dispatch.register_funcify_default_op_cache_key(Scaling)(lambda op, **_: scale_input)
    elif registration == "no key":
        dispatch.register_funcify_and_cache_key(Scaling)(lambda op, **_: (scale_input, None))
    elif registration == "wrapped function":
        return FromFunctionOp(lambda x: np.asarray(factor * x), [pt.dscalar], [pt.dscalar], None)
    return Scaling()


@pytest.mark.filterwarnings("ignore:Numba will use object mode", "ignore:Code running in object mode")
@pytest.mark.parametrize("registration", ["default key", "no key", "perform only", "wrapped function"])
def test_ops_that_differ_only_in_code_get_their_own_machine_code(cache_directory, registration):
    assert [evaluate_compiled(make_scaling_op(factor, registration)) for factor in (2.0, 5.0)] == [6, 15]
    assert not list(cache_directory.glob("*operation*"))
