"""Steps that write TOSA ops, as version 1.0 spells them or as the versions before it did."""

import numpy as np

from tests.fuzzing.drafts import is_static, require
from tests.tensors import array, dense, element_text, kind

_UNARY = {
    "f": "abs ceil cos erf exp floor identity log negate reciprocal rsqrt sigmoid sin tanh",
    "i": "abs bitwise_not clz identity negate",
    "b": "logical_not",
}
_BINARY = {
    "f": "add sub mul maximum minimum pow",
    "i": "add sub mul maximum minimum bitwise_and bitwise_or bitwise_xor",
    "b": "logical_and logical_or logical_xor",
}


def _is_old(d):
    return "<{{value =" in d.theme.constant


def _zero(d, element):
    return d.constant([1], element, literal=dense(0, element))


def _extents(d, numbers):
    text = (
        f"tosa.const_shape {{values = {dense(numbers, 'index')} : tensor<{len(numbers)}xindex>}} : () -> $R"
    )
    return d.write(text, [((), f"!tosa.shape<{len(numbers)}>", None)])


def _with_lists(d, op, x, shape, **lists):
    """The lists were attributes, and are operands now."""
    if _is_old(d):
        return x.emit(
            f"tosa.{op}", [x], ", ".join(f"{name} = {array(items)}" for name, items in lists.items()), shape
        )
    return x.emit(f"tosa.{op}", [x, *(_extents(d, items) for items in lists.values())], shape=shape)


def _transpose(d, x, order):
    require(x.rank)
    shape = [x.shape[dim] for dim in order]
    if _is_old(d):
        return x.emit(
            "tosa.transpose", [x, d.constant([x.rank], "i32", literal=dense(order, "i32"))], shape=shape
        )
    return x.emit("tosa.transpose", [x], f"perms = {array(order, 'i32')}", shape)


def transposed(d, x):
    return _transpose(d, x, d.shuffled(range(x.rank)))


def transposed_view(d, shape, element):
    dims = d.shuffled(range(len(shape)))
    return _transpose(d, d.operand([shape[dim] for dim in dims], element), np.argsort(dims).tolist())


def unary(d, x):
    name = d.habit(_UNARY[kind(x.element)])
    zero_points = [_zero(d, x.element)] * 2 if name == "negate" and not _is_old(d) else []
    return x.emit(f"tosa.{name}", [x, *zero_points])


def _stretched(d, x, element=None):
    if element or d.chance(0.3):
        return d.operand([1 if d.chance(0.3) else n for n in x.shape], element or x.element)
    return d.partner(x)


def binary(d, x):
    name, operands = d.habit(_BINARY[kind(x.element)]), d.shuffled([x, _stretched(d, x)])
    if name == "mul":
        require(x.element == "i32" or kind(x.element) == "f")
        return (
            x.emit("tosa.mul", operands, "shift = 0 : i8")
            if _is_old(d)
            else x.emit("tosa.mul", [*operands, _zero(d, "i8")])
        )
    ignores_nan = name.endswith("imum") and not _is_old(d) and d.chance(0.3)
    return x.emit(f"tosa.{name}", operands, "nan_mode = #tosa.nan_mode<IGNORE>" * ignores_nan)


def partial(d, x):
    require(x.element == "i32")
    name = d.habit(
        f"logical_left_shift logical_right_shift arithmetic_right_shift {'int_div' if _is_old(d) else 'intdiv'}"
    )
    right = d.constant([1] * x.rank, "i32", literal=f"dense<{d.habit([1, 2, 3])}>")
    return x.emit(
        f"tosa.{name}", [x, right], f"round = {d.pick('true false')}" * name.startswith("arithmetic")
    )


def compared(d, x):
    require(x.element != "i1")
    return x.emit(f"tosa.{d.habit('equal greater greater_equal')}", [x, _stretched(d, x)], element="i1")


def selected(d, x):
    condition = compared(d, x) if d.chance(0.5) else _stretched(d, x, "i1")
    return x.emit("tosa.select", [condition, *d.shuffled([x, _stretched(d, x)])])


def converted(d, x):
    return x.emit("tosa.cast", [x], element=d.other_element())


def clamped(d, x):
    require(x.element != "i1")
    low, high = d.habit([(0, 6), (-1, 1), (0, 100)])
    if _is_old(d):
        return x.emit(
            "tosa.clamp",
            [x],
            f"min_int = {low} : i64, max_int = {high} : i64, min_fp = {low}.0 : f32, max_fp = {high}.0 : f32",
        )
    low, high = (f"{element_text(bound, x.element)} : {x.element}" for bound in (low, high))
    return x.emit("tosa.clamp", [x], f"min_val = {low}, max_val = {high}")


def rearranged(d, x):
    dim = d.dim(x)
    require(is_static(x.shape))
    axis, resized = f"axis = {dim} : i32", lambda extent: [*x.shape[:dim], extent, *x.shape[dim + 1 :]]
    match d.habit("reshape reshape reverse concat slice tile reduce"):
        case "reshape":
            shape = d.refactored(x.shape) or [1]
            return _with_lists(d, "reshape", x, shape, new_shape=shape)
        case "reverse":
            return x.emit("tosa.reverse", [x], axis)
        case "concat":
            return x.emit("tosa.concat", [x, d.partner(x)], axis, resized(2 * x.shape[dim]))
        case "slice":
            starts = [d.rng.randrange(n) * d.chance(0.5) for n in x.shape]
            sizes = [n - start for n, start in zip(x.shape, starts, strict=True)]
            return _with_lists(d, "slice", x, sizes, start=starts, size=sizes)
        case "tile":
            return _with_lists(
                d, "tile", x, resized(2 * x.shape[dim]), multiples=[1 + (at == dim) for at in range(x.rank)]
            )
    return x.emit(
        f"tosa.reduce_{d.habit('all any' if x.element == 'i1' else 'sum max min')}", [x], axis, resized(1)
    )


def multiplied(d, x):
    require(x.rank == 3 and x.element == "f32")
    y = d.operand([x.shape[0], x.shape[2], int(d.pick(d.sizes))], x.element)
    zero_points = [] if _is_old(d) else [_zero(d, x.element)] * 2
    return x.emit("tosa.matmul", [x, y, *zero_points], shape=[*x.shape[:2], y.shape[2]])


STEPS = (
    *[transposed, unary, binary] * 3,
    partial,
    compared,
    selected,
    converted,
    clamped,
    rearranged,
    rearranged,
    multiplied,
)
