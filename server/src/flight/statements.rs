//! Queries, updates and bulk loads.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::Scalar;
use arrow::datatypes::Schema;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::sql::{
    CommandStatementIngest, ProstMessageExt, TableExistsOption, TableNotExistOption, TicketStatementQuery,
};
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use futures_util::{Stream, StreamExt, TryStreamExt};
use lakebed_format::{Error, Result};
use lakebed_sql::internal::{LoadMode, Upload, without_views};
use lakebed_sql::{Output, Session};
use lakebed_syntax::Effect;
use lakebed_table::Batches;
use prost::Message;
use tonic::Status;

use super::service::{Call, Service};
use super::status::malformed;
use crate::arrow_input;
use crate::sessions::ServedSession;
use crate::streaming::{DroppedAside, Interest};

/// Begins the transaction that the client has asked for, unless that has been done.
fn begin_if_wanted(served: &ServedSession, session: &mut Session) -> Result<()> {
    let is_due = served.wants_transaction.load(Ordering::Relaxed) && !session.is_in_transaction();
    is_due.then(|| session.execute("BEGIN")).transpose().map(drop)
}

/// Gets `session` ready for the statement `sql`.
fn get_ready(served: &ServedSession, session: &mut Session, sql: &str, is_kept: bool) -> Result<()> {
    let summary = Session::summary(sql)?;
    match summary.effect {
        Effect::Session if !is_kept && summary.verb != "CANCEL" => Err(Error::invalid(format!(
            "{} would end with this call, which has no session; to get one with a token, log in as the user `token` with it as the password",
            summary.verb
        ))),
        Effect::OwnCommit => Ok(()),
        _ => begin_if_wanted(served, session),
    }
}

impl Service {
    /// Keeps `batches` until the client fetches them.
    pub fn flight_of(&self, call: &Call, batches: Batches, interest: Interest) -> Result<FlightInfo> {
        let info = FlightInfo::new().try_with_schema(batches.schema())?;
        let id =
            self.results.add(&call.login.id, Arc::new(DroppedAside(Some((batches, interest))).into()))?;
        let ticket =
            Ticket::new(TicketStatementQuery { statement_handle: id.into() }.as_any().encode_to_vec());
        Ok(info.with_endpoint(FlightEndpoint::new().with_ticket(ticket)).with_ordered(true))
    }

    /// Runs a statement. One without rows gives a flight without columns, whose number of records is that of the rows changed.
    pub async fn query(
        &self,
        call: &Call,
        session: Arc<ServedSession>,
        sql: String,
        parameters: Option<Arc<Upload>>,
    ) -> Result<FlightInfo> {
        let (served, is_kept) = (session.clone(), call.kept.is_some());
        let output = session.run_watched(move |session| {
            get_ready(&served, session, &sql, is_kept)?;
            let values = parameters.map(|upload| upload.only_row()).transpose()?.unwrap_or_default();
            session.execute_with(&sql, values.into_iter().map(Scalar::new))
        });
        match output.await? {
            (Output::Rows(batches), interest) => self.flight_of(call, without_views(batches), interest),
            (Output::Done { rows, .. }, _) => {
                Ok(FlightInfo::new().try_with_schema(&Schema::empty())?.with_total_records(rows as i64))
            }
            _ => Err(Error::unsupported("the result of this statement")),
        }
    }

    /// Runs a statement, once for each row of `parameters` if it has any, and returns the rows that it has changed.
    pub async fn update(
        &self,
        call: &Call,
        session: Arc<ServedSession>,
        sql: String,
        parameters: Option<Upload>,
    ) -> Result<u64> {
        let (served, is_kept) = (session.clone(), call.kept.is_some());
        let work = move |session: &mut Session| {
            get_ready(&served, session, &sql, is_kept)?;
            match parameters {
                Some(parameters) => session.execute_many(&sql, &parameters),
                None => session.execute(&sql)?.into_count(),
            }
        };
        session.run(work).await
    }

    /// The batches that a client puts, unless they have no columns.
    pub async fn receive(
        &self,
        messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    ) -> Result<Option<Upload>> {
        let has_arrow = |message: &FlightData| std::future::ready(!message.data_header.is_empty());
        let mut messages = FlightDataDecoder::new(messages.try_filter(has_arrow).map_err(Into::into));
        let (mut upload, mut bytes, limits) = (None::<Upload>, 0, &self.state.limits);
        let stalled = |_| Error::invalid("the rows did not arrive in time");
        while let Some(message) =
            tokio::time::timeout(limits.result_timeout, messages.next()).await.map_err(stalled)?
        {
            let message = message.map_err(malformed)?;
            bytes += message.inner.encoded_len() as u64;
            limits.check_upload(bytes)?;
            match (message.payload, &mut upload) {
                (DecodedPayload::Schema(schema), None) => {
                    upload = (!schema.fields().is_empty()).then(|| Upload::new(schema))
                }
                (DecodedPayload::RecordBatch(batch), Some(upload)) => arrow_input::push(upload, batch)?,
                _ => {}
            }
        }
        Ok(upload)
    }

    pub async fn load(
        &self,
        call: &Call,
        command: CommandStatementIngest,
        messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    ) -> Result<u64> {
        use {TableExistsOption as Present, TableNotExistOption as Missing};
        let options = command.table_definition_options.unwrap_or_default();
        let mode = match (options.if_not_exist(), options.if_exists()) {
            (Missing::Create, Present::Fail | Present::Unspecified) => LoadMode::Create,
            (Missing::Create, Present::Append) => LoadMode::CreateOrAppend,
            (Missing::Create | Missing::Unspecified, Present::Replace) => LoadMode::Replace,
            (Missing::Fail | Missing::Unspecified, Present::Append) => LoadMode::Append,
            _ => {
                return Err(Error::invalid(
                    "a load must create its table, append to it, do either, or replace it",
                ));
            }
        };
        if let Some(name) = command.options.keys().next() {
            return Err(Error::unsupported(format!("the option {name} of a load")));
        }
        let session = self.session(call, command.transaction_id.as_ref()).await?;
        let upload = self
            .receive(messages)
            .await?
            .ok_or_else(|| Error::invalid("a load needs at least one column"))?;
        let served = session.clone();
        let work = move |session: &mut Session| {
            begin_if_wanted(&served, session)?;
            let table =
                session.path_of(command.catalog.as_deref(), command.schema.as_deref(), &command.table);
            session.load(&table, command.temporary, mode, &upload)
        };
        session.run(work).await
    }
}
