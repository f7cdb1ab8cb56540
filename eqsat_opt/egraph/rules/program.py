"""The rule files as egglog runs them: a script of declarations and rules, and a schedule."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX
from eqsat_opt.egraph.rules.files import dotted_words
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, write
from eqsat_opt.egraph.rules.vocabulary import Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Location

PROGRAM_NAME = "rules"
ANALYSIS = "(saturate (run analysis))"

_OP_NAME = re.compile(r"(?<![\w.])[a-z]\w*+\.[\w.]++")


class Rule(NamedTuple):
    location: Location | None
    is_packaged: bool
    is_core: bool


class Script(NamedTuple):
    """Commands for egglog."""

    commands: list[Group]

    @property
    def text(self) -> str:
        """One command a line, so that the line of an error from egglog names its command."""
        return "\n".join(map(write, self.commands))

    def error_from(self, message: str) -> Error:
        """egglog's complaint, moved to the place in the rule file that it is about."""
        span = re.search(rf"In (\d+):(\d+)[-\d:]* of {PROGRAM_NAME}: ", message)
        if span is None:
            return Error(f"a rule failed: {message}")
        command = self.commands[int(span[1]) - 1]
        quote, _, reason = message[span.end() :].partition("\n")
        reason = " ".join((reason or quote).split()).replace(VARIABLE_SUFFIX, "")
        return Error(reason, sexpr.locate(command, int(span[2]) - 1))


@dataclass
class Program:
    vocabulary: Vocabulary
    script_for: Callable[[str | None], Script]
    """The declarations, and the rules that can fire on these facts; with None, all the rules."""
    costs: CostStatements
    rules: dict[str, Rule] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    """The schedules of one iteration."""
    own_schedules: list[Sexpr] = field(default_factory=list)
    """Those of users' files, which run once, a step in each iteration."""
    inlining_limit: int | None = None
    """What the rule files state with `inline-up-to`."""
    has_users_facts: bool = False
    """If so, even loading the script may take any time and memory."""
    input_tables: Sequence[str] = ()
    """Core's tables other than those of particular ops. Any input may have facts for them."""

    @property
    def text(self) -> str:
        return self.script_for(None).text

    def expecting(self, input_text: str) -> "Program":
        """Its scripts also have the rules that the ops named in the text could fire.

        So the script for no facts is as a rule the final one, and can be compiled before the text is parsed.
        """
        named = {self.vocabulary.meant_by(name) for name in _OP_NAME.findall(dotted_words(input_text))}
        ops = [op for op in filter(is_op_name, self.vocabulary.functions) if op.partition("/")[0] in named]
        likely = "".join(f"({name} " for name in (*ops, *self.input_tables))
        return replace(
            self, script_for=lambda facts: self.script_for(None if facts is None else likely + facts)
        )

    def iteration(self, own_step: str = "") -> str:
        return f"(run-schedule {' '.join(filter(None, [own_step, *self.steps]))} {ANALYSIS})"
