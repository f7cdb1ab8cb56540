"""Orders the folds of a nest into passes over a row, and finds what stays in registers between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from eqsat_opt.backend.cuda.nests import Access, Counter, Definition, Fold, Nest, variables_in


@dataclass(frozen=True)
class Pass:
    folds: Sequence[Fold]
    writes: Sequence[Access]
    kept: Sequence[str] = ()
    """The variables that it leaves in registers for later passes."""

    @property
    def wanted(self) -> list[str]:
        return [
            *(total.updated for fold in self.folds for total in fold),
            *(each.name for each in self.writes),
        ]


def is_inner(nest: Nest, name: str) -> bool:
    return not nest.inner.isdisjoint(nest.loops_of(name))


def moves_along_row(nest: Nest, access: Access) -> bool:
    return not nest.inner.isdisjoint(nest.loops_in(*access.exprs))


def is_ordered(nest: Nest) -> bool:
    """Whether one thread must take a whole row, from its start to its end."""
    return any(not fold[0].merged for fold in nest.folds)


def row_counts(nest: Nest) -> tuple[int, int]:
    """Of rows, and of the points in one."""
    length = math.prod(nest.extents[loop] for loop in nest.inner)
    return math.prod(nest.extents) // length, length


def words_of(c_type: str) -> int:
    """How many registers a value takes."""
    return {"double": 2, "u64": 2, "long long": 2, "u128": 4}.get(c_type, 1)


def passes_of(nest: Nest) -> list[Pass]:
    """Each fold and each write along the row comes in the first pass that has the totals which it needs."""
    ready: dict[str, int] = {}

    def first_pass(names: Sequence[str]) -> int:
        return max((ready[name] for name in nest.needed(names, ready)[1]), default=0)

    folds: dict[Fold, int] = {}
    for fold in nest.folds:
        inputs = [name for total in fold for name in (total.updated, *variables_in(total.initial))]
        folds[fold] = first_pass(inputs)
        ready |= {total.name: folds[fold] + 1 for total in fold}
    writes = {write: first_pass([write.name]) for write in nest.writes if moves_along_row(nest, write)}
    return [
        Pass(
            [fold for fold in folds if folds[fold] == at], [write for write in writes if writes[write] == at]
        )
        for at in range(max([*folds.values(), *writes.values()]) + 1)
    ]


def with_kept_values(nest: Nest, passes: Sequence[Pass]) -> tuple[list[Pass], int]:
    """The passes if no value of a row is loaded or computed twice, and the most words a point then holds."""
    births: dict[str, int] = {}
    deaths: dict[str, int] = {}
    for at, each in enumerate(passes):
        definitions, reused = nest.needed(each.wanted, births, loads_ahead=True)
        deaths |= dict.fromkeys(reused, at)
        births |= {item.name: at for item in definitions if _is_worth_keeping(nest, item)}
    found, most_words = [], 1
    for at, each in enumerate(passes):
        kept = [name for name in deaths if births[name] == at]
        inherited = [name for name, last in deaths.items() if births[name] < at <= last]
        computed = nest.needed(each.wanted, deaths)[0]
        loaded = [item.name for item in computed if isinstance(item, Access) and is_inner(nest, item.name)]
        words = sum(words_of(nest.named[name].c_type) for name in (*inherited, *loaded, *kept))
        found.append(replace(each, kept=kept))
        most_words = max(most_words, words)
    return found, most_words


def _is_worth_keeping(nest: Nest, definition: Definition) -> bool:
    """An index is computed again. What is the same in every row, such as a scale, comes from the cache."""
    is_shared = nest.loops_of(definition.name) <= nest.inner and len(nest.inner) < len(nest.extents)
    return is_inner(nest, definition.name) and not is_shared and not isinstance(definition, Counter)
