//! Functions that take text apart by a regular expression.

use arrow::array::AsArray;
use arrow::datatypes::DataType::Int64;
use lakebed_format::{Error, Result};
use regex::{Captures, Regex};

use super::Entry;
use super::rowwise::by_pattern;
use crate::logical::Expr;
use crate::types::TEXT;

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["regexp_extract"], |functions, name, arguments| {
        if let [text, pattern, Expr::Literal(names)] = arguments
            && let Some(names) = names.0.as_list_opt::<i32>().map(|names| names.value(0))
            && let Some(names) = names.as_string_view_opt()
        {
            let field = |(field, group): (Option<&str>, i64)| {
                let value =
                    functions.call(name, vec![text.clone(), pattern.clone(), Expr::integer(group)])?;
                Ok((field.map(str::to_owned), value))
            };
            return super::nested::structure(names.iter().zip(1..).map(field).collect::<Result<_>>()?)
                .map(Some);
        }
        Ok(by_pattern(name, &with_single_backslashes(arguments), &[TEXT, TEXT, Int64], |row| {
            let regex = row.regex(row.text(1))?;
            let group = group_of(&regex, row.integer(2))?;
            Ok(Some(regex.captures(row.text(0)).map_or("", |found| text_of(&found, group)).to_owned()))
        }))
    }),
    (&["regexp_match_all"], |_, name, arguments| {
        Ok(by_pattern(name, arguments, &[TEXT, TEXT], |row| {
            let regex = row.regex(row.text(1))?;
            let groups = |found: Captures<'_>| {
                let groups = found.iter().skip(usize::from(found.len() > 1));
                Vec::from_iter(groups.map(|group| group.map(|group| group.as_str().to_owned())))
            };
            Ok(Some(Vec::from_iter(regex.captures_iter(row.text(0)).map(groups))))
        }))
    }),
    (&["regexp_like", "regexp_count", "regexp_instr"], |functions, name, arguments| {
        let mut arguments = arguments.to_vec();
        arguments
            .get_mut(1)
            .into_iter()
            .for_each(|pattern| *pattern = escaped_twice(pattern).unwrap_or(pattern.clone()));
        match &arguments[..] {
            [text, pattern]
                if name == "regexp_like"
                    && pattern.data_type().is_string()
                    && text.data_type().is_string() =>
            {
                has_match(functions, text.clone(), pattern.clone(), false).map(Some)
            }
            _ => functions.library(name, arguments).map(Some),
        }
    }),
    (&["regexp_extract_all"], |_, name, arguments| {
        Ok(by_pattern(name, &with_single_backslashes(arguments), &[TEXT, TEXT, Int64], |row| {
            let regex = row.regex(row.text(1))?;
            let group = group_of(&regex, row.integer(2))?;
            Ok(Some(Vec::from_iter(
                regex.captures_iter(row.text(0)).map(|found| text_of(&found, group).to_owned()),
            )))
        }))
    }),
    (&["regexp_substr"], |_, name, arguments| {
        Ok(by_pattern(
            name,
            &with_single_backslashes(arguments),
            &[TEXT, TEXT, Int64, Int64, TEXT, Int64],
            |row| {
                let regex = row.regex(&with_flags(row.text(1), row.text(4))?)?;
                let [Ok(start), Ok(occurrence)] =
                    [2, 3].map(|position| usize::try_from(row.integer(position).saturating_sub(1)))
                else {
                    return Err(Error::invalid("the start and the occurrence of regexp_substr count from 1"));
                };
                let group = group_of(
                    &regex,
                    if regex.captures_len() == 1 { row.integer(5).min(0) } else { row.integer(5) },
                )?;
                let text = row.text(0);
                let rest = text.char_indices().nth(start).map_or("", |(offset, _)| &text[offset..]);
                Ok(regex
                    .captures_iter(rest)
                    .nth(occurrence)
                    .and_then(|found| Some(found.get(group)?.as_str().to_owned())))
            },
        ))
    }),
    (&["regexp_split_to_array"], |_, name, arguments| {
        Ok(by_pattern(name, arguments, &[TEXT, TEXT], |row| {
            Ok(Some(pieces(&*row.regex(row.text(1))?, row.text(0), usize::MAX)))
        }))
    }),
    (&["split"], |_, name, arguments| {
        Ok(by_pattern(name, &with_single_backslashes(arguments), &[TEXT, TEXT, Int64], |row| {
            let separator = row.text(1);
            let is_regex = separator.len() > 1
                && (separator.contains('\\')
                    || separator.find('[').is_some_and(|at| separator[at..].contains(']'))
                    || separator == " +");
            let regex = if is_regex { row.regex(separator) } else { row.regex(&regex::escape(separator)) }?;
            let limit = usize::try_from(row.integer(2)).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
            Ok(Some(pieces(&regex, row.text(0), limit)))
        }))
    }),
];

/// Whether a part of `text` matches `pattern`. The library would keep every pattern of a column compiled at once.
pub(super) fn has_match(
    functions: &super::Functions,
    text: Expr,
    pattern: Expr,
    ignores_case: bool,
) -> Result<Expr> {
    let (flags, arguments) = (if ignores_case { "i" } else { "" }, [text, pattern]);
    let own = by_pattern(&format!("regexp_like[{flags}]"), &arguments, &[TEXT, TEXT], move |row| {
        let regex =
            if ignores_case { row.regex(&with_flags(row.text(1), flags)?) } else { row.regex(row.text(1)) };
        Ok(Some(regex?.is_match(row.text(0))))
    });
    match own.filter(|_| !arguments[1].is_constant()) {
        Some(own) => Ok(own),
        None => functions.library(
            "regexp_like",
            arguments.into_iter().chain(ignores_case.then(|| Expr::text(flags))).collect(),
        ),
    }
}

/// Spark, MySQL and Snowflake write each backslash of a string twice, so a literal pattern in which all come in
/// pairs is read as they read it.
pub(crate) fn single_backslashes(pattern: Expr) -> Expr {
    let is_doubled = |text: &&str| !text.replace("\\\\", "").contains('\\');
    let halved = pattern.as_text().filter(is_doubled).map(|text| text.replace("\\\\", "\\"));
    halved.filter(|text| Regex::new(text).is_ok()).map_or(pattern, |text| Expr::text(&text))
}

/// Like [`single_backslashes`], for the functions in which PostgreSQL's `CORP\\dave` has a backslash. It is `None` unless
/// the pattern shows that its writer meant a class, as in `\\d+`, or an escaped dot.
pub(super) fn escaped_twice(pattern: &Expr) -> Option<Expr> {
    let is_class = |after: &str| {
        let mut letters = after.chars();
        match (letters.next(), letters.next()) {
            (Some('d' | 'D' | 's' | 'S' | 'w' | 'W'), next) => !next.is_some_and(char::is_alphanumeric),
            (Some('.'), next) => !matches!(next, Some('*' | '+')),
            _ => false,
        }
    };
    let halved = single_backslashes(pattern.clone());
    (pattern.as_text()?.split("\\\\").skip(1).any(is_class) && halved != *pattern).then_some(halved)
}

/// `regexp_replace` with a start, an occurrence and flags. The replacement is in the spelling of `regex`.
pub(super) fn replace_occurrence(name: &str, arguments: &[Expr]) -> Option<Expr> {
    by_pattern(name, arguments, &[TEXT, TEXT, TEXT, Int64, Int64, TEXT], |row| {
        let regex = row.regex(&with_flags(row.text(1), row.text(5))?)?;
        let (Ok(start), Ok(occurrence)) =
            (usize::try_from(row.integer(3).saturating_sub(1)), usize::try_from(row.integer(4)))
        else {
            return Err(Error::invalid(
                "the start of regexp_replace counts from 1, and its occurrence from 1 or is 0",
            ));
        };
        let text = row.text(0);
        let (head, rest) =
            text.split_at(text.char_indices().nth(start).map_or(text.len(), |(offset, _)| offset));
        let mut count = 0;
        let replace = |found: &Captures<'_>| {
            count += 1;
            let mut replaced = String::new();
            found.expand(
                if occurrence == 0 || occurrence == count { row.text(2) } else { "$0" },
                &mut replaced,
            );
            replaced
        };
        Ok(Some(head.to_owned() + &regex.replace_all(rest, replace)))
    })
}

fn with_single_backslashes(arguments: &[Expr]) -> Vec<Expr> {
    let argument = |(position, value): (usize, &Expr)| {
        if position == 1 { single_backslashes(value.clone()) } else { value.clone() }
    };
    arguments.iter().enumerate().map(argument).collect()
}

fn group_of(regex: &Regex, group: i64) -> Result<usize> {
    let known = usize::try_from(group).ok().filter(|group| *group < regex.captures_len());
    known.ok_or_else(|| Error::invalid(format!("the regular expression '{regex}' has no group {group}")))
}

fn text_of<'t>(found: &Captures<'t>, group: usize) -> &'t str {
    found.get(group).map_or("", |part| part.as_str())
}

fn with_flags(pattern: &str, flags: &str) -> Result<String> {
    let flag = |letter: char| match letter {
        'i' | 'm' | 's' => Ok(format!("(?{letter})")),
        'c' => Ok("(?-i)".to_owned()),
        'e' => Ok(String::new()),
        _ => Err(Error::invalid(format!(
            "'{letter}' is no flag of a regular expression; c, e, i, m and s are"
        ))),
    };
    Ok(flags.chars().map(flag).collect::<Result<String>>()? + pattern)
}

/// At most `limit` pieces of `text`. An empty match at either end divides nothing.
fn pieces(separator: &Regex, text: &str, limit: usize) -> Vec<String> {
    let divides = |found: &regex::Match<'_>| !found.is_empty() || (1..text.len()).contains(&found.start());
    let mut start = 0;
    let mut pieces = Vec::new();
    for found in separator.find_iter(text).filter(divides).take(limit - 1) {
        pieces.push(text[start..found.start()].to_owned());
        start = found.end();
    }
    pieces.push(text[start..].to_owned());
    pieces
}
