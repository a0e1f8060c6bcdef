//! Transactions that any writer may commit. Whether an offer is still open follows from the log alone, and one that
//! has closed never opens again. So it is committed at most once, and its owner can tell when it never will be.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{Error, Id, Result};
use serde::{Deserialize, Serialize};

use super::board::Notice;
use crate::frame::{self, Content};
use crate::record::{Record, Transaction};
use crate::{Action, Kind, ObjectId, Snapshot, Version};

/// An offer is committed within so many versions of its base, or never.
const MAX_VERSIONS: u64 = 128;

/// A record as it would follow its base version, and what it takes for granted.
#[derive(Serialize)]
pub(super) struct Offer {
    #[serde(flatten)]
    pub record: Record,
    /// The tables to which no transaction may have written meanwhile.
    pub unchanged: BTreeSet<ObjectId>,
}

/// What the log says of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// Its first transaction has this version.
    Committed(Version),
    /// It may come next.
    Open,
    /// It is not committed, and never will be.
    Closed,
}

/// Whether a transaction with `action` can be offered.
pub(super) fn is_offerable(action: &Action) -> bool {
    match action {
        Action::Write(write) => write.source.is_none(),
        Action::Progress { .. } => true,
        Action::Create(_)
        | Action::Alter(_)
        | Action::Drop(_)
        | Action::Undrop(_)
        | Action::Vacuum(_)
        | Action::Branch(_) => false,
    }
}

impl Offer {
    pub fn notice(&self) -> Notice {
        let Transaction { id, version, .. } = self.record.transactions[0];
        Notice::of_offer(Version(version.0 - 1), id)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        frame::encode(Content::Offer, frame::to_json(self)?.as_bytes(), &self.record.attachment())
    }

    /// The offer that `notice` names, unless it is gone. It is an error if this release could not commit it.
    pub fn read(store: &dyn Store, notice: &Notice) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Terms {
            unchanged: BTreeSet<ObjectId>,
        }
        frame::read(store, &notice.path(), Content::Offer, |body, attachment| {
            let record = Record::decode(&body, attachment)?.starting_at(notice.version.next())?;
            record.transactions.iter().try_for_each(|transaction| transaction.features.check_writable())?;
            let offer = Self { record, unchanged: frame::from_json::<Terms>(&body)?.unchanged };
            let is_sound = offer.notice() == *notice
                && offer.actions().all(is_offerable)
                && offer.record.transactions.iter().all(|transaction| transaction.branch.is_none());
            if is_sound { Ok(offer) } else { Err(Error::corrupt("it is not the offer that its name says")) }
        })
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.record.transactions.iter().flat_map(|transaction| &transaction.actions)
    }

    /// What has become of it by the version of `head`, which is not before its base.
    pub fn fate(&self, head: &Snapshot) -> Result<Fate> {
        let notice = self.notice();
        if let Some(version) = head.commit_of(&notice, Some(self.record.follows))? {
            return Ok(Fate::Committed(version));
        }
        let is_replayed = |action: &Action| {
            matches!(action, Action::Progress { application, sequence }
                if head.application_sequence(application) >= Some(*sequence))
        };
        let written = self.record.transactions.iter().flat_map(Transaction::writes).map(|write| write.table);
        let is_open = head.version().0 < notice.version.0 + MAX_VERSIONS
            && !self.actions().any(is_replayed)
            && head.is_undisturbed_since(notice.version, written, &self.unchanged)?;
        Ok(if is_open { Fate::Open } else { Fate::Closed })
    }
}

impl Snapshot {
    /// Whether the offer that `notice` names may still be waiting, as far as its name tells.
    pub(super) fn awaits(&self, notice: &Notice) -> bool {
        (notice.version.0..notice.version.0 + MAX_VERSIONS).contains(&self.version().0)
            && matches!(self.commit_of(notice, None), Ok(None))
    }

    /// The version that the offer of `notice` has got, if any. `follows` is the id of its base, if that is known.
    fn commit_of(&self, notice: &Notice, follows: Option<Id>) -> Result<Option<Version>> {
        let span = notice.version..=self.version().min(Version(notice.version.0 + MAX_VERSIONS));
        let moments = self.read(|lake| {
            let moments = lake.timeline.read(&*self.store, |segment| {
                segment.first_version <= *span.end() && *span.start() <= segment.last_version
            })?;
            Ok(Vec::from_iter(moments.filter(|moment| span.contains(&moment.version)).map(Arc::clone)))
        })?;
        if let Some(own) = moments.iter().find(|moment| moment.id == notice.id.tail()) {
            return Ok(Some(own.version));
        }
        let is_whole = moments.len() as u64 + span.start().0 == span.end().0 + 1;
        let has_base =
            |id: Id| moments.iter().any(|base| (base.version, base.id) == (notice.version, id.tail()));
        match is_whole && follows.is_none_or(has_base) {
            true => Ok(None),
            false => {
                Err(Error::expired(format!("the log no longer has the versions after {}", notice.version)))
            }
        }
    }

    /// Whether, after `version`, no VACUUM has committed, no catalog or schema was created or altered, none of the
    /// tables `written` and `unchanged` was altered or dropped, and nothing was written to the `unchanged` ones.
    pub fn is_undisturbed_since(
        &self,
        version: Version,
        written: impl IntoIterator<Item = ObjectId>,
        unchanged: &BTreeSet<ObjectId>,
    ) -> Result<bool> {
        if self.version() == version {
            return Ok(true);
        }
        let is_as_before =
            |id: ObjectId| self.catalog.by_id.get(&id).is_some_and(|entry| entry.added <= version);
        if self.last_vacuum().is_some_and(|(vacuum, _)| vacuum > version)
            || !written.into_iter().chain(unchanged.iter().copied()).all(is_as_before)
            || self.has_new_namespace_since(version)?
        {
            return Ok(false);
        }
        for id in unchanged {
            let is_written = match self.tables.get(id).map(|contents| contents.last_change()) {
                Some(Some(last)) => last > version,
                // The table's manifest need not be fetched.
                Some(None) if self.base <= version => false,
                _ => !self.table(*id)?.history_after(version)?.is_empty(),
            };
            if is_written {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One that has been dropped again counts too, or an offer that was closed would open again.
    fn has_new_namespace_since(&self, version: Version) -> Result<bool> {
        self.read(|lake| {
            let retired = lake.retired.read(&*self.store, |segment| segment.last_version > version)?;
            let mut newer = retired.chain(self.catalog.by_id.values()).filter(|entry| entry.added > version);
            Ok(newer.any(|entry| {
                matches!(entry.object.kind, Kind::Catalog | Kind::ExternalCatalog | Kind::Schema)
            }))
        })
    }
}
