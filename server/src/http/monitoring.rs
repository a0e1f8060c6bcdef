//! The server's health, and its metrics for Prometheus.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use lakebed_compute::Load;
use lakebed_format::{Error, Result};
use lakebed_table::engine::EngineLake;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::failure::{Answer, json_response};
use super::request::{Api, Caller};
use crate::protocol::Protocol;

type Labels = Vec<(&'static str, String)>;

/// Anybody may ask, so it tells nothing of the lake, and costs no request to a bucket.
pub(super) async fn health(State(api): State<Arc<Api>>) -> Response {
    let (status, word) = match api.state.shared.services().reaches_the_lake() {
        _ if api.state.is_stopping() => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the lake cannot be read"),
        true => (StatusCode::OK, "ok"),
    };
    (status, json_response(&json!({"status": word}))).into_response()
}

fn gauges(values: impl IntoIterator<Item = (Labels, usize)>) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value as i64));
    family
}

fn report(api: &Api) -> Result<String> {
    let (state, mut registry) = (&api.state, Registry::with_prefix("lakebed"));
    let (lake, compute) = (state.shared.lake(), state.shared.services().compute());
    let connections = Protocol::ALL
        .map(|protocol| (vec![("protocol", protocol.name().to_owned())], state.connections(protocol)));
    registry.register("connections", "Open connections", gauges(connections));
    registry.register(
        "failed_logins",
        "Logins that were refused",
        ConstCounter::new(state.logins.failures.load(Ordering::Relaxed)),
    );
    let loads = compute.loads();
    let of_clusters = |pick: fn(&Load) -> usize| {
        gauges(loads.iter().map(|(name, load)| (vec![("vcluster", name.to_string())], pick(load))))
    };
    registry.register(
        "running_jobs",
        "Jobs that have a place in their cluster",
        of_clusters(|load| load.running),
    );
    registry.register("queued_jobs", "Jobs that wait for a place", of_clusters(|load| load.queued));
    registry.register(
        "replicas",
        "Replicas of each cluster, which has none while it is suspended",
        of_clusters(|load| load.replicas),
    );
    let jobs = Family::<Labels, Counter>::default();
    for ((cluster, status), count) in compute.counts() {
        jobs.get_or_create(&vec![("vcluster", cluster.to_string()), ("status", status.word().to_owned())])
            .inc_by(count);
    }
    registry.register("jobs", "Jobs that have ended", jobs);
    let memory = &lake.resources().memory;
    for (name, help, value) in [
        ("http_sessions", "Sessions that clients of the HTTP API keep", api.sessions.count()),
        ("memory_used_bytes", "Memory that statements and caches hold", memory.used_bytes()),
        ("memory_limit_bytes", "Memory that they may hold", memory.limit_bytes()),
        (
            "lake_version",
            "The newest version that this server has seen",
            lake.log().last_known().version().0 as usize,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text).map_err(Error::internal)
}

pub(super) async fn metrics(mut caller: Caller) -> Answer {
    let session = caller.new_session().await?;
    let text = session.run(move |session| {
        session.audited(session.catalog()?.check_instance_admin("read the server's metrics"))?;
        report(&caller.api)
    });
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text.await?)
        .into_response())
}
