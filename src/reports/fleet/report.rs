//! A study, with remarks on the input behind it.

use serde::Serialize;

use super::input::{Accounting, Logs};
use super::show::caveats;
use super::study::{Evidence, Method, Study, study};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub study: Study,
    pub notes: Vec<String>,
}

impl Report {
    pub fn new(logs: Logs, accounting: Accounting, method: &Method) -> Self {
        let mut notes = logs.notes;
        notes.extend(accounting.notes);
        if logs.kernel_logs == 0 {
            notes.push(
                "No kernel log was read, so only what gpuvet and Slurm recorded is counted.".into(),
            );
        }
        let mut evidence = Evidence {
            incidents: logs.incidents,
            entries: logs.entries,
            jobs: accounting.jobs,
            drains: accounting.drains,
            logs_begin: logs.span.period().map(|period| period.start),
            is_from_slurm: accounting.is_from_slurm,
        };
        if let Some(jobs) = &mut evidence.jobs {
            jobs.sort_and_drop_repeats();
            notes.extend(caveats::of_jobs(jobs));
        }
        let study = study(&evidence, method);
        // The program is about to exit, and freeing millions of jobs one by one takes seconds.
        std::mem::forget(evidence);
        notes.extend(caveats::of_study(&study));
        Self { study, notes }
    }
}
