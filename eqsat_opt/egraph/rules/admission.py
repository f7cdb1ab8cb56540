"""Refuses the commands and options of a user's file that would do harm, or would not be honoured."""

from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, location_of
from eqsat_opt.ir.location import Error

_TO_QUERY = "the output is the program; to query the e-graph, run the file that --emit=egglog writes"
_REFUSED = {
    **dict.fromkeys(("input", "output"), "it cannot touch other files"),
    **dict.fromkeys(("push", "pop", "keep-best"), "the e-graph must keep the program"),
    **dict.fromkeys(("prove", "prove-exists"), "no proofs are kept; see --explain and eqsat-check"),
    **dict.fromkeys(("extract", "multi-extract", "print-function", "print-size"), _TO_QUERY),
    **dict.fromkeys(("print-stats", "print-table-stats"), "the output is the program; see --stats"),
    "shorthand": "only packaged files have it; declare a foreign op with 'constructor'",
}

# How many values each option takes. None stands for any number.
_OF_RULES = {":ruleset": 1, ":name": 1, ":naive": 0, ":unsafe-seminaive": 0, ":no-decomp": 0}
_OPTIONS: dict[str, dict[str, int | None]] = {
    "rule": {**_OF_RULES},
    "rewrite": {":when": 1, ":subsume": 0, **_OF_RULES},
    **{name: {":when": 1, **_OF_RULES} for name in ("birewrite", "set-cost", "forbid")},
    "constructor": {":cost": 1, ":unextractable": 0},
    "function": {":merge": 1, ":no-merge": 0, ":unextractable": 0},
    **{name: {":until": None} for name in ("run", "run-with")},
}


def admit(command: Group) -> None:
    """Of a command, or of a part of a schedule."""
    if reason := _REFUSED.get(command.head):
        raise Error(f"'{command.head}' is not allowed in a rule file: {reason}", command.location)
    allowed = _OPTIONS.get(command.head, {})
    given: dict[str, list[Sexpr]] = {}
    values: list[Sexpr] = []
    for item in command[1:]:
        if not isinstance(item, str) or not item.startswith(":"):
            values.append(item)
        elif item in given:
            raise Error(f"'{item}' is given twice", location_of(item))
        else:
            values = given[item] = []
    for option, values in given.items():
        if option not in allowed:
            others = f"; it has {', '.join(allowed)}" if allowed else ""
            raise Error(f"'{command.head}' has no option '{option}'{others}", location_of(option))
        if allowed[option] not in (None, len(values)):
            expected = "one list of facts" if option == ":when" else "one value"
            raise Error(
                f"'{option}' takes {expected if allowed[option] else 'no value'}", location_of(option)
            )
