"""Finds a term for each class of an e-graph."""

from collections.abc import Iterable
from contextlib import suppress

from eqsat_opt.egraph.terms import ClassId, Node, Term, substituted


def add_terms(terms: dict[ClassId, Term], nodes: Iterable[tuple[ClassId, Node]]) -> None:
    """Gives each class that has none a shallowest term over those that `terms` holds."""
    while True:
        nodes = [(owner, node) for owner, node in nodes if owner not in terms]
        found: dict[ClassId, Term] = {}
        for owner, node in nodes:
            with suppress(KeyError):
                found.setdefault(owner, Term(node.name, substituted(node.args, terms)))
        if not found:
            return
        terms |= found
