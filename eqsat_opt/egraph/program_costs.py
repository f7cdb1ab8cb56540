"""The cost of ops in the IR, and of whole modules: as a number, or as a formula in the dynamic extents."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.egraph.affine_attributes import affine_in_use
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.costs import FREE, body_flops, call_cost, constant_cost, generic_cost
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.operations import Module, Operation, Value
from eqsat_opt.ir.types import DYNAMIC, Type


@dataclass
class Prices:
    """What rule files and callers change about the built-in costs."""

    factors: Mapping[str, int]
    """It has every op with a constructor."""
    stated: dict[Operation, int] = field(default_factory=dict)
    forbidden: set[Operation] = field(default_factory=set)
    by_text: dict[tuple[str, Source], int] = field(default_factory=dict)
    """An op's text settles its built-in cost, and a model has few texts."""

    def weight(self, ops: set[Operation]) -> tuple[int, int]:
        """Fewer forbidden ops are better at any cost."""
        return len(ops & self.forbidden), operations_cost(ops, self)


def operations_cost(ops: Iterable[Operation], prices: Prices, extent: Any = DYNAMIC) -> int:
    """Each op counts once, however often its block runs."""
    return sum(_operation_cost(op, prices, extent) for op in ops)


def _operation_cost(op: Operation, prices: Prices, extent: Any) -> int:
    if op in prices.stated:
        return prices.stated[op]
    if not (text := op.whole_text) or extent is not DYNAMIC:
        return _built_in_cost(op, prices, extent)
    key = text, op.location.source
    if key not in prices.by_text:
        prices.by_text[key] = _built_in_cost(op, prices, extent)
    return prices.by_text[key]


def _built_in_cost(op: Operation, prices: Prices, extent: Any) -> int:
    if op.results and (literal := constant_of(op.results[0])):
        return constant_cost(literal.type, literal.splat is not None)
    operands, results = _types(op.operands, extent), _types(op.results, extent)
    if op.name == "linalg.generic" and op.is_decoded:
        maps = op.attributes["indexing_maps"]
        dims = [[getattr(expr, "position", None) for expr in map.results] for map in maps]
        return generic_cost(list(zip(operands, dims, strict=True)), body_flops(op.body))
    is_pure = FORMS[op.name].is_pure if op.name in FORMS else op.name in prices.factors
    if is_pure and op.is_decoded and op.name not in FREE and op.results:
        return prices.factors.get(op.name, 1) * call_cost(op.name, op.attributes, operands, results)
    inner = (inner for region in op.regions for block in region.blocks for inner in block.operations)
    return operations_cost(inner, prices, extent) + _start_cost(op, operands)


def _start_cost(op: Operation, operands: list[Type]) -> int:
    """An `affine.for` applies the map of its lower bound. If it runs once, that is what is left of it."""
    span = operand_spans(op).get("lowerBoundMap")
    return 0 if span is None else call_cost("affine.apply", {}, operands[span], [INDEX])


def _types(values: Sequence[Value], extent: Any) -> list[Type]:
    types = [value.type for value in values]
    if extent is DYNAMIC:
        return types
    return [
        replace(type, shape=tuple(extent if size == DYNAMIC else size for size in type.shape))
        for type in types
    ]


def module_cost(module: Module, prices: Prices, extent: Any = DYNAMIC) -> int:
    """The cost of the pure ops and the affine maps and sets. A private function counts for each call."""
    ops = [op for block in module.body.blocks for op in block.operations]
    repeats = sum((runs - 1) * _operation_cost(op, prices, extent) for op, runs in _runs(module) if runs > 1)
    return operations_cost(ops, prices, extent) + repeats + sum(item.cost for item in affine_in_use(module))


def _runs(module: Module) -> Iterable[tuple[Operation, int]]:
    """How often each function runs, if each public one is called once."""
    functions = {
        op.attributes["sym_name"]: op for op in module.body.walk() if op.name == "func.func" and op.is_decoded
    }
    calls = {
        name: [op.attributes.get("callee") for op in function.walk()] for name, function in functions.items()
    }
    callers = Counter(callee for callees in calls.values() for callee in callees if callee in functions)
    runs = {
        name: int(not callers[name] or op.attributes["sym_visibility"] != "private")
        for name, op in functions.items()
    }
    pending = [name for name in functions if not callers[name]]
    while pending:
        caller = pending.pop()
        for callee in filter(functions.__contains__, calls[caller]):
            runs[callee] += runs[caller]
            callers[callee] -= 1
            pending += [] if callers[callee] else [callee]
    return zip(functions.values(), runs.values(), strict=True)


def symbolic_cost(modules: Sequence[Module], prices: Prices) -> str | None:
    """The cost as a polynomial in `n`, which stands for every dynamic extent; None if there is none."""
    if all(
        value.type.is_static
        for module in modules
        for op in module.body.walk()
        for value in (*op.operands, *op.results)
    ):
        return None
    import sympy

    n = sympy.Symbol("n", positive=True, integer=True)
    return str(sympy.expand(sum(module_cost(module, prices, n) for module in modules)))
