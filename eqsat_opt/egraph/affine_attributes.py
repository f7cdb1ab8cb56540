"""A module's maps and sets: which it uses, and putting simplified expressions back into them."""

import re
from collections.abc import Mapping

from eqsat_opt.dialects.affine import ACCESSES, operand_spans
from eqsat_opt.ir.affine import AffineAttribute, AffineExpr, AffineMap
from eqsat_opt.ir.operations import Module
from eqsat_opt.ir.syntax import AFFINE, ALIAS

_SPELLING = re.compile(f"{ALIAS}|{AFFINE}", re.ASCII)


def affine_in_use(module: Module) -> set[AffineAttribute]:
    """The maps and sets that would be printed. Subscripts are part of their load or store."""
    if not module.affine:
        return set()
    found: set[AffineAttribute] = set()
    texts = set(module.aliases.values())
    for op in module.body.walk():
        texts.update(
            value.type.element
            for region in op.regions
            for block in region.blocks
            for value in block.arguments
        )
        if op.written is not None:
            texts.add(op.written)
            continue
        texts.update(value.type.element for value in (*op.operands, *op.results))
        texts.update(op.extra_attributes.values())
        found.update(op.attributes.get("indexing_maps", ()))
        found.update(op.attributes[name] for name in operand_spans(op) if op.name not in ACCESSES)
    spellings = _SPELLING.findall("\n".join(texts))
    return found | {module.affine[spelling] for spelling in spellings if spelling in module.affine}


def replace_affine(module: Module, simplified: Mapping[AffineExpr, AffineExpr]) -> None:
    def simplest[T: AffineAttribute](attribute: T) -> T:
        return attribute.with_results([simplified.get(expr, expr) for expr in attribute.results])  # type: ignore[return-value]

    if not module.affine:
        return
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
