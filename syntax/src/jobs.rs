//! The grammar of tasks, quality rules and alerts.

use lakebed_format::{Error, Result};
use lakebed_txlog::{Language, RuleTest, Severity, Threshold};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Change, Create, Definition, ObjectKind, Path, Statement, compose};

const MAX_RETRIES: u32 = 100;

/// What SCHEDULE says.
#[derive(Clone, Debug)]
pub enum ScheduleClause {
    /// So many microseconds.
    Interval(i64),
    /// What follows USING CRON: an expression, and perhaps a time zone.
    Cron(String),
}

/// A clause of a task, a quality rule or an alert that CREATE can state and ALTER can change.
#[derive(Clone, Debug)]
pub enum JobOption {
    /// SCHEDULE, or with `None` its removal.
    Schedule(Option<ScheduleClause>),
    /// VCLUSTER, or with `None` its removal.
    Vcluster(Option<String>),
    /// AFTER, or ADD AFTER.
    After(Vec<Path>),
    /// REMOVE AFTER.
    NotAfter(Vec<Path>),
    /// RETRIES.
    Retries(u32),
    /// TIMEOUT, in microseconds.
    Timeout(i64),
    /// THRESHOLD.
    Threshold(Threshold),
    /// SEVERITY.
    Severity(Severity),
}

/// What CREATE TASK says after the name.
#[derive(Debug)]
pub struct TaskClauses {
    /// The clauses that can be changed later.
    pub options: Vec<JobOption>,
    /// The text after WHEN.
    pub condition: Option<String>,
    /// The language of `body`.
    pub language: Language,
    /// The statements or the script, which have not been parsed.
    pub body: String,
}

/// What CREATE QUALITY RULE says after the name.
#[derive(Debug)]
pub struct RuleClauses {
    /// The clauses that can be changed later.
    pub options: Vec<JobOption>,
    /// The table that it checks.
    pub table: Path,
    /// What it asks of the rows. The name of a referenced table is as it was written.
    pub test: RuleTest,
}

/// What CREATE ALERT says after the name. Its connection is that of the [`Create`].
#[derive(Debug)]
pub struct AlertClauses {
    /// The clauses that can be changed later.
    pub options: Vec<JobOption>,
    /// What it watches.
    pub subject: Watched,
}

/// What a new alert watches.
#[derive(Debug)]
pub enum Watched {
    /// An object.
    Object(ObjectKind, Path),
    /// The text of a query.
    Query(String),
}

/// Which runs EXECUTE TASK asks for.
#[derive(Debug)]
pub enum Execution {
    /// One run, now.
    Once,
    /// The steps that failed in the last run, and those that they held up.
    RetryLast,
    /// One run for each scheduled time between these two.
    Backfill(Box<[sqlparser::ast::Expr; 2]>),
}

fn option_names(kind: ObjectKind) -> &'static [&'static str] {
    match kind {
        ObjectKind::Task => &["SCHEDULE", "VCLUSTER", "RETRIES", "TIMEOUT"],
        ObjectKind::QualityRule => &["SCHEDULE", "VCLUSTER", "THRESHOLD", "SEVERITY"],
        _ => &["SCHEDULE", "VCLUSTER"],
    }
}

impl Cursor<'_> {
    /// Parses one `name = value` clause of an object of `kind`, if one comes.
    fn job_option(&mut self, kind: ObjectKind) -> Result<Option<JobOption>> {
        let Some(name) = self.any(option_names(kind)) else { return Ok(None) };
        self.symbol(Token::Eq);
        let option = match name {
            "SCHEDULE" => JobOption::Schedule(Some(self.job_schedule()?)),
            "VCLUSTER" => JobOption::Vcluster(Some(self.entity_word()?)),
            "RETRIES" => match self.count()? {
                count @ ..=MAX_RETRIES => JobOption::Retries(count),
                _ => return Err(Error::invalid(format!("RETRIES takes a number from 0 to {MAX_RETRIES}"))),
            },
            "TIMEOUT" => JobOption::Timeout(self.interval("TIMEOUT")?),
            "THRESHOLD" => JobOption::Threshold(self.threshold()?),
            _ => match &*self.setting()?.to_uppercase() {
                "WARN" | "WARNING" => JobOption::Severity(Severity::Warn),
                "ERROR" => JobOption::Severity(Severity::Error),
                other => return Err(Error::invalid(format!("SEVERITY is WARN or ERROR, not {other}"))),
            },
        };
        self.symbol(Token::Comma);
        Ok(Some(option))
    }

    /// Parses all such clauses that come, with COMMENT and PROPERTIES between them.
    fn job_options(
        &mut self,
        kind: ObjectKind,
        create: &mut Create,
        options: &mut Vec<JobOption>,
    ) -> Result<()> {
        loop {
            match self.job_option(kind)? {
                Some(option) => options.push(option),
                None if self.description(create)? => {}
                None => return Ok(()),
            }
        }
    }

    pub fn job_schedule(&mut self) -> Result<ScheduleClause> {
        if let Token::SingleQuotedString(text) = &self.parser.peek_token_ref().token {
            let words = Vec::from_iter(text.split_whitespace());
            if let [using, cron, rest @ ..] = &words[..]
                && using.eq_ignore_ascii_case("USING")
                && cron.eq_ignore_ascii_case("CRON")
            {
                let expression = rest.join(" ");
                self.parser.advance_token();
                return Ok(ScheduleClause::Cron(expression));
            }
            if words.len() > 2 {
                return Err(Error::invalid(format!(
                    "SCHEDULE is an interval such as '5 minutes', or 'USING CRON 0 6 * * * Europe/Berlin', not '{text}'"
                )));
            }
        }
        self.interval("SCHEDULE").map(ScheduleClause::Interval)
    }

    fn whole_number(&mut self, clause: &str) -> Result<u64> {
        let text = self.setting()?;
        text.parse().map_err(|_| Error::invalid(format!("{clause} takes a whole number of rows, not {text}")))
    }

    fn threshold(&mut self) -> Result<Threshold> {
        let is_share = self.sees_symbol(1, Token::Mod)
            || crate::tokens::is_word(&self.parser.peek_nth_token_ref(1).token, "PERCENT");
        if !is_share {
            let rows = self.whole_number("THRESHOLD without PERCENT")?;
            self.words("ROWS");
            return Ok(Threshold::Rows(rows));
        }
        let text = self.setting()?;
        self.parser.advance_token();
        let has_few_places = text.split_once('.').is_none_or(|(_, places)| places.len() <= 4);
        match text.parse::<f64>() {
            Ok(percent @ 0.0..=100.0) if has_few_places => {
                Ok(Threshold::PerMillion((percent * 1e4).round() as u32))
            }
            _ => Err(Error::invalid(format!(
                "THRESHOLD takes from 0 to 100 PERCENT, with up to four decimal places, not {text}"
            ))),
        }
    }

    pub fn task(&mut self, create: &mut Create) -> Result<Definition> {
        let mut task = TaskClauses {
            options: Vec::new(),
            condition: None,
            language: Language::Sql,
            body: String::new(),
        };
        loop {
            self.job_options(ObjectKind::Task, create, &mut task.options)?;
            if self.sees("AS") {
                break;
            }
            match self.any(&["AFTER", "WHEN", "LANGUAGE"]) {
                Some("AFTER") => {
                    task.options.push(JobOption::After(self.separated(Token::Comma, Self::path)?))
                }
                Some("WHEN") if task.condition.is_some() => return Err(Error::invalid("WHEN appears twice")),
                Some("WHEN") => task.condition = Some(self.with_text(|cursor| cursor.expression(0))?.1),
                Some(_) => task.language = self.language()?,
                None => {
                    return self
                        .expected("SCHEDULE, AFTER, WHEN, VCLUSTER, RETRIES, TIMEOUT, LANGUAGE or AS");
                }
            }
        }
        let quoted = match &self.parser.peek_nth_token_ref(1).token {
            Token::DollarQuotedString(text) => Some(text.value.clone()),
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Some(text.clone()),
            _ => None,
        };
        task.body = match quoted {
            Some(text) => {
                self.parser.advance_token();
                self.parser.advance_token();
                text
            }
            None if task.language == Language::Sql => self.unparsed_body(),
            None => return Err(Error::invalid("a script goes between $$ and $$")),
        };
        Ok(Definition::Task(task))
    }

    fn language(&mut self) -> Result<Language> {
        self.symbol(Token::Eq);
        match self.any(&["SQL", "PYTHON", "SHELL"]) {
            Some("SQL") => Ok(Language::Sql),
            Some("PYTHON") => Ok(Language::Python),
            Some(_) => Ok(Language::Shell),
            None => self.expected("SQL, PYTHON or SHELL"),
        }
    }

    pub fn quality_rule(&mut self, create: &mut Create) -> Result<Definition> {
        self.require("ON")?;
        self.before_name(&["TABLE", "DYNAMIC TABLE", "MATERIALIZED VIEW"]);
        let (table, mut options) = (self.path()?, Vec::new());
        self.job_options(ObjectKind::QualityRule, create, &mut options)?;
        let test = self.rule_test()?;
        self.job_options(ObjectKind::QualityRule, create, &mut options)?;
        Ok(Definition::QualityRule(RuleClauses { options, table, test }))
    }

    fn rule_test(&mut self) -> Result<RuleTest> {
        let tests = ["NOT NULL", "UNIQUE", "CHECK", "REFERENCES", "FRESHNESS", "ROW COUNT BETWEEN", "AS"];
        Ok(match self.any(&tests) {
            Some("NOT NULL") => RuleTest::NotNull(self.list(Self::name)?),
            Some("UNIQUE") => RuleTest::Unique(self.list(Self::name)?),
            Some("CHECK") => {
                RuleTest::Check(self.in_brackets(|cursor| cursor.with_text(|cursor| cursor.expression(0)))?.1)
            }
            Some("REFERENCES") => RuleTest::References {
                columns: self.list(Self::name)?,
                table: self.path()?,
                keys: self.list(Self::name)?,
            },
            Some("FRESHNESS") => self.in_brackets(|cursor| {
                let column = cursor.name()?;
                cursor.symbol(Token::Comma);
                cursor.words("INTERVAL");
                Ok(RuleTest::Freshness { column, age_micros: cursor.interval("FRESHNESS")? })
            })?,
            Some("ROW COUNT BETWEEN") => {
                let least = self.whole_number("ROW COUNT")?;
                self.require("AND")?;
                RuleTest::RowCount([least, self.whole_number("ROW COUNT")?])
            }
            Some(_) => RuleTest::Query(self.rule_query()?),
            None => return self.expected(&tests.join(", ")),
        })
    }

    /// The text of a rule's query. In `FROM t SEVERITY WARN`, the parser of queries would take SEVERITY for an alias. So
    /// the query ends before the first of the rule's options that follows a whole query.
    fn rule_query(&mut self) -> Result<String> {
        let start = self.next_offset();
        let mut depth = 0;
        while !self.is_at_end() {
            let is_option = option_names(ObjectKind::QualityRule).iter().any(|name| self.sees(name))
                && matches!(
                    self.parser.peek_nth_token_ref(1).token,
                    Token::Eq | Token::Number(..) | Token::SingleQuotedString(_)
                );
            let is_severity = self.sees("SEVERITY WARN") || self.sees("SEVERITY ERROR");
            let is_comment = self.sees("COMMENT")
                && matches!(
                    self.parser.peek_nth_token_ref(1).token,
                    Token::Eq | Token::SingleQuotedString(_)
                );
            if depth == 0
                && (is_option || is_severity || is_comment)
                && Cursor::parse_all(self.text_since(start), Cursor::query).is_ok()
            {
                break;
            }
            match self.parser.next_token().token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
        }
        self.bucket_clauses.clear();
        let text = self.text_since(start);
        Cursor::parse_all(text, Cursor::query).map(|_| text.to_owned())
    }

    /// The rest of the statement after AS. It is parsed only when the task is checked, so that statements do not nest.
    fn unparsed_body(&mut self) -> String {
        let start = self.next_offset();
        while !self.is_at_end() {
            self.parser.advance_token();
        }
        self.bucket_clauses.clear();
        self.text_since(start)["AS".len()..].trim_start().to_owned()
    }

    pub fn alert(&mut self, create: &mut Create) -> Result<Definition> {
        let mut options = Vec::new();
        self.job_options(ObjectKind::Alert, create, &mut options)?;
        let kinds = ["TASK", "PIPE", "SYNC", "DYNAMIC TABLE", "MATERIALIZED VIEW", "QUALITY RULE"];
        let subject = match self.any(&["ON WHEN", "WHEN", "ON"]) {
            Some("ON") => match self.any(&kinds) {
                Some(kind) => Watched::Object(crate::statement::kind_of(kind), self.path()?),
                None => return self.expected(&kinds.join(", ")),
            },
            Some(_) => {
                self.words("EXISTS");
                Watched::Query(self.in_brackets(|cursor| cursor.with_text(Self::query))?.1)
            }
            None => return self.expected("ON or WHEN"),
        };
        self.job_options(ObjectKind::Alert, create, &mut options)?;
        self.require("NOTIFY")?;
        self.before_name(&["CONNECTION"]);
        create.connection = Some(self.entity_word()?);
        self.job_options(ObjectKind::Alert, create, &mut options)?;
        Ok(Definition::Alert(AlertClauses { options, subject }))
    }

    /// Parses an ALTER clause that only tasks, quality rules and alerts have, if one comes.
    pub fn job_change(&mut self, kind: ObjectKind) -> Result<Option<Change>> {
        if kind == ObjectKind::Task
            && let Some(phrase) = self.any(&["ADD AFTER", "REMOVE AFTER"])
        {
            let tasks = self.separated(Token::Comma, Self::path)?;
            let option =
                if phrase == "ADD AFTER" { JobOption::After(tasks) } else { JobOption::NotAfter(tasks) };
            return Ok(Some(Change::SetJobOptions(vec![option])));
        }
        if self.any(&["MODIFY", "SET WHEN", "AS"]).is_some() {
            return Err(Error::invalid(format!("CREATE OR REPLACE changes what {} does", kind.described())));
        }
        let mut options = match self.any(&["UNSET SCHEDULE", "UNSET VCLUSTER"]) {
            Some("UNSET SCHEDULE") => vec![JobOption::Schedule(None)],
            Some(_) => vec![JobOption::Vcluster(None)],
            None => Vec::new(),
        };
        if option_names(kind).iter().any(|name| self.sees(&format!("SET {name}"))) {
            self.require("SET")?;
            while let Some(option) = self.job_option(kind)? {
                options.push(option);
            }
        }
        Ok((!options.is_empty()).then_some(Change::SetJobOptions(options)))
    }

    /// Parses what follows EXECUTE TASK.
    pub fn execute_task(&mut self) -> Result<Statement> {
        let name = self.path()?;
        let execution = match self.any(&["RETRY LAST", "FROM"]) {
            None => Execution::Once,
            Some("RETRY LAST") => Execution::RetryLast,
            Some(_) => {
                let first = self.expression(0)?;
                self.require("TO")?;
                Execution::Backfill(Box::new([first, self.expression(0)?]))
            }
        };
        Ok(Statement::ExecuteTask { name, execution })
    }

    /// Parses what follows SHOW TASK HISTORY, which stands for a query of `system.tasks.runs`.
    pub fn task_history(&mut self) -> Result<Statement> {
        self.any(&["FOR TASK", "FOR", "OF"]);
        let has_name = !(self.is_at_end() || self.sees("WHERE") || self.sees("LIMIT"));
        let name = if has_name { self.path()? } else { Vec::new() };
        let parts = ["name", "schema_name", "catalog_name"].into_iter().zip(name.iter().rev());
        let mut conditions = Vec::from_iter(
            parts.map(|(column, part)| format!("lower({column}) = lower({})", compose::string(part))),
        );
        if self.words("WHERE") {
            conditions.push(format!("({}\n)", self.with_text(|cursor| cursor.expression(0))?.1));
        }
        conditions.push("true".to_owned());
        let limit = if self.words("LIMIT") { format!("LIMIT {}", self.count()?) } else { String::new() };
        let query = format!(
            "SELECT * EXCLUDE (object_id, user_id) FROM lakebed_system.tasks.runs WHERE {} \
             ORDER BY end_time DESC NULLS FIRST, start_time DESC {limit}",
            conditions.join(" AND ")
        );
        Cursor::parse_all(&query, Cursor::query).map(Statement::Query)
    }
}
