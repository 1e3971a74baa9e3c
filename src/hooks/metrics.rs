//! Prometheus metrics, for node_exporter's textfile collector. No label ever holds a user's text.

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::model::{GpuId, Hold, Mode, Policy, State};

/// Replaces the file in one step, since the collector may read it at any time.
pub fn write(path: &Path, state: &State, policy: &Policy) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(render(state, policy).as_bytes())?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    draft.persist(path)?;
    Ok(())
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Samples are keyed by their labels, so none can be repeated.
    fn family<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            self.0,
            "# HELP gpuvet_{name} {help}\n# TYPE gpuvet_{name} {kind}"
        );
        for (labels, value) in BTreeMap::from_iter(samples) {
            let _ = writeln!(self.0, "gpuvet_{name}{labels} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    fn flag(&mut self, name: &str, help: &str, is_set: bool) {
        self.single(name, help, u8::from(is_set));
    }
}

fn gpu_label(gpu: Option<&GpuId>) -> String {
    gpu.and_then(|gpu| gpu.pci)
        .map(|pci| pci.to_string())
        .unwrap_or_default()
}

fn hold_sample(hold: &Hold) -> (String, i64) {
    let (check, gpu) = (
        hold.symptom.signal.check(),
        gpu_label(hold.symptom.gpu.as_ref()),
    );
    (
        format!(
            r#"{{check="{check}",gpu="{gpu}",remedy="{}"}}"#,
            hold.drain.remedy
        ),
        hold.raised.wall.as_second(),
    )
}

fn render(state: &State, policy: &Policy) -> String {
    let mut page = Page::default();
    let last_look = state
        .last_inspection
        .as_ref()
        .map_or(0, |look| look.wall.as_second());
    page.single(
        "last_look_timestamp_seconds",
        "When the node was last looked at.",
        last_look,
    );
    page.single(
        "gpus",
        "GPUs that the node is known to have.",
        state.gpus.len(),
    );
    page.flag(
        "held",
        "Whether jobs are being kept off the node.",
        state.turns_jobs_away(policy),
    );
    page.flag(
        "dry_run",
        "Whether the node is in dry-run mode or paused.",
        state.mode(policy) == Mode::DryRun,
    );
    page.flag(
        "paused",
        "Whether gpuvet pause is in force.",
        state.pause.is_some(),
    );
    page.flag(
        "blind",
        "Whether NVML or the kernel log could not be read.",
        state.blind,
    );
    page.flag(
        "storm",
        "Whether a drain is withheld because drain.budget is spent.",
        state.is_in_a_storm(),
    );
    page.flag(
        "repairing",
        "Whether a repair has begun and is not yet verified.",
        state.repair.is_some(),
    );

    page.family(
        "hold_since_timestamp_seconds",
        "When each hold was raised.",
        state.holds.iter().map(hold_sample),
    );
    let would_hold = state.dry_run_holds.iter().map(hold_sample);
    page.family(
        "dry_run_hold_since_timestamp_seconds",
        "When each hold would have been raised.",
        would_hold,
    );
    let warnings = state.warnings.iter().map(|warning| {
        let check = warning.symptom.signal.check();
        let gpu = gpu_label(warning.symptom.gpu.as_ref());
        (format!(r#"{{check="{check}",gpu="{gpu}"}}"#), 1)
    });
    page.family("warning", "Warnings that stand.", warnings);

    let totals = &state.totals;
    page.single("drains_total", "Drains sent to Slurm.", totals.drains);
    page.single(
        "hardware_job_failures_total",
        "Runs that a GPU fault hit.",
        totals.hardware_runs,
    );
    let repairs = [
        ("success", totals.repairs),
        ("failure", totals.failed_repairs),
    ];
    page.family(
        "repairs_total",
        "Resets and reboots, by result.",
        repairs.map(|(result, count)| (format!(r#"{{result="{result}"}}"#), count)),
    );
    page.0
}
