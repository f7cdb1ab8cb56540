"""One run, in a process of its own, so that a crash or a timeout costs only that run.

A job carries the text of its files, so a cluster needs no shared file system.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eqsat_opt.sweep.records import Outcome, Run, hash_of, versions

_JOB, _OUTCOME, _LOG = "job.json", "outcome.json", "log.txt"
_MUST_AGREE = ("eqsat-opt", "code", "egglog", "highspy")


def perform(run: Run, only_rules: list[str] | None, timeout: float, text: bytes, *rules: bytes) -> Outcome:
    """It runs on a Dask worker. The texts are those of the input and of the run's rule files."""
    from distributed import get_worker

    if unlike := [name for name in _MUST_AGREE if run.versions[name] != versions()[name]]:
        return Outcome("crashed", 0.0, f"the worker differs from the sweep's machine in: {', '.join(unlike)}")
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
        texts = [item.decode(errors="surrogateescape") for item in (text, *rules)]
        job = {"run": asdict(run), "only_rules": only_rules, "texts": texts}
        Path(folder, _JOB).write_text(json.dumps(job))
        return _supervised(Path(folder), timeout)


def _supervised(folder: Path, timeout: float) -> Outcome:
    started = time.monotonic()
    command = [sys.executable, "-P", "-m", "eqsat_opt.sweep.job"]
    path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    environment = {**os.environ, "PYTHONPATH": path}
    with (
        (folder / _LOG).open("wb") as log,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as child,
    ):
        try:
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            return Outcome("timeout", timeout, f"it had not ended after {timeout:g} seconds")
    if status == 0:
        return Outcome(**json.loads((folder / _OUTCOME).read_text()))
    last_words = (folder / _LOG).read_text(errors="replace").strip().rpartition("\n")[2]
    ending = f"it was killed by signal {-status}" if status < 0 else f"it exited with status {status}"
    return Outcome("crashed", time.monotonic() - started, f"{ending}: {last_words}" if last_words else ending)


def _saved(name: str, content: str) -> Path:
    """An unnamed rule goes by its file's path, so that is kept as far as it stays inside this folder."""
    path = Path(*(part for part in Path(name).parts if part not in ("..", Path(name).anchor)))
    while path.exists():
        path = path.with_name(f"other-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(errors="surrogateescape"))
    return path


def _optimized(run: Run, only_rules: list[str] | None, text: str, *rules: str) -> Outcome:
    from eqsat_opt.api import optimize
    from eqsat_opt.egraph.rules.files import packaged_folder
    from eqsat_opt.ir.location import Error

    paths = sorted(packaged_folder().glob("*.egg")) if run.has_packaged_rules else []
    paths += map(_saved, run.rule_files, rules)
    options: dict[str, Any] = {"extract": run.extractor, "fast_math": run.fast_math, **run.limits}
    started = time.perf_counter()
    try:
        result, statistics = optimize(
            text,
            paths,
            only_rules=only_rules,
            split_input_file=run.split_input_file,
            filename=run.input,
            **options,
        )
    except Error as error:
        return Outcome("error", time.perf_counter() - started, str(error).partition("\n")[0])
    has_died = statistics.stop_reason == "worker-died"
    return Outcome(
        status="crashed" if has_died else "ok",
        seconds=time.perf_counter() - started,
        message="egglog's process died" if has_died else "",
        stop_reason=statistics.stop_reason,
        cost_before=statistics.cost_before,
        cost_after=statistics.cost_after,
        result_hash=hash_of(result),
        phases=statistics.phases,
        nodes=[iteration.nodes for iteration in statistics.iterations],
        classes=[iteration.classes for iteration in statistics.iterations],
        matches=statistics.matches,
        machine=_machine(),
    )


def _machine() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    job = json.loads(Path(_JOB).read_text())
    outcome = _optimized(Run(**job["run"]), job["only_rules"], *job["texts"])
    Path(_OUTCOME).write_text(json.dumps(asdict(outcome)))


if __name__ == "__main__":
    main()
