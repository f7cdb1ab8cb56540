"""Makes the module of a fault smaller while it keeps that kind of fault."""

from contextlib import suppress
from functools import partial

from eqsat_opt import Error
from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import has_dtype
from eqsat_opt.backend.printer import print_module
from eqsat_opt.egraph.dead_code import remove_dead
from eqsat_opt.ir.operations import BINDER_SLOT, REGION_SLOT, Value
from eqsat_opt.ir.regions import used_values
from tests.frontend.oracles import MARKER, read


def shrunk(fault, judge):
    """Each round tries all smaller modules in one run, and goes on from the smallest that fails."""
    while texts := _smaller(fault.text, judge):
        smaller = next((found for found in judge.faults(texts) if found.kind == fault.kind), fault)
        if len(smaller.text) >= len(fault.text):
            break
        fault = smaller
    return fault


def _smaller(text, judge):
    if MARKER in text:
        return []
    texts = set()
    with suppress(Error):
        for count in range(len(_edits(read(text)))):
            module = read(text)
            _edits(module)[count]()
            _tidy(module)
            texts.add(print_module(module))
    texts = sorted((item for item in texts if len(item) < len(text)), key=lambda item: (len(item), item))
    return [item for item, is_valid in zip(texts, judge.family.takes(texts), strict=True) if is_valid]


def _public(module):
    return [op for op in entry.functions(module).values() if op.attributes["sym_visibility"] != "private"]


def _edits(module):
    functions = _public(module)
    if len(functions) > 1:
        singles = [[op] for op in functions] + [
            [op for op in functions if op is not other] for other in functions
        ]
        return [partial(_keep, module, kept) for kept in singles]
    edits = []
    for op in module.body.walk():
        edits += [partial(_remove, module, op)] * op.name.endswith((".store", ".for"))
        for value in op.results:
            edits += [
                partial(module.body.replace_uses, {value: x})
                for x in (*op.operands, *op.captures())
                if x.type == value.type
            ]
    for function in functions:
        returned = function.regions[0].blocks[-1].operations[-1].operands
        edits += [
            partial(_return, function, [x for x in returned if x is not other]) for other in returned[1:]
        ]
        for value in (
            value for op in function.regions[0].walk() for value in op.results if has_dtype(value.type)
        ):
            edits.append(partial(_take_as_argument, function, value))
            edits += [partial(_return, function, [value])] * (value.definer in function.body.operations)
    return edits


def _blocks(module):
    return [
        block
        for region in (module.body, *(r for op in module.body.walk() for r in op.regions))
        for block in region.blocks
    ]


def _remove(module, *ops):
    for block in _blocks(module):
        block.operations = [op for op in block.operations if op not in ops or op.results]


def _keep(module, kept):
    _remove(module, *(op for op in _public(module) if op not in kept))


def _return(function, values):
    terminator = function.regions[0].blocks[-1].operations[-1]
    terminator.operands, terminator.written = values, None


def _take_as_argument(function, value):
    function.body.arguments.append(Value(value.type))
    function.regions[0].replace_uses({value: function.body.arguments[-1]})


def _tidy(module):
    """Drops the ops, arguments and private functions that nothing uses."""
    remove_dead(module.body, lambda op: bool(op.results))
    functions, used = _public(module), used_values(module.body)
    reached = {op for function in functions for op in entry.reached_ops(module, function)}
    _remove(module, *(op for op in entry.functions(module).values() if op not in reached))
    for function in functions:
        function.body.arguments = [value for value in function.body.arguments if value in used]
        function.binders, function.body.label = function.body.arguments, None
        inputs = ", ".join(f"{BINDER_SLOT}: {value.type}" for value in function.binders)
        outputs = ", ".join(
            str(value.type) for value in function.regions[0].blocks[-1].operations[-1].operands
        )
        function.written = (
            f"func.func @{function.attributes['sym_name']}({inputs}) -> ({outputs}) {REGION_SLOT}"
        )
