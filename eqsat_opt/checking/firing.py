"""Lets egglog fire some rules on some programs, and collects what they claim."""

import time
from collections.abc import Callable, Iterator, Sequence

from eqsat_opt.checking.programs import Program
from eqsat_opt.checking.rulebook import Clause, able_to_fire
from eqsat_opt.checking.stock import ELEMENTWISE, Stock
from eqsat_opt.egraph.claims import Claim, Record, Recorder
from eqsat_opt.egraph.rules.relevance import names_in
from eqsat_opt.egraph.rules.vocabulary import is_op_name
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.term_facts import TermFacts
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_term

_ROUNDS, _ROUNDS_WITH_UNIONS = 4, 24
_MOST_ROWS = 150_000
_SECONDS, _MEMORY_BYTES = 120, 2 << 30


class Firing:
    """It raises EgglogError if a rule fails, and Overrun if the rules do not end."""

    def __init__(
        self, supervisor: Supervisor, stock: Stock, clauses: Sequence[Clause], programs: Sequence[Program]
    ) -> None:
        book = stock.book
        self.stock, self.supervisor = stock, supervisor
        self.facts = self._facts(programs)
        present = self.facts.names() | names_in(book.globals.values())
        # Compiling a rule takes longer than running it on these programs.
        self.clauses = able_to_fire([*(item for item in book.clauses if item.is_core), *clauses], present)
        """A claim names its rule by its place here."""
        others = [clause for clause in self.clauses if not clause.is_core]
        self.unites_expressions = any(map(book.uses_normal_forms, others))
        self.makes_facts_about_new_ops = any(item.writes and not book.only_derives(item) for item in others)
        commands = [clause.command for clause in self.clauses]
        watched = {at for at, clause in enumerate(self.clauses) if not clause.is_core}
        # Chains of facts would take a round for each link.
        early = {
            at
            for at, clause in enumerate(self.clauses)
            if not self.unites_expressions and book.only_derives(clause) and clause.ruleset != "analysis"
        }
        self.recorder = Recorder(
            supervisor, book.vocabulary, book.declarations_for(commands), commands, watched, early
        )

    def records(self, may_hold: Callable[[Claim], bool], has_definitions: bool) -> Iterator[Record]:
        """What has been claimed, at the end or after each round."""
        self.supervisor.deadline, self.supervisor.memory_bytes = time.monotonic() + _SECONDS, _MEMORY_BYTES
        self.recorder.load(self.facts.text())
        if self.unites_expressions:
            yield from self._believing(may_hold)
        else:
            for _ in range(_ROUNDS if has_definitions or self.makes_facts_about_new_ops else 1):
                if not self._goes_on(self.recorder.step()):
                    break
        yield self.recorder.read()

    def _believing(self, may_hold: Callable[[Claim], bool]) -> Iterator[Record]:
        """The rules whose claims about affine expressions have all held unite those between rounds."""
        doubted: set[int] = set()
        for _ in range(_ROUNDS_WITH_UNIONS):
            progress = self.recorder.step(_ROUNDS)
            yield (record := self.recorder.read())
            affine = (claim for claim in record.claims if self.stock.book.sort_of(claim.left) == "Expr")
            doubted |= {claim.rule for claim in affine if not may_hold(claim)}
            self.recorder.believe({claim.rule for claim in record.claims} - doubted)
            if not self._goes_on(progress):
                break

    @staticmethod
    def _goes_on(progress: tuple[bool, int]) -> bool:
        has_changed, rows = progress
        return has_changed and rows <= _MOST_ROWS

    def _facts(self, programs: Sequence[Program]) -> TermFacts:
        """What loading them as functions would tell the rules."""
        stock, facts = self.stock, TermFacts(self.stock.book.vocabulary)
        for (head, args), value in stock.facts.items():
            facts.add(head, args, value)
        seen: set[Term] = set()
        for program in programs:
            operands = {item for term in program for item in stock.nodes_in(term.args)}
            for term in program:
                sort = stock.book.sort_of(term)
                if sort == "Expr" and term not in operands:
                    facts.add("affine-input", (0, term))
                elif sort == "Value" and term not in operands:
                    facts.add("input-operand", ("", term))
                else:
                    facts.add_term(sort, term)
            for node in stock.nodes_in(program, seen):
                if stock.book.sort_of(node) == "Value":
                    self._add_value(facts, node)
        return facts

    def _add_value(self, facts: TermFacts, node: Term) -> None:
        if node.name == "Val":
            facts.add("type-of", (node,), type_term(self.stock.inputs[node.args[0]].declared))
            facts.add("input-result", ("", node))
            return
        # An op of the input has a number too. These are negative, which keeps them apart from the inputs'.
        facts.add_action("(union _0 (Val (- -1 own'')))", ("Value",), (node,), facts.add_term("Value", node))
        op = node.args[0] if node.name == "Result" else node
        call = self.stock.call(op)
        if self.stock.takes_given_type(op.name):
            table, args = ("type-of", (node,)) if op is node else ("result-type", node.args)
            facts.add(table, args, type_term(self.stock.types[node]))
        name = call.name if call else op.name
        if is_op_name(name) and op.name not in (*ELEMENTWISE, "Constant", "Transpose"):
            facts.add("input-result", (name, node))
            for operand in call.operands if call else ():
                facts.add("input-operand", (name, operand))
