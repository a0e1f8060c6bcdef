//! Random histories of the trunk and two branches, whose merges are held to a three-way merge of maps.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use lakebed_table::{ErrorKind, Lake};

use crate::access::seeds;
use crate::fixture::Fixture;

const SIDES: [&str; 3] = ["main", "a", "b"];
const TABLES: [&str; 2] = ["keyed", "plain"];
const KEYS: i64 = 14;

/// The value of `k`, and those of the other columns by their identities.
type Row = (i64, BTreeMap<u32, i64>);

#[derive(Clone, Debug, PartialEq)]
struct Column {
    identity: u32,
    name: String,
    default: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Table {
    columns: Vec<Column>,
    /// By the key, or else by a number that stands for the row's id.
    rows: BTreeMap<i64, Row>,
}

impl Table {
    /// The values of a row under `columns`, which may be those of another side.
    fn values(&self, identity: i64, columns: &[Column]) -> Option<Vec<i64>> {
        let (key, values) = self.rows.get(&identity)?;
        let value = |column: &Column| *values.get(&column.identity).unwrap_or(&column.default);
        Some([*key].into_iter().chain(columns.iter().map(value)).collect())
    }

    fn lines(&self) -> Vec<String> {
        let line = |identity: &i64| {
            Vec::from_iter(self.values(*identity, &self.columns).unwrap().iter().map(i64::to_string))
                .join(" ")
        };
        sorted(self.rows.keys().map(line).collect())
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

type Tables = [Table; 2];

struct World {
    lake: Fixture,
    rng: Rng,
    sides: [Tables; 3],
    /// What each branch started with.
    bases: [Tables; 3],
    /// The states of each side since it started, by their versions.
    past: [Vec<(u64, Tables)>; 3],
    numbers: i64,
    script: Vec<String>,
    counts: BTreeMap<&'static str, u32>,
}

impl World {
    fn new(seed: u64) -> Self {
        let lake = Fixture::with(Lake::options().threads(1));
        let column = |identity, name: &str| Column { identity, name: name.to_owned(), default: 0 };
        let table = Table { columns: vec![column(1, "x"), column(2, "y")], rows: BTreeMap::new() };
        let tables = [table.clone(), table];
        let sides = [tables.clone(), tables.clone(), tables];
        let rng = Rng::with_seed(seed);
        let mut world = Self {
            lake,
            rng,
            bases: sides.clone(),
            sides,
            past: Default::default(),
            numbers: 100,
            script: Vec::new(),
            counts: BTreeMap::new(),
        };
        for (table, name) in TABLES.into_iter().enumerate() {
            let mut pick = |choices: &[&'static str]| *world.rng.choice(choices).unwrap();
            let key = if table == 0 { "PRIMARY KEY (k)" } else { "" };
            let (partitions, inline, days) =
                (pick(&["", "PARTITIONED BY (bucket(2, k))"]), pick(&["0", "1MB"]), pick(&["0", "1"]));
            world.run(&format!(
                "CREATE TABLE {name} (k INT, x INT DEFAULT 0, y INT DEFAULT 0) {key} {partitions} PROPERTIES (max_inline_size = '{inline}', \
                 data_retention_days = {days}, max_stream_lag = '1000 days')"
            ));
            world.run(&format!("CREATE DYNAMIC TABLE sum_{name} AS SELECT k % 3 AS part, count(*) AS n, sum(k) AS total FROM {name} GROUP BY 1"));
            // No step touches the negative keys, so no partition is ever replaced as a whole.
            world.insert(0, table, (-6..0).chain((0..KEYS).step_by(2)).collect());
        }
        world.run("CREATE SCHEMA outside");
        for name in TABLES {
            world.run(&format!("CREATE TABLE outside.{name} AS SELECT k FROM {name}"));
            world.run(&format!("CREATE STREAM outside.changes_{name} ON TABLE {name}"));
        }
        (1..3).for_each(|side| world.create_branch(side));
        world
    }

    fn try_run(&mut self, sql: &str) -> lakebed_table::Result<Vec<String>> {
        self.script.push(sql.to_owned());
        self.lake.try_sql(sql)
    }

    fn run(&mut self, sql: &str) -> Vec<String> {
        self.try_run(sql).unwrap_or_else(|error| panic!("{error}\n{};", self.script.join(";\n")))
    }

    fn expect(&mut self, query: &str, expected: Vec<String>) {
        let found = sorted(self.run(query));
        assert_eq!(found, expected, "\n{};", self.script.join(";\n"));
    }

    fn number(&mut self) -> i64 {
        self.numbers += 1;
        self.numbers
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn restart(&mut self, side: usize, tables: Tables) {
        (self.bases[side], self.sides[side]) = (tables.clone(), tables);
        self.past[side].clear();
    }

    fn create_branch(&mut self, side: usize) {
        let create = format!("CREATE BRANCH {} OF SCHEMA default", SIDES[side]);
        self.run("USE BRANCH main");
        if let Some((version, tables)) = self.past[0].iter().rev().nth(self.rng.usize(..12)).cloned() {
            match self.try_run(&format!("{create} VERSION AS OF {version}")) {
                Ok(_) => {
                    self.count("earlier start");
                    return self.restart(side, tables);
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Expired, "{error}"),
            }
        }
        self.run(&create);
        self.restart(side, self.sides[0].clone());
    }

    fn insert(&mut self, side: usize, table: usize, keys: BTreeSet<i64>) {
        let mut rows = Vec::new();
        for key in keys {
            let columns = self.sides[side][table].columns.clone();
            let values =
                BTreeMap::from_iter(columns.iter().map(|column| (column.identity, self.rng.i64(0..2))));
            let listed = columns.iter().map(|column| values[&column.identity].to_string());
            rows.push(format!(
                "({})",
                Vec::from_iter([key.to_string()].into_iter().chain(listed)).join(", ")
            ));
            let identity = if table == 0 { key } else { self.number() };
            self.sides[side][table].rows.insert(identity, (key, values));
        }
        let names = self.names(side, table);
        let verb = if table == 0 { "INSERT OR REPLACE" } else { "INSERT" };
        self.run(&format!("{verb} INTO {} ({names}) VALUES {}", TABLES[table], rows.join(", ")));
    }

    fn names(&self, side: usize, table: usize) -> String {
        let others = self.sides[side][table].columns.iter().map(|column| column.name.as_str());
        Vec::from_iter(["k"].into_iter().chain(others)).join(", ")
    }

    fn step(&mut self) {
        let (side, table) = (self.rng.usize(..3), self.rng.usize(..2));
        let (name, first) = (TABLES[table], self.rng.i64(0..KEYS));
        let keys = first..=first + self.rng.i64(0..3);
        let filter = format!("WHERE k BETWEEN {} AND {}", keys.start(), keys.end());
        let position = self.rng.usize(..self.sides[side][table].columns.len());
        let column = self.sides[side][table].columns[position].clone();
        self.run(&format!("USE BRANCH {}", SIDES[side]));
        match self.rng.u8(..40) {
            0..7 => self.insert(side, table, keys.collect()),
            7..15 => {
                let value = self.rng.i64(0..3);
                self.run(&format!("UPDATE {name} SET {} = {value} {filter}", column.name));
                let rows = self.sides[side][table].rows.values_mut().filter(|(key, _)| keys.contains(key));
                rows.for_each(|(_, values)| _ = values.insert(column.identity, value));
            }
            15..19 => {
                self.run(&format!("DELETE FROM {name} {filter}"));
                self.sides[side][table].rows.retain(|_, (key, _)| !keys.contains(key));
            }
            19 | 20 => {
                let (identity, default) = (self.number() as u32, self.rng.i64(0..2));
                self.run(&format!("ALTER TABLE {name} ADD COLUMN c{identity} INT DEFAULT {default}"));
                self.sides[side][table].columns.push(Column {
                    identity,
                    name: format!("c{identity}"),
                    default,
                });
            }
            21 if position > 0 => {
                self.run(&format!("ALTER TABLE {name} DROP COLUMN {}", column.name));
                self.sides[side][table].columns.remove(position);
            }
            // Only the first column is renamed, and it is never dropped.
            21 | 22 => {
                let (old, new) =
                    (self.sides[side][table].columns[0].name.clone(), format!("r{}", self.number()));
                self.run(&format!("ALTER TABLE {name} RENAME COLUMN {old} TO {new}"));
                self.sides[side][table].columns[0].name = new;
            }
            23..27 => drop(self.run(&format!("OPTIMIZE {name}"))),
            27..30 => {
                self.lake.pass_hours(self.rng.i64(0..200));
                self.run("VACUUM");
            }
            30 => self.lake = self.lake.reopened(),
            31 => self.restore(side, table),
            32 | 33 => {
                self.run(&format!("REFRESH DYNAMIC TABLE sum_{name}"));
                let expected =
                    sorted(self.run(&format!("SELECT k % 3, count(*), sum(k) FROM {name} GROUP BY 1")));
                self.expect(&format!("FROM sum_{name}"), expected);
            }
            34 if side > 0 => {
                self.run(&format!("DROP BRANCH {}", SIDES[side]));
                self.create_branch(side);
            }
            _ => self.merge(side.max(1)),
        }
        for side in 0..3 {
            self.past[side].push((self.lake.version(), self.sides[side].clone()));
        }
    }

    fn restore(&mut self, side: usize, table: usize) {
        let Some((version, tables)) = self.past[side].iter().rev().nth(self.rng.usize(..8)).cloned() else {
            return;
        };
        if tables[table].columns == self.sides[side][table].columns {
            match self.try_run(&format!("RESTORE TABLE {} TO VERSION AS OF {version}", TABLES[table])) {
                Ok(_) => self.sides[side][table] = tables[table].clone(),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Expired, "{error}"),
            }
        }
    }

    /// The trunk's table after the merge, whether there is a conflict, and the rows that `branch_diff` counts.
    fn merged(&mut self, side: usize, table: usize, keeps_branch: bool) -> (Table, bool, [u32; 3]) {
        let [base, trunk, branch] =
            [&self.bases[side], &self.sides[0], &self.sides[side]].map(|tables| tables[table].clone());
        let has =
            |table: &Table, column: &Column| table.columns.iter().any(|own| own.identity == column.identity);
        let kept = trunk.columns.iter().filter(|column| has(&branch, column) || !has(&base, column));
        let mut columns =
            Vec::from_iter(kept.chain(branch.columns.iter().filter(|column| !has(&base, column))).cloned());
        let [old, ours, theirs] = [&base, &trunk, &branch].map(|table| table.columns[0].name.clone());
        let mut conflicts = ours != old && theirs != old;
        if theirs != old && (ours == old || keeps_branch) {
            columns[0].name = theirs;
        }
        let (mut merged, mut counts) = (Table { columns: columns.clone(), rows: trunk.rows.clone() }, [0; 3]);
        for identity in BTreeSet::from_iter(base.rows.keys().chain(branch.rows.keys()).copied()) {
            let [old, ours, theirs] = [&base, &trunk, &branch].map(|table| table.values(identity, &columns));
            if theirs != old {
                counts[if old.is_none() {
                    0
                } else if theirs.is_some() {
                    1
                } else {
                    2
                }] += 1;
            }
            if theirs == old || theirs == ours {
                continue;
            }
            conflicts |= ours != old;
            if ours == old || keeps_branch {
                let replaced = merged.rows.remove(&identity);
                if let Some((key, mut values)) = branch.rows.get(&identity).cloned() {
                    let only_on_trunk = replaced.iter().flat_map(|(_, values)| values);
                    values.extend(
                        only_on_trunk
                            .filter(|(id, _)| branch.columns.iter().all(|column| column.identity != **id)),
                    );
                    let identity = if table == 0 || replaced.is_some() { identity } else { self.number() };
                    merged.rows.insert(identity, (key, values));
                }
            }
        }
        (merged, conflicts, counts)
    }

    fn merge(&mut self, side: usize) {
        let choice = *self.rng.choice(&["FAIL", "FAIL", "KEEP MAIN", "KEEP BRANCH"]).unwrap();
        let outcomes = [0, 1].map(|table| self.merged(side, table, choice == "KEEP BRANCH"));
        for (name, (_, conflicts, [inserted, updated, deleted])) in TABLES.iter().zip(&outcomes) {
            let query = format!(
                "SELECT coalesce(sum(rows_inserted), 0), coalesce(sum(rows_updated), 0), coalesce(sum(rows_deleted), 0), count(conflicts) \
                 FROM branch_diff('{}') WHERE name = '{name}'",
                SIDES[side]
            );
            self.expect(&query, vec![format!("{inserted} {updated} {deleted} {}", u8::from(*conflicts))]);
            let query = format!("SELECT count(*) FROM branch_diff('{}', '{name}')", SIDES[side]);
            self.expect(&query, vec![(inserted + 2 * updated + deleted).to_string()]);
        }
        let (conflicts, version) = (outcomes.iter().any(|(_, conflicts, _)| *conflicts), self.lake.version());
        let merge = format!("MERGE BRANCH {} ON CONFLICT {choice}", SIDES[side]);
        if conflicts && choice == "FAIL" {
            let error = self.try_run(&merge).expect_err(&self.script.join(";\n"));
            assert!(error.to_string().contains("has conflicts"), "{error}");
            assert_eq!(self.lake.version(), version);
            self.count("refused");
        } else {
            self.run(&merge);
            assert_eq!(self.lake.version(), version + 1);
            self.sides[0] = outcomes.map(|(table, ..)| table);
            self.restart(side, self.sides[0].clone());
            self.count(if conflicts { "decided" } else { "merged" });
        }
        self.compare();
    }

    fn compare(&mut self) {
        for (side, table) in (0..3).flat_map(|side| [(side, 0), (side, 1)]) {
            let query = format!(
                "SELECT {} FROM {} AT BRANCH {}",
                self.names(side, table),
                TABLES[table],
                SIDES[side]
            );
            self.expect(&query, self.sides[side][table].lines());
        }
        // The trunk's streams have seen each merge as ordinary changes.
        self.run("USE BRANCH main");
        for (table, name) in TABLES.into_iter().enumerate() {
            let changes =
                |kinds| format!("SELECT k FROM outside.changes_{name} WHERE __change_type IN ({kinds})");
            let (came, went) = (changes("'INSERT', 'UPDATE_AFTER'"), changes("'DELETE', 'UPDATE_BEFORE'"));
            self.run(&format!("INSERT OVERWRITE outside.{name} (SELECT k FROM outside.{name} UNION ALL {came}) EXCEPT ALL {went}"));
            let keys = sorted(self.sides[0][table].rows.values().map(|(key, _)| key.to_string()).collect());
            self.expect(&format!("FROM outside.{name}"), keys);
        }
    }
}

#[test]
fn merges_agree_with_the_model() {
    let mut counts = BTreeMap::<&str, u32>::new();
    for seed in seeds(0..16) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..120).for_each(|_| world.step());
        world.compare();
        world.lake.assert_sound(&format!("seed {seed}"));
        world.counts.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    assert_eq!(
        Vec::from_iter(counts.keys().copied()),
        ["decided", "earlier start", "merged", "refused"],
        "{counts:?}"
    );
}
