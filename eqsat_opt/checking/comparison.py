"""Tries a claim about values: runs both sides, and compares them as strictly as the contract asks."""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import (
    Array,
    bits_of,
    dtype_of,
    float_info,
    from_bits,
    has_dtype,
    kind_of,
    type_of,
)
from eqsat_opt.backend.interpreter.conversion import convert, doubled
from eqsat_opt.backend.interpreter.site import Unsupported
from eqsat_opt.checking import elements, sums, undefined, values
from eqsat_opt.checking.evaluation import Evaluator, NoMeaning, Outcome, Run, widened
from eqsat_opt.checking.findings import Counterexample, Finding, Holds
from eqsat_opt.checking.stock import ELEMENTWISE, WITH_PARAMETERS
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type

type Inputs = dict[Term, Array]
type Suggester = Callable[[Claim, Mapping[Term, Type]], Mapping[Term, int] | None]
"""Gives the bits of one element for each input, on which the claim may fail."""

_MOST_SHRINKING_RUNS = 400


class Leeway(Enum):
    NONE = ""
    SUM_ORDER = "up to the order of sums"
    COMPLEX = "on finite complex numbers"
    REALS = "over the reals"


class Judge:
    def __init__(self, evaluator: Evaluator, is_fast_math: bool, draws: int) -> None:
        self.evaluator = evaluator
        self.is_fast_math = is_fast_math
        self.draws = draws
        self.generator = np.random.default_rng(0)
        self.pointwise: dict[Any, list[Array] | None] = {}
        """For each elementwise claim, whatever its shapes, the scalars on which it fails."""

    def judge(self, claim: Claim, named: values.Numbers, suggest: Suggester | None) -> Finding:
        """`named` are the numbers in its rule. Raises NoMeaning if it cannot be tried."""
        with np.errstate(all="ignore"):
            return _Trial(self, claim, named, suggest).finding()


class _Trial:
    def __init__(self, judge: Judge, claim: Claim, named: values.Numbers, suggest: Suggester | None) -> None:
        self.judge, self.claim, self.suggest = judge, claim, suggest
        self.evaluator, self.stock, self.generator = judge.evaluator, judge.evaluator.stock, judge.generator
        self.left_nodes = list(self.stock.nodes_in(claim.left))
        self.nodes = list(self.stock.nodes_in((claim.left, claim.right)))
        self.inputs = {node: self.stock.inputs[node.args[0]] for node in self.nodes if node.name == "Val"}
        self.calls = {node: call for node in self.nodes if (call := self.evaluator.call(node))}
        self.types = {node: self.evaluator.types[node] for node in self.nodes if node in self.evaluator.types}
        splats = (
            node.args[1].args[0]
            for node in self.nodes
            if node.name == "Constant" and node.args[1].name == "Splat"
        )
        self.named = tuple(
            dict.fromkeys((*(item.args[0] for item in splats if item.name in ("Int", "Float")), *named))
        )[:8]
        self.flags = frozenset().union(
            *(
                undefined.flags_of(self.calls[node].attributes)
                for node in self.left_nodes
                if node in self.calls
            )
        )
        self.leeway = self._leeway()
        is_narrow = any(
            call.bodies or "bitcast" in call.name or "precision" in call.name for call in self.calls.values()
        )
        self.in_doubles = (
            self.leeway is Leeway.REALS
            and not is_narrow
            and not any(
                node.name == "linalg.generic" or elements.kind(self.types[node].element) == "c"
                for node in self.nodes
                if node in self.types or node.name == "linalg.generic"
            )
        )
        self.was_defined = False
        self.obstacle = "its left side was never defined"

    def _leeway(self) -> Leeway:
        kinds = {elements.kind(type.element) for type in self.types.values()}
        if kinds & {"f", "c"} and (self.judge.is_fast_math or self._may_regroup()):
            return Leeway.REALS
        if "c" in kinds:
            return Leeway.COMPLEX
        is_open = sums.is_order_open(self.evaluator, self.left_nodes, self.nodes)
        return Leeway.SUM_ORDER if is_open else Leeway.NONE

    def _may_regroup(self) -> bool:
        """Whether each float op that the rule replaces has a flag that lets it round in another way."""
        kept = set(self.stock.nodes_in(self.claim.right))
        flags = [
            self.calls[node].attributes["fastmath"]
            for node in self.left_nodes
            if node not in kept and node in self.calls and "fastmath" in self.calls[node].attributes
        ]
        return bool(flags) and all(item & undefined.REGROUPING_FLAGS for item in flags)

    def finding(self) -> Finding:
        left, right = self.claim.left, self.claim.right
        self._require_dtypes(self.left_nodes)
        if self.stock.book.functions[left.name].output == "Value":
            first = self.evaluator.type_of(left)
            if self.stock.takes_given_type(right.name):
                # With no shape rule to stop it, the optimizer takes even an op that cannot run.
                self.evaluator.types.setdefault(right, self.stock.type_of(right) or first)
            second = self.evaluator.type_of(right)
            if not first.is_compatible_with(second):
                return self._counterexample(self._drawn(0), f"the types differ: {first} and {second}")
            if first != second:
                raise NoMeaning("one side has a more static type than the other, so they are never united")
        self._require_dtypes(self.nodes)
        if remark := self._invalid_op():
            return self._counterexample(self._drawn(0), remark)
        if (inputs := self._search()) is not None:
            return self._counterexample(inputs)
        if not self.was_defined:
            raise NoMeaning(self.obstacle)
        found = {item.type.element for item in self.inputs.values()} or {
            self.types[left].element for _ in [0] if left in self.types
        }
        return Holds(frozenset(found), self.leeway.value)

    def _require_dtypes(self, nodes: list[Term]) -> None:
        if not all(has_dtype(self.types[node]) for node in nodes if node in self.types):
            raise NoMeaning("it has values of a type that the interpreter lacks")

    def _invalid_op(self) -> str | None:
        for node, call in self.calls.items():
            if node.name in ELEMENTWISE and all(item in self.types for item in call.operands):
                operands = [self.types[item] for item in call.operands]
                if not elements.is_valid(call.name, operands, call.attributes):
                    type = operands[elements.main_operand(call.name)]
                    if node in self.left_nodes or not self._is_misuse(call.name, type.element):
                        raise NoMeaning(f"it makes a '{call.name}' of {type}, which MLIR does not allow")
                    return f"'{call.name}' does not take {type}"
        return None

    def _is_misuse(self, name: str, element: str) -> bool:
        """Whether it is an op on floats that got integers, or the reverse."""
        alike = ("f32",) if elements.is_inexact(element) else ("i1", "i32")
        return not any(elements.takes(name, other) for other in alike)

    # ---- The search

    def _search(self) -> Inputs | None:
        """Sampled values come first, since they are simpler than z3's."""
        if (inputs := self._sampled()) is not None:
            return inputs
        hints: Mapping[Term, int] | None = (
            self.stock.hints if self.inputs.keys() <= self.stock.hints.keys() else None
        )
        if hints is None and self.leeway is Leeway.NONE and self.suggest:
            hints = self.suggest(self.claim, self.evaluator.types)
        if hints and self._fails(inputs := self._filled([self._hinted(term, hints) for term in self.inputs])):
            return inputs
        return None

    def _sampled(self) -> Inputs | None:
        if self._is_pointwise:
            key = (
                self.leeway,
                self.claim.is_directed,
                self._outline(self.claim.left),
                self._outline(self.claim.right),
            )
            if key not in self.judge.pointwise:
                row = self._failing_scalars()
                if row is None and not self.was_defined:
                    return None
                self.judge.pointwise[key] = row
            self.was_defined, row = True, self.judge.pointwise[key]
            return None if row is None or not self._fails(self._filled(row)) else self._filled(row)
        draws = (self._drawn(number) for number in range(self.judge.draws if self.inputs else 1))
        return next(
            (inputs for number, inputs in enumerate(draws) if self._fails(inputs, is_generic=number < 2)),
            None,
        )

    def _hinted(self, term: Term, hints: Mapping[Term, int]) -> Array:
        bits = np.array(hints.get(term, 0), np.uint64)
        return convert(from_bits(bits, dtype_of(self.inputs[term].type)), self._dtype(term))

    @cached_property
    def _is_pointwise(self) -> bool:
        return (
            self.claim.left in self.types
            and self.leeway is not Leeway.COMPLEX
            and all(
                item.type.size and item.content is None and elements.kind(item.type.element) != "c"
                for item in self.inputs.values()
            )
            and all(type.is_static and type.size for type in self.types.values())
            and all(
                node.name == "Val"
                or (node.name == "Constant" and node.args[1].name == "Splat")
                or (node.name in ELEMENTWISE and node.args[0].args[1] not in WITH_PARAMETERS)
                for node in self.nodes
            )
        )

    def _outline(self, term: Term) -> Any:
        if term.name == "Val":
            return list(self.inputs).index(term), self.types[term].element
        if term.name == "Constant":
            return term.args[1].args[0], self.evaluator.type_of(term).element
        return term.args[0], *map(self._outline, term.args[1:])

    def _dtype(self, term: Term) -> Any:
        return dtype_of(widened(self.inputs[term].type, self.in_doubles))

    def _failing_scalars(self) -> list[Array] | None:
        dtypes = [self._dtype(term) for term in self.inputs]
        for number in range(4 if self.leeway is Leeway.REALS else 1):
            rows = (
                [self._array((1024,), dtype, number, 0) for dtype in dtypes]
                if self.leeway is Leeway.REALS
                else values.lanes(dtypes, self.named, self.generator)
            )
            failing = self._failures(dict(zip(self.inputs, rows, strict=True)), True, number < 2)
            if np.any(failing):
                at = int(np.argmax(failing))
                return [np.asarray(row[at]) for row in rows]
        return None

    def _filled(self, scalars: list[Array]) -> Inputs:
        return {
            term: np.full(item.type.shape, x, x.dtype)
            for (term, item), x in zip(self.inputs.items(), scalars, strict=True)
        }

    def _drawn(self, number: int) -> Inputs:
        inputs, start = {}, 0
        for term, item in self.inputs.items():
            shape, dtype = item.type.shape, self._dtype(term)
            if item.content is not None and len(item.content) == item.type.size:
                inputs[term] = convert(np.array(item.content, np.int64).reshape(shape), dtype)
            elif item.is_index:
                inputs[term] = convert(self.generator.integers(-1, 5, shape), dtype)
            else:
                inputs[term] = self._array(shape, dtype, number, start)
            start += item.type.size
        return inputs

    def _array(self, shape: tuple[int, ...], dtype: Any, number: int, start: int) -> Array:
        """The first two draws have no special float."""
        if kind_of(dtype) in "fc" and self.leeway is not Leeway.NONE:
            if self.leeway is Leeway.SUM_ORDER:
                return values.whole(
                    shape, dtype, (math.inf, -math.inf, math.nan) * (number >= 2), self.generator
                )
            if number < 2 or dtype.kind == "c":
                return values.ordinary(shape, dtype, self.generator, is_positive=number == 1)
            around = tuple(value * factor for value in self.named for factor in (1, 2, -2, 0.5))
            return values.whole(shape, dtype, around * (number % 2), self.generator)
        if number == 0 and not self._is_pointwise:
            return values.distinct(shape, dtype, start, self.generator)
        if number == 1 and kind_of(dtype) == "f":
            return values.ordinary(shape, dtype, self.generator)
        return values.mixed(shape, dtype, self.named, self.generator)

    # ---- The comparison

    def _run(self, inputs: Inputs, in_lanes: bool = False) -> Run:
        is_real = self.leeway is Leeway.REALS
        return Run(self.evaluator, inputs, in_lanes, is_real, self.in_doubles, self.leeway is not Leeway.NONE)

    def _fails(self, inputs: Inputs, is_generic: bool = True) -> bool:
        return bool(np.any(self._failures(inputs, False, is_generic)))

    def _failures(self, inputs: Inputs, in_lanes: bool, is_generic: bool) -> Any:
        run = self._run(inputs, in_lanes)
        try:
            left = run[self.claim.left]
        except (Error, IndexError, ValueError) as error:
            self.obstacle = (
                f"its left side does not run: {error.message if isinstance(error, Error) else error}"
            )
            return False
        if not in_lanes and np.any(left.trap):
            return False
        is_asked = ~np.asarray(left.poison | left.trap)
        try:
            right = run[self.claim.right]
        except Unsupported as error:
            raise NoMeaning(error.message) from None
        except (Error, IndexError, ValueError):
            return self.claim.is_directed and is_asked.any()
        pairs = list(zip(_listed(left.value), _listed(right.value), strict=False))
        if not in_lanes and any(old.shape != new.shape for old, new in pairs):
            return True
        is_lost = np.asarray(right.poison | right.trap)
        if not self.claim.is_directed:
            is_asked = is_asked & ~is_lost
        self.was_defined |= bool(np.any(is_asked))
        failures = [
            is_asked & self._differences(old, new, left, right, is_lost, is_generic) for old, new in pairs
        ]
        return failures[0] if len(failures) == 1 else any(map(np.any, failures))

    def _differences(
        self, old: Array, new: Array, left: Outcome, right: Outcome, is_lost: Array, is_generic: bool
    ) -> Any:
        # Once elements have moved, it is not known which of them are poison.
        is_placed = is_lost.ndim > 0 or old.size <= 1 or bool(np.any(right.trap))
        if kind_of(old.dtype) not in "fc":
            return (bits_of(old) != bits_of(new)) & ~is_lost | (
                is_lost & is_placed & (self.leeway is not Leeway.REALS)
            )
        x, y, epsilon = doubled(old), doubled(new), float(float_info(old.dtype).eps)
        if self.leeway is Leeway.REALS:
            scale = np.maximum(left.scale, right.scale)
            tolerance = max(1e-6, math.sqrt(epsilon)) * np.abs(x) + 256 * epsilon * scale
            # A pole or an overflow on the way is no difference, but leaving a function's domain is.
            return np.isfinite(x) & np.where(
                is_lost, is_generic & np.isnan(y) & (scale < 1e30), ~(np.abs(x - y) <= tolerance)
            )
        agrees = (x == y) & (np.signbit(x.real) == np.signbit(y.real)) | np.isnan(x) & np.isnan(y)
        if self.leeway is not Leeway.NONE:
            scale = np.max(np.abs(x), where=np.isfinite(x), initial=1)
            is_close = (
                np.abs(x - y)
                <= (16 * epsilon if self.leeway is Leeway.SUM_ORDER else math.sqrt(epsilon)) * scale
            )
            agrees = agrees | (
                is_close & (x != y) if self.leeway is Leeway.SUM_ORDER else is_close | ~np.isfinite(x)
            )
        if "nsz" in self.flags:
            agrees = agrees | (x == y)
        return ~agrees & ~is_lost | (is_lost & is_placed)

    # ---- The counterexample

    def _counterexample(self, inputs: Inputs, remark: str = "") -> Counterexample:
        types = [item.declared for item in self.inputs.values()]
        places = {element: at for at, element in enumerate(elements.ELEMENTS)}
        size = (
            bool(remark),
            any(not type.is_static for type in types),
            any(not item.type.size for item in self.inputs.values()),
            len(self.nodes) + len(self.flags),
            sum(item.type.size + item.type.rank for item in self.inputs.values()),
            sum(places.get(type.element, len(places)) for type in self.types.values()),
        )

        def shrunk() -> Counterexample:
            with np.errstate(all="ignore"):
                least = inputs if remark else self._shrunk(inputs)
                shown = {
                    term: f"{_text(least[term])} : {item.declared}" for term, item in self.inputs.items()
                }
                left, right = (self._result(least, side) for side in (self.claim.left, self.claim.right))
            return Counterexample(self.claim, size, shown, (left, right), remark or self._remark())

        return Counterexample(self.claim, size, shrunk=shrunk)

    def _remark(self) -> str:
        if self.judge.is_fast_math and self.leeway is not Leeway.REALS:
            return "fast-math frees only floats: integers still wrap and round"
        return ""

    def _shrunk(self, inputs: Inputs) -> Inputs:
        budget = iter(range(_MOST_SHRINKING_RUNS))
        is_generic = not self._fails(inputs, is_generic=False)

        def candidates() -> Iterator[Inputs]:
            for term, item in self.inputs.items():
                for array in values.simpler(inputs[term]) if item.content is None else ():
                    if self._may_hold(array, is_generic):
                        yield inputs | {term: array}

        while better := next(
            (item for item, _ in zip(candidates(), budget, strict=False) if self._fails(item, is_generic)),
            None,
        ):
            inputs = better
        return inputs

    def _may_hold(self, array: Array, is_generic: bool) -> bool:
        """Whether a simpler input is still one that the claim is held to."""
        if self.leeway is Leeway.NONE or kind_of(array.dtype) not in "fc":
            return True
        sizes = np.abs(doubled(array))
        is_special = ~np.isfinite(sizes) & (self.leeway is Leeway.SUM_ORDER)
        return bool(np.all(is_special | (sizes <= 8) & ((sizes >= 1 / 16) | (sizes == 0) & (not is_generic))))

    def _result(self, inputs: Inputs, side: Term) -> str:
        try:
            outcome = self._run(inputs)[side]
        except (Error, IndexError, ValueError, NoMeaning) as error:
            return f"an error: {error.message if isinstance(error, Error) else error}"
        if np.any(outcome.trap):
            return "undefined behaviour"
        if np.any(outcome.poison) and self.leeway is not Leeway.REALS:
            return (
                "poison" if np.all(outcome.poison) else f"poison at {np.argwhere(outcome.poison)[0].tolist()}"
            )
        type = self.types.get(side)
        return ", ".join(
            f"{_text(x)} : {type if type and type.is_static else type_of(x)}" for x in _listed(outcome.value)
        )


def _listed(value: Any) -> list[Array]:
    return value if isinstance(value, list) else [value]


def _text(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_text(array[at, ...]) for at in range(len(array)))}]"
    text = str(array[()]).lower()
    return f"{text}.0" if kind_of(array.dtype) == "f" and text.lstrip("-").isdecimal() else text
