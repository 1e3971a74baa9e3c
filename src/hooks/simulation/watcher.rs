//! The watcher between its decisions: what wakes it, and when it leaves.

use super::Time;
use super::flaws::Flaw;
use super::world::World;
use crate::hooks::Process;
use crate::model::{Cursor, Uptime};
use crate::policy::{Wake, needs_watcher};

#[derive(Default)]
pub struct Watcher {
    /// It keeps its own place in the log, from its first look on.
    pub cursor: Option<Cursor>,
    pub is_called: bool,
    pub alarm: Option<Time>,
}

impl World {
    pub fn start_watcher(&mut self) {
        self.watcher.get_or_insert_with(|| Watcher {
            is_called: true,
            ..Watcher::default()
        });
    }

    /// `None` while it sleeps.
    pub fn wake_watcher(&mut self) -> Option<Wake> {
        let watcher = self.watcher.as_mut()?;
        let has_rung = watcher.alarm.is_some_and(|alarm| alarm <= self.now);
        if std::mem::take(&mut watcher.is_called) || has_rung {
            return Some(Wake::Called);
        }
        let is_behind = watcher.cursor.as_ref()?.next < self.machine.end_of_log();
        is_behind.then_some(Wake::KernelMessage)
    }

    pub fn watcher_has_decided(&mut self, why: Wake, process: &Process) {
        let is_needed = needs_watcher(&self.disk.state(), &self.config);
        let seen = process.task.observation.as_ref();
        let is_blind = seen.is_some_and(|seen| seen.log.unreadable.is_some());
        self.watcher.take_if(|_| is_blind || !is_needed);

        let alarm = process.task.alarm.map(Uptime::since_boot);
        let alarm = alarm.filter(|_| !self.has_flaw(Flaw::TheWatcherSetsNoAlarm));
        if let Some(watcher) = &mut self.watcher
            && (why == Wake::Called || alarm.is_some())
        {
            watcher.alarm = alarm;
        }
    }
}
