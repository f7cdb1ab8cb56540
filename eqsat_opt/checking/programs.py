"""Random programs on which a rule should fire."""

from contextlib import suppress

from eqsat_opt.checking.building import Builder
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.proposals import PROPOSERS
from eqsat_opt.checking.queries import Query
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.types import Type

type Program = tuple[Term, ...]
"""The values that a rule speaks of. Each is a result of the program."""

_USUAL_UNFOLDINGS = 5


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
        self.unfoldings: dict[Query, float] = {}
        """With weights, which fall while they give no program."""
        self.trials = 0
        names = [word for word in self.dice.words if "." in word]
        self.may_be_scalar = all(name.startswith(("arith.", "math.")) for name in names)

    def programs(self, count: int, attempts: int) -> list[Program]:
        """Up to `count` new ones, the small ones first. Fewer come if the guards are hard to meet."""
        found: list[Program] = []
        with suppress(Mismatch):
            query = Query.of(self.stock.book, self.clause)
            for attempt in range(attempts):
                size = min(1.0, max(len(self.seen) / 20, attempt / 100))
                # With no luck so far, the guards may ask for what only egglog can see.
                is_stuck = not self.seen and attempt > 0.9 * attempts
                unfolding = self._unfolding(query)
                self.unfoldings[unfolding] *= 0.8
                with suppress(Mismatch):
                    program = self._program(unfolding, size, is_stuck)
                    self.unfoldings[unfolding] = 1
                    found += [program] if program and program not in self.seen else []
                    self.seen.add(program)
                if len(found) == count:
                    break
        return found

    def _unfolding(self, query: Query) -> Query:
        if self.dice.chance(_USUAL_UNFOLDINGS / (len(self.unfoldings) + _USUAL_UNFOLDINGS)):
            unfolding = self.stock.unfolder(self.is_fast_math).some(query, self.dice)
            self.unfoldings.setdefault(unfolding, 1)
            return unfolding
        return self.dice.choices(
            list(self.unfoldings), [weight + 0.01 for weight in self.unfoldings.values()]
        )[0]

    def builder(self, query: Query) -> Builder:
        return Builder(query, self.stock, self.dice, self.clause.name, PROPOSERS)

    def _program(self, query: Query, size: float, is_stuck: bool) -> Program:
        dice = self.dice
        dice.begin(size)
        builder = self.builder(query)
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
        # The first two are the smallest that a counterexample can be.
        shape = dice.shape() if self.trials > 2 else ()
        is_scalar = self.may_be_scalar and dice.chance(0.5 if dice.words else 0.05)
        return builder.program(Type(builder.element) if is_scalar else Type.tensor(shape, builder.element))
