//! One object of a store, and the plain requests for it.

use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::hedge::Pace;
use super::network;
use crate::{Error, ErrorKind, Result};

/// A shorter value, such as `true`, is no secret, and may be a part of any word.
const MIN_SECRET_BYTES: usize = 6;

#[derive(Clone)]
pub(super) struct Object {
    pub client: Arc<dyn ObjectStore>,
    pub lacks_credentials: bool,
    /// The stated credentials, which no error may show.
    pub secrets: Arc<[String]>,
    pub pace: Arc<Pace>,
    pub path: Path,
    pub url: String,
}

/// None in the place of the error that there is no such object.
pub(super) fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Object {
    /// The error of a request that was to `action` it.
    pub fn failure(&self, action: &str, cause: &object_store::Error) -> Error {
        let has_no_bucket =
            ["NoSuchBucket", "ContainerNotFound"].iter().any(|code| cause.to_string().contains(code));
        let kind = match cause {
            object_store::Error::NotFound { .. } if !has_no_bucket => ErrorKind::NotFound,
            _ => ErrorKind::Storage,
        };
        let is_denied = self.lacks_credentials && cause.to_string().contains("403 Forbidden");
        let advice = if is_denied {
            " (there are no credentials for this store, so the request was anonymous)"
        } else {
            ""
        };
        Error::new(kind, format!("cannot {action} {}{advice}: {}", self.url, self.without_secrets(cause)))
    }

    /// The text of `cause`. After its message, a store's reply may repeat the request, with its token. A URL may have a signature.
    fn without_secrets(&self, cause: &object_store::Error) -> String {
        let mut text = cause.to_string();
        text.truncate(text.find("</Message>").map_or(text.len(), |start| start + "</Message>".len()));
        let signature =
            text.split("sig=").nth(1).and_then(|rest| rest.split(['&', ' ', ')']).next()).map(str::to_owned);
        let secrets = self.secrets.iter().chain(&signature).filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.fold(text, |text, secret| text.replace(secret, "***"))
    }

    /// Sends `request`, and waits for its outcome.
    pub fn run<T: Send + 'static, F>(
        &self,
        action: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        network::wait(request(self.client.clone(), self.path.clone()))?
            .map_err(|cause| self.failure(action, &cause))
    }

    /// What it is and the bytes that `options` ask for, of which there should be about `expected_bytes`.
    pub async fn get(&self, options: GetOptions, expected_bytes: u64) -> Result<(ObjectMeta, Bytes)> {
        let get = || async {
            let reply = self.client.get_opts(&self.path, options.clone()).await?;
            Ok((reply.meta.clone(), reply.bytes().await?))
        };
        self.pace.run(expected_bytes, get).await.map_err(|cause| self.failure("read", &cause))
    }

    /// Waits for [`get`](Self::get).
    pub fn read(&self, options: GetOptions, expected_bytes: u64) -> Result<(ObjectMeta, Bytes)> {
        let object = self.clone();
        network::wait(async move { object.get(options, expected_bytes).await })?
    }

    /// All its bytes, or none if there is no such object.
    pub fn read_whole(&self) -> Result<Option<(ObjectMeta, Bytes)>> {
        if_found(self.read(GetOptions::new(), 0))
    }

    pub fn describe(&self) -> Result<ObjectMeta> {
        let pace = self.pace.clone();
        self.run("read", |client, path| async move { pace.run(0, || client.head(&path)).await })
    }

    pub fn write(&self, contents: Bytes) -> Result<()> {
        self.run("write", |client, path| async move { client.put(&path, contents.into()).await.map(drop) })
    }
}
