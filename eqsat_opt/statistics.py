"""What a run did, and how long it took."""

import json
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import groupby

from eqsat_opt.plan_report import PlanReport

_MOST_LISTED_APART = 20


@dataclass(frozen=True)
class Iteration:
    nodes: int
    classes: int
    seconds: float


@dataclass(frozen=True)
class Change:
    location: str
    op: str
    """Or an affine map or set."""
    outcome: str
    saving: int | None
    """Its cost and that of the ops which went with it, less that of the new ops. None for one that went."""
    rules: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    changes: list[Change]
    rules: list[str]
    """With these alone, the result is the same."""
    also_needed: list[str]
    """The rewrites among them to which no one change was traced."""
    lost_on_cost: list[str]
    never_matched: list[str]
    locations: dict[str, str]
    """Of each rule."""
    rerun: str
    """The flags that run only `rules`."""

    def __str__(self) -> str:
        lines = []
        for change in self.changes:
            saving = change.saving
            effect = "" if saving is None else f", saving {saving}" if saving >= 0 else f", adding {-saving}"
            lines.append(f"{change.location}: {change.op} {change.outcome}{effect}")
            lines += [f"    by {', '.join(change.rules)}"] if change.rules else []
        credited = {name for change in self.changes for name in change.rules}
        helpers = [name for name in self.rules if name not in credited and name not in self.also_needed]
        sections = {
            "rules that led to these changes": self._one_a_line(
                [name for name in self.rules if name in credited]
            ),
            "rules that support them": self._by_file(helpers),
            "other rules that the result was not reached without": self._one_a_line(self.also_needed),
            "rules that matched but lost on cost": self._one_a_line(self.lost_on_cost),
            "rules that never matched": self._by_file(self.never_matched),
            "to reach the same result with only the rules that are needed, add": [f"  {self.rerun}"],
        }
        paragraphs = [
            lines or ["nothing changed"],
            *([f"{title}:", *body] for title, body in sections.items() if body),
        ]
        return "\n\n".join("\n".join(paragraph) for paragraph in paragraphs)

    def _one_a_line(self, names: list[str]) -> list[str]:
        return [f"  {self.locations[name]}: {name}" for name in names]

    def _by_file(self, names: list[str]) -> list[str]:
        if len(names) <= _MOST_LISTED_APART:
            return self._one_a_line(names)
        files = groupby(names, lambda name: self.locations[name].rsplit(":", 2)[0])
        wrapper = textwrap.TextWrapper(110, "  ", "      ", break_long_words=False, break_on_hyphens=False)
        return [wrapper.fill(f"{file}: {', '.join(alike)}") for file, alike in files]


@dataclass
class Statistics:
    phases: dict[str, float] = field(default_factory=dict)
    """The seconds that each phase took."""
    iterations: list[Iteration] = field(default_factory=list)
    """The size of the e-graph as loaded, and after each iteration."""
    stop_reason: str = ""
    """`saturated`, `iteration-limit`, `node-limit`, `time-limit`, `memory-limit` or `worker-died`."""
    matches: dict[str, int] = field(default_factory=dict)
    """How often each rule outside `core/` matched. A rule without a name goes by its file and line."""
    cost_before: int = 0
    cost_after: int = 0
    symbolic_cost_before: str | None = None
    """Where extents are dynamic, the cost as a polynomial in `n`, which stands for each of them."""
    symbolic_cost_after: str | None = None
    warnings: list[str] = field(default_factory=list)
    plans: list[PlanReport] = field(default_factory=list)
    """One for each function that was divided over a mesh."""
    explanation: Explanation | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def __str__(self) -> str:
        matched = sorted((item for item in self.matches.items() if item[1]), key=lambda item: -item[1])
        lines = [
            f"{'phase':<10} {'seconds':>9}",
            *(f"{name:<10} {seconds:9.3f}" for name, seconds in self.phases.items()),
            "",
            f"{'iteration':<10} {'nodes':>9} {'classes':>9} {'seconds':>9}",
            *(
                f"{number:<10} {step.nodes:9} {step.classes:9} {step.seconds:9.3f}"
                for number, step in enumerate(self.iterations)
            ),
            "",
            f"{'matches':>10}  rule",
            *(f"{count:10}  {name}" for name, count in matched),
            "",
            *(f"{plan}\n" for plan in self.plans),
            f"stop reason: {self.stop_reason}",
            f"cost: {self.cost_before} before, {self.cost_after} after",
        ]
        if self.symbolic_cost_before:
            lines.append(
                f"in the extent n: {self.symbolic_cost_before} before, {self.symbolic_cost_after} after"
            )
        return "\n".join(lines)


@contextmanager
def timed(statistics: Statistics, phase: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    statistics.phases[phase] = statistics.phases.get(phase, 0.0) + time.perf_counter() - started
