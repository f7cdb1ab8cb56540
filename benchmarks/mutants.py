"""Measures eqsat-check: breaks the shipped rewrites in small ways, and counts the mutants that it refutes.

    python -m benchmarks.mutants [RULES.egg ...] [--share 0.06] [--seed 0] [--samples 48]

Many mutants stay true. Those that the checker proves count as such, and so do those that
benchmarks/true_mutants.txt lists. Every other mutant that is not refuted counts as missed.
"""

import gc
import zlib
from collections import Counter
from pathlib import Path

from benchmarks.measuring import parser_with
from eqsat_opt.checking import compile_rules
from eqsat_opt.checking.checker import Checker
from eqsat_opt.checking.primitives import literal_value
from eqsat_opt.checking.rulebook import Rulebook
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.sexpr import Group, group, is_literal, write
from eqsat_opt.egraph.rules.unions import UNITING
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.ir.location import Error

TRUE_MUTANTS = Path(__file__).with_name("true_mutants.txt")
OTHER_WORDS = {
    **dict.fromkeys(("0", "-1", "2", "ones"), "1"),
    **dict.fromkeys(("1", "-0", "lowest", "highest"), "0"),
    "1/2": "2",
    "EQ": "NE",
    "NE": "EQ",
    "NONE": "RELU",
}
ORDERED_BUILTINS = ("-", "/", "%", "<<", ">>", "vec-append")


def edits(expression, edit):
    """Copies of the expression with one part edited, each with what was changed."""
    yield from edit(expression)
    for at, part in enumerate(expression if isinstance(expression, Group) else ()):
        for note, changed in edits(part, edit):
            yield note, group([*expression[:at], changed, *expression[at + 1 :]], expression)


def swaps(functions, call):
    if not isinstance(call, Group) or call.head in ("Op", *UNITING):
        return
    sorts = (
        functions[call.head].inputs if call.head in functions else ("", "") * (call.head in ORDERED_BUILTINS)
    )
    for at in range(1, len(sorts)):
        if sorts[at - 1] == sorts[at] and call[at] != call[at + 1]:
            changed = [*call[:at], call[at + 1], call[at], *call[at + 2 :]]
            yield f"swap {brief(call[at])} and {brief(call[at + 1])} in {call.head}", group(changed, call)


def other_constants(call):
    for at, item in enumerate(call if isinstance(call, Group) else ()):
        value = literal_value(item) if isinstance(item, str) and is_literal(item) else None
        if isinstance(value, int | float) or value in OTHER_WORDS:
            other = (
                f'"{OTHER_WORDS[value]}"'
                if isinstance(value, str)
                else repr(not value if isinstance(value, bool) else value + 1).lower()
            )
            yield (
                f"change {item} to {other} in {brief(call)}",
                group([*call[:at], other, *call[at + 1 :]], call),
            )


def brief(expression):
    return write(expression).replace("'", "")[:48].rstrip()


def mutants(book, clause):
    """Each has a name, and the command that takes the rule's place."""
    _, query, actions, *options = clause.command
    changed = [(note, query, new) for note, new in edits(actions, lambda call: swaps(book.functions, call))]
    changed += [(note, query, new) for note, new in edits(actions, other_constants)]
    changed += [(note, new, actions) for note, new in edits(query, other_constants)]
    changed += [
        (f"drop {brief(fact)}", group([*query[:at], *query[at + 1 :]]), actions)
        for at, fact in enumerate(query)
    ]
    return {
        f"{clause.name}: {note}": group(["rule", *parts, *options], clause.command)
        for note, *parts in changed
    }


def outcome(supervisor, book, original, mutant, samples):
    """The verdict on the mutant, or None if egglog refuses it."""
    try:
        compile_rules(supervisor, book, [mutant])
    except Error:
        return None
    commands = [mutant if clause is original else clause.command for clause in book.clauses]
    changed = Rulebook(book.program, [*book.declarations, *commands])
    checker = Checker(supervisor, changed, samples)
    (verdict,) = checker.verdicts([clause for clause in changed.clauses if clause.command is mutant])
    # A false fact may show only in the rule that acts on it.
    return (
        "refuted"
        if any(item.counterexample for item in checker.inquiry.evidence.values())
        else str(verdict.status)
    )


def main():
    parser = parser_with(__doc__)
    parser.add_argument("--share", type=float, default=0.06, help="of all mutants, chosen by their names")
    parser.add_argument("--seed", type=int, default=0, help="each takes the next such share")
    parser.add_argument("--samples", type=int, default=48)
    parser.add_argument("--only", nargs="+", default=[""], help="the mutants whose names hold one of these")
    parser.add_argument("files", nargs="*", type=Path, default=sorted(packaged_folder().glob("*.egg")))
    options = parser.parse_args()
    gc.set_threshold(100_000)
    known = {line.partition("  # ")[0] for line in TRUE_MUTANTS.read_text().splitlines()}
    counts = Counter()
    with Supervisor() as supervisor:
        for path in options.files:
            book = Rulebook(load_program([path], fast_math=True))
            own = [item for item in book.clauses if book.is_rewrite(item) and not item.is_core]
            for clause in (item for item in own if book.location_of(item).source.name == str(path)):
                for name, mutant in mutants(book, clause).items():
                    is_chosen = zlib.crc32(name.encode()) // (options.share * 2**32) == options.seed
                    if is_chosen and any(word in name for word in options.only):
                        status = outcome(supervisor, book, clause, mutant, options.samples)
                        kind = "true" if status == "proved" or name in known else "missed"
                        kind = {None: "ill-formed", "refuted": "refuted"}.get(status, kind)
                        counts[kind] += 1
                        print(f"{kind:10} {status or '':9} {name}", flush=True)
    refuted, false = counts["refuted"], counts["refuted"] + counts["missed"]
    print(f"{dict(counts)}; refuted {refuted} of {false} ({refuted / max(false, 1):.1%})")


if __name__ == "__main__":
    main()
