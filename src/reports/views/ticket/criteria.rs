//! Criteria for replacing a GPU, NVIDIA's and others. Its Field Diagnostic tool has the last word on each.

use serde::Serialize;

use crate::model::{
    Evidence, Gpu, HistoryEntry, Reading, Record, Remedy, RetiredPages, Signal, counted,
};
use crate::policy::reason::is_for_the_vendor;

#[derive(Debug, Serialize)]
pub struct Criterion {
    pub name: Name,
    /// Whether NVIDIA's published replacement policy lists it.
    pub in_policy: bool,
    pub status: Status,
    /// The reading behind the status.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Name {
    #[strum(to_string = "row-remapping failure")]
    RowRemapFailure,
    #[strum(to_string = "SRAM error threshold")]
    SramThreshold,
    #[strum(to_string = "unrepairable memory")]
    UnrepairableMemory,
    #[strum(to_string = "retired pages")]
    RetiredPages,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[strum(to_string = "MET")]
    Met,
    #[strum(to_string = "not met")]
    NotMet,
    #[strum(to_string = "not read")]
    NotRead,
}

/// Whether a criterion is met and on what reading, or why that could not be read.
type Test = Result<(bool, String), String>;

/// The count that is commonly given for replacing a GPU from before Ampere.
const RETIRED_PAGES_FOR_REPLACEMENT: u32 = 60;

pub fn judge(gpu: &Gpu, history: &[HistoryEntry]) -> Vec<Criterion> {
    let memory = &gpu.memory;
    let remaps = memory.remaps.or_why_not().map(|remaps| {
        let detail = format!(
            "{}; {} remapped after uncorrectable errors and {} after corrected ones",
            describe(remaps.failed),
            counted(remaps.uncorrectable_rows, "row"),
            remaps.corrected_rows
        );
        (remaps.failed, detail)
    });
    let remaps = with_logged_failure(remaps, gpu, history);

    let mut tests = match memory.retired_pages.value() {
        Some(pages) if memory.remaps.value().is_none() => {
            vec![(Name::RetiredPages, Signal::RetiredPages, retired(pages))]
        }
        _ => {
            let sram = flag(&memory.sram_threshold_exceeded);
            vec![
                (Name::RowRemapFailure, Signal::Remaps, remaps),
                (Name::SramThreshold, Signal::SramThreshold, sram),
            ]
        }
    };
    // Only the newest drivers have this flag, so its absence is not worth a line.
    if memory.unrepairable.value().is_some() {
        let test = flag(&memory.unrepairable);
        tests.push((Name::UnrepairableMemory, Signal::Unrepairable, test));
    }

    let criterion = |(name, signal, test): (Name, Signal, Test)| {
        let (status, detail) = match test.or_else(|why| recorded(gpu, signal, history).ok_or(why)) {
            Ok((true, detail)) => (Status::Met, detail),
            Ok((false, detail)) => (Status::NotMet, detail),
            Err(why) => (Status::NotRead, why),
        };
        Criterion {
            name,
            in_policy: matches!(name, Name::RowRemapFailure | Name::SramThreshold),
            status,
            detail,
        }
    };
    tests.into_iter().map(criterion).collect()
}

/// The driver also logs a failed remap, which is all there is to go by while MIG hides the flag.
fn with_logged_failure(flag: Test, gpu: &Gpu, history: &[HistoryEntry]) -> Test {
    let logged = history.iter().find_map(|entry| match &entry.record {
        Record::Held { hold, .. }
            if hold.symptom.is_about(Signal::KernelLog, Some(&gpu.id))
                && is_for_the_vendor(&hold.symptom.headline(), hold.drain.remedy) =>
        {
            Some(format!("{} at {:.0}", hold.symptom.title(), entry.time))
        }
        _ => None,
    });
    match (flag, logged) {
        (Ok((false, flag)), Some(logged)) => Ok((true, format!("{logged}, though {flag}"))),
        (Err(_), Some(logged)) => Ok((true, format!("{logged}; the flag is unreadable"))),
        (flag, _) => flag,
    }
}

fn describe(is_set: bool) -> &'static str {
    if is_set { "flag set" } else { "flag clear" }
}

fn flag(reading: &Reading<bool>) -> Test {
    let is_set = *reading.or_why_not()?;
    Ok((is_set, describe(is_set).to_owned()))
}

fn retired(pages: &RetiredPages) -> Test {
    let count = pages.count.ok_or("the count could not be read")?;
    let limit = RETIRED_PAGES_FOR_REPLACEMENT;
    Ok((
        count >= limit,
        format!("{count}, against a limit of {limit}"),
    ))
}

/// The flags last for the GPU's life, so one that a probe once saw counts for a GPU that has since died.
fn recorded(gpu: &Gpu, signal: Signal, history: &[HistoryEntry]) -> Option<(bool, String)> {
    let saw_the_flag = |entry: &&HistoryEntry| {
        matches!(&entry.record, Record::Held { hold, .. }
            if hold.symptom.is_about(signal, Some(&gpu.id))
                && (hold.drain.remedy, hold.drain.evidence) == (Remedy::Service, Evidence::Live))
    };
    let seen = history.iter().find(saw_the_flag)?.time;
    Some((
        true,
        format!("flag seen set at {seen:.0}, and unreadable now"),
    ))
}
