"""Assembles a loop nest by asking for elements. Those of the kernel's members are computed in place."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from eqsat_opt.backend.arrays import array_of
from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.errors import compiling
from eqsat_opt.backend.cuda.graph import Indices, Node, Pointwise, Reduction
from eqsat_opt.backend.cuda.indices import FIRST_SYMBOL, bounds, collected, counter, counter_type, offset_of
from eqsat_opt.backend.cuda.loops import Loops, Split
from eqsat_opt.backend.cuda.nests import Access, Counter, Definition, Fold, Nest, Parameter, Statement, Total
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor, Values
from eqsat_opt.ir.affine import AffineExpr, Constant
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation, Value

type Scalars = Sequence[Scalar]
type Advance = Callable[[Scalars], Scalars]
"""From the totals before a point of a row to those after it."""
type Merge = Callable[[Scalars, Scalars], Scalars]
"""From the totals of two parts of a row to those of both."""

INDEX, BOOLEAN = Element.named("index"), Element.named("i1")


def build_nest(
    ranges: Sequence[int],
    inner: Collection[int],
    members: Sequence[Node],
    write: Callable[["NestBuilder"], None],
    may_collide: bool = False,
) -> tuple[Nest, dict[Parameter, Buffer]]:
    """The nest that `write` fills, with the buffer for each of its arrays."""
    factors: Sequence[Sequence[int]] = [[extent] for extent in ranges]
    while True:
        builder = NestBuilder(Loops(factors), members)
        try:
            write(builder)
        except Split as split:
            factors = split.factors
        else:
            return builder.finish(inner, may_collide)


class NestBuilder:
    def __init__(self, loops: Loops, members: Sequence[Node]) -> None:
        self.loops = loops
        self._producers = {result: node for node in members for result in node.results}
        self._parameters: dict[tuple[Buffer, bool], Parameter] = {}
        self._definitions: dict[Definition, Definition] = {}
        """Each under itself without its name, so that nothing is defined twice."""
        self._writes: list[Access] = []
        self._folds: list[Fold] = []
        self._computed: dict[tuple[Node, AffineExpr | None, tuple[AffineExpr, ...]], Scalars] = {}
        self._guards: tuple[AffineExpr, ...] = ()
        self._counts: dict[str, int] = {}

    def finish(self, inner: Collection[int], may_collide: bool) -> tuple[Nest, dict[Parameter, Buffer]]:
        buffers = {parameter: buffer for (buffer, _), parameter in self._parameters.items()}
        nest = Nest(
            self.loops.extents,
            tuple(sorted(buffers, key=lambda parameter: parameter.is_output)),
            tuple(self._definitions.values()),
            tuple(self._writes),
            frozenset(loop for loop, owner in enumerate(self.loops.owners) if owner in inner),
            tuple(self._folds),
            may_collide,
        )
        return nest.pruned().merged(), buffers

    def read(self, tensor: Tensor, indices: Indices) -> Scalar:
        return self.read_at(tensor, offset_of(indices, tensor.shape))

    def read_at(self, tensor: Tensor, offset: AffineExpr) -> Scalar:
        if isinstance(tensor, Splat):
            return Scalar(tensor.element.literal(tensor.value), tensor.element)
        if not tensor.type.size:
            raise Error(f"it reads an element of {tensor.type}, which has none")
        node = self._producers.get(tensor.storage)
        if node is None:
            return self.load(tensor, offset)
        return self.elements(node, offset)[node.results.index(tensor.storage)]

    def elements(self, node: Node, offset: AffineExpr) -> Scalars:
        """Of each result. Fusion has made sure that a reduction is asked only for the kernel's own row."""
        key = (node, None, ()) if isinstance(node, Reduction) else (node, offset, self._guards)
        if key not in self._computed:
            with compiling(node.op):
                if isinstance(node, Reduction):
                    outer, position, inner = self.loops.counters
                    guards, self._guards = self._guards, ()
                    found = node.totals(self, collected([(outer, node.rows.inner), (inner, 1)]), position)
                    self._guards = guards
                else:
                    assert isinstance(node, Pointwise)
                    found = node.elements(self, offset)
                if [each.element for each in found] != [result.element for result in node.results]:
                    given = ", ".join(each.element.name for each in found)
                    raise Error(f"it gives {given} for {', '.join(str(each.type) for each in node.results)}")
            self._computed[key] = found
        return self._computed[key]

    def load(self, buffer: Buffer, offset: AffineExpr, is_output: bool = False) -> Scalar:
        # A load that is in range anyway stays free of guards, and so can be shared and widened.
        low, high = bounds(offset)
        guards = () if low == high and 0 <= low < buffer.type.size else self._guards
        access = Access("", self._parameter(buffer, is_output), offset, guards)
        return Scalar(self._add("x", access), buffer.element)

    def write(
        self,
        buffer: Buffer,
        offset: AffineExpr,
        value: Scalar,
        atomic: Literal["", "add", "replace"] = "",
        old: str = "",
    ) -> None:
        if value.element != buffer.element:
            raise Error(f"it gives {value.element.name} for an element of {buffer.type}")
        statement = Statement(self._name("y"), value.element.c_type, value.text)
        self._definitions[statement] = statement
        array = self._parameter(buffer, True)
        self._writes.append(Access(statement.name, array, offset, self._guards, atomic, old))

    @contextmanager
    def where(self, *guards: AffineExpr) -> Iterator[Scalar]:
        """Memory is touched only where no guard is negative. Gives that condition."""
        open = tuple(dict.fromkeys(guard for guard in guards if bounds(guard)[0] < 0))
        tests = " && ".join(f"{self.counter(guard).signed} >= 0" for guard in open)
        before, self._guards = self._guards, (*self._guards, *open)
        yield self.define(BOOLEAN, tests or "true")
        self._guards = before

    def choose(self, condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        return self.define(then.element, f"{condition} ? {then} : {otherwise}")

    def counter(self, index: AffineExpr) -> Scalar:
        return Scalar(self._add("c", Counter("", collected([(index, 1)]))), INDEX)

    def clamped(self, x: Scalar, low: int, high: int) -> AffineExpr:
        """An integer that the kernel computes, as an index."""
        if not x.element.is_integer:
            raise Error(f"it takes {x.element.name} for an index")
        if low == high:
            return Constant(low)
        if x.element.is_signed:
            text = f"smaller<long long>(larger<long long>({x.number}, {low}), {high})"
        else:
            text = f"smaller<u64>({x.number}, {high})"
        name = self._add("s", Statement("", counter_type(high - low + 1), f"{text} - ({low})"))
        return collected([(counter(FIRST_SYMBOL + int(name[1:]), high - low + 1), 1)], low)

    def placeholder(self, element: Element, prefix: str = "o") -> Scalar:
        return Scalar(self._name(prefix), element)

    def fold(self, initial: Scalars, update: Advance, merge: Merge | None = None) -> Scalars:
        """Runs over the row. With `merge`, threads share it, and each of them starts from `initial`."""

        def named(values: Scalars) -> list[str]:
            if [value.element for value in values] != [start.element for start in initial]:
                raise Error("its body must give a value of the same type for each that it accumulates")
            return [self.define(value.element, value.text).text for value in values]

        running, other, totals = ([self.placeholder(x.element, prefix) for x in initial] for prefix in "rot")
        updated = named(update(running))
        merged = named(merge(running, other)) if merge else [""] * len(initial)
        self._folds.append(
            tuple(
                Total(
                    totals[at].text,
                    x.element,
                    x.text,
                    running[at].text,
                    updated[at],
                    other[at].text,
                    merged[at],
                )
                for at, x in enumerate(initial)
            )
        )
        return totals

    def apply(self, op: Operation, operands: Scalars) -> Scalar:
        """An elementwise op, on one element of each operand."""
        if len(op.results) != 1:
            raise Error("it must give one result")
        result = Element.named(op.results[0].type.element)
        return self.define(result, scalars.expression(op.name, op.attributes, operands, result))

    def combine(self, name: str, x: Scalar, *others: Scalar) -> Scalar:
        """The op called `name`, without attributes."""
        return self.define(x.element, scalars.expression(name, {}, [x, *others], x.element))

    def cast(self, x: Scalar, element: Element) -> Scalar:
        """As linalg's named ops do."""
        return x if x.element == element else self.define(element, scalars.named_cast(x, element))

    def convert(self, x: Scalar, element: Element) -> Scalar:
        """As StableHLO does."""
        return x if x.element == element else self.define(element, scalars.conversion(x, element))

    def extract(self, tensor: Tensor, indices: Scalars) -> Scalar:
        """An index out of range is undefined; here it is clamped."""
        if len(indices) != len(tensor.shape) or not tensor.type.size:
            raise Error(f"its indices name no element of {tensor.type}")
        pairs = zip(indices, tensor.shape, strict=True)
        return self.read(tensor, [self.clamped(index, 0, extent - 1) for index, extent in pairs])

    def run(
        self,
        block: Block,
        arguments: Mapping[Value, Scalar],
        outer: Values,
        point: Indices = (),
        wanted: Sequence[Value] | None = None,
    ) -> list[Scalar]:
        """What a body of scalar ops gives at `point`, or else its values `wanted`. It may use `outer`."""
        known = dict(arguments)
        for argument, given in known.items():
            if argument.type.element != given.element.name:
                raise Error(f"its body takes {argument.type} for an element of type {given.element.name}")
        if not block.operations or not block.operations[-1].name.endswith((".yield", ".return")):
            raise Error("its body gives no value")
        *ops, last = block.operations
        wanted = last.operands if wanted is None else wanted

        def tensor(value: Value) -> Tensor:
            if value not in outer:
                raise Error("an operand has no value here")
            return outer[value]

        def scalar(value: Value) -> Scalar:
            return known[value] if value in known else self.read(tensor(value), ())

        for op in feeding(ops, wanted):
            with compiling(op):
                if len(op.results) != 1 or op.results[0].type.rank:
                    raise Error("in a body, it must give one scalar")
                if op.name == "tensor.extract" and op.operands:
                    result = self.extract(tensor(op.operands[0]), list(map(scalar, op.operands[1:])))
                else:
                    result = self._scalar_op(op, list(map(scalar, op.operands)), point)
                known[op.results[0]] = result
        return list(map(scalar, wanted))

    def define(self, element: Element, text: str) -> Scalar:
        return Scalar(self._add("v", Statement("", element.c_type, text)), element)

    def _scalar_op(self, op: Operation, operands: Scalars, point: Indices) -> Scalar:
        if op.name.endswith(".constant"):
            element = Element.named(op.results[0].type.element)
            return Scalar(element.literal(array_of(op.attributes["value"])), element)
        if op.name == "linalg.index":
            if op.attributes["dim"] not in range(len(point)):
                raise Error(f"there is no loop {op.attributes['dim']}")
            return self.counter(point[op.attributes["dim"]])
        if not scalars.is_elementwise(op.name):
            raise Error("there is no kernel for this op")
        return self.apply(op, operands)

    def _add(self, prefix: str, unnamed: Definition) -> str:
        if unnamed not in self._definitions:
            self._definitions[unnamed] = replace(unnamed, name=self._name(prefix))
        return self._definitions[unnamed].name

    def _name(self, prefix: str) -> str:
        self._counts[prefix] = self._counts.get(prefix, -1) + 1
        return f"{prefix}{self._counts[prefix]}"

    def _parameter(self, buffer: Buffer, is_output: bool) -> Parameter:
        key = (buffer.storage, is_output)
        if key not in self._parameters:
            self._parameters[key] = Parameter(
                self._name("out" if is_output else "in"), buffer.element, is_output
            )
        return self._parameters[key]


def feeding(ops: Sequence[Operation], wanted: Sequence[Value]) -> list[Operation]:
    """The ops that `wanted` are computed from, and those that may have effects."""
    live, found = set(wanted), []
    for op in reversed(ops):
        if not op.is_decoded or not op.results or not live.isdisjoint(op.results):
            found.append(op)
            live.update(op.operands)
    return found[::-1]
