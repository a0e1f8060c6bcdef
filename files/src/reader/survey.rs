//! What a sample of a file says of its columns: their keys, their spellings and their types.

use std::ops::ControlFlow;

use lakebed_format::{Error, Result};

use super::{CHUNK_BYTES, Syntax, TextFile};
use crate::grid::Grid;
use crate::names::Names;
use crate::text::Chunk;
use crate::values::{Evidence, Guess, Spelling};
use crate::{MAX_COLUMNS, Wanted};

impl TextFile {
    /// Visits chunks, each with whether the sample ends with it or before.
    fn sample(&self, mut visit: impl FnMut(&Chunk, bool) -> ControlFlow<()>) -> Result<()> {
        let (mut text, mut left) = (self.text()?, self.sample_bytes);
        while let Some(chunk) = self.chunk(&mut text, CHUNK_BYTES.min(self.sample_bytes))? {
            left = left.saturating_sub(chunk.text.len() + 1024);
            if visit(&chunk, left == 0).is_break() {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn find_keys(&mut self) -> Result<()> {
        let Syntax::Json(syntax, _) = self.syntax else { return Ok(()) };
        let (mut known, mut names, mut fault) = (Names::strict(), Vec::new(), None);
        self.sample(|chunk, is_over| {
            let mut grid = Grid::new(chunk, &[]);
            syntax.each(chunk, &mut grid, |_, _, members| {
                let mut keys: Vec<_> = members.into_iter().map(|(key, _)| key).collect();
                if names.len() <= MAX_COLUMNS && keys.iter().any(|key| known.exact(key).is_none()) {
                    let mut seen = std::collections::HashSet::new();
                    keys.retain(|key| seen.insert(key.clone()));
                    for (place, key) in known.admit(&keys).into_iter().zip(keys) {
                        names.extend((place == names.len()).then(|| key.into_owned()));
                    }
                }
            });
            fault = fault.take().or(grid.faults.into_iter().next());
            if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if let Some(fault) = fault.filter(|_| names.is_empty()) {
            return Err(fault.error(&self.name));
        }
        if names.len() > MAX_COLUMNS {
            return Err(Error::invalid(format!(
                "{}: it has more than the limit of {MAX_COLUMNS} columns",
                self.name
            )));
        }
        (self.syntax, self.names) = (Syntax::Json(syntax, known), names);
        Ok(())
    }

    pub(super) fn find_spellings(&self, wanted: Option<Wanted<'_>>) -> Result<Vec<Spelling>> {
        let doubts_points = matches!(&self.syntax, Syntax::Csv(csv) if csv.dialect.separator == Some(b';'));
        let stated = Spelling { doubts_points, ..self.options.spelling.clone() };
        let is_spelled = |column: usize| {
            let data_type = wanted.map(|wanted| wanted.fields[column].data_type.to_arrow());
            data_type.map_or(!self.options.is_all_text || !self.options.types.is_empty(), |data_type| {
                data_type.is_numeric() || data_type.is_temporal()
            })
        };
        let mut is_open: Vec<bool> = (0..self.names.len()).map(is_spelled).collect();
        let mut evidence = vec![Evidence::default(); self.names.len()];
        self.sample(|chunk, is_over| {
            for ((cells, evidence), is_open) in
                self.grid(chunk, &is_open).columns.iter().zip(&mut evidence).zip(&mut is_open)
            {
                for cell in cells.iter().flatten() {
                    evidence.note(*cell, &stated);
                    evidence.has_text &= wanted.is_none();
                    if evidence.has_text {
                        break;
                    }
                }
                *is_open &= !evidence.has_text && (!is_over || evidence.is_open());
            }
            if is_open.contains(&true) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(evidence.iter().map(|column| column.spelling(&evidence, &stated)).collect())
    }

    /// What holds the sampled values of each column. It warns where a few values make one text.
    pub fn guesses(&self) -> Result<Vec<Guess>> {
        const MAX_ODD: usize = 2;
        let mut columns = vec![(Guess::Nothing, 0, Vec::new()); self.names.len()];
        self.sample(|chunk, is_over| {
            let wanted: Vec<bool> = columns.iter().map(|(.., odd)| odd.len() <= MAX_ODD).collect();
            let grid = self.whole_grid(chunk, &wanted);
            for (((known, typed, odd), cells), spelling) in
                columns.iter_mut().zip(&grid.columns).zip(&self.spellings)
            {
                for (cell, line) in cells.iter().flatten().zip(&grid.lines) {
                    match Guess::of(*cell, spelling) {
                        Guess::Text if odd.len() > MAX_ODD => break,
                        Guess::Text => odd.push((*line, cell.shown())),
                        Guess::Nothing => {}
                        guess => (*known, *typed) = (std::mem::take(known).and(guess), *typed + 1),
                    }
                }
            }
            if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let settle = |((known, typed, odd), name): ((Guess, usize, Vec<_>), &String)| {
            let Some((line, value)): Option<&(u64, String)> = odd.first() else { return known };
            // A code such as `00501` is no surprise.
            let is_code = value.trim_matches('\'').bytes().all(|byte| byte.is_ascii_digit());
            if odd.len() <= MAX_ODD && typed > odd.len() && !is_code && !known.to_type().is_text() {
                tracing::warn!(
                    "{}, line {line}: column {name} is read as text, since {value} is no {}",
                    self.name,
                    known.to_type()
                );
            }
            Guess::Text
        };
        Ok(columns.into_iter().zip(&self.names).map(settle).collect())
    }
}
