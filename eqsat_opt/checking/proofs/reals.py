"""Identities over the real numbers, by sympy."""

import operator
from collections.abc import Callable
from typing import Any

import sympy

from eqsat_opt.checking.primitives import Unknown
from eqsat_opt.checking.proofs.cases import Case, Formula
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.terms import Term

_AS_IN_SYMPY = "sqrt exp log sin cos tan sinh cosh tanh atan erf erfc sign"
_ROWS: dict[str, Callable[..., Any]] = {
    "add addf +": operator.add,
    "subtract subf sub -": operator.sub,
    "multiply mulf mul *": operator.mul,
    "divide divf div /": operator.truediv,
    "negate negf neg": operator.neg,
    "power powf pow": operator.pow,
    "fma": lambda x, y, z: x * y + z,
    "abs absf": sympy.Abs,
    "maximum maximumf maxnumf max": sympy.Max,
    "minimum minimumf minnumf min": sympy.Min,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sympy.sqrt(x),
    "exponential": sympy.exp,
    "exponential_minus_one expm1": lambda x: sympy.exp(x) - 1,
    "exp2": lambda x: 2**x,
    "log_plus_one log1p": lambda x: sympy.log(1 + x),
    "log2": lambda x: sympy.log(x, 2),
    "log10": lambda x: sympy.log(x, 10),
    "logistic sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "sine": sympy.sin,
    "cosine": sympy.cos,
    **{name: getattr(sympy, name) for name in _AS_IN_SYMPY.split()},
}
_MEANINGS = {name: meaning for names, meaning in _ROWS.items() for name in names.split()}
_MOST_OPS = 40


def holds_over_reals(stock: Stock, case: Case) -> bool:
    """Wherever both sides are defined. Guards are not used."""
    try:
        left, right = (_expression(stock, side) for side in (case.left, case.right))
    except Unknown:
        return False
    # The left side is defined only where what it takes a root or a logarithm of is not negative.
    operands = [item.args[0] for item in left.atoms(sympy.log)]
    operands += [item.base for item in left.atoms(sympy.Pow) if item.exp.is_Rational and item.exp.q == 2]
    positive = {item: sympy.Symbol(item.name, positive=True) for item in operands if item.is_Symbol}
    difference = (left - right).subs(positive)
    if difference == 0 or sympy.count_ops(difference) > _MOST_OPS:
        return bool(difference == 0)
    return bool(
        sympy.cancel(sympy.expand(difference.rewrite(sympy.exp))) == 0 or sympy.simplify(difference) == 0
    )


def _expression(stock: Stock, item: Any) -> Any:
    if isinstance(item, int | float):
        return sympy.Rational(str(item))
    if isinstance(item, Formula):
        name, operands = item.head, item.args
    elif item.name == "Constant":
        return _expression(stock, item.args[1].args[0])
    elif item.name in ("Int", "Float", "NegativeZero"):
        return _expression(stock, item.args[0] if item.args else 0)
    elif isinstance(item, Term) and (call := stock.call(item)):
        name, operands = call.name.partition(".")[2], call.operands
    else:
        name, operands = item
    if name in ("Val", "Any", "f64"):
        return sympy.Symbol(operands[0], real=True)
    if name not in _MEANINGS:
        raise Unknown
    return _MEANINGS[name](*(_expression(stock, operand) for operand in operands))
