"""Fits products to cuBLAS's strided, batched GEMM, whose matrices are column-major.

An operand that is a view of another array is read in place where the flags and strides allow. One that no
flags describe is first copied, by a transpose that fusion may then merge with its producer.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from eqsat_opt.backend.cuda.graph import LAUNCH_BYTES, Graph, Node, Operand, Pointwise
from eqsat_opt.backend.cuda.indices import is_linear, offset_of, strides_of, terms_of
from eqsat_opt.backend.cuda.loops import Loops
from eqsat_opt.backend.cuda.ops.operations import transposed
from eqsat_opt.backend.cuda.ops.products import Product
from eqsat_opt.backend.cuda.ops.sites import Site
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.ir.affine import Dim

_MOST_CALLS = 32
"""For batch dimensions that no one stride describes."""
_SHORTEST_SIDE = 16
"""Of a matrix whose further rows or columns go into the batch."""
_LARGEST_INT = 2**31 - 1


class Matrix(NamedTuple):
    is_transposed: bool
    leading: int
    stride: int
    """From one matrix of the batch to the next."""


@dataclass(frozen=True)
class Gemm:
    m: int
    n: int
    k: int
    batch: int
    matrices: tuple[Matrix, ...]
    """A, B and C."""
    starts: tuple[tuple[int, ...], ...]
    """For each call, the offset of the first element in each of the three arrays."""
    is_swapped: bool
    """Whether A is the second operand."""


@dataclass(eq=False, kw_only=True)
class LibraryCall(Node):
    gemm: Gemm
    allows_tf32: bool


class _View(NamedTuple):
    """An array as the loops of a product run through it."""

    tensor: Tensor
    strides: Sequence[int]
    start: int = 0
    cost: int = 0
    """Of the kernel that must still run if this view is used."""
    copy_order: Sequence[int] | None = None
    """The loops in the order of the copy that has these strides, if one must be made."""


class _Shape(NamedTuple):
    """The loops of a product, how many the result has, and those of each operand."""

    extents: tuple[int, ...]
    rank: int
    left: frozenset[int]
    right: frozenset[int]


type _Strides = tuple[tuple[tuple[int, ...], int], ...]
"""Those of three views, each with its start."""


class _Run(NamedTuple):
    """Loops that step through all three arrays as one would."""

    extent: int
    strides: tuple[int, ...]


_UNIT = _Run(1, (0, 0, 0))


def place_products(graph: Graph, folded: Collection[str]) -> None:
    """Replaces each product by calls of the library, and drops the nodes that no output needs."""
    producers = graph.producers()
    uses = Counter(output.storage for output in graph.outputs if isinstance(output, Buffer))
    last_users: dict[Buffer, Node] = {}
    placed: dict[Node, list[Node]] = {}
    for node in reversed(graph.nodes):
        if not any(uses[result] for result in node.results):
            continue
        placed[node] = [node]
        if isinstance(node, Product):
            user = last_users.get(node.results[0]) if uses[node.results[0]] == 1 else None
            is_foldable = user and user.kind == "transpose" and user.kind in folded and user in placed
            placed[node] = _calls(node, producers, folded, user if is_foldable else None)
            if user and placed[node][-1].results[0] is user.results[0]:
                del placed[user]
        for each in placed[node]:
            uses.update(each.buffers)
            last_users.update(dict.fromkeys(each.buffers, each))
    graph.nodes = [each for nodes in reversed(placed.values()) for each in nodes]


def _calls(
    node: Product, producers: Mapping[Buffer, Node], folded: Collection[str], user: Node | None
) -> list[Node]:
    lefts, rights = (
        list(_operand_views(node, x.tensor, dims, producers, folded))
        for x, dims in zip(node.operands, node.dims, strict=True)
    )
    shape = _Shape(tuple(node.extents), node.results[0].type.rank, *map(frozenset, node.dims))
    fits = [
        (views, gemm)
        for views in itertools.product(lefts, rights, _result_views(node, user))
        if (gemm := _fitted(shape, tuple((tuple(view.strides), view.start) for view in views)))
    ]
    views, gemm = min(
        fits, key=lambda fit: sum(view.cost for view in fit[0]) + LAUNCH_BYTES * len(fit[1].starts)
    )
    site, operands = Site(node.op, (), {}, []), []
    for view, dims in zip(views, node.dims, strict=False):
        order = view.copy_order
        operands.append(
            Operand(transposed(site, view.tensor, list(map(dims.index, order))) if order else view.tensor)
        )
    result = views[2].tensor
    assert isinstance(result, Buffer)
    call = LibraryCall(
        op=node.op,
        kind="product",
        operands=operands,
        results=[result],
        gemm=gemm,
        allows_tf32=node.allows_tf32,
    )
    return [*site.nodes, call]


def _copy_cost(x: Tensor) -> int:
    return LAUNCH_BYTES + 2 * x.type.size * x.element.size


def _dense(extents: Sequence[int], order: Sequence[int]) -> list[int]:
    strides = dict(zip(order, strides_of([extents[loop] for loop in order]), strict=True))
    return [strides.get(loop, 0) for loop in range(len(extents))]


def _operand_views(
    node: Product, x: Tensor, dims: Sequence[int], producers: Mapping[Buffer, Node], folded: Collection[str]
) -> Iterator[_View]:
    loops = Loops([[extent] for extent in node.extents], may_split=False)
    cost = _copy_cost(x)
    offset = offset_of([loops.counters[loop] for loop in dims], x.shape)
    views = []
    source = x
    while is_linear(offset):
        weights, start = terms_of(offset)
        strides = [weights.get(Dim(loop, extent), 0) for loop, extent in enumerate(node.extents)]
        views.append(_View(source, strides, start))
        move = producers.get(source.storage) if isinstance(source, Buffer) else None
        if not isinstance(move, Pointwise) or move.kind not in folded or move.indices is None:
            break
        point = loops.indices(offset, move.results[0].shape)
        source = move.operands[0].tensor
        offset = offset_of([loops.value_of(index, point) for index in move.indices], source.shape)
    yield from (view._replace(cost=cost * (view is not views[-1])) for view in views)
    # The other operand may be read in place, and then its order of the summed dimensions counts.
    rank = node.results[0].type.rank
    for side in node.dims:
        order = [*sorted(loop for loop in dims if loop < rank), *(loop for loop in side if loop >= rank)]
        yield _View(x, _dense(node.extents, order), 0, cost + 1, order)


def _result_views(node: Product, user: Node | None) -> Iterator[_View]:
    result = node.results[0]
    yield _View(result, _dense(node.extents, range(result.type.rank)), 0, _copy_cost(result) if user else 0)
    if isinstance(user, Pointwise) and user.indices and user.operands[0].tensor.shape == result.shape:
        along = {index.position: loop for loop, index in enumerate(user.indices) if isinstance(index, Dim)}
        if len(along) == result.type.rank and user.results[0].type.size == result.type.size:
            yield _View(user.results[0], _dense(node.extents, [along[dim] for dim in sorted(along)]))


def _runs(shape: _Shape, views: _Strides, loops: Sequence[int]) -> list[_Run]:
    singles = [_Run(shape.extents[loop], tuple(strides[loop] for strides, _ in views)) for loop in loops]
    runs: list[_Run] = []
    for run in sorted((run for run in singles if run.extent > 1), key=lambda run: run.strides[::-1]):
        if runs and run.strides == tuple(stride * runs[-1].extent for stride in runs[-1].strides):
            runs[-1] = runs[-1]._replace(extent=runs[-1].extent * run.extent)
        else:
            runs.append(run)
    return runs


@lru_cache(maxsize=4096)
def _fitted(shape: _Shape, views: _Strides) -> Gemm | None:
    """The fewest calls. Where rows or columns come in several runs, all but one go into the batch."""
    terms = _runs(shape, views, range(shape.rank, len(shape.extents)))
    if len(terms) != 1 or any(stride < 0 for strides, _ in views for stride in strides):
        return None
    kept = set(range(shape.rank))
    batch = _runs(shape, views, sorted(kept & shape.left & shape.right))
    rows = _runs(shape, views, sorted(kept & shape.left - shape.right))
    columns = _runs(shape, views, sorted(kept & shape.right - shape.left))
    found: list[Gemm] = []
    for row, column in itertools.product(_sides(rows), _sides(columns)):
        others = [run for run in rows + columns if run not in (row, column)]
        found += _gemms(views, row, column, terms[0], sorted([_UNIT, *batch, *others]))
    return min(found, key=lambda gemm: (len(gemm.starts), gemm.batch), default=None)


def _sides(runs: list[_Run]) -> list[_Run]:
    return [run for run in runs or [_UNIT] if len(runs) < 2 or run.extent >= _SHORTEST_SIDE]


def _gemms(views: _Strides, row: _Run, column: _Run, term: _Run, batch: list[_Run]) -> Iterator[Gemm]:
    """With either operand first. The last run of `batch` is the library's, and the others repeat the call."""
    *repeats, stack = batch
    if math.prod(run.extent for run in repeats) > _MOST_CALLS or stack.extent > _LARGEST_INT:
        return

    def start(call: Sequence[int], side: int) -> int:
        return views[side][1] + sum(at * run.strides[side] for at, run in zip(call, repeats, strict=True))

    for m, n, first, second in ((row, column, 0, 1), (column, row, 1, 0)):
        a, b, c = _matrix(m, term, stack, first), _matrix(term, n, stack, second), _matrix(m, n, stack, 2)
        if a and b and c and not c.is_transposed:
            calls = itertools.product(*(range(run.extent) for run in repeats))
            starts = tuple((start(call, first), start(call, second), start(call, 2)) for call in calls)
            yield Gemm(
                m.extent, n.extent, term.extent, stack.extent, (a, b, c), starts, is_swapped=first == 1
            )


def _matrix(rows: _Run, columns: _Run, stack: _Run, side: int) -> Matrix | None:
    for is_transposed, (inner, outer) in ((False, (rows, columns)), (True, (columns, rows))):
        leading = outer.strides[side] if outer.extent > 1 else inner.extent
        if (inner.extent == 1 or inner.strides[side] == 1) and inner.extent <= leading <= _LARGEST_INT:
            return Matrix(is_transposed, leading, stack.strides[side])
    return None
