"""egglog's primitives on Python values, so that a guard can steer the search for programs that meet it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from eqsat_opt.egraph.rules.sexpr import Sexpr, is_literal
from eqsat_opt.egraph.terms import Term

type Primitive = Callable[..., Any]

UNIT = Term("Unit")


class Mismatch(Exception):
    """A primitive failed, or a query does not hold."""


class Unknown(Exception):
    """Only egglog can tell."""


def literal_value(text: str) -> Any:
    if text.startswith('"'):
        return text[1:-1]
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _required(holds: bool) -> Term:
    if not holds:
        raise Mismatch
    return UNIT


def _checked(function: Primitive) -> Primitive:
    def call(*args: Any) -> Any:
        result = function(*args)
        _required(not isinstance(result, int) or -(2**63) <= result < 2**63)
        return result

    return call


def _holds(relation: Primitive) -> Primitive:
    return lambda *args: _required(relation(*args))


def _quotient(x: Any, y: Any) -> Any:
    return x / y if isinstance(x, float) else abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


def _index(items: Sequence[Any], position: int) -> int:
    _required(0 <= position < len(items))
    return position


def _mapped(function: Primitive, items: Sequence[Any]) -> tuple[Any, ...]:
    results = []
    for item in items:
        try:  # noqa: SIM105 - `suppress` would double the time.
            results.append(function(item))
        except (Mismatch, ArithmeticError):
            pass
    return tuple(results)


def _range(count: int) -> tuple[int, ...]:
    _required(count < 1 << 16)
    return tuple(range(count))


def _shifted(x: int, count: int) -> int:
    _required(0 <= count < 64)
    return ((x << count) + 2**63) % 2**64 - 2**63


COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

BUILTINS: dict[str, Primitive] = {
    **{name: _holds(relation) for name, relation in COMPARISONS.items()},
    **{f"bool-{name}": relation for name, relation in COMPARISONS.items()},
    "!=": _holds(operator.ne),
    "bool-=": operator.eq,
    "guard": _required,
    "+": _checked(lambda *args: sum(args[1:], args[0]) if not isinstance(args[0], str) else "".join(args)),
    "-": _checked(operator.sub),
    "*": _checked(operator.mul),
    "/": _checked(_quotient),
    "%": lambda x, y: math.fmod(x, y) if isinstance(x, float) else x - y * _quotient(x, y),
    "&": operator.and_,
    "|": operator.or_,
    "^": lambda x, y: math.pow(x, y) if isinstance(x, float) else x ^ y,
    "<<": _shifted,
    ">>": lambda x, count: x >> _index(range(64), count),
    "not-i64": operator.invert,
    "abs": _checked(abs),
    "neg": operator.neg,
    "min": min,
    "max": max,
    "log2": lambda x: _index(range(64), x.bit_length() - 1 if x > 0 else -1),
    "sqrt": math.sqrt,
    "to-f64": float,
    "to-i64": lambda x: max(-(2**63), min(int(x), 2**63 - 1)),
    "and": lambda *args: all(args),
    "or": lambda *args: any(args),
    "not": operator.not_,
    "xor": operator.ne,
    "replace": str.replace,
    "count-matches": str.count,
    "vec-empty": tuple,
    "vec-of": lambda *items: items,
    "vec-append": lambda *lists: sum(lists, ()),
    "vec-contains": _holds(operator.contains),
    "vec-not-contains": _holds(lambda items, item: item not in items),
    "vec-get": lambda items, at: items[_index(items, at)],
    "vec-length": len,
    "vec-pop": lambda items: items[:-1],
    "vec-push": lambda items, item: (*items, item),
    "vec-range": _range,
    "vec-remove": lambda items, at: items[: _index(items, at)] + items[at + 1 :],
    "vec-set": lambda items, at, item: (*items[: _index(items, at)], item, *items[at + 1 :]),
    "unstable-vec-map": _mapped,
    "unstable-app": operator.call,
    "set-empty": frozenset,
    "set-of": lambda *items: frozenset(items),
    "set-contains": _holds(operator.contains),
    "set-not-contains": _holds(lambda items, item: item not in items),
    "set-insert": lambda items, item: items | {item},
    "set-remove": lambda items, item: items - {item},
    "set-union": operator.or_,
    "set-intersect": operator.and_,
    "set-diff": operator.sub,
    "set-length": len,
}


class _Closure(partial[Any]):
    """A guard that is evaluated twice must give equal ones."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, partial) and (self.func, self.args) == (other.func, other.args)


class Primitives(dict[str, Primitive]):
    """The built-in ones and those that rule files define. Any other name raises Unknown when it is called."""

    def __init__(self, bodies: Mapping[str, Sexpr], builtins: Mapping[str, Primitive] = BUILTINS) -> None:
        super().__init__(builtins)
        self.bodies = bodies
        self["unstable-fn"] = lambda name, *args: _Closure(self[name], *args)

    def __missing__(self, name: str) -> Primitive:
        if name not in self.bodies:
            return _unknown
        body = self._compiled(self.bodies[name])
        self[name] = lambda *args: body(args)
        return self[name]

    def _compiled(self, expression: Sexpr) -> Callable[[Sequence[Any]], Any]:
        if not isinstance(expression, str):
            function = self[expression.head] if expression else lambda: UNIT
            parts = [self._compiled(item) for item in expression[1:]]
            return lambda args: function(*[part(args) for part in parts])
        if is_literal(expression):
            value = literal_value(expression)
            return lambda _: value
        return operator.itemgetter(int(expression[1:])) if expression[1:].isdecimal() else _unknown


def _unknown(*_: Any) -> Any:
    raise Unknown
