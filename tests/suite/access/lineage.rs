//! Lineage, held to a model on random pipelines.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Client, seeds};
use crate::fixture::Fixture;

/// An asset by its position, and one of its two columns or none.
type End = (usize, Option<usize>);

struct Asset {
    name: String,
    columns: [String; 2],
    is_table: bool,
    /// Whether a stored query names it, and would break if it were renamed.
    is_named: bool,
}

#[derive(Default)]
struct Model {
    assets: Vec<Asset>,
    edges: BTreeSet<(End, End)>,
    names: usize,
}

/// The FROM clause and the two values of a random query, its assets, and the columns that each value is computed from.
struct Query {
    from: String,
    values: [String; 2],
    assets: Vec<usize>,
    sources: [Vec<End>; 2],
}

impl Model {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn query(&self, rng: &mut Rng, without: Option<usize>) -> Query {
        let candidates = Vec::from_iter((0..self.assets.len()).filter(|asset| Some(*asset) != without));
        let assets = Vec::from_iter((0..rng.usize(1..=2)).map(|_| *rng.choice(&candidates).unwrap()));
        let relation = |(place, asset): (usize, &usize)| match place {
            0 => format!("{} r0", self.assets[*asset].name),
            _ => {
                format!("LEFT JOIN (SELECT DISTINCT * FROM {} LIMIT 1) r1 ON true", self.assets[*asset].name)
            }
        };
        let from = Vec::from_iter(assets.iter().enumerate().map(relation)).join(" ");
        let mut sources = [Vec::new(), Vec::new()];
        let values = [0, 1].map(|value| {
            let mut terms = vec!["1".to_owned()];
            for _ in 0..rng.usize(..3) {
                let (place, column) = (rng.usize(..assets.len()), rng.usize(..2));
                let read = format!("r{place}.{}", self.assets[assets[place]].columns[column]);
                terms.push(
                    [
                        read.clone(),
                        format!("sum({read}) OVER ()"),
                        format!("CASE WHEN {read} > 0 THEN 1 END"),
                    ][rng.usize(..3)]
                    .clone(),
                );
                sources[value].push((assets[place], Some(column)));
            }
            format!("CAST(coalesce({}, 0) % 7 AS INT)", terms.join(" + "))
        });
        Query { from, values, assets, sources }
    }

    fn fill(&mut self, query: &Query, target: usize, columns: &[usize]) {
        self.edges.extend(query.assets.iter().map(|asset| ((*asset, None), (target, None))));
        for (sources, column) in query.sources.iter().zip(columns) {
            self.edges.extend(sources.iter().map(|source| (*source, (target, Some(*column)))));
        }
    }

    fn step(&mut self, rng: &mut Rng) -> String {
        let target = rng
            .choice(Vec::from_iter((0..self.assets.len()).filter(|asset| self.assets[*asset].is_table)))
            .unwrap();
        let (name, [a, b]) = (self.assets[target].name.clone(), self.assets[target].columns.clone());
        let kind = rng.u8(..10);
        let query = self.query(rng, (kind >= 4).then_some(target));
        let Query { from, values: [x, y], .. } = &query;
        match kind {
            4 => {
                self.fill(&query, target, &[1, 0]);
                format!("INSERT INTO {name} ({b}, {a}) SELECT {x}, {y} FROM {from} LIMIT 1")
            }
            5 => {
                self.fill(&query, target, &[0, 1]);
                format!(
                    "MERGE INTO {name} USING (SELECT {x} AS x, {y} AS y FROM {from} LIMIT 1) s ON {a} = x + 100 WHEN NOT MATCHED THEN INSERT VALUES (x, y)"
                )
            }
            6 => {
                self.fill(&query, target, &[1]);
                format!("UPDATE {name} SET {b} = s.x FROM (SELECT {x} AS x FROM {from} LIMIT 1) s")
            }
            7 => {
                self.edges.retain(|(_, end)| end.0 != target);
                self.fill(&query, target, &[0, 1]);
                format!("CREATE OR REPLACE TABLE {name} AS SELECT {x} AS {a}, {y} AS {b} FROM {from} LIMIT 1")
            }
            8 | 9 if !self.assets[target].is_named => {
                let (table, column) = (self.name("t"), self.name("c"));
                (self.assets[target].name, self.assets[target].columns[0]) = (table.clone(), column.clone());
                format!(
                    "ALTER TABLE {name} RENAME COLUMN {a} TO {column}; ALTER TABLE {name} RENAME TO {table}"
                )
            }
            _ => {
                let kind = ["TABLE", "TABLE", "VIEW", "DYNAMIC TABLE"][usize::from(kind % 4)];
                let (name, [a, b]) = (self.name("t"), [self.name("c"), self.name("c")]);
                query.assets.iter().for_each(|asset| self.assets[*asset].is_named |= kind != "TABLE");
                self.fill(&query, self.assets.len(), &[0, 1]);
                let sql = format!(
                    "CREATE {kind} {name} AS WITH w AS (SELECT {x} AS {a}, {y} AS {b} FROM {from}) SELECT * FROM w"
                );
                self.assets.push(Asset { name, columns: [a, b], is_table: kind == "TABLE", is_named: false });
                sql
            }
        }
    }

    fn text(&self, (asset, column): End) -> String {
        format!(
            "default.default.{} {}",
            self.assets[asset].name,
            column.map_or("NULL", |column| &self.assets[asset].columns[column])
        )
    }

    fn followed(&self, start: End, is_upstream: bool) -> BTreeSet<String> {
        let (mut reached, mut edges) = (vec![start], BTreeSet::new());
        while let Some(end) = reached.pop() {
            for (source, target) in self
                .edges
                .iter()
                .filter(|(source, target)| end == if is_upstream { *target } else { *source })
            {
                if edges.insert(format!("{} {}", self.text(*source), self.text(*target))) {
                    reached.push(if is_upstream { *source } else { *target });
                }
            }
        }
        edges
    }
}

#[test]
fn lineage_gives_the_edges_of_the_model_through_any_number_of_steps_and_renames() {
    for seed in seeds(0..6) {
        let (mut admin, mut rng, mut model) =
            (Client::administrator(&Fixture::new().lake), Rng::with_seed(seed), Model::default());
        let mut history = Vec::new();
        for name in ["first", "second"] {
            admin.sql(&format!("CREATE TABLE {name} AS SELECT 1::INT AS a, 2::INT AS b"));
            model.assets.push(Asset {
                name: name.to_owned(),
                columns: ["a", "b"].map(str::to_owned),
                is_table: true,
                is_named: false,
            });
        }
        for _ in 0..14 {
            history.push(model.step(&mut rng));
            admin.script(&history[history.len() - 1]);
            for direction in ["upstream", "downstream"] {
                let (asset, column) = (rng.usize(..model.assets.len()), rng.bool().then(|| rng.usize(..2)));
                let Asset { name, columns, .. } = &model.assets[asset];
                let call = format!(
                    "lineage('{name}'{}, direction => '{direction}')",
                    column.map_or(String::new(), |column| format!(", '{}'", columns[column]))
                );
                let found = admin.sql(&format!(
                    "SELECT source, source_column, target, target_column FROM {call} ORDER BY ALL"
                ));
                assert_eq!(
                    found,
                    Vec::from_iter(model.followed((asset, column), direction == "upstream")),
                    "seed {seed}: {call} after {history:#?}"
                );
            }
        }
    }
}

#[test]
fn lineage_leads_through_dropped_tables_streams_and_volumes_and_stops_at_what_a_user_does_not_see() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script(
        "CREATE VOLUME inbox; CREATE TABLE raw (id INT); CREATE PIPE p AS COPY INTO raw FROM VOLUME inbox USING CSV;
        CREATE STREAM news ON TABLE raw; CREATE TABLE staging AS SELECT id FROM news; CREATE TABLE clean CLONE staging;
        CREATE VIEW report AS SELECT id AS n FROM clean; DROP TABLE staging; CREATE USER ann; GRANT SELECT ON report, clean, raw TO ann; VACUUM",
    );
    let sql = "SELECT depth, source_type, split_part(source, '.', 3), operation FROM lineage('report')";
    assert_eq!(
        admin.sql(sql),
        [
            "1 table clean VIEW",
            "2 dropped table staging CLONE",
            "3 stream news CREATE TABLE AS",
            "4 table raw STREAM",
            "5 volume inbox PIPE"
        ]
    );
    assert_eq!(Client::of(&fixture.lake, "ann").sql(sql), ["1 table clean VIEW"]);
    admin.sql("CREATE VIEW of_itself AS FROM system.catalog.lineage");
    assert_eq!(admin.sql("SELECT count(*) FROM of_itself WHERE source_column IS NOT NULL"), ["4"]);
}

#[test]
fn transactions_that_record_a_lakes_first_edges_do_not_conflict() {
    let fixture = Fixture::new();
    let [mut first, mut second] = [(); 2].map(|()| Client::administrator(&fixture.lake));
    first.script("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b (id INT); BEGIN; INSERT INTO b FROM a");
    second.sql("INSERT INTO b FROM a");
    first.sql("COMMIT");
    assert_eq!(first.sql("SELECT source FROM lineage('b')"), ["default.default.a"]);
    let version = fixture.version();
    first.sql("INSERT INTO a FROM b WHERE id > 1");
    assert_eq!(fixture.version(), version);
}

#[test]
fn each_way_in_which_a_value_or_a_table_counts_gives_its_edge() {
    let mut admin = Client::administrator(&Fixture::new().lake);
    admin.script("CREATE TABLE s AS SELECT 1 AS id, 2 AS x, 3 AS y; CREATE TABLE other AS SELECT 1 AS id");
    for (statement, column, expected) in [
        (
            "INSERT INTO k (id, p, q) FROM s ON CONFLICT (id) DO UPDATE SET p = excluded.q",
            ", 'p'",
            "s x, s y",
        ),
        ("INSERT INTO k (id, p) SELECT id, x FROM s", ", 'twice'", "k p, s x"),
        ("INSERT INTO k (id) SELECT rank() OVER (ORDER BY y) FROM s", ", 'id'", "s y"),
        ("INSERT INTO k (id) WITH unused AS (FROM other) SELECT count(*) FROM s", "", "s NULL"),
        (
            "INSERT INTO k (id) WITH w AS (FROM other) SELECT count(*) FROM w a, w b WHERE EXISTS (FROM s)",
            "",
            "other NULL, s NULL",
        ),
        ("DELETE FROM k USING s WHERE s.id - 1 = k.id", "", "s NULL"),
        ("DELETE FROM k WHERE id NOT IN (FROM other)", "", "other NULL"),
        ("MERGE INTO k USING s ON s.id - 1 = k.id WHEN MATCHED THEN DELETE", "", "s NULL"),
    ] {
        admin.script("CREATE OR REPLACE TABLE k (id INT PRIMARY KEY, p INT, q INT, twice INT AS (p * 2)); INSERT INTO k (id) VALUES (0)");
        admin.sql(statement);
        let found = admin.sql(&format!(
            "SELECT split_part(source, '.', 3), source_column FROM lineage('k'{column}) ORDER BY ALL"
        ));
        assert_eq!(found.join(", "), expected, "{statement}");
    }
}
