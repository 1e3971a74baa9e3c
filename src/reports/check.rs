//! What `gpuvet check` prints: the node's verdict, and a line for each check.

use std::fmt;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Serialize;
use strum::VariantArray;

use super::style::{BAD, FAINT, GOOD, STRONG, WARNING};
use crate::checks::{CheckResults, NotChecked};
use crate::model::{
    Certainty, Check, DrainStatus, GpuId, Hold, Moment, Remedy, Run, Signal, Snapshot, Symptom,
    counted, printable,
};
use crate::policy::{advice, reason};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Healthy,
    Warning,
    Drain,
}

#[derive(Serialize)]
pub struct Report {
    pub node: String,
    pub gpus: usize,
    pub verdict: Verdict,
    remedy: Option<Remedy>,
    pub reason: Option<String>,
    pub findings: Vec<Line>,
    pub not_checked: Vec<NotChecked>,
    disabled: Vec<Check>,
    #[serde(skip)]
    passed: Vec<(Check, usize)>,
    #[serde(skip)]
    next: Option<String>,
    #[serde(skip)]
    pub blind_spots: Vec<String>,
    #[serde(skip)]
    is_behind_foreign_drain: bool,
    #[serde(skip)]
    verbose: bool,
}

#[derive(Serialize)]
pub struct Line {
    check: Check,
    signal: Signal,
    severity: Verdict,
    pub message: String,
    gpu: Option<GpuId>,
    code: Option<u32>,
    remedy: Option<Remedy>,
    certainty: Option<Certainty>,
}

impl Line {
    fn warning(symptom: &Symptom, clock: &Moment, runs: &[Run]) -> Self {
        let mut message = symptom.message();
        if let Some(logged) = symptom.logged {
            let time = TimeZone::system().to_datetime(clock.wall_at(logged.first));
            message += &format!("; at {}", time.strftime("%T"));
            let was_hit = |run: &&Run| {
                run.errors
                    .iter()
                    .any(|seen| seen.code == logged.name.code && seen.gpu == symptom.gpu)
            };
            if let Some(run) = runs.iter().find(was_hit) {
                message += &format!(", during job {}", run.job);
            }
        }
        Self {
            check: symptom.signal.check(),
            signal: symptom.signal,
            severity: Verdict::Warning,
            message: printable(&message),
            gpu: symptom.gpu.clone(),
            code: symptom.logged.and_then(|logged| logged.name.code),
            remedy: None,
            certainty: None,
        }
    }

    fn withheld(hold: &Hold, runs: &[Run]) -> Self {
        let mut line = Self::warning(&hold.symptom, &hold.raised, runs);
        line.message += "; not drained, because too many nodes are out (drain.budget)";
        line
    }

    fn drain(hold: &Hold, runs: &[Run]) -> Self {
        Self {
            severity: Verdict::Drain,
            remedy: Some(hold.drain.remedy),
            certainty: Some(hold.drain.certainty),
            ..Self::warning(&hold.symptom, &hold.raised, runs)
        }
    }
}

impl Report {
    /// The snapshot's state has already taken its observation in.
    pub fn new(snapshot: Snapshot, results: CheckResults, verbose: bool) -> Self {
        let Snapshot {
            node,
            observation,
            policy,
            state,
        } = snapshot;
        let (withheld, holds): (Vec<Hold>, Vec<Hold>) = state
            .holds_in(state.mode(&policy))
            .into_iter()
            .partition(|hold| hold.status == DrainStatus::Withheld);

        let warnings = results
            .findings
            .iter()
            .filter(|finding| finding.drain.is_none());
        let warnings =
            warnings.map(|finding| Line::warning(&finding.symptom, &observation.now, &state.runs));
        let findings: Vec<Line> = holds
            .iter()
            .map(|hold| Line::drain(hold, &state.runs))
            .chain(
                withheld
                    .iter()
                    .map(|hold| Line::withheld(hold, &state.runs)),
            )
            .chain(warnings)
            .collect();
        let leading = reason::leading(&holds);
        let unprobed = (!results.probed).then_some("its GPUs were not read");
        let blind_spots = results.blind_spots().chain(unprobed);
        Self {
            node: printable(&node),
            gpus: observation.gpus().len(),
            verdict: findings
                .first()
                .map_or(Verdict::Healthy, |gravest| gravest.severity),
            remedy: leading.map(|hold| hold.drain.remedy),
            reason: reason::reason(&holds),
            next: leading.map(advice::next_command),
            passed: passed(&results),
            blind_spots: blind_spots.map(printable).collect(),
            not_checked: results.not_checked,
            disabled: policy.disabled,
            is_behind_foreign_drain: state.has_a_drain(&DrainStatus::BehindForeign),
            findings,
            verbose,
        }
    }

    fn write_headline(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{STRONG}{}{STRONG:#}: ", self.node)?;
        let gpus = counted(self.gpus, "GPU");
        let outcome = match self.is_behind_foreign_drain {
            true => "held behind somebody else's drain",
            false => "would drain",
        };
        match (self.verdict, self.remedy) {
            (_, Some(Remedy::Wait)) => writeln!(
                f,
                "{BAD}{outcome}{BAD:#} until it clears by itself (dry run, nothing changed)"
            ),
            (_, Some(remedy)) => writeln!(
                f,
                "{BAD}{outcome}{BAD:#}, needs {remedy} (dry run, nothing changed)"
            ),
            (Verdict::Warning, _) => writeln!(
                f,
                "{WARNING}would pass{WARNING:#} with {}, {gpus}",
                counted(self.findings.len(), "warning")
            ),
            _ if self.gpus == 0 => writeln!(f, "no NVIDIA GPU, nothing to check"),
            _ => writeln!(f, "{GOOD}healthy{GOOD:#}, {gpus}{}", self.caveat()),
        }
    }

    /// What "healthy" does not cover: " (not checked: fabric; partly checked: ecc)".
    pub fn caveat(&self) -> String {
        let skipped = self.not_checked.iter().map(|skipped| skipped.check);
        let (partly, wholly): (Vec<Check>, Vec<Check>) = skipped
            .chain(self.disabled.iter().copied())
            .sorted()
            .dedup()
            .partition(|check| self.has_read(*check));
        let lists = [("not checked", wholly), ("partly checked", partly)]
            .into_iter()
            .filter(|(_, checks)| !checks.is_empty())
            .map(|(label, checks)| format!("{label}: {}", checks.iter().join(", ")))
            .join("; ");
        if lists.is_empty() {
            lists
        } else {
            format!(" ({lists})")
        }
    }

    fn has_read(&self, check: Check) -> bool {
        self.passed.iter().any(|(passed, _)| *passed == check)
    }

    pub fn write_checks(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for line in &self.findings {
            let (style, word) = if line.severity == Verdict::Drain {
                (BAD, "FAIL")
            } else {
                (WARNING, "warn")
            };
            writeln!(
                f,
                "  {style}{word}{style:#}  {:13}  {}",
                line.check, line.message
            )?;
        }
        let has_findings = |check: &Check| self.findings.iter().any(|line| line.check == *check);
        for (check, gpus) in self.passed.iter().filter(|(check, _)| !has_findings(check)) {
            let scope = if *gpus == 0 {
                String::new()
            } else {
                format!(" on {}", counted(*gpus, "GPU"))
            };
            writeln!(
                f,
                "  {GOOD}ok{GOOD:#}    {check:13}  {}{scope}",
                good_news(*check)
            )?;
        }
        let skips = self
            .not_checked
            .iter()
            .into_group_map_by(|skipped| (skipped.check, &skipped.why));
        for ((check, why), skipped) in skips.iter().sorted_by_key(|(key, _)| **key) {
            let gpus = skipped
                .iter()
                .filter_map(|skipped| skipped.gpu.as_ref())
                .map(GpuId::to_string)
                .unique()
                .collect_vec();
            let scope = if gpus.is_empty() || gpus.len() == self.gpus {
                String::new()
            } else {
                format!(" ({})", gpus.join(", "))
            };
            let signals = skipped
                .iter()
                .map(|skipped| skipped.signal)
                .unique()
                .join(", ");
            let part = if self.has_read(*check) && *check != Check::Site {
                format!("{signals}: ")
            } else {
                String::new()
            };
            writeln!(
                f,
                "  {FAINT}skip  {check:13}  {part}{}{scope}{FAINT:#}",
                printable(why)
            )?;
        }
        self.disabled.iter().try_for_each(|check| {
            writeln!(
                f,
                "  {FAINT}skip  {check:13}  disabled in the configuration{FAINT:#}"
            )
        })
    }
}

/// Each check that read something, and from how many GPUs.
fn passed(results: &CheckResults) -> Vec<(Check, usize)> {
    let read_by = |check: &Check| {
        let read = results
            .fit
            .iter()
            .filter(|(signal, _)| signal.check() == *check)
            .collect_vec();
        let gpus = read
            .iter()
            .filter_map(|(_, gpu)| gpu.as_ref()?.index)
            .unique()
            .count();
        (!read.is_empty()).then_some((*check, gpus))
    };
    Check::VARIANTS.iter().filter_map(read_by).collect()
}

fn good_news(check: Check) -> &'static str {
    match check {
        Check::Gpus => "the driver answers",
        Check::Nvlink => "no expected link is down",
        Check::NvlinkErrors => "no new link errors",
        Check::Fabric => "up and healthy",
        Check::Remap => "no memory row remap pending or failed",
        Check::Ecc => "no new memory errors",
        Check::Recovery => "the driver asks for no reset or reboot",
        Check::Xid => "no new fault in the kernel log",
        Check::Test => "real work came out right",
        Check::Thermal => "no slowdown",
        Check::Pcie => "links no slower than before",
        Check::Processes => "no process left over",
        Check::Settings => "as expected",
        Check::Site => "passed",
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_headline(f)?;
        if self.verdict != Verdict::Healthy || self.verbose {
            self.write_checks(f)?;
        }
        if let Some((reason, next)) = self.reason.as_ref().zip(self.next.as_ref()) {
            writeln!(f, "Reason: {reason}\nNext:   {next}")?;
        }
        Ok(())
    }
}
