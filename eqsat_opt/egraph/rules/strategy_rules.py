"""Adapts the rules that say how an op is divided over a mesh.

A strategy belongs to one op, and a class holds many. So such a rule matches a copy of the op whose operands
are stand-ins, each linked by `class-of` to the class that it stands for. Whatever else the rule asks about
the op or its operands, it asks of those classes.
"""

from collections.abc import Iterator
from itertools import count

from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, walk
from eqsat_opt.egraph.rules.vocabulary import Vocabulary

RULESET = "sharding"
CLASS_OF = "class-of"

_SHARDING_FACTS = frozenset(
    """planned planned-op planned-operand planned-attribute Nest lines-up runs-over reduces-by
    is-linear-in reads-halo reads-shifted strategy-gives strategy-needs may-be-sharded reshards""".split()  # noqa: SIM905
)
_TYPE_FACTS = ("type-of", "shape", "rank", "element-type")


def has_sharding_rules(vocabulary: Vocabulary) -> bool:
    return "strategy-gives" in vocabulary.functions


def is_strategy_rule(query: Group, actions: Group, vocabulary: Vocabulary) -> bool:
    return has_sharding_rules(vocabulary) and any(
        isinstance(item, Group) and item.head in _SHARDING_FACTS
        for part in (query, actions)
        for item in walk(part)
    )


def asking_classes(query: Group, vocabulary: Vocabulary) -> Group:
    return group(_Query(query, vocabulary).facts(), query)


class _Query:
    def __init__(self, query: Group, vocabulary: Vocabulary) -> None:
        self.query = query
        self.functions = vocabulary.functions
        self.numbers = count()
        calls = [fact for fact in query if isinstance(fact, Group)]
        self.planned = [fact[1] for fact in calls if fact.head.startswith("planned") and fact[1:]]
        self.stand_ins = [*self.planned, *(fact[-1] for fact in calls if fact.head == "planned-operand")]
        self.others: list[Sexpr] = []

    def facts(self) -> Iterator[Sexpr]:
        unmatched = list(self.planned)
        for fact in self.query:
            sides = fact[1:] if isinstance(fact, Group) and fact.head == "=" else []
            pattern = next(filter(self._is_value_term, sides), None)
            value = next((side for side in sides if side in unmatched), None)
            if isinstance(pattern, Group) and value:
                unmatched = [item for item in unmatched if item != value]
                yield group(["=", value, self._op(pattern)], fact)
            else:
                self.others.append(fact)
        yield from map(self._about_classes, self.others)

    def _is_value_term(self, item: Sexpr) -> bool:
        function = self.functions.get(item.head) if isinstance(item, Group) else None
        return function is not None and function.output == "Value"

    def _op(self, pattern: Group) -> Group:
        """A pattern in the place of an operand becomes a fact of its own."""
        function = self.functions.get(pattern.head)
        parts: list[Sexpr] = [pattern[0]]
        for item, sort in zip(pattern[1:], function.inputs if function else (), strict=False):
            if sort == "Value" and isinstance(item, Group):
                operand = f"operand{VARIABLE_SUFFIX}{next(self.numbers)}"
                self.others.append(group(["=", operand, item], item))
                item = operand
            self.stand_ins += [item] if sort == "Value" else []
            parts.append(self._op(item) if sort == "Results" and isinstance(item, Group) else item)
        return group(parts, pattern)

    def _about_classes(self, item: Sexpr) -> Sexpr:
        if isinstance(item, str):
            return group([CLASS_OF, item], item) if item in self.stand_ins else item
        if not item or item.head in _SHARDING_FACTS or item.head in _TYPE_FACTS:
            return item
        return group([item[0], *map(self._about_classes, item[1:])], item)
