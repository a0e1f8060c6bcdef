//! Prepared statements, transactions, and the options of a session.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow_flight::sql::{
    ActionBeginTransactionResult, ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, ActionEndTransactionRequest, Any, EndTransaction, ProstMessageExt,
};
use arrow_flight::{Action, FlightInfo};
use bytes::Bytes;
use lakebed_format::{Error, Result};
use lakebed_sql::internal::plain_schema;
use prost::Message;
use tonic::metadata::MetadataMap;

use super::service::{Call, Prepared, Service, offer_session};
use super::status::malformed;
use crate::sessions::Start;

pub(super) const ACTIONS: [&str; 7] = [
    "CreatePreparedStatement",
    "ClosePreparedStatement",
    "BeginTransaction",
    "EndTransaction",
    "SetSessionOptions",
    "GetSessionOptions",
    "CloseSession",
];

/// Flight's SetSessionOptionsRequest and GetSessionOptionsResult, which `arrow-flight` lacks.
#[derive(Message)]
struct SessionOptions {
    #[prost(map = "string, message", tag = "1")]
    options: HashMap<String, OptionValue>,
}

#[derive(Clone, PartialEq, Message)]
struct OptionValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
}

/// Flight's CloseSessionResult, whose status 1 says that the session is closed.
#[derive(Message)]
struct SessionClosed {
    #[prost(int32, tag = "1")]
    status: i32,
}

fn unpacked<T: ProstMessageExt>(body: &Bytes) -> Result<T> {
    Any::decode(body.clone())
        .map_err(malformed)?
        .unpack()?
        .ok_or_else(|| malformed("the action has the body of another"))
}

/// The JDBC driver writes a parameter's milliseconds as they are, whatever unit it was told.
fn in_milliseconds(data_type: DataType) -> DataType {
    match data_type {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone),
        DataType::Time64(_) => DataType::Time32(TimeUnit::Millisecond),
        other => other,
    }
}

pub(super) fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    Ok(FlightInfo::new().try_with_schema(&plain_schema(schema))?.schema)
}

impl Service {
    /// Does `action`, and returns the body of its result if it has one. It may add to the `headers` of the answer.
    pub async fn act(
        &self,
        call: &Call,
        action: &Action,
        headers: &mut MetadataMap,
    ) -> Result<Option<Vec<u8>>> {
        let user = &call.login.id;
        let kept = || {
            call.kept.as_ref().ok_or_else(|| Error::invalid("the call has no session; a handshake opens one"))
        };
        Ok(match &*action.r#type {
            "CreatePreparedStatement" => {
                Some(self.prepare(call, unpacked(&action.body)?).await?.as_any().encode_to_vec())
            }
            "ClosePreparedStatement" => {
                // One that has expired is closed already.
                let _ = self.prepared.take(
                    user,
                    unpacked::<ActionClosePreparedStatementRequest>(&action.body)?.prepared_statement_handle,
                );
                None
            }
            "BeginTransaction" => {
                let (id, session) = self.keep_session(call).await?;
                if session.wants_transaction.swap(true, Ordering::Relaxed) {
                    return Err(Error::invalid("a transaction is open already; a session has one at a time"));
                }
                offer_session(headers, &id);
                let transaction_id = self.transactions.add(user, Arc::new(id))?.into();
                Some(ActionBeginTransactionResult { transaction_id }.as_any().encode_to_vec())
            }
            "EndTransaction" => self.end_transaction(call, unpacked(&action.body)?).await.map(|()| None)?,
            "SetSessionOptions" => {
                let mut start = Start::default();
                for (name, value) in SessionOptions::decode(action.body.clone()).map_err(malformed)?.options {
                    *start
                        .part(&name)
                        .ok_or_else(|| Error::invalid(format!("a session has no option {name}")))? =
                        value.text;
                }
                kept()?.1.run(move |session| start.apply(session)).await.map(|()| Some(Vec::new()))?
            }
            "GetSessionOptions" => {
                let place =
                    self.session(call, None).await?.run(|session| Ok(session.place().clone())).await?;
                let option =
                    |(name, text): (&str, String)| (name.to_owned(), OptionValue { text: Some(text) });
                Some(
                    SessionOptions {
                        options: ["catalog", "schema"].into_iter().zip(place).map(option).collect(),
                    }
                    .encode_to_vec(),
                )
            }
            "CloseSession" => {
                call.kept.iter().try_for_each(|(id, _)| self.sessions.take(user, id).map(drop))?;
                Some(SessionClosed { status: 1 }.encode_to_vec())
            }
            other => return Err(Error::unsupported(format!("the action {other}"))),
        })
    }

    async fn prepare(
        &self,
        call: &Call,
        request: ActionCreatePreparedStatementRequest,
    ) -> Result<ActionCreatePreparedStatementResult> {
        let (session, sql) =
            (self.session(call, request.transaction_id.as_ref()).await?, request.query.clone());
        let description = session.run(move |session| session.describe(&sql, &[])).await?;
        let parameter = |(position, data_type)| {
            Field::new(
                format!("${}", position + 1),
                if call.is_of_java { in_milliseconds(data_type) } else { data_type },
                true,
            )
        };
        let parameters =
            Schema::new(Vec::from_iter(description.parameters.into_iter().enumerate().map(parameter)));
        let prepared = Prepared {
            sql: request.query,
            transaction: request.transaction_id,
            parameters: Default::default(),
        };
        Ok(ActionCreatePreparedStatementResult {
            dataset_schema: schema_bytes(&description.columns.unwrap_or_else(|| Schema::empty().into()))?,
            parameter_schema: schema_bytes(&parameters)?,
            prepared_statement_handle: self.prepared.add(&call.login.id, Arc::new(prepared))?.into(),
        })
    }

    async fn end_transaction(&self, call: &Call, request: ActionEndTransactionRequest) -> Result<()> {
        let verb = match request.action() {
            EndTransaction::Commit => "COMMIT",
            EndTransaction::Rollback => "ROLLBACK",
            EndTransaction::Unspecified => {
                return Err(malformed("a transaction ends with a commit or a rollback"));
            }
        };
        let session = self.session(call, Some(&request.transaction_id)).await?;
        session
            .run(move |session| {
                session.is_in_transaction().then(|| session.execute(verb)).transpose().map(drop)
            })
            .await?;
        // A driver whose commit has failed rolls back next, with the same id.
        session.wants_transaction.store(false, Ordering::Relaxed);
        self.transactions.take(&call.login.id, &request.transaction_id).map(drop)
    }
}
