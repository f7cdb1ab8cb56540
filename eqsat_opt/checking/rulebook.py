"""The rules of a program as the checker sees them: what each reads, writes and unites."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from eqsat_opt.egraph.claims import Union, unions_of
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.rules.relevance import names_in
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, split_options, walk, write
from eqsat_opt.egraph.rules.unions import UNITING
from eqsat_opt.egraph.terms import CLASS_SORTS, Term
from eqsat_opt.ir.location import Location

_DECLARATIONS = ("sort", "constructor", "function", "relation", "primitive", "ruleset", "let")


@dataclass(eq=False)
class Clause:
    """One direction of a rule, with its shorthands expanded. A fact has no query."""

    name: str
    ruleset: str
    command: Group
    query: Sequence[Sexpr]
    actions: Sequence[Sexpr]
    is_core: bool
    unions: list[Union]
    reads: frozenset[str]
    writes: frozenset[str]
    """The relations and functions that it adds to."""
    makes: frozenset[str]
    """Those, and the constructors that it calls."""

    @property
    def is_fast_math(self) -> bool:
        return self.ruleset == "fast-math"

    @cached_property
    def words(self) -> set[str]:
        """Its names and literals."""
        return {item for part in (*self.query, *self.actions) for item in walk(part) if isinstance(item, str)}


class Rulebook:
    def __init__(self, program: Program, commands: Sequence[Group] | None = None) -> None:
        """`commands` stands in for the program's own."""
        self.program = program
        self.vocabulary = program.vocabulary
        self.functions = program.vocabulary.functions
        commands = program.script_for(None).commands if commands is None else commands
        self.declarations = [command for command in commands if command.head in _DECLARATIONS]
        self.primitives = {str(item[1]): item[4] for item in commands if item.head == "primitive"}
        self.globals = {str(item[1]): item[2] for item in commands if item.head == "let"}
        self.clauses = [self._clause(item) for item in commands if item.head not in _DECLARATIONS]
        self.packaged_names = {"Fused", "Val"}.union(*(item.reads for item in self.clauses if item.is_core))
        expansions = (function.expansion for function in self.functions.values())
        self.shared_nodes = {expansion.head for expansion in expansions if isinstance(expansion, Group)}
        """The nodes that shorthands stand for."""
        self.writers: dict[str, list[Clause]] = defaultdict(list)
        self.readers: dict[str, list[Clause]] = defaultdict(list)
        for clause in self.clauses:
            for table in clause.writes:
                self.writers[table].append(clause)
            for table in clause.reads:
                self.readers[table].append(clause)

    def _clause(self, command: Group) -> Clause:
        (query, actions), options = split_options(command if command.head == "rule" else _as_rule(command))
        assert isinstance(query, Group) and isinstance(actions, Group)
        name = write(options.get(":name") or "")[1:-1].replace('\\"', '"').replace("\\\\", "\\")
        rule = self.program.rules.get(name)
        heads = {
            action[1].head if action.head == "set" and isinstance(action[1], Group) else action.head
            for action in actions
            if isinstance(action, Group) and action
        }
        writes = frozenset(head for head in heads.difference(UNITING) if self.is_table(head))
        made = (item for item in self.used_by(actions) if self.kind(item) == "constructor")
        return Clause(
            name,
            write(options.get(":ruleset") or ""),
            command,
            query,
            actions,
            rule.is_core if rule else command.head == "rule",
            unions_of(query, actions, self.vocabulary),
            frozenset(item for item in self.used_by(query) if self.kind(item) not in ("", "primitive")),
            writes,
            writes.union(made),
        )

    def used_by(self, expressions: Iterable[Sexpr]) -> set[str]:
        """The functions that the expressions call, also through primitives."""
        return set(reached(names_in(expressions), self._called_by))

    def declarations_for(self, commands: Sequence[Group]) -> list[Group]:
        """All but the packaged primitives that the commands do not need."""
        tables = [item for item in self.declarations if item.head != "primitive"]
        used = self.used_by([*commands, *tables])
        return [item for item in self.declarations if item.head != "primitive" or item[1] in used]

    def _called_by(self, name: str) -> set[str]:
        return names_in([self.primitives[name]]) if name in self.primitives else set()

    def kind(self, name: str) -> str:
        """Empty for one of egglog's own functions."""
        return self.functions[name].kind if name in self.functions else ""

    def sort_of(self, term: Term) -> str:
        return self.functions[term.name].output

    def is_table(self, name: str) -> bool:
        return self.kind(name) in ("relation", "function")

    def is_node(self, name: str) -> bool:
        return self.kind(name) == "constructor" and self.functions[name].output in CLASS_SORTS

    def is_opaque(self, name: str) -> bool:
        """Whether the table holds maps or multisets, which only egglog can read."""
        sorts = (*self.functions[name].inputs, self.functions[name].output)
        return any(
            self.vocabulary.sorts.get(sort, ())[:1] in (("Map",), ("MultiSet",), ("Pair",)) for sort in sorts
        )

    def is_packaged(self, clause: Clause) -> bool:
        return clause.name not in self.program.rules or self.program.rules[clause.name].is_packaged

    def location_of(self, clause: Clause) -> Location:
        location = self.program.rules[clause.name].location
        assert location is not None
        return location

    def given_name(self, clause: Clause) -> str:
        """The loader names a rule that has none after its place."""
        where = self.location_of(clause)
        return "" if clause.name.startswith(f"{where.source.name}:{where.line}") else clause.name

    def matches_ops(self, clause: Clause) -> bool:
        return any(map(self.is_node, clause.reads))

    def uses_normal_forms(self, clause: Clause) -> bool:
        """Whether it is machinery that learns of an affine expression by uniting it with another form."""
        nodes = (self.functions[name] for name in clause.reads | clause.makes if self.is_node(name))
        return any(node.output == "Expr" and not set(node.inputs) <= {"Expr", "i64"} for node in nodes)

    def only_derives(self, clause: Clause) -> bool:
        return not clause.unions and not any(map(self.is_node, clause.makes))

    def is_about_terms(self, clause: Clause) -> bool:
        return any(not CLASS_SORTS.isdisjoint(self.functions[table].inputs) for table in clause.writes)

    def is_rewrite(self, clause: Clause) -> bool:
        """Whether it unites, or states an identity for a rule that only unites what it is handed."""
        if clause.unions or clause.ruleset not in ("", "fast-math") or not self.is_about_terms(clause):
            return bool(clause.unions)
        return any(user.unions and not self.matches_ops(user) for user in self._near_users(clause))

    def _near_users(self, clause: Clause) -> list[Clause]:
        near = list(self._others(self.readers, clause.writes))
        return [
            *near,
            *(
                far
                for item in near
                if not self.matches_ops(item)
                for far in self._others(self.readers, item.writes)
            ),
        ]

    def readers_of(self, clause: Clause) -> list[Clause]:
        """The rules that unite on the strength of its facts."""
        return [user for user in self.users(self._others(self.readers, clause.writes)) if user.unions]

    def suppliers(self, clauses: Iterable[Clause]) -> list[Clause]:
        """The clauses, and those outside core whose facts they use, nearest first."""
        return reached(clauses, lambda clause: self._others(self.writers, clause.reads))

    def users(self, clauses: Iterable[Clause]) -> list[Clause]:
        """The clauses, and those outside core that use their facts, up to the first that unites."""
        return reached(
            clauses, lambda clause: self._others(self.readers, () if clause.unions else clause.writes)
        )

    def _others(self, index: dict[str, list[Clause]], tables: Iterable[str]) -> Iterator[Clause]:
        return (clause for table in sorted(tables) for clause in index[table] if not clause.is_core)


def able_to_fire(clauses: Sequence[Clause], present: set[str]) -> list[Clause]:
    """Those whose tables can all get rows, if at first only the `present` ones have any."""
    waiting = list(clauses)
    while ready := {clause for clause in waiting if clause.reads <= present}:
        present = present.union(*(clause.makes for clause in ready))
        waiting = [clause for clause in waiting if clause not in ready]
    idle = set(waiting)
    return [clause for clause in clauses if clause not in idle]


def _as_rule(fact: Group) -> Group:
    return group(["rule", Group(), group([fact])], fact)


def reached[T](starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:
        for neighbour in neighbours(item):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
