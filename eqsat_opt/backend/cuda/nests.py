"""Loop nests: what a kernel computes, before anything is said about threads."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from eqsat_opt.backend.cuda.elements import Element
from eqsat_opt.backend.cuda.indices import (
    FIRST_SYMBOL,
    ZERO,
    at_point,
    collected,
    dims_of,
    terms_of,
    variable_name,
)
from eqsat_opt.ir.affine import AffineExpr, Dim

_VARIABLE = re.compile(r"\b[corstvxy]\d+\b")


@dataclass(frozen=True)
class Parameter:
    """An array that a kernel takes: contiguous, and aligned to 16 bytes."""

    name: str
    element: Element
    is_output: bool = False

    @property
    def c_type(self) -> str:
        return f"{'' if self.is_output else 'const '}{self.element.c_type}*"


@dataclass(frozen=True)
class Access:
    """Ties a variable to the element of `array` at `offset`, wherever no guard is negative."""

    name: str
    array: Parameter
    offset: AffineExpr
    guards: tuple[AffineExpr, ...] = ()
    atomic: Literal["", "add", "replace"] = ""
    """How a write meets others to its element. One that replaces is computed from the variable `old`."""
    old: str = ""

    @property
    def c_type(self) -> str:
        return self.array.element.c_type

    @property
    def exprs(self) -> tuple[AffineExpr, ...]:
        return self.offset, *self.guards

    def mapped(self, change: Callable[[AffineExpr], AffineExpr]) -> Self:
        return replace(self, offset=change(self.offset), guards=tuple(map(change, self.guards)))


@dataclass(frozen=True)
class Counter:
    """An index as a value."""

    name: str
    value: AffineExpr
    c_type = "u64"

    @property
    def exprs(self) -> tuple[AffineExpr, ...]:
        return (self.value,)

    def mapped(self, change: Callable[[AffineExpr], AffineExpr]) -> Self:
        return replace(self, value=change(self.value))


@dataclass(frozen=True)
class Statement:
    name: str
    c_type: str
    text: str
    exprs = ()

    def mapped(self, _: Callable[[AffineExpr], AffineExpr]) -> Self:
        return self


type Definition = Access | Counter | Statement


@dataclass(frozen=True)
class Total:
    """One value of a fold, which is `name` at the end. All but `initial` are names of variables.

    It starts as `initial`, and at each point goes from `running` to `updated`. Unless the fold is ordered,
    the parts `running` and `other` of two threads give `merged`.
    """

    name: str
    element: Element
    initial: str
    running: str
    updated: str
    other: str = ""
    merged: str = ""


type Fold = tuple[Total, ...]


@dataclass(frozen=True)
class Nest:
    """At each point, `writes` store the variables that they name.

    Folds run over the `inner` loops. In a nest without folds, one thread runs those loops in order.
    """

    extents: tuple[int, ...]
    arrays: tuple[Parameter, ...]
    definitions: tuple[Definition, ...]
    """Each uses only earlier ones, and the variables of folds."""
    writes: tuple[Access, ...]
    inner: frozenset[int] = frozenset()
    folds: tuple[Fold, ...] = ()
    may_collide: bool = False
    """Whether several points may write one element."""

    @cached_property
    def reads(self) -> list[Access]:
        return [each for each in self.definitions if isinstance(each, Access)]

    @property
    def outer_extents(self) -> tuple[int, ...]:
        """Once the nest is merged, the inner loops come last."""
        return self.extents[: len(self.extents) - len(self.inner)]

    @property
    def totals(self) -> list[Total]:
        return [total for fold in self.folds for total in fold]

    @cached_property
    def named(self) -> dict[str, Definition]:
        return {each.name: each for each in self.definitions}

    @cached_property
    def _loops(self) -> dict[str, frozenset[int]]:
        every = frozenset(range(len(self.extents)))
        loops = {total.name: every - self.inner for total in self.totals}
        loops |= {name: every for total in self.totals for name in (total.running, total.other)}
        loops |= {write.old: every for write in self.writes}
        for each in self.definitions:
            own = frozenset(dim for expr in each.exprs for dim in dims_of(expr) if dim < FIRST_SYMBOL)
            loops[each.name] = own.union(*(loops[name] for name in uses(each)))
        return loops

    def loops_of(self, name: str) -> frozenset[int]:
        """The loops along which a variable can change."""
        return self._loops[name]

    def loops_in(self, *exprs: AffineExpr) -> frozenset[int]:
        return frozenset[int]().union(
            *(
                self._loops[variable_name(dim)] if dim >= FIRST_SYMBOL else {dim}
                for expr in exprs
                for dim in dims_of(expr)
            )
        )

    def needed(
        self, wanted: Iterable[str], known: Collection[str] = (), loads_ahead: bool = False
    ) -> tuple[list[Definition], list[str]]:
        """The definitions that lead from `known` to `wanted`, in order, and the known variables they use.

        With `loads_ahead`, what only the indices of reads need is left out.
        """
        seen, pending = set[str](), list(wanted)
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                each = self.named.get(name)
                if each and name not in known and not (loads_ahead and isinstance(each, Access)):
                    pending += uses(each)
        definitions = [each for each in self.definitions if each.name in seen and each.name not in known]
        return definitions, sorted(name for name in seen if name in known)

    def pruned(self) -> Self:
        """Without the definitions, folds and arrays that no write needs."""
        wanted = [name for write in self.writes for name in (write.name, *uses(write))]
        folds: list[Fold] = []
        for fold in reversed(self.folds):
            if self.needed(wanted, [total.name for total in fold])[1]:
                folds.insert(0, fold)
                for total in fold:
                    wanted += [total.updated, total.merged, *variables_in(total.initial)]
        definitions = self.needed(wanted)[0]
        used = {each.array for each in (*definitions, *self.writes) if isinstance(each, Access)}
        arrays = tuple(array for array in self.arrays if array in used)
        return replace(self, arrays=arrays, definitions=tuple(definitions), folds=tuple(folds))

    def with_loops(self, groups: Sequence[Sequence[int]]) -> Self:
        """One loop for each group of loops, outermost first, that every index steps through evenly."""
        extents = [1] * len(groups)
        point: list[AffineExpr] = [ZERO] * len(self.extents)
        for position, group in enumerate(groups):
            for loop in group:
                extents[position] *= self.extents[loop]
            point[group[-1]] = Dim(position, extents[position])

        def moved(expr: AffineExpr) -> AffineExpr:
            return collected([(at_point(expr, point), 1)])

        return replace(
            self,
            extents=tuple(extents),
            definitions=tuple(each.mapped(moved) for each in self.definitions),
            writes=tuple(write.mapped(moved) for write in self.writes),
            inner=frozenset(position for position, group in enumerate(groups) if group[0] in self.inner),
        )

    def merged(self, order: Sequence[int] | None = None) -> Self:
        """The same nest with the fewest loops. They come in `order`, but the inner ones last."""
        exprs = {expr for each in (*self.definitions, *self.writes) for expr in each.exprs}
        sums = [terms_of(expr)[0] for expr in exprs]
        divided = {
            dim for terms in sums for term in terms if not isinstance(term, Dim) for dim in dims_of(term)
        }

        def continues(*pair: int) -> bool:
            outer, inner = (Dim(loop, self.extents[loop]) for loop in pair)
            return (
                (pair[0] in self.inner) == (pair[1] in self.inner)
                and divided.isdisjoint(pair)
                and all(terms.get(outer, 0) == terms.get(inner, 0) * self.extents[pair[1]] for terms in sums)
            )

        groups: list[list[int]] = []
        for loop in sorted(order or range(len(self.extents)), key=lambda loop: loop in self.inner):
            if self.extents[loop] == 1:
                continue
            if groups and continues(groups[-1][-1], loop):
                groups[-1].append(loop)
            else:
                groups.append([loop])
        return self.with_loops(groups)


def variables_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def uses(definition: Definition) -> list[str]:
    """The variables that a definition, or the index of a write, is computed from."""
    if isinstance(definition, Statement):
        return variables_in(definition.text)
    return [variable_name(dim) for expr in definition.exprs for dim in dims_of(expr) if dim >= FIRST_SYMBOL]
