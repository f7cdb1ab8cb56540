"""The maps and sets that affine ops apply, as expressions over the values that they are applied to.

Each value has one variable, or the expression of its `affine.apply`, so rules can compose and can use ranges.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from eqsat_opt.dialects.affine import operand_spans, reapply
from eqsat_opt.egraph.affine import CONSTRUCTORS, best_expressions
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.facts import NUMBER, Facts
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId
from eqsat_opt.ir.affine import (
    AffineAttribute,
    AffineExpr,
    Binary,
    Constant,
    Dim,
    IntegerSet,
    Negation,
    Symbol,
    cost,
    parts_of,
    substitute,
)
from eqsat_opt.ir.operations import Operation, Value

TABLES = ("affine-use", "at-most")

# Variables are numbered from here, which keeps them apart from those of the file's maps.
_FIRST_VARIABLE = 10_000
# A longer composition is left for the next round, as it can double with each link.
_MOST_OPERATORS = 100
_EXTREMES = {
    "affine.min": "Least",
    "affine.max": "Greatest",
    "upperBoundMap": "Least",
    "lowerBoundMap": "Greatest",
}


class _Text(NamedTuple):
    """An expression for a fact's template."""

    template: str
    numbers: tuple[int, ...] = ()


def _call(name: str, *arguments: _Text) -> _Text:
    template = f"({name} {' '.join(item.template for item in arguments)})"
    return _Text(template, tuple(number for item in arguments for number in item.numbers))


def _number(number: int) -> _Text:
    return _Text(NUMBER, (number,))


class _Use(NamedTuple):
    op: Operation
    name: str
    first: int
    """The number of its first result."""
    texts: list[_Text]


class AffineUses:
    def __init__(self, facts: Facts, number_of: Callable[[Value], int]) -> None:
        self.facts, self.number_of = facts, number_of
        self.uses: dict[tuple[Operation, str], _Use] = {}
        self.result_count = self.finished = 0
        self.positions: dict[Value, int] = {}
        self.sizes: dict[Value, int] = {}
        """How many operators each composed `affine.apply` has."""
        self.dims: set[Value] = set()
        """The values that may not be symbols."""

    def add(self, op: Operation) -> None:
        """Ops come in the order of the text."""
        self.dims.update(
            (
                *op.binders,
                *(value for region in op.regions for block in region.blocks for value in block.arguments),
            )
        )
        for name, span in operand_spans(op).items():
            attribute, operands = op.attributes[name], op.operands[span]
            self.dims.update(operands[: attribute.dim_count])
            if op.extra_attributes or not all(
                _has_known_divisors(expr, attribute, operands) for expr in attribute.results
            ):
                continue
            texts = [self._text(expr, attribute, operands) for expr in attribute.results]
            self.uses[op, name] = _Use(op, name, self.result_count, texts)
            for text in texts:
                self._state("affine-use", _number(self.result_count), text)
                self.result_count += 1
            if op.name in _EXTREMES or name in _EXTREMES:
                for a, b in ((a, b) for a in texts for b in texts if a is not b):
                    self._state("affine-rivals", a, b)
            if op.results and not op.regions and op.name != "affine.load" and texts:
                self._add_result(op, attribute, operands)

    def add_loop(self, op: Operation, number: int) -> None:
        bounds = [self._extreme(op, name) for name in operand_spans(op)]
        if None not in bounds and op.attributes["step"] > 0:
            counter = self._value(op.body.arguments[0])
            self._state(
                "affine-counts",
                _number(number),
                counter,
                *filter(None, bounds),
                _Text(str(op.attributes["step"])),
            )

    def add_condition(self, op: Operation, number: int) -> None:
        if use := self.uses.get((op, "condition")):
            condition: IntegerSet = op.attributes["condition"]
            self._state("constraint-count", _number(number), _number(len(use.texts)))
            for position, (text, is_equality) in enumerate(zip(use.texts, condition.equalities, strict=True)):
                self._state(
                    "constraint", _number(number), _number(position), text, _Text(str(is_equality).lower())
                )

    def finish(self) -> None:
        """Only now is it known which values are symbols wherever they are used."""
        for value, position in self.positions.items():
            if value not in self.sizes and position >= self.finished:
                variable = _call(
                    "Dim" if value in self.dims else "Symbol", _number(_FIRST_VARIABLE + position)
                )
                self._state("affine-variable", self._operand(value), variable, self._value(value))
        self.finished = len(self.positions)

    def _add_result(self, op: Operation, attribute: AffineAttribute, operands: Sequence[Value]) -> None:
        (result,), text = op.results, self._extreme(op, "map")
        assert text is not None
        self._state("affine-result", self._value(result), text)
        parts = list(parts_of(attribute.results[0]))
        size = len(parts) + sum(
            self.sizes.get(_operand_of(part, attribute, operands), 0)
            for part in parts
            if isinstance(part, Dim | Symbol)
        )
        if op.name == "affine.apply" and size <= _MOST_OPERATORS and result not in self.positions:
            self.sizes[result] = size
            self._state("affine-applies", self._operand(result), text)

    def _state(self, relation: str, *arguments: _Text) -> None:
        template, numbers = _call(relation, *arguments)
        self.facts.add(template, *numbers)

    def _value(self, value: Value) -> _Text:
        return _call("Val", _number(self.number_of(value)))

    def _operand(self, value: Value) -> _Text:
        return _call("Operand", _number(self.positions.setdefault(value, len(self.positions))))

    def _extreme(self, op: Operation, name: str) -> _Text | None:
        use = self.uses.get((op, name))
        if use is None or not use.texts:
            return None
        return reduce(lambda a, b: _call(_EXTREMES.get(op.name) or _EXTREMES[name], a, b), use.texts)

    def _text(self, expr: AffineExpr, attribute: AffineAttribute, operands: Sequence[Value]) -> _Text:
        match expr:
            case Constant(value):
                return _Text(f"(Num {value})")
            case Negation(operand):
                return _call("Neg", self._text(operand, attribute, operands))
            case Binary(operator, left, right):
                return _call(
                    CONSTRUCTORS[operator], *(self._text(side, attribute, operands) for side in (left, right))
                )
        return self._operand(_operand_of(expr, attribute, operands))

    def rewrite(self, snapshot: Snapshot) -> set[Operation]:
        """Gives each op the cheapest form of its map, if that gains anything. Returns those that have it."""
        owners: dict[int, ClassId] = dict(args for args, _ in snapshot.tables["affine-use"])
        best = best_expressions(snapshot.classes, owners.values())
        at_most = {args for args, _ in snapshot.tables["at-most"]}
        values = {_FIRST_VARIABLE + position: value for value, position in self.positions.items()}
        # The values that each composed `affine.apply` is made of.
        reached: dict[Value, set[Value]] = {}
        rewritten = set()
        for op, name, first, texts in self.uses.values():
            given, operands = op.attributes[name], op.operands[operand_spans(op)[name]]
            available = {*operands, *(value for operand in operands for value in reached.get(operand, ()))}
            if op.results and op.results[0] in self.sizes:
                reached[op.results[0]] = available
            classes = [owners[first + position] for position in range(len(texts))]
            if extreme := _EXTREMES.get(op.name) or _EXTREMES.get(name):
                classes = _without_dominated(classes, at_most, extreme == "Least")
            exprs = [best[owner] for owner in classes if owner in best]
            used = sorted({part for expr in exprs for part in _variables(expr)}, key=_order)
            new_operands = [values.get(variable.position) for variable in used]
            if len(exprs) < len(classes) or not available.issuperset(new_operands):
                continue
            rewritten.add(op)
            is_inline = op.name in ("affine.load", "affine.store")
            otherwise = [expr if is_inline else snapshot.simplified.get(expr, expr) for expr in given.results]
            gains = sum(map(cost, exprs)) < sum(map(cost, otherwise)) or len(exprs) < len(otherwise)
            if gains or set(new_operands) != set(operands):
                reapply(op, name, _over(used, given, exprs), [values[variable.position] for variable in used])
        return rewritten


def _operand_of(variable: Dim | Symbol, attribute: AffineAttribute, operands: Sequence[Value]) -> Value:
    return operands[variable.position + (attribute.dim_count if isinstance(variable, Symbol) else 0)]


def _variables(expr: AffineExpr) -> Iterator[Dim | Symbol]:
    return (part for part in parts_of(expr) if isinstance(part, Dim | Symbol))


def _order(variable: Dim | Symbol) -> tuple[bool, int]:
    return isinstance(variable, Symbol), variable.position


def _has_known_divisors(expr: AffineExpr, attribute: AffineAttribute, operands: Sequence[Value]) -> bool:
    """The rules take a symbolic divisor to be positive, which its range might contradict."""

    def is_positive(divisor: AffineExpr) -> bool:
        if isinstance(divisor, Symbol):
            literal = constant_of(_operand_of(divisor, attribute, operands))
            return literal is not None and literal.text.isdecimal() and 0 < int(literal.text[:20]) < 2**63
        return isinstance(divisor, Constant) and divisor.value > 0

    return all(
        is_positive(part.right)
        for part in parts_of(expr)
        if isinstance(part, Binary) and part.operator.isalpha()
    )


def _without_dominated(
    classes: list[ClassId], at_most: Collection[object], wants_least: bool
) -> list[ClassId]:
    kept = list(dict.fromkeys(classes))
    for owner in list(kept):
        if any(
            ((other, owner) if wants_least else (owner, other)) in at_most for other in kept if other != owner
        ):
            kept.remove(owner)
    return kept


def _over(
    variables: Sequence[Dim | Symbol], like: AffineAttribute, exprs: Sequence[AffineExpr]
) -> AffineAttribute:
    """A map or a set of `exprs`, in which `variables` are numbered from 0."""
    dim_count = sum(isinstance(variable, Dim) for variable in variables)
    renamed: Mapping[int, AffineExpr] = {
        variable.position: Dim(position) if position < dim_count else Symbol(position - dim_count)
        for position, variable in enumerate(variables)
    }
    results = tuple(substitute(expr, renamed, renamed) for expr in exprs)
    return replace(like, dim_count=dim_count, symbol_count=len(variables) - dim_count, results=results)
