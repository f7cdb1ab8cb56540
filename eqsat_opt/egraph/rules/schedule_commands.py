"""Translates the commands that say what runs when: schedules, combined rulesets, schedulers and checks."""

from collections.abc import Collection, Iterator

from eqsat_opt.egraph.rules.admission import admit
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, Translator
from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.sexpr import (
    Group,
    Sexpr,
    group,
    is_count,
    location_of,
    split_options,
    walk,
    write,
)
from eqsat_opt.egraph.rules.sugar import RULE_COMMANDS
from eqsat_opt.ir.location import Error, Source

COMBINED = "unstable-combined-ruleset"
SCHEDULE_COMMANDS = ("run-schedule", "let-scheduler", "check", "fail", COMBINED)

_RULESET_PLACES = {"run": 1, "run-with": 2}


class Schedules:
    def __init__(self, translator: Translator, packaged: Collection[str], fast_math: bool) -> None:
        self.translator = translator
        self.packaged = packaged
        """The rulesets that packaged files declare."""
        self.fast_math = fast_math
        self.own: list[Sexpr] = []
        """The schedules that run once."""
        self.repeated: list[Sexpr] = []
        """Those of packaged rulesets alone, as in an edited copy of a packaged file."""
        self.scheduled: set[str] = set()
        self.commands: list[Group] = []
        """What the schedules need in the script."""
        self.members: dict[str, list[str]] = {}
        self.schedulers: dict[str, str] = {}

    def add(self, command: Group, is_packaged: bool) -> None:
        if command.head == COMBINED:
            self._combine(command)
        elif command.head in ("check", "fail"):
            self._check(command)
        else:
            parts = command[1:] if command.head == "run-schedule" else [command]
            schedule = group(["seq", *(self._translated(part, is_packaged) for part in parts)])
            (self.own if self._is_own(schedule) else self.repeated).extend(schedule[1:])

    def _is_own(self, schedule: Sexpr) -> bool:
        if isinstance(schedule, str):
            return not is_count(schedule) and schedule not in self.packaged
        return ":until" in schedule or any(map(self._is_own, schedule[1:]))

    def _translated(self, schedule: Sexpr, is_packaged: bool) -> Sexpr:
        if isinstance(schedule, str):
            return self._scheduled(schedule)
        if not is_packaged:
            admit(schedule)
        if schedule.head in _RULESET_PLACES:
            return self._run(schedule)
        if schedule.head == "let-scheduler":
            self._declare_scheduler(schedule)
            return group(["seq"])
        if schedule.head not in ("saturate", "seq", "repeat"):
            expected = "a ruleset, run, run-with, saturate, seq or repeat"
            raise Error(f"'{schedule.head}' is no schedule; expected {expected}", schedule.location)
        start = 2 if schedule.head == "repeat" else 1
        if start == 2 and not any(map(is_count, schedule[1:2])):
            raise Error("expected (repeat count schedule ...)", schedule.location)
        inner = (self._translated(item, is_packaged) for item in schedule[start:])
        return group([*schedule[:start], *inner], schedule)

    def _scheduled(self, name: Sexpr) -> str:
        ruleset = self.translator.ruleset(name)
        self.scheduled.update(self.members.get(ruleset, [ruleset]))
        return ruleset if self._is_on(ruleset) else "analysis"

    def _is_on(self, ruleset: str) -> bool:
        return self.fast_math or ruleset != "fast-math"

    def _run(self, run: Group) -> Group:
        names = split_options(run)[0][: run.index(":until") - 1 if ":until" in run else None]
        if len(names) != _RULESET_PLACES[run.head]:
            usage = (
                "(run ruleset), or (repeat count ruleset)" if run.head == "run" else "(run-with name ruleset)"
            )
            raise Error(f"expected {usage}", run.location)
        if run.head == "run-with" and write(names[0]) not in self.schedulers:
            raise Error(f"no let-scheduler has declared '{write(names[0])}'", location_of(names[0]))
        start = [run.head, *(self.schedulers[write(name)] for name in names[:-1]), self._scheduled(names[-1])]
        if not (facts := self._facts(run[len(names) + 2 :], run)):
            return group(start, run)
        if run.head == "run-with" and (len(facts) > 1 or write(facts[0]).startswith("(= ")):
            raise Error("in 'run-with', egglog's ':until' takes one fact, and no '='", run.location)
        return group([*start, ":until", *facts], run)

    def _facts(self, facts: list[Sexpr], command: Group) -> list[Sexpr]:
        """Egglog checks their types with the script, so that an error has a place."""
        translated = [self.translator.one(fact, is_pattern=True) for fact in facts]
        self.commands += [group(["run", "0", ":until", *translated], command)] if facts else []
        return translated

    def _declare_scheduler(self, command: Group) -> None:
        """Its state must outlast the step."""
        if len(command) != 3 or not isinstance(command[2], Group) or command[2].head != "back-off":
            raise Error("expected (let-scheduler name (back-off ...))", command.location)
        name = self.schedulers[write(command[1])] = self._new_name("scheduler")
        self.commands.append(group([command.head, name, command[2]], command))

    def _combine(self, command: Group) -> None:
        """A member that is combined too must come earlier, so there is no cycle."""
        name, *parts = map(self.translator.ruleset, command[1:])
        later = self.translator.vocabulary.combined.difference(self.members)
        for part, given in zip(parts, command[2:], strict=True):
            if part in later:
                raise Error(f"the combined ruleset '{given}' must be declared earlier", location_of(given))
        members = [member for part in parts for member in self.members.get(part, [part])]
        self.members[name] = list(filter(self._is_on, dict.fromkeys(members)))
        self.commands.append(group([COMBINED, name, *self.members[name]], command))

    def _check(self, command: Group) -> None:
        """A rule that panics, and that runs unless the facts hold. Inside `fail`, it matches if they do."""
        check = command[-1] if command.head == "fail" and len(command) == 2 else command
        if not isinstance(check, Group) or check.head != "check":
            raise Error("'fail' is allowed only around a 'check'", command.location)
        facts, ruleset = self._facts(check[1:], check), self._new_name("check")
        message = '"this check failed"' if check is command else '"this check should have failed"'
        query, until = ([], [":until", *facts]) if check is command else (facts, [])
        panic = self.translator.one(group(["panic", message], command))
        self.commands.append(group(["ruleset", ruleset], command))
        self.commands.append(
            group(["rule", group(query), group([panic]), ":ruleset", ruleset, ":naive"], command)
        )
        self.own.append(group(["run", ruleset, *until], command))

    def _new_name(self, kind: str) -> str:
        return f"{kind}{VARIABLE_SUFFIX}{len(self.commands)}"


def with_own_default_rulesets(commands: list[Command]) -> Iterator[Command]:
    """Where a user's file schedules its rules that have no ruleset, they get one, apart from other files'."""
    rulesets: dict[Source, str] = {}
    for command, _ in commands:
        if command.head == "run-schedule" and command.location and any(map(_runs_default, walk(command))):
            rulesets.setdefault(command.location.source, f"default{VARIABLE_SUFFIX}{len(rulesets)}")
    yield from (Command(group(["ruleset", name]), False) for name in rulesets.values())
    for command, is_packaged in commands:
        name = rulesets.get(command.location.source) if command.location else None
        if name and command.head == "run-schedule":
            command = _named(command, name)
        elif name and command.head in RULE_COMMANDS and ":ruleset" not in command:
            command = group([*command, ":ruleset", name], command)
        yield Command(command, is_packaged)


def _runs_default(schedule: Sexpr) -> bool:
    if not isinstance(schedule, Group) or schedule.head not in _RULESET_PLACES:
        return False
    return schedule[_RULESET_PLACES[schedule.head] :][:1] in ([], [":until"])


def _named(schedule: Group, ruleset: str) -> Group:
    """`(run)` as `(run ruleset)`."""
    if _runs_default(schedule):
        place = _RULESET_PLACES[schedule.head]
        return group([*schedule[:place], ruleset, *schedule[place:]], schedule)
    return group((_named(item, ruleset) if isinstance(item, Group) else item for item in schedule), schedule)
