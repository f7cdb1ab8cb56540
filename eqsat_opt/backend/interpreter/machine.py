"""Steps through blocks: binds values, frees dead ones, checks results and locates errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array, array_of, dtype_of, fits, has_dtype, type_of
from eqsat_opt.backend.hints import is_hint
from eqsat_opt.backend.interpreter.meanings import ANNOTATIONS, LANEWISE, MEANINGS
from eqsat_opt.backend.interpreter.site import Environment, Site, Unsupported
from eqsat_opt.dialects.tensor import is_memref
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Value
from eqsat_opt.ir.regions import used_across_blocks

_TERMINATORS = (".return", ".yield", "scf.condition", "scf.reduce", "cf.br", "cf.cond_br")
# Ops of these dialects have attributes that change the result and that the reader does not model.
_PARTLY_MODELLED = ("arith", "linalg", "math", "tensor", "tosa")


@dataclass(frozen=True)
class Settings:
    """Choices that the ops leave to whoever runs them."""

    filler: int = 0
    """What `tensor.empty` and a new buffer hold."""
    wide_sums: bool = False
    """Whether sums of floats are taken in double precision, which hides their order in narrower types."""
    iteration_limit: int | None = None
    """How often the loops of a run may repeat, all together."""
    size_limit: int | None = None
    """The most elements in an array whose extents are computed as the program runs."""


class Machine:
    """The state of one run."""

    def __init__(self, module: Module, settings: Settings | None = None) -> None:
        self.module = module
        self.symbols = entry.Symbols(module)
        self.settings = settings or Settings()
        self.globals: dict[Operation, Array] = {}
        self.iterations = 0
        self._constants: dict[Literal, Array] = {}
        self._last_uses: dict[Block, dict[Operation, list[Value]]] = {}
        self._escaping: dict[Region, set[Value]] = {}
        self._lanewise: dict[Block, bool] = {}

    @cached_property
    def generator(self) -> "np.random.Generator":
        return np.random.default_rng(0)

    def constant(self, literal: Literal) -> Array:
        """Read once, however often a loop comes by. No meaning writes to its operands."""
        if literal not in self._constants:
            type = literal.type
            stored = Literal(literal.text, replace(type, shape=())) if literal.splat else literal
            self._constants[literal] = np.broadcast_to(array_of(stored, self.module.metadata), type.shape)
        return self._constants[literal]

    def count_iterations(self, count: int) -> None:
        limit = self.settings.iteration_limit
        if limit is not None and self.iterations + count > limit:
            raise Error(f"it did not end within {limit:,} iterations")
        self.iterations += count

    def allowed(self, shape: Sequence[int]) -> Sequence[int]:
        limit = self.settings.size_limit
        if limit is not None and math.prod(max(extent, 1) for extent in shape) > limit:
            raise Error(f"the shape {list(shape)} has more than {limit:,} elements")
        return shape

    def run(self, function: Operation, inputs: Sequence[Array]) -> list[Array]:
        """The results, and then what each memref among the arguments holds in the end."""
        count = len(function.body.arguments)
        self.globals.update(zip(entry.input_globals(self.module, function), inputs[count:], strict=True))
        buffers = {
            position: np.array(inputs[position])
            for position, argument in enumerate(function.body.arguments)
            if is_memref(argument.type)
        }
        arguments = [buffers.get(position, array) for position, array in enumerate(inputs[:count])]
        try:
            with np.errstate(all="ignore"):
                results = self.run_region(function.regions[0], arguments, {})
        except RecursionError:
            raise Error("calls are nested too deeply", function.location) from None
        return [np.array(array, order="C") for array in _leaves([*results, *buffers.values()])]

    def run_region(self, region: Region, arguments: Sequence[Any], environment: Environment) -> list[Any]:
        """Follows the branches of cf from the entry block."""
        block = region.blocks[0]
        if region not in self._escaping:
            self._escaping[region] = used_across_blocks(region)
            self._last_uses |= {item: _last_uses(item, self._escaping[region]) for item in region.blocks}
        while True:
            values = self.run_block(block, arguments, environment)
            if not block.operations or block.operations[-1].dialect != "cf":
                return values
            self.count_iterations(1)
            block, arguments = _successor(region, block.operations[-1], values)

    def run_block(
        self, block: Block, arguments: Sequence[Any], environment: Environment, in_lanes: bool = False
    ) -> list[Any]:
        """The operands of the block's terminator."""
        if len(arguments) != len(block.arguments):
            raise Error(f"its body takes {len(block.arguments)} values, but gets {len(arguments)}")
        environment.update(zip(block.arguments, arguments, strict=True))
        if block not in self._last_uses:
            self._last_uses[block] = _last_uses(block, set())
        last_uses = self._last_uses[block]
        for op in block.operations:
            try:
                operands = [environment[value] for value in op.operands]
            except KeyError:
                raise Error(f"an operand of this '{op.name}' has no value yet", op.location) from None
            if op.name.endswith(_TERMINATORS):
                return operands
            environment.update(zip(op.results, self.apply(op, operands, environment, in_lanes), strict=True))
            for value in last_uses.get(op, ()):
                del environment[value]
        return []

    def run_on_each(self, block: Block, arguments: Sequence[Array], environment: Environment) -> list[Array]:
        """Runs a block of scalars on every element of `arguments`: all at once if its ops allow that."""
        shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if self.is_lanewise(block):
            results = self.run_block(block, arguments, environment, in_lanes=True)
            return [result if result.shape == shape else np.broadcast_to(result, shape) for result in results]
        results = [np.empty(shape, dtype_of(value.type)) for value in block.operations[-1].operands]
        arguments = np.broadcast_arrays(*arguments)
        for point in np.ndindex(shape):
            scalars = self.run_block(block, [array[*point, ...] for array in arguments], environment)
            for result, scalar in zip(results, scalars, strict=True):
                result[point] = scalar
        return results

    def is_lanewise(self, block: Block) -> bool:
        if block not in self._lanewise:
            self._lanewise[block] = all(map(_is_lanewise, block.operations))
        return self._lanewise[block]

    def apply(
        self, op: Operation, operands: Sequence[Any], environment: Environment, in_lanes: bool = False
    ) -> list[Any]:
        """The results of `op`. In lanes, each scalar stands for an array of them."""
        try:
            _require_understood(op)
            found = MEANINGS[op.name](Site(op, self, environment), *operands)
            results = [
                np.asarray(result) if isinstance(result, np.generic) else result
                for result in (found if isinstance(found, list) else [found])
            ]
            _require_declared_types(op, results, in_lanes)
        except Error as error:
            if error.where:
                raise
            raise type(error)(f"cannot run '{op.name}': {error.message}", op.location) from None
        except MemoryError:
            raise Error(f"cannot run '{op.name}': out of memory", op.location) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Nothing has verified the op, so NumPy is the first to see that its parts do not fit together.
            raise Error(f"cannot run '{op.name}' on these operands: {error}", op.location) from error
        return results


def _require_understood(op: Operation) -> None:
    if op.name not in MEANINGS:
        raise Unsupported("the interpreter does not implement this op")
    if op.name in ANNOTATIONS:
        return
    if op.style is None:
        raise Unsupported("it is written in a form that is not understood")
    for name in op.extra_attributes:
        may_matter = op.dialect in _PARTLY_MODELLED or name in op.style.samples
        if may_matter and not is_hint(name):
            raise Unsupported(f"its attribute '{name}' is not understood")


def _require_declared_types(op: Operation, results: Sequence[Any], in_lanes: bool) -> None:
    if len(results) != len(op.results):
        raise Error(f"it gives {len(results)} results, but declares {len(op.results)}")
    for result, value in zip(results, op.results, strict=True):
        if isinstance(result, np.ndarray) and has_dtype(value.type):
            if result.dtype != dtype_of(value.type) or not (in_lanes or fits(result, value.type)):
                raise Error(f"it gives {type_of(result)}, but declares {value.type}")
        elif "quant." in value.type.element:
            raise Unsupported(f"cannot compute with values of type {value.type}")


def _is_lanewise(op: Operation) -> bool:
    # The tensor that `tensor.extract` reads comes from outside the block, so it is the same in every lane.
    scalars = [*op.results, *op.operands[op.name == "tensor.extract" :]]
    return (op.name in LANEWISE or op.name.endswith(_TERMINATORS)) and all(
        value.type.rank == 0 for value in scalars
    )


def _successor(region: Region, branch: Operation, operands: list[Any]) -> tuple[Block, list[Any]]:
    if not branch.is_decoded:
        raise Unsupported(
            f"cannot run '{branch.name}': it is written in a form that is not understood", branch.location
        )
    label, count = branch.attributes["successors"][0]
    if branch.name == "cf.cond_br":
        holds, *operands = operands
        label, operands = (
            (label, operands[:count]) if holds else (branch.attributes["successors"][1][0], operands[count:])
        )
    for block in region.blocks:
        if block.label == label:
            return block, operands
    raise Error(f"there is no block {label}", branch.location)


def _last_uses(block: Block, escaping: set[Value]) -> dict[Operation, list[Value]]:
    """The block's own values that are dead after each op."""
    last = {result: op for op in block.operations for result in op.results if result not in escaping}
    for op in block.operations:
        last.update((value, op) for value in (*op.operands, *op.captures()) if value in last)
    dead: dict[Operation, list[Value]] = {}
    for value, op in last.items():
        dead.setdefault(op, []).append(value)
    return dead


def _leaves(values: Sequence[Any]) -> Iterator[Array]:
    for value in values:
        if isinstance(value, tuple):
            yield from _leaves(value)
        elif value is not None:
            yield value
