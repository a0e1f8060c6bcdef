//! What a statement can say about its files.

use encoding_rs::Encoding;
use lakebed_format::date_pattern::DatePattern;
use lakebed_format::{Error, Field, Result, Type};

use crate::values::{Bytes, Spelling};

/// Reads the name of a type, or a list of names with types as a struct.
pub type TypeParser = fn(&str) -> Result<Type>;

/// A format of files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Delimited text.
    Csv,
    /// JSON, as one document or with one on each line.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Apache Avro's container files.
    Avro,
    /// Apache ORC.
    Orc,
    /// The workbooks of Excel and of OpenDocument.
    Excel,
}

/// How a text file is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    /// It is not.
    None,
    /// With gzip.
    Gzip,
    /// With Zstandard.
    Zstd,
}

impl Format {
    /// The format with this name.
    pub fn named(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "csv" | "tsv" => Ok(Self::Csv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            "avro" => Ok(Self::Avro),
            "orc" => Ok(Self::Orc),
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" | "excel" => Ok(Self::Excel),
            _ => Err(Error::unsupported(format!(
                "the format {name} (CSV, JSON, PARQUET, AVRO, ORC and XLSX are)"
            ))),
        }
    }

    /// The format that a file of this one has once it is [decoded](crate::File::decoded).
    pub fn decoded(self) -> Self {
        match self {
            Self::Avro | Self::Orc => Self::Parquet,
            Self::Excel => Self::Csv,
            Self::Csv | Self::Json | Self::Parquet => self,
        }
    }

    /// The format and the compression that the name of a file tells.
    pub fn of_name(name: &str) -> (Option<Self>, Compression) {
        let lower = name.rsplit('/').next().unwrap_or(name).to_lowercase();
        let (stem, compression) = match lower.rsplit_once('.') {
            Some((stem, "gz" | "gzip")) => (stem, Compression::Gzip),
            Some((stem, "zst" | "zstd")) => (stem, Compression::Zstd),
            _ => (&*lower, Compression::None),
        };
        let format = match stem.rsplit_once('.') {
            Some((_, "txt" | "tbl" | "tab" | "psv")) => Some(Self::Csv),
            Some((_, "parq" | "pq")) => Some(Self::Parquet),
            other => other.and_then(|(_, extension)| Self::named(extension).ok()),
        };
        (format, compression)
    }
}

/// What a statement says about its files. What it leaves open is detected.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How they are compressed.
    pub compression: Option<Compression>,
    /// The encoding of their text.
    pub encoding: Option<&'static Encoding>,
    /// The byte between the fields of CSV.
    pub separator: Option<u8>,
    /// The byte that quotes a field, or that none does.
    pub quote: Option<Option<u8>>,
    /// The byte that escapes a quote.
    pub escape: Option<u8>,
    /// Whether the first record names the columns.
    pub header: Option<bool>,
    /// The number of lines before the first record.
    pub skip: Option<usize>,
    /// The spellings of NULL.
    pub nulls: Option<Vec<String>>,
    /// Whether the spaces around a field are dropped.
    pub trims: bool,
    /// Whether an apostrophe before a formula is a part of the text.
    pub keeps_formula_escapes: bool,
    /// Whether a record with too few fields gets NULL for the others.
    pub pads_with_nulls: bool,
    /// Whether a record with nothing in it is a row.
    pub keeps_empty_rows: bool,
    /// Whether columns that nobody asks for are dropped, and are no error.
    pub ignores_extra_columns: bool,
    /// Whether folders such as `day=2024-01-01` give no columns.
    pub ignores_folders: bool,
    /// How numbers and times are written.
    pub spelling: Spelling,
    /// How binary values are written.
    pub bytes: Bytes,
    /// Whether every column is read as text.
    pub is_all_text: bool,
    /// Whether types are inferred from all rows, and not from a sample.
    pub samples_all: bool,
    /// All columns, or some of them.
    pub columns: Vec<Field>,
    /// The types of some columns, where those of the others are inferred.
    pub types: Vec<Field>,
    /// The sheet of a workbook, by its name or its number from 1.
    pub sheet: Option<String>,
    /// The cells of that sheet, such as `B3:F100`.
    pub range: Option<String>,
    /// The name of one more column, which has the name of each row's file.
    pub file_name_column: Option<String>,
}

const FOR_ALL: [&str; 3] = ["columns", "hive_partitioning", "ignore_extra_columns"];
const FOR_TEXT: [&str; 9] = [
    "all_varchar",
    "binary_format",
    "compression",
    "date_format",
    "decimal_separator",
    "encoding",
    "sample_size",
    "timestamp_format",
    "types",
];
const FOR_CSV: [&str; 10] = [
    "delimiter",
    "escape",
    "escape_formulas",
    "header",
    "keep_empty_rows",
    "null",
    "null_padding",
    "quote",
    "skip",
    "trim",
];

const FOR_EXCEL: [&str; 14] = [
    "all_varchar",
    "binary_format",
    "date_format",
    "decimal_separator",
    "header",
    "keep_empty_rows",
    "null",
    "range",
    "sample_size",
    "sheet",
    "skip",
    "timestamp_format",
    "trim",
    "types",
];

/// One option, under the name that the manual has for it.
pub struct Setting<'a> {
    /// Its name in the manual.
    pub name: String,
    /// Its value, as it was written.
    pub value: &'a str,
}

impl<'a> Setting<'a> {
    /// An option under any of its names.
    pub fn new((name, value): &'a (String, String)) -> Self {
        let name = match name.to_lowercase().as_str() {
            "sep" | "delim" | "separator" | "field_delimiter" | "column_separator" => "delimiter",
            "dateformat" => "date_format",
            "timestampformat" => "timestamp_format",
            "nullstr" | "nullvalue" | "null_value" => "null",
            "skip_rows" | "skip_lines" => "skip",
            "charset" => "encoding",
            "sheet_name" => "sheet",
            "decimal" => "decimal_separator",
            other => other,
        }
        .to_owned();
        Self { name, value }
    }

    /// The error for a value that is not what is `allowed`.
    pub fn refuse<T>(&self, allowed: &str) -> Result<T> {
        Err(Error::invalid(format!("the option {} must be {allowed}, not '{}'", self.name, self.value)))
    }

    /// What its value stands for among `choices`.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.value));
        let allowed = || choices.iter().map(|(word, _)| format!("'{word}'")).collect::<Vec<_>>().join(" or ");
        found.map_or_else(|| self.refuse(&allowed()), |(_, value)| Ok(*value))
    }

    /// Its value as true or false.
    pub fn switch(&self) -> Result<bool> {
        self.choice(&[("true", true), ("false", false)])
    }

    /// Its value as one byte.
    pub fn character(&self) -> Result<u8> {
        match self.value.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            b"\\\\" => Ok(b'\\'),
            b"\\001" | b"\\x01" | b"\\u0001" => Ok(1),
            [byte] if !b"\r\n".contains(byte) => Ok(*byte),
            _ => self.refuse("one ASCII character"),
        }
    }

    fn fields(&self, parse_type: TypeParser) -> Result<Vec<Field>> {
        match parse_type(self.value.trim().trim_start_matches('{').trim_end_matches('}')) {
            Ok(Type::Struct(fields)) => Ok(fields),
            _ => self.refuse("names with types, such as 'id INT, zip STRING'"),
        }
    }
}

impl Options {
    /// Without a format, the options of all are taken.
    pub fn parse(format: Option<Format>, given: &[(String, String)], parse_type: TypeParser) -> Result<Self> {
        let mut known = FOR_ALL.to_vec();
        let may_be = |wanted: Format| format.is_none_or(|format| format == wanted);
        known.extend(FOR_TEXT.iter().filter(|_| may_be(Format::Csv) || may_be(Format::Json)));
        known.extend(FOR_CSV.iter().filter(|_| may_be(Format::Csv)));
        known.extend(FOR_EXCEL.iter().filter(|_| may_be(Format::Excel)));
        known.sort_unstable();
        known.dedup();
        let mut options = Self::default();
        if format == Some(Format::Excel) {
            // A sheet is decoded to CSV in this dialect, so nothing of it is detected.
            options.compression = Some(Compression::None);
            options.encoding = Some(encoding_rs::UTF_8);
            options.separator = Some(b',');
            options.quote = Some(Some(b'"'));
            options.escape = Some(b'"');
            options.keeps_formula_escapes = true;
            options.spelling.has_decimal_comma = Some(false);
        }
        for setting in given.iter().map(Setting::new) {
            if known.contains(&setting.name.as_str()) {
                options.set(&setting, parse_type)?;
            // These ask for what happens anyway.
            } else if !(["union_by_name", "auto_detect", "multiline", "inferschema"]
                .contains(&setting.name.as_str())
                && setting.switch()?)
            {
                return Err(Error::unsupported(format!(
                    "the option {} ({} are)",
                    setting.name,
                    known.join(", ")
                )));
            }
        }
        if options.separator.is_some() && options.separator == options.quote.unwrap_or(Some(b'"')) {
            return Err(Error::invalid("the delimiter and the quote must differ"));
        }
        Ok(options)
    }

    /// The column `name` for the names of files, which none of their `fields` may have.
    pub(crate) fn file_name_field(name: &str, fields: &[Field]) -> Result<Field> {
        if fields.iter().any(|field| lakebed_format::same_name(&field.name, name)) {
            return Err(Error::invalid(format!(
                "the files have a column {name} of their own; use input_file_name()"
            )));
        }
        Ok(Field::new(name, Type::String))
    }

    fn set(&mut self, setting: &Setting<'_>, parse_type: TypeParser) -> Result<()> {
        use Compression::{Gzip, Zstd};
        match setting.name.as_str() {
            "all_varchar" => self.is_all_text = setting.switch()?,
            "binary_format" => {
                self.bytes = setting.choice(&[
                    ("hex", Bytes::Hex),
                    ("base64", Bytes::Base64),
                    ("utf8", Bytes::Utf8),
                ])?
            }
            "columns" => self.columns = setting.fields(parse_type)?,
            "compression" => {
                self.compression = setting.choice(&[
                    ("auto", None),
                    ("none", Some(Compression::None)),
                    ("gzip", Some(Gzip)),
                    ("zstd", Some(Zstd)),
                ])?
            }
            "date_format" | "timestamp_format" => self.set_dates(setting)?,
            "decimal_separator" => {
                self.spelling.has_decimal_comma = Some(setting.choice(&[(".", false), (",", true)])?)
            }
            "delimiter" => self.separator = Some(setting.character()?),
            "encoding" => {
                let label = |label: String| Encoding::for_label_no_replacement(label.as_bytes());
                self.encoding = [
                    setting.value.to_owned(),
                    setting.value.replace('-', ""),
                    setting.value.replace("16", "-16"),
                ]
                .into_iter()
                .find_map(label);
                self.encoding.map_or_else(
                    || setting.refuse("a name such as 'utf-8', 'utf-16le' or 'gbk'"),
                    |_| Ok(()),
                )?;
            }
            "escape" => self.escape = Some(setting.character()?),
            "escape_formulas" => self.keeps_formula_escapes = !setting.switch()?,
            "header" => self.header = Some(setting.switch()?),
            "hive_partitioning" => self.ignores_folders = !setting.switch()?,
            "ignore_extra_columns" => self.ignores_extra_columns = setting.switch()?,
            "keep_empty_rows" => self.keeps_empty_rows = setting.switch()?,
            "null" => self.nulls.get_or_insert_default().push(setting.value.to_owned()),
            "null_padding" => self.pads_with_nulls = setting.switch()?,
            "quote" => {
                self.quote = Some((!setting.value.is_empty()).then(|| setting.character()).transpose()?)
            }
            "range" => self.range = Some(setting.value.to_owned()),
            "sheet" => self.sheet = Some(setting.value.to_owned()),
            "sample_size" => self.samples_all = setting.choice(&[("-1", true), ("all", true)])?,
            "skip" => {
                let lines = setting.value.parse().ok().filter(|lines| *lines <= 10_000);
                self.skip = Some(lines.map_or_else(|| setting.refuse("a number of lines up to 10000"), Ok)?);
            }
            "trim" => self.trims = setting.switch()?,
            _ => self.types = setting.fields(parse_type)?,
        }
        Ok(())
    }

    fn set_dates(&mut self, setting: &Setting<'_>) -> Result<()> {
        let order = setting.value.to_uppercase();
        let (is_day_first, patterns) = if ["DMY", "MDY"].contains(&order.as_str()) {
            let (first, second) = if order == "DMY" { ("%d", "%m") } else { ("%m", "%d") };
            (
                Some(order == "DMY"),
                ['/', '.', '-'].map(|mark| format!("{first}{mark}{second}{mark}%y")).to_vec(),
            )
        } else {
            let pattern = DatePattern::new(setting.value)?.to_strftime();
            let place = |fields: &[&str]| fields.iter().find_map(|field| pattern.find(field));
            let [Some(day), Some(month)] =
                [place(&["%d", "%-d", "%e", "%F"]), place(&["%m", "%-m", "%b", "%B", "%F"])]
            else {
                return setting.refuse("'DMY', 'MDY' or a pattern such as '%d/%m/%Y'");
            };
            (place(&["%Y", "%y"]).filter(|year| *year > day).map(|_| day < month), vec![pattern])
        };
        self.spelling.is_day_first = is_day_first.or(self.spelling.is_day_first);
        self.spelling.patterns = self.spelling.patterns.iter().cloned().chain(patterns).collect();
        Ok(())
    }
}
