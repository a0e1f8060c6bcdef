//! The levels of an array of flat values.

use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use lakebed_format::{Error, Result};

use super::packed::{defined, hybrid, level_width};

/// The arrays of one page, without the values of their elements.
pub(super) struct Lists {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
    pub elements: usize,
    pub element_nulls: Option<NullBuffer>,
}

impl Lists {
    /// From so many repetition and definition levels. An array that is not NULL has `empty_level` or more, one with
    /// an element has more, and an element that is not NULL has `max_level`.
    pub fn read(
        [repetitions, definitions]: [&[u8]; 2],
        count: usize,
        empty_level: u32,
        max_level: u32,
    ) -> Result<Self> {
        let repetitions = hybrid(repetitions, 1, count)?;
        let mut definitions = hybrid(definitions, level_width(max_level), count)?;
        if repetitions.first().is_some_and(|&level| level != 0) {
            return Err(Error::corrupt("a page starts within a row"));
        }
        // Each level is written down, and the next one overwrites it unless it counts.
        let (mut offsets, mut first_levels) = (vec![0; count + 1], vec![0; count]);
        let (mut rows, mut elements) = (0, 0);
        for (place, repetition) in repetitions.into_iter().enumerate() {
            let level = definitions[place];
            (offsets[rows], first_levels[rows], definitions[elements]) = (elements as i32, level, level);
            rows += usize::from(repetition == 0);
            elements += usize::from(level > empty_level);
        }
        offsets.truncate(rows);
        offsets.push(elements as i32);
        definitions.truncate(elements);
        let nulls =
            NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| first_levels[row] >= empty_level));
        Ok(Self {
            offsets: OffsetBuffer::new(offsets.into()),
            nulls: Some(nulls).filter(|nulls| nulls.null_count() > 0),
            elements,
            element_nulls: defined(&definitions.into(), max_level),
        })
    }
}
