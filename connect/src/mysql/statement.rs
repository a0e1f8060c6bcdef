//! What a statement in the binlog does to a table. Only rows are logged exactly, so any doubt means a new copy.

/// The effect of a statement on one table.
#[derive(Debug, PartialEq)]
pub(super) enum Effect {
    None,
    Truncates,
    Unknown,
}

/// These change no row and no column of a table that exists.
const HARMLESS: [&str; 9] =
    ["analyze", "create", "flush", "grant", "optimize", "release", "revoke", "savepoint", "set"];

/// The statement without the comments before it, and with one space between its words.
pub(super) fn plain(sql: &str) -> String {
    let mut rest = sql.trim_start();
    loop {
        rest = match rest.get(..2) {
            // The server runs the text of a comment that starts with a mark.
            Some("/*") if !rest.starts_with("/*!") && !rest.starts_with("/*M!") => rest.split_once("*/"),
            _ if rest.starts_with("-- ") || rest.starts_with('#') => rest.split_once('\n'),
            _ => return Vec::from_iter(rest.split_whitespace()).join(" "),
        }
        .map_or("", |(_, rest)| rest.trim_start());
    }
}

fn mentions(text: &str, name: &str) -> bool {
    let is_of_word = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
    let name = Vec::from_iter(name.to_lowercase().split_whitespace()).join(" ");
    [name.replace('`', "``"), name.replace('"', "\"\""), name].iter().any(|name| {
        text.match_indices(name.as_str()).any(|(start, _)| {
            !text[..start].ends_with(is_of_word) && !text[start + name.len()..].starts_with(is_of_word)
        })
    })
}

/// The effect on `database.table` of a [plain] statement that ran in `current`.
pub(super) fn effect(statement: &str, current: &str, database: &str, table: &str) -> Effect {
    let (lowered, words) = (statement.to_lowercase(), Vec::from_iter(statement.split(' ')));
    let is_word =
        |position: usize, word: &str| words.get(position).is_some_and(|own| own.eq_ignore_ascii_case(word));
    let is_harmless = HARMLESS.iter().any(|verb| is_word(0, verb))
        && !lowered.starts_with("create or replace table")
        && !lowered.starts_with("set statement");
    // The one table that the statement is about, if its name is simple.
    let target = words.get(if is_word(1, "table") { 2 } else { 1 }).map(|name| name.replace('`', ""));
    let target =
        target.filter(|name| name.chars().all(|letter| letter.is_alphanumeric() || "_$.".contains(letter)));
    let target = target.as_ref().map(|name| name.split_once('.').unwrap_or((current, name)));
    let is_simple = table.chars().all(|letter| letter.is_alphanumeric() || "_$".contains(letter))
        && !["if ", " . ", ". ", " .", "exchange", "rename"].iter().any(|word| lowered.contains(word));
    let alters_another = is_word(0, "alter")
        && is_word(1, "table")
        && is_simple
        && target.is_some_and(|(_, name)| !name.eq_ignore_ascii_case(table));
    let is_whole = words.len() == 2 + usize::from(is_word(1, "table"));
    match target {
        _ if is_harmless || alters_another => Effect::None,
        Some(target) if is_word(0, "truncate") && is_whole && target == (database, table) => {
            Effect::Truncates
        }
        _ if mentions(&lowered, table)
            && (current.eq_ignore_ascii_case(database) || mentions(&lowered, database)) =>
        {
            Effect::Unknown
        }
        _ => Effect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_that_may_change_the_table_count() {
        let cases = [
            ("shop", "/* app */ TRUNCATE  TABLE `orders`", Effect::Truncates),
            ("other", "truncate shop.orders", Effect::Truncates),
            ("other", "TRUNCATE orders", Effect::None),
            ("shop", "TRUNCATE other.orders", Effect::Unknown),
            ("shop", "TRUNCATE orders_2", Effect::None),
            ("shop", "ALTER TABLE orders DROP PARTITION p0", Effect::Unknown),
            ("shop", "ALTER TABLE IF EXISTS orders TRUNCATE PARTITION p0", Effect::Unknown),
            ("shop", "ALTER TABLE users ADD orders INT", Effect::None),
            ("shop", "ALTER TABLE old EXCHANGE PARTITION p0 WITH TABLE orders", Effect::Unknown),
            ("shop", "RENAME TABLE orders TO old, new TO orders", Effect::Unknown),
            ("", "/*!40000 UPDATE `shop`.`orders` SET n = 1 */", Effect::Unknown),
            ("shop", "CREATE INDEX by_day ON orders (day)", Effect::None),
            ("shop", "CREATE OR REPLACE TABLE orders (id INT)", Effect::Unknown),
        ];
        for (current, sql, expected) in cases {
            assert_eq!(effect(&plain(sql), current, "shop", "orders"), expected, "{sql}");
        }
    }
}
