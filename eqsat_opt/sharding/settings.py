"""What the user asks of the planner. Every run imports this, so it stays light."""

from dataclasses import dataclass

from eqsat_opt.egraph.limits import Extract
from eqsat_opt.ir.location import Source


@dataclass(frozen=True)
class ShardingSettings:
    propagate: bool = False
    """Whether to complete the annotations of `mesh` and `shard` programs. `sdy` programs need no flag."""
    partition: bool = False
    machine: Source | None = None
    extract: Extract = "auto"

    @property
    def is_demanded(self) -> bool:
        return self.propagate or self.partition
