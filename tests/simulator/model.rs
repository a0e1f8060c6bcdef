//! The rows at each version. A version is what the first file under its record's name says, whatever
//! its writer was told; the transaction's name there leads to what it was meant to do.

use std::collections::{BTreeMap, BTreeSet};

/// A key, and a number that no other row has had.
pub type Row = (i64, i64);
pub type Rows = BTreeSet<Row>;

/// It has an enforced key.
pub const KEYED: &str = "keyed";
pub const PLAIN: &str = "plain";
/// The stream's consumers append the changes of [`KEYED`] to it, as [`change`] writes them.
pub const SINK: &str = "sink";
/// A clone of [`KEYED`].
pub const COPY: &str = "copy";

/// A row that came, or went, between the stream's `offset` and a later version.
pub fn change(offset: u64, (key, stamp): Row, has_come: bool) -> Row {
    (key, (offset as i64 * 1_000_000 + stamp) * if has_come { 1 } else { -1 })
}

#[derive(Clone, Debug, Default)]
pub struct Lake {
    pub tables: BTreeMap<&'static str, Rows>,
    pub offset: u64,
    pub sequence: u64,
    pub branch: Option<Branch>,
}

/// The one branch, of the schema with all the tables.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The version that created or last merged it, and the trunk's tables then.
    pub start: u64,
    pub base: BTreeMap<&'static str, Rows>,
    pub tables: BTreeMap<&'static str, Rows>,
}

/// What a transaction has to do with the branch.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    OnTrunk,
    /// Its rows are those of the branch with this start.
    OnBranch(u64),
    /// Its rows are the trunk's, and it has seen the branch with this start and these tables.
    Merges(u64, BTreeMap<&'static str, Rows>),
}

/// What a transaction means to do.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub base: u64,
    pub role: Role,
    /// By table: the rows that go, and those that come.
    pub rows: BTreeMap<&'static str, [Rows; 2]>,
    /// By table: the keys of all rows that it wrote, even if it deleted them again.
    pub claims: BTreeMap<&'static str, BTreeSet<i64>>,
    /// By table: the keys that its filters asked for, and the rows that had them at its start.
    pub reads: BTreeMap<&'static str, (BTreeSet<i64>, Rows)>,
    /// A table that it replaces or restores.
    pub replaces: Option<&'static str>,
    /// An object that it alters.
    pub alters: Option<&'static str>,
    /// The stream's offset before and after.
    pub offsets: Option<[u64; 2]>,
    pub sequence: Option<u64>,
    pub committed: Option<u64>,
    pub is_refused: bool,
    /// The newest version when it began, if it did not ask the store for that.
    pub presumes_despite: Option<u64>,
}

#[derive(Default)]
pub struct Model {
    pub versions: Vec<Lake>,
    pub intents: Vec<Intent>,
    pub vacuums: Vec<u64>,
    /// The newest version that a backup has been acknowledged for.
    pub backed_up: Option<u64>,
    /// By their first version.
    records: BTreeMap<u64, Vec<u8>>,
    stamps: i64,
}

impl Lake {
    fn fork(&mut self, start: u64) {
        self.branch = Some(Branch { start, base: self.tables.clone(), tables: self.tables.clone() });
    }
}

impl Intent {
    fn keys(&self, table: &str) -> BTreeSet<i64> {
        let changed = self.rows.get(table).into_iter().flatten().flatten().map(|(key, _)| key);
        changed.chain(self.claims.get(table).into_iter().flatten()).copied().collect()
    }

    /// Whether it may fail after `earlier`.
    fn meets(&self, earlier: &Self) -> bool {
        let writes = |intent: &Self, table| intent.rows.contains_key(table) || intent.alters == Some(table);
        let takes_same_row = |(table, [gone, _]): (&&str, &[Rows; 2])| {
            earlier.rows.get(table).is_some_and(|[also_gone, _]| !gone.is_disjoint(also_gone))
        };
        match (&self.role, &earlier.role) {
            (Role::Merges(..) | Role::OnBranch(_), Role::Merges(..))
            | (Role::Merges(..), Role::OnBranch(_)) => return true,
            (Role::OnBranch(_), Role::OnTrunk) | (Role::OnTrunk, Role::OnBranch(_)) => return false,
            _ => {}
        }
        self.rows.iter().any(takes_same_row)
            || self.reads.iter().any(|(table, (keys, _))| !keys.is_disjoint(&earlier.keys(table)))
            || [KEYED, COPY].iter().any(|table| !self.keys(table).is_disjoint(&earlier.keys(table)))
            || self.alters.is_some_and(|object| earlier.alters == Some(object))
            || earlier.replaces.is_some_and(|table| writes(self, table))
    }

    fn apply(&self, lake: &mut Lake, version: u64) -> Result<(), &'static str> {
        match (&self.role, &mut lake.branch) {
            (Role::OnTrunk, _) => self.change(lake),
            (Role::OnBranch(start), Some(branch)) if branch.start == *start => {
                let mut own = Lake { tables: std::mem::take(&mut branch.tables), ..Lake::default() };
                self.change(&mut own).map(|()| branch.tables = own.tables)
            }
            (Role::Merges(start, seen), Some(branch)) if branch.start == *start && branch.tables == *seen => {
                self.change(lake).map(|()| lake.fork(version))
            }
            _ => Err("the branch is no longer the one that it has seen"),
        }
    }

    fn change(&self, lake: &mut Lake) -> Result<(), &'static str> {
        if self.is_refused || self.committed.is_some() {
            return Err("it was refused, or is committed already");
        }
        if self.replaces == Some(COPY) {
            lake.tables.remove(COPY);
        }
        for (name, [gone, come]) in &self.rows {
            let rows = lake.tables.entry(name).or_default();
            let is_overtaken = self
                .reads
                .get(name)
                .is_some_and(|(keys, seen)| !rows.iter().filter(|(key, _)| keys.contains(key)).eq(seen));
            if is_overtaken && !(gone.is_empty() && come.is_empty()) {
                return Err("another transaction has changed what it read");
            }
            if !gone.iter().all(|row| rows.remove(row)) || (self.replaces == Some(name) && !rows.is_empty()) {
                return Err("another transaction has changed one of its rows");
            }
            rows.extend(come);
            if [KEYED, COPY].contains(name) && rows.iter().zip(rows.iter().skip(1)).any(|(a, b)| a.0 == b.0) {
                return Err("two rows have one key");
            }
        }
        if self.offsets.is_some_and(|[from, to]| std::mem::replace(&mut lake.offset, to) != from) {
            return Err("the changes were consumed before");
        }
        if self.sequence.is_some_and(|sequence| std::mem::replace(&mut lake.sequence, sequence) >= sequence) {
            return Err("the batch was applied before");
        }
        Ok(())
    }
}

/// The operation of each transaction in a record, as LOG-1 and LOG-2 lay it out.
fn operations_in(record: &[u8]) -> Vec<String> {
    let stored = &record[12..][..u32::from_le_bytes(record[8..12].try_into().unwrap()) as usize];
    let body = if record[7] == 1 { zstd::decode_all(stored).unwrap() } else { stored.to_vec() };
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
    let transactions = body["transactions"].as_array().unwrap();
    transactions.iter().map(|transaction| transaction["operation"].as_str().unwrap().to_owned()).collect()
}

impl Model {
    pub fn stamp(&mut self) -> i64 {
        self.stamps += 1;
        self.stamps
    }

    pub fn newest(&self) -> u64 {
        self.versions.len() as u64 - 1
    }

    /// Takes a new file into account, and returns what is worth counting.
    pub fn created(&mut self, path: &str, contents: &[u8]) -> Result<Vec<String>, String> {
        let first = match path.strip_prefix("log/").and_then(|name| name.strip_suffix(".commit")) {
            Some(digits) => digits.parse().unwrap(),
            None if path == "lakebed.lake" => 0,
            None => return Ok(Vec::new()),
        };
        if let Some(record) = self.records.get(&first) {
            return Ok(Vec::from_iter((record != contents).then(|| "put below the floor".to_owned())));
        }
        if first != self.versions.len() as u64 {
            return Err(format!("version {first} does not follow version {}", self.newest()));
        }
        self.records.insert(first, contents.to_vec());
        let operations = operations_in(contents);
        let mut counted = Vec::from_iter((operations.len() > 1).then(|| "shared record".to_owned()));
        for (operation, version) in operations.into_iter().zip(first..) {
            let mut lake = self.versions.last().cloned().unwrap_or_default();
            self.vacuums.extend((operation == "VACUUM").then_some(version));
            match operation.parse().map(|number: usize| &mut self.intents[number]) {
                Ok(intent) => {
                    intent
                        .apply(&mut lake, version)
                        .map_err(|why| format!("version {version} is {intent:?}, though {why}"))?;
                    intent.committed = Some(version);
                    let intent = intent.clone();
                    if let Some(missed) = self.missed_by(&intent) {
                        return Err(format!(
                            "version {version} is {intent:?}, which has not seen {missed:?}"
                        ));
                    }
                }
                Err(_) => {
                    match operation.as_str() {
                        "CREATE BRANCH" if lake.branch.is_some() => {
                            return Err("a second branch has the name".to_owned());
                        }
                        "CREATE BRANCH" => lake.fork(version),
                        "DROP BRANCH" => lake.branch = None,
                        _ => {}
                    }
                    counted.push(operation);
                }
            }
            self.versions.push(lake);
        }
        Ok(counted)
    }

    /// A commit from before `intent` began that it did not see, and that should have made a difference to it.
    fn missed_by(&self, intent: &Intent) -> Option<&Intent> {
        let unseen = intent.base + 1..=intent.presumes_despite?;
        let matters = |other: &Intent| {
            let replaces = |table: &&str| other.replaces == Some(table) || other.alters == Some(table);
            intent.rows.keys().any(replaces) || !intent.keys(KEYED).is_disjoint(&other.keys(KEYED))
        };
        let mut on_trunk = self.intents.iter().filter(|other| !matches!(other.role, Role::OnBranch(_)));
        on_trunk
            .find(|other| other.committed.is_some_and(|version| unseen.contains(&version)) && matters(other))
    }

    /// Whether the conflict rules allow the transaction `number` to fail.
    pub fn has_rival(&self, number: usize) -> bool {
        let intent = &self.intents[number];
        // Maintenance too changes a table that is being restored, or a branch that is being merged.
        ((intent.replaces.is_some() || matches!(intent.role, Role::Merges(..)))
            && self.newest() > intent.base)
            || self.intents.iter().any(|other| other.committed > Some(intent.base) && intent.meets(other))
    }
}
