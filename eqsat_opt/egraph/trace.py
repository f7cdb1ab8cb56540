"""What the engine keeps of a run for `--explain` and for the views of the e-graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.pricing import PricedOptions
from eqsat_opt.egraph.raising import Raised
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.saturation import Saturation
from eqsat_opt.ir.affine import AffineAttribute, AffineExpr
from eqsat_opt.ir.operations import Module, Operation


class TracedBlock(NamedTuple):
    reading: BlockReading
    choice: Choice
    given: list[Operation]
    raised: Raised | None
    """None if the block stayed as it was, because the choice cost more."""


@dataclass
class Trace:
    adapt: Callable[[Program], Program] | None = None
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
    parents: dict[Operation, Operation | None] = field(default_factory=dict)
    """The ops of the input, each with the op that holds it."""
    survivors: set[Operation] = field(default_factory=set)
    """The ops of the result, before any is divided over a mesh."""
    affine: dict[Module, dict[str, AffineAttribute]] = field(default_factory=dict)
    """The maps and sets of each module, as the input has them."""

    def begin(self, modules: Sequence[Module]) -> None:
        for module in modules:
            self.affine[module] = dict(module.affine)
            for op in module.body.walk():
                self.parents.setdefault(op, None)
                blocks = (block for region in op.regions for block in region.blocks)
                self.parents |= {inner: op for block in blocks for inner in block.operations}

    def end(self, modules: Sequence[Module]) -> None:
        self.survivors = {op for module in modules for op in module.body.walk()}
