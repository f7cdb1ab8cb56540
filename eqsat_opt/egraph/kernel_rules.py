"""Answers the CUDA back end's questions from the rule files: what may fuse, and how indices simplify."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from eqsat_opt.backend.cuda.graph import Graph, Group, Node, Pointwise, Reduction, Rows, Update
from eqsat_opt.backend.cuda.tensors import Buffer
from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.facts import NUMBER, Facts
from eqsat_opt.egraph.kernel_extraction import Choices, extract_groups
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.program import PROGRAM_NAME, Program, Script
from eqsat_opt.egraph.rules.sexpr import split_options
from eqsat_opt.egraph.supervisor import EgglogError, Overrun, Supervisor
from eqsat_opt.egraph.terms import Row, Term
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.statistics import Statistics

_RULESET = "kernel-fusion"
_MARK = "<kernels>"
"""What `only-for` looks for in place of an input."""
_LEAST_SECONDS = 30.0
_LARGEST_FACT = 2**62


@dataclass
class KernelRules:
    """It takes over the supervisor's e-graph. Without fusion rules, or past a limit, nothing fuses."""

    supervisor: Supervisor
    paths: RulePaths | None = None
    limits: Limits = field(default_factory=Limits)
    statistics: Statistics = field(default_factory=Statistics)

    def folded_kinds(self) -> Collection[str]:
        return {kind for (kind,), _ in self._derive("", ["folds-into-product"])["folds-into-product"]}

    def groups(self, graphs: Sequence[Graph]) -> list[list[Group]]:
        nodes = [node for graph in graphs for node in graph.nodes]
        names = ("can-recompute", "asks-for-elements", "stays-in-row", "may-share-kernel")
        recomputed, asked, in_row, shared = (
            [args for args, _ in rows] for rows in self._derive(_facts(nodes), names).values()
        )
        choices = Choices(
            {(nodes[v], _rows(order)) for v, order in recomputed},
            {(nodes[v], at) for v, at, _ in asked},
            {(nodes[v], at, _rows(order)) for v, at, order in in_row},
            {nodes[v] for (v,) in shared},
        )
        return [extract_groups(graph, choices) for graph in graphs]

    def simplify(self, exprs: Sequence[AffineExpr]) -> list[AffineExpr]:
        self.supervisor.reset()
        return Engine(self.supervisor, load_program(self.paths, input_text="affine_")).simplify(exprs)

    @cached_property
    def _program(self) -> Program:
        return load_program(self.paths, input_text=_MARK)

    def _derive(self, facts: str, tables: Sequence[str]) -> dict[str, list[Row]]:
        supervisor, vocabulary = self.supervisor, self._program.vocabulary
        nothing: dict[str, list[Row]] = {name: [] for name in tables}
        if _RULESET not in vocabulary.rulesets:
            return nothing
        script = Script(
            [
                command
                for command in self._program.script_for(facts).commands
                if command.head != "rule" or split_options(command)[1].get(":ruleset") == _RULESET
            ]
        )
        supervisor.reset()
        supervisor.deadline = time.monotonic() + max(self.limits.time_limit, _LEAST_SECONDS)
        supervisor.memory_bytes = self.limits.memory_limit * (1 << 30)
        try:
            supervisor.run(script.text, PROGRAM_NAME)
            matches = supervisor.run(f"{facts} (run-schedule (saturate (run {_RULESET})))").matches
            for name in sorted(matches.keys() & self._program.rules.keys()):
                self.statistics.matches[name] = self.statistics.matches.get(name, 0) + matches[name]
            return supervisor.read(tables, vocabulary.sorts)
        except EgglogError as error:
            raise script.error_from(str(error)) from None
        except Overrun as overrun:
            self.statistics.stop_reason = str(overrun.reason)
            return nothing
        finally:
            supervisor.deadline = supervisor.memory_bytes = math.inf


def _rows(order: Term) -> Rows | None:
    return Rows(*order.args) if order.args else None


def _facts(nodes: Sequence[Node]) -> str:
    """An operand that no op of its own graph computes leaves no choice, and is not stated."""
    facts = Facts()
    numbers = {result: number for number, node in enumerate(nodes) for result in node.results}
    for number, node in enumerate(nodes):
        if not isinstance(node, Pointwise | Reduction | Update) or node.points > _LARGEST_FACT:
            continue
        facts.add(f'(node-kind {NUMBER} "{node.kind}")', number)
        if isinstance(node, Pointwise):
            facts.add(f"(node-is-pointwise {NUMBER})", number)
        elif isinstance(node, Reduction) and node.kind != "window":
            facts.add(f"(node-reduces {NUMBER} (InRows {NUMBER} {NUMBER} {NUMBER}))", number, *node.rows)
        first = len(node.results) if isinstance(node, Update) else 0
        for at, (x, route) in enumerate(node.operands[first:], first):
            if isinstance(x, Buffer) and x.storage in numbers:
                relation = "node-reads" if x.shape == x.storage.shape else "node-reads-reshaped"
                facts.add(f"({relation} {NUMBER} {NUMBER} {NUMBER})", number, at, numbers[x.storage])
                if isinstance(node, Update) or node.kind == "scan":
                    continue
                if route is None:
                    facts.add(f"(node-keeps-offset {NUMBER} {NUMBER})", number, at)
                else:
                    facts.add(
                        f"(node-keeps-indices {NUMBER} {NUMBER} {NUMBER} {NUMBER})", number, at, *route[1:]
                    )
    return facts.text()
