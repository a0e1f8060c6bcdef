//! Divides text into statements, as it arrives.

/// Collects text, and gives out each statement once its `;` is there.
///
/// ```
/// let mut script = lakebed_syntax::Script::default();
/// script.push("SELECT ';'; SELECT");
/// assert_eq!(script.next_statement().as_deref(), Some("SELECT ';'"));
/// assert_eq!(script.next_statement(), None);
/// script.push(" 2 -- two");
/// assert_eq!(script.finish().as_deref(), Some("SELECT 2 -- two"));
/// ```
#[derive(Debug, Default)]
pub struct Script {
    text: String,
    /// Where the next statement starts, and how far it has been scanned.
    start: usize,
    scanned: usize,
    state: State,
    has_words: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Code,
    Quoted(u8),
    /// In `E'…'`, where a backslash escapes.
    Escaped,
    /// In `$$…$$`.
    Dollars,
    /// In `file:///data/*.csv`.
    Url,
    LineComment,
    BlockComment(usize),
}

impl Script {
    /// Adds text.
    pub fn push(&mut self, text: &str) {
        self.text.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        self.text.push_str(if self.text.is_empty() { text.trim_start_matches('\u{feff}') } else { text });
    }

    /// The next whole statement, without its `;`.
    pub fn next_statement(&mut self) -> Option<String> {
        loop {
            let (before, rest) = self.text.as_bytes().split_at(self.scanned);
            let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            let (state, length) = match (self.state, rest) {
                // A token of two bytes may be only half there.
                (_, [])
                | (
                    State::Code | State::BlockComment(_) | State::Dollars | State::Escaped,
                    [b'-' | b'/' | b'*' | b'$' | b'\\'],
                ) => return None,
                (State::Code, [b';', ..]) => {
                    let statement = self.text[self.start..self.scanned].trim().to_owned();
                    self.scanned += 1;
                    self.start = self.scanned;
                    if std::mem::take(&mut self.has_words) {
                        return Some(statement);
                    }
                    continue;
                }
                (State::Code, [b'/', b'/', ..]) if before.ends_with(b"file:") => (State::Url, 2),
                (State::Url, [byte, ..]) if byte.is_ascii_whitespace() || *byte == b';' => (State::Code, 0),
                (State::Code, [b'-', b'-', ..]) => (State::LineComment, 2),
                (State::Code, [b'/', b'*', ..]) => (State::BlockComment(1), 2),
                (State::Code, [byte, after @ ..]) => {
                    self.has_words |= !byte.is_ascii_whitespace();
                    match (byte, before) {
                        (b'\'', [earlier @ .., b'e' | b'E']) if !earlier.last().is_some_and(is_word) => {
                            (State::Escaped, 1)
                        }
                        (b'\'' | b'"' | b'`', _) => (State::Quoted(*byte), 1),
                        (b'$', _) if after.starts_with(b"$") && !before.last().is_some_and(is_word) => {
                            (State::Dollars, 2)
                        }
                        _ => (State::Code, 1),
                    }
                }
                (State::Quoted(quote), [byte, ..]) if *byte == quote => (State::Code, 1),
                (State::Escaped, [b'\\', _, ..] | [b'\'', b'\'', ..]) => (State::Escaped, 2),
                (State::Escaped, [b'\'', ..]) | (State::LineComment, [b'\n', ..]) => (State::Code, 1),
                (State::Dollars, [b'$', b'$', ..]) | (State::BlockComment(1), [b'*', b'/', ..]) => {
                    (State::Code, 2)
                }
                (State::BlockComment(depth), [b'*', b'/', ..]) => (State::BlockComment(depth - 1), 2),
                (State::BlockComment(depth), [b'/', b'*', ..]) => (State::BlockComment(depth + 1), 2),
                (state, _) => (state, 1),
            };
            (self.state, self.scanned) = (state, self.scanned + length);
        }
    }

    /// All statements of a whole text.
    pub fn split(text: &str) -> Vec<String> {
        let mut script = Self::default();
        script.push(text);
        let mut statements = Vec::from_iter(std::iter::from_fn(|| script.next_statement()));
        statements.extend(script.finish());
        statements
    }

    /// Whether a statement or a comment has begun and not ended.
    pub fn is_pending(&self) -> bool {
        self.has_words
            || matches!(self.state, State::BlockComment(_))
            || (self.state == State::Code && self.scanned < self.text.len())
    }

    /// The last statement, which needs no `;`. Call it once [`next_statement`](Self::next_statement) has no more.
    pub fn finish(self) -> Option<String> {
        self.is_pending().then(|| self.text[self.start..].trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_end_at_the_same_places_however_the_text_arrives() {
        let expected = [
            "a 'it''s;' \"x;\" `y;`",
            "-- c;\nb /* ; /* ; */ ; */ é",
            "E'\\';' $$;$$ t$$x",
            "PUT file:///a/*.csv",
            "1 - 2 /",
        ];
        let text = format!("\u{feff};{}", expected.join(" ; /* nothing */;\n"));
        for piece_length in [1, 2, 3, 1000] {
            let (mut script, mut found) = (Script::default(), Vec::new());
            for piece in text.chars().collect::<Vec<_>>().chunks(piece_length) {
                script.push(&piece.iter().collect::<String>());
                found.extend(std::iter::from_fn(|| script.next_statement()));
            }
            found.extend(script.finish());
            assert_eq!(found, expected);
        }
    }
}
