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

_DIALECTS = (affine, arith, check, chlo, control, functions, hlo, linalg, tensor, tensorflow, tflite, tosa)

FORMS: dict[str, Form] = {name: form for dialect in _DIALECTS for name, form in dialect.FORMS.items()}
