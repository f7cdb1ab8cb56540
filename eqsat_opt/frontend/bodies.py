"""Gives regions the arguments, the terminator or the whole body that their op's custom form implies."""

import re

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.affine import SUBSCRIPT, operand_spans, reapply
from eqsat_opt.dialects.forms import REQUIRED, Form
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.dialects.hlo import REDUCERS
from eqsat_opt.dialects.signatures import Types, element_of
from eqsat_opt.frontend.op_text import Reading
from eqsat_opt.ir.affine import AffineExpr, AffineMap, Dim, Symbol, substitute
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import REGION_SLOT, Block, Operation, Region, Style, Value
from eqsat_opt.ir.syntax import STRING
from eqsat_opt.ir.types import Type

# The scanner takes `{}` for a dictionary. It is one only after `=` or after a region.
_EMPTY = r"\{ ?\}"
_REGION = re.compile(rf"{STRING}|= ?{_EMPTY}|(?:({re.escape(REGION_SLOT)})|({_EMPTY}))(?: ?{_EMPTY})?")
_TWO_BRANCHES = ("scf.if", "affine.if")


def has_known_body(op: Operation, form: Form, reading: Reading) -> bool:
    """False for a body that we could not spell out, or regions that do not fit their op."""
    if not reading.applied:
        return not form.terminator or all(len(region.blocks) == 1 for region in op.regions)
    if op.dialect != "linalg":
        return reading.applied.removeprefix(f"{op.dialect}.") in REDUCERS
    applied = FORMS.get(reading.applied)
    return (
        applied is not None
        and applied.has_part("same-type")
        and applied.operand_count == len(op.operands) - (op.name == "linalg.map")
        and all(attribute.default is not REQUIRED for attribute in applied.attributes)
    )


def bind_body_arguments(op: Operation, form: Form, reading: Reading) -> None:
    if op.binders and op.regions and op.regions[0].blocks and op.body.arguments:
        raise Error(f"this {op.name} names its arguments, so its first block can have none", op.location)
    if reading.applied:
        op.regions = [(_applying_to_scalars if op.dialect == "linalg" else _applying)(reading.applied, op)]
    elif form.clause("subscripts"):
        if not reading.style.generic:
            _merge_mentions(op)
    elif form.clauses:
        _complete_regions(op, form, reading)
    elif op.name in FUNCTIONS:
        _type_binders(op, op.attributes["function_type"][0], reading.argument_locations)
        if op.regions:
            op.body.arguments = list(op.binders)
    elif form.has_part("reducer") and op.regions:
        _type_binders(op, reading.binder_types, reading.argument_locations)
        op.body.arguments = op.binders[::2] + op.binders[1::2]
    elif form.has_part("loop-operands"):
        if len(op.regions) != 2:
            raise Error(f"'{op.name}' op needs a condition and a body", op.location)
        _type_binders(op, reading.operand_types, [""] * len(op.binders))
        op.body.arguments = list(op.binders)
        # The text names the arguments of both regions at once, but they are different values.
        twins = {binder: Value(binder.type, binder.name) for binder in op.binders}
        op.regions[1].replace_uses(twins)
        op.regions[1].blocks[0].arguments = list(twins.values())


def _type_binders(op: Operation, types: Types, locations: list[str]) -> None:
    for binder, type, location in zip(op.binders, types, locations, strict=False):
        binder.type, binder.debug_location = type, location


def _applying(name: str, op: Operation) -> Region:
    scalar = Type.parse(f"tensor<{element_of(op.operands[0].type)}>")
    arguments, result = [Value(scalar), Value(scalar)], Value(scalar)
    operations = [
        Operation(name, list(arguments), [result], op.location, style=Style()),
        Operation(f"{op.dialect}.return", [result], [], op.location, style=Style()),
    ]
    return Region([Block(operations, arguments)])


def _applying_to_scalars(name: str, op: Operation) -> Region:
    """A map's op takes the inputs, and a reduction's takes the total and then the input."""
    arguments = [Value(element_of(value.type)) for value in op.operands]
    arguments = arguments[:-1] if op.name == "linalg.map" else arguments
    operands = arguments if op.name == "linalg.map" else arguments[::-1]
    result = Value(element_of(op.operands[-1].type))
    attributes = {attribute.name: attribute.default for attribute in FORMS[name].attributes}
    operations = [
        Operation(name, list(operands), [result], op.location, attributes, style=Style()),
        Operation("linalg.yield", [result], [], op.location, style=Style()),
    ]
    return Region([Block(operations, arguments)])


def _complete_regions(op: Operation, form: Form, reading: Reading) -> None:
    """Afterwards a branch has two regions, of which the second may have no block."""
    if form.terminator:
        _add_empty_regions(op)
    if op.binders and op.regions:
        _type_binders(op, reading.binder_types, [""] * len(op.binders))
        op.body.arguments = list(op.binders)
    for region in op.regions if form.terminator else ():
        operations = region.blocks[0].operations
        if reading.style.generic:
            region.blocks = region.blocks if operations else []
        elif not operations or operations[-1].name != form.terminator:
            operations.append(Operation(form.terminator, [], [], op.location, style=Style(), written=""))
    if op.name in _TWO_BRANCHES and len(op.regions) == 1:
        op.regions.append(Region([]))
    if form.terminator and not (op.regions and op.regions[0].blocks):
        raise Error(f"'{op.name}' op needs a body", op.location)


def _add_empty_regions(op: Operation) -> None:
    given, op.regions = iter(op.regions), []

    def slot(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match[0]
        op.regions.append(next(given) if match[1] else Region([Block([])]))
        return REGION_SLOT

    op.written = _REGION.sub(slot, op.written or "")


def _merge_mentions(op: Operation) -> None:
    """The subscripts of a load or a store name a value any number of times, and symbols among dimensions."""
    map, values = op.attributes["map"], op.operands[operand_spans(op)["map"]]
    matches = list(SUBSCRIPT.finditer(op.written or ""))[-len(values) :]
    dims = [value for value, match in zip(values, matches, strict=False) if not match[1]]
    symbols = [value for value, match in zip(values, matches, strict=False) if match[1]]
    distinct_dims, distinct_symbols = list(dict.fromkeys(dims)), list(dict.fromkeys(symbols))
    if values != distinct_dims + distinct_symbols:
        new_dims: list[AffineExpr] = [Dim(distinct_dims.index(value)) for value in dims]
        new_symbols: list[AffineExpr] = [Symbol(distinct_symbols.index(value)) for value in symbols]
        results = tuple(substitute(result, new_dims, new_symbols) for result in map.results)
        merged = AffineMap(len(distinct_dims), len(distinct_symbols), results)
        reapply(op, "map", merged, distinct_dims + distinct_symbols)
