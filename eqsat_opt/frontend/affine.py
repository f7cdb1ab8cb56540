"""Reads `affine_map<...>` and `affine_set<...>`."""

from functools import cache
from itertools import accumulate

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from eqsat_opt.frontend.bounds import MAX_NESTING
from eqsat_opt.frontend.grammars import lalr_parser
from eqsat_opt.ir.affine import (
    AffineAttribute,
    AffineExpr,
    AffineMap,
    Binary,
    Constant,
    Dim,
    IntegerSet,
    Negation,
    Symbol,
    has_dims,
)
from eqsat_opt.ir.location import Error, Location, Source

MAX_DEPTH = 200
_LARGEST_CONSTANT = 2**63 - 1


@cache
def _parser() -> Lark:
    return lalr_parser("affine.lark")


def parse_affine(text: str, start: Location | None = None) -> AffineAttribute:
    """The map or set that `text` spells. `start` is where it stands, for errors."""
    start = start or Location(Source("<affine>", text), 0)
    if max(accumulate((mark == "(") - (mark == ")") for mark in text), default=0) > MAX_NESTING:
        raise Error(f"brackets nest more than {MAX_NESTING} deep here", start)
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        offset = error.pos_in_stream or 0
        found = error.token.value if isinstance(error, UnexpectedToken) else text[offset]
        where = Location(start.source, start.offset + offset)
        raise Error(f"unexpected {repr(found) if found else 'end'} in an affine expression", where) from None
    return _Builder(start).attribute(tree)


def _subtrees(tree: Tree[Token]) -> list[Tree[Token]]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _tokens(tree: Tree[Token]) -> list[Token]:
    return [child for child in tree.children if isinstance(child, Token)]


class _Builder:
    def __init__(self, start: Location) -> None:
        self.start = start
        self.variables: dict[str, AffineExpr] = {}

    def attribute(self, tree: Tree[Token]) -> AffineAttribute:
        variables, body = _subtrees(tree)
        dims, *symbols = _subtrees(variables)
        dim_count = self.declare(dims, Dim)
        symbol_count = self.declare(symbols[0], Symbol) if symbols else 0
        if tree.data == "map":
            return AffineMap(dim_count, symbol_count, tuple(map(self.expression, _subtrees(body))))
        # An empty list of constraints is MLIR's spelling of `0 == 0`.
        constraints = [self.constraint(item) for item in _subtrees(body)] or [(Constant(0), True)]
        results, equalities = zip(*constraints, strict=True)
        return IntegerSet(dim_count, symbol_count, results, equalities)

    def declare(self, names: Tree[Token], kind: type[Dim] | type[Symbol]) -> int:
        for position, name in enumerate(_tokens(names)):
            if name in self.variables:
                raise self.error(f"redefinition of identifier '{name}'", name)
            self.variables[name] = kind(position)
        return len(names.children)

    def constraint(self, tree: Tree[Token]) -> tuple[AffineExpr, bool]:
        left, right = map(self.expression, _subtrees(tree))
        relation = _tokens(tree)[0][0]
        if relation == "<":
            left, right = right, left
        return left if right == Constant(0) else Binary("-", left, right), relation == "="

    def expression(self, tree: Tree[Token], depth: int = 0) -> AffineExpr:
        token = _tokens(tree)[0]
        if depth > MAX_DEPTH:
            raise self.error(f"this affine expression is more than {MAX_DEPTH} operators deep", token)
        operands = [self.expression(child, depth + 1) for child in _subtrees(tree)]
        match tree.data, operands:
            case "variable", _:
                if token not in self.variables:
                    raise self.error(f"use of undeclared identifier '{token}'", token)
                return self.variables[token]
            case "number", _:
                return self.number(token)
            case "negation", [Constant(value)] if value >= 0:
                return Constant(-value)
            case "negation", [operand]:
                return Negation(operand)
        left, right = operands
        if token == "*" and has_dims(left) and has_dims(right):
            raise self.error("not affine: one factor of a product must be constant or symbolic", token)
        if token in ("floordiv", "ceildiv", "mod") and has_dims(right):
            raise self.error(f"not affine: the right operand of {token} must be constant or symbolic", token)
        return Binary(str(token), left, right)

    def number(self, token: Token) -> Constant:
        value = int(token, 16 if "x" in token else 10) if len(token) < 100 else None
        if value is None or value > _LARGEST_CONSTANT:
            raise self.error("this constant is too large for an index", token)
        return Constant(value)

    def error(self, message: str, token: Token) -> Error:
        return Error(message, Location(self.start.source, self.start.offset + (token.start_pos or 0)))
