"""Assembles the commands of core and the rule files into a program."""

from collections.abc import Iterator

from eqsat_opt.egraph.rules import sexpr, strategy_rules
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.rules.declarations import FUNCTION_COMMANDS, Declarations, without_datatypes
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, Translator, has_sort, variables_of_sort
from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.program import Program, Rule, Script
from eqsat_opt.egraph.rules.relevance import Relevance, names_in
from eqsat_opt.egraph.rules.schedules import (
    RULE_COMMANDS,
    SCHEDULE_COMMANDS,
    is_users_own,
    schedules_of,
    with_own_default_rulesets,
)
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, join_options, quoted, split_options, walk, write
from eqsat_opt.egraph.rules.vocabulary import BUILTINS, Function, Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Source

_REFUSED_COMMANDS = ("input", "output", "push", "pop", "check", "fail", "extract", "datatype*")
_ROOT = f"root{VARIABLE_SUFFIX}'"
_TYPE_FACTS = ("type-of", "shape", "element-type")


def assemble(core: list[Command], others: list[Command], fast_math: bool) -> Program:
    commands = with_own_default_rulesets(list(without_datatypes(core + others)))
    sources = {command.location.source for command, _ in core if command.location}
    return _Assembler(sources, fast_math).assemble(commands)


class _Deferred:
    """A packaged rule or primitive. It is translated only once a script needs it."""

    def __init__(self, name: str, command: Group) -> None:
        self.name = name
        self.commands = [command]
        self.is_translated = False


class _Assembler:
    def __init__(self, core: set[Source], fast_math: bool) -> None:
        self.core = core
        self.fast_math = fast_math
        self.declarations = Declarations()
        self.vocabulary = self.declarations.vocabulary
        self.program = Program(self.vocabulary, self._script_for, CostStatements(self.vocabulary))
        self.commands: list[Group] = []
        self.declared: list[Group | _Deferred] = []
        self.packaged_rules: list[_Deferred] = []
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
        self.program.input_tables = self._input_tables([command for command, _ in declared])
        for command, is_packaged in commands:
            if command.head == "constructor" and not is_packaged:
                self.program.costs.note_declaration(command)
        self.vocabulary.globals.update(
            write(item[1]) for item, _ in commands if item.head == "let" and item[1:]
        )
        self.declared = [
            _Deferred(write(command[1]), command)
            if is_packaged and command.head == "primitive"
            else self._declaration(command, is_packaged)
            for command, is_packaged in declared
        ]
        self.packaged_rulesets = {
            write(item[1]) for item, is_packaged in declared if is_packaged and item.head == "ruleset"
        }
        rest = [command for command in commands if command.sexpr.head not in ("sort", *FUNCTION_COMMANDS)]
        for command, is_packaged in sorted(rest, key=lambda command: command.sexpr.head != "let"):
            if is_packaged and command.head in ("rule", "rewrite") and ":name" in command[:-1]:
                name = self._register(command[command.index(":name") + 1], command, True)
                if self.fast_math or "fast-math" not in command:
                    self.packaged_rules.append(_Deferred(name, command))
            else:
                self.commands += self._command(command, is_packaged)
        for name, function in self.vocabulary.functions.items():
            if function.is_foreign and (name, "type-of") not in self.typed_by_user:
                self.commands += self._default_typing(name, function)
        self.relevance = Relevance(
            [rule.commands[0] for rule in self.packaged_rules],
            [item.commands[0] for item in self.declared if isinstance(item, _Deferred)],
            self.vocabulary,
        )
        self.always_used = names_in(item for item in self.commands + self.declared if isinstance(item, Group))
        unscheduled = sorted(self.vocabulary.rulesets - self.scheduled)
        self.program.steps = ["(run)", *(f"(run {name})" for name in unscheduled), *self.steps]
        limits = [limit for (limit,) in self.vocabulary.requests["inline-up-to"]]
        self.program.inlining_limit = max((int(limit) for limit in limits if limit.isdecimal()), default=None)
        return self.program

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
        schedule = self.program.iteration(write(group(self.program.own_schedules)))
        firing, used = self.relevance.select(f"{facts} {schedule}", always)
        declarations: list[Group] = []
        for item in self.declared:
            if isinstance(item, Group):
                declarations.append(item)
            elif item.name in used:
                declarations += self._translated(item)
        rules = [
            command for position in firing for command in self._translated(self.packaged_rules[position])
        ]
        globals = [command for command in self.commands if command.head == "let"]
        others = [command for command in self.commands if command.head != "let"]
        return Script([*declarations, *self.program.costs.declarations(), *globals, *rules, *others])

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

    def _command(self, command: Group, is_packaged: bool) -> list[Group]:
        translator = self._translator(is_packaged)
        if command.head in RULE_COMMANDS:
            return list(self._rules(command, is_packaged))
        if self.program.costs.is_statement(command):
            rules = self.program.costs.as_rules(command)
            return [translated for rule in rules for translated in self._rules(rule, is_packaged)]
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
        self.program.has_users_facts |= not is_packaged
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

    def _rules(self, command: Group, is_packaged: bool, known_name: str = "") -> Iterator[Group]:
        """Each rewrite becomes a `rule`, whose unions of values wait until both types are known."""
        arguments, options = split_options(command)
        translator = self._translator(is_packaged)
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
            name = known_name or self._register(given_name, command, is_packaged)
            if strategy_rules.is_strategy_rule(query, actions, self.vocabulary):
                if options.get(":ruleset") == "fast-math" and not self.fast_math:
                    return
                options[":ruleset"] = strategy_rules.RULESET
                query = query if is_packaged else strategy_rules.asking_classes(query, self.vocabulary)
            elif not self.program.rules[name].is_core:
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
        self.program.rules[unique] = Rule(where, is_packaged, where.source in self.core)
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
