//! The requests by which an object store saves round trips.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::{RemoteStore, network};
use crate::Result;
use crate::store::waiting::{MAX_WAITING_THREADS, run_on_threads};
use crate::store::{Bucket, Entry, Store, for_each};

/// Azure quotes a tag in a header, and not in a listing.
fn tag_of(object: &ObjectMeta) -> String {
    object.e_tag.as_deref().unwrap_or_default().trim_matches('"').to_owned()
}

/// At least the first `limit` objects after `offset`. A listing in no order, as S3's directory buckets give, is read to the end.
async fn first_of(
    mut listing: BoxStream<'static, object_store::Result<ObjectMeta>>,
    offset: &Path,
    limit: usize,
) -> object_store::Result<Vec<ObjectMeta>> {
    let mut found = Vec::<ObjectMeta>::new();
    while (found.len() != limit || !found.is_sorted_by_key(|object| &object.location))
        && let Some(object) = listing.try_next().await?
    {
        // Not every store starts where it is told to.
        found.extend(Some(object).filter(|object| object.location > *offset));
    }
    Ok(found)
}

impl Bucket for RemoteStore {
    #[cfg(feature = "s3")]
    fn temporary_credentials(
        &self,
        role: Option<&str>,
        policy: &str,
        lifetime: std::time::Duration,
    ) -> Result<Option<crate::store::TemporaryCredentials>> {
        let Some(service) = self.clients.token_service.clone() else { return Ok(None) };
        network::wait(service.assume(role.map(str::to_owned), policy.to_owned(), lifetime))?
    }

    fn entries_after(&self, folder: &str, name: &str, limit: usize) -> Result<Vec<Entry>> {
        let offset = self.object(&format!("{folder}/{name}"))?.path;
        let pace = self.pace.clone();
        let found = self.object(folder)?.run("list", |client, path| async move {
            pace.run(0, || first_of(client.list_with_offset(Some(&path), &offset), &offset, limit)).await
        })?;
        let prefix = format!("{}{folder}/", self.prefix);
        let entry = |object: &ObjectMeta| {
            let name = object.location.as_ref().strip_prefix(&prefix)?.to_owned();
            Some(Entry {
                name,
                modified_micros: object.last_modified.timestamp_micros(),
                tag: tag_of(object),
            })
        };
        let mut entries: Vec<_> = found.iter().filter_map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.truncate(limit);
        Ok(entries)
    }

    fn read_tagged(&self, path: &str) -> Result<Option<(Bytes, String)>> {
        // Without a tag of its own, it must not pass for the object that was listed.
        let tag =
            |found| Some(tag_of(&found)).filter(|tag| !tag.is_empty()).unwrap_or_else(|| "none".to_owned());
        Ok(self.object(path)?.read_whole()?.map(|(found, bytes)| (bytes, tag(found))))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        let objects = paths.iter().map(|path| Ok(self.object(path)?.path)).collect::<Result<Vec<_>>>()?;
        let in_bulk = || {
            self.object("")?.run("delete from", |client, _| {
                client.delete_stream(stream::iter(objects).map(Ok).boxed()).try_for_each(|_| async { Ok(()) })
            })
        };
        // Not every store deletes in bulk, and some report an object that is gone already as a failure.
        if paths.len() > 1 && in_bulk().is_ok() {
            return Ok(());
        }
        for_each(self, paths, |path| self.delete(path)).map(drop)
    }

    fn run_together(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        run_on_threads(MAX_WAITING_THREADS, count, job);
    }

    fn run_in_background(&self, job: Box<dyn FnOnce() + Send>) {
        network::in_background(job);
    }
}
