"""The `eqsat-sweep` command."""

import argparse
import importlib.util
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from eqsat_opt.ir.location import Error, diagnostic
from eqsat_opt.sweep.experiment import Experiment, read_experiment
from eqsat_opt.sweep.store import Record, Store
from eqsat_opt.sweep.table import as_csv
from eqsat_opt.tools.command import run_command

_EXTRA = ("distributed", "matplotlib")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "eqsat-sweep",
        description="Runs inputs against rule sets, limits and extractors. Run it again to resume.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "experiment",
        type=Path,
        metavar="EXPERIMENT.toml",
        help="or the folder of a sweep, to draw its table and plots again",
    )
    add(
        "-o",
        dest="output",
        type=Path,
        metavar="FOLDER",
        help="default: EXPERIMENT-results, beside the experiment",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="processes on this machine (default: one for each core)")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run on the Dask cluster with this scheduler, such as tcp://HOST:8786",
    )
    options = parser.parse_args(argv)
    if options.workers is not None and options.workers < 1:
        parser.error("--workers must be 1 or more")
    if options.experiment.is_dir() and (options.output or options.workers or options.scheduler):
        parser.error("the folder of a sweep takes no options")
    return run_command(lambda: _sweep(options))


def _sweep(options: argparse.Namespace) -> int:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise Error(f"eqsat-sweep needs {' and '.join(missing)}: pip install 'eqsat-opt[sweep]'")
    path: Path = options.experiment
    if path.is_dir():
        return _report(Store(path), [])
    experiment = read_experiment(path)
    store = Store(options.output or path.with_name(f"{path.stem}-results"))
    try:
        _run(experiment, store, options.scheduler, options.workers)
    except KeyboardInterrupt:
        print("note: interrupted; run the same command again to go on from here", file=sys.stderr)
        raise
    return _report(store, [] if isinstance(experiment.ablate, bool) else experiment.ablate)


def _run(experiment: Experiment, store: Store, scheduler: str | None, workers: int | None) -> None:
    from dask.system import CPU_COUNT
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from eqsat_opt.sweep.cluster import connected
    from eqsat_opt.sweep.sweeping import Sweep

    sweep = Sweep(experiment, store)
    if sweep.outcomes:
        print(f"note: {len(sweep.outcomes)} of {sweep.total} runs are stored already", file=sys.stderr)
    workers = workers or (CPU_COUNT if experiment.ablate else min(CPU_COUNT, len(sweep.waiting)))
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), disable=not sys.stderr.isatty(), transient=True
    ) as progress:
        bar = progress.add_task("runs", total=sweep.total, completed=len(sweep.outcomes))

        def report() -> None:
            progress.update(bar, total=sweep.total, completed=len(sweep.outcomes))

        sweep.run(connected(scheduler, workers), report)


def _report(store: Store, ablated: Sequence[str]) -> int:
    """The status is 1 if no run succeeded."""
    from eqsat_opt.sweep.plots import plots

    records = store.records()
    for warning in _warnings(records, ablated):
        print(diagnostic("warning", warning, None), file=sys.stderr)
    for name, content in {
        "results.csv": as_csv(records).encode(errors="backslashreplace"),
        **plots(records),
    }.items():
        if content is None:
            (store.folder / name).unlink(missing_ok=True)
        else:
            store.write(name, content)
            print(store.folder / name)
    counts = Counter(outcome.status for _, outcome in records)
    print(
        f"{len(records)} runs: {', '.join(f'{count} {status}' for status, count in counts.items())}",
        file=sys.stderr,
    )
    return 0 if counts["ok"] else 1


def _warnings(records: Sequence[Record], ablated: Sequence[str]) -> list[str]:
    """Runs that fail alike share a line."""
    failures = Counter(
        f"{run.input} with {run.rule_set}: {outcome.status}: {outcome.message}"
        for run, outcome in records
        if outcome.status != "ok"
    )
    matched = {name for _, outcome in records for name, count in outcome.matches.items() if count}
    return [
        *(text if count == 1 else f"{text} ({count} runs)" for text, count in failures.items()),
        *(
            f"no rule named '{name}' matched in any run, so none leaves it out"
            for name in ablated
            if name not in matched
        ),
    ]
