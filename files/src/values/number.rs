//! Numbers as people write them, with either decimal mark and with groups of thousands.

const MAX_DIGITS: u32 = 38;
pub(super) const POWERS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The digits and the places of a number as programs write most: short, with a point, and neither a code nor -0.
#[inline(always)]
pub(super) fn plain(text: &[u8]) -> Option<(i64, usize)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !matches!(unsigned, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]) || unsigned.len() > 15 {
        return None;
    }
    let (mut digits, mut point) = (0, None);
    for (place, byte) in unsigned.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..10 => digits = digits * 10 + i64::from(digit),
            _ if *byte == b'.' && point.is_none() => point = Some(place),
            _ => return None,
        }
    }
    let places = point.map_or(0, |point| unsigned.len() - 1 - point);
    if unsigned.len() == text.len() {
        Some((digits, places))
    } else {
        (digits > 0).then_some((-digits, places))
    }
}

/// `digits × 10^exponent`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Number {
    is_negative: bool,
    digits: u128,
    /// The length of `digits`.
    length: u32,
    exponent: i32,
    /// Whether it had more digits than are kept.
    is_cut: bool,
    /// Whether it has a decimal mark or an exponent.
    pub is_fractional: bool,
    /// Whether it is written like a code or a telephone number: `007`, `12E3`, `+4930123456`.
    pub is_code: bool,
    /// Whether it is grouped like an identifier: `123 456 789`, `12.345.678`.
    pub is_doubtful: bool,
}

/// The length of the mark between thousands that `bytes` starts with.
fn group_mark(bytes: &[u8], other_mark: u8) -> Option<usize> {
    match bytes {
        [byte, ..] if [other_mark, b' ', b'\''].contains(byte) => Some(1),
        [0xc2, 0xa0, ..] => Some(2),
        // A narrow or a thin space, or an apostrophe.
        [0xe2, 0x80, 0xaf | 0x89 | 0x99, ..] => Some(3),
        _ => None,
    }
}

impl Number {
    #[inline]
    pub fn read(text: &str, has_decimal_comma: bool) -> Option<Self> {
        let (mark, other_mark) = if has_decimal_comma { (b',', b'.') } else { (b'.', b',') };
        let (is_negative, has_plus, unsigned) = match text.as_bytes() {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, false, rest),
            [b'+', rest @ ..] => (false, true, rest),
            all => (false, false, all),
        };
        let (mut number, mut rest) = (Self { is_negative, ..Self::default() }, unsigned);
        let mut count = number.take_digits(&mut rest, false);
        number.is_code = count > 1 && unsigned[0] == b'0';
        if let Some(length) = group_mark(rest, other_mark) {
            let (between, mut groups) = (&rest[..length], 1);
            ((1..=3).contains(&count) && unsigned[0] != b'0').then_some(())?;
            while let Some(after) = rest.strip_prefix(between) {
                (rest, groups) = (after, groups + 1);
                (number.take_digits(&mut rest, false) == 3).then_some(())?;
            }
            number.is_doubtful = rest.is_empty() && (between == b" " || (between == b"." && groups > 2));
            // An IP address.
            number.is_code = rest.is_empty() && between == b"." && groups == 4;
        }
        if let Some(after) = rest.strip_prefix(&[mark]) {
            (rest, number.is_fractional) = (after, true);
            count += number.take_digits(&mut rest, true);
        }
        if let [b'e' | b'E', power @ ..] = rest {
            let power: i16 = std::str::from_utf8(power).ok()?.parse().ok()?;
            number.is_code |= rest[0] == b'E' && !number.is_fractional && rest[1].is_ascii_digit();
            (rest, number.is_fractional) = (&[], true);
            number.exponent = number.exponent.checked_add(power.into())?;
        }
        number.is_code |= has_plus && !number.is_fractional && number.length > 6;
        (count > 0 && rest.is_empty()).then_some(number)
    }

    #[inline]
    fn take_digits(&mut self, rest: &mut &[u8], are_places: bool) -> usize {
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        for &byte in &rest[..count] {
            if self.length < MAX_DIGITS {
                self.digits = self.digits * 10 + u128::from(byte - b'0');
                self.length += u32::from(self.digits > 0);
                self.exponent -= i32::from(are_places);
            } else {
                self.is_cut |= byte != b'0';
                self.exponent += i32::from(!are_places);
            }
        }
        *rest = &rest[count..];
        count
    }

    /// A hundredth of it.
    pub fn per_cent(self) -> Self {
        Self { exponent: self.exponent.saturating_sub(2), is_fractional: true, ..self }
    }

    /// The digits before and after the point.
    pub fn extent(self) -> [u32; 2] {
        let places = if self.is_cut { MAX_DIGITS + 1 } else { self.exponent.min(0).unsigned_abs() };
        [self.length.saturating_add_signed(self.exponent), places]
    }

    /// Its value in units of `10^-scale`, with halves rounded away from zero, and whether that is exact.
    #[inline]
    pub fn scaled(self, scale: i32) -> Option<(i128, bool)> {
        let shift = self.exponent + scale;
        let (value, is_exact) = match 10u128.checked_pow(shift.unsigned_abs()) {
            _ if shift == 0 || self.digits == 0 => (self.digits, true),
            power if shift > 0 => (self.digits.checked_mul(power?)?, true),
            Some(power) => ((self.digits + power / 2) / power, self.digits.is_multiple_of(power)),
            None => (0, false),
        };
        let value = i128::try_from(value).ok()?;
        Some((if self.is_negative { -value } else { value }, is_exact && !self.is_cut))
    }

    /// The nearest double, unless it is beyond them.
    #[inline]
    pub fn double(self) -> Option<f64> {
        let value = match POWERS.get(self.exponent.unsigned_abs() as usize) {
            // One division rounds correctly while both of its operands are exact.
            Some(power) if self.length <= 15 && self.exponent <= 0 => self.digits as u64 as f64 / power,
            _ => format!("{}e{}", self.digits, self.exponent).parse().ok()?,
        };
        (value.is_finite() && (value > 0.0 || self.digits == 0)).then_some(if self.is_negative {
            -value
        } else {
            value
        })
    }

    /// Whether the nearest double, written with as many digits, is this number again.
    #[inline]
    pub fn fits_double(self) -> bool {
        (self.length <= 15 && self.exponent.abs() < 200)
            || self.double().is_some_and(|value| self.is_written(value.abs()))
    }

    /// The same for a float, which may also be given as the double that it is.
    pub fn fits_float(self) -> bool {
        self.double().is_some_and(|value| {
            self.is_written(value.abs() as f32) || (f64::from(value as f32) == value && self.fits_double())
        })
    }

    fn is_written(self, value: impl std::fmt::LowerExp) -> bool {
        let own = self.digits.to_string();
        let own = own.trim_end_matches('0');
        let is_own = |text: String| {
            text.split('e').next().is_some_and(|digits| digits.replace('.', "").trim_end_matches('0') == own)
        };
        !self.is_cut && (is_own(format!("{value:e}")) || is_own(format!("{value:.*e}", own.len().max(1) - 1)))
    }
}

pub(super) fn non_finite(text: &str) -> Option<f64> {
    text.ends_with(|last: char| last.is_ascii_alphabetic()).then(|| text.parse().ok())?
}

/// What a number is written with besides its digits.
const CURRENCIES: [char; 12] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺', '₪', '₫', '₱', '฿'];

/// A number with a currency sign or a per cent sign as a plain one, and whether it counts hundredths. An accountant's
/// brackets, as in `($5.00)`, make it negative.
pub(super) fn without_unit(text: &str) -> Option<(String, bool)> {
    let bracketed = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
    let text = bracketed.unwrap_or(text).trim();
    let (sign, unsigned) = text.split_at(text.starts_with(['-', '+']).into());
    let share = unsigned.strip_suffix('%');
    let digits = share
        .or_else(|| unsigned.strip_prefix(CURRENCIES))
        .or_else(|| unsigned.strip_suffix(CURRENCIES))?
        .trim();
    Some((format!("{}{sign}{digits}", if bracketed.is_some() { "-" } else { "" }), share.is_some()))
}
