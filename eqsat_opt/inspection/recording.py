"""Makes each rule leave a row for each of its matches, since egglog's bindings give no proofs.

The row holds the arguments of all the facts that the match read and wrote, and the two sides of its unions.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from eqsat_opt.egraph.rules.expressions import has_sort, variables_of_sort
from eqsat_opt.egraph.rules.program import Program, Script
from eqsat_opt.egraph.rules.selection import rule_name
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, walk, write
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import CLASS_SORTS, ClassId, Node
from eqsat_opt.egraph.trace import Trace

FOLDS = ("fold", "fold-results")
UNIONS = ("proposed-equal", "union")
MOVES = ("runs-once", "never-runs", "forwards", "removable", "hoists", "at-most")
"""The requests that change the program outside the e-graph."""

_ABOUT_VALUES = frozenset({"Value", "Values", "Results", "Access"})

type Fact = Node
"""A node, or the arguments of a row of any other table."""


class Union(NamedTuple):
    owner: ClassId
    sides: tuple[Node | None, Node | None]
    """None where the rule names only a class."""
    adds: str | None
    """If the rule does not spell the nodes that it adds, how their names start."""


class Match(NamedTuple):
    rule: str
    reads: list[Fact]
    writes: list[Fact]
    unions: list[Union]


class Recorder:
    def __init__(self) -> None:
        self.trace = Trace(self._recording)
        self.rules: dict[Trace, dict[str, _Rule]] = defaultdict(dict)
        """For each round, by the table of their rows."""

    def matches(self, part: Trace, snapshot: Snapshot) -> tuple[list[Match], dict[Node, ClassId]]:
        """With the class of each node that they mention, of which the snapshot lacks the subsumed ones."""
        owners = dict(snapshot.owners)
        rows = (
            (rule, args) for table, rule in self.rules[part].items() for args, _ in snapshot.tables[table]
        )
        return [rule.match(args, owners) for rule, args in rows], owners

    def _recording(self, program: Program, part: Trace) -> Program:
        def script_for(facts: str | None) -> Script:
            commands = program.script_for(facts).commands
            names = {id(command): rule_name(command) for command in commands}
            rules = [
                item for item in commands if (name := names[id(item)]) and not program.rules[name].is_core
            ]
            written = {item.head for rule in rules for item in walk(rule[2]) if isinstance(item, Group)}
            recorded = {id(rule): _Rule(rule, program.vocabulary, written) for rule in rules}
            result = []
            for command in commands:
                rule = recorded.get(id(command))
                if rule is None or not (rule.writes or rule.unions):
                    result.append(command)
                    continue
                table = f"matched''{len(part.tables)}"
                self.rules[part][table] = rule
                part.tables.append(table)
                result += rule.commands(table)
            return Script(result)

        return replace(program, script_for=script_for)


class _Call(NamedTuple):
    """The columns of a row that hold one fact."""

    table: str
    inputs: tuple[int, ...]
    owner: int | None


class _Sides(NamedTuple):
    columns: tuple[int, int]
    calls: tuple[_Call | None, _Call | None]
    adds: str | None


@dataclass
class _Rule:
    command: Group
    vocabulary: Vocabulary
    written: set[str]
    """The tables that rules outside core add to. Any other is there whichever of them run."""
    columns: dict[str, tuple[int, Sexpr, str]] = field(default_factory=dict)
    reads: dict[str, _Call] = field(default_factory=dict)
    writes: dict[str, _Call] = field(default_factory=dict)
    unions: list[_Sides] = field(default_factory=list)
    bindings: dict[str, Sexpr] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = rule_name(self.command) or ""
        self.numbers = count()
        self.lookups: list[Sexpr] = []
        self.query = [self._with_named_lookups(fact, False) for fact in self.command[1]]
        self.query += self.lookups
        actions = [action for action in self.command[2] if isinstance(action, Group)]
        for item in (*self.query, *actions):
            if isinstance(item, Group) and item.head in ("=", "let") and len(item) == 3:
                variable, term = sorted(item[1:], key=lambda side: isinstance(side, Group))
                if isinstance(variable, str) and isinstance(term, Group):
                    self.bindings.setdefault(variable, term)
        self._add_calls(self.query, self.reads)
        self._add_calls(
            [action for action in actions if action.head not in ("delete", "subsume")], self.writes
        )
        for action in actions:
            if action.head in UNIONS:
                self._add_union(action[1], action[2], None)
            elif action.head in FOLDS:
                self._add_union(action[1], action[1], "Constant")

    def commands(self, table: str) -> Iterator[Group]:
        yield group(["relation", table, group(sort for _, _, sort in self.columns.values())], self.command)
        record = group([table, *(term for _, term, _ in self.columns.values())])
        yield group(
            ["rule", group(self.query), group([*self.command[2], record]), *self.command[3:]], self.command
        )

    def match(self, row: tuple[Any, ...], owners: dict[Node, ClassId]) -> Match:
        def fact(call: _Call) -> Fact:
            node = Node(call.table, tuple([row[column] for column in call.inputs]))
            if call.owner is not None:
                owners[node] = row[call.owner]
            return node

        reads = list(dict.fromkeys(map(fact, self.reads.values())))
        writes = [item for item in map(fact, self.writes.values()) if item not in reads]
        unions = [
            Union(row[first], (left and fact(left), right and fact(right)), adds)
            for (first, second), (left, right), adds in self.unions
            if row[first] == row[second]
        ]
        return Match(self.name, reads, writes, unions)

    def _with_named_lookups(self, item: Sexpr, is_argument: bool) -> Sexpr:
        """An action can repeat a constructor of the query, but it cannot read a table or a wildcard."""
        if isinstance(item, str):
            return f"part''{next(self.numbers)}" if item == "_" else item
        function = self.vocabulary.functions.get(item.head)
        is_table = function is not None and function.kind != "primitive"
        call = group([*item[:1], *(self._with_named_lookups(part, is_table) for part in item[1:])], item)
        if not is_argument or (function and function.kind == "constructor"):
            return call
        name = f"part''{next(self.numbers)}"
        self.lookups.append(group(["=", name, call]))
        return name

    def _add_calls(self, items: list[Any], calls: dict[str, _Call]) -> None:
        for item in (part for each in items for part in walk(each) if isinstance(part, Group)):
            function = self.vocabulary.functions.get(item.head)
            if function is None or function.kind == "primitive" or item.head in (*UNIONS, *FOLDS, "Val"):
                continue
            is_node = function.kind == "constructor" and function.output in CLASS_SORTS
            is_helper = function.kind != "constructor" and not _ABOUT_VALUES.isdisjoint(function.inputs)
            if is_node or item.head in MOVES or (is_helper and item.head in self.written):
                inputs = tuple(map(self._column, item[1:], function.inputs))
                owner = self._column(item, function.output) if is_node else None
                calls[write(item)] = _Call(item.head, inputs, owner)

    def _add_union(self, left: Sexpr, right: Sexpr, adds: str | None) -> None:
        parts = [group(self.query), self.command[2]]
        for sort in sorted(CLASS_SORTS):
            variables = variables_of_sort(sort, parts, self.vocabulary)
            if any(has_sort(side, sort, variables, self.vocabulary) for side in (left, right)):
                terms = [
                    self.bindings.get(side, side) if isinstance(side, str) else side for side in (left, right)
                ]
                first, second = (
                    self.reads.get(write(term)) or self.writes.get(write(term)) for term in terms
                )
                function = self.vocabulary.functions.get(right.head) if isinstance(right, Group) else None
                adds = "" if function and function.kind == "primitive" else adds
                columns = self._column(left, sort), self._column(right, sort)
                self.unions.append(_Sides(columns, (first, None if adds else second), adds))
                return

    def _column(self, term: Sexpr, sort: str) -> int:
        return self.columns.setdefault(f"{sort} {write(term)}", (len(self.columns), term, sort))[0]
