"""Takes away the parts of a TensorFlow module that no term can speak of, and spells MHLO as StableHLO."""

import re

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.dialects.tensorflow import PERMUTATION, is_placement
from eqsat_opt.egraph.dead_code import remove_dead
from eqsat_opt.egraph.inlining import inline_as_asked
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.frontend.islands import GRAPH, unwrapped
from eqsat_opt.ir.operations import Module, Operation, Region, Style, Value
from eqsat_opt.ir.types import Type

SOURCE_DIALECTS = ("chlo", "mhlo", "tf", "tf_device", "tf_executor", "tfl")

_MHLO_NAMES = re.compile(r"(?<=[#!])mhlo(?=[.<])")
# A tool that does not know TensorFlow cannot read these, and the arguments' types say the same.
_INPUT_SHAPES = re.compile(r", tf\._input_shapes = \[[^\]]*\]|tf\._input_shapes = \[[^\]]*\](?:, )?")


def prepare(module: Module, program: Program) -> None:
    _unwrap_graphs(module.body, module)
    inline_as_asked(module, program)
    for op in module.body.walk():
        if op.name == "func.func" and op.written:
            op.written = _INPUT_SHAPES.sub("", op.written)
        if as_stablehlo(op.name) != op.name and op.is_decoded:
            _respell(op)
        elif op.dialect in SOURCE_DIALECTS and op.is_decoded:
            _simplify_attributes(op)
        if op.dialect not in SOURCE_DIALECTS:
            _rename_types(op)
    remove_dead(module.body, _has_no_effect)


def _unwrap_graphs(region: Region, module: Module) -> None:
    for block in region.blocks:
        replacements: dict[Value, Value] = {}
        operations = []
        for op in block.operations:
            if op.name == GRAPH:
                inner, results = unwrapped(op, module)
                operations += inner
                replacements |= zip(
                    op.results, [replacements.get(item, item) for item in results], strict=False
                )
            else:
                operations.append(op)
                for nested in op.regions:
                    _unwrap_graphs(nested, module)
        block.operations = operations
        region.replace_uses(replacements)


def _respell(op: Operation) -> None:
    op.name, op.written, op.style = as_stablehlo(op.name), None, Style()
    op.attributes = {name: _renamed(value) for name, value in op.attributes.items()}
    op.extra_attributes = {
        name: _renamed(text) for name, text in op.extra_attributes.items() if name != "custom_call_schedule"
    }


def _renamed[Item](item: Item) -> Item:
    return _MHLO_NAMES.sub("stablehlo", item) if isinstance(item, str) else item  # type: ignore[return-value]


def _rename_types(op: Operation) -> None:
    """Tokens and bounds have MHLO's name in them."""
    op.written = _renamed(op.written)
    for value in (*op.results, *op.inner_definitions()):
        value.type = _renamed_type(value.type)
    if "function_type" in op.attributes:
        signature = tuple([*map(_renamed_type, types)] for types in op.attributes["function_type"])
        op.attributes = {**op.attributes, "function_type": signature}


def _renamed_type(type: Type) -> Type:
    return Type.parse(_renamed(type.element)) if "mhlo" in type.element else type


def _simplify_attributes(op: Operation) -> None:
    """StableHLO places no op on a device. A permutation is read from its operand, as any list of axes is."""
    op.extra_attributes = {name: text for name, text in op.extra_attributes.items() if not is_placement(name)}
    if PERMUTATION.name in op.attributes:
        op.attributes = {PERMUTATION.name: ()}


def _has_no_effect(op: Operation) -> bool:
    is_pure = op.name in FORMS and FORMS[op.name].is_pure and op.is_decoded and not op.regions
    return op.name == "tf.NoOp" or (is_pure and op.dialect in SOURCE_DIALECTS)
