"""TensorFlow's `tf` dialect. It has only the generic form, and attributes are in order of name."""

import re
from collections.abc import Mapping

from eqsat_opt.dialects.attribute_kinds import (
    Boolean,
    Elements,
    Float,
    Integer,
    Integers,
    Kind,
    String,
    groups_of,
)
from eqsat_opt.dialects.forms import RESULT_COUNT, RESULT_ELEMENT, Attribute, Form, rows
from eqsat_opt.ir.affine import AffineAttribute


class _List(Integers):
    """`[1, 2]`, where each item may have a type."""

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        return super().read(re.sub(r"(?<=\d) ?: ?i\d+", "", text), affine)

    def write(self, value: tuple[int, ...], sample: str) -> str:
        return self.write_inline(value)


class _Letters(Kind):
    """A string held as its character codes, since egglog cannot look into strings. Blanks mean nothing."""

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        return tuple(groups_of(r'"([A-Za-z.,\-> ]*)"', text)[0].replace(" ", "").encode())

    def write(self, value: tuple[int, ...], sample: str) -> str:
        return f'"{bytes(value).decode()}"'


# What the types imply, what only tunes a kernel, what an importer noted, and switches at their defaults.
_IGNORED = r"""(?x) (?: (?!Truncate) T[a-z_]* | TI | U | N | Index | SrcT | DstT | dtype | index_type
      | out_type | output_type | num | num_split | name | message | grad_[abxy] | use_cudnn_on_gpu
      | validate_indices | exponential_avg_factor | _output_shapes | _has_manual_control_dependencies
      | _XlaHasReferenceVars ) \ =.*
    | (?: device | bad_indices_policy ) \ =\ "" | (?: Truncate | offset ) \ =\ false
    | incompatible_shape_error \ =\ true"""

PERMUTATION = Attribute("perm", Integers(), (), was_operand=True)
MASKS = ("begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")


def is_placement(name: str) -> bool:
    """Whether an attribute that we do not model says only where or how its op runs."""
    return "." in name or name.strip('"').startswith("_") or name in ("device", "per_device_costs")


def _form(operand_count: int | None, *attributes: Attribute) -> Form:
    return Form(None, operand_count, attributes, ignored=_IGNORED, is_loosely_typed=True)


def _switches(names: str, default: bool = False) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, Boolean(), default) for name in names.split())


def _number(name: str, default: int) -> Attribute:
    return Attribute(name, Integer(), default)


def _real(name: str, default: str) -> Attribute:
    return Attribute(name, Float("f32"), default)


_FORMAT, _FORMAT_3D = (Attribute("data_format", String(), default) for default in ("NHWC", "NDHWC"))
_DILATIONS, _DILATIONS_3D = (Attribute("dilations", _List(), (1,) * rank) for rank in (4, 5))
_EXPLICIT = Attribute("explicit_paddings", _List(), ())
_WINDOW = Attribute("ksize", _List())
_STEPS = (Attribute("padding", String()), Attribute("strides", _List()))
_CONVOLUTION = (_FORMAT, _DILATIONS, _EXPLICIT, *_STEPS)

_UNARY = """Abs Acos Asin Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Identity Inv Invert IsFinite
    IsInf IsNan Log Log1p LogicalNot Neg OnesLike PreventGradient Reciprocal Relu Relu6 Rint Round Rsqrt Selu
    Sigmoid Sign Sin Sinh Snapshot Softplus Softsign Sqrt Square StopGradient Tan Tanh ZerosLike"""
_BINARY = """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod Greater
    GreaterEqual Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul MulNoNan NotEqual Pow RealDiv
    SquaredDifference Sub TruncateMod"""

_ROWS = {
    "Const": _form(0, Attribute("value", Elements())),
    f"{_UNARY} LogSoftmax Softmax": _form(1),
    f"{_BINARY} BroadcastTo ExpandDims Fill Gather GatherNd Pad Reshape ReverseV2 Tile": _form(2),
    "BatchToSpaceND ClipByValue PadV2 Range Select SelectV2 Slice SpaceToBatchND": _form(3),
    "MatrixBandPart XlaDynamicUpdateSlice": _form(3),
    "AddN ConcatV2 IdentityN": _form(None),
    "Cast Rank Shape Size": _form(1, RESULT_ELEMENT),
    "LeakyRelu": _form(1, _real("alpha", "0.2")),
    "BiasAdd": _form(2, _FORMAT),
    # Products and windows
    "MatMul": _form(2, *_switches("transpose_a transpose_b")),
    "BatchMatMul BatchMatMulV2": _form(2, *_switches("adj_x adj_y")),
    "BatchMatMulV3": _form(2, *_switches("adj_x adj_y"), RESULT_ELEMENT),
    "Einsum": _form(None, Attribute("equation", _Letters())),
    "Conv2D DepthwiseConv2dNative": _form(2, *_CONVOLUTION),
    "Conv2DBackpropInput": _form(3, *_CONVOLUTION),
    "Conv3D": _form(2, _FORMAT_3D, _DILATIONS_3D, *_STEPS),
    "MaxPool": _form(1, _FORMAT, _EXPLICIT, _WINDOW, *_STEPS),
    "AvgPool": _form(1, _FORMAT, _WINDOW, *_STEPS),
    "AvgPool3D MaxPool3D": _form(1, _FORMAT_3D, _WINDOW, *_STEPS),
    "LRN": _form(
        1, _real("alpha", "1.0"), _real("beta", "0.5"), _real("bias", "1.0"), _number("depth_radius", 5)
    ),
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": _form(
        5, _FORMAT, _real("epsilon", "1.0e-04"), *_switches("is_training", True), RESULT_COUNT
    ),
    # Reductions
    "All Any Max Mean Min Prod Sum": _form(2, *_switches("keep_dims")),
    "ArgMax ArgMin": _form(2, RESULT_ELEMENT),
    "Cumsum": _form(2, *_switches("exclusive reverse")),
    "TopKV2": _form(2, *_switches("sorted", True), RESULT_ELEMENT),
    # Shapes and indexing
    "Transpose": _form(None, PERMUTATION),
    "Squeeze": _form(1, Attribute("squeeze_dims", _List(), ())),
    "Pack": _form(None, _number("axis", 0)),
    "Unpack": _form(1, _number("axis", 0), RESULT_COUNT),
    "Split": _form(2, RESULT_COUNT),
    "SplitV": _form(3, RESULT_COUNT),
    "StridedSlice": _form(4, *(_number(name, 0) for name in MASKS)),
    "MirrorPad": _form(2, Attribute("mode", String())),
    "GatherV2": _form(3, _number("batch_dims", 0)),
    "OneHot": _form(4, _number("axis", -1)),
    "DepthToSpace SpaceToDepth": _form(1, Attribute("block_size", Integer()), _FORMAT),
    "ResizeBilinear ResizeNearestNeighbor": _form(2, *_switches("align_corners half_pixel_centers")),
    "EnsureShape": _form(1, Attribute("shape", Kind())),
}

FORMS = {name: form for names, form in _ROWS.items() for name in rows("tf", names, form)}
