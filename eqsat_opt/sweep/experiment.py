"""Reads an experiment's TOML file, and the files that it names."""

import difflib
import glob
import math
import os
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from eqsat_opt.egraph.limits import EXTRACTS, Limits
from eqsat_opt.frontend.tables import place_of, read_table
from eqsat_opt.ir.location import Error, Location, Source

PACKAGED = "packaged"
"""In a rule set, it stands for the default rule files."""

_KEYS = ("inputs", "extractors", "fast_math", "split_input_file", "ablate", "timeout", "rules", "limits")
_FLAGS = {"scheduler": "--scheduler", "workers": "--workers", "output": "-o"}
_LIMITS = {name: type(default) for name, default in asdict(Limits()).items()}
_TIMEOUT = 600.0


@dataclass(frozen=True)
class RuleSet:
    name: str
    has_packaged: bool
    files: list[Source]


@dataclass(frozen=True)
class Experiment:
    source: Source
    inputs: list[Source]
    """Named as the experiment names them, and so are the rule files."""
    rule_sets: list[RuleSet]
    limits: list[Limits]
    extractors: list[str]
    fast_math: list[bool]
    split_input_file: bool
    ablate: bool | list[str]
    timeout: float


def read_experiment(path: str | PathLike[str]) -> Experiment:
    source = Source.read(path)
    return _Reader(source, Path(path).parent).experiment(read_table(source))


class _Reader:
    def __init__(self, source: Source, folder: Path) -> None:
        self.source = source
        self.folder = folder

    def experiment(self, table: dict[str, Any]) -> Experiment:
        table = self._known(table, _KEYS)
        rule_sets = self._rule_sets(table.get("rules", PACKAGED))
        limits = self._limits(table.get("limits", {}))
        if "inputs" not in table:
            raise Error(
                'the experiment has no inputs; add a line such as inputs = ["*.mlir"]',
                Location(self.source, 0),
            )
        ablate = table.get("ablate", False)
        if not isinstance(ablate, bool):
            ablate = self._values("ablate", ablate, _is_text, "true, false or the names of rules")
        timeout = table.get("timeout", _TIMEOUT)
        split = table.get("split_input_file", False)
        self._require("timeout", timeout, _is_amount(timeout) and timeout > 0, "a number of seconds above 0")
        self._require("split_input_file", split, _is_truth(split), "true or false")
        extractors = table.get("extractors", "auto")
        return Experiment(
            source=self.source,
            inputs=self._files("inputs", self._values("inputs", table["inputs"], _is_text, "paths")),
            rule_sets=rule_sets,
            limits=limits,
            extractors=self._values("extractors", extractors, EXTRACTS.__contains__, " or ".join(EXTRACTS)),
            fast_math=self._values("fast_math", table.get("fast_math", False), _is_truth, "true or false"),
            split_input_file=split,
            ablate=ablate,
            timeout=float(timeout),
        )

    def _rule_sets(self, rules: Any) -> list[RuleSet]:
        if not isinstance(rules, dict):
            return [self._rule_set(PACKAGED if rules == PACKAGED else "rules", rules)]
        self._require("rules", rules, bool(rules), 'at least one rule set, such as all = "packaged"')
        for name in rules:
            if name.replace("-", "_") in set(_KEYS) - {"rules"}:
                raise self._misplaced(name)
        return [self._rule_set(name, files) for name, files in rules.items()]

    def _rule_set(self, name: str, files: Any) -> RuleSet:
        paths = (
            self._values(name, files, _is_text, f'paths of rule files, or "{PACKAGED}"')
            if files != []
            else []
        )
        return RuleSet(
            name, PACKAGED in paths, self._files(name, [path for path in paths if path != PACKAGED])
        )

    def _limits(self, table: Any) -> list[Limits]:
        self._require("limits", table, isinstance(table, dict), "a table, [limits]")
        axes = {}
        for name, value in self._known(table, _LIMITS).items():
            kind = _LIMITS[name]
            check, expected = (_is_count, "whole numbers") if kind is int else (_is_amount, "numbers")
            axes[name] = [kind(item) for item in self._values(name, value, check, f"{expected} from 0 up")]
        return [Limits(**dict(zip(axes, values, strict=True))) for values in product(*axes.values())]

    def _files(self, key: str, patterns: list[str]) -> list[Source]:
        names: dict[Path, str] = {}
        for pattern in patterns:
            full = str(Path(pattern).expanduser()) if pattern.startswith("~/") else pattern
            is_plain = os.path.exists(self.folder / full)
            found = [full] if is_plain else sorted(glob.glob(full, root_dir=self.folder, recursive=True))
            found = [name for name in found if os.path.isfile(self.folder / name)]
            if not found:
                hint = (
                    f"name the files in it, as in '{Path(pattern, '*')}'"
                    if is_plain
                    else "paths start from the folder of this file"
                )
                raise Error(f"no file matches {pattern!r}; {hint}", place_of(self.source, key))
            for name in found:
                names.setdefault((self.folder / name).resolve(), name)
        return [Source(name, Source.read(path).text) for path, name in names.items()]

    def _known(self, table: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
        """A key may have the dashes of its flag."""
        known = {}
        for written, value in table.items():
            key = written.replace("-", "_")
            if key in known:
                raise Error(f"'{key}' is given twice", place_of(self.source, written))
            if key not in keys:
                raise self._unknown(written, key, keys)
            known[key] = value
        return known

    def _unknown(self, written: str, key: str, keys: Collection[str]) -> Error:
        if key in _KEYS:
            return self._misplaced(written)
        nearest = difflib.get_close_matches(key.lower(), keys, n=1)
        if key in _LIMITS:
            hint = "put it under [limits]"
        elif key in _FLAGS:
            hint = f"give it on the command line, as {_FLAGS[key]}"
        else:
            hint = f"did you mean '{nearest[0]}'?" if nearest else f"the keys are {', '.join(keys)}"
        return Error(f"unknown key '{written}'; {hint}", place_of(self.source, written))

    def _misplaced(self, key: str) -> Error:
        return Error(
            f"'{key}' falls under the table before it; move it above the first [table]",
            place_of(self.source, key),
        )

    def _values(self, key: str, value: Any, is_valid: Callable[[Any], bool], expected: str) -> list[Any]:
        """One value stands for a list of it."""
        values = value if isinstance(value, list) else [value]
        self._require(key, value, bool(values), expected)
        for item in values:
            self._require(key, item, is_valid(item), expected)
        return list(dict.fromkeys(values))

    def _require(self, key: str, value: Any, holds: bool, expected: str) -> None:
        if not holds:
            raise Error(f"'{key}' takes {expected}, not {_described(value)}", place_of(self.source, key))


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return "a table"
    return str(value).lower() if _is_truth(value) else repr(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and "\0" not in value


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool)


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def _is_count(value: Any) -> bool:
    return _is_amount(value) and value == int(value)
