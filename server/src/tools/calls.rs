//! The tools of an agent, and the statement that each call stands for.

use lakebed_format::{Error, Result};
use lakebed_sql::Session;
use lakebed_syntax::compose::{quoted, string};
use lakebed_syntax::parse_path;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::bounded::{DEFAULT_ROWS, MAX_ROWS, bounded, bounded_change};

/// What `execute` runs. The other statements give rights, or can change what a stored query reads, as a view or a new
/// name does. That query would run later, and reach as far as its owner does.
const CHANGES: [&str; 8] =
    ["INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE TABLE", "CREATE TABLE", "DROP TABLE", "CREATE SCHEMA"];

/// What an agent may do beyond reading the lake. It never gets more than its user's rights.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct McpAccess {
    /// Whether it may change rows, and create and drop tables.
    pub allows_writes: bool,
    /// Whether it may read files, external catalogs and whatever else is outside the lake.
    pub allows_external_access: bool,
}

/// A tool as an agent is told of it.
pub(crate) struct Definition {
    pub name: &'static str,
    pub description: &'static str,
    /// The JSON Schema of its arguments.
    pub arguments: Map<String, Value>,
    pub only_reads: bool,
}

/// The tools that `access` allows.
pub(crate) fn definitions(access: McpAccess) -> Vec<Definition> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let tool = |name, description, required: &[&str], properties: Value| {
        let members = [
            ("type", json!("object")),
            ("properties", properties),
            ("required", json!(required)),
            ("additionalProperties", json!(false)),
        ];
        let arguments = members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Definition { name, description, arguments, only_reads: name != "execute" }
    };
    let name = text("A name as in SQL, such as orders or sales.public.orders.");
    let mut tools = vec![
        tool(
            "search",
            "Finds the tables, columns and other assets that have all the words in their name or comment. Without \
             words, it lists all assets.",
            &[],
            json!({"words": text("Words to look for, with spaces between them.")}),
        ),
        tool(
            "describe",
            "Gives the columns of a table or a view with their types and comments, and then its key, size and owner.",
            &["name"],
            json!({"name": name}),
        ),
        tool(
            "lineage",
            "Follows where the rows of a table or the values of a column come from, or where they go.",
            &["name"],
            json!({
                "name": name,
                "column": text("One of its columns."),
                "direction": {"type": "string", "enum": ["upstream", "downstream"], "default": "upstream"},
            }),
        ),
        tool(
            "explain",
            "Gives the plan of a query, without running it.",
            &["sql"],
            json!({"sql": text("A query.")}),
        ),
        tool(
            "query",
            "Runs one SELECT, SHOW, DESCRIBE or SUMMARIZE. A long result is cut, and then says so in \"truncated\". \
             Decimals and large integers come as strings, to keep their digits.",
            &["sql"],
            json!({
                "sql": text("One statement. Name a table by its schema and catalog unless it is in the default ones."),
                "max_rows": {"type": "integer", "minimum": 1, "maximum": MAX_ROWS, "default": DEFAULT_ROWS},
            }),
        ),
    ];
    tools.extend(access.allows_writes.then(|| {
        tool(
            "execute",
            "Runs and commits one statement that changes rows, creates or drops a table, or creates a schema.",
            &["sql"],
            json!({"sql": text("One statement.")}),
        )
    }));
    tools
}

/// A call of a tool.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Call {
    Search { words: Option<String> },
    Describe { name: String },
    Lineage { name: String, column: Option<String>, direction: Option<String> },
    Explain { sql: String },
    Query { sql: String, max_rows: Option<usize> },
    Execute { sql: String },
}

impl Call {
    pub fn parse(tool: &str, arguments: Map<String, Value>) -> Result<Self> {
        serde_json::from_value(json!({tool: arguments}))
            .map_err(|cause| Error::invalid(format!("the arguments of {tool}: {cause}")))
    }

    fn statement(&self) -> Result<String> {
        Ok(match self {
            Self::Search { words: Some(words) } if !words.trim().is_empty() => {
                format!("FROM search_catalog({})", string(words))
            }
            Self::Search { .. } => "FROM lakebed_system.catalog.assets".to_owned(),
            Self::Describe { name } => format!("DESCRIBE EXTENDED {}", quoted(&parse_path(name)?)),
            Self::Lineage { name, column, direction } => format!(
                "FROM lineage({}{}, direction => {})",
                string(name),
                column.as_ref().map(|column| format!(", {}", string(column))).unwrap_or_default(),
                string(direction.as_deref().unwrap_or("upstream"))
            ),
            Self::Explain { sql } => {
                // Parsing it alone also puts the position of a syntax error in the agent's own text.
                if Session::writes(sql)? {
                    return Err(Error::invalid("explain takes a query"));
                }
                format!("EXPLAIN {sql}")
            }
            Self::Query { sql, .. } | Self::Execute { sql } => sql.clone(),
        })
    }

    fn check_verb(&self, verb: &str, access: McpAccess) -> Result<()> {
        let refusal = match (self, access.allows_writes) {
            (Self::Execute { .. }, true) if CHANGES.contains(&verb) => return Ok(()),
            (Self::Execute { .. }, true) => format!("execute runs {}, and not {verb}", CHANGES.join(", ")),
            _ if verb == "SELECT" => return Ok(()),
            (_, true) if CHANGES.contains(&verb) => format!("this tool only reads; execute runs {verb}"),
            (_, true) => format!("no tool runs {verb}"),
            (_, false) => format!("this connection only reads, so it does not run {verb}"),
        };
        Err(Error::denied(refusal))
    }

    /// Runs it in `session`, which is for this call alone, and returns its answer in JSON.
    pub fn run(&self, session: &mut Session, access: McpAccess) -> Result<String> {
        let max_rows = match self {
            Self::Query { max_rows: None, .. } => DEFAULT_ROWS,
            Self::Query { max_rows: Some(rows @ 1..=MAX_ROWS), .. } => *rows,
            Self::Query { .. } => return Err(Error::invalid(format!("max_rows is from 1 to {MAX_ROWS}"))),
            _ => MAX_ROWS,
        };
        let sql = self.statement()?;
        self.check_verb(&Session::summary(&sql)?.verb, access)?;
        if !access.allows_external_access {
            session.execute("SET external_access = false")?;
        }
        let output = session.execute(&sql)?;
        match self {
            Self::Execute { .. } => bounded_change(output),
            _ => bounded(output, max_rows),
        }
    }
}
