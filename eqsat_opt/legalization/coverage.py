"""Prints the table of the ops that the rules legalize, for docs/tensorflow.md."""

import re
from collections.abc import Iterator

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.ir.location import Source
from eqsat_opt.legalization.preparation import SOURCE_DIALECTS


def table() -> str:
    """A row for each paragraph of rules about source ops, with the comment above it."""
    folder = packaged_folder()
    entry = Source.read(folder / "legalize" / "stablehlo.egg").text
    texts = [entry, *(Source.read(folder / name).text for name in re.findall(r'"(legalize/.*?)"', entry))]
    rows = ["| ops | become |", "|---|---|"]
    for paragraph in (paragraph for text in texts for paragraph in text.split("\n\n")):
        if ops := ", ".join(f"`{op}`" for op in dict.fromkeys(_rewritten_ops(paragraph))):
            rows.append(f"| {ops} | {' '.join(re.findall(r'^;; (.*)', paragraph, re.MULTILINE))} |")
    return "\n".join(rows)


def _rewritten_ops(paragraph: str) -> Iterator[str]:
    for command in sexpr.read(Source("<rules>", paragraph)):
        if command.head in ("rewrite", "rule", "inline-op") and "analysis" not in command:
            name = re.search(r"[a-z]+\.\w+", sexpr.write(command[1]))
            is_equation = command.head != "rule" or "(union " in sexpr.write(command[2])
            if name and is_equation and name[0].partition(".")[0] in SOURCE_DIALECTS:
                yield name[0]


if __name__ == "__main__":
    print(table())
