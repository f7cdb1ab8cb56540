"""One HTML file that shows a run. The page's script draws it from JSON, so that no name becomes markup."""

import base64
import gzip
import importlib.util
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eqsat_opt.egraph.costs import FORBIDDEN
from eqsat_opt.egraph.gym import name_of as name_of_option
from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.pricing import PricedOptions
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.inspection.expressions import expression_graph, given_maps, nodes_of, root_classes
from eqsat_opt.inspection.places import Places, name_of
from eqsat_opt.ir.location import Source
from eqsat_opt.statistics import Statistics

_LONGEST_LINE, _LONGEST_LABEL, _LABEL_WIDTH = 2000, 60, 20


def page(source: Source, result: str, trace: Trace, statistics: Statistics) -> str:
    places = Places()
    rules = trace.program.rules if trace.program else {}
    graph = _Graph(trace, places)
    data = {
        "name": source.name,
        "before": _lines(re.sub(r"\0\d*", "…", source.text)),
        "after": _lines(result),
        "statistics": asdict(statistics)
        | {"cost_before": str(statistics.cost_before), "cost_after": str(statistics.cost_after)},
        "places": {name: places.text(rules[name].location) for name in statistics.matches},
        "values": graph.values,
        "classes": graph.classes,
    }
    own, egglog = Path(__file__).parent, _egglog_folder()
    parts = {
        "STYLE": (egglog / "visualizer.css").read_text("utf-8") + (own / "page.css").read_text("utf-8"),
        "SCRIPT": (own / "page.js").read_text("utf-8"),
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "VISUALIZER": base64.b64encode(
            gzip.compress((egglog / "visualizer.js").read_bytes(), 4, mtime=0)
        ).decode(),
    }
    return re.sub(r"@([A-Z]+)@", lambda slot: parts[slot[1]], (own / "page.html").read_text("utf-8"))


def _egglog_folder() -> Path:
    """egglog ships its visualizer. Importing the package would take a third of a second."""
    spec = importlib.util.find_spec("egglog")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def _lines(text: str) -> list[str]:
    return [_shortened(line, _LONGEST_LINE) for line in text.removesuffix("\n").split("\n")]


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


class _Graph:
    def __init__(self, trace: Trace, places: Places) -> None:
        self.values: list[tuple[int, str, ClassId]] = []
        """What can be chosen: its line, its name and its class."""
        self.classes: dict[ClassId, dict[str, Any]] = {}
        self.places = places
        self.extracted: set[Node | None] = set()
        self.given: set[Node | None] = set()
        if trace.options is not None:
            self._add_blocks(trace, trace.options)
            self._add_expressions(trace, trace.options)
        self.values.sort(key=lambda value: value[0])

    def _add_blocks(self, trace: Trace, options: PricedOptions) -> None:
        leaves: dict[ClassId, str] = {}
        for reading, choice, _, raised in trace.blocks:
            given = {*reading.ops, *(node for node, _ in reading.problem.inputs.values())}
            self.given |= given
            self.extracted |= {option.node for option in choice.values()} if raised else given
            leaves |= {owner: name_of(value) for owner, value in reading.leaf_values.items()}
            for op in reading.scope.terms:
                line = self.places.line(op.location)
                self.values += [
                    (line, f"{name_of(item)} = {op.name}", reading.class_of(item)) for item in op.results
                ]
        pending = [owner for _, _, owner in self.values]
        while pending:
            if (owner := pending.pop()) not in self.classes:
                is_leaf = owner in leaves and not any(
                    option.node in self.given for option in options[owner] if not option.children
                )
                nodes = [self._node(option) for option in options[owner]]
                first = [[leaves[owner], [], "0", True, True]] if is_leaf else []
                types = ", ".join(map(str, options.result_types(owner)))
                self.classes[owner] = {"type": types, "nodes": first + nodes}
                pending += [child for option in options[owner] for child in option.children]

    def _add_expressions(self, trace: Trace, options: PricedOptions) -> None:
        snapshot = options.snapshot
        roots = root_classes(trace, snapshot)
        for expr in roots:
            self.given.update(nodes_of(expr, snapshot))
            self.extracted.update(nodes_of(snapshot.simplified[expr], snapshot))
        for owner, nodes in expression_graph(snapshot, list(roots.values())).items():
            shown = [option for option in nodes if option.node and option.node.name != "Spelled"]
            self.classes[owner] = {"type": "", "nodes": [self._node(option) for option in shown]}
        for expr, owner in roots.items():
            self.classes[owner]["type"] = _shortened(str(snapshot.simplified[expr]), _LONGEST_LABEL)
        for location, before, _ in given_maps(trace):
            line = self.places.line(location)
            self.values += [
                (line, _shortened(str(expr), _LONGEST_LABEL), roots[expr]) for expr in before.results
            ]

    def _node(self, option: Option) -> list[Any]:
        """Its label, children and cost, whether it was extracted, and whether the input has it."""
        assert option.node is not None
        call, node = option.call, option.node
        attributes = [*call.attributes.values(), *call.extra_attributes.values()] if call else node.args
        details = textwrap.wrap(_shortened(" ".join(_words(attributes)), _LONGEST_LABEL), _LABEL_WIDTH)
        label = "\n".join([name_of_option(option), *details])
        children = call.operands if call and not call.bodies else option.children
        cost = "forbidden" if option.cost >= FORBIDDEN else str(option.cost)
        return [label, children, cost, node in self.extracted, node in self.given]


def _words(attributes: Any) -> Iterator[str]:
    """The attributes that are numbers, names and lists of numbers, and the element of a splat."""
    for item in attributes:
        match item:
            case ClassId() | Term("Body" | "Type", _):
                continue
            case Term("NegativeZero", _):
                yield "-0.0"
            case Term("Splat" | "Int" | "Float" | "Text", args):
                yield from _words(args)
            case Term(name, _):
                yield name.lower()
            case tuple() if item and all(type(number) is int for number in item):
                yield str(list(item))
            case frozenset():
                yield from sorted(item)
            case int() | float() | str() if item != "":
                yield str(item)
