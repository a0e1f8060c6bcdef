//! CSV and its relatives. Unlike a CSV library, this tells an empty field, which is NULL, from `""`.

mod dialect;
mod header;
mod layout;
mod sample;
mod stray_quotes;

use lakebed_format::{Error, Field, Result};

use crate::grid::Grid;
use crate::names::Names;
use crate::options::Options;
use crate::text::{Chunk, Text, count_lines};
use crate::values::{Cell, Form};
use crate::{MAX_COLUMNS, Wanted, formula, hive};
use dialect::{Dialect, Flaw};

/// What becomes of the field at one place of a record.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Column(usize),
    /// It has neither a name nor, so far, a value.
    Empty,
    Ignored,
}

pub(super) struct Csv {
    pub dialect: Dialect,
    /// Where the rows start in the text.
    pub start: usize,
    pub has_header: bool,
    slots: Vec<Slot>,
    /// For each column, its place in a record.
    places: Vec<Option<usize>>,
}

impl Csv {
    /// Also returns the names of the columns, which are those of `wanted` if it has any.
    pub fn open(
        name: &str,
        text: &mut Text,
        options: &Options,
        wanted: Option<Wanted<'_>>,
    ) -> Result<(Self, Vec<String>)> {
        let layout = layout::find(name, text, options, wanted.map(|wanted| wanted.fields))?;
        let at_header = |why: String| Error::invalid(format!("{name}, line {}: {why}", layout.first_line));
        if layout.is_empty.len() > MAX_COLUMNS {
            return Err(at_header(format!("it has more than the limit of {MAX_COLUMNS} columns")));
        }
        if layout.has_title {
            tracing::warn!(
                "{name}: what is above line {} is taken for a title; the option skip = 0 reads it",
                layout.first_line
            );
        }
        let used: Vec<usize> = (0..layout.is_empty.len()).filter(|&place| !layout.is_empty[place]).collect();
        let mut slots = vec![Slot::Empty; layout.is_empty.len()];
        let names = match wanted {
            Some(wanted) => {
                slots = assign(name, slots, layout.header.as_deref(), wanted, options).map_err(at_header)?;
                wanted.fields.iter().map(|field| field.name.clone()).collect()
            }
            None => {
                used.iter().enumerate().for_each(|(column, &place)| slots[place] = Slot::Column(column));
                unique_names(
                    used.iter().map(|&place| layout.header.as_ref().map_or("", |header| &header[place])),
                )
            }
        };
        let mut places = vec![None; names.len()];
        for (place, slot) in slots.iter().enumerate() {
            if let Slot::Column(column) = slot {
                places[*column] = Some(place);
            }
        }
        Ok((
            Self {
                dialect: layout.dialect,
                start: layout.start,
                has_header: layout.header.is_some(),
                slots,
                places,
            },
            names,
        ))
    }

    pub fn width(&self) -> usize {
        self.places.len()
    }

    pub fn has_column(&self, column: usize) -> bool {
        self.places[column].is_some()
    }

    pub fn fill<'a>(&self, chunk: &'a Chunk, options: &Options, grid: &mut Grid<'a>) {
        let (mut cells, mut next) = (Vec::new(), 0);
        let needed = self.slots.iter().rposition(|slot| *slot != Slot::Empty).map_or(0, |last| last + 1);
        let has_gaps = self.slots[..needed].contains(&Slot::Empty);
        while next < chunk.text.len() {
            let (start, flaw);
            (start, (next, flaw)) = (next, self.dialect.split(&chunk.text, next, &mut cells));
            let stray = || {
                let is_stray = |(place, cell): &(usize, &Cell<'_>)| {
                    self.slots.get(*place).is_none_or(|slot| *slot == Slot::Empty) && !is_blank(cell)
                };
                (cells.len() > needed || has_gaps).then(|| cells.iter().enumerate().find(is_stray)).flatten()
            };
            let is_empty = cells.iter().all(|cell| is_blank(cell) && !matches!(cell.form, Form::Quoted(_)));
            let is_plain = cells.iter().all(|cell| cell.form == Form::Plain);
            let why = match (flaw, stray()) {
                (Some(flaw), _) => flaw.to_string(),
                _ if is_empty && !(options.keeps_empty_rows && cells.len() >= needed) => continue,
                (_, Some((place, cell))) if !options.ignores_extra_columns => format!(
                    "it has {} fields, not {needed}, and no column for {}",
                    cells.len().max(place + 1),
                    cell.shown()
                ),
                _ if cells.len() < needed && !options.pads_with_nulls => format!(
                    "it has {} fields, not {needed}; null_padding fills short rows, and skip passes over lines at the top",
                    cells.len()
                ),
                _ if options.quote.is_none()
                    && !is_plain
                    && stray_quotes::merges_rows(self.dialect, &chunk.text[start..next], cells.len()) =>
                {
                    let lines = count_lines(chunk.text[start..next].trim_end()) + 1;
                    let why = format!(
                        "a quoted field spans {lines} lines that look like rows, so its quotes may be stray; \
                         state quote as '' if quotes are ordinary characters here, or as '\"' if it is one field"
                    );
                    grid.refuse(start, why, true);
                    continue;
                }
                _ => {
                    let cell_of = |column: usize| {
                        self.places[column].map_or(Cell::ABSENT, |place| {
                            cells.get(place).map_or(Cell::NULL, |cell| finished(*cell, options))
                        })
                    };
                    grid.push(start..next, cell_of);
                    if is_plain {
                        grid.note_one_line(start..next);
                    }
                    continue;
                }
            };
            let more_lines = count_lines(chunk.text[start..next].trim_end());
            let why = if more_lines > 0 {
                format!("{why} (the record takes the next {more_lines} lines too)")
            } else {
                why
            };
            grid.refuse(start, why, flaw == Some(Flaw::Unclosed));
        }
    }
}

/// Old programs end a file with Ctrl-Z.
fn is_blank(cell: &Cell<'_>) -> bool {
    cell.raw.bytes().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a))
}

#[inline]
fn finished<'a>(mut cell: Cell<'a>, options: &Options) -> Cell<'a> {
    if options.trims {
        cell.raw = cell.raw.trim();
    }
    let is_null = match &options.nulls {
        Some(nulls) => cell.raw.is_empty() || nulls.iter().any(|null| null == cell.raw),
        None => matches!(cell.raw, "" | "\\N"),
    };
    if is_null && cell.form == Form::Plain { Cell::NULL } else { without_formula_escape(cell, options) }
}

#[inline]
fn without_formula_escape<'a>(cell: Cell<'a>, options: &Options) -> Cell<'a> {
    match cell.raw.strip_prefix('\'') {
        Some(raw) if !options.keeps_formula_escapes && formula::is_escaped(&cell.text()) => {
            Cell { raw, ..cell }
        }
        _ => cell,
    }
}

fn unique_names<'a>(written: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let name = |(place, name): (usize, &str)| {
        let name = if name.is_empty() { format!("column{}", place + 1) } else { name.to_owned() };
        let mut choices = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        choices.find(|choice| taken.insert(choice.to_lowercase())).unwrap_or_default()
    };
    written.enumerate().map(name).collect()
}

/// Fields go to the columns of their names, or without any such in order.
fn assign(
    path: &str,
    mut slots: Vec<Slot>,
    header: Option<&[String]>,
    wanted: Wanted<'_>,
    options: &Options,
) -> Result<Vec<Slot>, String> {
    let names = || wanted.fields.iter().map(|field: &Field| field.name.as_str());
    let found = header.map(|header| (header, Names::new(names()).assign(header)));
    let Some((header, columns)) = found.filter(|(_, columns)| columns.iter().any(Option::is_some)) else {
        let has_folders = slots.len() < wanted.fields.len() && !options.ignores_folders;
        let folders =
            Names::new(hive::folders(if has_folders { path } else { "" }).iter().map(|folder| &folder.name));
        return Ok(names()
            .enumerate()
            .filter(|(_, name)| folders.find(name).is_none())
            .map(|(column, _)| Slot::Column(column))
            .collect());
    };
    for ((slot, column), name) in slots.iter_mut().zip(columns).zip(header) {
        *slot = match column {
            Some(column) => Slot::Column(column),
            None if options.ignores_extra_columns || wanted.is_partial => Slot::Ignored,
            None if name.is_empty() => Slot::Empty,
            None if Names::new(names()).find(name).is_some() => {
                return Err(format!("column {name} is given twice"));
            }
            None => {
                return Err(format!(
                    "there is no column {name}; the columns are {} (ignore_extra_columns leaves it out, and header = false reads the line as a row)",
                    names().collect::<Vec<_>>().join(", ")
                ));
            }
        };
    }
    Ok(slots)
}
