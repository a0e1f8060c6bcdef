//! Usage, and its price at the account's rates.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::calendar::{DAY_MICROS, civil_date, days_in_month};
use lakebed_format::{Error, Result};
use lakebed_syntax::EntityKind;
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Lake, Transaction};
use serde::{Deserialize, Serialize};

use crate::administration::Outcome;
use crate::catalog::Catalog;
use crate::nested::NestedLake;
use crate::records::{Amount, Consumer, USAGE};
use crate::report::Report;
use crate::state::{self, Entry};
use crate::{access, hidden};

const HOUR_MICROS: i64 = 3_600_000_000;
const RATES_KEY: &str = "rates";

/// The prices of an account. They are kept in its first lake.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Rates {
    cru_hour_price: f64,
    gb_month_price: f64,
    currency: Option<String>,
}

impl Entry for Rates {
    const HOLDER: &'static str = access::HOLDER;
    const TABLE: &'static str = "account";
    type All = Vec<Self>;

    fn key(&self) -> String {
        RATES_KEY.to_owned()
    }
}

/// What one consumer has computed in an hour, or stored on a day.
struct Line {
    start_micros: i64,
    consumer: Consumer,
    amount: Amount,
}

impl Line {
    fn month(&self) -> (i64, u32) {
        let (year, month, _) = civil_date(self.start_micros.div_euclid(DAY_MICROS));
        (year, month)
    }

    fn cru_hours(&self) -> f64 {
        self.amount.cru_seconds / 3600.0
    }

    fn gb_months(&self) -> f64 {
        let (year, month) = self.month();
        self.amount.stored_bytes as f64 / 1e9 / f64::from(days_in_month(year, month))
    }

    fn cost(&self, rates: &Rates) -> f64 {
        self.cru_hours() * rates.cru_hour_price + self.gb_months() * rates.gb_month_price
    }
}

/// The usage of `lake`. Of a day's measurements of storage the greatest counts, however many processes have made them.
fn lines(lake: &Lake, nested: &NestedLake) -> Result<Vec<Line>> {
    let Some(table) = nested.table(lake, &USAGE)? else { return Ok(Vec::new()) };
    let mut amounts = BTreeMap::<(i64, Consumer), Amount>::new();
    for batch in table.scan().read()? {
        for row in hidden::rows(&batch?) {
            let [cluster, workspace, user_name, user_id] =
                ["vcluster", "workspace", "user_name", "user_id"].map(|name| row.text(name));
            let period = if cluster.is_empty() { DAY_MICROS } else { HOUR_MICROS };
            let start_micros = row.number("time").div_euclid(period) * period;
            let amount = amounts
                .entry((start_micros, Consumer { cluster, workspace, user_name, user_id }))
                .or_default();
            amount.cru_seconds += row.double("cru_seconds");
            amount.stored_bytes = amount.stored_bytes.max(row.number("stored_bytes") as u64);
        }
    }
    Ok(amounts
        .into_iter()
        .map(|((start_micros, consumer), amount)| Line { start_micros, consumer, amount })
        .collect())
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl Catalog {
    fn rates(&self) -> Result<Rates> {
        let snapshot = match self.account_lake()? {
            Some(lake) => lake.snapshot()?,
            None => state::unobserved(&self.statement.start),
        };
        Ok(state::get(&snapshot, RATES_KEY)?.unwrap_or_default())
    }

    /// Runs ALTER ACCOUNT SET. A statement that `is_alone` in its transaction may change the account's first lake.
    pub fn set_rates(
        &self,
        transaction: &mut Transaction,
        options: &[(String, String)],
        is_alone: bool,
    ) -> Result<Outcome> {
        self.check_account_admin("set the account's prices")?;
        self.edit(transaction, EntityKind::User, is_alone, |editor| {
            let mut rates: Rates = state::get(editor.transaction.snapshot(), RATES_KEY)?.unwrap_or_default();
            for (name, value) in options {
                let price =
                    value.parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0).ok_or_else(
                        || {
                            Error::invalid(format!(
                                "{} must be a number that is not negative, not '{value}'",
                                name.to_uppercase()
                            ))
                        },
                    );
                match name.as_str() {
                    "cru_hour_price" => rates.cru_hour_price = price?,
                    "gb_month_price" => rates.gb_month_price = price?,
                    "currency" => rates.currency = Some(value.clone()),
                    _ => {
                        return Err(Error::invalid(format!(
                            "an account has no option {}; it has CRU_HOUR_PRICE, GB_MONTH_PRICE and CURRENCY",
                            name.to_uppercase()
                        )));
                    }
                }
            }
            editor.transaction.set_operation("ALTER ACCOUNT");
            state::put(editor.transaction, std::slice::from_ref(&rates))?;
            let Rates { cru_hour_price, gb_month_price, .. } = rates;
            Ok(Outcome::changed(format!(
                "a CRU-hour now costs {cru_hour_price}, and a GB-month {gb_month_price}"
            )))
        })
    }

    /// The rows of `system.compute.usage`. An administrator of the instance sees all, and any other user their own.
    pub(crate) fn usage(&self, time_zone: &Arc<str>) -> Result<RecordBatch> {
        let (rates, lines) = (self.rates()?, lines(self.lake(), &self.memory.0.nested)?);
        Report::of(lines.into_iter().filter(|line| self.is_own_record(&line.consumer.user_id)))
            .instant("start_time", time_zone, |line| line.start_micros)
            .text("kind", |line| {
                if line.consumer.cluster.is_empty() { "storage" } else { "compute" }.to_owned()
            })
            .text("vcluster", |line| unless_empty(&line.consumer.cluster))
            .text("workspace", |line| unless_empty(&line.consumer.workspace))
            .text("user_name", |line| unless_empty(&line.consumer.user_name))
            .double("cru_hours", Line::cru_hours)
            .number("stored_bytes", |line| line.amount.stored_bytes)
            .double("cost", |line| line.cost(&rates))
            .finish()
    }

    /// The rows of SHOW BILL: the usage of all instances of the account, by month, instance, workspace and cluster.
    pub fn bill(&self) -> Result<RecordBatch> {
        self.check_account_admin("see the bill")?;
        self.memory.services_if_started().iter().for_each(|services| services.flush());
        let (rates, account, this) = (self.rates()?, self.account()?, self.this_instance()?);
        let mut usage = vec![(&this.name, lines(self.lake(), &self.memory.0.nested)?)];
        for other in account.of_kind(EntityKind::Instance).filter(|other| other.id != this.id) {
            let Some(instance) = other.as_instance() else { continue };
            let lake = self.memory.0.instance(self.lake(), &instance.location);
            let lines = lake.and_then(|lake| lines(&lake, &NestedLake::default()));
            usage.push((&other.name, lines.map_err(|error| error.within(other.described()))?));
        }
        let mut sums = BTreeMap::<_, [f64; 3]>::new();
        for (instance, line) in
            usage.iter().flat_map(|(instance, lines)| lines.iter().map(move |line| (*instance, line)))
        {
            let key = (line.month(), instance, &line.consumer.workspace, &line.consumer.cluster);
            let parts = [line.cru_hours(), line.gb_months(), line.cost(&rates)];
            sums.entry(key).or_default().iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        }
        Report::of(sums)
            .text("month", |(((year, month), ..), _)| format!("{year}-{month:02}"))
            .text("instance", |((_, instance, ..), _)| (*instance).clone())
            .text("workspace", |((_, _, workspace, _), _)| unless_empty(workspace))
            .text("vcluster", |((.., cluster), _)| unless_empty(cluster))
            .double("cru_hours", |(_, [hours, ..])| *hours)
            .double("gb_months", |(_, [_, stored, _])| *stored)
            .double("cost", |(_, [.., cost])| *cost)
            .text("currency", |_| rates.currency.clone())
            .finish()
    }
}
