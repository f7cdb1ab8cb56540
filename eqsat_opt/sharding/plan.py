"""A plan: the sharding of every definition and use. The planner writes it, and each output reads it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.sharding.annotations import Annotations
from eqsat_opt.sharding.shardings import Mesh, Sharding, Step

CALL = "func.call"
MANUAL = "sdy.manual_computation"
BARRIERS = ("stablehlo.optimization_barrier", "mhlo.optimization_barrier")
GROUP = "sdy.sharding_group"
SDY_CONSTANT = "sdy.constant"
_HLO_LOOPS = ("stablehlo.while", "mhlo.while")
_COUNTED_LOOPS = ("scf.for", "affine.for")
LOOPS = (*_HLO_LOOPS, *_COUNTED_LOOPS, "scf.while")
_BRANCHES = (
    *("stablehlo.if", "stablehlo.case", "mhlo.if", "mhlo.case"),
    *("scf.if", "scf.index_switch", "affine.if"),
)

type Use = tuple[Operation, int]


class Flow(NamedTuple):
    """Operands that an op only hands on, and the values that they become. All have one sharding."""

    uses: list[Use]
    values: list[Value]


@dataclass
class Plan:
    mesh: Mesh
    functions: list[Operation]
    """The entry, and then the functions that only it reaches."""
    annotations: Annotations
    is_partitioned: bool
    defined: dict[Value, Sharding] = field(default_factory=dict)
    needed: dict[Use, Sharding] = field(default_factory=dict)
    """By position among `inputs_of` the op."""
    routes: dict[Value, dict[Sharding, Step]] = field(default_factory=dict)
    """The last step to each sharding that a value has, other than that of its definition."""
    constants: dict[Value, dict[Sharding, tuple[Sharding | None, ...]]] = field(default_factory=dict)
    """The values that any device can compute by itself, and what their op needs to give each sharding."""
    without_rules: list[Operation] = field(default_factory=list)
    """The ops that no rule can divide."""

    def operations(self) -> list[Operation]:
        """All that are planned."""
        return [op for function in self.functions for op in planned_ops(function)]


def is_entered(op: Operation) -> bool:
    """Whether the op's regions are planned too."""
    is_known = op.name in (*LOOPS, *_BRANCHES) and op.is_decoded
    return is_known and all(len(region.blocks) <= 1 for region in op.regions)


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks[:1]]


def flows_of(op: Operation) -> list[Flow]:
    if op.name in BARRIERS and op.is_decoded:
        return [Flow([(op, at)], [result]) for at, result in enumerate(op.results)]
    if not op.regions or not is_entered(op):
        return []
    blocks, results = blocks_of(op), list(enumerate(op.results))
    ends = [block.operations[-1] for block in blocks if block.operations]
    if op.name in _HLO_LOOPS:
        return [
            Flow([(op, at), (ends[1], at)], [*(block.arguments[at] for block in blocks), result])
            for at, result in results
        ]
    if op.name in _COUNTED_LOOPS:
        bounds = len(op.operands) - len(results)
        return [
            Flow([(op, bounds + at), (ends[0], at)], [op.body.arguments[1 + at], result])
            for at, result in results
        ]
    if op.name == "scf.while":
        return [
            *(Flow([(op, at), (ends[1], at)], [argument]) for at, argument in enumerate(op.body.arguments)),
            *(Flow([(ends[0], 1 + at)], [blocks[1].arguments[at], result]) for at, result in results),
        ]
    return [Flow([(end, at) for end in ends], [result]) for at, result in results]


def inputs_of(op: Operation) -> list[Value]:
    return op.operands if is_entered(op) or not op.regions else [*op.operands, *op.captures()]


def planned_ops(op: Operation) -> list[Operation]:
    """The ops in a function or an entered op, at any depth that is planned."""
    return [
        found
        for block in blocks_of(op)
        for inner in block.operations
        for found in (inner, *(planned_ops(inner) if is_entered(inner) else ()))
    ]
