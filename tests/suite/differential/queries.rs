//! Random queries. Every relation has the columns `k, s, n, d, f`, so that any operator can be put
//! on any other. They keep to what the engines agree on: no division, and only exact sums of doubles.

use fastrand::Rng;

const COLUMNS: &str = "k, s, n, d, f";

pub struct Generator(pub Rng);

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        (*self.0.choice(choices).unwrap()).to_owned()
    }

    /// A condition on the relation `x`.
    fn condition(&mut self, x: &str, depth: usize) -> String {
        if depth > 0 && self.0.bool() {
            let (a, b) = (self.condition(x, depth - 1), self.condition(x, depth - 1));
            return self.pick(&[&format!("({a} AND {b})"), &format!("({a} OR {b})"), &format!("NOT ({a})")]);
        }
        let (order, number) = (self.pick(&["=", "<>", "<", "<=", ">", ">="]), self.0.i32(-2..12));
        let condition = self.pick(&[
            &format!("_.k {order} {number}"),
            &format!("_.k % 5 {order} {}", number % 5),
            &format!("_.n {order} _.k"),
            &format!("_.d {order} {number}.25"),
            &format!("_.f {order} CAST({number} AS DOUBLE)"),
            &format!("_.s {order} 's{number}'"),
            &format!("_.s LIKE '%{}%'", number.abs()),
            &format!("_.n IN (1, 2, 3, {number})"),
            &format!("_.d BETWEEN -5 AND {number}"),
            "_.s IN ('s1', 's2', '', NULL)",
            "_.k IS NULL",
            "_.f IS NOT NULL",
            "coalesce(_.n, 0) % 2 = 0",
        ]);
        condition.replace("_.", &format!("{x}."))
    }

    fn keys(&mut self) -> String {
        self.pick(&[
            "x.k = y.k",
            "x.k = y.k",
            "x.k = y.k AND x.s = y.s",
            "x.k = y.k AND x.n = y.n",
            "x.k + 1 = y.k",
            "x.k = y.k AND x.f = y.f",
            "x.k = y.k AND x.d < y.d",
        ])
    }

    fn subquery_test(&mut self, y: &str) -> String {
        let (not, keys, filter, column) =
            (self.pick(&["", "NOT "]), self.keys(), self.condition("y", 1), self.pick(&["k", "k", "s", "d"]));
        self.pick(&[
            &format!("{not}EXISTS (SELECT 1 FROM {y} y WHERE {keys})"),
            &format!("{not}EXISTS (SELECT 1 FROM {y} y WHERE {keys} AND {filter})"),
            &format!("x.{column} {not}IN (SELECT y.{column} FROM {y} y WHERE {filter})"),
            &format!("x.n {not}IN (SELECT y.n FROM {y} y WHERE x.k = y.k)"),
            &format!("x.d > (SELECT min(y.d) FROM {y} y WHERE x.k = y.k)"),
            &format!("(SELECT count(*) FROM {y} y WHERE x.k = y.k) < 2"),
            &format!("x.n < (SELECT max(y.n) FROM {y} y WHERE {filter})"),
        ])
    }

    fn window(&mut self) -> String {
        let (partition, direction) = (
            self.pick(&["PARTITION BY k", "PARTITION BY s", "PARTITION BY n % 3, s", ""]),
            self.pick(&["ASC NULLS LAST", "DESC NULLS FIRST", "ASC NULLS FIRST"]),
        );
        let total = format!(
            "{partition} ORDER BY d {direction}, k NULLS LAST, s NULLS LAST, n NULLS LAST, f NULLS LAST"
        );
        let bounds = self.pick(&[
            "2 PRECEDING AND CURRENT ROW",
            "1 PRECEDING AND 3 FOLLOWING",
            "UNBOUNDED PRECEDING AND 1 PRECEDING",
            "1 FOLLOWING AND 2 FOLLOWING",
            "CURRENT ROW AND CURRENT ROW",
        ]);
        let function = self.pick(&["sum(k)", "count(f)", "min(n)", "max(k)", "count(*)"]);
        self.pick(&[
            &format!("row_number() OVER ({total})"),
            &format!("rank() OVER ({partition} ORDER BY d {direction})"),
            &format!("dense_rank() OVER ({partition} ORDER BY s {direction})"),
            &format!("lag(n, 2) OVER ({total})"),
            &format!("ntile(3) OVER ({total})"),
            &format!("first_value(n) OVER ({total} ROWS BETWEEN {bounds})"),
            &format!("bit_xor(n) OVER ({total} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"),
            &format!("{function} OVER ({partition})"),
            &format!("{function} OVER ({partition} ORDER BY d {direction})"),
            &format!("{function} OVER ({total} ROWS BETWEEN {bounds})"),
            &format!(
                "{function} OVER ({partition} ORDER BY coalesce(k, 0) {direction} RANGE BETWEEN {bounds})"
            ),
        ])
    }

    pub fn query(&mut self, depth: usize) -> String {
        let mut input = || {
            if depth == 0 || self.0.bool() {
                self.pick(&["a", "b", "a", "b", "tiny"])
            } else {
                format!("({})", self.query(depth - 1))
            }
        };
        let (x, y) = (input(), input());
        let (filter, kind, keys) =
            (self.condition("x", 2), self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]), self.keys());
        let either = "coalesce(x.k, y.k) AS k, y.s, x.n, y.d, x.f";
        match self.0.u8(..14) {
            0 => format!(
                "SELECT k, CASE WHEN {filter} THEN s ELSE upper(s) END AS s, n * 2 - k AS n, CAST(d + 1 AS DECIMAL(12,2)) AS d, f FROM {x} x"
            ),
            1 => format!("SELECT {COLUMNS} FROM {x} x WHERE {filter}"),
            2 => format!(
                "SELECT {either} FROM {x} x {kind} JOIN {y} y ON {keys} AND {}",
                self.condition("y", 0)
            ),
            3 => format!(
                "SELECT x.k, y.s, y.n, x.d, y.f FROM {x} x {kind} JOIN {y} y ON {keys} WHERE {filter}"
            ),
            4 => format!(
                "SELECT y.k, z.s, x.n, y.d, z.f FROM {x} x, {y} y, b z WHERE {keys} AND y.k = z.k AND {}",
                self.condition("z", 1)
            ),
            5 => format!(
                "SELECT x.k, y.s, y.n, x.d, y.f FROM {x} x {kind} JOIN tiny y ON {}",
                self.pick(&["x.n < y.n", "x.s = y.s", "x.f = y.f", "x.k IS NOT DISTINCT FROM y.k"])
            ),
            6 | 7 => format!(
                "SELECT {COLUMNS} FROM {x} x WHERE {} {} {filter}",
                self.subquery_test(&y),
                self.pick(&["AND", "OR"])
            ),
            8 | 9 => {
                let by =
                    self.pick(&["k, s", "k, s", "ROLLUP (k, s)", "CUBE (s, k)", "GROUPING SETS ((k), (s))"]);
                let count = self.pick(&[
                    "count(*)",
                    "count(DISTINCT n)",
                    "sum(n)",
                    "count(f) + count(DISTINCT d)",
                    &format!("count(*) FILTER (WHERE {filter})"),
                    "bit_or(n)",
                ]);
                format!(
                    "SELECT k, s, CAST({count} AS BIGINT) AS n, CAST(sum(d) AS DECIMAL(18,2)) AS d, sum(f) AS f FROM {x} x GROUP BY {by}"
                )
            }
            10 | 11 => format!("SELECT k, s, CAST({} AS BIGINT) AS n, d, f FROM {x} x", self.window()),
            12 => format!(
                "SELECT {COLUMNS} FROM {x} x WHERE {filter} {} SELECT {COLUMNS} FROM {y} y",
                self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"])
            ),
            _ => format!(
                "SELECT {COLUMNS} FROM {x} x ORDER BY s DESC NULLS LAST, f NULLS FIRST, k NULLS LAST, n NULLS LAST, d NULLS LAST LIMIT {} OFFSET 2",
                self.pick(&["3", "5000"])
            ),
        }
    }
}
