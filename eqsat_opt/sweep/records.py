"""What is stored about a run. A change to these fields needs a new `FORMAT`, and a way to read the old."""

import hashlib
import json
import platform
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Literal

from eqsat_opt.egraph.rules.files import packaged_folder

FORMAT = 1

type Status = Literal["ok", "error", "timeout", "crashed"]


@dataclass(frozen=True)
class Run:
    """All that settles a result, so a run is done again exactly if one of these has changed."""

    input: str
    input_hash: str
    rule_set: str
    has_packaged_rules: bool
    rule_files: dict[str, str]
    """The hash of each."""
    without_rule: str | None
    extractor: str
    fast_math: bool
    split_input_file: bool
    limits: dict[str, float]
    versions: dict[str, str]

    @cached_property
    def key(self) -> str:
        return hash_of(json.dumps(asdict(self))).partition(":")[2][:20]


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float
    message: str = ""
    stop_reason: str = ""
    cost_before: int | None = None
    cost_after: int | None = None
    result_hash: str = ""
    phases: dict[str, float] = field(default_factory=dict)
    nodes: list[int] = field(default_factory=list)
    """As loaded, and after each iteration."""
    classes: list[int] = field(default_factory=list)
    matches: dict[str, int] = field(default_factory=dict)
    machine: str = ""


def hash_of(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


@cache
def versions() -> dict[str, str]:
    """`code` covers our Python and the packaged rules, which change in a checkout while the version stays."""
    package = Path(__file__).parents[1]
    files = [
        *sorted(package.rglob("*.py")),
        *sorted(package.rglob("*.lark")),
        *sorted(packaged_folder().rglob("*.egg")),
    ]
    code = hash_of("\0".join(path.read_text("utf-8") for path in files))
    installed = {name: metadata.version(name) for name in ("eqsat-opt", "egglog", "highspy", "numpy")}
    return {**installed, "code": code, "python": platform.python_version()}
