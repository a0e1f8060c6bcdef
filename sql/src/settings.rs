//! What `SET` changes.

use std::sync::Arc;

use lakebed_format::memory::{MIN_LIMIT_BYTES, MemoryBudget};
use lakebed_format::store::Outside;
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Resources, Result};
use lakebed_plan::Rules;
use lakebed_table::engine::parse_bytes;

const MAX_THREADS: usize = 1024;

#[derive(Clone)]
pub(crate) struct Settings {
    pub resources: Resources,
    /// The budget that the sessions of the lake share.
    lake_memory: MemoryBudget,
    /// None once SQL may no longer reach beyond the lake.
    pub outside: Option<Arc<Outside>>,
    pub time_zone: Arc<str>,
    pub auto_compaction: bool,
    pub result_cache: bool,
    pub materialized_view_rewrite: bool,
    pub rules: Rules,
    /// The threads of the lake, if the session is a server's. It can then ask for no more threads or memory than that has.
    pub ceiling: Option<usize>,
}

impl Settings {
    pub fn new(resources: Resources, outside: Arc<Outside>) -> Self {
        Self {
            lake_memory: resources.memory.clone(),
            resources,
            outside: Some(outside),
            time_zone: "UTC".into(),
            auto_compaction: true,
            result_cache: true,
            materialized_view_rewrite: true,
            rules: Rules::default(),
            ceiling: None,
        }
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let refuse = |allowed: &str| Error::invalid(format!("{name} must be {allowed}, not '{value}'"));
        let switch = || match value.to_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(refuse("true or false")),
        };
        match name.to_lowercase().as_str() {
            "threads" => {
                let most = self.ceiling.unwrap_or(MAX_THREADS);
                let threads = value.parse().ok().filter(|threads| (1..=most).contains(threads));
                self.resources.pool = Resources::new_pool(
                    threads.ok_or_else(|| refuse(&format!("a number from 1 to {most}")))?,
                )?;
            }
            "memory_limit" => {
                let bytes = parse_bytes(value).filter(|&bytes| bytes >= MIN_LIMIT_BYTES);
                let bytes = bytes.ok_or_else(|| refuse("a size of at least 4MB, such as '2GB'"))? as usize;
                let most = self.ceiling.map_or(usize::MAX, |_| self.lake_memory.limit_bytes());
                self.resources.memory = self.lake_memory.within(bytes.min(most));
            }
            "timezone" | "time_zone" => {
                let zone =
                    Zone::named(value).map_err(|_| refuse("a zone such as 'Europe/Berlin' or '+08:00'"))?;
                self.time_zone = zone.name().into();
            }
            "external_access" | "enable_external_access" => match (switch()?, &self.outside) {
                (false, _) => self.outside = None,
                (true, None) => {
                    return Err(Error::invalid("external_access stays off for the rest of the session"));
                }
                (true, Some(_)) => {}
            },
            "auto_compaction" => self.auto_compaction = switch()?,
            "disabled_optimizer_rules" => self.rules = Rules::without(value)?,
            "result_cache" => self.result_cache = switch()?,
            "materialized_view_rewrite" => self.materialized_view_rewrite = switch()?,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no setting {name}; the settings are {}",
                    self.all().map(|(name, _)| name).join(", ")
                )));
            }
        }
        Ok(())
    }

    pub fn all(&self) -> [(&'static str, String); 8] {
        [
            ("auto_compaction", self.auto_compaction.to_string()),
            ("disabled_optimizer_rules", self.rules.disabled().join(",")),
            ("external_access", self.outside.is_some().to_string()),
            ("materialized_view_rewrite", self.materialized_view_rewrite.to_string()),
            ("memory_limit", self.resources.memory.limit_bytes().to_string()),
            ("result_cache", self.result_cache.to_string()),
            ("threads", self.resources.threads().to_string()),
            ("timezone", self.time_zone.to_string()),
        ]
    }
}
