"""Turns a function into a graph: nodes for each op that computes, none for those that only name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array, array_of, dtype_of
from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.errors import compiling
from eqsat_opt.backend.cuda.graph import Graph, Node
from eqsat_opt.backend.cuda.ops import control, indexing, named, operations, products, reductions, windows
from eqsat_opt.backend.cuda.ops.control import Item, Scope, leaves
from eqsat_opt.backend.cuda.ops.sites import Lowering, Site
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor
from eqsat_opt.dialects.tensor import is_memref
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Module, Operation, Value
from eqsat_opt.ir.types import Type

_MOST_NESTED_CALLS = 100
_CONSTANTS = (".constant", ".const", ".const_shape", ".dynamic_constant", ".unfoldable_constant")
_PLACEMENTS = ("sdy.sharding_constraint", "sdy.reshard", "@Sharding", "@annotate_device_placement")
_LOWERINGS: dict[str, Lowering] = {
    **operations.LOWERINGS,
    **indexing.LOWERINGS,
    **reductions.LOWERINGS,
    **windows.LOWERINGS,
    **products.LOWERINGS,
    **named.LOWERINGS,
}


@dataclass
class Function:
    op: Operation
    inputs: Sequence[Buffer]
    graph: Graph
    checks: list[tuple[Operation, int]] = field(default_factory=list)
    """The program's assertions, with how many operands each has. Those are the graph's last outputs."""


def lower(module: Module, function: Operation, shapes: Sequence[tuple[int, ...]] | None = None) -> Function:
    """`shapes` are those of the inputs, if it is about to be run. Otherwise their types must be static."""
    types = entry.input_types(module, function)
    if memrefs := [value.type for value in function.body.arguments if is_memref(value.type)]:
        raise Error(f"kernels take tensors, not {memrefs[0]}", function.location)
    if shapes is not None:
        types = [replace(type, shape=shape, bounds=()) for type, shape in zip(types, shapes, strict=True)]
    inputs = [_input(type, function) for type in types]
    count = len(function.attributes["function_type"][0])
    variables = dict(zip(entry.input_globals(module, function), inputs[count:], strict=True))
    tracer = _Tracer(entry.Symbols(module), dict(variables), checks=None if shapes is None else [])
    results = leaves(tracer.inline(function, inputs[:count]))
    checks = tracer.checks or []
    graph = Graph(tracer.nodes, [*results, *(x for _, operands in checks for x in operands)])
    return Function(function, inputs, graph, [(op, len(operands)) for op, operands in checks])


def _input(type: Type, function: Operation) -> Buffer:
    try:
        dtype_of(type)
        if not type.is_static:
            raise Error(f"kernels need static shapes, but it takes {type}")
    except Error as error:
        name = function.attributes["sym_name"]
        raise Error(f"cannot compile @{name} for CUDA: {error.message}", function.location) from None
    return Buffer(type)


@dataclass
class _Tracer:
    symbols: entry.Symbols
    variables: dict[Operation, Tensor]
    checks: list[tuple[Operation, Sequence[Tensor]]] | None = None
    """None where the host could not test them afterwards."""
    nodes: list[Node] = field(default_factory=list)
    depth: int = 0
    constants: dict[Literal, Tensor] = field(default_factory=dict)

    def nested(self) -> "_Tracer":
        return replace(self, nodes=[], checks=None)

    def inline(self, function: Operation, arguments: Sequence[Item]) -> Sequence[Item]:
        if not entry.has_body(function):
            raise Error("the function that it calls has no body")
        if self.depth > _MOST_NESTED_CALLS:
            raise Error("calls are nested too deeply")
        return replace(self, depth=self.depth + 1).run(function, function.body, arguments, {})

    def run(self, owner: Operation, block: Block, arguments: Sequence[Item], scope: Scope) -> Sequence[Item]:
        _bind(scope, block.arguments, arguments)
        for op in block.operations:
            if op.name == "util.global.address":
                continue
            if op.name in _PLACEMENTS and op.operands and op.operands[0] in scope:
                scope.update(dict.fromkeys(op.results, scope[op.operands[0]]))
                continue
            with compiling(op):
                if variable := self.symbols.loaded_global(op):
                    _bind(scope, op.results, [self._variable(variable)])
                    continue
                operands = _looked_up(scope, op.operands)
                if op.name.endswith((".return", ".yield")):
                    return operands
                _bind(scope, op.results, self.results(op, operands, scope))
        raise Error(f"the body of this '{owner.name}' does not end with a return", owner.location)

    def results(self, op: Operation, operands: Sequence[Item], scope: Scope) -> Sequence[Item]:
        name = op.name.replace("mhlo.", "stablehlo.")
        if name == "stablehlo.custom_call":
            name = f"@{op.attributes['call_target_name']}"
        if name.endswith(".call") or name == "stablehlo.composite":
            callee = op.attributes.get("callee") or op.attributes["decomposition"]
            return self.inline(self.symbols.meant(op, callee), operands)
        if name.endswith(".optimization_barrier") or name in _PLACEMENTS:
            return operands
        if name.endswith(_CONSTANTS):
            return [self._constant(next(iter(op.attributes.values())))]
        if name in control.LOWERINGS:
            return control.LOWERINGS[name](self, op, operands, scope)
        if name == "stablehlo.get_tuple_element" and isinstance(operands[0], tuple):
            return [operands[0][op.attributes["index"]]]
        tensors = _tensors(operands)
        if name.startswith(("check.", "@check.", "@shape_assertion")):
            if self.checks is None:
                raise Error("only eqsat-run tests assertions, and only outside loops and branches")
            self.checks.append((op, tensors))
            return [Splat(value.type, np.array(True)) for value in op.results]
        captures = op.captures()
        captured = dict(zip(captures, _tensors(_looked_up(scope, captures)), strict=True))
        site = Site(
            op, tensors, captured, self.nodes, lambda at: _known(op.operands[at], scope).ravel().tolist()
        )
        found = self._lowering(name)(site)
        return [found] if isinstance(found, Buffer | Splat) else found

    def _lowering(self, name: str) -> Lowering:
        if name == "chlo.constant_like":
            return lambda site: operations.broadcast(
                site, self._constant(site["value"]).reshaped(site.type(())), (), site.operands[0].shape
            )
        if scalars.is_elementwise(name):
            return operations.elementwise
        if lowering := _LOWERINGS.get(name) or _WITHOUT_NODES.get(name):
            return lowering
        raise Error(f"there is no kernel for {f'its target {name}' if name[0] == '@' else 'this op'}")

    def _variable(self, variable: Operation) -> Tensor:
        if variable not in self.variables:
            literal = variable.attributes.get("initial_value")
            if literal is None:
                raise Error("the global that it loads has no initial value")
            if any(_may_store(op, variable) for op in self.symbols.module.body.walk()):
                raise Error("the global that it loads may be changed by a store")
            self.variables[variable] = self._constant(literal)
        return self.variables[variable]

    def _constant(self, literal: Literal) -> Tensor:
        if literal not in self.constants:
            type = literal.type
            stored = literal if literal.splat is None else Literal(literal.splat, Type(type.element))
            array = array_of(stored, self.symbols.module.metadata)
            self.constants[literal] = (
                Splat(type, array.reshape(())) if array.size == 1 else Buffer(type, array.tobytes())
            )
        return self.constants[literal]


def _may_store(op: Operation, variable: Operation) -> bool:
    is_named = op.name == "util.global.store" and variable.attributes["sym_name"] in (op.written or "")
    return is_named or op.name == "util.global.store.indirect"


def _looked_up(scope: Scope, values: Sequence[Value]) -> list[Item]:
    if any(value not in scope for value in values):
        raise Error("an operand has no value on the device")
    return [scope[value] for value in values]


def _bind(scope: Scope, names: Sequence[Value], items: Sequence[Item]) -> None:
    if len(names) != len(items):
        raise Error(f"it has {len(items)} values where {len(names)} are declared")
    for name, item in zip(names, items, strict=True):
        if not isinstance(item, tuple) and not name.type.element.startswith("!tosa.shape"):
            # On the device, a scalar and a tensor of rank 0 are the same.
            type = replace(item.type, container=name.type.container)
            if not name.type.is_compatible_with(type):
                raise Error(f"it has a {item.type} where {name.type} is declared")
        scope[name] = item


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    if any(isinstance(item, tuple) for item in items):
        raise Error("it cannot take a tuple or a token")
    return leaves(items)


def _known(value: Value, scope: Scope) -> Array:
    """A size or a shape, which must follow from constants and from the shapes of tensors."""
    match scope.get(value), value.definer:
        case Splat(type, element), _:
            return np.broadcast_to(element, type.shape)
        case Buffer(type) as buffer, _ if buffer.storage.data is not None:
            return np.frombuffer(buffer.storage.data, dtype_of(type)).reshape(type.shape)
        case _, Operation() as op if op.is_decoded and not op.regions and op.dialect not in ("func", "util"):
            from eqsat_opt.backend.interpreter import evaluate

            return evaluate(op, [_known(operand, scope) for operand in op.operands])[op.results.index(value)]
    raise Error("kernels need static shapes, but one of its sizes depends on data")


def _empty(site: Site) -> Splat:
    """Any value will do, and a splat costs nothing."""
    return Splat.zeros(site.sized_type())


def _extent(site: Site, dim: int) -> Splat:
    x, type = site.operands[0], site.type(())
    if dim not in range(len(x.shape)):
        raise Error(f"{x.type} has no dimension {dim}")
    return Splat(type, np.array(x.shape[dim], dtype_of(type)))


_WITHOUT_NODES: dict[str, Lowering] = {
    "tensor.empty": _empty,
    "flow.tensor.tie_shape": lambda site: site.operands[0],
    "tensor.dim": lambda site: _extent(site, site.known(1)[0]),
    "stablehlo.get_dimension_size": lambda site: _extent(site, site["dimension"]),
}
