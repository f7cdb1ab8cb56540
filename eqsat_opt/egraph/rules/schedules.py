"""Follows the schedules of a user's rule files one `run` at a time.

Each `run` is then an iteration: types are inferred and folds answered after it, and the limits hold
within a `saturate`.
"""

from collections.abc import Collection, Generator, Sequence
from itertools import count

from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, split_options, walk, write
from eqsat_opt.ir.location import Source

RULE_COMMANDS = ("rule", "rewrite", "birewrite")
SCHEDULE_COMMANDS = ("run", "run-schedule")

type _Steps = Generator[str, bool, bool]
"""Yields each `run`, is told whether that changed the e-graph, and returns whether any did."""


class Progress:
    def __init__(self, schedules: Sequence[Sexpr]) -> None:
        self._steps = _in_sequence(schedules)
        self.step = next(self._steps, "")
        """The next `run`; empty once the schedules are over."""

    def advance(self, changed: bool) -> None:
        try:
            self.step = self._steps.send(changed)
        except StopIteration:
            self.step = ""


def _in_sequence(schedules: Sequence[Sexpr]) -> _Steps:
    changed = False
    for schedule in schedules:
        changed |= yield from _steps(schedule)
    return changed


def _steps(schedule: Sexpr) -> _Steps:
    if isinstance(schedule, str) or schedule.head == "run":
        return (yield write(schedule))
    if schedule.head == "seq":
        return (yield from _in_sequence(schedule[1:]))
    is_counted = schedule.head == "repeat"
    changed = False
    for _ in range(int(write(schedule[1]))) if is_counted else count():
        if not (yield from _in_sequence(schedule[1 + is_counted :])):
            break
        changed = True
    return changed


def schedules_of(command: Group) -> list[Sexpr]:
    """Those of a `run-schedule`, or the one that `(run ruleset 10)` stands for."""
    if command.head == "run-schedule":
        return command[1:]
    counts = [item for item in command if isinstance(item, str) and item.isdecimal()]
    run = group((item for item in command if item not in counts), command)
    return [group(["repeat", counts[0], run], command) if counts else run]


def is_users_own(schedule: Sexpr, packaged_rulesets: Collection[str]) -> bool:
    """A schedule of packaged rulesets alone, as in an edited copy of a packaged file, is not."""
    if isinstance(schedule, str):
        return not schedule.isdecimal() and schedule not in packaged_rulesets
    return any(is_users_own(item, packaged_rulesets) for item in split_options(schedule)[0])


def _runs_default(schedule: Sexpr) -> bool:
    return isinstance(schedule, Group) and schedule.head == "run" and not split_options(schedule)[0]


def _named(schedule: Sexpr, ruleset: str) -> Sexpr:
    """`(run)` as `(run ruleset)`."""
    if isinstance(schedule, str):
        return schedule
    if _runs_default(schedule):
        return group(["run", ruleset, *schedule[1:]], schedule)
    return group((_named(item, ruleset) for item in schedule), schedule)


def with_own_default_rulesets(commands: list[Command]) -> list[Command]:
    """Where a user's file schedules its rules that have no ruleset, they get one, apart from other files'."""
    rulesets: dict[Source, str] = {}
    for command, is_packaged in commands:
        schedules = schedules_of(command) if command.head in SCHEDULE_COMMANDS and not is_packaged else []
        if command.location and any(_runs_default(item) for each in schedules for item in walk(each)):
            rulesets.setdefault(command.location.source, f"default''{len(rulesets)}")
    result = [Command(group(["ruleset", name]), False) for name in rulesets.values()]
    for command, is_packaged in commands:
        name = rulesets.get(command.location.source) if command.location else None
        if name and command.head in SCHEDULE_COMMANDS:
            command = group(
                ["run-schedule", *(_named(item, name) for item in schedules_of(command))], command
            )
        elif name and command.head in RULE_COMMANDS and ":ruleset" not in command:
            command = group([*command, ":ruleset", name], command)
        result.append(Command(command, is_packaged))
    return result
