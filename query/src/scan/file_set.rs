//! The Parquet files of another system's table, as splits for a scan.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::read::{Fallbacks, FileCache, OpenFiles, ParquetFile};
use lakebed_format::store::{Outside, is_remote_url, read_each};
use lakebed_format::{
    Checksums, DataFile, Datum, Error, FieldId, FileId, Location, Positions, Resources, Result, SpecId,
};

use super::{LakeFile, Selection, Split};

/// A file of an Iceberg, Delta or Hive table.
#[derive(Clone)]
pub struct TableFile {
    /// Its path or its URL.
    pub url: String,
    /// Its length.
    pub size_bytes: u64,
    /// The number of its rows, deleted ones too, if the table says.
    pub rows: Option<u64>,
    /// The positions of its deleted rows.
    pub deleted: Positions,
    /// The values that its partition gives to the columns which it lacks.
    pub constants: BTreeMap<FieldId, Option<Datum>>,
}

/// Files, and how the columns of their table are found in them.
#[derive(Clone)]
pub struct FileSet {
    /// The way to the files.
    pub outside: Arc<Outside>,
    /// See [`Fallbacks::names`].
    pub names: Arc<BTreeMap<FieldId, Vec<String>>>,
    /// See [`Fallbacks::ignores_ids`].
    pub ignores_ids: bool,
    /// The files.
    pub files: Vec<TableFile>,
}

/// The files of one scan. Each is opened when it is first read.
struct Opener {
    set: FileSet,
    positions: BTreeMap<FileId, usize>,
    cache: FileCache,
}

fn rows_of(file: &ParquetFile) -> u64 {
    file.group_starts().last().copied().unwrap_or_default()
}

impl FileSet {
    /// Other files of the same table.
    pub fn with_files(&self, files: Vec<TableFile>) -> Self {
        Self { outside: self.outside.clone(), names: self.names.clone(), files, ..*self }
    }

    /// Reads the footer of one of its files.
    pub fn open(&self, file: &TableFile) -> Result<ParquetFile> {
        let (constants, names) = (file.constants.clone(), self.names.clone());
        let fallbacks = Fallbacks { constants, names, ignores_ids: self.ignores_ids };
        let source = self.outside.open_listed(&file.url, file.size_bytes)?;
        let opened = ParquetFile::from_outside_table(&file.url, source, fallbacks)?;
        match file.rows {
            Some(rows) if rows != rows_of(&opened) => {
                Err(Error::corrupt(format!("{} does not have the {rows} rows that its table says", file.url)))
            }
            _ => Ok(opened),
        }
    }

    /// The pieces in which it is scanned. Only the files whose rows are not counted yet are opened for that.
    pub fn splits(self, resources: &Resources) -> Result<Vec<Split>> {
        let home = self.outside.home().clone();
        let described = |file: &TableFile| DataFile {
            id: FileId(home.environment().new_id()),
            location: Location::File(file.url.clone()),
            size_bytes: file.size_bytes,
            rows: file.rows.unwrap_or_default(),
            checksums: Checksums { block_bytes: 0, tail_offset: 0, tail_crc: 0 },
            spec: SpecId::default(),
            partition: Vec::new(),
            clustering: None,
            stats: BTreeMap::new(),
        };
        let mut files = Vec::from_iter(self.files.iter().map(described));
        let positions = files.iter().map(|file| file.id).zip(0..).collect();
        let opener = Arc::new(Opener { set: self, positions, cache: FileCache::new(home) });
        let uncounted =
            Vec::from_iter((0..files.len()).filter(|place| opener.set.files[*place].rows.is_none()));
        let is_remote = files.first().is_some_and(|file| opener.is_remote(file));
        let count = |place: &usize| {
            resources.cancellation.check()?;
            opener.open(&files[*place]).map(|opened| rows_of(&opened))
        };
        for (place, rows) in uncounted.iter().zip(read_each(resources, is_remote, &uncounted, count)) {
            files[*place].rows = rows?;
        }
        let mut splits = Vec::new();
        for (file, listed) in files.into_iter().zip(&opener.set.files) {
            if file.rows > u32::MAX.into() {
                return Err(Error::unsupported("a file of so many rows").within(&listed.url));
            }
            let selection = Selection::AllBut(listed.deleted.clone().into());
            let file = Arc::new(LakeFile { file: Arc::new(file), first_row_id: 0, changed: 0, selection });
            splits.extend(file.ranges().map(|rows| Split::of_lake_file(&opener, &file, rows)));
        }
        Ok(splits)
    }
}

impl OpenFiles for Opener {
    fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>> {
        self.cache.open_with(file, self.is_remote(file), || {
            self.set.open(&self.set.files[self.positions[&file.id]])
        })
    }

    fn is_remote(&self, file: &DataFile) -> bool {
        file.location.path().is_some_and(is_remote_url)
    }

    fn is_open(&self, file: &DataFile) -> bool {
        self.cache.is_open(file)
    }
}
