"""Runs terms in the interpreter, and keeps track of where they are undefined."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from eqsat_opt.backend.arrays import Array, array_of, dtype_of, kind_of
from eqsat_opt.backend.interpreter import can_evaluate
from eqsat_opt.backend.interpreter.conversion import convert, doubled
from eqsat_opt.backend.interpreter.machine import Machine, Settings
from eqsat_opt.checking import elements, undefined
from eqsat_opt.checking.stock import ELEMENTWISE, NOWHERE, Stock, operation
from eqsat_opt.dialects import linalg
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.options import ACCESSES
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_from
from eqsat_opt.ir.affine import AffineMap, Dim
from eqsat_opt.ir.operations import Module, Operation, Region, Value
from eqsat_opt.ir.types import Type

MISFIT = "it makes an op whose operands do not fit it, which the optimizer leaves out"

# What a tensor.empty holds: nothing that a rule would guess.
_FILLER = np.array(7)


class NoMeaning(Exception):
    """The term cannot be run, whatever its inputs. The message says why."""


class Outcome(NamedTuple):
    value: Any
    """An array, or a list of them for an op with several results."""
    poison: Any = False
    trap: Any = False
    """Where the program has undefined behaviour."""
    scale: Any = 0.0
    """The largest float on the way, which says how much may have been lost by rounding."""

    @property
    def arrays(self) -> list[Array]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def is_lost(self) -> Array:
        return np.asarray(self.poison | self.trap)


class Mode(NamedTuple):
    in_lanes: bool = False
    """Each input is a row of scalars, and every op is elementwise."""
    over_reals: bool = False
    """A result that is not finite counts as poison."""
    in_doubles: bool = False
    wide_sums: bool = False


class Step(NamedTuple):
    op: Operation
    operands: tuple[Term, ...]


class Evaluator:
    """Knows the terms of one e-graph."""

    def __init__(self, stock: Stock, types: Mapping[Term, Term]) -> None:
        self.stock = stock
        self.types = {term: type_from(type) for term, type in types.items()}
        self.machines = {
            is_wide: Machine(Module(NOWHERE.source, Region([])), Settings(wide_sums=is_wide))
            for is_wide in (False, True)
        }
        self._steps: dict[tuple[Term, bool], Step] = {}
        self.call = cache(stock.call)

    def type_of(self, term: Term) -> Type:
        op = term.args[0] if term.name == "Result" else term
        if (
            term not in self.types
            and self.stock.takes_given_type(op.name)
            and (type := self.stock.type_of(term))
        ):
            self.types[term] = type
        if term not in self.types:
            raise NoMeaning(MISFIT)
        return self.types[term]

    def step(self, term: Term, in_doubles: bool) -> Step:
        if (term, in_doubles) not in self._steps:
            self._steps[term, in_doubles] = (
                self._generic(term) if term.name == generics.NAME else self._step(term, in_doubles)
            )
        return self._steps[term, in_doubles]

    def _result_types(self, term: Term) -> list[Type]:
        if self.stock.book.sort_of(term) == "Value":
            return [self.type_of(term)]
        results = (Term("Result", (term, at)) for at in range(1, 8))
        return [
            self.type_of(Term("Result", (term, 0))),
            *(self.types[item] for item in results if item in self.types),
        ]

    def _step(self, term: Term, in_doubles: bool) -> Step:
        if (call := self.call(term)) is None:
            raise NoMeaning(f"it makes a '{term.name}' that cannot be written as an op")
        if not can_evaluate(call.name):
            raise NoMeaning(f"the interpreter has no meaning for '{call.name}'")
        operands = (*call.operands, *call.operands[: call.name in linalg.ELEMENTWISE])
        types = [widened(type, in_doubles) for type in self._result_types(term)]
        values = [Value(widened(self.type_of(item), in_doubles)) for item in operands]
        blocks = [self.stock.calls.bodies[body].block for body in call.bodies]
        return Step(operation(call.name, values, types, call.attributes, blocks), operands)

    def _generic(self, term: Term) -> Step:
        reads, writes, iterators, body = term.args
        operands = tuple(map(_source, (*reads, *writes)))
        attributes = {
            "indexing_maps": tuple(
                AffineMap(len(iterators), 0, tuple(map(Dim, _dims(item)))) for item in (*reads, *writes)
            ),
            "iterator_types": iterators,
            linalg.SEGMENTS.name: (len(reads), len(writes)),
        }
        values = [Value(self.type_of(item)) for item in operands]
        block = self.stock.calls.bodies[body].block
        return Step(operation(generics.NAME, values, self._result_types(term), attributes, [block]), operands)


def widened(type: Type, in_doubles: bool) -> Type:
    return type.with_element("f64") if in_doubles and elements.kind(type.element) == "f" else type


def _source(access: Term) -> Term:
    source: Term = access.args[0]
    return Term("Result", (source, 0)) if access.name == "Fused" else source


def _dims(access: Term) -> list[int]:
    if any(result.name != "Dim" for result in access.args[1]):
        raise NoMeaning("it makes an indexing map whose results are not just dimensions")
    return [result.args[0] for result in access.args[1]]


class Run(dict[Term, Outcome]):
    """The outcome of each term on one set of inputs. It raises Error if an op cannot run on them."""

    def __init__(self, evaluator: Evaluator, inputs: Mapping[Term, Array], mode: Mode) -> None:
        super().__init__({term: Outcome(array) for term, array in inputs.items()})
        self.evaluator = evaluator
        self.mode = mode
        self.machine = evaluator.machines[mode.wide_sums]

    def __missing__(self, term: Term) -> Outcome:
        outcome = self[term] = self._outcome(term)
        return outcome

    def _outcome(self, term: Term) -> Outcome:
        match term.name:
            case "Constant":
                array = self._constant(term.args[1])
                return Outcome(array, self.mode.over_reals and bool(np.isnan(doubled(array)).any()))
            case "Result":
                whole = self[term.args[0]]
                return whole._replace(value=whole.value[term.args[1]])
            case "Blank" | "BlankLike":
                return Outcome(self._blank(term))
            case name if name in (*ACCESSES, "Fused"):
                return self._access(term)
        op, operands = self.evaluator.step(term, self.mode.in_doubles)
        given = [self[item] for item in operands]
        arrays = [item.value for item in given]
        if term.name in ELEMENTWISE:
            return self._elementwise(op, given)
        results = self.machine.apply(op, arrays, {}, self.mode.in_lanes)
        # Elements move, so one that is undefined spoils them all.
        poison = any(np.any(item.poison) for item in given)
        trap = any(np.any(item.trap) for item in given)
        is_value = self.evaluator.stock.book.sort_of(term) == "Value"
        outcome = Outcome(results[0] if is_value else results, poison, trap)
        if not self.mode.over_reals:
            return outcome
        sizes = [
            *(np.max(item.scale, initial=0) for item in given),
            *(_size(x).max(initial=0) for x in (*arrays, *results)),
        ]
        is_lost = poison or any(np.isnan(doubled(x)).any() for x in results)
        return outcome._replace(poison=is_lost, scale=max(sizes))

    def _elementwise(self, op: Operation, given: list[Outcome]) -> Outcome:
        arrays = [item.value for item in given]
        if (traps := undefined.traps(op.name, arrays)) is not False:
            # The interpreter would refuse the other elements too.
            arrays[1] = np.where(traps, np.ones((), arrays[1].dtype), arrays[1])
        (result,) = self.machine.apply(op, arrays, {}, self.mode.in_lanes)
        inherited = [item.poison for item in given]
        if elements.main_operand(op.name) and any(item is not False for item in inherited):
            inherited = [inherited[0], np.where(arrays[0], inherited[1], inherited[2])]
        flags = undefined.flags_of(op.attributes)
        poison = reduce(_either, inherited, undefined.poisons(op.name, flags, arrays, result))
        trap = reduce(_either, (item.trap for item in given), traps)
        if not self.mode.over_reals or kind_of(result.dtype) not in "fc":
            return Outcome(result, poison, trap)
        scale = reduce(np.maximum, (*(item.scale for item in given), *map(_size, (*arrays, result))))
        # Adding zero forgets the sign of a zero.
        return Outcome(
            np.asarray(result + np.zeros((), result.dtype)),
            poison | ~np.isfinite(doubled(result)),
            trap,
            scale,
        )

    def _constant(self, literal: Term) -> Array:
        type = widened(type_from(literal.args[-1]), self.mode.in_doubles)
        scalar = literal.args[0]
        literals = self.evaluator.stock.calls.literals
        is_float = elements.kind(type.element) == "f"
        if literal.name == "Splat" and scalar.name in ("Int", "Float") and is_float and type.is_static:
            # An integer in a float constant is taken as it was meant.
            array = convert(np.array(float(scalar.args[0]) + 0.0), dtype_of(type))
        elif not literals.is_valid(literal):
            raise NoMeaning("it makes a constant that does not fit its type, which the optimizer leaves out")
        else:
            written = literals.literal(literal)
            stored = (
                replace(written, type=replace(written.type, shape=())) if literal.name == "Splat" else written
            )
            array = convert(array_of(stored), dtype_of(type))
        return array if self.mode.in_lanes else np.broadcast_to(array, type.shape)

    def _blank(self, term: Term) -> Array:
        type = self.evaluator.type_of(term)
        shape = [self[term.args[0]].value.shape[dim] for dim in term.args[1]] if term.args[1:] else type.shape
        if min(shape, default=0) < 0:
            raise NoMeaning("it makes an empty tensor whose extents are not known")
        return np.broadcast_to(convert(_FILLER, dtype_of(widened(type, self.mode.in_doubles))), shape)

    def _access(self, term: Term) -> Outcome:
        """The element at each point of the loops."""
        source, dims = self[_source(term)], _dims(term)
        extents = dict(zip(dims, source.value.shape, strict=True))
        loops = [extents.get(dim, 1) for dim in range(max(dims, default=-1) + 1)]
        if term.args[2:] and term.args[2].args:
            loops = [
                extents.get(dim, max(extent, 1)) if extent < 0 else extent
                for dim, extent in enumerate(term.args[2].args[0])
            ]
        points = np.indices(loops)
        found = np.broadcast_to(source.value[tuple(points[dim] for dim in dims)], loops)
        return Outcome(
            np.zeros_like(found) if term.name == "Overwrite" else found,
            np.any(source.poison),
            np.any(source.trap),
        )


def _either(first: Any, second: Any) -> Any:
    return second if first is False else first if second is False else first | second


def _size(x: Array) -> Any:
    size = np.abs(doubled(x))
    return np.where(np.isfinite(size), size, 0)
