"""Decides which of the fusions that the rules offer are made.

A fused body runs once for each kernel and index at which it is read, so it cannot be shared as a class can.
A generic is fused if it would still run only once, which always saves its store and a load.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from eqsat_opt.egraph import generics
from eqsat_opt.egraph.costs import body_flops
from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.options import Options
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.affine import AffineMap


class Placement(NamedTuple):
    """Where a generic's body runs: in which generic, and as which of that one's loops each of its own."""

    kernel: ClassId
    loops: tuple[int, ...]


def place_generics(choice: Choice, roots: Collection[ClassId], options: Options) -> dict[ClassId, Placement]:
    """Consumers come first."""
    nodes = {owner: option.node for owner, option in choice.items() if option.node}
    if not any(node.name == generics.NAME for node in nodes.values()):
        return {}
    users: dict[ClassId, list[ClassId]] = defaultdict(list)
    for owner, option in choice.items():
        for child in option.children:
            users[child].append(owner)
    placements: dict[ClassId, Placement] = {}

    def dims_of(access: ClassId) -> tuple[int, ...] | None:
        return AffineMap(
            0, 0, tuple(options.snapshot.indices[index] for index in nodes[access].args[1])
        ).positions

    def placement_for(generic: ClassId, access: ClassId, reader: ClassId) -> Placement | None:
        offers = options.snapshot.classes[access]
        if nodes[access].name != "Read" or Node("Fused", (generic, *nodes[access].args[1:])) not in offers:
            return None
        _, (output, *_), _, body = nodes[generic].args
        stored_at, read_at = dims_of(output), dims_of(access)
        if stored_at is None or read_at is None:
            return None
        kernel, reader_loops = placements[reader]
        loops = tuple(reader_loops[read] for _, read in sorted(zip(stored_at, read_at, strict=True)))
        repeats = len(set(loops)) < len(nodes[kernel].args[2])
        return None if repeats and body_flops(options.calls.bodies[body].block) else Placement(kernel, loops)

    for owner in reversed(choice):
        if owner not in nodes or nodes[owner].name != generics.NAME:
            continue
        result, *other_results = users[owner]
        found: set[Placement | None] = {None}
        if (
            not other_results
            and result not in roots
            and all(nodes[user].name == "Read" for user in users[result])
        ):
            found = {
                placement_for(owner, access, reader) for access in users[result] for reader in users[access]
            }
        placement = found.pop() if len(found) == 1 else None
        placements[owner] = placement or Placement(owner, tuple(range(len(nodes[owner].args[2]))))
    return placements
