"""Random programs on which a rule should fire."""

from collections.abc import Set
from contextlib import suppress
from functools import cached_property

from eqsat_opt.checking.building import Builder
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.exploring import Explorer
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.queries import Query
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.types import Type

type Program = tuple[Term, ...]
"""The values that a rule speaks of. Each is a result of the program."""


class Generator:
    def __init__(self, stock: Stock, clause: Clause, is_fast_math: bool) -> None:
        self.is_fast_math = is_fast_math
        self.stock = stock
        self.clause = clause
        self.dice = Dice(clause.name.rpartition("/")[2])
        # A user's helpers may hold the numbers that matter.
        helpers = [item for item in stock.book.suppliers([clause]) if not stock.book.is_packaged(item)]
        self.dice.learn(clause.words.union(*(item.words for item in helpers)))
        self.seen: set[Program] = set()
        self.untried: dict[Program, Query] = {}
        """Those that the rule has not met yet, each with the unfolding that it came from."""
        self.trials = 0
        names = [word for word in self.dice.words if "." in word]
        self.may_be_scalar = all(name.startswith(("arith.", "math.")) for name in names)

    def programs(self, count: int, attempts: int) -> list[Program]:
        """Up to `count` new ones, the small ones first. Fewer come if the guards are hard to meet."""
        found: list[Program] = []
        with suppress(Mismatch):
            for attempt in range(attempts):
                size = min(1.0, max(len(self.seen) / 20, attempt / 100))
                # With no luck so far, the guards may ask for what only egglog can see.
                is_stuck = not self.seen and attempt > 0.9 * attempts
                unfolding, program = self._explorer.next(), None
                with suppress(Mismatch):
                    program = self._program(unfolding, size, is_stuck)
                self._explorer.note_attempt(unfolding, gave_program=program is not None)
                if program and program not in self.seen:
                    found.append(program)
                    self.seen.add(program)
                    self.untried[program] = unfolding
                if len(found) == count:
                    break
        return found

    def note_matches(self, matched: Set[Term]) -> None:
        """Takes the terms on which the rule has fired, of the programs since the last call."""
        for program, unfolding in self.untried.items():
            self._explorer.note_firing(unfolding, has_fired=not matched.isdisjoint(program))
        self.untried.clear()

    @cached_property
    def _explorer(self) -> Explorer:
        """Raises Mismatch if the rule's query contradicts itself."""
        return Explorer(
            self.stock.unfolder(self.is_fast_math), Query.of(self.stock.book, self.clause), self.dice
        )

    def _program(self, query: Query, size: float, is_stuck: bool) -> Program:
        dice = self.dice
        dice.begin(size)
        builder = Builder(query, self.stock, dice, self.clause.name)
        self.trials += 1
        if self.trials % 3:
            # Each element type in turn, and the two usual ones more often.
            builder.element = dice.elements[(self.trials * 2 // 3) % len(dice.elements)]
        else:
            builder.element = dice.choice(dice.elements[:2])
        if is_stuck:
            builder.blur, builder.is_lenient = dice.choice((0, 0.5, 1)), True
        elif "shape" in self.clause.reads and dice.chance(0.2 * size):
            # Extents that differ are equal to a guard once they are dynamic.
            builder.blur, builder.is_lenient = 1, True
        elif dice.chance(0.1 * size):
            builder.blur = dice.choice((0.5, 1))
        if self.trials > 2 and dice.chance(0.2):
            builder.sharing = 0.5
        # The first two are the smallest that a counterexample can be.
        shape = dice.shape() if self.trials > 2 else ()
        is_scalar = self.may_be_scalar and dice.chance(0.5 if dice.words else 0.05)
        return builder.program(Type(builder.element) if is_scalar else Type.tensor(shape, builder.element))
