"""Builds one random program that a query matches, from its root down to its inputs."""

import string
from dataclasses import replace
from functools import partial
from typing import Any

from eqsat_opt.checking.choosing import MOST_ELEMENTS, Chooser
from eqsat_opt.checking.derivation import TYPE_FACTS
from eqsat_opt.checking.dice import Dice, Ints
from eqsat_opt.checking.drafts import Draft
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.proposals import proposer_for
from eqsat_opt.checking.queries import Atom, Query, Variable
from eqsat_opt.checking.stock import Input, Stock
from eqsat_opt.checking.wishes import adapted, varied
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import CLASS_SORTS, Term
from eqsat_opt.ir.types import DYNAMIC, Type

_MOST_NESTED = 12
# What a value may be that the query only asks a helper about.
_LIKELY_OPS = ("Constant", "Constant", "Unary", "Binary", "Transpose", "Broadcast", "stablehlo.reshape")


class Builder(Chooser):
    def __init__(self, query: Query, stock: Stock, dice: Dice, owner: str) -> None:
        """`owner` is the rule that the program is for."""
        super().__init__(query, stock, dice)
        self.owner = owner
        self.blur = 0.0
        """The chance that an input leaves an extent dynamic."""
        self.sharing = 0.0
        """The chance that a value which the query leaves open is one that is used elsewhere too."""
        self.names: set[str] = set()
        self.building: set[Variable] = set()

    def program(self, want: Type) -> tuple[Term, ...]:
        """The terms of the query's values and expressions."""
        self.start()
        for variable in self.query.roots_first:
            self.build(variable, want)
        self.match_tables()
        return tuple(self.values[variable] for variable in self.query.given)

    def build(self, arg: Any, want: Type, content: Ints | None = None, is_index: bool = False) -> Any:
        """The term of `arg`, which has the type `want` if the query allows that."""
        if self.get(arg) is None:
            if arg in self.building:
                raise Mismatch
            self.building.add(arg)
            want = adapted(self, arg, want)
            if definition := self.query.definition(arg):
                self.fill(definition, want, content)
            elif self.query.sort_of(arg) == "Expr":
                # It is built as any operand would be.
                self.fill(Atom("Verbatim", (arg,), Variable()), want)
            elif content is None and (twin := self._twin(arg, want)):
                self.bind(arg, twin)
            elif head := self._head_for(arg):
                self.bind(arg, self.fresh(head, want, content))
            else:
                self._input(arg, want, content, is_index)
        if (term := self.get(arg)) is None:
            raise Mismatch
        return term

    def fill(self, atom: Atom, want: Type, content: Ints | None = None) -> None:
        draft = Draft(self, atom, want, content)
        try:
            proposer_for(self.book, atom.head)(draft)
        except (IndexError, ZeroDivisionError, ValueError):
            # The rule has fixed attributes that do not fit what was chosen.
            raise Mismatch from None
        for at, sort in enumerate(self.book.functions[atom.head].inputs):
            if sort in CLASS_SORTS:
                self.build(atom.args[at], want)
            else:
                self.need(atom.args[at], partial(self.any_of, sort))

    def fresh(self, head: str, want: Type, content: Ints | None = None) -> Term:
        """An op that the query says nothing about."""
        atom = Atom(head, tuple(Variable() for _ in self.book.functions[head].inputs), Variable())
        self.fill(atom, want, content)
        term = self.checked(Term(head, tuple(map(self.get, atom.args))))
        if self.book.functions[head].output == "Results" and want.is_tensor:
            self.checked(Term("Result", (term, 0)))
        return term

    def _twin(self, variable: Variable, want: Type) -> Term | None:
        """Now and then, a value that the program has already. Some rules fire, or fail, only then."""
        if self.query.sort_of(variable) not in ("Value", None) or not self.dice.chance(self.sharing):
            return None
        values = (value for value in self.values.values() if isinstance(value, Term))
        alike = [value for value in values if self.stock.types.get(value) == want]
        return self.dice.choice(alike) if alike else None

    def _head_for(self, variable: Variable) -> str | None:
        """The op for a variable that the query matches against none, or None for an input."""
        sort = self.query.sort_of(variable)
        mentions = self.query.mentions.get(variable, [])
        if sort in ("Results", "Access"):
            return "Read" if sort == "Access" else self.dice.choice(("stablehlo.reduce", "linalg.generic"))
        for atom in mentions:
            if atom.head == "input-result" and (function := self.book.functions.get(self.get(atom.args[0]))):
                expansion = function.expansion
                head = expansion.head if isinstance(expansion, Group) else self.get(atom.args[0])
                return head if function.output == "Value" else "Result"
        is_judged = any(self.book.is_table(atom.head) and atom.head not in TYPE_FACTS for atom in mentions)
        if is_judged and len(self.building) < _MOST_NESTED and self.dice.chance(0.3):
            return self.dice.choice(_LIKELY_OPS)
        return None

    def _input(self, variable: Variable, want: Type, content: Ints | None, is_index: bool) -> None:
        taken = self.names | {item.name for item in self.query.mentions}
        free = (letter for letter in string.ascii_letters if letter not in taken)
        name = variable.name.lstrip("_") or next(free, "v")
        self.names.add(name)
        wants = iter([want])

        def propose() -> Term:
            type = next(wants, None) or varied(self.dice, want)
            if min(type.shape, default=0) < 0 or type.size > MOST_ELEMENTS:
                raise Mismatch
            shape = tuple(DYNAMIC if self.dice.chance(self.blur) else extent for extent in type.shape)
            return self.stock.input(
                Input(name, type, replace(type, shape=shape), self.owner, content, is_index)
            )

        self.need(variable, propose)
