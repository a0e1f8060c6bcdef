//! The deleted rows of a table's files, now and at any earlier version.
//!
//! A position is deleted if an odd number of its file's layers and recent flips have it. To go back
//! in time, the later flips are applied once more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use lakebed_format::store::Store;
use lakebed_format::{DeletionVector, FileId, Positions, Result, decode_positions, encode_positions, lock};
use serde::{Deserialize, Serialize};

use crate::Version;
use crate::entries::{Flip, Layer};
use crate::parts::PartWriter;
use crate::segment::{Segment, Shelf};

type ByFile = BTreeMap<FileId, Arc<Positions>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Deletes {
    layers: Shelf<Layer>,
    flips: Shelf<Flip>,
    /// The sum of the recent flips.
    #[serde(skip)]
    changes: ByFile,
    /// The sums of the layers, as far as they were needed.
    #[serde(skip)]
    bases: Arc<Mutex<ByFile>>,
}

fn add(sums: &mut ByFile, file: FileId, positions: &Positions) {
    *Arc::make_mut(sums.entry(file).or_default()) ^= positions;
}

impl Deletes {
    pub fn flip(&mut self, file: FileId, version: Version, positions: &Positions) {
        add(&mut self.changes, file, positions);
        self.flips.push(Flip { file, version, positions: encode_positions(positions).into() });
    }

    /// The deleted rows of those of `files` that have any, at `version`.
    pub fn at(
        &self,
        store: &dyn Store,
        version: Version,
        files: &BTreeSet<FileId>,
    ) -> Result<BTreeMap<FileId, DeletionVector>> {
        let mut changes: ByFile =
            files.iter().filter_map(|file| Some((*file, self.changes.get(file)?.clone()))).collect();
        let flips = self
            .flips
            .read(store, |segment| segment.last_version > version && segment.may_have_any(files))?;
        for flip in
            flips.rev().take_while(|flip| flip.version > version).filter(|flip| files.contains(&flip.file))
        {
            add(&mut changes, flip.file, &decode_positions(&flip.positions)?);
        }
        let mut vectors = BTreeMap::<FileId, DeletionVector>::new();
        changes
            .into_iter()
            .for_each(|(file, changes)| vectors.entry(file).or_default().changes = Some(changes));
        self.bases(store, files)?
            .into_iter()
            .for_each(|(file, base)| vectors.entry(file).or_default().base = Some(base));
        Ok(vectors)
    }

    /// The files that a version after `from` and up to `to` flipped positions of.
    pub fn flipped(&self, store: &dyn Store, from: Version, to: Version) -> Result<BTreeSet<FileId>> {
        let flips =
            self.flips.read(store, |segment| segment.last_version > from && segment.first_version <= to)?;
        Ok(flips.filter(|flip| from < flip.version && flip.version <= to).map(|flip| flip.file).collect())
    }

    /// The positions that each of those versions flipped.
    pub fn flips(
        &self,
        store: &dyn Store,
        from: Version,
        to: Version,
    ) -> Result<BTreeMap<FileId, BTreeMap<Version, Positions>>> {
        let mut found = BTreeMap::<FileId, BTreeMap<Version, Positions>>::new();
        let flips =
            self.flips.read(store, |segment| segment.last_version > from && segment.first_version <= to)?;
        for flip in flips.filter(|flip| from < flip.version && flip.version <= to) {
            *found.entry(flip.file).or_default().entry(flip.version).or_default() ^=
                decode_positions(&flip.positions)?;
        }
        Ok(found)
    }

    fn bases(&self, store: &dyn Store, files: &BTreeSet<FileId>) -> Result<ByFile> {
        let known = lock(&self.bases);
        let mut bases: ByFile =
            files.iter().filter_map(|file| Some((*file, known.get(file)?.clone()))).collect();
        drop(known);
        let (unknown, mut read) =
            (files.iter().filter(|file| !bases.contains_key(file)).copied().collect(), ByFile::new());
        self.layers.fetch(store, |segment| segment.may_have_any(&unknown));
        for segment in &self.layers.segments {
            for Layer(layer) in segment.find(store, &unknown)?.into_iter().map(|layer| &**layer) {
                add(&mut read, layer.file, &decode_positions(&layer.positions)?);
            }
        }
        lock(&self.bases).extend(read.clone());
        bases.extend(read);
        Ok(bases)
    }

    /// The deleted rows of `files` as they were at `version`, with all that leads back from there, in memory.
    pub fn up_to(&self, store: &dyn Store, version: Version, files: &BTreeSet<FileId>) -> Result<Self> {
        let flips = self.flips.read(store, |segment| segment.first_version <= version)?;
        let flips =
            flips.filter(|flip| flip.version <= version && files.contains(&flip.file)).cloned().collect();
        let deleted = self.at(store, version, files)?.into_iter();
        let changes =
            deleted.map(|(file, vector)| (file, Arc::new(vector.within(0..u32::MAX.into())))).collect();
        Ok(Self { flips, changes, ..Self::default() })
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.layers.paths().chain(self.flips.paths())
    }

    /// Forgets the files that are `gone`, and how to go back before `oldest`.
    pub fn trim(&mut self, parts: &PartWriter<'_>, oldest: Version, gone: &BTreeSet<FileId>) -> Result<()> {
        self.close_layer();
        lock(&self.bases).retain(|file, _| !gone.contains(file));
        self.layers.retain(
            parts,
            |segment| segment.may_have_any(gone),
            |layer| !gone.contains(&layer.0.file),
        )?;
        let may_lose =
            |segment: &Segment<Flip>| segment.first_version <= oldest || segment.may_have_any(gone);
        self.flips
            .retain(parts, may_lose, |flip| flip.version > oldest && !gone.contains(&flip.file))
            .map(drop)
    }

    /// Turns the recent flips into layers, which count once they are stored.
    fn close_layer(&mut self) {
        let version = self.flips.recent.last().map(|flip| flip.version).unwrap_or_default();
        let mut bases = lock(&self.bases).clone();
        for (file, changes) in std::mem::take(&mut self.changes) {
            self.layers.push(Layer(Flip { file, version, positions: encode_positions(&changes).into() }));
            bases.remove(&file);
        }
        self.bases = Arc::new(Mutex::new(bases));
    }

    pub fn store_recent(&mut self, parts: &PartWriter<'_>) -> Result<()> {
        self.close_layer();
        self.layers.store_recent(parts)?;
        self.flips.store_history(parts)
    }
}
