"""Finds rule files and what they include."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.ir.location import Error, Source

type RulePaths = Sequence[str | PathLike[str]]

_INCLUDE = re.compile(r'\(include (:on-demand )?"(.*?)"')
_ONLY_FOR = re.compile(r"^\(only-for ([^()]*)\)", re.MULTILINE)


class Command(NamedTuple):
    sexpr: Group
    is_packaged: bool


def packaged_folder() -> Path:
    """A checkout keeps the rules beside the package, and a wheel inside it."""
    package = Path(__file__).parents[2]
    return package / "rules" if (package / "rules" / "core").is_dir() else package.parent / "rules"


@cache
def packaged_sources() -> dict[str, Source]:
    """By their paths in the folder."""
    folder = packaged_folder()
    depth, paths = len(folder.parts), sorted(folder.rglob("*.egg"))
    return {"/".join(path.parts[depth:]): Source.read(path) for path in paths}


def core_commands(omitted: Collection[str] = ()) -> list[Command]:
    return list(
        _commands(
            packaged_sources()["core/core.egg"], True, {packaged_sources()[name].text for name in omitted}
        )
    )


def unneeded_core(input_text: str, sources: Sequence[Source]) -> frozenset[str]:
    """The files that core includes on demand, and whose own ops neither the input nor the rules name."""
    included = _INCLUDE.findall(packaged_sources()["core/core.egg"].text)
    always = {op for mark, name in included if not mark for op in _op_names(packaged_sources()[name])}
    input_text = dotted_words(input_text)
    named = {op for source in sources for op in _op_names(source, follows_includes=True)}
    return frozenset(
        name
        for mark, name in included
        if mark
        and not any(op in named or op in input_text for op in _op_names(packaged_sources()[name]) - always)
    )


def dotted_words(text: str) -> str:
    """A model is searched for hundreds of ops' names, and has few distinct ones."""
    return " ".join(word for word in set(text.split()) if "." in word)


def needed_sources(input_text: str, sources: Sequence[Source]) -> list[Source]:
    """Leaves out each packaged file whose `only-for` lists no text that the input or a user's file holds."""
    packaged = {source.text for source in packaged_sources().values()}
    texts = [input_text, *(source.text for source in sources if source.text not in packaged)]
    texts[1:] = [text.replace("mhlo.", "stablehlo.") for text in texts[1:]]

    def is_needed(source: Source) -> bool:
        header = _ONLY_FOR.search(source.text) if source.text in packaged else None
        return header is None or any(mark in text for mark in header[1].split('"')[1::2] for text in texts)

    return list(filter(is_needed, sources))


def _op_names(source: Source, follows_includes: bool = False) -> set[str]:
    code = re.sub(";.*", "", source.text)
    names = {word for word in code.replace("(", " ").replace(")", " ").split() if "." in word}
    for _, name in _INCLUDE.findall(code) if follows_includes else ():
        if name in packaged_sources() and not name.startswith("core/"):
            names |= _op_names(packaged_sources()[name], follows_includes)
    return names


def read_sources(paths: RulePaths | None) -> list[Source]:
    """The files at `paths`, or else the default ones."""
    if paths is None:
        return [source for name, source in packaged_sources().items() if "/" not in name]
    return [Source.read(path) for path in paths]


def commands_of(sources: Sequence[Source]) -> list[Command]:
    """The files' commands. Copies of packaged files come first, so that their order changes nothing."""
    order = {source.text: position for position, source in enumerate(packaged_sources().values())}
    seen = {source.text for name, source in packaged_sources().items() if name.startswith("core/")}
    return [
        command
        for source in sorted(sources, key=lambda source: order.get(source.text, len(order)))
        for command in _commands(source, source.text in order, seen)
    ]


def _commands(source: Source, is_packaged: bool, seen: set[str]) -> Iterator[Command]:
    if source.text in seen:
        return
    seen.add(source.text)
    for command in sexpr.read_quickly(source) if is_packaged else sexpr.read(source):
        if command.head == "only-for":
            continue
        if command.head != "include":
            yield Command(command, is_packaged)
        elif included := packaged_sources().get(sexpr.write(command[-1]).strip('"')):
            if is_packaged or not included.name.startswith(str(packaged_folder() / "core")):
                yield from _commands(included, True, seen)
        else:
            problem = "'include' is allowed only for the files of the packaged rules folder"
            raise Error(f"{problem}; name your own files on the command line", command.location)
