"""What the engine keeps of a run for `--explain` and for the views of the e-graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.pricing import PricedOptions
from eqsat_opt.egraph.raising import Raised
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.restructuring import Restructuring
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.saturation import Saturation
from eqsat_opt.ir.affine import AffineAttribute, AffineExpr
from eqsat_opt.ir.operations import Module, Operation

AFFINE_USE = "affine-use"


class TracedBlock(NamedTuple):
    reading: BlockReading
    choice: Choice
    given: list[Operation]
    raised: Raised | None
    """None if the block stayed as it was, because the choice cost more."""


class Place(NamedTuple):
    parent: Operation | None
    result_count: int
    text: str | None


class Move(NamedTuple):
    """What a request of the rules did to an op, outside the e-graph."""

    op: Operation
    outcome: str
    requests: tuple[str, ...]
    about: Operation | None
    """The loop or branch that the request named."""
    is_gone: bool


def outline(module: Module) -> dict[Operation, Place]:
    parents = {
        inner: op
        for op in module.body.walk()
        for region in op.regions
        for block in region.blocks
        for inner in block.operations
    }
    return {op: Place(parents.get(op), len(op.results), op.written) for op in module.body.walk()}


@dataclass(eq=False)
class Trace:
    """Of one round. The first holds the later ones, and what concerns the whole run."""

    adapt: "Callable[[Program, Trace], Program] | None" = None
    """Changes the rules before they run."""
    tables: list[str] = field(default_factory=lambda: ["affine-input"])
    """To be read back with the e-graph."""
    program: Program | None = None
    facts: str = ""
    expressions: Mapping[AffineExpr, int] = field(default_factory=dict)
    saturation: Saturation = field(default_factory=Saturation)
    options: PricedOptions | None = None
    """None if a limit left no e-graph."""
    blocks: list[TracedBlock] = field(default_factory=list)
    structure: Sequence[Operation] = ()
    """The loops and branches, by number."""
    moves: list[Move] = field(default_factory=list)
    later: list["Trace"] = field(default_factory=list)
    parents: dict[Operation, Operation | None] = field(default_factory=dict)
    """The ops of the input, each with the op that holds it."""
    survivors: set[Operation] = field(default_factory=set)
    """The ops of the result, before any is divided over a mesh."""
    affine: dict[Module, dict[str, AffineAttribute]] = field(default_factory=dict)
    """The maps and sets of each module, as the input has them."""

    def begin(self, modules: Sequence[Module]) -> None:
        for module in modules:
            self.affine[module] = dict(module.affine)
            self.parents |= {op: place.parent for op, place in outline(module).items()}

    @property
    def rounds(self) -> list["Trace"]:
        return [self, *self.later]

    def next_round(self) -> "Trace":
        self.later.append(Trace(self.adapt))
        return self.later[-1]

    def add_moves(
        self, before: dict[Operation, Place], after: dict[Operation, Place], done: Restructuring
    ) -> None:
        for op, (parent, result_count, text) in before.items():
            now = after.get(op)
            if now is None and op in done.runs:
                outcome = "never runs" if done.runs[op] is None else "gave way to the region that runs"
                self.moves.append(Move(op, outcome, ("runs-once", "never-runs"), op, True))
            elif now is None and op in done.removable:
                self.moves.append(Move(op, "is not needed", ("removable",), op, True))
            elif op in done.simplified and (now is None or now.text != text):
                self.moves.append(
                    Move(op, "was simplified over its operands", (AFFINE_USE,), None, now is None)
                )
            elif now is None and not done.replacements.keys().isdisjoint(op.results):
                self.moves.append(Move(op, "was replaced by an earlier one", ("reusable",), None, True))
            elif now and now.parent is not parent and parent and parent not in done.runs:
                self.moves.append(Move(op, f"moved out of {parent.name}", ("hoists",), parent, False))
            if now and now.result_count < result_count:
                outcome = f"carries {now.result_count} of its {result_count} values"
                self.moves.append(Move(op, outcome, ("forwards",), op, False))

    def end(self, modules: Sequence[Module]) -> None:
        self.survivors = {op for module in modules for op in module.body.walk()}
