//! Hive's names of types, such as `map<string,array<decimal(10,2)>>`.

use lakebed_format::{Field, Type};

const MAX_DEPTH: usize = 32;

/// The parts of a list, which commas divide where they are in no brackets or quotes.
fn parts(list: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let divides = |letter: char| {
        is_quoted ^= letter == '`';
        depth +=
            i32::from(!is_quoted && "<(".contains(letter)) - i32::from(!is_quoted && ">)".contains(letter));
        letter == ',' && depth == 0 && !is_quoted
    };
    list.split(divides).map(str::trim).collect()
}

/// Our type for one of Hive's, unless we lack it.
pub(super) fn our_type(text: &str) -> Option<Type> {
    nested_type(text, 0)
}

fn nested_type(text: &str, depth: usize) -> Option<Type> {
    let (name, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
    let inner = rest.get(1..rest.len().saturating_sub(1)).map(parts).unwrap_or_default();
    let part = |text: &str| (depth < MAX_DEPTH).then(|| nested_type(text, depth + 1))?;
    Some(match (name.trim().to_lowercase().as_str(), &inner[..]) {
        ("boolean", _) => Type::Boolean,
        ("tinyint", _) => Type::TinyInt,
        ("smallint", _) => Type::SmallInt,
        ("int" | "integer", _) => Type::Int,
        ("bigint", _) => Type::BigInt,
        ("float", _) => Type::Float,
        ("double" | "double precision", _) => Type::Double,
        ("decimal", sizes) => {
            let size = |position: usize, usual: u8| {
                sizes.get(position).map_or(Some(usual), |size| size.parse().ok())
            };
            let (precision, scale) = (size(0, 10)?, size(1, 0)?);
            return ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Type::Decimal { precision, scale });
        }
        ("string" | "varchar", _) => Type::String,
        ("char", [length]) => Type::Char(length.parse().ok()?),
        ("binary", _) => Type::Binary,
        ("date", _) => Type::Date,
        ("timestamp" | "timestamp_ntz", _) => Type::Timestamp,
        ("array", [element]) => Type::array(part(element)?),
        ("map", [key, value]) => Type::map(part(key)?, part(value)?),
        ("struct", members) => {
            let member = |text: &&str| {
                let (name, data_type) = text.split_once(':')?;
                Some(Field::new(name.trim().trim_matches('`'), part(data_type)?))
            };
            Type::Struct(members.iter().map(member).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}
