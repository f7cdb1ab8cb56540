"""Says which rules led to the result, and checks that by running those rules alone."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from eqsat_opt.egraph.limits import Limits, StopReason
from eqsat_opt.egraph.restructuring import REQUESTS
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.rules.relevance import names_in
from eqsat_opt.egraph.rules.selection import joined_names, rule_name
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import CLASS_SORTS
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.inspection.causes import causes_of_changes
from eqsat_opt.inspection.changes import changes_in
from eqsat_opt.inspection.places import Places
from eqsat_opt.inspection.recording import FOLDS, MOVES, UNIONS, Recorder
from eqsat_opt.statistics import Explanation, Statistics

type Rerun = Callable[[Collection[str], Limits, Trace | None], str]
"""The result with only those rules."""

# The search for the rules that a guess left out counts nodes and not seconds, so that it is repeatable.
_NODES_TO_RERUN, _NODES_FOR_STARTING = 12_000, 1000
_RECORDING_SLACK = 3
"""Recording takes this many times the time and memory, at most."""


def explain(trace: Trace, text: str, statistics: Statistics, limits: Limits, rerun: Rerun) -> Explanation:
    assert trace.program is not None
    program = trace.program
    saturations = [part.saturation for part in trace.rounds]
    matched = [name for name, count in statistics.matches.items() if count]
    flags = []
    if statistics.stop_reason != StopReason.SATURATED:
        # With fewer rules, a limit on size or time would strike later.
        limits = replace(limits, iterations=max(0, len(statistics.iterations) - 1))
        flags.append(f"--iterations={limits.iterations}")
    changes = changes_in(trace)
    recorder = Recorder()
    if changes and matched:
        slack = {name: getattr(limits, name) * _RECORDING_SLACK for name in ("time_limit", "memory_limit")}
        rerun(matched, replace(limits, **slack), recorder.trace)
    causes = causes_of_changes(recorder)
    commands = [command for each in saturations if each.script for command in each.script.commands]
    rules = _Rules(program, commands, {name for each in saturations for name in each.matches}, matched)
    changes = [(key, replace(change, rules=rules.shown(causes.get(key, ())))) for key, change in changes]
    credited = {name for _, change in changes for name in change.rules}
    size = sum(_NODES_FOR_STARTING + each.iterations[-1].nodes for each in saturations if each.iterations)
    tight = _tightened(limits, statistics)

    def reaches_result(names: Collection[str]) -> bool:
        attempt = Trace()
        is_same = rerun(names, tight, attempt) == text
        reasons = {part.saturation.stop_reason for part in attempt.rounds}
        return is_same and reasons <= {StopReason.SATURATED, StopReason.ITERATION_LIMIT}

    search = _Search(reaches_result, _NODES_TO_RERUN // max(1, size))
    needed = rules.enough_with(credited, search)
    places = Places()
    return Explanation(
        changes=[change for _, change in changes],
        rules=needed,
        also_needed=[name for name in needed if name in rules.rewrites and name not in credited],
        lost_on_cost=[name for name in matched if name in rules.rewrites and name not in needed],
        never_matched=[name for name, count in statistics.matches.items() if not count],
        locations={name: places.text(program.rules[name].location) for name in statistics.matches},
        rerun=shlex.join([f"--only-rules={joined_names(needed)}", *flags]),
    )


def _tightened(limits: Limits, statistics: Statistics) -> Limits:
    """Without a rule that subsumes, the others may never stop. Such a try should fail early."""
    most_nodes = max((iteration.nodes for iteration in statistics.iterations), default=0)
    return replace(limits, node_limit=min(limits.node_limit, 2 * most_nodes + _NODES_FOR_STARTING))


@dataclass
class _Search:
    reaches_result: Callable[[Collection[str]], bool]
    runs_left: int

    def without_needless(self, kept: list[str], doubtful: Sequence[str], is_sure: bool) -> list[str]:
        """Leaves out as many of `doubtful` as it can show to be needless. `is_sure`: not all of them are."""
        if not doubtful or self.runs_left <= 0:
            return kept
        if not is_sure:
            self.runs_left -= 1
            if self.reaches_result(fewer := [name for name in kept if name not in doubtful]):
                return fewer
        if len(doubtful) == 1:
            return kept
        half = len(doubtful) // 2
        fewer = self.without_needless(kept, doubtful[:half], False)
        return self.without_needless(fewer, doubtful[half:], len(fewer) == len(kept) - half)


class _Rules:
    """The rules that matched. A rewrite unites values or asks for a move, and any other derives facts."""

    def __init__(
        self, program: Program, script: list[Group], in_saturation: Collection[str], matched: list[str]
    ) -> None:
        commands = {rule_name(item): item for item in script}
        self.later = {name for name in matched if name not in in_saturation}
        """Those that matched while the result was divided over a mesh."""
        self.program = program
        self.matched = matched
        self.reads = {name: names_in(commands.get(name, [])[1:2]) for name in matched}
        self.writes = {name: names_in(commands.get(name, [])[2:3]) for name in matched}
        self.uniting = [
            name for name in matched if not self.writes[name].isdisjoint((*UNIONS, *FOLDS, *MOVES))
        ]
        self.rewrites = {name for name in self.uniting if not self._is_affine_machinery(name)}
        core = [item[1] for name, item in commands.items() if name and program.rules[name].is_core]
        self.always_read = names_in(core).union(
            REQUESTS, program.costs.tables, program.vocabulary.node_tables(*CLASS_SORTS)
        )

    def enough_with(self, credited: set[str], search: _Search) -> list[str]:
        """Rules that reach the result. Those that never matched did nothing, so the others always do."""
        guess = self._with_helpers(credited)
        if guess == self.matched or search.reaches_result(guess):
            return guess
        doubtful = [name for name in self.matched if name in self.rewrites and name not in credited]
        return search.without_needless(self.matched, doubtful, False)

    def shown(self, names: Collection[str]) -> list[str]:
        """An affine map that no identity changed owes its form to the machinery alone."""
        uniting = [name for name in self.uniting if name in names]
        return [name for name in uniting if name in self.rewrites] or uniting

    def _is_affine_machinery(self, name: str) -> bool:
        location = self.program.rules[name].location
        return location is not None and Path(location.source.name).parent == packaged_folder() / "affine"

    def _with_helpers(self, rewrites: set[str]) -> list[str]:
        tables = {
            name
            for name, item in self.program.vocabulary.functions.items()
            if item.kind in ("function", "relation")
        }
        tables.update(self.program.costs.tables, self.program.vocabulary.node_tables(*CLASS_SORTS))
        chosen, read = set[str](), self.always_read & tables
        new = rewrites | self.later | set(self.uniting).difference(self.rewrites)
        while True:
            chosen |= new
            read |= tables & set().union(*(self.reads[name] for name in new))
            suppliers = {name for name in self.matched if not read.isdisjoint(self.writes[name])}
            new = suppliers - self.rewrites - chosen
            if not new:
                return [name for name in self.matched if name in chosen]
