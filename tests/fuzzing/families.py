"""The kinds of random program. The programs of one family have the same judges, and may share a module."""

import random
import re
import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from eqsat_opt.egraph.limits import Limits
from eqsat_opt.legalization.legalizer import legalize
from eqsat_opt.statistics import Statistics
from tests.frontend.oracles import as_jaxlib_prints, as_tool_prints, read, reprinted, respelled
from tests.fuzzing import arith, linalg, loops, tensorflow, tosa
from tests.fuzzing import hlo_elementwise as scalars
from tests.fuzzing import hlo_layout as layout
from tests.fuzzing import hlo_structure as structure
from tests.fuzzing.drafts import Draft, Theme, repeated, require
from tests.tensors import Bounded, Dynamic


class Family(NamedTuple):
    themes: list[Theme]
    share: int
    """Out of 100 batches."""
    reader: Callable | None
    """Prints each of some texts as another tool reads it: empty if it is refused."""
    options: dict = {}  # noqa: RUF012
    translate: Callable = str

    @property
    def runs_on_xla(self):
        return self.reader is _jaxlib

    @property
    def is_exact(self):
        return not self.options

    def accepts(self, texts):
        return [bool(printed) for printed in self.reader(texts)] if self.reader else [True] * len(texts)

    def takes(self, texts):
        """Whether each is a valid input. The rules of a legalization may refuse dynamic shapes, but no others."""
        if "legalize_to" not in self.options:
            return self.accepts(texts)
        modules = [*map(read, texts)]
        refused = legalize(modules, self.options["legalize_to"], None, Limits(), Statistics())
        return [module not in refused or "?" not in text for module, text in zip(modules, texts, strict=True)]

    def program(self, name):
        return self.translate(Draft(name, random.Random(f"theme of {name}").choice(self.themes)).program())


def _jaxlib(texts):
    return [as_jaxlib_prints(text) for text in texts]


def _reader(program):
    return partial(as_tool_prints, program) if shutil.which(program) else None


def _unless_index(step):
    """StableHLO has no `index`."""

    def restricted(d, x):
        require(x.element != "index")
        return step(d, x)

    return restricted


def _as_mhlo(text):
    def listed(match):
        items = match[1] or ""
        return f"dense<{f'[{items}]' if items else ''}> : tensor<{len(items.split())}xi64>"

    text = re.sub(r"array<i64(?:: ([^>]*))?>", listed, text)
    text = re.sub(r"#stablehlo<(rng_\w+) (\w+)>", r"#mhlo.\1<\2>", text)
    return re.sub(r"#stablehlo.bounds<([^>]*)>", r"#mhlo.type_extensions<bounds = [\1]>", text).replace(
        "stablehlo", "mhlo"
    )


_COMMON = "f32 f32 f32 i32 i32 i32 i8 ui8 ui32 i1 f64 f16 bf16 i64"
_EVERY = f"""{_COMMON} {_COMMON} i2 i4 i16 ui2 ui4 ui16 ui64 complex<f32> complex<f32> complex<f64> f8E5M2 f8E4M3FN f8E4M3 f8E3M4
    f8E5M2FNUZ f8E4M3FNUZ f8E4M3B11FNUZ f4E2M1FN f6E2M3FN f6E3M2FN f8E8M0FNU"""

_SCALARS = (
    *[scalars.binary] * 6,
    *[scalars.unary, scalars.selected, scalars.converted, scalars.patterned, scalars.patterned, repeated] * 2,
    scalars.chosen,
    scalars.broadcasting,
    *(
        scalars.compared,
        scalars.clamped,
        scalars.bitcast,
        scalars.complex_parts,
        scalars.of_floats,
        scalars.loosely_typed,
    ),
)
_LAYOUTS = (*[layout.transposed] * 3, *[layout.reshaped] * 2, layout.spread, layout.renewed)
_PARTS = (
    *[layout.sliced] * 4,
    *[layout.padded, layout.joined, layout.flipped, layout.read, layout.written] * 2,
    *(layout.rejoined, layout.gathered, layout.renewed, repeated),
)
_PRODUCTS = (
    *[structure.chained] * 3,
    *(
        structure.multiplied,
        structure.summed_products,
        structure.joined_products,
        structure.swapped_product,
        structure.scaled,
    ),
)
_REDUCTIONS = (
    structure.reduced,
    structure.reduced,
    structure.pooled,
    structure.convolved,
    structure.multiplied,
)
_DYNAMIC = (*[layout.dynamically_shaped] * 3, layout.measured, scalars.loosely_typed)
_UNCOMMON = (
    *(layout.scattered, layout.index_selected, layout.weighted, structure.einsum, structure.reduced_together),
    *(structure.ordered, structure.mapped, structure.numerical, structure.tupled),
)
_CONTROL = (
    *[structure.branched, structure.looped, structure.called] * 2,
    *(structure.composed, structure.hidden, structure.drawn, structure.communicated, structure.effect),
)
_LIGHT = scalars.unary, scalars.binary, scalars.binary, scalars.selected, scalars.broadcasting

_hlo = partial(
    Theme,
    constant='"stablehlo.constant"() {{value = {}}} : () -> $R',
    views=layout.VIEWS,
    dynamic=(Dynamic, Dynamic, Bounded),
)
# Integers give the same bits in any order of a sum.
LAYOUTS = _hlo(_LAYOUTS + _REDUCTIONS + _LIGHT, "i32", ranks=(2, 3, 4), dynamic=(), least_extent=1)
PRODUCTS = LAYOUTS._replace(
    steps=(*_PRODUCTS, layout.transposed, layout.reshaped, layout.sliced), ranks=(2, 2, 3)
)
_HLO_THEMES = [
    *[_hlo(_SCALARS, _EVERY, ranks=(0, 1, 1, 2))] * 3,
    _hlo(_SCALARS + _LAYOUTS, _EVERY),
    *[_hlo(_PARTS, _EVERY, ranks=(1, 1, 2, 2, 3))] * 2,
    _hlo(_PARTS + _LAYOUTS + _LIGHT, _EVERY),
    *[_hlo(LAYOUTS.steps, _COMMON, ranks=(2, 3, 4))] * 2,
    _hlo(PRODUCTS.steps, "i32 i32 i8 ui8 f32 i1", ranks=(2, 2, 3)),
    _hlo((layout.flipped, layout.spread, layout.renewed, layout.gathered, scalars.clamped, *_LIGHT), _COMMON),
    _hlo(_DYNAMIC + _LIGHT, _COMMON),
    _hlo(_CONTROL + _LIGHT * 2 + _LAYOUTS, _COMMON),
    _hlo(
        _SCALARS + _LAYOUTS + _PARTS + _PRODUCTS + _REDUCTIONS + _DYNAMIC + _UNCOMMON * 4 + _CONTROL, _COMMON
    ),
]
ON_A_MESH = [
    _hlo(steps, "i32 i32 i32 f32 f32 i8 i1", dynamic=(), least_extent=1, ranks=(1, 2, 2, 3, 3), is_tame=True)
    for steps in (
        _LAYOUTS + _REDUCTIONS + _LIGHT,
        _PARTS + _LAYOUTS + _LIGHT,
        _PRODUCTS + _REDUCTIONS + _PARTS + _SCALARS,
        _UNCOMMON + _REDUCTIONS + _LIGHT,
        _CONTROL + _REDUCTIONS + _LIGHT,
    )
]
_SMOOTH = (*[scalars.smooth] * 3, scalars.patterned, scalars.patterned)
_tame = partial(_hlo, elements="f64", is_tame=True, views=layout.VIEWS[:-1])

_upstream = partial(
    Theme, constant="arith.constant {}", elements="f32 f32 f32 i32 i32 i32 i8 i64 i1 f16 f64 index"
)
_tosa = partial(
    Theme,
    tosa.STEPS,
    "f32 f32 f32 i32 i32 i8 i1 f16 bf16",
    views=(tosa.transposed_view,),
    least_extent=1,
    ranks=(1, 2, 3, 3, 4),
)
_LINALG = _upstream(
    (*linalg.STEPS, arith.binary, arith.unary, arith.selected),
    views=linalg.VIEWS,
    dynamic=(Dynamic,),
    ranks=(1, 2, 2, 3, 3),
)
_smooth = partial(_upstream, elements="f64", ranks=(0,), container="", is_tame=True)
_LOOPS = [
    _smooth((arith.flagged, arith.flagged, arith.smooth)),
    *[_upstream((*arith.STEPS, repeated), ranks=(0,), container="")] * 2,
    *[
        _upstream(
            (*arith.STEPS, *loops.STEPS, *loops.STEPS, structure.called, structure.effect),
            ranks=(0,),
            container="",
        )
    ]
    * 4,
]
_MIXED = _hlo(
    (
        *map(_unless_index, _LAYOUTS + _PARTS),
        arith.unary,
        arith.binary,
        arith.selected,
        *[arith.converted] * 4,
        linalg.elementwise,
    ),
    "f32 i32 i32 index",
    views=(),
    dynamic=(),
    constant="arith.constant {}",
)
_GRAPHS = [
    Theme(
        tensorflow.steps(dialect),
        elements,
        f'"{constant}"() <{{{{value = {{}}}}}}> : () -> $R',
        dynamic=(Dynamic,),
        is_tame=True,
        ranks=(1, 2, 3, 4),
    )
    for dialect, constant, elements in (
        ("tf", "tf.Const", "f32 f32 f32 f32 f64 i32 i32 i64 i8 ui8"),
        ("tfl", "tfl.pseudo_const", "f32 f32 f32 i32"),
    )
]

FAMILIES = {
    "stablehlo": Family(_HLO_THEMES, 38, _jaxlib),
    "fast-math": Family(
        [_tame(_SMOOTH), _tame(_SMOOTH + _LAYOUTS + _PRODUCTS)], 4, _jaxlib, {"fast_math": True}
    ),
    "mhlo": Family(_HLO_THEMES, 6, _jaxlib, translate=_as_mhlo),
    "linalg": Family([_LINALG], 12, _reader("mlir-opt-22")),
    "loops": Family(_LOOPS, 14, _reader("mlir-opt-22")),
    "fast-arith": Family(
        [_smooth((arith.smooth, arith.patterned))],
        2,
        _reader("mlir-opt-22"),
        {"fast_math": True},
    ),
    "mixed": Family([_MIXED], 4, _reader("iree-opt")),
    "tensorflow": Family(_GRAPHS, 4, None),
    "legalized": Family(_GRAPHS, 8, _jaxlib, {"legalize_to": "stablehlo"}),
    "tosa": Family(
        [_tosa(constant='"tosa.const"() <{{values = {}}}> : () -> $R', dynamic=(Dynamic,))],
        5,
        _reader("mlir-opt-22"),
    ),
    "old-tosa": Family(
        [_tosa(constant='"tosa.const"() <{{value = {}}}> : () -> $R')], 3, _reader("mlir-opt-19")
    ),
}


def random_module(theme, seeds):
    return "".join(Draft(f"seed{seed}", theme).program() for seed in seeds)


def as_module(programs, rng):
    """The programs together, in one of the ways to write them."""
    text = "".join(programs)
    # A legalization takes an absent operand only from the same block.
    if rng.random() < 0.1 and "no_value" not in text:
        text = _in_blocks(reprinted(text), rng)
    elif rng.random() < 0.2:
        text = f"module {{\n{text}}}\n"
    if rng.random() < 0.6:
        text = respelled(read(text), generic=rng.random() < 0.15)
    return _with_aliases(text) if rng.random() < 0.4 else text


def _in_blocks(text, rng):
    """Cuts the functions between their ops."""

    def cut(match):
        return f"cf.br ^cut{match.start()}\n^cut{match.start()}:\n" if rng.random() < 0.3 else ""

    return re.sub(r"(?m)^(?=  %)", cut, text)


def _with_aliases(text):
    """Each module numbers its aliases from 0, so one text means different ops in the cases of a file."""
    aliases = {}

    def alias(match):
        return aliases.setdefault(
            match[0], f"{'!t' if match[0].startswith('tensor') else '#a'}{len(aliases)}"
        )

    text = re.sub(r"tensor<(?:[\d?]+x)*\w+>|(?<!= )affine_map<[^<>]*->[^<>]*>", alias, text)
    return "".join(f"{name} = {meaning}\n" for meaning, name in aliases.items()) + text
