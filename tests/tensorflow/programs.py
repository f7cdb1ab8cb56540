"""One-op programs that cover the ops of tf, tfl and chlo."""

import numpy as np

from tests.tensorflow.cases import each


def _named(dialect, names):
    return " ".join(f"{dialect}{name}" for name in names.split())


_X, _P, _I = "2x3xf32", "2x3xf32 +", "3x4xi32"
_EDGES = "9xf32 [-inf -90 -0.5 -0.0 0.0 0.5 2.5 89 inf]"
_ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH", "SIGN_BIT")
_SMOOTH = """Abs Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Identity Inv Neg OnesLike PreventGradient
    Reciprocal Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Snapshot Softplus Softsign Square StopGradient
    Tan Tanh ZerosLike LeakyRelu"""
_CHLO_FLOATS = "add atan2 divide maximum minimum multiply remainder subtract"
_CHLO_INTEGERS = "and or xor shift_left shift_right_arithmetic shift_right_logical"

ELEMENTWISE = [
    *each(_named("tf.", _SMOOTH), "3x4xf32"),
    *each(_named("tf.", "Elu Erf Erfc Relu6 Round Selu Sigmoid Softplus Cosh Sinh"), _EDGES),
    *each(_named("tf.", "Log Log1p Rsqrt Sqrt") + _named(" tfl.", "log rsqrt sqrt"), _P),
    *each(_named("tf.", "Acos Asin Atanh Erf") + " mhlo.erf mhlo.copy chlo.square chlo.tan", "3x4xf32 ~"),
    *each(
        _named("tf.", "IsFinite IsInf IsNan") + " chlo.is_inf chlo.is_neg_inf",
        "4xf32 [1 nan inf -inf]",
        gives="i1",
    ),
    *each("tf.Abs tf.Invert tf.Relu tf.Relu6 tf.Round tf.Sign tf.Square", _I),
    *each("tf.LogicalNot tfl.logical_not", "5xi1"),
    *each("tf.Relu tf.Selu tf.Softplus tf.Erf tf.ZerosLike tfl.gelu tfl.hard_swish", "?2x3xf32"),
    *each("tf.LeakyRelu tfl.leaky_relu", "2x3xf64", attributes="alpha = 0.3 : f32"),
    *each("tf.EnsureShape", _X, attributes="shape = #tf_type.shape<2x3>"),
    *each("tf.IdentityN", _X, _I, gives="f32 i32"),
    *each("tf.Cast tfl.cast", _X, gives="i32"),
    *each("tf.Cast", _X, attributes="Truncate = false, SrcT = f32, DstT = i1", gives="i1"),
    *each("tfl.dequantize", "2x3xf16", gives="f32"),
    *each("chlo.constant_like", "?2x3xf32", attributes="value = 2.5 : f32"),
    *each(
        _named("tfl.", "abs ceil cos elu exp floor gelu hard_swish logistic neg relu relu6 relu_0_to_1"),
        "3x4xf32",
    ),
    *each(_named("tfl.", "relu_n1_to_1 round sign sin square tanh zeros_like"), "3x4xf32"),
    *each("tfl.gelu", "3x4xf32", attributes="approximate = true"),
    *each(
        _named("tf.", "Add AddV2 Atan2 Div FloorDiv FloorMod Maximum Minimum Mod Mul RealDiv Sub"),
        "2x1x3xf32",
        "4x1xf32",
    ),
    *each(_named("tfl.", "atan2 floor_div floor_mod maximum minimum prelu squared_difference"), _X, "3xf32"),
    *each("tf.Pow tfl.pow chlo.broadcast_power", _P, "f32"),
    *each("tf.DivNoNan tf.MulNoNan", "2x1xf32 [inf 2]", "3xf32 [0 2 -1]"),
    *each(
        _named("tf.", "Div FloorDiv FloorMod TruncateMod"), "6x1xi32 [-7 -6 -1 0 6 7]", "4xi32 [-3 -1 2 3]"
    ),
    *each("tf.BitwiseAnd tf.BitwiseOr tf.BitwiseXor tfl.bitwise_xor", _I, "4xi32"),
    *each("tf.LogicalAnd tf.LogicalOr tfl.logical_and tfl.logical_or", "2x1xi1 [0 1]", "2xi1 [0 1]"),
    *each(_named("tf.", "Equal Greater GreaterEqual Less LessEqual NotEqual"), _I, "4xi32", gives="i1"),
    *each(_named("tfl.", "equal greater greater_equal less less_equal not_equal"), _I, "i32", gives="i1"),
    *(
        case
        for first, second in [
            ("?2x3xf32", "?2x3xf32"),
            ("?1x3xf32", "?2x3xf32"),
            ("?2x3xf32", "?1x1xf32"),
            ("?1x3xf32", "2x3xf32"),
            ("3xf32", "?2x1xf32"),
            ("?3xf32", "?2x?1xf32"),
        ]
        for case in each("tf.Sub", first, second)
    ),
    *(
        case
        for name in _ACTIVATIONS
        for case in each(
            "tfl.add tfl.div tfl.mul tfl.sub",
            "3x4xf32",
            "4xf32",
            attributes=f'fused_activation_function = "{name}"',
        )
    ),
    *each(_named("chlo.broadcast_", _CHLO_FLOATS), "3x1xf32", "2xf32"),
    *each(_named("chlo.broadcast_", _CHLO_INTEGERS), _I, "4xi32 +"),
    *each("chlo.broadcast_subtract", "3x3xf32", "3xf32", attributes="broadcast_dimensions = array<i64: 0>"),
    *each(
        "chlo.broadcast_subtract",
        "?3xf32",
        "?3x3xf32",
        attributes="broadcast_dimensions = dense<0> : tensor<1xi64>",
    ),
    *each("chlo.broadcast_complex", _X, "3xf32", gives="complex<f32>"),
    *each(
        "chlo.broadcast_compare",
        _I,
        "4xi32",
        attributes="comparison_direction = #chlo<comparison_direction GE>",
        gives="i1",
    ),
    *each("tf.SelectV2 tfl.select_v2 chlo.broadcast_select", "3xi1 [1 0 1]", "2x1xf32", "f32", gives="f32"),
    *each("tf.SelectV2", "?1x3xi1 [1 0 1]", "?2x1xf32", "f32", gives="f32"),
    *each("tf.Select tfl.select", "3xi1 [1 0 1]", "3x3xf32", "3x3xf32", gives="f32"),
    *each("tf.Select", "i1 [0]", _X, _X, gives="f32"),
    *each("tf.ClipByValue", _X, "f32 [-1]", "f32 [2]"),
    *each("tf.ClipByValue", _X, "2x3xf32 [0 0 0 -1 -2 -3]", _P),
    *each("tf.BiasAdd", "?2x3x3x3xf32", "3xf32"),
    *each("tf.BiasAdd", "2x3x3x3xf32", "3xf32", attributes='data_format = "NCHW"'),
    *each("tf.AddN tfl.add_n", _X, _X, _X),
]


def _slice(x, begin, end, strides, /, **masks):
    attributes = ", ".join(f"{name}_mask = {value} : i64" for name, value in masks.items())
    return each("tf.StridedSlice", x, begin, end, strides, attributes=attributes)


_BOX = "3x4x5xf32"
_RESIZES = "tf.ResizeBilinear tf.ResizeNearestNeighbor"

SHAPES = [
    *each("tf.Rank tf.Shape tf.Size tfl.rank tfl.shape", _BOX, gives="i32"),
    *each("tf.Shape tf.Size", "?2x3x?4xf32", gives="i64"),
    *each("tf.Shape", "f32", gives="i32"),
    *each("tf.Reshape tfl.reshape", _BOX, [-1, 6]),
    *each("tf.Reshape", "1x1xf32", []),
    *each("tf.Reshape", "?4x3xf32", np.array([2, -1, 3])),
    *each("tf.Reshape", "?4x3xf32", [2, 6]),
    *each("tf.Reshape", "?4x3xf32", "2xi64 [-1 2]"),
    *each("tf.BroadcastTo tfl.broadcast_to", "3x1xf32", [2, 3, 4]),
    *each("tf.BroadcastTo", "?1xf32", "2xi32 [2 3]"),
    *each("tf.Fill tfl.fill", [2, 3], "f32"),
    *each("tf.Range tfl.range", 7, -3, -3, gives="i32"),
    *each("tf.Range", 0.5, 2.0, 0.25, gives="f32"),
    *each("tf.Range", 1, "i32 [6]", 2),
    *each("tf.ExpandDims tfl.expand_dims", _X, -1),
    *each("tf.ExpandDims", "?2x?3xf32", [1]),
    *each("tf.Squeeze tfl.squeeze", "1x2x1xf32"),
    *each("tf.Squeeze", "1x?2x1xf32", attributes="squeeze_dims = [-1]"),
    *each("tf.Transpose tfl.transpose", "3x3x3xf32", [1, 2, 0]),
    *each("tf.Transpose", "?2x3x4xf32", np.array([-1, 0, 1])),
    *each("tf.ReverseV2 tfl.reverse_v2", _BOX, [-1, 0]),
    *each("tf.Tile tfl.tile", _X, [2, 3]),
    *each("tf.Tile", "?2x3xf32", [3, 2]),
    *each("tf.Tile", "?2x3x?4xf32", [1, 2, 1]),
    *each("tf.MatrixBandPart", _BOX, -1, 0),
    *each("tf.MatrixBandPart", _BOX, "i64 [1]", np.int64(2)),
    *each("tf.SpaceToDepth tfl.space_to_depth", "2x4x6x3xf32", attributes="block_size = 2"),
    *each("tf.DepthToSpace tfl.depth_to_space", "?2x2x3x8xf32", attributes="block_size = 2"),
    *each(
        "tf.SpaceToDepth tf.DepthToSpace", "1x8x2x4xf32", attributes='block_size = 2, data_format = "NCHW"'
    ),
    *each("tf.SpaceToBatchND tfl.space_to_batch_nd", "2x3x4x2xf32", [2, 3], [[1, 0], [0, 2]]),
    *each("tf.BatchToSpaceND tfl.batch_to_space_nd", "12x2x2x2xf32", [2, 3], [[1, 0], [0, 2]]),
    *each("tf.SpaceToBatchND", "?2x5x2xf32", [2], [[0, 1]]),
    *each("tf.BatchToSpaceND", "?4x3x2xf32", [2], [[0, 1]]),
    *each("tf.ConcatV2", _X, "2x1xf32", _X, -1),
    *each("tf.ConcatV2", "?2x3xf32", "?1x3xf32", 0),
    *each("tfl.concatenation", _X, _X, attributes='axis = -2 : i32, fused_activation_function = "NONE"'),
    *each("tf.Pack", _X, _X, _X, attributes="axis = -1 : i64, N = 3 : i64"),
    *each("tf.Pack", "f32", "f32"),
    *each("tfl.pack", "?2xf32", "?2xf32", attributes="axis = 1 : i32, values_count = 2 : i32"),
    *each("tf.Pad tfl.pad", _X, [[1, 0], [2, 3]]),
    *each("tf.PadV2 tfl.padv2", "?2x3xi32", [[1, 1], [1, 1]], 9),
    *each("tf.MirrorPad", _BOX, [[2, 1], [0, 0], [0, 3]], attributes='mode = "REFLECT"'),
    *each(
        "tfl.mirror_pad", "?2x3xf32", [[0, 0], [3, 1]], attributes="mode = #tfl<mirror_pad_attr SYMMETRIC>"
    ),
    *each("tf.Slice tfl.slice", _BOX, [1, 0, 2], [-1, 2, 3]),
    *each("tf.Slice", "?3x4xf32", [1, 1], [-1, 2]),
    *each("tf.Slice", _BOX, "3xi32 [1 2 0]", [2, 1, 3]),
    *each("tf.Slice", "?3x4xf32", "2xi32 [1 1]", "2xi32 [-1 2]"),
    *each("tf.XlaDynamicUpdateSlice tfl.dynamic_update_slice", "4x5xf32", _X, "2xi32 [1 4]"),
    *each("tf.Split", -1, "2x6xf32", gives="f32 f32 f32"),
    *each("tfl.split", 1, "?2x4xf32", attributes="num_splits = 2 : i32", gives="f32 f32"),
    *each("tf.SplitV", "2x7xf32", [2, -1, 1], 1, gives="f32 f32 f32"),
    *each("tfl.split_v", "5x2xf32", [4, 1], 0, attributes="num_splits = 2 : i32", gives="f32 f32"),
    *each("tf.Unpack", _X, attributes="axis = -1 : i64", gives="f32 f32 f32"),
    *each("tfl.unpack", "?3x2xf32", attributes="axis = 1 : i32, num = 2 : i32", gives="f32 f32"),
    *each("tfl.strided_slice", _BOX, [0, 1], [2, 4], [1, 2]),
    *_slice(_BOX, [-1, 9, -9], [0, -9, 9], [-1, -2, 3]),
    *_slice(_BOX, [1, 0, -2], [2, 0, -1], [1, 1, 1], shrink_axis=5, begin=2, end=2),
    *_slice(_BOX, [0, 0, 1], [0, 0, 0], [1, 1, -1], new_axis=1, ellipsis=2, end=4),
    *_slice(_BOX, [2, 0], [1, 2], [1, -2], begin=2),
    *_slice("?2x?3x4xf32", [0, 0, -1], [0, 0, 0], [1, -1, 1], begin=3, end=3, shrink_axis=4),
    *_slice("?2x?3xf32", [1], [2], [1], shrink_axis=1),
    *each("tf.Gather", _BOX, "2x2xi32 [2 0 1 1]"),
    *each("tfl.embedding_lookup", "?2xi32 [2 0]", _BOX, gives="f32"),
    *each("tf.GatherV2", _BOX, "i64 [3]", -2),
    *each("tf.GatherV2", "2x3x4x2xf32", "2x3xi32 [0 3 1 2 2 0]", 2, attributes="batch_dims = 1 : i64"),
    *each("tfl.gather", "?3x4xf32", [3, 0], attributes="axis = 1 : i32"),
    *each("tf.Gather", "4xi32", [3, 0, 3]),
    *each("tf.GatherNd tfl.gather_nd", _BOX, "2x2xi32 [2 0 1 3]"),
    *each("tf.OneHot", "2x2xi32 [0 2 -1 5]", 3, 1.5, -1.0, gives="f32"),
    *each("tfl.one_hot", "?3xi64 [0 2 1]", 4, 1, 0, attributes="axis = 0 : i32", gives="i32"),
    *each(f"{_RESIZES} tfl.resize_bilinear tfl.resize_nearest_neighbor", "1x3x4x2xf32", [7, 3]),
    *each(_RESIZES, "1x3x4x2xf32", [5, 1], attributes="align_corners = true"),
    *each(_RESIZES, "?2x3x4x2xf32", [6, 3], attributes="half_pixel_centers = true"),
]

_REDUCTIONS = "tf.Max tf.Mean tf.Min tf.Prod tf.Sum"

REDUCTIONS = [
    *each(
        _REDUCTIONS + _named(" tfl.", "mean reduce_max reduce_min reduce_prod sum"), "3x4x2xf32 +", [-1, 0]
    ),
    *each(_REDUCTIONS, _I, 1, attributes="keep_dims = true"),
    *each("tf.Mean tf.Sum", "?2x3x?4xf32", [2], attributes="keep_dims = true"),
    *each("tf.Mean", "2x0xi32", np.array([1])),
    *each("tf.Sum tf.Mean", "2x300xf16 +", np.array([1])),
    *each("tf.Prod", "3xi64 +", [0]),
    *each("tf.Sum", _X, []),
    *each("tfl.sum", _X, [1, -1]),
    *each("tf.All tf.Any tfl.reduce_all tfl.reduce_any", "3x2xi1 [0 0 0 1 1 1]", [1]),
    *each("tf.ArgMax tf.ArgMin tfl.arg_max tfl.arg_min", "2x4xi32 [1 5 5 1 0 0 3 3]", -1, gives="i64"),
    *each("tf.ArgMax", "?3x4xf32", 0, gives="i32"),
    *each("tf.TopKV2 tfl.topk_v2", "2x4xf32 [1 5 5 1 0 0 3 -3]", 3, gives="f32 i32"),
    *each("chlo.top_k", "5xi32 [1 5 5 -1 0]", attributes="k = 3 : i64", gives="i32 i32"),
    *each("tf.Softmax tf.LogSoftmax tfl.log_softmax", "2x3xf32 [500 501 -inf 0 1 2]"),
    *each("tfl.softmax", "?2x3x4xf32", attributes="beta = 0.5 : f32"),
    *each("tfl.l2_normalization", "2x2xf32 [0 0 3 -4]", attributes='fused_activation_function = "NONE"'),
    *each("tf.LRN", "1x2x2x6xf32", attributes="depth_radius = 2 : i64, alpha = 0.1 : f32"),
    *each(
        "tfl.local_response_normalization",
        "1x1x2x4xf32",
        attributes="alpha = 0.5 : f32, beta = 0.75 : f32, bias = 2.0 : f32, radius = 1 : i32",
    ),
    *each("tf.Cumsum tfl.cumsum", _I, -1),
    *each("tf.Cumsum", _X, 1, attributes="exclusive = true"),
    *each("tf.Cumsum", "2x0xf32", 1),
    *each("tf.Cumsum", "?2x3xf32", 1, attributes="exclusive = true, reverse = true"),
    *each("tf.MatMul", _X, "3x4xf32", attributes='T = f32, device = "", transpose_a = false'),
    *each("tf.MatMul", "3x3xi32", "3x3xi32", attributes="transpose_a = true"),
    *each("tf.MatMul", "?2x3xf32", "4x3xf32", attributes="transpose_b = true"),
    *each("tf.BatchMatMul", "2x3x4xf32", "2x4x2xf32"),
    *each(
        "tf.BatchMatMulV2 tfl.batch_matmul",
        "2x1x4x3xf32",
        "3x2x4xf32",
        attributes="adj_x = true, adj_y = true",
    ),
    *each("tf.BatchMatMulV2", "?2x3x4xf32", "5x4xf32", attributes="adj_y = true"),
    *each("tf.BatchMatMulV2", "?1x3x4xf32", "?2x4x2xf32"),
    *each("tf.BatchMatMulV3", "2x2xi8 [100 100 -100 7]", "1x2x2xi8 [100 3 100 4]", gives="i32"),
    *each("tf.Einsum", "2x3x4x2xf32", "2x5x4x2xf32", attributes='equation = "BTNH,BSNH->BNTS"'),
    *each("tf.Einsum", "?2x3x4xf32", "4x2x5xf32", attributes='equation = "...b,bcd->d..."'),
    *each("tf.Einsum", _BOX, attributes='equation = "abc->ca"'),
    *each(
        "tfl.fully_connected",
        "2x2x3xf32",
        "4x3xf32",
        "4xf32",
        attributes='fused_activation_function = "RELU"',
    ),
    *each("tfl.fully_connected", "2x2x3xf32", "4x3xf32", None, attributes="keep_num_dims = true"),
    *each("tfl.fully_connected", "?2x3xf32", "4x3xf32", None, attributes='weights_format = "DEFAULT"'),
]

_IMAGE, _PLANES = "2x6x7x4xf32 ~", "2x4x6x7xf32 ~"


def _tf(padding, strides, more=""):
    return f'padding = "{padding}", strides = {strides}' + (f", {more}" if more else "")


def _tfl(padding, activation, more=""):
    steps = f'padding = "{padding}", stride_h = 2 : i32, stride_w = 1 : i32'
    return f'fused_activation_function = "{activation}", {steps}' + (f", {more}" if more else "")


_CONVOLUTIONS = "tf.Conv2D tf.DepthwiseConv2dNative"
_DILATED = "dilation_h_factor = 1 : i32, dilation_w_factor = 2 : i32"

WINDOWS = [
    *each(_CONVOLUTIONS, _IMAGE, "3x2x4x2xf32", attributes=_tf("SAME", [1, 2, 2, 1])),
    *each(
        _CONVOLUTIONS,
        _IMAGE,
        "3x2x4x2xf32",
        attributes=_tf("VALID", [1, 1, 1, 1], "dilations = [1, 2, 3, 1]"),
    ),
    *each(
        _CONVOLUTIONS, _PLANES, "2x3x4x2xf32", attributes=_tf("SAME", [1, 1, 3, 3], 'data_format = "NCHW"')
    ),
    *each(
        _CONVOLUTIONS,
        _IMAGE,
        "3x3x4x1xf32",
        attributes=_tf("EXPLICIT", [1, 2, 2, 1], "explicit_paddings = [0, 0, 1, 2, 0, 1, 0, 0]"),
    ),
    *each("tf.Conv2D", _IMAGE, "2x2x2x6xf32", attributes=_tf("SAME", [1, 1, 3, 1])),
    *each("tf.Conv2D", "?1x?5x?4x2xf32", "2x3x2x2xf32", attributes=_tf("SAME", [1, 1, 1, 1])),
    *each("tf.Conv3D", "1x3x4x5x2xf32", "2x2x3x2x3xf32", attributes=_tf("SAME", [1, 1, 2, 2, 1])),
    *each(
        "tf.Conv2DBackpropInput",
        [2, 6, 7, 3],
        "3x4x3x2xf32",
        "2x3x4x2xf32",
        attributes=_tf("SAME", [1, 2, 2, 1]),
    ),
    *each(
        "tf.Conv2DBackpropInput",
        [1, 3, 8, 4],
        "3x2x3x2xf32",
        "1x2x2x3xf32",
        attributes=_tf("VALID", [1, 1, 3, 1], 'data_format = "NCHW"'),
    ),
    *each("tf.AvgPool tf.MaxPool", _IMAGE, attributes=_tf("SAME", [1, 2, 2, 1], "ksize = [1, 3, 2, 1]")),
    *each(
        "tf.AvgPool tf.MaxPool",
        _PLANES,
        attributes=_tf("VALID", [1, 1, 1, 3], 'data_format = "NCHW", ksize = [1, 1, 2, 3]'),
    ),
    *each("tf.AvgPool", "?2x?4x5x2xf32", attributes=_tf("SAME", [1, 1, 1, 1], "ksize = [1, 2, 3, 1]")),
    *each(
        "tf.MaxPool",
        "1x4x4x1xi32",
        attributes=_tf(
            "EXPLICIT", [1, 2, 2, 1], "ksize = [1, 3, 3, 1], explicit_paddings = [0, 0, 1, 1, 2, 0, 0, 0]"
        ),
    ),
    *each(
        "tf.AvgPool3D tf.MaxPool3D",
        "1x3x4x5x2xf32",
        attributes=_tf("SAME", [1, 1, 2, 2, 1], "ksize = [1, 2, 2, 2, 1]"),
    ),
    *each("tfl.conv_2d", _IMAGE, "3x3x2x4xf32", "3xf32", attributes=_tfl("SAME", "RELU6", _DILATED)),
    *each("tfl.conv_2d", "?2x5x5x4xf32", "4x2x2x2xf32", None, attributes=_tfl("VALID", "NONE")),
    *each(
        "tfl.depthwise_conv_2d",
        _IMAGE,
        "1x3x2x8xf32",
        "8xf32",
        attributes=_tfl("SAME", "RELU", f"depth_multiplier = 2 : i32, {_DILATED}"),
    ),
    *each(
        "tfl.conv_3d",
        "1x3x4x5x2xf32",
        "2x2x3x2x3xf32",
        "3xf32",
        attributes=_tfl("VALID", "RELU", "stride_d = 1 : i32"),
    ),
    *each(
        "tfl.transpose_conv",
        [1, 6, 4, 3],
        "3x3x2x2xf32",
        "1x3x4x2xf32",
        "3xf32",
        attributes=_tfl("SAME", "RELU"),
    ),
    *each(
        "tfl.average_pool_2d tfl.max_pool_2d",
        _IMAGE,
        attributes=_tfl("SAME", "RELU_N1_TO_1", "filter_height = 3 : i32, filter_width = 2 : i32"),
    ),
]

CASES = [*ELEMENTWISE, *SHAPES, *REDUCTIONS, *WINDOWS]
