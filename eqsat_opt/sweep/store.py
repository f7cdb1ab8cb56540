"""The folder of a sweep: `sweep.json` lists the runs, and `runs/` has a file for each that has ended."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eqsat_opt.files import replace_file
from eqsat_opt.ir.location import Error, Source
from eqsat_opt.sweep.records import FORMAT, Outcome, Run, versions

type Record = tuple[Run, Outcome]

INDEX = "sweep.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, experiment: Source) -> None:
        """Refuses a folder that holds anything but a sweep which this version can continue."""
        if (self.folder / INDEX).exists():
            self._load(self.folder / INDEX)
        elif self.folder.exists() and not (self.folder.is_dir() and not any(self.folder.iterdir())):
            raise Error(
                f"this holds no {INDEX}, so it is no earlier sweep; choose another folder with -o",
                str(self.folder),
            )
        else:
            self.list_runs(experiment, [])

    def list_runs(self, experiment: Source, runs: Iterable[Run]) -> None:
        index = {"experiment": experiment.text, "versions": versions(), "runs": [run.key for run in runs]}
        self._save(INDEX, index)

    def add(self, run: Run, outcome: Outcome) -> None:
        self._save(f"runs/{run.key}.json", {"run": asdict(run), "outcome": asdict(outcome)})

    def outcome_of(self, run: Run) -> Outcome | None:
        record = self._record(run.key)
        return record[1] if record else None

    def records(self) -> list[Record]:
        """Those of the listed runs that have ended."""
        keys = self._load(self.folder / INDEX).get("runs")
        if not isinstance(keys, list):
            raise _damaged(self.folder / INDEX)
        return [record for key in keys if (record := self._record(key))]

    def write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content)
        except OSError as error:
            raise Error(f"cannot write the file: {error.strerror}", f"{path}:1:1") from None

    def _record(self, key: str) -> Record | None:
        path = self.folder / "runs" / f"{key}.json"
        if not path.exists():
            return None
        stored = self._load(path)
        try:
            return Run(**stored["run"]), Outcome(**stored["outcome"])
        except (KeyError, TypeError):
            raise _damaged(path) from None

    def _save(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, (json.dumps({"format": FORMAT, **content}, indent=1) + "\n").encode())

    def _load(self, path: Path) -> dict[str, Any]:
        try:
            stored: dict[str, Any] = json.loads(Source.read(path).text)
            is_later = stored["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise _damaged(path) from None
        if is_later:
            problem = (
                f"this is in format {stored['format']}, and this eqsat-sweep reads formats up to {FORMAT}"
            )
            raise Error(f"{problem}; upgrade eqsat-opt", f"{path}:1:1")
        return stored


def _damaged(path: Path) -> Error:
    remedy = "choose another folder with -o" if path.name == INDEX else "delete it, and the run is done again"
    return Error(f"this file of a sweep is damaged; {remedy}", f"{path}:1:1")
