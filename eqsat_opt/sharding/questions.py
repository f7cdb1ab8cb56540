"""States a mesh and the ops to divide, as facts for the sharding rules.

Ops that read alike are asked about once, so the layers of a model cost no more than one.
"""

import re
from collections.abc import Collection, Hashable, Sequence
from itertools import pairwise, permutations
from typing import Any

from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.facts import write_term
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.rules.sexpr import walk
from eqsat_opt.egraph.rules.strategy_rules import CLASS_OF
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import has_term, type_term
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.regions import used_values
from eqsat_opt.sharding.axes import Search
from eqsat_opt.sharding.nests import combiner_of, loops_of
from eqsat_opt.sharding.plan import Plan, flows_of, inputs_of
from eqsat_opt.sharding.shardings import Axes, Shape, is_shardable

type _Fact = tuple[Any, ...]
"""The name of an action, and its arguments."""


class Questions:
    def __init__(
        self,
        program: Program,
        saturated: Saturated,
        plan: Plan,
        search: Search,
        abilities: Collection[str],
    ) -> None:
        """`abilities` are the relations of shardings.egg that say what the output can express."""
        self.calls = Calls(program.vocabulary)
        self.saturated = saturated
        self.plan = plan
        self.facts = [f"({ability})" for ability in abilities]
        self.taken = 0
        self.shapes: set[Shape] = set()
        self.known: dict[Hashable, int] = {}
        self.numbers: dict[Operation, int] = {}
        self.foreign: set[Operation] = set()
        self.probing = _probing_rules(program)
        self.is_left_to_xla = "left-to-xla" in abilities
        self._state("joint-loops", 1 if self.is_left_to_xla else len(search.axes))
        self._state_mesh(search.axes)
        for extent in sorted(set().union(*search.extents)):
            allowed = sum(1 << digit for digit, own in enumerate(search.extents, 1) if extent in own)
            self._state("extent-takes", extent, allowed)
        if not search.extents:
            self._state("extents-take-any")

    @property
    def all_facts(self) -> str:
        return "\n".join(self.facts)

    def take_facts(self) -> str:
        """Those about the ops and shapes that the plan's functions have gained since the last call."""
        plan = self.plan
        ops = plan.operations()
        values = [value for op in ops for value in (*inputs_of(op), *op.results)]
        values += [value for op in ops for flow in flows_of(op) for value in flow.values]
        values += [value for function in plan.functions for value in function.body.arguments]
        for shape in dict.fromkeys(value.type.shape for value in values if is_shardable(value.type)):
            if shape not in self.shapes:
                self.shapes.add(shape)
                self._state("resharded-shape", shape)
        for op in ops:
            is_computed = op.results and op.operands and not flows_of(op) and op not in plan.annotations.pins
            if is_computed and op not in self.numbers:
                self._ask(op)
        start, self.taken = self.taken, len(self.facts)
        return "\n".join(self.facts[start:])

    def _state(self, name: str, *args: Any) -> None:
        self.facts.append(write_term(Term(name, args)))

    def _state_mesh(self, axes: Sequence[Axes]) -> None:
        """On more than two axes, only the mesh's order and those of the annotations are tried."""
        mesh = self.plan.mesh
        digits = {group[0]: digit for digit, group in enumerate(axes, 1)}
        for group in axes:
            self._state("mesh-axis", digits[group[0]], mesh.parts(group))
        orders = {pair for pair in permutations(digits, 2) if len(digits) <= 2 or pair[0] < pair[1]}
        uneven = self._shifted_extents() if self.is_left_to_xla else set()
        for shape, sharding in dict.fromkeys((v.type.shape, it.sharding) for v, it in self.plan.annotations):
            for extent, run in zip(shape, sharding.splits, strict=True):
                orders.update(pairwise(filter(digits.__contains__, run)))
                uneven |= {extent} if extent % mesh.parts(run) else set()
            splits = tuple(
                int("".join(str(digits[axis]) for axis in run if axis in digits) or 0)
                for run in sharding.splits
            )
            over = sum(1 << digits[axis] for axis in sharding.partial if axis in digits)
            if over:
                self._state("may-be-sharded", shape, Term("Sharded", (splits, over, sharding.reducer)))
        for first, second in sorted(orders):
            self._state("axis-may-follow", digits[first], digits[second])
        self._state("set", Term("uneven-extents"), tuple(sorted(uneven)))

    def _shifted_extents(self) -> set[int]:
        """XLA pads uneven tiles, so a long dimension can stay split after it loses or gains a few slices."""
        devices = self.plan.mesh.parts(range(len(self.plan.mesh.sizes)))
        return {
            after
            for op in self.plan.operations()
            if op.name in ("stablehlo.slice", "stablehlo.pad") and op.is_decoded
            for before, after in zip(op.operands[0].type.shape, op.results[0].type.shape, strict=True)
            if before != after and abs(before - after) < before // devices
        }

    def _ask(self, op: Operation) -> None:
        # TOSA passes shapes as operands of a type of their own.
        typed = [
            value for value in (*op.operands, *op.results) if not str(value.type).startswith("!tosa.shape")
        ]
        if not all(has_term(value.type) for value in typed):
            return
        value = Term("v")
        operands = [Term(f"x{at}") for at in range(len(op.operands))]
        term = self._term(op, operands)
        facts = _description(op, value, operands, has_constructor=term is not None)
        pairs = zip([*operands, value], [*op.operands, op.results[0]], strict=True)
        ends = [(stand_in, item) for stand_in, item in pairs if has_term(item.type)]
        if self._is_probed(op, term):
            classes = ((stand_in, self.saturated.term_for(given, op)) for stand_in, given in ends)
            facts += [("set", Term(CLASS_OF, (stand_in,)), owner) for stand_in, owner in classes if owner]
        question = (term, *facts, *(given.type for given in (*op.operands, *op.results)))
        is_new = question not in self.known
        number = self.numbers[op] = self.known.setdefault(question, len(self.known))
        if is_new:
            facts[:0] = [
                *(("let", operand, Term("StandIn", (number, at))) for at, operand in enumerate(operands)),
                ("let", value, term or Term("StandIn", (number, -1))),
                ("asked", number, value),
                *(("planned-operand", value, at, operand) for at, operand in enumerate(operands)),
                *(("set", Term("type-of", (item,)), type_term(given.type)) for item, given in ends),
            ]
            # One command for the op, since egglog checks the types of each anew.
            actions = " ".join(write_term(Term(name, tuple(args))) for name, *args in facts)
            actions = re.sub(r'("(?:[^"\\]|\\.)*")|\((v|x\d+)\)', lambda it: it[1] or f"{it[2]}''", actions)
            self.facts.append(f"(rule () ({actions}) :ruleset analysis :name \"question'' {number}\")")

    def _is_probed(self, op: Operation, term: Term | None) -> bool:
        """Whether a rule may ask about the op's own classes. Then it shares no answer with its like."""
        if self.saturated.script is None:
            return False
        inner = term.args[0] if term and term.name == "Result" else term
        names = {op.name, inner.name} if inner else {op.name}
        return any(not words or not names.isdisjoint(words) for words in self.probing)

    def _term(self, op: Operation, operands: Sequence[Term]) -> Term | None:
        function = self.calls.constructor_of(op)
        if function is None or op.name == "linalg.generic" or function.output not in ("Value", "Results"):
            return None
        if function.is_foreign:
            term = self.calls.term(op) if not op.regions else None
            self.foreign.update([op] if term else [])
            return term and Term(term.name, (*operands, *term.args[len(operands) :]))
        # The input's regions are numbered from 0.
        term = self.calls.outline(op, operands, [Term("Body", (-1, ()))] * len(op.regions))
        return Term("Result", (term, 0)) if term and function.output == "Results" else term


def _description(op: Operation, value: Term, operands: Sequence[Term], has_constructor: bool) -> list[_Fact]:
    """What the rules cannot read from the op's term."""
    facts: list[_Fact] = [
        ("planned", value),
        ("planned-op", value, op.name if _goes_by_name(op) else ""),
        ("planned-body", value, combiner_of(op)),
    ]
    for key, item in () if has_constructor else op.attributes.items():
        numbers = item if isinstance(item, tuple) else (item,)
        if all(type(number) is int for number in numbers):
            facts.append(("planned-attribute", value, key, numbers))
    if loops := loops_of(op):
        facts.append(("generic-loops", value, loops.extents, loops.result))
        facts += [("generic-operand", value, *pair) for pair in zip(operands, loops.operands, strict=True)]
    return facts


def _probing_rules(program: Program) -> list[Collection[str]]:
    """For each strategy rule that asks about classes, the ops that it names."""
    if all(rule.is_packaged for rule in program.rules.values()):
        return []
    ops = {*program.vocabulary.node_tables("Value", "Results")}
    rules = (command[1] for command in program.script_for("").commands if command.head == "rule")
    words = ({item.strip('"') for item in walk(query) if isinstance(item, str)} for query in rules)
    return [{word for word in own if word in ops or "." in word} for own in words if CLASS_OF in own]


def _goes_by_name(op: Operation) -> bool:
    """Whether the op's name says how its dimensions relate: no operand or body changes that."""
    if op.name == "tensor.pad":
        return op.is_decoded and used_values(op.regions[0]).isdisjoint(op.body.arguments)
    return op.name not in ("tensor.expand_shape", "tosa.slice") or len(op.operands) == 1
