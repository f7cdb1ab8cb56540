"""How much effort to spend on saturation and extraction, and the reasons for which saturation stops."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Literal

type Extract = Literal["auto", "greedy", "ilp"]

EXTRACTS = ("auto", "greedy", "ilp")


class StopReason(StrEnum):
    SATURATED = "saturated"
    ITERATION_LIMIT = "iteration-limit"
    NODE_LIMIT = "node-limit"
    TIME_LIMIT = "time-limit"
    MEMORY_LIMIT = "memory-limit"
    WORKER_DIED = "worker-died"


@dataclass(frozen=True)
class Limits:
    iterations: int = 2000
    """Some rules move one op an iteration, so this grows with the depth of a program."""
    node_limit: int = 500_000
    time_limit: float = 60.0
    """In seconds."""
    memory_limit: float = 4.0
    """In gigabytes."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not getattr(self, limit.name) >= 0:
                raise ValueError(f"{limit.name} must be zero or more, not {getattr(self, limit.name)}")
