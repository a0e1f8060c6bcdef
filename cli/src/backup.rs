//! `lakebed backup` and `restore`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use lakebed_compaction::{Backup, restore};
use lakebed_table::{Lake, LakeOptions, Result, Version};

use crate::say;

#[derive(Args)]
pub struct BackupArguments {
    /// A folder or s3://bucket/prefix that is new, is empty, or holds backups of this lake
    target: PathBuf,
    /// Afterwards give up all but the newest N backups there [default: keep all]
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct RestoreArguments {
    /// The folder or s3://bucket/prefix that holds the backups
    backup: PathBuf,
    /// A new or empty folder, or s3://bucket/prefix, for the lake
    target: PathBuf,
    /// The version to restore [default: the newest]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
}

pub fn back_up(lake: &Lake, arguments: BackupArguments) -> Result<()> {
    let backup = arguments.keep.into_iter().fold(Backup::new(lake), Backup::keep);
    backup.run(&arguments.target).map(|copied| say(format_args!("ok: backed up {copied}")))
}

pub fn restore_lake(options: &LakeOptions, arguments: RestoreArguments) -> Result<()> {
    restore(options, &arguments.backup, &arguments.target, arguments.version.map(Version))
        .map(|copied| say(format_args!("ok: restored {copied}")))
}
