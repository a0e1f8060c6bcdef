//! The password or the token that is stated among the properties of an external catalog. It is stored as a
//! connection's secrets are: encrypted, and bound to the catalog and its address.

use std::collections::BTreeMap;

use lakebed_connect::{sqlite_path, without_login};
use lakebed_format::store::absolute;
use lakebed_format::{Error, Result};
use lakebed_txlog::Object;

use super::settings::{SEALED, Settings, Target, type_with_secrets};
use crate::access::{Connection, EntityId};
use crate::connections::sealing;

type Properties = BTreeMap<String, String>;

/// Takes the secrets out of `properties`, and out of a database's URL, whose path it also makes absolute.
pub(crate) fn take_secrets(properties: &mut Properties) -> Result<Properties> {
    let Some(own) = type_with_secrets(properties) else { return Ok(Properties::new()) };
    if let Some(url) = properties.remove("jdbc_url") {
        let (url, login) = match sqlite_path(&url) {
            Some(path) => {
                (format!("jdbc:sqlite:{}", absolute(path.strip_prefix("file:").unwrap_or(path))?), Vec::new())
            }
            None => without_login(&url)?,
        };
        properties.extend(login.into_iter().chain([("jdbc_url".to_owned(), url)]));
    }
    Ok(own.secrets.iter().filter_map(|name| properties.remove_entry(*name)).collect())
}

/// What the secrets of `object` are bound to, in the form of a connection.
fn destination(object: &Object, settings: &Settings) -> Result<(EntityId, Connection)> {
    let address = if let Target::Server(_, address) = settings.target()? { address } else { "" };
    let connection = Connection {
        connection_type: "catalog".to_owned(),
        options: [("address".to_owned(), address.to_owned())].into(),
        secret_names: Default::default(),
        sealed: object.properties.get(SEALED).cloned(),
    };
    Ok((EntityId(object.id.0.to_string().into()), connection))
}

/// Stores `secrets` in `object`, in the place of those that it had `before`. An empty one is no secret.
pub(crate) fn seal_secrets(
    object: &mut Object,
    mut secrets: Properties,
    before: Option<&Object>,
) -> Result<()> {
    let (id, connection) = destination(object, &Settings::of(&object.properties)?)?;
    if secrets.is_empty() {
        let earlier =
            before.map(|before| destination(before, &Settings::of(&before.properties)?)).transpose()?;
        return match earlier.is_some_and(|(_, earlier)| connection.sealed.is_some() && earlier != connection)
        {
            true => Err(Error::invalid(
                "a secret is bound to where it goes, so state the password or the token again",
            )),
            false => Ok(()),
        };
    }
    secrets.retain(|_, value| !value.is_empty());
    object.properties.remove(SEALED);
    let sealed = (!secrets.is_empty()).then(|| sealing::seal(&id, &connection, &secrets)).transpose()?;
    object.properties.extend(sealed.map(|sealed| (SEALED.to_owned(), sealed)));
    Ok(())
}

/// The secrets that are stored in `object`.
pub(super) fn unsealed(object: &Object, settings: &Settings) -> Result<Properties> {
    let (id, connection) = destination(object, settings)?;
    sealing::unseal(&id, &connection)
}
