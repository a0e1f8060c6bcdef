//! Checks a JSON document and finds the values at several paths, in one pass.

use lakebed_query::kernels::json_string_stop;

use super::Cell;

/// One step of a path: to the member of an object with a key, or to the element of an array at an index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PathStep {
    /// The key, if the step applies to objects.
    pub key: Option<String>,
    /// The index, counted from 0, if it applies to arrays.
    pub index: Option<usize>,
}

/// Paths to look for.
#[derive(Debug, Default)]
pub struct Paths {
    /// The positions of the paths that end here, and of those that end here or further down.
    ending: Vec<usize>,
    within: Vec<usize>,
    members: Vec<(String, Self)>,
    elements: Vec<(usize, Self)>,
}

fn branch<K: PartialEq>(branches: &mut Vec<(K, Paths)>, key: K) -> &mut Paths {
    let place = branches.iter().position(|(known, _)| *known == key).unwrap_or(branches.len());
    if place == branches.len() {
        branches.push((key, Paths::default()));
    }
    &mut branches[place].1
}

impl Paths {
    /// A path has at most so many steps, and at most so many that apply to both objects and arrays.
    const MAX_STEPS: usize = 64;
    const MAX_FORKS: usize = 4;

    /// The tree of `paths`, unless one is too long for that.
    pub fn new(paths: &[Vec<PathStep>]) -> Option<Self> {
        let mut root = Self::default();
        for (position, path) in paths.iter().enumerate() {
            let forks = path.iter().filter(|step| step.key.is_some() && step.index.is_some()).count();
            (path.len() <= Self::MAX_STEPS && forks <= Self::MAX_FORKS).then_some(())?;
            root.insert(position, path);
        }
        Some(root)
    }

    fn insert(&mut self, position: usize, path: &[PathStep]) {
        self.within.push(position);
        let Some((step, rest)) = path.split_first() else { return self.ending.push(position) };
        step.key.iter().for_each(|key| branch(&mut self.members, key.clone()).insert(position, rest));
        step.index.iter().for_each(|&index| branch(&mut self.elements, index).insert(position, rest));
    }

    /// Puts the value at each path into `found`, and returns whether `text` is JSON. If it is not, no path has a value.
    /// Of two members with one key, the last counts.
    pub fn locate<'a>(&self, text: &'a str, found: &mut [Cell<'a>]) -> bool {
        found.fill(Cell::ABSENT);
        let mut reader = Reader { text, bytes: text.as_bytes(), at: 0 };
        let is_json = reader.follow(self, found).is_some() && reader.peek().is_none();
        if !is_json {
            found.fill(Cell::ABSENT);
        }
        is_json
    }
}

/// Calls `part` with the JSON of each key and value in `text`, which must be an object or an array within `brackets`.
/// The keys of an array's elements are empty.
#[inline(always)]
pub(super) fn each_part<'a>(
    text: &'a str,
    brackets: [u8; 2],
    mut part: impl FnMut(&'a str, Cell<'a>),
) -> Option<()> {
    let mut reader = Reader { text, bytes: text.as_bytes(), at: 0 };
    reader.takes(brackets[0]).then_some(())?;
    let mut has_more = !reader.takes(brackets[1]);
    while has_more {
        let key = if brackets[0] == b'{' { &text[reader.key()?.0] } else { "" };
        part(key, reader.value()?);
        has_more = reader.takes(b',');
        (has_more || reader.takes(brackets[1])).then_some(())?;
    }
    reader.peek().is_none().then_some(())
}

/// The one value that `text` is.
pub(super) fn whole(text: &str) -> Option<Cell<'_>> {
    let mut reader = Reader { text, bytes: text.as_bytes(), at: 0 };
    reader.value().filter(|_| reader.peek().is_none())
}

/// Its methods give `None` where the text is no JSON.
struct Reader<'a> {
    text: &'a str,
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// The next byte that is no white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\n' | b'\t' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn takes(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// Steps over the rest of a string, and returns whether it has an escape.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        let mut has_escape = false;
        loop {
            self.at = json_string_stop(self.bytes, self.at) + 1;
            match self.bytes.get(self.at - 1..)? {
                [b'"', ..] => return Some(has_escape),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 1,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => self.at += 5,
                _ => return None,
            }
            has_escape = true;
        }
    }

    /// Steps over a key and its colon. Returns the key with its quotes, and whether it has an escape.
    #[inline(always)]
    fn key(&mut self) -> Option<(std::ops::Range<usize>, bool)> {
        self.takes(b'"').then_some(())?;
        let (start, has_escape) = (self.at - 1, self.string()?);
        let key = start..self.at;
        self.takes(b':').then_some((key, has_escape))
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.bytes.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }

    /// Steps over the next byte if it is one of `wanted`, with no white space before it.
    #[inline(always)]
    fn takes_one_of(&mut self, wanted: [u8; 2]) -> bool {
        let is_next = self.bytes.get(self.at).is_some_and(|byte| wanted.contains(byte));
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.takes_one_of(*b"--");
        if !self.takes_one_of(*b"00") {
            self.digits()?;
        }
        if self.takes_one_of(*b"..") {
            self.digits()?;
        }
        if self.takes_one_of(*b"eE") {
            self.takes_one_of(*b"+-");
            self.digits()?;
        }
        Some(())
    }

    /// Steps over a value that is no object and no array, and that starts with `first`.
    #[inline(always)]
    fn scalar(&mut self, first: u8) -> Option<()> {
        let word: &[u8] = match first {
            b'"' => {
                self.at += 1;
                return self.string().map(drop);
            }
            b't' => b"true",
            b'f' => b"false",
            b'n' => b"null",
            _ => return self.number(),
        };
        self.bytes[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'{' | b'[' => self.skip_nested(),
            first => self.scalar(first),
        }
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Cell<'a>> {
        self.peek()?;
        let start = self.at;
        self.skip().map(|()| Cell::json(&self.text[start..self.at]))
    }

    /// It does not recurse, so any depth is safe.
    fn skip_nested(&mut self) -> Option<()> {
        // The byte that closes the innermost object or array, and those of the ones around it.
        let (mut closer, mut outer) = (None, Vec::new());
        loop {
            match self.peek()? {
                opener @ (b'{' | b'[') => {
                    self.at += 1;
                    let own = if opener == b'{' { b'}' } else { b']' };
                    if !self.takes(own) {
                        outer.extend(closer.replace(own));
                        if own == b'}' {
                            self.key()?;
                        }
                        continue;
                    }
                }
                first => self.scalar(first)?,
            }
            loop {
                let Some(own) = closer else { return Some(()) };
                if self.takes(b',') {
                    if own == b'}' {
                        self.key()?;
                    }
                    break;
                }
                self.takes(own).then_some(())?;
                closer = outer.pop();
            }
        }
    }

    /// Steps over a value, and notes what `paths` lead to within it.
    fn follow(&mut self, paths: &Paths, found: &mut [Cell<'a>]) -> Option<()> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'{' if !paths.members.is_empty() => self.members(&paths.members, found),
            b'[' if !paths.elements.is_empty() => self.elements(&paths.elements, found),
            _ => self.skip(),
        }?;
        paths.ending.iter().for_each(|&position| found[position] = Cell::json(&self.text[start..self.at]));
        Some(())
    }

    fn members(&mut self, wanted: &[(String, Paths)], found: &mut [Cell<'a>]) -> Option<()> {
        self.at += 1;
        if self.takes(b'}') {
            return Some(());
        }
        loop {
            let (key, has_escape) = self.key()?;
            let branch = if has_escape {
                let key = Cell::json(&self.text[key]).text();
                wanted.iter().find(|(name, _)| *name == key)
            } else {
                let key = &self.bytes[key.start + 1..key.end - 1];
                wanted.iter().find(|(name, _)| name.len() == key.len() && name.as_bytes().iter().eq(key))
            };
            match branch {
                Some((_, paths)) => {
                    paths.within.iter().for_each(|&position| found[position] = Cell::ABSENT);
                    self.follow(paths, found)
                }
                None => self.skip(),
            }?;
            if !self.takes(b',') {
                return self.takes(b'}').then_some(());
            }
        }
    }

    fn elements(&mut self, wanted: &[(usize, Paths)], found: &mut [Cell<'a>]) -> Option<()> {
        self.at += 1;
        if self.takes(b']') {
            return Some(());
        }
        for position in 0.. {
            match wanted.iter().find(|(index, _)| *index == position) {
                Some((_, paths)) => self.follow(paths, found),
                None => self.skip(),
            }?;
            if !self.takes(b',') {
                break;
            }
        }
        self.takes(b']').then_some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;
    use serde_json::value::RawValue;

    use super::super::json;
    use super::*;

    fn document(rng: &mut Rng, depth: usize) -> String {
        const KEYS: [&str; 5] = [r#""a""#, r#""b""#, r#""\u0061""#, r#""0""#, r#""é\n""#];
        const SCALARS: [&str; 9] = [
            "null",
            "true",
            "0",
            "-12.5e+3",
            "1E9",
            r#""""#,
            r#""x\"\\y""#,
            r#""\ud800""#,
            r#""a longer text, with {braces}""#,
        ];
        let count = rng.usize(..4);
        match rng.usize(..if depth == 0 { 1 } else { 3 }) {
            0 => SCALARS[rng.usize(..SCALARS.len())].to_owned(),
            1 => format!("[{} ]", Vec::from_iter((0..count).map(|_| document(rng, depth - 1))).join(",")),
            _ => {
                let member = |_| format!("{}\t: {}", KEYS[rng.usize(..KEYS.len())], document(rng, depth - 1));
                format!("{{{}}}", Vec::from_iter((0..count).map(member)).join(", "))
            }
        }
    }

    fn parsed(text: &str) -> Option<Cell<'_>> {
        serde_json::from_str::<&RawValue>(text).ok().map(|value| Cell::json(value.get()))
    }

    fn parsed_members(text: &str) -> Option<BTreeMap<String, Cell<'_>>> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        Some(members.into_iter().map(|(key, value)| (key, Cell::json(value.get()))).collect())
    }

    fn parsed_elements(text: &str) -> Option<Vec<Cell<'_>>> {
        let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        Some(elements.into_iter().map(|value| Cell::json(value.get())).collect())
    }

    /// Follows `path` with `serde_json`.
    fn model<'a>(value: Cell<'a>, path: &[PathStep]) -> Option<Cell<'a>> {
        path.iter().try_fold(value, |value, step| {
            let member = || parsed_members(value.raw)?.remove(step.key.as_ref()?);
            member().or_else(|| parsed_elements(value.raw)?.get(step.index?).copied())
        })
    }

    #[test]
    fn paths_lead_where_serde_json_says() {
        let (mut rng, mut hits, mut refusals) = (Rng::with_seed(1), 0, 0);
        for _ in 0..20_000 {
            let mut text: Vec<char> = document(&mut rng, 3).chars().collect();
            if rng.bool() {
                let at = rng.usize(..text.len());
                let other = rng.choice(Vec::from_iter("{}[]\",:\\0-.e u\né".chars())).filter(|_| rng.bool());
                text.splice(at..at + usize::from(rng.bool()), other);
            }
            let text = String::from_iter(text);
            let steps = [
                (Some("a"), None),
                (Some("b"), None),
                (Some("é\n"), None),
                (Some("0"), Some(0)),
                (None, Some(1)),
            ];
            let mut path = |_| {
                let step = |(key, index): (Option<&str>, _)| PathStep { key: key.map(str::to_owned), index };
                (0..rng.usize(..4)).map(|_| step(steps[rng.usize(..steps.len())])).collect()
            };
            let paths: Vec<Vec<PathStep>> = (0..4).map(&mut path).collect();
            let mut found = [Cell::NULL; 4];
            let whole = parsed(&text);
            assert_eq!(json::value(&text), whole, "{text}");
            assert_eq!(json::elements(&text), parsed_elements(&text), "{text}");
            let by_key = |members: json::Members<'_>| {
                BTreeMap::from_iter(
                    members.into_iter().map(|(key, value)| (key.into_owned(), value.raw.to_owned())),
                )
            };
            let expected = parsed_members(&text)
                .map(|members| members.into_iter().map(|(key, value)| (key.into(), value)).collect());
            assert_eq!(json::members(&text).map(by_key), expected.map(by_key), "{text}");
            assert_eq!(Paths::new(&paths).unwrap().locate(&text, &mut found), whole.is_some(), "{text}");
            for (path, found) in paths.iter().zip(found) {
                assert_eq!(
                    found,
                    whole.and_then(|whole| model(whole, path)).unwrap_or(Cell::ABSENT),
                    "{path:?} of {text}"
                );
                hits += usize::from(!path.is_empty() && found != Cell::ABSENT);
            }
            refusals += usize::from(whole.is_none());
        }
        assert!(hits > 1000 && refusals > 1000, "{hits} {refusals}");
    }
}
