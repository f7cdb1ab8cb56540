"""Steps that write arith and math ops, on scalars or on tensors."""

from tests.fuzzing.drafts import require
from tests.tensors import kind, width

_FLOAT_UNARY = """arith.negf math.absf math.acos math.acosh math.asin math.asinh math.atan math.atanh math.cbrt math.ceil
    math.cos math.cosh math.erf math.erfc math.exp math.exp2 math.expm1 math.floor math.log math.log10 math.log1p math.log2
    math.round math.roundeven math.rsqrt math.sin math.sinh math.sqrt math.tan math.tanh math.trunc"""
_FLOAT_BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf math.atan2 math.powf"
_RING = "addi subi muli andi ori xori maxsi minsi maxui minui"
_DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi"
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
    return apply(d, d.habit(d.habit([common, _FLOAT_UNARY]) if is_float(x) else "math.absi math.ctlz math.cttz math.ctpop"), x)


def binary(d, x):
    return apply(d, d.habit(_FLOAT_BINARY if is_float(x) else _RING), *d.shuffled([x, d.partner(x)]))


def _is_sized(x):
    return all(type(extent) is int for extent in x.shape)


def partial(d, x):
    """An op that is undefined for some right operands. A tensor's is a constant at which it is defined."""
    require(not is_float(x) and x.element != "i1" and _is_sized(x))
    if d.chance(0.3):
        return apply(d, d.habit("shli shrsi shrui math.ipowi" if x.element != "index" else "shli shrsi"), x, filled(d, x, d.habit([0, 1, 2, 3])))
    is_checked = not x.container and not d.habits.get("is in lanes") and d.chance(0.4)
    return apply(d, d.habit(_DIVISIONS), x, d.partner(x) if is_checked else filled(d, x, d.habit([1, 2, 4, 3, -2])))


def without_overflow(d, x):
    """A promise that holds, beside the same op without it."""
    require(not is_float(x) and width(x.element) >= 8 and _is_sized(x))
    small, other, op = apply(d, "andi", x, filled(d, x, 7)), filled(d, x, d.habit([1, 2, 3])), d.habit("addi muli shli")
    promised = apply(d, op, small, other, flags=d.pick(["overflow<nsw>", "overflow<nuw>", "overflow<nsw, nuw>"]))
    return apply(d, "xori", promised, apply(d, op, small, other)) if d.chance(0.3) else promised


def compared(d, x, y=None):
    op, predicate = ("cmpf", d.habit(_FLOAT_PREDICATES)) if is_float(x) else ("cmpi", d.habit(_INTEGER_PREDICATES))
    return d.write(f"arith.{op} {predicate}, $0, $1 : {x.type}", [(x.shape, "i1", x.container)], [x, y or d.partner(x)])


def selected(d, x):
    y = d.partner(x)
    is_compared = d.chance(0.6)
    condition = compared(d, x, y) if is_compared else d.operand(*d.pick([(x.shape, "i1", x.container), ((), "i1", "")]))
    stated = f"{condition.type}, " if condition.container else ""
    return d.write(f"arith.select $0, $1, $2 : {stated}$R", [x.form], [condition, *d.shuffled([x, y])])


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
            return apply(d, "math.copysign", x, d.argument(*x.shape, element=x.element, container=x.container))
        case "fpowi":
            exponent = d.operand(x.shape, "i32", x.container)
            return d.write(f"math.fpowi $0, $1 : $R, {exponent.type}", [x.form], [x, exponent])
        case test:
            return d.write(f"math.{test} $0 : {x.type}", [(x.shape, "i1", x.container)], [x])


STEPS = unary, binary, binary, binary, partial, without_overflow, compared, selected, converted, uncommon
