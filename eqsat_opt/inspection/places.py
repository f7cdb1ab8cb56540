"""Where things stand in the input, and what they are called there."""

import os
import re
from bisect import bisect_right

from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.ir.location import Location, Source
from eqsat_opt.ir.operations import Value


class Places:
    """`Location` counts lines anew each time, which is too slow for every op of a model."""

    def __init__(self) -> None:
        self.starts: dict[Source, list[int]] = {}
        self.packaged = str(packaged_folder())

    def line(self, location: Location) -> int:
        source = location.source
        if source not in self.starts:
            self.starts[source] = [match.end() for match in re.finditer("\n", source.text)]
        return source.first_line + bisect_right(self.starts[source], location.offset)

    def text(self, location: Location | None) -> str:
        """A packaged rule file goes by its place in the `rules` folder."""
        if location is None:
            return ""
        name = location.source.name
        name = f"rules{name.removeprefix(self.packaged)}" if name.startswith(self.packaged + os.sep) else name
        return f"{name}:{self.line(location)}:{location.column}"


def name_of(value: Value) -> str:
    index = "" if value.pack_index is None else f"#{value.pack_index}"
    return f"%{value.name.removeprefix('%')}{index}" if value.name else "another value"
