"""Optimizes modules together, and says what is wrong with each result."""

import re
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import numpy as np

import eqsat_opt
from eqsat_opt.backend import validation
from eqsat_opt.backend.interpreter.meanings import ANNOTATIONS, MEANINGS
from eqsat_opt.egraph.program_costs import Prices, module_cost
from tests.frontend.oracles import MARKER, read
from tests.fuzzing.families import Family
from tests.fuzzing.on_xla import DOUBT, FAULTS, Xla

_TRIALS = 8


class Fault(NamedTuple):
    kind: str
    detail: str
    text: str
    result: str = ""


def in_halves(faults, texts, whole):
    """Traces the fault `whole`, of a run on all `texts`, to the fewest of them."""
    half, is_traced = len(texts) // 2, False
    for part in (texts[:half], texts[half:]) if half else ():
        for fault in faults(part):
            is_traced = True
            yield fault
    if not is_traced:
        yield whole


def _effect(site, x):
    """The run's random generator counts the effects."""
    count = int(site.machine.generator.integers(100))
    return np.roll(x, count) if x.ndim else np.asarray(count).astype(x.dtype)


_FOREIGN = {"acme.effect": _effect, "acme.scope": lambda site: site.region()()}


@dataclass
class Judge:
    family: Family
    options: dict
    xla: Xla | None = None
    tallies: dict = field(default_factory=lambda: defaultdict(Counter))
    doubts: list = field(default_factory=list)
    """The functions, with their modules, on which XLA and the interpreter differ before any rule has run."""

    def faults(self, texts):
        """In the order of `texts`."""
        try:
            results = self._optimized(texts)
        except Exception as error:
            is_known = isinstance(error, eqsat_opt.Error | Warning)
            detail = str(error) if is_known else traceback.format_exc(-4)
            yield from in_halves(self.faults, texts, Fault(type(error).__name__, detail, MARKER.join(texts)))
            return
        for text, result, is_read in zip(texts, results, self.family.accepts(results), strict=True):
            if fault := self._fault(text, result, is_read):
                yield Fault(*fault, text, result)

    def _optimized(self, texts):
        options = (
            {"iterations": 200, "node_limit": 200_000, "time_limit": 40} | self.family.options | self.options
        )
        result, statistics = eqsat_opt.optimize(MARKER.join(texts), split_input_file=True, **options)
        self.tallies["matches"].update(statistics.matches)
        if statistics.warnings:
            raise UserWarning(statistics.warnings[0])
        if statistics.stop_reason != "saturated" and self.options.keys().isdisjoint(
            ["iterations", "node_limit", "time_limit"]
        ):
            raise ResourceWarning(statistics.stop_reason)
        return result.split(MARKER)

    def _fault(self, text, result, is_read):
        if not is_read:
            return "refused", "the other tool does not read the result"
        try:
            before, after = read(text), read(result)
        except eqsat_opt.Error as error:
            return "unreadable", str(error)
        with mock.patch.dict(MEANINGS, _FOREIGN), mock.patch.dict(ANNOTATIONS, _FOREIGN):
            report = validation.compare(before, after, not self.family.is_exact, max_trials=_TRIALS)
        self.tallies["not interpreted"].update(re.sub(r"^@\w+: |\d+", "", line) for line in report.skipped)
        if report.differences:
            return "different", report.differences[0]
        costs = [module_cost(module, Prices({})) for module in (before, after)]
        if costs[1] > costs[0] and "legalize_to" not in self.family.options:
            return "dearer", f"the cost went from {costs[0]} to {costs[1]}"
        for name, verdict in self.xla.verdicts(text, result, self.family.is_exact) if self.xla else ():
            self.tallies["XLA"][verdict] += 1
            self.doubts += [(name, text)] * (verdict == DOUBT)
            if verdict in FAULTS:
                return "different on XLA", f"@{name}: XLA {verdict}"
        return None
