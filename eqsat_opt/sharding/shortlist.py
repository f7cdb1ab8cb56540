"""Narrows each task to its few most promising strategies, so that the ILP of a large program is quick.

Message passing ranks them, on a graph with a node for each decision and an edge for each use. A value with
several uses gets a node of its own, a hub: it is resharded to the hub's sharding, and from there to each use.
That is exact for two uses, and close for more.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eqsat_opt.sharding.message_passing import Messages, Node, connect
from eqsat_opt.sharding.problem import Choice, Problem, Task
from eqsat_opt.sharding.ties import Links, Ties

_SWEEPS = 50
_SWEEPS_PER_GUESS = 10


class Shortlist:
    def __init__(self, tied: Ties, links: Links, ceiling: float) -> None:
        """`ceiling` stands in for the cost of a resharding that is dearer, or impossible."""
        self._nodes = _task_nodes(tied)
        hubs = _connect_uses(self._nodes, links, ceiling)
        self._messages = Messages(dict.fromkeys([*self._nodes.values(), *hubs]))
        self._guesses: list[Choice] = []

    def search(self, deadline: float) -> Choice:
        """Returns its last guess."""
        for sweep in range(1, _SWEEPS + 1):
            self._messages.sweep()
            if sweep % _SWEEPS_PER_GUESS == 0:
                self._guesses.append(self._guess())
            if time.monotonic() > deadline:
                break
        return self._guess()

    def narrowed(self, count: int, known: Sequence[Choice]) -> Problem:
        """Each task keeps its `count` best strategies, those of the guesses, and those of `known`."""
        kept: dict[Node, set[int]] = defaultdict(set)
        for task, node in self._nodes.items():
            if node not in kept:
                kept[node].update(np.argsort(node.belief(), kind="stable")[:count].tolist())
            kept[node].update(choice[task] for choice in (*self._guesses, *known))
        return Problem(task.narrowed(np.array(sorted(kept[node]))) for task, node in self._nodes.items())

    def _guess(self) -> Choice:
        labels = self._messages.guess()
        return {task: labels[node] for task, node in self._nodes.items()}


def _task_nodes(tied: Ties) -> dict[Task, Node]:
    """Tasks that share their decision share a node. The odd positions are left for hubs."""
    nodes: dict[Task, Node] = {}
    for position, (task, first) in enumerate(tied.items()):
        node = nodes[task] = nodes.get(first) or Node(np.zeros(len(task.costs)), 2 * position)
        node.costs = node.costs + task.costs
    return nodes


def _connect_uses(nodes: dict[Task, Node], links: Links, ceiling: float) -> list[Node]:
    """Returns the hubs."""
    hubs = []
    for (producer, users), tensors in links.items():
        runs = sum(tensor.runs for tensor in tensors)
        distance = np.minimum(tensors[0].routes.distance * runs, ceiling)
        source, from_source = nodes[producer.task], distance[producer.made]
        if len(users) > 1:
            hubs.append(Node(np.zeros(len(distance)), source.position + 1))
            connect(source, hubs[-1], from_source)
            source, from_source = hubs[-1], distance
        for user in users:
            connect(source, nodes[user.task], from_source[:, user.needed])
    return hubs
