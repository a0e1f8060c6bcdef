//! Text that a spreadsheet would run as a formula.
//!
//! In the CSV that we write, such text gets an apostrophe before it, which spreadsheets take as the mark
//! of plain text. So does a formula that already starts with apostrophes, so that reading can always
//! remove exactly one.

use std::sync::LazyLock;

use regex::Regex;

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests below compile them")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A function call, a command for another program, a cell of another sheet, or strings being joined.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)\p{L}[\w.]*\(|\(\s*"|\|.*!|!\$?[A-Za-z]{1,3}\$?\d|"\s*&|&\s*""#));

/// Nothing but numbers, cells, ranges and operators, or names and numbers that an operator joins tightly.
static ARITHMETIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[\s()+\-*/^&=<>%.,\d]|:?\$?[A-Za-z]{1,3}\$?\d)+$|^[\w.]+(?:[+*^][\w.]+)+$")
});

/// A signed number or a phone number.
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[+-][\d\s.,]*(?:[eE][+-]?\d+)?%?|\+[\d\s()./-]+(?:(?:x|ext)\d+)?)\s*$"));

/// Whether `text` gets an apostrophe before it when it is written.
#[inline]
pub(super) fn needs_escape(text: &str) -> bool {
    !text.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric)
        && is_formula(text.trim_start_matches('\''))
}

/// Whether `text` starts with an apostrophe that was put there when it was written.
pub(super) fn is_escaped(text: &str) -> bool {
    text.strip_prefix('\'').is_some_and(needs_escape)
}

fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches(|first: char| first.is_whitespace() || first.is_control());
    let mut characters = text.chars();
    let sign = characters.next();
    let rest = characters.as_str();
    // Spreadsheets in East Asian locales also take the full-width signs.
    match sign {
        Some('=' | '＝') => !rest.is_empty(),
        Some('@' | '＠') => ACTION.is_match(rest),
        Some('+' | '-' | '＋' | '－') if NUMBER.is_match(text) => false,
        Some('+' | '-' | '＋' | '－') => {
            let has_operand = rest.contains(|character: char| character.is_ascii_digit());
            ACTION.is_match(rest) || (has_operand && ARITHMETIC.is_match(rest))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_escaped_and_recognized_again() {
        for text in [
            "=1+1",
            "=A1",
            " \t=1+1",
            "\r=1+1",
            "＝1+1",
            "+1+1",
            "-2*3",
            "-A1",
            "-A1:B2",
            "+Total*2",
            "+$B$2/2",
            "@SUM(A1:A9)",
            "+HYPERLINK (\"http://example.com\")",
            "-2+3+cmd|' /C calc'!A0",
            "-Sheet2!B7",
            "+\"a\"&\"b\"",
            "-СУММ(1;2)",
            "'=1+1",
            "''+1+1",
        ] {
            assert!(needs_escape(text), "{text:?}");
            assert!(is_escaped(&format!("'{text}")), "{text:?}");
        }
    }

    #[test]
    fn text_that_only_starts_with_a_sign_is_left_alone() {
        for text in [
            "",
            "=",
            "-",
            "---",
            "-->",
            "-5",
            "-1.5e+10",
            "-1,234.50",
            "-12%",
            "+4930123",
            "+1 (555) 010-0199",
            "+1-555-010-0199 x12",
            "+49 30/123456",
            "- milk & eggs (fresh)",
            "-v",
            "+1 from me",
            "@ann",
            "@bob42",
            "@ann thanks!",
            "'tis",
            "'-5",
            "a=1",
        ] {
            assert!(!needs_escape(text), "{text:?}");
            assert!(!is_escaped(&format!("'{text}")), "{text:?}");
        }
    }
}
