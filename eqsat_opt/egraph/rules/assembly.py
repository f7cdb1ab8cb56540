"""Assembles the commands of core and the rule files into a program."""

from collections.abc import Iterator

from eqsat_opt.egraph.rules import strategy_rules, unions
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.rules.declarations import FUNCTION_COMMANDS, Declarations
from eqsat_opt.egraph.rules.default_types import DefaultTypes
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, Translator
from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.program import ANALYSIS_RULESETS, Program, Rule, Script
from eqsat_opt.egraph.rules.relevance import Relevance, names_in
from eqsat_opt.egraph.rules.schedule_commands import (
    COMBINED,
    SCHEDULE_COMMANDS,
    Schedules,
    with_own_default_rulesets,
)
from eqsat_opt.egraph.rules.sexpr import (
    Group,
    Sexpr,
    group,
    join_options,
    location_of,
    place,
    quoted,
    split_options,
    write,
)
from eqsat_opt.egraph.rules.sugar import RULE_COMMANDS, plain_commands
from eqsat_opt.egraph.rules.vocabulary import Function, Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Source

_ROOT = f"root{VARIABLE_SUFFIX}'"
_DECLARATIONS = ("sort", *FUNCTION_COMMANDS)
_COMMANDS = (*_DECLARATIONS, *RULE_COMMANDS, *SCHEDULE_COMMANDS, "set-cost", "forbid")


def assemble(core: list[Command], others: list[Command], fast_math: bool) -> Program:
    commands = list(with_own_default_rulesets(plain_commands(core + others)))
    sources = {command.location.source for command, _ in core if command.location}
    packaged = {
        write(item[1]) for item, is_packaged in commands if is_packaged and item.head in _DECLARATIONS
    }
    declarations = Declarations(packaged, _called_by_actions(commands))
    return _Assembler(sources, fast_math, declarations).assemble(commands)


def _called_by_actions(commands: list[Command]) -> set[str]:
    """In users' files."""
    own = [command for command, is_packaged in commands if not is_packaged]
    in_rules = [actions for command in own if command.head == "rule" for actions in command[2:3]]
    return names_in([*in_rules, *(command for command in own if command.head not in _COMMANDS)])


class _Deferred:
    """A packaged rule or primitive. It is translated only once a script needs it."""

    def __init__(self, name: str, command: Group) -> None:
        self.name = name
        self.commands = [command]
        self.is_translated = False


class _Assembler:
    def __init__(self, core: set[Source], fast_math: bool, declarations: Declarations) -> None:
        self.core = core
        self.fast_math = fast_math
        self.declarations = declarations
        self.vocabulary = self.declarations.vocabulary
        self.program = Program(self.vocabulary, self._script_for, CostStatements(self.vocabulary))
        self.facts: list[Group] = []
        self.rules: list[Group] = []
        self.declared: list[Group | _Deferred] = []
        self.packaged_rules: list[_Deferred] = []
        self.types = DefaultTypes(self.vocabulary)

    def assemble(self, commands: list[Command]) -> Program:
        """Declarations come first, so that any file may use what any other declares."""
        declared = [
            (declaration, command.is_packaged)
            for kinds in (("sort",), (*FUNCTION_COMMANDS, COMBINED))
            for command in sorted(commands, key=lambda command: not command.is_packaged)
            if command.sexpr.head in kinds and (declaration := self.declarations.declare(*command))
        ]
        self.program.input_tables = self._input_tables([command for command, _ in declared])
        for command, is_packaged in commands:
            if command.head == "constructor" and not is_packaged:
                self.program.costs.note_declaration(self.declarations.meant(command[1], False), command)
            elif command.head == "let" and command[1:] and (where := location_of(command[1])):
                self.vocabulary.globals.setdefault(write(command[1]), []).append(where)
        self.declared = [
            _Deferred(write(command[1]), command)
            if is_packaged and command.head == "primitive"
            else self._declaration(command, is_packaged)
            for command, is_packaged in declared
        ]
        packaged_rulesets = self.vocabulary.rulesets & self.declarations.packaged
        self.schedules = Schedules(self._translator(False), packaged_rulesets, self.fast_math)
        for command, is_packaged in commands:
            if is_packaged and command.head in ("rule", "rewrite") and ":name" in command[:-1]:
                name = self._register(command[command.index(":name") + 1], command, True)
                if self.fast_math or "fast-math" not in command:
                    self.packaged_rules.append(_Deferred(name, command))
            elif command.head not in _DECLARATIONS:
                self._add(command, is_packaged)
        self.rules += self.types.rules()
        self.relevance = Relevance(
            [rule.commands[0] for rule in self.packaged_rules],
            [item.commands[0] for item in self.declared if isinstance(item, _Deferred)],
            self.vocabulary,
        )
        translated = (*self.declared, *self.facts, *self.schedules.commands, *self.rules)
        self.always_used = names_in(item for item in translated if isinstance(item, Group))
        self.program.steps, self.program.own_schedules = self._steps(packaged_rulesets), self.schedules.own
        limits = [limit for (limit,) in self.vocabulary.requests["inline-up-to"]]
        self.program.inlining_limit = max((int(limit) for limit in limits if limit.isdecimal()), default=None)
        return self.program

    def _steps(self, packaged_rulesets: set[str]) -> list[str]:
        """A ruleset that nothing else runs gets a step in each iteration."""
        of_core = {*ANALYSIS_RULESETS, "fast-math", "forget-folds"}
        run_by_engine = packaged_rulesets & {*of_core, strategy_rules.RULESET}
        idle = self.vocabulary.rulesets - self.vocabulary.combined - self.schedules.scheduled - run_by_engine
        names = [*sorted(idle), *(["fast-math"] if self.fast_math else [])]
        return ["(run)", *(f"(run {name})" for name in names), *map(write, self.schedules.repeated)]

    def _input_tables(self, declarations: list[Group]) -> list[str]:
        of_ops = names_in(item.expansion for item in self.vocabulary.functions.values() if item.expansion)
        names = (
            write(command[1])
            for command in declarations
            if command.head in ("constructor", "function", "relation")
            if command.location and command.location.source in self.core
        )
        return [name for name in names if not is_op_name(name) and name not in of_ops]

    def _script_for(self, facts: str | None) -> Script:
        always = self.always_used.union(self.vocabulary.functions if facts is None else ())
        firing, used = self.relevance.select(facts or "", always)
        declarations: list[Group] = []
        for item in self.declared:
            if isinstance(item, Group):
                declarations.append(item)
            elif item.name in used:
                declarations += self._translated(item)
        rules = [
            command for position in firing for command in self._translated(self.packaged_rules[position])
        ]
        declarations += self.program.costs.declarations()
        for_schedules = [] if facts is None else self.schedules.commands
        return Script([*declarations, *self.facts, *for_schedules, *rules, *self.rules])

    def _translated(self, item: _Deferred) -> list[Group]:
        if not item.is_translated:
            (command,) = item.commands
            if command.head == "primitive":
                item.commands = [self._declaration(command, True)]
            else:
                item.commands = list(self._rules(command, True, item.name))
            item.is_translated = True
        return item.commands

    def _translator(self, is_packaged: bool) -> Translator:
        return Translator(self.vocabulary, {} if is_packaged else self.declarations.renamed)

    def _declaration(self, command: Group, is_packaged: bool) -> Group:
        """Translates the body of a primitive and the merge of a function."""
        translator = self._translator(is_packaged)
        rest = [translator.one(item) if isinstance(item, Group) else item for item in command[4:]]
        return group([*command[:4], *rest], command)

    def _add(self, command: Group, is_packaged: bool) -> None:
        if command.head in RULE_COMMANDS:
            self.rules += self._rules(command, is_packaged)
        elif self.program.costs.is_statement(command):
            for rule in self.program.costs.as_rules(command):
                self.rules += self._rules(rule, is_packaged)
        elif command.head in SCHEDULE_COMMANDS:
            self.schedules.add(command, is_packaged)
        else:
            self.facts.append(self._fact(command, is_packaged))

    def _fact(self, command: Group, is_packaged: bool) -> Group:
        if not command or not self.vocabulary.is_taken(command.head):
            names = {name: Function("command", (), "") for name in _COMMANDS}
            raise Vocabulary(functions=self.vocabulary.functions | names).unknown(
                command[0] if command else command
            )
        fact = self._translator(is_packaged).one(command)
        assert isinstance(fact, Group)
        if not is_packaged:
            self.program.has_users_facts = True
            self.types.note(Group(), group([fact]))
        self.vocabulary.requests[fact.head].append([write(item).strip('"') for item in fact[1:]])
        return fact

    def _rules(self, command: Group, is_packaged: bool, known_name: str = "") -> Iterator[Group]:
        """Each rewrite becomes a `rule`, whose unions of values wait until both types are known."""
        arguments, options = split_options(command)
        translator = self._translator(is_packaged)
        if len(arguments) != 2:
            parts = "(facts ...) (actions ...)" if command.head == "rule" else "pattern replacement"
            raise Error(f"expected ({command.head} {parts} :options ...)", command.location)
        given_name = options.pop(":name", None)
        if ruleset := options.get(":ruleset"):
            options[":ruleset"] = translator.ruleset(ruleset)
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
            name = known_name or self._register(given_name, command, is_packaged)
            if strategy_rules.is_strategy_rule(query, actions, self.vocabulary):
                if options.get(":ruleset") == "fast-math" and not self.fast_math:
                    return
                options[":ruleset"] = strategy_rules.RULESET
                query = query if is_packaged else strategy_rules.asking_classes(query, self.vocabulary)
            elif not self.program.rules[name].is_core:
                if not is_packaged:
                    query, actions = unions.by_result(query, actions, self.vocabulary)
                actions = unions.checked(query, actions, name, self.vocabulary)
                if not is_packaged and self.types.note(query, actions):
                    options[":ruleset"] = "analysis"
            yield group(["rule", query, actions, *join_options(options), ":name", quoted(name)], command)

    def _register(self, given_name: Sexpr | None, command: Group, is_packaged: bool) -> str:
        where = command.location
        assert where is not None
        name = write(given_name).strip('"') if given_name else place(where)
        unique, count = name, 1
        while unique in self.program.rules:
            count += 1
            unique = f"{name} ({count})"
        self.program.rules[unique] = Rule(where, is_packaged, where.source in self.core)
        return unique


def _rewrite_clauses(left: Sexpr, right: Sexpr, conditions: Group, subsumes: bool) -> tuple[Group, Group]:
    actions = [group(["union", _ROOT, right], right), *([group(["subsume", left], left)] if subsumes else [])]
    return group([group(["=", _ROOT, left], left), *conditions]), group(actions)
