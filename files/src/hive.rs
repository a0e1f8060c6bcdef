//! Columns that stand in the path of a file: `year=2024/month=1/part-0.parquet`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::values::Cell;

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column, and its value in all rows of the file.
#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub name: String,
    value: Option<String>,
}

impl Folder {
    pub fn cell(&self) -> Cell<'_> {
        self.value.as_deref().map_or(Cell::NULL, Cell::plain)
    }
}

/// Of two folders with one name, the inner counts.
pub(super) fn folders(path: &str) -> Vec<Folder> {
    let decoded =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    let mut folders: Vec<Folder> = Vec::new();
    for (name, value) in
        path.rsplit(['/', std::path::MAIN_SEPARATOR]).skip(1).filter_map(|part| part.split_once('='))
    {
        let is_name = !name.is_empty()
            && name.chars().all(|character| character.is_alphanumeric() || "_-% ".contains(character));
        let name = decoded(name);
        if is_name && !folders.iter().any(|other| lakebed_format::same_name(&other.name, &name)) {
            folders.insert(0, Folder { name, value: (value != NULL_FOLDER).then(|| decoded(value)) });
        }
    }
    folders
}

/// The columns that stand in `path`, the outermost first.
pub fn folder_columns(path: &str) -> Vec<String> {
    folders(path).into_iter().map(|folder| folder.name).collect()
}

/// The name of the folder for the rows that have `value` in `column`.
pub fn folder_name(column: &str, value: Option<&str>) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let value = match value {
        None => NULL_FOLDER.to_owned(),
        Some(NULL_FOLDER) => NULL_FOLDER.replace('_', "%5F"),
        Some(value) => utf8_percent_encode(value, ESCAPED).to_string(),
    };
    format!("{}={value}", utf8_percent_encode(column, ESCAPED))
}
