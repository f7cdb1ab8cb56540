"""Assembles core and the rule files into the program that egglog runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from eqsat_opt.egraph.rules import sexpr, strategy_rules
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.rules.declarations import FUNCTION_COMMANDS, Declarations, without_datatypes
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, Translator, has_sort, variables_of_sort
from eqsat_opt.egraph.rules.files import (
    Command,
    RulePaths,
    commands_of,
    core_commands,
    needed_sources,
    read_sources,
    unneeded_core,
)
from eqsat_opt.egraph.rules.relevance import Relevance, names_in
from eqsat_opt.egraph.rules.schedules import (
    RULE_COMMANDS,
    SCHEDULE_COMMANDS,
    is_users_own,
    schedules_of,
    with_own_default_rulesets,
)
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, join_options, quoted, split_options, walk, write
from eqsat_opt.egraph.rules.vocabulary import BUILTINS, Function, Vocabulary
from eqsat_opt.ir.location import Error, Location, Source

PROGRAM_NAME = "rules"
ANALYSIS = "(saturate (run analysis))"

_REFUSED_COMMANDS = ("input", "output", "push", "pop", "check", "fail", "extract", "datatype*")
_ROOT = f"root{VARIABLE_SUFFIX}'"
_TYPE_FACTS = ("type-of", "shape", "element-type")


@dataclass(frozen=True)
class Rule:
    location: Location | None
    is_packaged: bool
    is_core: bool


@dataclass(frozen=True)
class Script:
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

    @property
    def text(self) -> str:
        return self.script_for(None).text

    def iteration(self, own_step: str = "") -> str:
        return f"(run-schedule {' '.join(filter(None, [own_step, *self.steps]))} {ANALYSIS})"


def load_program(paths: RulePaths | None, fast_math: bool = False, input_text: str | None = None) -> Program:
    """Core and the files at `paths`; with None, core and the default rules.

    With `input_text`, the program may lack the packaged rules that are of no use on that text.
    """
    sources = read_sources(paths)
    if input_text is not None:
        input_text = input_text.replace("mhlo.", "stablehlo.")
        needed = needed_sources(input_text, sources)
        # A file may use a helper from the omitted parts, and an error should know all the names.
        with suppress(Error):
            return _assemble(_contents(needed), fast_math, unneeded_core(input_text, needed))
    return _assemble(_contents(sources), fast_math, frozenset())


def _contents(sources: list[Source]) -> tuple[tuple[str, str], ...]:
    return tuple((source.name, source.text) for source in sources)


@lru_cache(maxsize=8)
def _assemble(files: tuple[tuple[str, str], ...], fast_math: bool, omitted: frozenset[str]) -> Program:
    core = list(without_datatypes(core_commands(omitted)))
    commands = core + list(without_datatypes(commands_of([Source(*file) for file in files])))
    return _Assembler({id(command.sexpr) for command in core}, fast_math).assemble(
        with_own_default_rulesets(commands)
    )


class _Assembler:
    def __init__(self, core: set[int], fast_math: bool) -> None:
        self.core = core
        self.fast_math = fast_math
        self.declarations = Declarations()
        self.vocabulary = self.declarations.vocabulary
        self.program = Program(self.vocabulary, self._script_for, CostStatements(self.vocabulary))
        self.commands: list[Group] = []
        self.names: dict[int, str] = {}
        self.scheduled = {"analysis", "fast-math", "forget-folds", strategy_rules.RULESET}
        self.steps = ["(run fast-math)"] if fast_math else []
        self.typed_by_user: set[tuple[str, str]] = set()

    def assemble(self, commands: list[Command]) -> Program:
        """Declarations come first, so that any file may use what any other declares."""
        declared = [
            (declaration, command.is_packaged)
            for kinds in (("sort",), FUNCTION_COMMANDS)
            for command in commands
            if command.sexpr.head in kinds and (declaration := self.declarations.declare(*command))
        ]
        for command, is_packaged in commands:
            if command.head == "constructor" and not is_packaged:
                self.program.costs.note_declaration(command)
        self.vocabulary.globals.update(
            write(item[1]) for item, _ in commands if item.head == "let" and item[1:]
        )
        self.declared = [
            command
            if is_packaged and command.head == "primitive"
            else self._declaration(command, is_packaged)
            for command, is_packaged in declared
        ]
        self.packaged_rulesets = {
            write(item[1]) for item, is_packaged in declared if is_packaged and item.head == "ruleset"
        }
        self.primitives = [
            command for command, is_packaged in declared if is_packaged and command.head == "primitive"
        ]
        rest = [command for command in commands if command.sexpr.head not in ("sort", *FUNCTION_COMMANDS)]
        deferred = []
        for command, is_packaged in sorted(rest, key=lambda command: command.sexpr.head != "let"):
            if is_packaged and command.head in ("rule", "rewrite") and ":name" in command[:-1]:
                self.names[id(command)] = self._register(command[command.index(":name") + 1], command, True)
                if self.fast_math or "fast-math" not in command:
                    deferred.append(command)
            else:
                self.commands += self._command(command, is_packaged)
        for name, function in self.vocabulary.functions.items():
            if function.is_foreign and (name, "type-of") not in self.typed_by_user:
                self.commands += self._default_typing(name, function)
        self.relevance = Relevance(deferred, self.primitives, self.vocabulary)
        unscheduled = sorted(self.vocabulary.rulesets - self.scheduled)
        self.program.steps = ["(run)", *(f"(run {name})" for name in unscheduled), *self.steps]
        limits = [limit for (limit,) in self.vocabulary.requests["inline-up-to"]]
        self.program.inlining_limit = max((int(limit) for limit in limits if limit.isdecimal()), default=None)
        return self.program

    def _script_for(self, facts: str | None) -> Script:
        """Packaged rules and primitives are translated only now, and only if they are needed."""
        optional = set(map(id, self.primitives))
        always = names_in([*self.commands, *(item for item in self.declared if id(item) not in optional)])
        always |= set(self.vocabulary.functions) if facts is None else set()
        rules, used = self.relevance.select(
            f"{facts} {self.program.iteration(write(group(self.program.own_schedules)))}", always
        )
        declarations = [
            self._declaration(command, True) if id(command) in optional else command
            for command in self.declared
            if id(command) not in optional or command[1] in used
        ]
        globals = [command for command in self.commands if command.head == "let"]
        packaged = [translated for rule in rules for translated in self._command(rule, True)]
        declarations += self.program.costs.declarations()
        return Script(
            [*declarations, *globals, *packaged, *(item for item in self.commands if item.head != "let")]
        )

    def _translator(self, is_packaged: bool) -> Translator:
        return Translator(self.vocabulary, {} if is_packaged else self.declarations.renamed)

    def _declaration(self, command: Group, is_packaged: bool) -> Group:
        """Translates the body of a primitive and the merge of a function."""
        translator = self._translator(is_packaged)
        rest = [translator.one(item) if isinstance(item, Group) else item for item in command[4:]]
        return group([*command[:4], *rest], command)

    def _command(self, command: Group, is_packaged: bool) -> list[Group]:
        translator = self._translator(is_packaged)
        if command.head in RULE_COMMANDS:
            return list(self._rules(command, translator, is_packaged))
        if self.program.costs.is_statement(command):
            rules = self.program.costs.as_rules(command)
            return [translated for rule in rules for translated in self._rules(rule, translator, is_packaged)]
        if command.head in SCHEDULE_COMMANDS:
            schedules = [self._schedule(item, translator) for item in schedules_of(command)]
            if is_users_own(group(["seq", *schedules]), self.packaged_rulesets):
                self.program.own_schedules += schedules
            else:
                self.steps += map(write, schedules)
            return []
        if command.head in _REFUSED_COMMANDS or command.head.startswith("print-"):
            raise Error(f"'{command.head}' is not allowed in a rule file", command.location)
        if not command or not self.vocabulary.is_taken(command.head):
            names = {name: Function("command", (), "") for name in (*RULE_COMMANDS, *FUNCTION_COMMANDS)}
            raise Vocabulary(functions=self.vocabulary.functions | names).unknown(
                command[0] if command else command
            )
        fact = translator.one(command)
        assert isinstance(fact, Group)
        self.vocabulary.requests[fact.head].append([write(item).strip('"') for item in fact[1:]])
        return [fact]

    def _schedule(self, schedule: Sexpr, translator: Translator) -> Sexpr:
        if isinstance(schedule, str):
            if schedule not in self.vocabulary.rulesets:
                raise Error(f"unknown ruleset '{schedule}'", sexpr.location_of(schedule))
            self.scheduled.add(schedule)
            is_off = schedule == "fast-math" and not self.fast_math
            return "analysis" if is_off else schedule
        if schedule.head not in ("run", "saturate", "seq", "repeat"):
            raise Error("expected a schedule: run, saturate, seq or repeat", schedule.location)
        arguments, options = split_options(schedule)
        count = (
            arguments[:1]
            if schedule.head == "repeat" and write(group(arguments[:1]))[1:-1].isdecimal()
            else []
        )
        if schedule.head == "repeat" and not count:
            raise Error("expected (repeat count schedule ...)", schedule.location)
        inner = [self._schedule(item, translator) for item in arguments[len(count) :]]
        conditions = [":until", translator.one(until)] if (until := options.get(":until")) else []
        return group([schedule.head, *count, *inner, *conditions], schedule)

    def _rules(self, command: Group, translator: Translator, is_packaged: bool) -> Iterator[Group]:
        """Each rewrite becomes a `rule`, whose unions of values wait until both types are known."""
        arguments, options = split_options(command)
        if len(arguments) != 2:
            parts = "(facts ...) (actions ...)" if command.head == "rule" else "pattern replacement"
            raise Error(f"expected ({command.head} {parts} :options ...)", command.location)
        given_name = options.pop(":name", None)
        if command.head == "rule":
            clauses = [self.program.costs.clauses(arguments[0], arguments[1], translator)]
            if self.program.costs.only_states_costs(arguments[1]):
                options.setdefault(":ruleset", "analysis")
        else:
            conditions = translator.all(options.pop(":when", None) or Group(), is_pattern=True)
            subsumes = options.pop(":subsume", False) is not False
            directions = [arguments, arguments[::-1]] if command.head == "birewrite" else [arguments]
            clauses = [
                _rewrite_clauses(
                    translator.one(left, is_pattern=True), translator.one(right), conditions, subsumes
                )
                for left, right in directions
            ]
        for query, actions in clauses:
            name = self.names.get(id(command)) or self._register(given_name, command, is_packaged)
            if strategy_rules.is_strategy_rule(query, actions, self.vocabulary):
                if options.get(":ruleset") == "fast-math" and not self.fast_math:
                    return
                options[":ruleset"] = strategy_rules.RULESET
                query = query if is_packaged else strategy_rules.asking_classes(query, self.vocabulary)
            elif id(command) not in self.core:
                actions = self._with_checked_unions(query, actions, name)
                if not is_packaged and self._notes_typing(query, actions):
                    options[":ruleset"] = "analysis"
            yield group(["rule", query, actions, *join_options(options), ":name", quoted(name)], command)

    def _register(self, given_name: Sexpr | None, command: Group, is_packaged: bool) -> str:
        where = command.location
        assert where is not None
        name = write(given_name).strip('"') if given_name else f"{where.source.name}:{where.line}"
        unique, count = name, 1
        while unique in self.program.rules:
            count += 1
            unique = f"{name} ({count})"
        self.program.rules[unique] = Rule(where, is_packaged, id(command) in self.core)
        return unique

    def _with_checked_unions(self, query: Group, actions: Group, name: str) -> Group:
        values = variables_of_sort("Value", [query, actions], self.vocabulary)

        def checked(action: Sexpr) -> Sexpr:
            is_union = isinstance(action, Group) and action.head == "union" and len(action) == 3
            if is_union and any(has_sort(side, "Value", values, self.vocabulary) for side in action[1:]):
                return group(["proposed-equal", *action[1:], quoted(name)], action)
            return action

        return group(map(checked, actions), actions)

    def _notes_typing(self, query: Group, actions: Group) -> bool:
        """Whether this is a shape rule of a foreign op, which then loses that part of its default one."""
        facts = {
            action[1].head
            for action in actions
            if isinstance(action, Group)
            and action.head == "set"
            and action[1:]
            and isinstance(action[1], Group)
        }.intersection(_TYPE_FACTS)
        ops = {item.head for item in walk(query) if isinstance(item, Group) and item.head not in BUILTINS}
        self.typed_by_user.update((op, fact) for op in ops for fact in facts)
        return bool(facts)

    def _default_typing(self, name: str, function: Function) -> list[Group]:
        """A foreign op has its first operand's type, apart from what its file says."""
        if function.output != "Value":
            return []
        arguments = " ".join(f"x{position}" for position in range(len(function.inputs)))
        has_operand = function.inputs[:1] == ("Value",)
        facts = [f"(= v ({name} {arguments}))"]
        facts.append("(= (type-of x0) (Type c s e))" if has_operand else '(= c "tensor")')
        parts = []
        for fact, inherited in (("shape", "s"), ("element-type", "e")):
            if (name, fact) in self.typed_by_user or not has_operand:
                facts.append(f"(= own-{inherited} ({fact} v))")
                inherited = f"own-{inherited}"
            parts.append(inherited)
        rule = f"(rule ({' '.join(facts)}) ((set (type-of v) (Type c {' '.join(parts)}))) :ruleset analysis)"
        return sexpr.read(Source(f"<the type of {name}>", rule))


def _rewrite_clauses(left: Sexpr, right: Sexpr, conditions: Group, subsumes: bool) -> tuple[Group, Group]:
    actions = [group(["union", _ROOT, right], right), *([group(["subsume", left], left)] if subsumes else [])]
    return group([group(["=", _ROOT, left], left), *conditions]), group(actions)
