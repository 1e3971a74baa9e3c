//! A study, with remarks on the input behind it.

use std::fmt;

use serde::Serialize;

use super::input::{Accounting, Logs};
use super::show::{Table, caveats, figures, sections};
use super::study::{Evidence, Method, Study, study};
use crate::reports::style::{FAINT, STRONG};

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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{STRONG}GPU reliability, {}{STRONG:#}",
            figures::scope(&self.study)
        )?;
        writeln!(f, "Ranges in brackets are 95% confidence intervals.\n")?;
        let figures = figures::headlines(&self.study).into_iter();
        let figures = figures.map(|figure| [figure.label.into(), figure.value, figure.detail]);
        write!(f, "{}", Table::new(["", ">", ""], figures))?;
        for section in sections::all(&self.study) {
            write!(
                f,
                "\n{STRONG}{}{STRONG:#}\n{}",
                section.title, section.table
            )?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{FAINT}{note}{FAINT:#}"))
    }
}
