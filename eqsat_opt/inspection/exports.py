"""The e-graph for other tools: a program for egglog, and JSON for extraction-gym."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from eqsat_opt.egraph.extraction import computable
from eqsat_opt.egraph.gym import serialized
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.inspection.expressions import expression_graph, root_classes
from eqsat_opt.inspection.places import Places, name_of

_SCHEDULE = "(run-schedule "


def egglog_program(trace: Trace) -> str:
    """What the engine gave to egglog, so that it builds the same e-graph."""
    saturation = trace.saturation
    sections = {
        "The declarations, and the rules that can fire on this input.": [
            saturation.script.text if saturation.script else ""
        ],
        "The input. Its values are numbered:": [*map(_comment, _legend(trace)), trace.facts],
        "The iterations. egglog cannot fold constants, so the interpreter's answers are written out.": list(
            _iterations(saturation.commands)
        ),
        "The size of each table. Add your own commands here, such as (check (= (Val 0) (Val 2))).": [
            "(print-size)"
        ],
    }
    return "\n".join("\n".join([_comment(title), *lines, ""]) for title, lines in sections.items())


def _comment(text: str) -> str:
    """Names come from the input, and must not end the comment."""
    return ";; " + "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _legend(trace: Trace) -> Iterator[str]:
    places = Places()
    for block in trace.blocks:
        for value, number in block.reading.scope.numbers.items():
            op = value.definer
            origin = f"{op.name} at {places.text(op.location)}" if op else "an argument"
            yield f"(Val {number}) is {name_of(value)}, {origin}"


def _iterations(commands: list[str]) -> Iterator[str]:
    for command, alike in groupby(commands):
        count = len(list(alike))
        if count > 1 and "\n" not in command:
            yield f"{_SCHEDULE}(repeat {count} {command.removeprefix(_SCHEDULE)})"
        else:
            yield from [command] * count


def gym_json(trace: Trace) -> str:
    """One e-graph, with a part for each block and one for the affine expressions."""
    problems = [block.reading.problem for block in trace.blocks]
    parts = [(computable(problem), list(problem.roots)) for problem in problems]
    if trace.options is not None:
        roots = list(dict.fromkeys(root_classes(trace, trace.options.snapshot).values()))
        parts.append((expression_graph(trace.options.snapshot, roots), roots))
    whole: dict[str, Any] = {"nodes": {}, "root_eclasses": []}
    for number, (graph, roots) in enumerate(parts):
        part = serialized(graph, roots, f"{number}-")
        whole["nodes"] |= part["nodes"]
        whole["root_eclasses"] += part["root_eclasses"]
    return json.dumps(whole, indent=1) + "\n"
