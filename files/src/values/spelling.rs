//! Which way a column writes what can be read in two: `1,234` and `01/02/2024`.

use std::sync::Arc;

use super::moment::Moment;
use super::number::{Number, non_finite, without_unit};
use super::{Cell, Form, trimmed};

/// What is not known here, each value must show by itself.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    /// Whether a comma stands before the fraction of a number.
    pub has_decimal_comma: Option<bool>,
    /// Whether `1.234` may be a thousand and more, even if nothing says so.
    pub doubts_points: bool,
    /// Whether the day stands before the month.
    pub is_day_first: Option<bool>,
    /// Patterns of `strftime`, which are tried first.
    pub patterns: Arc<[String]>,
}

/// Why a value can be read in two ways, and the way out.
pub(super) type Doubt = &'static str;

const MARK_DOUBT: Doubt =
    "may have decimals or thousands; state decimal_separator as '.' or ',', or read it as text";
const ORDER_DOUBT: Doubt =
    "is ambiguous: it may have the day or the month first; state date_format as 'DMY' or 'MDY'";

/// The one reading of two, if there is any.
fn either<T: PartialEq>(readings: [Option<T>; 2], doubt: Doubt) -> Result<Option<T>, Doubt> {
    match readings {
        [Some(first), Some(second)] if first != second => Err(doubt),
        [first, second] => Ok(first.or(second)),
    }
}

impl Spelling {
    #[inline]
    pub(super) fn number(&self, text: &str, form: Form) -> Result<Option<Number>, Doubt> {
        if let Some(has_comma) = (form == Form::Json).then_some(false).or(self.has_decimal_comma) {
            return Ok(Number::read(text, has_comma));
        }
        match Number::read(text, false) {
            Some(number)
                if !text.bytes().any(|byte| byte == b',' || (byte == b'.' && self.doubts_points)) =>
            {
                Ok(Some(number))
            }
            by_point => either([by_point, Number::read(text, true)], MARK_DOUBT),
        }
    }

    #[inline]
    pub(super) fn moment(&self, text: &str) -> Result<Option<Moment>, Doubt> {
        let by_pattern = self.patterns.iter().find_map(|pattern| Moment::read_by(pattern, text));
        match by_pattern.or_else(|| Moment::read(text, self.is_day_first)) {
            None if self.is_day_first.is_none() && text.len() >= "1/2/2024".len() => {
                either([false, true].map(|is_day_first| Moment::read(text, Some(is_day_first))), ORDER_DOUBT)
            }
            moment => Ok(moment),
        }
    }
}

/// What the values of a column have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// Whether a value can only have a decimal point, or a comma; the month first, or the day.
    marks: [bool; 2],
    orders: [bool; 2],
    doubts_mark: bool,
    doubts_order: bool,
    /// Whether a value is neither a number nor a date.
    pub has_text: bool,
}

fn only(seen: [bool; 2]) -> Option<bool> {
    (seen[0] != seen[1]).then_some(seen[1])
}

impl Evidence {
    /// Notes what `cell` says about the spellings that are not `stated`.
    pub fn note(&mut self, cell: Cell<'_>, stated: &Spelling) {
        let text = cell.text();
        let Some(text) = trimmed(&text).filter(|_| cell.form != Form::Json) else { return };
        let digits = without_unit(text).map(|(digits, _)| digits);
        let text = digits.as_deref().unwrap_or(text);
        let numbers = [false, true].map(|has_comma| Number::read(text, has_comma).is_some());
        if numbers != [false; 2] {
            only(numbers).into_iter().for_each(|mark| self.marks[usize::from(mark)] = true);
            self.doubts_mark |= stated.number(text, cell.form).is_err();
            return;
        }
        let moments = [false, true].map(|is_day_first| Moment::read(text, Some(is_day_first)).is_some());
        only(moments).into_iter().for_each(|order| self.orders[usize::from(order)] = true);
        self.doubts_order |= stated.moment(text).is_err();
        self.has_text |= moments == [false; 2] && non_finite(text).is_none();
    }

    /// Whether more values may yet settle it.
    pub fn is_open(&self) -> bool {
        (self.doubts_mark && self.marks == [false; 2]) || (self.doubts_order && self.orders == [false; 2])
    }

    /// The spelling of its column. Where that shows nothing, the others of its file may.
    pub fn spelling(&self, file: &[Self], stated: &Spelling) -> Spelling {
        let shown = |seen: fn(&Self) -> [bool; 2]| {
            let others = [0, 1].map(|way| file.iter().any(|other| !other.has_text && seen(other)[way]));
            (only(seen(self)), only(others).filter(|_| seen(self) == [false; 2]))
        };
        let (marks, orders) = (shown(|column| column.marks), shown(|column| column.orders));
        // Another column's decimal commas make `1.234` a thousand only in a file that was in doubt.
        let lent_mark = marks.1.filter(|has_comma| !has_comma || stated.doubts_points || self.doubts_mark);
        Spelling {
            has_decimal_comma: stated.has_decimal_comma.or(marks.0).or(lent_mark),
            doubts_points: stated.doubts_points || self.marks[1] || marks.1 == Some(true),
            is_day_first: stated.is_day_first.or(orders.0).or(orders.1.filter(|_| self.doubts_order)),
            patterns: stated.patterns.clone(),
        }
    }
}
