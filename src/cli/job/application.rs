//! The `application` verdict in accounting, which counts only where no node has recorded a fault.

use super::report::{Root, RunReport};
use crate::model::{AccountedRun, Cause, printable};
use crate::policy::attribution::comment::{self, Entry};

pub fn add_verdict(report: RunReport, run: &AccountedRun) -> RunReport {
    let entries = comment::parse(&printable(&run.comment));
    let error = entries.into_iter().find_map(|entry| match entry {
        Entry::Application(error) => Some(error),
        _ => None,
    });
    let Some(error) = error.filter(|_| report.cause == Cause::Unknown) else {
        return report;
    };
    let node = super::sources::as_slurm_spells(&error.node, run);
    RunReport {
        cause: Cause::Application,
        errors: vec![format!("{node}: {}", error.description)],
        root: Some(Root {
            kind: error.kind,
            code: error.code,
            gpu: error.gpu,
            node,
            time: error.at,
            description: error.description,
        }),
        ..report
    }
}
