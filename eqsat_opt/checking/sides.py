"""The two sides of a claim about values, and what is wrong with them before they are run."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from eqsat_opt.backend.arrays import Array, has_dtype
from eqsat_opt.checking import elements, undefined
from eqsat_opt.checking.evaluation import Evaluator, NoMeaning
from eqsat_opt.checking.stock import ELEMENTWISE, Call, is_on_elements
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term

type Inputs = dict[Term, Array]


class Sides:
    def __init__(self, evaluator: Evaluator, claim: Claim) -> None:
        self.evaluator = evaluator
        self.stock = stock = evaluator.stock
        self.claim = claim
        self.left_nodes = list(stock.nodes_in(claim.left))
        self.nodes = list(stock.nodes_in((claim.left, claim.right)))
        self.inputs = {node: stock.inputs[node.args[0]] for node in self.nodes if node.name == "Val"}
        self.calls = {node: call for node in self.nodes if (call := evaluator.call(node))}
        self.types = {node: evaluator.types[node] for node in self.nodes if node in evaluator.types}

    @property
    def replaced(self) -> list[Call]:
        """The ops that only the left side has."""
        kept = set(self.stock.nodes_in(self.claim.right))
        return [call for node, call in self.calls.items() if node not in kept]

    @cached_property
    def flags(self) -> frozenset[str]:
        """All that the left side has."""
        calls = filter(None, map(self.calls.get, self.left_nodes))
        return frozenset().union(*(undefined.flags_of(call.attributes) for call in calls))

    @cached_property
    def kinds(self) -> set[str]:
        return {elements.kind(type.element) for type in self.types.values()}

    @property
    def numbers(self) -> list[float]:
        """Those of its splats."""
        scalars = (node.args[1].args[0] for node in self.nodes if _is_splat(node))
        return [scalar.args[0] for scalar in scalars if scalar.name in ("Int", "Float")]

    @property
    def element_types(self) -> frozenset[str]:
        """The element types of its inputs or, without any, of its result."""
        types = [item.type for item in self.inputs.values()] or [self.types.get(self.claim.left)]
        return frozenset(type.element for type in types if type)

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether what it does to one element of each input says all about it."""
        return (
            self.claim.left in self.types
            and "c" not in self.kinds
            and all(item.type.size and item.content is None for item in self.inputs.values())
            and all(type.is_static and type.size for type in self.types.values())
            and all(node.name == "Val" or _is_splat(node) or is_on_elements(node) for node in self.nodes)
        )

    def outline(self, term: Term) -> Any:
        """A pointwise term without its shapes."""
        if term.name == "Val":
            return list(self.inputs).index(term), self.types[term].element
        if term.name == "Constant":
            return term.args[1].args[0], self.evaluator.type_of(term).element
        return term.args[0], *map(self.outline, term.args[1:])

    def flaw(self) -> str | None:
        """What makes the claim false on any input. Raises NoMeaning if it cannot be tried."""
        self._require_dtypes(self.left_nodes)
        if mismatch := self._type_mismatch():
            return mismatch
        self._require_dtypes(self.nodes)
        return self._invalid_op()

    def lost_precision(self) -> str | None:
        """The interpreter computes every product in full, so running it cannot show this."""
        left = set(self.left_nodes)
        old = self._precisions(self.replaced)
        new = self._precisions(call for node, call in self.calls.items() if node not in left)
        for term in filter(new.__contains__, old):
            if new[term] < old[term]:
                before, after = elements.PRECISIONS[old[term]], elements.PRECISIONS[new[term]]
                return f"{self.inputs[term].name} is multiplied with the precision {after}, and not {before}"
        return None

    def _precisions(self, calls: Iterable[Call]) -> dict[Term, int]:
        """For each input of floats, the highest that one of the calls asks of an operand which uses it."""
        found: dict[Term, int] = {}
        for call in calls:
            for operand, side in zip(call.operands, ("lhs", "rhs"), strict=False):
                if (name := call.attributes.get(f"{side}_precision")) in elements.PRECISIONS:
                    for term in filter(self.inputs.__contains__, self.stock.nodes_in(operand)):
                        found[term] = max(found.get(term, 0), elements.PRECISIONS.index(name))
        return {term: rank for term, rank in found.items() if elements.is_inexact(self.types[term].element)}

    def _type_mismatch(self) -> str | None:
        left, right = self.claim.left, self.claim.right
        if self.stock.book.sort_of(left) != "Value":
            return None
        first = self.evaluator.type_of(left)
        if self.stock.takes_given_type(right.name):
            # With no shape rule to stop it, the optimizer takes even an op that cannot run.
            self.evaluator.types.setdefault(right, self.stock.type_of(right) or first)
        second = self.evaluator.type_of(right)
        if not first.is_compatible_with(second):
            return f"the types differ: {first} and {second}"
        if first != second:
            raise NoMeaning("one side has a more static type than the other, so they are never united")
        return None

    def _require_dtypes(self, nodes: list[Term]) -> None:
        if not all(has_dtype(self.types[node]) for node in nodes if node in self.types):
            raise NoMeaning("it has values of a type that the interpreter lacks")

    def _invalid_op(self) -> str | None:
        for node, call in self.calls.items():
            if node.name not in ELEMENTWISE or any(item not in self.types for item in call.operands):
                continue
            operands = [self.types[item] for item in call.operands]
            if not elements.is_valid(call.name, operands, call.attributes):
                type = operands[elements.main_operand(call.name)]
                if node in self.left_nodes or not _is_misuse(call.name, type.element):
                    raise NoMeaning(f"it makes a '{call.name}' of {type}, which MLIR does not allow")
                return f"'{call.name}' does not take {type}"
        return None


def _is_splat(node: Term) -> bool:
    return node.name == "Constant" and node.args[1].name == "Splat"


def _is_misuse(name: str, element: str) -> bool:
    """Whether it is an op on floats that got integers, or the reverse."""
    alike = ("f32",) if elements.is_inexact(element) else ("i1", "i32")
    return not any(elements.takes(name, other) for other in alike)
