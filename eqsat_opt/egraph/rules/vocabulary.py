"""The names that rule files may use: sorts, functions, rulesets and ops."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat_opt.egraph.rules.sexpr import Sexpr, location_of
from eqsat_opt.ir.location import Error, Location

# egglog's own functions and actions, less those that run Python.
BUILTINS = frozenset(
    """= != < <= > >= + - * / % & | ^ << >> => abs and bigint bigrat bits bool-< bool-<= bool-= bool-> bool->=
    bool-!= cbrt ceil count-matches denom exp f64-is-finite floor from-string get-node-size! get-size! guard
    log log2 max min neg not not-Z not-i64 numer or ordering-max ordering-min pow rational replace round sqrt
    to-f64 to-i64 to-string value-eq xor
    pair pair-first pair-second maybe-none maybe-some maybe-unwrap maybe-unwrap-or unstable-maybe-match
    unstable-app unstable-catch unstable-fn
    map-contains map-empty map-fold-kv map-get map-insert map-length map-not-contains map-of map-remove
    multiset-contains multiset-contains-swapped multiset-count multiset-insert multiset-intersection
    multiset-length multiset-not-contains multiset-not-contains-swapped multiset-of multiset-pick
    multiset-pick-max multiset-remove multiset-remove-swapped multiset-reset-counts multiset-single
    multiset-subtract multiset-subtract-swapped multiset-sum multiset-sum-multisets multiset-union-values
    unstable-multiset-clear-index unstable-multiset-fill-index unstable-multiset-filter
    unstable-multiset-filter-not unstable-multiset-flat-map unstable-multiset-map unstable-multiset-reduce
    set-contains set-diff set-empty set-get set-insert set-intersect set-length set-not-contains set-of
    set-remove set-union
    vec-append vec-contains vec-empty vec-get vec-length vec-not-contains vec-of vec-pop vec-push vec-range
    vec-remove vec-set vec-union unstable-vec-map
    delete let panic set subsume union""".split()  # noqa: SIM905
)
BASE_SORTS = frozenset({"i64", "f64", "bool", "String", "Unit", "BigInt", "BigRat", "Rational"})


class Function(NamedTuple):
    """A constructor, function, relation or primitive, or an op that is shorthand for a term."""

    kind: str
    inputs: tuple[str, ...]
    output: str
    expansion: Sexpr | None = None
    """What a shorthand stands for, over `name` (the op's name as a string) and `_0`, `_1`, ..."""
    defaults: tuple[Sexpr, ...] = ()
    """The values of the last arguments, where a rule leaves them out."""
    is_foreign: bool = False
    is_users: bool = False
    """Whether it is a constructor that only a user's file declares: a foreign op, or a helper."""
    cost_factor: int = 1


@dataclass
class Vocabulary:
    sorts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a container, its definition, such as `("Vec", "i64")`; empty for a sort of e-classes."""
    functions: dict[str, Function] = field(default_factory=dict)
    rulesets: set[str] = field(default_factory=set)
    combined: set[str] = field(default_factory=set)
    """The rulesets that are made of others."""
    globals: dict[str, list[Location]] = field(default_factory=dict)
    """Where users' files have a `let` of each name."""
    requests: dict[str, list[list[str]]] = field(default_factory=lambda: defaultdict(list))
    """The arguments of the facts at the top of the files, by relation."""

    def meant_by(self, name: str) -> str:
        twin = name.replace("mhlo.", "stablehlo.")
        return twin if name.startswith("mhlo.") and twin in self.functions else name

    def is_taken(self, name: str) -> bool:
        """Sorts, functions, rulesets and variables cannot share a name in egglog."""
        declared = name in self.functions or name in self.sorts or name in self.rulesets
        return declared or name in BUILTINS or name in BASE_SORTS

    def node_tables(self, *sorts: str) -> list[str]:
        """The constructors of these sorts. A shorthand has no table, and `Val` only numbers classes."""
        return [
            name
            for name, function in self.functions.items()
            if function.kind == "constructor" and function.output in sorts and not function.expansion
            if name != "Val"
        ]

    def unknown(self, name: Sexpr) -> Error:
        import difflib

        if str(name).startswith("py-"):
            return Error(f"'{name}' is not allowed: a rule file cannot run Python", location_of(name))
        if name == "unstable-fresh!":
            return Error(f"'{name}' is not supported; use a constructor of your own", location_of(name))
        nearest = difflib.get_close_matches(str(name), [*self.functions, *sorted(BUILTINS)], n=1, cutoff=0.5)
        hint = f"; did you mean '{nearest[0]}'?" if nearest else ""
        if is_op_name(str(name)):
            hint += (
                f"{' T' if nearest else '; t'}o use a foreign op, declare it with (constructor {name} ...)"
            )
        return Error(
            f"unknown {'op' if is_op_name(str(name)) else 'function'} '{name}'{hint}", location_of(name)
        )


def is_op_name(name: str) -> bool:
    return "." in name
