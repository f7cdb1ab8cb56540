"""CHLO, the client ops that decompose into StableHLO."""

from eqsat_opt.dialects.attribute_groups import Precisions, Struct
from eqsat_opt.dialects.attribute_kinds import Boolean, Elements, Integer, Integers, Keyword, Kind
from eqsat_opt.dialects.clauses import Clause, Cursor
from eqsat_opt.dialects.forms import RESULT_ELEMENT, Attribute, Form, rows
from eqsat_opt.dialects.hlo import CONSTANT, FUNCTIONAL, comparison

_ARROW = " {operands}{attr-dict} : {arrow-type}"
# Without any, the operands' last dimensions line up, as in NumPy.
_DIMS = Attribute("broadcast_dimensions", Integers(), ())
_RAGGED_DIMS = (
    "lhs_batching_dimensions",
    "rhs_batching_dimensions",
    "lhs_contracting_dimensions",
    "rhs_contracting_dimensions",
    "lhs_ragged_dimensions",
    "rhs_group_dimensions",
)
_PRECISIONS = ("lhs_precision", "rhs_precision")


def _read_stability(cursor: Cursor) -> None:
    """The constructor of top_k stands for the stable one, so no rule sees the other."""
    if not cursor.accept(", ?is_stable ?= ?true") and cursor.accept(", ?is_stable ?= ?false"):
        cursor.reading.extra_attributes["is_stable"] = "false"


FORMS = {
    **rows(
        "chlo",
        """_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc
        is_inf is_neg_inf is_pos_inf lgamma sinh square tan""",
        Form(_ARROW, 1),
    ),
    **rows("chlo", "mulhi next_after polygamma zeta", Form(_ARROW, 2)),
    **rows(
        "chlo",
        """broadcast_add broadcast_and broadcast_atan2 broadcast_complex broadcast_divide broadcast_maximum
        broadcast_minimum broadcast_multiply broadcast_next_after broadcast_or broadcast_polygamma
        broadcast_power broadcast_remainder broadcast_shift_left broadcast_shift_right_arithmetic
        broadcast_shift_right_logical broadcast_subtract broadcast_xor broadcast_zeta""",
        Form(FUNCTIONAL, 2, (_DIMS,)),
    ),
    "chlo.broadcast_compare": Form(FUNCTIONAL, 2, (_DIMS, *comparison("chlo"))),
    "chlo.broadcast_select": Form(FUNCTIONAL, 3),
    "chlo.constant": CONSTANT,
    "chlo.constant_like": Form(None, 1, (Attribute("value", Elements()),)),
    "chlo.ragged_dot": Form(
        None,
        3,
        (
            *(Attribute(name, Integers(), ()) for name in _RAGGED_DIMS),
            *(Attribute(name, Kind(), "DEFAULT") for name in _PRECISIONS),
            RESULT_ELEMENT,
        ),
        groups=(
            Struct("ragged_dot_dimension_numbers", _RAGGED_DIMS, "#chlo.ragged_dot"),
            Precisions("precision_config", _PRECISIONS, Keyword("#chlo<precision {}>")),
        ),
    ),
    # Only the generic form spells the segments, so the custom one cannot become generic.
    "chlo.scan": Form(
        "({operands}) inits({operands}) dimension={dimension}{attributes} {region} : {functional-type}",
        None,
        (
            Attribute("dimension", Integer()),
            Attribute("is_reverse", Boolean(), False),
            Attribute("is_associative", Boolean(), None),
            Attribute("scan_dim_size", Integer(), None),
            Attribute("operandSegmentSizes", Integers("i32"), None),
            Attribute("resultSegmentSizes", Integers("i32"), None),
        ),
        has_generic_form=False,
    ),
    "chlo.top_k": Form(
        "({operands}, k = {k}{stability}){attr-dict} : {operand-type}{results}",
        1,
        (Attribute("k", Integer()),),
        clauses=(Clause("stability", _read_stability, lambda _: ""),),
        ignored="is_stable = true",
    ),
}
