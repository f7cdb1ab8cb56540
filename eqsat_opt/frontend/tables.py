"""Reads a TOML file."""

import re
import tomllib
from typing import Any

from eqsat_opt.ir.location import Error, Location, Source


def read_table(source: Source) -> dict[str, Any]:
    try:
        table = tomllib.loads(source.text)
        _check_integers(table)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(source, str(error)) from None
    except RecursionError:
        raise Error("this file nests too deeply", Location(source, 0)) from None
    except ValueError:
        longest = max(re.finditer(r"(?:0[xob])?[\da-fA-F_]+", source.text), key=lambda match: len(match[0]))
        raise Error("this integer has more than 64 bits", Location(source, longest.start())) from None
    return table


def place_of(source: Source, key: str) -> Location:
    """tomllib keeps no places, so this looks for where the key is set, with dashes or underscores."""
    spelled = "[-_]".join(map(re.escape, re.split("[-_]", key)))
    match = re.search(rf"""^[^#\n]*?(?<![\w-])(["']?{spelled})["']?\s*[=\].]""", source.text, re.MULTILINE)
    return Location(source, match.start(1) if match else 0)


def _check_integers(value: Any) -> None:
    """TOML's integers have 64 bits, but tomllib reads any."""
    if isinstance(value, int) and value.bit_length() > 63:
        raise ValueError
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_integers(item)


def _syntax_error(source: Source, message: str) -> Error:
    reason, _, place = message.rpartition(" (at ")
    line, column = map(int, re.findall(r"\d+", place) or (source.text.rstrip().count("\n") + 1, 1))
    lines = source.text.split("\n")
    hints = {
        "[\u2018\u2019\u201c\u201d]": "use straight quotes",
        "[\u00a0\u200b]": "the line holds a space that is not a plain one",
        r"\\": "write / in paths, or put them in single quotes",
        r"\b(True|False|TRUE|FALSE)\b": "true and false are in lower case",
        r"=[\s\[]*(?!true|false)[A-Za-z./*]": "put text in quotes",
    }
    hint = next((f"; {text}" for pattern, text in hints.items() if re.search(pattern, lines[line - 1])), "")
    offset = sum(len(text) + 1 for text in lines[: line - 1]) + column - 1
    return Error(f"{reason} in this TOML{hint}", Location(source, offset))
