"""The linalg and tensor dialects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from eqsat_opt.checking import elements
from eqsat_opt.checking.dice import Ints
from eqsat_opt.checking.drafts import Draft, Proposer
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.proposals.layout import transpose
from eqsat_opt.checking.queries import Atom, Variable
from eqsat_opt.checking.stock import operation
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.operations import Block, Value
from eqsat_opt.ir.types import Type


def _transpose(op: Draft) -> None:
    op.operand(1, transpose(op, 2), op.operand(0, ()).element)


def _broadcast(op: Draft) -> None:
    init = op.operand(1, op.want.shape)
    added = op.attribute(2, lambda: tuple(sorted(op.dice.dims(init.rank))))
    op.operand(0, [extent for dim, extent in enumerate(init.shape) if dim not in added], init.element)


def _fill(op: Draft) -> None:
    element = op.operand(1, op.want.shape).element
    if op.builder.type_of(op.builder.build(op.atom.args[0], Type(element))) != Type(element):
        raise Mismatch


def _copy(op: Draft) -> None:
    x = op.operand(0, op.want.shape)
    if op.operand(1, x.shape, x.element if op.dice.chance(0.8) else "f32").shape != x.shape:
        raise Mismatch


def _dim(op: Draft) -> None:
    rank = op.operand(0, op.dice.shape(), op.builder.element).rank
    op.builder.build(op.atom.args[1], Type("index"), (op.dice.randrange(rank),))


def _indexed(op: Draft, at: int, shape: Ints) -> Type:
    """A tensor, and the indices of one of its elements."""
    x = op.operand(at, [extent or 1 for extent in shape])

    def index(dim: int, item: Any) -> Any:
        return op.builder.build(item, Type("index"), (op.dice.randrange(x.shape[dim]),))

    op.list_of(at + 1, x.rank, index)
    return x


def _extract(op: Draft) -> None:
    _indexed(op, 0, op.dice.shape())


def _insert(op: Draft) -> None:
    op.builder.build(op.atom.args[0], Type(_indexed(op, 1, op.want.shape).element))


def _cast(op: Draft) -> None:
    op.settle(1, op.operand(0, op.want.shape).shape)


def _access(op: Draft, loops: Ints | None = None, dims: Ints | None = None) -> None:
    """With no `dims`, it reads some of the loops in any order."""
    dice, loops = op.dice, op.want.shape if loops is None else loops
    if dims is None:
        dims = dice.order(len(loops))[: len(loops) if dice.chance(0.7) else dice.randint(0, len(loops))]
    results = op.attribute(1, lambda: tuple(Term("Dim", (dim,)) for dim in dims))
    shape = tuple(loops[result.args[0]] for result in results)
    source = op.builder.build(op.atom.args[0], Type.tensor(shape, op.want.element))
    if op.builder.type_of(Term("Result", (source, 0)) if op.atom.head == "Fused" else source) != Type.tensor(
        shape, op.want.element
    ):
        raise Mismatch
    if len(op.atom.args) > 2:
        op.attribute(2, lambda: Term("Covered", (loops,)))


def _generic(op: Draft) -> None:
    builder, dice, shape = op.builder, op.dice, op.want.shape
    if elements.kind(op.want.element) not in "if":
        raise Mismatch
    summed = dice.shape(dice.chance(0.3))
    order = dice.order(len(shape))
    loops = tuple(shape[order.index(dim)] for dim in range(len(shape))) + summed

    def access(head: str, place: int, item: Any) -> Any:
        if builder.get(item) is None:
            fresh = Atom(head, tuple(Variable() for _ in builder.book.functions[head].inputs), item)
            atom = builder.query.definition(item) or fresh
            dims = (dice.order(len(shape)) if place else order) if head != "Read" else None
            _access(
                Draft(builder, atom, op.want, None),
                loops,
                tuple(range(len(loops))) if dims is None and summed and not place else dims,
            )
            builder.bind(item, Term(atom.head, tuple(map(builder.get, atom.args))))
        return builder.get(item)

    writes = op.list_of(
        1, op.length(dice.choice((1, 1, 1, 2)), 1), partial(access, "Write" if summed else "Overwrite")
    )
    reads = op.list_of(0, op.length(dice.choice((1, 1, 2)), 0), partial(access, "Read"))
    if summed and any(write.name == "Overwrite" for write in writes):
        raise Mismatch
    op.attribute(2, lambda: ("parallel",) * len(shape) + ("reduction",) * len(summed))
    op.attribute(3, lambda: _body(op, len(reads), writes))


def _body(op: Draft, read_count: int, writes: Sequence[Term]) -> Term:
    """It copies or combines its inputs, and adds that to each output that it may read."""
    type = Type(op.want.element)
    suffix = "f" if elements.is_inexact(op.want.element) else "i"
    arguments, ops = [Value(type) for _ in range(read_count + len(writes))], []

    def applied(name: str, *operands: Value) -> Value:
        ops.append(operation(f"arith.{name}{suffix}", operands, [type]))
        ops[-1].written = ""
        return ops[-1].results[0]

    first, last = arguments[0], arguments[read_count - 1]
    yielded = []
    for write, output in zip(writes, arguments[read_count:], strict=True):
        element = first if op.dice.chance(0.4) else applied("sub" if read_count > 1 else "mul", first, last)
        yielded.append(applied("add", output, element) if write.name == "Write" else element)
    return op.builder.stock.body(Block([*ops, operation("linalg.yield", yielded, [])], arguments))


PROPOSERS: dict[str, Proposer] = {
    **dict.fromkeys(("Read", "Fused", "Write", "Overwrite"), _access),
    "linalg.broadcast": _broadcast,
    "linalg.copy": _copy,
    "linalg.fill": _fill,
    "linalg.generic": _generic,
    "linalg.transpose": _transpose,
    "tensor.cast": _cast,
    "tensor.dim": _dim,
    "tensor.extract": _extract,
    "tensor.insert": _insert,
}
