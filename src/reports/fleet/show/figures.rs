//! The few figures that open a report.

use itertools::Itertools;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::Serialize;

use super::numbers::{amount, count, or_unknown, percent};
use crate::model::{counted, printable};
use crate::reports::fleet::study::{Downtime, Estimate, JobTotals, Memory, Study};

#[derive(Serialize)]
pub struct Figure {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

/// "2024-10-07 until 2025-03-02 (146 days), 608 GPUs".
pub fn scope(study: &Study) -> String {
    let days = amount(study.until.duration_since(study.since).as_secs_f64() / 86_400.0);
    let unit = if days == "1" { "day" } else { "days" };
    let gpus = study.gpus.map(|gpus| format!(", {}", counted(gpus, "GPU")));
    format!(
        "{} until {} ({days} {unit}){}",
        moment(study.since),
        moment(study.until),
        gpus.unwrap_or_default()
    )
}

pub fn moment(time: Timestamp) -> String {
    let local = TimeZone::system().to_datetime(time);
    let format = if local.time() == civil::Time::midnight() {
        "%F"
    } else {
        "%F %R"
    };
    local.strftime(format).to_string()
}

/// The study in a few sentences, for somebody who will read no further.
pub fn summary(study: &Study) -> String {
    if study.faults == 0 {
        return "The records show no hardware fault in this period.".into();
    }
    let hours = study.until.duration_since(study.since).as_secs_f64() / 3600.0;
    let pause = match hours / study.faults as f64 {
        hours @ ..48.0 => format!("{} hours", amount(hours)),
        hours => format!("{} days", amount(hours / 24.0)),
    };
    let faults = format!("A GPU fault struck the fleet about once in {pause}.");

    let cost = |what: &str, lost: Option<f64>| {
        let share = lost? / study.gpu_hours? * 100.0;
        Some(format!("{what} {share:.2}% of all GPU time."))
    };
    let killed = study.jobs.as_ref().map(|jobs| jobs.gpu_hours_killed);
    let drained = study.downtime.as_ref().and_then(|out| out.gpu_hours_lost);
    let worst = study.lemons.nodes.first().filter(|node| node.faults > 1);
    let sentences = [
        Some(faults),
        cost("The jobs that faults killed had used", killed),
        study.jobs.as_ref().and_then(hangs),
        cost("Nodes out for repair cost", drained),
        worst.map(|node| {
            let (own, all) = (count(node.faults), count(study.faults));
            format!(
                "The worst node, {}, had {own} of the {all} faults.",
                printable(&node.name)
            )
        }),
    ];
    sentences.into_iter().flatten().join(" ")
}

fn hangs(jobs: &JobTotals) -> Option<String> {
    (jobs.hung > 0).then(|| {
        format!(
            "Of the {} lost, {} hung, which wasted {} GPU-hours after the fault.",
            counted(jobs.killed, "job"),
            count(jobs.hung),
            amount(jobs.gpu_hours_hung)
        )
    })
}

/// Those that the input can give.
pub fn headlines(study: &Study) -> Vec<Figure> {
    let mut figures = vec![Figure {
        label: "Hardware faults",
        value: count(study.faults),
        detail: one_in(study.mtbf_gpu_hours),
    }];
    if let Some(jobs) = &study.jobs {
        figures.extend(job_figures(jobs));
    }
    if let Some(downtime) = &study.downtime {
        figures.extend(downtime_figures(downtime));
    }
    figures.extend(memory_figures(&study.memory));
    figures
}

fn one_in(gpu_hours: Option<Estimate>) -> String {
    gpu_hours.map_or_else(String::new, |Estimate { value, low, high }| {
        format!(
            "one in {} GPU-hours ({}-{})",
            amount(value),
            amount(low),
            amount(high)
        )
    })
}

fn job_figures(jobs: &JobTotals) -> [Figure; 4] {
    [
        Figure {
            label: "Jobs lost to hardware",
            value: count(jobs.killed),
            detail: format!(
                "of {} that ran; {} of them hung",
                count(jobs.total),
                count(jobs.hung)
            ),
        },
        Figure {
            label: "GPU-hours lost to those jobs",
            value: amount(jobs.gpu_hours_killed),
            detail: format!(
                "and {} to errors that programs can cause",
                amount(jobs.gpu_hours_lost_to_other_errors)
            ),
        },
        Figure {
            label: "GPU-hours spent hanging",
            value: amount(jobs.gpu_hours_hung),
            detail: "between a fault and the job's end".into(),
        },
        Figure {
            label: "GPU-hours a stop would save",
            value: amount(jobs.gpu_hours_stop_would_save),
            detail: format!(
                "in {}, with on-fault = \"stop\"",
                counted(jobs.stoppable, "job")
            ),
        },
    ]
}

fn downtime_figures(downtime: &Downtime) -> Vec<Figure> {
    let lost = Figure {
        label: "GPU-hours lost to drains",
        value: or_unknown(downtime.gpu_hours_lost),
        detail: format!(
            "{} node-hours in {}",
            amount(downtime.node_hours),
            counted(downtime.drains, "drain")
        ),
    };
    let availability = downtime.availability.map(|share| Figure {
        label: "Availability",
        value: format!("{:.2}%", share * 100.0),
        detail: "of GPU time was not lost to GPU repairs".into(),
    });
    let repair = downtime.mean_repair_hours.map(|mean| Figure {
        label: "Mean hours to repair",
        value: amount(mean),
        detail: format!(
            "median {}; {} still out",
            or_unknown(downtime.median_repair_hours),
            downtime.unrepaired
        ),
    });
    [Some(lost), availability, repair]
        .into_iter()
        .flatten()
        .collect()
}

fn memory_figures(memory: &Memory) -> Vec<Figure> {
    let per_gb = memory
        .mtbe
        .mtbe_gb_hours
        .map(|hours| format!(", or {} GB-hours", amount(hours)));
    let errors = Figure {
        label: "Uncorrectable memory errors",
        value: count(memory.uncorrectable),
        detail: one_in(memory.mtbe.per_gpu()) + &per_gb.unwrap_or_default(),
    };
    let remaps = memory
        .remap_success
        .map(|Estimate { value, low, high }| Figure {
            label: "Memory errors fixed by remap",
            value: percent(value),
            detail: format!(
                "{} of {} ({}-{})",
                memory.remapped,
                memory.uncorrectable,
                percent(low),
                percent(high)
            ),
        });
    [errors].into_iter().chain(remaps).collect()
}
