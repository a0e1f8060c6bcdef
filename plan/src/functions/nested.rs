//! Functions and operators of arrays, maps and structs.

use std::sync::Arc;

use arrow::array::{
    Array, AsArray, Decimal128Array, Int64Array, ListArray, ListBuilder, StringViewBuilder, StructArray,
    UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, Fields};
use lakebed_format::{Comparison, Error, Result, Type, same_name};

use super::{Entry, Functions};
use crate::logical::{Expr, Function, LambdaKind, Local, Routine, listed};
use crate::types::TextAmongNumbers::IsParsed;
use crate::types::{decimal, digits, element_of, fields_of_row, folded, list_of};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["make_array"], |functions, _, arguments| array(functions, arguments.to_vec()).map(Some)),
    (&["array_construct_compact"], |functions, _, arguments| {
        functions.library("array_compact", vec![array(functions, arguments.to_vec())?]).map(Some)
    }),
    (&["struct"], |_, _, arguments| {
        structure(arguments.iter().map(|value| (None, value.clone())).collect()).map(Some)
    }),
    (&["named_struct"], |_, _, arguments| {
        let field = |pair: &[Expr]| Some((Some(pair[0].as_text()?.to_owned()), pair.get(1)?.clone()));
        arguments.chunks(2).map(field).collect::<Option<_>>().map(structure).transpose()
    }),
    (&["get_field"], |functions, _, arguments| {
        let [value, names @ ..] = arguments else { return Ok(None) };
        names
            .iter()
            .try_fold(value.clone(), |value, name| subscript(functions, value, name.clone()))
            .map(Some)
    }),
    (&["map", "make_map"], |functions, name, arguments| match arguments {
        [keys, _] if name == "map" && element_of(keys.data_type()).is_some() => {
            functions.library(name, arguments.to_vec()).map(Some)
        }
        _ if arguments.len() % 2 == 1 => Ok(None),
        _ => map(functions, arguments.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect())
            .map(Some),
    }),
    (&["struct_extract_at"], |_, _, arguments| {
        let [value, Expr::Literal(position)] = arguments else { return Ok(None) };
        let field = || {
            fields_of_row(value)?
                .into_iter()
                .nth(usize::try_from(position.as_integer()?).ok()?.checked_sub(1)?)
        };
        Ok(field())
    }),
    (&["array_sum"], array_sum),
    (
        &[
            "array_has",
            "array_has_any",
            "array_has_all",
            "array_position",
            "array_positions",
            "array_append",
            "array_prepend",
        ],
        with_common_elements,
    ),
];

/// A call of the library with two arrays, or an array and an element, in one type even where the library finds none.
fn with_common_elements(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let refusal = match functions.library(name, arguments.to_vec()) {
        Ok(call) if name == "array_position" => return Ok(Some(with_quick_search(call))),
        Ok(value) => return Ok(Some(value)),
        Err(refusal) => refusal,
    };
    let [first, second, more @ ..] = arguments else { return Err(refusal) };
    let element = |value: &Expr| element_of(value.data_type()).unwrap_or(value.data_type()).clone();
    let common = functions.typing.common_type(&element(first), &element(second), IsParsed).ok_or(refusal)?;
    let converted = [first, second].map(|value| match element_of(value.data_type()) {
        Some(_) => value.clone().cast(&list_of(&common)),
        None => value.clone().cast(&common),
    });
    functions.library(name, [&converted[..], more].concat()).map(Some)
}

/// `[values]`.
pub(crate) fn array(functions: &Functions, values: Vec<Expr>) -> Result<Expr> {
    let values = functions.typing.unify(values, IsParsed, "an array")?;
    let element = values
        .first()
        .map(|value| value.data_type().clone())
        .filter(|element| !element.is_nested() && !element.is_null());
    let Some(element) = element.filter(|_| !values.iter().all(Expr::is_constant)) else {
        return functions.library("make_array", values);
    };
    // The library copies one value at a time.
    let routine = Routine::new("make_array", |columns| {
        let (rows, width) = (columns[0].len() as u32, columns.len() as u32);
        let places = UInt32Array::from_iter_values(
            (0..rows * width).map(|place| place % width * rows + place / width),
        );
        let elements = take(&concat(&Vec::from_iter(columns.iter().map(AsRef::as_ref)))?, &places, None)?;
        let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(
            field,
            OffsetBuffer::from_repeated_length(columns.len(), rows as usize),
            elements,
            None,
        )?))
    });
    Ok(Expr::routine(routine.infallible(), values, list_of(&element)))
}

/// `call` of the library's `array_position`, in a form that compares all rows at once where the element varies.
fn with_quick_search(call: Expr) -> Expr {
    let Some((_, [list, element])) = call.as_call() else { return call };
    let is_plain = element.data_type().is_integer() || *element.data_type() == DataType::Utf8View;
    if element.is_constant() || !is_plain || *list.data_type() != list_of(element.data_type()) {
        return call;
    }
    let routine = Routine::new("array_position", |columns| {
        let lists = columns[0].as_list::<i32>();
        let owners = (0u32..)
            .zip(lists.offsets().lengths())
            .flat_map(|(row, length)| std::iter::repeat_n(row, length));
        let sought = take(&columns[1], &UInt32Array::from_iter_values(owners), None)?;
        let first = lists.offsets()[0];
        let is_same = not_distinct(&lists.values().slice(first as usize, sought.len()), &sought)?;
        let position = |(row, ends): (usize, &[i32])| {
            let found = (ends[0] - first..ends[1] - first).position(|place| is_same.value(place as usize));
            found.filter(|_| lists.is_valid(row)).map(|position| position as i64 + 1)
        };
        Ok(Arc::new(lists.offsets().windows(2).enumerate().map(position).collect::<Int64Array>()))
    });
    Expr::routine(routine.infallible(), vec![list.clone(), element.clone()], call.data_type().clone())
}

/// `value`, or if it is PostgreSQL's `'{a,"b c",NULL}'` the array of texts that it spells.
pub(crate) fn or_array_literal(value: Expr) -> Expr {
    let Some(mut rest) = value.as_text().and_then(|text| text.trim().strip_prefix('{')?.strip_suffix('}'))
    else {
        return value;
    };
    let mut elements = ListBuilder::new(StringViewBuilder::new());
    while !rest.trim().is_empty() {
        let (element, after) =
            match rest.trim_start().strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
                Some((element, after)) => (Some(element), after.trim_start()),
                None => {
                    let (element, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                    (Some(element.trim()).filter(|element| !element.eq_ignore_ascii_case("null")), after)
                }
            };
        if element.is_some_and(|element| element.contains(['\\', '{', '"']))
            || !(after.is_empty() || after.starts_with(','))
        {
            return value;
        }
        elements.values().append_option(element);
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    elements.append(true);
    folded(Expr::literal(elements.finish()).cast(&list_of(&DataType::Utf8View)))
}

/// `MAP {key: value, …}`.
pub(crate) fn map(functions: &Functions, entries: Vec<(Expr, Expr)>) -> Result<Expr> {
    let (keys, values) = entries.into_iter().unzip();
    functions.library("map", vec![folded(array(functions, keys)?), folded(array(functions, values)?)])
}

/// A struct of `fields`. One without a name is called `c0`, `c1` and so on, by its position.
pub(crate) fn structure(fields: Vec<(Option<String>, Expr)>) -> Result<Expr> {
    let field = |(position, (name, value)): (usize, &(Option<String>, Expr))| {
        Field::new(name.clone().unwrap_or_else(|| format!("c{position}")), value.data_type().clone(), true)
    };
    let described: Fields = fields.iter().enumerate().map(field).collect();
    let mut names = std::collections::HashSet::new();
    if let Some(repeated) = described.iter().find(|field| !names.insert(field.name())) {
        return Err(Error::invalid(format!("a struct has the field {} twice", repeated.name())));
    }
    if described.is_empty() {
        return Err(Error::invalid("a struct needs at least one field"));
    }
    let data_type = DataType::Struct(described.clone());
    let routine = Routine::new("struct", move |parts| {
        Ok(Arc::new(StructArray::try_new(described.clone(), parts.to_vec(), None)?))
    });
    Ok(Expr::routine(routine.infallible(), fields.into_iter().map(|(_, value)| value).collect(), data_type))
}

/// The field of a struct that answers to `name`, and that field's own spelling of it.
pub(crate) fn field(functions: &Functions, value: Expr, name: &str) -> Result<(Expr, String)> {
    let fields = match value.data_type() {
        DataType::Struct(fields) => fields,
        DataType::Map(..) | DataType::Null => {
            return Ok((subscript(functions, value, Expr::text(name))?, name.to_owned()));
        }
        other => {
            return Err(Error::invalid(format!(
                "{value} is of the type {}, and has no field {name}",
                Type::describe(other)
            )));
        }
    };
    let exact = fields.iter().position(|field| field.name() == name);
    let position =
        exact.or_else(|| fields.iter().position(|field| same_name(field.name(), name))).ok_or_else(|| {
            Error::invalid(format!(
                "there is no field {name}; the fields are {}",
                listed(fields.iter().map(|field| field.name()))
            ))
        })?;
    Ok((fields_of_row(&value).unwrap_or_default().swap_remove(position), fields[position].name().clone()))
}

/// `value[index]`, of an array, a map or a struct.
pub(crate) fn subscript(functions: &Functions, value: Expr, index: Expr) -> Result<Expr> {
    match value.data_type() {
        DataType::Null => Ok(value),
        DataType::Struct(_) if let Some(name) = index.as_text() => {
            field(functions, value, name).map(|(value, _)| value)
        }
        DataType::Map(entries, _) if let DataType::Struct(parts) = entries.data_type() => {
            let key = exactly_as(functions, index, parts[0].data_type())?;
            functions.library(
                "array_element",
                vec![functions.library("map_extract", vec![value, key])?, Expr::integer(1)],
            )
        }
        DataType::List(_) if index.as_literal().and_then(|index| index.as_integer()) == Some(0) => Err(
            Error::invalid("arrays count from 1, so none has an element [0]; get(array, 0) counts from 0"),
        ),
        DataType::Utf8View if index.data_type().is_string() => {
            functions.call("get_json_object", vec![value, super::json::path_of_key(index)?])
        }
        DataType::Utf8View if index.data_type().is_integer() => Err(Error::invalid(
            "text has no elements; use substr for a character, or -> for an element of JSON",
        )),
        DataType::List(_) => functions.library("array_element", vec![value, index]),
        other => Err(Error::invalid(format!("{} has no element [{index}]", Type::describe(other)))),
    }
}

/// `value` in the type `to`, or NULL if that type has no equal of it.
fn exactly_as(functions: &Functions, value: Expr, to: &DataType) -> Result<Expr> {
    if value.data_type() == to
        || value.data_type().is_null()
        || value.data_type().is_string()
        || to.is_string()
    {
        return Ok(value.cast(to));
    }
    Expr::with_each_once(vec![value], |value| {
        let converted = functions.typing.explicit_cast(value[0].clone(), to, true)?;
        let is_equal = functions.typing.compare(Comparison::Equal, converted.clone(), value[0].clone())?;
        Ok(Expr::case([(is_equal, converted)], Expr::null(to)))
    })
}

/// The locals for the element of `list` and its position, in a lambda of this `level`.
pub(crate) fn lambda_parameters(list: &Expr, level: usize) -> Result<[Expr; 2]> {
    let element = element_of(list.data_type()).or(list.data_type().is_null().then_some(&DataType::Null));
    let element = element.ok_or_else(|| {
        Error::invalid(format!("an array is needed, not {}", Type::describe(list.data_type())))
    })?;
    let local = |position, data_type| Expr::Local(Local { level, position, data_type });
    Ok([local(0, element.clone()), local(1, DataType::Int64)])
}

/// `body` for each element of `list`.
pub(crate) fn lambda(kind: LambdaKind, level: usize, list: Expr, body: Expr) -> Expr {
    let list = if list.data_type().is_null() { list.cast(&list_of(&DataType::Null)) } else { list };
    let data_type =
        if kind == LambdaKind::Transform { list_of(body.data_type()) } else { list.data_type().clone() };
    Expr::call(Function::Lambda(kind, level), vec![list, body], data_type)
}

/// Whether any of an array of truth values is true. It is NULL if none is and one is NULL.
pub(crate) fn any_is_true(truths: Expr) -> Expr {
    let routine = Routine::new("any", |lists| {
        let any = |truths: arrow::array::ArrayRef| {
            let is_found = truths.as_boolean().true_count() > 0;
            (is_found || truths.null_count() == 0).then_some(is_found)
        };
        Ok(Arc::new(
            lists[0]
                .as_list::<i32>()
                .iter()
                .map(|truths| any(truths?))
                .collect::<arrow::array::BooleanArray>(),
        ))
    });
    Expr::routine(routine.infallible(), vec![truths], DataType::Boolean)
}

/// `value comparison ANY (list)`. The lambda that it takes has this `level`.
pub(crate) fn any_element(
    functions: &Functions,
    comparison: Comparison,
    value: Expr,
    list: Expr,
    level: usize,
) -> Result<Expr> {
    let list = or_array_literal(list);
    let [element, _] = lambda_parameters(&list, level)?;
    Expr::with_each_once(vec![value], |value| {
        let test = functions.typing.compare(comparison, value[0].clone(), element)?;
        Ok(any_is_true(lambda(LambdaKind::Transform, level, list, test)))
    })
}

fn array_sum(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [list] = arguments else { return Ok(None) };
    let Some((element, (_, places))) =
        element_of(list.data_type()).and_then(|element| Some((element, digits(element)?)))
    else {
        return functions.library(name, vec![list.clone()]).map(Some);
    };
    let wide = decimal(38, places);
    let exact = if element.is_integer() { DataType::Int64 } else { wide.clone() };
    let terms = list.clone().cast(&list_of(&wide));
    let routine = Routine::new(name, move |lists| {
        let sum = |terms: arrow::array::ArrayRef| {
            arrow::compute::sum_checked(terms.as_primitive::<Decimal128Type>())
        };
        let sums = lists[0].as_list::<i32>().iter().map(|terms| terms.map_or(Ok(None), sum));
        let sums = sums.collect::<Result<Decimal128Array, _>>()?.with_data_type(wide.clone());
        sums.validate_decimal_precision(38)?;
        Ok(Arc::new(sums))
    });
    Ok(Some(Expr::routine(routine, vec![terms], functions.typing.by_edition(DataType::Float64, exact))))
}
