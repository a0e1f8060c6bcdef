//! Concatenation, patterns, and the functions of text that differ from the library's.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, StringViewArray};
use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result, Type};
use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::regexes::{escaped_twice, replace_occurrence, single_backslashes};
use super::rowwise::rowwise;
use super::{Entry, Functions};
use crate::logical::{Expr, Function, Routine};
use crate::types::{TEXT, element_of, folded};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["concat"], |functions, name, arguments| {
        if arguments.iter().any(|argument| element_of(argument.data_type()).is_some()) {
            return functions.library("array_concat", arguments.to_vec()).map(Some);
        }
        let is_binary = arguments.iter().all(|argument| *argument.data_type() == DataType::BinaryView);
        let part = |argument: &Expr| if is_binary { argument.clone() } else { argument.clone().cast(&TEXT) };
        functions.library(name, arguments.iter().map(part).collect()).map(Some)
    }),
    (&["substr"], |functions, name, arguments| {
        let [text, start, length @ ..] = arguments else { return Ok(None) };
        if start.as_literal().is_some_and(|start| start.as_integer().is_none_or(|start| start >= 0)) {
            return functions.library(name, arguments.to_vec()).map(Some);
        }
        // Only PostgreSQL starts before the text, which nobody means by a negative start.
        Expr::with_each_once(vec![text.clone(), start.clone().cast(&DataType::Int64)], |operands| {
            let [text, start] = [0, 1].map(|position| operands[position].clone());
            let count = functions.library("character_length", vec![text.clone()])?.cast(&DataType::Int64);
            let add = |a, b| functions.typing.arithmetic(lakebed_query::Arithmetic::Add, a, b);
            let from_end = add(add(count, start.clone())?, Expr::integer(1))?;
            let start =
                Expr::case([(start.clone().compare(Comparison::Less, Expr::integer(0)), from_end)], start);
            functions.library(name, [&[text, start], length].concat())
        })
        .map(Some)
    }),
    (&["lpad", "rpad"], |functions, name, arguments| {
        let [text, length, fill @ ..] = arguments else { return Ok(None) };
        // The library panics on a negative length.
        let length = rowwise("length", std::slice::from_ref(length), &[DataType::Int64], |row| {
            Ok(Some(row.integer(0).max(0)))
        });
        length
            .map(|length| functions.library(name, [&[text.clone(), folded(length)], fill].concat()))
            .transpose()
    }),
    (&["strip_accents"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            let (mut rest, mut stripped) = (row.text(0), String::with_capacity(row.text(0).len()));
            // An ASCII letter stays as it is, and keeps what is before it from combining with what is after it.
            while let Some(start) = rest.find(|letter: char| !letter.is_ascii()) {
                let end = rest[start..]
                    .find(|letter: char| letter.is_ascii())
                    .map_or(rest.len(), |end| start + end);
                stripped.push_str(&rest[..start]);
                stripped.extend(rest[start..end].nfd().filter(|letter| !is_combining_mark(*letter)).nfc());
                rest = &rest[end..];
            }
            Ok(Some(stripped + rest))
        }))
    }),
    (&["soundex"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| Ok(Some(soundex(row.text(0))))))
    }),
    (&["jaro_winkler_similarity"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| {
            Ok(Some(strsim::jaro_winkler(row.text(0), row.text(1))))
        }))
    }),
    (&["jaro_similarity"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| Ok(Some(strsim::jaro(row.text(0), row.text(1))))))
    }),
    (&["damerau_levenshtein"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| {
            Ok(Some(strsim::damerau_levenshtein(row.text(0), row.text(1)) as i64))
        }))
    }),
    (&["concat_ws"], concat_ws),
    (&["encode"], |functions, name, arguments| {
        let padded = |argument: &Expr| {
            if argument.as_text() == Some("base64") { Expr::text("base64pad") } else { argument.clone() }
        };
        let [value, format] = arguments else { return Ok(None) };
        functions.library(name, vec![value.clone(), padded(format)]).map(Some)
    }),
    (&["regexp_replace"], |functions, name, arguments| {
        let [text, pattern, replacement, flags @ ..] = arguments else { return Ok(None) };
        // The dialects that write each backslash twice all replace every match.
        let halved =
            if flags.len() == 3 { Some(single_backslashes(pattern.clone())) } else { escaped_twice(pattern) };
        let all = [Expr::text("g")];
        let flags = if halved.is_some() && flags.is_empty() { &all } else { flags };
        let replacement = match replacement.as_text().filter(|_| halved.is_some()) {
            Some(written) => Expr::text(&written.replace("\\\\", "\\")),
            None => replacement.clone(),
        };
        let pattern = halved.unwrap_or(pattern.clone());
        let operands = vec![as_text(pattern.clone(), name)?, as_text(replacement, name)?];
        let replacement = folded(Expr::routine(
            of_two_texts("replacement", |pattern, text| {
                Ok(without_backslashes(&library_replacement(pattern, text)?))
            }),
            operands,
            TEXT,
        ));
        let arguments = [&[text.clone(), pattern, replacement], flags].concat();
        replace_occurrence(name, &arguments)
            .map_or_else(|| functions.library(name, arguments.clone()), Ok)
            .map(Some)
    }),
];

/// The American Soundex code of `name`. Text that does not start with a letter stays as it is.
fn soundex(name: &str) -> String {
    const DIGITS: &[u8; 26] = b"0123012-02245501262301-202";
    let letters = name.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_uppercase());
    let Some(first) =
        letters.clone().next().filter(|_| name.starts_with(|first: char| first.is_ascii_alphabetic()))
    else {
        return name.to_owned();
    };
    let mut digits: Vec<u8> = letters.map(|letter| DIGITS[usize::from(letter - b'A')]).collect();
    // H and W do not part equal digits, as vowels do.
    digits =
        [digits[0]].into_iter().chain(digits[1..].iter().copied().filter(|digit| *digit != b'-')).collect();
    digits.dedup();
    let rest = digits[1..].iter().copied().filter(|digit| *digit != b'0').chain([b'0'; 3]);
    [first].into_iter().chain(rest).take(4).map(char::from).collect()
}

/// `value`, which `place` needs to be text.
fn as_text(value: Expr, place: &str) -> Result<Expr> {
    match value.data_type() {
        DataType::Utf8View | DataType::Null | DataType::BinaryView => Ok(value.cast(&TEXT)),
        other => Err(Error::invalid(format!("{place} needs text, not {}; cast it", Type::describe(other)))),
    }
}

/// A routine of two strings that gives NULL if either is.
fn of_two_texts(name: &str, compute: fn(&str, &str) -> Result<String>) -> Routine {
    Routine::new(name, move |arguments: &[ArrayRef]| {
        let pairs = arguments[0].as_string_view().iter().zip(arguments[1].as_string_view());
        let results = pairs.map(|(a, b)| a.zip(b).map(|(a, b)| compute(a, b)).transpose());
        Ok(Arc::new(results.collect::<Result<StringViewArray>>()?))
    })
}

/// `replacement` as the library must get it, so that a `$` which names no group of `pattern` stays text.
fn library_replacement(pattern: &str, replacement: &str) -> Result<String> {
    static REFERENCE: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"\$(?:\$|(\d+)|\{(\w+)\}|(\w+))?"));
    if !replacement.contains('$') {
        return Ok(replacement.to_owned());
    }
    let invalid = |cause: &regex::Error| Error::invalid(cause.to_string());
    let groups = Regex::new(pattern).map_err(|cause| invalid(&cause))?;
    let is_group = |name: &&str| {
        name.parse().is_ok_and(|number: usize| number < groups.captures_len())
            || groups.capture_names().flatten().any(|other| other == *name)
    };
    let rewrite = |found: &Captures<'_>| match found
        .iter()
        .skip(1)
        .flatten()
        .map(|name| name.as_str())
        .find(is_group)
    {
        Some(name) => format!("${{{name}}}"),
        None if &found[0] == "$$" => found[0].to_owned(),
        None => format!("${}", &found[0]),
    };
    Ok(REFERENCE.as_ref().map_err(invalid)?.replace_all(replacement, rewrite).into_owned())
}

/// `replacement` with `\1` and `\&` as groups, and `\\` as one backslash, which the library then leaves alone.
fn without_backslashes(replacement: &str) -> String {
    /// The library finds no group of this name, and so writes nothing.
    const BACKSLASH: &str = "\\${_no_group}";
    let mut text = String::new();
    let mut rest = replacement;
    while let Some((before, after)) = rest.split_once('\\') {
        let after = after
            .strip_prefix('\\')
            .filter(|group| group.starts_with(|digit: char| digit.is_ascii_digit()))
            .unwrap_or(after);
        text.push_str(before);
        rest = match after.chars().next() {
            Some(group @ ('0'..='9' | '&')) => {
                text.push_str(&format!("${{{}}}", if group == '&' { '0' } else { group }));
                &after[1..]
            }
            _ => {
                text.push_str(BACKSLASH);
                after.strip_prefix('\\').unwrap_or(after)
            }
        };
    }
    text + rest
}

fn concat_ws(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [separator, values @ ..] = arguments else { return Ok(None) };
    let join = |separator: Vec<Expr>| {
        let mut parts = separator.clone();
        for value in values {
            parts.push(match element_of(value.data_type()) {
                // An array without a value adds nothing, not even a separator.
                Some(_) => {
                    let texts = functions
                        .library("array_compact", vec![value.clone().cast(&crate::types::list_of(&TEXT))])?;
                    Expr::with_each_once(vec![texts, separator[0].clone()], |operands| {
                        let is_empty = functions.library("empty", vec![operands[0].clone()])?;
                        Ok::<_, Error>(Expr::case(
                            [(is_empty, Expr::null(&TEXT))],
                            functions.library("array_to_string", operands)?,
                        ))
                    })?
                }
                None => value.clone().cast(&TEXT),
            });
        }
        functions.library(name, parts)
    };
    Expr::with_each_once(vec![separator.clone().cast(&TEXT)], join).map(Some)
}

/// `left || right`, of text, of bytes or of arrays.
pub(crate) fn concatenate(functions: &Functions, left: Expr, right: Expr) -> Result<Expr> {
    // As in PostgreSQL, `'{b,c}'` after an array is one too.
    let right = match super::nested::or_array_literal(right.clone()) {
        more if element_of(left.data_type()).is_some() && more != right => more.cast(left.data_type()),
        _ => right,
    };
    let depth =
        |value: &Expr| std::iter::successors(Some(value.data_type()), |list| element_of(list)).count() - 1;
    let is_null = left.data_type().is_null() || right.data_type().is_null();
    let name = match (depth(&left), depth(&right)) {
        (0, 0) => None,
        (a, b) if a == b || is_null => Some("array_concat"),
        (a, b) => Some(if a > b { "array_append" } else { "array_prepend" }),
    };
    if let Some(name) = name {
        return functions.library(name, vec![left, right]);
    }
    let types = [left.data_type(), right.data_type()];
    let is_binary = types.contains(&&DataType::BinaryView)
        && types.iter().all(|side| side.is_null() || **side == DataType::BinaryView);
    let data_type = if is_binary { DataType::BinaryView } else { TEXT };
    let routine = Routine::new("||", move |sides| {
        if !is_binary {
            return Ok(arrow::compute::kernels::concat_elements::concat_elements_dyn(&sides[0], &sides[1])?);
        }
        let pairs = sides[0].as_binary_view().iter().zip(sides[1].as_binary_view());
        Ok(Arc::new(pairs.map(|(a, b)| Some([a?, b?].concat())).collect::<BinaryViewArray>()))
    });
    Ok(Expr::routine(routine.infallible(), vec![left.cast(&data_type), right.cast(&data_type)], data_type))
}

/// The characters of a pattern, each with whether `escape` stood before it.
fn unescaped(pattern: &str, escape: &str) -> Result<Vec<(char, bool)>> {
    if escape.chars().count() > 1 {
        return Err(Error::invalid(format!("ESCAPE takes one character, not '{escape}'")));
    }
    let mut characters = pattern.chars();
    let mut parts = Vec::new();
    while let Some(character) = characters.next() {
        parts.push(match escape.starts_with(character) {
            true => (
                characters.next().ok_or_else(|| {
                    Error::invalid(format!("the pattern '{pattern}' ends in its escape character"))
                })?,
                true,
            ),
            false => (character, false),
        });
    }
    Ok(parts)
}

/// `text LIKE pattern ESCAPE escape`, or with `ignores_case` ILIKE. Without an escape character, it is the backslash.
pub(crate) fn like(text: Expr, pattern: Expr, escape: Option<Expr>, ignores_case: bool) -> Result<Expr> {
    let text = as_text(text, "LIKE")?;
    let mut pattern = as_text(pattern, "LIKE")?;
    if let Some(escape) = escape {
        let with_backslashes = of_two_texts("escape", |pattern, escape| {
            let part = |(character, is_escaped): (char, bool)| {
                let needs_escape = character == '\\' || (is_escaped && matches!(character, '%' | '_'));
                needs_escape.then_some('\\').into_iter().chain([character])
            };
            Ok(unescaped(pattern, escape)?.into_iter().flat_map(part).collect())
        });
        pattern = folded(Expr::routine(with_backslashes, vec![pattern, as_text(escape, "ESCAPE")?], TEXT));
    }
    if ignores_case {
        let routine = Routine::of_operands("ilike", |operands, rows| {
            let text = operands[0].expanded(rows)?;
            Ok(Arc::new(match &operands[1] {
                crate::logical::Operand::Constant(pattern) => {
                    arrow::compute::ilike(&text, &arrow::array::Scalar::new(pattern))
                }
                crate::logical::Operand::Values(patterns) => arrow::compute::ilike(&text, patterns),
            }?))
        });
        return Ok(Expr::routine(routine.infallible(), vec![text, pattern], DataType::Boolean));
    }
    let is_plain = pattern.as_text().is_some_and(|pattern| !pattern.contains(['%', '_', '\\']));
    Ok(Expr::condition(
        if is_plain { Function::Compare(Comparison::Equal) } else { Function::Like },
        vec![text, pattern],
    ))
}

/// `text SIMILAR TO pattern ESCAPE escape`.
pub(crate) fn similar_to(
    functions: &Functions,
    text: Expr,
    pattern: Expr,
    escape: Option<Expr>,
) -> Result<Expr> {
    let as_regex = of_two_texts("similar_to", |pattern, escape| {
        let mut is_in_brackets = false;
        let mut part = |(character, is_escaped): (char, bool)| match character {
            _ if is_escaped && character.is_ascii_alphabetic() => format!("\\{character}"),
            _ if is_escaped || character == '\\' => regex::escape(&character.to_string()),
            '[' | ']' => {
                is_in_brackets = character == '[';
                character.to_string()
            }
            _ if is_in_brackets => character.to_string(),
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            '.' | '^' | '$' => format!("\\{character}"),
            _ => character.to_string(),
        };
        Ok(format!(
            "(?s)^(?:{})$",
            unescaped(pattern, escape)?.into_iter().map(&mut part).collect::<String>()
        ))
    });
    let operands =
        vec![as_text(pattern, "SIMILAR TO")?, as_text(escape.unwrap_or(Expr::text("\\")), "ESCAPE")?];
    matches_regex(functions, text, folded(Expr::routine(as_regex, operands, TEXT)), false)
}

/// Whether a part of `text` matches the regular expression `pattern`.
pub(crate) fn matches_regex(
    functions: &Functions,
    text: Expr,
    pattern: Expr,
    ignores_case: bool,
) -> Result<Expr> {
    let [text, pattern] = [as_text(text, "a regular expression")?, as_text(pattern, "a regular expression")?];
    super::regexes::has_match(functions, text, pattern, ignores_case)
}
