//! A session, and its transactions.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use adbc_core::error::Result;
use adbc_core::options::{InfoCode, ObjectDepth, OptionConnection, OptionValue};
use adbc_core::schemas::{GET_STATISTIC_NAMES_SCHEMA, GET_TABLE_TYPES_SCHEMA};
use adbc_core::{Connection, Optionable};
use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, StringArray};
use arrow::datatypes::Schema;
use lakebed_format::lock;
use lakebed_sql::Session;
use lakebed_sql::internal::{plain_schema, quoted};

use crate::convert::{failure, no_option, only_string_options, out_of_order, switch, text, unsupported};
use crate::metadata::{self, Filter};
use crate::statement::{Canceller, LakebedStatement, Shared};

type Reader = Box<dyn RecordBatchReader + Send>;

/// A session. Each statement commits by itself unless autocommit is switched off.
pub struct LakebedConnection {
    shared: Arc<Mutex<Shared>>,
    canceller: Canceller,
}

fn reader(rows: lakebed_format::Result<RecordBatch>) -> Result<Reader> {
    let rows = rows.map_err(failure)?;
    Ok(Box::new(RecordBatchIterator::new([Ok(rows.clone())], rows.schema())))
}

impl LakebedConnection {
    pub(crate) fn new(session: Session) -> Self {
        Self {
            canceller: Canceller(session.monitor()),
            shared: Arc::new(Mutex::new(Shared { session, autocommits: true })),
        }
    }

    fn end_transaction(&self, verb: &str) -> Result<()> {
        let Shared { session, autocommits } = &mut *lock(&self.shared);
        match session.is_in_transaction() {
            true => session.execute(verb).map(drop).map_err(failure),
            false if *autocommits => Err(out_of_order("there is no transaction to end, as autocommit is on")),
            false => Ok(()),
        }
    }

    fn enter(&self, kind: &str, name: OptionValue) -> Result<()> {
        lock(&self.shared)
            .session
            .execute(&format!("USE {kind} {}", quoted(&[text(name)?])))
            .map(drop)
            .map_err(failure)
    }
}

impl Optionable for LakebedConnection {
    type Option = OptionConnection;

    fn set_option(&mut self, key: OptionConnection, value: OptionValue) -> Result<()> {
        match key {
            OptionConnection::AutoCommit => {
                let autocommits = switch(value)?;
                if autocommits && !lock(&self.shared).autocommits {
                    self.commit()?;
                }
                lock(&self.shared).autocommits = autocommits;
                Ok(())
            }
            OptionConnection::CurrentCatalog => self.enter("CATALOG", value),
            OptionConnection::CurrentSchema => self.enter("SCHEMA", value),
            other => unsupported(format_args!("the option {}", other.as_ref())),
        }
    }

    fn get_option_string(&self, key: OptionConnection) -> Result<String> {
        let Shared { session, autocommits } = &*lock(&self.shared);
        match key {
            OptionConnection::AutoCommit => Ok(autocommits.to_string()),
            OptionConnection::CurrentCatalog => Ok(session.place()[0].clone()),
            OptionConnection::CurrentSchema => Ok(session.place()[1].clone()),
            other => no_option(other),
        }
    }

    only_string_options!();
}

impl Connection for LakebedConnection {
    type StatementType = LakebedStatement;

    fn new_statement(&mut self) -> Result<LakebedStatement> {
        Ok(LakebedStatement::new(self.shared.clone(), self.canceller.clone()))
    }

    fn get_cancel_handle(&self) -> Box<dyn adbc_core::CancelHandle> {
        Box::new(self.canceller.clone())
    }

    fn get_info(&self, codes: Option<HashSet<InfoCode>>) -> Result<Reader> {
        reader(metadata::info(codes.as_ref()))
    }

    fn get_objects(
        &self,
        depth: ObjectDepth,
        catalog: Option<&str>,
        schema: Option<&str>,
        table: Option<&str>,
        table_types: Option<Vec<&str>>,
        column: Option<&str>,
    ) -> Result<Reader> {
        reader(
            Filter { depth, catalog, schema, table, table_types, column }
                .objects(&lock(&self.shared).session),
        )
    }

    fn get_table_schema(&self, catalog: Option<&str>, schema: Option<&str>, table: &str) -> Result<Schema> {
        let session = &lock(&self.shared).session;
        let description =
            session.describe(&format!("FROM {}", quoted(&session.path_of(catalog, schema, table))), &[]);
        Ok(description.map_err(failure)?.columns.map_or_else(Schema::empty, |columns| plain_schema(&columns)))
    }

    fn get_table_types(&self) -> Result<Reader> {
        let types = Arc::new(StringArray::from(vec!["TABLE", "VIEW"]));
        reader(RecordBatch::try_new(GET_TABLE_TYPES_SCHEMA.clone(), vec![types]).map_err(Into::into))
    }

    fn get_statistic_names(&self) -> Result<Reader> {
        reader(Ok(RecordBatch::new_empty(GET_STATISTIC_NAMES_SCHEMA.clone())))
    }

    fn get_statistics(&self, _: Option<&str>, _: Option<&str>, _: Option<&str>, _: bool) -> Result<Reader> {
        unsupported("GetStatistics (SUMMARIZE gives statistics)")
    }

    fn commit(&mut self) -> Result<()> {
        self.end_transaction("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end_transaction("ROLLBACK")
    }

    fn read_partition(&self, _: impl AsRef<[u8]>) -> Result<Reader> {
        unsupported("a partitioned result")
    }
}
