//! Tells which of a job's runs each fault in accounting hit.
//!
//! The controller hands a comment on to the job's later runs. An epilog takes the verdict out when the
//! job is requeued, but a node that has crashed runs none.

use jiff::SignedDuration;

use super::comment::{self, Fault};
use crate::model::AccountedRun;

const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);
/// The record that Slurm closes when a job shrinks. The same run goes on in the next.
const RESIZING: &str = "RESIZING";

/// The faults of each of `runs`, which come oldest first and may be of several jobs.
pub fn faults_by_run(runs: &[AccountedRun]) -> Vec<Vec<Fault>> {
    let mut placed: Vec<Vec<Fault>> = vec![Vec::new(); runs.len()];
    for (place, run) in runs.iter().enumerate() {
        let faults = comment::faults(&run.comment);
        if faults.is_empty() {
            continue;
        }
        let is_an_earlier_run =
            |other: &usize| runs[*other].number == run.number && runs[*other].state != RESIZING;
        let earlier: Vec<usize> = (0..place).filter(is_an_earlier_run).collect();
        for fault in faults {
            let mut known = earlier.iter().flat_map(|other| &placed[*other]);
            if known.any(|known| known.is(&fault)) {
                continue;
            }
            let mut candidates = earlier.iter().copied().chain([place]);
            let first = earlier.first().copied().unwrap_or(place);
            let hit = candidates.rfind(|other| had_begun(&runs[*other], &fault));
            placed[hit.unwrap_or(first)].push(fault);
        }
    }
    placed
}

fn had_begun(run: &AccountedRun, fault: &Fault) -> bool {
    // An entry without a count of restarts was written straight into its own run's record.
    let at = fault.at.filter(|_| fault.restarts.is_some());
    at.is_none_or(|at| {
        run.start
            .is_some_and(|start| start.duration_since(at) <= CLOCK_SKEW)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON_N1: &str =
        "gpuvet: hardware on n1 at 2026-03-01T03:30:00Z: Xid 79 [kind=xid restarts=0]";
    const ON_N2: &str =
        "gpuvet: hardware on n2 at 2026-03-01T04:30:00Z: Xid 79 [kind=xid restarts=1]";

    fn run(start: &str, state: &str, comment: &str) -> AccountedRun {
        AccountedRun {
            start: format!("2026-03-01T{start}:00Z").parse().ok(),
            state: state.into(),
            comment: comment.into(),
            ..AccountedRun::default()
        }
    }

    fn nodes(runs: &[AccountedRun]) -> Vec<String> {
        let names = |faults: Vec<Fault>| faults.into_iter().map(|fault| fault.node).collect();
        faults_by_run(runs).into_iter().map(names).collect()
    }

    #[test]
    fn a_comment_that_was_handed_on_blames_only_the_run_that_was_hit() {
        let both = format!("{}; {ON_N2}", ON_N1.to_lowercase());
        for first_comment in [ON_N1, ""] {
            let runs = [
                run("03:00", "NODE_FAIL", first_comment),
                run("04:00", "REQUEUED", &both),
                run("05:00", "REQUEUED", &both),
                run("never", "PENDING", &both),
            ];
            assert_eq!(nodes(&runs), ["n1", "n2", "", ""]);
        }
    }

    #[test]
    fn a_slow_clock_or_a_shrunken_job_loses_no_verdict() {
        assert_eq!(nodes(&[run("04:00", "FAILED", ON_N1)]), ["n1"]);
        let shrunken = [run("03:00", RESIZING, ""), run("04:00", "FAILED", ON_N1)];
        assert_eq!(nodes(&shrunken), ["", "n1"]);
    }
}
