"""Affine expressions."""

from typing import Any

from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.drafts import Draft, Proposer
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.egraph.terms import Term

DIVISIONS = ("FloorDiv", "CeilDiv", "Mod")
POSITIVE_SYMBOLS = 2
"""Only the first symbols stand in divisors. The others take any value."""


def _number(value: int) -> Term:
    return Term("Num", (value,))


def _divisor(dice: Dice) -> Term:
    if dice.chance(0.25):
        return Term("Symbol", (dice.randrange(POSITIVE_SYMBOLS),))
    return _number(dice.choice((2, 2, 3, 4, 4, 6, 8, 12, 1)) if dice.chance(0.8) else dice.integer())


def random_expression(dice: Dice, depth: int) -> Term:
    if depth <= 0:
        variables = [
            ("Dim", dice.randrange(3)),
            ("Symbol", dice.randrange(3)),
            ("Counter", 3, dice.choice((1, 2, 4, 6))),
        ]
        name, *args = dice.choices([*variables, ("Num", dice.integer())], (6, 1, 1, 2))[0]
        return Term(str(name), tuple(args))
    x = random_expression(dice, depth - dice.randint(1, 2))
    match name := dice.choice(
        ("Add", "Add", "Add", "Sub", "Mul", "Mul", "Mul", "Neg", "FloorDiv", *DIVISIONS)
    ):
        case "Neg":
            return Term(name, (x,))
        case "Add" | "Sub":
            return Term(name, (x, random_expression(dice, depth - dice.randint(1, 2))))
    operands = (x, _divisor(dice))
    return Term(name, operands[:: dice.choice((1, 1, -1))] if name == "Mul" else operands)


def _operand(op: Draft, arg: Any, is_divisor: bool) -> None:
    builder, dice = op.builder, op.dice
    if builder.get(arg) is not None:
        return
    if atom := builder.query.definition(arg):
        _operator(Draft(builder, atom, op.want, None), is_divisor)
        return
    mentions = builder.query.mentions.get(arg, ())
    is_divisor |= any(atom.head in DIVISIONS and atom.args[1] is arg for atom in mentions)
    is_judged = any(builder.book.is_table(atom.head) for atom in mentions)
    depth = dice.randint(0, 3) if is_judged or dice.chance(0.2) else 0
    builder.need(arg, lambda: _divisor(dice) if is_divisor else random_expression(dice, depth))


def _operator(op: Draft, is_divisor: bool = False) -> None:
    dice, head = op.dice, op.atom.head
    if head not in PROPOSERS:
        raise Mismatch
    for at, sort in enumerate(op.builder.book.functions[head].inputs):
        if sort == "Expr":
            _operand(op, op.atom.args[at], is_divisor or (head in DIVISIONS and at == 1))
        elif head == "Num":
            op.attribute(at, dice.integer)
        elif at:
            op.attribute(at, lambda: dice.randint(1, 9))
        else:
            op.attribute(at, lambda: dice.randrange(POSITIVE_SYMBOLS + (not is_divisor)))


PROPOSERS: dict[str, Proposer] = dict.fromkeys(
    ("Num", "Dim", "Counter", "Symbol", "Neg", "Add", "Sub", "Mul", "Verbatim", *DIVISIONS), _operator
)
