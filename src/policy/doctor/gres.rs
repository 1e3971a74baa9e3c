//! Slurm's list of this node's GPUs, against those that are there. Attribution maps one to the other.

use itertools::Itertools;

use super::controller::NodeRecord;
use super::test::{Fix, Test, Topic};
use crate::model::{Gpu, GresLayout, Hardware, ProbeEnd, counted, fold_hostnames};

/// `None` where there is nothing to compare.
pub fn judge(
    record: &NodeRecord,
    layout: &GresLayout,
    Hardware { probe, .. }: &Hardware,
    node: &str,
) -> Option<Test> {
    let has_counted = matches!(probe.end, ProbeEnd::Finished | ProbeEnd::NotNeeded);
    if !has_counted || !probe.hidden.is_empty() {
        return Some(Test::skip(Topic::Gres, "NVML could not count the GPUs"));
    }
    let (declared, present) = (record.gpus, probe.gpus.iter().map(gres_of).sum());
    let counts = format!(
        "Slurm hands out {} and NVML shows {present}",
        counted(declared, "GPU")
    );
    let declare = || {
        let place = format!("the NodeName={node} line of slurm.conf");
        Fix::put(place, format!("Gres=gpu:{present}"))
    };

    Some(match (declared, present) {
        (0, 0) => return None,
        (0, _) => Test::warn(
            Topic::Gres,
            format!("{counts}, so a fault is reported to every job on the node"),
            declare(),
        ),
        _ if declared > present => Test::fail(
            Topic::Gres,
            format!("{counts}; if `gpuvet check` finds none missing, Slurm is wrong"),
            declare(),
        ),
        _ => match judge_files(layout, &probe.gpus, node) {
            Some(failure) => failure,
            None if declared < present => Test::warn(Topic::Gres, counts, declare()),
            None => Test::ok(Topic::Gres, counts),
        },
    })
}

/// Under MIG, Slurm hands out instances.
fn gres_of(gpu: &Gpu) -> usize {
    if gpu.has_mig() {
        gpu.board.mig_instances.len()
    } else {
        1
    }
}

fn judge_files(layout: &GresLayout, gpus: &[Gpu], node: &str) -> Option<Test> {
    let minors: Vec<u32> = gpus
        .iter()
        .map(|gpu| gpu.board.minor)
        .collect::<Option<_>>()?;
    let list_them = || {
        let files = minors.iter().map(|minor| format!("/dev/nvidia{minor}"));
        let files = fold_hostnames(files.collect_vec().iter().map(String::as_str));
        Fix::put(
            "gres.conf",
            format!("NodeName={node} Name=gpu File={files}"),
        )
    };
    match layout {
        GresLayout::Listed(listed) | GresLayout::Detected(listed) => {
            let stray = listed.iter().find(|minor| !minors.contains(minor))?;
            let message = format!(
                "gres.conf names device {stray}, which is no GPU, so faults cannot be attributed"
            );
            Some(Test::fail(Topic::Gres, message, list_them()))
        }
        GresLayout::InDoubt(why) => {
            let message = format!("{why}, so a job's cause can be unknown");
            Some(Test::warn(Topic::Gres, message, list_them()))
        }
        _ => None,
    }
}
