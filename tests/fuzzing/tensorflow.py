"""Steps that write TensorFlow and TensorFlow Lite ops. The interpreter finds their results' shapes."""

from functools import partial

from eqsat_opt import Error
from eqsat_opt.backend.arrays import literal_of, type_of
from tests.fuzzing.drafts import Unfit, is_static, require
from tests.tensorflow.programs import CASES, Case, as_array
from tests.tensors import Dynamic, Tensor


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
    require(all(array.size for array in arrays))
    extent = int if all(is_static(x.shape) for x in tensors) else Dynamic
    results = [([*map(extent, array.shape)], type_of(array).element) for array in arrays]
    return d.generic(op, [_written(d, x) for x in operands], results, attributes)


def _written(d, operand):
    if operand is None:
        return d.write('"tfl.no_value"() <{value}> : () -> $R', [((), "none", None)])
    if isinstance(operand, Tensor):
        return operand
    type = type_of(array := as_array(operand))
    return d.constant(type.shape, type.element, literal=literal_of(array, type).text)


def _listed(dialect, d, _):
    """One of the one-op programs. It starts a new trail."""
    case = d.pick(case for case in CASES if case.op.startswith(f"{dialect}.") and not case.is_dynamic)
    inputs = iter(case.inputs())

    def operand(spec):
        if not isinstance(spec, str):
            return spec
        array = next(inputs)
        is_free = " " not in spec and array.dtype.kind == "f"
        return d.operand(array.shape, type_of(array).element) if is_free else _written(d, array)

    operands = [operand(spec) for spec in case.operands]
    return d.generic(
        case.op,
        [_written(d, x) for x in operands],
        [(y.shape, type_of(y).element) for y in case.expected()],
        case.attributes,
    )


def _elementwise(dialect, d, x):
    if d.chance(0.4):
        names = (
            "Abs Relu Relu6 Square Neg Identity"
            if dialect == "tf"
            else "abs relu relu6 square neg relu_n1_to_1"
        )
        return _write(d, f"{dialect}.{d.habit(names)}", [x])
    shape = [1 if d.chance(0.3) else n for n in x.shape[d.rng.randint(0, x.rank) * d.chance(0.4) :]]
    operands = d.shuffled([x, d.operand(shape, x.element, near=[x])])
    if dialect == "tf":
        return _write(d, f"tf.{d.habit('AddV2 Sub Mul Maximum Minimum SquaredDifference')}", operands)
    return _write(
        d,
        f"tfl.{d.habit('add sub mul')}",
        operands,
        f'fused_activation_function = "{d.habit("NONE NONE RELU RELU6")}"',
    )


def _transposed(dialect, d, x):
    require(x.rank)
    return _write(d, "tf.Transpose" if dialect == "tf" else "tfl.transpose", [x, d.shuffled(range(x.rank))])


def _axis(d, x):
    return d.dim(x) - x.rank * d.chance(0.3)


def _rearranged(dialect, d, x):
    axis, starts = _axis(d, x), [d.rng.randrange(n) for n in x.shape]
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
            [d.pick([-1, d.rng.randint(1, n - start)]) for n, start in zip(x.shape, starts, strict=True)],
        ],
        "BroadcastTo broadcast_to": [[*[2] * d.rng.randrange(2), *map(int, x.shape)]],
        "Cumsum cumsum": [axis],
        "Cast cast": [],
    }
    names = d.habit(operands)
    return _write(d, f"{dialect}.{names.split()[dialect == 'tfl']}", [x, *operands[names]])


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
    require(x.rank >= 2)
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


def _windowed(dialect, d, x):
    require(x.rank == 4 and x.element == "f32")
    size, strides, padding = (
        [d.rng.randint(1, 3) for _ in range(2)],
        [d.rng.randint(1, 2) for _ in range(2)],
        d.pick("SAME VALID"),
    )
    if dialect == "tfl":
        attributes = "filter_height = {} : i32, filter_width = {} : i32, stride_h = {} : i32, stride_w = {} : i32".format(
            *size, *strides
        )
        return _write(
            d,
            f"tfl.{d.habit('average max')}_pool_2d",
            [x],
            f'{attributes}, padding = "{padding}", fused_activation_function = "NONE"',
        )
    attributes = f'strides = {[1, *strides, 1]}, padding = "{padding}"'
    if d.chance(0.5):
        return _write(d, f"tf.{d.habit('AvgPool MaxPool')}", [x], f"{attributes}, ksize = {[1, *size, 1]}")
    kernel = d.operand([*size, int(x.shape[3]), 2], x.element)
    return _write(d, f"tf.{d.habit('Conv2D DepthwiseConv2dNative')}", [x, kernel], attributes)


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


def steps(dialect):
    all_steps = (
        _listed,
        _elementwise,
        _elementwise,
        _transposed,
        _transposed,
        _rearranged,
        _rearranged,
        _strided,
        _reduced,
        _multiplied,
        _windowed,
        _normalized,
    )
    return tuple(partial(step, dialect) for step in all_steps)
