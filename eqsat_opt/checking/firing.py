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
        self,
        supervisor: Supervisor,
        stock: Stock,
        clauses: Sequence[Clause],
        programs: Sequence[Program],
        keeps_order: bool,
    ) -> None:
        book = stock.book
        self.stock, self.supervisor = stock, supervisor
        self.facts = self._facts(programs)
        present = self.facts.names() | names_in(book.globals.values())
        # Compiling a rule takes longer than running it on these programs.
        self.clauses = able_to_fire([*(item for item in book.clauses if item.is_core), *clauses], present)
        """A claim names its rule by its place here."""
        commands = [clause.command for clause in self.clauses]
        watched = {at for at, clause in enumerate(self.clauses) if not clause.is_core}
        # Chains of facts would take a round for each link.
        early = {
            at
            for at, clause in enumerate(self.clauses)
            if not keeps_order and book.only_derives(clause) and clause.ruleset != "analysis"
        }
        self.recorder = Recorder(
            supervisor, book.vocabulary, book.declarations_for(commands), commands, watched, early
        )

    def records(self, is_deep: bool, is_sound: Callable[[Claim], bool] | None) -> Iterator[Record]:
        """With `is_sound`, the rules that it never doubts unite affine expressions between rounds."""
        self.supervisor.deadline, self.supervisor.memory_bytes = time.monotonic() + _SECONDS, _MEMORY_BYTES
        self.recorder.load(self.facts.text())
        doubted: set[int] = set()
        for _ in range(_ROUNDS_WITH_UNIONS if is_sound else _ROUNDS if is_deep else 1):
            changed, rows = self.recorder.step(4 if is_sound else 1)
            if is_sound:
                yield (record := self.recorder.read())
                doubted |= {claim.rule for claim in record.claims if not is_sound(claim)}
                self.recorder.believe({claim.rule for claim in record.claims} - doubted)
            if not changed or rows > _MOST_ROWS:
                break
        yield self.recorder.read()

    def _facts(self, programs: Sequence[Program]) -> TermFacts:
        """What loading them as functions would tell the rules."""
        stock, facts = self.stock, TermFacts(self.stock.book.vocabulary)
        for (head, args), value in stock.facts.items():
            facts.add(head, args, value)
        seen: set[Term] = set()
        for program in programs:
            operands = {item for term in program for item in stock.nodes_in(term.args)}
            for term in program:
                sort = stock.book.functions[term.name].output
                if sort == "Expr" and term not in operands:
                    facts.add("affine-input", (0, term))
                elif sort == "Value" and term not in operands:
                    facts.add("input-operand", ("", term))
                else:
                    facts.add_term(sort, term)
            for node in stock.nodes_in(program, seen):
                if stock.book.functions[node.name].output == "Value":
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
