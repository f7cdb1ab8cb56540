"""The affine maps and sets of the input, and their part of the e-graph."""

from collections.abc import Iterator
from typing import NamedTuple

from eqsat_opt.egraph.affine import to_term
from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.snapshot import Snapshot, classes_in
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.ir.affine import OPERATOR_COSTS, AffineAttribute, AffineExpr, Binary, Dim
from eqsat_opt.ir.location import Location

_COSTS = {to_term(Binary(name, Dim(0), Dim(0))).name: cost for name, cost in OPERATOR_COSTS.items()}
_COSTS |= {"Neg": OPERATOR_COSTS["-"]} | dict.fromkeys(
    ("Num", "Dim", "Counter", "Symbol", "Verbatim", "Spelled"), 0
)


class GivenMap(NamedTuple):
    location: Location
    before: AffineAttribute
    after: AffineAttribute


def given_maps(trace: Trace) -> Iterator[GivenMap]:
    """Each distinct one of each module, where it is first written."""
    for module, spellings in trace.affine.items():
        seen = set()
        for spelling, before in spellings.items():
            if before not in seen:
                seen.add(before)
                location = Location(module.source, max(0, module.source.text.find(spelling)))
                yield GivenMap(location, before, module.affine.get(spelling, before))


def root_classes(trace: Trace, snapshot: Snapshot) -> dict[AffineExpr, ClassId]:
    owners: dict[int, ClassId] = dict(args for args, _ in snapshot.tables["affine-input"])
    return {expr: owners[number] for expr, number in trace.expressions.items()}


def nodes_of(expr: AffineExpr, snapshot: Snapshot) -> Iterator[Node]:
    """A node for each operator and leaf. One that the e-graph lacks makes those above it unknown too."""
    pending = [to_term(expr)]
    while pending:
        term = pending.pop()
        yield snapshot.node_of(term, {})
        pending += [arg for arg in term.args if isinstance(arg, Term)]


def expression_graph(snapshot: Snapshot, roots: list[ClassId]) -> dict[ClassId, list[Option]]:
    """The nodes that can be written, of the classes that the roots reach."""
    graph: dict[ClassId, list[Option]] = {}
    pending = list(roots)
    while pending:
        if (owner := pending.pop()) not in graph:
            nodes = [node for node in snapshot.classes.get(owner, ()) if node.name in _COSTS]
            graph[owner] = [Option(node, tuple(classes_in(node.args)), _COSTS[node.name]) for node in nodes]
            pending += [child for option in graph[owner] for child in option.children]
    while empty := {owner for owner, options in graph.items() if not options}:
        graph = {
            owner: [option for option in options if empty.isdisjoint(option.children)]
            for owner, options in graph.items()
            if options
        }
    return graph
