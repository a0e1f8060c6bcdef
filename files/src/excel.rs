//! One sheet of a workbook, which is read as CSV. Titles, headers and types thus follow the rules of CSV.

use std::io::{BufWriter, Cursor, Read, Seek, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use calamine::{
    CellErrorType, Data, DataType, ExcelDateTime, Range, Reader, Sheet, SheetType, SheetVisible, Sheets,
    Xlsx, XlsxError,
};
use lakebed_format::store::Source;
use lakebed_format::{Error, Resources, Result};

use crate::options::Options;
use crate::scratch;

/// A workbook is held in memory, so a larger one is refused.
const MAX_WORKBOOK_BYTES: u64 = 512 << 20;
/// The days from Excel's first date to the end of the year 9999.
const MAX_DAYS: f64 = 2_958_466.0;
/// A cell holds a double, which has every integer up to this one.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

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

/// The fewest digits that give `number` again. An exponent marks one that is too large to be known to its last digit.
fn number_text(number: f64, options: &Options) -> String {
    let text = if number.abs() > MAX_EXACT_INTEGER { format!("{number:e}") } else { number.to_string() };
    if options.spelling.has_decimal_comma == Some(true) {
        format!("\"{}\"", text.replace('.', ","))
    } else {
        text
    }
}

/// The name of a cell, such as `B3`.
fn cell_name((row, column): (u32, u32)) -> String {
    let places = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1));
    let letters = Vec::from_iter(places.map(|place| char::from(b'A' + (place % 26) as u8)));
    format!("{}{}", String::from_iter(letters.into_iter().rev()), row + 1)
}

/// Refuses a formula among `cells` that has no saved value, and warns of a last row that looks like a total.
fn check_formulas(
    sheet: &Range<Data>,
    formulas: &Range<String>,
    [rows, columns]: [&RangeInclusive<u32>; 2],
) -> Result<()> {
    let (top, left) = formulas.start().unwrap_or_default();
    let cells = formulas
        .used_cells()
        .map(|(row, column, formula)| ((top + row as u32, left + column as u32), formula));
    let mut total = None;
    for (cell, formula) in cells.filter(|((row, column), _)| rows.contains(row) && columns.contains(column)) {
        if sheet.get_value(cell).is_none_or(|value| *value == Data::Empty) {
            return Err(Error::invalid(format!(
                "the formula in {} has no saved value; open the workbook in a spreadsheet program and save it",
                cell_name(cell)
            )));
        }
        let is_sum = |formula: &String| ["SUM(", "SUBTOTAL("].iter().any(|name| formula.starts_with(name));
        let above = cell.0.checked_sub(1).and_then(|row| formulas.get_value((row, cell.1)));
        if is_sum(formula)
            && !above.is_some_and(is_sum)
            && sheet.end().is_some_and(|(last, _)| last == cell.0)
        {
            total = Some(cell);
        }
    }
    if let Some(cell) = total {
        tracing::warn!(
            "the last row is read too, though {} looks like a total; the option range leaves it out",
            cell_name(cell)
        );
    }
    Ok(())
}

/// A cell as a field of CSV.
fn field(cell: &Data, options: &Options) -> String {
    match cell {
        Data::Empty | Data::Error(CellErrorType::NA) => String::new(),
        Data::Float(number) => number_text(*number, options),
        // A number that no date has is only formatted as one.
        Data::DateTime(time) if !time.is_duration() && !(0.0..MAX_DAYS).contains(&time.as_f64()) => {
            number_text(time.as_f64(), options)
        }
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

/// What the library needs to load a sheet: a list of its cells, and then a grid from the first of them to the last.
/// It stops counting past the memory limit.
fn sheet_bytes(
    workbook: &mut Xlsx<impl Read + Seek>,
    name: &str,
    resources: &Resources,
) -> Result<usize, XlsxError> {
    let (mut cells, mut listed_bytes, mut corners) =
        (workbook.worksheet_cells_reader(name)?, 0, None::<[(u32, u32); 2]>);
    while listed_bytes <= resources.memory.limit_bytes()
        && let Some(cell) = cells.next_cell()?
    {
        if !cell.get_value().is_empty() {
            let (place, text) = (cell.get_position(), cell.get_value().get_string().unwrap_or_default());
            let [first, last] = corners.get_or_insert([place; 2]);
            (*first, *last) =
                ((first.0.min(place.0), first.1.min(place.1)), (last.0.max(place.0), last.1.max(place.1)));
            listed_bytes += size_of_val(&cell) + 2 * text.len();
        }
    }
    let area =
        corners.map_or(0, |[first, last]| (last.0 - first.0 + 1) as usize * (last.1 - first.1 + 1) as usize);
    Ok(listed_bytes.saturating_add(area.saturating_mul(2 * size_of::<Data>())))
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
    let damaged =
        |cause: calamine::Error| Error::invalid(format!("its sheet {name} cannot be read: {cause}"));
    let mut reservation = resources.memory.reserve("the sheet of a workbook");
    if let Sheets::Xlsx(workbook) = &mut workbook {
        let bytes = sheet_bytes(workbook, &name, resources).map_err(|cause| damaged(cause.into()))?;
        reservation.grow(bytes + source.size_bytes() as usize)?;
    }
    let sheet = workbook.worksheet_range(&name).map_err(damaged)?;
    check_formulas(&sheet, &workbook.worksheet_formula(&name).map_err(damaged)?, [&rows, &columns])?;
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
