"""Random queries, and random UPDATE, DELETE and MERGE. Each has one right result, apart from the order of its rows."""

from dataclasses import dataclass, replace

from expressions import Expressions, Scope
from tables import COLUMNS, KINDS
from tree import OPTIONAL, Node, listed, node

NAMES = ["id", "x", "y", "s", "v", "w"]


@dataclass(frozen=True)
class Statement:
    tree: Node
    # The table that it changes, if it is no query.
    target: str | None = None


def columns_of(alias, kinds):
    return [Node(kind, (f"{alias}.{name}",)) for name, kind in kinds.items()]


def kinds_of(table):
    return {name: KINDS[written] for name, written in COLUMNS[table].items()}


class Generator(Expressions):
    def __init__(self, random):
        super().__init__(random)
        self.aliases = 0

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def named_kinds(self):
        return {name: self.kind() for name in self.random.sample(NAMES, self.random.randint(1, 3))}

    def table(self, scope, preceding):
        """One table of FROM, and its columns. It may be LATERAL if it is given `preceding` columns."""
        alias = self.alias()
        if scope.nesting > 0 and self.chance(0.3):
            kinds = self.named_kinds()
            is_lateral = preceding and self.chance(0.6)
            inner = replace(scope, values=preceding if is_lateral else []).inner()
            template = f"{'LATERAL ' if is_lateral else ''}({{}}) AS {alias}({', '.join(kinds)})"
            return node(None, template, self.query(list(kinds.values()), inner)), columns_of(alias, kinds)
        if scope.ctes and self.chance(0.6):
            name = self.random.choice(list(scope.ctes))
            return node(None, f"{name} AS {alias}"), columns_of(alias, scope.ctes[name])
        name = self.random.choice("aaaaaabbbbbbcccce")
        return node(None, f"{name} AS {alias}"), columns_of(alias, kinds_of(name))

    def joined(self, scope):
        tables, columns = self.table(scope, [])
        for _ in range(self.random.choice([0, 0, 0, 1, 1, 2] if scope.outer else [0, 0, 1, 1, 1, 2, 3])):
            kind = self.random.choice(["", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "CROSS "])
            table, more = self.table(scope, columns if kind in ["", "LEFT ", "CROSS "] else [])
            both = replace(scope, values=columns + more, nesting=scope.nesting if self.chance(0.3) else 0)
            # PostgreSQL can judge a FULL JOIN only if it has a key.
            has_key = kind == "FULL " and self.chance(0.9)
            extra = node(
                OPTIONAL, " AND {}" if has_key or self.chance(0.7) else " OR {}", self.expression("bool", both)
            )
            on = node(None, " ON {}{}", self.link(columns, more, has_key), extra if self.chance(0.35) else "")
            tables = node(
                None, "{}{}", tables, node(OPTIONAL, f" {kind}JOIN {{}}{{}}", table, "" if kind == "CROSS " else on)
            )
            columns = columns + more
        return tables, columns

    def where(self, scope):
        conditions = [self.link(scope.values, scope.outer)] if scope.outer and self.chance(0.7) else []
        conditions += [self.expression("bool", scope) for _ in range(self.random.choice([0, 0, 0, 0, 1, 1, 1, 2]))]
        return node(OPTIONAL, " WHERE {}", listed(conditions, " AND ")) if conditions else ""

    def grouping(self, rows):
        """A GROUP BY clause, the scope above it, and whether it has several sets."""
        keys = self.random.sample(rows.values, min(len(rows.values), self.random.choice([0, 1, 1, 2, 3])))
        groups = replace(rows, values=list(keys), draw=lambda kind: self.aggregate(kind, rows))
        if not keys:
            return " GROUP BY ()", groups
        written = ", ".join(map(str, keys))
        if self.chance(0.7):
            numbers = [value for value in rows.values if value.kind == "int"]
            if numbers and self.chance(0.2):
                groups.values.append(Node("int", ("(", str(self.random.choice(numbers)), " % 2)")))
                written += f", {groups.values[-1]}"
            return f" GROUP BY {written}", groups
        sets = ", ".join(f"({', '.join(str(key) for key in keys if self.chance(0.5))})" for _ in range(2))
        clause = self.random.choice(
            [f"ROLLUP ({written})", f"CUBE ({written})", f"GROUPING SETS (({written}), {sets})"]
        )
        groups.values.append(Node("int", ("grouping(", written, ")")))
        return f" GROUP BY {clause}", groups

    def with_windows(self, scope, is_grouped):
        """`scope` with window functions. At most one counts rows, since two could order equal rows differently."""
        may_count_rows = [not is_grouped]

        def draw(kind):
            counts_rows = may_count_rows[0] and self.chance(0.4)
            may_count_rows[0] &= not counts_rows
            return self.window(kind, scope, counts_rows)

        return replace(scope, draw=draw) if scope.values else scope

    def select(self, kinds, scope, is_total=False):
        tables, columns = self.joined(scope)
        rows = replace(scope, values=columns)
        group_by, above, having = "", rows, ""
        if is_total:
            group_by, above = " GROUP BY ()", replace(rows, values=[], draw=lambda kind: self.aggregate(kind, rows))
        elif self.chance(0.3):
            group_by, above = self.grouping(rows)
        if group_by and self.chance(0.3):
            having = node(OPTIONAL, " HAVING {}", self.expression("bool", above))
        if self.chance(0.15):
            above = self.with_windows(above, bool(group_by))
        items = [self.expression(kind, above) for kind in kinds]
        if is_total and self.chance(0.8):
            items, group_by = [Node(None, self.aggregate(kinds[0], rows).parts)], ""
        names = [self.random.choice(NAMES) for _ in items]
        items = listed([node(None, f"{{}} AS {name}", item) for item, name in zip(items, names, strict=True)])
        distinct = node(OPTIONAL, "DISTINCT ") if self.chance(0.12) else ""
        return node(
            tuple(kinds), "SELECT {}{} FROM {}{}{}{}", distinct, items, tables, self.where(rows), group_by, having
        )

    def cte(self, scope):
        name = f"w{self.alias()}"
        if self.chance(0.75):
            kinds = self.named_kinds()
            query = self.query(list(kinds.values()), scope.inner())
            return node(OPTIONAL, f"WITH {name}({', '.join(kinds)}) AS ({{}}) ", query), {name: kinds}
        kinds = {"id": "int", "v": "int"}
        last, first, table = self.alias(), self.alias(), self.random.choice("ab")
        start = replace(scope, values=columns_of(first, kinds_of(table)), nesting=0)
        step = replace(scope, values=columns_of(last, kinds), nesting=min(scope.nesting - 1, 1))
        template = (
            f"WITH RECURSIVE {name}(id, v) AS (SELECT 0, CAST({{}} AS BIGINT) FROM {table} AS {first}{{}} "
            f"UNION {self.random.choice(['', 'ALL '])}SELECT {last}.id + 1, CAST({{}} AS BIGINT) "
            f"FROM {name} AS {last} WHERE {last}.id < 3 AND {{}}) "
        )
        parts = [
            self.expression("int", start),
            self.where(start),
            self.expression("int", step),
            self.expression("bool", step),
        ]
        return node(OPTIONAL, template, *parts), {name: kinds}

    def limit(self, width, count):
        offset = self.random.choice(["", "", " OFFSET 1"])
        return f" ORDER BY {self.order([str(number + 1) for number in range(width)])} LIMIT {count}{offset}"

    def query(self, kinds, scope, limit=None):
        ctes = ""
        if scope.nesting > 0 and self.chance(0.12):
            ctes, named = self.cte(scope)
            scope = replace(scope, ctes=scope.ctes | named)
        if self.chance(0.13):
            operator = self.random.choice(["UNION", "UNION", "INTERSECT", "EXCEPT", "EXCEPT"])
            operator += self.random.choice(["", " ALL"])
            sides = [self.query(kinds, replace(scope, nesting=scope.nesting - 1)) for _ in range(2)]
            body = node(tuple(kinds), f"({{}}) {operator} ({{}})", *sides)
        elif self.chance(0.05):
            rows = [
                node(None, "({})", listed([self.expression(kind, scope, 1) for kind in kinds]))
                for _ in range(self.random.randint(1, 3))
            ]
            body = node(tuple(kinds), f"SELECT * FROM (VALUES {{}}) AS {self.alias()}", listed(rows))
        elif self.chance(0.04):
            body = node(tuple(kinds), "SELECT {}", listed([self.expression(kind, scope) for kind in kinds]))
        else:
            body = self.select(kinds, scope)
        if limit is None:
            count = self.random.choice([0, 1, 1, 2, 2, 3, 4, 5])
            limit = node(OPTIONAL, self.limit(len(kinds), count)) if self.chance(0.15) else ""
        return node(None, "{}{}{}", ctes, body, limit)

    def scalar_query(self, kind, scope):
        if self.chance(0.6):
            return Node(None, self.select([kind], scope, is_total=True).parts)
        return self.query([kind], scope, self.limit(1, 1))

    def assignments(self, table, scope):
        # The engines round what they assign in their own ways, and that is not the planner's business.
        kinds = {name: kind for name, kind in kinds_of(table).items() if kind != "decimal"}
        return {
            name: self.expression(kinds[name], scope)
            for name in self.random.sample(list(kinds), self.random.randint(1, 2))
        }

    def set_clause(self, table, scope):
        return listed([node(None, f"{name} = {{}}", value) for name, value in self.assignments(table, scope).items()])

    def merge(self, table, alias, scope):
        source, inner = self.alias(), self.alias()
        origin = self.random.choice("abc")
        rows = replace(scope, values=columns_of(inner, kinds_of(origin)), nesting=1)
        kind = self.kind()
        query = node(
            None,
            f"SELECT {inner}.id, {{}} AS v FROM {origin} AS {inner}{{}}",
            self.expression(kind, rows),
            self.where(rows),
        )
        of_source = replace(scope, values=columns_of(source, {"id": "int", "v": kind}), nesting=1)
        both = replace(of_source, values=scope.values + of_source.values)

        def when(sides, seen, action, *parts):
            condition = node(OPTIONAL, " AND {}", self.expression("bool", seen))
            return node(OPTIONAL, f" WHEN {sides}{{}} THEN {action}", condition, *parts)

        inserted = self.assignments(table, of_source)
        clauses = [
            when("MATCHED", both, "DELETE"),
            when("MATCHED", both, "UPDATE SET {}", self.set_clause(table, both)),
            when(
                "NOT MATCHED",
                of_source,
                f"INSERT ({', '.join(inserted)}) VALUES ({{}})",
                listed(list(inserted.values())),
            ),
            when("NOT MATCHED BY SOURCE", replace(scope, nesting=1), "DELETE"),
        ]
        extra = node(OPTIONAL, " AND {}", self.expression("bool", both)) if self.chance(0.3) else ""
        key = self.random.choice(["id", "id", list(COLUMNS[table])[1]])
        template = f"MERGE INTO {table} AS {alias} USING ({{}}) AS {source} ON {alias}.{key} = {source}.id{{}}{{}}"
        return node(None, template, query, extra, listed(self.random.sample(clauses, self.random.randint(1, 4)), ""))

    def statement(self):
        self.aliases = 0
        scope = Scope(nesting=self.random.choice([1, 2, 2, 3]))
        if self.chance(0.88):
            return Statement(self.query([self.kind() for _ in range(self.random.randint(1, 4))], scope))
        table, alias = self.random.choice("abc"), self.alias()
        scope = replace(scope, values=columns_of(alias, kinds_of(table)))
        match self.random.randrange(4):
            case 0:
                tree = node(
                    None, f"UPDATE {table} AS {alias} SET {{}}{{}}", self.set_clause(table, scope), self.where(scope)
                )
            case 1:
                tree = node(None, f"DELETE FROM {table} AS {alias} WHERE {{}}", self.expression("bool", scope, 3))
            case 2:
                other, more = self.table(replace(scope, values=[]), [])
                conditions = [
                    self.link(scope.values, more),
                    self.expression("bool", replace(scope, values=scope.values + more)),
                ]
                tree = node(None, f"DELETE FROM {table} AS {alias} USING {{}} WHERE {{}} AND {{}}", other, *conditions)
            case _:
                tree = self.merge(table, alias, scope)
        return Statement(tree, table)
