//! The HTTP client for an address that a connection names.

use std::net::IpAddr;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// A client for `url`. It follows no redirection, and uses no proxy for this machine.
#[doc(hidden)]
pub fn outbound_agent(url: &Uri, timeout: Duration) -> ureq::Agent {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    // A redirection would lead the request to a place that nobody has chosen.
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(timeout))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
    let config = if is_local { config.proxy(None) } else { config };
    config.build().new_agent()
}
