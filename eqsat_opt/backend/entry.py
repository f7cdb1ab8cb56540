"""A module's functions and their inputs: the arguments, then the `inline.never` globals that they load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqsat_opt.backend.arrays import Array, array_of, dtype_of, fits, type_of
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.dialects.tensor import as_tensor
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Operation, Region
from eqsat_opt.ir.types import Type


def _scopes(region: Region, path: str = "") -> Iterator[tuple[str, dict[str, Operation]]]:
    """The symbols of each module, outermost first, with the prefix that names the module."""
    ops = [op for block in region.blocks for op in block.operations]
    yield path, {op.attributes["sym_name"]: op for op in ops if op.attributes.get("sym_name")}
    for position, op in enumerate(op for op in ops if op.name == "builtin.module" and op.regions):
        yield from _scopes(op.regions[0], f"{path}{op.attributes.get('sym_name') or position}::")


def has_body(op: Operation) -> bool:
    """False for a declaration too, which in the generic form has an empty region."""
    return op.name in FUNCTIONS and any(block.operations for region in op.regions for block in region.blocks)


def functions(module: Module) -> dict[str, Operation]:
    """The functions that have a body, by name. A name that an earlier module took becomes `module::name`."""
    found: dict[str, Operation] = {}
    for path, symbols in _scopes(module.body):
        for name, op in symbols.items():
            if has_body(op):
                found[path + name if name in found else name] = op
    return found


def main_function(module: Module, name: str | None = None) -> Operation:
    """The function called `name`; by default `main`, or else the only public function, or the only one."""
    found = functions(module)
    if (wanted := (name or "main").removeprefix("@")) in found:
        return found[wanted]
    public = [op for op in found.values() if op.attributes["sym_visibility"] != "private"]
    if name is None and len(candidates := public or list(found.values())) == 1:
        return candidates[0]
    where = f"{module.source.name}:{module.source.first_line}:1"
    if not found:
        raise Error("there is no function to run", where)
    problem = f"there is no function @{wanted}" + ("" if name else ", so name one with --function")
    raise Error(f"{problem}; the functions are {', '.join(found)}", where)


@dataclass
class Symbols:
    """The functions and globals of a module that no longer changes."""

    module: Module

    @cached_property
    def _scopes(self) -> list[dict[str, Operation]]:
        return [symbols for _, symbols in _scopes(self.module.body)]

    @cached_property
    def _homes(self) -> dict[Operation, dict[str, Operation]]:
        return {
            inner: symbols
            for symbols in self._scopes
            for op in symbols.values()
            if op.name != "builtin.module"
            for inner in op.walk()
        }

    def meant(self, user: Operation, name: str) -> Operation:
        """What `user` means by `@name`."""
        scopes = [symbols for symbols in self._scopes if name in symbols]
        if len(scopes) > 1:
            scopes = [symbols for symbols in scopes if symbols is self._homes.get(user)]
        if not scopes:
            raise Error(f"cannot find a definition of @{name}", user.location)
        return scopes[0][name]

    def loaded_global(self, op: Operation) -> Operation | None:
        """The `util.global` that `op` loads, by name or by its address; None if `op` is no such load."""
        if op.name == "util.global.load.indirect" and op.operands:
            user, expected = op.operands[0].definer, "util.global.address"
        else:
            user, expected = op, "util.global.load"
        if user is None or user.name != expected or not user.is_decoded:
            return None
        return self.meant(user, user.attributes["global"])


def is_input(variable: Operation) -> bool:
    """Whether a global is marked so that compilers do not look at its value."""
    marks = variable.extra_attributes
    return "noinline" in marks or "inline.never" in marks.get("inlining_policy", "")


def reached_ops(module: Module, start: Operation) -> Iterator[Operation]:
    """`start`, the ops inside it and those of the functions that they call, each once."""
    symbols, visited, walks = Symbols(module), {start}, [start.walk()]
    while walks:
        for op in walks[-1]:
            yield op
            name = op.attributes.get("callee") or op.attributes.get("decomposition")
            if name and (callee := symbols.meant(op, name)) not in visited:
                visited.add(callee)
                walks.append(callee.walk())
                break
        else:
            walks.pop()


def input_globals(module: Module, function: Operation) -> list[Operation]:
    """The `inline.never` globals that `function` and its callees load, in order of first load."""
    loaded = dict.fromkeys(map(Symbols(module).loaded_global, reached_ops(module, function)))
    return [variable for variable in loaded if variable and is_input(variable)]


def global_type(variable: Operation) -> Type:
    literal = variable.attributes["initial_value"]
    return literal.type if literal else Type.parse(variable.attributes["type"].strip())


def initial_value(module: Module, variable: Operation) -> Array:
    literal = variable.attributes.get("initial_value")
    if literal is None:
        raise Error(f"the global @{variable.attributes['sym_name']} has no initial value", variable.location)
    try:
        return array_of(literal, module.metadata)
    except Error as error:
        raise Error(error.message, variable.location) from None


def input_types(module: Module, function: Operation) -> list[Type]:
    arguments = map(as_tensor, function.attributes["function_type"][0])
    return [*arguments, *map(global_type, input_globals(module, function))]


def complete_inputs(module: Module, function: Operation, inputs: Sequence[Array]) -> list[Array]:
    """`inputs`, checked against the function, then the initial values of the globals that they leave out."""
    name, argument_count = function.attributes["sym_name"], len(function.attributes["function_type"][0])
    variables, types = input_globals(module, function), input_types(module, function)
    if not argument_count <= len(inputs) <= len(types):
        wanted = f"{argument_count} to {len(types)}" if variables else str(argument_count)
        noun = "input" if wanted == "1" else "inputs"
        raise Error(f"@{name} takes {wanted} {noun}, but got {len(inputs)}", function.location)
    arrays = [np.asarray(array) for array in inputs]
    for position, (array, type) in enumerate(zip(arrays, types, strict=False)):
        try:
            if not fits(array, type):
                found = f"{type_of(array)} ({array.dtype})"
                raise Error(f"input {position} of @{name} must be {type} ({dtype_of(type)}), not {found}")
        except Error as error:
            raise Error(error.message, function.location) from None
    return arrays + [
        initial_value(module, variable) for variable in variables[len(arrays) - argument_count :]
    ]


def carried_over(
    inputs: Sequence[Array], variables: Sequence[Operation], module: Module, function: Operation
) -> list[Array]:
    """The inputs of a rewritten `function`, from those of the version whose input globals were `variables`.

    It may load fewer of them now, or load them in another order.
    """
    count = len(inputs) - len(variables)
    given = {op.attributes["sym_name"]: x for op, x in zip(variables, inputs[count:], strict=True)}
    return [
        *inputs[:count],
        *(
            given[name] if (name := op.attributes["sym_name"]) in given else initial_value(module, op)
            for op in input_globals(module, function)
        ),
    ]
