//! The jobs in `sacct`'s output.

use std::collections::HashSet;
use std::rc::Rc;

use compact_str::CompactString;
use jiff::Timestamp;

use super::{BadRow, Cells, Column, Dates};
use crate::model::{Hostlist, gpus_in_tres};
use crate::policy::attribution::comment::{self, Entry, Fault};

pub const JOB_COLUMNS: [Column; 10] = [
    Column::required(&["JobID", "JobIDRaw"]),
    Column::optional(&["JobIDRaw"]),
    Column::optional(&["User", "UID"]),
    Column::required(&["State"]),
    Column::required(&["Start"]),
    Column::required(&["End"]),
    Column::required(&["NodeList"]),
    Column::optional(&["AllocTRES", "ReqTRES"]),
    Column::optional(&["AdminComment"]),
    Column::optional(&["SystemComment"]),
];

/// The endings that a GPU error can bring about. A cancelled or timed-out job did not fail.
const FAILURES: [&str; 6] = ["FAILED", "F", "NODE_FAIL", "NF", "REQUEUED", "RQ"];

/// The other endings of a job that did not complete. `CANCELLED` can go on with `by 1000`.
const INTERRUPTIONS: [&str; 12] = [
    "CANCELLED",
    "CA",
    "TIMEOUT",
    "TO",
    "OUT_OF_MEMORY",
    "OOM",
    "PREEMPTED",
    "PR",
    "BOOT_FAIL",
    "BF",
    "DEADLINE",
    "DL",
];

/// Slurm's other states.
const OTHER_STATES: [&str; 12] = [
    "COMPLETED",
    "CD",
    "RUNNING",
    "R",
    "PENDING",
    "PD",
    "RESIZING",
    "RS",
    "REVOKED",
    "RV",
    "SUSPENDED",
    "S",
];

/// One run of one job.
#[derive(Clone, Debug)]
pub struct Job {
    /// The plain number where the table gives it, since that is what the nodes record.
    pub id: CompactString,
    pub user: Option<Rc<str>>,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<Timestamp>,
    pub has_failed: bool,
    /// It ended without completing, whether or not it failed.
    pub was_cut_short: bool,
    pub gpus: u32,
    pub nodes: Hostlist,
}

#[derive(Debug, Default)]
pub struct Jobs {
    pub runs: Vec<Job>,
    /// The hardware verdicts in comments, each with its job's id and end.
    pub comments: Vec<(CompactString, Timestamp, Fault)>,
    /// Runs in a state that is not one of Slurm's, which are taken not to have failed.
    pub unknown_states: usize,
    /// Rows whose end has lost its seconds, as it does in a spreadsheet.
    pub rounded_ends: usize,
    /// The rows that were skipped as steps.
    pub steps: usize,
    /// The id in the last row that was not a step.
    last_id: CompactString,
    /// Millions of jobs share a few users, so each is kept once.
    users: HashSet<Rc<str>>,
}

impl Jobs {
    /// Steps, and jobs that never started, are skipped.
    pub fn add(&mut self, cells: &Cells<10>, dates: &mut Dates) -> Result<(), BadRow> {
        let [
            id,
            raw_id,
            user,
            state,
            start,
            end,
            nodes,
            tres,
            comments @ ..,
        ] = cells;
        let Some(id) = self.job_id(id) else {
            self.steps += 1;
            return Ok(());
        };
        let has_no_nodes = ["", "None assigned", "(null)"]
            .iter()
            .any(|none| nodes.eq_ignore_ascii_case(none));
        if has_no_nodes {
            return Ok(());
        }
        let is_rounded = end.matches(':').count() < 2 && end.parse::<u64>().is_err();
        // Either date may show the order of day and month.
        let (start, end) = (dates.read_if_any(start), dates.read_if_any(end));
        let (Some(start), end) = (start?, end?) else {
            return Ok(());
        };

        let raw_id = raw_id.trim_end_matches(".0");
        let digits = raw_id.chars().filter(|digit| !is_a_group_mark(*digit));
        let id = if raw_id.is_empty() {
            id
        } else {
            digits.collect()
        };
        let nodes = nodes.parse()?;
        for entry in comments.iter().flat_map(|text| comment::parse(text)) {
            if let Entry::Hardware(fault) = entry {
                self.comments
                    .push((id.clone(), end.unwrap_or(start), fault));
            }
        }
        let user = (!user.is_empty()).then(|| self.user(user));
        let state = state.split(' ').next().unwrap_or_default();
        let is_among = |states: &[&str]| states.iter().any(|each| state.eq_ignore_ascii_case(each));
        let has_failed = is_among(&FAILURES);
        let was_cut_short = has_failed || is_among(&INTERRUPTIONS);
        self.unknown_states += usize::from(!was_cut_short && !is_among(&OTHER_STATES));
        self.rounded_ends += usize::from(is_rounded && end.is_some());
        self.runs.push(Job {
            id,
            user,
            start,
            end,
            has_failed,
            was_cut_short,
            gpus: gpus_in_tres(tres).unwrap_or(0),
            nodes,
        });
        Ok(())
    }

    /// Puts the runs in order of start, each once. Exports of adjoining months both list the jobs that
    /// crossed midnight, the first as still running.
    pub fn sort_and_drop_repeats(&mut self) {
        self.runs
            .sort_unstable_by(|a, b| (a.start, &a.id, b.end).cmp(&(b.start, &b.id, a.end)));
        self.runs
            .dedup_by(|later, kept| (later.start, &later.id) == (kept.start, &kept.id));
        // A comment is also handed on to its job's later runs.
        let key = |(id, ended, fault): &(CompactString, Timestamp, Fault)| {
            let node = fault.node.to_ascii_lowercase();
            (id.clone(), node, fault.at.unwrap_or(*ended))
        };
        let mut seen = HashSet::new();
        self.comments.retain(|comment| seen.insert(key(comment)));
    }

    /// `None` for a step. A spreadsheet's `88.123` is told from one by not following job 88.
    fn job_id(&mut self, written: &str) -> Option<CompactString> {
        let mut groups = written.split(is_a_group_mark);
        let first = groups.next()?;
        let is_thousands = |group: &str| group.len() == 3 && group.parse::<u16>().is_ok();
        let is_one_number = first.len() <= 3 && first != self.last_id && groups.all(is_thousands);
        if first != written && !is_one_number {
            return None;
        }
        self.last_id = written.split(is_a_group_mark).collect();
        Some(self.last_id.clone())
    }

    fn user(&mut self, name: &str) -> Rc<str> {
        self.users.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.users.insert(name.clone());
            name
        })
    }
}

fn is_a_group_mark(character: char) -> bool {
    matches!(character, '.' | ',' | '\'' | ' ' | '\u{a0}' | '\u{202f}')
}
