"""Runs only some of the rules that are loaded."""

import csv
import difflib
import io
import json
from collections.abc import Collection, Iterable
from dataclasses import replace

from eqsat_opt.egraph.rules.program import Program, Script
from eqsat_opt.egraph.rules.sexpr import Group, write
from eqsat_opt.ir.location import Error


def only(program: Program, names: Collection[str]) -> Program:
    """Core's rules and those named. Declarations, schedules and facts all stay."""
    for name in names:
        if name not in program.rules:
            nearest = difflib.get_close_matches(name, program.rules, n=1)
            hint = f"; did you mean '{nearest[0]}'?" if nearest else ""
            raise Error(f"no rule that is loaded for this input has the name '{name}'{hint}")
    dropped = {name for name, rule in program.rules.items() if not rule.is_core}.difference(names)

    def script_for(facts: str | None) -> Script:
        commands = program.script_for(facts).commands
        return Script([command for command in commands if rule_name(command) not in dropped])

    return replace(program, script_for=script_for)


def rule_name(command: Group) -> str | None:
    """Of a command in a script, where the loader has put it last."""
    if command.head != "rule" or command[-2] != ":name":
        return None
    name: str = json.loads(write(command[-1]), strict=False)
    return name


def split_names(text: str) -> list[str]:
    """As `--only-rules` takes them: with commas between, and double quotes around a name that has one."""
    return [name for row in csv.reader(io.StringIO(text), skipinitialspace=True) for name in row if name]


def joined_names(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(names)
    return line.getvalue().removesuffix("\r\n")
