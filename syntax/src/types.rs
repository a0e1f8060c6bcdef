//! The names of types.

use lakebed_format::{Error, Field, Result, Type};
use sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};

/// What `DECIMAL` without digits means.
const DEFAULT_DECIMAL: Type = Type::Decimal { precision: 38, scale: 10 };

/// The type that a statement spells as `written`.
pub fn column_type(written: &DataType) -> Result<Type> {
    use DataType as Sql;
    let unknown = || Error::unsupported(format!("the type {written} (SHOW DATA TYPES lists those that are)"));
    let limited = |length: &Option<CharacterLength>, make: fn(u32) -> Type| match length {
        Some(CharacterLength::IntegerLength { length, .. }) => {
            u32::try_from(*length).map(make).map_err(|_| unknown())
        }
        _ => Ok(Type::String),
    };
    Ok(match written {
        Sql::Boolean | Sql::Bool => Type::Boolean,
        Sql::TinyInt(_) => Type::TinyInt,
        // An unsigned integer gets the next wider type, which holds all of its values.
        Sql::SmallInt(_)
        | Sql::Int2(_)
        | Sql::Int16
        | Sql::UTinyInt
        | Sql::TinyIntUnsigned(_)
        | Sql::UInt8 => Type::SmallInt,
        Sql::Int(_)
        | Sql::Integer(_)
        | Sql::Int4(_)
        | Sql::Int32
        | Sql::MediumInt(_)
        | Sql::MediumIntUnsigned(_)
        | Sql::USmallInt
        | Sql::SmallIntUnsigned(_)
        | Sql::UInt16 => Type::Int,
        Sql::BigInt(_)
        | Sql::Int8(_)
        | Sql::Int64
        | Sql::Signed
        | Sql::SignedInteger
        | Sql::IntUnsigned(_)
        | Sql::IntegerUnsigned(_)
        | Sql::UInt32 => Type::BigInt,
        Sql::UBigInt | Sql::BigIntUnsigned(_) | Sql::UInt64 | Sql::Unsigned | Sql::UnsignedInteger => {
            decimal(20, 0)?
        }
        Sql::HugeInt | Sql::UHugeInt | Sql::Int128 | Sql::UInt128 => decimal(38, 0)?,
        Sql::Float(ExactNumberInfo::Precision(25..))
        | Sql::Double(ExactNumberInfo::None)
        | Sql::DoublePrecision
        | Sql::Float8
        | Sql::Float64 => Type::Double,
        Sql::Float(_) | Sql::Real | Sql::Float4 | Sql::Float32 => Type::Float,
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => match *digits {
            ExactNumberInfo::None => DEFAULT_DECIMAL,
            ExactNumberInfo::Precision(precision) => decimal(precision, 0)?,
            ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale)?,
        },
        Sql::String(_)
        | Sql::Text
        | Sql::TinyText
        | Sql::MediumText
        | Sql::LongText
        | Sql::Clob(None)
        | Sql::JSON
        | Sql::JSONB => Type::String,
        Sql::Varchar(length)
        | Sql::Nvarchar(length)
        | Sql::CharacterVarying(length)
        | Sql::CharVarying(length) => limited(length, Type::Varchar)?,
        Sql::Char(length) | Sql::Character(length) => limited(length, Type::Char)?,
        Sql::Binary(None)
        | Sql::Varbinary(None)
        | Sql::Blob(None)
        | Sql::Bytes(None)
        | Sql::Bytea
        | Sql::TinyBlob
        | Sql::MediumBlob
        | Sql::LongBlob => Type::Binary,
        Sql::Uuid => Type::Uuid,
        Sql::Date => Type::Date,
        Sql::Time(None | Some(..=6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Type::Time,
        Sql::Timestamp(Some(7..=9), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => Type::TimestampTzNs,
        Sql::Timestamp(None | Some(..=6), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => Type::TimestampTz,
        Sql::Timestamp(Some(7..=9), _) | Sql::Datetime(Some(7..=9)) => Type::TimestampNs,
        Sql::Timestamp(None | Some(..=6), _)
        | Sql::Datetime(None | Some(..=6))
        | Sql::TimestampNtz(None | Some(..=6)) => Type::Timestamp,
        Sql::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, None)
            | ArrayElemTypeDef::Parenthesis(element),
        ) => Type::array(column_type(element)?),
        Sql::Map(key, value, _) => Type::map(column_type(key)?, column_type(value)?),
        Sql::Struct(members, _) => {
            let field = |member: &sqlparser::ast::StructField| {
                Ok(Field::new(
                    &member.field_name.as_ref().ok_or_else(unknown)?.value,
                    column_type(&member.field_type)?,
                ))
            };
            Type::Struct(members.iter().map(field).collect::<Result<_>>()?)
        }
        Sql::Custom(name, arguments) => {
            let numbers = arguments.iter().map(|number| number.parse().map_err(|_| unknown()));
            match (name.to_string().to_uppercase().as_str(), &numbers.collect::<Result<Vec<u8>>>()?[..]) {
                ("TIMESTAMP_NS", []) => Type::TimestampNs,
                ("TIMESTAMPTZ_NS", []) => Type::TimestampTzNs,
                ("TIMESTAMP_LTZ" | "TIMESTAMP_TZ", []) => Type::TimestampTz,
                ("BYTE", []) => Type::TinyInt,
                ("SHORT", []) => Type::SmallInt,
                ("LONG" | "UINTEGER", []) => Type::BigInt,
                ("NUMBER", []) => decimal(38, 0)?,
                ("NUMBER", &[precision]) => decimal(precision.into(), 0)?,
                ("NUMBER", &[precision, scale]) => decimal(precision.into(), scale.into())?,
                _ => return Err(unknown()),
            }
        }
        _ => return Err(unknown()),
    })
}

fn decimal(precision: u64, scale: i64) -> Result<Type> {
    if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return Err(Error::invalid(format!(
            "DECIMAL({precision},{scale}): a DECIMAL has 1 to 38 digits, and no more places than digits"
        )));
    }
    Ok(Type::Decimal { precision: precision as u8, scale: scale as u8 })
}
