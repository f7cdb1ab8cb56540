"""Translates what rule files say about costs: `set-cost`, `forbid`, `:cost` and `:unextractable`.

Each constructor that is given a cost gets a table beside its own, with a row for each node and statement.
"""

from dataclasses import dataclass, field

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, Translator
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, join_options, split_options, walk, write
from eqsat_opt.egraph.rules.vocabulary import Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Source

_USAGE = {"set-cost": "(set-cost (op ...) cost)", "forbid": '(forbid (op ...)) or (forbid "name")'}


@dataclass
class CostStatements:
    vocabulary: Vocabulary
    tables: dict[str, str] = field(default_factory=dict)
    """The constructor that each table gives costs to."""
    statements: list[Group] = field(default_factory=list)
    """In the order of the files. A row of a table ends in the position of its statement."""
    forbidden: set[str] = field(default_factory=set)
    """The names of ops and dialects."""
    factors: dict[str, int] = field(default_factory=dict)

    def is_statement(self, item: Sexpr) -> bool:
        return isinstance(item, Group) and item.head in _USAGE and item.head not in self.vocabulary.functions

    def note_declaration(self, name: str, command: Group) -> None:
        """A foreign op has its factor from its declaration. For any other, the declaration is dropped."""
        function, options = self.vocabulary.functions[name], split_options(command)[1]
        if options and not (is_op_name(name) or function.is_users):
            problem = f"'{name}' is packaged and is no op, so it takes no '{next(iter(options))}'"
            raise Error(problem, command.location)
        if ":unextractable" in options and is_op_name(name):
            self.forbidden.add(name)
        if (factor := options.get(":cost")) and not function.is_users:
            self.factors[name] = int(write(factor))

    def as_rules(self, command: Group) -> list[Group]:
        """A statement at the top of a file holds wherever its pattern and conditions match."""
        arguments, options = split_options(command)
        names = [write(item) for item in arguments]
        if command.head == "forbid" and names and not options and all(name[0] == '"' for name in names):
            self.forbidden.update(map(self._known_name, arguments))
            return []
        conditions = options.pop(":when", None) or Group()
        query = group([*arguments[:1], *conditions], command) if isinstance(conditions, Group) else conditions
        statement = group([command.head, *arguments], command)
        self._check_form(statement)
        return [group(["rule", query, group([statement], command), *join_options(options)], command)]

    def clauses(self, query: Sexpr, actions: Sexpr, translator: Translator) -> tuple[Group, Group]:
        """Translates the two halves of a rule."""
        facts = translator.all(query, is_pattern=True)
        statements = [item for item in actions if self.is_statement(item)]
        if not statements:
            return facts, translator.all(actions)
        translated = translator.all(group((item for item in actions if item not in statements), actions))
        has_locals = any(isinstance(item, Group) and item.head == "let" for item in translated)
        for statement in statements:
            assert isinstance(statement, Group)
            self._check_form(statement)
            # A term that the query matched stands for that node, whatever flags it has.
            is_matched = statement[1] in walk(query)
            node = translator.one(statement[1], is_pattern=is_matched)
            facts += [node] if is_matched else []
            cost = translator.one(statement[2]) if statement[2:] else "0"
            if isinstance(cost, Group) and not has_locals:
                # Only a query may read a table, such as `shape`.
                variable = f"cost{VARIABLE_SUFFIX}{len(self.statements)}"
                facts.append(group(["=", variable, cost], cost))
                cost = variable
            translated.append(group(["set", self._row(statement, node), cost], statement))
        return facts, translated

    def only_states_costs(self, actions: Sexpr) -> bool:
        return bool(actions) and all(map(self.is_statement, actions))

    def declarations(self) -> list[Group]:
        functions = self.vocabulary.functions
        text = "".join(
            f"(function {table} ({' '.join(functions[name].inputs)} i64) i64 :merge (max old new))"
            for table, name in self.tables.items()
        )
        return sexpr.read(Source("<costs>", text))

    def _check_form(self, statement: Group) -> None:
        if len(statement) != (3 if statement.head == "set-cost" else 2) or isinstance(statement[1], str):
            raise Error(f"expected {_USAGE[statement.head]}", statement.location)

    def _row(self, statement: Group, node: Sexpr) -> Group:
        assert isinstance(node, Group)
        if node.head not in self.vocabulary.node_tables("Value", "Results"):
            raise Error(f"only an op has a cost to set, and '{node.head}' is none", node.location)
        table = f"cost-of-{node.head}{VARIABLE_SUFFIX}"
        self.tables[table] = node.head
        if not any(statement is known for known in self.statements):
            self.statements.append(statement)
        position = next(at for at, known in enumerate(self.statements) if known is statement)
        return group([table, *node[1:], str(position)], node)

    def _known_name(self, literal: Sexpr) -> str:
        """A packaged file, whose atoms have no place, may name ops whose declarations were not needed."""
        name, where = write(literal).strip('"').replace("mhlo.", "stablehlo."), sexpr.location_of(literal)
        ops = filter(is_op_name, self.vocabulary.functions)
        if where and name == "mhlo":
            raise Error("rules see MHLO's ops as StableHLO's; to be rid of MHLO, use --legalize-to", where)
        if where and not any(name in (op, op.partition(".")[0]) for op in ops):
            raise Error(f"there is no op or dialect '{name}' to forbid; a foreign op must be declared", where)
        return name
