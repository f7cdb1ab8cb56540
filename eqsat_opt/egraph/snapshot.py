"""The saturated e-graph, as plain Python values."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from eqsat_opt.egraph.affine import cheapest_expressions
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import CLASS_SORTS, ClassId, Node, Term
from eqsat_opt.egraph.value_types import type_from
from eqsat_opt.ir.affine import AffineExpr, Binary, Dim, Negation, Symbol
from eqsat_opt.ir.operations import Value
from eqsat_opt.ir.types import Type

_OTHER_TABLES = ("Val", "type-of", "result-type", "affine-input", "stated", "proposed-equal", "inferred-type")


class Snapshot:
    def __init__(
        self,
        supervisor: Supervisor,
        vocabulary: Vocabulary,
        inputs: Mapping[AffineExpr, int],
        also: Collection[str] = (),
    ) -> None:
        constructors = vocabulary.node_tables(*CLASS_SORTS)
        tables = supervisor.read([*_OTHER_TABLES, *constructors, *also], vocabulary.sorts)
        self.tables = {name: tables[name] for name in also}
        self.owners = {Node(name, args): owner for name in constructors for args, owner in tables[name]}
        self.has_classes = frozenset(constructors)
        self.classes: dict[ClassId, list[Node]] = defaultdict(list)
        for node, owner in self.owners.items():
            self.classes[owner].append(node)
        self.values: dict[int, ClassId] = {number: owner for (number,), owner in tables["Val"]}
        self.types = {owner: type_from(type) for (owner,), type in tables["type-of"]}
        self.result_types: dict[ClassId, dict[int, Type]] = defaultdict(dict)
        for (owner, position), type in tables["result-type"]:
            self.result_types[owner][position] = type_from(type)
        self.unconfirmed: dict[int, ClassId] = dict(args for args, _ in tables["stated"])
        """For each value whose op did not get the stated type, the class of that op."""
        self.refused: list[tuple[ClassId, ClassId, str]] = [args for args, _ in tables["proposed-equal"]]
        """The unions that rules asked for in vain, with the name of the rule."""
        self.inferred = tables["inferred-type"]
        """The answers to the questions of type_queries.py."""
        self._read_expressions(dict(args for args, _ in tables["affine-input"]), inputs)

    def _read_expressions(self, owners: Mapping[int, ClassId], inputs: Mapping[AffineExpr, int]) -> None:
        roots = [(owners[number], expr) for expr, number in inputs.items()]
        self.simplified = dict(zip(inputs, cheapest_expressions(self.classes, roots), strict=True))
        self.indices: dict[ClassId, AffineExpr] = {}
        """An expression of each class that any map which holds the class has the dimensions for."""
        for owner, expr in sorted(roots, key=lambda root: _reach(self.simplified[root[1]])):
            self.indices.setdefault(owner, self.simplified[expr])

    def node_of(self, term: Term, numbers: Mapping[Value, int]) -> Node:
        """An op of the input as a node. An argument is None where a rule has subsumed its part."""
        return Node(term.name, tuple(self._resolve(arg, numbers) for arg in term.args))

    def _resolve(self, arg: Any, numbers: Mapping[Value, int]) -> Any:
        if isinstance(arg, Value):
            return self.values[numbers[arg]]
        if isinstance(arg, Term):
            node = self.node_of(arg, numbers)
            return self.owners.get(node) if arg.name in self.has_classes else Term(*node)
        return tuple(self._resolve(item, numbers) for item in arg) if isinstance(arg, tuple) else arg


def classes_in(args: tuple[Any, ...]) -> Iterator[ClassId]:
    for arg in args:
        if isinstance(arg, ClassId):
            yield arg
        elif isinstance(arg, tuple):
            yield from classes_in(arg.args if isinstance(arg, Term) else arg)


def _reach(expr: AffineExpr) -> float:
    """The last dimension that `expr` uses. A symbol lies beyond them all."""
    match expr:
        case Binary(_, left, right):
            return max(_reach(left), _reach(right))
        case Negation(operand):
            return _reach(operand)
        case Dim(position):
            return position
    return math.inf if isinstance(expr, Symbol) else -1
