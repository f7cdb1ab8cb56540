"""Extraction problems in the JSON of extraction-gym, for export and for extractors written in Python."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from eqsat_opt.egraph.costs import finite_costs
from eqsat_opt.egraph.extraction import Choice, Problem, computable, in_use, is_in_time
from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.terms import ClassId

type GymExtractor = Callable[[dict[str, Any]], Mapping[str, str]]
"""From an e-graph to the id of the chosen node, for the id of each class that the roots need."""

type Graph = Mapping[ClassId, Sequence[Option]]


def serialized(graph: Graph, roots: Sequence[ClassId], prefix: str = "") -> dict[str, Any]:
    """The format has a node's children as nodes, each of which stands for its class."""
    options = [(owner, at, option) for owner in graph for at, option in enumerate(graph[owner])]
    costs = finite_costs([option.cost for _, _, option in options])
    nodes = {
        f"{prefix}{owner}.{at}": {
            "op": name_of(option),
            "children": [f"{prefix}{child}.0" for child in option.children],
            "eclass": f"{prefix}{owner}",
            "cost": cost,
        }
        for (owner, at, option), cost in zip(options, costs, strict=True)
    }
    return {"nodes": nodes, "root_eclasses": [f"{prefix}{root}" for root in roots if root in graph]}


def name_of(option: Option) -> str:
    return option.call.name if option.call else option.node.name if option.node else "Leaf"


def choice_by(extractor: GymExtractor, problem: Problem) -> list[Choice]:
    """Empty if there is nothing to choose, or if the answer needs a value before an effect defines it."""
    graph = computable(problem)
    if not problem.roots or not all(root in graph for root in problem.roots):
        return []
    answer = extractor(serialized(graph, list(problem.roots)))
    choice: Choice = {}
    pending = list(problem.roots)
    while pending:
        if (owner := pending.pop()) not in choice:
            options = {f"{owner}.{at}": option for at, option in enumerate(graph[owner])}
            chosen = answer.get(str(owner))
            if chosen not in options:
                raise ValueError(f"the extractor chose {chosen!r}, which is no node of the class '{owner}'")
            choice[owner] = options[chosen]
            pending += choice[owner].children
    try:
        TopologicalSorter({owner: option.children for owner, option in choice.items()}).prepare()
    except CycleError as error:
        cycle = ", ".join(str(owner) for owner in error.args[1])
        raise ValueError(f"the extractor chose a cycle, through the classes {cycle}") from None
    choice = in_use(choice, problem.roots)
    return [choice] if is_in_time(problem, choice) else []
