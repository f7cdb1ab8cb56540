"""Steps that write scf, cf, affine and memref ops around scalars."""

from tests.fuzzing import arith
from tests.fuzzing.drafts import require
from tests.fuzzing.linalg import index
from tests.tensors import names

_INDEX = ((), "index", "")
_LENGTH = 6


def _small_index(d, least=0):
    """Up to 3 more than `least`, and not always known."""
    if d.chance(0.5):
        return index(d, least + d.rng.randrange(4))
    unknown = arith.apply(d, "andi", d.operand(*_INDEX), index(d, 3))
    return arith.apply(d, "addi", unknown, index(d, least)) if least else unknown


def _body(d, build, arguments, terminator):
    return f"{{\n{d.block(build, arguments, terminator)}\n}}"


def _mixed(d, x, place):
    """`x` after some steps that may depend on an index."""
    if x.element == "index":
        return d.grown_alike(arith.apply(d, "addi", x, place))
    narrow = arith.cast(d, "index_cast", place, "i32" if arith.is_float(x) else x.element)
    other = arith.cast(d, "sitofp", narrow, x.element) if arith.is_float(x) else narrow
    return d.grown_alike(arith.apply(d, "addf" if arith.is_float(x) else "addi", x, other))


def _loop_body(d, x, terminator):
    """The names that the header binds, and a body that also computes on `x` from outside."""
    place, carried = d.value(*_INDEX), d.value(*x.form)

    def build(*_):
        invariant = d.grown_alike(x)
        total = arith.apply(d, "subf" if arith.is_float(x) else "subi", carried, invariant)
        return (
            _mixed(d, total, _subscript(d, [place]) if d.chance(0.5) else place)
            if d.chance(0.7)
            else d.grown_alike(d.pick([carried, invariant]))
        )

    return place, carried, _body(d, build, [place, carried], terminator)


def looped(d, x):
    lower, upper, step = _small_index(d, d.pick([0, 0, -2])), _small_index(d), _small_index(d, 1)
    upper = lower if d.chance(0.05) else upper
    place, carried, body = _loop_body(d, x, "scf.yield")
    return d.write(
        f"scf.for {place.name} = $1 to $2 step $3 iter_args({carried.name} = $0) -> ($R) {body}",
        [x.form],
        [x, lower, upper, step],
    )


def carried_together(d, x):
    """Several values, which the body may swap, pass on or replace."""
    initial = [x, d.partner(x), d.partner(x)][: d.rng.randint(2, 3)]
    place, carried = d.value(*_INDEX), [d.value(*x.form) for _ in initial]
    header = f"{place.name} = {_small_index(d).name} to {_small_index(d).name} step {_small_index(d, 1).name}"

    def build(*_):
        return [d.pick([own, own, *carried, *initial, _mixed(d, d.pick(carried), place)]) for own in carried]

    pairs = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(carried, initial, strict=True))
    body = _body(d, build, [place, *carried], "scf.yield")
    first, *others = d.write(
        f"scf.for {d.pick(['', '', 'unsigned '])}{header} iter_args({pairs}) -> ($R) {body}",
        [x.form] * len(initial),
    )
    return arith.apply(d, "subf" if arith.is_float(x) else "subi", first, d.pick(others))


def in_parallel(d, x):
    require(not arith.is_float(x))
    place, bounds = d.value(*_INDEX), [_small_index(d, least) for least in (d.pick([0, -2]), 0, 1)]
    ops, _, term = d.block(lambda _: _mixed(d, x, place), [place], "scf.yield").rpartition("scf.yield ")
    combined = d.region(lambda a, b: arith.apply(d, "addi", a, b), [x.form] * 2, "scf.reduce.return")
    header = f"scf.parallel ({place.name}) = ($1) to ($2) step ($3) init ($0) -> $R"
    return d.write(f"{header} {{\n{ops}scf.reduce({term}) {combined}\n}}", [x.form], [x, *bounds])


def _bound(d, numbers, extreme, symbol):
    if symbol is None or d.chance(0.4):
        return d.pick(numbers)
    results = ", ".join(d.pick([_expression(d, ["s0"], 2), "s0", "2"]) for _ in range(d.rng.randint(1, 2)))
    return f"{extreme} affine_map<()[s0] -> ({results})>()[{symbol.name}]"


def affine_looped(d, x):
    symbol = _small_index(d, d.pick([0, -1])) if d.depth == 0 and d.chance(0.5) else None
    place, carried, body = _loop_body(d, x, "affine.yield")
    lower, upper = _bound(d, [0, 0, 1, -3], "max", symbol), _bound(d, [0, 1, 2, 4, 9], "min", symbol)
    bounds = f"{lower} to {upper} step {d.pick([1, 1, 2, 4])}"
    return d.write(
        f"affine.for {place.name} = {bounds} iter_args({carried.name} = $0) -> ($R) {body}", [x.form], [x]
    )


def counted_down(d, x):
    count, (left, carried) = _small_index(d), (d.value(*_INDEX), d.value(*x.form))
    test = d.value((), "i1", "")
    zero = index(d, 0)
    before = f"{test.name} = arith.cmpi sgt, {left.name}, {zero.name} : index\nscf.condition({test.name}) {left.name}, {carried.name} : index, {x.type}"
    after = d.region(
        lambda n, y: [arith.apply(d, "subi", n, index(d, 1)), _mixed(d, y, n)], [_INDEX, x.form], "scf.yield"
    )
    text = f"scf.while ({left.name} = {count.name}, {carried.name} = $0) : ($R) -> ($R) {{\n{before}\n}} do {after}"
    return d.write(text, [_INDEX, x.form], [x])[1]


def branched(d, x):
    def arm():
        return _body(d, lambda: d.grown_alike(x), [], "scf.yield")

    if d.chance(0.15):
        return d.write(
            f"scf.index_switch {_small_index(d).name} -> $R case 1 {arm()} default {arm()}", [x.form]
        )
    test = arith.compared(d, x) if d.chance(0.6) else d.operand((), "i1", "")
    return d.write(f"scf.if {test.name} -> ($R) {arm()} else {arm()}", [x.form])


def guarded_division(d, x):
    """It traps if it is moved out of its branch."""
    require(not arith.is_float(x) and x.element != "i1")
    divisor, zero = d.operand(*x.form), arith.filled(d, x, 0)
    test = d.write(f"arith.cmpi sgt, $0, $1 : {x.type}", [((), "i1", "")], [divisor, zero])
    quotient = _body(
        d, lambda: arith.apply(d, d.habit("divsi remui floordivsi"), x, divisor), [], "scf.yield"
    )
    return d.write(
        f"scf.if {test.name} -> ($R) {quotient} else {_body(d, lambda: x, [], 'scf.yield')}", [x.form]
    )


def jumped(d, x):
    """Several blocks, of which the later ones use the values of the first."""
    require(d.depth == 0)
    test, merged = arith.compared(d, x), d.value(*x.form)
    then, otherwise, end = (f"^{name}{merged.name[1:]}" for name in ("then", "else", "end"))
    arms = [d.block(lambda: d.grown_alike(x), [], "scf.yield").rpartition("scf.yield ") for _ in range(2)]
    d.lines.append(f"cf.cond_br {test.name}, {then}, {otherwise}")
    # The order of blocks in the text need not be the order in which they run.
    for label, (ops, _, result) in d.shuffled(zip((then, otherwise), arms, strict=True)):
        d.lines.append(f"{label}:\n{ops}cf.br {end}({result})")
    d.lines.append(f"{end}({merged.name}: {x.type}):")
    d.values.append(merged)
    return merged


def _expression(d, leaves, depth=3):
    if not depth or d.chance(0.2):
        return d.pick([*leaves, *leaves, str(d.rng.randint(-3, 9))])
    left, op = _expression(d, leaves, depth - 1), d.pick("+ + - * mod floordiv floordiv ceildiv")
    return f"({left} {op} {_expression(d, leaves, depth - 1) if op in '+-' else d.habit([1, 2, 3, 4, 8])})"


def _subscript(d, places):
    """Affine ops on indices that are far from overflow."""
    op = d.habit("apply apply apply min max")
    dims = [f"d{at}" for at in range(len(places))]
    results = ", ".join(_expression(d, dims) for _ in range(1 if op == "apply" else d.rng.randint(1, 3)))
    slots = ", ".join(f"${at}" for at in range(len(places)))
    y = d.write(f"affine.{op} affine_map<({', '.join(dims)}) -> ({results})>({slots})", [_INDEX], places)
    # Another operand could be near overflow, so the op is not to be written again.
    d.values[-1] = y = type(y)(d, y.name, *y.form)
    return _subscript(d, [y, places[0]]) if d.chance(0.3) else y


def applied(d, x):
    return _mixed(d, x, _subscript(d, [_small_index(d, d.pick([0, -2])) for _ in range(d.rng.randint(1, 2))]))


def divided_by_symbols(d, x):
    """The symbols are positive."""
    require(d.depth == 0)
    operands = [_small_index(d, least) for least in (d.pick([0, -2]), 1, 1)]

    def divided(depth):
        if not depth:
            return d.pick(["d0", "d0", "s0", "s1", "d0 * s0", "d0 * 2", "s0 * s1", "1", "-1"])
        op, divisor = (
            d.habit("floordiv floordiv ceildiv mod"),
            d.habit(["s0", "s0", "s1", "(s0 * s1)", "(s0 * 2)", "2"]),
        )
        quotient = f"(({divided(depth - 1)} {d.pick('+ -')} {divided(0)}) {op} {divisor})"
        return f"{quotient} * {divisor}" if d.chance(0.3) else quotient

    result = f"{divided(d.rng.randint(1, 2))} + {divided(d.rng.randrange(2))}"
    y = d.write(
        f"affine.apply affine_map<(d0)[s0, s1] -> ({result})>({operands[0].name})[{names(operands[1:])}]",
        [_INDEX],
    )
    return _mixed(d, x, y)


def affine_branched(d, x):
    require(d.depth == 0)
    place = _small_index(d, -1)
    tests = ", ".join(
        f"{_expression(d, ['d0'], 2)} {d.pick('>= >= ==')} 0" for _ in range(d.rng.randint(1, 2))
    )
    arms = " else ".join(_body(d, lambda: d.grown_alike(x), [], "affine.yield") for _ in range(2))
    return d.write(f"affine.if affine_set<(d0) : ({tests})>({place.name}) -> $R {arms}", [x.form])


def _buffer(d, element):
    fitting = [x for x in d.arguments if x.container == "memref" and x.element == element]
    return (
        d.pick(fitting)
        if fitting and d.chance(0.8)
        else d.argument(_LENGTH, element=element, container="memref")
    )


def accessed(d, x):
    """Loads and stores, which may meet in one element."""
    buffer = _buffer(d, x.element)
    for _ in range(d.rng.randint(1, 3)):
        is_affine = d.chance(0.3)
        place = f"{buffer.name}[{d.rng.randrange(2) if is_affine else _small_index(d).name}] : {buffer.type}"
        dialect = "affine" if is_affine else "memref"
        if d.chance(0.5):
            d.write(f"{dialect}.store {x.name}, {place}")
        loaded = d.write(f"{dialect}.load {place}", [x.form])
        x = arith.apply(d, "addf" if arith.is_float(x) else "addi", x, loaded)
    return x


def swept(d, x):
    """A loop over a buffer, through a subscript that the affine rules simplify."""
    buffer, place = _buffer(d, x.element), d.value(*_INDEX)

    def build(_):
        source, target = (
            f"{buffer.name}[({_expression(d, [place.name])}) mod {_LENGTH}] : {buffer.type}" for _ in range(2)
        )
        loaded = d.write(f"affine.load {source}", [x.form])
        d.write(f"affine.store {d.grown_alike(loaded).name}, {target}")
        return []

    d.write(
        f"affine.for {place.name} = {d.pick([0, -2])} to {d.pick([0, 4, 8])} {_body(d, build, [place], 'affine.yield')}"
    )
    return x


STEPS = (
    looped,
    carried_together,
    in_parallel,
    affine_looped,
    counted_down,
    branched,
    guarded_division,
    jumped,
    applied,
    divided_by_symbols,
    affine_branched,
    accessed,
    swept,
)
