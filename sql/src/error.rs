//! Errors on their way into and out of DataFusion.

use datafusion_common::{DataFusionError, SchemaError};
use lakebed_format::{Error, ErrorKind, Result, lineage};
pub(crate) use lakebed_syntax::too_deep;

use crate::bind::visible_name;

/// The most column names that a message lists.
const LISTED_COLUMNS: usize = 30;

/// Turns another library's result into ours.
pub(crate) trait IntoOurs<T> {
    fn ours(self) -> Result<T>;
}

impl<T> IntoOurs<T> for Result<T, DataFusionError> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| {
            let place = error.diagnostic().and_then(|diagnostic| diagnostic.span);
            let ours = translate(&error);
            match place.filter(|span| span.start.line > 0) {
                Some(span) => Error::new(
                    ours.kind(),
                    format!("{ours} (line {}, column {})", span.start.line, span.start.column),
                ),
                None => ours,
            }
        })
    }
}

/// Wraps an error of ours so that it comes back whole.
pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

fn translate(error: &DataFusionError) -> Error {
    match error {
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => translate(inner),
        DataFusionError::Shared(inner) => translate(inner),
        DataFusionError::Collection(errors) if !errors.is_empty() => translate(&errors[0]),
        DataFusionError::External(cause) => {
            cause.downcast_ref().cloned().unwrap_or_else(|| Error::invalid(cause.to_string()))
        }
        DataFusionError::NotImplemented(what) => {
            Error::new(ErrorKind::Unsupported, format!("not supported: {what}"))
        }
        DataFusionError::SchemaError(cause, _) => Error::invalid(match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } if !valid_fields.is_empty() => {
                let mut names: Vec<&str> = Vec::new();
                let is_shown = |name: &&str| !name.starts_with('$') && !lineage::is_reserved_name(name);
                for name in valid_fields.iter().map(|column| visible_name(&column.name)).filter(is_shown) {
                    names.extend((!names.contains(&name) && names.len() < LISTED_COLUMNS).then_some(name));
                }
                format!("there is no column {}; the columns are {}", field.flat_name(), names.join(", "))
            }
            SchemaError::FieldNotFound { field, .. } => format!("there is no column {}", field.flat_name()),
            SchemaError::AmbiguousReference { field } => {
                format!("the column {} is ambiguous; qualify it", field.flat_name())
            }
            SchemaError::DuplicateQualifiedField { qualifier, name } => format!(
                "the column {}.{} appears twice; give each table and column a name of its own",
                qualifier.table(),
                visible_name(name)
            ),
            other => other.to_string(),
        }),
        // DataFusion asks for a bug report after some mistakes of the user's.
        other => Error::invalid(
            other
                .message()
                .split("\nThis issue was likely caused")
                .next()
                .unwrap_or_default()
                .trim_end()
                .to_owned(),
        ),
    }
}
