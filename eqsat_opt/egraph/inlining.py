"""Replaces calls of private functions by their bodies, where a rule file asks for it.

A block is loaded as a whole, so this happens before loading.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.signatures import element_of
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.ir.cloning import clone_operations
from eqsat_opt.ir.operations import Block, Module, Operation, Style, Value
from eqsat_opt.ir.regions import open_blocks, replace_for_good
from eqsat_opt.ir.symbols import mentioned_symbols, symbol_name, symbols_in
from eqsat_opt.ir.types import Type

# Beyond this depth of calls, a function is left as it is.
_MAX_DEPTH = 100
# An attribute of an argument or a result that says something, as a sharding does.
_BINDING_ATTRIBUTE = r'(?<![\w.])(?!jax\.|mhlo\.layout_mode ?= ?"default")[\w.]+ ?='


def inline_as_asked(module: Module, program: Program) -> None:
    callers = {request[0]: request[-1] for request in program.vocabulary.requests["inline-op"] if request}
    if callers:
        _inline(module, lambda symbols: _OpInliner(symbols, callers))
    if (most_ops := program.inlining_limit) is not None:
        _inline(module, lambda symbols: _Inliner(symbols, most_ops))


def _inline(module: Module, inliner_for: Callable[[Block], "_Inliner"]) -> None:
    """It drops the private functions that lose all their uses."""
    nested = [op.regions[0] for op in module.body.walk() if op.name == "builtin.module" and op.regions]
    for region in (module.body, *nested):
        for block in region.blocks:
            inliner = inliner_for(block)
            for function in inliner.functions.values():
                inliner.finish(function, 0)
            if inliner.inlined:
                private = {op for op in inliner.inlined if op.attributes["sym_visibility"] == "private"}
                _drop_unused(module, block, private)


class _Inliner:
    """Inlines the functions with at most `most_ops` ops or one call.

    Callees are finished first, so that a size counts what they have inlined.
    """

    def __init__(self, symbols: Block, most_ops: int) -> None:
        self.most_ops = most_ops
        self.functions = {
            op.attributes["sym_name"]: op
            for op in symbols.operations
            if op.name == "func.func" and op.is_decoded and op.regions
        }
        calls = (
            op for function in self.functions.values() for op in function.walk() if op.name == "func.call"
        )
        self.call_counts = Counter(op.attributes.get("callee") for op in calls)
        self.can_inline: dict[Operation, bool] = {}
        """False too while a function is being finished, which stops recursion."""
        self.inlined: set[Operation] = set()

    def finish(self, function: Operation, depth: int) -> bool:
        """Inlines into `function`, and says whether it can be inlined itself."""
        if function not in self.can_inline and depth < _MAX_DEPTH:
            self.can_inline[function] = False
            replacements: dict[Value, Value] = {}
            for block in self._blocks(function):
                block.operations = [
                    new for op in block.operations for new in self._expanded(op, replacements, depth)
                ]
            # A function that returns its argument makes a chain.
            replace_for_good(function.regions[0], replacements)
            self.can_inline[function] = self._is_worth_inlining(function)
        return self.can_inline.get(function, False)

    def _blocks(self, function: Operation) -> list[Block]:
        return list(open_blocks(function.regions[0]))

    def _expanded(self, op: Operation, replacements: dict[Value, Value], depth: int) -> list[Operation]:
        callee = self.functions.get(op.attributes.get("callee")) if op.name == "func.call" else None
        if callee is None or op.extra_attributes or not self.finish(callee, depth + 1):
            return [op]
        signature = [[value.type for value in values] for values in (op.operands, op.results)]
        if signature != [list(types) for types in callee.attributes["function_type"]]:
            return [op]
        body, results = self._body(callee, op.operands)
        replacements |= zip(op.results, results, strict=True)
        return body

    def _body(self, callee: Operation, operands: list[Value]) -> tuple[list[Operation], list[Value]]:
        self.inlined.add(callee)
        *body, terminator = clone_operations(
            callee.body.operations, dict(zip(callee.body.arguments, operands, strict=True))
        )
        for inner in body:
            # Only a function's own block may leave out the `func.`.
            if inner.name == "func.call" and (inner.written or "").startswith("call"):
                inner.written = f"func.{inner.written}"
        return body, terminator.operands

    def _is_worth_inlining(self, function: Operation) -> bool:
        ops, attributes = list(function.regions[0].walk()), function.attributes
        return (
            attributes["sym_visibility"] == "private"
            and (len(ops) <= self.most_ops or self.call_counts[attributes["sym_name"]] == 1)
            and not function.extra_attributes
            and not re.search(_BINDING_ATTRIBUTE, attributes["arg_attrs"] + attributes["res_attrs"])
            and _is_one_block(function)
            and all(map(_means_the_same_anywhere, ops))
            and not any(op.attributes.get("callee") == attributes["sym_name"] for op in ops)
        )


class _OpInliner(_Inliner):
    """Inlines at the ops that `callers` lists, each with the attribute that names its function."""

    def __init__(self, symbols: Block, callers: Mapping[str, str]) -> None:
        super().__init__(symbols, 0)
        self.callers = callers

    def _blocks(self, function: Operation) -> list[Block]:
        """The body takes the op's place, and so crosses no boundary."""
        return [block for op in function.walk() for region in op.regions for block in region.blocks]

    def _expanded(self, op: Operation, replacements: dict[Value, Value], depth: int) -> list[Operation]:
        if op.name not in self.callers:
            return [op]
        key = self.callers[op.name]
        callee = self.functions.get(op.attributes.get(key) or symbol_name(op.extra_attributes.get(key, "")))
        if callee is None or not self.finish(callee, depth + 1):
            return [op]
        arguments, results = callee.attributes["function_type"]
        if (len(arguments), len(results)) != (len(op.operands), len(op.results)):
            return [op]
        before, operands = _casts(op, op.operands, arguments)
        body, returned = self._body(callee, operands)
        after, returned = _casts(op, returned, [value.type for value in op.results])
        replacements |= zip(op.results, returned, strict=True)
        return [*before, *body, *after]

    def _is_worth_inlining(self, function: Operation) -> bool:
        return _is_one_block(function)


def _casts(at: Operation, values: list[Value], types: Sequence[Type]) -> tuple[list[Operation], list[Value]]:
    """TensorFlow lets a call's types be more or less static than its function's."""
    ops, cast = [], []
    for value, type in zip(values, types, strict=True):
        if value.type != type:
            attributes = {"element": element_of(type).element}
            ops.append(
                Operation("tf.Cast", [value], [Value(type)], at.location, attributes, style=Style(True))
            )
        cast.append(value if value.type == type else ops[-1].results[0])
    return ops, cast


def _is_one_block(function: Operation) -> bool:
    last = function.body.operations[-1:]
    return len(function.regions[0].blocks) == 1 and [op.name for op in last] == ["func.return"]


def _means_the_same_anywhere(op: Operation) -> bool:
    """An op that we do not know may depend on its function, as an allocation on the stack does."""
    is_known = op.is_decoded and op.name in FORMS and op.dialect != "affine" and op.name != "memref.alloca"
    return is_known or op.name == "sdy.sharding_constraint"


def _drop_unused(module: Module, block: Block, candidates: set[Operation]) -> None:
    others = [op for op in module.body.walk() if op in candidates]
    inside = {inner for op in others for inner in op.walk()}
    named = {name for op in module.body.walk() if op not in inside for name in mentioned_symbols(op)}
    named.update(symbols_in(" ".join(module.aliases.values())))
    while used := [op for op in others if op.attributes["sym_name"] in named]:
        others = [op for op in others if op not in used]
        named = {name for op in used for inner in op.regions[0].walk() for name in mentioned_symbols(inner)}
    dropped = set(others)
    block.operations = [op for op in block.operations if op not in dropped]
