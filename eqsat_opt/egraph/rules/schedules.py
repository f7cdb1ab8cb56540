"""Follows the schedules of a user's rule files one `run` at a time.

Each `run` is then an iteration: types are inferred and folds answered after it, and the limits hold
within a `saturate`.
"""

from collections.abc import Generator, Sequence
from itertools import count

from eqsat_opt.egraph.rules.sexpr import Sexpr, write

type _Steps = Generator[Sexpr, bool, bool]
"""Yields each `run`, is told whether that changed the e-graph, and returns whether any did."""


class Progress:
    def __init__(self, schedules: Sequence[Sexpr]) -> None:
        self._steps = _in_sequence(schedules)
        self.step: Sexpr = next(self._steps, "")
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
    if isinstance(schedule, str) or schedule.head in ("run", "run-with"):
        return (yield schedule)
    if schedule.head == "seq":
        return (yield from _in_sequence(schedule[1:]))
    is_counted = schedule.head == "repeat"
    changed = False
    for _ in range(int(write(schedule[1]))) if is_counted else count():
        if not (yield from _in_sequence(schedule[1 + is_counted :])):
            break
        changed = True
    return changed
