"""Optimizes random programs, and reports each wrong result in its smallest form.

    python -m tests.fuzzing.hunt --programs=10000
"""

import argparse
import random
import re
import sys
from collections import Counter
from dataclasses import dataclass, field, replace

from tests.frontend.oracles import MARKER
from tests.fuzzing.families import FAMILIES, as_module
from tests.fuzzing.judges import Judge
from tests.fuzzing.mutants import faults_of_mutants
from tests.fuzzing.mutation import mutated
from tests.fuzzing.on_xla import Xla
from tests.fuzzing.shrinking import shrunk
from tests.meaning import RULES

_BATCH = 100
_SETTINGS = ("all rules",) * 6 + ("some rule files", "some rule files", "tight limits", "other extraction")


def options_for(setting, rng):
    match setting:
        case "some rule files":
            files = sorted(path for path in RULES.glob("*.egg") if path.stem != "sharding")
            return {"rules": rng.sample(files, rng.randint(1, len(files) - 1))}
        case "tight limits":
            return rng.choice([{"iterations": rng.randint(1, 4)}, {"node_limit": rng.randint(1500, 5000)}, {"time_limit": 0.3}])
        case "other extraction":
            return {"extract": rng.choice(["greedy", "ilp"]), "print_generic": rng.random() < 0.5}
    return {}


@dataclass
class Hunt:
    xla: Xla | None = None
    counts: Counter = field(default_factory=Counter)
    matches: Counter = field(default_factory=Counter)
    unjudged: Counter = field(default_factory=Counter)

    def faults(self, seed, name, setting, size=_BATCH):
        """Those of one batch, whose modules are the cases of one file. Each comes with its judge."""
        rng, family = random.Random(seed), FAMILIES[name]
        programs = [family.program(f"p{seed}n{number}") for number in range(size)]
        valid = [text for text, is_valid in zip(programs, family.accepts(programs), strict=True) if is_valid]
        cuts = [0, *sorted(rng.sample(range(1, len(valid)), len(valid) // 4)), len(valid)]
        modules = [as_module(valid[start:stop], rng) for start, stop in zip(cuts, cuts[1:], strict=False)]
        if setting == "mutants":
            self.counts.update({"programs": len(valid), setting: len(valid)})
            mutants = [mutated(as_module([text], rng), rng) + "\n" for text in valid]
            return [(fault, None) for fault in faults_of_mutants(mutants, family)]
        judge = Judge(family, options_for(setting, rng), self.xla if family.runs_on_xla else None)
        faults = list(judge.faults(modules))
        self.counts.update({"programs": len(valid), name: len(valid), setting: len(valid)})
        self.counts["ops"] += sum(text.count("\n%") for text in valid)
        self.unjudged.update(re.sub(r"^@\w+: |\d+", "", reason) for reason in judge.unjudged)
        for statistics in judge.runs[:1]:
            self.matches.update(statistics.matches)
        return [(fault, judge) for fault in faults]

    def summary(self):
        idle = sorted(rule for rule, count in self.matches.items() if not count)
        sections = {"run": self.counts, "not interpreted": self.unjudged, "XLA": self.xla.verdicts if self.xla else {}}
        lines = [f"{title}:\n" + "".join(f"{count:8}  {item}\n" for item, count in counts.items()) for title, counts in sections.items()]
        return f"{''.join(lines)}{len(idle)} of {len(self.matches)} rules never matched: {' '.join(idle)}"


def _report(fault, judge, place):
    if judge:
        fault = shrunk(fault, replace(judge, xla=judge.xla if "XLA" in fault.kind else None))
        place += f" {judge.family.options | judge.options}"
    detail = f"{fault.kind}: {fault.detail}\n{place}"
    print(MARKER + re.sub("(?m)^", "// ", detail), fault.text + re.sub("(?m)^", "// ", fault.result), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first batch")
    parser.add_argument("--family", choices=FAMILIES, action="append")
    parser.add_argument("--mutants", action="store_true", help="change each program a little, and look for tracebacks")
    parser.add_argument("--no-xla", action="store_true")
    parser.add_argument("--doubts", action="store_true", help="print the inputs on which XLA and the interpreter differ")
    arguments = parser.parse_args()
    hunt, seed, count = Hunt(None if arguments.no_xla else Xla()), arguments.seed, 0
    names = arguments.family or list(FAMILIES)
    while hunt.counts["programs"] < arguments.programs:
        rng = random.Random(f"batch {seed}")
        setting, (name,) = rng.choice(_SETTINGS), rng.choices(names, [FAMILIES[name].share for name in names])
        for fault, judge in hunt.faults(seed, name, "mutants" if arguments.mutants else setting):
            count += 1
            _report(fault, judge, f"--seed={seed} --family={name}")
        seed += 1
    for name, text in hunt.xla.doubts if hunt.xla and arguments.doubts else ():
        print(f"{MARKER}// doubt: @{name}\n{text}")
    print(f"{hunt.summary()}\n{count} faults", file=sys.stderr)
    return bool(count)


if __name__ == "__main__":
    sys.exit(main())
