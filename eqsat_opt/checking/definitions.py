"""Meanings for ops that the interpreter lacks. The first rule that rewrites one into others defines it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eqsat_opt.backend.interpreter import can_evaluate
from eqsat_opt.checking.evaluation import Evaluator
from eqsat_opt.checking.rulebook import Clause, Rulebook
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, walk
from eqsat_opt.egraph.rules.vocabulary import is_op_name
from eqsat_opt.egraph.terms import Term


class Definitions:
    def __init__(self, book: Rulebook) -> None:
        self.book = book
        self.unknown = {
            name
            for name, function in book.functions.items()
            if book.is_node(name) and function.output == "Value" and not function.expansion
            if (not can_evaluate(name) if is_op_name(name) else name not in book.packaged_names)
        }
        self.clauses: dict[Clause, str] = {}
        """Each defining rule, with its op."""
        count = -1
        while count != len(self.clauses):
            count = len(self.clauses)
            for clause in book.clauses:
                if (name := self._defined_by(clause)) is not None:
                    self.clauses[clause] = name
                    self.unknown.remove(name)

    def _defined_by(self, clause: Clause) -> str | None:
        """Its left side is the op on distinct variables, and its right side is an op with a meaning."""
        ops = [name for name in clause.reads if self.book.is_node(name)]
        if len(ops) != 1 or ops[0] not in self.unknown or len(clause.unions) != 1 or clause.is_fast_math:
            return None
        patterns = [item for item in _groups(clause.query) if item.head == ops[0]]
        operands = [
            arg
            for arg, sort in zip(patterns[0][1:], self.book.functions[ops[0]].inputs, strict=True)
            if sort == "Value"
        ]
        variables = {arg for arg in operands if isinstance(arg, str)}
        is_general = len(patterns) == 1 and len(variables) == len(operands)
        is_lowering = isinstance(clause.unions[0].right, Group) and clause.makes.isdisjoint(self.unknown)
        return ops[0] if is_general and is_lowering else None

    def missing_from(self, clause: Clause) -> list[str]:
        return sorted((clause.reads | clause.makes) & self.unknown)

    def used_by(self, clause: Clause) -> list[Clause]:
        return [item for item, name in self.clauses.items() if name in clause.reads | clause.makes]

    def meanings(self, claims: Mapping[Clause, Sequence[Claim]], evaluator: Evaluator) -> "Meanings":
        defined = {claim.left: claim.right for clause in self.clauses for claim in claims.get(clause, ())}
        return Meanings(defined, evaluator)


class Meanings:
    def __init__(self, defined: Mapping[Term, Term], evaluator: Evaluator) -> None:
        self.defined = defined
        self.types = evaluator.types
        self.original: dict[Term, Term] = {}

    def applied(self, claim: Claim) -> Claim:
        """The claim with each defined op replaced by its meaning."""
        if not self.defined:
            return claim
        left = self._replaced(claim.left)
        self.original[left] = claim.left
        return claim._replace(left=left, right=self._replaced(claim.right))

    def _replaced(self, item: Any) -> Any:
        if not isinstance(item, Term):
            return tuple(map(self._replaced, item)) if isinstance(item, tuple) else item
        if item in self.defined and self.types.get(item) == self.types.get(self.defined[item]):
            return self._replaced(self.defined[item])
        term = Term(item.name, self._replaced(item.args))
        if item in self.types:
            self.types.setdefault(term, self.types[item])
        return term


def _groups(expressions: Iterable[Sexpr]) -> list[Group]:
    return [item for expression in expressions for item in walk(expression) if isinstance(item, Group)]
