"""Lets the tasks that repeat from layer to layer share their decisions."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from eqsat_opt.sharding.problem import End, Problem, Task, Tensor


class Link(NamedTuple):
    producer: End
    users: tuple[End, ...]


type Links = Mapping[Link, list[Tensor]]
"""The values that are resharded alike."""

type Ties = Mapping[Task, Task]
"""The first task with which each shares its decision."""

_LEAST_DEPTH = 3
"""Tasks that look alike only nearer than this are too often in different roles."""


def tied_to_fit(problem: Problem, fits: Callable[[Links], bool]) -> tuple[Ties, Links]:
    """The least sharing that fits, or else the most that is safe."""
    alone = {task: task for task in problem.tasks}
    best: tuple[Ties, Links] = alone, _links(problem, alone)
    if not fits(best[1]):
        for depth, tied in enumerate(_ties(problem), 1):
            links = _links(problem, tied)
            if depth > _LEAST_DEPTH and not fits(links):
                break
            best = tied, links
    return best


def _links(problem: Problem, tied: Ties) -> Links:
    positions = {task: position for position, task in enumerate(problem.tasks)}
    links: dict[Link, list[Tensor]] = defaultdict(list)
    for tensor, (producer, slot) in problem.producers.items():
        users = {End(tied[user], at) for user, at in problem.users[tensor]}
        in_order = sorted(users, key=lambda user: (positions[user.task], user.slot))
        links[Link(End(tied[producer], slot), tuple(in_order))].append(tensor)
    return links


def _ties(problem: Problem) -> Iterator[Ties]:
    """Ever finer: tasks share if their neighbourhoods look alike, ever further out."""

    def firsts(keys: dict[Task, Hashable]) -> dict[Task, Task]:
        seen: dict[Hashable, Task] = {}
        return {task: seen.setdefault(key, task) for task, key in keys.items()}

    def looks(task: Task) -> Hashable:
        ports = ((tensor.routes, column.tobytes()) for tensor, column in (*task.inputs, *task.outputs))
        return task.kind, len(task.costs), len(task.inputs), *ports

    def neighbours(task: Task) -> Hashable:
        producers = (problem.producers[tensor] for tensor, _ in task.inputs)
        return (
            tied[task],
            *((tied[producer], slot) for producer, slot in producers),
            *(
                frozenset((tied[user], slot) for user, slot in problem.users[tensor])
                for tensor, _ in task.outputs
            ),
        )

    tied = firsts({task: looks(task) for task in problem.tasks})
    while (finer := firsts({task: neighbours(task) for task in problem.tasks})) != tied:
        tied = finer
        yield tied
    yield tied
