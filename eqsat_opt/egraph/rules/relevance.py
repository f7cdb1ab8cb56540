"""Finds the packaged rules that can fire on an input, so that a small file need not compile the others.

A rule can fire only if each table that it reads can get a row, from the input or from a rule that can fire.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, split_options
from eqsat_opt.egraph.rules.vocabulary import Vocabulary

# What the engine itself may add while the rules run.
_ADDED_BY_ENGINE = ("proposed-equal",)
_ADDED_BY_FOLDS = (
    "Constant",
    "Splat",
    "Dense",
    "Stored",
    "Int",
    "Float",
    "NegativeZero",
    "Text",
    "dense-integers",
)


class Relevance:
    def __init__(self, rules: Sequence[Group], primitives: Sequence[Group], vocabulary: Vocabulary) -> None:
        self.implied: dict[str, set[str]] = {str(command[1]): names_in(command[4:]) for command in primitives}
        self.implied |= {name: set(_ADDED_BY_FOLDS) for name in ("fold", "fold-results")}
        tables = {name for name, function in vocabulary.functions.items() if function.kind != "primitive"}
        shorthands = {name: item.expansion for name, item in vocabulary.functions.items() if item.expansion}
        self.implied |= {name: names_in([expansion]) for name, expansion in shorthands.items()}
        self.rules = [(_tables_read(rule, tables, shorthands), names_in(rule)) for rule in rules]

    def select(self, facts: str, always: Iterable[str]) -> tuple[list[int], set[str]]:
        """The positions of the rules that can fire, and the names that they, the facts and `always` use."""
        used: set[str] = set()
        self._use({*re.findall(r"\(([^\s()]+)", facts), *always, *_ADDED_BY_ENGINE}, used)
        waiting = self.rules
        while ready := [names for needs, names in waiting if needs <= used]:
            waiting = [item for item in waiting if not item[0] <= used]
            self._use(set().union(*ready), used)
        return [position for position, (needs, _) in enumerate(self.rules) if needs <= used], used

    def _use(self, names: set[str], used: set[str]) -> None:
        while names := names - used:
            used |= names
            names = {inner for name in names for inner in self.implied.get(name, ())}


def names_in(items: Iterable[Sexpr]) -> set[str]:
    """The functions that the expressions call, or name in a string."""
    names: set[str] = set()
    pending = list(items)
    while pending:
        item = pending.pop()
        if isinstance(item, Group):
            pending += item
            if item.head == "unstable-fn" and len(item) > 1:
                names.add(str(item[1]).strip('"'))
            names.add(item.head)
    return names


def _tables_read(rule: Group, tables: set[str], shorthands: Mapping[str, Sexpr]) -> set[str]:
    if rule.head == "birewrite":
        return set()
    arguments, options = split_options(rule)
    pending, read = [*arguments[:1], options.get(":when")], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Group):
            pending += item
            if item.head in shorthands:
                pending.append(shorthands[item.head])
            elif item.head in tables:
                read.add(item.head)
    return read
