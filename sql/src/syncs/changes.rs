//! Gathers the changes of one table, so that each key is written once.

use std::collections::{BTreeMap, HashMap};

use arrow::array::RecordBatch;
use lakebed_connect::changes::Description;
use lakebed_connect::values::{RowBuilder, Value};
use lakebed_format::{Field, Result};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Table, Transaction};
use lakebed_txlog::ObjectId;

type Row = Vec<Value>;

/// The log has left out a value that the table does not have either, so the table must be copied again. That can
/// happen only to a copy whose parts are from several snapshots.
pub(super) struct Incomplete;

pub(super) struct Changes {
    table: ObjectId,
    fields: Vec<Field>,
    key: Vec<usize>,
    /// Each key that has changed, in the order of its first change, with its row unless that was deleted.
    rows: Vec<(Row, Option<Row>)>,
    places: HashMap<Row, usize>,
    /// Whether one of the rows leaves out a value, and may be missing from the table.
    has_doubts: bool,
}

fn batches<'a>(
    fields: &[Field],
    rows: impl Iterator<Item = impl Iterator<Item = &'a Value>>,
) -> Result<Vec<RecordBatch>> {
    let (mut builder, mut batches) = (RowBuilder::new(fields), Vec::new());
    for row in rows {
        if builder.push_row(row)? {
            batches.push(builder.take()?);
        }
    }
    batches.extend(Some(builder.take()?).filter(|batch| batch.num_rows() > 0));
    Ok(batches)
}

fn is_whole(row: &Row) -> bool {
    !row.contains(&Value::Unchanged)
}

impl Changes {
    pub fn new(table: ObjectId, description: &Description) -> Self {
        let (fields, key) =
            (description.columns.iter().map(|column| column.field()).collect(), description.key.clone());
        Self { table, fields, key, rows: Vec::new(), places: HashMap::new(), has_doubts: false }
    }

    fn table(&self, transaction: &Transaction) -> Result<Table> {
        let missing = || lakebed_format::Error::corrupt("a table of a sync is missing");
        transaction.snapshot().table_with_id(self.table)?.ok_or_else(missing)
    }

    fn keys<'a>(&self, keys: impl Iterator<Item = &'a Row>) -> Result<Vec<RecordBatch>> {
        batches(
            &Vec::from_iter(self.key.iter().map(|column| self.fields[*column].clone())),
            keys.map(|key| key.iter()),
        )
    }

    /// Sets the row of a key, or with none deletes it.
    pub fn set(&mut self, key: Row, row: Option<Row>) {
        match self.places.get(&key) {
            Some(place) => self.rows[*place].1 = row,
            None => {
                self.places.insert(key.clone(), self.rows.len());
                self.rows.push((key, row));
            }
        }
    }

    /// Notes a new or changed row. With `is_blurred`, the table may have the row as it was at a later time.
    pub fn put(
        &mut self,
        transaction: &Transaction,
        mut row: Row,
        old_key: Option<Row>,
        is_blurred: bool,
    ) -> Result<Result<(), Incomplete>> {
        let key = Row::from_iter(self.key.iter().map(|column| row[*column].clone()));
        let old_key = old_key.filter(|old| *old != key);
        let fill = |row: &mut Row, earlier: &dyn Fn(usize) -> Value| {
            let unchanged = row.iter_mut().enumerate().filter(|(_, value)| **value == Value::Unchanged);
            unchanged.for_each(|(column, value)| *value = earlier(column));
        };
        if !is_whole(&row) {
            match self.places.get(old_key.as_ref().unwrap_or(&key)).map(|place| &self.rows[*place].1) {
                Some(Some(earlier)) => fill(&mut row, &|column| earlier[column].clone()),
                Some(None) => return Ok(Err(Incomplete)),
                None => {}
            }
        }
        // An upsert keeps the values that it leaves out, but a row with a new key must bring them along.
        if let Some(old_key) = old_key.as_ref().filter(|_| !is_whole(&row)) {
            let found = self.table(transaction)?.get(self.keys([old_key].into_iter())?.remove(0))?;
            let found = found.collect::<Result<Vec<_>>>()?.into_iter().find(|batch| batch.num_rows() > 0);
            let Some(stored) = found.filter(|_| !is_blurred) else { return Ok(Err(Incomplete)) };
            fill(&mut row, &|column| Value::from_array(stored.column(column), 0));
        }
        self.has_doubts |= is_blurred && !is_whole(&row);
        old_key.into_iter().for_each(|old_key| self.set(old_key, None));
        self.set(key, Some(row));
        Ok(Ok(()))
    }

    pub fn truncate(&mut self, transaction: &mut Transaction) -> Result<()> {
        (self.rows, self.places) = Default::default();
        transaction.truncate(&self.table(transaction)?).map(drop)
    }

    /// Applies the changes so far.
    pub fn flush(&mut self, transaction: &mut Transaction) -> Result<Result<(), Incomplete>> {
        let (rows, _) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.places));
        if std::mem::take(&mut self.has_doubts) {
            let partial = rows.iter().filter(|(_, row)| row.as_ref().is_some_and(|row| !is_whole(row)));
            for keys in self.keys(partial.map(|(key, _)| key))? {
                let scan = self.table(transaction)?.scan().select([&self.fields[self.key[0]].name]);
                let found = scan.keys(keys.clone()).read()?.map(|batch| batch.map(|batch| batch.num_rows()));
                if found.sum::<Result<usize>>()? < keys.num_rows() {
                    return Ok(Err(Incomplete));
                }
            }
        }
        let deleted = self.keys(rows.iter().filter(|(_, row)| row.is_none()).map(|(key, _)| key))?;
        if !deleted.is_empty() {
            transaction.delete_keys_from(&self.table(transaction)?, deleted.into_iter().map(Ok))?;
        }
        let mut by_left_out = BTreeMap::<Vec<usize>, Vec<&Row>>::new();
        for row in rows.iter().filter_map(|(_, row)| row.as_ref()) {
            let left_out = (0..row.len()).filter(|column| row[*column] == Value::Unchanged).collect();
            by_left_out.entry(left_out).or_default().push(row);
        }
        for (left_out, rows) in by_left_out {
            let given = || (0..self.fields.len()).filter(|column| !left_out.contains(column));
            let fields = Vec::from_iter(given().map(|column| self.fields[column].clone()));
            let batches =
                batches(&fields, rows.into_iter().map(|row| given().map(move |column| &row[column])))?;
            transaction.upsert_keeping(&self.table(transaction)?, batches.into_iter().map(Ok), &[])?;
        }
        Ok(Ok(()))
    }
}
