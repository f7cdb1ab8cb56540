"""Puts simplified expressions back into a module's maps and sets."""

from collections.abc import Mapping

from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.ir.affine import AffineAttribute, AffineExpr, AffineMap
from eqsat_opt.ir.operations import Module


def replace_affine(module: Module, simplified: Mapping[AffineExpr, AffineExpr]) -> None:
    def simplest[T: AffineAttribute](attribute: T) -> T:
        return attribute.with_results([simplified.get(expr, expr) for expr in attribute.results])  # type: ignore[return-value]

    laid_out = _layouts_with_operands(module)
    for spelling, attribute in module.affine.items():
        new = simplest(attribute)
        # An identity layout is dropped, and its allocation would be left with operands for no symbol.
        if not (isinstance(new, AffineMap) and new.is_identity and attribute in laid_out):
            module.affine[spelling] = new
    for op in module.body.walk():
        for name in operand_spans(op):
            op.attributes = {**op.attributes, name: simplest(op.attributes[name])}
        if "indexing_maps" in op.attributes:
            op.attributes = {
                **op.attributes,
                "indexing_maps": tuple(map(simplest, op.attributes["indexing_maps"])),
            }


def _layouts_with_operands(module: Module) -> set[AffineAttribute]:
    """The maps with symbols that an allocation names, itself or through the alias of a type."""
    text = " ".join(
        op.written or "" for op in module.body.walk() if op.name.startswith("memref.alloc") and op.operands
    )
    text += " ".join(meaning for name, meaning in module.aliases.items() if name in text)
    return {item for spelling, item in module.affine.items() if item.symbol_count and spelling in text}
