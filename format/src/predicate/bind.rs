//! Binds a filter to a schema.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, TimeUnit, i256};

use super::filter::{Filter, Literal, Node};
use crate::convert::{check_assignable, convert, convert_or_null, value_text};
use crate::{Comparison, Condition, Datum, Error, Field, Predicate, Result, Schema, Type};

impl Filter {
    /// The predicate that accepts the rows for which this filter is true, or may be if it is opaque.
    #[doc(hidden)]
    pub fn bind(&self, schema: &Schema) -> Result<Predicate> {
        bind(&self.0, schema, false)
    }
}

fn bind(node: &Node, schema: &Schema, negated: bool) -> Result<Predicate> {
    let each =
        |parts: &[Node]| parts.iter().map(|part| bind(part, schema, negated)).collect::<Result<Vec<_>>>();
    Ok(match (node, negated) {
        (Node::Opaque, _) => Predicate::TRUE,
        (Node::Not(inner), _) => bind(inner, schema, !negated)?,
        (Node::And(parts), false) | (Node::Or(parts), true) => Predicate::and(each(parts)?),
        (Node::Or(parts), false) | (Node::And(parts), true) => Predicate::or(each(parts)?),
        (Node::IsNull(name), _) => Predicate::Test(
            schema.field(name)?.id,
            if negated { Condition::IsNotNull } else { Condition::IsNull },
        ),
        (Node::Compare(name, comparison, literal), _) => {
            let field = schema.field(name)?;
            compare(field, if negated { comparison.negated() } else { *comparison }, place(field, literal)?)
        }
        (Node::In(name, literals), _) => {
            let field = schema.field(name)?;
            let places = literals.iter().map(|literal| place(field, literal)).collect::<Result<Vec<_>>>()?;
            let has_null = places.contains(&Place::Null);
            let values = super::sorted(
                places
                    .into_iter()
                    .filter_map(|place| if let Place::At(value) = place { Some(value) } else { None }),
            );
            match negated {
                true if has_null => Predicate::FALSE,
                true if literals.is_empty() => Predicate::TRUE,
                true if values.is_empty() => Predicate::Test(field.id, Condition::IsNotNull),
                true => Predicate::Test(field.id, Condition::NotIn(values)),
                false if values.is_empty() => Predicate::FALSE,
                false => Predicate::Test(field.id, Condition::In(values)),
            }
        }
        (Node::StartsWith(name, prefix), _) => {
            let field = schema.field(name)?;
            if !field.data_type.is_text() {
                return Err(Error::invalid(format!(
                    "column {name}: starts_with needs text, not {}",
                    field.data_type
                )));
            }
            let prefix = Datum::bytes(prefix);
            Predicate::Test(
                field.id,
                if negated { Condition::NotStartsWith(prefix) } else { Condition::StartsWith(prefix) },
            )
        }
    })
}

/// Where a literal lies among the values that a column can hold.
#[derive(PartialEq)]
enum Place {
    Null,
    BelowAll,
    At(Datum),
    /// Above this value, and below the next.
    After(Datum),
    AboveAll,
}

fn compare(field: &Field, comparison: Comparison, place: Place) -> Predicate {
    use Comparison::*;
    let test = |condition| Predicate::Test(field.id, condition);
    match (place, comparison) {
        (Place::Null, _) => Predicate::FALSE,
        (Place::At(value), _) => test(Condition::Compare(comparison, value)),
        (Place::After(value), Less | LessOrEqual) => test(Condition::Compare(LessOrEqual, value)),
        (Place::After(value), Greater | GreaterOrEqual) => test(Condition::Compare(Greater, value)),
        (_, NotEqual)
        | (Place::BelowAll, Greater | GreaterOrEqual)
        | (Place::AboveAll, Less | LessOrEqual) => test(Condition::IsNotNull),
        _ => Predicate::FALSE,
    }
}

fn place(field: &Field, Literal(literal): &Literal) -> Result<Place> {
    if literal.logical_null_count() > 0 {
        return Ok(Place::Null);
    }
    place_value(&field.data_type, literal)
        .map_err(|error| error.within(format!("filter on column {}", field.name)))
}

fn place_value(column: &Type, literal: &ArrayRef) -> Result<Place> {
    let to = column.to_arrow();
    check_assignable(literal.data_type(), &to)?;
    let datum = |array: &ArrayRef| {
        Datum::from_array(array, 0)
            .ok_or_else(|| Error::unsupported(format!("a comparison of {column} values")))
    };
    if let Some(scale) = column.exact_scale() {
        let (floor, is_exact) = floor_at_scale(literal, scale)?;
        return Ok(place_integer(column, floor, is_exact));
    }
    if let Some(per_day) = column.ticks_per_day() {
        let (ticks, literal_per_day) = moment(literal, &to)?;
        let (scaled, unit) = (ticks * i128::from(per_day), i128::from(literal_per_day));
        return Ok(place_integer(column, scaled.div_euclid(unit), scaled % unit == 0));
    }
    if column == &Type::Float && !literal.data_type().is_string() {
        let wide = convert(literal, &DataType::Float64)?.as_primitive::<Float64Type>().value(0);
        let narrow = wide as f32;
        return Ok(match f64::from(narrow).partial_cmp(&wide) {
            Some(std::cmp::Ordering::Less) => Place::After(Datum::float(narrow.into())),
            Some(std::cmp::Ordering::Greater) => Place::After(Datum::float(narrow.next_down().into())),
            _ => Place::At(Datum::float(wide)),
        });
    }
    let value = datum(&convert(literal, &to)?)?;
    let has_nanos = literal.data_type() == &DataType::Time64(TimeUnit::Nanosecond)
        && crate::convert::native_values::<i64>(literal)[0] % 1000 != 0;
    Ok(if has_nanos { Place::After(value) } else { Place::At(value) })
}

fn place_integer(column: &Type, floor: i128, is_exact: bool) -> Place {
    let (least, greatest) = match column {
        Type::Decimal { precision, .. } => {
            (1 - 10i128.pow((*precision).into()), 10i128.pow((*precision).into()) - 1)
        }
        _ => {
            let bits = 8 * column.to_arrow().primitive_width().unwrap_or(8);
            (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
        }
    };
    match floor {
        _ if floor < least => Place::BelowAll,
        _ if floor > greatest => Place::AboveAll,
        _ if is_exact => Place::At(Datum::Int(floor)),
        _ => Place::After(Datum::Int(floor)),
    }
}

/// `literal × 10^scale` rounded down (saturating), and whether nothing was rounded away.
fn floor_at_scale(literal: &ArrayRef, scale: u8) -> Result<(i128, bool)> {
    let text = convert(literal, &DataType::Utf8)?;
    let text = text.as_string::<i32>().value(0).trim();
    let not_a_number = || Error::invalid(format!("cannot convert {} to a number", value_text(literal, 0)));
    let approximate: f64 = text.parse().map_err(|_| not_a_number())?;
    if approximate.is_nan() || approximate.abs() >= 1e39 {
        return Ok((if approximate < 0.0 { i128::MIN } else { i128::MAX }, false));
    }
    let plain = if text.contains(['e', 'E']) { approximate.to_string() } else { text.to_owned() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let (kept, dropped) = fraction.split_at(fraction.len().min(scale.into()));
    let is_exact = dropped.bytes().all(|digit| digit == b'0');
    let digits =
        format!("0{}{kept:0<width$}", whole.trim_start_matches(['-', '+', '0']), width = scale.into());
    let magnitude = i256::from_string(&digits).and_then(i256::to_i128).unwrap_or(i128::MAX);
    Ok((if plain.starts_with('-') { -magnitude - i128::from(!is_exact) } else { magnitude }, is_exact))
}

/// A date or timestamp on the clock of the column type `to`, with the units in its day.
fn moment(literal: &ArrayRef, to: &DataType) -> Result<(i128, i64)> {
    let zone = if let DataType::Timestamp(_, zone) = to { zone.clone() } else { None };
    let nanos = convert_or_null(literal, &DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()))?;
    let micros = convert_or_null(literal, &DataType::Timestamp(TimeUnit::Microsecond, zone))?;
    let ticks = |array: &ArrayRef| Datum::from_array(array, 0).and_then(|ticks| ticks.as_int());
    let day = crate::calendar::DAY_MICROS;
    match (ticks(&nanos), ticks(&micros)) {
        (Some(nanos), _) => Ok((nanos, day * 1000)),
        (_, Some(micros)) => Ok((micros, day)),
        _ => Ok((ticks(&convert(literal, &DataType::Date32)?).unwrap_or_default(), 1)),
    }
}
