//! Look-ups whose texts differ only in their keys. Many clients write those into the text, and with parameters in their
//! place all such texts can share one plan.

const MAX_TEXT_BYTES: usize = 1024;
/// One of these, or the end of the text, must follow a key.
const AFTER_KEYS: [&str; 4] = ["AND", "OR", "ORDER", "LIMIT"];

/// A constant that a look-up compares something with.
#[derive(Debug, PartialEq)]
pub enum Key<'a> {
    /// A whole number that is not negative.
    Integer(i64),
    /// A string without quotes or backslashes in it.
    Text(&'a str),
}

/// The first word, number, quoted text or symbol of `text`, unless it could change what the rest means.
fn first_token(text: &str) -> Option<&str> {
    let length = match text.bytes().next()? {
        quote @ (b'\'' | b'"' | b'`') => text[1..].find(char::from(quote))? + 2,
        b'=' | b',' | b'.' | b'*' => 1,
        _ => text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len()),
    };
    Some(&text[..length]).filter(|token| !token.is_empty() && !token.contains('\\'))
}

/// `sql` with a parameter for each constant after `=` in its WHERE, and those constants. It is none unless the text is a
/// SELECT of nothing but names, constants and `=`.
pub fn keys_as_parameters(sql: &str) -> Option<(String, Vec<Key<'_>>)> {
    let (mut rest, mut tokens) = (Some(sql.trim()).filter(|sql| sql.len() <= MAX_TEXT_BYTES)?, Vec::new());
    rest.get(..7).filter(|start| start.eq_ignore_ascii_case("SELECT "))?;
    while !rest.is_empty() {
        let token = first_token(rest)?;
        let after = rest[token.len()..].trim_ascii_start();
        tokens.push((token, &rest[..rest.len() - after.len()]));
        rest = after;
    }
    // A constant before WHERE may be a part of the name of a column.
    let filter = tokens.iter().position(|(token, _)| token.eq_ignore_ascii_case("WHERE"))?;
    let (mut text, mut keys) = (String::with_capacity(sql.len() + 8), Vec::new());
    for (position, (token, with_spaces)) in tokens.iter().enumerate() {
        let ends_there =
            |(next, _): &(&str, _)| AFTER_KEYS.iter().any(|word| word.eq_ignore_ascii_case(next));
        let is_compared = position > filter
            && tokens[position - 1].0 == "="
            && tokens.get(position + 1).is_none_or(ends_there);
        let key = match token.strip_prefix('\'') {
            Some(quoted) => quoted.strip_suffix('\'').map(Key::Text),
            None => token.parse().ok().map(Key::Integer),
        };
        match key.filter(|_| is_compared) {
            Some(key) => {
                keys.push(key);
                text.extend([" $", &keys.len().to_string(), " "]);
            }
            None => text.push_str(with_spaces),
        }
    }
    (!keys.is_empty()).then_some((text, keys))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_constants_of_the_filter_become_parameters() {
        let (text, keys) =
            keys_as_parameters("select a = 1 FROM s.t where k=7 AND \"n = 2\" = 'x = 3' limit 4").unwrap();
        assert_eq!(text, "select a = 1 FROM s.t where k= $1 AND \"n = 2\" =  $2 limit 4");
        assert_eq!(keys, [Key::Integer(7), Key::Text("x = 3")]);
        for filter in [
            "k = 1.5",
            "k = 1e3",
            "k = 'it''s'",
            "k = 'a' 'b'",
            "k = x'00'",
            "k = 1 + 1",
            "k = '\\n'",
            "k = 1 -- 2",
            "k = $1",
        ] {
            assert_eq!(keys_as_parameters(&format!("SELECT a FROM t WHERE {filter}")), None, "{filter}");
        }
    }
}
