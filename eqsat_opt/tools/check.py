"""The `eqsat-check` command."""

import argparse
import gc
import sys
from collections.abc import Sequence

from eqsat_opt.tools.command import run_command, write_output


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "eqsat-check",
        description="Says of each rule whether it is true. Exits with 1 if one is shown to be false.",
        allow_abbrev=False,
    )
    parser.add_argument("rules", nargs="+", metavar="RULES.egg")
    parser.add_argument(
        "--samples", type=_count, metavar="N", help="programs for each rule; default: 24 to 300"
    )
    options = parser.parse_intermixed_args(argv)
    return run_command(lambda: _check(options.rules, options.samples))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not '{text}'")
    return int(text)


def _check(paths: Sequence[str], samples: int | None) -> int:
    from eqsat_opt.checking import check
    from eqsat_opt.checking.checker import has_solver
    from eqsat_opt.checking.verdicts import Status, summary

    if not has_solver():
        print("warning: z3 is missing, so rules are only sampled; install eqsat-opt[check]", file=sys.stderr)
    # The run makes millions of small objects and few cycles.
    gc.set_threshold(100_000)
    verdicts = []
    for verdict in check(paths, samples):
        verdicts.append(verdict)
        write_output(None, f"{verdict}\n".encode(errors="surrogateescape"))
    write_output(None, f"{summary(verdicts)}\n".encode())
    return int(any(verdict.status is Status.REFUTED for verdict in verdicts))
