"""Writes docs/reference.md from the declarations and comments of rules/core/.

python docs/make_reference.py
"""

import re
from pathlib import Path

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.calls import attributes_of
from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.egraph.rules.sexpr import split_options, write
from eqsat_opt.ir.location import Source

TARGET = Path(__file__).with_name("reference.md")
HEADER = """# Reference: rules/core

`python docs/make_reference.py` writes this page from the declarations and comments in `rules/core/`, which
every rule file can use. [Writing rules](../rules/README.md#vocabulary) says which of the names are stable.
An argument in brackets may be left out.
"""
PLACES = ("Value", "Values", "Region", "Regions")


def signature(name, sorts, output="", optional=0):
    """An op's attributes get their names from its dialect's table."""
    words, op = list(map(write, sorts)), name.partition("/")[0]
    places = [at for at, sort in enumerate(words) if sort not in PLACES]
    attributes = list(attributes_of(op)) if op in FORMS else []
    for at, attribute in zip(places, attributes, strict=True) if len(places) == len(attributes) else ():
        words[at] = f"{attribute.name}:{words[at]}"
    words = [f"[{word}]" if at >= len(words) - optional else word for at, word in enumerate(words)]
    return f"({' '.join([name, *words])})" + (f" → {output}" if output else "")


def entries(command):
    """The lines for one declaration, as code."""
    arguments, options = split_options(command)
    match command.head:
        case "ruleset" | "sort":
            return [f"`{write(command)}`"]
        case "datatype":
            return [f"`{signature(item[0], item[1:], arguments[0])}`" for item in arguments[1:]]
        case "constructor" | "function" | "primitive" | "relation":
            return [f"`{signature(*arguments[:3])}`"]
        case "shorthand":
            sorts, node, first, *others = arguments
            line = f"`{signature(first, sorts, '', len(options.get(':defaults') or ()))}`"
            return [
                " ".join(
                    [
                        f"{line}, as `{node[0]}`" + ". Likewise:" * bool(others),
                        *(f"`{name}`" for name in others),
                    ]
                )
            ]
    return []


def comment_of(text, start, end):
    """The comment lines just above a declaration, and those within it."""
    above = re.search(r"(?:^;;.*\n)*\Z", text[max(0, start - 2000) : start], re.MULTILINE)[0]
    within = re.findall(r"(?<!;); (.*)", text[start:end].partition("\n(")[0].partition("\n;;")[0])
    lines = [line.removeprefix(";;").strip() for line in above.splitlines()]
    return " ".join([*lines, "; ".join(within)]).strip()


def section(path, steps):
    source = Source.read(path)
    introduction = " ".join(
        line.removeprefix(";; ") for line in source.text.partition("\n\n")[0].splitlines()
    )
    commands = sexpr.read(source)
    ends = [*(command.location.offset for command in commands[1:]), len(source.text)]
    rows = []
    for command, end in zip(commands, ends, strict=True):
        lines = entries(command)
        if lines and write(command[1]) not in steps:
            comment = comment_of(source.text, command.location.offset, end)
            cells = (
                "<br>".join(lines),
                re.sub(r"([<*\[])", r"\\\1", comment) if "`" not in comment else comment,
            )
            rows.append(f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |")
    table = ["", "| declaration | meaning |", "|---|---|", *rows] if rows else []
    return "\n".join([f"## {path.name}", "", introduction, *table, ""])


def reference():
    folder = packaged_folder()
    included = re.findall(
        r'^\(include .*?"(.*?)"', (folder / "core/core.egg").read_text("utf-8"), re.MULTILINE
    )
    paths = [folder / name for name in ("core/core.egg", *included)]
    # A primitive that is mapped over a list is a step of another, and of no use alone.
    steps = {name for path in paths for name in re.findall(r'unstable-fn "(.*?)"', path.read_text("utf-8"))}
    return "\n".join([HEADER, *(section(path, steps - {"item-at", "index-of"}) for path in paths)])


if __name__ == "__main__":
    TARGET.write_text(reference(), "utf-8")
