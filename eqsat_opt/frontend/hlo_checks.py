"""Checks of HLO's ops that need no inference: their regions, and attributes that name dimensions."""

from collections.abc import Iterator

from eqsat_opt.ir.operations import Operation


def _each(names: str, value: int) -> dict[str, int]:
    return dict.fromkeys(names.split(), value)


_REGION_COUNTS = _each(
    "all_reduce async_start collective_reduce map reduce reduce_scatter reduce_window scatter sort", 1
) | _each("if select_and_scatter while", 2)

# The attributes that name dimensions, with the position of the operand that has them.
_DIMENSIONS = _each(
    """all_gather_dim collapsed_slice_dims concat_dimension dimension dimensions feature_index
    input_batch_dimension input_batching_dims input_feature_dimension input_spatial_dimensions
    inserted_window_dims lhs_batching_dimensions lhs_contracting_dimensions operand_batching_dims
    scatter_dimension scatter_dims_to_operand_dims split_dimension start_index_map""",
    0,
) | _each(
    """kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions
    rhs_batching_dimensions rhs_contracting_dimensions start_indices_batching_dims""",
    1,
)

# The lists that have an item for each dimension of the first operand, or each spatial one of a convolution.
_PER_DIMENSION = _each(
    """base_dilations edge_padding_high edge_padding_low interior_padding lhs_dilation limit_indices
    padding_high padding_low rhs_dilation slice_sizes start_indices strides window_dilations
    window_dimensions window_reversal window_strides""",
    0,
)


def problems(op: Operation) -> Iterator[str]:
    kind = op.name.partition(".")[2]
    # A composite may have any regions, and MHLO's asynchronous ops name a function instead.
    if kind != "composite" and op.name != "mhlo.async_start":
        yield from _region_problems(op, kind)
    for name, value in op.attributes.items():
        position = _DIMENSIONS.get(name, _PER_DIMENSION.get(name))
        if position is None:
            continue
        if position >= len(op.operands):
            yield "has too few operands"
        elif (type := op.operands[position].type).is_tensor:
            if name in _PER_DIMENSION:
                count = len(op.attributes.get("input_spatial_dimensions", type.shape))
                if len(value) != count:
                    yield f"has {name} = {list(value)}, but needs {count} items there"
                continue
            dims = value if isinstance(value, tuple) else (value,)
            lowest = -type.rank if kind == "sort" else 0
            if len(set(dims)) != len(dims) or not all(lowest <= dim < type.rank for dim in dims):
                yield f"has {name} = {list(dims)}, but needs distinct dimensions of {type}"


def _region_problems(op: Operation, kind: str) -> Iterator[str]:
    count = max(len(op.regions), 1) if kind == "case" else _REGION_COUNTS.get(kind, 0)
    if len(op.regions) != count:
        yield f"needs {count} region{'' if count == 1 else 's'}, but has {len(op.regions)}"
    elif any(len(region.blocks) != 1 or not region.blocks[0].operations for region in op.regions):
        yield "needs one block in each region, ending in a return"
    elif kind in ("reduce", "reduce_window"):
        if not op.operands or len(op.operands) % 2:
            yield "needs an initial value for each input"
        elif len(op.body.arguments) != len(op.operands):
            yield f"needs a body with {len(op.operands)} arguments, but it has {len(op.body.arguments)}"
