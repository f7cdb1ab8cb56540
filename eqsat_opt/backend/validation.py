"""Runs two versions of a module on the same inputs and says where their results differ."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, partial
from typing import Any

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array, dtype_of, float_info, has_dtype, kind_of, type_of
from eqsat_opt.backend.interpreter.conversion import doubled, widened
from eqsat_opt.backend.interpreter.machine import Machine, Settings
from eqsat_opt.backend.interpreter.site import Unsupported
from eqsat_opt.backend.interpreter.stand_ins import StandInMachine
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.dialects.nests import NESTS, indexing_maps
from eqsat_opt.dialects.tensor import as_tensor, is_memref
from eqsat_opt.ir.affine import Dim
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Operation, Value
from eqsat_opt.ir.types import DYNAMIC, Type

_SETTINGS = Settings(filler=1, wide_sums=True, iteration_limit=20_000, size_limit=20_000_000)
# Every `?` gets the same extent, since nothing says which of them must agree.
_DYNAMIC_EXTENT = 3
# Trials are counted, not timed, so that the verdict is the same on any machine. Work is in elements.
_WORK_PER_FUNCTION, _WORK_PER_OP, _MAX_WORK_PER_TRIAL = 2e7, 5e3, 2e10
_WORK_PER_PRODUCT, _WORK_PER_BODY_OP = 1, 10
_MAX_ELEMENTS = 2e8
# No trial starts once the loops have repeated this often, apart from one with each kind of input.
_ITERATIONS_PER_FUNCTION = 10_000

_PRODUCTS = """batch_norm_grad batch_norm_training cholesky convolution dot dot_general dynamic_conv einsum
    fft matmul ragged_dot triangular_solve unary_einsum"""
_REDUCTIONS = "generic reduce reduce_window scatter select_and_scatter"
_UNINITIALIZED = ("tensor.empty", "memref.alloc", "memref.alloca")
_STAND_INS = (-1e4, 0.0, 1e4)
_ROUNDING = ("add", "addf", "multiply", "mulf")


@dataclass
class Report:
    """One line for each function that differs, and for each that could not be compared."""

    differences: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class _Freedom(IntEnum):
    """How far a value may change."""

    EXACT = 0
    SUM_ORDER = 1
    FAST_MATH = 2


def compare(before: Module, after: Module, tolerant: bool = False, max_trials: int = 200) -> Report:
    """Results must have the same bits, NaN aside, unless an open sum or fast-math lies on the way to them."""
    report, rewritten = Report(), entry.functions(after)
    for name, function in entry.functions(before).items():
        if name not in rewritten:
            # A private function is gone once it is inlined, and its callers stand for it.
            if function.attributes["sym_visibility"] != "private":
                report.differences.append(f"@{name} is missing from the result")
            continue
        try:
            with np.errstate(all="ignore"):
                difference = _Comparison(before, function, after, rewritten[name], tolerant).difference(
                    max_trials
                )
        except Error as error:
            report.skipped.append(f"@{name}: {error.message}")
        except MemoryError:
            report.skipped.append(f"@{name}: out of memory")
        else:
            report.differences += [f"@{name}: {difference}"] if difference else []
    return report


class _Comparison:
    """One function in two versions. Its methods raise Error if they cannot be compared."""

    def __init__(self, before: Module, old: Operation, after: Module, new: Operation, tolerant: bool) -> None:
        self.before, self.old, self.after, self.new = before, old, after, new
        self.ops = list(entry.reached_ops(before, old))
        self.freedoms = _freedoms(before, old, tolerant)
        self.iterations = 0
        self.variables = entry.input_globals(before, old)
        self.types = entry.input_types(before, old)
        values = [*self.types, *(result.type for op in self.ops for result in op.results)]
        self.sizes = [math.prod(_shape(as_tensor(type))) for type in values]
        self.work = _WORK_PER_OP * len(self.ops) + sum(self.sizes) + sum(map(_loop_work, self.ops))

    def difference(self, max_trials: int) -> str | None:
        if _interface(self.old) != _interface(self.new):
            return "its type changed"
        failures, has_run = [], False
        # Wide sums double the time of a large function, so there they only confirm a difference.
        settings = replace(_SETTINGS, wide_sums=self.work < _WORK_PER_FUNCTION)
        for draw, inputs in self._trials(max_trials):
            try:
                expected = self._run_old(inputs, settings)
            except Error as error:
                # These inputs may just break a promise of the caller's, such as an index in range.
                failures.append(error)
                if isinstance(error, Unsupported) or (len(failures) > len(Draw) and not has_run):
                    break
                continue
            has_run = True
            difference = self._difference_on(draw, inputs, expected, settings)
            if difference and not settings.wide_sums:
                settings = _SETTINGS
                difference = self._difference_on(draw, inputs, self._run_old(inputs, settings), settings)
            if difference:
                scalars = ", ".join(str(x[()]) for x in inputs if x.ndim == 0)
                is_short = 0 < len(inputs) <= 8 and all(x.ndim == 0 for x in inputs)
                return difference + (f", on the inputs {scalars}" if is_short else "")
        if not has_run:
            raise failures[0]
        return None

    def _trials(self, max_trials: int) -> Iterator[tuple[Draw, list[Array]]]:
        types, work = self.types, self.work
        if work > _MAX_WORK_PER_TRIAL or max(self.sizes, default=0) > _MAX_ELEMENTS:
            raise Error("it is too large to interpret")
        is_exact = _Freedom.EXACT in self.freedoms
        # In a large program, special values turn every sum into NaN, so they may be left out.
        fewest = 3 if is_exact else 2
        count = min(max(int(_WORK_PER_FUNCTION / work), fewest), max_trials) if types else 1
        special = Draw.EXTREME if is_exact else Draw.SPECIAL
        draws = [Draw.NORMAL, Draw.TAME, special, Draw.SPECIAL, special]
        generator = np.random.default_rng(0)
        for number, draw in enumerate(itertools.islice(itertools.cycle(draws), count)):
            if number >= fewest and self.iterations > _ITERATIONS_PER_FUNCTION:
                return
            yield draw, [sample(draw, _shape(type), dtype_of(type), generator) for type in types]

    def _run_old(self, inputs: Sequence[Array], settings: Settings) -> list[Array]:
        machine = Machine(self.before, settings)
        try:
            return machine.run(self.old, inputs)
        finally:
            self.iterations += machine.iterations

    def _run_new(self, inputs: Sequence[Array], settings: Settings) -> list[Array]:
        carried = entry.carried_over(inputs, self.variables, self.after, self.new)
        return Machine(self.after, settings).run(self.new, carried)

    def _difference_on(
        self, draw: Draw, inputs: Sequence[Array], expected: Sequence[Array], settings: Settings
    ) -> str | None:
        try:
            found = self._run_new(inputs, settings)
        except Unsupported:
            raise
        except Error as error:
            return f"the input runs, but the result does not: {error.message}"
        if [*map(type_of, expected)] != [*map(type_of, found)]:
            return "its results have other shapes"
        rerun = cache(lambda **choices: self._run_old(inputs, replace(settings, **choices)))
        shown = cache(lambda value: StandInMachine(self.before, settings, value).run(self.old, inputs))
        # A tuple among the results spreads over several arrays.
        freedoms = (
            self.freedoms
            if len(self.freedoms) == len(found)
            else [max(self.freedoms, default=_Freedom.EXACT)] * len(found)
        )
        for position, (old, new, freedom) in enumerate(zip(expected, found, freedoms, strict=True)):
            if _promises_nothing(freedom, draw) or old.tobytes() == new.tobytes():
                continue
            agrees = _identical(old, new)
            if not agrees.all() and freedom:
                # How far the order of the sums alone moves this result.
                reordered = rerun(wide_sums=False)[position] if settings.wide_sums else old
                agrees |= _close(old, new, reordered, freedom)
            for stand_in in _STAND_INS if freedom is _Freedom.FAST_MATH else ():
                # Fast-math promises nothing of what an infinity or a NaN went into, even if a minimum hid it.
                if not agrees.all():
                    agrees |= _depends(old, position, partial(shown, stand_in))
            if not agrees.all() and any(op.name in _UNINITIALIZED for op in self.ops):
                # Elements that nothing wrote may be anything.
                agrees |= _depends(old, position, partial(rerun, filler=0))
            if not agrees.all():
                at = np.argwhere(~agrees)[0].tolist()
                place = f"result {position}" + (f" at {at}" if at else "")
                return f"{place} was {old[*at]!s}, but is now {new[*at]!s}"
        return None


def _interface(function: Operation) -> tuple[list[str], int]:
    """Legalization respells MHLO's types, and may make a result more static."""
    arguments, results = function.attributes["function_type"]
    return [str(type).replace("mhlo.", "stablehlo.") for type in arguments], len(results)


def _shape(type: Type) -> tuple[int, ...]:
    bounds = type.bounds or [DYNAMIC] * type.rank
    return tuple(
        extent if extent != DYNAMIC else _DYNAMIC_EXTENT if bound == DYNAMIC else min(bound, _DYNAMIC_EXTENT)
        for extent, bound in zip(type.shape, bounds, strict=True)
    )


def _loop_work(op: Operation) -> float:
    """A reduction of linalg may do far more than its result shows."""
    if not op.is_decoded or not (op.name in NESTS or "reduction" in op.attributes.get("iterator_types", ())):
        return 0
    maps = indexing_maps(op) if op.name in NESTS else op.attributes["indexing_maps"]
    extents = {
        index: extent
        for map, value in zip(maps, op.operands, strict=False)
        for index, extent in zip(map.results, _shape(as_tensor(value.type)), strict=False)
        if isinstance(index, Dim)
    }
    points = math.prod(extents.values())
    return points * (_WORK_PER_PRODUCT if op.name in NESTS else _WORK_PER_BODY_OP * len(op.body.operations))


def _reads_floats(op: Operation) -> bool:
    types = (as_tensor(value.type) for value in op.operands)
    return any(has_dtype(type) and kind_of(dtype_of(type)) in "fc" for type in types)


def _own_freedom(op: Operation, tolerant: bool) -> _Freedom:
    if not _reads_floats(op):
        return _Freedom.EXACT
    if tolerant or op.attributes.get("fastmath"):
        return _Freedom.FAST_MATH
    name = op.name.partition(".")[2]
    is_reduction = name in _REDUCTIONS.split() and "reduction" in op.attributes.get(
        "iterator_types", ["reduction"]
    )
    rounds = is_reduction and any(inner.name.partition(".")[2] in _ROUNDING for inner in op.walk())
    return _Freedom.SUM_ORDER if rounds or name in _PRODUCTS.split() or op.name in NESTS else _Freedom.EXACT


def _freedoms(module: Module, function: Operation, tolerant: bool) -> list[_Freedom]:
    """For each result and each buffer, the most freedom of any op that it may depend on."""
    ops = list(entry.reached_ops(module, function))
    if len(function.regions[0].blocks) > 1 or any(
        is_memref(value.type) for op in ops for value in op.operands
    ):
        return [max(_own_freedom(op, tolerant) for op in ops)]
    freedoms: dict[Value, _Freedom] = {}
    for op in function.body.operations:
        inherited = (freedoms.get(value, _Freedom.EXACT) for value in (*op.operands, *op.captures()))
        freedom = max(
            [*inherited, *(_own_freedom(inner, tolerant) for inner in entry.reached_ops(module, op))]
        )
        freedoms.update(dict.fromkeys(op.results, freedom))
    return [
        freedoms.get(value, _Freedom.EXACT) for op in function.body.operations[-1:] for value in op.operands
    ]


def _promises_nothing(freedom: _Freedom, draw: Draw) -> bool:
    """Whether a sum overflows depends on its order, and fast-math assumes that no special value occurs."""
    if freedom is _Freedom.FAST_MATH:
        return draw in (Draw.SPECIAL, Draw.EXTREME)
    return freedom is _Freedom.SUM_ORDER and draw is Draw.EXTREME


def _identical(old: Array, new: Array) -> Any:
    if old.dtype.kind == "c":
        return np.asarray(_identical(old.real, new.real) & _identical(old.imag, new.imag))
    old, new = widened(old), widened(new)
    if old.dtype.kind != "f":
        return np.asarray(old == new)
    return np.asarray(
        np.where(np.isnan(old), np.isnan(new), (old == new) & (np.signbit(old) == np.signbit(new)))
    )


def _depends(old: Array, position: int, rerun: Callable[[], Sequence[Array]]) -> Any:
    """Where a result changes in a run with other choices. All of it does if that run takes another course."""
    try:
        other = rerun()[position]
    except Error:
        return True
    return other.shape != old.shape or ~_identical(old, other)


def _close(old: Array, new: Array, reordered: Array, freedom: _Freedom) -> Any:
    """Within rounding of the largest element, or not much further off than another order of the sums is."""
    if kind_of(old.dtype) not in "fc":
        return ~_identical(old, reordered)
    epsilon = float(float_info(old.dtype).eps)
    old, new, reordered = doubled(old), doubled(new), doubled(reordered)
    scale, noise = (np.max(np.abs(x), where=np.isfinite(x), initial=0) for x in (old, old - reordered))
    is_close = np.abs(old - new) <= math.sqrt(epsilon) * scale + 8 * noise
    is_open = (
        ~np.isfinite(old) if freedom is _Freedom.FAST_MATH else np.isfinite(old) != np.isfinite(reordered)
    )
    return is_close | is_open
