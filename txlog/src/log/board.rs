//! The notices that writers in a bucket leave beside the records, where every listing of the log finds them.
//! They make commits faster and fairer. None is needed to read the lake, and any may be deleted at any time.

use lakebed_format::store::Entry;
use lakebed_format::{Id, Result, limits, lock};

use crate::layout::RECORDS;
use crate::{Log, Version};

/// An older offer is left alone, so that the commit of a writer that has died cannot appear much later.
const OFFER_SECONDS: u32 = 4;
/// No notice counts for longer, whatever its name says.
pub(super) const MAX_SECONDS: u32 = 60;
/// The store's clock is taken to keep step with ours for so long.
const CALIBRATION_MICROS: i64 = 60_000_000;

/// A file in the folder of the log that is no record. Notices are served in the order of their members.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Notice {
    /// The newest version that its writer knew.
    pub version: Version,
    pub id: Id,
    /// How long it counts after it was last written.
    pub seconds: u32,
    /// The turn that it asks for. Without one, it is an offer.
    pub turn: Option<String>,
}

impl Notice {
    pub fn of_offer(version: Version, id: Id) -> Self {
        Self { version, id, seconds: OFFER_SECONDS, turn: None }
    }

    fn name(&self) -> String {
        let Self { version: Version(version), id, seconds, turn } = self;
        match turn {
            Some(turn) => format!("turn-{version:020}-{id}-{seconds}-{turn}"),
            None => format!("offer-{version:020}-{id}"),
        }
    }

    pub fn path(&self) -> String {
        format!("{RECORDS}/{}", self.name())
    }

    pub fn parse(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.splitn(5, '-').collect();
        let version = limits::check(parts.get(1)?.parse().ok()?, limits::COUNT).ok()?;
        let offer = Self::of_offer(Version(version), parts.get(2)?.parse().ok()?);
        let notice = match parts[..] {
            [.., seconds, turn] if parts.len() == 5 => {
                let seconds = seconds.parse().ok().filter(|seconds| *seconds <= MAX_SECONDS)?;
                Self { seconds, turn: Some(turn.to_owned()), ..offer }
            }
            _ => offer,
        };
        (notice.name() == name).then_some(notice)
    }
}

/// What the last listing showed.
#[derive(Default)]
pub(super) struct Board {
    /// In order, each with the store's time at which it stops counting.
    notices: Vec<(Notice, i64)>,
    /// How far the store's clock is ahead of ours. Until one of our own files is listed, it may be further.
    lead_micros: Option<i64>,
    /// The name of the file that we wrote last, and our time just before.
    awaited: Option<(String, i64)>,
    /// When one of our own files was last listed.
    calibrated_micros: Option<i64>,
}

impl Board {
    pub fn update(&mut self, entries: &[Entry], now_micros: i64) {
        let own = self.awaited.as_ref().and_then(|(name, sent_micros)| {
            Some(
                entries
                    .iter()
                    .find(|entry| entry.name == *name)?
                    .modified_micros
                    .saturating_sub(*sent_micros),
            )
        });
        if own.is_some() {
            (self.lead_micros, self.awaited, self.calibrated_micros) = (own, None, Some(now_micros));
        }
        let newest = entries.iter().map(|entry| entry.modified_micros.saturating_sub(now_micros)).max();
        self.lead_micros = self.lead_micros.max(newest);
        let with_end = |entry: &Entry| {
            let notice = Notice::parse(&entry.name)?;
            let end_micros = entry.modified_micros.saturating_add(i64::from(notice.seconds) * 1_000_000);
            Some((notice, end_micros))
        };
        self.notices = entries.iter().filter_map(with_end).collect();
        self.notices.sort();
    }

    /// Says that the file at `path` is about to be written, so that its time will tell the store's.
    pub fn expect(&mut self, path: &str, now_micros: i64) {
        self.awaited = path.rsplit('/').next().map(|name| (name.to_owned(), now_micros));
    }

    /// Whether the ages of the notices are known. Otherwise they may be older than they seem.
    pub fn knows_ages(&self, now_micros: i64) -> bool {
        self.calibrated_micros.is_some_and(|then| (0..CALIBRATION_MICROS).contains(&(now_micros - then)))
    }

    /// The notices that still count, in order.
    pub fn current(&self, now_micros: i64) -> impl Iterator<Item = &Notice> {
        let now_micros = now_micros.saturating_add(self.lead_micros.unwrap_or(0));
        self.notices.iter().filter(move |(_, end_micros)| now_micros < *end_micros).map(|(notice, _)| notice)
    }

    /// Forgets and returns the notices that no longer count.
    fn take_lapsed(&mut self, now_micros: i64) -> Vec<Notice> {
        let now_micros = now_micros.saturating_add(self.lead_micros.unwrap_or(0));
        self.notices
            .extract_if(.., |(_, end_micros)| *end_micros <= now_micros)
            .map(|(notice, _)| notice)
            .collect()
    }
}

impl Log {
    /// Writes `notice`, or writes it again so that it counts anew.
    pub(super) fn post(&self, notice: &Notice, contents: &[u8]) -> Result<()> {
        let (path, now_micros) = (notice.path(), self.store.environment().now_micros());
        lock(&self.board).expect(&path, now_micros);
        self.store.replace(&path, contents)
    }

    /// Deletes `notices` and those that have lapsed, without waiting for it.
    pub(super) fn discard(&self, notices: impl IntoIterator<Item = Notice>) {
        let now_micros = self.store.environment().now_micros();
        let lapsed = lock(&self.board).take_lapsed(now_micros);
        let paths: Vec<_> = notices.into_iter().chain(lapsed).map(|notice| notice.path()).collect();
        if let Some(bucket) = self.store.as_bucket().filter(|_| !paths.is_empty()) {
            let store = self.store.clone();
            // One that stays behind lapses, and the next writer deletes it.
            bucket.run_in_background(Box::new(move || {
                drop(lakebed_format::store::delete_all(&*store, &paths))
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    fn entry(name: String, modified_micros: i64) -> Entry {
        Entry { name, modified_micros, tag: String::new() }
    }

    #[test]
    fn a_name_gives_its_notice_back_and_no_other_name_is_one() {
        let offer = Notice::of_offer(Version(7), Id::default());
        let turn = Notice { seconds: 9, turn: Some("a-b".to_owned()), ..offer.clone() };
        for notice in [&offer, &turn] {
            assert_eq!(Notice::parse(&notice.name()).as_ref(), Some(notice));
        }
        let too_long = turn.name().replace("-9-", "-61-");
        for name in
            ["offer", "offer-7-0", &format!("{}.bak", offer.name()), &too_long, "00000000000000000001.commit"]
        {
            assert_eq!(Notice::parse(name), None, "{name}");
        }
    }

    #[test]
    fn ages_go_by_the_clock_of_the_store() {
        for skew in [-86_400 * SECOND, 0, 86_400 * SECOND] {
            let (mut board, now) = (Board::default(), 1_000_000 * SECOND + skew);
            let old = entry(Notice::of_offer(Version(1), Id::default()).name(), 999_000 * SECOND);
            board.update(std::slice::from_ref(&old), now);
            assert!(!board.knows_ages(now));
            assert_eq!([now, now + 5 * SECOND].map(|then| board.current(then).count()), [1, 0]);

            let own = Notice::of_offer(Version(2), Id::default());
            board.expect(&own.path(), now);
            board.update(&[old, entry(own.name(), 1_000_000 * SECOND)], now);
            assert!(board.knows_ages(now));
            assert_eq!(Vec::from_iter(board.current(now)), [&own]);
        }
    }
}
