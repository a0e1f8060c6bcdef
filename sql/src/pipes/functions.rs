//! The table functions `read_kafka`, `load_history` and `pipe_lag`.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use lakebed_format::{Cancellation, Error, Field, Result, lock};
use lakebed_plan::logical::{Relation, RowSource};
use lakebed_plan::sources::texts;
use lakebed_plan::{Planner, TableFunctions};
use lakebed_query::Plan;
use lakebed_syntax::Privileges;

use super::kafka::{Message, Topic};
use super::lag::pipe_lag;
use super::ledger::load_history;

#[derive(Default)]
pub(crate) struct PipeFunctions {
    /// The batch of a pipe, which `read_kafka` then gives in place of the topic's messages.
    pub(super) messages: Option<Arc<[Message]>>,
    /// The topics that have been named so far.
    pub(super) topics: Mutex<Vec<Topic>>,
}

struct TopicRows {
    topic: Topic,
    messages: Option<Arc<[Message]>>,
    cancellation: Cancellation,
}

impl RowSource for TopicRows {
    fn fields(&self) -> Vec<Field> {
        self.topic.fields()
    }

    fn rows(&self) -> Option<u64> {
        self.messages.as_ref().map(|messages| messages.len() as u64)
    }

    fn plan(&self, schema: SchemaRef, positions: Vec<usize>) -> Plan {
        self.topic
            .plan(self.messages.clone(), schema, positions, self.cancellation.clone())
            .described(self.topic.name.clone())
    }
}

impl TableFunctions for PipeFunctions {
    fn call(
        &self,
        planner: &Planner,
        name: &str,
        positional: &[ArrayRef],
        named: &[(String, String)],
    ) -> Result<Option<Relation>> {
        let catalog = &planner.catalog;
        match (name, positional, named) {
            ("read_kafka", ..) => {
                let positional =
                    positional.iter().map(|value| Ok(texts(value)?.join(","))).collect::<Result<Vec<_>>>()?;
                let topic = match named.iter().rfind(|(name, _)| name == "connection") {
                    Some((_, name)) => Topic::through(catalog.kafka_options(name)?, &positional, named)?,
                    None => catalog.outside().and_then(|_| Topic::new(&positional, named))?,
                };
                topic.disclosure().iter().try_for_each(|disclosure| catalog.permit(disclosure))?;
                lock(&self.topics).push(topic.clone());
                let cancellation = planner.context.resources.cancellation.clone();
                Ok(Some(Relation::Other(Arc::new(TopicRows {
                    topic,
                    messages: self.messages.clone(),
                    cancellation,
                }))))
            }
            ("load_history", [table], []) => {
                let table = catalog
                    .table(&lakebed_syntax::parse_path(&texts(table)?.concat())?, Privileges::SELECT)?;
                load_history(planner, &table).map(Relation::Rows).map(Some)
            }
            ("load_history", ..) => Err(Error::invalid("load_history takes the name of a table")),
            ("pipe_lag", [pipe], []) => {
                pipe_lag(planner, &lakebed_syntax::parse_path(&texts(pipe)?.concat())?)
                    .map(Relation::Rows)
                    .map(Some)
            }
            ("pipe_lag", ..) => Err(Error::invalid("pipe_lag takes the name of a pipe")),
            _ => Ok(None),
        }
    }
}
