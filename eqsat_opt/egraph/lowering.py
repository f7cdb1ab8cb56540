"""Lowers modules into facts for the e-graph.

An op that has a term *floats*: rules may replace it, and extraction places what is left. Every other op is
*pinned* in its place. Its operands are roots, and its results are leaves.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.hlo import FIXED_REGIONS
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.affine import to_term
from eqsat_opt.egraph.bodies import body_facts, constant_of
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.dead_code import is_pure, remove_dead
from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.egraph.placement import Placement
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.stencils import Stencil, type_fact
from eqsat_opt.egraph.structure import Structure
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import has_term
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Value
from eqsat_opt.ir.regions import used_across_blocks, used_values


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


class Lowering:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.calls = Calls(vocabulary)
        self.facts = Facts()
        self.value_count = 0
        self.statements: dict[int, tuple[Module, Operation]] = {}
        """The op of each value that a term was stated for."""
        self.expressions: dict[AffineExpr, int] = {}
        self.own_stencils: dict[Operation, Stencil | None] = {}
        self.stencils: dict[str | None, Stencil] = {}
        self.stencils_with_bodies: dict[str | None, Stencil] = {}
        """Those of the current block."""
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
        """The term of an op with a region is made only in its own block."""
        if op.regions:
            return self._may_have_term(op)
        return self._stencil(op) is not None

    def _may_have_term(self, op: Operation) -> bool:
        function = self.calls.constructor_of(op)
        if function is None or not op.results or function.output not in ("Value", "Results"):
            return False
        is_foreign = function.is_foreign and op.name not in FORMS
        return (
            (is_pure(op) or is_foreign or self.calls.disregards_attributes(op))
            and op not in self.placement.transfers
            and (function.output == "Results" or len(op.results) == 1)
            and all(has_term(value.type) for value in (*op.operands, *op.results, *op.captures()))
        )

    def _stencil(self, op: Operation) -> Stencil | None:
        """None if the op has no term."""
        shared = self.stencils_with_bodies if op.regions else self.stencils
        if op.results and op not in self.placement.transfers and (stencil := shared.get(op.whole_text)):
            return stencil
        if op not in self.own_stencils:
            stencil = self.own_stencils[op] = self._new_stencil(op)
            if stencil and stencil.places is not None:
                shared[op.whole_text] = stencil
        return self.own_stencils[op]

    def _new_stencil(self, op: Operation) -> Stencil | None:
        if not self._may_have_term(op):
            return None
        term = generics.term(op, self.calls.bodies) if op.name == generics.NAME else self.calls.term(op)
        return term and Stencil.of(op, term, self.calls.functions[term.name].output == "Results")

    def _add_for_checking(self, module: Module, op: Operation) -> None:
        """A dead op is loaded on leaves of its own, so that its types are still checked."""
        if op.written not in self.checked and (stencil := self._stencil(op)):
            self.checked.add(op.written)
            self._add_op(module, Scope(Block([op]), Region([])), op, stencil)

    def _scopes(self, module: Module, region: Region, is_fixed: bool = False) -> Iterator[Scope]:
        escaping = used_across_blocks(region)
        for block in region.blocks:
            yield from self._inner_scopes(module, block)
            scope = self.scopes[block] = Scope(block, region, escaping=escaping)
            self.calls.bodies.start_block()
            self.stencils_with_bodies.clear()
            for op in block.operations if block.is_ordered and not is_fixed else ():
                if stencil := self._stencil(op):
                    self._add_op(module, scope, op, stencil)
                elif scope.terms:
                    self._add_roots(scope, [*op.operands, *op.captures()])
            if scope.terms:
                self._add_roots(scope, [value for value in scope.numbers if value in escaping])
                yield scope

    def _inner_scopes(self, module: Module, block: Block) -> Iterator[Scope]:
        """Of the bodies that one text implies, the first stands for all."""
        seen: set[str | None] = set()
        for op in block.operations:
            if op.regions:
                is_fixed = op.name in FIXED_REGIONS or op.whole_text in seen
                seen.update(filter(None, [op.whole_text]))
                for region in op.regions:
                    yield from self._scopes(module, region, is_fixed)

    def _add_roots(self, scope: Scope, values: list[Value]) -> None:
        for value in values:
            if value.definer in scope.terms:
                self.facts.add(f'(input-operand "" (Val {NUMBER}))', scope.numbers[value])

    def _add_op(self, module: Module, scope: Scope, op: Operation, stencil: Stencil) -> None:
        numbers, term = scope.numbers, stencil.term
        used = values_in(term) if stencil.places is None else op.operands
        operands = [numbers[value] if value in numbers else self._number(scope, value) for value in used]
        if stencil.places is not None:
            term = Term(term.name, stencil.arguments(op.operands))
            scope.stencils[op] = stencil, operands
        scope.terms[op] = term
        first = scope.loaded.setdefault((op.name, stencil.facts, *operands), op)
        if first is not op:
            numbers |= zip(op.results, map(numbers.__getitem__, first.results), strict=True)
            return
        start = self.value_count
        for result in op.results:
            self.statements[self.value_count] = module, op
            numbers[result] = self.value_count
            self.value_count += 1
        self.facts.add_bundle(stencil.facts, *range(start, self.value_count), *operands)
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
            number = scope.numbers[value] = self.value_count
            self.value_count += 1
            self.facts.add(type_fact(value.type), number)
            is_visible = constant_of(value) and scope.block not in self.placement.regions
            if is_visible and value.definer and (stencil := self._stencil(value.definer)):
                self.facts.add(f"(stated {NUMBER} {write_term(stencil.term)})", number)
            else:
                self.facts.add(f'(input-result "" (Val {NUMBER}))', number)
        return scope.numbers[value]


def values_in(term: Any) -> Iterator[Value]:
    """In the order in which `write_term` meets them."""
    for arg in term.args if isinstance(term, Term) else term:
        if isinstance(arg, Value):
            yield arg
        elif isinstance(arg, tuple):
            yield from values_in(arg)
