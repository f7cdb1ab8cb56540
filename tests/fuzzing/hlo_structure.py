"""Steps that write StableHLO's products, reductions, numerics, regions, calls and effects."""

from tests.fuzzing.drafts import Draft, is_static, require
from tests.fuzzing.hlo_elementwise import compared
from tests.fuzzing.hlo_layout import transposed_view
from tests.tensors import array, kind, types, without

_WIDER = {"i8": "i32", "ui8": "ui32", "i32": "i64", "bf16": "f32", "f16": "f32"}

# ---- Products


def _product_with(d, x):
    """A function that multiplies x by a new operand each time, in one way."""
    bound = d.some_dims(x)[:3]
    split = d.rng.randint(0, max(0, len(bound) - 1))
    extents = [x.shape[dim] for dim in bound] + d.extents(d.rng.randrange(3))
    order = d.shuffled(range(len(extents)))
    places = [order.index(at) for at in range(len(bound))]
    sides = d.pick([1, -1])
    summed, batch = (bound[split:], places[split:])[::sides], (bound[:split], places[:split])[::sides]
    element = _WIDER.get(x.element) if d.chance(0.15) else None
    precision = d.habit(["DEFAULT, DEFAULT"] * 3 + ["HIGHEST, DEFAULT"])

    def product():
        left, right = (x, d.operand([extents[at] for at in order], x.element))[::sides]
        return left.dot(right, summed, batch, element, precision)

    return product


def multiplied(d, x):
    if 1 <= x.rank <= 2 and d.chance(0.3):
        y = d.operand([x.shape[-1], *d.extents(d.rng.randrange(2))], x.element)
        return x.emit("dot", [x, y], shape=[*x.shape[:-1], *y.shape[1:]])
    return _product_with(d, x)()


def swapped_product(d, x):
    y, dim = d.partner(x), d.dim(x)
    first, second = x.dot(y, ([dim], [dim])), y.dot(x, ([dim], [dim]))
    return first + second


def summed_products(d, x):
    product = _product_with(d, x)
    first, second = product(), product()
    dims = d.shuffled(range(second.rank))
    if tuple(second.shape[dim] for dim in dims) == first.shape:
        second = second.transpose(*dims)
    return first.op(d.pick("add multiply" if x.element == "i1" else "add add subtract multiply"), second)


def joined_products(d, x):
    product = _product_with(d, x)
    first, *others = (product() for _ in range(d.rng.randint(2, 3)))
    return first.join(*others, dim=d.dim(first))


def scaled(d, x):
    left, right = d.shuffled([x, x.constant(d.number(x.element), shape=[*map(int, x.shape)])])
    return left * right


def chained(d, x):
    batch = list(range(d.pick([0, 0, 1]) if x.rank > 2 else 0))
    dim, place = d.pick(range(len(batch), x.rank)), len(batch) + d.rng.randrange(2)
    shape = [*x.shape[: len(batch)], d.pick([1, 3, 3, 12])]
    shape.insert(place, x.shape[dim])
    sides = d.pick([1, -1])
    left, right = (x, d.argument(*shape, element=x.element))[::sides]
    return left.dot(right, ([dim], [place])[::sides], (batch, batch))


def convolved(d, x):
    require(0 not in x.shape and x.rank <= 4 and x.element != "i1")
    x = x if x.rank == 4 else x.reshape(*d.shuffled([*map(int, x.shape), *[1] * (4 - x.rank)]))
    x = x.transpose(*d.shuffled(range(4))) if d.chance(0.5) else x
    layouts = ["".join(d.shuffled(dims)) for dims in ("b01f", "01io", "b01f")]
    given = dict(zip(layouts[0], map(int, x.shape), strict=True))
    groups = d.pick([1, given["f"]])
    taps = {"0": min(2, given["0"]), "1": min(2, given["1"]), "i": given["f"] // groups, "o": 2 * groups}
    padding = [[d.rng.randrange(2) for _ in range(2)] for _ in range(2)]
    shape = [taps[dim] for dim in layouts[1]]
    kernel = transposed_view(d, shape, x.element) if d.chance(0.3) else d.operand(shape, x.element)
    return x.convolve(kernel, layouts, groups, padding, d.chance(0.1))


def einsum(d, x):
    require(x.rank == 2 and is_static(x.shape) and x.element != "i1")
    if d.chance(0.5):
        return x.emit("unary_einsum", [x], 'einsum_config = "ab->ba"', x.shape[::-1])
    return x.emit("einsum", [x, d.partner(x)], 'einsum_config = "ab,cb->ac"', x.shape[:1] * 2)


# ---- Reductions. An initial value may be used any number of times, so it is neutral or the body is idempotent.


def _reducer(d, x):
    step = d.habit(
        {"b": "and or", "c": "add", "f": "add maximum minimum"}.get(
            kind(x.element), "add maximum minimum multiply or"
        )
    )
    init = {"add": 0, "multiply": 1}.get(step)
    return step, d.operand((), x.element, near=x.operands[1:]) if init is None else init


def reduced(d, x):
    step, init = _reducer(d, x)
    element = _WIDER.get(x.element) if d.chance(0.1) else None
    body = step if d.chance(0.8) else lambda a, b: b.op(step, a if d.chance(0.5) else a.max(a))
    y = x.reduce(d.some_dims(x)[:2], body, init, element)
    return y.reduce([], step, y.operands[1]) if not element and d.chance(0.15) else y


def reduced_together(d, x):
    require(kind(x.element) != "c")
    dims, other = d.some_dims(x), d.operand(x.shape, "i32")
    body = d.region(lambda a, i, b, j: [a.max(b), i + j], [((), x.element), ((), "i32")] * 2)
    results = [(without(x.shape, dims), y.element) for y in (x, other)]
    operands = [x, other, d.operand((), x.element), other.constant(0)]
    return d.pick(d.generic("stablehlo.reduce", operands, results, f"dimensions = {array(dims)}", body))


def pooled(d, x):
    require(x.rank and kind(x.element) != "c")
    x = x.transpose(*d.shuffled(range(x.rank))) if d.chance(0.3) else x
    step, init = _reducer(d, x)
    window, strides, *dilations = ([d.pick([1, 1, 2]) for _ in x.shape] for _ in range(4))
    padding = [[d.pick([0, 0, 0, 1, 2]) for _ in range(2)] for _ in x.shape]
    if d.chance(0.3):
        x = x.op(step, x.constant(d.number(x.element), shape=[*map(int, x.shape)]))
    if d.chance(0.7):
        return x.pool(window, step, init, strides, padding, dilations if d.chance(0.2) else None)
    require(is_static(x.shape))
    return x.unpool(d.partner(x.pool(window, step, init, strides)), window, strides)


# ---- Other pure ops


def ordered(d, x):
    require(x.rank and kind(x.element) in "iuf")
    if d.chance(0.3):
        require(x.shape[-1] and is_static(x.shape))
        results = [((*x.shape[:-1], 1), element) for element in (x.element, "i32")]
        return d.generic("chlo.top_k", [x], results, "k = 1 : i64")[0]
    less = x.body(lambda a, b: a.compare("LT", b, "TOTALORDER" if kind(x.element) == "f" else None))
    return x.emit("sort", [x], f"dimension = {d.dim(x)} : i64, is_stable = true", region=less)


def mapped(d, x):
    body = x.body(lambda a, b: d.grown_alike(a.op(d.habit("add multiply"), b)))
    return x.emit("map", [x, d.partner(x)], f"dimensions = {array(range(x.rank))}", region=body)


def numerical(d, x):
    require(x.element in ("f32", "f64") and x.rank and 0 not in x.shape and is_static(x.shape))
    dim = d.dim(x)
    norm, vector = f"epsilon = 0.5 : f32, feature_index = {dim} : i64", d.operand([x.shape[dim]], x.element)
    statistics = [x.form, vector.form, vector.form]
    match d.pick("inference training grad fft cholesky solve"):
        case "inference":
            return x.emit(
                "batch_norm_inference", [x, vector, d.partner(vector), vector, vector * vector], norm
            )
        case "training":
            return d.pick(
                d.generic("stablehlo.batch_norm_training", [x, vector, d.partner(vector)], statistics, norm)
            )
        case "grad":
            return d.pick(
                d.generic(
                    "stablehlo.batch_norm_grad",
                    [x, vector, vector, vector * vector, d.partner(x)],
                    statistics,
                    norm,
                )
            )
        case "fft":
            attributes = f"fft_type = #stablehlo<fft_type RFFT>, fft_length = {array(x.shape[-1:])}"
            return x.emit(
                "fft", [x], attributes, (*x.shape[:-1], x.shape[-1] // 2 + 1), f"complex<{x.element}>"
            )
    require(x.rank == 2)
    matrix = x.constant([[4 * (i == j) + 0.5 for j in range(x.shape[0])] for i in range(x.shape[0])])
    factor = matrix.emit("cholesky", [matrix], "lower = true")
    attributes = (
        "left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose TRANSPOSE>"
    )
    return x.emit("triangular_solve", [factor, x], attributes)


# ---- Regions and calls


def branched(d, x):
    count = d.pick([0, 0, 1, 3])
    test = d.operand((), "i32" if count else "i1")
    bodies = ", ".join(d.region(lambda: d.grown_alike(x)) for _ in range(count or 2))
    return d.generic(f"stablehlo.{'case' if count else 'if'}", [test], [x.form], region=bodies)


def looped(d, x):
    counter, trips = x.constant(0, "i32"), d.rng.randrange(3)
    forms = [counter.form, x.form]
    test = d.region(lambda i, _: i.compare("LT", i.constant(trips)) if trips else i.constant(0, "i1"), forms)
    body = d.region(lambda i, y: [i + i.constant(1), d.grown_alike(y)], forms)
    return d.generic("stablehlo.while", [counter, x], forms, region=f"{test}, {body}")[1]


def callee(d, x):
    """The name of a new private function of `x`, the operands for it and its result."""
    require(d.name.count("_") < 2 and len(d.definitions) < 2)
    inner = Draft(f"{d.name}_{len(d.definitions)}", d.theme)
    inner.steps, inner.sizes, inner.count = d.steps, d.sizes, 40
    result = inner.grown(
        inner.argument(*x.shape, element=x.element, container=x.container), d.rng.randrange(4)
    )
    d.definitions.append("".join([*inner.definitions, inner.text(inner.name, result, "private ")]))
    require(all(y.container != "memref" for y in inner.arguments))
    return inner.name, [x, *(d.operand(*y.form) for y in inner.arguments[1:])], result


def called(d, x):
    name, operands, result = callee(d, x)
    slots = ", ".join(f"${at}" for at in range(len(operands)))
    return d.write(f"func.call @{name}({slots}) : ({types(operands)}) -> $R", [result.form], operands)


def composed(d, x):
    name, operands, result = callee(d, x)
    return d.generic(
        "stablehlo.composite", operands, [result.form], f'name = "acme.step", decomposition = @{name}'
    )


def tupled(d, x):
    members = d.shuffled([x, d.partner(x), compared(d, x)])
    whole = d.generic("stablehlo.tuple", members, [((), f"tuple<{types(members)}>", None)])
    return x.emit("get_tuple_element", [whole], f"index = {members.index(x)} : i32")


# ---- Ops that must stay


def hidden(d, x):
    match d.habit("barrier placement marked"):
        case "barrier":
            return x.op("optimization_barrier")
        case "placement":
            return x.emit(
                "custom_call", [x], 'call_target_name = "annotate_device_placement", has_side_effect = true'
            )
    return x.emit("add", [x, d.partner(x)], 'acme.note = "keep"')


def drawn(d, x):
    require(x.element in ("f32", "f64") and is_static(x.shape))
    if d.chance(0.3):
        state = d.operand([2], "ui64")
        bits = d.generic(
            "stablehlo.rng_bit_generator",
            [state],
            [state.form, (x.shape, "ui32")],
            "rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>",
        )
        return x + bits[1].to(x.element)
    operands = [x.constant(0), x.constant(1), x.constant(x.shape, "i64", [x.rank])]
    first, second = (
        x.emit("rng", operands, "rng_distribution = #stablehlo<rng_distribution UNIFORM>") for _ in range(2)
    )
    return x + d.pick([first, second]) - second


def communicated(d, x):
    """Among one process."""
    groups = "replica_groups = dense<0> : tensor<1x1xi64>"
    require(is_static(x.shape) and 0 not in x.shape)
    dim = d.dim(x)
    name, attributes = d.pick(
        [
            ("all_reduce", groups),
            ("reduce_scatter", f"{groups}, scatter_dimension = {dim} : i64"),
            ("all_gather", f"{groups}, all_gather_dim = {dim} : i64"),
            (
                "all_to_all",
                f"{groups}, split_dimension = {dim} : i64, concat_dimension = 0 : i64, split_count = 1 : i64",
            ),
            ("collective_broadcast", groups),
            ("collective_permute", "source_target_pairs = dense<0> : tensor<1x2xi64>"),
            ("cross-replica-sum", groups),
            ("replica_id", ""),
            ("partition_id", ""),
        ]
    )
    if name.endswith("_id"):
        return x + x.emit(name, [], shape=(), element="ui32").to(x.element).broadcast([], x.shape)
    token = d.generic("stablehlo.create_token", [], [((), "!stablehlo.token", None)])
    d.generic("stablehlo.after_all", [token], [token.form])
    return x.emit(name, [x], attributes, region=x.body("add") if "reduce" in name else "")


def effect(d, x):
    """An op that the optimizer does not know. What it gives depends on how many effects came before."""
    if d.chance(0.7):
        y = d.generic("acme.effect", [x], [x.form])
        return y if d.chance(0.7) else x
    return d.generic(
        "acme.scope", [], [x.form], region=d.region(lambda: d.grown_alike(x), terminator="acme.yield")
    )
