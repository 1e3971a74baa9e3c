//! Whether Slurm lets the prolog finish before any part of a job starts.

use std::time::Duration;

use itertools::Itertools;

use super::test::{Fix, Test, Topic};
use crate::model::LiveConfig;
use crate::model::config::Timeouts;

const WANTED: [&str; 2] = ["Alloc", "DeferBatch"];
/// How Slurm shows "no limit".
const UNLIMITED: u64 = 65534;
/// For starting up, looking twice and saving the state.
const MARGIN: Duration = Duration::from_secs(15);

pub fn judge(live: &LiveConfig, timeouts: &Timeouts) -> Vec<Test> {
    let flags = judge_flags(&live.flags("PrologFlags"));
    let limits = judge_limits(live, timeouts);
    [flags].into_iter().chain(limits).collect()
}

fn judge_flags(flags: &[&str]) -> Test {
    let topic = Topic::PrologFlags;
    let has = |flag| flags.contains(&flag);
    // The site's other flags stay.
    let fix_without = |unwanted: &str| {
        let kept = flags.iter().filter(|&&flag| flag != unwanted);
        let flags = kept.chain(&WANTED).unique().join(",");
        Fix::in_slurm_conf(format!("PrologFlags={flags}"))
    };
    if !has("Alloc") {
        let message = "without Alloc, a job starts before all its nodes have been checked";
        Test::fail(topic, message, fix_without("NoHold"))
    } else if has("NoHold") {
        let message = "with NoHold, salloc hands over nodes that have not been checked yet";
        Test::warn(topic, message, fix_without("NoHold"))
    } else if !has("DeferBatch") {
        let message = "without DeferBatch, a batch script starts once its first node has passed";
        Test::warn(topic, message, fix_without("NoHold"))
    } else if has("RunInJob") {
        let message = "with RunInJob, the hooks may see only the job's own GPUs";
        Test::warn(topic, message, fix_without("RunInJob"))
    } else {
        Test::ok(topic, flags.join(","))
    }
}

/// A hook that Slurm kills leaves "Prolog error" in place of the fault, and the job held.
fn judge_limits(live: &LiveConfig, timeouts: &Timeouts) -> Vec<Test> {
    // The drain and the requeue each have `timeouts.slurm`. A comment that is cut off is tried again.
    let needed = (timeouts
        .probe
        .saturating_add(timeouts.slurm.saturating_mul(2)))
    .saturating_add(MARGIN)
    .as_secs();
    let judge_limit = |key| {
        let limit = live.seconds(key)?;
        (limit < needed.min(UNLIMITED)).then(|| {
            Test::warn(
                Topic::PrologTimeout,
                format!("Slurm kills a hook after {limit} s, before it could report a hung GPU"),
                Fix::in_slurm_conf(format!("{key}={needed}")),
            )
        })
    };
    ["PrologEpilogTimeout", "PrologTimeout", "EpilogTimeout"]
        .into_iter()
        .filter_map(judge_limit)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;

    #[test]
    fn a_fix_keeps_the_sites_other_flags_and_passes() {
        for (flags, status, fixed) in [
            ("Serial", Status::Fail, "Serial,Alloc,DeferBatch"),
            ("Alloc,X11", Status::Warn, "Alloc,X11,DeferBatch"),
            ("Alloc,NoHold", Status::Warn, "Alloc,DeferBatch"),
            (
                "Alloc,DeferBatch,RunInJob",
                Status::Warn,
                "Alloc,DeferBatch",
            ),
        ] {
            let judged = |flags: &str| judge_flags(&flags.split(',').collect_vec());
            let line = format!("PrologFlags={fixed}");
            assert_eq!(judged(flags).gist(), (status, line.as_str()));
            assert_eq!(judged(fixed).status, Status::Ok);
        }
    }

    #[test]
    fn slurms_limit_must_outlast_our_own() {
        let judged = |shown| judge_limits(&LiveConfig::parse(shown), &Timeouts::default());
        assert_eq!(judged("PrologEpilogTimeout = 65534"), []);
        assert_eq!(judged("PrologTimeout = 75"), []);
        assert_eq!(
            judged("PrologTimeout = 30")[0].gist(),
            (Status::Warn, "PrologTimeout=75")
        );
    }
}
