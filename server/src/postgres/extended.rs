//! The messages of the extended query protocol: Parse, Bind, Describe, Execute and Close.

use std::rc::Rc;

use lakebed_catalog::postgres::{PgType, Scalar};
use lakebed_sql::Script;
use lakebed_syntax::Effect;
use lakebed_syntax::postgres::{Command, translate};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
};

use lakebed_table::engine::EngineLake;

use super::connection::{Block, Connection};
use super::decode;
use super::fault::{Fault, Outcome};
use super::portal::{self, Column, Kind, Parameter, Portal, Prepared, Progress};

const MAX_STATEMENTS: usize = 10_000;
/// The texts of a connection's prepared statements may have so many bytes together.
const MAX_STATEMENT_BYTES: usize = 128 << 20;
const MAX_REMEMBERED_QUERIES: usize = 256;
const MAX_REMEMBERED_BYTES: usize = 4096;
const MAX_PORTALS: usize = 64;
/// A message names a statement by this, and a portal by another letter.
const OF_STATEMENT: u8 = b'S';

/// The types of PostgreSQL that a cast can give a parameter, and that no type of Lakebed's stands for.
const CAST_TYPES: [(&str, Scalar, bool); 5] = [
    ("oid[]", Scalar::Oid, true),
    ("oid", Scalar::Oid, false),
    ("jsonb", Scalar::Jsonb, false),
    ("json", Scalar::Json, false),
    ("name", Scalar::Name, false),
];

/// The type of the parameter at `position`, if `sql` casts it to one of those.
fn cast_type(sql: &str, position: usize) -> Option<PgType> {
    let (_, rest) = sql.split_once(&format!("${}::", position + 1))?;
    let is_next = |name: &str| rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    CAST_TYPES
        .into_iter()
        .find(|(name, ..)| is_next(name))
        .map(|(_, scalar, is_array)| PgType { scalar, is_array })
}

impl Connection<'_> {
    pub fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Outcome {
        let name = name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            return Err(Fault::new("42P05", format!("prepared statement \"{name}\" already exists")));
        } else if self.statements.len() >= MAX_STATEMENTS
            || self.statements.values().map(|known| known.sql.len()).sum::<usize>() + query.len()
                > MAX_STATEMENT_BYTES
        {
            let why = format!(
                "a connection may have {MAX_STATEMENTS} prepared statements, of {MAX_STATEMENT_BYTES} bytes in all"
            );
            return Err(Fault::new("54000", why));
        }
        let mut statements = Script::split(&translate(&query));
        if statements.len() > 1 {
            return Err(Fault::new("42601", "cannot insert multiple commands into a prepared statement"));
        }
        let mut prepared = Prepared::new(statements.pop().unwrap_or_default())?;
        self.check_not_failed(&prepared)?;
        prepared.parameters = self.remembered_parameters(&prepared, type_oids)?;
        self.statements.insert(name, Rc::new(prepared));
        self.wire.send(ParseComplete::new())
    }

    /// Many drivers prepare a query anew for each run. The types of its parameters hold until the lake or the session changes.
    fn remembered_parameters(&mut self, prepared: &Prepared, oids: Vec<u32>) -> Outcome<Vec<Parameter>> {
        let version = self.state.shared.lake().log().last_known().version();
        if self.parameter_types.0 != Some(version) || self.parameter_types.1.len() >= MAX_REMEMBERED_QUERIES {
            self.parameter_types = (Some(version), Default::default());
        }
        if self.block != Block::None || prepared.sql.len() > MAX_REMEMBERED_BYTES {
            return self.parameters(prepared, &oids);
        }
        let key = (prepared.sql.clone(), oids);
        if let Some(known) = self.parameter_types.1.get(&key) {
            return Ok(known.clone());
        }
        self.parameters(prepared, &key.1)
            .inspect(|found| _ = self.parameter_types.1.insert(key, found.clone()))
    }

    fn parameters(&self, prepared: &Prepared, oids: &[u32]) -> Outcome<Vec<Parameter>> {
        let stated = Vec::from_iter(oids.iter().map(|oid| PgType::with_oid(*oid)));
        let arrow_types = Vec::from_iter(
            stated.iter().map(|own| Some(decode::arrow_type((*own)?, self.session.time_zone()))),
        );
        let sql = prepared.query().filter(|sql| sql.contains('$'));
        let inferred =
            sql.map(|sql| self.session.parameter_types(sql, &arrow_types)).transpose()?.unwrap_or_default();
        let has_casts = prepared.sql.contains("::");
        let parameter = |position: usize| match stated.get(position).copied().flatten() {
            Some(pg_type) => Parameter { pg_type, is_stated: true },
            None => {
                let cast = has_casts.then(|| cast_type(&prepared.sql, position)).flatten();
                Parameter {
                    pg_type: cast.or(inferred.get(position).map(PgType::of)).unwrap_or(Scalar::Text.into()),
                    is_stated: false,
                }
            }
        };
        Ok((0..stated.len().max(inferred.len())).map(parameter).collect())
    }

    fn statement(&self, name: Option<&str>) -> Outcome<Rc<Prepared>> {
        let name = name.unwrap_or_default();
        self.statements
            .get(name)
            .cloned()
            .ok_or_else(|| Fault::new("26000", format!("prepared statement \"{name}\" does not exist")))
    }

    pub fn add_portal(&mut self, name: String, portal: Portal) -> Outcome {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Fault::new("42P03", format!("cursor \"{name}\" already exists")));
        }
        // Drivers leave the portals that they have read to their end until the transaction ends.
        let open = self
            .portals
            .values()
            .filter(|known| matches!(known.progress, Progress::New | Progress::Rows(..)));
        if open.count() >= MAX_PORTALS || self.portals.len() >= MAX_STATEMENTS {
            return Err(Fault::new(
                "54000",
                format!("a connection may have {MAX_PORTALS} open cursors; close some"),
            ));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub fn bind(&mut self, bind: Bind) -> Outcome {
        let prepared = self.statement(bind.statement_name.as_deref())?;
        self.check_not_failed(&prepared)?;
        let (given, wanted) = (bind.parameters.len(), prepared.parameters.len());
        if given != wanted {
            return Err(Fault::new(
                "08P01",
                format!("the statement has {wanted} parameters, and is given {given}"),
            ));
        }
        let (zone, formats) =
            (self.session.time_zone(), portal::formats(&bind.parameter_format_codes, given)?);
        let value = |position: usize| {
            let (Parameter { pg_type, is_stated }, bytes) =
                (prepared.parameters[position], bind.parameters[position].as_deref());
            let typed = decode::parameter(bytes, pg_type, formats[position], zone);
            // Text without a type is like a string in the statement, whose place decides what it means.
            let as_text =
                |error| decode::parameter(bytes, Scalar::Text.into(), false, zone).map_err(|_| error);
            let may_stay_text = !is_stated && !formats[position] && pg_type.category() == "N";
            let value = typed.or_else(|error| if may_stay_text { as_text(error) } else { Err(error) });
            value.map_err(|error| error.within(format!("parameter ${}", position + 1)))
        };
        let values = (0..given).map(value).collect::<Result<_, _>>()?;
        self.add_portal(
            bind.portal_name.unwrap_or_default(),
            Portal::new(prepared, values, bind.result_column_format_codes),
        )?;
        self.wire.send(BindComplete::new())
    }

    /// Runs `work` on a portal, which is lost if that fails.
    pub fn with_portal<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self, &mut Portal) -> Outcome<T>,
    ) -> Outcome<T> {
        let missing = || Fault::new("34000", format!("cursor \"{name}\" does not exist"));
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(missing)?;
        let value = work(self, &mut portal)?;
        self.portals.insert(name, portal);
        Ok(value)
    }

    /// Whether a statement must wait for the client's next Sync to commit, as the message after so many is not that.
    fn has_sequel(&mut self, portal: &Portal, distance: usize) -> Outcome<bool> {
        let writes = matches!(&portal.prepared.kind, Kind::Statement(summary) if summary.effect == Effect::Transaction);
        let patience = self.patience();
        Ok(writes && !matches!(self.wire.peek(distance, &patience)?, Frontend::Sync(_)))
    }

    /// The columns that `prepared` would give, found without running it.
    fn foreseen_columns(&mut self, prepared: &Rc<Prepared>, codes: &[i16]) -> Outcome<Option<Vec<Column>>> {
        match &prepared.kind {
            Kind::Statement(summary) if summary.has_rows => {
                let zone = self.session.time_zone();
                let types = Vec::from_iter(
                    prepared.parameters.iter().map(|own| Some(decode::arrow_type(own.pg_type, zone))),
                );
                let schema = self.session.describe(&prepared.sql, &types)?.columns;
                schema.map(|schema| portal::columns(&prepared.sql, &schema, codes)).transpose()
            }
            Kind::Command(Command::Show(_) | Command::Fetch { .. }) => {
                let mut portal = Portal::new(prepared.clone(), Vec::new(), codes.to_vec());
                self.start(&mut portal, false)?;
                self.columns_of(&portal)
            }
            _ => Ok(None),
        }
    }

    /// A statement's result is known best by starting it. That is safe if it only reads, or is to be executed next.
    fn describe_portal(&mut self, name: &str, portal: &mut Portal) -> Outcome<Option<Vec<Column>>> {
        let (prepared, patience) = (portal.prepared.clone(), self.patience());
        let may_start = match &prepared.kind {
            _ if !matches!(portal.progress, Progress::New) => return self.columns_of(portal),
            Kind::Statement(summary) if summary.has_rows => {
                let is_own = |execute: &Execute| execute.name.as_deref().unwrap_or_default() == name;
                summary.effect == Effect::Nothing
                    || matches!(self.wire.peek(0, &patience)?, Frontend::Execute(next) if is_own(next))
            }
            _ => false,
        };
        if !may_start {
            return self.foreseen_columns(&prepared, &portal.codes);
        }
        let has_sequel = self.has_sequel(portal, 1)?;
        prepared.described.take();
        self.start(portal, has_sequel)?;
        self.columns_of(portal)
    }

    pub fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Outcome {
        let (prepared, columns) = if target_type == OF_STATEMENT {
            let prepared = self.statement(name.as_deref())?;
            let columns = self.foreseen_columns(&prepared, &[])?;
            self.wire.send(ParameterDescription::new(
                prepared.parameters.iter().map(|own| own.pg_type.oid()).collect(),
            ))?;
            (prepared, columns)
        } else {
            let name = name.unwrap_or_default();
            self.with_portal(&name, |this, portal| {
                Ok((portal.prepared.clone(), this.describe_portal(&name, portal)?))
            })?
        };
        let Some(columns) = columns else { return self.wire.send(NoData::new()) };
        prepared.described.replace(Some(columns.clone()));
        self.send_description(&columns)
    }

    pub fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Outcome {
        self.with_portal(&name.unwrap_or_default(), |this, portal| {
            this.check_not_failed(&portal.prepared)?;
            if matches!(portal.progress, Progress::New) {
                let has_sequel = this.has_sequel(portal, 0)?;
                this.start(portal, has_sequel)?;
            } else {
                this.signals.set_timeout(this.settings.statement_timeout);
            }
            this.fetch(portal, u64::try_from(max_rows).ok().filter(|rows| *rows > 0))
        })
    }

    pub fn close(&mut self, Close { target_type, name, .. }: Close) -> Outcome {
        let name = name.unwrap_or_default();
        if target_type == OF_STATEMENT {
            self.statements.remove(&name);
        } else {
            self.portals.remove(&name);
        }
        self.wire.send(CloseComplete::new())
    }
}
