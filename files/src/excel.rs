//! One sheet of a workbook, which is read as CSV. Titles, headers and types thus follow the rules of CSV.

use std::io::{BufWriter, Cursor, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use calamine::{CellErrorType, Data, ExcelDateTime, Reader, Sheet, SheetType, SheetVisible};
use lakebed_format::store::Source;
use lakebed_format::{Error, Resources, Result};

use crate::options::Options;
use crate::scratch;

/// A workbook is held in memory, so a larger one is refused.
const MAX_WORKBOOK_BYTES: u64 = 512 << 20;

/// The rows and the columns of `B3:F100`, `B3:F`, `B:F`, `3:100` or `B3`, which has no end. They count from 0.
fn cells_of(range: &str) -> Option<[RangeInclusive<u32>; 2]> {
    let corner = |written: &str| {
        let written = written.trim().replace('$', "").to_ascii_uppercase();
        let (letters, digits) = written
            .split_at(written.find(|letter: char| !letter.is_ascii_uppercase()).unwrap_or(written.len()));
        let column =
            letters.bytes().take(4).fold(0, |column, letter| column * 26 + u32::from(letter - b'A') + 1);
        let row = if digits.is_empty() { None } else { Some(digits.parse::<u32>().ok()?.checked_sub(1)?) };
        (letters.len() <= 3).then_some([row, column.checked_sub(1)])
    };
    let (first, last) = range.split_once(':').unwrap_or((range, ""));
    let [first, last] = [corner(first)?, corner(last)?];
    let spans = [0, 1].map(|axis| first[axis].unwrap_or(0)..=last[axis].unwrap_or(u32::MAX));
    (first != [None; 2] && spans.iter().all(|span| !span.is_empty())).then_some(spans)
}

/// The name of the sheet that is `wanted`, or else of the first that is not hidden.
fn sheet_name(sheets: &[Sheet], wanted: Option<&str>) -> Result<String> {
    let tables = || sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names = Vec::from_iter(tables().map(|sheet| sheet.name.as_str())).join(", ");
    let Some(wanted) = wanted else {
        let mut shown = tables().filter(|sheet| sheet.visible == SheetVisible::Visible);
        let first = shown.next().ok_or_else(|| Error::invalid("it has no sheet"))?;
        if shown.next().is_some() {
            tracing::warn!(
                "the workbook has the sheets {names}, of which {} is read; the option sheet picks another",
                first.name
            );
        }
        return Ok(first.name.clone());
    };
    let by_name = tables().find(|sheet| lakebed_format::same_name(sheet.name.trim(), wanted.trim()));
    let found = by_name.or_else(|| tables().nth(wanted.parse::<usize>().ok()?.checked_sub(1)?));
    found
        .map(|sheet| sheet.name.clone())
        .ok_or_else(|| Error::invalid(format!("it has no sheet {wanted}; its sheets are {names}")))
}

/// A date, a time of day, a duration or a timestamp. The library knows which of Excel's two epochs the workbook has.
fn time_text(value: &ExcelDateTime) -> String {
    let days = value.as_f64();
    let clock = |millis: u64| {
        let fraction =
            if millis.is_multiple_of(1000) { String::new() } else { format!(".{:03}", millis % 1000) };
        format!("{:02}:{:02}:{:02}{fraction}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60)
    };
    if value.is_duration() || days < 1.0 {
        return format!(
            "{}{}",
            if days < 0.0 { "-" } else { "" },
            clock((days.abs() * 86_400_000.0).round() as u64)
        );
    }
    let (year, month, day, hour, minute, second, milli) = value.to_ymd_hms_milli();
    let millis =
        ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000 + u64::from(milli);
    let date = format!("{year:04}-{month:02}-{day:02}");
    if millis == 0 { date } else { format!("{date} {}", clock(millis)) }
}

/// A cell as a field of CSV.
fn field(cell: &Data, options: &Options) -> String {
    match cell {
        Data::Empty | Data::Error(CellErrorType::NA) => String::new(),
        // Excel keeps 15 digits, and what lies beyond them is the error of its arithmetic.
        Data::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        Data::Float(number) => number.to_string(),
        Data::DateTime(time) => time_text(time),
        Data::String(text) if text.is_empty() || options.nulls.iter().flatten().any(|null| null == text) => {
            String::new()
        }
        Data::String(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        Data::Int(_) | Data::Bool(_) | Data::DateTimeIso(_) | Data::DurationIso(_) | Data::Error(_) => {
            cell.to_string()
        }
    }
}

pub(crate) fn to_csv(
    source: Arc<dyn Source>,
    options: &Options,
    resources: &Resources,
    sink: &mut std::fs::File,
) -> Result<()> {
    let range = options.range.as_deref().unwrap_or("A1");
    let [rows, columns] = cells_of(range).ok_or_else(|| {
        Error::invalid(format!("the option range must be cells such as 'B3:F100', not '{range}'"))
    })?;
    if source.size_bytes() > MAX_WORKBOOK_BYTES {
        return Err(Error::invalid(format!(
            "it is larger than the limit of {} MB for a workbook",
            MAX_WORKBOOK_BYTES >> 20
        )));
    }
    let unreadable = |cause: calamine::Error| {
        Error::invalid(format!("it is no workbook that can be read, or it has a password ({cause})"))
    };
    let mut workbook =
        calamine::open_workbook_auto_from_rs(Cursor::new(source.read(0..source.size_bytes())?))
            .map_err(unreadable)?;
    let name = sheet_name(workbook.sheets_metadata(), options.sheet.as_deref())?;
    let sheet = workbook
        .worksheet_range(&name)
        .map_err(|cause| Error::invalid(format!("its sheet {name} cannot be read: {cause}")))?;
    let Some((first, last)) = sheet.start().zip(sheet.end()) else { return Ok(()) };
    let columns = first.1.max(*columns.start())..=last.1.min(*columns.end());
    let mut output = BufWriter::new(sink);
    // The rows above the range stay as empty lines, so that a message names a row by its number in the sheet.
    for row in 0..=last.0.min(*rows.end()) {
        resources.cancellation.check()?;
        let cell =
            |column: u32| sheet.get_value((row, column)).map_or(String::new(), |cell| field(cell, options));
        let fields =
            Vec::from_iter(columns.clone().filter(|_| row >= first.0 && rows.contains(&row)).map(cell));
        writeln!(output, "{}", fields.join(",")).map_err(|cause| scratch::failed(&cause))?;
    }
    output.flush().map_err(|cause| scratch::failed(&cause))
}
