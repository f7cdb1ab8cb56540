"""What `--stats` says about a plan."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Collective:
    kind: str
    axes: list[str]
    type: str
    location: str
    """Where the value is defined."""
    bytes: int
    """What one device sends, each time."""
    times: int


@dataclass
class PlanReport:
    function: str
    extraction: str
    """`ilp` or `ilp on a shortlist`; else `greedy`, `message passing` or `least memory`."""
    seconds: float
    """The estimated time of one run."""
    gap: float | None
    """The share of that by which a plan in the ILP's model may be faster. None where no ILP gave a bound."""
    ops: int
    decisions: int
    """Ops that follow their neighbours, and those of repeated layers, share one."""
    peak_memory: int
    bytes: int = 0
    collectives: list[Collective] = field(default_factory=list)
    replicated: list[str] = field(default_factory=list)
    """The ops that no rule can divide, each with its location."""

    def __str__(self) -> str:
        gap = "unknown" if self.gap is None else f"{self.gap:.2%}"
        return "\n".join(
            [
                f"sharding of @{self.function}",
                f"{'bytes':>14} {'times':>6}  {'collective':<18} {'axes':<10} value",
                *(
                    f"{it.bytes:14} {it.times:6}  {it.kind:<18} {','.join(it.axes):<10} "
                    f"{it.type} at {it.location}"
                    for it in self.collectives
                ),
                *(f"replicated, for lack of a rule: {op}" for op in self.replicated),
                f"sent by each device: {self.bytes} bytes",
                f"peak memory of each device: {self.peak_memory} bytes",
                f"estimated time: {self.seconds:.6g} s",
                f"extraction: {self.extraction}, {self.decisions} decisions for {self.ops} ops",
                f"optimality gap: {gap}",
            ]
        )
