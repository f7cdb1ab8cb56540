"""A rule's query as a flat list of atoms, in which a helper can give way to a rule that derives it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from eqsat_opt.checking.primitives import UNIT, Mismatch, literal_value
from eqsat_opt.checking.rulebook import Clause, Rulebook
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, is_literal
from eqsat_opt.egraph.terms import CLASS_SORTS


class Variable:
    __slots__ = ("name",)

    def __init__(self, name: str = "") -> None:
        self.name = name


class Atom(NamedTuple):
    """`head(args) = result`, over variables and plain values."""

    head: str
    args: tuple[Any, ...]
    result: Any
    is_made: bool = False
    """Whether an action computes it. Otherwise the input must hold it."""
    depth: int = 0
    """How many rules lie between it and the rule that is being checked."""


type Scope = dict[str, Any]


class Query:
    """Its methods raise Mismatch when it comes to contradict itself."""

    def __init__(self, book: Rulebook, merges_ops: bool = True) -> None:
        """With `merges_ops`, a value is just one op, as in a generated program."""
        self.merges_ops = merges_ops
        self.book = book
        self.atoms: list[Atom] = []
        self.aliases: dict[Variable, Any] = {}
        self.scope: Scope = {}
        self.unfolded: list[Atom] = []
        self.helpers: tuple[Clause, ...] = ()
        """The rules that have taken the place of those atoms."""

    @classmethod
    def of(cls, book: Rulebook, clause: Clause) -> Self:
        query = cls(book)
        query.add_facts(clause)
        return query.settled()

    def add_facts(self, clause: Clause) -> None:
        for fact in clause.query:
            self.add(fact, self.scope)

    def copy(self) -> Self:
        other = type(self)(self.book, self.merges_ops)
        other.atoms, other.aliases = list(self.atoms), dict(self.aliases)
        other.scope, other.unfolded = dict(self.scope), list(self.unfolded)
        return other

    def add(self, expression: Sexpr, scope: Scope, is_made: bool = False, depth: int = 0) -> Any:
        """The variable or the plain value that stands for the expression."""
        if isinstance(expression, str):
            if is_literal(expression):
                return literal_value(expression)
            if expression in self.book.globals:
                return self.add(self.book.globals[expression], {}, is_made, depth)
            name = "" if depth else expression.partition(VARIABLE_SUFFIX)[0]
            return Variable() if expression == "_" else scope.setdefault(expression, Variable(name))
        if not expression:
            return UNIT
        head = expression.head
        args = tuple(self.add(item, scope, is_made, depth) for item in expression[1:])
        if head == "=":
            for other in args[1:]:
                self.unify(args[0], other)
            return UNIT
        result = UNIT if self.book.kind(head) == "relation" else Variable()
        if head == "operand-at" and not is_made:
            head, args, result = "vec-get", args[:2], args[2]
        self.atoms.append(Atom(head, args, result, is_made, depth))
        return result

    def add_lets(self, actions: Sequence[Sexpr], scope: Scope, depth: int = 0) -> None:
        for action in actions:
            if isinstance(action, Group) and action.head == "let":
                scope[str(action[1])] = self.add(action[2], scope, True, depth)

    def find(self, arg: Any) -> Any:
        while isinstance(arg, Variable) and arg in self.aliases:
            arg = self.aliases[arg]
        return arg

    def unify(self, first: Any, second: Any) -> None:
        first, second = self.find(first), self.find(second)
        if not isinstance(second, Variable) or (
            isinstance(first, Variable) and second.name and not first.name
        ):
            first, second = second, first
        if isinstance(second, Variable):
            if second is not first:
                self.aliases[second] = first
        elif first != second:
            raise Mismatch

    def unfold(self, goal: Atom, clause: Clause, action: Group) -> Self:
        """A copy in which the clause's query takes the place of the atom that its action derives."""
        other, scope, depth = self.copy(), dict[str, Any](), goal.depth + 1
        other.atoms.remove(goal)
        other.unfolded.append(goal)
        other.helpers = (*self.helpers, clause)
        for fact in clause.query:
            other.add(fact, scope, depth=depth)
        other.add_lets(clause.actions, scope, depth)
        parts = [*entry_of(action)[1:], *(action[2:] if action.head == "set" else ())]
        for arg, part in zip((*goal.args, goal.result), parts, strict=False):
            other.unify(arg, other.add(part, scope, True, depth))
        return other.settled()

    def settled(self) -> Self:
        """Merges the atoms that must agree: equal calls, and the constructors of one term."""
        count = -1
        while count != len(self.aliases):
            count = len(self.aliases)
            self.unfolded = list(map(self._resolved, self.unfolded))
            calls = {(atom.head, atom.args): atom for atom in self.unfolded}
            terms: dict[tuple[str, Any], Atom] = {}
            atoms = []
            for atom in sorted(map(self._resolved, self.atoms), key=lambda atom: atom.is_made):
                first = calls.setdefault((atom.head, atom.args), atom)
                if first is atom and self._is_injective(atom.head):
                    first = terms.setdefault((atom.head, atom.result), atom)
                if first is atom:
                    atoms.append(atom)
                    continue
                for mine, theirs in zip((*atom.args, atom.result), (*first.args, first.result), strict=True):
                    self.unify(theirs, mine)
            self.atoms = atoms
        self._index()
        return self

    def _index(self) -> None:
        self.mentions: dict[Variable, list[Atom]] = defaultdict(list)
        self._definitions: dict[Variable, list[Atom]] = defaultdict(list)
        self._sorts: dict[Variable, str] = {}
        for atom in self.atoms:
            function = self.book.functions.get(atom.head)
            for arg in dict.fromkeys((*atom.args, atom.result)):
                if type(arg) is Variable:
                    self.mentions[arg].append(atom)
                    if function and arg not in self._sorts:
                        is_result = arg is atom.result
                        self._sorts[arg] = (
                            function.output if is_result else function.inputs[atom.args.index(arg)]
                        )
            is_pattern = function.kind == "constructor" if function else atom.head == "vec-of"
            if is_pattern and atom.head != "Val" and type(atom.result) is Variable:
                self._definitions[atom.result].append(atom)

    def _is_injective(self, head: str) -> bool:
        if self.book.is_node(head):
            return head != "Val" and (self.merges_ops or head == "Constant")
        return self.book.kind(head) == "constructor"

    def _resolved(self, atom: Atom) -> Atom:
        return Atom(atom.head, tuple(map(self.find, atom.args)), self.find(atom.result), *atom[3:])

    def definitions(self, arg: Any) -> Sequence[Atom]:
        """The constructors and lists that a variable is matched against."""
        return self._definitions.get(arg, ())

    def definition(self, arg: Any) -> Atom | None:
        return next(iter(self.definitions(arg)), None)

    def sort_of(self, variable: Variable) -> str | None:
        return self._sorts.get(variable)

    @cached_property
    def given(self) -> list[Variable]:
        """The values and expressions that the input must hold, since no action computes them."""

        def is_computed(variable: Variable) -> bool:
            return {atom.is_made for atom in self.definitions(variable)} == {True}

        return [item for item in self.mentions if self.sort_of(item) in CLASS_SORTS and not is_computed(item)]

    @cached_property
    def roots_first(self) -> list[Variable]:
        """The given ones: the ops that nothing uses, then the other ops, and then the rest."""

        def is_operand(variable: Variable, atom: Atom) -> bool:
            if atom.result is variable:
                return atom.head == "vec-get"
            return atom.head == "vec-of" or self.book.is_node(atom.head)

        def lateness(variable: Variable) -> int:
            if not self.definitions(variable):
                return 2
            return any(is_operand(variable, atom) for atom in self.mentions[variable] if not atom.is_made)

        return sorted(self.given, key=lateness)


def entry_of(action: Group) -> Group:
    """The row or the function's entry that an action is about."""
    return action[1] if action.head == "set" and isinstance(action[1], Group) else action
