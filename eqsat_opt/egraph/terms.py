"""What goes into the e-graph (terms) and what comes back out (nodes)."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple


class Term(NamedTuple):
    """A constructor applied to terms, integers, strings, tuples (a `Vec`) or frozensets (a `Set`)."""

    name: str
    args: tuple[Any, ...] = ()


class ClassId(int):
    """An e-class in a snapshot of the e-graph. It is a number, because extraction hashes millions of them."""

    __slots__ = ()


class Node(NamedTuple):
    """An e-node: like a term, but with a `ClassId` wherever a term has a subterm."""

    name: str
    args: tuple[Any, ...]


type Classes = Mapping[ClassId, Sequence[Node]]

type Row = tuple[tuple[Any, ...], Any]
"""The arguments and the result of one entry in a table of the e-graph."""

type Focus = tuple[Collection[str], Collection[str]]
"""The relations whose first arguments are some classes, and the tables to read only about those."""

# The sorts whose members rules may find equal. Every other sort just holds the attributes of a node.
CLASS_SORTS = frozenset({"Value", "Results", "Access", "Expr"})


def substituted(arg: Any, terms: Mapping[ClassId, Term]) -> Any:
    """A term or its arguments, with each class replaced by its entry in `terms`."""
    if isinstance(arg, ClassId):
        return terms[arg]
    if isinstance(arg, Term):
        return Term(arg.name, substituted(arg.args, terms))
    return tuple(substituted(item, terms) for item in arg) if isinstance(arg, tuple) else arg
