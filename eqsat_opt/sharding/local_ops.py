"""What an op needs, beyond smaller types, to run on one device's tiles."""

import re
from collections.abc import Sequence
from dataclasses import replace

from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.collectives import POSITION, Collectives
from eqsat_opt.sharding.shardings import Axes, Sharding, Unsupported

_TENSOR = re.compile(r"tensor<[^<>]*(?:<[^<>]*>)?>")
# The attributes that repeat the shape of the result.
_SHAPES = ("shape", "new_shape", "static_output_shape")
_GROUP_COUNTS = ("feature_group_count", "batch_group_count")
_PASTE = "tensor.insert_slice"
# The attributes that repeat the extents of the operand that is cut or pasted into, where they cover it.
_EXTENTS = ("limit_indices", "slice_sizes", "static_sizes", "size")


def fit_attributes(op: Operation, whole: Sequence[Type], out: Collectives) -> None:
    """`whole` has the types that the operands had. The op's values have their local types."""
    attributes = dict(op.attributes)
    for name in filter(attributes.get, _SHAPES):
        attributes[name] = op.results[-1].type.shape
    for name in filter(attributes.get, _EXTENTS):
        attributes[name] = tuple(map(min, attributes[name], op.operands[op.name == _PASTE].type.shape))
    for name in attributes.keys() & _GROUP_COUNTS:
        features = attributes["kernel_output_feature_dimension"]
        if attributes[name] > 1:
            attributes[name] //= whole[1].shape[features] // op.operands[1].type.shape[features]
    if op.name == "tosa.reshape" and len(op.operands) > 1:
        shape, holder = op.results[0].type.shape, op.operands[1].type
        values = f"values = dense<{list(shape)}> : tensor<{len(shape)}xindex>"
        op.operands = [
            op.operands[0],
            out.text(f"tosa.const_shape {{{values}}} : () -> {holder}", [], holder),
        ]
    if not all(value.type.is_static for value in op.results) and attributes.keys() & {"shape", *_EXTENTS}:
        raise Unsupported(f"{op.name} cannot have the dynamic extents that this mesh gives it", op.location)
    if not all(type.is_static for type in whole):
        raise Unsupported(f"the dynamic extents of this {op.name} may not split evenly", op.location)
    op.attributes, op.written = attributes, None if op.is_decoded else _retyped(op)


def _retyped(op: Operation) -> str:
    """The text of an op that we do not model, if it states just the types of its operands and results."""
    types = [str(value.type) for value in (*op.operands, *op.results)]
    pieces = _TENSOR.split(op.written or "")
    if len(pieces) != len(types) + 1:
        raise Unsupported(f"the types in the text of {op.name} cannot be told apart", op.location)
    return "".join(piece + type for piece, type in zip(pieces, [*types, ""], strict=True))


def start_sum_once(op: Operation, result: Sharding, out: Collectives) -> None:
    """Of the devices whose parts will be added up, only the first starts from the op's initial value."""
    if result.reducer != "sum" or not (
        op.dialect == "linalg" or as_stablehlo(op.name) == "stablehlo.scatter"
    ):
        return
    at = -1 if op.dialect == "linalg" else 0
    initial = op.operands[at]
    position, type = out.position(result.partial), initial.type
    if op.dialect == "linalg":
        number, element = Type("i64"), Type(type.element)
        own = out.text(f"tensor.extract %[] : {POSITION}", [position], number)
        first = out.text("arith.constant 0 : i64", [], number)
        is_first = out.text("arith.cmpi eq, %, % : i64", [own, first], Type("i1"))
        zero = out.text(f"arith.constant {_zero(type).replace('false', '0')} : {element}", [], element)
        zeros = out.text(f"linalg.fill ins(% : {element}) outs(% : {type}) -> {type}", [zero, initial], type)
        masked = out.text(f"arith.select %, %, % : {type}", [is_first, initial, zeros], type)
    else:
        is_first = _equal(position, out.constant(0, POSITION), out)
        masked = out.hlo("select", [is_first, initial, out.constant(_zero(type), type)], type)
    op.operands[at] = masked


def shift_indices(op: Operation, operand: Sharding, whole: Type, out: Collectives) -> Value | None:
    """Makes the indices of a gather or a scatter count from this device's first row.

    For a gather, it returns where they lie among its rows. A scatter skips the other indices by itself.
    """
    is_gather = as_stablehlo(op.name) == "stablehlo.gather"
    if not is_gather and as_stablehlo(op.name) != "stablehlo.scatter":
        return None
    index_map = op.attributes["start_index_map" if is_gather else "scatter_dims_to_operand_dims"]
    dropped = op.attributes["collapsed_slice_dims" if is_gather else "inserted_window_dims"]
    rows = [dim for dim in index_map if dim in dropped and operand.splits[dim]]
    if not rows:
        return None
    starts, vector_dim = op.operands[1], op.attributes["index_vector_dim"]
    if starts.type.element == "ui64" or not op.operands[0].type.is_static:
        raise Unsupported(f"the rows of this {op.name} cannot be split", op.location)
    batch = starts.type.shape[:vector_dim] + starts.type.shape[vector_dim + 1 :]
    vectors = Type.tensor((*batch[:vector_dim], len(index_map), *batch[vector_dim:]), "i64")
    starts = out.hlo("reshape", [out.hlo("convert", [starts], starts.type.with_element("i64"))], vectors)
    components, is_here = [], None
    for at, dim in enumerate(index_map):
        component = _component(starts, vector_dim, at, out)
        if dim in rows:
            extent = op.operands[0].type.shape[dim]
            component = _clamped(component, whole.shape[dim], out) if is_gather else component
            component = _from_tile(component, operand.splits[dim], extent, out)
        if dim in rows and is_gather:
            inside = _equal(component, _clamped(component, extent, out), out)
            is_here = out.hlo("and", [is_here, inside], inside.type) if is_here else inside
        components.append(component)
    op.operands[1] = out.hlo("concatenate", components, vectors, f"dimension = {vector_dim} : i64")
    op.attributes = {**op.attributes, "indices_are_sorted": False}
    return is_here and out.hlo("reshape", [is_here], Type.tensor(batch, "i1"))


def zero_elsewhere(gather: Operation, is_here: Value, out: Collectives) -> Value:
    result = gather.results[0]
    dims = [dim for dim in range(result.type.rank) if dim not in gather.attributes["offset_dims"]]
    mask = out.hlo(
        "broadcast_in_dim", [is_here], result.type.with_element("i1"), _list("broadcast_dimensions", dims)
    )
    return out.hlo("select", [mask, result, out.constant(_zero(result.type), result.type)], result.type)


def _component(vectors: Value, dim: int, at: int, out: Collectives) -> Value:
    shape = vectors.type.shape
    ranges = [(at, at + 1) if other == dim else (0, extent) for other, extent in enumerate(shape)]
    starts, limits = zip(*ranges, strict=True)
    lists = _list("limit_indices", limits), _list("start_indices", starts), _list("strides", [1] * len(shape))
    type = replace(vectors.type, shape=tuple(limit - start for start, limit in ranges))
    return out.hlo("slice", [vectors], type, ", ".join(lists))


def _from_tile(indices: Value, axes: Axes, extent: int, out: Collectives) -> Value:
    first = out.hlo("multiply", [out.position(axes), out.constant(extent, POSITION)], POSITION)
    firsts = out.hlo("broadcast_in_dim", [first], indices.type, _list("broadcast_dimensions", []))
    return out.hlo("subtract", [indices, firsts], indices.type)


def _clamped(indices: Value, extent: int, out: Collectives) -> Value:
    return out.hlo(
        "clamp", [out.constant(0, POSITION), indices, out.constant(extent - 1, POSITION)], indices.type
    )


def _equal(left: Value, right: Value, out: Collectives) -> Value:
    direction = "comparison_direction = #stablehlo<comparison_direction EQ>"
    return out.hlo("compare", [left, right], left.type.with_element("i1"), direction)


def _list(name: str, numbers: Sequence[int]) -> str:
    return f"{name} = array<i64{': ' if numbers else ''}{', '.join(map(str, numbers))}>"


def _zero(type: Type) -> str:
    """What adds nothing. For floats that is -0, since 0 + -0 = 0."""
    zero = "false" if type.element == "i1" else "-0.0" if "f" in type.element else "0"
    return f"({zero},{zero})" if type.element.startswith("complex") else zero
