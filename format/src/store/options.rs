//! The settings of remote stores, and how those from several sources combine.

use std::collections::BTreeMap;

/// The name of a setting that says who is asking has one of these in it.
const CREDENTIAL_WORDS: [&str; 15] = [
    "access_key",
    "account_key",
    "authority_id",
    "client_id",
    "credential",
    "master_key",
    "profile",
    "role_",
    "sas_key",
    "secret",
    "service_account",
    "skip_signature",
    "tenant_id",
    "token",
    "use_azure_cli",
];

/// Settings of remote stores, which go before those of the environment.
#[derive(Clone, Default)]
pub struct StorageOptions(pub BTreeMap<String, String>);

/// The values may be secrets.
impl std::fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

fn is_endpoint(key: &str) -> bool {
    let key = ["aws_", "azure_", "cos_", "oss_", "storage_"]
        .iter()
        .fold(key, |key, start| key.trim_start_matches(start));
    ["endpoint", "endpoint_url", "endpoint_url_s3"].contains(&key)
}

impl StorageOptions {
    /// Whether the setting called `key` is a part of somebody's credentials.
    pub fn is_credential(key: &str) -> bool {
        let key = key.to_lowercase();
        CREDENTIAL_WORDS.iter().any(|word| key.contains(word))
    }

    /// These settings with `preferred` before them, and keys in lower case. Credentials come whole
    /// from one of the two, and so does the endpoint, under whichever of its names.
    pub fn overridden_by(&self, preferred: &Self) -> Self {
        let lowered = |options: &Self| -> BTreeMap<String, String> {
            options.0.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect()
        };
        let preferred = lowered(preferred);
        let has_credentials =
            preferred.iter().any(|(key, value)| Self::is_credential(key) && value != "false");
        let has_endpoint = preferred.keys().any(|key| is_endpoint(key));
        let mut merged = lowered(self);
        merged.retain(|key, _| match key {
            _ if key.contains("sse_") || key.contains("encryption") => !(has_credentials && has_endpoint),
            _ if Self::is_credential(key) => !has_credentials,
            _ => !(has_endpoint && is_endpoint(key)),
        });
        merged.extend(preferred);
        Self(merged)
    }
}
