"""The ways to compute each class, with their costs."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from eqsat_opt.egraph import costs, generics
from eqsat_opt.egraph.calls import Call, Calls
from eqsat_opt.egraph.snapshot import Snapshot, classes_in
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.affine import Dim
from eqsat_opt.ir.types import Type

ACCESSES = ("Read", "Write", "Overwrite")


class Option(NamedTuple):
    node: Node | None
    """None for a leaf."""
    children: tuple[ClassId, ...]
    cost: int
    call: Call | None = None
    """The op, unless the node is a part of one or has no dialect."""


LEAF = Option(None, (), 0)


class Options(dict[ClassId, list[Option]]):
    """Leaves out the nodes that cannot be written as MLIR."""

    def __init__(self, snapshot: Snapshot, calls: Calls) -> None:
        self.snapshot = snapshot
        self.calls = calls
        self.types = snapshot.types
        self.type_ids: dict[ClassId, Hashable] = {owner: id(type) for owner, type in self.types.items()}
        """Equal types are as a rule one object, and a number is quicker to hash."""
        self.type_ids |= {owner: tuple(map(id, self.result_types(owner))) for owner in snapshot.result_types}
        self.kinds: dict[tuple[Any, ...], Option] = {}

    def __missing__(self, owner: ClassId) -> list[Option]:
        nodes = self.snapshot.classes.get(owner, ())
        found = self[owner] = [option for node in nodes if (option := self._option(owner, node))]
        return found

    def result_types(self, owner: ClassId) -> list[Type]:
        if owner in self.types:
            return [self.types[owner]]
        return [type for _, type in sorted(self.snapshot.result_types.get(owner, {}).items())]

    def _option(self, owner: ClassId, node: Node) -> Option | None:
        """A model has many ops of few kinds, so most options are copies with other operands."""
        type_id, (name, args) = self.type_ids.get, node
        operands: tuple[ClassId, ...] = ()
        parts: list[Any] = [name, type_id(owner)]
        for arg in args:
            if type(arg) is ClassId:
                operands += (arg,)
                parts.append(type_id(arg))
            elif type(arg) is tuple and arg and type(arg[0]) is ClassId:
                operands += arg
                parts.append(tuple(map(type_id, arg)))
            else:
                parts.append(arg)
        if known := self.kinds.get(kind := tuple(parts)):
            _, _, cost, call = known
            children = tuple(dict.fromkeys(operands)) if len(operands) > 1 else operands
            return Option(node, children, cost, call and Call(call.name, operands, *call[2:]))
        option = self._first_of_its_kind(owner, node)
        if option and all(item in self.type_ids for item in (owner, *operands)):
            has_no_other_operands = not option.call or option.call.operands == operands
            if has_no_other_operands and set(option.children) == set(operands):
                self.kinds[kind] = option
        return option

    def _first_of_its_kind(self, owner: ClassId, node: Node) -> Option | None:
        args = node.args
        if node.name in ACCESSES:
            is_known = args[0] in self.types and all(index in self.snapshot.indices for index in args[1])
            return Option(node, args[:1], 0) if is_known else None
        results = self.result_types(owner)
        if not results:
            return None
        children = tuple(dict.fromkeys(classes_in(args)))
        match node.name:
            case "Result" | "Blank" | "Refining":
                return Option(node, children, 0)
            case "BlankLike":
                return Option(node, children, 1)
            case "Transpose" | "Broadcast" if args[0] in self.types:
                name = "hlo.transpose" if node.name == "Transpose" else "hlo.broadcast_in_dim"
                return Option(node, children, costs.call_cost(name, {}, [self.types[args[0]]], results))
            case generics.NAME:
                cost = self._generic_cost(*args)
                return None if cost is None else Option(node, children, cost)
        return self._call_option(node, children, results)

    def _call_option(self, node: Node, children: tuple[ClassId, ...], results: list[Type]) -> Option | None:
        args = node.args
        call = self.calls.call(node)
        if call is None or not all(operand in self.types for operand in call.operands):
            return None
        if node.name == "Constant":
            kind, parts = args[1]
            cost = costs.constant_cost(results[0], kind == "Splat")
            # On a tie, weights stay as they were written.
            is_reordered = cost > 1 and kind == "Dense" and list(parts[1]) != sorted(parts[1])
            return Option(node, (), cost + is_reordered, call)
        cost = costs.call_cost(
            call.name, call.attributes, [self.types[item] for item in call.operands], results
        )
        return Option(node, children, cost * self.calls.cost_factors.get(call.name, 1), call)

    def _generic_cost(self, reads: Any, writes: Any, iterators: Any, body: Any) -> int | None:
        """An access counts here, and not as a class of its own, because two generics cannot share a read."""
        if not self.calls.bodies.is_valid(body) or not all(self[access] for access in (*reads, *writes)):
            return None
        block = self.calls.bodies[body].block
        if len(block.arguments) != len(reads) + len(writes):
            return None
        operands = [
            min(
                (self._operand(option) for option in self[access]),
                key=lambda operand: costs.size_of(operand[0]),
            )
            for access in (*reads, *writes)
        ]
        return costs.generic_cost(operands, costs.body_flops(block))

    def _operand(self, access: Option) -> tuple[Type, list[int | None]]:
        assert access.node is not None
        value, indices, *_ = access.node.args
        exprs = [self.snapshot.indices[index] for index in indices]
        return self.types[value], [expr.position if isinstance(expr, Dim) else None for expr in exprs]
