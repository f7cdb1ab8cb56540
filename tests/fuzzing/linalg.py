"""Steps that write linalg and tensor ops."""

import math

import numpy as np

from eqsat_opt.dialects.nests import NESTS
from tests.fuzzing import arith
from tests.fuzzing.drafts import is_static, require
from tests.tensors import Dynamic, types, without


def index(d, number):
    return d.constant((), "index", "", f"dense<{number}>")


def _extent(d, x, dim):
    return d.write(f"tensor.dim $0, $1 : {x.type}", [((), "index", "")], [x, index(d, dim)])


def destination(d, shape, element, *sources):
    """Mostly a `tensor.empty`, whose dynamic extents are measured on `sources`."""
    if d.chance(0.2):
        return d.operand(shape, element)
    places = [(x, dim) for x in sources for dim, extent in enumerate(x.shape) if isinstance(extent, Dynamic)]
    extents = [
        _extent(d, *d.pick((x, dim) for x, dim in places if x.shape[dim] == extent))
        for extent in shape
        if isinstance(extent, Dynamic)
    ]
    known = len(d.values)
    blank = d.write(f"tensor.empty({', '.join(x.name for x in extents)}) : $R", [(shape, element)])
    # Its elements are undefined, so no later step may read them.
    del d.values[known:]
    return blank


def _structured(d, head, inputs, outputs, tail):
    """The destinations are no operands to the draft, for the same reason."""
    slots = ", ".join(f"${at}" for at in range(len(inputs)))
    ins = f"ins({slots} : {types(inputs)})" if inputs else ""
    outs = f"outs({', '.join(x.name for x in outputs)} : {types(outputs)})"
    return d.write(f"linalg.{head} {ins} {outs} {tail}", [x.form for x in outputs], inputs)


def fill(d, shape, element, *sources):
    return _structured(
        d, "fill", [d.operand((), element, "")], [destination(d, shape, element, *sources)], "-> $R"
    )


def _generic(d, inputs, outputs, maps, iterators, build):
    """Each of `maps` lists the loop, or an expression, for each dimension of its operand."""
    order = d.shuffled(range(len(iterators)))
    loops = [f"d{place}" for place in order]
    header = ", ".join(sorted(loops))
    texts = (
        ", ".join(loops[at] if isinstance(at, int) else at.format(*loops) for at in each) for each in maps
    )
    indexing = ", ".join(f"affine_map<({header}) -> ({text})>" for text in texts)
    kinds = ", ".join(f'"{iterators[order.index(place)]}"' for place in range(len(order)))
    body = _scalar_body(d, build, [*inputs, *outputs])
    return _structured(
        d,
        f"generic {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}",
        inputs,
        outputs,
        f"{body} -> ($R)",
    )


def _scalar_body(d, build, operands):
    def without_outputs(*arguments):
        del d.values[-len(arguments) :]
        return build(*arguments)

    steps, d.steps, d.is_in_lanes = d.steps, arith.STEPS, True
    try:
        return d.region(without_outputs, [((), x.element, "") for x in operands], "linalg.yield")
    finally:
        d.steps, d.is_in_lanes = steps, False


def _transpose(d, x, order):
    shape = [x.shape[dim] for dim in order]
    output = destination(d, shape, x.element, x)
    if d.habit([True, True, False]):
        require(x.rank)
        return _structured(d, "transpose", [x], [output], f"permutation = {order}")
    return _generic(d, [x], [output], [range(x.rank), order], ["parallel"] * x.rank, lambda a, _: a)


def transposed(d, x):
    return _transpose(d, x, d.shuffled(range(x.rank)))


def transposed_view(d, shape, element):
    dims = d.shuffled(range(len(shape)))
    return _transpose(d, d.operand([shape[dim] for dim in dims], element), np.argsort(dims).tolist())


def _broadcast(d, x, shape, added):
    return _structured(d, "broadcast", [x], [destination(d, shape, x.element, x)], f"dimensions = {added}")


def spread(d, x):
    at = d.rng.randint(0, x.rank)
    return _broadcast(d, x, [*x.shape[:at], int(d.pick(d.sizes)), *x.shape[at:]], [at])


def broadcast_view(d, shape, element):
    added = [d.pick(range(len(shape)))]
    return _broadcast(d, d.operand(without(shape, added), element), shape, added)


VIEWS = transposed_view, transposed_view, broadcast_view, fill


def named(d, x):
    name = d.habit(
        "add sub mul max min copy"
        + " div powf abs ceil exp floor log negf rsqrt sqrt tanh" * arith.is_float(x)
    )
    require(x.element not in ("i1", "index"))
    inputs = (
        d.shuffled([x, d.partner(x)]) if name in ("add", "sub", "mul", "max", "min", "div", "powf") else [x]
    )
    return _structured(d, name, inputs, [destination(d, x.shape, x.element, x)], "-> $R")


def _side_input(d, x):
    """An operand beside x, with its map: a permuted part of the loops, or a subscript that is no plain loop."""
    if x.rank and is_static(x.shape) and 0 not in x.shape and d.chance(0.2):
        dim = d.dim(x)
        subscript, extent = d.pick(
            [
                ("0", 1),
                (f"{{{dim}}} floordiv 2", x.shape[dim]),
                (f"({{{dim}}} * 3 + 1) mod 2", 2),
                (f"{{{dim}}} * 2 - {{{dim}}}", x.shape[dim]),
            ]
        )
        return d.operand([extent], x.element), [subscript]
    dims = d.shuffled(range(x.rank)) if d.chance(0.7) else d.some_dims(x)
    return d.operand([x.shape[dim] for dim in dims], x.element, near=[x, *x.operands]), dims


def _combined(d, *scalars):
    first, *others = scalars
    for other in others:
        first = arith.apply(
            d, d.habit("addf subf mulf" if arith.is_float(first) else "addi subi muli"), first, other
        )
    return first


def elementwise(d, x):
    sides = [_side_input(d, x) for _ in range(d.pick([0, 1, 1, 2]))]
    inputs, orders = (
        [x, *(y for y, _ in sides)],
        [d.shuffled(range(x.rank)) for _ in range(d.pick([1, 1, 1, 2, 3]))],
    )
    accumulates = d.chance(0.15)
    shapes = [[x.shape[dim] for dim in order] for order in orders]
    outputs = [
        d.operand(shape, x.element) if accumulates else destination(d, shape, x.element, x)
        for shape in shapes
    ]

    def build(*arguments):
        scalars = list(arguments if accumulates else arguments[: len(inputs)])
        if x.rank and x.element != "index" and d.chance(0.2):
            place = arith.cast(
                d, "index_cast", d.write(f"linalg.index {d.dim(x)} : index", [((), "index", "")]), "i16"
            )
            scalars.append(arith.cast(d, "sitofp", place, x.element) if arith.is_float(x) else scalars[0])
        total = _combined(d, *scalars)
        return [d.grown_alike(total) for _ in outputs]

    results = _generic(
        d,
        inputs,
        outputs,
        [range(x.rank), *(dims for _, dims in sides), *orders],
        ["parallel"] * x.rank,
        build,
    )
    return d.pick(results) if len(outputs) > 1 else results


def reduced(d, x):
    dims = sorted(d.some_dims(x)[:2])
    require(dims)
    op = d.habit("addf maximumf" if arith.is_float(x) else "addi maxsi")
    if d.chance(0.3):
        return _structured(
            d,
            f"reduce {{ arith.{op} }}",
            [x],
            [fill(d, without(x.shape, dims), x.element, x)],
            f"dimensions = {dims}",
        )
    kept = d.shuffled(without(range(x.rank), dims))
    output = fill(d, [x.shape[dim] for dim in kept], x.element, x)
    iterators = ["reduction" if dim in dims else "parallel" for dim in range(x.rank)]
    return _generic(
        d, [x], [output], [range(x.rank), kept], iterators, lambda a, total: arith.apply(d, op, a, total)
    )


def mapped(d, x):
    op = d.habit("addf subf" if arith.is_float(x) else "addi subi")
    inputs, scalars = [x, d.partner(x)], [d.value((), x.element, "") for _ in range(3)]
    body = d.block(lambda a, b, _: arith.apply(d, op, a, b), scalars, "linalg.yield")
    header = ", ".join(f"{y.name}: {y.type}" for y in scalars)
    return _structured(
        d, "map", inputs, [destination(d, x.shape, x.element, x)], f"({header}) {{\n{body}\n}}"
    )


def multiplied(d, x):
    names = (
        "dot matvec vecmat matmul matmul matmul batch_matmul batch_matvec batch_vecmat batch_reduce_matmul"
    )
    name = d.habit(name for name in names.split() if len(NESTS[f"linalg.{name}"][0]) == x.rank)
    require(x.element not in ("i1", "index"))
    left, right, result = NESTS[f"linalg.{name}"][:3]
    extents = {letter: int(d.pick([*d.sizes, 1, 12])) for letter in right} | dict(
        zip(left, x.shape, strict=True)
    )
    y, shape = (
        d.operand([extents[letter] for letter in right], x.element),
        [extents[letter] for letter in result],
    )
    zero = d.constant((), x.element, "", f"dense<{0.0 if arith.is_float(x) else 0}>")
    start = (
        _structured(d, "fill", [zero], [destination(d, shape, x.element, x)], "-> $R")
        if d.chance(0.8)
        else d.operand(shape, x.element)
    )
    return _structured(d, name, [x, y], [start], "-> $R")


def reshaped(d, x):
    require(is_static(x.shape) and 0 not in x.shape)
    if x.rank > 1 and d.chance(0.5):
        at = d.rng.randrange(x.rank - 1)
        groups = [[dim, dim + 1] if dim == at else [dim] for dim in range(x.rank) if dim != at + 1]
        shape = [math.prod(x.shape[dim] for dim in group) for group in groups]
        return d.write(f"tensor.collapse_shape $0 {groups} : {x.type} into $R", [(shape, x.element)], [x])
    at = d.dim(x)
    part = d.pick(n for n in (1, 2, 3) if x.shape[at] % n == 0)
    shape = [*x.shape[:at], part, x.shape[at] // part, *x.shape[at + 1 :]]
    groups = [[dim, dim + 1] if dim == at else [dim + (dim > at)] for dim in range(x.rank)]
    return d.write(
        f"tensor.expand_shape $0 {groups} output_shape {shape} : {x.type} into $R", [(shape, x.element)], [x]
    )


def sliced(d, x):
    require(x.rank and 0 not in x.shape)
    ranges = [range(d.rng.randrange(n) * d.chance(0.5), n, d.pick([1, 1, 2])) for n in x.shape]
    sizes = [*map(len, ranges)]
    box = f"{[part.start for part in ranges]} {sizes} {[part.step for part in ranges]}"
    part = d.write(f"tensor.extract_slice $0{box} : {x.type} to $R", [(sizes, x.element)], [x])
    if d.chance(0.6):
        return part
    return d.write(
        f"tensor.insert_slice $1 into $0{box} : {part.type} into $R", [x.form], [x, d.partner(part)]
    )


def extended(d, x):
    dim = d.dim(x)
    require(is_static(x.shape))
    if d.chance(0.5):
        shape = [n * (1 + (at == dim)) for at, n in enumerate(x.shape)]
        return d.write(
            f"tensor.concat dim({dim}) $0, $1 : ({x.type}, {x.type}) -> $R",
            [(shape, x.element)],
            [x, d.partner(x)],
        )
    low, high = ([d.pick([0, 0, 1]) for _ in x.shape] for _ in range(2))
    filler = d.operand((), x.element, "")
    body = d.region(lambda *_: filler, [((), "index", "")] * x.rank, "tensor.yield")
    shape = [*map(sum, zip(x.shape, low, high, strict=True))]
    return d.write(f"tensor.pad $0 low{low} high{high} {body} : {x.type} to $R", [(shape, x.element)], [x])


def retyped(d, x):
    shape = [Dynamic(n) if d.chance(0.4) else int(n) for n in x.shape]
    return d.write(f"tensor.cast $0 : {x.type} to $R", [(shape, x.element)], [x])


def picked(d, x):
    """One element, or an extent, goes back into a tensor."""
    x = d.pick([x, x, retyped(d, x), fill(d, x.shape, x.element, x), d.partner(x)])
    places = ", ".join(index(d, d.pick(range(n))).name for n in x.shape)
    element = d.write(f"tensor.extract $0[{places}] : {x.type}", [((), x.element, "")], [x])
    if x.rank and not arith.is_float(x) and x.element != "index" and d.chance(0.5):
        element = arith.cast(d, "index_cast", _extent(d, x, d.dim(x)), x.element)
    match d.habit("insert splat from_elements"):
        case "insert":
            for _ in range(d.rng.randint(1, 2)):
                x = d.write(f"tensor.insert $1 into $0[{places}] : $R", [x.form], [d.partner(x), element])
                read = d.write(f"tensor.extract $0[{places}] : {x.type}", [element.form], [x])
                element = d.partner(read)
            return x
        case "splat":
            return d.write("tensor.splat $0 : $R", [([*map(int, x.shape)], x.element)], [element])
    return d.write("tensor.from_elements $0, $1 : $R", [([2], x.element)], [element, d.partner(element)])


STEPS = (
    *[transposed, elementwise] * 4,
    spread,
    named,
    named,
    reduced,
    mapped,
    multiplied,
    multiplied,
    reshaped,
    sliced,
    extended,
    retyped,
    picked,
)
