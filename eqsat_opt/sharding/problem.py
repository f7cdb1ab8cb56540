"""What extraction chooses among: one strategy for each task, with the values resharded in between."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eqsat_opt.ir.operations import Value
from eqsat_opt.sharding.routes import Floats, Indices, Routes

# The kinds of the tasks that compute nothing. Any other task has the name of its op.
PIN, MEETING = "pin", "meeting"


@dataclass(eq=False)
class Tensor:
    value: Value
    routes: Routes
    runs: float
    """How often it is defined."""
    born: int
    dies: int
    """Positions in the order of execution."""
    first_use: int = 0
    last_use: int = 0


type Port = tuple[Tensor, Indices]
"""A value, and the number of its sharding under each of a task's strategies."""


@dataclass(eq=False)
class Task:
    """An op, a group of ops, or a meeting: a place where values must agree, such as the top of a loop."""

    kind: str
    costs: Floats
    inputs: list[Port]
    outputs: list[Port]
    members: "list[tuple[Task, Indices]]" = field(default_factory=list)
    """For a group, its tasks, with the strategy that each takes under each of the group's."""

    def narrowed(self, kept: Indices) -> "Task":
        """A task with only some of the strategies, whose one member is this one."""
        inputs = [(tensor, column[kept]) for tensor, column in self.inputs]
        outputs = [(tensor, column[kept]) for tensor, column in self.outputs]
        return Task(self.kind, self.costs[kept], inputs, outputs, [(self, kept)])


class End(NamedTuple):
    """Where a value leaves or enters a task."""

    task: Task
    slot: int

    @property
    def made(self) -> Indices:
        """For an output, the number of its sharding under each strategy."""
        return self.task.outputs[self.slot][1]

    @property
    def needed(self) -> Indices:
        """Likewise for an input."""
        return self.task.inputs[self.slot][1]


type Choice = dict[Task, int]


class Problem:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self.tasks = list(tasks)
        self.producers: dict[Tensor, End] = {}
        self.users: dict[Tensor, list[End]] = {}
        for task in self.tasks:
            for slot, (tensor, _) in enumerate(task.outputs):
                self.producers[tensor], self.users[tensor] = End(task, slot), []
        for task in self.tasks:
            for slot, (tensor, _) in enumerate(task.inputs):
                self.users[tensor].append(End(task, slot))

    def ends(self, tensor: Tensor, choice: Mapping[Task, int]) -> tuple[int, frozenset[int]]:
        """The sharding that the value is made in, and those that it is needed in."""
        producer = self.producers[tensor]
        needed = frozenset(int(user.needed[choice[user.task]]) for user in self.users[tensor])
        return int(producer.made[choice[producer.task]]), needed

    def cost(self, choice: Choice) -> float:
        return float(sum(task.costs[choice[task]] for task in self.tasks)) + sum(
            tensor.runs * tensor.routes.tree(*self.ends(tensor, choice))[0]
            for tensor, users in self.users.items()
            if users
        )

    def peak_memory(self, choice: Choice) -> float:
        """A value is held while it lives, and each resharded copy from the value's first use to its last."""
        changes = np.zeros(max((tensor.dies for tensor in self.producers), default=0) + 2)
        for tensor in self.producers:
            made, needed = self.ends(tensor, choice)
            held = tensor.routes.held
            for size, start, end in (
                (held[made], tensor.born, tensor.dies),
                (held[list(needed - {made})].sum(), tensor.first_use, tensor.last_use),
            ):
                changes[start] += size
                changes[end + 1] -= size
        return float(changes.cumsum().max())
