"""What trying one claim can show."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term


@dataclass(frozen=True)
class Holds:
    elements: frozenset[str]
    """The element types of its inputs."""
    leeway: str = ""
    """What it was allowed to change, if anything."""


@dataclass(frozen=True)
class Counterexample:
    claim: Claim
    size: tuple[int, ...]
    """The least is shown. It starts with two oddities."""
    inputs: Mapping[Term, str] = field(default_factory=dict)
    results: tuple[str, str] = ("", "")
    remark: str = ""
    shrunk: "Callable[[], Counterexample] | None" = None
    """Works out the inputs and the results, which is worth it only for the one that is shown."""

    @property
    def is_plain(self) -> bool:
        """Whether it shows two values that differ, with no oddity such as a dynamic shape."""
        return not any(self.size[:2])


type Finding = Holds | Counterexample
