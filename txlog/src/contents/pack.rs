//! Copies attached files and runs out of their records, which a checkpoint makes unnecessary.

use std::sync::Arc;

use lakebed_format::{Location, Result};

use super::manifest::Manifest;
use crate::frame::{self, Content, HEADER_BYTES};
use crate::parts::PartWriter;

impl Manifest {
    pub(crate) fn pack_attached(&mut self, writer: &PartWriter<'_>) -> Result<()> {
        let is_attached = |location: &Location| matches!(location, Location::Attached(_));
        let files = self
            .live
            .recent
            .edit()
            .iter_mut()
            .chain(self.dead.recent.edit())
            .filter(|entry| is_attached(&entry.file.location));
        let runs = self
            .runs
            .iter_mut()
            .chain(self.dead_runs.recent.edit())
            .filter(|entry| is_attached(&entry.run.location));
        let locations: Vec<&mut Location> = files
            .map(|entry| &mut Arc::make_mut(&mut Arc::make_mut(entry).file).location)
            .chain(runs.map(|entry| &mut Arc::make_mut(&mut Arc::make_mut(entry).run).location))
            .collect();
        let bytes = |location: &&mut Location| {
            if let Location::Attached(bytes) = &**location { Some(bytes.clone()) } else { None }
        };
        let parts: Vec<_> = locations.iter().filter_map(bytes).collect();
        if parts.is_empty() {
            return Ok(());
        }
        let path = writer.write("pack", frame::encode(Content::Pack, &parts.concat(), &[])?)?;
        let mut offset = HEADER_BYTES as u64;
        for (location, part) in locations.into_iter().zip(parts) {
            *location = Location::Packed { path: path.clone(), offset };
            offset += part.len() as u64;
        }
        Ok(())
    }
}
