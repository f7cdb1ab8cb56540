"""Fits the type that is wanted of a value to what the query says of it."""

from dataclasses import replace
from typing import Any

from eqsat_opt.checking.choosing import Chooser
from eqsat_opt.checking.derivation import TYPE_FACTS
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.queries import Variable
from eqsat_opt.egraph.value_types import type_from
from eqsat_opt.ir.types import Type


def adapted(chooser: Chooser, variable: Variable, want: Type) -> Type:
    for atom in chooser.query.mentions.get(variable, ()):
        if atom.head not in TYPE_FACTS or atom.result is variable:
            continue
        if atom.head != "type-of":
            want = _with_part(chooser, want, atom.head, atom.result)
        elif known := chooser.get(atom.result):
            return type_from(known) if type_from(known).is_static else want
        elif pattern := chooser.query.definition(atom.result):
            for part, arg in zip(("container", "shape", "element-type"), pattern.args, strict=False):
                want = _with_part(chooser, want, part, arg)
    return want


def _with_part(chooser: Chooser, want: Type, part: str, arg: Any) -> Type:
    known, dice = chooser.get(arg), chooser.dice
    if part == "element-type":
        options = [known] if known else chooser.options(arg)
        return want.with_element(dice.choice(options)) if options and want.element not in options else want
    if known is None or chooser.is_lenient:
        return want
    if part == "container":
        return Type(want.element, want.shape if known else (), known)
    shape = known if part == "shape" else (want.shape + dice.shape(min(known, 9)))[:known]
    if min(shape, default=0) < 0:
        return want
    return Type(want.element, shape, want.container or ("tensor" if shape else ""))


def varied(dice: Dice, want: Type) -> Type:
    """A type like one that the guards have refused."""
    if dice.chance(0.3) or not want.container:
        return want.with_element(dice.choice(dice.elements))
    shape = [dice.choice((extent, extent, dice.extent(), abs(dice.integer()))) for extent in want.shape]
    return replace(want, shape=tuple(shape) if dice.chance(0.8) else dice.shape())
