"""StableHLO, and MHLO, which it grew from. Attributes are named and ordered as in the specification."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eqsat_opt.dialects.attribute_groups import (
    ConvolutionLayouts,
    Matrix,
    Pairs,
    Precisions,
    Ranges,
    Struct,
    Window,
)
from eqsat_opt.dialects.attribute_kinds import (
    Boolean,
    Booleans,
    Definition,
    Elements,
    Float,
    Integer,
    Integers,
    Keyword,
    Kind,
    String,
    SymbolName,
    Unit,
)
from eqsat_opt.dialects.forms import REQUIRED, RESULT_ELEMENT, RESULT_SHAPE, Attribute, Form, rows
from eqsat_opt.dialects.signatures import Types

FUNCTIONAL = " {operands}{attr-dict} : {functional-type}"
CONSTANT = Form(
    "{attr-dict} {value}",
    0,
    (Attribute("value", Elements()),),
    other_syntaxes=("(){attr-dict} : {functional-type}",),
)
_SAME = " {operands}{attr-dict} : {same-type}"
_NULLARY = "{attr-dict} : {result-type}"

_UNARY = """abs cbrt ceil cosine count_leading_zeros exp2 exponential exponential_minus_one floor imag log
    log2 log_plus_one logistic negate not popcnt real round_nearest_afz round_nearest_even rsqrt sign sine
    sqrt tan tanh"""
_BINARY = """add and atan2 divide maximum minimum multiply or power remainder shift_left
    shift_right_arithmetic shift_right_logical subtract xor"""


def comparison(dialect: str) -> tuple[Attribute, ...]:
    return (
        Attribute("comparison_direction", Keyword(f"#{dialect}<comparison_direction {{}}>")),
        Attribute("compare_type", Keyword(f"#{dialect}<comparison_type {{}}>"), "NOTYPE"),
    )


def _each(kind: Kind, names: str, default: Any = REQUIRED) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, kind, default) for name in names.split())


def _names(*attributes: Attribute) -> tuple[str, ...]:
    return tuple(attribute.name for attribute in attributes)


def _per_window_dim(kind: Kind, names: str, value: int) -> tuple[Attribute, ...]:
    """Lists that hold `value` for each dimension of the op's window, unless they are given."""

    def default(attributes: Mapping[str, Any], operands: Types) -> tuple[int, ...]:
        dims = attributes.get("input_spatial_dimensions", attributes.get("window_dimensions"))
        return (value,) * (len(dims) if dims is not None else operands[0].rank if operands else 0)

    return tuple(Attribute(name, kind, default_from=default) for name in names.split())


_PADDING = _per_window_dim(Integers(), "padding_low padding_high", 0)
_PADDING_GROUP = Pairs("padding", _names(*_PADDING))
_PRECISIONS = _each(Kind(), "lhs_precision rhs_precision", "DEFAULT")


class _Dialect:
    """The rows of one of the two dialects. MHLO has dense lists, and fewer custom forms."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.dims = Integers(is_dense=name == "mhlo")
        self.precisions = Precisions("precision_config", _names(*_PRECISIONS), self.keyword("precision"))

    def forms(self) -> dict[str, Form]:
        forms = self.elementwise() | self.layout() | self.indexing() | self.contractions()
        forms |= self.windows() | self.numerics() | self.control() | self.communication()
        return {name: form for names, form in forms.items() for name in rows(self.name, names, form)}

    def keyword(self, name: str) -> Keyword:
        return Keyword(f"#{self.name}<{name} {{}}>")

    def stable_only(self, syntax: str) -> str | None:
        return syntax if self.name == "stablehlo" else None

    def labelled(
        self, labels: str, count: int | None, *attributes: Attribute, types: str = "functional"
    ) -> Form:
        """`%a, %b, label = value, ...`, with a label for each of the first attributes."""
        pairs = zip(labels.split(), attributes, strict=False)
        inline = "".join(f", {label} = {{{attribute.name}}}" for label, attribute in pairs)
        return Form(
            self.stable_only(f" {{operands}}{inline}{{attr-dict}} : {{{types}-type}}"), count, attributes
        )

    def elementwise(self) -> dict[str, Form]:
        return {
            _UNARY: Form(_SAME, 1),
            _BINARY: Form(_SAME, 2),
            "is_finite": Form(FUNCTIONAL, 1),
            "clamp fma": Form(_SAME, 3),
            "complex": Form(" {operands}{attr-dict} : {complex-type}", 2),
            "select": Form(" {operands}{attr-dict} : {select-type}", 3),
            "convert uniform_quantize": Form(_SAME, 1, (RESULT_ELEMENT,)),
            "uniform_dequantize": Form(_SAME, 1),
            "bitcast_convert": Form(FUNCTIONAL, 1, (RESULT_ELEMENT,)),
            "compare": Form(
                " {comparison_direction}, {operands}[, {compare_type}]{attr-dict} : {functional-type}",
                2,
                comparison(self.name),
            ),
            "reduce_precision": Form(
                " {operands}, format = e{exponent_bits}m{mantissa_bits}{attr-dict} : {same-type}",
                1,
                _each(Integer("i32"), "exponent_bits mantissa_bits"),
            ),
            "map": Form(None, None, _each(self.dims, "dimensions")),
            "constant": CONSTANT,
        }

    def layout(self) -> dict[str, Form]:
        placement = Attribute("broadcast_dimensions", self.dims)
        hints = _each(self.dims, "known_expanding_dimensions known_nonexpanding_dimensions", ())
        iota = (Attribute("iota_dimension", Integer()), RESULT_SHAPE, RESULT_ELEMENT)
        dimension = Attribute("dimension", Integer())
        return {
            "transpose": self.labelled("dims", 1, Attribute("permutation", self.dims)),
            "reverse": self.labelled("dims", 1, Attribute("dimensions", self.dims), types="same"),
            "reshape": Form(FUNCTIONAL, 1, (RESULT_SHAPE,)),
            "dynamic_reshape": Form(FUNCTIONAL, 2, (RESULT_SHAPE,)),
            "broadcast": self.labelled("sizes", 1, Attribute("broadcast_sizes", self.dims)),
            "broadcast_in_dim": self.labelled("dims", 1, placement, RESULT_SHAPE),
            "dynamic_broadcast_in_dim": self.labelled("dims", 2, placement, *hints, RESULT_SHAPE),
            "iota": Form(self.stable_only(" dim = {iota_dimension}" + _NULLARY), 0, iota),
            "dynamic_iota": self.labelled("dim", 1, *iota),
            "concatenate": self.labelled("dim", None, dimension),
            "get_dimension_size": self.labelled("dim", 1, dimension),
            "set_dimension_size": self.labelled("dim", 2, dimension),
        }

    def indexing(self) -> dict[str, Form]:
        ranges = _each(self.dims, "start_indices limit_indices strides")
        paddings = _each(self.dims, "edge_padding_low edge_padding_high interior_padding")
        sizes = Attribute("slice_sizes", self.dims)
        vector_dim = Attribute("index_vector_dim", Integer(), 0)
        is_sorted, is_unique = _each(Boolean(), "indices_are_sorted unique_indices", False)
        gather = _each(
            self.dims,
            """offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims
            start_index_map""",
            (),
        )
        scatter = _each(
            self.dims,
            """update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims
            scatter_dims_to_operand_dims""",
            (),
        )
        gathered = Struct("dimension_numbers", _names(*gather, vector_dim), f"#{self.name}.gather")
        scattered = Struct("scatter_dimension_numbers", _names(*scatter, vector_dim), f"#{self.name}.scatter")
        return {
            "slice": Form(
                self.stable_only(" {operands} {ranges}{attr-dict} : {functional-type}"),
                1,
                ranges,
                groups=(Ranges("ranges", _names(*ranges)),),
            ),
            # On a scalar, it is printed with a comma after the starts that it lacks.
            "dynamic_slice": replace(
                self.labelled("sizes", None, sizes),
                other_syntaxes=(" {operand}, , sizes = {slice_sizes}{attr-dict} : {functional-type}",),
            ),
            "dynamic_update_slice": Form(FUNCTIONAL, None),
            "real_dynamic_slice": Form(FUNCTIONAL, 4, (RESULT_SHAPE,)),
            "pad": self.labelled("low high interior", 2, *paddings),
            "dynamic_pad": Form(FUNCTIONAL, 5, (RESULT_SHAPE,)),
            "gather": Form(None, 2, (*gather, vector_dim, sizes, is_sorted), groups=(gathered,)),
            "dynamic_gather": Form(
                None, 3, (*gather, vector_dim, is_sorted, RESULT_SHAPE), groups=(gathered,)
            ),
            "scatter": Form(None, None, (*scatter, vector_dim, is_sorted, is_unique), groups=(scattered,)),
            "torch_index_select": Form(None, 2, _each(Integer(), "dim batch_dims")),
            "sort": Form(
                None, None, (Attribute("dimension", Integer(), -1), Attribute("is_stable", Boolean(), False))
            ),
        }

    def contractions(self) -> dict[str, Form]:
        dims = _each(
            self.dims,
            """lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions
            rhs_contracting_dimensions""",
            (),
        )
        precision = "[, precision = {precision_config}]"
        einsum = (Attribute("einsum_config", String()), RESULT_SHAPE, RESULT_ELEMENT)
        return {
            "dot": Form(
                self.stable_only(f" {{operands}}{precision}{{attr-dict}} : {{functional-type}}"),
                2,
                (*_PRECISIONS, RESULT_ELEMENT),
                groups=(self.precisions,),
            ),
            "dot_general": Form(
                self.stable_only(
                    " {operands}[, batching_dims = {lhs_batching_dimensions} x {rhs_batching_dimensions}]"
                    ", contracting_dims = {lhs_contracting_dimensions} x {rhs_contracting_dimensions}"
                    + precision
                    + "[, algorithm = {algorithm}]{attr-dict} : {functional-type}"
                ),
                2,
                (*dims, *_PRECISIONS, RESULT_ELEMENT),
                groups=(Struct("dot_dimension_numbers", _names(*dims), f"#{self.name}.dot"), self.precisions),
            ),
            "einsum": self.labelled("config", 2, *einsum),
            "unary_einsum": self.labelled("config", 1, *einsum),
            "reduce": Form(
                "{inputs-and-inits}[ applies {applied}] across dimensions = {dimensions}{attr-dict}"
                " : {functional-type}[ reducer{reducer}]",
                None,
                _each(self.dims, "dimensions"),
            ),
        }

    def windows(self) -> dict[str, Form]:
        def ones(names: str) -> tuple[Attribute, ...]:
            return _per_window_dim(self.dims, names, 1)

        strides = ones("window_strides")
        kernel = (
            *ones("lhs_dilation rhs_dilation"),
            *_per_window_dim(Booleans(is_dense=self.dims.is_dense), "window_reversal", 0),
        )
        layouts = (
            *_each(Integer(), "input_batch_dimension input_feature_dimension"),
            Attribute("input_spatial_dimensions", self.dims, ()),
            *_each(Integer(), "kernel_input_feature_dimension kernel_output_feature_dimension"),
            Attribute("kernel_spatial_dimensions", self.dims, ()),
            *_each(Integer(), "output_batch_dimension output_feature_dimension"),
            Attribute("output_spatial_dimensions", self.dims, ()),
        )
        shared = (*kernel, *layouts, *_each(Integer(), "feature_group_count batch_group_count"), *_PRECISIONS)
        groups = (
            ConvolutionLayouts("dimension_numbers", _names(*layouts), f"#{self.name}.conv"),
            self.precisions,
        )
        return {
            "convolution": Form(
                "({operands}) dim_numbers = {dimension_numbers}, window = {window}"
                "{attr-dict} : {functional-type}",
                2,
                (*strides, *_PADDING, *shared, RESULT_ELEMENT),
                groups=(*groups, _PADDING_GROUP, Window("window", _names(*strides, *_PADDING, *kernel))),
            ),
            "dynamic_conv": Form(None, 3, (*strides, *shared, RESULT_SHAPE, RESULT_ELEMENT), groups=groups),
            "reduce_window": Form(
                None,
                None,
                (
                    Attribute("window_dimensions", self.dims),
                    *ones("window_strides base_dilations window_dilations"),
                    *_PADDING,
                ),
                groups=(_PADDING_GROUP,),
            ),
            "select_and_scatter": Form(
                None,
                3,
                (Attribute("window_dimensions", self.dims), *strides, *_PADDING),
                groups=(_PADDING_GROUP,),
            ),
        }

    def numerics(self) -> dict[str, Form]:
        normalization = (Attribute("epsilon", Float("f32")), Attribute("feature_index", Integer()))
        fft = (Attribute("fft_type", self.keyword("fft_type")), Attribute("fft_length", self.dims))
        solve = (
            *_each(Boolean(), "left_side lower unit_diagonal"),
            Attribute("transpose_a", self.keyword("transpose")),
        )
        distribution = Attribute("rng_distribution", self.random_keyword("rng_distribution"))
        algorithm = Attribute("rng_algorithm", self.random_keyword("rng_algorithm"))
        return {
            "batch_norm_grad batch_norm_inference": Form(None, 5, normalization),
            "batch_norm_training": Form(None, 3, normalization),
            "cholesky": Form(
                self.stable_only(" {operands}[, lower = {lower}]{attr-dict} : {same-type}"),
                1,
                _each(Boolean(), "lower", False),
            ),
            "triangular_solve": Form(None, 2, solve),
            "fft": self.labelled("type length", 1, *fft),
            "rng": replace(self.labelled("distribution", 3, distribution, RESULT_SHAPE), is_pure=False),
            "rng_bit_generator": self.labelled("algorithm", 1, algorithm, RESULT_SHAPE, RESULT_ELEMENT),
        }

    def random_keyword(self, name: str) -> Keyword:
        return Keyword(f"#mhlo.{name}<{{}}>") if self.name == "mhlo" else self.keyword(name)

    def control(self) -> dict[str, Form]:
        call = (
            Attribute("call_target_name", Definition()),
            Attribute("has_side_effect", Boolean(), False),
            *_each(Kind(), "backend_config api_version called_computations", ""),
        )
        composite = (
            Attribute("name", String()),
            Attribute("composite_attributes", Kind(), ""),
            Attribute("decomposition", SymbolName()),
            Attribute("version", Integer("i32"), 0),
        )
        loop = "({loop-operands})[ : {same-types}]{attributes} cond {region} do {region}"
        return {
            "tuple": Form(" {operands}{attr-dict} : {tuple-type}", None),
            "get_tuple_element": Form(
                r" {operands}\[{index}\]{attr-dict} : {functional-type}", 1, _each(Integer("i32"), "index")
            ),
            # Early MHLO passed operands to the branches. Such an op stays opaque.
            "if case": Form(None, 1, is_pure=False, is_loosely_typed=self.name == "mhlo"),
            "while": Form(loop, None, is_pure=False),
            "custom_call": Form(
                " {call_target_name}({operands}){attr-dict} : {functional-type}", None, call, is_pure=False
            ),
            "composite": Form(" {name}" + FUNCTIONAL, None, composite, is_pure=False),
            "optimization_barrier": Form(
                "{attr-dict} {operands}[ : {same-types}]",
                None,
                is_pure=False,
                other_syntaxes=("{attr-dict}()",),
            ),
            "return": Form(" {operands}{attr-dict}[ : {operand-types}]", None, is_pure=False),
        }

    def communication(self) -> dict[str, Form]:
        channel = _each(Integer(), "channel_id channel_type", 0)
        handle = Struct(
            "channel_handle", _names(*channel), f"#{self.name}.channel_handle", ("handle", "type")
        )
        optional_handle = replace(handle, is_required=False)
        replicas = (Attribute("replica_groups", self.dims), Attribute("replica_group_size", Integer()))
        matrix = Matrix("replica_groups", _names(*replicas))
        is_global = Attribute("use_global_device_ids", Unit(), False)
        ends = _each(self.dims, "sources targets")

        def collective(numbers: str, *flags: Attribute) -> Form:
            attributes = (*_each(Integer(), numbers), *replicas, *channel, *flags)
            return Form(None, None, attributes, is_pure=False, groups=(matrix, optional_handle))

        return {
            "all_gather": collective("all_gather_dim", is_global),
            "all_reduce collective_reduce": collective("", is_global),
            "all_to_all": collective("split_dimension concat_dimension split_count"),
            "reduce_scatter": collective("scatter_dimension", is_global),
            "collective_broadcast": collective(""),
            "collective_permute": Form(
                None,
                1,
                (*ends, *channel),
                is_pure=False,
                groups=(Pairs("source_target_pairs", _names(*ends), is_required=True), optional_handle),
            ),
            "cross-replica-sum": Form(None, 1, replicas, is_pure=False, groups=(matrix,)),
            "send recv": Form(
                None,
                None,
                (*channel, *_each(Boolean(), "is_host_transfer", False)),
                is_pure=False,
                groups=(handle,),
            ),
            "infeed": Form(None, 1, _each(String(), "infeed_config", ""), is_pure=False),
            "outfeed": Form(None, None, _each(String(), "outfeed_config", ""), is_pure=False),
            "async_start async_done": Form(None, None, is_pure=False),
            "after_all": Form(_SAME, None, is_pure=False),
            "create_token": Form(_NULLARY, 0, is_pure=False),
            "partition_id replica_id": Form(_NULLARY, 0),
        }


FORMS = _Dialect("stablehlo").forms() | _Dialect("mhlo").forms() | rows("mhlo", "copy erf", Form(_SAME, 1))


def as_stablehlo(name: str) -> str:
    """An MHLO op enters the e-graph as the StableHLO op of its name, and so shares all of its rules."""
    twin = f"stable{name[1:]}"
    return twin if name.startswith("mhlo.") and twin in FORMS else name


# The attributes that went from `dense<...>` to `array<...>`.
LIST_NAMES = {
    attribute.name
    for form in FORMS.values()
    for attribute in form.attributes
    if isinstance(attribute.kind, Integers) and not form.is_grouped(attribute.name)
}

# The ops whose region must hold just the op that it holds.
FIXED_REGIONS = ("stablehlo.async_start",)

# The ops that `reduce ... applies` may name.
REDUCERS = ("add", "and", "maximum", "minimum", "multiply", "or", "xor")
