"""Affine expressions into the e-graph, and the cheapest of their equals back out.

Nothing here simplifies. Extraction chooses among the nodes that the rules made, and puts the terms of
a sum in the order in which people write them: dimensions, then symbols, then the constant.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eqsat_opt.egraph.terms import Classes, ClassId, Node, Term
from eqsat_opt.ir.affine import OPERATOR_COSTS, AffineExpr, Binary, Constant, Dim, Negation, Symbol

CONSTRUCTORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "floordiv": "FloorDiv",
    "ceildiv": "CeilDiv",
    "mod": "Mod",
}
_OPERATORS = {constructor: operator for operator, constructor in CONSTRUCTORS.items()}
# A rule file may declare further constructors, which MLIR has no way to write.
_PRINTABLE = {*_OPERATORS, "Num", "Dim", "Counter", "Symbol", "Neg", "Verbatim", "Spelled"}

# MLIR reads a minus sign and then a literal, so it cannot read -2^63.
_LARGEST_LITERAL = 2**63 - 1

type _Rank = tuple[int, int, int, int, int, str]


def to_term(expr: AffineExpr) -> Term:
    match expr:
        case Constant(value):
            return Term("Num", (value,))
        case Dim(position, None):
            return Term("Dim", (position,))
        case Dim(position, extent):
            return Term("Counter", (position, extent))
        case Symbol(position):
            return Term("Symbol", (position,))
        case Negation(operand):
            return Term("Neg", (to_term(operand),))
        case Binary(operator, left, right):
            return Term(CONSTRUCTORS[operator], (to_term(left), to_term(right)))


def cheapest_expressions(classes: Classes, roots: Sequence[tuple[ClassId, AffineExpr]]) -> list[AffineExpr]:
    """The cheapest expression of each root's class, or else the input's expression that comes with it.

    A result costs no more than its input, except that `x * 2` is preferred to `x + x`.
    """
    best = _settle(classes, (root for root, _ in roots))
    results = []
    for root, original in roots:
        given = _measure(original)
        found = _candidates(classes, best, root)
        # Another map may also have variables that this one lacks.
        usable = [tree for tree in found if tree.price <= given.price and tree.variables <= given.variables]
        results.append(min(usable, key=_preference, default=given).expr)
    return results


def best_expressions(classes: Classes, roots: Collection[ClassId]) -> dict[ClassId, AffineExpr]:
    """The cheapest expression of each class that rules have spelled."""
    best = _settle(classes, roots)
    return {
        root: min(_candidates(classes, best, root), key=_preference).expr
        for root in roots
        if root in best and len(classes[root]) > 1
    }


def _candidates(classes: Classes, best: Mapping[ClassId, "_Tree"], root: ClassId) -> list["_Tree"]:
    """The first of equals wins, and the rules' own spelling comes first: other nodes may be another map's."""
    spellings = [node.args[0] for node in classes.get(root, ()) if node.name == "Spelled"]
    found = sorted((best[owner] for owner in spellings if owner in best), key=lambda tree: tree.rank)
    return found + ([best[root]] if root in best else [])


def _preference(tree: "_Tree") -> tuple[bool, int]:
    return tree.repeats > 0, tree.price


class _Variable(NamedTuple):
    """Sorts dimensions before symbols."""

    is_symbol: bool
    position: int


@dataclass(frozen=True, slots=True)
class _Tree:
    """An expression, with all that is needed to rank it and to build on it."""

    expr: AffineExpr
    cost: int = 0
    repeats: int = 0  # how often a sum in it holds a term that it already holds
    leaves: int = 1
    variables: frozenset[_Variable] = frozenset()
    operands: tuple["_Tree", ...] = ()
    text: str = ""
    terms: frozenset[str] | None = None  # of a sum: the text of each that is not a constant

    @property
    def price(self) -> int:
        """The cost, with `x + x` charged as much as `x * 2`."""
        return self.cost + self.repeats

    @property
    def has_dims(self) -> bool:
        return any(not variable.is_symbol for variable in self.variables)

    @property
    def rank(self) -> _Rank:
        """A total order that depends on the expression alone, and puts operands before their users."""
        return self.price, self.repeats, self.leaves, self.text.count("-"), self.text.count("("), self.text


class _Summand(NamedTuple):
    is_subtracted: bool
    tree: _Tree


def _leaf(expr: Constant | Dim | Symbol) -> _Tree:
    variables = [] if isinstance(expr, Constant) else [_Variable(isinstance(expr, Symbol), expr.position)]
    return _Tree(expr, variables=frozenset(variables), text=str(expr))


def _operand_text(tree: _Tree) -> str:
    return f"({tree.text})" if tree.operands else tree.text


def _negation(tree: _Tree) -> _Tree:
    cost = tree.cost + OPERATOR_COSTS["-"]
    text = f"-{_operand_text(tree)}"
    return _Tree(Negation(tree.expr), cost, tree.repeats, tree.leaves, tree.variables, (tree,), text)


def _binary(operator: str, left: _Tree, right: _Tree) -> _Tree:
    repeats = left.repeats + right.repeats
    terms = None
    if operator in "+-":
        text = f"{left.text} {operator} {right.text}"
        earlier, later = _terms(left), _terms(right)
        repeats += len(earlier & later)
        terms = earlier | later
    else:
        text = f"{_operand_text(left)} {operator} {_operand_text(right)}"
    return _Tree(
        Binary(operator, left.expr, right.expr),
        OPERATOR_COSTS[operator] + left.cost + right.cost,
        repeats,
        left.leaves + right.leaves,
        left.variables | right.variables,
        (left, right),
        text,
        terms,
    )


def _terms(tree: _Tree) -> frozenset[str]:
    if tree.terms is not None:
        return tree.terms
    return frozenset(summand.tree.text for summand in _summands(tree) if summand.tree.variables)


def _measure(expr: AffineExpr) -> _Tree:
    match expr:
        case Negation(operand):
            return _negation(_measure(operand))
        case Binary(operator, left, right):
            return _binary(operator, _measure(left), _measure(right))
    return _leaf(expr)


def _opposite(tree: _Tree) -> _Tree | None:
    """`-tree` at no further cost, if there is a literal to carry the sign."""
    match tree.expr:
        case Constant(value) if abs(value) <= _LARGEST_LITERAL:
            return _leaf(Constant(-value))
        case Binary("*", _, Constant(value)) if abs(value) <= _LARGEST_LITERAL:
            return _binary("*", tree.operands[0], _leaf(Constant(-value)))
    return None


def _summands(tree: _Tree, is_subtracted: bool = False) -> list[_Summand]:
    """The terms of a sum, each with its sign taken out."""
    match tree.expr:
        case Binary("+" | "-" as operator):
            left, right = tree.operands
            return _summands(left, is_subtracted) + _summands(right, is_subtracted != (operator == "-"))
        case Negation():
            return _summands(tree.operands[0], not is_subtracted)
        case Constant(value) | Binary("*", _, Constant(value)) if value < 0 and (opposite := _opposite(tree)):
            return [_Summand(not is_subtracted, opposite)]
    return [_Summand(is_subtracted, tree)]


def _written_order(tree: _Tree) -> tuple[bool, list[_Variable], int, str]:
    if not tree.variables:
        return True, [], 0, ""  # Constants too large to fold keep their order.
    return False, sorted(tree.variables), tree.cost, tree.text


def _ordered_sum(summands: list[_Summand]) -> _Tree:
    summands = sorted(summands, key=lambda summand: _written_order(summand.tree))
    # A leading minus sign costs a negation, so the first term that needs none leads: `s0 - d0`.
    for index, (is_subtracted, tree) in enumerate(summands):
        if total := _opposite(tree) if is_subtracted else tree:
            del summands[index]
            break
    else:
        total = _negation(summands.pop(0).tree)
    for is_subtracted, tree in summands:
        total = _binary("-" if is_subtracted else "+", total, tree)
    return total


def _build(node: Node, operands: Sequence[_Tree], may_reorder: bool) -> _Tree | None:
    """The tree of `node` over `operands`, or None if MLIR would not accept it."""
    match node.name:
        case "Num":
            return _leaf(Constant(*node.args)) if abs(node.args[0]) <= _LARGEST_LITERAL else None
        case "Dim" | "Counter":
            return _leaf(Dim(*node.args))
        case "Symbol":
            return _leaf(Symbol(*node.args))
        case "Neg":
            return _negation(*operands)
        case "Verbatim" | "Spelled":
            return operands[0]
    operator, (left, right) = _OPERATORS[node.name], operands
    if operator in "+-":
        if may_reorder:
            return _ordered_sum(_summands(left) + _summands(right, operator == "-"))
    elif operator == "*":
        if left.has_dims and right.has_dims:
            return None
        if may_reorder:
            left, right = sorted(operands, key=_written_order)
    elif right.has_dims:
        return None
    return _binary(operator, left, right)


def _operand_classes(node: Node) -> list[ClassId]:
    return [argument for argument in node.args if isinstance(argument, ClassId)]


def _settle(classes: Classes, roots: Iterable[ClassId]) -> dict[ClassId, _Tree]:
    """The best tree of every class that the roots reach, found cheapest first as in Dijkstra's algorithm."""
    best: dict[ClassId, _Tree] = {}
    queued: dict[ClassId, _Tree] = {}
    queue: list[tuple[_Rank, ClassId]] = []
    users: defaultdict[ClassId, list[tuple[ClassId, Node]]] = defaultdict(list)
    rules_spell = any(node.name == "Spelled" for nodes in classes.values() for node in nodes)

    def offer(owner: ClassId, node: Node) -> None:
        operands = _operand_classes(node)
        if owner in best or not all(operand in best for operand in operands):
            return
        # What no rule has touched is printed as it was written.
        may_reorder = rules_spell or len(classes[owner]) > 1
        tree = _build(node, [best[operand] for operand in operands], may_reorder)
        if tree is not None and (owner not in queued or tree.rank < queued[owner].rank):
            queued[owner] = tree
            heapq.heappush(queue, (tree.rank, owner))

    reached = set(roots)
    pending = list(reached)
    while pending:
        owner = pending.pop()
        for node in classes.get(owner, ()):
            if node.name not in _PRINTABLE:
                continue
            offer(owner, node)
            for operand in set(_operand_classes(node)):
                users[operand].append((owner, node))
                if operand not in reached:
                    reached.add(operand)
                    pending.append(operand)

    while queue:
        _, settled = heapq.heappop(queue)
        if settled not in best:
            best[settled] = queued[settled]
            for owner, node in users[settled]:
                offer(owner, node)
    return best
