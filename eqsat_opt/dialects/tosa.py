"""The TOSA dialect, before and after version 1.0 moved attributes to operands and back."""

from typing import Any

from eqsat_opt.dialects.attribute_kinds import Elements, Integer, Integers, Keyword, Kind
from eqsat_opt.dialects.clauses import YIELDED, Clause, Cursor, add_operands, take_type
from eqsat_opt.dialects.control import BRANCHES, WHILE, YIELD
from eqsat_opt.dialects.forms import REQUIRED, RESULT_ELEMENT, RESULT_SHAPE, Attribute, Form, rows
from eqsat_opt.ir.operations import OPERAND_SLOT, UNKNOWN_TYPE

_SYNTAX = " {operands}{attr-dict} : {functional-type}"
_AXIS = Attribute("axis", Integer("i32"))
_NAN_MODE = Attribute("nan_mode", Keyword("#tosa.nan_mode<{}>"), "PROPAGATE")


def _as_text(names: str) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, Kind(), "") for name in names.split())


def _lists(names: str, default: Any = REQUIRED) -> tuple[Attribute, ...]:
    """A list has a default if later versions pass it as an operand."""
    return tuple(Attribute(name, Integers(), default) for name in names.split())


def _read_test(cursor: Cursor) -> None:
    """The condition's type is stated from LLVM 22 on."""
    cursor.expect(OPERAND_SLOT)
    add_operands(cursor, [take_type(cursor) if cursor.accept(":") else UNKNOWN_TYPE])


FORMS = {
    **rows(
        "tosa",
        """abs bitwise_not ceil clz cos erf exp floor identity log logical_not reciprocal rsqrt sigmoid sin
        tanh""",
        Form(_SYNTAX, 1),
    ),
    **rows(
        "tosa",
        """add bitwise_and bitwise_or bitwise_xor div equal greater greater_equal int_div intdiv logical_and
        logical_left_shift logical_or logical_right_shift logical_xor pow sub""",
        Form(_SYNTAX, 2),
    ),
    **rows("tosa", "maximum minimum", Form(_SYNTAX, 2, (_NAN_MODE,))),
    "tosa.arithmetic_right_shift": Form(_SYNTAX, 2, _as_text("round")),
    "tosa.cast": Form(_SYNTAX, 1, (RESULT_ELEMENT,)),
    "tosa.clamp": Form(_SYNTAX, 1, (*_as_text("min_val max_val min_int max_int min_fp max_fp"), _NAN_MODE)),
    "tosa.select": Form(_SYNTAX, 3),
    # Later versions add the shift and the zero points as operands.
    "tosa.mul": Form(_SYNTAX, None, (RESULT_ELEMENT, *_as_text("shift"))),
    "tosa.negate": Form(_SYNTAX, None),
    "tosa.const": Form(None, 0, (Attribute("values", Elements(), old_name="value"),)),
    "tosa.const_shape": Form(_SYNTAX, 0, (Attribute("values", Elements(), old_name="value"),)),
    "tosa.matmul": Form(_SYNTAX, None, (RESULT_ELEMENT,)),
    "tosa.reshape": Form(_SYNTAX, 1, (Attribute("new_shape", Integers(), was_operand=True), RESULT_SHAPE)),
    **rows("tosa", "concat reverse", Form(_SYNTAX, None, (_AXIS,))),
    **rows("tosa", "reduce_all reduce_any reduce_prod reduce_product reduce_sum", Form(_SYNTAX, 1, (_AXIS,))),
    **rows("tosa", "argmax reduce_max reduce_min", Form(_SYNTAX, 1, (_AXIS, _NAN_MODE))),
    **rows("tosa", "fully_connected gather pad scatter table", Form(_SYNTAX, None)),
    "tosa.slice": Form(_SYNTAX, None, _lists("start size", ())),
    "tosa.tile": Form(_SYNTAX, None, _lists("multiples", ())),
    "tosa.max_pool2d": Form(_SYNTAX, 1, (*_lists("kernel stride pad"), _NAN_MODE)),
    "tosa.avg_pool2d": Form(_SYNTAX, None, (*_lists("kernel stride pad"), *_as_text("acc_type"))),
    **rows(
        "tosa",
        "conv2d conv3d depthwise_conv2d",
        Form(_SYNTAX, None, (*_lists("pad stride dilation"), *_as_text("acc_type local_bound"))),
    ),
    "tosa.rescale": Form(
        _SYNTAX,
        None,
        (
            *_lists("multiplier shift", ()),
            *(Attribute(name, Integer("i32"), 0) for name in ("input_zp", "output_zp")),
            *_as_text("double_round input_unsigned output_unsigned per_channel rounding_mode scale32"),
        ),
        has_generic_form=False,
    ),
    "tosa.cond_if": Form(
        " {test}{yielded} {branches}{attr-dict}",
        None,
        is_pure=False,
        has_generic_form=False,
        clauses=(
            Clause("test", _read_test, lambda op: f"{OPERAND_SLOT} : {op.operands[0].type}"),
            YIELDED,
            BRANCHES,
        ),
    ),
    "tosa.while_loop": WHILE,
    "tosa.yield": YIELD,
    "tosa.transpose": Form(_SYNTAX, 1, (Attribute("perms", Integers("i32"), was_operand=True),)),
}
