//! Calls of PostgreSQL's functions about the catalog and the connection, and casts to its types for OIDs and names.

use arrow::datatypes::DataType::Int64;
use lakebed_catalog::postgres::quote_ident;
use lakebed_format::{Error, Result, lock};
use lakebed_syntax::{parse_expression, parse_type};
use sqlparser::ast::{self, FunctionArg};

use super::{NATIVE_PREFIX, definitions};
use crate::bind::Binder;
use crate::bind::call::plain_arguments;
use crate::bind::names::{path_of, unlocated};
use crate::functions::rowwise::{Row, rowwise};
use crate::functions::{nested, reference};
use crate::logical::Expr;
use crate::types::{TEXT, folded};

const NATIVES: [&str; 6] = ["fact", "has_privilege", "oid", "quote_ident", "set", "setting"];

/// The kind of object that the values of a type such as `regclass` stand for, and the fact that is their text.
fn registry_of(data_type: &ast::DataType) -> Option<(&'static str, &'static str)> {
    match type_name(data_type)?.as_str() {
        "regclass" => Some(("relation", "relation")),
        "regtype" => Some(("type", "type")),
        "regnamespace" => Some(("schema", "name")),
        "regrole" => Some(("role", "name")),
        _ => None,
    }
}

/// The name of a type that `sqlparser` does not know, without the schema `pg_catalog` or `information_schema`.
fn type_name(data_type: &ast::DataType) -> Option<String> {
    match data_type {
        ast::DataType::Regclass => Some("regclass".to_owned()),
        ast::DataType::Custom(name, modifiers) if modifiers.is_empty() => {
            path_of(name).pop().map(|name| name.to_lowercase())
        }
        _ => None,
    }
}

impl Binder<'_> {
    /// The value of a call of the function `path`, if that is one of PostgreSQL's. A user's function of the name goes before it,
    /// and so does one of Lakebed's own unless the statement has come by PostgreSQL's protocol.
    pub(in crate::bind) fn postgres_function(
        &mut self,
        path: &[String],
        arguments: &[FunctionArg],
    ) -> Result<Option<Expr>> {
        let written = path.join(".").to_lowercase();
        let name = written.trim_start_matches("pg_catalog.").trim_start_matches("information_schema.");
        let defined = definitions::function(name, arguments.len());
        let is_ours = || reference::value_function(name).is_some() && self.planner.postgres.is_none();
        let is_native = name.strip_prefix(NATIVE_PREFIX).is_some_and(|name| NATIVES.contains(&name));
        if !is_native
            && (defined.is_none() || is_ours() || self.stored_function(path).is_ok_and(|own| own.is_some()))
        {
            return Ok(None);
        }
        let arguments = self.expressions(plain_arguments(name, arguments)?)?;
        let Some(function) = defined else { return self.postgres_native(name, &arguments) };
        let values = function.parameters.iter().map(|name| (*name).to_owned()).zip(arguments).collect();
        self.with_values(&parse_expression(function.body)?, values).map(Some).map_err(unlocated)
    }

    fn postgres_native(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        let constant = |position: usize| {
            let text = arguments.get(position).and_then(Expr::as_text);
            text.ok_or_else(|| Error::unsupported("a setting whose name or value is no constant string"))
        };
        let name = name.trim_start_matches(NATIVE_PREFIX);
        self.shared.reads.note_unsteady("it calls a function of pg_catalog");
        Ok(match name {
            "quote_ident" => rowwise(name, arguments, &[TEXT], |row| Ok(Some(quote_ident(row.text(0))))),
            "setting" => {
                let setting = self.postgres_settings().get(&constant(0)?.to_lowercase());
                Some(setting.map_or(Expr::null(&TEXT), |value| Expr::text(value)))
            }
            "set" => {
                let connection = self.planner.postgres.as_ref().filter(|_| self.view_depth == 0);
                let connection = connection.ok_or_else(|| Error::unsupported("set_config here (use SET)"))?;
                let is_local = arguments.get(2) == Some(&Expr::truth(true));
                lock(&connection.changes).push((
                    constant(0)?.to_lowercase(),
                    constant(1)?.to_owned(),
                    is_local,
                ));
                Some(arguments[1].clone())
            }
            "oid" => {
                let model = self.postgres_model()?;
                rowwise(name, arguments, &[TEXT, TEXT], move |row| Ok(model.oid(row.text(0), row.text(1))))
            }
            "fact" => {
                let model = self.postgres_model()?;
                let fact = move |row: &Row<'_>| Ok(model.fact(row.text(0), row.integer(1), row.integer(2)));
                rowwise(name, arguments, &[TEXT, Int64, Int64], fact)
            }
            "has_privilege" => {
                let model = self.postgres_model()?;
                rowwise(name, arguments, &[Int64, TEXT], move |row| {
                    model.has_privilege(row.integer(0), row.text(1))
                })
            }
            _ => None,
        })
    }

    /// `written` cast to `to`, if that is one of PostgreSQL's own types. A value of `regclass` and its like is both an
    /// OID and a name, which no type of ours is. So a name becomes its OID, and an OID its name, which is what a query
    /// needs them for.
    pub(in crate::bind) fn postgres_cast(
        &mut self,
        written: &ast::Expr,
        to: &ast::DataType,
    ) -> Result<Option<Expr>> {
        if let Some((kind, fact)) = registry_of(to) {
            let value = self.expression(written)?;
            if !value.data_type().is_string() {
                return self.postgres_native("fact", &[Expr::text(fact), value, Expr::integer(-1)]);
            }
            let oid = self.postgres_native("oid", &[Expr::text(kind), value.clone()])?.map(folded);
            return match (value.as_text(), oid.as_ref().and_then(Expr::as_literal)) {
                (Some(name), Some(oid)) if oid.is_null() => Err(Error::not_found(format!(
                    "{} {name} does not exist",
                    if kind == "relation" { "table" } else { kind }
                ))),
                _ => Ok(oid),
            };
        }
        let (element, brackets) = match to {
            ast::DataType::Array(ast::ArrayElemTypeDef::SquareBracket(element, None)) => (&**element, "[]"),
            _ => (to, ""),
        };
        let is_qualified = matches!(element, ast::DataType::Custom(name, _) if name.0.len() > 1);
        let own = match type_name(element).as_deref() {
            Some("oid" | "xid" | "cardinal_number") => "BIGINT".to_owned(),
            Some("int2vector" | "oidvector") => "BIGINT[]".to_owned(),
            Some(
                "name" | "char" | "bpchar" | "sql_identifier" | "character_data" | "regproc" | "regtype"
                | "regclass",
            ) => "STRING".to_owned(),
            Some(name) if is_qualified => name.to_owned(),
            _ if brackets.is_empty() && lakebed_syntax::column_type(to).is_ok() => {
                return self.registered_cast(written, to);
            }
            _ => return Ok(None),
        };
        let own = self.typing().of_column(&parse_type(&format!("{own}{brackets}"))?);
        let value = self.name_or_oid(written, own.is_string())?;
        let value = if own.is_nested() { nested::or_array_literal(value) } else { value };
        self.typing().explicit_cast(value, &own, false).map(Some)
    }

    /// `x::regclass::text` and its like, in which the second cast says which of the two is wanted.
    fn registered_cast(&mut self, written: &ast::Expr, to: &ast::DataType) -> Result<Option<Expr>> {
        if !matches!(written, ast::Expr::Cast { data_type, .. } if registry_of(data_type).is_some()) {
            return Ok(None);
        }
        let value = self.name_or_oid(written, lakebed_syntax::column_type(to)?.is_text())?;
        self.cast(value, to, false).map(Some)
    }

    /// The value of `written`. If that is a cast to a type such as `regclass`, it is the name or else the OID.
    fn name_or_oid(&mut self, written: &ast::Expr, wants_name: bool) -> Result<Expr> {
        let value = self.expression(written)?;
        let ast::Expr::Cast { expr, data_type, .. } = written else { return Ok(value) };
        match registry_of(data_type).filter(|_| value.data_type().is_string() != wants_name) {
            None => Ok(value),
            Some(_) if !wants_name => self.expression(expr),
            Some((_, fact)) => {
                let name =
                    self.postgres_native("fact", &[Expr::text(fact), value.clone(), Expr::integer(-1)])?;
                Ok(name.unwrap_or(value))
            }
        }
    }
}
