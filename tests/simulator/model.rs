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
}

/// What a transaction means to do.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub base: u64,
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
}

#[derive(Default)]
pub struct Model {
    pub versions: Vec<Lake>,
    pub intents: Vec<Intent>,
    pub vacuums: Vec<u64>,
    records: Vec<Vec<u8>>,
    stamps: i64,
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
        self.rows.iter().any(takes_same_row)
            || self.reads.iter().any(|(table, (keys, _))| !keys.is_disjoint(&earlier.keys(table)))
            || [KEYED, COPY].iter().any(|table| !self.keys(table).is_disjoint(&earlier.keys(table)))
            || self.alters.is_some_and(|object| earlier.alters == Some(object))
            || earlier.replaces.is_some_and(|table| writes(self, table))
    }

    fn apply(&self, lake: &mut Lake) -> Result<(), &'static str> {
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

impl Model {
    pub fn stamp(&mut self) -> i64 {
        self.stamps += 1;
        self.stamps
    }

    pub fn newest(&self) -> u64 {
        self.versions.len() as u64 - 1
    }

    /// Takes a new file into account, and returns what is worth counting.
    pub fn created(&mut self, path: &str, contents: &[u8]) -> Result<Option<String>, String> {
        let version = match path.strip_prefix("log/") {
            Some(name) => name[..20].parse().unwrap(),
            None if path == "lakebed.lake" => 0,
            None => return Ok(None),
        };
        if let Some(first) = self.records.get(version as usize) {
            return Ok((first != contents).then(|| "put below the floor".to_owned()));
        }
        if version != self.versions.len() as u64 {
            return Err(format!("version {version} leaves a gap"));
        }
        self.records.push(contents.to_vec());
        let (text, mut lake) =
            (String::from_utf8_lossy(contents), self.versions.last().cloned().unwrap_or_default());
        let operation = text.split(r#""operation":""#).nth(1).and_then(|rest| rest.split('"').next());
        let operation = operation.ok_or("a record is compressed")?;
        let intent = operation.parse().ok().map(|number: usize| &mut self.intents[number]);
        let counted = intent.is_none().then(|| operation.to_owned());
        if let Some(intent) = intent {
            intent
                .apply(&mut lake)
                .map_err(|why| format!("version {version} is {intent:?}, though {why}"))?;
            intent.committed = Some(version);
        }
        self.vacuums.extend((operation == "VACUUM").then_some(version));
        self.versions.push(lake);
        Ok(counted)
    }

    /// Whether the conflict rules allow the transaction `number` to fail.
    pub fn has_rival(&self, number: usize) -> bool {
        let intent = &self.intents[number];
        // Maintenance too changes a table that is being restored.
        (intent.replaces.is_some() && self.newest() > intent.base)
            || self.intents.iter().any(|other| other.committed > Some(intent.base) && intent.meets(other))
    }
}
