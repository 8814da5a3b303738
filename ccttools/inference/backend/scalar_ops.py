"""PyTensor's scalar operations as expressions. Booleans and integers are held as float64."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import pytensor.scalar as ps
from pytensor.scalar.math import Sigmoid, Softplus

from ccttools.inference.backend.expressions import Expression, ExpressionBuilder
from ccttools.inference.backend.interpreter import Opcode

type Rule = Callable[..., Expression]


def find_rule(op: ps.ScalarOp, dtype: str) -> Rule | None:
    """Return the function of a builder and operands that computes `op` with an output of `dtype`, if there is one."""
    return (_BOOLEAN_RULES if dtype == "bool" else _NUMERIC_RULES).get(type(op))


def _make_rule(opcode: Opcode, swap: bool = False) -> Rule:
    return lambda builder, *operands: builder.apply_opcode(opcode, *(operands[::-1] if swap else operands))


def _subtract(builder: ExpressionBuilder, a: Expression, b: Expression) -> Expression:
    return builder.add(a, builder.negate(b))


def _complement(builder: ExpressionBuilder, a: Expression) -> Expression:
    return _subtract(builder, builder.one, a)


def _compare_unequal(builder: ExpressionBuilder, a: Expression, b: Expression) -> Expression:
    return _complement(builder, builder.apply_opcode(Opcode.EQUAL, a, b))


def _take_minimum(builder: ExpressionBuilder, a: Expression, b: Expression) -> Expression:
    return builder.negate(builder.apply_opcode(Opcode.MAXIMUM, builder.negate(a), builder.negate(b)))


def _raise_to_power(builder: ExpressionBuilder, a: Expression, b: Expression) -> Expression:
    match b.scalar if b.size == 1 else None:
        case 0.5:
            return builder.apply_opcode(Opcode.SQRT, a)
        case 1 | 2 | 3 | 4 as exponent:
            return reduce(builder.multiply, [a] * int(exponent))
        case -0.5 | -1 | -2 | -3 | -4:
            return builder.invert(_raise_to_power(builder, a, builder.negate(b)))
    return builder.apply_opcode(Opcode.POWER, a, b)


def _compute_sigmoid(builder: ExpressionBuilder, a: Expression) -> Expression:
    return builder.invert(builder.add(builder.apply_opcode(Opcode.EXP, builder.negate(a)), builder.one))


def _compute_softplus(builder: ExpressionBuilder, a: Expression) -> Expression:
    tail = builder.apply_opcode(Opcode.EXP, builder.negate(builder.apply_opcode(Opcode.ABS, a)))
    return builder.add(builder.apply_opcode(Opcode.MAXIMUM, a, builder.zero), builder.apply_opcode(Opcode.LOG1P, tail))


def _combine_exponentials(builder: ExpressionBuilder, a: Expression, opcode: Opcode, combine: Rule) -> Expression:
    terms = (builder.apply_opcode(opcode, x) for x in (a, builder.negate(a)))
    return builder.multiply(combine(builder, *terms), builder.make_constant(0.5))


def _compute_sign(builder: ExpressionBuilder, a: Expression) -> Expression:
    less = _make_rule(Opcode.LESS)
    return _subtract(builder, less(builder, builder.zero, a), less(builder, a, builder.zero))


def _sum_operands(builder: ExpressionBuilder, *operands: Expression) -> Expression:
    return reduce(builder.add, sorted(operands, key=lambda operand: operand.size))


def _multiply_operands(builder: ExpressionBuilder, *operands: Expression) -> Expression:
    return reduce(builder.multiply, operands)


_NUMERIC_RULES: dict[type, Rule] = {
    ps.Add: _sum_operands,
    ps.Sub: _subtract,
    ps.Mul: _multiply_operands,
    ps.TrueDiv: ExpressionBuilder.divide,
    ps.Neg: ExpressionBuilder.negate,
    ps.Reciprocal: ExpressionBuilder.invert,
    ps.Sqr: lambda builder, a: builder.multiply(a, a),
    ps.Pow: _raise_to_power,
    ps.Sqrt: _make_rule(Opcode.SQRT),
    ps.Abs: _make_rule(Opcode.ABS),
    ps.Sign: _compute_sign,
    ps.Exp: _make_rule(Opcode.EXP),
    ps.Log: _make_rule(Opcode.LOG),
    ps.Log1p: _make_rule(Opcode.LOG1P),
    ps.Expm1: _make_rule(Opcode.EXPM1),
    ps.Tanh: _make_rule(Opcode.TANH),
    ps.Sinh: partial(_combine_exponentials, opcode=Opcode.EXPM1, combine=_subtract),
    ps.Cosh: partial(_combine_exponentials, opcode=Opcode.EXP, combine=_sum_operands),
    Sigmoid: _compute_sigmoid,
    Softplus: _compute_softplus,
    ps.Maximum: _make_rule(Opcode.MAXIMUM),
    ps.Minimum: _take_minimum,
    ps.Clip: lambda builder, a, low, high: _take_minimum(builder, builder.apply_opcode(Opcode.MAXIMUM, a, low), high),
    ps.Switch: _make_rule(Opcode.WHERE),
}

_BOOLEAN_RULES: dict[type, Rule] = {
    ps.LT: _make_rule(Opcode.LESS),
    ps.GT: _make_rule(Opcode.LESS, swap=True),
    ps.LE: _make_rule(Opcode.LESS_EQUAL),
    ps.GE: _make_rule(Opcode.LESS_EQUAL, swap=True),
    ps.EQ: _make_rule(Opcode.EQUAL),
    ps.NEQ: _compare_unequal,
    ps.IsNan: lambda builder, a: _compare_unequal(builder, a, a),
    ps.IsInf: lambda builder, a: builder.apply_opcode(
        Opcode.EQUAL, builder.apply_opcode(Opcode.ABS, a), builder.make_constant(np.inf)
    ),
    ps.AND: _multiply_operands,
    ps.OR: _make_rule(Opcode.MAXIMUM),
    ps.Invert: _complement,
    ps.Switch: _make_rule(Opcode.WHERE),
}
