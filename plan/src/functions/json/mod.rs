//! Functions on JSON text. As in Spark, text that is no JSON gives NULL; in a pipe it is an error, so that
//! the message is set aside.

mod build;
mod containment;
mod edit;
mod path;

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Fields};
use lakebed_files::values::{Bytes, Cell, Paths, Rules, json};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Field, Result, Type};

use super::rowwise::rowwise;
use super::{Entry, Functions};
use crate::logical::{Expr, Function, Operand, Routine};
use crate::types::TEXT;
use containment::contains;
use path::{Found, follow, plain_paths};

pub(super) use build::BUILDERS;
pub(crate) use build::{marked, parsed};
pub(super) use edit::EDITORS;
pub(crate) use path::{path_of_key, path_of_keys};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["get_json_object"], |functions, _, arguments| {
        Ok(read(functions, arguments, 1..=1, Reading::As(TEXT)))
    }),
    (&["json_extract"], |functions, _, arguments| Ok(read(functions, arguments, 1..=1, Reading::Json))),
    (&["json_array_length"], |functions, _, arguments| {
        Ok(read(functions, arguments, 0..=1, Reading::Length))
    }),
    (&["json_object_keys"], |functions, _, arguments| Ok(read(functions, arguments, 0..=1, Reading::Keys))),
    (&["json_valid"], |functions, _, arguments| Ok(read(functions, arguments, 0..=0, Reading::IsValid))),
    (&["from_json"], |functions, _, arguments| {
        let Some(written) = arguments.get(1).and_then(Expr::as_text).filter(|_| arguments.len() == 2) else {
            return Ok(None);
        };
        let to = functions.typing.of_column(&type_of_structure(written, 0)?);
        Ok(read(functions, &arguments[..1], 0..=0, Reading::As(to)))
    }),
    (&["json_extract_path", "json_extract_path_text"], |functions, name, arguments| {
        let [text, keys @ ..] = arguments else { return Ok(None) };
        let keys = super::nested::array(functions, keys.iter().map(|key| key.clone().cast(&TEXT)).collect())?;
        let reading = if name == "json_extract_path" { Reading::Json } else { Reading::As(TEXT) };
        Ok(read(functions, &[text.clone(), path_of_keys(keys)?], 1..=1, reading))
    }),
    (&["json_tuple"], |functions, _, arguments| {
        let [text, keys @ ..] = arguments else { return Ok(None) };
        let member =
            |key: &Expr| functions.call("get_json_object", vec![text.clone(), path_of_key(key.clone())?]);
        let row = super::nested::structure(
            keys.iter().map(|key| Ok((None, member(key)?))).collect::<Result<_>>()?,
        )?;
        super::nested::array(functions, vec![row]).map(Some)
    }),
    (&["json_exists"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| {
            let Some(document) = json::value(row.text(0)) else { return Ok(None) };
            Ok(Some(follow(document, row.text(1))?.cell() != Cell::ABSENT))
        }))
    }),
    (&["json_elements"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            Ok(json::elements(row.text(0))
                .map(|cells| Vec::from_iter(cells.into_iter().map(json_text).map(str::to_owned))))
        }))
    }),
    (&["json_values"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            let members = json::members(row.text(0));
            Ok(members.map(|members| {
                Vec::from_iter(members.into_iter().map(|(_, cell)| json_text(cell).to_owned()))
            }))
        }))
    }),
    (&["json_contains", "jsonb_contains"], |_, name, arguments| {
        let is_structural = name == "jsonb_contains";
        Ok(rowwise(name, arguments, &[TEXT, TEXT], move |row| {
            let [whole, part] = [0, 1].map(|position| json::value(row.text(position)));
            whole.zip(part).map(|(whole, part)| contains(whole, part, is_structural, 0)).transpose()
        }))
    }),
];

/// What is made of the value at a path.
#[derive(Debug, PartialEq)]
enum Reading {
    As(DataType),
    /// Its JSON, so a string keeps its quotes.
    Json,
    Length,
    Keys,
    IsValid,
}

#[derive(Debug)]
struct FromJson {
    reading: Reading,
    is_strict: bool,
}

/// How the names of the routines that read a path begin.
const READER: &str = "from_json[";
const STRICT_READER: &str = "from_json[strict ";

/// Reads the first of `arguments`, which so many `paths` may follow.
fn read(
    functions: &Functions,
    arguments: &[Expr],
    paths: std::ops::RangeInclusive<usize>,
    reading: Reading,
) -> Option<Expr> {
    let (text, path) = arguments.split_first().filter(|(_, path)| paths.contains(&path.len()))?;
    let operands =
        [text.clone(), path.first().cloned().unwrap_or(Expr::text("$"))].map(|operand| operand.cast(&TEXT));
    let is_plain = operands[1].as_text().is_some_and(|path| plain_paths(&[path]).is_some());
    let can_fail =
        functions.is_json_strict || !is_plain || matches!(&reading, Reading::As(to) if *to != TEXT);
    let name = if functions.is_json_strict { STRICT_READER } else { READER };
    let name = format!("{name}{:?}]", std::mem::discriminant(&reading));
    let function = FromJson { reading, is_strict: functions.is_json_strict };
    let data_type = function.data_type();
    let routine = Routine::of_operands(&name, move |operands, rows| {
        function.read(&operands[0].expanded(rows)?, &operands[1])
    });
    Some(Expr::routine(Routine { can_fail, ..routine }, operands.into(), data_type))
}

/// The document and the path, if `call` reads one value at a constant path, and gives NULL for text that is no JSON.
pub(crate) fn plain_path_of(call: &Expr) -> Option<(&Expr, &str)> {
    let (Function::Routine(routine), [document, path]) = call.as_call()? else { return None };
    let path = path.as_text().filter(|path| routine.name().starts_with(READER) && *path != "$")?;
    plain_paths(&[path]).map(|_| (document, path))
}

/// A struct of the JSON that `document` has at each of `paths`, which are [plain](plain_path_of).
pub(crate) fn located(document: Expr, paths: &[&str]) -> Expr {
    let fields: Fields = paths.iter().map(|path| arrow::datatypes::Field::new(*path, TEXT, true)).collect();
    let (data_type, tree) = (DataType::Struct(fields.clone()), plain_paths(paths).unwrap_or_default());
    let routine = Routine::new(&format!("parse_json[{paths:?}]"), move |documents| {
        let mut columns: Vec<_> =
            fields.iter().map(|_| StringViewBuilder::with_capacity(documents[0].len())).collect();
        let mut found = vec![Cell::ABSENT; fields.len()];
        for text in documents[0].as_string_view() {
            tree.locate(text.unwrap_or_default(), &mut found);
            columns
                .iter_mut()
                .zip(&found)
                .for_each(|(column, cell)| column.append_option((!cell.is_null()).then_some(cell.raw)));
        }
        let columns = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect();
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    });
    Expr::routine(routine.infallible(), vec![document], data_type)
}

/// The type that is `written` in SQL, or as DuckDB's JSON with types in the place of values.
fn type_of_structure(written: &str, depth: usize) -> Result<Type> {
    let part = |cell: Cell<'_>| match serde_json::from_str::<String>(cell.raw) {
        Ok(name) => lakebed_syntax::parse_type(&name),
        Err(_) => type_of_structure(cell.raw, edit::deeper(depth)?),
    };
    if let Some(members) = json::members(written) {
        let field = |(name, cell): (std::borrow::Cow<'_, str>, _)| Ok(Field::new(name, part(cell)?));
        return members.into_iter().map(field).collect::<Result<_>>().map(Type::Struct);
    }
    match json::elements(written).as_deref() {
        Some([element]) => part(*element).map(Type::array),
        _ => lakebed_syntax::parse_type(written),
    }
}

fn json_text(cell: Cell<'_>) -> &str {
    if cell.is_null() { "null" } else { cell.raw }
}

impl FromJson {
    fn data_type(&self) -> DataType {
        match &self.reading {
            Reading::As(to) => to.clone(),
            Reading::Json => DataType::Utf8View,
            Reading::Length => DataType::Int64,
            Reading::Keys => Type::array(Type::String).to_arrow(),
            Reading::IsValid => DataType::Boolean,
        }
    }

    /// The value at `path` in `text`. A `plain` path is the same one, and is followed while the text is checked.
    fn find<'a>(
        &self,
        text: Option<&'a str>,
        path: Option<&str>,
        plain: Option<&Paths>,
    ) -> Result<Found<'a>> {
        let (Some(text), Some(path)) = (text, path) else { return Ok(Found::One(Cell::NULL)) };
        let mut found = [Cell::ABSENT];
        if plain.is_some_and(|plain| plain.locate(text, &mut found) || !self.is_strict) {
            return Ok(Found::One(found[0]));
        }
        match json::value(text) {
            None if self.is_strict => Err(Error::invalid(json::flaw(text))),
            document => follow(document.unwrap_or(Cell::NULL), path),
        }
    }

    fn read(&self, texts: &ArrayRef, paths: &Operand) -> Result<ArrayRef> {
        let plain = match paths {
            Operand::Constant(path) => {
                path.as_string_view().iter().flatten().find_map(|path| plain_paths(&[path]))
            }
            _ => None,
        };
        let (paths, texts) = (paths.expanded(texts.len())?, texts.as_string_view());
        if self.reading == Reading::IsValid {
            let is_valid = |text: &str| json::value(text).is_some();
            return Ok(Arc::new(texts.iter().map(|text| text.map(is_valid)).collect::<BooleanArray>()));
        }
        let found = texts
            .iter()
            .zip(paths.as_string_view())
            .map(|(text, path)| self.find(text, path, plain.as_ref()));
        let found = found.collect::<Result<Vec<_>>>()?;
        let cells: Vec<Cell<'_>> = found.iter().map(Found::cell).collect();
        let values: ArrayRef = match &self.reading {
            Reading::Length => Arc::new(
                cells.iter().map(|cell| Some(json::elements(cell.raw)?.len() as i64)).collect::<Int64Array>(),
            ),
            Reading::Keys => {
                let mut lists = ListBuilder::new(StringViewBuilder::new());
                lists.extend(
                    cells
                        .iter()
                        .map(|cell| Some(json::members(cell.raw)?.into_iter().map(|(key, _)| Some(key)))),
                );
                Arc::new(lists.finish())
            }
            Reading::As(to) => {
                let (rules, mut misfits) =
                    (Rules { ignores_extra_keys: true, bytes: Bytes::Utf8, ..Rules::default() }, Vec::new());
                let values = rules.column(&cells, to, &mut misfits)?;
                misfits
                    .pop()
                    .filter(|_| self.is_strict)
                    .map_or(Ok(values), |misfit| Err(Error::invalid(misfit.why)))?
            }
            _ => Arc::new(
                cells.iter().map(|cell| (!cell.is_null()).then_some(cell.raw)).collect::<StringViewArray>(),
            ),
        };
        convert(&values, &self.data_type())
    }
}
