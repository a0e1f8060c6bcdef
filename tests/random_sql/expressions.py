"""Random expressions that mean the same in Lakebed, DuckDB and PostgreSQL."""

from dataclasses import dataclass, field, replace

from tables import VALUES
from tree import NULLS, listed, node

KINDS = ["int"] * 8 + ["text"] * 3 + ["bool", "decimal", "decimal", "double", "date", "timestamp", "instant"]
FAMILIES = [["int", "decimal", "double"], ["date", "timestamp", "instant"]]
COMPARISONS = ["=", "=", "<>", "<>", "<", "<=", ">", ">="]

# For each kind, templates and the kinds of their operands.
FORMS = {
    "int": [
        ("({} + {})", "int int"),
        ("({} - {})", "int int"),
        ("({} * 2)", "int"),
        ("(- {})", "int"),
        ("({} % nullif({}, 0))", "int int"),
        ("abs({})", "int"),
        ("length({})", "text"),
        ("CAST({} AS BIGINT)", "decimal"),
        ("CAST(extract(year FROM {}) AS INT)", "date"),
        ("CAST(extract(month FROM {}) AS INT)", "timestamp"),
        ("CAST(extract(hour FROM {}) AS INT)", "instant"),
    ],
    "decimal": [("({} + {})", "decimal int"), ("({} * {})", "decimal decimal"), ("round({}, 1)", "decimal")],
    "double": [("({} + {})", "double int"), ("({} * 2)", "double"), ("floor({})", "double")],
    "text": [
        ("({} || {})", "text text"),
        ("upper({})", "text"),
        ("substring({} FROM 1 FOR 1)", "text"),
        ("CAST({} AS VARCHAR)", "int"),
    ],
    "date": [("({} + 1)", "date"), ("CAST({} AS DATE)", "timestamp"), ("CAST({} AS DATE)", "instant")],
    "timestamp": [
        ("({} + INTERVAL '1 month')", "timestamp"),
        ("({} - INTERVAL '36 hours')", "timestamp"),
        ("date_trunc('month', {})", "timestamp"),
        ("CAST({} AS TIMESTAMP)", "date"),
        ("CAST({} AS TIMESTAMP)", "instant"),
        ("({} AT TIME ZONE 'Asia/Tokyo')", "instant"),
    ],
    "instant": [("({} + INTERVAL '1 day')", "instant"), ("date_trunc('day', {})", "instant")],
    "bool": [
        *[("({} AND {})", "bool bool"), ("({} OR {})", "bool bool")] * 3,
        ("(NOT {})", "bool"),
        ("({} IS TRUE)", "bool"),
        ("({} IS NOT FALSE)", "bool"),
        ("({} LIKE 'a%')", "text"),
        ("({} NOT LIKE '%!_%' ESCAPE '!')", "text"),
        ("({} BETWEEN {} AND {})", "int int int"),
        ("(({}, {}) = ({}, {}))", "int text int text"),
        ("(extract(year FROM {}) = 2024)", "date"),
        ("(extract(year FROM {}) < 2024)", "instant"),
    ],
}


@dataclass(frozen=True)
class Scope:
    """What an expression may use. Each value is a node, whose kind is its type."""

    values: list = field(default_factory=list)
    outer: list = field(default_factory=list)
    ctes: dict = field(default_factory=dict)
    # How many more queries may be nested.
    nesting: int = 0
    # Draws an aggregate or a window function of a kind, where those are allowed.
    draw: object = None

    def inner(self):
        """The scope in which a subquery starts."""
        columns = [value for value in self.values if len(value.parts) == 1]
        return Scope([], self.outer + columns, self.ctes, self.nesting - 1)


class Expressions:
    """The part of the generator that draws expressions. `query` comes from the other part."""

    def __init__(self, random):
        self.random = random

    def chance(self, probability):
        return self.random.random() < probability

    def kind(self, scope=None):
        if scope and scope.values and self.chance(0.7):
            return self.random.choice(scope.values).kind
        return self.random.choice(KINDS)

    def literal(self, kind):
        return node(kind, NULLS[kind] if self.chance(0.05) else self.random.choice(VALUES[kind]))

    def leaf(self, kind, scope):
        if scope.draw and self.chance(0.4) and (drawn := scope.draw(kind)):
            return drawn
        own, outer = ([value for value in values if value.kind == kind] for values in [scope.values, scope.outer])
        values = outer if outer and (not own or self.chance(0.25)) else own
        return self.random.choice(values) if values and self.chance(0.85) else self.literal(kind)

    def expression(self, kind, scope, depth=2):
        if kind == "bool" and depth > 0 and self.chance(0.7):
            return self.test(scope, depth - 1)
        if depth <= 0 or self.chance(0.45):
            return self.leaf(kind, scope)

        def operand(of=kind):
            return self.expression(of, scope, depth - 1)

        match self.random.randrange(12):
            case 0:
                return node(kind, "CASE WHEN {} THEN {} ELSE {} END", operand("bool"), operand(), operand())
            case 1:
                return node(kind, "CASE {} WHEN {} THEN {} END", operand("int"), operand("int"), operand())
            case 2:
                return node(
                    kind, self.random.choice(["coalesce", "nullif", "greatest"]) + "({}, {})", operand(), operand()
                )
            case 3 | 4 | 5 if scope.nesting > 0:
                return node(kind, "({})", self.scalar_query(kind, scope.inner()))
        template, kinds = self.random.choice(FORMS[kind])
        return node(kind, template, *map(operand, kinds.split()))

    def related(self, kind):
        """A kind that can be compared with `kind`."""
        family = next((family for family in FAMILIES if kind in family), [kind])
        return self.random.choice(family) if self.chance(0.25) else kind

    def test(self, scope, depth):
        kind = self.kind(scope)
        left = self.expression(kind, scope, depth)
        comparison = self.random.choice(COMPARISONS)
        negation = self.random.choice(["", "NOT "])
        match self.random.randrange(14):
            case 0:
                return node("bool", f"({{}} IS {negation}NULL)", left)
            case 1:
                return node(
                    "bool", f"({{}} IS {negation}DISTINCT FROM {{}})", left, self.expression(kind, scope, depth)
                )
            case 2:
                items = [
                    self.literal(kind) if self.chance(0.8) else self.leaf(kind, scope)
                    for _ in range(self.random.randint(1, 5))
                ]
                return node("bool", f"({{}} {negation}IN ({{}}))", left, listed(items))
            case 3 | 4 if scope.nesting > 0:
                return node("bool", f"({negation}EXISTS ({{}}))", self.query([self.kind()], scope.inner()))
            case 5 | 6 if scope.nesting > 0:
                return node(
                    "bool", f"({{}} {negation}IN ({{}}))", left, self.query([self.related(kind)], scope.inner())
                )
            case 7 if scope.nesting > 0:
                quantifier = self.random.choice(["ANY", "ALL"])
                return node("bool", f"({{}} {comparison} {quantifier} ({{}}))", left, self.query([kind], scope.inner()))
            case 8 if scope.nesting > 0 and self.chance(0.4):
                rows = self.query([kind, "int"], scope.inner())
                return node("bool", f"(({{}}, {{}}) {negation}IN ({{}}))", left, self.leaf("int", scope), rows)
        return node("bool", f"({{}} {comparison} {{}})", left, self.expression(self.related(kind), scope, depth))

    def link(self, own, others, is_equality=False):
        """A comparison between two sets of columns, as in a join or a correlation."""
        pairs = [(a, b) for a in own for b in others if a.kind == b.kind]
        if not pairs:
            return node("bool", "TRUE")
        operator = "=" if is_equality else self.random.choice(["="] * 5 + ["IS NOT DISTINCT FROM", "<", ">=", "<>"])
        return node("bool", f"({{}} {operator} {{}})", *self.random.choice(pairs))

    def aggregate(self, kind, scope, over=None):
        """An aggregate of the rows in `scope`, or with `over` a window function."""
        # An argument of outer columns alone would make it the outer query's aggregate.
        rows = replace(scope, outer=[], draw=None, nesting=scope.nesting if self.chance(0.2) else 0)
        forms = [("bool_and", kind), ("bool_or", kind)] if kind == "bool" else [("min", kind), ("max", kind)]
        if kind in FAMILIES[0]:
            forms += [("sum", kind)] * 2
        if kind == "int":
            forms += [("count", self.kind(scope)), ("count", None)] * 2
        if kind == "double":
            forms += [("avg", "int")]
        name, of = self.random.choice(forms)
        distinct = "DISTINCT " if of and not over and self.chance(0.2) else ""
        argument = self.expression(of, rows, 1) if of else "*"
        only = node("optional", " FILTER (WHERE {})", self.expression("bool", rows, 1)) if self.chance(0.15) else ""
        call = node(kind, f"{name}({distinct}{{}}){{}}{{}}", argument, only, over or "")
        if name == "avg":
            return node(kind, "CAST(floor({} * 4) AS DOUBLE PRECISION)", call)
        # The engines differ in the type of a sum of integers.
        return node(kind, "CAST({} AS BIGINT)", call) if (name, kind) == ("sum", "int") else call

    def order(self, values):
        directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
        return listed([node(None, "{}" + self.random.choice(directions), value) for value in values])

    def window(self, kind, scope, counts_rows):
        """A window function. One that `counts_rows` is ordered by all values, so that ties cannot show."""
        some = self.random.sample(scope.values, min(len(scope.values), self.random.randint(1, 2)))
        partition = node(None, "PARTITION BY {} ", self.random.choice(scope.values)) if self.chance(0.6) else ""
        bounds = [
            "UNBOUNDED PRECEDING",
            "2 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ]
        start = self.random.randrange(5)
        frame = f" BETWEEN {bounds[start]} AND {bounds[self.random.randrange(max(start, 1), 6)]}"

        def over(keys, frame=""):
            # Shrinking must leave the keys alone.
            return node(None, " OVER ({}ORDER BY {}{})", partition, str(self.order(keys)), frame)

        if counts_rows:
            keys = self.random.sample(scope.values, len(scope.values))
            value = self.expression(kind, replace(scope, draw=None, nesting=0), 1)
            match self.random.randrange(4):
                case 0 if kind == "int":
                    return node(kind, "row_number(){}", over(keys))
                case 1:
                    return node(kind, self.random.choice(["lag({})", "lead({}, 2)"]) + "{}", value, over(keys))
                case 2:
                    return node(
                        kind,
                        self.random.choice(["first_value({})", "last_value({})"]) + "{}",
                        value,
                        over(keys, " ROWS" + frame),
                    )
            return self.aggregate(kind, scope, over(keys, " ROWS" + frame))
        match self.random.randrange(5):
            case 0 if kind == "int":
                return node(kind, self.random.choice(["rank()", "dense_rank()"]) + "{}", over(some))
            case 1:
                return self.aggregate(kind, scope, node(None, " OVER ({})", partition))
            case 2 if some[0].kind in FAMILIES[0]:
                return self.aggregate(kind, scope, over(some[:1], " RANGE" + frame))
            case 3:
                return self.aggregate(kind, scope, over(some, " GROUPS" + frame))
        return self.aggregate(kind, scope, over(some))
