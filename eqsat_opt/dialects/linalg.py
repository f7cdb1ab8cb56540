"""The linalg dialect."""

from collections.abc import Mapping
from dataclasses import replace

from eqsat_opt.dialects.attribute_kinds import Extents, Integer, Integers, Keyword, Keywords, Maps
from eqsat_opt.dialects.clauses import BODY_ARGUMENTS, Clause, Cursor, add_operands, take_type
from eqsat_opt.dialects.forms import Attribute, Form, rows
from eqsat_opt.dialects.nests import NESTS
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.ir.affine import AffineAttribute, AffineMap
from eqsat_opt.ir.operations import OPERAND_SLOT, REGION_SLOT, Operation
from eqsat_opt.ir.syntax import BARE_NAME
from eqsat_opt.ir.types import DYNAMIC

# How many operands are inputs and how many are outputs. `{ins}` and `{outs}` spell it.
SEGMENTS = Attribute("operandSegmentSizes", Integers("i32"), old_name="operand_segment_sizes")
_NAMED = "{attr-dict}{ins}{outs}{results}"
# What mlir-opt prints of a named op that its name says already.
_IMPLIED = r"linalg\.memoized_indexing_maps = .*|cast = #linalg\.type_fn<cast_signed>"
# The loops that index the operands of matmul, batch_matmul and batch_reduce_matmul.
_USUAL_MAPS = (
    ((0, 2), (2, 1), (0, 1)),
    ((0, 1, 3), (0, 3, 2), (0, 1, 2)),
    ((0, 1, 3), (0, 3, 2), (1, 2)),
)


class _OwnMaps(Maps):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[AffineMap, ...]:
        maps = super().read(text, affine)
        return () if tuple(map.positions for map in maps) in _USUAL_MAPS else maps


OWN_MAPS = Attribute("indexing_maps", _OwnMaps(), ())
"""Those of a named product, if they are not the usual ones."""


def _named(operand_count: int, *attributes: Attribute, has_implied_body: bool = False) -> Form:
    return Form(
        _NAMED,
        operand_count,
        (*attributes, SEGMENTS),
        has_generic_form=has_implied_body,
        has_implied_body=has_implied_body,
        ignored=_IMPLIED,
    )


def _with_dims(name: str) -> Form:
    syntax = f"{{ins}}{{outs}} {name} = {{{name}}}{{attr-dict}}"
    return Form(syntax, 2, (Attribute(name, Integers()),), has_implied_body=True)


class _Steps(Integers):
    """Strides or dilations. They are dense in every version."""

    def write(self, value: tuple[int, ...], sample: str) -> str:
        return super().write(value, sample or "dense")


class _Unreadable(Extents):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        raise ValueError(text)


def _nest(window_rank: int) -> Form:
    steps = (
        Attribute(name, _Steps(), (1,) * window_rank) for name in ("strides", "dilations") if window_rank
    )
    return _named(3, *steps)


def _read_maps(cursor: Cursor) -> None:
    if cursor.accept("indexing_maps ?="):
        cursor.reading.attributes["indexing_maps"] = OWN_MAPS.kind.read(cursor.group("["), cursor.affine)


def _write_maps(op: Operation) -> str:
    maps = op.attributes["indexing_maps"]
    return f" indexing_maps = {Maps().write(maps, '')}" if maps else ""


def _read_payload(cursor: Cursor) -> None:
    """`{ arith.addf }`, in place of a body."""
    if found := cursor.accept(rf"\{{ ?{BARE_NAME} ?\}}"):
        cursor.reading.applied = found[1:-1].strip()


def _read_body(cursor: Cursor) -> None:
    if not cursor.reading.applied:
        BODY_ARGUMENTS.read(cursor)
        cursor.expect(REGION_SLOT)


def _payload(op: Operation) -> str:
    """A map's body has an argument for the destination only from LLVM 22 on, so the short form is kept."""
    match op.body.operations:
        case [inner, last] if (
            op.name == "linalg.map"
            and (inner.operands, last.operands) == (op.body.arguments, inner.results)
            and not (inner.regions or inner.extra_attributes or any(inner.attributes.values()))
        ):
            return f" {{ {inner.name} }}"
    return ""


_BODY = (
    Clause("payload", _read_payload, _payload),
    Clause(
        "body", _read_body, lambda op: "" if _payload(op) else f" {BODY_ARGUMENTS.write(op)} {REGION_SLOT}"
    ),
)


def _read_tiling(cursor: Cursor) -> None:
    """`%source padding_value(%x : T) ... inner_tiles = [...] into %destination : U -> V`"""
    attributes, padding = cursor.reading.attributes, []
    cursor.expect(OPERAND_SLOT)
    if cursor.accept(rf"padding_value ?\( ?{OPERAND_SLOT} ?:"):
        padding.append(take_type(cursor))
        cursor.expect(r"\)")
    for name, word in _TILING.items():
        attributes[name] = Extents().read_inline(cursor.group("[")) if cursor.accept(f"{word} ?=") else ()
    cursor.expect(f"into {OPERAND_SLOT} ?:")
    source = take_type(cursor)
    cursor.expect("->")
    cursor.reading.result_types = [take_type(cursor)]
    tiles = [INDEX] * attributes["static_inner_tiles"].count(DYNAMIC)
    add_operands(cursor, [source, *padding, *tiles, *cursor.reading.result_types])


def _write_tiling(op: Operation) -> str:
    has_padding = len(op.operands) > 2 + op.attributes["static_inner_tiles"].count(DYNAMIC)
    padding = f" padding_value({OPERAND_SLOT} : {op.operands[1].type})" if has_padding else ""
    lists = "".join(
        f" {word} = {Extents().write_inline(op.attributes[name])}"
        for name, word in _TILING.items()
        if op.attributes[name] or name != "outer_dims_perm"
    )
    return (
        f"{OPERAND_SLOT}{padding}{lists} into {OPERAND_SLOT} : {op.operands[0].type} -> {op.results[0].type}"
    )


_TILING = {
    "outer_dims_perm": "outer_dims_perm",
    "inner_dims_pos": "inner_dims_pos",
    "static_inner_tiles": "inner_tiles",
}
# The operands are in the order of the custom form. The generic form has another, and stays opaque.
_PACK = Form(
    " {tiling}",
    None,
    tuple(Attribute(name, _Unreadable()) for name in _TILING),
    has_generic_form=False,
    clauses=(Clause("tiling", _read_tiling, _write_tiling, tuple(_TILING)),),
)

ELEMENTWISE = {
    **rows("linalg", "abs ceil exp floor log negf rsqrt sqrt tanh", _named(2)),
    **rows("linalg", "add div max min mul powf sub", _named(3)),
}
"""The last operand of each is a destination, which gives only the result's type."""

FORMS = {
    **ELEMENTWISE,
    "linalg.generic": Form(
        "{attr-dict}{ins}{outs}{attrs} {region}{results}",
        None,
        (
            Attribute("indexing_maps", Maps()),
            Attribute("iterator_types", Keywords(Keyword("#linalg.iterator_type<{}>"))),
            SEGMENTS,
        ),
    ),
    "linalg.transpose": _with_dims("permutation"),
    "linalg.broadcast": _with_dims("dimensions"),
    "linalg.fill": _named(2, has_implied_body=True),
    "linalg.copy": _named(2, has_implied_body=True),
    **{name: _nest(nest.window_rank) for name, nest in NESTS.items()},
    # From LLVM 20 on, maps can transpose or broadcast their operands.
    **rows(
        "linalg",
        "batch_matmul batch_reduce_matmul matmul",
        replace(
            _named(3, OWN_MAPS),
            syntax="{maps}" + _NAMED,
            clauses=(Clause("maps", _read_maps, _write_maps, ("indexing_maps",)),),
        ),
    ),
    **rows("linalg", "erf reciprocal round square", _named(2)),
    "linalg.div_unsigned": _named(3),
    "linalg.select": _named(4),
    "linalg.map": Form("{payload}{ins}{outs}{attr-dict}{body}", None, has_generic_form=False, clauses=_BODY),
    "linalg.reduce": Form(
        "{payload}{ins}{outs} dimensions = {dimensions}{attr-dict}{body}",
        None,
        (Attribute("dimensions", Integers()),),
        clauses=_BODY,
    ),
    "linalg.softmax": Form(
        "{attr-dict} dimension({dimension}){ins}{outs}{results}", 2, (Attribute("dimension", Integer()),)
    ),
    **rows("linalg", "pack unpack", _PACK),
    # Their home before LLVM 21.
    **rows("tensor", "pack unpack", _PACK),
    "linalg.index": Form(" {dim}{attr-dict} : {result-type}", 0, (Attribute("dim", Integer()),)),
    "linalg.yield": Form(" {operands}{attr-dict}[ : {operand-types}]", None, is_pure=False),
}


def input_count(op: Operation) -> int:
    """How many of the op's operands are inputs. The others are destinations."""
    if SEGMENTS.name in op.attributes:
        return int(op.attributes[SEGMENTS.name][0])
    return len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1
