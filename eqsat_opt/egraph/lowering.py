"""Lowers modules into facts for the e-graph.

An op that has a term *floats*: rules may replace it, and extraction places what is left. Every other op is
*pinned* in its place. Its operands are roots, and its results are leaves.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.hlo import FIXED_REGIONS, as_stablehlo
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.affine import to_term
from eqsat_opt.egraph.bodies import body_facts, constant_of
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.dead_code import is_pure, remove_dead
from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.egraph.placement import Placement
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.stencils import Stencil
from eqsat_opt.egraph.structure import Structure
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import has_term, type_term
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Value
from eqsat_opt.ir.regions import used_across_blocks, used_values
from eqsat_opt.ir.types import Type

_UNNAMED = ("Unary", "Binary", "Ternary", "Constant", "Transpose")
"""The nodes that `input-result` and `input-operand` say nothing about."""


@dataclass(eq=False)
class Scope:
    """One block. Nothing that the rules find in it reaches into another."""

    block: Block
    region: Region
    numbers: dict[Value, int] = field(default_factory=dict)
    terms: dict[Operation, Term] = field(default_factory=dict)
    """The ops that float."""
    escaping: set[Value] = field(default_factory=set)
    """The values that other blocks of the region use."""
    stencils: dict[Operation, tuple[Stencil, list[int]]] = field(default_factory=dict)
    """With the numbers of the operands."""
    loaded: dict[Hashable, Operation] = field(default_factory=dict)
    """The first op with each term and type. A repeat shares its numbers, as it would share its class."""


@dataclass(eq=False)
class LoweredModule:
    module: Module
    scopes: list[Scope]
    """Inner blocks come before the blocks that hold them."""
    unused: set[Operation]
    """The pinned ops that the input itself left unused. They stay."""


class Statement(NamedTuple):
    """A result that a term was stated for."""

    module: Module
    op: Operation
    result: Value


class Lowering:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.calls = Calls(vocabulary)
        self.facts = Facts()
        self.value_count = 0
        self.statements: dict[int, Statement] = {}
        self.expressions: dict[AffineExpr, int] = {}
        self.terms: dict[Operation, Term | None] = {}
        self.stencils: dict[str | None, Stencil] = {}
        self.checked: set[str | None] = set()
        self.described: set[tuple[int, ...]] = set()
        """The bodies that have their facts, each with its captures."""
        self.scopes: dict[Block, Scope] = {}
        self.structure = Structure(
            self.facts,
            lambda block, value: self._number(self.scopes[block], value),
            lambda block: self.scopes[block].numbers,
        )

    def add_expression(self, expr: AffineExpr) -> None:
        if expr not in self.expressions:
            self.expressions[expr] = len(self.expressions)
            self.facts.add(f"(affine-input {NUMBER} {write_term(to_term(expr))})", self.expressions[expr])

    def add_module(self, module: Module) -> LoweredModule:
        """Removes the ops that have a term and no use: they would only mislead the rules."""
        for attribute in module.affine.values():
            for expr in attribute.results:
                self.add_expression(expr)
        self.stencils.clear()
        self.placement = Placement(module)
        used = used_values(module.body)
        unused = {op for op in module.body.walk() if used.isdisjoint(op.results)}
        dead = remove_dead(module.body, lambda op: self._can_float(op) or (op not in unused and is_pure(op)))
        self.checked.clear()
        for op in dead:
            self._add_for_checking(module, op)
        scopes = list(self._scopes(module, module.body))
        self.structure.add_module(module)
        for fact in self.calls.literals.new_facts():
            self.facts.add(write_term(fact))
        return LoweredModule(module, scopes, unused)

    def _can_float(self, op: Operation) -> bool:
        return self._may_have_term(op) and (bool(op.regions) or self._term(op) is not None)

    def _stencil(self, op: Operation) -> Stencil | None:
        return self.stencils.get(op.written) if op.is_decoded and op.results and not op.regions else None

    def _may_have_term(self, op: Operation) -> bool:
        if op in self.placement.transfers:
            return False
        if self._stencil(op):
            return True
        function = self.calls.constructor_of(op)
        if function is None or not op.results or function.output not in ("Value", "Results"):
            return False
        is_foreign = function.is_foreign and op.name not in FORMS
        return (
            (is_pure(op) or is_foreign or self.calls.disregards_attributes(op))
            and (function.output == "Results" or len(op.results) == 1)
            and all(has_term(value.type) for value in (*op.operands, *op.results, *op.captures()))
        )

    def _term(self, op: Operation) -> Term | None:
        if stencil := self._stencil(op):
            return Term(stencil.term.name, stencil.arguments(op.operands))
        if op not in self.terms:
            is_generic = op.name == generics.NAME
            term = generics.term(op, self.calls.bodies) if is_generic else self.calls.term(op)
            self.terms[op] = term
            if term and (stencil := Stencil.of(op, term)):
                self.stencils[op.written] = stencil
        return self.terms[op]

    def _add_for_checking(self, module: Module, op: Operation) -> None:
        """A dead op is loaded on leaves of its own, so that its types are still checked."""
        if op.written not in self.checked and self._may_have_term(op) and (term := self._term(op)):
            self.checked.add(op.written)
            self._add_op(module, Scope(Block([op]), Region([])), op, term)

    def _scopes(self, module: Module, region: Region, is_fixed: bool = False) -> Iterator[Scope]:
        escaping = used_across_blocks(region)
        for block in region.blocks:
            for op in block.operations:
                for inner in op.regions:
                    yield from self._scopes(module, inner, op.name in FIXED_REGIONS)
            scope = self.scopes[block] = Scope(block, region, escaping=escaping)
            self.calls.bodies.start_block()
            for op in block.operations if block.is_ordered and not is_fixed else ():
                if self._may_have_term(op) and (term := self._term(op)):
                    self._add_op(module, scope, op, term)
                elif scope.terms:
                    self._add_roots(scope, [*op.operands, *op.captures()])
            if scope.terms:
                self._add_roots(scope, [value for value in scope.numbers if value in escaping])
                yield scope

    def _add_roots(self, scope: Scope, values: list[Value]) -> None:
        for value in values:
            if value.definer in scope.terms:
                self.facts.add(f'(input-operand "" (Val {NUMBER}))', scope.numbers[value])

    def _add_op(self, module: Module, scope: Scope, op: Operation, term: Term) -> None:
        stencil = self._stencil(op)
        operands = [self._number(scope, value) for value in (op.operands if stencil else values_in(term))]
        scope.terms[op] = term
        if stencil:
            scope.stencils[op] = stencil, operands
        text = stencil.text if stencil else write_term(term)
        first = scope.loaded.setdefault((op.name, text, *operands, *[value.type for value in op.results]), op)
        if first is not op:
            scope.numbers |= zip(op.results, map(scope.numbers.__getitem__, first.results), strict=True)
            return
        has_projections = self.calls.functions[term.name].output == "Results"
        name = None if term.name in _UNNAMED else _quoted_name(op.name)
        for position, result in enumerate(op.results):
            number = self._new_value(scope, result)
            self.statements[number] = Statement(module, op, result)
            projected = f"(Result {text} {position})" if has_projections else text
            self.facts.add(f"(stated {NUMBER} {projected})", number, *operands)
            if name:
                self.facts.add(f"(input-result {name} (Val {NUMBER}))", number)
        for number in operands if name else ():
            self.facts.add(f"(input-operand {name} (Val {NUMBER}))", number)
        if op.regions:
            self._add_bodies(scope, op, term)

    def _add_bodies(self, scope: Scope, op: Operation, term: Term) -> None:
        bodies = [arg for arg in term.args if isinstance(arg, Term) and arg.name == "Body"]
        for body, region in zip(bodies, op.regions, strict=False):
            captures = [scope.numbers[value] for value in body.args[1]]
            if (key := (body.args[0], *captures)) in self.described:
                continue
            self.described.add(key)
            for entry, value in body_facts(body, region.blocks[0]):
                self.facts.add(write_term(entry if value is None else Term("set", (entry, value))), *captures)

    def _number(self, scope: Scope, value: Value) -> int:
        """A value that is new to the scope is a leaf."""
        if value not in scope.numbers:
            number = self._new_value(scope, value)
            definer = value.definer
            is_sealed = scope.block in self.placement.regions
            if definer and constant_of(value) and self._can_float(definer) and not is_sealed:
                self.facts.add(f"(stated {NUMBER} {write_term(self._term(definer))})", number)
            else:
                self.facts.add(f'(input-result "" (Val {NUMBER}))', number)
        return scope.numbers[value]

    def _new_value(self, scope: Scope, value: Value) -> int:
        number = scope.numbers[value] = self.value_count
        self.value_count += 1
        self.facts.add(_type_fact(value.type), number)
        return number


@lru_cache(maxsize=4096)
def _quoted_name(name: str) -> str:
    return write_term(as_stablehlo(name))


@lru_cache(maxsize=4096)
def _type_fact(type: Type) -> str:
    return f"(set (type-of (Val {NUMBER})) {write_term(type_term(type))})"


def values_in(term: Any) -> Iterator[Value]:
    """In the order in which `write_term` meets them."""
    for arg in term.args if isinstance(term, Term) else term:
        if isinstance(arg, Value):
            yield arg
        elif isinstance(arg, tuple):
            yield from values_in(arg)
