//! Runs statements with DataFusion on a lake: `query LAKE SQL...`.

use std::sync::Arc;

use datafusion::prelude::{SessionConfig, SessionContext};
use lakebed_datafusion::LakeCatalog;
use lakebed_table::Lake;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let lake = Lake::options().create(false).open(arguments.next().ok_or("usage: query LAKE SQL...")?)?;
    let config =
        SessionConfig::new().with_information_schema(true).with_default_catalog_and_schema("lake", "default");
    let context = SessionContext::new_with_config(
        config.set_bool("datafusion.sql_parser.parse_float_as_decimal", true),
    );
    context.register_catalog("lake", Arc::new(LakeCatalog::new(lake)));
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        for statement in arguments {
            context.sql(&statement).await?.show().await?;
        }
        Ok(())
    })
}
