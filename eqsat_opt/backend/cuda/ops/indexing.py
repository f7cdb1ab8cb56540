"""Ops whose indices are data: gathers, scatters and dynamic slices."""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

from eqsat_opt.backend.cuda.builder import NestBuilder, Scalars
from eqsat_opt.backend.cuda.elements import Scalar
from eqsat_opt.backend.cuda.graph import Indices, Operand, Route, Update
from eqsat_opt.backend.cuda.indices import ZERO, collected, offset_of, within
from eqsat_opt.backend.cuda.ops.operations import sliced
from eqsat_opt.backend.cuda.ops.sites import Lowering, Shape, Site, other_dims, require_dims
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.dialects.tensor import SLICE
from eqsat_opt.ir.affine import AffineExpr, Constant
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block
from eqsat_opt.ir.types import DYNAMIC

_GATHER = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
_SCATTER = """update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims
    scatter_dims_to_operand_dims"""
_ATOMIC_SUMS = ("f32", "f64", "i32", "ui32", "i64", "ui64")


class _Addressing:
    """Where in an operand each element of a gather's result, or of a scatter's updates, lies."""

    def __init__(self, site: Site, names: str, x: Tensor, starts: Tensor) -> None:
        self.window_dims, dropped, self.batching, self.index_batching, self.index_map = (
            site[name] for name in names.split()
        )
        self.vector_dim = site["index_vector_dim"]
        self.starts = starts
        self.rank = len(x.shape)
        require_dims(x, dropped + self.batching)
        require_dims(x, self.index_map)
        self.kept = other_dims(dropped + self.batching, self.rank)
        self.batch_shape = [extent for dim, extent in enumerate(starts.shape) if dim != self.vector_dim]
        self.batch_dims = other_dims(self.window_dims, len(self.batch_shape) + len(self.window_dims))
        if (*starts.shape, 1)[self.vector_dim] != len(self.index_map) or any(
            x.shape[dim] != starts.shape[other]
            for dim, other in zip(self.batching, self.index_batching, strict=True)
        ):
            raise Error(f"its indices of type {starts.type} do not match its dimension numbers")

    def shape(self, window: Shape) -> tuple[int, ...]:
        extents = zip([*self.batch_dims, *self.window_dims], [*self.batch_shape, *window], strict=True)
        return tuple(extent for _, extent in sorted(extents))

    def indices(
        self, builder: NestBuilder, point: Indices, limits: Sequence[tuple[int, int]]
    ) -> list[AffineExpr]:
        """The start along each dimension is clamped to its `limits`."""
        batch = [point[dim] for dim in self.batch_dims]
        found = list[AffineExpr]([ZERO] * self.rank)
        for component, dim in enumerate(self.index_map):
            place = [*batch[: self.vector_dim], collected([], component), *batch[self.vector_dim :]]
            start = builder.read(self.starts, place[: len(self.starts.shape)])
            found[dim] = builder.clamped(start, *limits[dim])
        for dim, other in zip(self.batching, self.index_batching, strict=True):
            found[dim] = batch[other - (other > self.vector_dim)]
        for dim, window_dim in zip(self.kept, self.window_dims, strict=True):
            found[dim] = collected([(found[dim], 1), (point[window_dim], 1)])
        return found


def _last_starts(x: Tensor, sizes: Shape) -> list[tuple[int, int]]:
    if any(not 0 <= size <= extent for size, extent in zip(sizes, x.shape, strict=True)):
        raise Error(f"a slice of sizes {list(sizes)} does not fit in {x.type}")
    return [(0, extent - size) for size, extent in zip(sizes, x.shape, strict=True)]


def _gathered(
    site: Site, shape: Shape, element: Callable[[NestBuilder, Indices], Scalar], detail: Hashable = None
) -> Sequence[Tensor]:
    others = [Operand(x, Route((site.op, at))) for at, x in enumerate(site.operands)]
    return site.pointwise(
        "gather",
        [site.type(shape)],
        [],
        lambda point, _: [element(point.builder, point.indices)],
        instructions=4,
        others=others,
        detail=detail,
    )


def _gather(site: Site, sizes: Shape) -> Sequence[Tensor]:
    x, starts = site.operands[:2]
    addressing = _Addressing(site, _GATHER, x, starts)
    limits = _last_starts(x, sizes)
    shape = addressing.shape([sizes[dim] for dim in addressing.kept])
    return _gathered(
        site, shape, lambda builder, at: builder.read(x, addressing.indices(builder, at, limits))
    )


def _window(
    builder: NestBuilder, x: Tensor, starts: Sequence[Tensor], sizes: Shape, point: Indices
) -> Indices:
    return [
        collected([(builder.clamped(builder.read(start, ()), *limits), 1), (index, 1)])
        for start, limits, index in zip(starts, _last_starts(x, sizes), point, strict=True)
    ]


def _dynamic_slice(site: Site) -> Sequence[Tensor]:
    (x, *starts), sizes = site.operands, site["slice_sizes"]
    return _gathered(site, sizes, lambda builder, at: builder.read(x, _window(builder, x, starts, sizes, at)))


def _extract(site: Site) -> Sequence[Tensor]:
    x, *indices = site.operands
    return _gathered(
        site, (), lambda builder, _: builder.extract(x, [builder.read(at, ()) for at in indices])
    )


def updated(
    site: Site,
    inputs: Sequence[Tensor],
    others: Sequence[Operand],
    shape: Shape,
    write: Callable[[NestBuilder, Sequence[Buffer], Indices], None],
    *,
    serial: Sequence[int] = (),
    may_collide: bool = False,
    detail: Hashable = None,
) -> Sequence[Tensor]:
    """Copies of `inputs`, which `write` changes at each point of `shape`."""
    if 0 in shape:
        return inputs
    results = [Buffer(x.type) for x in inputs]
    node = Update(
        op=site.op,
        kind="update",
        operands=[*map(Operand, inputs), *others],
        results=results,
        ranges=shape,
        write=lambda builder: write(builder, results, builder.loops.counters),
        serial=serial,
        may_collide=may_collide,
        detail=(detail, tuple(shape)),
    )
    return site.add(node)


def _update_window(site: Site, x: Tensor, update: Tensor, starts: Sequence[Tensor]) -> Sequence[Tensor]:
    def write(builder: NestBuilder, results: Sequence[Buffer], point: Indices) -> None:
        offset = offset_of(_window(builder, x, starts, update.shape, point), x.shape)
        builder.write(results[0], offset, builder.read(update, point))

    return updated(site, [x], [Operand(update, None), *map(Operand, starts)], update.shape, write)


def combine_into(
    builder: NestBuilder, site: Site, body: Block, result: Buffer, offset: AffineExpr, update: Scalar
) -> None:
    """Stores `body(old, update)`, while other threads may do so too."""
    *ops, last = body.operations
    is_sum = [op.name.endswith("hlo.add") for op in ops] == [True] and last.operands == ops[0].results
    if last.operands == body.arguments[1:]:
        builder.write(result, offset, update)
    elif is_sum and set(ops[0].operands) == set(body.arguments) and result.element.name in _ATOMIC_SUMS:
        builder.write(result, offset, update, "add")
    elif result.element.size > 8:
        raise Error(f"elements of type {result.element.name} cannot be updated atomically")
    else:
        old = builder.placeholder(result.element)
        (new,) = builder.run(body, dict(zip(body.arguments, (old, update), strict=True)), site.captured)
        builder.write(result, offset, new, "replace", old.text)


def _scatter(site: Site) -> Sequence[Tensor]:
    """An update that falls outside is dropped."""
    count, body = len(site.op.results), site.op.body
    elements = [Buffer(value.type).element for value in site.op.results]
    inputs = [site.converted(x, element) for x, element in zip(site.operands, elements, strict=False)]
    starts, *updates = site.operands[count:]
    addressing = _Addressing(site, _SCATTER, inputs[0], starts)
    shape = updates[0].shape
    if {x.shape for x in updates} != {addressing.shape([shape[dim] for dim in addressing.window_dims])}:
        raise Error(f"its updates of type {updates[0].type} do not match its indices")
    limits = [(-max(shape, default=1), extent) for extent in inputs[0].shape]
    # Several results cannot change in one atomic step, so one thread then makes all the updates.
    is_plain = site["unique_indices"] or count > 1

    def write(builder: NestBuilder, results: Sequence[Buffer], point: Indices) -> None:
        indices = addressing.indices(builder, point, limits)
        new: Scalars = [
            builder.convert(builder.read(x, point), e) for x, e in zip(updates, elements, strict=True)
        ]
        offset = offset_of(indices, results[0].shape)
        guards = chain.from_iterable(map(within, indices, results[0].shape))
        with builder.where(*guards):
            if not is_plain:
                combine_into(builder, site, body, results[0], offset, new[0])
                return
            old = [builder.load(result, offset, is_output=True) for result in results]
            new = builder.run(body, dict(zip(body.arguments, [*old, *new], strict=True)), site.captured)
            for result, value in zip(results, new, strict=True):
                builder.write(result, offset, value)

    serial = range(len(shape)) if count > 1 and not site["unique_indices"] else ()
    others = [Operand(starts), *(Operand(x, None) for x in updates)]
    return updated(site, inputs, others, shape, write, serial=serial, may_collide=not is_plain)


class _Slice:
    """That of `tensor.extract_slice` or `insert_slice`. Its dynamic parts are the operands from `first`."""

    def __init__(self, site: Site, x: Tensor, first: int) -> None:
        operands = iter(site.operands[first:])
        self.offsets = [next(operands) if offset == DYNAMIC else offset for offset in site[SLICE[0]]]
        self.sizes, self.strides = site.extents(SLICE[1:], first + site[SLICE[0]].count(DYNAMIC))
        if min(self.strides, default=1) < 1:
            raise Error("its strides must be positive")
        spans = [
            max(0, (size - 1) * stride + 1) for size, stride in zip(self.sizes, self.strides, strict=True)
        ]
        self.limits = _last_starts(x, spans)
        if any(
            isinstance(at, int) and not 0 <= at <= last
            for at, (_, last) in zip(self.offsets, self.limits, strict=True)
        ):
            raise Error(f"its slice does not lie in {x.type}")

    def indices(self, builder: NestBuilder, point: Indices) -> Indices:
        """An offset out of range is undefined; here it is clamped."""
        starts = (
            Constant(at) if isinstance(at, int) else builder.clamped(builder.read(at, ()), *limits)
            for at, limits in zip(self.offsets, self.limits, strict=True)
        )
        return [
            collected([(start, 1), pair])
            for start, pair in zip(starts, zip(point, self.strides, strict=True), strict=True)
        ]


def _extract_slice(site: Site) -> Tensor:
    x, declared = site.operands[0], site.op.results[0].type.shape
    part = _Slice(site, x, 1)
    if len(offsets := [at for at in part.offsets if isinstance(at, int)]) == len(part.offsets):
        ranges = zip(offsets, part.sizes, part.strides, strict=True)
        found = sliced(site, x, [range(at, at + size * stride, stride) for at, size, stride in ranges])
    else:
        (found,) = _gathered(
            site,
            part.sizes,
            lambda builder, at: builder.read(x, part.indices(builder, at)),
            tuple(part.strides),
        )
    # The result may leave out sizes that are written as 1.
    shape: list[int] = []
    for written, size in zip(site[SLICE[1]], part.sizes, strict=True):
        shape += [size] * (written != 1 or declared[len(shape) : len(shape) + 1] == (1,))
    return found.reshaped(site.type(shape))


def _insert_slice(site: Site) -> Sequence[Tensor]:
    update, x, *others = site.operands
    part = _Slice(site, x, 2)
    if update.type.size != math.prod(part.sizes):
        raise Error(f"{update.type} does not fill its slice")

    def write(builder: NestBuilder, results: Sequence[Buffer], point: Indices) -> None:
        value = builder.read_at(update, offset_of(point, part.sizes))
        builder.write(results[0], offset_of(part.indices(builder, point), x.shape), value)

    return updated(
        site,
        [x],
        [Operand(update, None), *map(Operand, others)],
        part.sizes,
        write,
        detail=tuple(part.strides),
    )


def _insert(site: Site) -> Sequence[Tensor]:
    value, x, *indices = site.operands
    return _update_window(site, x, value.reshaped(site.type([1] * len(indices))), indices)


LOWERINGS: dict[str, Lowering] = op_table(
    ("hlo.gather", lambda site: _gather(site, site["slice_sizes"])),
    ("hlo.dynamic_slice", _dynamic_slice),
    ("tensor.extract", _extract),
    (
        "hlo.dynamic_update_slice",
        lambda site: _update_window(site, site.operands[0], site.operands[1], site.operands[2:]),
    ),
    ("hlo.dynamic_gather", lambda site: _gather(site, site.known(2))),
    ("tensor.extract_slice", _extract_slice),
    ("tensor.insert_slice", _insert_slice),
    ("tensor.insert", _insert),
    ("hlo.scatter", _scatter),
)
