"""A legalized value has the type that the rules inferred. Its users still get one that they accept."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.signatures import element_of, read_type
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Style, Value
from eqsat_opt.ir.regions import used_values
from eqsat_opt.ir.symbols import mentioned_symbols
from eqsat_opt.ir.syntax import SYMBOL, group_end, split_list
from eqsat_opt.ir.types import DYNAMIC, Type


def can_be(stated: Type, inferred: Type) -> bool:
    is_unranked = stated.element.replace(" ", "").startswith("tensor<*x")
    return element_of(stated) == element_of(inferred) if is_unranked else stated.is_compatible_with(inferred)


def entry_points(module: Module) -> dict[Block, Operation]:
    """The functions of one block that nothing refers to, by that block. Their results may be refined."""
    mentions = Counter(name for op in module.body.walk() for name in mentioned_symbols(op))
    return {
        op.body: op
        for op in module.body.walk()
        if op.name == "func.func" and op.is_decoded and op.regions and len(op.regions[0].blocks) == 1
        if mentions[op.attributes["sym_name"]] == mentioned_symbols(op).count(op.attributes["sym_name"])
    }


def replace_uses(
    block: Block, region: Region, new: Mapping[Value, Value], function: Operation | None
) -> dict[Value, Value]:
    """Only in `block`, of `region`. Returns what stands for each old value, with the type that it had.

    `function` is given if the block is its body and its results may become more static.
    """
    if function and block.operations[-1].name == "func.return":
        _refine_results(function, new)
    used = used_values(region)
    casts: dict[Operation | None, list[Operation]] = defaultdict(list)
    replacements, own = dict(new), set(block.operations)
    for old, value in new.items():
        if old in used and old.type != value.type:
            cast = _cast(old, value)
            casts[value.definer if value.definer in own else None].append(cast)
            replacements[old] = cast.results[0]
    block.operations = [*casts[None], *(item for op in block.operations for item in (op, *casts[op]))]
    Region([block]).replace_uses(replacements)
    return replacements


def _cast(old: Value, value: Value) -> Operation:
    """StableHLO has no unranked tensors."""
    assert old.definer is not None
    name = "stablehlo.convert" if old.type.is_tensor else "tensor.cast"
    attributes = {item.name: item.of_result(old.type) for item in FORMS[name].attributes if item.of_result}
    return Operation(name, [value], [Value(old.type)], old.definer.location, attributes, style=Style())


def _refine_results(function: Operation, new: Mapping[Value, Value]) -> None:
    end = function.body.operations[-1]
    stated = [value.type for value in end.operands]
    end.operands = [
        new[old] if old in new and _says_all(new[old].type, old.type) else old for old in end.operands
    ]
    refined = [value.type for value in end.operands]
    if refined != stated:
        arguments, _ = function.attributes["function_type"]
        function.attributes = {**function.attributes, "function_type": (arguments, refined)}
        is_generic = function.style is not None and function.style.generic
        function.written = None if is_generic else _with_results(function.written or "", refined)
        end.written = None


def _says_all(type: Type, other: Type) -> bool:
    return all(theirs in (mine, DYNAMIC) for mine, theirs in zip(type.shape, other.shape, strict=False))


def _with_results(header: str, types: Sequence[Type]) -> str:
    """The text of a function with other result types, each with the attributes that it had."""
    name = re.search(SYMBOL, header)
    assert name is not None
    start = header.index("->", group_end(header, header.index("(", name.end()))) + len("->")
    results = header[start:].lstrip()
    if not results.startswith("("):
        return f"{header[:start]} {types[0]} {read_type(results)[1]}"
    end = group_end(results, 0)
    items = zip(types, split_list(results[1 : end - 1]), strict=True)
    listed = ", ".join(f"{type} {read_type(item)[1]}".rstrip() for type, item in items)
    return f"{header[:start]} ({listed}){results[end:]}"
