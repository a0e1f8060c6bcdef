//! Which tasks run after which. A graph has no cycle and one first task, which alone may have a schedule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, Result};
use lakebed_table::Snapshot;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Object, ObjectId};

/// All tasks of one version of a lake.
pub(crate) struct Graphs {
    tasks: BTreeMap<ObjectId, Arc<Object>>,
    successors: BTreeMap<ObjectId, Vec<ObjectId>>,
}

impl Graphs {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (mut tasks, mut successors) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for object in snapshot.log().objects() {
            let Some(task) = object.as_task() else { continue };
            task.after.iter().for_each(|earlier| successors.entry(*earlier).or_default().push(object.id));
            tasks.insert(object.id, object.clone());
        }
        Self { tasks, successors }
    }

    pub fn task(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.tasks.get(&id)
    }

    fn predecessors(&self, id: ObjectId) -> &[ObjectId] {
        self.task(id).and_then(|task| task.as_task()).map_or(&[], |task| &task.after)
    }

    /// The tasks that name `id` after AFTER.
    pub fn successors(&self, id: ObjectId) -> &[ObjectId] {
        self.successors.get(&id).map_or(&[], Vec::as_slice)
    }

    /// `start`, and all tasks that `next` leads to from there.
    fn reachable(&self, start: ObjectId, next: impl Fn(ObjectId) -> Vec<ObjectId>) -> Vec<ObjectId> {
        let (mut found, mut seen, mut position) = (vec![start], BTreeSet::from([start]), 0);
        while let Some(id) = found.get(position) {
            found.extend(next(*id).into_iter().filter(|id| seen.insert(*id)));
            position += 1;
        }
        found.retain(|id| self.tasks.contains_key(id));
        found
    }

    /// The task `id`, and all that run after it.
    pub fn downstream(&self, id: ObjectId) -> Vec<ObjectId> {
        self.reachable(id, |id| self.successors(id).to_vec())
    }

    /// All tasks of the graph that has the task `id`.
    pub fn graph(&self, id: ObjectId) -> Vec<ObjectId> {
        self.reachable(id, |id| [self.predecessors(id), self.successors(id)].concat())
    }

    /// The tasks of that graph which run after no other. A sound graph has one.
    pub fn roots(&self, id: ObjectId) -> Vec<&Arc<Object>> {
        let first = self.graph(id).into_iter().filter(|id| self.predecessors(*id).is_empty());
        first.filter_map(|id| self.task(id)).collect()
    }

    /// Refuses the graph of a task that a statement has just defined or changed.
    pub fn check(&self, task: &Object) -> Result<()> {
        let later = self.downstream(task.id);
        if let Some(earlier) = self.predecessors(task.id).iter().find(|earlier| later.contains(earlier)) {
            let earlier = self.task(*earlier).map_or("", |earlier| &earlier.name);
            return Err(Error::invalid(format!(
                "task {0} cannot run after {earlier}: that would be a cycle, which leads back to {0}",
                task.name
            )));
        }
        let has_schedule = task.job_settings().is_some_and(|settings| settings.schedule.is_some());
        if has_schedule && !self.predecessors(task.id).is_empty() {
            return Err(Error::invalid(format!(
                "task {} can have a SCHEDULE or run AFTER others, but not both",
                task.name
            )));
        }
        if self.roots(task.id).len() > 1 {
            return Err(Error::invalid(format!(
                "the graph of task {} would have several first tasks; let all of them run AFTER one, which may be just \
                 `AS SELECT 1`",
                task.name
            )));
        }
        Ok(())
    }
}
