//! A result that is cut to what an agent can take, and says so.

use lakebed_format::{Error, Result};
use lakebed_sql::Output;
use lakebed_table::Batches;
use serde_json::json;

use crate::json_rows;

pub(super) const DEFAULT_ROWS: usize = 200;
pub(super) const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 100_000;
/// The rest is for the end of the text, with its note.
const MAX_ROW_BYTES: usize = MAX_BYTES - 300;
const MAX_MESSAGE_BYTES: usize = 4_000;

/// `output` in JSON, with at most `max_rows` whole rows.
pub(super) fn bounded(output: Output, max_rows: usize) -> Result<String> {
    match output {
        Output::Rows(batches) => first_rows(batches, max_rows),
        Output::Done { message, rows, .. } => Ok(json!({"message": message, "row_count": rows}).to_string()),
        _ => Err(Error::unsupported("the result of this statement")),
    }
}

/// What a committed change has given. Its rows are left out, since a cut result would look as if it were incomplete.
pub(super) fn bounded_change(output: Output) -> Result<String> {
    let Output::Rows(batches) = output else { return bounded(output, 0) };
    let rows = batches.map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>()?;
    Ok(json!({"message": "the change is committed; query gives its rows", "row_count": rows}).to_string())
}

fn first_rows(batches: Batches, max_rows: usize) -> Result<String> {
    let (mut text, mut count) = (json_rows::start(batches.schema()), 0);
    if text.len() > MAX_ROW_BYTES {
        return Err(Error::invalid(
            "the result has too many columns, or too long names, to be shown; select fewer",
        ));
    }
    let cut = |text: &str, count: usize, limit: String| {
        let note = json!(format!("The result has more rows than these {count}. {limit}"));
        format!("{text}\n],\"row_count\":{count},\"truncated\":true,\"note\":{note}}}")
    };
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            if count == max_rows {
                return Ok(cut(
                    &text,
                    count,
                    "Filter or aggregate them, or ask for more with max_rows.".to_owned(),
                ));
            }
            let row = json_rows::rows(&batch.slice(row, 1), count)?;
            if text.len() + row.len() > MAX_ROW_BYTES {
                let advice =
                    format!("The next would take it past {MAX_BYTES} bytes; select fewer or shorter values.");
                return Ok(cut(&text, count, advice));
            }
            text += &row;
            count += 1;
        }
    }
    Ok(format!("{text}\n],\"row_count\":{count},\"truncated\":false}}"))
}

/// The message of `error`, which may quote a value of any length.
pub(crate) fn bounded_message(error: &Error) -> String {
    let message = error.to_string();
    match message.floor_char_boundary(MAX_MESSAGE_BYTES) {
        end if end < message.len() => format!("{}… (the message was cut)", &message[..end]),
        _ => message,
    }
}
