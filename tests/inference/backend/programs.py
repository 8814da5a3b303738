"""Evaluates PyTensor graphs as the interpreter's programs."""

import numpy as np

from ccttools.inference.backend.lowering import lower_function
from ccttools.inference.backend.scheduling import Program


def evaluate_program(inputs, outputs, values):
    """Return `outputs` at `values`, flattened and concatenated. The program is built at other values."""
    values = [np.asarray(value, dtype=np.float64) for value in values]
    program = Program(lower_function(inputs, outputs, [np.ones_like(value) for value in values], []))
    return program(np.concatenate([value.ravel() for value in values]))[1]
