"""Loads the ops that are to be legalized, and the constants. Every other op is pinned."""

from collections.abc import Iterator

from eqsat_opt.dialects.signatures import element_of
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.egraph.lowering import Scope, values_in
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import has_term, type_term
from eqsat_opt.ir.location import Error, Location
from eqsat_opt.ir.operations import Module, Operation, Region, Value
from eqsat_opt.ir.regions import used_across_blocks
from eqsat_opt.ir.types import DYNAMIC, Type
from eqsat_opt.legalization.preparation import SOURCE_DIALECTS
from eqsat_opt.legalization.reducers import reducers_for

# The rules count and add up in these.
_WORKING_ELEMENTS = ("f32", "i32", "i64")


def refusal(op: Operation, reason: str) -> Error:
    return Error(f"cannot legalize '{op.name}' to StableHLO: {reason}", op.location)


class Loader:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.facts = Facts()
        self.value_count = 0
        self.elements: set[str] = set()
        self.has_batches = False

    def add_module(self, module: Module) -> list[Scope]:
        """Inner blocks come first. Raises Error at an op that has no term."""
        terms = {op: term for op in module.body.walk() if (term := self._term(op))}
        arguments = (
            value
            for op in module.body.walk()
            if op.name == "func.func" and op.regions
            for value in op.body.arguments
        )
        self.has_batches = any(value.type.shape[:1] == (DYNAMIC,) for value in arguments)
        scopes = list(self._scopes(module.body, terms))
        for fact in self.calls.literals.new_facts():
            self.facts.add(write_term(fact))
        types = (element_of(value.type) for op in terms for value in (*op.operands, *op.results))
        elements = {type.element for type in types if type.is_modelled}.union(_WORKING_ELEMENTS)
        for element in sorted(elements - self.elements):
            self._add_reducers(element, Location(module.source, 0))
        self.elements |= elements
        return scopes

    def _term(self, op: Operation) -> Term | None:
        if op.dialect not in SOURCE_DIALECTS:
            literal = (
                constant_of(op.results[0]) if op.results and op.dialect in ("arith", "stablehlo") else None
            )
            return self.calls.term(op) if literal and literal.type.is_tensor else None
        if self.calls.constructor_of(op) is None:
            is_known = op.name in self.calls.functions
            raise refusal(
                op, "it is written in a form that is not understood" if is_known else "no rule covers it"
            )
        if term := self.calls.term(op):
            return term
        names = ", ".join(f"'{name}'" for name in op.extra_attributes)
        raise refusal(op, f"no rule covers it with {names or 'these attributes'}")

    def _scopes(self, region: Region, terms: dict[Operation, Term]) -> Iterator[Scope]:
        escaping = used_across_blocks(region)
        for block in region.blocks:
            for inner in (inner for op in block.operations for inner in op.regions):
                yield from self._scopes(inner, terms)
            if any(op in terms and op.dialect != "stablehlo" for op in block.operations):
                scope = Scope(block, region, escaping=escaping)
                for op in filter(terms.__contains__, block.operations):
                    self._add_op(scope, op, terms)
                yield scope

    def _add_op(self, scope: Scope, op: Operation, terms: dict[Operation, Term]) -> None:
        term = scope.terms[op] = terms[op]
        operands = [self._operand(scope, value, terms) for value in values_in(term)]
        function = self.calls.constructor_of(op)
        text = write_term(term)
        for position, result in enumerate(op.results):
            is_batch = self.has_batches and _is_batch(result.type)
            is_static = result.type.is_tensor and result.type.is_static
            number = self._new_value(scope, result, is_typed=is_static or is_batch)
            if is_batch:
                self.facts.add(f"(is-batch (Val {NUMBER}))", number)
            projected = f"(Result {text} {position})" if function and function.output == "Results" else text
            self.facts.add(f"(union (Val {NUMBER}) {projected})", number, *operands)
            if result.type.is_tensor:
                self.facts.add(
                    f"(set (expected-shape (Val {NUMBER})) {write_term(result.type.shape)})", number
                )
            for operand in operands:
                self.facts.add(f'(input-edge "{op.name}" (Val {NUMBER}) (Val {NUMBER}))', number, operand)

    def _operand(self, scope: Scope, value: Value, terms: dict[Operation, Term]) -> int:
        if value not in scope.numbers:
            number = self._new_value(scope, value, is_typed=has_term(value.type))
            if value.definer in terms and value.type.is_modelled and constant_of(value):
                self.facts.add(f"(union (Val {NUMBER}) {write_term(terms[value.definer])})", number)
            else:
                self.facts.add(f"(is-computed (Val {NUMBER}))", number)
        return scope.numbers[value]

    def _new_value(self, scope: Scope, value: Value, is_typed: bool) -> int:
        number = scope.numbers[value] = self.value_count
        self.value_count += 1
        if is_typed:
            self.facts.add(f"(set (type-of (Val {NUMBER})) {write_term(type_term(value.type))})", number)
        return number

    def _add_reducers(self, element: str, location: Location) -> None:
        for name, block in reducers_for(element, location).items():
            body = self.calls.bodies.term(block)
            yielded = type_term(block.operations[-1].operands[0].type)
            self.facts.add(write_term(Term("set", (Term("reducer", (name, element)), body))))
            self.facts.add(write_term(Term("set", (Term("yield-type", (body, 0)), yielded))))


def _is_batch(type: Type) -> bool:
    """Of floats, because a list of extents must stay as static as the rules can make it."""
    return (
        type.rank > 1 and type.shape[0] == DYNAMIC and DYNAMIC not in type.shape[1:] and "f" in type.element
    )
