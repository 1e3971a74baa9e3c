//! What may leave the site. It holds no name of a user, a job or a process.

use std::collections::HashSet;

use itertools::Itertools;

use crate::model::{
    HistoryEntry, KernelEvent, KernelLog, Moment, Record, Signal, Snapshot, State, Symptom, Uptime,
    printable,
};

const WITHHELD: &str = "(withheld; `gpuvet history` on the node has it)";

#[derive(Debug)]
pub struct Dossier {
    pub snapshot: Snapshot,
    pub history: Vec<HistoryEntry>,
    /// All of this boot's, where the snapshot has only what no hook has seen yet.
    pub log: KernelLog,
}

impl Dossier {
    /// The log's parser has already dropped process names, and gpuvet knows jobs only by number.
    /// That leaves what a site's own repair commands printed, which can list processes and owners.
    pub fn new(mut snapshot: Snapshot, mut history: Vec<HistoryEntry>, log: KernelLog) -> Self {
        forget_processes(&mut snapshot.state, &mut history);
        for entry in &mut history {
            if let Record::RepairEnded {
                failure: Some(failure),
                ..
            } = &mut entry.record
            {
                WITHHELD.clone_into(failure);
            }
        }
        Self {
            snapshot,
            history,
            log,
        }
    }

    /// The driver's errors, boot by boot, as `dmesg` prints them.
    ///
    /// The kernel's log ends at a reboot and overwrites itself, so the lines saved with holds fill in.
    pub fn kernel_log(&self) -> String {
        let Snapshot { observation, .. } = &self.snapshot;
        let in_the_log = self
            .log
            .events
            .iter()
            .map(KernelEvent::to_string)
            .collect_vec();
        let without_stamp = |line: &str| Some(line.split_once("] ")?.1.to_owned());
        let still_there: HashSet<_> = in_the_log.iter().map(|line| without_stamp(line)).collect();

        let mut lines: Vec<(&Moment, String)> = Vec::new();
        for entry in &self.history {
            if let Record::Held {
                hold, lines: saved, ..
            } = &entry.record
            {
                let is_gone = |line: &&String| {
                    hold.raised.boot != observation.now.boot
                        || !still_there.contains(&without_stamp(line))
                };
                let gone = saved.iter().filter(is_gone);
                lines.extend(gone.map(|line| (&hold.raised, line.clone())));
            }
        }
        if let Some(last_look) = &self.snapshot.state.last_inspection {
            let before_crash = observation.log.before_crash.iter();
            lines.extend(before_crash.map(|event| (last_look, event.to_string())));
        }
        lines.extend(in_the_log.into_iter().map(|line| (&observation.now, line)));

        let mut text = String::new();
        for boot in lines.chunk_by(|(one, _), (other, _)| one.boot == other.boot) {
            let (moment, _) = boot[0];
            text += &format!("# Boot of {:.0}\n", moment.wall_at(Uptime::default()));
            // Holds that were raised together each saved the same lines.
            let distinct = boot.iter().map(|(_, line)| line).unique();
            text.extend(distinct.map(|line| printable(line) + "\n"));
        }
        text
    }
}

/// Leftover processes are no business of a vendor's, and nor are the owners of jobs.
fn forget_processes(state: &mut State, history: &mut Vec<HistoryEntry>) {
    let may_leave = |symptom: &Symptom| symptom.signal != Signal::Leftovers;
    state.leftovers.clear();
    state.holds.retain(|hold| may_leave(&hold.symptom));
    state.dry_run_holds.retain(|hold| may_leave(&hold.symptom));
    state.runs.iter_mut().for_each(|run| run.uid = None);
    history.retain_mut(|entry| match &mut entry.record {
        Record::Held { hold, .. } | Record::Released { hold, .. } => may_leave(&hold.symptom),
        Record::Warned { symptom } => may_leave(symptom),
        Record::Killed { .. } => false,
        Record::RunEnded { run, .. } => {
            run.uid = None;
            true
        }
        _ => true,
    });
}
