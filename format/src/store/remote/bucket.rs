//! The requests by which an object store saves round trips.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{RemoteStore, connect};
use crate::store::{Bucket, Entry};
use crate::{ErrorKind, Result};

/// One call keeps so many threads waiting at most.
const MAX_WAITING_THREADS: usize = 64;

/// Azure quotes a tag in a header, and not in a listing.
fn tag_of(object: &ObjectMeta) -> String {
    object.e_tag.as_deref().unwrap_or_default().trim_matches('"').to_owned()
}

impl Bucket for RemoteStore {
    fn entries_after(&self, folder: &str, name: &str, limit: usize) -> Result<Vec<Entry>> {
        let offset = self.object(&format!("{folder}/{name}"))?.path;
        let found = self.object(folder)?.run("list", |client, path| async move {
            let (mut pages, mut found) = (client.list_with_offset(Some(&path), &offset), Vec::new());
            let is_sorted = |found: &[ObjectMeta]| found.is_sorted_by_key(|object| &object.location);
            // A store that lists in no order, as S3's directory buckets do, is read to the end.
            while (found.len() != limit || !is_sorted(&found))
                && let Some(object) = pages.try_next().await?
            {
                found.push(object);
            }
            Ok(found)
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
        let read = self.object(path)?.run("read", |client, path| async move {
            let reply = client.get(&path).await?;
            // Without a tag of its own, it must not pass for the object that was listed.
            let tag =
                Some(tag_of(&reply.meta)).filter(|tag| !tag.is_empty()).unwrap_or_else(|| "none".to_owned());
            Ok((reply.bytes().await?, tag))
        });
        read.map(Some)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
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
        crate::store::for_each(self, paths, |path| crate::store::Store::delete(self, path)).map(drop)
    }

    fn run_together(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let work = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|place| *place < count)
                .for_each(job);
        };
        std::thread::scope(|scope| {
            for _ in 1..count.min(MAX_WAITING_THREADS) {
                // The threads that did start do the work of one that did not.
                let _ =
                    std::thread::Builder::new().name("lakebed-waiting".to_owned()).spawn_scoped(scope, work);
            }
            work();
        });
    }

    fn run_in_background(&self, job: Box<dyn FnOnce() + Send>) {
        connect::in_background(job);
    }
}
