"""The text forms of the modelled ops, as data for the reader and the printer."""

from eqsat_opt.dialects import (
    affine,
    arith,
    check,
    chlo,
    control,
    functions,
    hlo,
    linalg,
    tensor,
    tensorflow,
    tflite,
    tosa,
)
from eqsat_opt.dialects.forms import Form

FORMS: dict[str, Form] = {
    name: form
    for dialect in (
        affine,
        arith,
        check,
        chlo,
        control,
        functions,
        hlo,
        linalg,
        tensor,
        tensorflow,
        tflite,
        tosa,
    )
    for name, form in dialect.FORMS.items()
}
