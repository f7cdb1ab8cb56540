"""Runs rules without believing them: each union that one asks for is recorded as a claim, and not made.

So a class keeps its one term, a false rule misleads no other, and a claim shows just what was matched.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from eqsat_opt.egraph.class_terms import add_terms
from eqsat_opt.egraph.rules.expressions import has_sort, variables_of_sort
from eqsat_opt.egraph.rules.program import ANALYSIS_RULESETS, PROGRAM_NAME, Script
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, join_options, split_options, walk, write
from eqsat_opt.egraph.rules.unions import UNITING
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import CLASS_SORTS, Node, Term

_SORTS = sorted(CLASS_SORTS)
# Unions can be what ends a cycle of analyses, so here their rounds are counted.
_ANALYSIS = "(repeat 40 (run analysis) (run unite-values))"


class Union(NamedTuple):
    """The side that the query matched comes first."""

    action: Group
    sort: str
    left: Sexpr
    right: Sexpr
    is_directed: bool
    """False if the query matched both sides, or neither."""


class Claim(NamedTuple):
    rule: int
    left: Term
    right: Term
    is_directed: bool


class Record(NamedTuple):
    claims: list[Claim]
    matches: dict[int, list[Term]]
    """The terms that each rule derived facts about."""
    types: dict[Term, Term]
    fired: set[str]
    """The names of the rules that have matched."""


def unions_of(query: Group, actions: Group, vocabulary: Vocabulary) -> list[Union]:
    unions = [item for item in actions if isinstance(item, Group) and item.head in UNITING]
    matched = {item for item in walk(query) if isinstance(item, str)} if unions else set()
    found = []
    for sort in _SORTS if unions else ():
        variables = variables_of_sort(sort, [query, actions], vocabulary)
        for action in unions:
            if any(has_sort(side, sort, variables, vocabulary) for side in action[1:3]):
                left, right = sorted(action[1:3], key=lambda side: write(side) not in matched)
                is_directed = (write(left) in matched) > (write(right) in matched)
                if action.head == "refine" or write(action[1]).startswith("root''"):
                    left, right, is_directed = action[1], action[2], True
                found.append(Union(action, sort, left, right, is_directed))
    return found


class Recorder:
    """One e-graph. Rules are known by their places in the list."""

    def __init__(
        self,
        supervisor: Supervisor,
        vocabulary: Vocabulary,
        declarations: Sequence[Group],
        rules: Sequence[Group],
        watched: Collection[int],
        early: Collection[int],
    ) -> None:
        """Only the `watched` rules are recorded. The `early` ones run several times before each round."""
        self.early = early
        self.supervisor = supervisor
        self.vocabulary = vocabulary
        self.constructing = _constructing_primitives(declarations, vocabulary)
        own = [
            f"(relation claim''{sort} (i64 bool {sort} {sort})) (relation match''{sort} (i64 {sort}))"
            for sort in _SORTS
        ]
        self.preamble = " ".join(own)
        self.rulesets = {
            write(split_options(rule)[1].get(":ruleset") or "") for rule in rules if rule.head == "rule"
        } - ANALYSIS_RULESETS
        commands = (
            self._recording(number, rule) if number in watched else rule for number, rule in enumerate(rules)
        )
        self.declarations = Script(list(declarations))
        self.script = Script(list(commands))

    def load(self, facts: str) -> None:
        self.supervisor.reset()
        self.supervisor.run(f"{self.declarations.text}\n{self.preamble}\n{_BELIEVING}")
        self.supervisor.run(self.script.text, PROGRAM_NAME)
        self.fired = set(self.supervisor.run(f"{facts}\n(run-schedule {_ANALYSIS})").matches)

    def step(self, repeats: int = 1) -> tuple[bool, int]:
        """Whether anything changed, and how many rows there are."""
        runs = " ".join(f"(run {name})" for name in sorted(self.rulesets))
        deriving = f"(repeat 8 (seq (run derive'') {_ANALYSIS}))"
        report = self.supervisor.run(f"(run-schedule (repeat {repeats} (seq {deriving} {runs} {_ANALYSIS})))")
        self.fired.update(report.matches)
        return report.changed, sum(report.sizes.values())

    def believe(self, rules: Iterable[int]) -> None:
        """Unites the affine expressions that these rules claim to be equal, and forgets all such claims."""
        listed = " ".join(map(str, [-1, *rules]))
        self.supervisor.run(f"(believed'' (vec-of {listed})) (run-schedule (run believe'') (run forget''))")

    def read(self) -> Record:
        constructors = self.vocabulary.node_tables(*CLASS_SORTS)
        own = [f"{kind}''{sort}" for kind in ("claim", "match") for sort in _SORTS]
        tables = self.supervisor.read(
            [*own, "Val", "type-of", "result-type", *constructors], self.vocabulary.sorts
        )
        nodes = [
            (owner, Node(name, args))
            for name in constructors
            for args, owner in tables[name]
            if None not in args
        ]
        rows = [args for sort in _SORTS for args, _ in tables[f"claim''{sort}"]]
        terms = {owner: Term("Val", args) for args, owner in tables["Val"] if args[0] >= 0}
        add_terms(terms, nodes)
        # A class whose nodes cannot be read stands for what it is first claimed to equal.
        while unread := {
            b: a for *_, x, y in rows for a, b in ((x, y), (y, x)) if a in terms and b not in terms
        }:
            terms |= {owner: terms[equal] for owner, equal in unread.items()}
            add_terms(terms, nodes)
        claims = [
            Claim(rule, terms[left], terms[right], is_directed)
            for rule, is_directed, left, right in rows
            if left in terms
        ]
        matches: dict[int, list[Term]] = defaultdict(list)
        for sort in _SORTS:
            for (rule, owner), _ in tables[f"match''{sort}"]:
                matches[rule] += [terms[owner]] if owner in terms else []
        types = {terms[owner]: type for (owner,), type in tables["type-of"] if owner in terms}
        for (owner, position), type in tables["result-type"]:
            types |= {Term("Result", (terms[owner], position)): type} if owner in terms else {}
        return Record(claims, matches, types, set(self.fired))

    def _recording(self, number: int, rule: Group) -> Group:
        if rule.head != "rule":
            return rule
        (query, actions), options = split_options(rule)
        options |= {":ruleset": "derive''"} if number in self.early else {}
        assert isinstance(query, Group) and isinstance(actions, Group)
        unions = {id(union.action): union for union in unions_of(query, actions, self.vocabulary)}
        facts, recorded = group(query, query), group((), actions)
        named = {item for item in walk(query) if isinstance(item, str)} - {"_"}
        local = {write(item[1]) for item in actions if isinstance(item, Group) and item.head == "let"}
        for action in actions:
            if union := unions.get(id(action)):
                fields = [str(number), str(union.is_directed).lower(), union.left, union.right]
                action = group([f"claim''{union.sort}", *fields], action)
            if isinstance(action, Group) and action.head not in ("subsume", "panic"):
                is_entry = action.head in ("set", "delete")
                recorded.append(self._guarded(action, facts, local, 2 if is_entry else 1))
        derived = [
            item
            for item in actions
            if id(item) not in unions and isinstance(item, Group) and item.head != "subsume"
        ]
        named &= {item for action in derived for item in walk(action) if isinstance(item, str)}
        for sort in _SORTS if named else ():
            for variable in sorted(variables_of_sort(sort, [query], self.vocabulary) & named):
                recorded.append(group([f"match''{sort}", str(number), variable], actions))
        return group(["rule", facts, recorded, *join_options(options)], rule)

    def _guarded(self, expression: Sexpr, facts: Group, local: set[str], kept_levels: int) -> Sexpr:
        """Moves the calls of primitives into the query, where a failure skips one match and not the run."""
        if isinstance(expression, str) or not expression:
            return expression
        if (
            kept_levels <= 0
            and expression.head not in _NEVER_FAILING
            and self._is_computed(expression, local)
        ):
            facts.append(group(["=", f"guarded''{len(facts)}", expression], expression))
            return str(facts[-1][1])
        parts = (self._guarded(item, facts, local, kept_levels - 1) for item in expression[1:])
        return group([expression[0], *parts], expression)

    def _is_computed(self, expression: Group, local: set[str]) -> bool:
        functions = self.vocabulary.functions
        return expression.head != "unstable-fn" and not any(
            item in local or item.strip('"') in self.constructing
            if isinstance(item, str)
            else item.head in functions and functions[item.head].kind != "primitive"
            for item in walk(expression)
        )


_NEVER_FAILING = ("vec-of", "vec-empty", "set-of", "set-empty", "map-empty")
_BELIEVING = """(ruleset derive'') (ruleset believe'') (ruleset forget'') (relation believed'' (Ints))
(rule ((claim''Expr n'' d'' a'' b'') (believed'' ns'') (vec-contains ns'' n''))
      ((union a'' b'')) :ruleset believe'')
(rule ((claim''Expr n'' d'' a'' b'')) ((delete (claim''Expr n'' d'' a'' b''))) :ruleset forget'')
(rule ((believed'' ns'')) ((delete (believed'' ns''))) :ruleset forget'')"""


def _constructing_primitives(declarations: Sequence[Group], vocabulary: Vocabulary) -> set[str]:
    """Those that touch a table, which a query may not call."""
    found: set[str] = set()
    tables = {name for name, function in vocabulary.functions.items() if function.kind != "primitive"}
    for command in declarations:
        if command.head == "primitive":
            words = {item.strip('"') for item in walk(command[4]) if isinstance(item, str)}
            found |= set() if words.isdisjoint(tables) and words.isdisjoint(found) else {str(command[1])}
    return found
