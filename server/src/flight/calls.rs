//! The calls of Flight, each of which logs in first.

use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{Command, DoPutPreparedStatementResult, DoPutUpdateResult};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest,
    HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use lakebed_format::{Error, Result, lock};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use super::actions::{ACTIONS, schema_bytes};
use super::metadata;
use super::service::{Call, Service, offer_session};
use super::status::{command_of, malformed, status};

type Answer<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

fn messages<T: Send + 'static>(all: impl IntoIterator<Item = T>) -> Response<Messages<T>> {
    Response::new(stream::iter(Vec::from_iter(all)).map(Ok).boxed())
}

impl Service {
    async fn flight(&self, call: &Call, descriptor: &FlightDescriptor) -> Result<FlightInfo> {
        match command_of(&descriptor.cmd)? {
            Command::CommandStatementQuery(command) => {
                self.query(
                    call,
                    self.session(call, command.transaction_id.as_ref()).await?,
                    command.query,
                    None,
                )
                .await
            }
            Command::CommandPreparedStatementQuery(command) => {
                let (prepared, session) = self.prepared(call, &command.prepared_statement_handle).await?;
                let parameters = lock(&prepared.parameters).clone();
                self.query(call, session, prepared.sql.clone(), parameters).await
            }
            command => {
                let (rows, interest) = self
                    .session(call, None)
                    .await?
                    .run_watched(|session| metadata::answer(session, command))
                    .await?;
                self.flight_of(
                    call,
                    Batches::new(rows.schema(), Box::new(std::iter::once(Ok(rows)))),
                    interest,
                )
            }
        }
    }

    async fn schema(&self, call: &Call, descriptor: &FlightDescriptor) -> Result<Bytes> {
        let (sql, session) = match command_of(&descriptor.cmd)? {
            Command::CommandStatementQuery(command) => {
                (command.query, self.session(call, command.transaction_id.as_ref()).await?)
            }
            Command::CommandPreparedStatementQuery(command) => {
                let (prepared, session) = self.prepared(call, &command.prepared_statement_handle).await?;
                (prepared.sql.clone(), session)
            }
            command => {
                return schema_bytes(
                    &self
                        .session(call, None)
                        .await?
                        .run(|session| metadata::answer(session, command))
                        .await?
                        .schema(),
                );
            }
        };
        let columns = session.run(move |session| session.describe(&sql, &[])).await?.columns;
        schema_bytes(&columns.unwrap_or_else(|| Schema::empty().into()))
    }

    /// Takes what a client puts, and returns the metadata of the answer.
    async fn put(&self, call: &Call, mut rest: Streaming<FlightData>) -> Result<Vec<u8>> {
        let first = tokio::time::timeout(self.state.limits.result_timeout, rest.message())
            .await
            .map_err(malformed)?;
        let first = first.map_err(malformed)?.unwrap_or_default();
        let command = command_of(
            &first
                .flight_descriptor
                .as_ref()
                .ok_or_else(|| {
                    malformed("it has no command, which a driver may leave out of a load with no rows")
                })?
                .cmd,
        )?;
        let all = stream::iter([Ok(first)]).chain(rest);
        let rows = match command {
            Command::CommandStatementIngest(command) => self.load(call, command, all).await?,
            Command::CommandStatementUpdate(command) => {
                self.update(
                    call,
                    self.session(call, command.transaction_id.as_ref()).await?,
                    command.query,
                    None,
                )
                .await?
            }
            Command::CommandPreparedStatementUpdate(command) => {
                let (prepared, session) = self.prepared(call, &command.prepared_statement_handle).await?;
                self.update(call, session, prepared.sql.clone(), self.receive(all).await?).await?
            }
            Command::CommandPreparedStatementQuery(command) => {
                let prepared = self.prepared.get(&call.login.id, &command.prepared_statement_handle)?;
                let parameters = self.receive(all).await?.map(Arc::new);
                *lock(&prepared.parameters) = parameters;
                return Ok(DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(command.prepared_statement_handle),
                }
                .encode_to_vec());
            }
            other => return Err(Error::unsupported(format!("putting {}", other.type_url()))),
        };
        Ok(DoPutUpdateResult { record_count: rows as i64 }.encode_to_vec())
    }
}

#[tonic::async_trait]
impl FlightService for Service {
    type HandshakeStream = Messages<HandshakeResponse>;
    type ListFlightsStream = Messages<FlightInfo>;
    type DoGetStream = Messages<FlightData>;
    type DoPutStream = Messages<PutResult>;
    type DoExchangeStream = Messages<FlightData>;
    type DoActionStream = Messages<arrow_flight::Result>;
    type ListActionsStream = Messages<ActionType>;

    async fn handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Self::HandshakeStream> {
        let (call, _) = self.admit(request).await?;
        let (id, _) = self.keep_session(&call).await.map_err(status)?;
        let mut response = messages([HandshakeResponse::default()]);
        offer_session(response.metadata_mut(), &id);
        Ok(response)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        let (call, descriptor) = self.admit(request).await?;
        Ok(Response::new(self.flight(&call, &descriptor).await.map_err(status)?.with_descriptor(descriptor)))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        let (call, descriptor) = self.admit(request).await?;
        Ok(Response::new(SchemaResult { schema: self.schema(&call, &descriptor).await.map_err(status)? }))
    }

    async fn do_get(&self, _: Request<Ticket>) -> Answer<Self::DoGetStream> {
        Err(status(Error::internal("DoGet has a route of its own")))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let (call, sent) = self.admit(request).await?;
        Ok(messages([PutResult { app_metadata: self.put(&call, sent).await.map_err(status)?.into() }]))
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        let ((call, action), mut headers) = (self.admit(request).await?, MetadataMap::new());
        let mut response = messages(
            self.act(&call, &action, &mut headers).await.map_err(status)?.map(arrow_flight::Result::new),
        );
        *response.metadata_mut() = headers;
        Ok(response)
    }

    async fn list_actions(&self, request: Request<Empty>) -> Answer<Self::ListActionsStream> {
        self.admit(request).await?;
        Ok(messages(ACTIONS.map(|name| ActionType { r#type: name.to_owned(), description: String::new() })))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        Err(status(Error::unsupported("ListFlights")))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        Err(status(Error::unsupported("PollFlightInfo")))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        Err(status(Error::unsupported("DoExchange")))
    }
}
