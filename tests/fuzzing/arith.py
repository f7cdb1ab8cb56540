"""Steps that write arith and math ops, on scalars or on tensors."""

from tests.fuzzing.drafts import require
from tests.fuzzing.patterns import pattern_step
from tests.tensors import kind, width

_FLOAT_UNARY = """arith.negf math.absf math.acos math.acosh math.asin math.asinh math.atan math.atanh math.cbrt math.ceil
    math.cos math.cosh math.erf math.erfc math.exp math.exp2 math.expm1 math.floor math.log math.log10 math.log1p math.log2
    math.round math.roundeven math.rsqrt math.sin math.sinh math.sqrt math.tan math.tanh math.trunc"""
_FLOAT_BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf math.atan2 math.powf"
_RING = "addi subi muli andi ori xori maxsi minsi maxui minui"
_DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi"
_SHIFTS = "shli shrsi shrui"
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
_INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"


def is_float(x):
    return kind(x.element) == "f"


def apply(d, op, *operands, flags=""):
    slots = ", ".join(f"${at}" for at in range(len(operands)))
    return d.write(f"{'' if '.' in op else 'arith.'}{op} {slots} {flags} : $R", [operands[-1].form], operands)


def filled(d, x, number):
    return d.constant(*x.form, literal=f"dense<{str(bool(number)).lower() if x.element == 'i1' else number}>")


def unary(d, x):
    require(x.element != "i1")
    common = "arith.negf arith.negf math.absf math.floor math.ceil math.exp"
    return apply(
        d,
        d.habit(
            d.habit([common, _FLOAT_UNARY]) if is_float(x) else "math.absi math.ctlz math.cttz math.ctpop"
        ),
        x,
    )


def binary(d, x):
    return apply(d, d.habit(_FLOAT_BINARY if is_float(x) else _RING), *d.shuffled([x, d.partner(x)]))


def _is_sized(x):
    return all(type(extent) is int for extent in x.shape)


def partial(d, x):
    """An op that is undefined for some right operands. A tensor's is a constant at which it is defined."""
    require(not is_float(x) and x.element != "i1" and _is_sized(x))
    if d.chance(0.3):
        return apply(
            d,
            d.habit(_SHIFTS + " math.ipowi" * (x.element != "index")),
            x,
            filled(d, x, d.habit([0, 1, 2, 3])),
        )
    is_checked = not x.container and not d.is_in_lanes and d.chance(0.4)
    return apply(
        d, d.habit(_DIVISIONS), x, d.partner(x) if is_checked else filled(d, x, d.habit([1, 2, 4, 3, -2]))
    )


def without_overflow(d, x):
    """A promise that holds, beside the same op without it."""
    require(not is_float(x) and width(x.element) >= 8 and _is_sized(x))
    small, other, op = (
        apply(d, "andi", x, filled(d, x, 7)),
        filled(d, x, d.habit([1, 2, 3])),
        d.habit("addi muli shli"),
    )
    promised = apply(
        d, op, small, other, flags=d.pick(["overflow<nsw>", "overflow<nuw>", "overflow<nsw, nuw>"])
    )
    return apply(d, "xori", promised, apply(d, op, small, other)) if d.chance(0.3) else promised


def compared(d, x, y=None, predicate=None):
    op, predicates = ("cmpf", _FLOAT_PREDICATES) if is_float(x) else ("cmpi", _INTEGER_PREDICATES)
    predicate = predicate if predicate in predicates.split() else d.habit(predicates)
    return d.write(
        f"arith.{op} {predicate}, $0, $1 : {x.type}", [(x.shape, "i1", x.container)], [x, y or d.partner(x)]
    )


def selected(d, x):
    y = d.partner(x)
    is_compared = d.chance(0.6)
    condition = (
        compared(d, x, y)
        if is_compared
        else d.operand(*d.pick([(x.shape, "i1", x.container), ((), "i1", "")]))
    )
    return _select(d, condition, *d.shuffled([x, y]))


def _select(d, condition, x, y):
    stated = f"{condition.type}, " if condition.container else ""
    return d.write(f"arith.select $0, $1, $2 : {stated}$R", [x.form], [condition, x, y])


def cast(d, op, x, element):
    return d.write(f"arith.{op} $0 : {x.type} to $R", [(x.shape, element, x.container)], [x])


def converted(d, x):
    element = d.pick([y.element for y in x.operands]) if x.operands and d.chance(0.4) else d.other_element()
    require(element != x.element)
    wider, to_float = width(element) > width(x.element), kind(element) == "f"
    if "index" in (element, x.element):
        require(not to_float and not is_float(x))
        return cast(d, d.habit("index_cast index_castui"), x, element)
    if width(element) == width(x.element):
        # The sign and the payload of a computed NaN are open.
        require(x.rewrite is None or not is_float(x))
        return cast(d, "bitcast", x, element)
    if is_float(x) and not to_float:
        require(element != "i1" and _is_sized(x))
        inside = apply(d, "minnumf", apply(d, "maxnumf", x, filled(d, x, 0.0)), filled(d, x, 100.0))
        return cast(d, d.habit("fptosi fptoui"), inside, element)
    if is_float(x):
        return cast(d, "extf" if wider else "truncf", x, element)
    return cast(d, d.habit("sitofp uitofp" if to_float else "extsi extui" if wider else "trunci"), x, element)


def uncommon(d, x):
    if not is_float(x):
        require(x.element not in ("i1", "index"))
        op = d.habit("mulsi_extended mului_extended")
        return d.pick(d.write(f"arith.{op} $0, $1 : {x.type}", [x.form] * 2, [x, d.partner(x)]))
    match d.habit("fma fpowi copysign isfinite isinf isnan isnormal"):
        case "fma":
            return apply(d, "math.fma", x, d.partner(x), d.partner(x))
        case "copysign":
            return apply(
                d, "math.copysign", x, d.argument(*x.shape, element=x.element, container=x.container)
            )
        case "fpowi":
            exponent = d.operand(x.shape, "i32", x.container)
            return d.write(f"math.fpowi $0, $1 : $R, {exponent.type}", [x.form], [x, exponent])
        case test:
            return d.write(f"math.{test} $0 : {x.type}", [(x.shape, "i1", x.container)], [x])


def _patterned(d, op, x, operand, words):
    floats = {1: _FLOAT_UNARY, 2: _FLOAT_BINARY}
    ops = floats if is_float(x) else {1: "math.absi", 2: f"{_RING} {_DIVISIONS} {_SHIFTS}"}
    name = (d.habit(ops[op]) if op in ops else op).removeprefix("arith.")
    # These would hide a NaN, which fast-math may assume away.
    require(not (d.theme.is_tame and name.endswith("numf")))
    if name == "select":
        operands = [operand(0, compared(d, x)), operand(1, x), operand(2, x)]
        require(operands[0].element == "i1" and operands[1].type == operands[2].type)
        return _select(d, *operands)
    count = 1 if name in ops[1].replace("arith.", "").split() else 2
    require(name in ("cmpf" if is_float(x) else "cmpi", *ops[count].replace("arith.", "").split()))
    operands = [operand(at, x) for at in range(count)]
    require(all(y.type == x.type for y in operands))
    if name in (*_DIVISIONS.split(), *_SHIFTS.split()):
        require(x.element != "i1" and _is_sized(x))
        operands[1] = filled(d, x, d.habit([1, 2, 3, 4]))
    return compared(d, *operands, *words[:1]) if name.startswith("cmp") else apply(d, name, *operands)


patterned = pattern_step("integers.egg floats.egg scalars/laws.egg", _patterned)


def bounded(d, x):
    """An integer of which the rules know the range or some bits."""
    require(not is_float(x) and width(x.element) >= 8 and _is_sized(x))
    op, number = d.habit(
        [
            ("andi", 7),
            ("andi", 12),
            ("remui", 5),
            ("shli", 2),
            ("shrui", 3),
            ("muli", 4),
            ("ori", 3),
            ("minsi", 9),
            ("maxsi", 0),
        ]
    )
    return apply(d, op, x, filled(d, x, number))


def in_digits(d, x):
    """q·k + r, of known ranges, and then a division of it."""
    require(not is_float(x) and width(x.element) >= 8 and _is_sized(x))
    radix = d.habit([2, 3, 4, 8, 12])
    high, low = (apply(d, "andi", y, filled(d, x, d.pick([1, 3, 7, 63]))) for y in (x, d.partner(x)))
    high = apply(d, "subi", high, filled(d, x, 2)) if d.chance(0.3) else high
    total = apply(d, "muli", high, filled(d, x, radix))
    total = apply(d, "addi", total, low) if d.chance(0.6) else total
    if d.chance(0.25):
        return apply(d, d.habit(_SHIFTS), total, filled(d, x, radix.bit_length() - 1))
    return apply(d, d.habit(_DIVISIONS), total, filled(d, x, d.pick([radix, radix, 2, -1])))


def resized(d, x):
    """Two casts between integers."""
    require(not is_float(x))
    for element in (d.pick("i1 i8 i16 i32 i64"), d.pick([x.element, x.element, "i8", "i64"])):
        require(element != x.element)
        wider = "extsi extui" if width(element) > width(x.element) else "trunci"
        x = cast(
            d, d.pick("index_cast index_castui" if "index" in (element, x.element) else wider), x, element
        )
    return x


def smooth(d, x):
    """Rounding errors stay small through these ops, so fast-math may regroup them."""
    return apply(d, d.habit("addf subf mulf"), *d.shuffled([x, d.partner(x)]))


def flagged(d, x):
    """A smooth op with fast-math flags of its own."""
    flags = d.habit(["fast", "fast", "nsz", "nnan", "nnan,nsz", "reassoc,nsz", "reassoc"])
    operands = d.shuffled([x, d.partner(x)])
    return apply(d, d.habit("addf subf mulf"), *operands, flags=f"fastmath<{flags}>")


STEPS = (
    patterned,
    patterned,
    bounded,
    bounded,
    in_digits,
    resized,
    unary,
    binary,
    binary,
    binary,
    partial,
    partial,
    without_overflow,
    compared,
    selected,
    converted,
    uncommon,
)
