"""What the benchmarks share: their command line, clocks and tables."""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Output(NamedTuple):
    text: str
    seconds: float
    cpu_seconds: float


def parser_with(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def cpu_seconds() -> float:
    """With those of the child processes that have ended, since one holds the e-graph."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def installed(tool: str) -> Path:
    """The command beside this Python."""
    return Path(sys.executable).with_name(tool)


def output_of(tool: str, *arguments: str | Path, text: str = "") -> Output:
    """From start to exit, with `text` on standard input."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    command = [installed(tool), *arguments]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return Output(done.stdout, time.perf_counter() - wall, cpu_seconds() - cpu)


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(titles)
    print_row(["---"] * len(titles))
