"""Writes the input as egglog commands."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import batched, chain
from typing import Any

from eqsat_opt.egraph.rules.sexpr import quoted
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.operations import Value

NUMBER = "\0"
"""Where a fact's template takes a number."""

# egglog checks the types of each command anew, so facts that are alike load faster as rows for one rule.
_MIN_ROWS_FOR_RULE = 6
_ROWS_PER_COMMAND = 64
# It takes 25 microseconds over each literal, so several numbers share one.
_WORD_BITS = 63


def write_term(term: Any) -> str:
    """The number of each value is left open."""
    match term:
        case Value():
            return f"(Val {NUMBER})"
        case Term(name, args):
            return f"({' '.join([name, *map(write_term, args)])})"
        case bool():
            return str(term).lower()
        case int() | float():
            return repr(term)
        case str():
            return quoted(term)
        case tuple():
            return f"(vec-of {' '.join(map(write_term, term))})" if term else "(vec-empty)"
        case frozenset():
            return f"(set-of {' '.join(sorted(map(write_term, term)))})" if term else "(set-empty)"
    raise TypeError(term)


class Facts:
    def __init__(self) -> None:
        self.rows: dict[str, dict[tuple[int, ...], None]] = defaultdict(dict)

    def add(self, template: str, *numbers: int) -> None:
        self.rows[template][numbers] = None

    def text(self) -> str:
        many = [rows for rows in self.rows.values() if len(rows) >= _MIN_ROWS_FOR_RULE]
        bits = max((max(row) for rows in many for row in rows), default=0).bit_length() or 1
        commands = ["(ruleset load'')", *(_unpacking(bits, max(map(len, many))) if many else ())]
        for position, (template, rows) in enumerate(self.rows.items()):
            text = template.replace("%", "%%").replace(NUMBER, "%s")
            if len(rows) < _MIN_ROWS_FOR_RULE:
                commands += [text % row for row in rows]
            else:
                commands += _packed(position, text, list(rows), bits)
        return "\n".join([*commands, "(run-schedule (run load''))"])


def _unpacking(bits: int, most_rows: int) -> Iterator[str]:
    """`(rows'' template count words)` holds `count` rows, whose numbers lie end to end in the words."""
    each = _WORD_BITS // bits
    word, shift = f"(vec-get _0 (/ _1 {each}))", f"(* {bits} (% _1 {each}))"
    yield "(relation rows'' (i64 i64 Ints)) (relation row'' (i64))"
    yield f"(primitive field'' (Ints i64) i64 (& (>> {word} {shift}) {(1 << bits) - 1}))"
    yield from (f"(row'' {row})" for row in range(min(most_rows, _ROWS_PER_COMMAND)))


def _packed(position: int, template: str, rows: list[tuple[int, ...]], bits: int) -> Iterator[str]:
    width = len(rows[0])
    fields = tuple(f"(field'' v'' (+ at'' {index}))" for index in range(width))
    query = f"(rows'' {position} n'' v'') (row'' r'') (< r'' n'') (= at'' (* r'' {width}))"
    yield f"(rule ({query}) ({template % fields}) :ruleset load'' :name \"rows'' {position}\")"
    for batch in batched(rows, _ROWS_PER_COMMAND):
        words = (
            sum(number << bits * index for index, number in enumerate(numbers))
            for numbers in batched(chain.from_iterable(batch), _WORD_BITS // bits)
        )
        yield f"(rows'' {position} {len(batch)} (vec-of {' '.join(map(str, words))}))"
