//! Finds Iceberg tables by name, in a REST catalog or in a warehouse's folders.

mod credentials;
mod rest;
mod warehouse;

use std::sync::Arc;

use lakebed_format::store::Outside;
use lakebed_format::{Error, Result};

use crate::connector::Connector;
use crate::http::Authentication;
use crate::properties::Properties;
use rest::RestCatalog;
use warehouse::Warehouse;

pub(crate) fn open(properties: &Properties, outside: Arc<Outside>) -> Result<Box<dyn Connector>> {
    let Some(uri) = properties.get("uri") else {
        let location = properties.require("warehouse")?.trim_end_matches('/').to_owned();
        return match outside.is_folder(&location) {
            true => Ok(Box::new(Warehouse { outside, location })),
            false => Err(Error::invalid(format!("there is no warehouse at {location}"))),
        };
    };
    let root = format!("{}/v1", uri.trim_end_matches('/').trim_end_matches("/v1"));
    let authentication = match (properties.get("token"), properties.get("credential")) {
        (Some(token), _) => Authentication::Header(format!("Bearer {token}")),
        (None, Some(credential)) => Authentication::OAuth {
            url: properties
                .get("oauth2_server_uri")
                .map_or_else(|| format!("{root}/oauth/tokens"), str::to_owned),
            credential: credential.to_owned(),
            scope: properties.get("scope").unwrap_or("catalog").to_owned(),
        },
        (None, None) => Authentication::None,
    };
    Ok(Box::new(RestCatalog::connect(outside, root, properties.get("warehouse"), authentication)?))
}
