"""Builds the parser of a lark grammar in this folder."""

from pathlib import Path
from typing import Any

from lark import Lark

from eqsat_opt.cache import cache_file


def lalr_parser(name: str, **options: Any) -> Lark:
    grammar, tables = Path(__file__).with_name(name).read_text(encoding="utf-8"), cache_file(name)
    return Lark(grammar, parser="lalr", cache=str(tables) if tables else False, **options)
