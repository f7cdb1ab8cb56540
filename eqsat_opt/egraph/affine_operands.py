"""Keeps the operands of affine ops legal. MLIR asks where each comes from, so an equal value may not do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from eqsat_opt.dialects.affine import reapply
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.ir.affine import AffineExpr, AffineMap, Binary, Dim, Symbol, has_dims, parts_of, substitute
from eqsat_opt.ir.operations import Operation, Region, Value
from eqsat_opt.ir.regions import last_of


class AffineOperands:
    def __init__(self) -> None:
        self.counters: set[Value] = set()
        """The counters of affine loops, and what `affine.apply` makes of them. None may be a symbol."""
        self._fixed: set[Value] = set()
        """The values at the top level of a function, which may all be symbols."""
        self._checked: set[Value] = set()
        """What the subscripts, bounds and conditions are computed from."""
        self._given_misuses: set[Operation] = set()

    def add(self, ops: Sequence[Operation]) -> None:
        """`ops` are those of a module, in the order of the text."""
        affine = [op for op in ops if op.dialect == "affine"]
        for op in ops if affine else ():
            if op.name.endswith(".func"):
                self._fixed.update(op.inner_definitions())
        self._given_misuses.update(_misuses(affine, self.counters))
        indices = (value for op in affine if not is_pure(op) for value in op.operands if value.type == INDEX)
        self._checked |= self._sources(indices, {})

    def allows(self, replacements: Mapping[Value, Value]) -> bool:
        """Whether no checked value comes to depend on something new that may vary in its function."""
        return all(
            self._varying(replacements[value], replacements) <= self._varying(value, {})
            for value in self._checked.intersection(replacements)
        )

    def mend(self, region: Region) -> None:
        """In LLVM 22, an `affine.apply` may take any value as a symbol, except a counter."""
        counters: set[Value] = set()
        for op in _misuses(region.walk(), counters) if self.counters else ():
            if op not in self._given_misuses:
                _take_as_dims(op, counters)

    def _sources(self, values: Iterable[Value], replacements: Mapping[Value, Value]) -> set[Value]:
        """Those of `values`, and of all that they are computed from, that are not at the top level."""
        found: set[Value] = set()
        pending = list(values)
        while pending:
            value = last_of(pending.pop(), replacements)
            if value not in found and value not in self._fixed:
                found.add(value)
                pending += _inputs_of(value)
        return found

    def _varying(self, value: Value, replacements: Mapping[Value, Value]) -> set[Value]:
        sources = self._sources([value], replacements)
        return {source for source in sources if not _inputs_of(source) and not constant_of(source)}


def _inputs_of(value: Value) -> list[Value]:
    return value.definer.operands if value.definer and is_pure(value.definer) else []


def _misuses(ops: Iterable[Operation], counters: set[Value]) -> Iterator[Operation]:
    """Each `affine.apply` that has a counter for a symbol. `counters` is filled on the way."""
    for op in ops:
        if op.dialect == "affine" and op.regions:
            counters.update(op.binders, *(block.arguments for block in op.regions[0].blocks))
        elif op.name == "affine.apply" and op.is_decoded and not counters.isdisjoint(op.operands):
            counters.update(op.results)
            if not counters.isdisjoint(op.operands[op.attributes["map"].dim_count :]):
                yield op


def _take_as_dims(op: Operation, counters: set[Value]) -> None:
    given: AffineMap = op.attributes["map"]
    dims, symbols = op.operands[: given.dim_count], list[Value]()
    renamed: list[AffineExpr] = []
    for value in op.operands[given.dim_count :]:
        renamed.append(Dim(len(dims)) if value in counters else Symbol(len(symbols)))
        (dims if value in counters else symbols).append(value)
    same = [Dim(position) for position in range(given.dim_count)]
    results = tuple(substitute(result, same, renamed) for result in given.results)
    if all(_is_affine(part) for result in results for part in parts_of(result)):
        reapply(op, "map", AffineMap(len(dims), len(symbols), results), dims + symbols)
    else:
        # The least of one result is that result, and `affine.min` takes any symbol.
        op.name, op.written = "affine.min", None


def _is_affine(part: AffineExpr) -> bool:
    if not isinstance(part, Binary) or part.operator in "+-":
        return True
    return not (has_dims(part.right) and (part.operator != "*" or has_dims(part.left)))
