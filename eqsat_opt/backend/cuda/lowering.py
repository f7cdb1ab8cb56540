"""Turns a function into a graph: nodes for each op that computes, none for those that only name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import array_of, dtype_of, integer_range
from eqsat_opt.backend.cuda import indexing, operations, products, reductions, scalars, structured, windows
from eqsat_opt.backend.cuda.errors import compiling
from eqsat_opt.backend.cuda.graph import Control, Graph, Node, Operand, While
from eqsat_opt.backend.cuda.sites import Lowering, Site
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.dialects.tensor import is_memref
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Module, Operation, Value
from eqsat_opt.ir.types import DYNAMIC, Type

type Item = Tensor | tuple[Item, ...]
"""What an SSA value stands for. A token is an empty tuple."""
type Scope = dict[Value, Item]

_MOST_NESTED_CALLS = 100
_COMPILE_TIME_ONLY = ("util.global.address", "tosa.const_shape")
_CONSTANTS = (".constant", ".const", ".unfoldable_constant")
_PLACEMENTS = ("sdy.sharding_constraint", "sdy.reshard", "@Sharding", "@annotate_device_placement")
_LOWERINGS: dict[str, Lowering] = {
    **operations.LOWERINGS,
    **indexing.LOWERINGS,
    **reductions.LOWERINGS,
    **windows.LOWERINGS,
    **products.LOWERINGS,
    "linalg.generic": structured.generic,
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
    tracer = _Tracer(module, dict(variables), checks=None if shapes is None else [])
    results = _leaves(tracer.inline(function, inputs[:count]))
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
    module: Module
    variables: dict[Operation, Tensor]
    checks: list[tuple[Operation, Sequence[Tensor]]] | None = None
    """None where the host could not test them afterwards."""
    nodes: list[Node] = field(default_factory=list)
    depth: int = 0
    constants: dict[Literal, Tensor] = field(default_factory=dict)
    callees: dict[Operation, Operation] = field(default_factory=dict)

    def inline(self, function: Operation, arguments: Sequence[Item]) -> Sequence[Item]:
        if function.name not in FUNCTIONS or not function.regions:
            raise Error("the function that it calls has no body")
        if self.depth > _MOST_NESTED_CALLS:
            raise Error("calls are nested too deeply")
        return replace(self, depth=self.depth + 1).run(function, function.body, arguments, {})

    def run(self, owner: Operation, block: Block, arguments: Sequence[Item], scope: Scope) -> Sequence[Item]:
        _bind(scope, block.arguments, arguments)
        for op in block.operations:
            if op.name in _COMPILE_TIME_ONLY:
                continue
            if op.name in _PLACEMENTS and op.operands and op.operands[0] in scope:
                scope.update(dict.fromkeys(op.results, scope[op.operands[0]]))
                continue
            with compiling(op):
                if variable := entry.loaded_global(self.module, op):
                    _bind(scope, op.results, [self._variable(variable)])
                    continue
                operands = _looked_up(scope, op.operands[:1] if op.name == "tosa.reshape" else op.operands)
                if op.name.endswith((".return", ".yield")):
                    return operands
                _bind(scope, op.results, self._results(op, operands, scope))
        raise Error(f"the body of this '{owner.name}' does not end with a return", owner.location)

    def _results(self, op: Operation, operands: Sequence[Item], scope: Scope) -> Sequence[Item]:
        name = op.name.replace("mhlo.", "stablehlo.")
        if name == "stablehlo.custom_call":
            name = f"@{op.attributes['call_target_name']}"
        if name.endswith(".call") or name == "stablehlo.composite":
            callee = op.attributes.get("callee") or op.attributes["decomposition"]
            if op not in self.callees:
                self.callees[op] = entry.symbol(self.module, op, callee)
            return self.inline(self.callees[op], operands)
        if name.endswith(".optimization_barrier") or name in _PLACEMENTS:
            return operands
        if name.endswith(_CONSTANTS):
            return [self._constant(next(iter(op.attributes.values())))]
        match name, operands:
            case "stablehlo.tuple", _:
                return [tuple(operands)]
            case "stablehlo.get_tuple_element", [tuple(elements)]:
                return [elements[op.attributes["index"]]]
            case "stablehlo.create_token" | "stablehlo.after_all", _:
                return [()]
            case "stablehlo.while", _:
                return self._while(op, operands, scope)
            case "stablehlo.if" | "stablehlo.case", [Buffer() | Splat() as selector]:
                return self._branch(op, selector, scope)
        tensors = _tensors(operands)
        if name.startswith(("check.", "@check.", "@shape_assertion")):
            if self.checks is None:
                raise Error("only eqsat-run tests assertions, and only outside loops and branches")
            self.checks.append((op, tensors))
            return [Splat(value.type, np.array(True)) for value in op.results]
        captures = op.captures()
        site = Site(
            op, tensors, dict(zip(captures, _tensors(_looked_up(scope, captures)), strict=True)), self.nodes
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

    def _graph(self, op: Operation, region: int, arguments: Sequence[Item], scope: Scope) -> Graph:
        inner = replace(self, nodes=[], checks=None)
        return Graph(inner.nodes, _leaves(inner.run(op, op.regions[region].blocks[0], arguments, scope)))

    def _while(self, op: Operation, operands: Sequence[Item], scope: Scope) -> Sequence[Item]:
        """A value that the body only passes on is used from outside, and is no part of the state."""
        block = op.regions[1].blocks[0]
        passed = zip(block.arguments, block.operations[-1].operands, operands, strict=True)
        items = [item if given is returned else _fresh(item) for given, returned, item in passed]
        condition, body = (self._graph(op, region, items, scope) for region in (0, 1))
        triples = zip(_leaves(operands), _leaves(items), body.outputs, strict=True)
        changing = [triple for triple in triples if triple[0] is not triple[1]]
        if any(x.shape != start.shape for start, _, x in changing) or len(condition.outputs) != 1:
            raise Error("its body must keep the shapes of its values, and its condition must give one")
        body.outputs = [x for _, _, x in changing]
        state = [x for _, x, _ in changing if isinstance(x, Buffer)]
        starts, results = [start for start, _, _ in changing], [Buffer(x.type) for x in state]
        node = While(
            op=op,
            kind="control",
            operands=[*map(Operand, starts), *_captured([condition, body], state)],
            results=results,
            graphs=[condition, body],
            state=state,
            trips=_trip_count(condition, body, dict(zip(state, starts, strict=True))),
        )
        self.nodes.append(node)
        return _replaced(items, dict(zip(state, results, strict=True)))

    def _branch(self, op: Operation, selector: Tensor, scope: Scope) -> Sequence[Item]:
        """The branches of an `if` are turned round, so that its condition indexes them."""
        regions = range(len(op.regions))[:: -1 if op.name.endswith(".if") else 1]
        if isinstance(selector, Splat):
            chosen = regions[int(selector.value) if int(selector.value) in regions else -1]
            return self.run(op, op.regions[chosen].blocks[0], (), scope)
        graphs = [self._graph(op, region, (), scope) for region in regions]
        if len({tuple(x.shape for x in graph.outputs) for graph in graphs}) > 1:
            raise Error("its branches must give values of the same shapes")
        items = [_fresh(scope[value]) for value in op.regions[regions[-1]].blocks[0].operations[-1].operands]
        results = [x for x in _leaves(items) if isinstance(x, Buffer)]
        operands = [Operand(selector), *_captured(graphs, ())]
        self.nodes.append(Control(op=op, kind="control", operands=operands, results=results, graphs=graphs))
        return items

    def _variable(self, variable: Operation) -> Tensor:
        if variable not in self.variables:
            literal = variable.attributes.get("initial_value")
            if literal is None:
                raise Error("the global that it loads has no initial value")
            if any(_may_store(op, variable) for op in self.module.body.walk()):
                raise Error("the global that it loads may be changed by a store")
            self.variables[variable] = self._constant(literal)
        return self.variables[variable]

    def _constant(self, literal: Literal) -> Tensor:
        if literal not in self.constants:
            type = literal.type
            stored = literal if literal.splat is None else Literal(literal.splat, Type(type.element))
            array = array_of(stored, self.module.metadata)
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
        if not isinstance(item, tuple):
            # On the device, a scalar and a tensor of rank 0 are the same.
            type = replace(item.type, container=name.type.container)
            if not name.type.is_compatible_with(type):
                raise Error(f"it has a {item.type} where {name.type} is declared")
        scope[name] = item


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    if any(isinstance(item, tuple) for item in items):
        raise Error("it cannot take a tuple or a token")
    return _leaves(items)


def _leaves(items: Sequence[Item]) -> list[Tensor]:
    return [x for item in items for x in (_leaves(item) if isinstance(item, tuple) else [item])]


def _fresh(item: Item) -> Item:
    return tuple(map(_fresh, item)) if isinstance(item, tuple) else Buffer(item.type)


def _replaced(items: Sequence[Item], new: dict[Buffer, Buffer]) -> tuple[Item, ...]:
    return tuple(
        _replaced(item, new)
        if isinstance(item, tuple)
        else new.get(item, item)
        if isinstance(item, Buffer)
        else item
        for item in items
    )


def _captured(graphs: Sequence[Graph], own: Sequence[Buffer]) -> list[Operand]:
    defined = {*own, *(result for graph in graphs for result in graph.producers())}
    used = [buffer for graph in graphs for node in graph.nodes for buffer in node.buffers]
    used += [x.storage for graph in graphs for x in graph.outputs if isinstance(x, Buffer)]
    return [Operand(buffer) for buffer in dict.fromkeys(used) if buffer not in defined]


def _trip_count(condition: Graph, body: Graph, starts: dict[Buffer, Tensor]) -> int | None:
    """For a loop that counts up between constants. The host then need not wait for the condition."""

    def with_constant(graph: Graph, output: Tensor, name: str) -> tuple[Node, Tensor, int] | None:
        node = graph.producers().get(output.storage) if isinstance(output, Buffer) else None
        if node and node.op.name.endswith(name):
            x, constant = sorted(
                (each.tensor for each in node.operands),
                key=lambda x: name == "hlo.add" and isinstance(x, Splat),
            )
            if isinstance(constant, Splat) and constant.element.is_integer:
                return node, x, int(constant.value)
        return None

    if not (found := with_constant(condition, condition.outputs[0], "hlo.compare")):
        return None
    compare, counter, limit = found
    if not isinstance(counter, Buffer) or not isinstance(start := starts.get(counter), Splat):
        return None
    increase = with_constant(body, body.outputs[list(starts).index(counter)], "hlo.add")
    if not increase or increase[1] is not counter or compare.op.attributes["comparison_direction"] != "LT":
        return None
    step = increase[2]
    if step <= 0 or limit + step - 1 not in integer_range(start.value.dtype):
        return None
    return max(0, -((int(start.value) - limit) // step))


def _known_index(tensor: Tensor) -> int:
    if not isinstance(tensor, Splat) or tensor.value < 0:
        raise Error("kernels need static shapes, but this size is computed")
    return int(tensor.value)


def _empty(site: Site) -> Splat:
    """Any value will do, and a splat costs nothing."""
    type, sizes = site.op.results[0].type, iter(site.operands)
    if len(site.operands) != type.shape.count(DYNAMIC):
        raise Error(f"it needs one size for each dynamic extent of {type}")
    shape = [_known_index(next(sizes)) if extent == DYNAMIC else extent for extent in type.shape]
    return Splat(site.type(shape), np.zeros((), dtype_of(type)))


def _extent(site: Site, dim: int) -> Splat:
    x, type = site.operands[0], site.type(())
    if dim not in range(len(x.shape)):
        raise Error(f"{x.type} has no dimension {dim}")
    return Splat(type, np.array(x.shape[dim], dtype_of(type)))


_WITHOUT_NODES: dict[str, Lowering] = {
    "tensor.empty": _empty,
    "tensor.dim": lambda site: _extent(site, _known_index(site.operands[1])),
    "stablehlo.get_dimension_size": lambda site: _extent(site, site["dimension"]),
}
