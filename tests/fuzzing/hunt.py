"""Optimizes random programs, and prints each wrong result in its smallest form.

python -m tests.fuzzing.hunt --programs=10000
"""

import argparse
import random
import re
import sys
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise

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


def _options(setting, rng):
    match setting:
        case "some rule files":
            files = sorted(RULES.glob("*.egg"))
            return {"rules": rng.sample(files, rng.randint(1, len(files) - 1))}
        case "tight limits":
            limits = {
                "iterations": rng.randint(1, 4),
                "node_limit": rng.randint(1500, 5000),
                "time_limit": 0.3,
            }
            return dict([rng.choice(list(limits.items()))])
        case "other extraction":
            return {"extract": rng.choice(["greedy", "ilp"]), "print_generic": rng.random() < 0.5}
    return {}


def batch(seed, name, setting, size=_BATCH, xla=None):
    """Random programs of one family, as the cases of one file. Returns their faults and their judge."""
    rng, family = random.Random(seed), FAMILIES[name]
    programs = [family.program(f"p{seed}n{number}") for number in range(size)]
    valid = [text for text, is_valid in zip(programs, family.takes(programs), strict=True) if is_valid]
    judge = Judge(family, _options(setting, rng), xla if family.runs_on_xla else None)
    judge.tallies["programs"].update(dict.fromkeys(["in all", name, setting], len(valid)))
    judge.tallies["ops"]["in all"] += sum(text.count("\n%") for text in valid)
    if setting == "mutants":
        return faults_of_mutants(
            [mutated(as_module([text], rng), rng) + "\n" for text in valid], family
        ), judge
    cuts = [0, *sorted(rng.sample(range(1, len(valid)), len(valid) // 4)), len(valid)]
    return list(judge.faults([as_module(valid[start:stop], rng) for start, stop in pairwise(cuts)])), judge


@cache
def _xla():
    return Xla()


def _hunt(arguments, seed):
    rng, names = random.Random(f"batch {seed}"), arguments.family or list(FAMILIES)
    setting, (name,) = rng.choice(_SETTINGS), rng.choices(names, [FAMILIES[name].share for name in names])
    xla = _xla() if rng.random() < arguments.xla else None
    faults, judge = batch(seed, name, "mutants" if arguments.mutants else setting, xla=xla)
    judge.tallies["faults"].update(fault.kind for fault in faults)
    for fault in faults:
        if not arguments.mutants:
            fault = shrunk(
                fault, replace(judge, xla=xla if "XLA" in fault.kind else None, tallies=defaultdict(Counter))
            )
        place = f"--seed={seed} --family={name} {judge.family.options | judge.options}"
        print(
            MARKER + _commented(f"{fault.kind}: {fault.detail}\n{place}"),
            fault.text,
            _commented(fault.result),
            sep="\n",
            flush=True,
        )
    for function, text in judge.doubts if arguments.doubts else ():
        print(f"{MARKER}// doubt: @{function}\n{text}", flush=True)
    return dict(judge.tallies)


def _commented(text):
    return re.sub("(?m)^", "// ", text)


def _summary(tallies):
    matches = tallies.pop("matches", {})
    idle = sorted(rule for rule, count in matches.items() if not count)
    lines = [
        f"{count:8}  {title}: {item}"
        for title, counts in tallies.items()
        for item, count in sorted(counts.items())
    ]
    return "\n".join([*lines, f"{len(idle)} of {len(matches)} rules never matched: {' '.join(idle)}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help=f"of the first batch of {_BATCH}")
    parser.add_argument("--family", choices=FAMILIES, action="append")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--xla", type=float, default=1.0, metavar="SHARE", help="of the batches that also run on XLA"
    )
    parser.add_argument(
        "--mutants", action="store_true", help="change each program a little, and look for tracebacks"
    )
    parser.add_argument(
        "--doubts", action="store_true", help="print the inputs on which XLA and the interpreter differ"
    )
    arguments, tallies = parser.parse_args(), defaultdict(Counter)
    seeds = range(arguments.seed, arguments.seed - (-arguments.programs // _BATCH))
    pool = ProcessPoolExecutor(arguments.jobs)
    with suppress(KeyboardInterrupt):
        for done in as_completed([pool.submit(_hunt, arguments, seed) for seed in seeds]):
            if error := done.exception():
                traceback.print_exception(error)
            for title, counts in ({"faults": ["of the hunt itself"]} if error else done.result()).items():
                tallies[title].update(counts)
            print(
                f"{tallies['programs']['in all']} programs, {tallies['faults'].total()} faults",
                file=sys.stderr,
            )
    print(_summary(tallies), file=sys.stderr)
    pool.shutdown(cancel_futures=True)
    return bool(tallies["faults"].total())


if __name__ == "__main__":
    sys.exit(main())
