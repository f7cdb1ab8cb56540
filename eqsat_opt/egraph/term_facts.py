"""Loads many small, unlike terms. A command for each is slow, so their parts travel as rows of numbers."""

from typing import Any

from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.terms import Term

# Numbers below this travel as they are, and others by their place in a table.
_PLAIN = 1 << 12


class TermFacts:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.facts = Facts()
        self.numbers: dict[tuple[str, Any], int] = {}
        self.tables: dict[str, None] = {}
        self.relations: dict[tuple[str, tuple[str, ...]], str] = {}
        self.commands: list[str] = []

    def add(self, name: str, args: tuple[Any, ...], result: Any = None) -> None:
        """A relation's row, or a function's entry."""
        function = self.vocabulary.functions[name]
        entry = f"({name} {_places(len(args))})"
        if function.kind == "relation":
            self.add_action(entry, function.inputs, args)
        else:
            self.add_action(
                f"(set {entry} _{len(args)})", (*function.inputs, function.output), (*args, result)
            )

    def add_action(self, action: str, sorts: tuple[str, ...], args: tuple[Any, ...], *own: int) -> None:
        """`action` is over `_0`, `_1`, ..., and over `own''` if that number is given."""
        numbers = [*own, *(self.add_term(sort, arg) for sort, arg in zip(sorts, args, strict=True))]
        if (action, sorts) not in self.relations:
            relation = self.relations[action, sorts] = f"parts''{len(self.relations)}"
            keys = ["own''"] * len(own) + [f"key''{at}" for at in range(len(sorts))]
            lookups = " ".join(f"(= _{at} (numbered''{sort} key''{at}))" for at, sort in enumerate(sorts))
            self.commands += [
                f"(relation {relation} ({'i64 ' * len(keys)}))",
                f"(rule (({relation} {' '.join(keys)}) {lookups}) ({action}) :ruleset parts'' :no-decomp)",
            ]
        self.facts.add(f"({self.relations[action, sorts]}{f' {NUMBER}' * len(numbers)})", *numbers)

    def text(self) -> str:
        tables = [f"(function numbered''{sort} (i64) {sort} :merge old)" for sort in self.tables]
        run = "(run-schedule (saturate (run parts'')))"
        return "\n".join(["(ruleset parts'')", *tables, *self.commands, self.facts.text(), run])

    def names(self) -> set[str]:
        """The tables that get rows."""
        return {word.lstrip("(").rstrip(")") for action, _ in self.relations for word in action.split()}

    def add_term(self, sort: str, item: Any) -> int:
        """Its number."""
        if (sort, item) in self.numbers:
            return self.numbers[sort, item]
        number = self.numbers[sort, item] = len(self.numbers)
        self.tables[sort] = None
        entry = f"(numbered''{sort} own'')"
        if isinstance(item, Term):
            sorts = self.vocabulary.functions[item.name].inputs
            self.add_action(f"(set {entry} ({item.name} {_places(len(sorts))}))", sorts, item.args, number)
        elif isinstance(item, tuple) and item:
            sorts = self.vocabulary.sorts[sort][1:] * len(item)
            self.add_action(f"(set {entry} (vec-of {_places(len(item))}))", sorts, item, number)
        elif sort == "i64" and abs(item) < _PLAIN:
            self.facts.add(f"(set (numbered''i64 {NUMBER}) (- {NUMBER} {_PLAIN}))", number, item + _PLAIN)
        else:
            self.commands.append(f"(set (numbered''{sort} {number}) {write_term(item)})")
        return number


def _places(count: int) -> str:
    return " ".join(f"_{at}" for at in range(count))
