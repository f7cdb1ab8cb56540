"""Steps that write TensorFlow and TensorFlow Lite ops. The interpreter finds their results' shapes."""

import math
from functools import partial

import numpy as np

from eqsat_opt import Error
from eqsat_opt.backend.arrays import literal_of, type_of
from tests.fuzzing.drafts import DYNAMIC_EXTENT, Unfit, is_static, require
from tests.tensorflow.cases import Case, as_array
from tests.tensorflow.programs import CASES
from tests.tensors import Dynamic, Tensor, as_list, kind, numpy_type


def _write(d, op, operands, attributes="", elements=()):
    """An operand is a tensor, None or the numbers of a constant."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    specs = [
        "".join(f"{n:d}x" for n in x.shape) + x.element if isinstance(x, Tensor) else x for x in operands
    ]
    try:
        arrays = Case(op, tuple(specs), attributes, elements).expected()
    except Error:
        raise Unfit from None
    results = [(_stated(d, array.shape, tensors), type_of(array).element) for array in arrays]
    return d.generic(op, [_written(d, x) for x in operands], results, attributes)


def _stated(d, shape, operands):
    """After a dynamic operand, a graph states none of the extents, or all but those that may be dynamic."""
    unknown = {n for x in operands for n in x.shape if isinstance(n, Dynamic)}
    is_vague = unknown and d.habit([True, False, False])
    return [Dynamic(n) if is_vague or n in unknown else n for n in shape]


def _named(dialect, names):
    """`names` has the op of each dialect."""
    return f"{dialect}.{names.split()[dialect == 'tfl']}"


def _activated(d, dialect, x):
    """TFLite's ops can take in an activation that follows them."""
    if dialect == "tfl" and d.chance(0.5):
        return _write(d, f"tfl.{d.habit('relu relu6 relu_n1_to_1')}", [x])
    return x


def _activation(d):
    return f'fused_activation_function = "{d.habit("NONE NONE NONE RELU RELU6 TANH")}"'


def _written(d, operand):
    if operand is None:
        return d.write('"tfl.no_value"() <{value}> : () -> $R', [((), "none", None)])
    if isinstance(operand, Tensor):
        return operand
    type = type_of(array := as_array(operand))
    return d.constant(type.shape, type.element, literal=literal_of(array, type).text)


def _listed(dialect, d, _):
    """One of the one-op programs, perhaps with dynamic extents. It starts a new trail."""
    case = d.pick(case for case in CASES if case.op.startswith((f"{dialect}.", "chlo.")))
    inputs, is_loose = iter(case.inputs()), d.chance(0.3)

    def operand(spec):
        if not isinstance(spec, str):
            return spec
        array = next(inputs)
        if " " in spec or array.dtype.kind != "f":
            return _written(d, array)
        shape = [Dynamic(n) if is_loose and n == DYNAMIC_EXTENT else n for n in array.shape]
        return d.operand(shape, type_of(array).element)

    operands = [_written(d, operand(spec)) for spec in case.operands]
    results = [(_stated(d, y.shape, operands), type_of(y).element) for y in case.expected()]
    return d.pick(as_list(d.generic(case.op, operands, results, case.attributes)))


def _beside(d, x, element=None):
    """An operand that broadcasts to the shape of `x`."""
    shape = [1 if d.chance(0.3) else n for n in x.shape[d.rng.randint(0, x.rank) * d.chance(0.4) :]]
    return d.operand(shape, element or x.element, near=[x])


def _elementwise(dialect, d, x):
    if d.chance(0.4):
        names = {"tf": "Relu Relu6 Square Identity", "tfl": "relu relu6 square relu_n1_to_1"}[dialect]
        signed = {"tf": " Abs Neg Sign", "tfl": " abs neg sign"}[dialect] * (kind(x.element) != "u")
        return _write(d, f"{dialect}.{d.habit(names + signed)}", [x])
    operands = d.shuffled([x, _beside(d, x)])
    if dialect == "tf":
        return _write(d, f"tf.{d.habit('AddV2 Sub Mul Maximum Minimum SquaredDifference')}", operands)
    name, activation = d.habit("add sub mul" + " div" * (x.element == "f32")), d.habit("NONE NONE RELU RELU6")
    return _activated(
        d, dialect, _write(d, f"tfl.{name}", operands, f'fused_activation_function = "{activation}"')
    )


def _divided(dialect, d, x):
    require(kind(x.element) in "iu")
    divisor = np.array(d.pick([2, 3, 7] + [-2, -3] * (kind(x.element) == "i")), numpy_type(x.element))
    names = d.habit(["FloorDiv floor_div", "FloorMod floor_mod", "Div floor_div", "Mod floor_mod"])
    return _write(d, _named(dialect, names), [x, divisor])


def _selected(dialect, d, x):
    """By a comparison of integers, since a float's rounding could turn it over."""
    names = d.habit(["Less less", "GreaterEqual greater_equal", "Equal equal", "NotEqual not_equal"])
    operands = [_beside(d, x, x.element if kind(x.element) in "iu" else "i32") for _ in range(2)]
    condition = _write(d, _named(dialect, names), operands, elements=("i1",))
    arms = d.shuffled([x, _beside(d, x)])
    return _write(d, _named(dialect, "SelectV2 select_v2"), [condition, *arms], elements=(x.element,))


def _transposed(dialect, d, x):
    require(x.rank)
    return _write(d, "tf.Transpose" if dialect == "tf" else "tfl.transpose", [x, d.shuffled(range(x.rank))])


def _axis(d, x):
    return d.dim(x) - x.rank * d.chance(0.3)


def _rearranged(dialect, d, x):
    axis, starts = _axis(d, x), [d.rng.randrange(max(n, 1)) for n in x.shape]
    reshaped = d.refactored(x.shape) or [1]
    reshaped[0] = -1 if d.chance(0.3) else reshaped[0]
    operands = {
        "Reshape reshape": [reshaped],
        "ExpandDims expand_dims": [axis],
        "ReverseV2 reverse_v2": [[axis]],
        "Tile tile": [[d.pick([1, 1, 2]) for _ in x.shape]],
        "Pad pad": [[[d.rng.randrange(3), d.rng.randrange(2)] for _ in x.shape]],
        "Slice slice": [
            starts,
            [d.pick([-1, d.rng.randint(0, n - start)]) for n, start in zip(x.shape, starts, strict=True)],
        ],
        "BroadcastTo broadcast_to": [[*[2] * d.rng.randrange(2), *map(int, x.shape)]],
        "MirrorPad mirror_pad": [[[d.rng.randrange(max(n, 1)) for _ in range(2)] for n in x.shape]],
        "Cumsum cumsum": [axis],
        "Cast cast": [],
    }
    names = d.habit(operands)
    mode = d.pick("REFLECT SYMMETRIC")
    attributes = {
        "tf.MirrorPad": f'mode = "{mode}"',
        "tfl.mirror_pad": f"mode = #tfl<mirror_pad_attr {mode}>",
        _named(
            dialect, "Cumsum cumsum"
        ): f"exclusive = {d.pick('true false')}, reverse = {d.pick('true false')}",
    }
    op = _named(dialect, names)
    return _write(d, op, [x, *operands[names]], attributes.get(op, ""))


def _strided(dialect, d, x):
    count = d.rng.randint(1, x.rank + 1)
    lists = [[d.rng.randint(-4, 4) for _ in range(count)] for _ in range(2)] + [
        [d.pick([1, 1, 1, -1, 2, -2]) for _ in range(count)]
    ]
    masks = {name: d.rng.randrange(1 << count) * d.chance(0.6) for name in ("begin", "end")}
    masks |= {
        name: (1 << d.rng.randrange(count)) * d.chance(0.3)
        for name in ("ellipsis", "new_axis", "shrink_axis")
    }
    attributes = ", ".join(
        f"{name}_mask = {mask} : {'i64' if dialect == 'tf' else 'i32'}" for name, mask in masks.items()
    )
    return _write(d, "tf.StridedSlice" if dialect == "tf" else "tfl.strided_slice", [x, *lists], attributes)


def _reduced(dialect, d, x):
    name = d.habit("Sum Max Min Mean" if dialect == "tf" else "sum reduce_max reduce_min mean")
    return _write(
        d,
        f"{dialect}.{name}",
        [x, [_axis(d, x) for _ in range(d.rng.randint(1, 2))]],
        f"keep_dims = {d.pick('true false')}",
    )


def _multiplied(dialect, d, x):
    require(x.rank >= 2 and x.element not in ("i8", "ui8"))
    flips = [d.chance(0.5), d.chance(0.5)]
    inner = [x.shape[-1 - flips[0]], int(d.pick(d.sizes))][:: -1 if flips[1] else 1]
    y = d.operand([*(x.shape[:-2] if d.chance(0.6) else ()), *inner], x.element)
    if d.chance(0.4):
        order = [*range(y.rank - 2), y.rank - 1, y.rank - 2]
        y = _write(
            d,
            "tf.Transpose" if dialect == "tf" else "tfl.transpose",
            [d.operand([y.shape[at] for at in order], x.element), order],
        )
    attributes = "adj_x = {}, adj_y = {}".format(*flips).lower()
    return _write(d, "tf.BatchMatMulV2" if dialect == "tf" else "tfl.batch_matmul", [x, y], attributes)


def _joined(dialect, d, x):
    axis, others = _axis(d, x), [d.partner(x) for _ in range(d.rng.randrange(3))]
    if d.chance(0.4):
        count = f", values_count = {1 + len(others)} : i32" * (dialect == "tfl")
        return _write(d, _named(dialect, "Pack pack"), [x, *others], f"axis = {axis}{count}")
    if dialect == "tf":
        return _write(d, "tf.ConcatV2", [x, d.partner(x), *others, axis])
    return _write(d, "tfl.concatenation", [x, *others], f'axis = {axis}, fused_activation_function = "NONE"')


def _split(dialect, d, x):
    axis = _axis(d, x)
    extent = int(x.shape[axis])
    require(extent)
    cut, count = d.rng.randint(0, extent), d.pick(n for n in (1, 2, 3) if extent % n == 0)
    names, operands, count = d.habit(
        [("Split split", "ax", count), ("SplitV split_v", "xsa", 2), ("Unpack unpack", "x", extent)]
    )
    given = {"x": x, "a": axis, "s": d.pick([[cut, extent - cut], [cut, -1], [-1, cut]])}
    attributes = f"axis = {axis}" * (operands == "x")
    attributes += f"{', num' if attributes else 'num_splits'} = {count} : i32" * (dialect == "tfl")
    operands = [given[letter] for letter in operands]
    return d.pick(as_list(_write(d, _named(dialect, names), operands, attributes, (x.element,) * count)))


def _gathered(dialect, d, x):
    axis = _axis(d, x)
    require(0 not in x.shape)
    if d.chance(0.3):
        depth = d.rng.randint(1, x.rank)
        points = [[d.rng.randrange(n) for n in x.shape[:depth]] for _ in range(2)]
        return _write(d, _named(dialect, "GatherNd gather_nd"), [x, d.pick([points, points[0]])])
    batch = d.rng.randint(0, axis % x.rank) * d.chance(0.4)
    shape = [*map(int, [*x.shape[:batch], *d.extents(d.rng.randrange(2))])]
    positions = np.array([d.rng.randrange(x.shape[axis]) for _ in np.ndindex(*shape)], np.int32).reshape(
        shape
    )
    if dialect == "tf":
        return _write(d, "tf.GatherV2", [x, positions, axis], f"batch_dims = {batch}")
    return _write(d, "tfl.gather", [x, positions], f"axis = {axis}, batch_dims = {batch}")


def _like_its_shape(dialect, d, x):
    """Shapes that the graph computes, as an importer writes them for a dynamic batch."""
    require(x.rank and 0 not in x.shape)
    shape = d.generic(_named(dialect, "Shape shape"), [x], [((x.rank,), "i32")])
    match d.habit("fill spread flatten"):
        case "fill":
            return d.generic(_named(dialect, "Fill fill"), [shape, d.operand((), x.element)], [x.form])
        case "spread":
            return d.generic(_named(dialect, "BroadcastTo broadcast_to"), [_beside(d, x), shape], [x.form])
    start, size, rest = (_written(d, [n]) for n in (0, 1, -1))
    first = d.generic(_named(dialect, "Slice slice"), [shape, start, size], [((1,), "i32")])
    if dialect == "tf":
        extents = d.generic("tf.ConcatV2", [first, rest, _written(d, 0)], [((2,), "i32")])
    else:
        attributes = 'axis = 0 : i32, fused_activation_function = "NONE"'
        extents = d.generic("tfl.concatenation", [first, rest], [((2,), "i32")], attributes)
    flat = _stated(d, [x.shape[0], math.prod(x.shape[1:])], [x])
    return d.generic(_named(dialect, "Reshape reshape"), [x, extents], [(flat, x.element)])


def _image(d, x):
    require(x.rank <= 4 and kind(x.element) == "f" and 0 not in x.shape)
    return x if x.rank == 4 else d.operand(d.extents(4), x.element)


def _window(d):
    """The size and the strides, for the height and the width, and the padding."""
    return *([d.rng.randint(1, most) for _ in range(2)] for most in (3, 2)), d.pick("SAME VALID")


def _per_dimension(data_format, **lists):
    spread = {name: [1, *pair, 1] if data_format == "NHWC" else [1, 1, *pair] for name, pair in lists.items()}
    return ", ".join(
        [f'data_format = "{data_format}"', *(f"{name} = {items}" for name, items in spread.items())]
    )


def _lite_window(d, strides, padding):
    return 'stride_h = {} : i32, stride_w = {} : i32, padding = "{}", '.format(
        *strides, padding
    ) + _activation(d)


def _pooled(dialect, d, x):
    x, (size, strides, padding) = _image(d, x), _window(d)
    if dialect == "tf":
        attributes = _per_dimension(d.habit("NHWC NCHW"), strides=strides, ksize=size)
        return _write(d, f"tf.{d.habit('AvgPool MaxPool')}", [x], f'{attributes}, padding = "{padding}"')
    attributes = "filter_height = {} : i32, filter_width = {} : i32, ".format(*size)
    op = f"tfl.{d.habit('average max')}_pool_2d"
    return _activated(d, dialect, _write(d, op, [x], attributes + _lite_window(d, strides, padding)))


def _convolved(dialect, d, x):
    x, (size, strides, padding) = _image(d, x), _window(d)
    data_format, dilations = d.habit("NHWC NCHW") if dialect == "tf" else "NHWC", _window(d)[1]
    channels, is_depthwise = int(x.shape[data_format.index("C")]), d.chance(0.3)
    require(channels)
    groups = channels if is_depthwise else d.pick(n for n in (1, 1, 2, 3) if channels % n == 0)
    inputs, outputs = channels // groups, groups * d.rng.randint(1, 2)
    if dialect == "tf":
        shape = [*size, channels, outputs // groups] if is_depthwise else [*size, inputs, outputs]
        attributes = _per_dimension(data_format, strides=strides, dilations=dilations)
        op = "tf.DepthwiseConv2dNative" if is_depthwise else "tf.Conv2D"
        return _write(d, op, [x, d.operand(shape, x.element)], f'{attributes}, padding = "{padding}"')
    kernel = d.operand([1, *size, outputs] if is_depthwise else [outputs, *size, inputs], x.element)
    attributes = "dilation_h_factor = {} : i32, dilation_w_factor = {} : i32, ".format(*dilations)
    attributes += f"depth_multiplier = {outputs // groups} : i32, " * is_depthwise
    op = "tfl.depthwise_conv_2d" if is_depthwise else "tfl.conv_2d"
    operands = [x, kernel, d.operand([outputs], x.element)]
    return _activated(d, dialect, _write(d, op, operands, attributes + _lite_window(d, strides, padding)))


def _connected(dialect, d, x):
    require(x.rank and x.element == "f32" and 0 not in x.shape)
    if dialect == "tf":
        return _write(d, "tf.BiasAdd", [x, d.operand(x.shape[-1:], x.element)])
    operands = [x, d.operand([2, int(x.shape[-1])], x.element), d.pick([None, d.operand([2], x.element)])]
    attributes = f'{_activation(d)}, keep_num_dims = {d.pick("true false")}, weights_format = "DEFAULT"'
    return _activated(d, dialect, _write(d, "tfl.fully_connected", operands, attributes))


def _resized(dialect, d, x):
    names = d.habit(["ResizeBilinear resize_bilinear", "ResizeNearestNeighbor resize_nearest_neighbor"])
    x, how = _image(d, x), d.pick(["", "align_corners = true", "half_pixel_centers = true"])
    require(x.element == "f32" and 0 not in x.shape[1:3])
    return _write(d, _named(dialect, names), [x, [d.rng.randint(1, 7) for _ in range(2)]], how)


def _normalized(dialect, d, x):
    require(dialect == "tf" and x.rank == 4 and x.element == "f32" and is_static(x.shape))
    name, vector = d.pick("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"), d.operand(x.shape[3:], "f32")
    operands = [x, vector, d.partner(vector), d.partner(vector), _write(d, "tf.Square", [vector])]
    known = len(d.values)
    results = d.generic(
        f"tf.{name}",
        operands,
        [x.form, *[vector.form] * (4 + name.endswith("3"))],
        "epsilon = 0.5 : f32, is_training = false",
    )
    # Outside training, the other results mean nothing.
    del d.values[known + 1 :]
    return results[0]


def _on_numbers(step, dialect, d, x):
    require(step is _listed or kind(x.element) in "iuf")
    return step(dialect, d, x)


def steps(dialect):
    layouts = _transposed, _rearranged, _strided, _joined, _split, _gathered, _like_its_shape
    layers = _reduced, _multiplied, _pooled, _convolved, _connected, _resized, _normalized
    common = _listed, _listed, _elementwise, _elementwise, _elementwise, _transposed, _rearranged, _rearranged
    return tuple(
        partial(_on_numbers, step, dialect) for step in (*common, _divided, _selected, *layouts, *layers)
    )
