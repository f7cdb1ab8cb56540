"""The largest inputs that are read. Beyond these, a file is refused before any work is done on it."""

import re
import sys

from eqsat_opt.ir.location import Error, Location, Source

MAX_NESTING = 200
MAX_RANK = 64

_HIGH_RANK = re.compile(rf"< ?(?:(?:\d++|\?) ?x ?){{{MAX_RANK + 1}}}")


def make_room_for(depth: int) -> None:
    """Every later step walks regions by recursion, with several calls to a level."""
    if depth > 20:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 25 * depth))


def check_bounds(source: Source) -> None:
    """The scanner finds other nesting, but it passes over the brackets of a constant."""
    if (offset := source.text.find("[" * (MAX_NESTING + 1))) >= 0:
        raise Error(f"brackets nest more than {MAX_NESTING} deep here", Location(source, offset))
    if found := _HIGH_RANK.search(source.text):
        raise Error(f"this type has more than {MAX_RANK} dimensions", Location(source, found.start()))
