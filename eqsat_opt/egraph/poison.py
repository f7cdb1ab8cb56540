"""Keeps the poison and the traps of arith from reaching values that they did not reach in the input.

The e-graph unites `(x + p) - p` with `x`, but the first is poison wherever `p` is. So a class may depend
only on the risks that each of its values had. A risk is a value from outside, an op that is not defined
everywhere, or a flag. Sets of risks are bits.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import cast

from eqsat_opt.egraph.extraction import Choice, Problem, computable
from eqsat_opt.egraph.options import Option, Options
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.operations import Operation, Value

FLAGS = frozenset({"nsw", "nuw", "nnan", "ninf"})
"""Those that make poison."""

_DIALECTS = ("arith.", "math.")
_SELECT = "arith.select"
_SHIFT = re.compile(r"arith\.sh\w+")
_DIVISION = re.compile(r"arith\.(\w*div|rem)[su]i")
# A select passes on the poison of one arm only, so it is a risk of its own.
_ALWAYS_RISKY = ("arith.fptosi", "arith.fptoui", "math.ipowi", "tensor.extract", _SELECT)


def harmless_choices(reading: BlockReading, choose: Callable[[Problem], list[Choice]]) -> list[Choice]:
    """Those that add no risk, apart from flags, which can be dropped. If none is left, it chooses again."""
    choices = choose(reading.problem)
    if not (choices and _has_arithmetic(reading)):
        return choices
    risks = _Risks(reading)
    return list(filter(risks.admit, choices)) or list(filter(risks.admit, choose(risks.least_exposed())))


def overexposed(reading: BlockReading, choice: Choice) -> set[ClassId]:
    """The classes whose chosen op must give up the flags that make poison."""
    if not _has_arithmetic(reading):
        return set()
    flagged = {
        owner: key
        for owner, option in choice.items()
        if option.call and (key := _flag_key(owner, option.node, option.call.attributes))
    }
    if not flagged:
        return set()
    risks = _Risks(reading)
    bits = {owner: risks.bit(key) for owner, key in flagged.items() if key in risks.numbers or key[0]}
    gained = risks.gained(choice, bits)
    return {owner for owner, bit in bits.items() if bit & gained}


def _has_arithmetic(reading: BlockReading) -> bool:
    names = {op.name for op in reading.scope.terms} - {"arith.constant"}
    return any(name.startswith(_DIALECTS) for name in names)


def _flag_key(
    owner: ClassId, node: Node | None, attributes: Mapping[str, object]
) -> tuple[Node | None, ClassId] | None:
    """Equal sums overflow on different inputs, whereas a NaN or an infinity is the same in any form."""
    if attributes.get("overflowFlags"):
        return node, owner
    flags = attributes.get("fastmath")
    return (None, owner) if isinstance(flags, frozenset) and flags & FLAGS else None


class _Risks:
    def __init__(self, reading: BlockReading) -> None:
        self.reading = reading
        self.numbers: dict[Hashable, int] = {}
        """The key of a value from outside, and of a risky op, is its class."""
        self.allowed: dict[ClassId, int] = {}
        """What all the input's values in a class depend on."""
        self.before: dict[Value, int] = {}
        self.masked: dict[Value, int] = {}
        """The risks of a select's arms."""
        terms = reading.scope.terms
        feeding: set[Value] = set()
        for op in reversed(terms):
            if op.name.startswith(_DIALECTS) or not feeding.isdisjoint(op.results):
                feeding.update(op.operands, op.captures())
        for value in reading.scope.numbers:
            if value.definer not in terms:
                owner = reading.class_of(value)
                is_blank = value.definer is not None and value.definer.name == "tensor.empty"
                is_risk = value in feeding and not is_blank and not self._constants(owner)
                self._note(value, self.bit(owner) if is_risk else 0)
        for op in terms:
            self._add_op(op)

    def bit(self, key: Hashable) -> int:
        return 1 << self.numbers.setdefault(key, len(self.numbers))

    def _note(self, value: Value, risks: int) -> None:
        owner = self.reading.class_of(value)
        self.before[value] = risks
        self.allowed[owner] = self.allowed[owner] & risks if owner in self.allowed else risks

    def _add_op(self, op: Operation) -> None:
        reading, result, operands = self.reading, op.results[0], [*op.operands, *op.captures()]
        owner, risks = reading.class_of(result), 0
        if op.name == _SELECT:
            operands, arms = operands[:1], operands[1:]
            self.masked[result] = 0
            for arm in arms:
                self.masked[result] |= self.before[arm] | self.masked.get(arm, 0)
            # If it equals an earlier value, the rules have found which arm it takes.
            risks = self.masked[result] & self.allowed.get(owner, 0)
        for value in operands:
            risks |= self.before.get(value, 0)
        if self._is_risky(op.name, map(reading.class_of, op.operands)):
            risks |= self.bit(owner)
        if _flag_key(owner, None, op.attributes):
            node = reading.snapshot.node_of(reading.scope.terms[op], reading.scope.numbers)
            risks |= self.bit(_flag_key(owner, node, op.attributes))
        for value in op.results:
            self._note(value, risks)

    def _constants(self, owner: ClassId) -> list[Node]:
        return [node for node in self.reading.snapshot.classes.get(owner, ()) if node.name == "Constant"]

    def _is_risky(self, name: str, operands: Iterable[ClassId]) -> bool:
        is_shift = _SHIFT.fullmatch(name)
        if not (is_shift or _DIVISION.fullmatch(name)):
            return name in _ALWAYS_RISKY
        _, right = operands
        width = self.reading.snapshot.types[right].element_bits
        for constant in self._constants(right):
            match constant.args[1]:
                case ("Splat", (("Int", (int(number),)), _)):
                    return number not in range(width) if is_shift else number <= 0
        return True

    def _own(self, owner: ClassId) -> int:
        """The risk that the class itself is, if all its values are."""
        return self.bit(owner) & self.allowed[owner] if owner in self.numbers else 0

    def _of(self, owner: ClassId, option: Option, known: Mapping[ClassId, int]) -> int:
        """Without its flags. A new op is as well defined as the one that it replaces."""
        call = option.call
        is_risky = option.node is None or (call and self._is_risky(call.name, call.operands))
        risks = self._own(owner) if is_risky else 0
        for child in call.operands[:1] if call and call.name == _SELECT else option.children:
            risks |= known[child]
        return risks

    def gained(self, choice: Choice, flags: Mapping[ClassId, int]) -> int:
        after: dict[ClassId, int] = {}
        gained = 0
        for owner, option in choice.items():
            risks = after[owner] = self._of(owner, option, after) | flags.get(owner, 0)
            gained |= risks & ~self.allowed.get(owner, risks)
        return gained

    def admit(self, choice: Choice) -> bool:
        return not self.gained(choice, {})

    def least_exposed(self) -> Problem:
        """The problem with only those options of each class that have its fewest risks."""
        graph = computable(self.reading.problem)
        least: dict[ClassId, int] = {}

        def risks_of(owner: ClassId, option: Option) -> int:
            """A select that stands for no select counts its arms, or a cycle through it could seem best."""
            arms = () if self._own(owner) else option.children
            return reduce(or_, map(least.__getitem__, arms), self._of(owner, option, least))

        has_changed = True
        while has_changed:
            has_changed = False
            for owner, options in graph.items():
                ready = (option for option in options if all(child in least for child in option.children))
                risks = min((risks_of(owner, option) for option in ready), key=int.bit_count)
                if owner not in least or risks.bit_count() < least[owner].bit_count():
                    least[owner], has_changed = risks, True
        narrowed = {
            owner: [option for option in options if not risks_of(owner, option) & ~least[owner]]
            for owner, options in graph.items()
        }
        return replace(self.reading.problem, options=cast(Options, narrowed))
