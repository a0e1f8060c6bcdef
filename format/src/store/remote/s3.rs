//! The clients of Amazon S3, and of the stores that speak its protocol but have their own names and ways.

use object_store::aws::AmazonS3Builder;
use object_store::{ClientOptions, HeaderMap, HeaderValue};

use super::connect::{Clients, Setting, build, settings};
use super::credentials::Identity;
use super::sts::TokenService;
use crate::store::StorageOptions;
use crate::{Error, Result};

/// A store that refuses to overwrite an object by a header of its own, and has the bucket in the host's name.
pub(super) struct Vendor {
    /// Those of its settings and variables.
    prefixes: &'static [&'static str],
    guard_header: &'static str,
    /// What a host's name has before and after the region.
    host: [&'static str; 2],
    /// The variables of the two keys, for messages.
    keys: &'static str,
}

/// Alibaba Cloud's Object Storage Service.
pub(super) const OSS: Vendor = Vendor {
    prefixes: &["oss_"],
    guard_header: "x-oss-forbid-overwrite",
    host: ["oss-", ".aliyuncs.com"],
    keys: "OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET",
};

/// Tencent Cloud's Cloud Object Storage.
pub(super) const COS: Vendor = Vendor {
    prefixes: &["cos_", "tencentcloud_"],
    guard_header: "x-cos-forbid-overwrite",
    host: ["cos.", ".myqcloud.com"],
    keys: "COS_SECRET_ID and COS_SECRET_KEY",
};

/// The value that counts among the settings with one of `names`, with or without `aws_`.
fn value_of<'a>(settings: &'a [Setting], names: &[&str]) -> Option<&'a str> {
    let found = settings.iter().rfind(|setting| names.contains(&setting.key.trim_start_matches("aws_")));
    found.map(|setting| setting.value.as_str())
}

fn ambient(key: &str, value: impl Into<String>) -> Setting {
    Setting { key: key.to_owned(), value: value.into(), is_stated: false }
}

/// Whether `settings` say all that `object_store` needs to find the credentials by itself. Given less, it would ask the
/// machine's metadata service.
fn names_a_source(settings: &[Setting], has_profile: bool) -> bool {
    let has = |name| value_of(settings, &[name]).is_some();
    let is_on = |name| {
        let is_yes = |value: &str| ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str());
        value_of(settings, &[name]).is_some_and(is_yes)
    };
    let has_platform = (has("web_identity_token_file") && has("role_arn"))
        || has("container_credentials_relative_uri")
        || (has("container_credentials_full_uri") && has("container_authorization_token_file"))
        || ((has("metadata_endpoint") || is_on("imdsv1_fallback")) && !is_on("ec2_metadata_disabled"));
    has("access_key_id")
        || has("secret_access_key")
        || is_on("skip_signature")
        || (has_platform && !has_profile)
}

pub(super) fn amazon(url: &str, options: &StorageOptions) -> Result<Clients> {
    let mut settings = settings(&["aws_"], options);
    let profile = value_of(&settings, &["profile"]).map(str::to_owned);
    let is_profile = |setting: &Setting| setting.key.trim_start_matches("aws_") == "profile";
    settings.retain(|setting| !is_profile(setting));
    let identity = match names_a_source(&settings, profile.is_some()) {
        true => None,
        false => Some(Identity::find(profile).map_err(|error| error.within(format!("cannot open {url}")))?),
    };
    if let Some(identity) = &identity {
        let region =
            identity.region.as_ref().filter(|_| value_of(&settings, &["region", "default_region"]).is_none());
        let endpoint = identity
            .endpoint
            .as_ref()
            .filter(|_| value_of(&settings, &["endpoint", "endpoint_url", "endpoint_url_s3"]).is_none());
        settings.extend(region.map(|region| ambient("region", region)));
        settings.extend(endpoint.map(|endpoint| ambient("endpoint", endpoint)));
    }
    let lacks_credentials = identity.as_ref().is_some_and(|identity| identity.credentials.is_none());
    settings.extend(lacks_credentials.then(|| ambient("skip_signature", "true")));
    let mut own = None;
    let clients = Clients::made_by(|care| {
        let credentials = identity.iter().filter_map(|identity| identity.credentials.clone());
        let builder = credentials
            .fold(AmazonS3Builder::new().with_url(url), |builder, found| builder.with_credentials(found));
        build!(builder, url, &settings, care).inspect(|client| own = Some(client.credentials().clone()))
    })?;
    let token_service =
        own.filter(|_| value_of(&settings, &["skip_signature"]) != Some("true")).map(|own| TokenService {
            own,
            region: value_of(&settings, &["region"])
                .or(value_of(&settings, &["default_region"]))
                .unwrap_or("us-east-1")
                .to_owned(),
            endpoint: value_of(&settings, &["endpoint", "endpoint_url", "endpoint_url_s3"])
                .filter(|url| !url.contains(".amazonaws.com"))
                .map(str::to_owned),
        });
    Ok(Clients { lacks_credentials, token_service, ..clients })
}

impl Vendor {
    /// The settings under the names that `object_store` has for S3. Those of Amazon are never among them.
    fn settings(&self, options: &StorageOptions) -> Vec<Setting> {
        let renamed = |setting: Setting| {
            let bare = self.prefixes.iter().find_map(|prefix| setting.key.strip_prefix(prefix));
            let key = match bare.unwrap_or(&setting.key) {
                "secret_id" => "access_key_id",
                "access_key_secret" | "secret_key" => "secret_access_key",
                other => other,
            };
            Setting { key: key.to_owned(), ..setting }
        };
        settings(self.prefixes, options).into_iter().map(renamed).collect()
    }

    /// The settings that say where `bucket` is.
    fn address(&self, bucket: &str, settings: &[Setting]) -> Result<[Setting; 3]> {
        let ([before, after], region) = (self.host, value_of(settings, &["region"]));
        let region = region.map(|region| region.trim_start_matches(before));
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if let Some(other) = [bucket].into_iter().chain(region).find(|name| !is_name(name)) {
            return Err(Error::invalid(format!("'{other}' is no name of a bucket or a region")));
        }
        let stated = value_of(settings, &["endpoint", "endpoint_url"]).map(str::to_owned);
        let endpoint = stated.or_else(|| Some(format!("{before}{}{after}", region?))).ok_or_else(|| {
            let prefix = self.prefixes[0].to_uppercase();
            Error::invalid(format!("its region is not known; set {prefix}REGION or {prefix}ENDPOINT"))
        })?;
        let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", &endpoint));
        let host = host.trim_end_matches('/');
        let host = host.strip_prefix(bucket).and_then(|rest| rest.strip_prefix('.')).unwrap_or(host);
        // A host that is known by its number cannot have a bucket's name before it.
        let is_named =
            !host.starts_with(|c: char| c.is_ascii_digit() || c == '[') && !host.starts_with("localhost");
        let in_host =
            host.trim_start_matches("s3.").strip_prefix(before).and_then(|rest| rest.split('.').next());
        Ok([
            ambient(
                "endpoint",
                if is_named { format!("{scheme}://{bucket}.{host}") } else { format!("{scheme}://{host}") },
            ),
            ambient("virtual_hosted_style_request", is_named.to_string()),
            ambient("region", region.or(in_host).unwrap_or("auto").trim_end_matches("-internal")),
        ])
    }
}

pub(super) fn compatible(vendor: &Vendor, url: &str, options: &StorageOptions) -> Result<Clients> {
    let (bucket, mut settings) = (url.split('/').nth(2).unwrap_or_default(), vendor.settings(options));
    let address =
        vendor.address(bucket, &settings).map_err(|error| error.within(format!("cannot open {url}")))?;
    settings.retain(|setting| !setting.key.starts_with("endpoint"));
    settings.extend(address);
    // Deleting many objects in one request is not in all that these stores say they share with S3.
    settings.insert(0, ambient("disable_bulk_delete", "true"));
    let lacks_credentials =
        match ["access_key_id", "secret_access_key"].map(|key| value_of(&settings, &[key])) {
            [Some(_), Some(_)] => false,
            [None, None] => true,
            _ => return Err(Error::invalid(format!("cannot open {url}: set both {}", vendor.keys))),
        };
    settings.extend(lacks_credentials.then(|| ambient("skip_signature", "true")));
    let clients = Clients::made_by(|care| {
        let mut headers = HeaderMap::new();
        if care.is_careful {
            headers.insert(vendor.guard_header, HeaderValue::from_static("true"));
        }
        let options = ClientOptions::new().with_default_headers(headers);
        build!(
            AmazonS3Builder::new().with_bucket_name(bucket).with_client_options(options),
            url,
            &settings,
            care
        )
    })?;
    Ok(Clients { guard_header: Some(vendor.guard_header), lacks_credentials, ..clients })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(vendor: &Vendor, bucket: &str, key: &str, value: &str) -> Result<String> {
        Ok(vendor.address(bucket, &[ambient(key, value)])?.map(|setting| setting.value).join(" "))
    }

    #[test]
    fn a_region_or_an_endpoint_in_any_of_its_spellings_gives_the_buckets_host() {
        let hangzhou = "https://b.oss-cn-hangzhou.aliyuncs.com true cn-hangzhou";
        for (key, value) in [
            ("region", "cn-hangzhou"),
            ("region", "oss-cn-hangzhou"),
            ("endpoint", "oss-cn-hangzhou.aliyuncs.com"),
            ("endpoint", "https://b.oss-cn-hangzhou.aliyuncs.com/"),
        ] {
            assert_eq!(address(&OSS, "b", key, value).unwrap(), hangzhou, "{value}");
        }
        let beijing = "https://b-125.cos.ap-beijing.myqcloud.com true ap-beijing";
        assert_eq!(address(&COS, "b-125", "region", "ap-beijing").unwrap(), beijing);
        assert_eq!(
            address(&COS, "b", "endpoint", "http://127.0.0.1:9").unwrap(),
            "http://127.0.0.1:9 false auto"
        );
    }

    #[test]
    fn a_name_cannot_lead_to_another_host() {
        assert!(address(&OSS, "other.example#", "region", "cn-hangzhou").is_err());
        assert!(address(&COS, "b", "region", "other.example/").is_err());
    }
}
