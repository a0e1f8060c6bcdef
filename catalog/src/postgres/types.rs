//! PostgreSQL's types, and which of them stands for each of ours.

use arrow::datatypes::DataType;
use lakebed_format::Type;

/// The length of a value's header in PostgreSQL, which it adds to the modifier of a type.
const MODIFIER_BIAS: i32 = 4;

macro_rules! scalars {
    ($($variant:ident: $oid:literal, $array:literal, $name:literal, $sql:literal, $category:literal, $bytes:literal;)*) => {
        /// A type of PostgreSQL that is no array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Scalar {
            $(#[doc = concat!("`", $sql, "`")] $variant,)*
        }

        const FACTS: &[Facts] = &[$(Facts {
            scalar: Scalar::$variant, oid: $oid, array_oid: $array, name: $name, sql: $sql, category: $category, bytes: $bytes,
        },)*];
    };
}

struct Facts {
    scalar: Scalar,
    oid: u32,
    array_oid: u32,
    name: &'static str,
    sql: &'static str,
    category: &'static str,
    bytes: i16,
}

scalars! {
    Bool: 16, 1000, "bool", "boolean", "B", 1;
    Bytea: 17, 1001, "bytea", "bytea", "U", -1;
    Char: 18, 1002, "char", "\"char\"", "Z", 1;
    Name: 19, 1003, "name", "name", "S", 64;
    Int8: 20, 1016, "int8", "bigint", "N", 8;
    Int2: 21, 1005, "int2", "smallint", "N", 2;
    Int4: 23, 1007, "int4", "integer", "N", 4;
    Text: 25, 1009, "text", "text", "S", -1;
    Oid: 26, 1028, "oid", "oid", "N", 4;
    Json: 114, 199, "json", "json", "U", -1;
    Float4: 700, 1021, "float4", "real", "N", 4;
    Float8: 701, 1022, "float8", "double precision", "N", 8;
    Bpchar: 1042, 1014, "bpchar", "character", "S", -1;
    Varchar: 1043, 1015, "varchar", "character varying", "S", -1;
    Date: 1082, 1182, "date", "date", "D", 4;
    Time: 1083, 1183, "time", "time without time zone", "D", 8;
    Timestamp: 1114, 1115, "timestamp", "timestamp without time zone", "D", 8;
    Timestamptz: 1184, 1185, "timestamptz", "timestamp with time zone", "D", 8;
    Interval: 1186, 1187, "interval", "interval", "T", 16;
    Numeric: 1700, 1231, "numeric", "numeric", "N", -1;
    Uuid: 2950, 2951, "uuid", "uuid", "U", 16;
    Jsonb: 3802, 3807, "jsonb", "jsonb", "U", -1;
}

/// A type of PostgreSQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PgType {
    /// The type itself, or that of its elements.
    pub scalar: Scalar,
    /// Whether it is an array.
    pub is_array: bool,
}

impl From<Scalar> for PgType {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, is_array: false }
    }
}

impl PgType {
    fn facts(self) -> &'static Facts {
        &FACTS[self.scalar as usize]
    }

    /// All that Lakebed knows.
    pub fn all() -> impl Iterator<Item = Self> {
        FACTS.iter().flat_map(|facts| [false, true].map(|is_array| Self { scalar: facts.scalar, is_array }))
    }

    /// The type with this OID.
    pub fn with_oid(oid: u32) -> Option<Self> {
        Self::all().find(|own| own.oid() == oid)
    }

    /// The type that SQL or the catalog calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let name = name.trim_start_matches("pg_catalog.");
        let name = if name == "int" { "int4" } else { name };
        Self::all().find(|own| own.name() == name || own.spelled(-1) == name)
    }

    /// The type in which values of the Arrow type travel. PostgreSQL's times have no nanoseconds, so such times are
    /// text. Its arrays are not ragged and it has no maps, so whatever is nested deeper than one array is JSON.
    pub fn of(data_type: &DataType) -> Self {
        use arrow::datatypes::TimeUnit::Nanosecond;
        Self::from(match data_type {
            DataType::Boolean => Scalar::Bool,
            DataType::Int8 | DataType::Int16 => Scalar::Int2,
            DataType::Int32 => Scalar::Int4,
            DataType::Int64 => Scalar::Int8,
            DataType::Float32 => Scalar::Float4,
            DataType::Float64 => Scalar::Float8,
            _ if data_type.is_numeric() => Scalar::Numeric,
            DataType::FixedSizeBinary(16) => Scalar::Uuid,
            _ if data_type.is_binary() => Scalar::Bytea,
            DataType::Date32 => Scalar::Date,
            DataType::Time64(_) => Scalar::Time,
            DataType::Timestamp(Nanosecond, _) => Scalar::Text,
            DataType::Timestamp(_, None) => Scalar::Timestamp,
            DataType::Timestamp(_, Some(_)) => Scalar::Timestamptz,
            DataType::Interval(_) | DataType::Duration(_) => Scalar::Interval,
            DataType::List(element) if !element.data_type().is_nested() => {
                return Self { is_array: true, ..Self::of(element.data_type()) };
            }
            _ if data_type.is_nested() => Scalar::Json,
            _ => Scalar::Text,
        })
    }

    /// The modifier that tells the digits of a decimal, or -1 for any other Arrow type.
    pub fn modifier_of(data_type: &DataType) -> i32 {
        match data_type {
            DataType::Decimal128(precision, scale) => {
                (i32::from(*precision) << 16 | i32::from(*scale)) + MODIFIER_BIAS
            }
            DataType::List(element) if !element.data_type().is_nested() => {
                Self::modifier_of(element.data_type())
            }
            _ => -1,
        }
    }

    /// The type of a table's column, and its modifier.
    pub fn of_column(column: &Type) -> (Self, i32) {
        match column {
            // A CHAR is never padded here, and so behaves as PostgreSQL's varchar does.
            Type::Varchar(length) | Type::Char(length) => (
                Scalar::Varchar.into(),
                i32::try_from(*length).map_or(-1, |length| length.saturating_add(MODIFIER_BIAS)),
            ),
            _ => (Self::of(&column.to_arrow()), Self::modifier_of(&column.to_arrow())),
        }
    }

    /// Its OID.
    pub fn oid(self) -> u32 {
        if self.is_array { self.facts().array_oid } else { self.facts().oid }
    }

    /// Its name in `pg_type`.
    pub fn name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, self.facts().name)
    }

    /// The letter of its category in `pg_type`.
    pub fn category(self) -> &'static str {
        if self.is_array { "A" } else { self.facts().category }
    }

    /// The bytes of a value, or -1 if they vary.
    pub fn bytes(self) -> i16 {
        if self.is_array { -1 } else { self.facts().bytes }
    }

    /// Its name in SQL, with the length or the digits that `modifier` tells.
    pub fn spelled(self, modifier: i64) -> String {
        let limits = match (self.scalar, modifier.saturating_sub(MODIFIER_BIAS.into())) {
            (Scalar::Numeric, digits @ 0..) => format!("({},{})", digits >> 16, digits & 0xffff),
            (Scalar::Varchar | Scalar::Bpchar, length @ 0..) => format!("({length})"),
            _ => String::new(),
        };
        format!("{}{limits}{}", self.facts().sql, if self.is_array { "[]" } else { "" })
    }
}
