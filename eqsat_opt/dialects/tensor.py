"""The tensor and memref dialects, and the ops of IREE's flow with which its tests build inputs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eqsat_opt.dialects.attribute_kinds import Elements, Extents, Integer, Kind, Runs, Unit
from eqsat_opt.dialects.clauses import OPERANDS, Clause, Cursor, signature, slots, take_type
from eqsat_opt.dialects.control import YIELD
from eqsat_opt.dialects.forms import RESULT_SHAPE, Attribute, Form, rows
from eqsat_opt.dialects.linalg import SEGMENTS
from eqsat_opt.dialects.signatures import INDEX, Types, element_of
from eqsat_opt.ir.affine import AffineAttribute
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.syntax import split_list
from eqsat_opt.ir.types import DYNAMIC, Type

SLICE = ("static_offsets", "static_sizes", "static_strides")
PADDING = ("static_low", "static_high")


def is_memref(type: Type) -> bool:
    return type.element.startswith("memref")


def as_tensor(type: Type) -> Type:
    """The type of what a memref holds. Any other type is returned as it is."""
    if not is_memref(type):
        return type
    contents = Type.parse(f"tensor<{split_list(type.element[type.element.find('<') + 1 : -1])[0]}>")
    return contents if contents.is_modelled else type


def _indexed(types: Types, count: int) -> list[Type]:
    """`types`, and an index for each further operand."""
    return [*types, *[INDEX] * (count - len(types))]


class _Strides(Extents):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        """A stride of -1 would pass for a dynamic one."""
        if re.search(r"-1\b", text):
            raise ValueError(text)
        return super().read(text, affine)


def _lists(names: tuple[str, ...], words: tuple[str, ...], leading: int) -> Clause:
    """Lists of numbers and operands, each after its word. `leading` operands come before them all."""

    def read(cursor: Cursor) -> None:
        attributes = cursor.reading.attributes
        for name, word in zip(names, words, strict=True):
            cursor.expect(word)
            attributes[name] = Extents().read_inline(cursor.group("["))
        attributes[SEGMENTS.name] = (*[1] * leading, *(attributes[name].count(DYNAMIC) for name in names))

    def write(op: Operation) -> str:
        lists = (Extents().write_inline(op.attributes[name]) for name in names)
        return " ".join(word + text for word, text in zip(words, lists, strict=True))

    return Clause("lists", read, write, names)


def _with_lists(
    syntax: str, names: tuple[str, ...], words: tuple[str, ...], leading: int, types: Clause
) -> Form:
    lists = (Attribute(name, _Strides() if name == "static_strides" else Extents()) for name in names)
    return Form(syntax, None, (*lists, SEGMENTS), clauses=(_lists(names, words, leading), types))


def _keyword(name: str) -> Clause:
    def read(cursor: Cursor) -> None:
        cursor.reading.attributes[name] = bool(cursor.accept(rf"{name}\b"))

    return Clause(name, read, lambda op: f" {name}" if op.attributes[name] else "", (name,))


def _read_sizes(cursor: Cursor) -> None:
    cursor.accept(rf"\[ ?{OPERANDS} ?\]")


def _read_allocation(cursor: Cursor) -> None:
    cursor.expect(rf"\( ?{OPERANDS} ?\)")
    cursor.reading.attributes[SEGMENTS.name] = (cursor.operand_count, 0)


def _read_dynamic_constant(cursor: Cursor) -> None:
    cursor.reading.attributes["value"] = Elements().read_inline(cursor.expect(Elements.inline_pattern))
    cursor.expect("->")
    cursor.reading.result_types = [take_type(cursor)]


def _effect(form: Form, **changes: Any) -> Form:
    return replace(form, is_pure=False, **changes)


LOADED = signature(
    "loaded",
    lambda types, count: (_indexed(types, count), [element_of(types[0])]),
    lambda operands, _: str(operands[0]),
)
STORED = signature(
    "stored",
    lambda types, count: (_indexed([element_of(types[0]), *types], count), []),
    lambda operands, _: str(operands[1]),
)
_INSERTED = signature(
    "inserted",
    lambda types, count: (_indexed([element_of(types[0]), *types], count), types),
    lambda operands, _: str(operands[1]),
)
_SPREAD = signature(
    "spread",
    lambda types, count: (_indexed([element_of(types[0])], count), types),
    lambda _, results: str(results[0]),
)
_CUT = signature(
    "cut",
    lambda types, count: (_indexed(types[:1], count), types[1:]),
    lambda operands, results: f"{operands[0]} to {results[0]}",
)
_PASTED = signature(
    "pasted",
    lambda types, count: (_indexed(types, count), types[1:]),
    lambda operands, results: f"{operands[0]} into {results[0]}",
)
_COPIED = signature(
    "copied", lambda types, _: (types, []), lambda operands, _: f"{operands[0]} to {operands[1]}"
)
_TIED = signature(
    "tied", lambda types, count: (_indexed(types, count), types), lambda operands, _: str(operands[0])
)

_REASSOCIATION = Attribute("reassociation", Runs())
_CAST = Form(" {operands}{attr-dict} : {cast-type}", 1, (RESULT_SHAPE,))
_COLLAPSE = Form(" {operand} {reassociation}{attr-dict} : {reshape-type}", 1, (_REASSOCIATION,))
# Before LLVM 19 there was no output shape.
_EXPAND = Form(
    " {operand} {reassociation}[ output_shape {static_output_shape}]{attr-dict} : {reshape-type}",
    None,
    (_REASSOCIATION, Attribute("static_output_shape", Extents(), ()), RESULT_SHAPE),
)
_DIM = Form("{attr-dict} {operands} : {extent-type}", 2)
_EXTRACT = Form(r" {operand}\[{operands}\]{attr-dict} : {element-type}", None)
_EXTRACT_SLICE = _with_lists(" {operand}{lists}{attr-dict} : {cut}", SLICE, ("",) * 3, 1, _CUT)
_PAD = _with_lists(
    " {operand}{nofold} {lists} {region}{attr-dict} : {cut}", PADDING, ("low", "high"), 1, _CUT
)

FORMS = {
    "tensor.cast": _CAST,
    "tensor.collapse_shape": _COLLAPSE,
    "tensor.concat": Form(
        " dim({dim}) {operands}{attr-dict} : {functional-type}", None, (Attribute("dim", Integer()),)
    ),
    "tensor.dim": _DIM,
    "tensor.empty": Form("({operands}){attr-dict} : {result-type}", None),
    "tensor.expand_shape": _EXPAND,
    "tensor.extract": _EXTRACT,
    "tensor.extract_slice": _EXTRACT_SLICE,
    "tensor.from_elements": Form(" {operands}{attr-dict} : {elements-type}", None, (RESULT_SHAPE,)),
    "tensor.generate": Form(" {operands} {region}{attr-dict} : {result-type}", None),
    "tensor.insert": Form(
        r" {operand} into {operand}\[{operands}\]{attr-dict} : {inserted}", None, clauses=(_INSERTED,)
    ),
    "tensor.insert_slice": _with_lists(
        " {operand} into {operand}{lists}{attr-dict} : {pasted}", SLICE, ("",) * 3, 2, _PASTED
    ),
    "tensor.pad": replace(
        _PAD,
        attributes=(*_PAD.attributes, Attribute("nofold", Unit(), False)),
        clauses=(*_PAD.clauses, _keyword("nofold")),
    ),
    "tensor.reshape": Form(" {operand}({operand}){attr-dict} : {functional-type}", 2),
    "tensor.splat": Form(
        " {operand}{sizes}{attr-dict} : {spread}",
        None,
        clauses=(
            Clause(
                "sizes", _read_sizes, lambda op: f"[{slots(len(op.operands) - 1)}]" if op.operands[1:] else ""
            ),
            _SPREAD,
        ),
    ),
    "tensor.yield": YIELD,
    **rows(
        "memref",
        "alloc alloca",
        Form(
            "{sizes}{attr-dict} : {result-type}",
            None,
            (Attribute("alignment", Kind(), ""), SEGMENTS),
            is_pure=False,
            clauses=(Clause("sizes", _read_allocation, lambda op: f"({slots(len(op.operands))})"),),
        ),
    ),
    "memref.cast": _effect(_CAST),
    "memref.collapse_shape": _effect(_COLLAPSE),
    "memref.copy": Form(" {operands}{attr-dict} : {copied}", 2, is_pure=False, clauses=(_COPIED,)),
    "memref.dealloc": Form(" {operands}{attr-dict} : {operand-types}", 1, is_pure=False),
    "memref.dim": _effect(_DIM),
    "memref.expand_shape": _effect(_EXPAND),
    "memref.load": _effect(_EXTRACT),
    "memref.store": Form(
        r" {operand}, {operand}\[{operands}\]{attr-dict} : {stored}", None, is_pure=False, clauses=(STORED,)
    ),
    "memref.subview": _effect(_EXTRACT_SLICE),
    "flow.tensor.bitcast": Form(" {operands} : {arrow-type}", 1, is_pure=False, has_generic_form=False),
    "flow.tensor.dynamic_constant": Form(
        " {constant}",
        0,
        (Attribute("value", Elements()),),
        is_pure=False,
        has_generic_form=False,
        clauses=(
            Clause(
                "constant",
                _read_dynamic_constant,
                lambda op: f"{op.attributes['value']} -> {op.results[0].type}",
                ("value",),
            ),
        ),
    ),
    "flow.tensor.tie_shape": Form(
        r" {operand} : {tied}\{{operands}}", None, is_pure=False, has_generic_form=False, clauses=(_TIED,)
    ),
}
