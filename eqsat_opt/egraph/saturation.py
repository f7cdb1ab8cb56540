"""Runs the rules an iteration at a time, within the limits.

An iteration that passes a limit is lost, along with the e-graph. Iterations are repeatable, so the finished
ones are then run again.
"""

import logging
import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace

from eqsat_opt.egraph.folding import FORGET_REQUESTS, REQUESTS, Folder
from eqsat_opt.egraph.limits import Limits, StopReason
from eqsat_opt.egraph.rules.program import ANALYSIS, PROGRAM_NAME, Program, Script
from eqsat_opt.egraph.rules.schedules import Progress
from eqsat_opt.egraph.supervisor import EgglogError, Overrun, Report, Supervisor
from eqsat_opt.egraph.terms import CLASS_SORTS
from eqsat_opt.statistics import Iteration

_GIGABYTE = 1 << 30
# What it takes to read a node back and extract from it, with a margin.
_READ_BYTES_PER_NODE = 3000
_READ_NODES_PER_SECOND = 30_000
_LEAST_LOADED_CHARACTERS_PER_SECOND = 20_000
# An iteration that holds more than this has passed the node limit, and need not finish.
_IDLE_BYTES, _MOST_BYTES_PER_NODE = 300 << 20, 20_000
# The share of the time limit that may be added for running iterations again, and for reading the result.
_RECOVERY_SHARE = 0.1

_log = logging.getLogger(__name__)


@dataclass
class Saturation:
    stop_reason: StopReason = StopReason.SATURATED
    iterations: list[Iteration] = field(default_factory=list)
    """The first is the loading of the input. With none, there is no e-graph to read."""
    matches: Counter[str] = field(default_factory=Counter)
    script: Script | None = None
    commands: list[str] = field(default_factory=list)
    """What each iteration ran, with the answers to its folds."""


def saturate(
    supervisor: Supervisor, program: Program, facts: str, limits: Limits, folder: Folder | None = None
) -> Saturation:
    """Leaves the e-graph of the last iteration that it reports in `supervisor`."""
    script = program.script_for(facts)
    try:
        return replace(
            _Run(supervisor, program, (script.text, facts), limits, folder).saturate(), script=script
        )
    except EgglogError as error:
        raise script.error_from(str(error)) from None
    finally:
        supervisor.deadline = supervisor.memory_bytes = math.inf


class _Run:
    def __init__(
        self,
        supervisor: Supervisor,
        program: Program,
        texts: tuple[str, str],
        limits: Limits,
        folder: Folder | None,
    ) -> None:
        self.supervisor = supervisor
        self.program = program
        self.rules, self.facts = texts
        self.limits = limits
        self.folder = folder
        self.commands = [f"(run-schedule {ANALYSIS})"]
        self.memory_bytes = limits.memory_limit * _GIGABYTE
        self.node_tables = program.vocabulary.node_tables(*CLASS_SORTS)
        self.finished: list[tuple[Iteration, dict[str, int]]] = []

    def saturate(self) -> Saturation:
        try:
            reason = self._iterate()
        except Overrun as overrun:
            is_over_nodes = self.supervisor.memory_bytes < self.memory_bytes
            reason = overrun.reason
            if reason == StopReason.MEMORY_LIMIT and is_over_nodes:
                reason = StopReason.NODE_LIMIT
            self._recover(reason)
        result = Saturation(reason, [iteration for iteration, _ in self.finished])
        result.commands = self.commands[: len(self.finished)]
        for _, matches in self.finished:
            result.matches.update(matches)
        return result

    def _iterate(self) -> StopReason:
        limits = self.limits
        self.supervisor.memory_bytes = self.memory_bytes
        started = time.monotonic()
        # A rule file's own facts could take any time to load.
        allowance = 10 + (len(self.rules) + len(self.facts)) / _LEAST_LOADED_CHARACTERS_PER_SECOND
        self.supervisor.deadline = started + allowance + limits.time_limit
        self._load()
        self.supervisor.deadline = time.monotonic() + limits.time_limit
        self._record(self.supervisor.run(self.commands[0]), started)
        if self.finished[0][0].nodes > limits.node_limit:
            return StopReason.NODE_LIMIT
        self.supervisor.memory_bytes = min(
            self.memory_bytes, _IDLE_BYTES + _MOST_BYTES_PER_NODE * limits.node_limit
        )
        own = Progress(self.program.own_schedules)
        while len(self.finished) <= limits.iterations:
            started = time.monotonic()
            if started >= self.supervisor.deadline:
                raise Overrun(StopReason.TIME_LIMIT)
            self.commands.append(self.program.iteration(own.step))
            report = self._with_folds(self.supervisor.run(self.commands[-1]))
            nodes = self._node_count(report)
            if nodes > limits.node_limit:
                raise Overrun(StopReason.NODE_LIMIT)
            if nodes * _READ_BYTES_PER_NODE > self.memory_bytes:
                self.supervisor.memory_bytes = self.memory_bytes
                raise Overrun(StopReason.MEMORY_LIMIT)
            self._record(report, started)
            _log.debug("saturating: %s nodes after %d iterations", f"{nodes:,}", len(self.finished) - 1)
            own.advance(report.changed)
            if not report.changed and not own.step:
                return StopReason.SATURATED
        return StopReason.ITERATION_LIMIT

    def _load(self) -> None:
        self.supervisor.begin(self.rules, PROGRAM_NAME)
        self.supervisor.run(self.facts)

    def _with_folds(self, report: Report) -> Report:
        if self.folder is None or not any(report.sizes[name] for name in REQUESTS):
            return report
        commands = f"{self.folder.answers(self.supervisor)}\n{FORGET_REQUESTS}\n(run-schedule {ANALYSIS})"
        self.commands[-1] += f"\n{commands}"
        after = self.supervisor.run(commands)
        return report._replace(sizes=after.sizes, matches=Counter(report.matches) + Counter(after.matches))

    def _node_count(self, report: Report) -> int:
        return sum(report.sizes.get(name, 0) for name in self.node_tables)

    def _record(self, report: Report, started: float) -> None:
        classes = report.sizes["type-of"] + report.sizes["affine-class"]
        self.finished.append(
            (Iteration(self._node_count(report), classes, time.monotonic() - started), report.matches)
        )

    def _recover(self, reason: StopReason) -> None:
        self.supervisor.memory_bytes = self.memory_bytes
        if reason == StopReason.TIME_LIMIT:
            del self.finished[self._affordable_count() :]
        if not self.finished:
            return
        seconds = sum(iteration.seconds for iteration, _ in self.finished)
        self.supervisor.restart()
        self.supervisor.deadline = time.monotonic() + 5 + 10 * seconds
        try:
            self._load()
            for commands in self.commands[: len(self.finished)]:
                self.supervisor.run(commands)
        except Overrun:
            self.finished.clear()

    def _affordable_count(self) -> int:
        """How many of the finished iterations can be run again, and read, in the time that recovery has."""
        if not self.finished:
            return 0
        allowance = max(0.5, _RECOVERY_SHARE * self.limits.time_limit)
        most_nodes = 2 * self.finished[0][0].nodes + allowance * _READ_NODES_PER_SECOND
        count = 1
        for iteration, _ in self.finished[1:]:
            allowance -= iteration.seconds
            if allowance < 0 or iteration.nodes > most_nodes:
                break
            count += 1
        return count
