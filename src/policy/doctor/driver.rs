//! Whether NVML answers, and keeps the GPUs awake between probes.

use std::path::Path;

use itertools::Itertools;

use super::test::{Fix, Test, Topic};
use crate::model::{Hardware, NvmlCode, Probe, ProbeEnd, counted, show_duration};

/// `hardware` is `None` while a repair keeps us from looking.
pub fn judge(hardware: Option<&Hardware>, config: &Path) -> Vec<Test> {
    let Some(Hardware { probe, .. }) = hardware else {
        return vec![Test::skip(Topic::Nvml, "a repair is running")];
    };
    let nvml = judge_nvml(probe, config);
    let persistence = (probe.end == ProbeEnd::Finished).then(|| judge_persistence(probe));
    [nvml].into_iter().chain(persistence).collect()
}

fn judge_nvml(probe: &Probe, config: &Path) -> Test {
    let topic = Topic::Nvml;
    match &probe.end {
        ProbeEnd::NotNeeded => Test::skip(topic, "no GPU is expected here"),
        ProbeEnd::CouldNotRun(why) => Test::fail(
            topic,
            why,
            Fix::in_section(
                config,
                "paths",
                r#"nvml-library = "/DIR/libnvidia-ml.so.1""#,
            ),
        ),
        ProbeEnd::InitFailed(NvmlCode::DRIVER_NOT_LOADED) => Test::fail(
            topic,
            "NVIDIA's driver is not loaded",
            Fix::run("modprobe nvidia"),
        ),
        ProbeEnd::InitFailed(NvmlCode::VERSION_MISMATCH) => Test::fail(
            topic,
            "the library and the loaded driver are of different versions, until a reboot",
            Fix::run("gpuvet check"),
        ),
        ProbeEnd::InitFailed(code) => Test::fail(
            topic,
            format!("it would not start: {code}"),
            Fix::run("gpuvet check"),
        ),
        ProbeEnd::Hung(limit) => Test::fail(
            topic,
            format!("no answer within {}", show_duration(*limit)),
            Fix::run("gpuvet check"),
        ),
        ProbeEnd::Finished if !probe.hidden.is_empty() => Test::warn(
            topic,
            format!(
                "{} hidden from this process, as inside a job",
                counted(probe.hidden.len(), "GPU")
            ),
            Fix::run("systemd-run --pipe gpuvet doctor"),
        ),
        ProbeEnd::Finished => {
            let driver = probe.driver_version.as_deref().unwrap_or("unknown");
            let gpus = counted(probe.gpus.len(), "GPU");
            Test::ok(topic, format!("driver {driver}, {gpus}"))
        }
    }
}

fn judge_persistence(probe: &Probe) -> Test {
    let with = |mode| {
        let gpus = probe.gpus.iter();
        gpus.filter(|gpu| gpu.inventory.as_ref().and_then(|it| it.persistence) == Some(mode))
            .map(|gpu| &gpu.id)
            .collect_vec()
    };
    match (with(true).len(), with(false).as_slice()) {
        (0, []) => Test::skip(Topic::Persistence, "not reported by this driver"),
        (on, []) => Test::ok(Topic::Persistence, format!("on for {}", counted(on, "GPU"))),
        (_, off) => Test::warn(
            Topic::Persistence,
            format!(
                "off for {}: a probe of idle GPUs takes seconds, and their error counts restart",
                off.iter().join(", ")
            ),
            // Some distributions start the daemon with the mode switched off.
            Fix::run("systemctl enable --now nvidia-persistenced && nvidia-smi -pm 1"),
        ),
    }
}
