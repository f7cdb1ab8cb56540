"""Estimates the cheapest labels of a graph's nodes, by sequential tree-reweighted message passing.

Each node has a cost for each of its labels, and each edge for each pair of labels at its ends. A message
tells a node what each of its labels would cost the part of the graph beyond one edge.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from eqsat_opt.sharding.routes import Floats


@dataclass(eq=False)
class Node:
    costs: Floats
    position: int
    """In the order of the sweeps."""
    earlier: "list[_Edge]" = field(default_factory=list)
    later: "list[_Edge]" = field(default_factory=list)

    def belief(self) -> Floats:
        """What each label costs, as far as the messages tell."""
        return sum((edge.incoming for edge in (*self.earlier, *self.later)), self.costs)


@dataclass(eq=False)
class _Edge:
    """An edge as one of its ends sees it."""

    costs: Floats
    """By the label at this end, then by that at the other."""
    incoming: Floats
    other: Node
    twin: "_Edge" = field(init=False)


def connect(one: Node, other: Node, costs: Floats) -> None:
    """`costs` has a row for each label of `one`. Where one node settles them, it gets them as its own."""
    if one is other:
        one.costs = one.costs + costs.diagonal()
    elif len(one.costs) == 1:
        other.costs = other.costs + costs[0]
    elif len(other.costs) == 1:
        one.costs = one.costs + costs[:, 0]
    elif one.position > other.position:
        connect(other, one, costs.T)
    else:
        forward = _Edge(np.ascontiguousarray(costs), np.zeros(len(one.costs)), other)
        backward = _Edge(np.ascontiguousarray(costs.T), np.zeros(len(other.costs)), one)
        forward.twin, backward.twin = backward, forward
        one.later.append(forward)
        other.earlier.append(backward)


class Messages:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.position)

    def sweep(self) -> None:
        """Forward, and then back."""
        for node in self.nodes:
            _send(node, node.later)
        for node in reversed(self.nodes):
            _send(node, node.earlier)

    def guess(self) -> dict[Node, int]:
        """Each node takes its best label, given those before it and the messages of those after."""
        labels: dict[Node, int] = {}
        for node in self.nodes:
            estimated = sum(edge.incoming for edge in node.later)
            settled = sum(edge.twin.costs[labels[edge.other]] for edge in node.earlier)
            labels[node] = int(np.argmin(node.costs + estimated + settled))
        return labels


def _send(node: Node, edges: list[_Edge]) -> None:
    if edges:
        # The chains that run through the node share its belief.
        share = node.belief() / max(len(node.earlier), len(node.later))
        for edge in edges:
            message = (edge.costs + (share - edge.incoming)[:, None]).min(axis=0)
            edge.twin.incoming = message - message.min()
