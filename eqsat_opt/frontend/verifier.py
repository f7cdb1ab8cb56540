"""Checks the attributes of decoded ops. Result types are checked by the shape rules, in the e-graph."""

from collections.abc import Callable, Sequence

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.frontend import hlo_checks
from eqsat_opt.ir.affine import extent_clash
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.types import Type


def verify(op: Operation) -> None:
    if not op.is_decoded or op.name not in FORMS:
        return
    problem = next(hlo_checks.problems(op), None) if op.dialect in ("stablehlo", "mhlo") else None
    if problem is None and op.name in _CHECKS:
        problem = _CHECKS[op.name](op)
    if problem:
        raise Error(f"'{op.name}' op {problem}", op.location)


def _are_distinct_dims(dims: Sequence[int], rank: int) -> bool:
    return len(set(dims)) == len(dims) and all(0 <= dim < rank for dim in dims)


def _transpose(op: Operation) -> str | None:
    (permutation,) = op.attributes.values()
    type = op.operands[0].type
    if not _are_distinct_dims(permutation, len(permutation)):
        return f"has {list(permutation)}, which is not a permutation"
    if type.is_modelled and type.rank != len(permutation):
        return f"has the permutation {list(permutation)}, but its operand has rank {type.rank}"
    return None


def _broadcast_in_dim(op: Operation) -> str | None:
    dims, operand, result = op.attributes["broadcast_dimensions"], op.operands[0].type, op.results[0].type
    if not (operand.is_modelled and result.is_modelled):
        return None
    if len(dims) != operand.rank or not _are_distinct_dims(dims, result.rank):
        return f"has dims {list(dims)}, which do not place each dimension of {operand} in {result}"
    return None


def _linalg_broadcast(op: Operation) -> str | None:
    added, (operand, init) = op.attributes["dimensions"], (value.type for value in op.operands)
    if not (operand.is_modelled and init.is_modelled):
        return None
    if operand.rank + len(added) != init.rank or not _are_distinct_dims(added, init.rank):
        return f"has dimensions {list(added)}, which are not those that {init} adds to {operand}"
    return None


def _generic(op: Operation) -> str | None:
    maps, loop_count = op.attributes["indexing_maps"], len(op.attributes["iterator_types"])
    segments = op.attributes["operandSegmentSizes"]
    if len(segments) != 2 or not len(maps) == sum(segments) == len(op.operands):
        return f"has {len(op.operands)} operands, but {len(maps)} indexing maps"
    for position, (map, operand) in enumerate(zip(maps, op.operands, strict=True)):
        if map.dim_count != loop_count:
            return f"has {loop_count} loops, but indexing map #{position} has {map.dim_count} dimensions"
        if operand.type.is_tensor and len(map.results) != operand.type.rank:
            return f"indexes {operand.type} with the {len(map.results)} results of map #{position}"
    types = [operand.type for operand in op.operands]
    # As in mlir-opt, only where all shapes are static and none is empty.
    is_sized = all(type.is_modelled and type.is_static and type.size for type in types)
    if is_sized and (clash := extent_clash(maps, [type.shape if type.is_tensor else () for type in types])):
        return f"has operands that give {clash}"
    if len(op.regions) != 1 or len(op.body.arguments) != len(op.operands) or not op.body.operations:
        return "needs a body with one argument for each operand"
    if op.body.operations[-1].name == "linalg.yield" and len(op.body.operations[-1].operands) != segments[1]:
        return "must yield one value for each output"
    for inner in op.body.operations:
        if inner.name == "linalg.index" and inner.attributes.get("dim", 0) not in range(loop_count):
            return f"has {loop_count} loops, but its body takes the index of loop {inner.attributes['dim']}"
    return None


def _constant(op: Operation) -> str | None:
    literal: Literal = next(iter(op.attributes.values()))
    if op.results and op.results[0].type.is_modelled and op.results[0].type != literal.type:
        return f"has a value of type {literal.type}, but a result of type {op.results[0].type}"
    # Counting commas is far quicker than splitting a large constant.
    if literal.text.startswith("dense<[") and literal.type.size:
        count = literal.text.count(",") - literal.text.count("(") + 1
        if count != literal.type.size:
            return f"lists {count} elements, but {literal.type} has {literal.type.size}"
    return None


def _function(op: Operation) -> str | None:
    expected: Sequence[Type] = op.attributes["function_type"][1]
    for block in op.regions[0].blocks if op.regions else ():
        last = block.operations[-1] if block.operations else None
        if last and last.is_decoded and last.name in ("func.return", "util.return"):
            returned = [value.type for value in last.operands]
            if len(returned) != len(expected) or any(
                mine != theirs and mine.is_modelled and theirs.is_modelled
                for mine, theirs in zip(returned, expected, strict=True)
            ):
                listed = [f"({', '.join(map(str, types))})" for types in (returned, expected)]
                raise Error(f"this returns {listed[0]}, but the function returns {listed[1]}", last.location)
    return None


_CHECKS: dict[str, Callable[[Operation], str | None]] = {
    **dict.fromkeys(
        ("stablehlo.transpose", "mhlo.transpose", "tosa.transpose", "linalg.transpose"), _transpose
    ),
    **dict.fromkeys(("stablehlo.broadcast_in_dim", "mhlo.broadcast_in_dim"), _broadcast_in_dim),
    **dict.fromkeys(("stablehlo.constant", "mhlo.constant", "arith.constant", "tosa.const"), _constant),
    **dict.fromkeys(FUNCTIONS, _function),
    "linalg.broadcast": _linalg_broadcast,
    "linalg.generic": _generic,
}
