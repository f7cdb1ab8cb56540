"""From the paths of rule files to a program."""

from contextlib import suppress
from pathlib import Path

from eqsat_opt.cache import cached
from eqsat_opt.egraph.rules.assembly import assemble
from eqsat_opt.egraph.rules.files import (
    RulePaths,
    commands_of,
    core_commands,
    needed_sources,
    packaged_sources,
    read_sources,
    unneeded_core,
)
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.ir import location
from eqsat_opt.ir.location import Error, Source

_CODE = [*sorted(Path(__file__).parent.glob("*.py")), Path(location.__file__)]


def load_program(paths: RulePaths | None, fast_math: bool = False, input_text: str | None = None) -> Program:
    """Core and the files at `paths`; with None, core and the default rules.

    With `input_text`, the program may lack the packaged rules that are of no use on that text.
    """
    sources = read_sources(paths)
    if input_text is None:
        return _program(sources, fast_math)
    input_text = input_text.replace("mhlo.", "stablehlo.")
    needed = needed_sources(input_text, sources)
    # A file may use a helper from the omitted parts, and an error should know all the names.
    with suppress(Error):
        return _program(needed, fast_math, unneeded_core(input_text, needed), input_text)
    return _program(sources, fast_math)


def _program(
    sources: list[Source], fast_math: bool, omitted: frozenset[str] = frozenset(), input_text: str = ""
) -> Program:
    def build() -> Program:
        program = assemble(core_commands(omitted), commands_of(sources), fast_math)
        # What is translated now is stored translated.
        program.expecting(input_text).script_for("")
        return program

    files = [
        part for source in (*packaged_sources().values(), *sources) for part in (source.name, source.text)
    ]
    return cached([*files, str((fast_math, sorted(omitted)))], _CODE, build)
