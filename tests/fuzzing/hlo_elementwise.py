"""Steps that write the elementwise ops of StableHLO and CHLO."""

from eqsat_opt.backend.arrays import integer_range
from tests.fuzzing.drafts import is_static, require
from tests.fuzzing.patterns import pattern_step
from tests.tensors import Dynamic, array, kind, numpy_type, type_text, width

# By the kinds of element that they take.
_UNARY = {
    "biu": "not",
    "iu": "negate popcnt count_leading_zeros",
    "if": "abs sign",
    "fc": "negate cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh",
    "f": "ceil floor round_nearest_afz round_nearest_even real imag",
}
_BINARY = {
    "biufc": "add multiply maximum minimum",
    "biu": "and or xor",
    "iufc": "subtract divide power",
    "iuf": "remainder",
    "iu": "shift_left shift_right_arithmetic shift_right_logical",
    "f": "atan2",
}
_CLIENT_UNARY = """acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc lgamma sinh square tan
    is_inf is_neg_inf is_pos_inf"""
DIRECTIONS = "EQ NE LT LE GT GE"


def fitting(table, x):
    return " ".join(ops for kinds, ops in table.items() if kind(x.element) in kinds)


def unary(d, x):
    return x.op(d.habit(fitting(_UNARY, x)))


def binary(d, x):
    left, right = d.shuffled([x, d.partner(x)])
    return left.op(d.habit(fitting(_BINARY, x)), right)


def loosely_typed(d, x):
    """The result's type says less or more than the operand's."""
    shape = [Dynamic(n) if d.chance(0.5) else int(n) for n in x.shape]
    require(x.rank and d.theme.dynamic)
    return x.emit(d.pick("add multiply maximum"), [x, d.partner(x)], shape=shape)


def compared(d, x, y=None, direction=None):
    orders = {"f": "FLOAT TOTALORDER", "c": "FLOAT", "i": "SIGNED"}.get(kind(x.element), "UNSIGNED")
    direction = direction or d.habit("EQ NE" if kind(x.element) == "c" else DIRECTIONS)
    return x.compare(direction, y or d.partner(x), d.pick(orders) if d.chance(0.5) else None)


def selected(d, x):
    y = d.partner(x)
    condition = (
        compared(d, x, y)
        if d.chance(0.5)
        else d.operand(x.shape if d.chance(0.7) else (), "i1", near=x.operands)
    )
    condition = ~condition if d.chance(0.2) else condition
    if not condition.rank and d.chance(0.5):
        condition = condition.broadcast([], map(int, x.shape))
    return condition.select(*d.shuffled([x, y if d.chance(0.7) else d.partner(x)]))


def clamped(d, x):
    low, high = (d.partner(x) if d.chance(0.6) else d.operand((), x.element) for _ in range(2))
    if kind(x.element) in "iu" and d.chance(0.2):
        limits = integer_range(numpy_type(x.element))
        low, high = x.like(limits[0]), x.like(limits[-1])
    low = low.broadcast([], map(int, x.shape)) if not low.rank and d.chance(0.5) else low
    return x.emit("clamp", [low, x, high])


def converted(d, x):
    back = [y.element for y in x.operands if y.container] * d.chance(0.4)
    return x.to(d.pick(back) if back else d.other_element())


def bitcast(d, x):
    # The sign and the payload of a NaN are open, so the bits of a computed float are too.
    require(kind(x.element) in "iu" or (kind(x.element) == "f" and x.rewrite is None))
    element = d.other_element("iuf")
    before, after = width(x.element), width(element)
    require(before >= after or (x.rank and x.shape[-1] == after // before))
    shape = x.shape if before == after else (*x.shape, before // after) if before > after else x.shape[:-1]
    y = x.emit("bitcast_convert", [x], shape=shape, element=element)
    return y.emit("bitcast_convert", [y], shape=x.shape, element=x.element) if d.chance(0.5) else y


def complex_parts(d, x):
    if x.element in ("f32", "f64"):
        return x.op("complex", d.partner(x), element=f"complex<{x.element}>")
    require(kind(x.element) == "c")
    real, imaginary = (
        x.op(d.pick(ops), element=x.element[8:-1]) for ops in ("real real abs", "imag imag real")
    )
    return d.pick([real, imaginary, real.op("complex", imaginary, element=x.element)])


def of_floats(d, x):
    require(x.element in ("f16", "bf16", "f32", "f64"))
    match d.habit("finite precision client client pair constant"):
        case "finite":
            return x.op("is_finite", element="i1")
        case "precision":
            return x.emit(
                "reduce_precision",
                [x],
                f"exponent_bits = {d.pick([2, 5, 8])} : i32, mantissa_bits = {d.pick([1, 7, 23])} : i32",
            )
        case "pair":
            return x.op(
                f"chlo.{d.pick(['', 'broadcast_'])}{d.habit('next_after polygamma zeta')}", d.partner(x)
            )
        case "constant":
            shape = tuple(map(int, x.shape))
            value = f"value = {d.literal(shape, x.element)} : {type_text(shape, x.element)}"
            return x * x.emit("chlo.constant", [], value, shape)
    name = d.habit(_CLIENT_UNARY)
    return x.op(f"chlo.{name}", element="i1" if name.startswith("is_") else None)


def broadcasting(d, x):
    """An op of CHLO, whose other operand may have fewer dimensions."""
    require(kind(x.element) in "iuf" and is_static(x.shape))
    dims = sorted(d.some_dims(x)) if d.chance(0.5) else [*range(x.rank)]
    y = d.operand([x.shape[dim] for dim in dims], x.element, near=[x, *x.operands])
    is_trailing = dims == [*range(x.rank - len(dims), x.rank)]
    if is_trailing and d.chance(0.25):
        operands = [d.operand(y.shape, "i1"), *d.shuffled([x, y])]
        return x.emit("chlo.broadcast_select", operands)
    places = "" if is_trailing and d.chance(0.5) else f"broadcast_dimensions = {array(dims)}"
    return x.emit(f"chlo.broadcast_{d.habit('add subtract multiply maximum')}", d.shuffled([x, y]), places)


def _patterned(d, op, x, operand, words):
    name = d.habit(fitting((_UNARY, _BINARY)[op - 1], x)) if op in (1, 2) else op.partition(".")[2]
    if name == "compare":
        left, right = operand(0, x), operand(1, x)
        require(left.type == right.type)
        return compared(d, left, right, *words[:1])
    if name == "select":
        condition = operand(0, compared(d, x))
        require(condition.element == "i1")
        operands = [condition, operand(1, x), operand(2, x)]
    else:
        counts = (
            {"clamp": 3}
            | dict.fromkeys(fitting(_UNARY, x).split(), 1)
            | dict.fromkeys(fitting(_BINARY, x).split(), 2)
        )
        require(name in counts)
        operands = [operand(at, x) for at in range(counts[name])]
    require(len({y.type for y in operands[name == "select" :]}) == 1)
    require(name in ("not", "select") or operands[0].type == x.type)
    return operands[-1].emit(name, operands)


patterned = pattern_step("scalars.egg scalars/laws.egg", _patterned)


def chosen(d, x):
    """A selection by a comparison of the same two values, or between two constants."""
    y = d.partner(x)
    first, second = d.shuffled([x, y] if d.chance(0.7) else [x.like(1), x.like(0)])
    return compared(d, x, y).select(first, second)


def smooth(d, x):
    """Rounding errors stay small through these ops, so fast-math may regroup them."""
    if d.chance(0.25):
        return x.op(d.habit("negate abs sine tanh"))
    left, right = d.shuffled([x, d.partner(x)])
    return left.op(d.habit("add subtract multiply divide maximum minimum"), right)
