"""What the checker says of a rule."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from eqsat_opt.ir.location import Location


class Status(StrEnum):
    PROVED = "proved"
    TESTED = "tested"
    REFUTED = "refuted"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Verdict:
    name: str
    """Empty for a rule that has none."""
    location: Location
    status: Status
    detail: str
    """The scope, the reason or the counterexample."""
    is_rewrite: bool
    """False for a rule that only derives facts for others."""

    def __str__(self) -> str:
        separator = (
            "\n  " if self.status is Status.REFUTED else ": " if self.status is Status.UNCHECKED else " "
        )
        name = f"{self.name}: " if self.name else ""
        return f"{self.location}: {name}{self.status}{separator}{self.detail.replace('\n', '\n  ')}"


def summary(verdicts: Sequence[Verdict]) -> str:
    """It names only the verdicts that were given."""
    lines = []
    for noun, is_rewrite in (("rewrite", True), ("other rule", False)):
        counts = Counter(verdict.status for verdict in verdicts if verdict.is_rewrite == is_rewrite)
        if counts:
            parts = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
            lines.append(f"{counts.total()} {noun}{'s' * (counts.total() > 1)}: {parts}")
    return "\n".join(lines) or "no rules"
