"""Gives each affine op the cheapest form of its map or set, composed with those of its operands."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from eqsat_opt.dialects.affine import ACCESSES, operand_spans, reapply
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.egraph.affine import best_expressions
from eqsat_opt.egraph.affine_uses import (
    FIRST_VARIABLE,
    AffineUses,
    Use,
    divisions_in,
    extreme_of,
    variables_in,
)
from eqsat_opt.egraph.costs import call_cost
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId
from eqsat_opt.ir.affine import AffineAttribute, AffineExpr, Dim, Symbol, cost, substitute
from eqsat_opt.ir.operations import Block, Operation, Value

TABLES = ("affine-use", "at-most")


class _Allowance(NamedTuple):
    """What a map may be written with."""

    values: set[Value]
    cost: int


class AffineRewriting:
    def __init__(self, uses: AffineUses, snapshot: Snapshot) -> None:
        self.uses, self.snapshot = uses, snapshot
        self.owners: dict[int, ClassId] = dict(args for args, _ in snapshot.tables["affine-use"])
        self.best = best_expressions(snapshot.classes, self.owners.values()) if uses.uses else {}
        self.at_most = {args for args, _ in snapshot.tables["at-most"]}
        self.values = {FIRST_VARIABLE + position: value for (value, _), position in uses.positions.items()}
        self.passed_on: dict[tuple[Value, Block], _Allowance] = {}
        """By each `affine.apply` that may be composed. One that will stay passes on no cost."""
        self.has_composed = False

    def apply(self) -> set[Operation]:
        """Returns the ops whose maps are now in their cheapest form."""
        return {use.op for use in self.uses.uses.values() if self._rewrite(use)}

    def _rewrite(self, use: Use) -> bool:
        op, name = use.op, use.name
        given, operands = op.attributes[name], op.operands[operand_spans(op)[name]]
        simplified = {} if op.name in ACCESSES else self.snapshot.simplified
        alone = [simplified.get(expr, expr) for expr in given.results]
        inner = [
            self.passed_on[key] for value in set(operands) if (key := (value, use.realm)) in self.passed_on
        ]
        allowance = _Allowance(
            set(operands).union(*(item.values for item in inner)),
            sum(map(cost, alone)) + sum(item.cost for item in inner),
        )
        if op.results and (op.results[0], use.realm) in self.uses.sizes:
            goes = self._pays_to_go(op, allowance, any(map(divisions_in, alone)))
            self.passed_on[op.results[0], use.realm] = allowance if goes else allowance._replace(cost=0)
        classes = [self.owners[use.first + position] for position in range(len(alone))]
        kept = _undominated(classes, self.at_most, extreme_of(op, name))
        if not all(classes[position] in self.best for position in kept):
            return False
        op.attributes = {**op.attributes, name: given.with_results(alone)}
        if not use.is_plain and self._take(
            use, [self.best[classes[position]] for position in kept], allowance
        ):
            self.has_composed |= bool(inner)
        elif len(kept) < len(alone):
            reapply(op, name, given.with_results([alone[position] for position in kept]), operands)
        return True

    def _take(self, use: Use, exprs: Sequence[AffineExpr], allowance: _Allowance) -> bool:
        """Makes `exprs` the results of the map, if they are allowed and gain anything."""
        op, name = use.op, use.name
        given, operands = op.attributes[name], op.operands[operand_spans(op)[name]]
        used = sorted({part for expr in exprs for part in variables_in(expr)}, key=_order)
        new = [self.values[variable.position] for variable in used if variable.position in self.values]
        price = sum(map(cost, exprs))
        # A linear subscript is part of the address that is computed anyway.
        is_affordable = price <= allowance.cost or (op.name in ACCESSES and not any(map(divisions_in, exprs)))
        gains = price < given.cost or set(new) != set(operands) or len(exprs) < len(given.results)
        if not (len(new) == len(used) and allowance.values.issuperset(new) and is_affordable and gains):
            return False
        reapply(op, name, _over(used, given, exprs), new)
        return True

    def _pays_to_go(self, apply: Operation, work: _Allowance, divides: bool) -> bool:
        """Whether its users can all take over its work, for no more than it costs."""
        (result,) = apply.results
        users = self.uses.users[result]
        if (divides and len(users) > 1) or not all(_only_maps(user, result) for user in users):
            return False
        whole, least = (
            call_cost(apply.name, {}, [INDEX] * count, [INDEX]) for count in (len(work.values), 1)
        )
        repeats = sum(user.name not in ACCESSES for user in users)
        return repeats * (work.cost + whole - least) <= work.cost + whole


def _only_maps(op: Operation, value: Value) -> bool:
    """Whether the op has no use for `value` but in its maps."""
    return op.operands.count(value) == sum(
        op.operands[span].count(value) for span in operand_spans(op).values()
    )


def _order(variable: Dim | Symbol) -> tuple[bool, int]:
    return isinstance(variable, Symbol), variable.position


def _undominated(classes: Sequence[ClassId], at_most: Collection[object], extreme: str) -> list[int]:
    """The positions of the results that are needed. Of equal ones, the first is."""
    kept = list(range(len(classes)))
    for position in reversed(range(len(classes))) if extreme else ():
        pairs = ((classes[other], classes[position]) for other in kept if other != position)
        if any((pair if extreme == "Least" else pair[::-1]) in at_most for pair in pairs):
            kept.remove(position)
    return kept


def _over(
    variables: Sequence[Dim | Symbol], like: AffineAttribute, exprs: Sequence[AffineExpr]
) -> AffineAttribute:
    """A map or a set of `exprs`, in which `variables` are numbered from 0."""
    dim_count = sum(isinstance(variable, Dim) for variable in variables)
    renamed: Mapping[int, AffineExpr] = {
        variable.position: Dim(position) if position < dim_count else Symbol(position - dim_count)
        for position, variable in enumerate(variables)
    }
    results = tuple(substitute(expr, renamed, renamed) for expr in exprs)
    return replace(like, dim_count=dim_count, symbol_count=len(variables) - dim_count, results=results)
