//! Help for the shell's commands, for statements and for functions.

use lakebed_sql::internal::reference::{self, Entry};
use lakebed_table::{Error, Result};

use super::commands::COMMANDS;

/// A paragraph for each statement. Its first line has the words that ask for it.
const STATEMENTS: &str = include_str!("statements.txt");

/// The topics of each statement, and its help.
pub(super) fn statements() -> impl Iterator<Item = (std::str::Split<'static, &'static str>, &'static str)> {
    STATEMENTS
        .split("\n\n")
        .filter_map(|paragraph| paragraph.split_once('\n'))
        .map(|(topics, text)| (topics.split(", "), text.trim_end()))
}

fn of_function(entry: &Entry) -> String {
    let others = entry.names[1..].join(", ");
    let others = if others.is_empty() { others } else { format!("\n  It is also called {others}.") };
    let result = entry.result.map(|result| format!("  -- {result}")).unwrap_or_default();
    format!(
        "{}\n  {}{others}\n  {};{result}",
        entry.signatures().join("\n"),
        entry.sentence,
        entry.example_query()
    )
}

pub(super) fn text(topic: &str) -> Result<String> {
    if topic.is_empty() {
        let line = |(names, usage, purpose): &(&[&str], &str, &str)| {
            format!("{:<46}{purpose}\n", format!("{} {usage}", names[..names.len().min(2)].join(", ")))
        };
        let topics = Vec::from_iter(statements().filter_map(|(mut topics, _)| topics.next())).join(", ");
        return Ok(format!(
            "{}\n.help explains any function, and {topics}.",
            COMMANDS.iter().map(line).collect::<String>()
        ));
    }
    let words = Vec::from_iter(topic.trim_end_matches("()").split_whitespace()).join(" ").to_uppercase();
    let is_asked = |own: &str| own == words || own.starts_with(&format!("{words} "));
    let mut texts = Vec::from_iter(
        statements().filter(|(topics, _)| topics.clone().any(is_asked)).map(|(_, text)| text.to_owned()),
    );
    let name = words.to_lowercase();
    texts.extend(
        [reference::value_function(&name), reference::table_function(&name)]
            .into_iter()
            .flatten()
            .map(of_function),
    );
    if texts.is_empty() {
        return Err(Error::invalid(format!(
            "there is no help for {topic}; .help lists the statements, and .functions the functions"
        )));
    }
    Ok(texts.join("\n\n"))
}
