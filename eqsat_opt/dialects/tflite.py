"""TensorFlow Lite's `tfl` dialect. Attributes are in order of name."""

from dataclasses import replace
from typing import Any

from eqsat_opt.dialects import tensorflow
from eqsat_opt.dialects.attribute_kinds import Boolean, Elements, Float, Integer, Keyword, Kind, String, Unit
from eqsat_opt.dialects.forms import REQUIRED, RESULT_ELEMENT, Attribute, Form, rows

# What the types imply, what concerns only quantized operands, and switches at their defaults.
_IGNORED = r"""(?x) (?: asymmetric_quantize_inputs | pot_scale_int16 | output_type | out_type ) \ =.*
    | offset \ =\ false"""


def _form(operand_count: int | None, *attributes: Attribute) -> Form:
    return Form(None, operand_count, attributes, ignored=_IGNORED, is_loosely_typed=True)


def _binary(*attributes: Attribute) -> Form:
    """Operands of different types stand in parentheses."""
    return replace(
        _form(2, *attributes),
        syntax=" {operands}{attr-dict} : {one-type}",
        other_syntaxes=("({operands}){attr-dict} : {functional-type}",),
    )


def _each(kind: Kind, names: str, default: Any = REQUIRED) -> tuple[Attribute, ...]:
    """TFLite wants even a default spelled out."""
    return tuple(Attribute(name, kind, default, is_always_spelled=True) for name in names.split())


def _numbers(names: str, default: Any = REQUIRED) -> tuple[Attribute, ...]:
    return _each(Integer("i32"), names, default)


def _switches(names: str) -> tuple[Attribute, ...]:
    return _each(Boolean(), names, False)


(_ACTIVATION,) = _each(String(), "fused_activation_function", "NONE")
_WINDOW = (_ACTIVATION, Attribute("padding", String()), *_numbers("stride_h stride_w"))

_UNARY = """abs ceil cos elu exp floor hard_swish log logical_not logistic neg relu relu6 relu_0_to_1
    relu_n1_to_1 round rsqrt sign sin sqrt square tanh zeros_like"""
_BINARY = """atan2 bitwise_xor equal floor_div floor_mod greater greater_equal less less_equal logical_and
    logical_or maximum minimum not_equal pow prelu squared_difference"""

_ROWS = {
    "pseudo_const": _form(0, Attribute("value", Elements())),
    "no_value": _form(0, Attribute("value", Unit(), False)),
    f"{_UNARY} log_softmax": _form(1),
    _BINARY: _binary(),
    "add div mul sub": _binary(_ACTIVATION),
    "broadcast_to embedding_lookup expand_dims fill gather_nd pad reshape reverse_v2 tile": _form(2),
    "batch_to_space_nd dynamic_update_slice padv2 range select select_v2 slice space_to_batch_nd": _form(3),
    "add_n": _form(None),
    "cast dequantize rank shape": _form(1, RESULT_ELEMENT),
    "leaky_relu": _form(1, Attribute("alpha", Float("f32"))),
    "gelu": _form(1, *_switches("approximate")),
    # Products and windows
    "batch_matmul": _form(2, *_switches("adj_x adj_y"), RESULT_ELEMENT),
    "fully_connected": _form(
        3, _ACTIVATION, *_switches("keep_num_dims"), *_each(String(), "weights_format", "DEFAULT")
    ),
    "conv_2d": _form(3, *_numbers("dilation_h_factor dilation_w_factor", 1), *_WINDOW),
    "depthwise_conv_2d": _form(
        3, *_numbers("depth_multiplier dilation_h_factor dilation_w_factor", 1), *_WINDOW
    ),
    "transpose_conv": _form(4, *_WINDOW),
    "conv_3d": _form(
        3,
        *_numbers("dilation_d_factor dilation_h_factor dilation_w_factor", 1),
        *_WINDOW[:2],
        *_numbers("stride_d stride_h stride_w"),
    ),
    "average_pool_2d max_pool_2d": _form(1, *_numbers("filter_height filter_width"), *_WINDOW),
    "local_response_normalization": _form(1, *_each(Float("f32"), "alpha beta bias"), *_numbers("radius")),
    # Reductions
    "mean reduce_all reduce_any reduce_max reduce_min reduce_prod sum": _form(2, *_switches("keep_dims")),
    "arg_max arg_min topk_v2": _form(2, RESULT_ELEMENT),
    "cumsum": _form(2, *_switches("exclusive reverse")),
    "softmax": _form(1, *_each(Float("f32"), "beta", "1.0")),
    "l2_normalization": _form(1, _ACTIVATION),
    # Shapes and indexing
    "transpose": _form(None, tensorflow.PERMUTATION),
    "squeeze": _form(1, *tensorflow.FORMS["tf.Squeeze"].attributes),
    "concatenation": _form(None, *_numbers("axis"), _ACTIVATION),
    "pack": _form(None, *_numbers("axis values_count")),
    "unpack": _form(1, *_numbers("axis num")),
    "split": _form(2, *_numbers("num_splits")),
    "split_v": _form(3, *_numbers("num_splits")),
    "strided_slice": _form(4, *_numbers(" ".join(tensorflow.MASKS), 0)),
    "mirror_pad": _form(2, Attribute("mode", Keyword("#tfl<mirror_pad_attr {}>"))),
    "gather": _form(2, *_numbers("axis batch_dims", 0)),
    "one_hot": _form(4, *_numbers("axis", -1)),
    "depth_to_space space_to_depth": _form(1, *_numbers("block_size")),
    "resize_bilinear resize_nearest_neighbor": _form(2, *_switches("align_corners half_pixel_centers")),
}

FORMS = {name: form for names, form in _ROWS.items() for name in rows("tfl", names, form)}
