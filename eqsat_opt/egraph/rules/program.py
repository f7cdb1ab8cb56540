"""The rule files as egglog runs them: a script of declarations and rules, and a schedule."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, panic_mark
from eqsat_opt.egraph.rules.files import dotted_words
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, write
from eqsat_opt.egraph.rules.vocabulary import Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Location

PROGRAM_NAME = "rules"
ANALYSIS_RULESETS = frozenset({"analysis", "unite-values"})
ANALYSIS = "(saturate (repeat 3 (run analysis)) (run unite-values))"

_OP_NAME = re.compile(r"(?<![\w.])[a-z]\w*+\.[\w.]++")
_SUFFIX = re.compile(rf"{VARIABLE_SUFFIX}'*\d*")
_PLAINER = {
    "Value lookup of non-constructor function": (
        "only a query can look up a function; name its value there, as in :when ((= t (type-of x)))"
    ),
    "Variable root is ungrounded": "a pattern must be a term, and not a lone variable or a primitive",
}
_MERGE_FAILURES = {
    "Panic: Illegal merge attempted for function {}": (
        "'{}' got two values for the same arguments, and has no :merge to choose between them"
    ),
    "Panic: Merge function for {} primitive call failed": "the :merge of '{}' failed",
}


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
        if error := self._failure(message):
            return error
        span = re.search(rf"In (\d+):(\d+)[-\d:]* of {PROGRAM_NAME}: ", message)
        if span is None:
            return Error(f"a rule failed: {message}")
        command = self.commands[int(span[1]) - 1]
        quote, _, reason = message[span.end() :].partition("\n")
        reason = _SUFFIX.sub("", " ".join((reason or quote).split()))
        reason = next((plain for start, plain in _PLAINER.items() if reason.startswith(start)), reason)
        return Error(reason, sexpr.locate(command, int(span[2]) - 1))

    def _failure(self, message: str) -> Error | None:
        """A panic, or a merge that failed. Egglog gives no place for these."""
        calls = (item for command in self.commands for item in sexpr.walk(command) if isinstance(item, Group))
        for call in calls if message.startswith("Panic: ") else ():
            if call.head == "panic" and call.location:
                if message.startswith(start := f"Panic: {panic_mark(call.location)}"):
                    return Error(message.removeprefix(start), call.location)
            elif call.head == "function":
                for complaint, problem in _MERGE_FAILURES.items():
                    if message == complaint.format(call[1]):
                        return Error(problem.format(write(call[1]).rstrip("'")), call.location)
        return None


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

    def iteration(self, own_step: Sexpr = "") -> str:
        if isinstance(own_step, Group) and own_step.head == "run" and own_step[2:]:
            # Inside `run-schedule`, :until takes one fact only, and an `=` there never holds.
            return f"(run {own_step[1]} 1 {' '.join(map(write, own_step[2:]))})\n{self.iteration()}"
        return f"(run-schedule {' '.join(filter(None, [write(own_step), *self.steps]))} {ANALYSIS})"
