"""Writes the input as egglog commands."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, chain, product
from operator import lshift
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


type Bundle = tuple[tuple[str, tuple[int, ...]], ...]
"""Templates that are filled from one row of numbers, each with the positions of those that it takes."""


class Facts:
    def __init__(self) -> None:
        self.rows: dict[Bundle, dict[tuple[int, ...], None]] = defaultdict(dict)

    def add(self, template: str, *numbers: int) -> None:
        self.rows[((template, tuple(range(len(numbers)))),)][numbers] = None

    def add_bundle(self, bundle: Bundle, *numbers: int) -> None:
        self.rows[bundle][numbers] = None

    def text(self) -> str:
        bundles = self._with_rare_bundles_split().rows
        many = [rows for rows in bundles.values() if len(rows) >= _MIN_ROWS_FOR_RULE]
        bits = max((max(map(max, rows)) for rows in many), default=0).bit_length() or 1
        commands = ["(ruleset load'')", *(_unpacking(bits, max(map(len, many))) if many else ())]
        for position, (bundle, rows) in enumerate(bundles.items()):
            if len(rows) < _MIN_ROWS_FOR_RULE:
                commands += [_filled(bundle, row) for row in rows]
            else:
                commands += _packed(position, bundle, list(rows), bits)
        return "\n".join([*commands, "(run-schedule (run load''))"])

    def _with_rare_bundles_split(self) -> "Facts":
        """Their facts may be common one by one."""
        facts = Facts()
        for bundle, rows in self.rows.items():
            if len(bundle) == 1 or len(rows) >= _MIN_ROWS_FOR_RULE:
                facts.rows[bundle] |= rows
                continue
            for row, (template, positions) in product(rows, bundle):
                facts.add(template, *(row[position] for position in positions))
        return facts


def _filled(bundle: Bundle, row: Sequence[object]) -> str:
    return " ".join(
        template.replace("%", "%%").replace(NUMBER, "%s") % tuple(row[position] for position in positions)
        for template, positions in bundle
    )


def _unpacking(bits: int, most_rows: int) -> Iterator[str]:
    """`(rows'' template count words)` holds `count` rows, whose numbers lie end to end in the words."""
    each = _WORD_BITS // bits
    word, shift = f"(vec-get _0 (/ _1 {each}))", f"(* {bits} (% _1 {each}))"
    yield "(relation rows'' (i64 i64 Ints)) (relation row'' (i64))"
    yield f"(primitive field'' (Ints i64) i64 (& (>> {word} {shift}) {(1 << bits) - 1}))"
    yield from (f"(row'' {row})" for row in range(min(most_rows, _ROWS_PER_COMMAND)))


def _packed(position: int, bundle: Bundle, rows: list[tuple[int, ...]], bits: int) -> Iterator[str]:
    width = len(rows[0])
    names = [f"number''{index}" for index in range(width)]
    fields = "".join(f"(let {name} (field'' v'' (+ at'' {index}))) " for index, name in enumerate(names))
    query = f"(rows'' {position} n'' v'') (row'' r'') (< r'' n'') (= at'' (* r'' {width}))"
    yield f"(rule ({query}) ({fields}{_filled(bundle, names)}) :ruleset load'' :name \"rows'' {position}\")"
    shifts = range(0, _WORD_BITS // bits * bits, bits)
    for batch in batched(rows, _ROWS_PER_COMMAND):
        words = (sum(map(lshift, numbers, shifts)) for numbers in batched(chain(*batch), len(shifts)))
        yield f"(rows'' {position} {len(batch)} (vec-of {' '.join(map(str, words))}))"
